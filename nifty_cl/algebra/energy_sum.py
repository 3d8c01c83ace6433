"""The last sum of an energy, which minimisers need in double precision."""

import contextvars
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..arrays.primitives import total
from ..domains.domain_tuple import SCALAR
from ..fields.field import Field
from ..fields.multi_field import arrays_of
from .constants import value_of
from .linear_combinations import identity
from .linearization import Linearization
from .types import Input

_wide = contextvars.ContextVar("nifty_cl.wide_energies", default=False)


@contextmanager
def wide_energies() -> Iterator[None]:
    """Keep the results of `sum_energy` in float64: in float32 they are too coarse to compare."""
    token = _wide.set(True)
    try:
        yield
    finally:
        _wide.reset(token)


def energies_are_wide() -> bool:
    """Whether the caller runs within `wide_energies`."""
    return _wide.get()


def sum_energy(terms: Input) -> Any:
    """Add up all pixels of a real field, or of its Linearization, to the value of an energy."""
    field = value_of(terms)
    if _wide.get() and (arrays := arrays_of(field)):
        first, *others = (total(values, wide=True) for values in arrays)
        value = Field._wrap(SCALAR, sum(others, first))
    else:
        value = field.sum()
    if not isinstance(terms, Linearization):
        return value
    return terms.new(value, identity(field.domain).sum() @ terms.jac)
