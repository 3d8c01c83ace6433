"""Coordinates in which the excitations do not depend on an inferred noise level either.

Such a level multiplies the data's weights ``c`` by a factor ``t``. In the formula of
`accelerated.coordinates`, ``s`` then becomes ``s √t``, and the first term gains another ``√t``.
Here ``ln t`` is linear in the latent keys. The spread is scaled around ``m``, so ``m`` must follow
the model's other parameters too, such as the amplitude of a sinusoid that the field could mimic.
"""

import functools
import operator
from typing import Any

import numpy as np

from ...algebra.constants import value_of
from ...algebra.structural import ContractionOperator
from ...fields.field import Field
from ...fields.multi_field import MultiField
from ...objectives.user_code import guarded
from ...solvers import outcomes
from ...solvers.linear.solve import from_zero, solve
from ..accelerated.coordinates import Anchor
from ..accelerated.descent import FEW_ENTRIES
from ..accelerated.frame import Frame
from ..accelerated.solving import ErrorController
from ..accelerated.structure import Structure
from ..accelerated.systems import System

_MOST_FOLLOWED, _SHIFT, _TOLERANCE = 16, 0.1, 0.01


def moved_anchors(structure: Structure, frame: MultiField, y: Any) -> dict[str, tuple[Any, Any]]:
    """``m`` and ``√t`` at `y` for each of the excitations, if the frame knows of a noise level."""
    keys = value_of(y).domain if structure else ()
    offsets = {key: y[key] - frame[f"origin {key}"] for key in keys if f"origin {key}" in frame}

    def along(name: str, key: str) -> Any:
        return (offsets[key] * frame[f"{name} {key}"]).sum()

    if not (logs := [along("slope", key) for key in offsets if f"slope {key}" in frame]):
        return {}
    root, moved = (0.5 * functools.reduce(operator.add, logs)).exp(), {}
    for own in structure:
        everywhere = ContractionOperator(own.amplitude.target, None).adjoint
        mean = Anchor.of(frame, own.key).mean
        for k in range(_MOST_FOLLOWED):
            for key in (key for key in offsets if f"unit {k} {key}" in frame):
                mean = everywhere(along(f"unit {k}", key)) * frame[f"response {k} {own.key}"] + mean
        moved[own.key] = mean, everywhere(root)
    return moved


def _like(field: Field, values: np.ndarray) -> Field:
    own = Field.from_raw(field.domain, values.reshape(field.shape).astype(field.dtype))
    return own.at(field.backend, check_fail=False)


def _with(field: MultiField, key: str, part: Field) -> MultiField:
    return MultiField.from_dict(field.to_dict() | {key: part})


def _weight(frame: Frame, like: Frame) -> np.float64:
    """The data's weight on the excitations, each counted by how far the data of `like` fix it."""
    pairs = ((frame.weights[own.key], like.weights[own.key]) for own in like.structure)
    return np.sum([float((new / (1 + old)).sum()) for new, old in pairs])


def _slope(
    frame: Frame, key: str, units: list[Field], seed: np.random.SeedSequence
) -> Field | None:
    """That of ``ln t``, if the key changes the data's weights but no misfit."""
    mean, misfit = frame.mean, getattr(frame.likelihood, "_res", None)
    places = [_with(mean, key, mean[key] + _SHIFT * unit) for unit in units]
    if misfit is None:
        return None
    if any((guarded(misfit.force, x) - guarded(misfit.force, mean)).norm() for x in places):
        return None
    frames = (Frame(frame.likelihood, frame.structure, x, mean.keys(), seed) for x in places)
    with np.errstate(all="ignore"):
        slopes = np.log([_weight(own, frame) / _weight(frame, frame) for own in frames]) / _SHIFT
    return _like(mean[key], slopes) if np.isfinite(slopes).all() and slopes.any() else None


def with_noise_levels(system: System, seed: np.random.SeedSequence) -> MultiField:
    """The arrays of the system's frame, and those that `moved_anchors` reads."""
    frame, mean = system.frame, system.mean
    excitations = [own.key for own in frame.structure]
    units = {
        key: [_like(field, row) for row in np.eye(field.size)]
        for key, field in mean.items()
        if key not in (*frame.scaling_keys, *excitations) and field.dtype.kind == "f"
        if excitations and 0 < field.size <= FEW_ENTRIES
    }
    slopes = {key: _slope(frame, key, own, seed) for key, own in units.items()}
    entries = {f"slope {key}": slope for key, slope in slopes.items() if slope is not None}
    if not entries:
        return frame.arrays
    entries |= {f"origin {key}": mean[key] for key in units}
    others = [(key, unit) for key, own in units.items() if slopes[key] is None for unit in own]
    inner = System(frame, excitations) if others else system
    for k, (key, unit) in enumerate(others[:_MOST_FOLLOWED]):
        pull = system.metric(_with(0 * mean, key, -unit)).extract_by_keys(excitations)
        with outcomes.collect(quiet=True):
            problem, controller = from_zero(inner.metric, pull), ErrorController(_TOLERANCE)
            response: Any = solve(problem, controller, inner.inverse((), None)).x
        entries[f"unit {k} {key}"] = unit
        entries |= {f"response {k} {name}": field for name, field in response.items()}
    return MultiField.from_dict(frame.arrays.to_dict() | entries)
