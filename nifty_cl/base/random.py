"""Reproducible random streams: a stack of NumPy seed sequences, each with its generator.

A thread has its own stack. Until it pushes a seed, it draws from the stream that the main thread's
script has set, and never from one that the library uses there for a run.
"""

import itertools
import math
import pickle
import threading
from collections.abc import Callable
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from .checks import check_integer, check_shape, check_type
from .errors import ArgumentError
from .locks import fork_safe_lock
from .memory import require_memory

__all__ = [
    "Context",
    "Random",
    "current_rng",
    "getState",
    "pop_sseq",
    "push_sseq",
    "push_sseq_from_seed",
    "setState",
    "spawn_sseq",
]

_Stream = tuple[np.random.SeedSequence, np.random.Generator]


class NormalDraw(NamedTuple):
    """A request for Gaussian values. Calling it draws them."""

    dtype: np.dtype
    shape: tuple[int, ...]
    mean: complex
    std: float

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __call__(self, rng: np.random.Generator) -> np.ndarray:
        real = rng.normal(np.real(self.mean), self.std, self.shape)
        if self.dtype.kind == "f":
            return real.astype(self.dtype, copy=False)
        return _from_parts(real, rng.normal(np.imag(self.mean), self.std, self.shape), self.dtype)


_Drawer = Callable[[NormalDraw, np.random.Generator], np.ndarray]


class _PrivateStream(_Stream):
    """A stream that other threads cannot see, nor any that is pushed on top of it."""

    draw: _Drawer | None = None


def _stream(sseq: np.random.SeedSequence) -> _Stream:
    return sseq, np.random.default_rng(sseq)


_main_stack = [_stream(np.random.SeedSequence(42))]
_other_threads = threading.local()
#: NumPy counts the children of a seed sequence in several steps, so threads could get the same.
spawning = fork_safe_lock()


def _stack() -> list[_Stream]:
    if threading.current_thread() is threading.main_thread():
        return _main_stack
    return vars(_other_threads).setdefault("stack", [])


def _top() -> _Stream:
    if stack := _stack():
        return stack[-1]
    return [*itertools.takewhile(lambda entry: type(entry) is tuple, _main_stack)][-1]


def current_rng() -> np.random.Generator:
    """Return the generator from which the library draws at this moment."""
    return _top()[1]


def spawn_sseq(n: int, parent: np.random.SeedSequence | None = None) -> list[Any]:
    """Return `n` independent seed sequences, derived from the seed sequence `parent`.

    By default they are derived from the one that is in use.
    """
    with spawning:
        return list((_top()[0] if parent is None else parent).spawn(check_integer("n", n, 0)))


def push_sseq(sseq: np.random.SeedSequence) -> None:
    """Draw from a new generator seeded by `sseq`, until the matching `pop_sseq`."""
    _stack().append(_stream(check_type("sseq", sseq, np.random.SeedSequence)))


def push_sseq_from_seed(seed: int) -> None:
    """Draw from a new generator seeded by the integer `seed`, until the matching `pop_sseq`."""
    push_sseq(np.random.SeedSequence(seed))


def pop_sseq() -> None:
    """Go back to the generator that was in use before the last push."""
    stack = _stack()
    if len(stack) <= (stack is _main_stack):
        raise RuntimeError("pop_sseq has no matching push_sseq")
    stack.pop()


def getState() -> bytes:
    """Return a snapshot of this thread's streams for `setState`."""
    return pickle.dumps([*map(tuple, _stack() or [_top()])])


def setState(state: bytes) -> None:
    """Restore a snapshot from `getState`. It is a pickle, so use only your own."""
    stack, streams = _stack(), pickle.loads(check_type("state", state, bytes))
    kinds = itertools.chain(map(type, stack), itertools.repeat(tuple))
    stack[:] = [kind(stream) for kind, stream in zip(kinds, streams)]


class Context:
    """A ``with`` block that draws from its own stream, seeded by an integer or a SeedSequence."""

    def __init__(self, inp: int | np.random.SeedSequence) -> None:
        self._sseq = inp if isinstance(inp, np.random.SeedSequence) else np.random.SeedSequence(inp)

    def __enter__(self) -> None:
        self._depth = len(_stack())
        push_sseq(self._sseq)

    def __exit__(self, error_type: type | None, *details: object) -> None:
        stack = _stack()
        surplus = len(stack) - self._depth - 1
        del stack[self._depth :]
        if surplus and error_type is None:
            raise RuntimeError(f"pushes and pops inside a random.Context differ by {surplus}")


class PrivateContext(Context):
    """The library's own `Context`. Other threads do not draw from it, which would change a run.

    `draw` answers its requests for Gaussian values whose mean and spread are single numbers.
    """

    def __init__(self, inp: int | np.random.SeedSequence, draw: _Drawer | None = None) -> None:
        super().__init__(inp)
        self._draw = draw

    def __enter__(self) -> None:
        self._depth, stream = len(_stack()), _PrivateStream(_stream(self._sseq))
        stream.draw = self._draw
        _stack().append(stream)


def _prepare(dtype: Any, shape: Any, kinds: str, name: str) -> tuple[np.dtype, tuple[int, ...]]:
    found, lengths = np.dtype(dtype), check_shape("shape", shape, 0)
    if found.kind not in kinds:
        raise TypeError(f"dtype of a {name} draw cannot be {found}")
    require_memory(f"a random array of shape {lengths}", math.prod(lengths) * found.itemsize)
    return found, lengths


def _from_parts(real: np.ndarray, imaginary: np.ndarray, dtype: np.dtype) -> np.ndarray:
    values = np.empty(real.shape, dtype)
    values.real, values.imag = real, imaginary
    return values


class Random:
    """Draws NumPy arrays from the current random stream.

    The numbers are always drawn in float64, and real parts before imaginary parts.
    """

    @staticmethod
    def normal(dtype: Any, shape: Any, mean: complex = 0.0, std: float = 1.0) -> np.ndarray:
        """Draw Gaussian values with the given `mean` and the standard deviation `std`.

        The real and the imaginary part of a complex value each have that standard deviation.
        """
        dtype, shape = _prepare(dtype, shape, "fc", "normal")
        if np.iscomplexobj(std) or not np.all(np.isfinite(std) & (np.asarray(std) >= 0)):
            raise ValueError(f"std must be real, finite and non-negative, got {std}")
        if dtype.kind == "f" and np.iscomplexobj(mean):
            raise TypeError(f"mean must be real for dtype {dtype}, got {mean}")
        request, draw = NormalDraw(dtype, shape, mean, std), getattr(_top(), "draw", None)
        if draw and isinstance(mean, Number) and isinstance(std, Number):
            return draw(request, current_rng())
        return request(current_rng())

    @staticmethod
    def pm1(dtype: Any, shape: Any) -> np.ndarray:
        """Values of +1 and -1, and for a complex dtype also +i and -i, with equal chances."""
        dtype, shape = _prepare(dtype, shape, "ifc", "pm1")
        units = np.array([1, 1j, -1, -1j] if dtype.kind == "c" else [-1, 1], dtype)
        return np.asarray(units[current_rng().integers(0, len(units), shape)])

    @staticmethod
    def uniform(dtype: Any, shape: Any, low: float = 0.0, high: float = 1.0) -> np.ndarray:
        """Uniform values from `low` to `high`; integers include `high`."""
        dtype, shape = _prepare(dtype, shape, "iufc", "uniform")
        if np.iscomplexobj(low) or np.iscomplexobj(high) or not np.all(low <= high):
            raise ArgumentError(f"low and high must be real and in order, got {low} and {high}")
        if dtype.kind in "iu":
            bounds = check_integer("low", low), check_integer("high", high) + 1
            return current_rng().integers(*bounds, shape).astype(dtype, copy=False)
        real = current_rng().uniform(low, high, shape)
        if dtype.kind == "f":
            return real.astype(dtype, copy=False)
        return _from_parts(real, current_rng().uniform(low, high, shape), dtype)
