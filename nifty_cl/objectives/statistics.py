"""Running statistics, and the diagonal preconditioner that is estimated with them."""

from typing import Any

from ..algebra.blocks import makeOp
from ..algebra.linear_operator import LinearOperator, sample_of
from ..base.checks import check_integer
from ..fields.multi_field import AnyField
from ..fields.packing import Packing
from ..fields.running import as_inexact, in_double, rounded_if_held


def _real_product(a: Any, b: Any) -> Any:
    return (a.conjugate() * b).real if hasattr(a, "conjugate") else a * b


class StatCalculator:
    """The running mean and variance of numbers, arrays or fields, by Welford's method."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, value: Any) -> None:
        """Take one more value into account."""
        value = as_inexact(value)
        if self._count == 0:
            self._mean, self._squares = 1.0 * value, in_double(_real_product(0.0 * value, value))
        else:
            deviation = value - self._mean
            self._mean = self._mean + deviation * (1 / (self._count + 1))
            self._squares = self._squares + _real_product(in_double(deviation), value - self._mean)
        self._count += 1

    @property
    def mean(self) -> Any:
        """The mean of the values so far."""
        if self._count < 1:
            raise RuntimeError("a mean needs at least one value, got none")
        return 1.0 * self._mean

    @property
    def var(self) -> Any:
        """The variance ``Σ |x − mean|² / (n − 1)`` of the values so far.

        It has double precision if it does not fit into single precision.
        """
        if self._count < 2:
            raise RuntimeError(f"a variance needs at least two values, got {self._count}")
        return rounded_if_held(self._squares * (1 / (self._count - 1)), self._mean)


def approximation2endo(op: LinearOperator, nsamples: int, *, like: AnyField | None = None) -> Any:
    """Estimate the diagonal of the covariance `op`, as the variance of `nsamples` of its samples.

    Variances of 0 are replaced by 1. The result is a field, with the device and the precision of
    the field `like` if that is given.
    """
    statistics = StatCalculator()
    for _ in range(check_integer("nsamples", nsamples, 2)):
        statistics.add(
            sample_of(op, False, -1 if like is None else Packing.of(like).backend.device_id)
        )
    variance = statistics.var._each_array(lambda values: values + (values == 0))
    return variance if like is None else variance.astype(like.real.dtype)


def diagonal_preconditioner(metric: LinearOperator, probes: int, like: AnyField) -> LinearOperator:
    """The inverse of `approximation2endo`."""
    return makeOp(approximation2endo(metric, probes, like=like)).inverse
