"""The table of `gpu_check.py`, with the floor and the goals."""

from typing import NamedTuple

import problems

OK, FAILED, UNFINISHED, NOT_RUN = "ok", "FAILED", "UNFINISHED", "not run"
SPEED_UP, ABOVE_FLOOR, FLOOR_FROM = 2, 1.5, 2048

#: Grids of reals that one product of *image* must move. Each transform reads and writes the grid
#: once per axis. Amplitude, excitations and sky are read on both ways, as is the blur, which is
#: half as large. The noise weights are read once, and so is the input, for the prior's term.
GRIDS = problems.PROBLEMS["image"].transforms * 2 * 2 + 2 * 3 + 1 + 1 + 1
PRODUCTS = {"product": 1, "iteration": problems.PRODUCTS}


class Row(NamedTuple):
    check: str
    status: str
    note: str = ""
    seconds: float | None = None
    floor: float | None = None
    peer: float | None = None

    @property
    def above_floor(self) -> float | None:
        return self.seconds and self.floor and self.seconds / self.floor

    @property
    def speed_up(self) -> float | None:
        return self.seconds and self.peer and self.peer / self.seconds

    def cells(self) -> list[str]:
        own, floor, peer = (t and 1e3 * t for t in (self.seconds, self.floor, self.peer))
        numbers = own, floor, self.above_floor, peer, self.speed_up
        return [self.check, self.status, *map(_number, numbers), self.note]


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def goals(kind: str, rows: list[tuple[int, Row]], meaningless: bool) -> list[Row]:
    """Judge the rows of one kind, each with its side. A goal is met only if all were measured."""

    def judged(goal: str, ratios: list[float | None], limit: float, sign: int) -> Row:
        if meaningless:
            return Row(goal, "not judged", "the times are meaningless")
        known = [ratio for ratio in ratios if ratio]
        note = f"{len(known)} of {len(ratios)} cases measured"
        if not known:
            return Row(goal, "not judged", note)
        worst = max(known, key=lambda ratio: sign * ratio)
        met = "met" if len(known) == len(ratios) else "not judged"
        return Row(
            goal, "missed" if sign * worst > sign * limit else met, f"{note}, worst {worst:.3g}"
        )

    speed_ups = [row.speed_up for _, row in rows]
    large = [row.above_floor for side, row in rows if side >= FLOOR_FROM]
    return [
        judged(f"goal: {kind} ≥ {SPEED_UP} × as fast as nifty.re", speed_ups, SPEED_UP, -1),
        judged(f"goal: {kind} ≤ {ABOVE_FLOOR} × floor from {FLOOR_FROM}²", large, ABOVE_FLOOR, 1),
    ]


def render(title: str, rows: list[Row]) -> str:
    head = ["Check", "Status", "ms", "Floor ms", "÷ floor", "Peer ms", "× peer", "Note"]
    table = [head, *(row.cells() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table)][:-1] + [len(head[-1])]
    table.insert(1, ["-" * width for width in widths])
    lines = ("  ".join(map("{:{}{}}".format, row, "<<>>>>><", widths)).rstrip() for row in table)
    legend = (
        "The peer is nifty.re, or ducc0 on the host for the radio and sphere transforms.\n"
        f"The floor moves {GRIDS} reals per pixel and product ({8 * GRIDS} bytes in float64,"
        f" {4 * GRIDS} in float32) at the copy's bandwidth.\n"
        f"A product is that of one sample. An iteration has {problems.PRODUCTS}."
    )
    return "\n".join([title, "", *lines, "", legend, ""])
