"""Products of vectors, matrices and tensors. All come down to contractions of two arrays."""

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...arrays.any_array import AnyArray
from ...arrays.indexing import SparseMatrix
from ...arrays.magnitudes import Extent
from ...base.dtypes import FLOAT32
from ..primitives.matmul import MATMUL
from ..primitives.sparse import SPARSE
from .array import ArrayLike, Lens, Traced, implements
from .basics import converted, from_parts, inexact, is_complex, lifted, mapped, node_of, spread
from .complex_ufuncs import sum_of_products
from .ufuncs import for_any

_LONGEST_FUSED_SUM = 4
#: An array, and a name for each of its axes.
Labelled = tuple[Traced, Sequence[Any]]


def _arranged(own: Labelled, *groups: Sequence[Any]) -> Traced:
    """The array with one axis for each group of labels."""
    x, labels = own
    axes = [[labels.index(label) for label in group] for group in groups]
    ordered = x.transpose([axis for group in axes for axis in group])
    return ordered.reshape([math.prod(x.shape[axis] for axis in group) for group in axes])


def _summed(own: Labelled, needed: Sequence[Any]) -> Labelled:
    """Take the diagonals of repeated labels, and sum over those that are not `needed`."""
    x, labels = own[0], [*own[1]]
    for label in own[1]:
        while len(axes := [k for k, other in enumerate(labels) if other == label]) > 1:
            x = np.diagonal(x, 0, *axes[:2])
            labels = [other for k, other in enumerate(labels) if k not in axes[:2]] + [label]
    unused = tuple(k for k, label in enumerate(labels) if label not in needed)
    return np.sum(x, unused) if unused else x, [label for label in labels if label in needed]


def _contracted(a: Labelled, b: Labelled, needed: Sequence[Any]) -> Labelled:
    a, b = _summed(a, [*needed, *b[1]]), _summed(b, [*needed, *a[1]])
    lengths = dict(zip([*a[1], *b[1]], a[0].shape + b[0].shape))
    stack = [label for label in a[1] if label in b[1] and label in needed]
    inner = [label for label in a[1] if label in b[1] and label not in needed]
    rows, columns = ([k for k in p if k not in q] for p, q in ((a[1], b[1]), (b[1], a[1])))
    count, height, width = (math.prod(lengths[k] for k in own) for own in (inner, rows, columns))
    if count <= _LONGEST_FUSED_SUM or height * width <= 1 or 0 in lengths.values():
        terms = _arranged(a, stack, rows, [], inner) * _arranged(b, stack, [], columns, inner)
        if 0 < count <= _LONGEST_FUSED_SUM:
            result = sum((terms[..., k] for k in range(1, count)), terms[..., 0])
        else:
            result = np.sum(terms, -1)
    else:
        flips = [*a[1]] == stack + inner + rows, [*b[1]] == stack + columns + inner
        left = _arranged(a, stack, *((inner, rows) if flips[0] else (rows, inner)))
        right = _arranged(b, stack, *((columns, inner) if flips[1] else (inner, columns)))

        def product(p: Traced, q: Traced) -> Traced:
            return Traced(p.tracing, p.graph.add(MATMUL, (node_of(p), node_of(q)), flips))

        if is_complex(left) or is_complex(right):
            result = from_parts(*sum_of_products(product, left, right))
        else:
            result = product(left, right)
    labels = stack + rows + columns
    return result.reshape([lengths[label] for label in labels]), labels


def _contraction(operands: Sequence[Labelled], output: Sequence[Any]) -> Traced:
    """The sum over all labels that `output` lacks. An axis of length one is broadcast."""
    dtype, lengths = np.result_type(*(x.dtype for x, _ in operands)), dict[Any, int]()
    for x, labels in operands:
        for label, length in zip(labels, x.shape, strict=True):
            (lengths[label],) = np.broadcast_shapes(length, lengths.get(label, 1))
    pending: list[Labelled] = []
    for x, labels in operands:
        kept = [k for k, label in enumerate(labels) if x.shape[k] == lengths[label]]
        pending.append((inexact(x).reshape([x.shape[k] for k in kept]), [labels[k] for k in kept]))

    def needed(*pair: int) -> list[Any]:
        return [*output, *(s for k, own in enumerate(pending) if k not in pair for s in own[1])]

    def size(pair: tuple[int, int]) -> int:
        labels = {*pending[pair[0]][1], *pending[pair[1]][1]} & {*needed(*pair)}
        return math.prod(lengths[label] for label in labels)

    while len(pending) > 1:  # The pair with the smallest result comes first.
        i, j = min(((i, j) for j in range(len(pending)) for i in range(j)), key=size)
        pending[i] = _contracted(pending[i], pending[j], needed(i, j))
        del pending[j]
    return converted(_arranged(_summed(pending[0], output), *([label] for label in output)), dtype)


def _subscripts(operands: Sequence[Any]) -> tuple[str, Sequence[ArrayLike]]:
    """The usual form of einsum's arguments, also for arrays with lists of numbers."""
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), operands[1:]
    letters = string.ascii_uppercase + string.ascii_lowercase

    def text(labels: Sequence[Any]) -> str:
        return "".join("..." if label is ... else letters[label] for label in labels)

    ending = f"->{text(operands[-1])}" if len(operands) % 2 else ""
    return ",".join(map(text, operands[1::2])) + ending, operands[:-1:2]


@implements(np.einsum, view=True)
def _einsum(*operands: Any, optimize: object = False, dtype: object = None) -> Traced:
    subscripts, given = _subscripts(operands)
    arrays = [x if dtype is None else converted(x, dtype) for x in lifted(*given)]
    np.einsum(subscripts, *(np.zeros((1,) * x.ndim) for x in arrays))  # It checks the subscripts.
    inputs, arrow, output = subscripts.partition("->")
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))

    def labels(text: str, dots: int) -> list[Any]:
        before, has_dots, after = text.partition("...")
        return [*before, *range(-dots * bool(has_dots), 0), *after]

    terms = inputs.split(",")
    dots = [x.ndim - len(term.replace("...", "")) for x, term in zip(arrays, terms)]
    named = [(x, labels(term, count)) for x, term, count in zip(arrays, terms, dots)]
    result = _contraction(named, wanted := labels(output, max(dots)))
    if len(arrays) == 1 and wanted and {*wanted} == {*named[0][1]}:  # NumPy gives a view.
        return arrays[0].viewed(Lens(lambda _: result.value, None, False))
    return Traced(result.tracing, result.value, result.dtype)


@implements(np.tensordot)
def _tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> Traced:
    a, b = lifted(a, b)
    first, second = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    first, second = normalize_axis_tuple(first, a.ndim), normalize_axis_tuple(second, b.ndim)
    if [a.shape[k] for k in first] != [b.shape[k] for k in second]:
        raise ValueError(f"axes {first} of {a.shape} must match axes {second} of {b.shape}")
    left = range(a.ndim)
    right = [first[second.index(k)] if k in second else a.ndim + k for k in range(b.ndim)]
    return _contraction([(a, left), (b, right)], [k for k in (*left, *right) if k not in first])


def _sparse_product(matrix: Any, x: Traced, axis: int) -> Traced:
    csr = matrix.tocsr()
    if csr.ndim != 2 or x.ndim not in (1, 2) or csr.shape[1] != x.shape[axis]:
        raise ValueError(f"a sparse matrix of shape {csr.shape} does not fit the shape {x.shape}")
    if csr.dtype.kind == "c":
        return _sparse_product(csr.real, x, axis) + 1j * _sparse_product(csr.imag, x, axis)
    if not csr.nnz:
        return np.zeros_like(x, shape=(*x.shape[:axis], csr.shape[0], *x.shape[axis + 1 :]))
    weights = csr.data.astype(float)
    x.tracing.fits_single &= Extent.of_array(AnyArray(weights)).fits(FLOAT32)
    arrays = csr.indptr, csr.indices, weights
    kept = x.tracing.once(lambda _: SparseMatrix(*arrays, csr.shape), *arrays, np.array(csr.shape))
    return mapped(inexact(x), lambda node: x.graph.add(SPARSE, [node], (kept, axis)))


@implements(np.linalg.matmul)
@for_any("matmul")
def _matmul(a: ArrayLike, b: ArrayLike) -> Traced:
    if hasattr(a, "tocsr"):
        return _sparse_product(a, b, 0)
    if hasattr(b, "tocsr"):
        return _sparse_product(b.T, a, a.ndim - 1)
    a, b = lifted(a, b)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not fit a matrix product")
    left, right, output = "...ij" if a.ndim > 1 else "j", "...jk" if b.ndim > 1 else "j", "..."
    return _einsum(f"{left},{right}->{output}{'i' * (a.ndim > 1)}{'k' * (b.ndim > 1)}", a, b)


def _over_last_axis(a: ArrayLike, b: ArrayLike, back: int) -> Traced:
    a, b = lifted(a, b)
    return _tensordot(a, b, (-1, -min(back, b.ndim))) if a.ndim and b.ndim else a * b


implements(np.dot)(lambda a, b: _over_last_axis(a, b, 2))
implements(np.inner)(lambda a, b: _over_last_axis(a, b, 1))
implements(np.outer, np.linalg.outer)(lambda a, b: np.ravel(a)[:, None] * np.ravel(b))
implements(np.vdot)(lambda a, b: _tensordot(np.ravel(a).conj(), np.ravel(b), 1))
for_any("vecdot")(lambda a, b: _matmul(a.conj()[..., None, :], b[..., None])[..., 0, 0])
for_any("matvec")(lambda a, b: _matmul(a, b[..., None])[..., 0])
for_any("vecmat")(lambda a, b: _matmul(a.conj()[..., None, :], b)[..., 0, :])


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Sequence[ArrayLike]) -> Traced:
    first, *others = lifted(*arrays)
    return first @ _multi_dot(others) if others else first


@implements(np.linalg.matrix_power)
def _matrix_power(a: Traced, n: int) -> Traced:
    if n < 0:
        raise a.tracing.refusal("numpy.linalg.matrix_power below 0", "Write out the inverse")
    if n < 2:
        return a if n else spread(lifted(np.eye(a.shape[-1], dtype=a.dtype), a)[0], a.shape)
    return _matrix_power(a @ a, n // 2) @ a if n % 2 else _matrix_power(a @ a, n // 2)


@implements(np.kron)
def _kron(a: ArrayLike, b: ArrayLike) -> Traced:
    a, b = lifted(a, b)
    first, second = ((1,) * (max(a.ndim, b.ndim) - x.ndim) + x.shape for x in (a, b))
    a = a.reshape([own for length in first for own in (length, 1)])
    b = b.reshape([own for length in second for own in (1, length)])
    return (a * b).reshape([m * n for m, n in zip(first, second)])


@implements(np.cross, np.linalg.cross)
def _cross(a: ArrayLike, b: ArrayLike, *, axis: int = -1) -> Traced:
    a, b = (np.moveaxis(x, axis, -1) for x in lifted(a, b))
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise a.tracing.refusal("numpy.cross of vectors without three entries", "Pad them to three")
    pairs = (1, 2), (2, 0), (0, 1)
    return np.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], axis)
