"""Where an iteration starts: its keys, its device and its precision."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from ...algebra.host_calls import own_copies
from ...backends.devices import backend_for
from ...base.checks import check_type, describe
from ...base.dtypes import FLOAT64, inexact, issingleprec, to_real, with_precision
from ...domains.multi_domain import MultiDomain
from ...energies.inputs import require
from ...fields.field import Field
from ...fields.multi_field import MultiField
from ...objectives.objective import integer_keys

_START_SPREAD = 0.1
_REMEDY = "Use dtype=np.float64, or other units"


def check_position(name: str, position: Any) -> MultiField:
    """Return a MultiField that is finite."""
    require(name, check_type(name, position, MultiField), np.isfinite, "finite")
    return position


def check_fits(name: str, found: MultiDomain, wanted: MultiDomain, index: int) -> None:
    """Refuse a start with keys that an iteration's likelihood lacks, or has on other domains."""
    remedy = "Convert it with transitions="
    if extra := [key for key in found if key not in wanted]:
        raise ValueError(
            f"{name} must only have keys of the likelihood's domain in iteration {index},"
            f" {list(wanted)}, got also {extra}. {remedy}"
        )
    for key, domain in found.items():
        if domain is not wanted[key]:
            raise ValueError(
                f"key {key!r} of {name} must be on the domain {wanted[key]} in iteration {index},"
                f" got {domain}. {remedy}"
            )


def _check_precision(dtype: Any) -> np.dtype | None:
    if dtype is None:
        return None
    try:
        if (found := np.dtype(dtype)) in (np.float32, np.float64):
            return found
        shown = str(found)
    except TypeError:
        shown = describe(dtype)
    raise TypeError(f"dtype must be float32, float64 or None, got {shown}")


class Placement:
    """A run's `device_id` and `dtype`. Without a dtype, fields keep their precision."""

    def __init__(self, device_id: Any, dtype: Any) -> None:
        self._dtype = _check_precision(dtype)
        self._backends: Any = (
            {key: backend_for(own) for key, own in device_id.items()}
            if isinstance(device_id, Mapping)
            else backend_for(device_id)
        )

    @property
    def common_device(self) -> Any:
        """The device of all keys, or the host if each has its own."""
        return -1 if isinstance(self._backends, dict) else self._backends

    def check_covers(self, domain: MultiDomain) -> None:
        """Refuse a dict of devices that lacks a key of `domain`."""
        if isinstance(self._backends, dict) and (missing := set(domain) - set(self._backends)):
            raise ValueError(
                f"device_id must have an entry for each key of the likelihood, got none for"
                f" {sorted(missing)}"
            )

    def _check_one_gpu(self, keys: list[str]) -> None:
        if isinstance(self._backends, dict):
            devices = {key: self._backends[key].device_id for key in keys}
            if len({*devices.values()} - {-1}) > 1:
                raise ValueError(
                    f"device_id must put the keys that vary on one GPU or the host, got {devices}."
                    " To use several GPUs, give each MPI rank its own"
                )

    def _placed(self, key: str, field: Field) -> Field:
        return field.at(self._backends[key] if isinstance(self._backends, dict) else self._backends)

    def _rounded(self, key: str, field: Field) -> Field:
        dtype = inexact(field.dtype)
        if self._dtype is not None and issingleprec(self._dtype) and field.dtype.char in "dD":
            name, largest = f"key {key!r} of the position", float(np.finfo(np.float32).max)
            require(name, field, lambda x: abs(x) <= largest, "below 3e38 for float32", _REMEDY)
        return field.astype(dtype if self._dtype is None else with_precision(dtype, self._dtype))

    def completed(
        self, position: MultiField, domain: MultiDomain, varying: Container[str] = ()
    ) -> MultiField:
        """Draw the keys of `domain` that `position` lacks, and put all where they belong.

        Integers become floats in the keys that are `varying`.
        """
        self.check_covers(domain)
        self._check_one_gpu([key for key in domain if key in varying])
        fields = position.to_dict()
        integers = {key for key in integer_keys(position) if key not in varying}
        dtypes = [to_real(inexact(fields[key].dtype)) for key in fields.keys() - integers] or [
            FLOAT64
        ]
        dtype = np.result_type(*dtypes) if self._dtype is None else self._dtype
        with own_copies():
            for key, part in domain.items():
                if key not in fields:
                    fields[key] = Field.from_random(part, dtype=dtype, std=_START_SPREAD)
                if key not in integers:
                    fields[key] = self._rounded(key, fields[key])
            return MultiField(domain, [self._placed(key, fields[key]) for key in domain])
