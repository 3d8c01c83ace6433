"""Trajectories of microcanonical dynamics (Robnik, Cohn-Gordon and Seljak, arXiv:2503.01707).

A particle moves at constant speed through the whitened coordinates ``z``, and the gradient only
turns it. The integrator has two gradients per step (McLachlan 1995). Lengths are in units of a
posterior standard deviation. At the inverse temperature ``β``, the energy is
``β U + (1 − β) |z|²/2``.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arrays.any_array import AnyArray
from ...arrays.indexing import IndexMap, gather
from ...arrays.primitives import wide_dot
from ...base.dtypes import FLOAT64
from ...base.threads import stop_if_cancelled
from ...compiler.fused import InRow, Work, fused
from ...compiler.program import Operand, Rows, rows_of
from .mass import Arrays, Block, Mass
from .target import Target, download

_OUTER_KICK = 0.1931833275037836
# The dynamics fail in one dimension. So a direction gets further entries, on which nothing depends.
_FEWEST_DIMENSIONS = 16

#: The columns of a report. The watched entries follow, and then the heads of z and its gradient.
KINETIC, ENERGY, SQUARE, WATCHED = range(4)


def dimensions(target: Target) -> int:
    """The length of the white noise that gives a trajectory its first direction."""
    return max(target.packing.size, _FEWEST_DIMENSIONS)


def _numbers(vector: AnyArray) -> list[AnyArray]:
    return [vector[k : k + 1].reshape(()) for k in range(vector.size)]


class Formulas:
    """What happens between two gradients. `controls` are the step and ``β``."""

    def __init__(self, block: Block, watched: IndexMap, dimensions: int) -> None:
        self._block, self._watched, self._dimensions = block, watched, dimensions
        self.report_size = WATCHED + watched.count + 2 * block.head

    def _kick(
        self, z: AnyArray, u: AnyArray, gradient: AnyArray, controls: AnyArray, share: AnyArray
    ) -> tuple[AnyArray, AnyArray]:
        """The turned direction, and the change of the kinetic energy."""
        (step, beta), count = _numbers(controls), self._dimensions
        force = beta.astype(z.dtype) * gradient + (1 - beta).astype(z.dtype) * z
        square, along = wide_dot(force, force), wide_dot(force, u)
        # Such a trajectory is rejected, but the model must still get finite input.
        is_finite = np.isfinite(square)
        length = np.sqrt(np.where(is_finite, square, 0) + 1e-60)
        cosine = np.where(is_finite, -along / length, 0)
        angle = share * step * (math.sqrt(count) / (count - 1)) * length
        lost = -np.expm1(-angle)
        shrinking = np.maximum((cosine - 1) * lost * (1 - lost / 2), 1e-15 - 1)
        of_force = lost * (1 - lost / 2 * (1 - cosine)) / ((1 + shrinking) * length)
        of_u = (1 - lost) / (1 + shrinking)
        turned = of_u.astype(z.dtype) * u - of_force.astype(z.dtype) * force
        kinetic = (count - 1) * (angle + np.log1p(shrinking))
        return np.where(is_finite, turned, u), np.where(is_finite, kinetic, math.inf).reshape(1)

    def _drift(self, z: AnyArray, u: AnyArray, controls: AnyArray, mass: Arrays) -> list[AnyArray]:
        z = z + (_numbers(controls)[0] * (math.sqrt(self._dimensions) / 2)).astype(z.dtype) * u
        return [mass.position(self._block, z), z, u]

    def begin(
        self, z: AnyArray, gradient: AnyArray, noise: AnyArray, controls: AnyArray, *mass: AnyArray
    ) -> list[AnyArray]:
        u = noise[: z.size] * (1 / np.sqrt(wide_dot(noise, noise))).astype(z.dtype)
        u, kinetic = self._kick(z, u, gradient, controls, _OUTER_KICK)  # type: ignore[arg-type]
        return [*self._drift(z, u, controls, Arrays(*mass)), kinetic]

    def go_on(self, z: AnyArray, u: AnyArray, kinetic: AnyArray, *rest: AnyArray) -> list[AnyArray]:
        (slope, controls, share), mass = rest[:3], Arrays(*rest[3:])
        u, gain = self._kick(z, u, mass.pulled_back(self._block, slope), controls, *_numbers(share))
        return [*self._drift(z, u, controls, mass), kinetic + gain]

    def end(self, z: AnyArray, u: AnyArray, kinetic: AnyArray, *rest: AnyArray) -> list[AnyArray]:
        (slope, controls, value, x), mass, block = rest[:4], Arrays(*rest[4:]), self._block
        gradient = mass.pulled_back(block, slope)
        gain = self._kick(z, u, gradient, controls, _OUTER_KICK)[1]  # type: ignore[arg-type]
        heads = (block.project(own, mass.basis)[-block.head :] for own in (z, gradient))
        parts = (
            kinetic + gain,
            value,
            wide_dot(z, z).reshape(1),
            gather(x, self._watched, 0),
            *heads,
        )
        return [gradient, np.concatenate([part.astype(float, copy=False) for part in parts])]


class Point(NamedTuple):
    """Whitened coordinates with their gradient, and the latent position."""

    z: AnyArray
    gradient: AnyArray
    x: AnyArray


class Batch:
    """Buffers and bound programs for `count` particles, which one launch serves together.

    Trajectories start from the points `current`, and end at the points `proposed`.
    """

    def __init__(self, target: Target, mass: Mass, formulas: Formulas, count: int) -> None:
        self._target, self._mass, self._formulas, packing = target, mass, formulas, target.packing

        def rows(size: int = packing.size, dtype: np.dtype = packing.dtype) -> Operand:
            made = Rows(count, size, dtype, packing.backend)
            made.block[...] = 0
            return made if count > 1 else made.vectors[0]

        self._z, self._gradient, self._new_gradient, self._slope = rows(), rows(), rows(), rows()
        self._y, self._x, self._noise = rows(), rows(), rows(dimensions(target))
        # Half steps go back and forth between these, so that none writes what it reads.
        self._odd, self._even = ([rows(), rows(), rows(1, FLOAT64)] for _ in range(2))
        self._value, self._report = rows(1, FLOAT64), rows(formulas.report_size, FLOAT64)
        self._controls = target.upload(np.zeros(2), FLOAT64)
        for y, noise in zip(rows_of(self._y), rows_of(self._noise)):
            y[...], noise[...] = mass.arrays.centre, 1
        self.current = [*zip(rows_of(self._z), rows_of(self._gradient))]
        ends = map(rows_of, (self._even[0], self._new_gradient, self._x))
        self.proposed = [*map(Point, *ends)]
        self._bind()

    def _bind(self) -> None:
        target, formulas, mass = self._target, self._formulas, self._mass.arrays
        y, odd, even, controls = self._y, self._odd, self._even, self._controls
        inputs = [y, *target.constants]
        energy = target.energy.bind(inputs, {"value": self._value, "gradient": self._slope})
        slope = target.slope.bind(inputs, {"gradient": self._slope})
        latent = target.latent.bind(inputs, {"value": self._x})

        def begin(state: list[Operand]) -> Work:
            given = [self._z, self._gradient, self._noise, controls, *mass]
            return fused(formulas.begin, given, [y, *state])

        def go_on(old: list[Operand], new: list[Operand], share: float) -> list[Work]:
            given = [*old, self._slope, controls, target.upload(np.array([share]), FLOAT64), *mass]
            return [slope, fused(formulas.go_on, given, [y, *new])]

        given = [*even, self._slope, controls, self._value, self._x, *mass]
        end = fused(formulas.end, given, [self._new_gradient, self._report])
        inner = go_on(odd, even, 1 - 2 * _OUTER_KICK)
        self._first_step = InRow([begin(odd), *inner])
        self._next_step = InRow([*go_on(even, odd, 2 * _OUTER_KICK), *inner])
        self._end = InRow([energy, latent, end])
        self._evaluation = InRow([begin(even), self._end])

    def _reports(self) -> list[np.ndarray]:
        if isinstance(self._report, Rows):
            table = download(self._report.block).reshape(len(self.current), -1)
            return [*table[:, : self._formulas.report_size]]
        return [download(self._report)]

    def evaluate(self, points: Sequence[AnyArray]) -> list[np.ndarray]:
        """Go to these whitened `points`, propose to stay there, and report on that."""
        for (z, gradient), point in zip(self.current, points, strict=True):
            z[...], gradient[...] = point, 0
        self._controls[...] = self._target.upload(np.array([0, 1]), FLOAT64)
        with np.errstate(all="ignore"):
            self._evaluation()
        return self._reports()

    def propose(
        self, noises: Sequence[np.ndarray], step: float, steps: int, beta: float
    ) -> list[np.ndarray]:
        """Follow one trajectory for each particle, and report on its end."""
        for row, noise in zip(rows_of(self._noise), noises, strict=True):
            row[...] = self._target.upload(noise)
        self._controls[...] = self._target.upload(np.array([step, beta]), FLOAT64)
        with np.errstate(all="ignore"):
            self._first_step()
            for _ in range(steps - 1):
                stop_if_cancelled()
                self._next_step()
            self._end()
        return self._reports()

    def accept(self, k: int) -> None:
        """Move particle `k` to its proposal."""
        for old, new in zip(self.current[k], self.proposed[k]):
            old[...] = new
