"""Finding the operator in which a likelihood stops being finite."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...algebra.constants import value_of
from ...algebra.host_calls import own_copies
from ...algebra.interception import intercepting
from ...algebra.linearization import Linearization
from ...fields.multi_field import arrays_of
from ...objectives.compiled_operator import without_compiler
from .seeds import aside

_LONGEST_NAME = 100


def is_finite(field: Any) -> bool:
    """Whether a field has neither NaN nor infinity."""
    return all(bool(np.isfinite(array).all()) for array in arrays_of(field))


def name_of(op: Any) -> str:
    """An operator's class, and the first line of its repr if that says more."""
    kind, shown = type(op).__name__, repr(op).partition("\n")[0].rstrip(":")[:_LONGEST_NAME]
    return shown if kind in shown else f"{kind} ({shown})"


def _first_bad_entry(field: Any) -> str:
    parts = field.items() if hasattr(field, "items") else [(None, field)]
    key, values = next((key, part.asnumpy()) for key, part in parts if not is_finite(part))
    good = np.isfinite(values)
    index = tuple(map(int, np.unravel_index(np.argmin(good), good.shape)))
    place = f" at index {index}" * bool(index) + f" of key {key!r}" * (key is not None)
    share = f" ({good.size - good.sum()} of {good.size} entries are bad)" * (good.size > 1)
    return f"{values[index]}{place}{share}"


def _range_of(field: Any) -> str:
    parts = [array.asnumpy().real for array in arrays_of(field) if array.size]
    low, high = min(map(np.min, parts), default=0), max(map(np.max, parts), default=0)
    return f"from {low:.3g} to {high:.3g}"


class _Watcher:
    """An interceptor that finds the innermost operator whose bad output is not masked later."""

    def __init__(self) -> None:
        self.finding: str | None = None

    def __call__(self, op: Any, apply: Any, args: Any, kwargs: Any) -> Any:
        earlier = self.finding
        result = without_compiler(op, apply, args, kwargs)
        with intercepting(None):
            self._judge(op, (*args, *kwargs.values())[0], result, earlier)
        return result

    def _judge(self, op: Any, x: Any, result: Any, earlier: str | None) -> None:
        given, what, output = value_of(x), "", value_of(result)
        if isinstance(result, Linearization) and is_finite(output):
            what = "the derivative of "
            output = result.jac.adjoint_times(output._each_array(np.ones_like))
        if is_finite(output):
            self.finding = earlier if is_finite(given) else None
        elif self.finding is None and is_finite(given):
            self.finding = (
                f"{what}{name_of(op)} gave {_first_bad_entry(output)},"
                f" for a finite input {_range_of(given)}"
            )


def first_non_finite(likelihood: Any, positions: Iterable[Any]) -> str | None:
    """Say where the value, or else the gradient, first turns bad at one of `positions`."""
    with own_copies(), aside(), np.errstate(all="ignore"):
        for position in filter(is_finite, positions):
            for x in (position, Linearization.make_var(position)):
                with intercepting(watcher := _Watcher()):
                    likelihood(x)
                if watcher.finding is not None:
                    return watcher.finding
    return None


def not_finite_error(index: int, finding: str | None) -> RuntimeError:
    """The error that ends a run. `finding` comes from `first_non_finite`."""
    cause = finding or "no single operator is to blame, so the samples or a sum overflowed"
    if "PoissonianEnergy" in cause:
        cause += (
            ". Expected counts must not be negative, and a convolution rounds each pixel by about"
            " 1e-16 of the brightest, or 1e-7 in float32, so add a background after it"
        )
    return RuntimeError(
        f"the energy or its gradient is not finite (NaN or infinity) in iteration {index}: {cause}."
        " Keep that input in range with narrower priors or clip(), or start with n_samples=0"
        " or an initial_position. Precise data need float64. Nothing of this iteration was saved"
    )
