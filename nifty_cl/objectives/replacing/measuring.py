"""Guessing the matrix of a linear function from its results. No guess is trusted here."""

from collections.abc import Callable, Iterator

import numpy as np

from .forms import Convolution, Entries, Form, Grid, Stencil

#: A linear map of flat float64 vectors on the host.
VectorMap = Callable[[np.ndarray], np.ndarray]

_MOST_TAPS = 32
# Columns are probed in classes modulo each of these, which takes 320 calls in all.
_MODULI = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31)
# If a row sees one of a random sixteenth of the inputs this often, it has over twenty entries.
_SHARE_OF_INPUTS, _TOO_DENSE = 1 / 16, 0.75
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


def _response(samples: Samples, grid: Grid, axes: tuple[int, ...]) -> np.ndarray:
    """The response to ones in the middle of `axes`, at all places on the others."""
    impulse = np.zeros(grid.shape, complex if grid.source_is_complex else float)
    impulse[*((n - 1) // 2 if k in axes else slice(None) for k, n in enumerate(grid.shape))] = 1
    image = samples.function(impulse.reshape(-1).view(float))
    return (image.view(complex) if grid.target_is_complex else image).reshape(grid.shape)


def _offsets(entries: np.ndarray) -> np.ndarray:
    return np.argwhere(entries) - (np.array(entries.shape) - 1) // 2


def _stencils(response: np.ndarray, taps: np.ndarray, is_local: bool) -> Iterator[Form]:
    if response.dtype.kind == "f" and np.count_nonzero(taps) <= _MOST_TAPS:
        pairs = list(zip(map(tuple, _offsets(taps).tolist()), response[taps].tolist()))
        for periodic in (True, False):
            yield Stencil(response.shape, pairs, periodic, is_local)


def convolutions(samples: Samples, grid: Grid) -> Iterator[Form]:
    """Convolutions, periodic or with zeros beyond the edges, along some axes of `grid`."""
    from scipy.fft import next_fast_len

    response = _response(samples, grid, grid.axes)
    significant = abs(response) > _NOISE * samples.epsilon * abs(response).max()
    if not significant.any():
        return
    if is_direct := 2 * np.count_nonzero(response) < response.size:
        yield from _stencils(response, response != 0, True)
    else:
        yield from _stencils(response, significant, False)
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
    share, rows = max(_SHARE_OF_INPUTS, min(4 / size, 1 / 2)), np.count_nonzero(samples.image)
    chosen = samples.rng.permutation(size) < max(share * size, 1)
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
