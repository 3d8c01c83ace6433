"""What one call of a function leaves behind, so that its linear maps can be applied."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from ..arrays.any_array import AnyArray
from ..compiler.fused import Work
from ..compiler.program import Operand, Rows, rows_of
from ..fields.multi_field import AnyField
from ..fields.packing import Packing
from .function import FieldName, Layout, MapName, ModelFunction
from .replacing.guards import Guard
from .user_code import guarded

#: Vectors that the caller wants some of the outputs in.
Buffers = Mapping[FieldName, Operand]
#: Each output, with one vector per sample.
Results = dict[FieldName, list[AnyArray]]


def new_operand(packing: Packing, samples: int, role: str) -> Operand:
    """Room for one vector per sample."""
    if samples == 1:
        return packing.empty(role)
    return Rows(samples, packing.size, packing.dtype, packing.backend, role)


class Evaluation(ABC):
    """The state of one sample, or of a batch of them."""

    layout: Layout
    #: The memory of a program's state.
    state_bytes = 0
    #: What must hold for its linear maps to stay those of the operators.
    guards: Sequence[Guard] = ()

    @property
    @abstractmethod
    def objects(self) -> Sequence[object]:
        """The Python objects that it keeps. Their arrays must be looked for, and may multiply."""

    @abstractmethod
    def bind(self, name: MapName, source: AnyArray, target: Operand) -> Work:
        """The work of applying each sample's linear map to `source`, into its row of `target`."""


def plain_work(
    op: Callable[[AnyField], AnyField],
    source_packing: Packing,
    source: AnyArray,
    target_packing: Packing,
    target: AnyArray,
) -> Work:
    """The work of applying an operator as it is, from one vector to another."""

    def work() -> None:
        target[...] = target_packing.pack(guarded(op, source_packing.unpack(source.copy())))

    return work


class PlainEvaluation(Evaluation):
    """An evaluation by the operators themselves, one sample after the other."""

    def __init__(
        self,
        function: ModelFunction,
        packings: Sequence[Packing],
        inputs: Sequence[Operand],
        results: Results,
        into: Buffers,
    ) -> None:
        self._ops = []
        samples = len(rows_of(inputs[0]))
        shared = (rows * (samples // len(rows)) for rows in map(rows_of, inputs))
        for k, vectors in enumerate(zip(*shared, strict=True)):
            outputs = guarded(function, *map(Packing.unpack, packings, vectors))
            self.layout = Layout.of(outputs)
            self._ops.append({name: linear.op for name, linear in outputs.maps.items()})
            for name, field in outputs.fields.items():
                vector = self.layout.packings[name].pack(field)
                if name in into:
                    rows_of(into[name])[k][...] = vector
                    vector = rows_of(into[name])[k]
                results.setdefault(name, []).append(vector)

    @property
    def objects(self) -> Sequence[object]:
        return self._ops

    def bind(self, name: MapName, source: AnyArray, target: Operand) -> Work:
        packings = self.layout.signatures[name]
        works = [
            plain_work(ops[name], packings.source, source, packings.target, row)
            for ops, row in zip(self._ops, rows_of(target), strict=True)
        ]

        def all_samples() -> None:
            for work in works:
                work()

        return works[0] if len(works) == 1 else all_samples
