"""A latent position at which a model has about a given output."""

import math
from typing import Any

from ...algebra.diagonal import ScalingOperator
from ...algebra.operator import Operator
from ...base.checks import check_type
from ...base.dtypes import inexact
from ...domains.multi_domain import check_same_domain
from ...energies.gaussian import GaussianEnergy
from ...energies.hamiltonian import StandardHamiltonian
from ...fields.constructors import from_random
from ...fields.field import Field
from ...fields.multi_field import MultiField, arrays_of
from ...solvers import outcomes
from ...solvers.controllers import GradientNormController
from ...solvers.descent.newton import NewtonCG
from ...solvers.vectors import device_of
from ..kl.factory import SampledKLEnergy

_RELATIVE_VARIANCE = 1e-3
_ROUNDS, _PAIRS, _NEWTON_STEPS, _SAMPLING_STEPS = 3, 3, 10, 200


def calculate_position(operator: Any, output: Any) -> Any:
    """Return a position ``x``, likely under a standard normal prior, with ``operator(x) ≈ output``.

    It adds noise of variance ``0.001 · max |output|²`` to `output`, and fits that in three rounds
    of MGVI. So the match is good to a few per cent of the largest value: enough for a start.
    """
    check_type("operator", operator, Operator)
    check_type("output", output, (Field, MultiField))
    check_same_domain("output", output.domain, operator.target)
    output = output._each_array(lambda values: values.astype(inexact(values.dtype), copy=False))
    largest, device = float(output.norm(math.inf)), device_of(output)
    if not 0 < largest < math.inf:
        raise ValueError(f"output must be finite and not all zero, got a largest size of {largest}")
    variance = _RELATIVE_VARIANCE * largest**2
    noise = from_random(output.domain, dtype=output.dtype, device_id=output.device_id)
    weight = ScalingOperator(output.domain, 1 / variance, output.dtype)
    likelihood = GaussianEnergy(output + noise * math.sqrt(variance), weight) @ operator
    hamiltonian = StandardHamiltonian(
        likelihood, GradientNormController(iteration_limit=_SAMPLING_STEPS)
    )
    position = 0.1 * from_random(operator.domain, dtype=arrays_of(output.real)[0].dtype).at(device)
    minimizer = NewtonCG(GradientNormController(iteration_limit=_NEWTON_STEPS))
    with outcomes.collect():  # These solvers are meant to stop at their limits.
        for _ in range(_ROUNDS):
            position = minimizer(SampledKLEnergy(position, hamiltonian, _PAIRS, None))[0].position
    return position
