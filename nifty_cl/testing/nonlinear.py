"""Checks of any operator at one position."""

import collections
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

from ..algebra.host_calls import host_calls
from ..algebra.interception import intercepting
from ..algebra.linear_operator import BOTH_WAYS, LinearOperator
from ..algebra.linearization import Linearization
from ..algebra.operator import Operator, is_operator
from ..backends.host import HOST
from ..backends.protocol import Backend
from ..base.checks import check_integer, check_real, check_type, describe
from ..base.dtypes import inexact
from ..base.log import logger
from ..domains.multi_domain import check_same_domain
from ..fields.field import Field
from ..fields.multi_field import MultiField, arrays_of, from_arrays
from .devices import Rules, chosen_devices
from .differences import DifferenceCheck
from .linear import LinearCheck
from .metric import check_metric
from .vectors import failure, undisturbed


def _floating(x: Any) -> Any:
    return from_arrays(x.domain, (v.astype(inexact(v.dtype), copy=False) for v in arrays_of(x)))


def _warn_of_repeated_work(op: Operator, x: Any) -> None:
    calls: collections.Counter[Any] = collections.Counter()
    kept = []  # An id names an array only while it lives.

    def count(inner: Any, apply: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if args and args[0].jac is None and not isinstance(inner, LinearOperator):
            kept.append((inner, arrays := arrays_of(args[0])))
            calls[type(inner).__name__, id(inner), *map(id, arrays)] += 1
        return apply(inner, *args, **kwargs)

    with intercepting(count):
        op(x)
    for (name, *_), times in calls.most_common(1):
        if times > 1:
            logger.warning(
                f"One evaluation applies the same {name} {times} times to the same input;"
                " optimise_operator removes such repeats."
            )


def _check_fresh_jacobians(label: str, op: Operator, tangent: Any, x: Any, rules: Rules) -> None:
    """Each Jacobian may be repeatable, and yet the next Linearization's be another."""
    position = x.at(rules.devices[0])

    def product(direction: Any) -> Any:
        return op(Linearization.make_var(position)).jac(direction)

    tangent = tangent.at(rules.devices[0])
    rules.watch(f"{label}, built anew each time,", product, tangent, product(tangent))


@host_calls("refuse")
def check_operator(
    op: Operator,
    loc: Any,
    tol: float | None = None,
    ntries: int = 100,
    perf_check: bool = True,
    only_r_differentiable: bool = True,
    metric_sampling: bool = True,
    force_device_ids: Iterable[Any] = (-1,),
    assert_fixed_device: bool = True,
    no_device_copies: bool = True,
    *,
    assert_fixed_precision: bool = False,
    _device_ids: Iterable[Any] | None = None,
) -> None:
    """Test an operator and its derivatives, and raise an AssertionError that names what fails.

    The value must be finite and repeatable, and the same for a field and a Linearization. The
    Jacobian must match finite differences and pass `check_linear_operator`. A metric must be
    symmetric and positive semi-definite.

    Parameters
    ----------
    op : Operator
        The operator to test. It may be non-linear.
    loc : Field or MultiField
        The input at which to test it.
    tol : float, optional
        The allowed relative error; finite differences may be off by its square root. The default is
        1e-11, and 1e-4 in single precision.
    ntries : int, default 100
        The number of random directions for finite differences, and of samples drawn from a metric.
        Each key of a MultiField also gets a direction of its own.
    perf_check : bool, default True
        Whether to log a warning if one evaluation repeats the same work.
    only_r_differentiable : bool, default True
        If false, the Jacobian must also be linear over the complex numbers, as that of a
        holomorphic function is.
    metric_sampling : bool, default True
        Whether to require that a metric can draw samples, and is their covariance.
    force_device_ids : sequence of int, default (-1,)
        Further devices to test on. The host, the device of `loc`, and device 0 if there is one are
        always tested. All must give the same results.
    assert_fixed_device : bool, default True
        Whether to require that results are on the device of their input.
    no_device_copies : bool, default True
        Whether to require that a second call copies no array between devices.
    assert_fixed_precision : bool, default False
        Whether to require that results have the precision of their input.
    _device_ids : sequence of int, optional
        If it is given, only these devices are tested.

    Examples
    --------
    A correct operator passes in silence. This one forgets the factor 2 in its derivative:

    >>> class Square(ift.Operator):
    ...     def __init__(self, domain):
    ...         self._domain = self._target = ift.makeDomain(domain)
    ...     def apply(self, x):
    ...         return x**2 if x.jac is None else x.new(x.val**2, ift.makeOp(x.val))
    >>> x = ift.full(ift.RGSpace(3), 1.0)
    >>> ift.extra.check_operator(ift.ScalingOperator(x.domain, 2.0).exp(), x)
    >>> ift.extra.check_operator(Square(x.domain), x)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: ...Jacobian...
    """
    if not is_operator(op):
        raise TypeError(f"op must be an operator, got {describe(op)}")
    check_same_domain("loc", check_type("loc", loc, (Field, MultiField)).domain, op.domain)
    ntries, name = check_integer("ntries", ntries, 1), type(op).__name__
    rules = Rules(
        chosen_devices(force_device_ids, _device_ids, *(v.backend for v in arrays_of(loc))),
        None if tol is None else check_real("tol", tol, signed=False),
        0.0,
        assert_fixed_device,
        no_device_copies,
        assert_fixed_precision,
    )
    with undisturbed():
        x, first = _floating(loc.at(HOST)), rules.devices[0]
        value = rules.run_everywhere(name, lambda device: op, x, op.target)
        lins: dict[Backend, Linearization] = {}

        def linearized_value(device: Backend, position: Any) -> Any:
            lin = op(Linearization.make_var(position, True))
            lins.setdefault(device, lin)
            return lin.val

        label = f"{name} on a Linearization"
        same = rules.run_everywhere(
            label, lambda device: functools.partial(linearized_value, device), x, op.target
        )
        claim = f"{name} must give the same value for a field and for a Linearization"
        rules.require_equal("value of the Linearization", claim, same, value, x)

        jacobian = lins[first].jac
        if jacobian.domain is not op.domain or jacobian.capability & BOTH_WAYS != BOTH_WAYS:
            raise failure(
                "Jacobian",
                f"that of {name} must offer times and adjoint_times on {op.domain},"
                f" got capability {jacobian.capability} on {jacobian.domain}",
            )
        label, y = f"the Jacobian of {name}", _floating(value)
        # A Jacobian may be singular where its class offers an inverse.
        linear = LinearCheck(label, lambda d: lins[d].jac, x, y, rules, only_r_differentiable, 3)
        differences = DifferenceCheck(
            name,
            lambda position: op(position.at(first)),
            lambda tangent: jacobian(tangent.at(first)),
            x,
            math.sqrt(rules.tolerance(x, value)),
        )
        keys = len(arrays_of(x))
        for part in [*range(keys if keys > 1 else 0), *[None] * ntries]:
            differences.along_noise(part)
        linear.everything()
        _check_fresh_jacobians(label, op, linear.inputs[1], x, rules)
        if lins[first].metric is not None:
            samples = ntries if metric_sampling else 0
            check_metric(f"the metric of {name}", lambda d: lins[d].metric, x, rules, samples)
        rules.repeat_all()
        if perf_check:
            _warn_of_repeated_work(op, x.at(first))
