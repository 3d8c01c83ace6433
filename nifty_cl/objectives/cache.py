"""What is kept on an operator: its programs, for as long as its code stays the same."""

import weakref
from collections import OrderedDict
from collections.abc import Hashable, Sequence

from ..algebra.energy_sum import energies_are_wide
from ..algebra.operator import Operator, is_operator
from ..algebra.sharing import with_shared_parts
from ..base import config
from ..base.locks import fork_safe_lock
from ..base.origin import is_built_in
from ..compiler.fused import worth_compiling
from ..fields.packing import Packing
from .compiled import CompiledFunction
from .function import ModelFunction
from .references import Boundary, reachable
from .replacing.guards import Mistrust, Outdated

_ATTRIBUTE = "_compiled_models"
_MOST_PER_OPERATOR = 20
_SETTINGS = "compile", "compile_min_size", "hartley_convention", "replace_operators"
_lock = fork_safe_lock()


class Compilation:
    """The program of one function, or the reason why it has none."""

    def __init__(self, function: ModelFunction, packings: Sequence[Packing]) -> None:
        self.compiled: CompiledFunction | None = None
        self.refusal: str | None = None
        self.mistrust = Mistrust()
        #: How many programs have been dropped.
        self.revision = 0
        #: The most that the Python objects of one sample were found to hold.
        self.object_bytes: int | None = None
        backend, size = packings[0].backend, function.op.domain.size
        if {own for p in packings for own in p.backends} != {backend}:
            self.refusal = "its input is not on one device"
        elif not config.get("compile"):
            self.refusal = "config 'compile' is off"
        elif function.is_rare and not backend.capabilities.compiles_any_size:
            self.refusal = "it runs too seldom to repay compiling"
        elif not (worth_compiling(backend, size) and all(p.size for p in packings)):
            self.refusal = f"its {size} pixels are fewer than config 'compile_min_size'"

    @property
    def is_pending(self) -> bool:
        """Whether compiling is still to be tried."""
        return self.compiled is None and self.refusal is None

    def drop(self, compiled: CompiledFunction | None, outdated: Outdated) -> None:
        """Forget a program that an operator has left behind, unless another thread was faster."""
        with _lock:
            if self.compiled is compiled:
                self.mistrust.note(outdated)
                self.compiled, self.revision = None, self.revision + (compiled is not None)


def _code_of(op: Operator, is_users: bool) -> tuple[object, ...]:
    """What changes when an operator is patched, or opts out."""
    promises = is_users and (op._is_stateless, op.recordable is False)
    return type(op).apply, "apply" in op.__dict__, promises


class _Cache(OrderedDict[Hashable, Compilation], Boundary):
    """It lives and dies with its operator, and copies of the operator start afresh.

    It must not refer to the operator: that cycle would hold the programs' memory until the next
    full garbage collection.
    """

    def __init__(self, op: Operator | None = None) -> None:
        self._owner = id(op)
        parts = filter(is_operator, reachable([op]).values())
        kinds = ((part, not is_built_in(type(part))) for part in parts)
        self._code = [(weakref.ref(part), users, _code_of(part, users)) for part, users in kinds]
        #: The operator with its repeated parts shared, if it has any.
        self.shared: Operator | None = None
        if op is not None and (shared := with_shared_parts(op)) is not op:
            self.shared = shared

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Cache, ()

    def is_valid_for(self, op: Operator) -> bool:
        """False for a copy of the operator, and once a part of it has been patched."""
        return self._owner == id(op) and all(
            (part := ref()) is None or _code_of(part, users) == code
            for ref, users, code in self._code
        )


def look_up(
    function: ModelFunction, packings: Sequence[Packing]
) -> tuple[ModelFunction, Compilation]:
    """The function that computes repeated parts once, and its entry under the current settings."""
    op = function.op
    key = function.purpose, energies_are_wide(), *map(config.get, _SETTINGS)
    key += tuple(packing.key for packing in packings)
    cache = vars(op).get(_ATTRIBUTE)
    if cache is None or not cache.is_valid_for(op):
        fresh = _Cache(op)
        with _lock:
            if vars(op).get(_ATTRIBUTE) is cache:  # Else another thread was faster.
                vars(op)[_ATTRIBUTE] = fresh
            cache = vars(op)[_ATTRIBUTE]
    with _lock:
        if key not in cache:
            cache[key] = Compilation(function, packings)
        cache.move_to_end(key)
        if len(cache) > _MOST_PER_OPERATOR:
            cache.popitem(last=False)
        return function if cache.shared is None else function.of_operator(cache.shared), cache[key]
