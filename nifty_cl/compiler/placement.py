"""Where each array lies: in a few blocks of memory, which short-lived arrays share."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .graph import CONSTANT, Node
from .primitive import Lowering
from .primitives.view import home_of
from .schedule import Step

#: The regions that every program has. Inputs, outputs and given constants follow them.
WORK, LINEARIZATION, FOLDED_CONSTANTS = range(3)
#: A complex number of this many bytes must not straddle a multiple of it on a GPU.
WIDEST_ELEMENT = 16

_ALIGNMENT = 256
_PAGE = 4096


class Place(NamedTuple):
    """An array that begins `offset` bytes into the one which lies at `start` in a region.

    In the first two regions, all samples of an array lie together, `stride` bytes apart. So
    `start` grows with their number, and a library can take them as one array with one more axis.
    """

    region: int
    start: int = 0
    offset: int = 0
    stride: int = 0

    def byte(self, samples: int = 1) -> int:
        """Where the first sample begins in the region."""
        return self.start * (samples if self.stride else 1) + self.offset


def _padded_size(nbytes: int) -> int:
    """Large arrays get an odd size, or streams through several would share cache sets."""
    size = max(1, -(-nbytes // _ALIGNMENT)) * _ALIGNMENT
    return size + 3 * _ALIGNMENT if size % _PAGE == 0 else size


class _FirstFit:
    def __init__(self) -> None:
        self._used: dict[int, int] = {}
        self.size = 0

    def take(self, nbytes: int) -> int:
        size, start = _padded_size(nbytes), 0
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

    def __init__(
        self, steps: Sequence[Step], fixed: Mapping[Node, Place], scratch_sizes: Mapping[Step, int]
    ) -> None:
        self._places = dict(fixed)
        self.sizes = [0, 0, 0]
        #: Work space that a step may use while it runs.
        self.scratch: dict[Step, Place] = {}
        self._last_reader = {source: step for step in steps for source in step.reads}
        arguments = (a for s in steps if s.lowering is Lowering.CALL for a in s.roots[0].args)
        # A call may take a part of an array as complex numbers, in any sample.
        self._aligned = {home for a in arguments if (home := home_of(a)[0]).size > a.size}
        work = _FirstFit()
        for step in steps:
            self._places |= {
                n: self._new_place(n, step, work) for n in step.writes if n not in fixed
            }
            if nbytes := scratch_sizes.get(step):
                self.scratch[step] = Place(WORK, work.take(nbytes), 0, nbytes)
                work.release(self.scratch[step].start)
            for node in [*step.reads, *step.writes]:
                if self.ends_in(node, step):
                    work.release(self._places[node].start)
        self.sizes[WORK] = work.size

    def _new_place(self, node: Node, step: Step, work: _FirstFit) -> Place:
        stride = max(node.nbytes + (-node.nbytes % WIDEST_ELEMENT) * (node in self._aligned), 1)
        if self._last_reader.get(node, step).stage == node.stage:
            return Place(WORK, work.take(stride), 0, stride)
        region = FOLDED_CONSTANTS if node.stage == CONSTANT else LINEARIZATION
        start, self.sizes[region] = self.sizes[region], self.sizes[region] + _padded_size(stride)
        return Place(region, start, 0, stride * (region == LINEARIZATION))

    def ends_in(self, node: Node, step: Step) -> bool:
        """Whether `step` is the last to need the work space of `node`."""
        return self._places[node].region == WORK and self._last_reader.get(node, step) is step

    def place_of(self, node: Node) -> Place:
        """The place of an array in memory, or of a contiguous view of one."""
        home, offset = (node, 0) if node in self._places else home_of(node)
        place = self._places[home]
        return place._replace(offset=place.offset + offset)
