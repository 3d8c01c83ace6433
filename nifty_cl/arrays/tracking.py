"""Find out what crosses devices, and where in a program."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from .gate import Transfer, listening

_HEADER = ("kind", "direction", "count", "bytes", "operator", "line")
_NUMERIC_COLUMNS = ("count", "bytes")


class TransferLog:
    """The transfers of one `track_transfers` block, in order. Printing it gives a table.

    A record has the fields ``source`` and ``target`` (device ids), ``direction`` ("h2d", "d2h" or
    "d2d"), ``shape``, ``nbytes``, ``scalar``, ``operator`` and ``line``.
    """

    def __init__(self) -> None:
        self.records: list[Transfer] = []

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Transfer]:
        return iter(self.records)

    @property
    def copies(self) -> list[Transfer]:
        """The copies of arrays, which ``fail_on_device_copy`` would have refused."""
        return [record for record in self.records if not record.scalar]

    @property
    def syncs(self) -> list[Transfer]:
        """The scalar reads, at each of which the host waited for a device."""
        return [record for record in self.records if record.scalar]

    def count(self, direction: str | None = None) -> int:
        """The number of copies and scalar reads: all, or those in one direction."""
        return len(self._going(direction))

    def nbytes(self, direction: str | None = None) -> int:
        """The bytes that were moved: all, or those in one direction."""
        return sum(record.nbytes for record in self._going(direction))

    def _going(self, direction: str | None) -> list[Transfer]:
        if direction not in (None, "h2d", "d2h", "d2d"):
            raise ValueError(f'direction must be "h2d", "d2h", "d2d" or None, got {direction!r}')
        return [record for record in self.records if direction in (None, record.direction)]

    def table(self) -> str:
        """One row per kind, direction, operator and line; the most bytes come first."""
        if not self.records:
            return "no transfers"
        sizes = defaultdict(list)
        for record in self.records:
            kind = "scalar" if record.scalar else "copy"
            sizes[kind, record.direction, record.operator, record.line].append(record.nbytes)
        rows = [
            (kind, direction, str(len(nbytes)), str(sum(nbytes)), operator, line)
            for (kind, direction, operator, line), nbytes in sorted(
                sizes.items(), key=lambda group: -sum(group[1])
            )
        ]
        rows = [_HEADER, *rows, ("total", "", str(self.count()), str(self.nbytes()), "", "")]
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join(
            "  ".join(
                cell.rjust(width) if name in _NUMERIC_COLUMNS else cell.ljust(width)
                for name, cell, width in zip(_HEADER, row, widths)
            ).rstrip()
            for row in rows
        )

    __str__ = __repr__ = table


@contextmanager
def track_transfers() -> Iterator[TransferLog]:
    """Record the traffic between host and devices in a ``with`` block and its worker threads.

    After ``with track_transfers() as log:``, ``print(log)`` gives a table by operator and line of
    code. It lists copies of arrays, and reads of single numbers from a device. Those include the
    reads that CuPy makes by itself, as for boolean masks, `numpy.nonzero` and `numpy.bincount`.
    Blocks can be nested.
    """
    log = TransferLog()
    with listening(log.records):
        yield log
