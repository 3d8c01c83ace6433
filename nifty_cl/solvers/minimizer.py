"""The base class of minimisers."""

from typing import Any, Self

from ..algebra.linear_operator import LinearOperator
from .energy import Energy


class Minimizer:
    """The base class of minimisers.

    Call a minimiser with an `Energy` to start from. It returns the energy at the final position,
    and the status of its controller.
    """

    def __call__(
        self, energy: Energy, preconditioner: LinearOperator | None = None
    ) -> tuple[Any, int]:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    @property
    def controller(self) -> Any:
        """The `IterationController` that decides when to stop, or None."""
        return vars(self).get("_controller")

    def fork(self) -> Self | None:
        """Return an independent copy for use in another thread.

        It returns None if a copy might not behave like the original, for example because it logs.
        """
        return None
