"""The few operations on traced arrays in which all rules are written."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...arrays.any_array import AnyArray
from ...backends.host import HOST
from ...backends.protocol import Backend, Shape
from ...base.checks import describe
from ...base.dtypes import COMPLEX128, FLOAT64
from ...base.units import warn_of_unit
from ..graph import CONSTANT, Node, Pair
from ..passes.evaluation import Evaluator
from ..primitive import PRIMITIVES, Context, Primitive
from ..primitives.layout import broadcast, each_part
from ..primitives.operands import BOOL, number_in
from ..primitives.pointwise import cast
from .array import ArrayLike, Traced
from .errors import NeedsComplexInput
from .state import Tracing

INTEGER = np.dtype(np.int64)
_BY_KIND = {"b": BOOL, "i": INTEGER, "u": INTEGER, "f": FLOAT64, "c": COMPLEX128}
Axes = int | Sequence[int] | None


class _Steered(Primitive):
    """Its first argument, with the derivative of the second, or without one. No program has it."""

    def evaluate(self, args: Sequence[AnyArray], params: None, backend: Backend) -> AnyArray:
        return args[0]


STEERED = _Steered("steered")


def traced_in(value: object) -> Traced | None:
    """The first traced array in `value`, which may be nested lists."""
    if isinstance(value, list | tuple):
        return next((own for item in value if (own := traced_in(item)) is not None), None)
    return value if isinstance(value, Traced) else None


def nominal(dtype: Any) -> np.dtype:
    """The dtype that stands for all of its kind. The operator's input decides the precision."""
    if (dtype := np.dtype(dtype)).kind not in _BY_KIND:
        raise TypeError(f"a traced array holds numbers, got dtype {dtype}")
    return _BY_KIND[dtype.kind]


def lift(tracing: Tracing, value: ArrayLike) -> Traced:
    """`value` as a traced array."""
    if isinstance(value, Traced):
        value.tracing.check_running()
        if value.tracing is not tracing:
            raise tracing.refusal("an array of another function", "Pass it in as a key")
        return value
    if traced_in(value) is not None:
        return np.stack([lift(tracing, item) for item in value])
    if isinstance(value, np.ma.MaskedArray | np.matrix):
        raise tracing.refusal(f"a {type(value).__name__}", "Use a plain ndarray")
    if hasattr(value, "tocsr"):
        raise tracing.refusal("this use of a sparse matrix", "Write matrix @ x")
    if hasattr(value, "domain") and hasattr(value, "asnumpy"):
        raise tracing.refusal(f"a {type(value).__name__}", "Use its .asnumpy()")
    if hasattr(value, "unit"):
        warn_of_unit(value, "an operand")
    if type(value) is int and value.bit_length() > 62:
        value = float(value)
    array = value.asnumpy() if isinstance(value, AnyArray) else np.asarray(value)
    if array.dtype.kind not in _BY_KIND:
        raise tracing.refusal(f"the operand {describe(value)}", "Use numbers, or arrays of them")
    if (dtype := nominal(array.dtype)).kind == "c":
        result = Traced(tracing, Pair(tracing.constant(array.real), tracing.constant(array.imag)))
    else:
        result = Traced(tracing, tracing.constant(array), dtype)
    result.is_ordered = array.flags.c_contiguous
    return result


def lifted(*values: ArrayLike) -> list[Traced]:
    """All of `values` as traced arrays. One of them is one already."""
    first = traced_in(values)
    assert first is not None
    return [lift(first.tracing, value) for value in values]


def fixed(value: ArrayLike, what: str) -> Any:
    """An argument that must not depend on the input, with its values."""
    if isinstance(value, AnyArray):
        return value.asnumpy()
    if traced_in(value) is None:
        return value
    (x,) = lifted(value)
    if varies(x) or x.dtype.kind == "c":
        raise x.tracing.refusal(f"{what} that depends on the input", "Give it a fixed value")
    (array,) = Evaluator(x.graph.nodes, [], [node_of(x)])({}, Context(HOST, {}))
    return array.asnumpy().astype(x.dtype)


def varies(x: ArrayLike) -> bool:
    """Whether `x` depends on the input."""
    if traced_in(x) is None:
        return False
    value = lifted(x)[0].value
    return any(node.stage > CONSTANT for node in (value if isinstance(value, Pair) else [value]))


def node_of(x: Traced) -> Node:
    assert isinstance(value := x.value, Node)
    return value


def known_number(x: Traced) -> float | None:
    return None if isinstance(x.value, Pair) else number_in(x.value)


def is_complex(x: Traced) -> bool:
    return bool(x.dtype.kind == "c")


def axes_of(x: Traced, axis: Axes) -> Shape:
    return tuple(sorted(normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)))


def mapped(x: Traced, function: Callable[[Node], Node]) -> Traced:
    """Apply a real-linear function of nodes."""
    return Traced(x.tracing, each_part(function, x.value), x.dtype)


def spread(x: Traced, shape: Shape) -> Traced:
    """`x`, broadcast to `shape`."""
    if np.broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"could not broadcast an array from shape {x.shape} into shape {shape}")
    return mapped(x, lambda node: broadcast(x.graph, node, shape))


def pointwise(name: str, *operands: ArrayLike) -> Traced:
    """Apply the primitive `name` to real operands. Conditions are bools, and the rest floats."""
    arrays = lifted(*operands)
    shape, graph = np.broadcast_shapes(*(x.shape for x in arrays)), arrays[0].graph
    nodes = [broadcast(graph, node_of(x), shape) for x in arrays]
    return Traced(arrays[0].tracing, graph.add(PRIMITIVES[name], nodes))


def parts(x: Traced) -> tuple[Traced, Traced]:
    """The real and the imaginary part, as floats."""
    if isinstance(value := x.value, Pair):
        return Traced(x.tracing, value.real), Traced(x.tracing, value.imag)
    return converted(x, FLOAT64), spread(lift(x.tracing, 0.0), x.shape)


def from_parts(real: ArrayLike, imag: ArrayLike) -> Traced:
    both = [converted(part, FLOAT64) for part in lifted(real, imag)]
    shape = np.broadcast_shapes(*(part.shape for part in both))
    return Traced(both[0].tracing, Pair(*(node_of(spread(part, shape)) for part in both)))


def converted(x: Traced, dtype: Any) -> Traced:
    """`x` as another kind of number."""
    if (dtype := nominal(dtype)) == x.dtype:
        return x
    if dtype == BOOL:
        return x != 0
    if is_complex(x):
        remedy = "Take np.real of the values, or make the array with dtype=complex"
        raise x.tracing.refusal("complex values in a real array", remedy, NeedsComplexInput)
    if dtype == COMPLEX128:
        return from_parts(x, 0.0)
    if x.dtype == FLOAT64:
        x = np.trunc(x)
    return Traced(x.tracing, cast(x.graph, node_of(x), FLOAT64), dtype)


def in_common(*values: ArrayLike) -> list[Traced]:
    """`values` as traced arrays of one dtype."""
    arrays = lifted(*values)
    dtype = np.result_type(*{x.dtype for x in arrays})
    return [converted(x, dtype) for x in arrays]


def inexact(x: Traced) -> Traced:
    return x if is_complex(x) else converted(x, FLOAT64)


def held(x: Traced) -> Traced:
    """The same values with a derivative of zero."""
    return mapped(x, lambda n: n if n.stage == CONSTANT else x.graph.add(STEERED, [n]))


def sloped(value: Traced, *slopes: tuple[Traced, ArrayLike]) -> Traced:
    """`value`, with a derivative that is given as pairs of an argument and its slope."""
    terms = [x * held(lift(x.tracing, slope)) for x, slope in slopes if varies(x)]
    if not terms:
        return held(value)
    guide = spread(converted(functools.reduce(np.add, terms), value.dtype), value.shape)
    steered = each_part(lambda *nodes: value.graph.add(STEERED, nodes), value.value, guide.value)
    return Traced(value.tracing, steered)


def library_function(name: str, *operands: Traced) -> Traced:
    """A primitive that has no derivative of its own."""
    return pointwise(name, *map(held, operands))


def polynomial(coefficients: Sequence[ArrayLike], x: ArrayLike) -> Traced:
    """Horner's rule, from the highest power down."""
    return functools.reduce(lambda total, own: total * x + own, coefficients)
