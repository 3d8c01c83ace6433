"""A Fourier transform along one axis, for several lines at once, as LLVM's text format.

Each vector lane takes one line, so all arithmetic is plain vector arithmetic. The passes decimate
in frequency and work in place in a small buffer. The first reads the array, and the last writes it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .fft_butterflies import VECTOR_BYTES, Complex, VectorFunction, radices

_WORD = np.dtype(np.int64)
_SOURCE, _TARGET, _TWIDDLES, _ORDER, _SCRATCH = range(5)


class AxisPass(NamedTuple):
    """A transform of the middle of three axes, in a `Transform`'s terms.

    A real one needs ``after == 1`` and an even `length`, which is that of its real side.
    """

    kind: str
    before: int
    length: int
    after: int
    dtype: np.dtype

    @property
    def points(self) -> int:
        """The length of the complex transform inside. A real line is read as half as many pairs."""
        return self.length // 2 if self.kind in ("r2c", "c2r") else self.length

    @property
    def sign(self) -> int:
        return -1 if self.kind in ("forward", "r2c") else 1

    @property
    def lanes(self) -> int:
        return int(VECTOR_BYTES // self.dtype.itemsize)

    @property
    def batches(self) -> int:
        """The number of independent pieces of work."""
        if self.after == 1:
            return -(-self.before // self.lanes)
        return self.before * -(-self.after // self.lanes)

    @property
    def scratch_bytes(self) -> int:
        return 2 * VECTOR_BYTES * (2 * self.points + 16)


def tables(axis: AxisPass) -> tuple[np.ndarray, np.ndarray]:
    """The twiddle factors in the order of their use, and where the last pass's blocks belong."""

    def roots(numerators: np.ndarray, denominator: int) -> np.ndarray:
        turn = 8 * np.arctan(np.longdouble(1))
        return np.exp(1j * axis.sign * turn * numerators.ravel() / denominator)

    early = (radices(axis.points) or [])[:-1]
    parts, length, order = [], axis.points, np.zeros(1, _WORD)
    for radix in early:
        parts.append(roots(np.outer(np.arange(length // radix), np.arange(1, radix)), length))
        order = np.add.outer(order, len(order) * np.arange(radix)).ravel()
        length //= radix
    parts.append(1j * axis.sign * roots(np.arange(axis.points // 2 + 1), axis.length))
    return np.concatenate(parts).astype(axis.dtype.char.upper()), order


class _Access(NamedTuple):
    """Reads and writes point k of each lane's line."""

    load: Callable[[str], Complex]
    store: Callable[[str, Complex], None]


class _Writer(VectorFunction):
    def __init__(self, axis: AxisPass) -> None:
        super().__init__(axis.dtype)
        self._axis = axis
        self._radices = radices(axis.points) or []

    def _read(self, buffer: int, index: str, count: int) -> str:
        address = self.element(buffer, self.dtype, index)
        return self.let(f"load {self.vector_of(count)}, ptr {address}, align {self.dtype.itemsize}")

    def _write(self, buffer: int, index: str, count: int, value: str) -> None:
        address = self.element(buffer, self.dtype, index)
        self.do(
            f"store {self.vector_of(count)} {value}, ptr {address}, align {self.dtype.itemsize}"
        )

    def _prefetch(self, buffer: int, index: str) -> None:
        """Ask early for what a later batch needs: the hardware cannot follow so many streams."""
        address = self.let(f"getelementptr {self.scalar}, ptr %b{buffer}, i64 {index}")
        self.do(f"call void @llvm.prefetch.p0(ptr {address}, i32 0, i32 2, i32 1)")

    def _lane_of(self, line: int) -> int:
        """Shuffles within 16 bytes are the cheap ones, so lines take the lanes in their order."""
        half = self.lanes // 2
        vector, place = divmod(line, half)
        block, offset = divmod(place, half // 2)
        return block * half + vector * (half // 2) + offset

    def _split(self, pairs: str) -> Complex:
        """From one line's pair of numbers after the other, to a vector of each part."""
        lines = sorted(range(self.lanes), key=self._lane_of)
        picks = ([2 * line + part for line in lines] for part in range(2))
        return Complex(*(self.shuffle(2 * self.lanes, pairs, "poison", own) for own in picks))

    def _pairs(self, value: Complex, lines: range) -> str:
        picks = [self._lane_of(line) + part * self.lanes for line in lines for part in range(2)]
        return self.shuffle(self.lanes, *value, picks)

    def _buffer(self, start: int) -> _Access:
        def at(k: str, part: int) -> str:
            return self.affine((2 * start + part) * self.lanes, (k, 2 * self.lanes))

        def store(k: str, value: Complex) -> None:
            for part, numbers in enumerate(value):
                self._write(_SCRATCH, at(k, part), self.lanes, numbers)

        return _Access(
            lambda k: Complex(*(self._read(_SCRATCH, at(k, p), self.lanes) for p in range(2))),
            store,
        )

    def _columns(self, buffer: int, start: str, count: int) -> _Access:
        """`count` lines that lie side by side."""

        def at(k: str) -> str:
            return self.affine(0, (start, 2), (k, 2 * self._axis.after))

        def load(k: str) -> Complex:
            pairs = self._read(buffer, at(k), 2 * count)
            self._prefetch(buffer, self.affine(4 * self.lanes, (at(k), 1)))
            picks = [i % (2 * count) for i in range(2 * self.lanes)]
            return self._split(self.shuffle(2 * count, pairs, "poison", picks))

        return _Access(
            load,
            lambda k, value: self._write(
                buffer, at(k), 2 * count, self._pairs(value, range(count))
            ),
        )

    def _rows(self, buffer: int, rows: list[str], points: int) -> _Access:
        """Lines of `points` pairs that each lie in one piece."""

        def places(k: str) -> list[str]:
            return [self.affine(0, (row, 2 * points), (k, 2)) for row in rows]

        def load(k: str) -> Complex:
            parts, count = [self._read(buffer, place, 2) for place in places(k)], 2
            while len(parts) > 1:
                joined = zip(parts[::2], parts[1::2])
                parts, count = (
                    [self.shuffle(count, a, b, range(2 * count)) for a, b in joined],
                    2 * count,
                )
            return self._split(parts[0])

        def store(k: str, value: Complex) -> None:
            pairs = self._pairs(value, range(self.lanes))
            for line, place in enumerate(places(k)):
                pair = self.shuffle(2 * self.lanes, pairs, "poison", [2 * line, 2 * line + 1])
                self._write(buffer, place, 2, pair)

        return _Access(load, store)

    def _twiddle(self, start: int, *terms: tuple[str, int]) -> Complex:
        index = self.affine(start, *terms)
        parts = (self._read(_TWIDDLES, self.affine(part, (index, 2)), 1) for part in range(2))
        return Complex(*(self.shuffle(1, part, "poison", [0] * self.lanes) for part in parts))

    def _complex(self, source: _Access, target: _Access) -> None:
        (first, *later), sign, points = self._radices, self._axis.sign, self._axis.points
        work, part = self._buffer(0), points // first
        spacing = part + 1  # A power of two would put a butterfly's points into one cache set.
        with self.loop(0, part) as j:
            x = [source.load(self.affine(q * part, (j, 1))) for q in range(first)]
            for q, y in enumerate(self.transform(x, sign)):
                if q and later:
                    y = self.times(y, self._twiddle(q - 1, (j, first - 1)))
                if later:
                    work.store(self.affine(q * spacing, (j, 1)), y)
                else:
                    target.store(str(q), y)
        used, length = part * (first - 1), part
        for radix in later:
            step, blocks = length // radix, part // length
            with self.loop(0, first) as top, self.loop(0, blocks) as block, self.loop(0, step) as j:
                terms = (top, spacing), (block, length), (j, 1)
                places = [self.affine(q * step, *terms) for q in range(radix)]
                results = self.transform([work.load(place) for place in places], sign)
                if step > 1:
                    for q, (place, y) in enumerate(zip(places, results)):
                        factor = q and self._twiddle(used + q - 1, (j, radix - 1))
                        work.store(place, self.times(y, factor) if factor else y)
                else:
                    start = self.load(_ORDER, _WORD, self.affine(0, (top, blocks), (block, 1)))
                    for q, y in enumerate(results):
                        target.store(self.affine(q * (points // radix), (start, 1)), y)
            used, length = used + step * (radix - 1), step

    def _mixed(self, source: _Access, target: _Access, twiddles: int) -> None:
        """Convert between a real line's spectrum and that of its pairs. Both ways have one form."""
        points, inverse = self._axis.points, self._axis.kind == "c2r"

        def mix(k: str, opposite: str, a: Complex, b: Complex) -> None:
            b = self.conjugate(b)
            even = self.plus(a, b)
            odd = self.times(self.minus(a, b), self._twiddle(twiddles, (k, 1)))
            results = self.plus(even, odd), self.conjugate(self.minus(even, odd))
            for place, value in zip((k, opposite), results):
                target.store(place, value if inverse else self.scaled(value, 0.5))

        ends = [source.load("0"), source.load(str(points) if inverse else "0")]
        if inverse:  # These two are real by symmetry, whatever the array holds.
            ends = [Complex(end.real, "zeroinitializer") for end in ends]
        mix("0", str(points), *ends)
        with self.loop(1, points // 2 + 1) as k:
            opposite = self.affine(points, (k, -1))
            mix(k, opposite, source.load(k), source.load(opposite))

    def _row_batch(self, batch: str) -> None:
        axis, points = self._axis, self._axis.points
        rows = []
        for lane in range(self.lanes):
            # Spare lanes repeat the last line.
            row = self.affine(lane, (batch, self.lanes))
            rows.append(self.let(f"call i64 @llvm.smin.i64(i64 {row}, i64 {axis.before - 1})"))
        source = self._rows(_SOURCE, rows, points + (axis.kind == "c2r"))
        target = self._rows(_TARGET, rows, points + (axis.kind == "r2c"))
        spectrum, mixing = self._buffer(points + 9), len(tables(axis)[0]) - points // 2 - 1
        if axis.kind == "r2c":
            self._complex(source, spectrum)
            self._mixed(spectrum, target, mixing)
        elif axis.kind == "c2r":
            self._mixed(source, spectrum, mixing)
            self._complex(spectrum, target)
        else:
            self._complex(source, target)

    def _column_batch(self, batch: str) -> None:
        axis = self._axis
        (whole, left), per_plane = divmod(axis.after, self.lanes), axis.batches // axis.before
        plane, place = (self.let(f"{op} i64 {batch}, {per_plane}") for op in ("udiv", "urem"))
        start = self.affine(0, (plane, axis.length * axis.after), (place, self.lanes))
        for count, test in ((self.lanes * bool(whole), "ult"), (left, "eq")):
            if count:
                once = self.let(f"zext i1 {self.let(f'icmp {test} i64 {place}, {whole}')} to i64")
                with self.loop(0, once):
                    self._complex(*(self._columns(b, start, count) for b in (_SOURCE, _TARGET)))

    def source(self) -> str:
        with self.loop("%first", "%last") as batch:
            (self._row_batch if self._axis.after == 1 else self._column_batch)(batch)
        return (
            "declare i64 @llvm.smin.i64(i64, i64)\n"
            "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)\n"
            "define void @kernel(ptr %b0, ptr %b1, ptr noalias %b2, ptr noalias %b3,"
            f" ptr noalias %b4, i64 %first, i64 %last) nounwind {{\n{self.text()}\n}}\n"
        )


def axis_source(axis: AxisPass) -> str:
    """A module whose ``kernel`` takes source, target, both `tables`, scratch and a batch range.

    A complex transform may work in place.
    """
    return _Writer(axis).source()
