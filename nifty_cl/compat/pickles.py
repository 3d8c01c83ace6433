"""Lets Python's unpickler restore the fields, domains and results that NIFTy 8 or 9 pickled.

The aliases lead it to this library's classes, which then meet the attributes of NIFTy's.
"""

import functools
from collections.abc import Callable
from typing import Any

from ..arrays.any_array import AnyArray
from ..arrays.storage import Storage
from ..base.containers import frozendict
from ..fields.field import Field
from ..fields.multi_field import MultiField
from ..inference.samples import ResidualSampleList, SampleList
from ..solvers.controllers import EnergyHistory
from ..spaces import DOFSpace, RGSpace

State = dict[str, Any]


def _field(field: Field | MultiField, state: State) -> None:
    kind: Any = Field if isinstance(field, Field) else MultiField
    kind.__init__(field, state.pop("_domain"), state.pop("_val"))


def _grid(grid: RGSpace, state: State) -> None:
    RGSpace.__init__(grid, state.pop("_shape"), state.pop("_rdistances"))
    grid._harmonic = bool(state.pop("_harmonic"))


def _degrees(space: DOFSpace, state: State) -> None:
    DOFSpace.__init__(space, state.pop("_dvol"))


def _samples(samples: SampleList, state: State) -> None:
    SampleList.__init__(samples, state.pop("_s"), None, state["_domain"])
    _drop_bookkeeping(state)


def _residuals(samples: ResidualSampleList, state: State) -> None:
    ResidualSampleList.__init__(samples, state.pop("_m"), state.pop("_r"), state.pop("_n"))
    _drop_bookkeeping(state)


def _drop_bookkeeping(state: State) -> None:
    for name in ("_comm", "_active_comm", "_domain", "_n_samples", "local_indices"):
        state.pop(name, None)


def _mapping(mapping: frozendict, state: State) -> None:
    frozendict.__init__(mapping, state.pop("_dict"))


def _history(history: EnergyHistory, state: State) -> None:
    history._entries = state.pop("_lst")


def _accept(kind: Any, theirs: str, ours: str, restore: Callable[[Any, State], None]) -> None:
    """Have `restore` take what it needs from a state with the entry `theirs` and without `ours`."""

    def __setstate__(self: object, state: State | tuple[State | None, State]) -> None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        attributes = dict(attributes or {})
        if theirs in attributes and ours not in attributes:
            restore(self, attributes)
        vars(self).update(attributes)
        for name, value in slots.items():
            setattr(self, name, value)

    kind.__setstate__ = __setstate__


def _accept_arrays(kind: Any) -> None:
    construct = kind.__new__

    def __new__(cls: type[AnyArray], *args: object, **kwargs: object) -> AnyArray:
        return construct(cls, *args, **kwargs) if args or kwargs else object.__new__(cls)

    def __setstate__(self: AnyArray, state: State) -> None:
        array = AnyArray(state["_val"])
        if not state.get("_writeable", True):
            array.lock()
        for slot in Storage.__slots__:
            if slot != "__weakref__":
                setattr(self, slot, getattr(array, slot))

    kind.__new__, kind.__setstate__ = functools.wraps(construct)(__new__), __setstate__


@functools.cache
def switch_on() -> None:
    """Teach the classes whose attributes differ from NIFTy's to take its state."""
    _accept_arrays(AnyArray)
    _accept(Field, "_val", "", _field)
    _accept(MultiField, "_val", "", _field)
    _accept(RGSpace, "_rdistances", "_position_distances", _grid)
    _accept(DOFSpace, "_dvol", "_weight_bytes", _degrees)
    _accept(SampleList, "_s", "_samples", _samples)
    _accept(ResidualSampleList, "_m", "_mean", _residuals)
    _accept(EnergyHistory, "_lst", "_entries", _history)
    _accept(frozendict, "_dict", "_entries", _mapping)
