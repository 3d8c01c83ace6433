"""Statistics of operators from random probes."""

from typing import Any

from ..algebra.linear_operator import LinearOperator, sample_of
from ..algebra.operator import Operator
from ..base.checks import check_integer, check_type
from ..domains.multi_domain import check_same_domain
from ..fields.constructors import from_random
from ..fields.running import as_inexact, in_double, rounded_if_held
from .vectors import device_of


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
        """``Σ |x − mean|² / (n − 1)``, in double precision where single cannot hold it."""
        if self._count < 2:
            raise RuntimeError(f"a variance needs at least two values, got {self._count}")
        return rounded_if_held(self._squares * (1 / (self._count - 1)), self._mean)


def probe_with_posterior_samples(
    op: Any, post_op: Any, nprobes: int, dtype: Any, *, device_id: Any = -1
) -> tuple[Any, Any]:
    """The mean and variance of ``post_op(s)``, over `nprobes` samples ``s`` of the inverse of `op`.

    `post_op` may be None. One probe gives None for the variance. `dtype` has no effect, because
    the samples have the sampling dtype of `op`.
    """
    check_type("op", op, LinearOperator)
    if post_op is not None:
        check_same_domain("post_op", check_type("post_op", post_op, Operator).domain, op.target)
    statistics = StatCalculator()
    for _ in range(check_integer("nprobes", nprobes, 1)):
        sample = sample_of(op, True, device_id)
        statistics.add(sample if post_op is None else post_op(sample))
    return statistics.mean, statistics.var if nprobes > 1 else None


def probe_diagonal(op: Any, nprobes: int, random_type: str = "pm1", *, device_id: Any = -1) -> Any:
    """Estimate the diagonal of `op` as the mean of ``conj(v) · op(v)`` over random fields ``v``."""
    check_same_domain("the target of op", check_type("op", op, Operator).target, op.domain)
    statistics = StatCalculator()
    for _ in range(check_integer("nprobes", nprobes, 1)):
        probe = from_random(op.domain, random_type, device_id=device_id)
        statistics.add(op(probe) * probe)
    return statistics.mean


def approximation2endo(op: Any, nsamples: int, *, like: Any = None) -> Any:
    """Estimate the diagonal of a covariance as the variance of its samples, with 1 in place of 0.

    The result has the device and precision of the field `like`, if there is one.
    """
    statistics = StatCalculator()
    for _ in range(check_integer("nsamples", nsamples, 2)):
        statistics.add(sample_of(op, False, -1 if like is None else device_of(like)))
    variance = statistics.var._each_array(lambda values: values + (values == 0))
    return variance if like is None else variance.astype(like.real.dtype)
