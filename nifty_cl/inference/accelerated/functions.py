"""What is compiled in the coordinates. The frame is an input, so one program serves a whole run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...algebra.blocks import diagonal_of
from ...algebra.energy_sum import sum_energy, wide_energies
from ...algebra.keys import PartialExtractor
from ...algebra.linear_combinations import identity
from ...algebra.linearization import Linearization
from ...algebra.sandwich import SandwichOperator
from ...base.dtypes import FLOAT64
from ...energies.gaussian import GaussianEnergy
from ...fields.multi_field import MultiField
from ...objectives.energy import complex_where, energy_outputs, in_precision_of, variable
from ...objectives.function import LinearMap, ModelFunction, Outputs
from ..kl.geometric import transformation_of
from .coordinates import (
    Anchor,
    joined,
    latent,
    ratio_at,
    relative_changes,
    shear,
    sum_of,
    with_ratios,
)
from .structure import Structure


def _through(function: Callable[[Any], Any], x: Linearization) -> Linearization:
    """``function(x)``, with the Jacobian of `x` applied once however often it is used."""
    return function(x.trivial_jac()).prepend_jac(x.jac)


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
        metric = sum_of([result.metric, identity(y.domain)])
        if self.structure:
            sheared = SandwichOperator.make(shear(self.structure, frame, at), metric)
            metric = sum_of([sheared, *_information(self.structure, frame, at)])
        vector = complex_where(y, energy_outputs(result, y).fields["gradient"])
        return Outputs({}, {"metric": LinearMap(metric, vector, vector)})


@dataclass(frozen=True)
class AmplitudeMetric(_InFrame):
    """The metric of the amplitudes' keys, which are its position, without the excitations."""

    def __call__(self, y: Any, /, *constants: Any) -> Outputs:
        frame, fixed = self._split(constants)
        data = sum_of(_information(self.structure, frame, variable(y, *fixed)))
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
            step[own.key] = ratio_at(own, anchor, x) * x[own.key] - mean[own.key] * (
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
            whitened = abs(ratio_at(own, anchor, y)).log() * (2 * anchor.information).sqrt()
            parts.append(whitened.ducktape_left(own.key))
        return joined(parts)

    def __call__(self, y: Any, /, *constants: Any) -> Outputs:
        frame, (mean, *fixed) = self._split(constants)
        at_mean = self._whitened(frame, variable(mean, *fixed))
        linear = at_mean.jac(y - mean)
        rest = self._whitened(frame, MultiField.union([y, *fixed])) - at_mean.val - linear
        return _remainder(rest, at_mean.jac.adjoint_times(rest), y)
