"""Assembles correlated fields from amplitude models."""

import functools
import math
import operator
from typing import Any

import numpy as np

from ...algebra import Operator, is_operator
from ...base.checks import check_integer, check_real, check_type
from ...base.errors import UsageError
from ...base.log import logger
from ...domains import DomainTuple, MultiDomain, StructuredDomain, UnstructuredDomain
from ...domains.multi_domain import check_same_domain
from ...fields.field import Field
from ...fields.geometry import pixel_volume
from ...operators import HarmonicTransformOperator
from ...spaces import PowerSpace, RGSpace
from . import realized
from .amplitudes import Amplitude, MaternAmplitude, NonparametricAmplitude, Volume
from .hyperparameters import LognormalParameter, Prior, Sharing
from .synthesis import CroppedHartley, WeightedExcitations, padded_grid
from .zero_mode import WithZeroMode


def one_space(name: str, domain: Any) -> Any:
    spaces = DomainTuple.make(domain)
    if len(spaces) != 1 or not isinstance(spaces[0], StructuredDomain):
        raise ValueError(f"{name} must be a single structured space, got {domain}")
    return spaces[0]


def _bins_and_volume(space: Any, partner: Any, padding: Any, least: int) -> tuple[Any, Volume]:
    if space.harmonic:
        raise ValueError(f"target_subdomain must be a position space, got {space}")
    whole = padded_grid(space, padding)
    if partner is None:
        partner = whole.get_default_codomain()
    else:
        partner = one_space("harmonic_partner", partner)
        whole.check_codomain(partner)
    bins = PowerSpace(partner)
    if bins.size < least:
        raise ValueError(
            f"target_subdomain must have at least {least} distinct wave numbers for this spectrum,"
            f" got {bins.size} in {space}"
        )
    volume = float(whole.total_volume)
    if isinstance(whole, RGSpace):
        return bins, Volume(volume, _log_of_pixel(whole) + math.log(whole.size))
    return bins, Volume(volume, math.log(volume))


def _log_of_pixel(grid: RGSpace) -> float:
    return math.log(2) * pixel_volume(grid).log2


def _times_exp(spread: Any, log_factor: float) -> Any:
    """An operator or a number, times ``exp(log_factor)``."""
    if type(spread) is LognormalParameter:
        return spread.scaled(log_factor)
    return spread * math.exp(log_factor) if spread != 0 else spread


def _prior_draws(op: Any, count: int) -> np.ndarray:
    return np.array([op.apply_to_random_sample().asnumpy() for _ in range(count)])


class CorrelatedFieldMaker:
    """Builds a Gaussian random field whose power spectrum is inferred along with it.

    Call `add_fluctuations` or `add_fluctuations_matern` once for each space of the field, then
    `set_amplitude_total_offset` and `finalize`. Each prior is a pair (mean, standard deviation) of
    the quantity itself, also where it is lognormal.

    The field is ``offset_mean + HT(z · Π ã(|k|) · xi)``. Here ``HT`` is the harmonic transform,
    ``xi`` holds a standard normal number for each mode, and ``z`` is the standard deviation of the
    field's spatial mean. The product has one normalised amplitude spectrum ``ã`` for each space.
    The model is that of Arras et al. 2022, Nature Astronomy 6, 259.

    Parameters
    ----------
    prefix : str
        Text to put in front of all latent keys. It keeps two fields in one model apart.
    total_N : int, default 0
        The number of fields ("copies") to make at once, along a leading UnstructuredDomain. Zero
        makes one field, without that domain.

    Examples
    --------
    An image that changes with time:

    >>> maker = ift.CorrelatedFieldMaker("sky_")
    >>> maker.add_fluctuations(ift.RGSpace((8, 8)), (1, 0.5), None, None, (-4, 1), prefix="space_")
    >>> maker.add_fluctuations(ift.RGSpace(16), (0.2, 0.1), None, None, (-2, 1), prefix="time_")
    >>> maker.set_amplitude_total_offset(0.0, (1.0, 0.2))
    >>> maker.finalize().target.shape
    (8, 8, 16)
    """

    def __init__(self, prefix: str, total_N: int = 0) -> None:
        self._prefix = check_type("prefix", prefix, str)
        self._total_N = check_integer("total_N", total_N, 0)
        self._a: list[Any] = []
        self._target_subdomains: list[DomainTuple] = []
        self._azm: Any = None
        self._offset_mean: Any = None

    def add_fluctuations(
        self,
        target_subdomain: Any,
        fluctuations: Any,
        flexibility: Any,
        asperity: Any,
        loglogavgslope: Any,
        prefix: str = "",
        index: int | None = None,
        dofdex: Any = None,
        harmonic_partner: Any = None,
        padding: Any = 0.0,
    ) -> None:
        """Add a space whose power spectrum is a power law with deviations of any shape.

        Each prior is a pair (mean, standard deviation).

        Parameters
        ----------
        target_subdomain : RGSpace, HPSpace or GLSpace
            The space to add.
        fluctuations : pair of float
            The lognormal prior of the field's standard deviation along this space, in the unit of
            the field. With several spaces, it is that of the average over the others.
        flexibility : pair of float, or None
            The lognormal prior of how far the spectrum bends away from a power law on a log-log
            plot. None gives a pure power law.
        asperity : pair of float, or None
            The lognormal prior of the spectrum's roughness, which allows spectral lines. None gives
            a smooth spectrum. It must be None if `flexibility` is.
        loglogavgslope : pair of float
            The normal prior of the exponent in ``P(k) ∝ k^slope``. The lower it is, the smoother
            the field.
        prefix : str, default ""
            Text that follows the maker's prefix in the keys of this spectrum. Give each space its
            own.
        index : int, optional
            The position of this space among those added so far. By default it comes last.
        dofdex : sequence of int, optional
            For each of the `total_N` copies, the index of the spectrum that it uses: with
            ``[0, 0, 1]`` the first two share one. By default all share one. Each index up to the
            largest gets a spectrum, used or not.
        harmonic_partner : RGSpace or LMSpace, optional
            The harmonic space of the field's modes. The default is the space's default codomain.
        padding : float or tuple of float, default 0
            The fraction by which each axis of an RGSpace is extended, so that its opposite edges
            are not neighbours: one number, or one per axis. The new lengths are rounded up to
            products of 2, 3 and 5. The priors describe the extended grid, and the field is cut back
            to `target_subdomain`.

        Examples
        --------
        >>> maker = ift.CorrelatedFieldMaker("")
        >>> maker.add_fluctuations(
        ...     ift.RGSpace(100), fluctuations=(1.0, 0.5), flexibility=(1.0, 0.5),
        ...     asperity=(0.5, 0.2), loglogavgslope=(-3.0, 0.5), padding=0.25,
        ... )
        >>> maker.set_amplitude_total_offset(0.0, None)
        >>> model = maker.finalize()
        >>> model.domain.keys()
        ('asperity', 'flexibility', 'fluctuations', 'loglogavgslope', 'spectrum', 'xi')
        >>> model.domain["xi"].shape, model.target.shape
        ((125,), (100,))
        """
        if flexibility is None and asperity is not None:
            raise ValueError(f"asperity must be None when flexibility is None, got {asperity}")
        sharing = Sharing(self._total_N, dofdex)
        optional = {"flexibility": flexibility, "asperity": asperity}
        given = {name: prior for name, prior in optional.items() if prior is not None}
        priors = {
            name: Prior(name, prior, sharing, lognormal=True)
            for name, prior in {"fluctuations": fluctuations, **given}.items()
        }
        priors["loglogavgslope"] = Prior("loglogavgslope", loglogavgslope, sharing, lognormal=False)
        space = one_space("target_subdomain", target_subdomain)
        bins, volume = _bins_and_volume(space, harmonic_partner, padding, 3 if given else 2)
        start = self._prefix + check_type("prefix", prefix, str)
        self._add_space(space, NonparametricAmplitude(bins, volume, priors, start, sharing), index)

    def add_fluctuations_matern(
        self,
        target_subdomain: Any,
        scale: Any,
        cutoff: Any,
        loglogslope: Any,
        prefix: str = "",
        adjust_for_volume: bool = True,
        harmonic_partner: Any = None,
        padding: Any = 0.0,
        dofdex: Any = None,
    ) -> None:
        """Add a space with a Matérn spectrum: flat at small ``k``, and a power law at large ``k``.

        The amplitude, which is the square root of the power spectrum, is
        ``√V · scale · (1 + k²/cutoff²)^(loglogslope/4)``, and ``V`` at ``k = 0``. Here ``V`` is the
        volume of the space. Each prior is a pair (mean, standard deviation).

        Parameters
        ----------
        target_subdomain : RGSpace, HPSpace or GLSpace
            The space to add.
        scale : pair of float
            The lognormal prior of the amplitude's overall factor. This is not the field's standard
            deviation, which also depends on `cutoff` and `loglogslope`.
        cutoff : pair of float
            The lognormal prior of the wave number at which the power law sets in. On a grid it is
            in cycles per unit length, and on the sphere it is a degree ``l``.
        loglogslope : pair of float
            The normal prior of the exponent in ``P(k) ∝ k^slope``, far above the cutoff.
        prefix : str, default ""
            Text that follows the maker's prefix in the keys of this spectrum. Give each space its
            own.
        adjust_for_volume : bool, default True
            If false, ``V`` in the formula is 1. The field's spatial mean then has the standard
            deviation `offset_std` divided by the volume of the space.
        harmonic_partner : RGSpace or LMSpace, optional
            The harmonic space of the field's modes. The default is the space's default codomain.
        padding : float or tuple of float, default 0
            The fraction by which each axis of an RGSpace is extended, as in `add_fluctuations`.
        dofdex : sequence of int, optional
            For each of the `total_N` copies, the index of the spectrum that it uses. By default all
            share one.

        Examples
        --------
        With narrow priors, the power spectrum at ``k = 1, 2, 3`` is ``1 / (1 + k²)``:

        >>> maker = ift.CorrelatedFieldMaker("")
        >>> maker.add_fluctuations_matern(
        ...     ift.RGSpace(8), scale=(1.0, 0.001), cutoff=(1.0, 0.001), loglogslope=(-2.0, 0.001)
        ... )
        >>> maker.set_amplitude_total_offset(0.0, None)
        >>> power = maker.power_spectrum
        >>> print(power(ift.full(power.domain, 0.0)).asnumpy()[1:4].round(3))
        [0.5 0.2 0.1]
        """
        sharing = Sharing(self._total_N, dofdex)
        priors = {
            "scale": Prior("scale", scale, sharing, lognormal=True),
            "cutoff": Prior("cutoff", cutoff, sharing, lognormal=True),
            "loglogslope": Prior("loglogslope", loglogslope, sharing, lognormal=False),
        }
        space = one_space("target_subdomain", target_subdomain)
        bins, volume = _bins_and_volume(space, harmonic_partner, padding, 1)
        start = self._prefix + check_type("prefix", prefix, str)
        volume = volume if adjust_for_volume else Volume(1.0, 0.0)
        self._add_space(space, MaternAmplitude(bins, volume, priors, start, sharing), None)

    def _add_space(self, space: Any, amplitude: Operator, index: int | None) -> None:
        position = len(self._a) if index is None else check_integer("index", index)
        for earlier in self._a:
            for key in set(earlier.domain) & set(amplitude.domain):
                if earlier.domain[key] is not amplitude.domain[key]:
                    raise ValueError(
                        f"prefix must differ between spaces, got the key {key!r} for two shapes"
                    )
        self._a.insert(position, amplitude)
        self._target_subdomains.insert(position, DomainTuple.make(space))

    def set_amplitude_total_offset(
        self, offset_mean: Any, offset_std: Any, dofdex: Any = None
    ) -> None:
        """Set the prior of the field's spatial mean. It must be called before `finalize`.

        Parameters
        ----------
        offset_mean : float, Field or None
            The expected spatial mean, in the unit of the field. A Field is added pixel by pixel,
            and None means zero.
        offset_std : pair of float, float, Operator or None
            How far the spatial mean may be from `offset_mean`, as a standard deviation in the unit
            of the field. A pair (mean, standard deviation) is its lognormal prior, and a number
            fixes it. An operator is a model of it, with one value for each copy. With None or 0,
            the spatial mean is exactly `offset_mean`; that works only for a field with a single
            space.
        dofdex : sequence of int, optional
            If `offset_std` is a pair: for each of the `total_N` copies, the index of the lognormal
            variable that it uses. By default all share one.

        Examples
        --------
        A spatial mean of 10 ± 2. The first entry of "xi" is its distance from 10, in standard
        deviations:

        >>> maker = ift.CorrelatedFieldMaker("")
        >>> maker.add_fluctuations(ift.RGSpace(16), (1.0, 0.5), None, None, (-3.0, 0.5))
        >>> maker.set_amplitude_total_offset(offset_mean=10.0, offset_std=2.0)
        >>> model = maker.finalize()
        >>> print(f"{model(ift.full(model.domain, 1.0)).s_mean():.3f}")
        12.000
        """
        if offset_mean is not None and not isinstance(offset_mean, Field):
            offset_mean = check_real("offset_mean", offset_mean)
        sharing = Sharing(self._total_N, dofdex)
        if is_operator(offset_std):
            check_type("the domain of offset_std", offset_std.domain, MultiDomain)
            check_same_domain("the target of offset_std", offset_std.target, sharing.copies)
            spread: Any = offset_std
        elif offset_std is None or np.isscalar(offset_std):
            spread = check_real("offset_std", offset_std or 0.0, signed=False)
        else:
            prior = Prior("offset_std", offset_std, sharing, lognormal=True)
            spread = LognormalParameter(self._prefix + "zeromode", prior, sharing)
        self._offset_mean, self._azm = offset_mean, spread

    def finalize(self, prior_info: int = 0) -> Any:
        """Return the finished model of the field.

        Parameters
        ----------
        prior_info : int, default 0
            It has no effect. Call `statistics_summary` to log statistics of the prior.

        Returns
        -------
        Operator
            It maps a MultiField of standard normal latent variables to the field. Its target has
            the spaces that were added, after an UnstructuredDomain if `total_N` is above zero.

        Examples
        --------
        >>> maker = ift.CorrelatedFieldMaker("gain_", total_N=3)
        >>> maker.add_fluctuations(ift.RGSpace(16), (1.0, 0.5), None, None, (-3.0, 0.5))
        >>> maker.set_amplitude_total_offset(0.0, (1.0, 0.2))
        >>> model = maker.finalize()
        >>> model.domain.keys()
        ('gain_fluctuations', 'gain_loglogavgslope', 'gain_xi', 'gain_zeromode')
        >>> model.target.shape
        (3, 16)
        """
        self._require_spaces()
        grids = [subdomain[0] for subdomain in self._target_subdomains]
        partners = [amplitude.target[-1].harmonic_partner for amplitude in self._a]
        # The volume factor of the Hartley transforms is cheapest on the bins.
        log_volume = sum(_log_of_pixel(space) for space in partners if isinstance(space, RGSpace))
        field = WeightedExcitations(self._prefix + "xi", self._factors(log_volume))
        for space, grid in enumerate(grids, start=len(field.target) - len(grids)):
            if isinstance(grid, RGSpace):
                field = CroppedHartley(field.target, space, grid) @ field
            else:
                field = HarmonicTransformOperator(field.target, grid, space) @ field
        offset = self._offset_mean
        if isinstance(offset, Field):
            check_same_domain("offset_mean", offset.domain, field.target)
            return field + offset
        return field + offset if offset else field

    def _factors(self, log_volume: float) -> list[Any]:
        """One amplitude per space, such that their product is ``exp(log_volume) · z · Π ã``."""
        spread, (first, *rest) = self.azm, self.get_normalized_amplitudes()
        own = type(self).get_normalized_amplitudes is CorrelatedFieldMaker.get_normalized_amplitudes
        if not (own and all(isinstance(a, Amplitude) for a in self.fluctuations)):
            if is_operator(spread):
                spread = spread.broadcast(len(spread.target), first.target[-1])
            return [first * (spread or 1.0) * math.exp(log_volume), *rest]
        # Volumes cancel here, in their logarithms: a dtype may hold the field and none of them.
        log_unit = log_volume + sum(a.volume.log for a in self.fluctuations)
        spread = _times_exp(spread, log_unit)
        amplitudes = [a.rescaled(1.0, log_unit - a.volume.log) for a in self.fluctuations]
        return [WithZeroMode(a, spread, relative=i > 0) for i, a in enumerate(amplitudes)]

    def _require_spaces(self) -> None:
        if not self._a:
            raise ValueError("the field has no space yet: call add_fluctuations first")

    def _checked(self, space: int) -> int:
        self._require_spaces()
        if not 0 <= check_integer("space", space) < len(self._a):
            raise ValueError(f"space must be from 0 to {len(self._a) - 1}, got {space}")
        return space

    # Parts of the model, as operators of the latent fields

    @property
    def fluctuations(self) -> tuple[Any, ...]:
        """The operators that give the amplitude spectrum of each space.

        The zero mode of each amplitude is the volume of its space.
        """
        return tuple(self._a)

    @property
    def amplitude_total_offset(self) -> Any:
        """The standard deviation ``z`` of the field's spatial mean: an operator or a number."""
        if self._azm is None:
            raise UsageError("the offset has no prior yet: call set_amplitude_total_offset first")
        return self._azm

    @property
    def azm(self) -> Any:
        """Short for `amplitude_total_offset`."""
        return self.amplitude_total_offset

    def _nonzero_spread(self) -> Any:
        if self.azm == 0:
            raise ValueError(
                f"offset_std must be positive for a field with several spaces, got {self.azm}"
            )
        return self.azm

    def get_normalized_amplitudes(self) -> tuple[Any, ...]:
        """Return the operators that give the normalised amplitude spectrum ``ã`` of each space.

        They are the amplitudes in `fluctuations`, with all bins but the zero mode divided by ``z``,
        the standard deviation of the field's spatial mean. If that mean is fixed, the zero mode is
        set to zero instead, and the other bins stay as they are.
        """
        if self.azm == 0 and len(self._a) == 1:
            return (WithZeroMode(self.fluctuations[0], 0.0, False),)
        return tuple(WithZeroMode(a, self._nonzero_spread(), True) for a in self.fluctuations)

    @property
    def amplitude(self) -> Any:
        """The operator that gives the square root of the power spectrum, zero mode included.

        It exists only for a field with one space.
        """
        self._require_spaces()
        if len(self._a) > 1:
            raise NotImplementedError(
                f"amplitude needs a field with one space, got {len(self._a)}, whose spectra have"
                " no scale of their own; use get_normalized_amplitudes"
            )
        return self._factors(0.0)[0]

    @property
    def power_spectrum(self) -> Any:
        """The operator that gives the power spectrum, which is the square of `amplitude`."""
        return self.amplitude**2

    # Fluctuations

    def average_fluctuation(self, space: int) -> Any:
        """Return the operator that gives the field's standard deviation ``f`` along `space`.

        ``f`` is what is left after the field has been averaged over its other spaces. For a Matérn
        space, the operator gives ``sqrt(∫ a² dk)`` of the amplitude ``a`` instead, which is not the
        field's spread; use `average_fluctuation_realized` for that.
        """
        return self._a[self._checked(space)].fluctuation_amplitude

    def _relative_fluctuations(self) -> list[Any]:
        return [a.fluctuation_amplitude / self._nonzero_spread() for a in self._a]

    def slice_fluctuation(self, space: int) -> Any:
        """Return the operator that gives the standard deviation in one slice along `space`.

        A slice is the field at a fixed place in the other spaces. The result is
        ``f · sqrt(Π (1 + f′²/z²))``, where ``f`` is the `average_fluctuation` of this space, ``f′``
        are those of the others, and ``z`` is `amplitude_total_offset`.
        """
        own = self.average_fluctuation(space)
        if len(self._a) == 1:
            return own
        gains = [f**2 + 1.0 for i, f in enumerate(self._relative_fluctuations()) if i != space]
        return own * functools.reduce(operator.mul, gains).sqrt()

    @property
    def total_fluctuation(self) -> Any:
        """The operator that gives the field's standard deviation around its spatial mean.

        It is ``z · sqrt(Π (1 + f²/z²) − 1)``, where ``f`` is the `average_fluctuation` of each
        space, and ``z`` is `amplitude_total_offset`.
        """
        if len(self._a) <= 1:
            return self.average_fluctuation(0)
        logs = [(f**2).log1p() for f in self._relative_fluctuations()]
        return functools.reduce(operator.add, logs).expm1().sqrt() * self.azm

    def moment_slice_to_average(
        self, fluctuations_slice_mean: float, nsamples: int = 1000
    ) -> float:
        """Return the prior mean to pass as `fluctuations` for the next space that you add.

        `fluctuations_slice_mean` is the standard deviation that you expect along that space, at a
        fixed place in the others. Call this after the other spaces and the offset are set. The
        ratio of the two standard deviations is averaged over `nsamples` draws from the prior.
        """
        wanted = check_real("fluctuations_slice_mean", fluctuations_slice_mean, positive=True)
        count = check_integer("nsamples", nsamples, 1)
        gains = [1 + _prior_draws(f, count) ** 2 for f in self._relative_fluctuations()]
        return wanted / float(np.mean(np.sqrt(math.prod(gains))))

    def statistics_summary(self, prior_info: int) -> None:
        """Log what the prior implies for the spread of the offset and for the fluctuations.

        The mean and the standard deviation of each are estimated from `prior_info` draws.
        """
        if check_integer("prior_info", prior_info, 0) == 0:
            return
        parts = {"spread of the offset": self.azm, "total fluctuation": self.total_fluctuation}
        for space in range(len(self._a) if len(self._a) > 1 else 0):
            parts[f"average fluctuation of space {space}"] = self.average_fluctuation(space)
            parts[f"slice fluctuation of space {space}"] = self.slice_fluctuation(space)
        for name, part in parts.items():
            if not is_operator(part):
                logger.info(f"Prior {name}: {part:.3g}, fixed")
                continue
            for copy, draws in enumerate(_prior_draws(part, prior_info).reshape(prior_info, -1).T):
                where = f" in copy {copy}" if self._total_N else ""
                values = Field(UnstructuredDomain(prior_info), draws)
                spread = values.s_std() * math.sqrt(prior_info / max(prior_info - 1, 1))
                logger.info(f"Prior {name}{where}: {values.s_mean():.3g} ± {spread:.3g}")

    offset_amplitude_realized = staticmethod(realized.offset_amplitude_realized)
    total_fluctuation_realized = staticmethod(realized.total_fluctuation_realized)
    slice_fluctuation_realized = staticmethod(realized.slice_fluctuation_realized)
    average_fluctuation_realized = staticmethod(realized.average_fluctuation_realized)
