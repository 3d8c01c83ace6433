"""Operators, their algebra, and derivatives."""

from . import nonlinear
from .blocks import BlockDiagonalOperator, NullOperator, diagonal_of, makeOp
from .constants import Adder, ConstantOperator, InsertionOperator, insertion
from .diagonal import DiagonalOperator, ScalingOperator
from .excitations import Excitations
from .following import followed
from .keys import FieldAdapter, PartialExtractor, Variable, ducktape
from .linear_combinations import ChainOperator, SumOperator
from .linear_operator import EndomorphicOperator, LinearOperator, OperatorAdapter
from .linearization import Linearization
from .operator import Operator, is_fieldlike, is_linearization, is_operator
from .sandwich import SandwichOperator
from .structural import (
    ConjugationOperator,
    ContractionOperator,
    DomainChangerAndReshaper,
    Imaginizer,
    IntegrationOperator,
    OuterProduct,
    Realizer,
    SqueezeOperator,
    TransposeOperator,
    VdotOperator,
)
from .table import make

make.scaling, make.diagonal, make.flipped = ScalingOperator, diagonal_of, OperatorAdapter
make.linear_chain, make.linear_sum = ChainOperator.make, SumOperator.make
make.chain, make.sum, make.product = nonlinear.Composition.make, nonlinear.Sum, nonlinear.Product
make.pointwise, make.adder, make.insertion = nonlinear.PointwiseOperator, Adder, insertion
make.quotient, make.reciprocal = nonlinear.Quotient, nonlinear.Reciprocal
make.ducktape, make.contraction = ducktape, ContractionOperator
make.real, make.imag, make.conjugation = Realizer, Imaginizer, ConjugationOperator
make.reshaper, make.transpose = DomainChangerAndReshaper, TransposeOperator
make.squeeze, make.followed = SqueezeOperator, followed
make.sandwich = SandwichOperator

__all__ = [
    "Adder",
    "BlockDiagonalOperator",
    "ChainOperator",
    "ConjugationOperator",
    "ConstantOperator",
    "ContractionOperator",
    "DiagonalOperator",
    "DomainChangerAndReshaper",
    "EndomorphicOperator",
    "Excitations",
    "FieldAdapter",
    "Imaginizer",
    "InsertionOperator",
    "IntegrationOperator",
    "LinearOperator",
    "Linearization",
    "NullOperator",
    "Operator",
    "OperatorAdapter",
    "OuterProduct",
    "PartialExtractor",
    "Realizer",
    "SandwichOperator",
    "ScalingOperator",
    "SqueezeOperator",
    "SumOperator",
    "TransposeOperator",
    "Variable",
    "VdotOperator",
    "ducktape",
    "is_fieldlike",
    "is_linearization",
    "is_operator",
    "makeOp",
]
