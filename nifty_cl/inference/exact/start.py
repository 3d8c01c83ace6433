"""From a likelihood and perhaps a variational result to the places where chains begin."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from ...algebra.linearization import Linearization
from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...arrays.indexing import IndexMap
from ...base import random
from ...base.log import logger
from ...fields.multi_field import MultiField
from ...fields.packing import Packing
from ...objectives.user_code import guarded
from ...solvers import outcomes
from ..accelerated.descent import FEW_ENTRIES
from ..accelerated.frame import Frame
from ..accelerated.iteration import Iteration, Task, usable_structure
from ..accelerated.systems import System
from ..kl.sampling import noise_of
from .first_mass import first_mass
from .mass import Mass
from .modes import MARGIN, Mode, Scout
from .noise_levels import with_noise_levels
from .particles import streams
from .target import Target, download
from .trajectories import Formulas, dimensions

_PAIRS, _FEWEST_ITERATIONS, _MOST_ITERATIONS = 2, 3, 10
_WATCHED_PER_KEY = 12

#: Where a position comes from: random numbers, the user, or a variational fit.
Kind = Literal["drawn", "given", "fitted"]


class Geometry(NamedTuple):
    """All that trajectories need. `watched` are the latent entries whose mixing is checked."""

    target: Target
    mass: Mass
    watched: np.ndarray
    #: For each further mode: an entry that tells it apart, its value, and what counts as near.
    landmarks: np.ndarray = np.zeros((0, 3))

    def formulas(self) -> Formulas:
        watched = IndexMap(self.watched, self.target.packing.size)
        return Formulas(self.mass.block, watched, dimensions(self.target))


def _has_metric(likelihood: Operator, position: MultiField) -> bool:
    """Whether it has a metric from which samples can be drawn."""
    try:
        if (metric := guarded(likelihood, Linearization.make_var(position, True)).metric) is None:
            return False
        with random.PrivateContext(0):
            guarded(noise_of, metric, Packing.of(position))
    except RuntimeError as reason:  # Its value and its gradient have been checked.
        logger.info(f"The chains tune themselves without the likelihood's metric: {reason}")
        return False
    return True


def _fitted(likelihood: Operator, position: MultiField, is_new: bool, comm: Any) -> MultiField:
    """A quick fit by MGVI. It only has to come near, since the chains tune themselves."""
    keys = frozenset(position.keys())
    task = Task(likelihood, _PAIRS, keys, keys, None, None, None, comm)
    with outcomes.collect(quiet=True), np.errstate(all="ignore"):
        for index in range(_MOST_ITERATIONS):
            iteration = Iteration(task, position, keys if is_new and not index else ())
            before = iteration.energy.value
            iteration.minimise()
            if not math.isfinite(after := iteration.energy.value):
                break
            position = iteration.samples.mean
            del iteration
            # New samples alone let the mean gain about this much.
            if index + 1 >= _FEWEST_ITERATIONS and before - after < 10 + 0.01 * position.size:
                break
    return position


def _watched(target: Target, mass: Mass) -> np.ndarray:
    """Small keys in full. Of others, the entries that the data know best, and some at random."""
    entries, rng = list[int](), np.random.default_rng(0)
    for span in target.entries().values():
        if len(span) <= FEW_ENTRIES:
            entries += span
        else:
            best = np.argsort(mass.values["scale"][span], kind="stable")[: _WATCHED_PER_KEY // 2]
            entries += [*(span.start + best), *rng.choice(span, _WATCHED_PER_KEY // 2, False)]
    return np.unique(entries)


def _geometry(likelihood: Operator, anchor: MultiField, has_metric: bool) -> Geometry:
    keys, system = frozenset(anchor.keys()), None
    if has_metric:
        structure = usable_structure(likelihood, anchor, keys)
        frame = Frame(likelihood, structure, anchor, keys, seed := random.spawn_sseq(1)[0])
        arrays = with_noise_levels(system := System(frame, keys), seed)
        target = Target(likelihood, frame.structure, anchor, arrays)
    else:
        target = Target(likelihood, (), anchor, MultiField.from_dict({}))
    mass = first_mass(target, system)
    return Geometry(target, mass, _watched(target, mass))


class _Survey(NamedTuple):
    geometry: Geometry
    scout: Scout
    modes: list[Mode]


def _surveyed(
    likelihood: Operator,
    position: MultiField,
    kind: Kind,
    has_metric: bool,
    seed: np.random.SeedSequence,
    comm: Any,
) -> _Survey:
    if has_metric and kind != "fitted":
        position = _fitted(likelihood, position, kind == "drawn", comm)
    geometry = _geometry(likelihood, position, has_metric)
    scout = Scout(geometry.target, geometry.mass, geometry.formulas())
    return _Survey(geometry, scout, scout.modes(streams(seed, 1)))


def _landmarks(modes: list[Mode]) -> np.ndarray:
    rows, least = [], min(mode.cost for mode in modes)
    for mode in modes[1:]:
        gaps, x = abs(download(mode.x - modes[0].x)), download(mode.x)
        # Chains may rightly leave a light mode for good.
        reach = (
            gaps.max() / 4
            if mode.cost < least + MARGIN / 2 and math.isfinite(modes[0].cost)
            else math.inf
        )
        rows.append([entry := gaps.argmax(), x[entry], reach])
    return np.reshape(rows, (-1, 3))


def start_at(
    likelihood: Operator,
    position: MultiField,
    kind: Kind,
    chains: range,
    seed: np.random.SeedSequence,
    comm: Any,
) -> tuple[Geometry, list[AnyArray]]:
    """The geometry, which all ranks find alike, and a whitened point for each of `chains`."""
    stream = streams(seed, 0)
    with random.PrivateContext(stream(0).bit_generator.seed_seq):
        has_metric = _has_metric(likelihood, position)
        found = _surveyed(likelihood, position, kind, has_metric, seed, comm)
        best = min(found.modes, key=lambda mode: mode.energy)
        elsewhere = found.geometry.target.packing.unpack(best.x)
        if not has_metric:
            found = _surveyed(likelihood, elsewhere, "fitted", False, seed, comm)
        elif kind == "drawn" and best.energy < found.modes[0].energy - MARGIN:
            # A deeper minimum may be the neck of a funnel, which has no weight.
            other = _surveyed(likelihood, elsewhere, "given", True, seed, comm)
            found = min(found, other, key=lambda own: own.scout.free_energy())
    geometry, scout, modes = found
    size, points = geometry.target.packing.size, []
    # The fit's mean is a better centre than a minimum, which may lie in the neck of a funnel.
    centres = [0 * modes[0].z, *(mode.z for mode in modes[1:])]
    for chain in chains:
        offset = geometry.target.upload(stream(1, chain).standard_normal(size))
        points.append(scout.near(centres[chain % len(centres)], offset, size + 5))
    landmarks = _landmarks(modes)
    watched = np.union1d(geometry.watched, landmarks[:, 0].astype(int))
    return geometry._replace(watched=watched, landmarks=landmarks), points
