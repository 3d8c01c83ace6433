"""What minimisers minimise."""

from typing import Any

from ..algebra.linear_operator import LinearOperator
from ..fields.multi_field import AnyField


class Energy:
    """A scalar function to minimise, together with the position at which it is evaluated.

    An Energy never changes: `at` returns a new one at another position. A subclass defines `at`,
    `value` and `gradient`, and for Newton methods also `metric`.
    """

    #: Conjugate gradient knows what its last step gained, even where `value` is too large to show.
    _last_gain: float | None = None
    #: The most that conjugate gradient could still gain, if the metric is at least the identity.
    _gain_bound: float | None = None
    #: An approximate inverse of the metric, for minimisers that can use one.
    _preconditioner: LinearOperator | None = None

    def __init__(self, position: AnyField) -> None:
        self._position: Any = position

    def _undefined(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {what}")

    def at(self, position: AnyField) -> "Energy":
        """The same function at another position."""
        return type(self)(position)

    @property
    def position(self) -> Any:
        """The field at which the function is evaluated."""
        return self._position

    @property
    def value(self) -> float:
        """The function's value."""
        raise self._undefined("value")

    @property
    def gradient(self) -> Any:
        """The function's gradient, a field."""
        raise self._undefined("gradient")

    @property
    def gradient_norm(self) -> float:
        """The Euclidean norm of the gradient."""
        known = vars(self)
        if "_known_gradient_norm" not in known:
            known["_known_gradient_norm"] = self.gradient.norm()
        return known["_known_gradient_norm"]

    @property
    def metric(self) -> Any:
        """A positive operator that stands in for the second derivative."""
        raise self._undefined("metric")

    def apply_metric(self, x: AnyField) -> Any:
        """The metric applied to a field."""
        return self.metric(x)

    def longest_step(self, direction: AnyField) -> float | None:
        """How far along `direction` the function is defined, or None if there is no limit."""
        return None
