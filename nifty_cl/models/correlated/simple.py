"""A correlated field on one space, in one call."""

from typing import Any

from .maker import CorrelatedFieldMaker, one_space


def SimpleCorrelatedField(
    target: Any,
    offset_mean: Any,
    offset_std: Any,
    fluctuations: Any,
    flexibility: Any = None,
    asperity: Any = None,
    loglogavgslope: Any = (-4.0, 0.5),
    prefix: str = "",
    harmonic_partner: Any = None,
    padding: Any = 0.0,
) -> Any:
    """Return the model of a Gaussian random field on one space, with an unknown power spectrum.

    The spectrum is a power law with optional deviations, and is inferred along with the field. Each
    prior is a pair (mean, standard deviation) of the quantity itself, also where it is lognormal.
    For several spaces or a Matérn spectrum, use `CorrelatedFieldMaker`.

    Parameters
    ----------
    target : RGSpace, HPSpace or GLSpace
        The space on which the field lives.
    offset_mean : float, Field or None
        The expected spatial mean, in the unit of the field. A Field is added pixel by pixel, and
        None means zero.
    offset_std : pair of float, float, Operator or None
        How far the spatial mean may be from `offset_mean`, as a standard deviation in the unit of
        the field. A pair is its lognormal prior, a number fixes it, and an operator is a model of
        it. With None or 0, the spatial mean is exactly `offset_mean`.
    fluctuations : pair of float
        The lognormal prior of the field's standard deviation around its spatial mean, in the unit
        of the field.
    flexibility : pair of float, optional
        The lognormal prior of how far the spectrum bends away from a power law on a log-log plot.
        None gives a pure power law.
    asperity : pair of float, optional
        The lognormal prior of the spectrum's roughness, which allows spectral lines. None gives a
        smooth spectrum. It must be None if `flexibility` is.
    loglogavgslope : pair of float, default (-4.0, 0.5)
        The normal prior of the exponent in ``P(k) ∝ k^slope``. The lower it is, the smoother the
        field.
    prefix : str, default ""
        Text to put in front of all latent keys. It keeps two fields in one model apart.
    harmonic_partner : RGSpace or LMSpace, optional
        The harmonic space of the field's modes. The default is the space's default codomain.
    padding : float or tuple of float, default 0
        The fraction by which each axis of an RGSpace is extended, so that its opposite edges are
        not neighbours. See `CorrelatedFieldMaker.add_fluctuations`.

    Returns
    -------
    Operator
        It maps a MultiField of standard normal latent variables to the field. Its attribute
        ``power_spectrum`` is an operator that gives the spectrum, and ``amplitude`` one that gives
        the spectrum's square root.

    Examples
    --------
    >>> model = ift.SimpleCorrelatedField(
    ...     ift.RGSpace(64), offset_mean=5.0, offset_std=None, fluctuations=(1.0, 0.5),
    ...     loglogavgslope=(-3.0, 0.5),
    ... )
    >>> model.domain.keys()
    ('fluctuations', 'loglogavgslope', 'xi')

    Draw a field from the prior:

    >>> with ift.random.Context(1):
    ...     sample = model(ift.from_random(model.domain))
    >>> print(sample.shape, f"{sample.s_mean():.3f}")
    (64,) 5.000
    """
    maker, space = CorrelatedFieldMaker(prefix), one_space("target", target)
    priors = fluctuations, flexibility, asperity, loglogavgslope
    maker.add_fluctuations(space, *priors, harmonic_partner=harmonic_partner, padding=padding)
    maker.set_amplitude_total_offset(offset_mean, offset_std)
    field = maker.finalize()
    field.amplitude, field.power_spectrum = maker.amplitude, maker.power_spectrum
    return field
