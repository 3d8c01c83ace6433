"""Keys under which the parts of a sum of likelihoods lie side by side."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..algebra.linear_operator import LinearOperator
from ..algebra.nonlinear import Sum
from ..domains.multi_domain import MultiDomain
from ..fields.multi_field import MultiField, arrays_of, by_key, from_arrays


def _labelled(label: str, part: Any) -> dict[str, Any]:
    if isinstance(part, MultiDomain | MultiField | Mapping):
        return {f"{label}: {key}": value for key, value in part.items()}
    return {label: part}


def side_by_side(labels: Sequence[str], parts: Iterable[Any]) -> dict[str, Any]:
    """Put each domain, field or dtype under its label; one with keys under ``"label: key"``."""
    joined: dict[str, Any] = {}
    for label, part in zip(labels, parts, strict=True):
        for key, value in _labelled(label, part).items():
            if key in joined:
                raise ValueError(f"the names of summed likelihoods must differ, got {key!r} twice")
            joined[key] = value
    return joined


class Labeller(LinearOperator):
    """Renames a field as `side_by_side` does."""

    _capability = LinearOperator._all_ops

    def __init__(self, domain: Any, label: str) -> None:
        self._domain, self._target = domain, MultiDomain(_labelled(label, domain))

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        # A common prefix keeps the order of the keys.
        return from_arrays(self._tgt(mode), arrays_of(x))


def stacked_transformations(
    labels: Sequence[str], transformations: Sequence[tuple[Any, Any]]
) -> tuple[dict[str, Any], Any]:
    """The sampling dtypes and the transformation of a sum, from those of its terms."""
    dtypes = (
        dict(zip(op.target, by_key("the sampling dtype", dtype, op.target)))
        if isinstance(op.target, MultiDomain)
        else dtype
        for dtype, op in transformations
    )
    parts = [Labeller(op.target, label) @ op for label, (_, op) in zip(labels, transformations)]
    return side_by_side(labels, dtypes), Sum(parts)
