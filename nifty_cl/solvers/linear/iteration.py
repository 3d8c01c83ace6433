"""The state of conjugate gradient, in flat vectors that fused kernels update in place."""

import functools
import math
from collections.abc import Callable

import numpy as np

from ...arrays.any_array import AnyArray, wrap
from ...arrays.primitives import read_scalars, wide_dot
from ...base.dtypes import FLOAT64
from ...base.threads import stop_if_cancelled
from ...compiler.fused import InRow, Work, copying, fused
from ...fields.multi_field import AnyField
from ...fields.packing import Packing
from ...objectives.flat_operator import Product, mean_of
from ...objectives.tally import count
from .products import FieldMap, bound

Arrays = tuple[AnyArray, ...]


def _measures(x: AnyArray, r: AnyArray, b: AnyArray) -> Arrays:
    """The squared residual and the energy."""
    return wide_dot(r, r), 0.5 * wide_dot(x, r - b)


@functools.lru_cache(maxsize=64)
def _advance(terms: int) -> Callable[..., Arrays]:
    """The step along `d`, where the operator applied to `d` is the mean of `terms` terms."""

    def advance(
        x: AnyArray, r: AnyArray, d: AnyArray, b: AnyArray, report: AnyArray, *parts: AnyArray
    ) -> Arrays:
        product = mean_of(parts, terms)
        gamma, curvature = report[0:1].reshape(()), wide_dot(d, product)
        length = gamma / curvature
        # A step that fails must leave the last good position.
        good, step = (length > 0) & np.isfinite(length), length.astype(x.dtype)
        x, r = np.where(good, x - step * d, x), np.where(good, r - step * product, r)
        return x, r, np.stack([gamma, curvature, *_measures(x, r, b)])

    return advance


@functools.lru_cache(maxsize=64)
def _mean(terms: int) -> Callable[..., Arrays]:
    def mean(*parts: AnyArray) -> Arrays:
        return (mean_of(parts, terms),)

    return mean


@functools.lru_cache(maxsize=64)
def _residual(terms: int) -> Callable[..., Arrays]:
    return lambda b, *parts: (mean_of(parts, terms) - b,)


def _remeasured(x: AnyArray, r: AnyArray, b: AnyArray, sums: AnyArray) -> Arrays:
    return (np.concatenate([sums[:2], np.stack(_measures(x, r, b))]),)


def _begin(x: AnyArray, r: AnyArray, b: AnyArray, preconditioned: AnyArray | None = None) -> Arrays:
    """The first direction and the first report."""
    square, value = _measures(x, r, b)
    d, gamma = (
        (r, square) if preconditioned is None else (preconditioned, wide_dot(r, preconditioned))
    )
    return d, np.stack([gamma, square, square, value])


def _turn(
    d: AnyArray, r: AnyArray, sums: AnyArray, preconditioned: AnyArray | None = None
) -> Arrays:
    """The next direction, and a report: rᴴ P r, the curvature, rᴴ r and the energy."""
    old, curvature, square, value = (sums[k : k + 1].reshape(()) for k in range(4))
    gamma = square if preconditioned is None else wide_dot(r, preconditioned)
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
        self.packing, backend = packing, packing.backend
        self.x, self._b, self._d = packing.pack(x, "x"), packing.pack(b, "b"), packing.empty("d")
        self.r = packing.empty("r") if r is None else packing.pack(r, "r")
        self._sums, self._report, self._fresh_sums = (
            wrap(backend.reusable("sums", (4,), FLOAT64), backend) for _ in range(3)
        )
        self._product = bound(op, packing, self._d)
        self._preconditioning: list[Work] = []
        self._preconditioned: list[AnyArray] = []
        self._cost = self._product.cost
        if preconditioner is not None:
            self._precondition_with(bound(preconditioner, packing, self.r))
        inputs = [self.x, self.r, self._b, *self._preconditioned]
        begin = fused(_begin, inputs, [self._d, self._report], is_rare=True)
        InRow([*(self._renewal() if r is None else []), *self._preconditioning, begin])()
        count("metric products", self._cost - (r is not None) * self._product.cost)
        #: By how much the last step lowered the energy. A difference of two values may round to 0.
        self.gain: float | None = None
        self._read()
        #: The most that further steps can gain, if no eigenvalue of A is below 1.
        self.gain_bound = None if self._preconditioned else 0.5 * self.gamma

    def _read(self) -> None:
        self.gamma, self.curvature, square, self.value = read_scalars(self._report)
        self.gradient_norm = math.sqrt(square)

    def _precondition_with(self, product: Product) -> None:
        self._preconditioning, self._preconditioned = [product.work], [*product.parts]
        self._cost += product.cost
        if (len(product.parts), product.terms) != (1, 1):
            self._preconditioned = [self.packing.empty("preconditioned")]
            mean = fused(_mean(product.terms), product.parts, self._preconditioned, is_rare=True)
            self._preconditioning.append(mean)

    def _renewal(self) -> list[Work]:
        """Compute the residual from the position. This overwrites the direction."""
        product = self._product
        residual = fused(_residual(product.terms), [self._b, *product.parts], [self.r], True)
        return [copying(self.x, self._d), product.work, residual]

    @functools.cached_property
    def _advancing(self) -> InRow:
        x, r, product = self.x, self.r, self._product
        inputs = [x, r, self._d, self._b, self._report, *product.parts]
        return InRow([product.work, fused(_advance(product.terms), inputs, [x, r, self._sums])])

    def _turning(self, sums: AnyArray) -> list[Work]:
        inputs = [self._d, self.r, sums, *self._preconditioned]
        return [*self._preconditioning, fused(_turn, inputs, [self._d, self._report])]

    @functools.cached_property
    def _usual_step(self) -> InRow:
        return InRow([self._advancing, *self._turning(self._sums)])

    def _step_around(self, renewal: list[Work]) -> InRow:
        inputs, sums = [self.x, self.r, self._b, self._sums], self._fresh_sums
        measuring = fused(_remeasured, inputs, [sums], is_rare=True)
        return InRow([self._advancing, *renewal, measuring, *self._turning(sums)])

    @functools.cached_property
    def _renewing_step(self) -> InRow:
        d, spare = self._d, self.packing.empty("spare")
        return self._step_around([copying(d, spare), *self._renewal(), copying(spare, d)])

    def results(self) -> tuple[AnyArray, AnyArray]:
        """The last position and residual. The next solve's graphs need the solver's own vectors."""
        is_needed = self.packing.backend.capabilities.captures_graphs
        return (self.x.copy(), self.r.copy()) if is_needed else (self.x, self.r)

    def step(self, renew: bool, residual_at: Callable[[AnyArray], AnyArray] | None = None) -> None:
        """Take one step. If `renew`, compute the residual afresh, against rounding's drift."""
        stop_if_cancelled()
        if not renew:
            self._usual_step()
        elif residual_at is None:
            self._renewing_step()
            count("metric products", self._product.cost)
        else:
            self._step_around([lambda: self.r.__setitem__(..., residual_at(self.x))])()
        count("metric products", self._cost)
        gamma = self.gamma
        self._read()
        self.gain = 0.5 * gamma * (gamma / self.curvature) if self.curvature else math.inf
        if self.gain_bound is not None:
            self.gain_bound = _gauss_radau(self.gain_bound - self.gain, 0.5 * self.gamma)
