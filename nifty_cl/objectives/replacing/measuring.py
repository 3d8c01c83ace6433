"""Guessing the matrix of a linear function from its results. No guess is trusted here."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import get_args

import numpy as np

from .forms import Convolution, Edges, Entries, Form, Grid, Stencil, Taps

#: A linear map of flat float64 vectors on the host.
VectorMap = Callable[[np.ndarray], np.ndarray]

# Beyond the first number, transforms are faster. A direct sum is worth more, as it stays exact.
_MOST_TAPS, _MOST_DIRECT_TAPS = 32, 128
_ODD_HEIGHT = 0.7
# Columns are probed in classes modulo each of these, which takes 320 calls in all.
_MODULI = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31)
# If a row sees one of a random sixteenth of the inputs this often, it has over a dozen entries.
_SHARE_OF_INPUTS, _TOO_DENSE = 1 / 16, 0.55
# From this many columns, a mixture of two could pass for a third one by chance.
_MANY_COLUMNS = 1 << 17
# Rounding in a transform, in last places of the kernel's largest entry.
_NOISE = 4


class Samples:
    """A function, with its result for one random vector, by which guesses are dropped early."""

    def __init__(self, function: VectorMap, size: int, epsilon: float) -> None:
        self.function, self.epsilon = function, epsilon
        self.rng = np.random.default_rng(size)
        self.vector = self.rng.standard_normal(size)
        self.image = function(self.vector)
        self.shape = len(self.image), size


def selections(samples: Samples) -> Iterator[Form]:
    """The map in which each output is one weighted input, or zero."""
    size = samples.shape[1]
    weights = samples.function(np.ones(size))
    rows = np.flatnonzero(weights)
    columns = np.rint(samples.function(np.arange(size, dtype=float))[rows] / weights[rows])
    if np.all((columns >= 0) & (columns < size)):
        yield Entries.of(rows, columns.astype(np.intp), weights[rows], samples.shape)


def _response(samples: Samples, grid: Grid, axes: tuple[int, ...], height: float = 1) -> np.ndarray:
    """The response to an impulse in the middle of `axes`, at all places on the others."""
    impulse = np.zeros(grid.shape, complex if grid.source_is_complex else float)
    impulse[*((n - 1) // 2 if k in axes else slice(None) for k, n in enumerate(grid.shape))] = (
        height
    )
    image = samples.function(impulse.reshape(-1).view(float))
    return (image.view(complex) if grid.target_is_complex else image).reshape(grid.shape)


def _offsets(entries: np.ndarray) -> np.ndarray:
    return np.argwhere(entries) - (np.array(entries.shape) - 1) // 2


def _taps(kernel: np.ndarray, used: np.ndarray) -> Taps:
    return list(zip(map(tuple, _offsets(used).tolist()), kernel[used].tolist()))


def _factors(kernel: np.ndarray) -> list[Taps]:
    """One kernel for each axis, whose product is `kernel` if that is separable."""
    middle = tuple((n - 1) // 2 for n in kernel.shape)
    if not kernel[middle]:
        return []
    stages = []
    for axis in range(kernel.ndim):
        line, factor = (*middle[:axis], slice(None), *middle[axis + 1 :]), np.zeros_like(kernel)
        factor[line] = kernel[line] / (kernel[middle] if axis else 1)
        stages.append(_taps(factor, factor != 0))
    return [own for axis, own in enumerate(stages) if own[1:] or not axis]


def _stencils(kernel: np.ndarray, used: np.ndarray, is_direct: bool) -> Iterator[Form]:
    if kernel.dtype.kind != "f":
        return
    most, count = _MOST_DIRECT_TAPS if is_direct else _MOST_TAPS, np.count_nonzero(used)
    guesses = [[_taps(kernel, used)]] if count <= most else []
    factors = _factors(kernel) if is_direct else []
    if factors[1:] and math.prod(map(len, factors)) == count and sum(map(len, factors)) <= most:
        guesses.insert(0, factors)
    for stages, edges in itertools.product(guesses, get_args(Edges)):
        yield Stencil(kernel.shape, stages, edges, is_direct)


def convolutions(samples: Samples, grid: Grid) -> Iterator[Form]:
    """Convolutions along some axes of `grid`, with each way of treating the edges."""
    from scipy.fft import next_fast_len

    response = _response(samples, grid, grid.axes)
    significant = abs(response) > _NOISE * samples.epsilon * abs(response).max()
    if not significant.any():
        return
    # A sum over neighbours is exact in each entry, however small. A transform leaves noise there.
    again = _response(samples, grid, grid.axes, _ODD_HEIGHT) / _ODD_HEIGHT
    margin = 4 * _NOISE * samples.epsilon * abs(response) + np.finfo(np.float32).tiny
    is_direct = bool(np.all(abs(again - response) <= margin))
    yield from _stencils(response, response != 0 if is_direct else significant, is_direct)
    if not (axes := tuple(np.flatnonzero(_offsets(significant).any(0)).tolist())):
        return
    if axes != grid.axes:  # Each channel may have a kernel of its own.
        response = _response(samples, grid, axes)
        significant = abs(response) > _NOISE * samples.epsilon * abs(response).max(
            axes, keepdims=True
        )
    reach = abs(_offsets(significant)).max(0, initial=0).tolist()
    gaps = [
        2 * next_fast_len((n + reach[k] + 1) // 2, real=True) - n if k in axes else 0
        for k, n in enumerate(grid.shape)
    ]
    for kernel in (response, np.pad(response, [(0, gap) for gap in gaps])):
        centred = np.roll(kernel, [-((grid.shape[k] - 1) // 2) for k in axes], axes)
        yield Convolution.of(grid._replace(axes=axes), centred, is_direct)


def _is_too_dense(samples: Samples) -> bool:
    """A dense matrix is better left to the user's library, even where it is small."""
    size = samples.shape[1]
    rows = np.count_nonzero(samples.image)
    chosen = samples.rng.permutation(size) < max(_SHARE_OF_INPUTS * size, 1)
    return bool(np.count_nonzero(samples.function(samples.vector * chosen)) > _TOO_DENSE * rows)


def _lone_entries(
    samples: Samples, columns: np.ndarray, open_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The places in the matrix, and the weights, of entries that are alone among `columns`.

    A second probe is the first times each column's number, so their ratio names a lone column.
    """

    def image(values: np.ndarray) -> np.ndarray:
        probe = np.zeros(samples.shape[1])
        probe[columns] = values
        return samples.function(probe)[open_rows]

    amplitudes, margin = samples.rng.uniform(1, 2, len(columns)), 4 * samples.epsilon
    plain = image(amplitudes)
    ratio = image(amplitudes * np.arange(1, len(columns) + 1)) / plain
    number = np.rint(ratio)
    is_lone = (abs(ratio - number) <= margin * number) & (number >= 1) & (number <= len(columns))
    which = np.where(is_lone, number - 1, 0).astype(np.intp)
    weights = plain / amplitudes[which]
    if samples.shape[1] >= _MANY_COLUMNS:
        is_lone &= abs(image(np.ones(len(columns))) - weights) <= margin * abs(weights)
    return (open_rows * samples.shape[1] + columns[which])[is_lone], weights[is_lone]


def sparse_matrices(samples: Samples) -> Iterator[Form]:
    """The matrix with a few entries in each row, if probing finds all of them."""
    if _is_too_dense(samples):
        return
    height, size = samples.shape
    places, weights = np.zeros(0, np.intp), np.zeros(0)
    open_rows = np.flatnonzero(samples.image)
    for modulus in _MODULI:
        classes = (np.arange(first, size, modulus) for first in range(min(modulus, size)))
        found = [_lone_entries(samples, columns, open_rows) for columns in classes]
        known = len(places)
        # A later weight wins, since an earlier one may hold a faint neighbour too.
        places, weights = map(np.concatenate, zip(*found, (places, weights)))
        places, first = np.unique(places, return_index=True)
        weights, (rows, columns) = weights[first], np.divmod(places, size)
        terms = weights * samples.vector[columns]
        error = abs(np.bincount(rows, terms, height) - samples.image)
        open_rows = np.flatnonzero(
            error > 8 * samples.epsilon * np.bincount(rows, abs(terms), height)
        )
        if not len(open_rows):
            yield Entries.of(rows, columns, weights, samples.shape)
            return
        if len(places) == known and modulus >= 11:
            return
