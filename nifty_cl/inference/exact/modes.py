"""Looking for further modes, which chains from one variational fit would never meet."""

import math
from typing import NamedTuple

import numpy as np

from ...arrays.any_array import AnyArray
from ...domains.domain import UnstructuredDomain
from ...domains.domain_tuple import DomainTuple
from ...fields.field import Field
from ...solvers import outcomes
from ...solvers.controllers import AbsDeltaEnergyController
from ...solvers.descent.bfgs import L_BFGS
from ...solvers.energy import Energy
from .mass import Mass
from .particles import Stream
from .target import Target, download
from .trajectories import ENERGY, Batch, Formulas

_FIRST_STEPS, _FURTHER_STEPS, _HISTORY = 60, 400, 5
# For each pair of descents: how far out the hyperparameters begin, or None to draw them.
_REACHES = (None, None, None, None, 2, 3.5, 5)
_PROBES, _PROBE_LENGTH = 4, 0.01
#: A mode that is this much behind another in both energy and cost is taken to have no weight.
MARGIN = 8.0
_LEAST_BARRIER, _UNFINISHED = 1.0, 3 * MARGIN
# In many dimensions a volume is too rough to make up for more energy than this.
_MOST_FOR_VOLUME = 30.0
_BETWEEN = (0.5, 0.25, 0.75, 0.1, 0.9)


class Mode(NamedTuple):
    """A minimum of the energy, in whitened coordinates and as a latent vector."""

    energy: float
    #: Minus the logarithm of its weight: the energy, less that of a rough volume. It is infinite
    #: if the descent has not converged.
    cost: float
    z: AnyArray
    x: AnyArray
    is_polished: bool


def _matters(mode: Mode, known: list[Mode], margin: float) -> bool:
    rise = mode.energy - min(own.energy for own in known)
    is_heavy = mode.cost < min(own.cost for own in known) + margin < math.inf
    return rise < margin or (is_heavy and rise < margin + _MOST_FOR_VOLUME)


class _Whitened(Energy):
    """The energy of whitened coordinates. It is infinite wherever the model fails."""

    def __init__(self, batch: Batch, position: Field) -> None:
        super().__init__(position)
        self._batch, (report,) = batch, batch.evaluate([position.val])
        self._gradient = Field._wrap(position.domain, batch.proposed[0].gradient.copy())
        self._value = float(report[ENERGY]) if np.isfinite(report).all() else math.inf

    def at(self, position: Field) -> "_Whitened":  # type: ignore[override]
        return _Whitened(self._batch, position)

    @property
    def value(self) -> float:
        return self._value

    @property
    def gradient(self) -> Field:
        return self._gradient


class Scout:
    """Evaluates and descends the energy."""

    def __init__(self, target: Target, mass: Mass, formulas: Formulas) -> None:
        self._target, self._mass = target, mass
        self._batch = Batch(target, mass, formulas, 1)
        self._domain = DomainTuple.make(UnstructuredDomain(target.packing.size))

    def _at(self, z: AnyArray) -> _Whitened:
        return _Whitened(self._batch, Field._wrap(self._domain, z.copy()))

    def near(self, z: AnyArray, offset: AnyArray, rise: float) -> AnyArray:
        """``z + offset``, or as much of the way as raises the energy by less than `rise`."""
        highest = self._at(z).value + rise
        for _ in range(30):
            if self._at(z + offset).value < highest:
                return z + offset
            offset = offset / 2
        return z

    def _descended(self, z: AnyArray, polish: bool = False) -> Mode:
        limits = (1e-4, 3, _FURTHER_STEPS) if polish else (0.01, 3, _FIRST_STEPS)
        controller = AbsDeltaEnergyController(*limits)
        with outcomes.collect(quiet=True) as ends, np.errstate(all="ignore"):
            found = L_BFGS(controller, max_history_length=_HISTORY)(self._at(z))[0]
        at = self._at(z := found.position.val)
        x = self._batch.proposed[0].x.copy()
        has_converged = not ends.count("iteration_limit") and math.isfinite(at.value)
        cost = at.value - self._log_volume(at) if has_converged else math.inf
        return Mode(at.value, cost, z, x, polish)

    def _log_volume(self, at: _Whitened) -> float:
        """From the change of the gradient, since a metric may be the same at all modes."""
        z, rng, squares = at.position.val, np.random.default_rng(0), np.zeros(at.position.size)
        with np.errstate(all="ignore"):
            for _ in range(_PROBES):
                step = self._target.upload(_PROBE_LENGTH * rng.choice([-1, 1], z.size))
                squares += download((self._at(z + step).gradient - at.gradient).val) ** 2
        volume = -np.log(squares / (_PROBES * _PROBE_LENGTH**2) + 1e-30).sum() / 4
        return float(volume) if np.isfinite(volume) else -math.inf

    def _are_apart(self, a: Mode, b: Mode) -> bool:
        lowest = max(a.energy, b.energy) + _LEAST_BARRIER
        return any(self._at(a.z + share * (b.z - a.z)).value > lowest for share in _BETWEEN)

    def _stranded(self, z: AnyArray, home: AnyArray) -> AnyArray | None:
        """`home`, but with those entries of `z` that would have to go uphill to get there.

        A pixel can rest in a mode of its own long before a descent has brought all others back.
        """
        way = home - z
        with np.errstate(all="ignore"):
            slopes = [download(self._at(z + share * way).gradient.val * way) for share in _BETWEEN]
        if not (is_uphill := np.max(slopes, 0) > 2 * _LEAST_BARRIER).any():
            return None
        return home - way * self._target.upload(is_uphill)

    def _is_new(self, mode: Mode, known: list[Mode], margin: float) -> bool:
        return _matters(mode, known, margin) and all(self._are_apart(mode, own) for own in known)

    def free_energy(self) -> float:
        """``−ln`` of the posterior's weight around the fit, by Laplace's method."""
        return self._at(0 * self._mass.arrays.centre).value - self._mass.log_determinant

    def modes(self, stream: Stream) -> list[Mode]:
        """The start's own mode, and then the others that matter, the best first.

        Descents begin at draws from the prior. Mirrored ones find the twin of a symmetric mode.
        """
        origin = self._target.upload(np.zeros(size := self._target.packing.size))
        own, others = self._descended(origin), list[Mode]()
        block = self._mass.block
        hyperparameters = block.chosen[len(self._mass.values["dense"]) - block.head :]
        for pair, reach in enumerate(_REACHES):
            draw = stream(pair).standard_normal(size)
            if reach is not None:
                draw[hyperparameters] *= reach / np.sqrt(np.mean(draw[hyperparameters] ** 2))
            for y in map(self._target.upload, (draw, -draw)):
                found = self._descended(self.near(origin, self._mass.whitened(y), math.inf))
                known = [own, *others]
                is_stopped = math.isinf(found.cost) and not _matters(found, known, _UNFINISHED)
                if is_stopped and (z := self._stranded(found.z, own.z)) is not None:
                    found = self._descended(z)
                if not self._is_new(found, known, _UNFINISHED):
                    continue
                # Unfinished descents in one curved valley seem to have a barrier between them too.
                own = own if own.is_polished else self._descended(own.z, True)
                if self._is_new(found := self._descended(found.z, True), [own, *others], MARGIN):
                    others = [m for m in (*others, found) if _matters(m, [found], MARGIN)]
        return [own, *sorted(others, key=lambda mode: (mode.cost, mode.energy))]
