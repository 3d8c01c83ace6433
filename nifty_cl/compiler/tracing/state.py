"""What belongs to one run of a traced function: its graph, its constants and its first refusal."""

import hashlib
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from ...arrays.any_array import AnyArray
from ...arrays.constant import DeviceConstant
from ...arrays.indexing import IndexMap
from ...arrays.magnitudes import Extent
from ...base.dtypes import FLOAT32, FLOAT64
from ..graph import Graph, Node, Spec
from ..primitives.layout import broadcast
from ..primitives.leaves import STORED, Stored
from ..primitives.operands import BOOL, number
from .errors import Site, Untraceable

Kept = TypeVar("Kept")
LARGEST_SINGLE_INTEGER = 2**24
LARGEST = float(np.finfo(FLOAT64).max)


class Tracing:
    """The graph holds only bools and float64, which also stands for whole numbers."""

    def __init__(self, entry: FrameType) -> None:
        self.graph = Graph()
        #: The frame that calls the function, or None once that has returned.
        self.entry: FrameType | None = entry
        self._thread = threading.get_ident()
        #: The first refusal, in case NumPy or the function replaces or swallows it.
        self.refused: Untraceable | None = None
        #: Whether float32 can hold all constants and positions.
        self.fits_single = True
        #: Copies of the arrays that the function has used, by their checksums.
        self.copies: dict[bytes, Any] = {}
        #: For the node of a hypotenuse: its legs.
        self.legs: dict[Node, tuple[Node, Node]] = {}
        #: For a part of a real array's whole spectrum: its stored half, its sign under k → −k,
        #: and the axes.
        self.halves: dict[Node, tuple[Node, int, tuple[int, ...]]] = {}

    def site(self) -> Site:
        return Site(self.entry)

    def refusal(self, what: str, remedy: str, kind: type[Untraceable] = Untraceable) -> Untraceable:
        error = kind(f"NumpyOperator cannot record {what}. {remedy}.{self.site()}")
        self.refused = self.refused or error
        return error

    def check_running(self) -> None:
        if self.entry is None:
            raise self.refusal("an array that was kept from an earlier run", "Keep no arrays")
        if threading.get_ident() != self._thread:
            raise self.refusal("work in another thread", "Do it in the function's own")

    def once(self, make: Callable[[bytes], Kept], *arrays: np.ndarray) -> Kept:
        """What `make` gives for the checksum of `arrays`, so that equal arrays are kept once."""
        checksum = hashlib.sha256()
        for array in arrays:
            checksum.update(f"{array.shape}{array.dtype}".encode())
            checksum.update(np.ascontiguousarray(array))
        if (key := checksum.digest()) not in self.copies:
            self.copies[key] = make(key)
        return self.copies[key]

    def table(self, positions: np.ndarray, size: int) -> IndexMap:
        return self.once(lambda _: IndexMap(positions, size), positions.ravel(), np.array(size))

    def largest(self) -> Node:
        """The largest finite number, of whichever precision the graph runs in."""
        return number(self.graph, LARGEST, FLOAT64)

    def constant(self, array: np.ndarray) -> Node:
        """A real array as it is now. Axes along which it repeats itself are stored only once."""
        dtype, shape = BOOL if array.dtype == BOOL else FLOAT64, array.shape
        if not array.size:
            return number(self.graph, 0, dtype, shape)
        if array.dtype.kind in "iu" and array.ndim:  # A single one is rather a factor.
            self.fits_single &= max(-int(array.min()), int(array.max())) <= LARGEST_SINGLE_INTEGER
        core = array.astype(dtype, copy=False)
        for axis in range(core.ndim):
            first, last = np.take(core, [0], axis), np.take(core, [-1], axis)
            if first.tobytes() == last.tobytes() and (core == first).all():
                core = first
        if core.size == 1:
            self.fits_single &= Extent.of_number(core.item()).fits(FLOAT32)
            return number(self.graph, core.item(), dtype, shape)

        def stored(checksum: bytes) -> Stored:
            self.fits_single &= Extent.of_array(AnyArray(core)).fits(FLOAT32)
            return Stored(checksum, Spec.of(core), DeviceConstant(core))

        return broadcast(self.graph, self.graph.add(STORED, (), self.once(stored, core)), shape)
