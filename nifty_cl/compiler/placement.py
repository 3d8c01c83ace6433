"""Where each array lies: in a few blocks of memory, which short-lived arrays share."""

from collections.abc import Sequence
from typing import NamedTuple

from .graph import FOLDED, Node
from .schedule import Step, home_of

#: The regions that every program has. Inputs, outputs and constants follow them.
WORK, FOLDED_CONSTANTS, LINEARISATION = range(3)

_ALIGNMENT = 256
_PAGE = 4096


class Place(NamedTuple):
    region: int
    offset: int


def padded_size(nbytes: int) -> int:
    """Large arrays get an odd size, or streams through several would share cache sets."""
    size = max(1, -(-nbytes // _ALIGNMENT)) * _ALIGNMENT
    return size + 3 * _ALIGNMENT if size % _PAGE == 0 else size


class _Workspace:
    """First fit over the blocks in use."""

    def __init__(self) -> None:
        self._used: dict[int, int] = {}
        self.size = 0

    def take(self, nbytes: int) -> int:
        size, start = padded_size(nbytes), 0
        for offset in sorted(self._used):
            if offset - start >= size:
                break
            start = offset + self._used[offset]
        self._used[start] = size
        self.size = max(self.size, start + size)
        return start

    def release(self, offset: int) -> None:
        del self._used[offset]


class Placement:
    """The place of every array in memory, and the sizes of the three common regions."""

    def __init__(self, steps: Sequence[Step], fixed: dict[Node, Place], first_free: int) -> None:
        self._places = dict(fixed)
        self.sizes = [0, 0, 0]
        #: Raw arrays by region.
        self.constants: dict[int, object] = {}
        #: Work space that a step may use while it runs.
        self.scratch: dict[Step, Place] = {}
        self._last_reader = {source: step for step in steps for source in step.reads}
        for source in self._last_reader:
            if source.op == "constant":
                self._places[source] = Place(first_free + len(self.constants), 0)
                self.constants[self._places[source].region] = source.attr

    def assign(self, steps: Sequence[Step], scratch_sizes: dict[Step, int]) -> None:
        """Place what the steps write."""
        work = _Workspace()
        for step in steps:
            for node in step.writes:
                if node in self._places:
                    continue
                if self._last_reader.get(node, step).stage == node.stage:
                    self._places[node] = Place(WORK, work.take(node.nbytes))
                else:
                    region = FOLDED_CONSTANTS if node.stage == FOLDED else LINEARISATION
                    self._places[node] = Place(region, self.sizes[region])
                    self.sizes[region] += padded_size(node.nbytes)
            if scratch_sizes.get(step):
                self.scratch[step] = Place(WORK, work.take(scratch_sizes[step]))
                work.release(self.scratch[step].offset)
            for node in [*step.reads, *step.writes]:
                if self.ends_in(node, step):
                    work.release(self._places[node].offset)
        self.sizes[WORK] = work.size

    def ends_in(self, node: Node, step: Step) -> bool:
        """Whether `step` is the last to need the work space of `node`."""
        return self._places[node].region == WORK and self._last_reader.get(node, step) is step

    def place_of(self, node: Node) -> Place:
        """The place of an array in memory, or of a contiguous view of one."""
        home, offset = (node, 0) if node in self._places else home_of(node)
        region, start = self._places[home]
        return Place(region, start + offset)
