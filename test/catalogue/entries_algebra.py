"""The operators behind fields and operator arithmetic."""

import numpy as np
from catalogue.frame import entry, member, random_field

BOTH = (float, complex)


def product(ift):
    return ift.makeDomain((ift.RGSpace((2, 3), (0.5, 2.0)), ift.RGSpace(2, 0.3)))


def keyed(ift):
    return ift.makeDomain({"a": ift.RGSpace(4), "b": ift.RGSpace(4), "c": ift.RGSpace((1, 2))})


def diagonal(ift, rng, domain, kind=float):
    return ift.makeOp(random_field(ift, domain, rng, kind, np.exp))


def matrix(ift, rng, grid):
    return ift.MatrixProductOperator(grid, rng.normal(size=grid.shape * 2), (0,))


@entry("ScalingOperator", options={"factor": [1.0, -2.5, 1 + 2j]}, dtype=complex)
def scaling(ift, rng, factor):
    return ift.ScalingOperator(keyed(ift), factor)


@entry("DiagonalOperator", options={"spaces": [None, 0, 1]}, dtype=BOTH)
def diagonal_on_spaces(ift, rng, spaces):
    domain = product(ift)
    own = domain if spaces is None else domain[spaces]
    kind = complex if spaces is None else float
    return ift.DiagonalOperator(random_field(ift, own, rng, kind, np.exp), domain, spaces)


@entry("DiagonalOperator", dtype=complex)
def merged_diagonals(ift, rng):
    a, b, c = (diagonal(ift, rng, product(ift), complex) for _ in range(3))
    return (a.adjoint @ b.inverse).scale(2) + c


@entry("BlockDiagonalOperator", "makeOp")
def blocks_from_a_field(ift, rng):
    return diagonal(ift, rng, keyed(ift))


@entry("BlockDiagonalOperator")
def blocks(ift, rng):
    domain = keyed(ift)
    parts = {key: diagonal(ift, rng, domain[key]) for key in "ac"}
    return ift.BlockDiagonalOperator(domain, {**parts, "b": ift.ScalingOperator(domain["b"], 3.0)})


@entry("NullOperator")
def null(ift, rng):
    return ift.NullOperator(keyed(ift), product(ift))


@entry("ChainOperator", "OperatorAdapter", dtype=BOTH)
def chain(ift, rng):
    swap = ift.TransposeOperator(product(ift), (1, 0))
    return diagonal(ift, rng, product(ift)) @ swap.inverse @ diagonal(ift, rng, swap.target)


@entry("SumOperator")
def linear_sum(ift, rng):
    grid = ift.RGSpace(4)
    a, b = (matrix(ift, rng, grid).ducktape(key) for key in "ab")
    return (a - b).ducktape_left("u") + a.ducktape_left("v")


@entry("SandwichOperator", options={"cheese": [False, True]})
def sandwich(ift, rng, cheese):
    grid = ift.RGSpace(4)
    inner = diagonal(ift, rng, grid) if cheese else None
    return ift.SandwichOperator.make(matrix(ift, rng, grid), inner)


@entry("FieldAdapter", options={"named": [False, True]})
def adapter(ift, rng, named):
    return ift.FieldAdapter(keyed(ift) if named else product(ift), "a")


@entry("Variable")
def variable(ift, rng):
    return ift.Variable(product(ift), "a")


@entry("ducktape", options={"left": [False, True]})
def ducktaped(ift, rng, left):
    return ift.ducktape(*((keyed(ift), None) if left else (None, keyed(ift))), "b")


@entry("PartialExtractor")
def extractor(ift, rng):
    return ift.PartialExtractor(keyed(ift), ift.makeDomain({k: keyed(ift)[k] for k in "ac"}))


@entry("ContractionOperator", options={"spaces": [None, 0, (1,)], "power": [0, 2]})
def contraction(ift, rng, spaces, power):
    return ift.ContractionOperator(product(ift), spaces, power)


@entry("IntegrationOperator", dtype=complex)
def integration(ift, rng):
    return ift.IntegrationOperator(product(ift), 0)


@entry(
    "Realizer",
    "Imaginizer",
    "ConjugationOperator",
    options={"name": ["Realizer", "Imaginizer", "ConjugationOperator"]},
    dtype=complex,
    real_linear=True,
)
def complex_parts(ift, rng, name):
    return getattr(ift, name)(product(ift))


@entry("DomainChangerAndReshaper")
def reshaper(ift, rng):
    return ift.DomainChangerAndReshaper(product(ift), ift.makeDomain(ift.RGSpace((4, 3))))


@entry("SqueezeOperator", options={"aggressive": [False, True]})
def squeeze(ift, rng, aggressive):
    domain = ift.RGSpace(1), ift.RGSpace((3, 1)), ift.UnstructuredDomain((1, 2))
    return ift.SqueezeOperator(ift.makeDomain(domain), aggressive)


@entry("TransposeOperator")
def transpose(ift, rng):
    return ift.TransposeOperator((*product(ift), ift.UnstructuredDomain(4)), (2, 0, 1))


@entry("VdotOperator", options={"domain": [product, keyed]}, dtype=complex)
def vdot(ift, rng, domain):
    return ift.VdotOperator(random_field(ift, domain(ift), rng, complex))


@entry("OuterProduct")
def outer(ift, rng):
    return ift.OuterProduct(ift.makeDomain(ift.RGSpace(3)), random_field(ift, product(ift), rng))


@entry("Adder", options={"neg": [False, True]})
def adder(ift, rng, neg):
    return ift.Adder(random_field(ift, keyed(ift), rng), neg)


@entry("Adder")
def adder_of_a_number(ift, rng):
    return ift.Adder(2.5, domain=product(ift))


@entry("ConstantOperator")
def constant(ift, rng):
    kind = member(ift, "operators.simplify_for_const.ConstantOperator")
    return kind(random_field(ift, product(ift), rng), keyed(ift))


@entry("InsertionOperator")
def insertion(ift, rng):
    kind = member(ift, "operators.simplify_for_const.InsertionOperator")
    return kind(keyed(ift), random_field(ift, {"b": ift.RGSpace(4)}, rng))


SMOOTH = "sqrt exp expm1 log log10 log1p sin cos tan sinc arctan sinh cosh tanh sigmoid reciprocal"


def between_0_and_1(values):
    return 0.6 + 0.4 * np.tanh(values)


@entry(options={"name": SMOOTH.split()}, position=between_0_and_1)
def pointwise(ift, rng, name):
    return ift.ScalingOperator(ift.RGSpace(5), 1.0).ptw(name)


@entry(
    options={
        "call": [
            ("abs",),
            ("sign",),
            ("unitstep",),
            ("softplus",),
            ("clip", -0.5, 0.4),
            ("power", 3),
            ("exponentiate", 1.7),
        ]
    }
)
def pointwise_on_both_signs(ift, rng, call):
    return ift.ScalingOperator(ift.RGSpace(6), 1.0).ptw(*call)


@entry(options={"name": ["exp", "sin", "tanh", "log"]}, dtype=complex, holomorphic=True)
def pointwise_complex(ift, rng, name):
    return ift.ScalingOperator(ift.RGSpace(5), 1.0).ptw(name)


EXPRESSIONS = {
    "sum": lambda a, b, f: a.exp() + b - a.sin(),
    "product": lambda a, b, f: a.tanh() * b * a,
    "quotient": lambda a, b, f: a / b.exp(),
    "power": lambda a, b, f: a.exp() ** b,
    "with_fields": lambda a, b, f: (f * a.exp() + f) * b,
    "with_numbers": lambda a, b, f: 2 - 3 * a.exp() ** 2 / 4,
    "reductions": lambda a, b, f: (a * b).sum() * a.exp().integrate() + a.vdot(b.sin()),
    "keys": lambda a, b, f: (a.exp().ducktape_left("u") + (a * b).ducktape_left("v")).sin()["v"],
    "partial_insert": lambda a, b, f: (a * b).partial_insert(b.exp().ducktape_left("a")),
}


@entry(options={"name": list(EXPRESSIONS)})
def expression(ift, rng, name):
    grid = ift.RGSpace(4)
    a, b = (ift.FieldAdapter(grid, key) for key in "ab")
    return EXPRESSIONS[name](a, b, random_field(ift, grid, rng))


@entry(dtype=complex)
def expression_of_complex_parts(ift, rng):
    a, b = (ift.FieldAdapter(ift.RGSpace(4), key) for key in "ab")
    return (a.conjugate() * b.exp()).real * (a * b).imag


@entry("optimise_operator")
def optimised(ift, rng):
    a, b = (ift.FieldAdapter(ift.RGSpace(4), key) for key in "ab")
    shared = a.exp() * b
    return ift.optimise_operator(shared.sin() * shared + a)
