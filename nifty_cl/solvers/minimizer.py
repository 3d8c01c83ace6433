"""The base class of minimisers."""

from typing import Any, Self

from ..algebra.linear_operator import LinearOperator
from .energy import Energy


class Minimizer:
    """Calling it with an `Energy` returns the energy at the end, and the controller's status."""

    def __call__(
        self, energy: Energy, preconditioner: LinearOperator | None = None
    ) -> tuple[Any, int]:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    @property
    def controller(self) -> Any:
        """The `IterationController` that decides when to stop, or None."""
        return vars(self).get("_controller")

    def fork(self) -> Self | None:
        """An independent copy for another thread, or None if a user could tell the difference."""
        return None
