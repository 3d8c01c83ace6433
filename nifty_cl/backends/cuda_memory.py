"""Device memory that keeps its address, because a CUDA graph can only be replayed there.

All of it comes from CuPy's allocator and goes back to it. A private pool would never be freed.
"""

import weakref
from collections import OrderedDict
from collections.abc import Hashable
from types import ModuleType

from .protocol import Raw

# Work on a larger block takes so long that a new graph for a new address costs little.
_LARGEST_ON_SHELF = 32 << 20
_SHELF_BYTES = 256 << 20
_MOST_PER_ROLE = 16


class _Loan:
    """It lives as long as any array in the block, and keeps the memory for as long."""

    def __init__(self, pointer: Raw) -> None:
        self.pointer = pointer


class Block:
    """An allocation that is lent to one array, with its views, at a time."""

    def __init__(self, cupy: ModuleType, pointer: Raw, size: int) -> None:
        self._cuda, self._pointer, self.size = cupy.cuda, pointer, size
        self._loan: weakref.ref[_Loan] | None = None

    @property
    def is_free(self) -> bool:
        return self._loan is None or self._loan() is None

    def lend(self) -> Raw:
        """A pointer to the block, which is free again once that is gone."""
        loan, pointer = _Loan(self._pointer), self._pointer
        self._loan = weakref.ref(loan)
        memory = self._cuda.UnownedMemory(pointer.ptr, self.size, loan, pointer.device_id)
        return self._cuda.MemoryPointer(memory, 0)


class Shelf:
    """One thread's blocks for recurring roles. A role always gets its first free block."""

    def __init__(self, cupy: ModuleType) -> None:
        self._cupy, self._bytes = cupy, 0
        self._blocks: OrderedDict[Hashable, list[Block]] = OrderedDict()

    def take(self, role: Hashable, size: int) -> Raw:
        """A pointer to `size` bytes on the current device. `role` must name the stream too."""
        if not 0 < size <= _LARGEST_ON_SHELF:
            return self._cupy.cuda.alloc(size)
        blocks = self._blocks.setdefault(key := (role, size), [])
        self._blocks.move_to_end(key)
        for block in blocks:
            if block.is_free:
                return block.lend()
        pointer = self._cupy.cuda.alloc(size)
        if len(blocks) == _MOST_PER_ROLE:
            return pointer
        blocks.append(block := Block(self._cupy, pointer, size))
        self._bytes += size
        while self._bytes > _SHELF_BYTES:
            self._bytes -= sum(own.size for own in self._blocks.popitem(last=False)[1])
        return block.lend()

    def clear(self) -> None:
        """Give all blocks back to CuPy, each as soon as its array is gone."""
        self._blocks.clear()
        self._bytes = 0
