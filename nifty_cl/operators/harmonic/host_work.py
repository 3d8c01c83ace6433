"""The way to the host and back, for transforms that exist only there."""

from typing import Any

import numpy as np

from ...arrays import gate
from ...arrays.any_array import wrap
from ...backends.host import HOST
from ...backends.protocol import Backend
from ...base.dtypes import inexact
from ...domains.domain_tuple import DomainTuple
from ...fields.field import Field


def host_values(x: Field, dtype: Any = None) -> np.ndarray:
    """The values of `x` as a dense ndarray, of `dtype` or else of floating type."""
    return np.ascontiguousarray(x.asnumpy(), dtype or inexact(x.dtype))


def field_from_host(domain: DomainTuple, values: np.ndarray, backend: Backend) -> Field:
    """The Field of freshly computed values, on a device."""
    values = np.ascontiguousarray(values).reshape(domain.shape)
    return Field._wrap(domain, wrap(gate.transfer(values, HOST, backend), backend))
