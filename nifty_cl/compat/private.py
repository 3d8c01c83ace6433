"""Private names of ``nifty.cl`` that published programs, or pickles, import."""

from typing import Any

from ..algebra.nonlinear import Composition, PointwiseOperator, Product, Quotient, Sum
from ..algebra.operator import Operator
from ..domains.domain_tuple import DomainTuple
from ..domains.multi_domain import MultiDomain
from ..energies.likelihood import LikelihoodChain, LikelihoodSum
from ..spaces import PowerSpace
from .interpolation import _InterpolationOperator
from .spectra import (
    _Distributor,
    _log_k_lengths,
    _log_vol,
    _Normalization,
    _relative_log_k_lengths,
    _SlopeRemover,
    _TwoLogIntegrations,
)

__all__ = [
    "_Distributor",
    "_FunctionApplier",
    "_InterpolationOperator",
    "_LikelihoodChain",
    "_LikelihoodSum",
    "_Normalization",
    "_OpChain",
    "_OpProd",
    "_OpSum",
    "_SlopeRemover",
    "_TwoLogIntegrations",
    "_log_k_lengths",
    "_log_vol",
    "_relative_log_k_lengths",
    "_unpickleDomainTuple",
    "_unpickleMultiDomain",
    "_unpicklePowerSpace",
]

_unpickleDomainTuple, _unpickleMultiDomain = DomainTuple.make, MultiDomain.make
_unpicklePowerSpace = PowerSpace

_OpChain, _FunctionApplier = Composition, PointwiseOperator
_LikelihoodChain, _LikelihoodSum = LikelihoodChain, LikelihoodSum


class _OpSum(Operator):
    """``op1 + op2``. Each sum of operators that is not linear or a likelihood is an instance."""

    def __new__(cls, op1: Operator, op2: Operator) -> Any:
        return Sum([op1, op2])


class _OpProd(Operator):
    """``op1 * op2``. Each product or quotient of operators is an instance."""

    def __new__(cls, op1: Operator, op2: Operator) -> Any:
        return Product(op1, op2)


_OpSum.register(Sum)
_OpProd.register(Product)
_OpProd.register(Quotient)
