"""Partly centred coordinates, in which excitations and their amplitudes are nearly independent.

For a field ``a(θ) · xi`` whose modes the data weigh by ``c``, the posterior of ``xi`` at a fixed
``θ`` has the variance ``1 / (1 + a² c)``, and a mean that goes as ``a / (1 + a² c)``. So around an
anchor ``m``, with ``s = a(θ) / a(m)``, ``w = a² c / (1 + a² c)`` and ``ρ² = 1 / (1 − w + w s²)``,

    xi = m s ρ² + ρ (u − m)

leaves the posterior of ``u`` the same for all ``θ``. Any ``w`` and ``m`` give valid coordinates.

A frame is a MultiField with the arrays that fix them. It is an input of the functions here, so one
program serves a whole run.
"""

import functools
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...algebra.blocks import diagonal_of
from ...algebra.constants import value_of
from ...algebra.energy_sum import sum_energy, wide_energies
from ...algebra.keys import FieldAdapter, PartialExtractor
from ...algebra.linear_combinations import SumOperator, identity
from ...algebra.linear_operator import LinearOperator
from ...algebra.linearization import Linearization
from ...algebra.sandwich import SandwichOperator
from ...base.dtypes import FLOAT64
from ...energies.gaussian import GaussianEnergy
from ...fields.field import Field
from ...fields.multi_field import MultiField
from ...objectives.energy import complex_where, energy_outputs, in_precision_of, variable
from ...objectives.function import LinearMap, ModelFunction, Outputs
from ..kl.geometric import transformation_of
from .structure import Scaled, Structure


class Anchor(NamedTuple):
    """The part of a frame that belongs to one key."""

    #: ``m``: as much of the mean as the data can explain.
    mean: Field
    #: ``1 − w``: the share of the prior's variance that the data leave.
    share_left: Field
    #: ``1 / a(m)``, and zero where the amplitude is.
    reciprocal: Field
    #: ``w m²``: what the metric says about ``ln a``, which is half of what the data do.
    information: Field

    @staticmethod
    def of(frame: MultiField, key: str) -> "Anchor":
        return Anchor(*(frame[f"{name} {key}"] for name in Anchor._fields))

    def entries(self, key: str) -> dict[str, Field]:
        """Its fields under their keys in a frame."""
        return {f"{name} {key}": field for name, field in zip(self._fields, self)}

    @property
    def coupling(self) -> Field:
        """``w m``: by how much the metric makes ``xi`` fall when ``ln a`` rises."""
        return (1 - self.share_left) * self.mean


def _ratio(own: Scaled, anchor: Anchor, y: Any) -> Any:
    amplitude = own.amplitude(PartialExtractor(value_of(y).domain, own.amplitude.domain)(y))
    is_zero = anchor.reciprocal._each_array(lambda values: (values == 0).astype(values.dtype))
    return amplitude * anchor.reciprocal + is_zero


def _joined(parts: list[Any]) -> Any:
    return (
        MultiField.union(parts) if parts[0].jac is None else functools.reduce(operator.add, parts)
    )


def _ratio_key(own: Scaled) -> str:
    return f"amplitude ratio of {own.key}"


def with_ratios(structure: Structure, frame: MultiField, y: Any) -> Any:
    """`y`, with a further key that holds ``s`` for each of the excitations."""
    if not structure:
        return y
    ratios = (_ratio(own, Anchor.of(frame, own.key), y) for own in structure)
    return _joined([y, *(s.ducktape_left(_ratio_key(own)) for own, s in zip(structure, ratios))])


def _excitations(ratio: Any, pull: Any, offset: Any, share_left: Field) -> tuple[Any, Any]:
    """``(s ρ pull + offset) ρ`` and ``−ln ρ``.

    The chain rule would give the Jacobians several terms for ``s``, and keep an array for each.
    """
    (s, m, d), weight = map(value_of, (ratio, pull, offset)), 1 - share_left
    gain = s * s * weight + share_left
    rho, log = gain.sqrt().reciprocal(), 0.5 * gain.log()
    xi, square = (s * rho * m + d) * rho, rho * rho
    if ratio.jac is None:
        return xi, log
    of_log = weight * s * square
    change = ratio * (m * square - of_log * (xi + s * square * m)) + offset * rho
    if pull.jac is not None:
        change = change + pull * (s * square)
    return ratio.new(xi, change.jac), ratio.new(log, (ratio * of_log).jac)


def latent(
    structure: Structure, frame: MultiField, given: Any, moved: Mapping[str, tuple[Any, Any]] = {}
) -> tuple[Any, list[Any]]:
    """The latent position, and ``−ln ρ`` for each of the excitations.

    `given` is a MultiField or a Linearization of the coordinates `with_ratios`. For excitations
    whose ``m`` and ``c`` depend on other keys, `moved` has ``m`` there, and the root of the factor
    by which ``c`` has grown.
    """
    if not structure:
        return given, []
    domain = value_of(given).domain
    used = {key for own in structure for key in (own.key, _ratio_key(own))}
    others = domain.subset(key for key in domain if key not in used)
    parts, logs = [PartialExtractor(domain, others)(given)], []
    for own in structure:
        anchor, ratio = Anchor.of(frame, own.key), given[_ratio_key(own)]
        mean, root = moved.get(own.key, (anchor.mean, None))
        ratio, pull = (ratio, mean) if root is None else (ratio * root, root * mean)
        xi, log = _excitations(ratio, pull, given[own.key] - mean, anchor.share_left)
        parts.append(xi.ducktape_left(own.key))
        logs.append(log)
    return _joined(parts), logs


def _through(function: Callable[[Any], Any], x: Linearization) -> Linearization:
    """``function(x)``, with the Jacobian of `x` applied once however often it is used."""
    return function(x.trivial_jac()).prepend_jac(x.jac)


def relative_changes(structure: Structure, frame: MultiField, y: Linearization) -> list[Any]:
    """For each of the excitations: the map from a step to the change of ``ln a``."""
    return [_ratio(own, Anchor.of(frame, own.key), y).jac for own in structure]


def _sum(terms: list[LinearOperator]) -> Any:
    return SumOperator.make(terms, [False] * len(terms))


def shear(structure: Structure, frame: MultiField, y: Linearization) -> Any:
    """The linear map that adds to a step what the metric expects of the excitations."""
    terms = [
        FieldAdapter(own.amplitude.target, own.key).adjoint
        @ diagonal_of(-Anchor.of(frame, own.key).coupling)
        @ change
        for own, change in zip(structure, relative_changes(structure, frame, y))
    ]
    return _sum([identity(y.domain), *terms])


def _information(structure: Structure, frame: MultiField, y: Linearization) -> list[Any]:
    return [
        SandwichOperator.make(change, diagonal_of(Anchor.of(frame, own.key).information))
        for own, change in zip(structure, relative_changes(structure, frame, y))
    ]


@dataclass(frozen=True)
class _InFrame(ModelFunction):
    """A function of the coordinates. With a `structure`, its first constant is the frame."""

    structure: Structure

    def _latent(self, frame: MultiField, y: Any) -> tuple[Any, list[Any]]:
        return self.latent(frame, with_ratios(self.structure, frame, y))

    def latent(self, frame: MultiField, given: Any) -> tuple[Any, list[Any]]:
        return latent(self.structure, frame, given)

    def _split(self, constants: Any) -> tuple[Any, Any]:
        return (constants[0], constants[1:]) if self.structure else (None, constants)


@dataclass(frozen=True)
class FrameEnergy(_InFrame):
    """The negative logarithm of the posterior's density in the coordinates."""

    want_metric: bool

    def __call__(self, y: Any, /, *constants: Any) -> Outputs:
        frame, fixed = self._split(constants)

        def hamiltonian(x: Any) -> Any:
            moved = PartialExtractor(x.target, y.domain)(x)
            return self.op(x) + GaussianEnergy(domain=y.domain)(moved)

        def energy(given: Any) -> Any:
            x, logs = self.latent(frame, given)
            found = _through(hamiltonian, x)
            return sum(map(sum_energy, logs), found).add_metric(found.metric)

        at = variable(y, *fixed, want_metric=self.want_metric)
        with wide_energies():
            return energy_outputs(_through(energy, with_ratios(self.structure, frame, at)), y)


@dataclass(frozen=True)
class _Rare(_InFrame):
    """A function without maps that an iteration needs about once for each sample."""

    has_maps, is_rare = False, True


@dataclass(frozen=True)
class Latent(_Rare):
    """`latent` for a position that has the excitations and their amplitudes' keys."""

    def __call__(self, y: Any, /, *constants: Any) -> Outputs:
        return Outputs({"value": in_precision_of(self._latent(constants[0], y)[0], y)})


@dataclass(frozen=True)
class FalsePull(_Rare):
    """The gradient that a sample owes to the part of its residual that lies in gaps.

    That part should stay as it is when the amplitude changes, but is scaled with the rest. Its
    energy grows either way and more for a low amplitude, which would push the spectrum up. The
    position has amplitudes' keys, and the mean of the excitations follows the frame.
    """

    def __call__(self, y: Any, /, *constants: Any) -> Outputs:
        frame, (mean, *fixed) = self._split(constants)
        at, pull = variable(y, *fixed), 0 * y
        for own, log in zip(self.structure, self._latent(frame, at)[1]):
            excess = (at.val[own.key] - mean[own.key]) ** 2 - Anchor.of(frame, own.key).share_left
            pull = pull - log.jac.adjoint_times(excess * (-2 * log.val).expm1())
        return Outputs({"gradient": in_precision_of(pull, y)})


@dataclass(frozen=True)
class Source(_Rare):
    """A sample of `FrameMetric` at the anchor `y`.

    After the frame come a sample of the usual metric, and white noise for the excitations.
    """

    def __call__(self, y: Any, /, *constants: Any) -> Outputs:
        frame, (usual, white, *fixed) = self._split(constants)
        at = variable(y, *fixed)
        source = shear(self.structure, frame, at).adjoint_times(usual)
        for own, change in zip(self.structure, relative_changes(self.structure, frame, at)):
            noise = Anchor.of(frame, own.key).information.sqrt() * white[own.key]
            source = source + change.adjoint_times(noise)
        return Outputs({"value": in_precision_of(source, y)})


@dataclass(frozen=True)
class FrameMetric(_InFrame):
    """The metric at the anchor, with the amplitudes' missing half of their information.

    Samples have its inverse as their covariance, and it is close to the KL's second derivative.
    """

    def __call__(self, y: Any, /, *constants: Any) -> Outputs:
        frame, fixed = self._split(constants)
        at = variable(y, *fixed, want_metric=True)
        result = self.op(at)
        metric = _sum([result.metric, identity(y.domain)])
        if self.structure:
            sheared = SandwichOperator.make(shear(self.structure, frame, at), metric)
            metric = _sum([sheared, *_information(self.structure, frame, at)])
        vector = complex_where(y, energy_outputs(result, y).fields["gradient"])
        return Outputs({}, {"metric": LinearMap(metric, vector, vector)})


@dataclass(frozen=True)
class AmplitudeMetric(_InFrame):
    """The metric of the amplitudes' keys, which are its position, without the excitations."""

    def __call__(self, y: Any, /, *constants: Any) -> Outputs:
        frame, fixed = self._split(constants)
        data = _sum(_information(self.structure, frame, variable(y, *fixed)))
        return Outputs({}, {"metric": LinearMap(2 * data + identity(y.domain), y, y)})


def _remainder(rest: Any, pull: MultiField, y: MultiField) -> Outputs:
    with wide_energies():
        value = sum_energy((rest.conjugate() * rest).real).astype(FLOAT64)
    # Alone, both may be pure rounding, against which no program can be checked.
    return Outputs({"value": value + 1, "gradient": in_precision_of(pull, y) + y})


@dataclass(frozen=True)
class Remainder(_InFrame):
    """How far the likelihood's transformation ``t`` is from linear, between the anchor and `y`.

    The remainder is ``D = t(x) − t(m) − L``, where ``L`` is linear in each product ``a · xi``.
    That product's own curvature is the coordinates' business: to straighten it would bias the
    spectrum. The value is ``‖D‖² + 1``, and ``Jᴴ D + y`` takes the gradient's place.
    """

    def __call__(self, y: Any, /, *constants: Any) -> Outputs:
        frame, (mean, *fixed) = self._split(constants)
        transformation, at = transformation_of(self.op)[1], variable(mean, *fixed)
        at_mean, x = transformation(at), self._latent(frame, MultiField.union([y, *fixed]))[0]
        step = (x.extract(y.domain) - mean).to_dict()
        for own, change in zip(self.structure, relative_changes(self.structure, frame, at)):
            anchor = Anchor.of(frame, own.key)
            # The Jacobian adds the amplitude's linear change by itself.
            step[own.key] = _ratio(own, anchor, x) * x[own.key] - mean[own.key] * (
                1 + change(y - mean)
            )
        linear = at_mean.jac(MultiField.from_dict(step))
        rest = transformation(x) - at_mean.val - linear
        pull = shear(self.structure, frame, at).adjoint_times(at_mean.jac.adjoint_times(rest))
        return _remainder(rest, pull, y)


@dataclass(frozen=True)
class AmplitudeRemainder(_InFrame):
    """The same for the amplitudes' keys, whose data are the logarithms of the amplitudes."""

    def _whitened(self, frame: MultiField, y: Any) -> Any:
        parts = []
        for own in self.structure:
            anchor = Anchor.of(frame, own.key)
            whitened = abs(_ratio(own, anchor, y)).log() * (2 * anchor.information).sqrt()
            parts.append(whitened.ducktape_left(own.key))
        return _joined(parts)

    def __call__(self, y: Any, /, *constants: Any) -> Outputs:
        frame, (mean, *fixed) = self._split(constants)
        at_mean = self._whitened(frame, variable(mean, *fixed))
        linear = at_mean.jac(y - mean)
        rest = self._whitened(frame, MultiField.union([y, *fixed])) - at_mean.val - linear
        return _remainder(rest, at_mean.jac.adjoint_times(rest), y)
