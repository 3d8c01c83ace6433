"""Linear operators that weight or conjugate each pixel."""

import copy
from collections.abc import Iterable
from typing import Any

from ..algebra.linear_operator import INVERSE_MODES, EndomorphicOperator, LinearOperator
from ..base.checks import check_real
from ..domains.domain_tuple import DomainTuple, Spaces, parse_spaces
from ..domains.multi_domain import MultiDomain
from ..fields import geometry
from ..fields.multi_field import MultiField


class WeightApplier(EndomorphicOperator):
    """Multiplies each pixel by its volume, raised to `power`.

    Only the volumes of the given `spaces` count; None takes all.
    """

    _capability = EndomorphicOperator._all_ops

    def __init__(self, domain: Any, spaces: Spaces, power: float) -> None:
        self._domain, self._power = DomainTuple.make(domain), check_real("power", power)
        self._spaces = parse_spaces(spaces, len(self._domain))
        powers = self._power, -self._power
        self._volumes = [geometry.common_weight(self._domain, p, self._spaces) for p in powers]
        self._log_volume = self._volumes[0].log2 if self._is_stateless else 0.0

    def _shifted(self, bits: int) -> LinearOperator:
        other = copy.copy(self)
        other._volumes = [self._volumes[0].shifted(bits), self._volumes[1].shifted(-bits)]
        return other

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        power = -self._power if mode & INVERSE_MODES else self._power
        values = geometry.relatively_weighted(self._domain, x.val, power, self._spaces)
        return x._with(self._volumes[mode > self.ADJOINT_TIMES].applied(values))


class PartialConjugate(EndomorphicOperator):
    """Conjugates the `conjugation_keys` of a MultiField. It is linear over the reals only."""

    _capability = EndomorphicOperator._all_ops

    def __init__(self, domain: Any, conjugation_keys: Iterable[str]) -> None:
        self._domain = MultiDomain.make(domain)
        keys = [conjugation_keys] if isinstance(conjugation_keys, str) else list(conjugation_keys)
        if unknown := [key for key in keys if key not in self._domain]:
            raise ValueError(f"conjugation_keys must be from {list(self._domain)}, got {unknown}")
        self._keys = frozenset(keys)

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        fields = (field.conjugate() if key in self._keys else field for key, field in x.items())
        return MultiField._wrap(self._domain, tuple(fields))
