"""Power spectra: sampling them, measuring them, and the covariances that they define."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...algebra.diagonal import DiagonalOperator
from ...arrays.magnitudes import rounded, widened
from ...base.checks import check_type, describe
from ...base.dtypes import inexact
from ...domains.domain import StructuredDomain
from ...domains.domain_tuple import DomainTuple, Spaces, parse_spaces
from ...fields.field import Field
from ...fields.geometry import pixel_volume
from ...spaces import GLSpace, HPSpace, LMSpace, PowerSpace, RGSpace
from .distributors import PowerDistributor
from .one_space import chosen_space, harmonic_space, with_codomain

Spectrum = Callable[[np.ndarray], Any]


def PS_field(pspace: PowerSpace, function: Spectrum, device_id: Any = -1) -> Field:
    """Return the Field with the value ``function(k)`` in each bin of the PowerSpace `pspace`.

    ``k`` is ``pspace.k_lengths``. The Field is stored on `device_id`.
    """
    check_type("pspace", pspace, PowerSpace)
    if not callable(function):
        raise TypeError(f"the spectrum must be a function of k, got {describe(function)}")
    return Field(pspace, function(pspace.k_lengths)).at(device_id)


def _bin_means(power: Field, spaces: tuple[int, ...], binbounds: Any) -> Field:
    for index in spaces:
        bins = PowerSpace(power.domain[index], binbounds)
        sums = PowerDistributor(power.domain, bins, index).adjoint_times(power)
        power = DiagonalOperator(Field(bins, bins.mode_counts), sums.domain, index).inverse_times(
            sums
        )
    return power


def power_analyze(
    field: Field, spaces: Spaces = None, binbounds: Any = None, keep_phase_information: bool = False
) -> Field:
    """Return the power spectrum of a harmonic field: the mean of ``|field|²`` in each ``|k|`` bin.

    Each of the harmonic `spaces`, all by default, becomes a `PowerSpace` with `binbounds`. With
    `keep_phase_information` the result is complex: the spectrum of the field's real part, plus
    ``i`` times that of its imaginary part.
    """
    chosen = parse_spaces(spaces, len(check_type("field", field, Field).domain))
    if not chosen:
        raise ValueError(f"spaces must name at least one space of {field.domain}, got {spaces}")
    for index in chosen:
        harmonic_space(field.domain, index, "the field's domain")
    if keep_phase_information and field.dtype.kind != "c":
        raise ValueError(f"keep_phase_information needs a complex field, got {field.dtype}")
    wide = field._each_array(widened)
    if keep_phase_information:
        real, imag = (_bin_means(part**2, chosen, binbounds) for part in (wide.real, wide.imag))
        means = real + 1j * imag
    else:
        means = _bin_means((wide.conjugate() * wide).real, chosen, binbounds)
    return means._with(rounded(means.val, inexact(field.dtype)))


def create_power_operator(
    domain: Any,
    power_spectrum: Spectrum | Field,
    space: int | None = None,
    sampling_dtype: Any = None,
) -> DiagonalOperator:
    """Return the diagonal operator that multiplies each mode by the power spectrum ``P(|k|)``.

    The modes are those of the harmonic space ``domain[space]``. `power_spectrum` is a function of
    ``|k|`` or a Field on a PowerSpace. With a `sampling_dtype` the operator can draw samples.
    """
    domain, index = harmonic_space(domain, space)
    if not isinstance(power_spectrum, Field):
        power_spectrum = PS_field(PowerSpace(domain[index]), power_spectrum)
    bins = power_spectrum.domain
    if len(bins) != 1 or not isinstance(bins[0], PowerSpace):
        raise TypeError(f"power_spectrum must live on one PowerSpace, got {bins}")
    diagonal = PowerDistributor(domain[index], bins[0])(power_spectrum)
    return DiagonalOperator(diagonal, domain, index, sampling_dtype)


def create_harmonic_smoothing_operator(domain: Any, space: int, sigma: float) -> DiagonalOperator:
    """Return the diagonal operator that applies a Gaussian blur to harmonic modes.

    It acts on ``domain[space]``. `sigma` is the Gaussian's standard deviation in position space.
    """
    domain, index = harmonic_space(domain, space)
    kernel = domain[index].get_fft_smoothing_kernel_function(sigma)
    return DiagonalOperator(kernel(domain[index].get_k_length_array()), domain, index)


def get_signal_variance(spec: Spectrum, space: StructuredDomain) -> float:
    """Return the variance that belongs to the power spectrum `spec`, ``ΔV² Σ spec(|k|)``.

    The sum runs over the modes of `space`, a harmonic space or a PowerSpace, and ``ΔV`` is the
    volume of a mode. On a grid, this is the variance of a pixel in the harmonic transform of a
    sample with that spectrum.
    """
    bins = space if isinstance(space, PowerSpace) else PowerSpace(space)
    power = PS_field(bins, spec) * Field(bins, bins.mode_counts)
    return power._with(pixel_volume(bins.harmonic_partner, 2).applied(power.val)).s_sum()


def get_default_codomain(domainoid: Any, space: int | None = None) -> Any:
    """Return the default harmonic partner of the space `domainoid`.

    For a product of spaces, return the product with ``domainoid[space]`` replaced by its partner.
    """
    domain, index = chosen_space(
        domainoid, space, (RGSpace, GLSpace, HPSpace, LMSpace), "domainoid"
    )
    partner: DomainTuple = with_codomain(domain, index, None)
    return partner[0] if isinstance(domainoid, StructuredDomain) else partner
