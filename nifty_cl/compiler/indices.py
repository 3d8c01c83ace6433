"""A loop body under construction, with index arithmetic that stays affine where it can."""

from typing import Any, NamedTuple

import numpy as np

from .kernel import INDEX, Instruction

Ranges = tuple[tuple[int, int], ...]


class Index(NamedTuple):
    """``offset + Σ factor · line``, over lines of the body that hold integers."""

    offset: int
    terms: tuple[tuple[int, int], ...] = ()

    def scaled(self, factor: int, shift: int = 0) -> "Index":
        terms = tuple((line, own * factor) for line, own in self.terms) if factor else ()
        return Index(self.offset * factor + shift, terms)

    def plus(self, other: "Index") -> "Index":
        factors = dict(self.terms)
        for line, factor in other.terms:
            factors[line] = factors.get(line, 0) + factor
        terms = tuple(sorted((line, factor) for line, factor in factors.items() if factor))
        return Index(self.offset + other.offset, terms)


class SplitLoop(Exception):
    """Cutting a loop in two would take a branch out of its body."""

    def __init__(self, counter: int, at: int) -> None:
        super().__init__(f"split loop {counter} at {at}")
        self.counter, self.at = counter, at


class Body:
    """The instructions for one box of loop ranges, without repeats."""

    def __init__(self, ranges: Ranges) -> None:
        self.instructions: list[Instruction] = []
        self._known: dict[Instruction, int] = {}
        self._bounds: dict[int, tuple[int, int]] = {}
        #: The ranges that are real loops, and for each of their counters its place in the box.
        self.loops = tuple((start, stop) for start, stop in ranges if stop - start > 1)
        self._counters: dict[int, int] = {}
        self.counters: list[Index] = []
        for k, (start, stop) in enumerate(ranges):
            if stop - start == 1:
                self.counters.append(Index(start))
                continue
            line = self.emit("counter", INDEX, (), len(self._counters))
            self._counters[line] = k
            self.counters.append(self.bounded(line, start, stop - 1))

    def emit(self, op: str, dtype: np.dtype, args: tuple[int, ...] = (), attr: Any = None) -> int:
        instruction = Instruction(op, dtype, args, attr)
        if instruction not in self._known:
            self._known[instruction] = len(self.instructions)
            self.instructions.append(instruction)
        return self._known[instruction]

    def bounded(self, line: int, low: int, high: int) -> Index:
        """Declare that an integer line lies between two bounds, both included."""
        self._bounds[line] = low, high
        return Index(0, ((line, 1),))

    def bounds(self, index: Index) -> tuple[int, int]:
        low = high = index.offset
        for line, factor in index.terms:
            ends = [factor * end for end in self._bounds[line]]
            low, high = low + min(ends), high + max(ends)
        return low, high

    def line_of(self, index: Index) -> int:
        lines, factors = zip(*index.terms) if index.terms else ((), ())
        return self.emit("affine", INDEX, lines, (index.offset, *factors))

    def is_fixed_innermost(self, index: Index) -> bool:
        """Whether the innermost loop leaves `index` unchanged."""
        return all(line in list(self._counters)[:-1] for line, _ in index.terms)

    def divided(self, index: Index, divisor: int) -> tuple[Index, Index]:
        """Quotient and remainder."""
        whole = tuple((line, f // divisor) for line, f in index.terms if f % divisor == 0)
        rest = Index(index.offset, tuple(t for t in index.terms if t[1] % divisor))
        low, high = self.bounds(rest)
        quotient, rest = Index(low // divisor, whole), rest.scaled(1, low % divisor - low)
        if (carry := high // divisor - low // divisor) == 0:
            return quotient, rest
        args = (self.line_of(rest),)
        more = self.bounded(self.emit("quotient", INDEX, args, divisor), 0, carry)
        remainder = self.bounded(self.emit("remainder", INDEX, args, divisor), 0, divisor - 1)
        return quotient.plus(more), remainder

    def clamped(self, index: Index, low: int, high: int) -> Index:
        line = self.emit("maximum", INDEX, (self.line_of(index), self.line_of(Index(low))))
        line = self.emit("minimum", INDEX, (line, self.line_of(Index(high))))
        return self.bounded(line, low, high)

    def split_at(self, index: Index, boundary: int) -> None:
        """Raise `SplitLoop` if part of a loop would keep `index` on one side of `boundary`."""
        line, factor = max(index.terms, key=lambda term: abs(term[1]))
        if line not in self._counters:
            return
        low, high = self.bounds(index.plus(Index(0, ((line, -factor),))))
        first, last = self._bounds[line]
        # Where the range of the index starts to reach the boundary, and where it has passed it.
        for edge in (high, low):
            gap = boundary - edge
            at = -(-gap // factor) if factor > 0 else (gap // factor) + 1
            if first < at <= last:
                raise SplitLoop(self._counters[line], at)
