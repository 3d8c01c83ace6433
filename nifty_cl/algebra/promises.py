"""What may be assumed about an operator's code, and whether anybody has changed that code.

A class promises with ``recordable = True`` that it is traceable, stateless and thread-safe. The
promise covers the code of that class and of its bases, as it was when they were defined.
"""

import inspect
import types
import weakref
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ..base.origin import is_built_in

if TYPE_CHECKING:
    from .operator import Operator

# These take no part in applying an operator.
_HARMLESS = frozenset(
    {"__init__", "__repr__", "__str__", "__eq__", "__hash__", "__replace__", "recordable"}
    | {"__init_subclass__", "__class_getitem__", "__annotate__", "__annotate_func__"}
)
# The library looks for these on any operator, so adding one is a change too.
_OPTIONAL_METHODS = frozenset({"draw_sample", "get_sqrt", "get_transformation"})
_MOST_FINDINGS = 512
_STORAGE = (types.GetSetDescriptorType, types.MemberDescriptorType)
_METHODS = (types.FunctionType, staticmethod, classmethod)

_as_defined: weakref.WeakKeyDictionary[type, dict[str, "_Member"]] = weakref.WeakKeyDictionary()


class _Member:
    """Recognises a member of a class without keeping the class alive."""

    def __init__(self, member: object) -> None:
        self._id = id(member)
        self._alive = weakref.ref(member) if type(member).__weakrefoffset__ else None

    def is_(self, member: object) -> bool:
        return id(member) == self._id and (self._alive is None or self._alive() is member)


def _code_of(cls: type) -> Iterator[tuple[str, object]]:
    """The methods, properties and other descriptors that a class itself defines."""
    for name, member in list(vars(cls).items()):
        runs = callable(member) or hasattr(type(member), "__get__")
        if runs and name not in _HARMLESS and not isinstance(member, _STORAGE):
            yield name, member


def remember_code(cls: type) -> None:
    """Note the code of a new class and of its mixins, so that later patches show."""
    for base in cls.__mro__[:-1]:
        if base is cls or base not in _as_defined:
            _as_defined[base] = {name: _Member(member) for name, member in _code_of(base)}


def _is_patched(cls: type) -> bool:
    defined = [_as_defined.get(base, {}) for base in cls.__mro__[:-1]]
    known = _OPTIONAL_METHODS.union(*defined)
    for base, before in zip(cls.__mro__, defined):
        now = dict(_code_of(base))
        if not all(member.is_(now.get(name)) for name, member in before.items()):
            return True
        for name in now.keys() - before.keys():
            # A helper method under a new name is never called by the code that was promised.
            if name in known or name.startswith("__") or not inspect.isfunction(now[name]):
                return True
    return False


def unpromised_classes(cls: type) -> list[type]:
    """The classes of users among `cls` and its bases whose code no promise covers."""
    promising = (base for base in cls.__mro__ if vars(base).get("recordable"))
    covered = {inherited for base in promising for inherited in base.__mro__}
    others = (base for base in cls.__mro__[:-1] if base not in covered and not is_built_in(base))
    return [base for base in others if any(_code_of(base))]


class _Finding(NamedTuple):
    """What was found about a class, which holds while its bases' members are those of `seen`."""

    members: tuple[Mapping[str, object], ...]
    seen: tuple[dict[str, object], ...]
    #: The `apply` of an unpatched class of the library, else None.
    built_in_apply: object
    methods: frozenset[str]
    is_patched: bool
    unpromised: int


_findings: dict[type, _Finding] = {}


def _examined(cls: type) -> _Finding:
    bases = cls.__mro__[:-1]
    members = tuple(vars(base) for base in bases)
    names = (name for own in members for name, m in own.items() if isinstance(m, _METHODS))
    methods, unpromised = _OPTIONAL_METHODS.union(names) - _HARMLESS, unpromised_classes(cls)
    seen = tuple(map(dict, members))
    is_patched = _is_patched(cls)
    apply = getattr(cls, "apply", None) if is_built_in(cls) and not is_patched else None
    return _Finding(members, seen, apply, methods, is_patched, len(unpromised))


def _finding(cls: type) -> _Finding:
    if (finding := _findings.get(cls)) is not None:
        try:
            if finding.members == finding.seen:
                return finding
        except ValueError:  # A class attribute is a new array, which has no truth value.
            pass
    if len(_findings) >= _MOST_FINDINGS:
        _findings.clear()
    finding = _findings[cls] = _examined(cls)
    return finding


def keeps_promise(op: "Operator", promised: bool | None, thorough: bool = False) -> bool:
    """Whether what is `promised` about `op` still speaks of the code that it runs.

    In the library's own classes, patches of other methods than `apply` are looked for only if
    `thorough`, since that takes as long as applying a small operator. Once found, they count.
    """
    if not promised:
        return False
    cls, own = type(op), op.__dict__
    finding = _findings.get(cls)
    if thorough or finding is None or finding.built_in_apply is not cls.apply:
        finding = _finding(cls)
    if finding.is_patched or not finding.methods.isdisjoint(own):
        return False
    # A promise on the instance may come from the __init__ of a base, so it covers one class only.
    return finding.unpromised <= ("recordable" in own)
