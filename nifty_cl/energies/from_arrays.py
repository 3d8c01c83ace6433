"""Likelihoods in one call, from arrays of data and a model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..algebra.broadcasting import repeated
from ..algebra.operator import Operator, is_operator
from ..algebra.outputs import check_single_output, under_keys
from ..base.checks import check_entries, describe
from ..base.masks import with_nan_for_masked
from ..base.units import unit_of, warn_of_unit
from ..domains.domain import StructuredDomain, UnstructuredDomain
from ..domains.domain_tuple import SCALAR, DomainTuple
from ..domains.multi_domain import check_same_domain
from ..fields.field import Field
from .inputs import host_copy
from .likelihood import LikelihoodEnergyOperator
from .measurements import GaussianMeasurement, InferredNoiseMeasurement, PoissonMeasurement


def _with_nan(name: str, values: Any, kinds: str) -> np.ndarray:
    """A copy on the host in double precision, with NaN for masked entries."""
    warn_of_unit(values, name)
    values = host_copy(values.val) if isinstance(values, Field) else values
    array = with_nan_for_masked(values.asnumpy() if hasattr(values, "asnumpy") else values)
    if array.dtype.kind not in kinds:
        wanted = "numbers" if "c" in kinds else "real numbers"
        hint = "; pass its .field" if isinstance(getattr(values, "field", None), Field) else ""
        raise TypeError(f"{name} must be an array of {wanted}, got {describe(values)}{hint}")
    return np.array(array, complex if array.dtype.kind == "c" else float, order="C")


def _kinds_of(domain: DomainTuple) -> list[tuple[type, bool]]:
    """What tells grids, spheres and harmonic modes apart."""
    return [(type(own), own.harmonic) for own in domain if isinstance(own, StructuredDomain)]


def _data_and_model(name: str, data: Any, model: Operator, kinds: str) -> tuple[np.ndarray, Any]:
    target, values = check_single_output("model", model), _with_nan(name, data, kinds)
    if target is SCALAR and values.ndim:
        model = repeated(model, DomainTuple.make(UnstructuredDomain(values.shape)))
    elif values.shape != target.shape:
        raise ValueError(
            f"{name} must have the shape {target.shape} of the model's output, got {values.shape}"
        )
    if isinstance(data, Field):
        given, wanted = (set(_kinds_of(own)) for own in (data.domain, target))
        if given and wanted and given != wanted:
            check_same_domain(name, data.domain, target)
    check_entries(name, values, ~np.isinf(values), "finite, or NaN if missing")
    return values, model


def _require_some(name: str, data: np.ndarray) -> None:
    if np.isnan(data).all():
        raise ValueError(f"{name} must have an entry that is not missing, got {data.size} missing")


def _on_pixels(name: str, op: Operator, pixels: DomainTuple) -> Operator:
    target = check_single_output(name, op)
    if target is SCALAR:
        return op if pixels is SCALAR else repeated(op, pixels)
    if target.shape != pixels.shape:
        raise ValueError(
            f"{name} must give one number or the data's shape {pixels.shape}, got {target.shape}"
        )
    return op if target is pixels else op.ducktape_left(pixels)


def _error_bars(sigma: Any, data: np.ndarray, may_be_zero: bool) -> np.ndarray:
    """`sigma` in the shape of `data`, with NaN where it is missing or of no use."""
    values = _with_nan("sigma", sigma, "iuf")
    if values.ndim == 0 and not np.isfinite(values):
        raise ValueError(f"sigma must be finite, got {values}")
    try:
        values = np.broadcast_to(values, data.shape)
    except ValueError:
        raise ValueError(
            f"sigma must broadcast to the data's shape {data.shape}, got shape {values.shape}"
            + '. To infer it, pass LognormalTransform(mean, std, "noise")' * (values.shape == (2,))
        ) from None
    is_bad = values < 0 if may_be_zero else values <= 0
    wanted, remedy = "non-negative" if may_be_zero else "positive", "NaN marks a datum as missing"
    check_entries("sigma", values, ~is_bad | np.isnan(data), wanted, remedy)
    return np.where(is_bad | np.isinf(values), np.nan, values)


def gaussian_likelihood(
    data: ArrayLike | Field,
    model: Operator,
    sigma: ArrayLike | Field | Operator,
    *,
    jitter: Operator | None = None,
) -> LikelihoodEnergyOperator:
    """Return the likelihood of ``data = model + noise``, for independent Gaussian noise.

    Its value is ``Σ |model − data|² / (2 σ²)`` over the data that are present. If ``σ`` is
    inferred, each real number adds ``ln σ``. Residuals and simulated data keep the shape of `data`.

    Parameters
    ----------
    data : array or Field
        The measured values, real or complex, in the shape of the model's output. Entries that are
        NaN or masked are missing.
    model : Operator
        Gives the values that the data would have without noise. A scalar stands for all of them.
        It must be finite also where data are missing.
    sigma : number, array, Field or Operator
        The standard deviation of the noise, in the unit of the data; for complex data, that of
        each part. An array may have any shape that broadcasts to the data's, and a datum whose
        entry is NaN, masked or infinite is missing. An operator makes the noise level an unknown.
        It gives one number, or one for each datum.
    jitter : Operator, optional
        Unknown further noise that the error bars `sigma` leave out, so that
        ``σ² = sigma² + jitter²``. It gives one number, or one for each datum.

    Examples
    --------
    >>> level = ift.NormalTransform(0, 10, "level")
    >>> likelihood = ift.gaussian_likelihood([1.0, np.nan, 4.0], level, sigma=2)
    >>> likelihood.normalized_residual(ift.full(likelihood.domain, 0.0)).asnumpy()
    array([-0.5,  nan, -2. ])
    >>> noise = ift.LognormalTransform(2, 1, "noise")
    >>> ift.gaussian_likelihood([1.0, np.nan, 4.0], level, noise).domain.keys()
    ('level', 'noise')
    """
    values, model = _data_and_model("data", data, model, "biufc")
    name, spread, pixels = "jitter", jitter, model.target
    if is_operator(sigma):
        if jitter is not None:
            raise TypeError(
                "sigma must be a number or an array if jitter is given, got an operator"
            )
        name, spread, fixed = "sigma", sigma, np.zeros(values.shape)
    else:
        units = [unit for own in (data, sigma) if (unit := unit_of(own)) is not None]
        if len(units) == 2 and units[0] != units[1]:
            raise ValueError(f"sigma must have the data's unit {units[0]}, got {units[1]}")
        fixed = _error_bars(sigma, values, jitter is not None)
        values[np.isnan(fixed)] = np.nan
    _require_some("data", values)
    if spread is None:
        return GaussianMeasurement(pixels, values, fixed) @ model
    both = under_keys(f"model and {name}", mean=model, spread=_on_pixels(name, spread, pixels))
    return InferredNoiseMeasurement(pixels, values, fixed) @ both


def poisson_likelihood(counts: ArrayLike | Field, model: Operator) -> LikelihoodEnergyOperator:
    """Return the likelihood of independent Poisson counts.

    Its value is ``Σ model − counts · ln model`` over the counts that are present. Residuals and
    simulated data keep the shape of `counts`.

    Parameters
    ----------
    counts : array or Field
        Whole numbers from 0 up, in the shape of the model's output. Entries that are NaN or masked
        are missing.
    model : Operator
        Gives the expected counts, with exposure and background included. They must not be
        negative. A scalar stands for all pixels.

    Examples
    --------
    >>> rate = ift.Variable(ift.RGSpace(3), "log rate").exp() * np.array([4, 4, 9])
    >>> likelihood = ift.poisson_likelihood(np.ma.masked_equal([2, -1, 12], -1), rate)
    >>> likelihood.residual(ift.full(likelihood.domain, 0.0)).asnumpy()
    array([ 2., nan, -3.])
    """
    values, model = _data_and_model("counts", counts, model, "biuf")
    check_entries("counts", values, ~(values < 0), "non-negative", "NaN marks a count as missing")
    remedy = "Pass the raw counts, and put exposure and background into the model"
    check_entries("counts", values, ~(values % 1 > 0), "integers", remedy)
    _require_some("counts", values)
    return PoissonMeasurement(model.target, values) @ model
