"""A model's function as a program, which is held against the plain result when it is made."""

from collections.abc import Sequence

import numpy as np

from ..algebra.interception import intercepted_call
from ..arrays.any_array import AnyArray
from ..backends.host import HOST
from ..compiler.checking import ResultCheck, probe
from ..compiler.fused import Work
from ..compiler.graph import POSITION, Entry, Node
from ..compiler.primitives.call import ChangedResult
from ..compiler.program import Operand, Program, Recorded, rows_of
from ..compiler.recording import Recording, TooLong, Unrecordable, concrete
from ..fields.packing import ComplexResult, Packing
from .evaluation import Buffers, Evaluation, PlainEvaluation, Results, new_operand
from .function import Layout, MapName, ModelFunction
from .opaque import Derivatives, RecordingFailed
from .replacing.guards import Mistrust, require_repeatable
from .replacing.recorder import ReplacingRecorder


class CompiledFunction:
    """The program of a function, for inputs that are packed in one way."""

    def __init__(self, inputs: Sequence[Packing], mistrust: Mistrust) -> None:
        self.inputs, self._mistrust = inputs, mistrust

    def build(
        self, function: ModelFunction, vectors: Sequence[AnyArray], results: Results, into: Buffers
    ) -> "CompiledEvaluation":
        """Record, compile and check the function, and return its first evaluation."""
        recording = Recording(self.inputs[0].backend)
        # Without a metric, checking a measured operator takes as many calls as using it.
        measures = function.has_maps or recording.backend is not HOST
        recorder = ReplacingRecorder(recording, self._mistrust, measures)
        try:
            entries, arrays = intercepted_call(recorder, self._record, function, recording, vectors)
        except (Unrecordable, TooLong, ComplexResult) as error:
            raise RecordingFailed(str(error)) from None
        finally:
            recording.close()
        self.fates, self.guards = recorder.fates, list(recorder.guards.values())
        require_repeatable(self.guards)
        computation = recording.computation(entries)
        self.program = Program(computation, recording.backend)
        #: The program's entry for each linear map.
        self.entries = {name: k for k, name in enumerate(self.layout.signatures, 1)}
        first = CompiledEvaluation(
            self, function, vectors, results, into, recorder.derivatives, recording.opaque
        )
        found = [vector for (vector,) in results.values()]
        for name, k in self.entries.items():
            found.append(self.layout.signatures[name].target.empty())
            operands = [arrays[entries[k].inputs[0]], found[-1]]
            with np.errstate(all="ignore"):
                self.program.bind(k, first.state, operands, recording.opaque)()
        inputs = {node: arrays[node] for entry in entries for node in entry.inputs}
        outputs = [node for entry in entries for node in entry.outputs]
        with np.errstate(all="ignore"):
            check = ResultCheck(computation, inputs, recording.opaque)
            check.verify(outputs, found, [arrays[node] for node in outputs])
        return first

    def _record(
        self, function: ModelFunction, recording: Recording, vectors: Sequence[AnyArray]
    ) -> tuple[list[Entry], dict[Node, AnyArray]]:
        """The entries, and the plain values of their inputs and outputs."""
        plain: dict[Node, AnyArray] = {}

        def entry(inputs: Sequence[AnyArray], outputs: Sequence[AnyArray]) -> Entry:
            nodes = [recording.value_of(array) for array in (*inputs, *outputs)]
            plain.update(zip(nodes, map(concrete, (*inputs, *outputs))))
            return Entry(nodes[: len(inputs)], nodes[len(inputs) :])

        arrays = [recording.input(vector)[0] for vector in vectors]
        outputs = function(*map(Packing.unpack, self.inputs, arrays))
        packings, signatures = self.layout = Layout.of(outputs)
        for packing in (*packings.values(), *(p for own in signatures.values() for p in own[:2])):
            if not packing.size or set(packing.backends) != {recording.backend}:
                raise RecordingFailed("one of its results is empty or on another device")
        entries = [entry(arrays, [*map(Packing.pack, packings.values(), outputs.fields.values())])]
        for recording.stage, (name, linear) in enumerate(outputs.maps.items(), POSITION + 1):
            source, target, _ = signatures[name]
            vector = recording.input(probe(source.size, source.dtype, source.backend))[0]
            with np.errstate(all="ignore"):
                entries.append(entry([vector], [target.pack(linear.op(source.unpack(vector)))]))
        return entries, plain


class CompiledEvaluation(Evaluation):
    """An evaluation by a program. With `Rows` as inputs, each launch serves all samples."""

    def __init__(
        self,
        compiled: CompiledFunction,
        function: ModelFunction,
        inputs: Sequence[Operand],
        results: Results,
        into: Buffers,
        derivatives: Derivatives,
        recorded: Recorded | None = None,
    ) -> None:
        self._compiled, self._function, self._inputs = compiled, function, inputs
        self.layout, samples = compiled.layout, len(rows_of(inputs[0]))
        self._plain: PlainEvaluation | None = None
        self.guards = [guard for guard in compiled.guards if guard.is_linear]
        outputs = [
            into[name] if name in into else new_operand(packing, samples, name)
            for name, packing in self.layout.packings.items()
        ]
        self.state = compiled.program.start([*inputs, *outputs], derivatives, recorded)
        if not compiled.program.has_later_effects:
            self.state.objects.clear()
        results.update(zip(self.layout.packings, map(rows_of, outputs)))
        position_bytes = sum(packing.size * packing.dtype.itemsize for packing in compiled.inputs)
        self.state_bytes = samples * (compiled.program.state_bytes + position_bytes)

    @property
    def objects(self) -> Sequence[object]:
        if not self._compiled.program.has_later_effects:
            return ()
        return [self.state.objects, self._plain and self._plain.objects]

    def bind(self, name: MapName, source: AnyArray, target: Operand) -> Work:
        compiled = self._compiled
        replay = compiled.program.bind(compiled.entries[name], self.state, [source, target])
        if not compiled.program.has_later_effects:
            return replay

        def work() -> None:
            try:
                replay()
            except ChangedResult:
                if self._plain is None:
                    self._plain = PlainEvaluation(
                        self._function, compiled.inputs, self._inputs, {}, {}
                    )
                self._plain.bind(name, source, target)()

        return work
