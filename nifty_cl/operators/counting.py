"""An identity that counts how often a model is evaluated."""

import threading
from typing import Any

from ..algebra.linear_operator import EndomorphicOperator
from ..algebra.operator import Operator
from ..domains.multi_domain import makeDomain

_counting = threading.Lock()


class _CountingJacobian(EndomorphicOperator):
    _capability = EndomorphicOperator.TIMES | EndomorphicOperator.ADJOINT_TIMES
    recordable = False

    def __init__(self, domain: Any) -> None:
        self._domain = domain
        self.counts = {self.TIMES: 0, self.ADJOINT_TIMES: 0}

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        with _counting:
            self.counts[mode] += 1
        return x


class CountingOperator(Operator):
    """Returns its input unchanged, and counts how often it and its Jacobian are applied.

    The compiler does not remove it, so compiled evaluations are counted too.
    """

    recordable = False

    def __init__(self, domain: Any) -> None:
        self._domain = self._target = makeDomain(domain)
        self._jacobian = _CountingJacobian(self._domain)
        self._fields = self._linearizations = 0

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        with _counting:
            if x.jac is None:
                self._fields += 1
                return x
            self._linearizations += 1
        return x.new(x.val, self._jacobian)

    @property
    def count_apply(self) -> int:
        """The number of calls with a field."""
        return self._fields

    @property
    def count_apply_lin(self) -> int:
        """The number of calls with a Linearization."""
        return self._linearizations

    @property
    def count_jac(self) -> int:
        """The number of products with the Jacobian."""
        return self._jacobian.counts[_CountingJacobian.TIMES]

    @property
    def count_jac_adj(self) -> int:
        """The number of products with the Jacobian's adjoint."""
        return self._jacobian.counts[_CountingJacobian.ADJOINT_TIMES]

    def report(self) -> str:
        """The four counts, one per line."""
        counts = {
            "apply": self.count_apply,
            "apply Linearization": self.count_apply_lin,
            "Jacobian": self.count_jac,
            "Adjoint Jacobian": self.count_jac_adj,
        }
        return "\n".join(f"* {name + ':':<21}{count:>9}" for name, count in counts.items())
