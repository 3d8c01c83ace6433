"""A prior for a smooth, positive density."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..algebra import Operator
from ..base.checks import check_real, describe
from ..domains import DomainTuple
from ..operators import FieldZeroPadder
from ..spaces import RGSpace
from .correlated import CorrelatedFieldMaker
from .distributions import UniformOperator
from .dynamics import per_axis

_MATERN_PRIORS = {"scale": (0.5, 0.3), "cutoff": (4.0, 3.0), "loglogslope": (-6.0, 3.0)}
_LARGEST_LOG = 10.0


def density_estimator(
    domain: Any,
    pad: Any = 1.0,
    cf_fluctuations: Any = None,
    cf_azm_uniform: Any = None,
    prefix: str = "",
) -> tuple[Any, dict[str, Any]]:
    """Return a model of a positive density, and a dict with the operators that it is made of.

    The density is the exponential of a Matérn field. It is not normalised, and its logarithm is
    clipped to ±10. The dict has ``correlated_field``, ``select_subset``, ``amplitude_total_offset``
    and ``normalized_amplitudes``.

    Parameters
    ----------
    domain
        An RGSpace, or a product of them.
    pad
        The fraction by which the grids are extended: one number, or one per space.
    cf_fluctuations
        A dict with the priors "scale", "cutoff" and "loglogslope", or one such dict per space. The
        defaults are (0.5, 0.3), (4, 3) and (−6, 3).
    cf_azm_uniform
        The lower end and the width of a uniform prior, (1e-4, 1) by default. It is the prior of the
        standard deviation of the Matérn field's spatial mean.
    prefix
        Text to put in front of the latent keys.
    """
    domain = DomainTuple.make(domain)
    if not len(domain) or not all(isinstance(s, RGSpace) and not s.harmonic for s in domain):
        raise TypeError(f"domain must consist of RGSpaces that are not harmonic, got {domain}")
    priors = _MATERN_PRIORS if cf_fluctuations is None else cf_fluctuations
    priors = [priors] * len(domain) if isinstance(priors, Mapping) else list(priors)
    if len(priors) != len(domain):
        raise ValueError(
            f"cf_fluctuations must be one dict or {len(domain)} of them, got {describe(priors)}"
        )
    bounds = (1e-4, 1.0) if cf_azm_uniform is None else cf_azm_uniform
    if np.shape(bounds) != (2,):
        raise ValueError(f"cf_azm_uniform must be a pair (start, width), got {describe(bounds)}")

    maker, padder = CorrelatedFieldMaker(prefix), Operator.identity_operator(domain)
    for index, (grid, fraction) in enumerate(zip(domain, per_axis("pad", pad, len(domain)))):
        growth = 1 + check_real("pad", fraction, signed=False)
        shape = [int(growth * length) for length in grid.shape]
        padder = FieldZeroPadder(padder.target, shape, index) @ padder
        maker.add_fluctuations_matern(padder.target[index], **priors[index], prefix=f"ax{index}")
    spread = UniformOperator(DomainTuple.scalar_domain(), *bounds).ducktape("zeromode")
    maker.set_amplitude_total_offset(0.0, spread)
    field = maker.finalize().clip(-_LARGEST_LOG, _LARGEST_LOG)
    parts = {
        "correlated_field": field,
        "select_subset": padder.adjoint,
        "amplitude_total_offset": spread,
        "normalized_amplitudes": maker.get_normalized_amplitudes(),
    }
    return (padder.adjoint @ field).exp(), parts
