"""Modes of a harmonic domain, binned by their length."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..base.checks import check_entries, check_integer, check_real, check_type
from ..base.errors import ArgumentError
from ..domains.domain import StructuredDomain
from .rg_space import RGSpace
from .tables import read_only, real_table


class _Bins(NamedTuple):
    index: np.ndarray  # On a regular grid it covers one orthant, which the others mirror.
    k_lengths: np.ndarray
    volumes: np.ndarray
    counts: np.ndarray


@functools.lru_cache(maxsize=8)
def _binned(partner: StructuredDomain, bounds: tuple[float, ...] | None) -> _Bins:
    if type(partner) is RGSpace:
        lengths = partner.radii(range(len(partner.shape)))
        copies = functools.reduce(np.multiply.outer, map(np.bincount, partner.folded_indices()))
    else:
        lengths = partner.get_k_length_array().asnumpy()
        copies = np.ones(lengths.shape)
    if bounds is None:
        distinct = partner.get_unique_k_lengths()
        edges = distinct[:-1] / 2 + distinct[1:] / 2
    else:
        edges = np.array(bounds)
    index = np.searchsorted(edges, lengths)
    counts = np.bincount(index.ravel(), copies.ravel(), len(edges) + 1)
    if not counts.all():
        empty = int(np.argmin(counts))
        low, high = [-np.inf, *edges, np.inf][empty : empty + 2]
        raise ValueError(
            f"binbounds must leave no bin empty, but {partner} has no mode with {low} < k <= {high}"
        )
    unit = np.ldexp(0.5, np.frexp(lengths.max())[1])  # The sums stay in range.
    means = np.bincount(index.ravel(), (lengths / unit * copies).ravel()) / counts * unit
    narrow = index.astype(np.min_scalar_type(len(edges)))
    with np.errstate(over="ignore"):  # A model that needs no volumes works without them.
        volumes = counts * partner.scalar_dvol
    return _Bins(narrow, *map(read_only, (means, volumes, counts)))


def _check_harmonic(name: str, space: Any) -> None:
    if not check_type(name, space, StructuredDomain, ArgumentError).harmonic:
        raise ValueError(f"{name} must be a harmonic space, got {space}")


def _checked_bounds(binbounds: Any) -> tuple[float, ...] | None:
    if binbounds is None:
        return None
    bounds = real_table("binbounds", binbounds, ndim=1)
    if not bounds.size:
        raise ValueError("binbounds must be None or hold at least one number, got none")
    check_entries("binbounds", bounds, bounds >= 0, "non-negative")
    check_entries("binbounds", bounds, np.diff(bounds, prepend=-1) > 0, "strictly ascending")
    return tuple(bounds.tolist())


def _bounds_between(nbin: int, first: float, last: float, logarithmic: bool) -> np.ndarray:
    count = check_integer("nbin", nbin, 3) - 1
    first = check_real("first_bound", first, positive=logarithmic)
    last = check_real("last_bound", last, positive=logarithmic)
    if logarithmic:
        return np.logspace(np.log(first), np.log(last), count, base=np.e)
    return np.linspace(first, last, count)


class PowerSpace(StructuredDomain):
    """The domain of isotropic power spectra, with one pixel for each bin of wave numbers ``|k|``.

    The volume of a bin is the total volume of the modes in it.

    Parameters
    ----------
    harmonic_partner : RGSpace or LMSpace
        The harmonic space whose modes are sorted into bins. On the sphere, ``|k|`` is the degree.
    binbounds : sequence of float, optional
        The ascending bounds between the bins, in the unit of ``|k|``: ``n`` bounds make ``n + 1``
        bins. A mode on a bound belongs to the lower bin, and no bin may be empty. By default, each
        distinct value of ``|k|`` has its own bin.

    Examples
    --------
    >>> modes = ift.RGSpace(8).get_default_codomain()
    >>> bins = ift.PowerSpace(modes)
    >>> print(bins.k_lengths, bins.mode_counts)
    [0. 1. 2. 3. 4.] [1. 2. 2. 2. 1.]
    >>> print(ift.PowerSpace(modes, binbounds=[0.5, 2.5]).mode_counts)
    [1. 4. 3.]
    """

    _needed_for_hash = ("_harmonic_partner", "_binbounds")

    def __init__(self, harmonic_partner: StructuredDomain, binbounds: Any = None) -> None:
        _check_harmonic("harmonic_partner", harmonic_partner)
        if harmonic_partner.scalar_dvol is None:
            raise ValueError(
                f"harmonic_partner must have modes of equal volume, got {harmonic_partner}"
            )
        self._harmonic_partner, self._binbounds = harmonic_partner, _checked_bounds(binbounds)
        self._bins = _binned(harmonic_partner, self._binbounds)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_bins", "pindex")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._bins = _binned(self._harmonic_partner, self._binbounds)

    @staticmethod
    def linear_binbounds(nbin: int, first_bound: float, last_bound: float) -> np.ndarray:
        """Return ``nbin - 1`` evenly spaced bin bounds from `first_bound` to `last_bound`."""
        return _bounds_between(nbin, first_bound, last_bound, False)

    @staticmethod
    def logarithmic_binbounds(nbin: int, first_bound: float, last_bound: float) -> np.ndarray:
        """Return ``nbin - 1`` bin bounds from `first_bound` to `last_bound`, with equal ratios."""
        return _bounds_between(nbin, first_bound, last_bound, True)

    @staticmethod
    def useful_binbounds(
        space: StructuredDomain, logarithmic: bool | None, nbin: int | None = None
    ) -> np.ndarray | None:
        """Return bin bounds for the harmonic `space`, evenly spaced in ``|k|`` or in ``ln |k|``.

        The smallest and the largest ``|k|`` each get a bin of their own. `nbin` is the number of
        bins; by default they are as narrow as the widest gap between modes allows. If `logarithmic`
        and `nbin` are both None, the result is None, which stands for one bin per distinct ``|k|``.
        """
        _check_harmonic("space", space)
        if logarithmic is None and nbin is None:
            return None
        lengths = space.get_unique_k_lengths()
        if len(lengths) < 3:
            raise ValueError(f"space must have at least 3 distinct k lengths, got {len(lengths)}")
        first, last = lengths[:2].mean(), lengths[-2:].mean()
        marks = np.concatenate([[first], lengths[1:-1], [last]])
        marks = np.log(marks) if logarithmic else marks
        most = int((marks[-1] - marks[0]) / np.diff(marks).max()) + 2
        if nbin is not None and check_integer("nbin", nbin, 3) > most:
            raise ValueError(f"nbin must be at most {most} to leave no bin empty, got {nbin}")
        return _bounds_between(most if nbin is None else nbin, first, last, bool(logarithmic))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._bins.k_lengths.shape

    @property
    def harmonic(self) -> bool:
        return False

    @property
    def scalar_dvol(self) -> None:
        return None

    @property
    def dvol(self) -> np.ndarray:
        return self._bins.volumes

    @property
    def harmonic_partner(self) -> Any:
        """The domain whose modes are binned."""
        return self._harmonic_partner

    @property
    def binbounds(self) -> tuple[float, ...] | None:
        """The bounds between the bins, or None for one bin per length."""
        return self._binbounds

    @property
    def k_lengths(self) -> np.ndarray:
        """The mean ``|k|`` of the modes in each bin."""
        return self._bins.k_lengths

    @property
    def mode_counts(self) -> np.ndarray:
        """The number of modes in each bin, as floats."""
        return self._bins.counts

    def compact_pindex(self) -> np.ndarray:
        """Return a new copy of `pindex`, in the smallest unsigned integer type that holds it."""
        index = self._bins.index
        if type(self._harmonic_partner) is not RGSpace:
            return index.copy()
        for axis, folded in reversed(list(enumerate(self._harmonic_partner.folded_indices()))):
            index = index.take(folded, axis)
        return index

    @functools.cached_property
    def pindex(self) -> np.ndarray:
        """The index of each mode's bin, as an array in the shape of the harmonic partner."""
        return read_only(self.compact_pindex().astype(np.intp))
