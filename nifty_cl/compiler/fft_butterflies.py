"""Arithmetic on vectors of complex numbers, and the short Fourier transforms built from it."""

import cmath
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .llvm_text import LlvmFunction, literal, type_name

VECTOR_BYTES = 32
_ODD_RADICES = (3, 5, 7)


class Complex(NamedTuple):
    """The names of two vectors. Each lane belongs to another line of the array."""

    real: str
    imag: str


def radices(length: int) -> list[int] | None:
    """Split a length into short transforms, or return None if it has a large prime factor."""
    twos = (length & -length).bit_length() - 1
    # Eights need more registers than there are, so there is at most one, in the last pass.
    found = (
        [4] * (twos // 2 - 1) + [8]
        if twos % 2 and twos > 1
        else [4] * (twos // 2) + [2] * (twos % 2)
    )
    for radix in _ODD_RADICES:
        while length // math.prod(found) % radix == 0:
            found.append(radix)
    return sorted(found, key=lambda radix: radix == 8) if math.prod(found) == length > 1 else None


class VectorFunction(LlvmFunction):
    """A function that computes with `Complex` vectors of one precision."""

    def __init__(self, dtype: np.dtype) -> None:
        super().__init__()
        self.dtype, self.lanes = dtype, VECTOR_BYTES // dtype.itemsize
        self.scalar = type_name(dtype)
        self.vector = self.vector_of(self.lanes)

    def vector_of(self, count: int) -> str:
        return f"<{count} x {self.scalar}>"

    def shuffle(self, count: int, a: str, b: str, picks: Sequence[int]) -> str:
        """Pick entries from two vectors of `count` numbers each."""
        kind, mask = self.vector_of(count), ", ".join(f"i32 {pick}" for pick in picks)
        return self.let(f"shufflevector {kind} {a}, {kind} {b}, <{len(picks)} x i32> <{mask}>")

    def repeated(self, value: float) -> str:
        entry = f"{self.scalar} {literal(float(self.dtype.type(value)), self.dtype)}"
        return f"<{', '.join([entry] * self.lanes)}>"

    def real_op(self, op: str, a: str, b: str) -> str:
        return self.let(f"{op} contract {self.vector} {a}, {b}")

    def plus(self, a: Complex, b: Complex) -> Complex:
        return Complex(*(self.real_op("fadd", p, q) for p, q in zip(a, b)))

    def minus(self, a: Complex, b: Complex) -> Complex:
        return Complex(*(self.real_op("fsub", p, q) for p, q in zip(a, b)))

    def scaled(self, a: Complex, factor: float) -> Complex:
        return Complex(*(self.real_op("fmul", part, self.repeated(factor)) for part in a))

    def conjugate(self, a: Complex) -> Complex:
        return Complex(a.real, self.let(f"fneg {self.vector} {a.imag}"))

    def turned(self, a: Complex, sign: int) -> Complex:
        """``sign · i · a``."""
        if sign > 0:
            return Complex(*self.conjugate(a)[::-1])
        return self.conjugate(Complex(a.imag, a.real))

    def times(self, a: Complex, b: Complex) -> Complex:
        rr, ri, ir, ii = (self.real_op("fmul", p, q) for p in a for q in b)
        return Complex(self.real_op("fsub", rr, ii), self.real_op("fadd", ri, ir))

    def transform(self, x: Sequence[Complex], sign: int) -> list[Complex]:
        """``y_k = Σ x_j exp(sign · 2πi jk/n)``, for n = 1, 2, 4, 8 or an odd prime."""
        n = len(x)
        if n % 2:
            return self._odd_transform(x, sign)
        even, odd = self.transform(x[::2], sign), self.transform(x[1::2], sign)
        for k in range(1, n // 2):
            turned = self.turned(odd[k], sign)
            if 4 * k != n:  # An odd multiple of an eighth of a turn.
                combine = self.plus if 4 * k < n else self.minus
                turned = self.scaled(combine(turned, odd[k]), math.sqrt(0.5))
            odd[k] = turned
        return [*map(self.plus, even, odd), *map(self.minus, even, odd)]

    def _odd_transform(self, x: Sequence[Complex], sign: int) -> list[Complex]:
        n, half = len(x), range(1, len(x) // 2 + 1)
        sums = [self.plus(x[j], x[n - j]) for j in half]
        gaps = [self.minus(x[j], x[n - j]) for j in half]
        y = [functools.reduce(self.plus, sums, x[0])] * n
        for k in half:
            roots = [cmath.exp(2j * math.pi * (j * k % n) / n) for j in half]
            even = functools.reduce(
                self.plus, map(self.scaled, sums, (r.real for r in roots)), x[0]
            )
            odd = functools.reduce(self.plus, map(self.scaled, gaps, (r.imag for r in roots)))
            odd = self.turned(odd, sign)
            y[k], y[n - k] = self.plus(even, odd), self.minus(even, odd)
        return y
