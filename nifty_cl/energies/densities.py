"""The probability of the data, with the constants that the energies leave out."""

import math
from typing import Any

import numpy as np

from ..algebra.constants import Adder, field_or_number
from ..algebra.operator import Operator
from ..algebra.sandwich import SandwichOperator
from ..algebra.types import AnyDomain
from ..base.checks import check_type, describe
from ..base.dtypes import iscomplextype
from ..domains.domain import UnstructuredDomain
from ..domains.domain_tuple import DomainTuple
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..fields.multi_field import AnyField, MultiField, arrays_of, from_arrays
from .counts import BernoulliEnergy, CategoricalEnergy, PoissonianEnergy
from .determinant import Block, determinant
from .gaussian import GaussianEnergy
from .heavy_tails import InverseGammaEnergy, StudentTEnergy
from .measurements import Measurement
from .noise import listed_dtypes
from .probes import (
    UnknownDensity,
    backend_of,
    copying_freely,
    field_of,
    flat,
    host_arrays,
    own_rng,
    pieces,
    shapes_of,
)
from .terms import Term, split, terms_of
from .variable_covariance import VariableCovarianceGaussianEnergy
from .whitening import data_gains

__all__ = ["Density", "UnknownDensity", "densities_of", "log_normalization", "terms_of"]

_LOG_2PI = math.log(2 * math.pi)


class Density:
    """The distribution of one term's data. Vectors are on the host, with one entry per datum."""

    #: ``ln p(data | x) + term(x)``.
    constant: float
    #: The domain of `pointwise`.
    domain: AnyDomain

    def __init__(self, term: Term, position: AnyField) -> None:
        self.term = term
        self._energy: Any = term.energy
        #: Which entries of the data count.
        self.present: np.ndarray | bool = True
        self._prepare(position)

    def _prepare(self, position: AnyField) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _prepare")

    def _log_densities(self, x: Any) -> np.ndarray:
        """`pointwise` as a vector, at the input `x` of the energy."""
        raise NotImplementedError(f"{type(self).__name__} must define _log_densities")

    def pointwise(self, position: AnyField) -> AnyField:
        """ln p of each datum, given `position` and all other data; 0 for a missing one."""
        with copying_freely():
            values = self._log_densities(self.term.model.force(position))
        return field_of(self.domain, pieces(self.domain, values))

    def _log_jacobians(self, position: AnyField, key: str | None = None) -> np.ndarray | float:
        """ln |∂ residual / ∂ datum|, of one part if it is complex. Masked data become absent."""
        if not self._energy._input_is_residual:
            return 0.0
        model = self.term.model if key is None else self.term.model[key]
        gains = data_gains(model, model.force(position))
        self.present = gains > 0
        return np.log(np.where(self.present, gains, 1))

    def observed(self) -> AnyField | None:
        """The data as `draw_data` gives them, with NaN for missing ones; None if not known."""
        if (data := self._data()) is None:
            return None
        domain = data.domain
        if np.all(self.present):
            return data.at(-1, check_fail=False)
        present = pieces(domain, np.asarray(self.present))
        return field_of(
            domain, [np.where(p, d, np.nan) for p, d in zip(present, host_arrays(data))]
        )

    def _data(self) -> AnyField | None:
        domain = self._energy.data_domain
        if self._energy._input_is_residual:  # Mock data are the input plus noise.
            return field_of(domain, [np.zeros(shape) for shape in shapes_of(domain)])
        if isinstance(self._energy, GaussianEnergy):
            return self._energy._data
        return getattr(self._energy, "_first_parameter", None)


class _Gaussian(Density):
    def _prepare(self, position: AnyField) -> None:
        energy = self._energy
        self.domain = energy.domain
        if self.term.factor < 0:
            raise UnknownDensity(f"it is scaled by {self.term.factor}. Use a positive factor")
        misfit = energy._misfit(self.term.model.force(position))
        # A sandwich's dtype is that of its cheese, which may be complex for real data.
        stated = None if isinstance(energy._weight, SandwichOperator) else energy._sampling_dtype
        self._blocks = [
            Block(a.shape, a.dtype.kind == "c" or (own is not None and iscomplextype(own)))
            for a, own in zip(arrays_of(misfit), listed_dtypes(stated, self.domain))
        ]
        self._backend = backend_of(misfit)
        parts = np.concatenate([np.full(b.shape, 1 + b.is_complex).ravel() for b in self._blocks])
        self._starts = np.cumsum(parts) - parts
        log_jacobians = self._log_jacobians(position)
        self._mask = np.repeat(np.broadcast_to(self.present, parts.shape), parts)
        # In this unit the weights fit float64, whatever the units of the data.
        bits = (energy._sigmas.low + energy._sigmas.high) / 2
        self._unit = 2.0 ** round(bits) if abs(bits) < 1000 else 1.0
        log_determinant, self._diagonal = determinant(self._weighted, self._blocks)
        counted = np.add.reduceat(self._diagonal > 0, self._starts, dtype=int)
        self.present = counted > 0
        self._constants = counted * (log_jacobians - math.log(self._unit) - _LOG_2PI / 2)
        self.constant = float(self._constants.sum()) + log_determinant / 2

    def _vector(self, x: AnyField) -> np.ndarray:
        return np.concatenate([b.vector(a) for b, a in zip(self._blocks, host_arrays(x))])

    def _weighted(self, vector: np.ndarray) -> np.ndarray:
        """The inverse covariance times a real vector, both in `_unit`."""
        ends = np.cumsum([block.size for block in self._blocks])
        spans = np.split(vector * self._mask * self._unit, ends[:-1])
        x = field_of(self.domain, [*map(Block.array, self._blocks, spans)], self._backend)
        return self._vector(self._energy._weight(x)) * self._unit * self.term.factor * self._mask

    def _log_densities(self, x: Any) -> np.ndarray:
        pulls = self._weighted(self._vector(self._energy._misfit(x)) / self._unit)
        weights = np.where(self._diagonal > 0, self._diagonal, 1)
        halves = (np.log(weights) - (pulls / np.sqrt(weights)) ** 2) / 2
        return self._constants + np.add.reduceat(halves, self._starts)


class _VariableCovariance(Density):
    def _prepare(self, position: AnyField) -> None:
        energy = self._energy
        self.domain = energy.data_domain
        log_jacobians = self._log_jacobians(position, energy._residual_key)
        if not np.all(self.present):
            raise UnknownDensity(
                "some of its residuals are multiplied by zero, but their variances still count."
                " Drop such pixels with a MaskOperator"
            )
        self._constants = energy._half_parts * (2 * log_jacobians - _LOG_2PI)
        self.constant = float(self._constants.sum())

    def _log_densities(self, x: Any) -> np.ndarray:
        residual, weight = map(flat, self._energy._split(x))
        whitened = np.sqrt(weight) * abs(residual)
        return self._constants + self._energy._half_parts * np.log(weight) - whitened**2 / 2


def _pixel_constants(energy: Any) -> np.ndarray | float:
    from scipy import special

    given = map(field_or_number, energy._parameters)
    parameters = [flat(p) if isinstance(p, AnyField) else p for p in given]
    if isinstance(energy, PoissonianEnergy):
        return -special.gammaln(parameters[0] + 1)
    if isinstance(energy, StudentTEnergy):
        return -special.betaln(parameters[0] / 2, 0.5) - np.log(parameters[0]) / 2
    if isinstance(energy, InverseGammaEnergy):
        beta, shape = parameters
        return special.xlogy(shape - 1, beta) - special.gammaln(shape)
    return 0.0


class _Pixelwise(Density):
    def _prepare(self, position: AnyField) -> None:
        energy = self._energy
        self.domain = energy.domain
        constants = _pixel_constants(energy)
        if not np.isfinite(constants).all():  # Only the gamma distribution can fail so.
            raise UnknownDensity(
                "beta must be positive to have a finite density, got 0."
                " Drop such pixels with a MaskOperator"
            )
        constants = constants + self._log_jacobians(position)
        self._constants = np.where(self.present, constants, np.zeros(self.domain.size))
        self.constant = float(self._constants.sum())

    def _log_densities(self, x: Any) -> np.ndarray:
        return self._constants - flat(self._energy._evaluated(self._energy._energy, x))


class _Categorical(_Pixelwise):
    def pointwise(self, position: AnyField) -> AnyField:
        """One choice is one datum."""
        domain = self._energy.domain
        axis = self._energy._axis % len(domain.shape)
        spaces = []
        for space, axes in zip(domain, domain.axes):
            if axis not in axes:
                spaces.append(space)
            elif len(axes) > 1:
                spaces.append(UnstructuredDomain([domain.shape[i] for i in axes if i != axis]))
        values = host_arrays(super().pointwise(position))[0].sum(axis)
        return field_of(DomainTuple.make(spaces), [values])


class _Measured(Density):
    def _prepare(self, position: AnyField) -> None:
        self._energy = self._energy.scaled_by(self.term.factor)
        self.domain, self.present = self._energy.data_domain, self._energy.present.ravel()
        self._constants = np.broadcast_to(self._energy.constants(), np.sum(self.present))
        self.constant = float(self._constants.sum())

    def _log_densities(self, x: Any) -> np.ndarray:
        values = np.zeros(self.domain.size)
        values[self.present] = self._constants - self._energy.energies(*host_arrays(x))
        return values

    def _data(self) -> AnyField | None:
        return self._energy.observed


class _Own(Density):
    """A likelihood that defines `log_density`."""

    def _prepare(self, position: AnyField) -> None:
        x = self.term.model.force(position)
        self.domain = self._checked(x).domain
        key = getattr(self._energy, "_residual_key", None)
        self._jacobians: np.ndarray | float = 0.0
        if getattr(self._energy, "_input_is_residual", False):
            residual = x if key is None else x[key]
            if residual.domain is not self.domain:
                raise ValueError(
                    f"log_density of {self.term.label} must return a field on {residual.domain},"
                    f" got one on {self.domain}"
                )
            parts = [np.full(a.size, 1 + (a.dtype.kind == "c")) for a in arrays_of(residual)]
            self._jacobians = np.concatenate(parts) * self._log_jacobians(position, key)
        (first, slack), (second, more) = self._offset(x), self._offset_nearby(position)
        if not abs(first - second) <= slack + more:
            raise ValueError(
                f"log_density of {self.term.label} must add up to a finite constant minus the"
                f" energy, got the constants {first} and {second} at two positions"
            )
        masked = flat(self._checked(x))[~np.broadcast_to(self.present, self.domain.size)]
        self.constant = first + float(np.sum(self._jacobians) - masked.sum())

    def _checked(self, x: AnyField) -> AnyField:
        values = self._energy.log_density(x)
        if not isinstance(values, AnyField) or any(a.dtype.kind == "c" for a in arrays_of(values)):
            raise TypeError(
                f"log_density of {self.term.label} must return a real field, got {describe(values)}"
            )
        return values

    def _offset(self, x: AnyField) -> tuple[float, float]:
        """The sum of the densities and the energy, and how much of it may be rounding."""
        values, energy = self._checked(x), self._energy(x)
        arrays = [*arrays_of(x), *arrays_of(values), energy.val]
        eps = max(np.finfo(a.dtype).eps for a in arrays if a.dtype.kind in "fc")
        logs, number = flat(values), flat(energy)[0].real
        size = abs(logs).sum() + abs(number) + logs.size
        return float(logs.sum() + number), float(max(1e-11, 30 * eps) * size)

    def _offset_nearby(self, position: AnyField) -> tuple[float, float]:
        """`_offset` at another position, as far away as the energy stays finite."""
        position, rng = floating(position.extract(self.term.model.domain)), own_rng()
        for step in (0.5, 0.05, 5e-3, 5e-4):
            shifts = [step * rng.uniform(0.5, 1, shape) for shape in shapes_of(position.domain)]
            shift = arrays_of(field_of(position.domain, shifts, backend_of(position)))
            moved = [a + b.astype(a.dtype) for a, b in zip(arrays_of(position), shift)]
            with np.errstate(all="ignore"):
                found = self._offset(self.term.model(from_arrays(position.domain, moved)))
            if math.isfinite(found[0]):
                break
        return found

    def _log_densities(self, x: Any) -> np.ndarray:
        return np.where(self.present, flat(self._checked(x)) + self._jacobians, 0)

    def _data(self) -> AnyField | None:
        if isinstance(self._energy, tuple(_KINDS)):
            return super()._data()
        misfit = getattr(self._energy, "_data_residual", None)
        data = misfit._given_term if type(misfit) is Adder and misfit._negative else None
        return data if isinstance(data, AnyField) else None


_KINDS: dict[type, type[Density]] = {
    **dict.fromkeys(
        [PoissonianEnergy, BernoulliEnergy, StudentTEnergy, InverseGammaEnergy], _Pixelwise
    ),
    Measurement: _Measured,
    CategoricalEnergy: _Categorical,
    GaussianEnergy: _Gaussian,
    VariableCovarianceGaussianEnergy: _VariableCovariance,
}
# The methods that decide the value of a built-in likelihood.
_FORMULAS = "apply", "__call__", "_energy", "_evaluated", "_misfit", "_split"


def _kind_of(term: Term) -> type[Density]:
    energy = term.energy
    base = next((kind for kind in _KINDS if isinstance(energy, kind)), None)
    if callable(getattr(energy, "log_density", None)):
        found: type[Density] = _Own
    elif base is None:
        raise UnknownDensity("it is none of the built-in distributions. Use one of those")
    else:
        found = _KINDS[base]
        for name in _FORMULAS:
            if name in vars(energy) or getattr(type(energy), name, 0) is not getattr(base, name, 0):
                raise UnknownDensity(f"it overrides {name} of {base.__name__}. Use that class")
    is_kept = found is _Measured and energy.scaled_by(term.factor)  # type: ignore[attr-defined]
    if term.factor != 1 and found is not _Gaussian and not is_kept:
        raise UnknownDensity(
            f"it is scaled by {term.factor}, which leaves only a GaussianEnergy a distribution of"
            " the data. Leave out the factor"
        )
    return found


def densities_of(likelihood: Operator, position: AnyField) -> list[Density]:
    """The distribution of each term's data. Probes run at `position`, and on its device."""
    check_type("position", position, (Field, MultiField))
    densities = []
    for term in split(likelihood):
        try:
            with copying_freely():
                densities.append(_kind_of(term)(term, position))
        except UnknownDensity as reason:
            raise UnknownDensity(
                f"the constants of {term.label} are unknown: {reason}, or give a likelihood class"
                " of your own the method log_density(x), which returns ln p of each datum"
            ) from None
    return densities


def log_normalization(likelihood: Operator, position: AnyField) -> float:
    """The constant ``c`` in ``ln p(data | x) = c − likelihood(x)``.

    `position` is any input at which the likelihood is finite. If a term's constants are unknown,
    the ValueError `UnknownDensity` names it.
    """
    return math.fsum(density.constant for density in densities_of(likelihood, position))
