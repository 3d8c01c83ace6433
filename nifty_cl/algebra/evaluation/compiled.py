"""A model's function as a program, which is held against the plain result when it is made."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...arrays.any_array import AnyArray
from ...arrays.primitives import running_sum
from ...backends.protocol import Backend
from ...compiler.calls import ChangedResult
from ...compiler.fused import Work
from ...compiler.graph import BASE
from ...compiler.program import Entry, Program, State
from ...compiler.recording import Recording, TooLong, Unrecordable, concrete
from ...fields.packing import ComplexResult, Packing
from ..interception import intercepting
from .opaque import Recorder, RecordingFailed
from .points import Function, PlainPoint, Point, Signature

_NUDGE = 16  # In units of the last place.
_NOISE_MARGIN = 100


class Mismatch(RecordingFailed):
    """The program gave another result than the operators."""


def _probe(size: int, dtype: np.dtype, backend: Backend) -> AnyArray:
    """Irregular numbers, made on the device and without touching users' random streams."""
    steps = running_sum(AnyArray.full(size, 1.0, backend))
    return np.sin(steps * steps * 0.7853).astype(dtype)


def _nudged(values: AnyArray) -> AnyArray:
    """Each number moved by a few roundings. A zero moves as if it were a one."""
    if values.dtype.kind not in "fc":
        return values
    noise = _probe(values.size, values.real.dtype, values.backend).reshape(values.shape)
    return values + np.where(values == 0, 1, values) * noise * (_NUDGE * np.finfo(noise.dtype).eps)


def _largest(values: AnyArray, trusted: AnyArray) -> float:
    """The largest magnitude where `trusted` is true. A NaN counts as infinite."""
    if not values.size:
        return 0.0
    sizes = np.where(np.isnan(values), np.inf, abs(values))
    return float(np.where(trusted, sizes, 0).max())


def _verify(found: AnyArray, wanted: AnyArray, nudged: Callable[[], AnyArray]) -> None:
    """Where terms cancel, rounding is all that is left. Nudging the input shows its size."""
    trusted = np.isfinite(wanted)
    error = _largest(found - wanted, trusted)
    if error <= np.finfo(wanted.dtype).eps ** 0.5 * _largest(wanted, trusted):
        return
    if not error <= _NOISE_MARGIN * _largest(nudged() - found, trusted) < np.inf:
        raise Mismatch(f"its compiled result differs from the plain one by {error:.3g}")


class CompiledFunction:
    """The program of a function, for inputs that are packed in one way."""

    def __init__(self, inputs: Sequence[Packing]) -> None:
        self.inputs = inputs

    def build(self, function: Function, vectors: Sequence[AnyArray]) -> "CompiledPoint":
        """Record, compile and check the function, and return its first evaluation."""
        recording = Recording(self.inputs[0].backend)
        recorder = Recorder(recording)
        try:
            with intercepting(recorder):
                entries, probes, wanted = self._record(function, recording, vectors)
        except (Unrecordable, TooLong, ComplexResult) as error:
            raise RecordingFailed(str(error)) from None
        finally:
            recording.close()
        self.reasons, self.program = recorder.reasons, Program(recording, entries)
        first = CompiledPoint(self, function, vectors, recorder.objects, recording.opaque)

        @functools.cache
        def nudged() -> CompiledPoint:
            # Users' code is not called again, so the nudge does not reach its results by itself.
            results = {call: [*map(_nudged, own)] for call, own in recording.opaque.items()}
            return CompiledPoint(self, function, [*map(_nudged, vectors)], {}, results)

        def product(point: CompiledPoint, k: int, scale: float = 1.0) -> AnyArray:
            out = self.signatures[k].target.empty()
            self.program.bind(1 + k, point.state, [probes[k] * scale, out], recording.opaque)()
            return out / scale

        with np.errstate(all="ignore"):
            for k, found in enumerate(first.vectors):
                _verify(found, wanted[k], lambda k=k: nudged().vectors[k])  # type: ignore[misc]
            for k, expected in enumerate(wanted[len(first.vectors) :]):
                _verify(product(first, k), expected, lambda k=k: product(nudged(), k, 1.1))  # type: ignore[misc]
        return first

    def _record(
        self, function: Function, recording: Recording, vectors: Sequence[AnyArray]
    ) -> tuple[Any, ...]:
        arrays, nodes = zip(*map(recording.input, vectors))
        fields, maps = function(*map(Packing.unpack, self.inputs, arrays))
        self.packings = [self._on_device(Packing.of(field)) for field in fields]
        results = [*map(Packing.pack, self.packings, fields)]
        entries = [Entry(nodes, [recording.value_of(r) for r in results if r.size])]
        self.signatures, probes = [], []
        for recording.stage, linear in enumerate(maps, BASE + 1):
            source, target = (self._on_device(Packing.of(f)) for f in linear[1:])
            self.signatures.append(Signature(source, target, linear.op.capability))
            probes.append(_probe(source.size, source.dtype, source.backend))
            vector, node = recording.input(probes[-1])
            with np.errstate(all="ignore"):
                results.append(target.pack(linear.op(source.unpack(vector))))
            entries.append(Entry([node], [recording.value_of(results[-1])]))
        return entries, probes, [*map(concrete, results)]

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
        if not self._compiled.reasons:
            return replay

        def work() -> None:
            try:
                replay()
            except ChangedResult:
                self._plain.bind(k, source, target)()

        return work
