"""The abstract domains: a set of pixels, with or without a geometry."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..base.checks import check_shape


def _hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, tuple(value.ravel().tolist())
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value


class Domain:
    """A set of pixels on which fields live.

    A subclass provides `shape`, and lists in `_needed_for_hash` the attributes that tell two of
    its instances apart.
    """

    _needed_for_hash: Sequence[str] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the arrays that hold fields on this domain."""
        raise NotImplementedError(f"{type(self).__name__} must define shape")

    @property
    def size(self) -> int:
        """The number of pixels."""
        return math.prod(self.shape)

    def _identity(self) -> tuple[Any, ...]:
        return tuple(_hashable(getattr(self, name)) for name in self._needed_for_hash)

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        same_kind = isinstance(other, Domain) and type(other) is type(self)
        return same_kind and self._identity() == Domain._identity(other)  # type: ignore[arg-type]

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        parts = (f"{name.lstrip('_')}={getattr(self, name)!r}" for name in self._needed_for_hash)
        return f"{type(self).__name__}({', '.join(parts)})"


class UnstructuredDomain(Domain):
    """A set of pixels that have neither positions nor volumes.

    Use it for a list of measurements or of parameters. Fields on it can be summed, but not
    integrated or Fourier transformed.

    Parameters
    ----------
    shape : int or tuple of int
        The shape of the arrays that hold fields on this domain.

    Examples
    --------
    >>> detectors = ift.UnstructuredDomain(3)
    >>> print(ift.makeField(detectors, np.array([1.0, 2.0, 4.0])).s_sum())
    7.0
    """

    _needed_for_hash = ("_shape",)

    def __init__(self, shape: int | Sequence[int]) -> None:
        self._shape = check_shape("shape", shape, 0)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape


class StructuredDomain(Domain):
    """The base class of domains with a geometry, whose pixels have volumes."""

    def _undefined(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {what}")

    @property
    def scalar_dvol(self) -> float | None:
        """The volume that all pixels have, or None if their volumes differ."""
        raise self._undefined("scalar_dvol")

    @property
    def dvol(self) -> Any:
        """The volumes of the pixels: one number, or an array of the domain's shape."""
        return self.scalar_dvol

    @property
    def total_volume(self) -> float:
        """The sum of all pixel volumes."""
        volumes = self.dvol
        return float(self.size * volumes if np.isscalar(volumes) else np.sum(volumes))

    @property
    def harmonic(self) -> bool:
        """Whether the pixels are modes of a harmonic basis."""
        raise self._undefined("harmonic")

    def get_k_length_array(self) -> Any:
        """Return a Field with the wave number ``|k|`` of each mode of a harmonic domain."""
        raise self._undefined("get_k_length_array")

    def get_unique_k_lengths(self) -> np.ndarray:
        """Return the distinct wave numbers ``|k|`` of a harmonic domain, in ascending order."""
        raise self._undefined("get_unique_k_lengths")

    def get_fft_smoothing_kernel_function(self, sigma: float) -> Callable[[Any], Any]:
        """Return the function of ``|k|`` by which a Gaussian blur multiplies each mode.

        `sigma` is the Gaussian's standard deviation in position space. The domain must be harmonic.
        """
        raise self._undefined("get_fft_smoothing_kernel_function")
