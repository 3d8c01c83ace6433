"""What the library derives from an operator whose state may change, derived anew at each use.

Solvers record a model once. A copy that a user's ``_flip_modes``, ``scale`` or ``get_sqrt`` has
made during that recording would keep the old state for ever.
"""

import math
from collections.abc import Callable
from typing import Any

from ..fields.multi_field import AnyField
from .interception import apply_of
from .linear_operator import LinearOperator, Needs, flipped_mode, root_of, sample_of
from .operator import Operator, StandIn
from .table import make
from .types import DeviceChoice, Input

_DERIVATIONS = ("_flip_modes", "adjoint", "inverse", "scale", "__neg__", "__matmul__", "__add__")


def _derives_by_itself(op: LinearOperator) -> bool:
    """Whether `op` may change, and may make copies of its state where others refer to it."""
    if op._is_stateless or isinstance(op, _Followed):
        return False
    return any(
        name in vars(op) or getattr(type(op), name) is not getattr(LinearOperator, name)
        for name in _DERIVATIONS
    )


class _Followed(StandIn, LinearOperator):
    """`op` after some `flips`, as it is whenever it is used."""

    _source: LinearOperator

    def __init__(self, op: LinearOperator, flips: int) -> None:
        self._source, self._flips = op, flips
        now = self._now()
        self._domain, self._target, self._capability = now.domain, now.target, now.capability

    def _now(self) -> Any:
        if self._flips in (self.ADJOINT_BIT, self.INVERSE_BIT):
            return self._source.adjoint if self._flips == self.ADJOINT_BIT else self._source.inverse
        return self._source._flip_modes(self._flips) if self._flips else self._source

    def _flip_modes(self, trafo: int) -> LinearOperator:
        return _Followed(self._source, self._flips ^ trafo)

    def _needs(self, mode: int) -> Needs:
        return [(self._now(), mode)]

    def apply(self, x: AnyField, mode: int) -> Any:
        own_mode = flipped_mode(mode, self._flips)
        if self._source.capability & own_mode:  # Building a flipped operator may be costly.
            return apply_of(self._source)(x, own_mode)
        return apply_of(self._now())(x, mode)

    def __repr__(self) -> str:
        return repr(self._now())


class _FollowedCovariance(_Followed):
    def _flip_modes(self, trafo: int) -> LinearOperator:
        return _FollowedCovariance(self._source, self._flips ^ trafo)

    def scale(self, factor: complex) -> Any:
        if factor.imag == 0 and factor.real >= 0:  # As a sandwich it can still draw samples.
            return make.sandwich(make.scaling(self._domain, math.sqrt(factor.real)), self)
        return super().scale(factor)

    @property
    def sampling_dtype(self) -> Any:
        return getattr(self._now(), "sampling_dtype", None)

    def draw_sample(self, from_inverse: bool = False, device_id: DeviceChoice = -1) -> Any:
        return sample_of(self._now(), from_inverse, device_id)

    def get_sqrt(self) -> Any:
        return root_of(self._now())


def followed(op: LinearOperator, flips: int = 0) -> LinearOperator:
    """`op`, its adjoint (1), its inverse (2) or both (3), such that later changes of `op` show."""
    if not _derives_by_itself(op):
        return op._flip_modes(flips) if flips else op
    return (_FollowedCovariance if hasattr(op, "draw_sample") else _Followed)(op, flips)


class Rederived(StandIn, LinearOperator):
    """The operator ``derive(source)`` at the time of each use."""

    def __init__(self, derive: Callable[[Any], LinearOperator], source: Operator) -> None:
        self._derive, self._source = derive, source
        now = derive(source)
        self._domain, self._target, self._capability = now.domain, now.target, now.capability

    def _needs(self, mode: int) -> Needs:
        return [(self._derive(self._source), mode)]

    def apply(self, x: AnyField, mode: int) -> Any:
        return apply_of(self._derive(self._source))(x, mode)


class RederivedMap(StandIn):
    """Like `Rederived` for any operator, such as `example`. A Jacobian keeps what it came from."""

    def __init__(self, derive: Callable[[Any], Operator], source: Operator, example: Operator):
        self._derive, self._source = derive, source
        self._domain, self._target = example.domain, example.target

    def apply(self, x: Input) -> Any:
        self._check_input(x)
        return self._derive(self._source)(x)
