"""Small functions of whole vectors, such as a solver's updates, as kernels that work in place."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..backends.protocol import Backend
from ..base import config
from ..base.locks import fork_safe_lock
from .graph import Entry
from .program import Program, State, private_workspaces
from .recording import Recording

_MOST_PROGRAMS = 64
_programs: OrderedDict[Any, Program] = OrderedDict()
_building = fork_safe_lock()

Work = Callable[[], None]


def worth_compiling(backend: Backend, size: int) -> bool:
    """Whether work on `size` numbers is compiled. Only the problem decides, so bits repeat."""
    small = not backend.capabilities.compiles_any_size and size < config.get("compile_min_size")
    return bool(config.get("compile")) and size > 0 and not small


def _program(function: Any, inputs: Sequence[AnyArray], replaces: tuple[Any, ...]) -> Program:
    key = function, inputs[0].backend, replaces, *((a.shape, a.dtype) for a in inputs)
    with _building:
        if key not in _programs:
            recording = Recording(inputs[0].backend)
            arrays, nodes = zip(*map(recording.input, inputs))
            with np.errstate(all="ignore"):  # Buffers may not be filled yet.
                outputs = [recording.value_of(result) for result in function(*arrays)]
            recording.close()
            _programs[key] = Program(
                recording.computation([Entry(nodes, outputs, replaces)]), recording.backend
            )
            if len(_programs) > _MOST_PROGRAMS:
                _programs.popitem(last=False)
        _programs.move_to_end(key)
        return _programs[key]


def fused(
    function: Callable[..., Sequence[AnyArray]],
    inputs: Sequence[AnyArray],
    outputs: Sequence[AnyArray],
) -> Work:
    """Return the work of writing ``function(*inputs)`` into `outputs`. All arrays are real.

    An output may be an input, if its element i needs no other element of that input and no other
    output needs the old values afterwards.
    """
    if worth_compiling(inputs[0].backend, inputs[0].size):
        numbers = {id(array): k for k, array in enumerate(inputs)}
        program = _program(function, inputs, tuple(numbers.get(id(out)) for out in outputs))
        return program.bind(0, State({}, {}), [*inputs, *outputs])

    def plain() -> None:
        with np.errstate(all="ignore"):
            for out, result in zip(outputs, function(*inputs)):
                out[...] = result

    return plain


def is_capturable(work: Any) -> bool:
    """Whether a CUDA graph may contain `work`."""
    return bool(getattr(work, "capturable", False))


class Repeated:
    """Pieces of work that run in a row many times; on a GPU, as one graph if they allow it."""

    def __init__(self, backend: Backend, pieces: Sequence[Work]) -> None:
        self._backend, self._pieces = backend, pieces
        self._captures = backend.capabilities.captures_graphs and all(map(is_capturable, pieces))
        self._runs = 0
        self._graph: Work | None = None
        self._workspaces: dict[Any, Any] = {}

    def _run(self) -> None:
        for piece in self._pieces:
            piece()

    def __call__(self) -> None:
        self._runs += 1
        if self._graph is not None:
            self._graph()
        elif self._captures and self._runs == 2:
            with private_workspaces(self._workspaces):
                self._graph = self._backend.captured(self._run)
        else:
            self._run()
