"""One minimiser or controller in several solves at once, in threads or inside each other."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from ..base.locks import lock_of
from ..base.origin import is_built_in
from .controllers import IterationController

Solver = TypeVar("Solver")

_borrowers: dict[int, object] = {}


def _twin(solver: Solver, depth: int = 4) -> Solver:
    """A shallow copy, with copies of the controllers that it wraps."""
    twin = copy.copy(solver)
    for name, part in getattr(twin, "__dict__", {}).items():
        if depth and isinstance(part, IterationController):
            vars(twin)[name] = _twin(part, depth - 1)
    return twin


@contextmanager
def borrowed(solver: Solver) -> Iterator[Solver]:
    """`solver` itself, or a copy while another solve is using it.

    A solve sets up its state when it starts, so the copy needs none. It logs to the same history.
    """
    token = object()
    if _borrowers.setdefault(id(solver), token) is not token:
        yield _twin(solver)
        return
    try:
        yield solver
    finally:
        del _borrowers[id(solver)]


@contextmanager
def taking_turns(solvers: Iterable[object]) -> Iterator[None]:
    """Wait until no other thread uses those of `solvers` whose state a copy might not separate."""
    with ExitStack() as held:
        for solver in sorted(solvers, key=id):
            if not is_built_in(type(solver)):
                held.enter_context(lock_of(solver))
        yield
