"""A model's function as a program, which is held against the plain result when it is made."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..algebra.interception import intercepted_call
from ..arrays.any_array import AnyArray
from ..compiler.checking import ResultCheck, probe
from ..compiler.fused import Work
from ..compiler.graph import POSITION, Entry, Node
from ..compiler.primitives.call import ChangedResult
from ..compiler.program import Program, State
from ..compiler.recording import Recording, TooLong, Unrecordable, concrete
from ..fields.packing import ComplexResult, Packing
from .opaque import Recorder, RecordingFailed
from .points import Function, PlainPoint, Point, Signature


class CompiledFunction:
    """The program of a function, for inputs that are packed in one way."""

    def __init__(self, inputs: Sequence[Packing]) -> None:
        self.inputs = inputs

    def build(self, function: Function, vectors: Sequence[AnyArray]) -> "CompiledPoint":
        """Record, compile and check the function, and return its first evaluation."""
        recording = Recording(self.inputs[0].backend)
        recorder = Recorder(recording)
        try:
            entries, arrays = intercepted_call(recorder, self._record, function, recording, vectors)
        except (Unrecordable, TooLong, ComplexResult) as error:
            raise RecordingFailed(str(error)) from None
        finally:
            recording.close()
        computation = recording.computation(entries)
        self.reasons, self.program = recorder.reasons, Program(computation, recording.backend)
        first = CompiledPoint(self, function, vectors, recorder.objects, recording.opaque)
        found = list(first.vectors)
        for k, (entry, signature) in enumerate(zip(entries[1:], self.signatures), 1):
            found.append(signature.target.empty())
            operands = [arrays[entry.inputs[0]], found[-1]]
            with np.errstate(all="ignore"):
                self.program.bind(k, first.state, operands, recording.opaque)()
        inputs = {node: arrays[node] for entry in entries for node in entry.inputs}
        outputs = [node for entry in entries for node in entry.outputs]
        with np.errstate(all="ignore"):
            check = ResultCheck(computation, inputs, recording.opaque)
            check.verify(outputs, found, [arrays[node] for node in outputs])
        return first

    def _record(
        self, function: Function, recording: Recording, vectors: Sequence[AnyArray]
    ) -> tuple[list[Entry], dict[Node, AnyArray]]:
        """The entries, and the plain values of their inputs and outputs."""
        plain: dict[Node, AnyArray] = {}

        def entry(inputs: Sequence[AnyArray], outputs: Sequence[AnyArray]) -> Entry:
            nodes = [recording.value_of(array) for array in (*inputs, *outputs)]
            plain.update(zip(nodes, map(concrete, (*inputs, *outputs))))
            return Entry(nodes[: len(inputs)], nodes[len(inputs) :])

        arrays = [recording.input(vector)[0] for vector in vectors]
        fields, maps = function(*map(Packing.unpack, self.inputs, arrays))
        self.packings = [self._on_device(Packing.of(field)) for field in fields]
        entries = [entry(arrays, [*map(Packing.pack, self.packings, fields)])]
        self.signatures: list[Signature] = []
        for recording.stage, linear in enumerate(maps, POSITION + 1):
            source, target = (self._on_device(Packing.of(f)) for f in linear[1:])
            self.signatures.append(Signature(source, target, linear.op.capability))
            vector = recording.input(probe(source.size, source.dtype, source.backend))[0]
            with np.errstate(all="ignore"):
                entries.append(entry([vector], [target.pack(linear.op(source.unpack(vector)))]))
        return entries, plain

    def _on_device(self, packing: Packing) -> Packing:
        if not packing.size or set(packing.backends) != {self.inputs[0].backend}:
            raise RecordingFailed("one of its results is empty or on another device")
        return packing


class CompiledPoint(Point):
    """An evaluation by a program."""

    def __init__(
        self,
        compiled: CompiledFunction,
        function: Function,
        vectors: Sequence[AnyArray],
        objects: dict[Any, Any],
        recorded: Any = None,
    ) -> None:
        self._compiled, self._function, self._inputs = compiled, function, vectors
        self.packings, self.signatures = compiled.packings, compiled.signatures
        self.vectors = [packing.empty() for packing in self.packings]
        self.state: State = compiled.program.start([*vectors, *self.vectors], objects, recorded)
        self.nbytes = compiled.program.state_bytes + sum(vector.nbytes for vector in vectors)

    @functools.cached_property
    def _plain(self) -> PlainPoint:
        fields = [*map(Packing.unpack, self._compiled.inputs, self._inputs)]
        return PlainPoint(self._function, fields)

    def bind(self, k: int, source: AnyArray, target: AnyArray) -> Work:
        replay = self._compiled.program.bind(1 + k, self.state, [source, target])
        if not self._compiled.program.has_effects:
            return replay

        def work() -> None:
            try:
                replay()
            except ChangedResult:
                self._plain.bind(k, source, target)()

        return work
