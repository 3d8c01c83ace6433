"""Move power from the excitations of a field into its amplitude, and leave the field as it is."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

from ...algebra.constants import Adder
from ...algebra.keys import Variable
from ...algebra.operator import Operator
from ...base.checks import check_real, check_type
from ...domains.multi_domain import MultiDomain
from ...energies.hamiltonian import StandardHamiltonian
from ...energies.heavy_tails import InverseGammaEnergy
from ...fields.field import Field
from ...fields.multi_field import MultiField, zeros_like
from ...solvers.adapter import EnergyAdapter


def _term(a: Any, xi: Any, position: Any, residual: Any) -> Any:
    point = position if residual is None else position.flexible_addsub(residual, False)
    amplitude, excitation = a.force(point), xi.force(point)
    if not amplitude.s_all():
        raise ValueError("the amplitude must be non-zero everywhere, got a zero at this position")
    if residual is not None:
        shift = zeros_like(a.domain, position.real)
        a = a @ Adder(shift.flexible_addsub(residual.extract_part(a.domain), False))
    # A complex excitation is two real ones, which doubles the logarithm.
    alpha = 0.0 if excitation.dtype.kind == "c" else -0.5
    variance = (a.conjugate() * a).real if amplitude.dtype.kind == "c" else a**2
    return InverseGammaEnergy((amplitude * excitation).abs() ** 2 / 2, alpha) @ variance


def make_adjust_variances_hamiltonian(
    a: Any,
    xi: Any,
    position: Any,
    samples: Iterable[Any] = (),
    scaling: float | None = None,
    ic_samp: Any = None,
) -> StandardHamiltonian:
    """Return the Hamiltonian for refitting the amplitude `a` while the field ``a · xi`` is fixed.

    The field ``φ = a · xi`` keeps the value that it has at `position`, and the unknown is the input
    ``θ`` of `a`. For real, white `xi`, the Hamiltonian is
    ``scaling · Σ (φ² / 2a(θ)² + ln |a(θ)|) + ½ θ²``. With residuals ``r`` in `samples`, the sum is
    averaged over ``φ(position + r)`` and ``a(θ + r)``.
    """
    check_type("a", a, Operator)
    check_type("xi", xi, Operator)
    check_type("position", position, (Field, MultiField))
    weight = 1.0 if scaling is None else check_real("scaling", scaling, positive=True)
    terms = [_term(a, xi, position, residual) for residual in list(samples) or [None]]
    return StandardHamiltonian(
        functools.reduce(operator.add, terms).scale(weight / len(terms)), ic_samp
    )


def do_adjust_variances(
    position: Any, A: Any, minimizer: Any, xi_key: str = "xi", samples: Iterable[Any] = ()
) -> MultiField:
    """Move power from the excitations ``position[xi_key]`` into the amplitude `A`.

    `minimizer` refits the amplitude, with the energy of `make_adjust_variances_hamiltonian`. The
    excitations are then rescaled to make up for its change. So the position that is returned has
    the same product ``A · position[xi_key]``, and excitations that are closer to white noise.
    """
    check_type("position", position, MultiField)
    check_type("the domain of A", check_type("A", A, Operator).domain, MultiDomain)
    if xi_key not in position or xi_key in A.domain:
        raise ValueError(
            f"xi_key must be a key of position, {list(position)}, that A does not use,"
            f" got {xi_key!r}"
        )
    xi = Variable(position.domain[xi_key], xi_key)
    hamiltonian = make_adjust_variances_hamiltonian(A, xi, position, samples)
    start = position.extract(A.domain)
    fitted = minimizer(EnergyAdapter(start, hamiltonian, want_metric=True))[0].position
    rescaled = position[xi_key] * A(start) / A(fitted)
    return MultiField.union([position, fitted, rescaled.ducktape_left(xi_key)])
