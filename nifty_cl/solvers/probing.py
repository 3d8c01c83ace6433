"""Statistics of operators from random probes."""

from typing import Any

from numpy.typing import DTypeLike

from ..algebra.linear_operator import LinearOperator, sample_of
from ..algebra.operator import Operator
from ..algebra.types import DeviceChoice
from ..base.checks import check_integer, check_type
from ..domains.multi_domain import check_same_domain
from ..fields.constructors import from_random
from ..objectives.statistics import StatCalculator


def probe_with_posterior_samples(
    op: LinearOperator,
    post_op: Operator | None,
    nprobes: int,
    dtype: DTypeLike,
    *,
    device_id: DeviceChoice = -1,
) -> tuple[Any, Any]:
    """Estimate the mean and the variance of ``post_op(s)`` from `nprobes` random fields ``s``.

    The covariance of ``s`` is the inverse of `op`. If `post_op` is None, the statistics are those
    of ``s``. With a single probe, the variance is None. `dtype` has no effect, because the samples
    have the sampling dtype of `op`.
    """
    check_type("op", op, LinearOperator)
    if post_op is not None:
        check_same_domain("post_op", check_type("post_op", post_op, Operator).domain, op.target)
    statistics = StatCalculator()
    for _ in range(check_integer("nprobes", nprobes, 1)):
        sample = sample_of(op, True, device_id)
        statistics.add(sample if post_op is None else post_op(sample))
    return statistics.mean, statistics.var if nprobes > 1 else None


def probe_diagonal(
    op: Operator, nprobes: int, random_type: str = "pm1", *, device_id: DeviceChoice = -1
) -> Any:
    """Estimate the diagonal of `op` as the mean of ``conj(v) · op(v)`` over random fields ``v``."""
    check_same_domain("the target of op", check_type("op", op, Operator).target, op.domain)
    statistics = StatCalculator()
    for _ in range(check_integer("nprobes", nprobes, 1)):
        probe = from_random(op.domain, random_type, device_id=device_id)
        statistics.add(op(probe) * probe)
    return statistics.mean
