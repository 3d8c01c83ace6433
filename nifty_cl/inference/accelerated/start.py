"""The start of a run: a fit of the keys that act on the data by themselves.

From excitations near zero, a joint step explains the data by throwing the spectrum far off, and a
joint fit drives an inferred noise level to zero. It also shrinks an inferred point spread function,
which saves excitations. So amplitudes, gains, noise levels and point spread functions wait.
"""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from ...algebra.interception import Interceptor, intercepted_call
from ...algebra.keys import PartialExtractor
from ...algebra.linearization import Linearization
from ...algebra.operator import Operator
from ...arrays.any_array import AnyArray
from ...arrays.primitives import total
from ...base import random
from ...energies.likelihood import LikelihoodChain, LikelihoodSum
from ...energies.measurements import Measurement
from ...energies.variable_covariance import VariableCovarianceGaussianEnergy
from ...fields.constructors import random_like
from ...fields.multi_field import MultiField
from ...models.convolution import InferredConvolution
from ...objectives.compiled_operator import CompiledOperator
from ...objectives.energy import variable
from ...objectives.user_code import alone_unless_thread_safe, guarded
from ...solvers import outcomes
from ...solvers.adapter import ObjectiveEnergy
from ...solvers.vectors import epsilon_of
from .descent import FEW_ENTRIES, AnchoredNewton, Stiffened
from .frame import Frame, on_keys
from .functions import FrameEnergy
from .solving import ROUGH, ErrorController
from .systems import System

_MOST_STEPS = 20
# A step that gains less for each unknown is the last. Samples shift the mean by more.
_TOLERANCE = 1e-3
_THOROUGH = 1e-12
_SHARE_OF_MODES = 0.05
# Keys whose entries are larger have been fitted before.
_LARGEST_UNFITTED = 0.2
# In last places of the whole gradient.
_ROUNDING = 1000


def _predictions(likelihood: Operator, x: Any) -> list[Any]:
    """What the terms of a likelihood hold against their data, without their noise levels."""
    if type(likelihood) is LikelihoodSum:
        return [own for op in likelihood._ops for own in _predictions(op, _on_domain(x, op))]
    if type(likelihood) is LikelihoodChain:
        return _predictions(likelihood._likelihood, likelihood._model(x))
    if isinstance(likelihood, VariableCovarianceGaussianEnergy):
        return [x[likelihood._residual_key]]
    return [likelihood.prediction(x) if isinstance(likelihood, Measurement) else x]


def _on_domain(x: Any, op: Operator) -> Any:
    return x if x.target is op.domain else PartialExtractor(x.target, op.domain)(x)


def _with_fixed_psf(
    op: Operator, apply: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, object]
) -> object:
    """An interceptor under which `convolve` has no derivative by its point spread function."""
    if isinstance(op, CompiledOperator):
        return op.plain(args[0])
    result = alone_unless_thread_safe(op, apply, args, kwargs)
    if isinstance(op, InferredConvolution) and isinstance(result, Linearization):
        return result.prepend_jac(Linearization.make_partial_var(args[0].val, ["psf"]).jac)
    return result


def _effects(
    likelihood: Operator,
    free: MultiField,
    fixed: MultiField | None,
    seed: np.random.SeedSequence,
    interceptor: Interceptor,
) -> list[MultiField]:
    """For each term of the likelihood, the gradient of a random sum of its predictions."""
    with random.PrivateContext(seed), np.errstate(all="ignore"):
        x = variable(free, *([] if fixed is None else [fixed]))
        predictions = intercepted_call(interceptor, _predictions, likelihood, x)
        return [guarded(own.jac.adjoint_times, random_like(own.val)) for own in predictions]


def first_order_keys(
    likelihood: Operator, position: MultiField, keys: Collection[str], seed: np.random.SeedSequence
) -> set[str]:
    """Those of `keys` that change the predicted data where all of them are zero."""
    free, fixed = on_keys(position, keys)
    found: set[str] = set()
    with np.errstate(all="ignore"):
        for effect in _effects(likelihood, 0 * free, fixed, seed, _with_fixed_psf):
            # The width of a user's own blur leaves a flat field as it is, but only up to rounding.
            rounding = _ROUNDING * epsilon_of(effect) * effect.norm()
            for key, part in effect.items():
                if not part.norm() <= (rounding if part.size <= FEW_ENTRIES else 0):
                    found.add(key)
    return found


def noise_keys(
    likelihood: Operator, position: MultiField, keys: Collection[str], seed: np.random.SeedSequence
) -> set[str]:
    """Those of `keys` that do not change the predicted data at `position`."""
    effects = _effects(likelihood, *on_keys(position, keys), seed, alone_unless_thread_safe)
    with np.errstate(all="ignore"):
        return set(keys) - {key for own in effects for key, part in own.items() if part.norm() != 0}


def started(
    likelihood: Operator,
    frame_at: Callable[[MultiField], Frame],
    position: MultiField,
    moved: Collection[str],
    new_keys: Collection[str],
    seed: np.random.SeedSequence,
) -> MultiField:
    """`position` with its new first-order keys fitted, if the model has others that must wait."""
    fresh = {key for key in moved if key in new_keys}
    keys = first_order_keys(likelihood, position, fresh, seed) if fresh else set()
    part = position.extract_by_keys(keys)
    if (
        keys == fresh
        or not (size := part.size)
        or part.norm() > _LARGEST_UNFITTED * (size**0.5 + 2)
    ):
        return position
    fit = functools.partial(_fitted, frame_at, moved, keys)
    with outcomes.collect():
        frame = frame_at(position)
        scaled = [own.key for own in frame.structure if own.key in keys]
        if scaled and any(part[key].size > FEW_ENTRIES for key in keys - {*scaled}):
            position = fit(position, {key: _stiffness(frame.weights[key]) for key in scaled})
        return fit(position, {})


def _stiffness(weights: AnyArray) -> float:
    """The further prior weight that leaves the data only a share of the modes that they fix.

    A field that is fitted at once also takes the point sources, and then keeps them: faint sources
    have next to no gradient. So they first get the small scales for themselves.
    """

    def modes(stiffness: float) -> float:
        return float(total(weights / (1 + stiffness + weights)))

    stiffness, goal = 1.0, max(_SHARE_OF_MODES * modes(0), 1)
    while modes(stiffness) > goal:
        stiffness *= 2
    return stiffness


def _fitted(
    frame_at: Callable[[MultiField], Frame],
    moved: Collection[str],
    keys: Collection[str],
    position: MultiField,
    stiffness: Mapping[str, float],
) -> MultiField:
    size = position.extract_by_keys(keys).size
    for step in range(_MOST_STEPS):
        system = System(frame := frame_at(position), moved)
        objective = system.objective(FrameEnergy(frame.likelihood, frame.structure, False))
        metric, inverse, extra = system.within(keys, stiffness)
        start = Stiffened(ObjectiveEnergy(objective, system.mean, True), extra)
        # Only a thorough solve shares a mean fairly between an offset and a zero mode.
        is_thorough = step == 0 and any(position[key].size <= FEW_ENTRIES for key in keys)
        controller = ErrorController(0, _THOROUGH if is_thorough else ROUGH, 0)
        end = AnchoredNewton(metric, inverse, controller, 0, 1)(start)[0]
        position = MultiField.union([position, end.position])
        if not start.value - end.value > _TOLERANCE * size:
            break
    return position
