"""Energies that are quadratic in their input."""

from typing import Any

from ..algebra.blocks import diagonal_of
from ..algebra.constants import value_of
from ..algebra.energy_sum import sum_energy
from ..algebra.linear_operator import LinearOperator
from ..base.checks import check_type
from ..domains.multi_domain import check_same_domain, makeDomain
from ..fields.arithmetic import floating
from ..fields.multi_field import arrays_of
from .likelihood import EnergyOperator


def half_product(x: Any, residual: Any, weighted: Any) -> Any:
    """``½ Re(rᴴ A r)`` from ``r = x − constant`` and ``A r``, for a Hermitian ``A``."""
    terms = 0.5 * (residual.conjugate() * weighted).real
    if x.jac is None:
        return sum_energy(terms)
    jac = diagonal_of(weighted.conjugate())
    if any(values.dtype.kind == "c" for values in arrays_of(weighted)):
        jac = jac.real
    return sum_energy(x.new(terms, jac))


class Squared2NormOperator(EnergyOperator):
    """The sum of squares ``Σ |x|²`` over all pixels, not weighted by their volumes."""

    def __init__(self, domain: Any) -> None:
        self._domain = makeDomain(domain)

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        value = floating(value_of(x))
        return half_product(x, value, 2 * value)


class QuadraticFormOperator(EnergyOperator):
    """The quadratic form ``½ xᴴ · endo · x`` of a Hermitian linear operator `endo`."""

    def __init__(self, endo: LinearOperator) -> None:
        self._kernel, self._domain = check_type("endo", endo, LinearOperator), endo.domain
        check_same_domain("the output of endo", endo.target, endo.domain)

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        value = floating(value_of(x))
        return half_product(x, value, self._kernel(value))
