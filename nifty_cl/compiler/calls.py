"""Steps of a program that are no generated kernel: transforms, library calls, users' code."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays.any_array import AnyArray, wrap
from ..backends import array_methods
from ..backends.host import HOST
from ..backends.protocol import Backend, Raw, Shape, Transform
from ..base.dtypes import to_real
from .fft_plans import generated_transform
from .graph import Graph, Node, Value


class Spec(NamedTuple):
    """What kind of array a call takes or gives."""

    shape: Shape
    dtype: np.dtype

    @staticmethod
    def of(value: Any) -> "Spec":
        """The kind of an array, a Node or a Pair."""
        if isinstance(value, tuple):
            return Spec(value[0].shape, np.dtype(value[0].dtype.char.upper()))
        return Spec(value.shape, value.dtype)


class ChangedResult(Exception):
    """A call gave another kind of array than it did in the recording."""


class Memory(NamedTuple):
    """What the calls of one linearisation share."""

    objects: dict[Any, Any]
    #: Results from the recording, which stand in for users' code in a program's first run.
    recorded: dict["Call", Sequence[AnyArray]] | None


class Call:
    """A step that reads contiguous raw arrays and fills others."""

    label = ""
    #: Whether a CUDA graph may contain it.
    capturable = False
    #: Whether it may have side effects, so that it is never dropped, moved or repeated.
    opaque = False
    inputs: list[Spec]
    outputs: list[Spec]

    def run(self, inputs: list[Raw], outputs: list[Raw], spare: bool, memory: Memory) -> None:
        """Do the work. If `spare`, the first input may be overwritten."""
        raise NotImplementedError(f"{type(self).__name__} must define run")

    def __repr__(self) -> str:
        return self.label

    def recorded_in(
        self,
        graph: Graph,
        arguments: Sequence[Value],
        outputs: Sequence[Spec],
        key: Any = None,
        stage: int | None = None,
    ) -> list[Value]:
        """Add the call to a graph, and return its results. Calls with one `key` are merged."""
        self.inputs, self.outputs = [*map(Spec.of, arguments)], list(outputs)
        args, nothing = tuple(map(graph.packed, arguments)), np.dtype(np.uint8)
        if key is None:
            call = graph.append(Node("call", args, self, (0,), nothing), stage)
        else:
            call = graph.add("call", args, self, (0,), nothing, key)
        results: list[Value] = []
        for k, (shape, dtype) in enumerate(outputs):
            if dtype.kind == "c":
                node = graph.add("result", [call], k, (*shape, 2), to_real(dtype))
                results.append(graph.unpack(node, shape))
            else:
                results.append(graph.add("result", [call], k, shape, dtype))
        return results


class FourierCall(Call):
    capturable = True

    def __init__(self, backend: Backend, transform: Transform) -> None:
        self._backend, self.transform = backend, transform
        self.label = f"Fourier transform ({transform.kind})"

    @functools.cached_property
    def _fourier(self) -> Callable[[Raw, Raw, bool], Any]:
        generated = self._backend is HOST and generated_transform(self.transform, *self.inputs[0])
        return generated or functools.partial(self._backend.fourier, self.transform)

    def run(self, inputs: list[Raw], outputs: list[Raw], spare: bool, memory: Memory) -> None:
        self._fourier(inputs[0], outputs[0], spare)


class UfuncCall(Call):
    """On the host, NumPy's own vector code is the fastest way to ``exp`` and its relatives."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc, self.label = ufunc, ufunc.__name__

    def run(self, inputs: list[Raw], outputs: list[Raw], spare: bool, memory: Memory) -> None:
        self._ufunc(*inputs, out=outputs[0])


Function = Callable[[list[AnyArray], dict[Any, Any]], Sequence[AnyArray]]


class FunctionCall(Call):
    """Any function of AnyArrays. It also gets the dict that the calls of a linearisation share."""

    def __init__(self, backend: Backend, function: Function, label: str) -> None:
        self._backend, self._function, self.label = backend, function, label

    def _results(self, arguments: list[AnyArray], memory: Memory) -> Sequence[AnyArray]:
        return self._function(arguments, memory.objects)

    def run(self, inputs: list[Raw], outputs: list[Raw], spare: bool, memory: Memory) -> None:
        backend = self._backend
        results = self._results([wrap(raw, backend) for raw in inputs], memory)
        if (found := [*map(Spec.of, results)]) != self.outputs:
            raise ChangedResult(f"{self.label} gave {found} in place of {self.outputs}")
        for result, out in zip(results, outputs):
            raw = result.val if result.backend is backend else result.at(backend).val
            if backend is HOST:
                out[...] = raw
            else:
                backend.call(array_methods.setitem, (out, ..., raw), {})


class OpaqueCall(FunctionCall):
    """Users' code. It gets copies, because it may keep them while the buffers are reused."""

    opaque = True

    def _results(self, arguments: list[AnyArray], memory: Memory) -> Sequence[AnyArray]:
        if memory.recorded is not None:
            return memory.recorded[self]
        return self._function([argument.copy() for argument in arguments], memory.objects)
