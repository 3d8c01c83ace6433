"""Priors for the Green's function of an unknown linear, homogeneous dynamical system."""

from typing import Any

import numpy as np

from ..algebra import Operator, Realizer, Variable, makeOp
from ..base.checks import check_integer, check_real, check_type, describe
from ..domains import DomainTuple, UnstructuredDomain
from ..fields.field import Field
from ..operators import FFTOperator, FieldZeroPadder
from ..spaces import RGSpace
from .light_cone import LightConeOperator, squared_steps


def per_axis(name: str, value: Any, count: int) -> list[Any]:
    """One value, or `count` of them, as a list of that length."""
    values = list(value) if np.iterable(value) else [value] * count
    if len(values) != count:
        raise ValueError(f"{name} must be one number or {count} of them, got {describe(value)}")
    return values


def _harmonic_grid(target: Any) -> RGSpace:
    spaces = DomainTuple.make(target)
    if len(spaces) != 1 or not isinstance(spaces[0], RGSpace) or not spaces[0].harmonic:
        raise TypeError(f"target must be a harmonic RGSpace, got {target}")
    return spaces[0]


def _smooth_dynamics(grid: RGSpace, padding: Any, s0: float, x0: Any, key: str) -> dict[str, Any]:
    """The differential operator in harmonic space, and the steps that lead to it."""
    count = len(grid.shape)
    widths = [check_real("sm_x0", width, positive=True) for width in per_axis("sm_x0", x0, count)]
    padder = Operator.identity_operator(grid)
    if padding is not None:
        extra = per_axis("harmonic_padding", padding, count)
        shape = [n + check_integer("harmonic_padding", e, 0) for n, e in zip(grid.shape, extra)]
        padder = FieldZeroPadder(grid, shape, central=True)
    latent = padder.target[0].get_default_codomain()
    squares = sum(square / width**2 for square, width in zip(squared_steps(latent.shape), widths))
    envelope = makeOp(Field(latent, check_real("sm_s0", s0) / (1 + squares)))
    transform = FFTOperator(latent, padder.target[0])
    excitations = Variable(latent, check_type("key", key, str)).real
    position = grid.get_default_codomain()
    return {
        "FFT": FFTOperator(position, grid),
        "Real": Realizer(position),
        "central_padding": padder,
        "smoothed_dynamics": padder.adjoint @ transform @ envelope @ excitations,
    }


def _greens_function(parts: dict[str, Any], causal: bool, minimum_phase: bool, cone: Any) -> Any:
    response, transform = parts["smoothed_dynamics"].reciprocal(), parts["FFT"]
    if not (causal or minimum_phase):
        return response if cone is None else cone.real * response
    # A function that is zero for negative times follows from the real part of its transform.
    even = (response.log() if minimum_phase else response).real
    shape = transform.domain.shape
    time = np.arange(shape[0]).reshape((-1,) + (1,) * (len(shape) - 1))
    step = np.where(time == 0, 1.0, 2.0 * (time <= shape[0] // 2))
    weights = makeOp(Field(transform.domain, np.broadcast_to(step, shape)))
    one_sided = weights @ parts["Real"] @ transform.inverse @ even
    spectrum = transform @ (one_sided if cone is None else cone * one_sided).real
    return spectrum.exp() if minimum_phase else spectrum


def dynamic_operator(
    *,
    target: Any,
    harmonic_padding: Any,
    sm_s0: float,
    sm_x0: Any,
    key: str,
    causal: bool = True,
    minimum_phase: bool = False,
) -> tuple[Any, dict[str, Any]]:
    """Return a model of the Green's function of an unknown linear system, and a dict of its parts.

    The Green's function is ``G = 1/D``. The unknown differential operator ``D`` is the Fourier
    transform of a latent field times the envelope ``sm_s0 / (1 + Σ x_i²/sm_x0_i²)``, where ``x`` is
    the position in pixels.

    Parameters
    ----------
    target
        The harmonic RGSpace on which ``G`` lives. Its first axis belongs to time.
    harmonic_padding
        The number of modes that are added to each axis of ``D`` and cut off again: None, one
        number, or one per axis.
    sm_s0, sm_x0
        The height of the envelope, and its width in pixels: one number, or one per axis.
    key
        The name of the latent field.
    causal
        Whether to make the response vanish at negative times, which are the later half of the time
        axis. ``G`` is then rebuilt from its real part.
    minimum_phase
        Whether to do that to ``ln G`` instead, whatever `causal` says.
    """
    parts = _smooth_dynamics(_harmonic_grid(target), harmonic_padding, sm_s0, sm_x0, key)
    return _greens_function(parts, causal, minimum_phase, None), parts


def dynamic_lightcone_operator(
    *,
    target: Any,
    harmonic_padding: Any,
    sm_s0: float,
    sm_x0: Any,
    key: str,
    lightcone_key: str,
    sigc: Any,
    quant: float,
    causal: bool = True,
    minimum_phase: bool = False,
) -> tuple[Any, dict[str, Any]]:
    """Like `dynamic_operator`, but the response is confined to a light cone of unknown speed.

    The cone is a `LightConeOperator` whose edge is `quant` pixels wide. Its weights are
    ``exp(sigc · c)``, where ``c`` is the latent field `lightcone_key`, with one entry per spatial
    axis. The dict of parts also holds ``light_cone`` and ``lightspeed``. If neither `causal` nor
    `minimum_phase` is true, the cone acts on the harmonic grid.
    """
    grid = _harmonic_grid(target)
    if len(grid.shape) < 2:
        raise ValueError(f"target must have axes for time and space, got shape {grid.shape}")
    parts = _smooth_dynamics(grid, harmonic_padding, sm_s0, sm_x0, key)
    axes = UnstructuredDomain(len(grid.shape) - 1)
    spreads = [check_real("sigc", s, signed=False) for s in per_axis("sigc", sigc, axes.size)]
    latent = Variable(axes, check_type("lightcone_key", lightcone_key, str))
    log_weights = makeOp(Field(axes, np.array(spreads))) @ latent
    space = grid.get_default_codomain() if causal or minimum_phase else grid
    pixel_speeds = Field(axes, np.array(space.distances[1:]) / space.distances[0])
    cone = LightConeOperator(axes, space, check_real("quant", quant, positive=True))
    parts["lightspeed"] = log_weights.scale(-0.5).exp() * pixel_speeds
    parts["light_cone"] = cone @ log_weights.exp()
    return _greens_function(parts, causal, minimum_phase, parts["light_cone"]), parts
