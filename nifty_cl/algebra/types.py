"""The kinds of arguments that operators take."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Union

from numpy.typing import DTypeLike

from ..backends.devices import DeviceId
from ..backends.protocol import Backend
from ..domains.domain import Domain
from ..domains.domain_tuple import DomainTuple
from ..domains.multi_domain import MultiDomain
from ..fields.field import Field
from ..fields.multi_field import MultiField

if TYPE_CHECKING:
    from .linearization import Linearization

AnyDomain = DomainTuple | MultiDomain
#: What `DomainTuple.make` takes, and what `makeDomain` takes.
SpacesLike = Domain | DomainTuple | Iterable[Domain]
DomainLike = SpacesLike | MultiDomain | Mapping[str, SpacesLike]
#: One for all keys, or a dict with one for each.
DeviceChoice = DeviceId | Backend | Mapping[str, DeviceId | Backend]
SamplingDtype = Union[DTypeLike, Mapping[str, DTypeLike], None]  # noqa: UP007
#: What a non-linear operator is applied to.
Input = Union[Field, MultiField, "Linearization"]
