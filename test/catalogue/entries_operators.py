"""The general operators."""

import operator

import numpy as np
import pytest
import scipy.sparse
from catalogue.frame import entry, member, random_field

BOTH = (float, complex)


@entry("MaskOperator", dtype=BOTH)
def mask(ift, rng):
    domain = ift.makeDomain((ift.RGSpace((3, 4)), ift.UnstructuredDomain(2)))
    return ift.MaskOperator(ift.makeField(domain, rng.random(domain.shape) < 0.4))


@entry("FieldZeroPadder", options={"central": [False, True], "shape": [(7, 6), (4, 4), (5, 3)]})
def padder(ift, rng, central, shape):
    domain = ift.UnstructuredDomain(2), ift.RGSpace((4, 3), (0.3, 2.0), harmonic=central)
    return ift.FieldZeroPadder(domain, shape, 1, central)


@entry("GeometryRemover", options={"space": [None, 1]})
def geometry_remover(ift, rng, space):
    return ift.GeometryRemover((ift.RGSpace((2, 3)), ift.RGSpace(2)), space)


@entry("CountingOperator")
def counter(ift, rng):
    return ift.CountingOperator(ift.RGSpace(5)).exp()


@entry("SliceOperator", options={"center": [False, True], "preserve_dist": [False, True]})
def box(ift, rng, center, preserve_dist):
    return ift.SliceOperator(ift.RGSpace((5, 4), 0.5), ((2, 3),), center, preserve_dist)


@entry("SliceOperator", dtype=complex)
def box_of_a_product(ift, rng):
    domain = ift.RGSpace(5), ift.UnstructuredDomain(3), ift.RGSpace(2)
    return ift.SliceOperator(domain, (2, 2, 2), True)


@entry("SplitOperator", dtype=BOTH)
def split(ift, rng):
    slices = {
        "row": (1,),
        "list": (None, [0, 3]),
        "run": (slice(1, 3), slice(0, 4, 2)),
        "flags": (np.array([True, False, True]),),
        "all": (None,),
    }
    return ift.SplitOperator((ift.RGSpace(3), ift.RGSpace(4)), slices)


@entry("SplitOperator")
def split_without_overlap(ift, rng):
    return ift.SplitOperator(ift.RGSpace(5), {"a": (slice(0, 2),), "b": (4,)}, False)


@entry("ExtractAtIndices", dtype=BOTH)
def extract(ift, rng):
    domain = ift.makeDomain((ift.RGSpace(2), ift.RGSpace((3, 4)), ift.UnstructuredDomain(2)))
    return ift.ExtractAtIndices(domain, ((0, 2, 2, -1), (1, 3, 3, 0)), 1)


@entry("ValueInserter", dtype=BOTH)
def value_inserter(ift, rng):
    return ift.ValueInserter((ift.RGSpace((2, 3)), ift.UnstructuredDomain(2)), (1, 2, 0))


@entry("DomainTupleFieldInserter", options={"where": [(0, (1,)), (1, (1, 2))]})
def field_inserter(ift, rng, where):
    target = ift.makeDomain((ift.UnstructuredDomain(2), ift.RGSpace((2, 3)), ift.RGSpace(2)))
    return ift.DomainTupleFieldInserter(target, *where)


def two_keys(ift):
    return ift.makeDomain({"a": ift.RGSpace((2, 3)), "b": ift.UnstructuredDomain(2)})


@entry("PrependKey")
def prepend(ift, rng):
    return ift.PrependKey(two_keys(ift), "sky ")


@entry("Multifield2Vector", dtype=BOTH)
def to_vector(ift, rng):
    return ift.Multifield2Vector(two_keys(ift))


def random_array(rng, shape, kind=float):
    return rng.normal(size=shape) + (1j * rng.normal(size=shape) if kind is complex else 0)


@entry("MatrixProductOperator", options={"spaces": [(0,), (1,), (1, 0)], "kind": BOTH})
def matrix_on_spaces(ift, rng, spaces, kind):
    domain = ift.RGSpace(3), ift.UnstructuredDomain(2)
    shape = tuple(domain[i].size for i in spaces)
    return ift.MatrixProductOperator(domain, random_array(rng, shape * 2, kind), spaces)


@entry("MatrixProductOperator", options={"shape": [(4,), (2, 2)]})
def matrix_flat(ift, rng, shape):
    matrix = random_array(rng, (4, 4))
    return ift.MatrixProductOperator(ift.RGSpace(shape), matrix, flatten=len(shape) > 1)


@entry("MatrixProductOperator", options={"kind": BOTH}, dtype=BOTH, incumbent=False)
def matrix_sparse(ift, rng, kind):
    matrix = scipy.sparse.csr_array(random_array(rng, (6, 6), kind) * (rng.random((6, 6)) < 0.4))
    return ift.MatrixProductOperator(ift.RGSpace((2, 3)), matrix, flatten=True)


@entry("LinearEinsum", dtype=BOTH, options={"optimize": ["optimal", False]})
def linear_einsum(ift, rng, optimize):
    i, j, k = ift.RGSpace((2, 2)), ift.UnstructuredDomain(3), ift.RGSpace(2)
    fixed = random_field(ift, {"a": (j, k), "b": (i, j)}, rng, {"a": complex, "b": float})
    return ift.LinearEinsum((k, i), fixed, "ij,jk,ki->ji", ("b", "a"), optimize)


@entry("LinearEinsum", incumbent=False)
def einsum_with_trace_and_sum(ift, rng):
    i, j = ift.RGSpace(3), ift.UnstructuredDomain(2)
    return ift.LinearEinsum((i, i, j), random_field(ift, {"a": i}, rng), "i,iij->i")


@entry("MultiLinearEinsum", dtype=BOTH, holomorphic=True, options={"static": [False, True]})
def multi_einsum(ift, rng, static):
    i, j = ift.RGSpace((2, 2)), ift.UnstructuredDomain(3)
    if not static:
        return ift.MultiLinearEinsum({"a": (i, j), "b": j}, "ij,j->i")
    fixed = random_field(ift, {"m": (i, j)}, rng)
    return ift.MultiLinearEinsum({"a": i, "b": j}, "j,ij,i->", ("b", "m", "a"), fixed)


@entry("WeightApplier", options={"spaces": [None, 1]})
def weights(ift, rng, spaces):
    kind = member(ift, "operators.simple_linear_operators.WeightApplier")
    return kind((ift.RGSpace(3, 0.2), ift.RGSpace(2, 3.0)), spaces, 2)


@entry("PartialConjugate", dtype=complex, real_linear=True, incumbent=False)
def partial_conjugate(ift, rng):
    return ift.PartialConjugate(two_keys(ift), ["b"])


def rolled(x):
    return 2 * np.roll(x, 1)


def rolled_back(y):
    return 2 * np.roll(y, -1)


@entry("FunctionOperator", dtype=BOTH, options={"recordable": [False, True]}, incumbent=False)
def functions(ift, rng, recordable):
    grid = ift.RGSpace(5)
    inverses = {"inverse": lambda y: rolled_back(y) / 4, "adjoint_inverse": lambda x: rolled(x) / 4}
    return ift.FunctionOperator(grid, grid, rolled, rolled_back, recordable=recordable, **inverses)


@entry("SciPyOperator", options={"kind": BOTH}, on_host=True, incumbent=False)
def from_scipy(ift, rng, kind):
    return ift.SciPyOperator(random_array(rng, (3, 8), kind), two_keys(ift))


@entry("NumpyOperator", dtype=(float, complex), incumbent=False)
def numpy_function(ift, rng):
    domain = two_keys(ift)
    weights = random_array(rng, domain["a"].shape, float)

    def func(x):
        out = np.zeros_like(x["a"])
        out[1:] = np.cumsum(np.sin(x["a"]) * x["b"][:, None], axis=0)[1:]
        return {"image": out * weights, "total": np.sum(abs(np.fft.fft(x["b"])) ** 2)}

    return ift.NumpyOperator(domain, {"image": domain["a"], "total": ()}, func)


def precise_jax(ift):
    """JAX, which the incumbent uses in double precision only if that is switched on."""
    jax = pytest.importorskip("jax")
    if ift.__name__ != "nifty_cl":
        jax.config.update("jax_enable_x64", True)
    return jax.numpy


@entry("JaxOperator", on_host=True)
def jax_function(ift, rng):
    jnp = precise_jax(ift)
    domain = two_keys(ift)
    return ift.JaxOperator(domain, domain["a"], lambda x: jnp.sin(x["a"]) * x["b"][:, None])


@entry("JaxLinearOperator", dtype=complex, on_host=True, options={"transpose": [False, True]})
def jax_linear(ift, rng, transpose):
    precise_jax(ift)
    matrix = random_array(rng, (3, 4), complex)
    extra = {"func_T": lambda y: matrix.T @ y} if transpose else {"domain_dtype": np.complex128}
    return ift.JaxLinearOperator(ift.RGSpace(4), ift.RGSpace(3), lambda x: matrix @ x, **extra)


INDICES = {
    "box": np.s_[1:4, :2],
    "steps": np.s_[::-2, ..., 1::2],
    "pixel": np.s_[2, -1, 0],
    "arrays": np.s_[[0, 3, 0], :, [1, 1, 2]],
}


@entry(dtype=BOTH, options={"index": list(INDICES)}, incumbent=False)
def indexed(ift, rng, index):
    domain = ift.RGSpace((5, 4), 0.5), ift.UnstructuredDomain(3)
    return ift.ScalingOperator(domain, 1.0)[INDICES[index]]


@entry("BinningOperator", dtype=BOTH, options={"average": [False, True]}, incumbent=False)
def binning(ift, rng, average):
    return ift.BinningOperator((ift.UnstructuredDomain(2), ift.RGSpace((4, 6))), (2, 3), 1, average)


@entry(options={"name": ["add", "sub", "mul", "truediv", "pow"]}, incumbent=False)
def broadcast_scalar(ift, rng, name):
    number, field = ift.Variable((), "a").exp(), ift.Variable(ift.RGSpace((2, 3)), "b").exp()
    combine = getattr(operator, name)
    return combine(number, field) + combine(field, number) + combine(rng.random((2, 3)), field)
