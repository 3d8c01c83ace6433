"""Models of the square root of a power spectrum, on the bins of a PowerSpace."""

import copy
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ...algebra import Operator, makeOp
from ...arrays import AnyArray, DeviceConstant
from ...arrays.pointwise import softplus
from ...arrays.primitives import filled, running_sum, total
from ...domains import DomainTuple, UnstructuredDomain
from ...fields.field import Field
from ...fields.geometry import pixel_volume
from ..formula import Arrays, Formula, Specs
from .hyperparameters import LognormalParameter, Prior, Sharing


def bin_sum(values: AnyArray) -> AnyArray:
    """The sum over the last axis, as a column."""
    return total(values, (values.ndim - 1,)).reshape((*values.shape[:-1], 1))


def sum_from_end(values: AnyArray) -> AnyArray:
    """The adjoint of `running_sum`."""
    return running_sum(values[..., ::-1])[..., ::-1]


class IntegratedWienerProcess:
    """A curve over the logarithms `l` of the wave numbers that is zero in the first two bins.

    Its slope is a Wiener process. With ``s`` of shape (2, bins − 2) and the bin widths ``Δ``, it
    rises by ``Δ·(y − v/2) + roughness·s[0]`` in each bin, where ``y`` sums up ``v = √Δ·s[1]``.
    """

    def __init__(self, logs: np.ndarray) -> None:
        widths = np.diff(logs[1:])
        self._widths, self._roots = DeviceConstant(widths), DeviceConstant(np.sqrt(widths))
        self._smooth_variance = DeviceConstant(widths**3 / 12)

    def roughness(self, asperity: AnyArray | None, like: AnyArray) -> AnyArray:
        """``sqrt(Δ·(Δ²/12 + asperity))``."""
        variance = self._smooth_variance.like(like)
        return np.sqrt(variance if asperity is None else variance + self.widths(like) * asperity)

    def widths(self, like: AnyArray) -> AnyArray:
        """``Δ``."""
        return self._widths.like(like)

    def rises(self, noise: AnyArray, roughness: AnyArray) -> AnyArray:
        """The curve's rise in each bin from the third on."""
        kicks = self._roots.like(noise) * noise[..., 1, :]
        smooth = self.widths(noise) * (running_sum(kicks) - 0.5 * kicks)
        return smooth + roughness * noise[..., 0, :]

    def rises_adjoint(self, gradient: AnyArray, roughness: AnyArray) -> AnyArray:
        """The adjoint of `rises`."""
        weighted = self.widths(gradient) * gradient
        kicks = self._roots.like(gradient) * (sum_from_end(weighted) - 0.5 * weighted)
        return np.stack([roughness * gradient, kicks], axis=-2)

    @staticmethod
    def curve(rises: AnyArray) -> AnyArray:
        """The curve in all bins."""
        start = filled((*rises.shape[:-1], 2), 0, rises.dtype, rises.backend)
        return np.concatenate([start, running_sum(rises)], axis=-1)


class Volume(NamedTuple):
    """A space's volume, and its natural logarithm, which is right also where that overflows."""

    value: float
    log: float


class Amplitude(Formula):
    """An amplitude per bin and copy, whose zero mode is the constant `volume`.

    The other bins are proportional to the lognormal `level`. The derivatives are written by hand:
    they work with relative changes, which takes half as many operations as those from the graph.
    """

    def __init__(
        self,
        keys: Mapping[str, Any],
        priors: Mapping[str, Prior],
        prefix: str,
        bins: Any,
        volume: Volume,
        sharing: Sharing,
        level: Prior,
    ) -> None:
        super().__init__(keys, [], DomainTuple.make([*sharing.copies, bins]))
        self.volume, self._sharing = volume, sharing
        self._zero_mode, self._level = volume.value, level
        self._is_zero_mode = DeviceConstant(np.arange(bins.size) == 0)
        self._priors = {prefix + name: prior for name, prior in priors.items()}

    def rescaled(self, zero_mode: float, log_factor: float) -> Self:
        """The amplitude with another zero mode, and the other bins times ``exp(log_factor)``."""
        other = copy.copy(self)
        other._zero_mode, other._level = zero_mode, self._level.scaled(log_factor)
        return other

    @property
    def priors(self) -> dict[str, Any]:
        """For each hyperparameter's latent key, the operator that gives it its own units."""
        return {key: prior.as_operator(key) for key, prior in self._priors.items()}

    def _computed(self, arguments: Arrays, linearize: bool) -> tuple[AnyArray, Arrays]:
        """The value and, if `linearize`, the arrays that its derivatives need."""
        raise NotImplementedError(f"{type(self).__name__} must define _computed")

    def _evaluate(self, arguments: Arrays) -> AnyArray:
        return self._computed(arguments, False)[0]

    def _linearize(self, arguments: Arrays) -> tuple[AnyArray, Arrays]:
        return self._computed(arguments, True)

    def _without_zero_mode(self, values: AnyArray, filling: float = 0.0) -> AnyArray:
        return np.where(self._is_zero_mode.like(values), filling, values)

    def _completed(self, values: AnyArray) -> AnyArray:
        return self._sharing.distribute(self._without_zero_mode(values, self._zero_mode))


class NonparametricAmplitude(Amplitude):
    """A power law with smooth and rough deviations, normalised to the field's `fluctuations`.

    `priors` has the keys fluctuations and loglogavgslope, and may have flexibility and asperity.
    """

    def __init__(
        self, bins: Any, volume: Volume, priors: Mapping[str, Prior], prefix: str, sharing: Sharing
    ) -> None:
        self._fluctuations, self._slope = priors["fluctuations"], priors["loglogavgslope"]
        self._flexibility, self._asperity = priors.get("flexibility"), priors.get("asperity")
        keys = {prefix + name: sharing.models for name in ("fluctuations", "loglogavgslope")}
        if self._flexibility:
            noise = UnstructuredDomain((2, bins.size - 2))
            keys[prefix + "flexibility"] = sharing.models
            keys[prefix + "spectrum"] = DomainTuple.make([*sharing.models, noise])
        if self._asperity:
            keys[prefix + "asperity"] = sharing.models
        level = self._fluctuations.scaled(volume.log)
        super().__init__(keys, priors, prefix, bins, volume, sharing, level)

        lengths = np.asarray(bins.k_lengths)
        logs = np.concatenate([[0.0], np.log(lengths[1:] / lengths[1])])
        modes = bins.mode_counts.copy()
        modes[0] = 0
        self._logs, self._last_log = DeviceConstant(logs), float(logs[-1])
        self._modes, self._process = DeviceConstant(modes), IntegratedWienerProcess(logs)

    @property
    def fluctuation_amplitude(self) -> Operator:
        """The standard deviation of the field around its mean."""
        return LognormalParameter(self._keys[0], self._fluctuations, self._sharing)

    # The logarithm of the amplitude, up to its normalisation, is `curve + tilt · logs`.

    def _log_shape(self, slope: AnyArray, rises: AnyArray | None) -> AnyArray:
        logs = self._logs.like(slope)
        if rises is None:
            return 0.5 * slope * logs
        curve = self._process.curve(rises)
        return curve + (0.5 * slope - curve[..., -1:] / self._last_log) * logs

    def _computed(self, arguments: Arrays, linearize: bool) -> tuple[AnyArray, Arrays]:
        fluctuations, slope, *deviations = arguments
        rises, kept = self._rises(deviations, linearize) if deviations else (None, [])
        log_shape = self._log_shape(self._slope.value(slope), rises)
        # With the peak at one, the sum of the power neither overflows nor vanishes.
        shape = np.exp(log_shape - np.max(log_shape, axis=-1, keepdims=True))
        power = self._modes.like(shape) * shape * shape
        norm = bin_sum(power)
        values = shape * (self._level.value(fluctuations) / np.sqrt(norm))
        if linearize:
            shares = power / norm
            mean_log = bin_sum(shares * self._logs.like(shares))
            kept = [self._without_zero_mode(values), shares, mean_log, *kept]
        return self._completed(values), kept

    def _rises(self, latent: Arrays, linearize: bool) -> tuple[AnyArray, list[AnyArray]]:
        assert self._flexibility is not None
        gain, noise = 0.5 * self._flexibility.value(latent[0]), latent[1]
        asperity = self._asperity.value(latent[2]) if self._asperity else None
        roughness = self._process.roughness(asperity, noise)
        rises = gain * self._process.rises(noise, roughness)
        kept = [gain, roughness, rises]
        if linearize and asperity is not None:
            widths = self._process.widths(noise)
            kept.append((0.5 * gain * asperity) * widths / roughness * noise[..., 0, :])
        return rises, kept

    def _jvp(self, specs: Specs, kept: Arrays, changes: Arrays) -> AnyArray:
        values, shares, mean_log, *process = kept
        level, tilt = self._fluctuations.jvp(changes[0]), 0.5 * self._slope.jvp(changes[1])
        logs = self._logs.like(values)
        if self._flexibility is None:
            return self._sharing.distribute(values * (tilt * logs + (level - tilt * mean_log)))
        gain, roughness, rises = process[:3]
        rises = self._flexibility.jvp(changes[2]) * rises
        rises = rises + gain * self._process.rises(changes[3], roughness)
        if self._asperity:
            rises = rises + self._asperity.jvp(changes[4]) * process[3]
        curve = self._process.curve(rises)
        tilt = tilt - curve[..., -1:] / self._last_log
        level = level - tilt * mean_log - bin_sum(shares * curve)
        return self._sharing.distribute(values * (curve + tilt * logs + level))

    def _vjp(self, specs: Specs, kept: Arrays, gradient: AnyArray) -> Arrays:
        values, shares, mean_log, *process = kept
        weighted = values * self._sharing.collect(gradient)
        level = bin_sum(weighted)
        tilt = bin_sum(weighted * (self._logs.like(values) - mean_log))
        pulled = [self._fluctuations.vjp(level), self._slope.vjp(0.5 * tilt)]
        if self._flexibility is None:
            return pulled
        gain, roughness, rises = process[:3]
        per_rise = sum_from_end(weighted[..., 2:] - level * shares[..., 2:])
        per_rise = per_rise - tilt / self._last_log
        pulled.append(self._flexibility.vjp(bin_sum(per_rise * rises)))
        pulled.append(self._process.rises_adjoint(gain * per_rise, roughness))
        if self._asperity:
            pulled.append(self._asperity.vjp(bin_sum(per_rise * process[3])))
        return pulled


class MaternAmplitude(Amplitude):
    """``√volume · scale · (1 + k²/cutoff²)^(loglogslope/4)``."""

    def __init__(
        self, bins: Any, volume: Volume, priors: Mapping[str, Prior], prefix: str, sharing: Sharing
    ) -> None:
        names = "scale", "cutoff", "loglogslope"
        keys = {prefix + name: sharing.models for name in names}
        self._scale, cutoff, self._slope = (priors[name] for name in names)
        level = self._scale.scaled(volume.log / 2)
        super().__init__(keys, priors, prefix, bins, volume, sharing, level)
        # Wave numbers count in units of a typical cutoff. That of the zero mode is not used.
        self._cutoff = cutoff.scaled(-cutoff.typical_log)
        logs = np.log(bins.k_lengths[1:]) - cutoff.typical_log
        self._logs = DeviceConstant(np.concatenate([[0.0], logs]))

    @property
    def fluctuation_amplitude(self) -> Operator:
        """``sqrt(∫ a² dk)``. It includes the zero mode, so it is not the field's own spread."""
        bins, space = self._target[-1], len(self._target) - 1
        log_unit = max(self.volume.log, self._level.typical_log)
        power = self.rescaled(math.exp(self.volume.log - log_unit), -log_unit) ** 2
        modes = Field(bins, bins.mode_counts)
        for copies in self._sharing.copies:
            modes = modes.broadcast(0, copies)
        log_unit += math.log(2) * pixel_volume(bins.harmonic_partner).log2 / 2
        return (makeOp(modes) @ power).sum(space).sqrt() * math.exp(log_unit)

    def _computed(self, arguments: Arrays, linearize: bool) -> tuple[AnyArray, Arrays]:
        scale, cutoff, slope = arguments
        log_square = 2 * (self._logs.like(scale) - self._cutoff.normal(cutoff))
        per_slope, slope = 0.25 * softplus(log_square), self._slope.value(slope)
        values = np.exp(self._without_zero_mode(self._level.normal(scale) + slope * per_slope))
        if not linearize:
            return self._completed(values), []
        per_cutoff = (-0.5 * slope) * np.exp(log_square - 4 * per_slope)
        return self._completed(values), [self._without_zero_mode(values), per_cutoff, per_slope]

    def _jvp(self, specs: Specs, kept: Arrays, changes: Arrays) -> AnyArray:
        values, per_cutoff, per_slope = kept
        relative = self._scale.jvp(changes[0]) + per_cutoff * self._cutoff.jvp(changes[1])
        relative = relative + per_slope * self._slope.jvp(changes[2])
        return self._sharing.distribute(values * relative)

    def _vjp(self, specs: Specs, kept: Arrays, gradient: AnyArray) -> Arrays:
        values, per_cutoff, per_slope = kept
        weighted = values * self._sharing.collect(gradient)
        return [
            self._scale.vjp(bin_sum(weighted)),
            self._cutoff.vjp(bin_sum(weighted * per_cutoff)),
            self._slope.vjp(bin_sum(weighted * per_slope)),
        ]
