"""``Rᴴ w R`` as one convolution, for a NUFFT ``R`` of a real grid at fixed points.

Its matrix depends only on the differences of pixels (it is a Toeplitz matrix), so on a grid of
twice the length it is periodic. The convolution is that of the exact sums, and runs in float64: its
errors are a share of the largest eigenvalue, and would otherwise outweigh the prior's part of a
metric, which is 1.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from ducc0.fft import good_size

from ...arrays.any_array import AnyArray
from ...arrays.constant import DeviceConstant
from ...arrays.fourier import rfftn
from ...arrays.indexing import with_length
from ...arrays.primitives import filled
from ...backends.nufft_modes import Modes
from ...backends.protocol import Backend, Shape, Transform
from ...base.dtypes import FLOAT64, issingleprec
from ..graph import CONSTANT, POSITION, Graph, Node, Pair, Spec
from ..primitive import Context, zeros
from ..primitives.arithmetic import multiply
from ..primitives.call import CALL
from ..primitives.complex import PACK, packed, unpacked
from ..primitives.concatenate import concatenate
from ..primitives.fourier import FOURIER
from ..primitives.layout import sliced
from ..primitives.leaves import INPUT, table
from ..primitives.nufft import TO_GRID, TO_POINTS, Geometry, Points, Sum
from ..primitives.pointwise import Pointwise, cast
from ..primitives.view import VIEW, is_reshape
from .evaluation import Evaluator

_KERNEL_ACCURACY = 1e-14
# The share of the prior's 1 by which the two forms of a metric may be expected to differ.
_TOLERATED = 1e-2
# Data without a signal do not show how wide the prior is. A coarser NUFFT would then widen samples.
_COARSEST = 1e-4
# In last places: by so much the weights of real and imaginary parts may differ.
_ROUNDINGS = 16


def _doubled(shape: Shape) -> Shape:
    return tuple(2 * good_size(n, True) for n in shape)


def _is_cheaper(geometry: Geometry, dtype: np.dtype) -> bool:
    """By a count of floating-point operations, of which those in single precision count half."""
    (shape, accuracy, _), ndim = geometry.modes, len(geometry.modes.shape)

    def transform(size: float) -> float:
        return 5 * size * math.log2(size)

    # The smallest fine grid that a NUFFT would choose, and the width that goes with a large one.
    width = 2 - math.log10(accuracy)
    each_way = transform(1.25**ndim * math.prod(shape))
    each_way += geometry.points * (4 * width**ndim + 30 * ndim * width)
    return transform(math.prod(_doubled(shape))) < each_way * (1 if issingleprec(dtype) else 2)


def _evaluated(
    nodes: Sequence[Node], given: dict[Node, AnyArray], wanted: Sequence[Node], backend: Backend
) -> list[AnyArray]:
    with np.errstate(all="ignore"):
        return Evaluator(nodes, list(given), wanted)(given, Context(backend, {}))


def _power_of_data(recorded: Sequence[Node], params: Sum) -> float:
    """``dᴴ N⁻¹ d``, or zero if the model has no such energy.

    That is the largest of the numbers which the model makes of the values at the points alone, when
    those values are zero.
    """
    backend, given = params.geometry.backend, dict[Node, AnyArray]()
    reached = set[Node]()
    for node in recorded:
        if (
            node.stage != POSITION
            or node.op is INPUT
            or (node.op is CALL and node.params.is_opaque)
        ):
            continue
        if node.op is TO_POINTS and node.params == params:
            given[node] = filled(node.shape, 0, node.dtype, backend)
            reached.add(node)
        elif all(arg in reached or arg.stage == CONSTANT for arg in node.args):
            reached.add(node)
    numbers = [n for n in reached if n.op is not CALL and n.size == 1 and n.dtype.kind == "f"]
    sizes = [abs(x.item()) for x in _evaluated(recorded, given, numbers, backend)]
    return float(np.max(sizes, initial=0.0))


def _is_accurate(recorded: Sequence[Node], params: Sum) -> bool:
    """Whether the prior still outweighs the difference between the two forms.

    Gradients and the noise of samples keep the NUFFT's own error, which reaches the modes that the
    data leave free with the square of the accuracy. The metric's largest eigenvalue depends on the
    position, so the data's squared ratio of signal to noise stands in for it.
    """
    (shape, accuracy, _), power = params.geometry.modes, _power_of_data(recorded, params)
    error = accuracy**2 + max(_KERNEL_ACCURACY, max(shape) * float(np.finfo(FLOAT64).eps))
    return power > 0 and (power - 2 * params.geometry.points) * error <= _TOLERATED


def _is_part(node: Node) -> bool:
    """Whether it is the real or the imaginary part of a packed array."""
    is_strided = node.op is VIEW and node.params.dims == ((node.size, 2),)
    return is_strided and node.args[0].size == 2 * node.size


def _source(values: Node) -> Node | None:
    """The transform whose value at each point alone decides that of `values` there, if any."""
    pending, seen, found = [values], set[Node](), set[Node]()
    while pending:
        if (node := pending.pop()).stage == CONSTANT or node in seen:
            continue
        seen.add(node)
        if node.size not in (values.size, values.size // 2):
            return None  # Its pairs are not the two parts of one point.
        if node.op is TO_POINTS:
            found.add(node)
        elif (
            isinstance(node.op, Pointwise) or node.op is PACK or is_reshape(node) or _is_part(node)
        ):
            pending += node.args
        else:
            return None
    return found.pop() if len(found) == 1 else None


def _weights(graph: Graph, source: Node, values: Node, backend: Backend) -> AnyArray | None:
    """The real factor at each point that turns `source` into `values`, if that is all it does."""
    zero, one = (filled(source.shape[:-1], n, source.dtype, backend) for n in (0, 1))
    of_real, of_imag = (
        _evaluated(graph.nodes, {source: np.stack(unit, axis=-1)}, [values], backend)[0]
        for unit in ((one, zero), (zero, one))
    )
    weights = of_real[:, 0]
    with np.errstate(all="ignore"):
        mismatch = abs(of_imag[:, 1] - weights) + abs(of_real[:, 1]) + abs(of_imag[:, 0])
        fits = mismatch <= _ROUNDINGS * float(np.finfo(source.dtype).eps) * abs(weights)
    return weights.astype(FLOAT64) if fits.all() else None


def _spectrum(geometry: Geometry, weights: AnyArray) -> AnyArray:
    """That of the kernel ``Σ w cos(2π m·c)`` on the doubled grid, divided by that grid's size.

    The kernel is even, so the half with ``m₀ ≥ 0`` will do. That is made in pieces of the original
    shape, which need no more memory than a NUFFT does.
    """
    assert geometry.fixed is not None
    shape, coordinates = geometry.modes.shape, geometry.fixed.coordinates
    modes, lengths = Modes(shape, _KERNEL_ACCURACY).in_precision(FLOAT64), _doubled(shape)
    points, turns = Points(modes, coordinates, "points", False), coordinates - np.rint(coordinates)
    half = filled(lengths, 0, FLOAT64, geometry.backend).copy()
    for corner in itertools.product([0], *((0, -n) for n in shape[1:])):
        phases = sum(turns[:, k] * (corner[k] + n // 2) for k, n in enumerate(shape))
        piece = points.to_grid(weights * np.exp(2j * math.pi * (phases - np.rint(phases))), True)
        half[tuple(slice(first, first + n or None) for first, n in zip(corner, shape))] = piece
    half[:1] = 0.5 * half[:1]
    return rfftn(half).real * (2 / math.prod(lengths))


def _resized(graph: Graph, x: Node, axis: int, length: int) -> Node:
    """`x` cut off, or continued with zeros."""
    if length <= x.shape[axis]:
        return sliced(graph, x, axis, range(length))
    rest = Spec(with_length(x.shape, axis, length - x.shape[axis]), x.dtype)
    return concatenate(graph, [x, zeros(graph, rest)], axis)


def _convolved(graph: Graph, x: Node, spectrum: AnyArray) -> Node:
    """The host takes one axis at a time, and so skips the lines that are zero or are cut off.

    A GPU's libraries are fast only if they get all axes together.
    """
    shape, lengths, axes = x.shape, _doubled(x.shape), tuple(range(len(x.shape)))
    by_axis = spectrum.backend.capabilities.generates_transforms
    real, *others = [(axis,) for axis in axes[::-1]] if by_axis else [axes]
    for group in (real, *others):
        for axis in group:
            x = _resized(graph, x, axis, lengths[axis])
        x = graph.add(FOURIER, [x], Transform("r2c" if group is real else "forward", group))
    factor = table(graph, DeviceConstant(spectrum))
    x = packed(graph, Pair(*(multiply(graph, part, factor) for part in unpacked(graph, x))))
    for group in (*others[::-1], real):
        back = (
            Transform("c2r", real, lengths[-1]) if group is real else Transform("backward", group)
        )
        x = graph.add(FOURIER, [x], back)
        for axis in group:
            x = _resized(graph, x, axis, shape[axis])
    return x


def may_convolve(node: Node) -> bool:
    """Whether `as_convolution` is worth trying. Values and gradients keep their transforms."""
    return (
        node.op is TO_GRID
        and node.stage > POSITION
        and node.params.is_real
        and node.params.geometry.fixed is not None
        and node.params.geometry.modes.accuracy <= _COARSEST
        and _is_cheaper(node.params.geometry, node.dtype)
    )


def as_convolution(recorded: Sequence[Node], graph: Graph, node: Node) -> Node | None:
    """The rewrite, for a simplified graph. It changes a result by the NUFFT's own error.

    `recorded` are the nodes from before, which include an energy that no output needs.
    """
    if not may_convolve(node):
        return None
    (values,), geometry = node.args, node.params.geometry
    source = _source(values)
    if source is None or source.params != node.params or Spec.of(source) != Spec.of(values):
        return None
    weights = _weights(graph, source, values, geometry.backend)
    if weights is None or not _is_accurate(recorded, node.params):
        return None
    grid = cast(graph, source.args[0], FLOAT64)
    return cast(graph, _convolved(graph, grid, _spectrum(geometry, weights)), node.dtype)
