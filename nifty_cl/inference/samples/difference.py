"""How one quantity differs between two posteriors."""

from collections.abc import Iterator

import numpy as np

from .spreads import Spread
from .summary import MOST_VALUES

LEVEL = 0.95


class Difference:
    """One quantity in two posteriors. Values are floats, or host arrays with one entry per pixel.

    `shift` is ``(mean − exact_mean) / exact_std`` and `ratio` is ``std / exact_std``. Both are NaN
    where the quantity is one and the same constant. `shift_error` and `ratio_error` are their
    standard deviations if the posteriors are equal. `domain` is that of a field, or None.
    """

    @np.errstate(divide="ignore", invalid="ignore")
    def __init__(self, approximate: Spread, exact: Spread) -> None:
        def plain(values: np.ndarray) -> np.ndarray:
            return np.reshape(values, ())[()] if np.size(values) == 1 else values

        self.domain = exact.domain
        self.mean, self.std = plain(approximate.mean), plain(approximate.std)
        self.exact_mean, self.exact_std = plain(exact.mean), plain(exact.std)
        self.shift = (self.mean - self.exact_mean) / self.exact_std
        self.ratio = self.std / self.exact_std
        self._freedom = plain(approximate.n_for_std), plain(exact.n_for_std)
        self.shift_error = plain(np.sqrt(1 / approximate.n_for_mean + 1 / exact.n_for_mean))
        self.ratio_error = np.sqrt(0.5 / self._freedom[0] + 0.5 / self._freedom[1])

    @property
    def is_field(self) -> bool:
        """Whether it has too many values to list them."""
        return self.shift.size > MOST_VALUES

    def entries(self, name: str) -> Iterator[tuple[str, tuple[int, ...]]]:
        """The label and the index of each value."""
        for index in np.ndindex(self.shift.shape):
            yield name + (str(list(index)) if index else ""), index

    def shift_by_chance(self, tail: float, index: tuple[int, ...] = ()) -> np.ndarray:
        """The shift that sampling error exceeds with the probability `tail`."""
        from scipy import special

        return -special.stdtrit(self._freedom[1][index], tail) * self.shift_error[index]

    def ratio_by_chance(self, below: float, index: tuple[int, ...] = ()) -> np.ndarray:
        """The ratio that sampling error stays under with the probability `below`."""
        from scipy import special

        return np.sqrt(special.fdtri(self._freedom[0][index], self._freedom[1][index], below))

    def __repr__(self) -> str:
        return f"Difference(shift={self.shift}, ratio={self.ratio})"
