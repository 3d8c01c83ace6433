"""Small functions of whole vectors, such as a solver's updates, as kernels that work in place."""

import itertools
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from ..arrays.any_array import AnyArray
from ..backends.protocol import Backend
from ..base import config
from ..base.locks import fork_safe_lock
from .graph import Entry
from .program import Graphed, Operand, Program, Replay, State, rows_of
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
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    is_rare: bool = False,
) -> Work:
    """Return the work of writing ``function(*inputs)`` into `outputs`. All arrays are real.

    An output may be an input, if its element i needs no other element of that input and no other
    output needs the old values afterwards. What `is_rare` is compiled only where calls are dear.
    `Rows` stand for several samples, of which each gets its own call of `function`.
    """
    examples, samples = [rows_of(own)[0] for own in inputs], len(rows_of(outputs[0]))
    backend = examples[0].backend
    if worth_compiling(backend, examples[0].size) and (
        backend.capabilities.compiles_any_size or not is_rare
    ):
        numbers = {id(array): k for k, array in enumerate(inputs)}
        program = _program(function, examples, tuple(numbers.get(id(out)) for out in outputs))
        return program.bind(0, State({}, {}, samples), [*inputs, *outputs])

    def plain() -> None:
        with np.errstate(all="ignore"):
            for k in range(samples):
                given = (rows[k % len(rows)] for rows in map(rows_of, inputs))
                for out, result in zip(outputs, function(*given)):
                    rows_of(out)[k][...] = result

    return plain


def _copy(x: AnyArray) -> list[AnyArray]:
    return [x]


def copying(source: AnyArray, target: AnyArray) -> Work:
    """The work of copying one vector into another."""
    return fused(_copy, [source], [target], is_rare=True)


class InRow:
    """Pieces of work, one after the other. On a GPU, those that allow it form CUDA graphs."""

    def __init__(self, pieces: Sequence[Work]) -> None:
        self.pieces = [own for piece in pieces for own in _pieces_of(piece)]
        self._steps: list[Work] | None = None

    def _grouped(self) -> list[Work]:
        steps: list[Work] = []
        for is_graphed, group in itertools.groupby(self.pieces, _is_graphed):
            works = list(group)
            steps += [Graphed(cast(list[Replay], works))] if is_graphed else works
        return steps

    def __call__(self) -> None:
        if self._steps is None:
            self._steps = self._grouped()
        for step in self._steps:
            step()


def _pieces_of(work: Work) -> Sequence[Work]:
    return work.pieces if isinstance(work, InRow) else [work]


def _is_graphed(work: Work) -> bool:
    return isinstance(work, Replay) and work.is_graphed
