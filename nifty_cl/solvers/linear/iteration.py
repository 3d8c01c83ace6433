"""The state of conjugate gradient, in flat vectors that fused kernels update in place."""

import functools
import math
from collections.abc import Callable

import numpy as np

from ...arrays.any_array import AnyArray
from ...arrays.primitives import read_scalars, total
from ...base.mpi import tree_sum
from ...base.threads import stop_if_cancelled
from ...compiler.fused import Repeated, Work, fused
from ...fields.multi_field import AnyField
from ...fields.packing import Packing
from ...objectives.tally import count
from .products import FieldMap, bound

Arrays = tuple[AnyArray, ...]


def _dot(a: AnyArray, b: AnyArray) -> AnyArray:
    return total(a.astype(float, copy=False) * b.astype(float, copy=False))


def _measures(x: AnyArray, r: AnyArray, b: AnyArray) -> Arrays:
    """The squared residual and the energy."""
    return _dot(r, r), 0.5 * _dot(x, r - b)


@functools.lru_cache(maxsize=64)
def _advance(terms: int) -> Callable[..., Arrays]:
    """The step along `d`, where the operator applied to `d` is the mean of `terms` terms."""

    def advance(
        x: AnyArray, r: AnyArray, d: AnyArray, b: AnyArray, report: AnyArray, *parts: AnyArray
    ) -> Arrays:
        product = tree_sum(parts) * (1 / terms)
        gamma, curvature = report[0:1].reshape(()), _dot(d, product)
        length = gamma / curvature
        # A step that fails must leave the last good position.
        good, step = (length > 0) & np.isfinite(length), length.astype(x.dtype)
        x, r = np.where(good, x - step * d, x), np.where(good, r - step * product, r)
        return x, r, np.stack([gamma, curvature, *_measures(x, r, b)])

    return advance


def _turn(
    d: AnyArray, r: AnyArray, sums: AnyArray, preconditioned: AnyArray | None = None
) -> Arrays:
    """The next direction, and a report: rᴴ P r, the curvature, rᴴ r and the energy."""
    old, curvature, square, value = (sums[k : k + 1].reshape(()) for k in range(4))
    gamma = square if preconditioned is None else _dot(r, preconditioned)
    d = (gamma / old).astype(d.dtype) * d + (r if preconditioned is None else preconditioned)
    return d, np.stack([gamma, curvature, square, value])


def _gauss_radau(left: float, half_square: float) -> float:
    """Combine what is `left` of the last bound with ``½ ‖r‖²`` into the Gauss-Radau bound."""
    # Nothing is left if rounding has spoilt the bound. The residual alone gives a valid one.
    return half_square / (1 + half_square / left) if left > 0 else half_square


class Iteration:
    """Solves ``A x = b``, with the residual ``r = A x − b``. Each step reads the device once."""

    def __init__(
        self,
        packing: Packing,
        op: FieldMap,
        preconditioner: FieldMap | None,
        x: AnyField,
        b: AnyField,
        r: AnyField | None = None,
    ) -> None:
        self.packing = packing
        self.x, self._b, self._d = packing.pack(x), packing.pack(b), packing.empty()
        self._product = bound(op, packing, self._d)
        self.r = self._fresh_residual() if r is None else packing.pack(r)
        self._preconditioner = (
            None if preconditioner is None else bound(preconditioner, packing, self.r)
        )
        self._sums = AnyArray.full(4, 1.0, packing.backend)
        self._d[...] = self._preconditioner.result() if self._preconditioner else self.r
        square, value = _measures(self.x, self.r, self._b)
        gamma = _dot(self.r, self._d) if self._preconditioner else square
        self._report = np.stack([gamma, square, square, value])
        #: By how much the last step lowered the energy. A difference of two values may round to 0.
        self.gain: float | None = None
        self._read()
        #: The most that further steps can gain, if no eigenvalue of A is below 1.
        self.gain_bound = None if self._preconditioner else 0.5 * self.gamma

    def _read(self) -> None:
        self.gamma, self.curvature, square, self.value = read_scalars(self._report)
        self.gradient_norm = math.sqrt(square)

    def _fresh_residual(self) -> AnyArray:
        self._d[...] = self.x
        return self._product.result() - self._b

    @functools.cached_property
    def _pieces(self) -> tuple[list[Work], list[Work]]:
        """The work before and after the place where the residual may be renewed."""
        x, r, d, product = self.x, self.r, self._d, self._product
        inputs = [x, r, d, self._b, self._report, *product.parts]
        before = [product.work, fused(_advance(product.terms), inputs, [x, r, self._sums])]
        after, inputs = [], [d, r, self._sums]
        if self._preconditioner:
            work, parts, terms, cost = self._preconditioner
            if (len(parts), terms, cost) == (1, 1, 0):  # A CUDA graph may then contain it.
                inputs.append(parts[0])
                after.append(work)
            else:
                inputs.append(preconditioned := self.packing.empty())
                result = self._preconditioner.result
                after.append(lambda: preconditioned.__setitem__(..., result()))
        return before, [*after, fused(_turn, inputs, [d, self._report])]

    @functools.cached_property
    def _whole_step(self) -> Repeated:
        before, after = self._pieces
        return Repeated(self.packing.backend, before + after)

    def step(self, renew: bool, residual_at: Callable[[AnyArray], AnyArray] | None = None) -> None:
        """Take one step. If `renew`, compute the residual afresh, against rounding's drift."""
        stop_if_cancelled()
        if renew:
            before, after = self._pieces
            for work in before:
                work()
            direction = self._d.copy()
            self.r[...] = self._fresh_residual() if residual_at is None else residual_at(self.x)
            self._d[...] = direction
            self._sums[2:] = np.stack(_measures(self.x, self.r, self._b))
            for work in after:
                work()
        else:
            self._whole_step()
        count("metric products", self._product.cost)
        gamma = self.gamma
        self._read()
        self.gain = 0.5 * gamma * (gamma / self.curvature) if self.curvature else math.inf
        if self.gain_bound is not None:
            self.gain_bound = _gauss_radau(self.gain_bound - self.gain, 0.5 * self.gamma)
