"""The forms in which a Hamiltonian matrix may depend on time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import AnyArray
from ..base.checks import describe
from .coefficient_fit import CoefficientFit
from .inputs import Placement, as_array, check_square, is_function, is_qobj
from .matrices import Array, two_norm
from .survey import Signal, coefficient_signal, product_signal

_FORMS = "H may be a matrix, a function of time, or a list [matrix, (matrix, function), ...]"


def _is_driven(term: Any) -> bool:
    return isinstance(term, list | tuple) and len(term) == 2 and is_function(term[1])


def _is_term(entry: Any) -> bool:
    """Tell an entry of a list of terms from a row of a matrix that is written as nested lists."""
    first = entry[0] if isinstance(entry, list | tuple) and entry else entry
    return _is_driven(entry) or is_qobj(first) or getattr(first, "ndim", None) == 2


class Hamiltonian:
    """A matrix, a list of matrices and ``(matrix, coefficient)`` pairs, or a function of time.

    `given` holds the inputs that decide device and dtype, and `arrays` their values. After `place`,
    `fixed` is the sum of the constant terms or None, and `driven` has the other terms by name.
    """

    def __init__(self, H: Any, start: float) -> None:
        self.function, self._start = H if is_function(H) else None, start
        self._coefficients: dict[str, Callable[[float], Any]] = {}
        if self.function is not None:
            given = {"H(t)": H(start)}
        elif isinstance(H, list | tuple) and any(map(_is_term, H)):
            given = {f"H[{index}]": term for index, term in enumerate(H)}
            for name, term in given.items():
                if _is_driven(term):
                    given[name], self._coefficients[name] = term
        else:
            given = {"H": H}
        self.given = given
        self.arrays = {name: as_array(name, value, _FORMS) for name, value in given.items()}
        self.is_constant = self.function is None and not self._coefficients

    def place(self, placement: Placement, size: int) -> None:
        """Move the matrices once. What a function returns is only ever checked."""
        self._placement, self._size = placement, size
        self.fixed: Array = None
        self.driven: dict[str, Array] = {}
        if self.function is not None:
            self._latest = self._start, self._checked(self.arrays["H(t)"])
            return
        terms = dict(zip(self.arrays, placement.matrices(self.arrays, size)))
        self.driven = {name: terms.pop(name) for name in self._coefficients}
        self.fixed = _total(list(terms.values())) if terms else None

    def _checked(self, matrix: AnyArray) -> Array:
        check_square("H(t)", matrix, self._size)
        return self._placement.returned("H(t)", matrix)

    def _numbers(self, name: str, times: list[float]) -> list[complex]:
        numbers = []
        for value in map(self._coefficients[name], times):
            try:
                numbers.append(complex(value))
            except (TypeError, ValueError):
                raise TypeError(
                    f"the function in {name} must return a number, got {describe(value)}"
                ) from None
        return numbers

    def coefficients(self, times: list[float]) -> np.ndarray:
        """The factors of the driven terms, by time, then term."""
        return np.array([self._numbers(name, times) for name in self.driven]).T

    def fit(self, tolerance: float) -> CoefficientFit:
        """Polynomials for the coefficients, which may change a state by `tolerance` per step."""
        sizes = [two_norm(term) for term in self.driven.values()]
        return CoefficientFit(self.coefficients, sizes, tolerance)

    def signal(self, ket: Array) -> Signal | None:
        """Numbers that change whenever H does, or None if it is constant. `ket` is any vector."""
        if self.function is not None:
            return product_signal(lambda time, v: self.matrix(time) @ v, ket, self._start)
        return coefficient_signal(self.coefficients) if self.driven else None

    def matrix(self, time: float) -> Array:
        """``H(time)``. Never write to it."""
        if self.function is None:
            terms = [self._numbers(name, [time])[0] * term for name, term in self.driven.items()]
            return _total(terms if self.fixed is None else [self.fixed, *terms])
        if time != self._latest[0]:  # An Adams step evaluates twice at each time.
            self._latest = time, self._checked(as_array("H(t)", self.function(time)))
        return self._latest[1]


def _total(arrays: list[Array]) -> Array:
    return sum(arrays[1:], arrays[0])
