"""What must hold for any call of an operator, on each device."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays.tracking import track_transfers
from ..backends.devices import backend_for, device_available
from ..backends.host import HOST
from ..backends.protocol import Backend
from ..base.checks import describe
from ..base.dtypes import issingleprec
from ..fields.field import Field
from ..fields.multi_field import MultiField, arrays_of, from_arrays
from .repeats import Repeats
from .vectors import default_tolerance, epsilon, failure, norm, require_small, vector


def chosen_devices(forced: Any, only: Iterable[Any] | None, *others: Backend) -> list[Backend]:
    """The host, device 0 if there is one, and the further ones; or just those in `only`."""
    if isinstance(forced, str) or not np.iterable(forced):
        forced = [forced]
    usual = [-1, *([0] if device_available() else []), *forced, *others]
    return list(dict.fromkeys(map(backend_for, usual if only is None else only)))


def require_field(name: str, result: Any, domain: Any) -> None:
    """Fail unless `result` is a finite field on `domain`."""
    if not isinstance(result, Field | MultiField):
        raise failure("output type", f"{name} must return a field, got {describe(result)}")
    if result.domain is not domain:
        raise failure("output domain", f"{name} must end on {domain}, got {result.domain}")
    if bad := np.count_nonzero(~np.isfinite(vector(result))):
        raise failure("finiteness", f"{name} gave {bad} of {result.size} values as NaN or infinite")


@dataclass(frozen=True)
class Rules:
    """The devices on which a check runs, and what it demands there."""

    devices: list[Backend]
    rtol: float | None
    atol: float = 0.0
    fixed_device: bool = True
    no_copies: bool = True
    fixed_precision: bool = False
    _watched: list[Repeats] = field(default_factory=list)

    def tolerance(self, *fields: Any) -> float:
        """The relative tolerance for an identity between the fields."""
        if self.rtol is None:
            return default_tolerance(*fields)
        return max(self.rtol, 2 * epsilon(*fields))  # The check's own arithmetic rounds too.

    def watch(self, name: str, function: Callable[[Any], Any], x: Any, result: Any) -> Repeats:
        """Remember a call and its result for `repeat_all`."""
        repeats = Repeats(name, function, x, result, self.tolerance(x, result), self.atol)
        self._watched.append(repeats)
        return repeats

    def repeat_all(self) -> None:
        """Make each call once more. A slow drift, or a state left by other calls, shows by now."""
        for repeats in self._watched:
            repeats.check()

    def require_equal(self, prop: str, claim: str, a: Any, b: Any, *inputs: Any) -> None:
        """Fail unless the fields `a` and `b` agree to rounding."""
        left, right = vector(a), vector(b)
        scale = max(norm(left), norm(right))
        allowed = self.tolerance(a, b, *inputs) * scale + self.atol * np.sqrt(left.size)
        scatter = max((repeats.scatter_of(a, b) for repeats in self._watched), default=0.0)
        require_small(prop, claim, norm(left - right), scale, allowed + 4 * scatter)

    def require_device(self, name: str, result: Any, device: Backend) -> None:
        """Fail if `result` has left `device`."""
        for values in arrays_of(result):
            if self.fixed_device and values.backend is not device:
                raise failure(
                    "output device",
                    f"{name} must return its result on the input's device, {device},"
                    f" got it on {values.backend}",
                )

    def run_everywhere(
        self, name: str, function_on: Callable[[Backend], Callable[[Any], Any]], x: Any, target: Any
    ) -> Any:
        """Call a function twice on each device, and return the first device's result."""
        first, *others = (
            self._run_on(device, name, function_on, x, target) for device in self.devices
        )
        for device, result in zip(self.devices[1:], others):
            claim = f"{name} must give the same on {device} as on {self.devices[0]}"
            self.require_equal("agreement of devices", claim, result, first, x)
        return first

    def _run_on(self, device: Backend, name: str, function_on: Any, x: Any, target: Any) -> Any:
        moved = from_arrays(x.domain, (_own_copy(values, device) for values in arrays_of(x)))
        try:
            function = function_on(device)
            result = function(moved)
            if vector(moved).tobytes() != vector(x).tobytes():
                raise failure("untouched input", f"{name} changed its input on {device}")
            require_field(name, result, target)
            with track_transfers() as log:
                again = function(moved)
        except AssertionError:
            raise
        except Exception as error:
            if isinstance(error, ValueError) and "read-only" in str(error):
                raise failure("untouched input", f"{name} writes to a field: {error}") from error
            error.add_note(f"This happened while checking {name} on {device}.")
            raise
        if arrays_of(x):
            self.require_device(name, result, device)
        if self.no_copies and log.copies:
            raise failure(
                "device copies",
                f"a second call of {name} on {device} must copy nothing. Keep constants in a"
                f" DeviceConstant, or pass no_device_copies=False.\n{log}",
            )
        if self.fixed_precision:
            _require_precision(name, x, result)
        self.watch(f"{name} on {device}", function, moved, result).check(again)
        return result


def _own_copy(values: Any, device: Backend) -> Any:
    return values.copy() if values.backend is device else values.at(HOST).at(device)


def _require_precision(name: str, x: Any, result: Any) -> None:
    given = {issingleprec(values.dtype) for values in arrays_of(x)}
    if len(given) == 1 and {issingleprec(values.dtype) for values in arrays_of(result)} - given:
        raise failure(
            "precision", f"{name} must keep the precision of {x.dtype}, got {result.dtype}"
        )
