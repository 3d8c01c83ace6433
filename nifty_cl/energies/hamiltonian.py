"""The negative log-posterior of standard normal variables, and its average over samples."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from ..algebra.constants import Adder
from ..algebra.diagonal import ScalingOperator
from ..algebra.nonlinear import Sum
from ..algebra.operator import Operator, is_operator
from ..base.checks import check_type, describe
from ..base.containers import Alias
from ..domains.domain_tuple import SCALAR
from ..domains.multi_domain import check_same_domain
from ..fields.multi_field import AnyField
from ..objectives.compiled_operator import uncompiled
from ..objectives.energy import PriorClass, SumWithPrior
from ..solvers.controllers import IterationController
from ..solvers.enablers import SamplingEnabler
from .gaussian import GaussianEnergy
from .labels import stacked_transformations
from .likelihood import EnergyOperator, current_transformation, is_likelihood_energy


def _check_energy(name: str, op: Any) -> Any:
    if not is_operator(op):
        raise TypeError(f"{name} must be an energy operator, got {describe(op)}")
    check_same_domain(f"the output of {name}", op.target, SCALAR)
    return op


class StandardHamiltonian(EnergyOperator, SumWithPrior):
    """The negative log-posterior ``lh(x) + ½ xᴴ x`` of a likelihood with a standard normal prior.

    If the controller `ic_samp` is given, the metric is a `SamplingEnabler`: it can draw samples
    whose covariance is its inverse, by conjugate gradient. `prior_sampling_dtype` is the dtype of
    the prior's samples, or a dict of dtypes by key. By default they are real or complex as the
    input is.
    """

    # The names by which existing code reads these.
    _lh, _ic_samp = Alias("_likelihood"), Alias("_controller")
    _prior_sampling_dtype = Alias("_prior_dtype")
    # Defaults for subclasses that do not call __init__.
    _prior_dtype: Any = None
    _standard_prior: GaussianEnergy | None = None

    def __init__(self, lh: Operator, ic_samp: Any = None, prior_sampling_dtype: Any = None) -> None:
        self._likelihood, self._domain = _check_energy("lh", uncompiled(lh)), lh.domain
        if ic_samp is not None:
            check_type("ic_samp", ic_samp, IterationController)
        self._controller, self._prior_dtype = ic_samp, prior_sampling_dtype
        self._prior = GaussianEnergy(domain=lh.domain, sampling_dtype=prior_sampling_dtype)
        self._standard_prior = self._prior

    @property
    def likelihood_energy(self) -> Any:
        """The likelihood."""
        return self._likelihood

    @property
    def prior_energy(self) -> GaussianEnergy:
        """The energy ``½ xᴴ x``."""
        return self._prior

    @property
    def iteration_controller(self) -> Any:
        """The controller for drawing samples, or None."""
        return self._controller

    def _keeps(self, *names: str) -> bool:
        """Whether neither a subclass nor a patch has replaced these members, or the prior."""
        return self._prior is self._standard_prior and all(
            name not in vars(self) and getattr(type(self), name) is _MEMBERS[name] for name in names
        )

    @property
    def terms_for_compiler(self) -> tuple[Operator, PriorClass | None]:
        """The likelihood and the class of the prior, for the compiler.

        With them, all Hamiltonians of one likelihood can use the same compiled programs.
        """
        is_usual = self._keeps("apply", "__call__")
        return (self._likelihood, GaussianEnergy) if is_usual else (self, None)

    @property
    def _is_standard(self) -> bool:
        """Whether its metric is known to be that of `likelihood_energy` plus the identity."""
        return self._keeps(*_MEMBERS)

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        likelihood, prior = self._likelihood(x), self._prior(x)
        if likelihood.metric is None or self._controller is None:
            return likelihood + prior
        metric = SamplingEnabler(likelihood.metric, prior.metric, self._controller)
        return x.new(likelihood.val + prior.val, likelihood.jac + prior.jac, metric)

    def simplify_for_constant_input(self, c_inp: Any) -> tuple[None, Any]:
        """Hold the keys of `c_inp` fixed at its values, as for any operator.

        If other keys remain free, the prior energy of the fixed keys is left out.
        """
        if self._is_fixed_by(c_inp):
            return super().simplify_for_constant_input(c_inp)
        _, likelihood = self._likelihood.simplify_for_constant_input(c_inp)
        if likelihood is self._likelihood:
            return None, self
        if not self._keeps("apply", "__call__"):
            return None, _PartlyFixedHamiltonian(self, likelihood, c_inp)
        return None, StandardHamiltonian(likelihood, self._controller, self._prior_dtype)

    def _rewritten(self, rewrite: Callable[[Operator], Operator]) -> Operator:
        if (likelihood := rewrite(self._likelihood)) is self._likelihood:
            return self
        return StandardHamiltonian(likelihood, self._controller, self._prior_dtype)

    def __repr__(self) -> str:
        return "StandardHamiltonian:\n  " + repr(self._likelihood).replace("\n", "\n  ")


_MEMBERS = {
    name: getattr(StandardHamiltonian, name)
    for name in ("apply", "__call__", "likelihood_energy", "prior_energy")
}


class _PartlyFixedHamiltonian(StandardHamiltonian):
    """A user's kind of Hamiltonian with some keys fixed. It still does the evaluating."""

    def __init__(self, whole: StandardHamiltonian, likelihood: Operator, fixed: AnyField) -> None:
        super().__init__(likelihood, whole._controller, whole._prior_dtype)
        left_out = Adder(GaussianEnergy(domain=fixed.domain)(fixed), neg=True)
        self._energy = left_out @ Operator.simplify_for_constant_input(whole, fixed)[1]

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        result = self._energy(x)
        if result.metric is None or self._controller is None:
            return result
        nothing = ScalingOperator(self._domain, 0.0, self._prior_dtype or float)
        metric = SamplingEnabler(result.metric, nothing, self._controller, start_from_zero=True)
        return result.add_metric(metric)


class AveragedEnergy(EnergyOperator):
    """The energy `h`, averaged over shifted inputs.

    It is the mean of ``h(x + r)`` over the fields ``r`` in `res_samples`. The metric is averaged in
    the same way.
    """

    def __init__(self, h: Operator, res_samples: Iterable[Any]) -> None:
        self._energy, self._domain = _check_energy("h", h), h.domain
        self._shifts = [Adder(sample, domain=h.domain) for sample in res_samples]
        if not self._shifts:
            raise ValueError("res_samples must hold at least one field, got none")
        self._total = Sum([h @ shift for shift in self._shifts])
        self._is_likelihood = is_likelihood_energy(h)

    def apply(self, x: Any) -> Any:
        self._check_input(x)
        return self._total(x).scale(1 / len(self._shifts))

    def get_transformation(self) -> tuple[Any, Any]:
        """Return a sampling dtype, and the operator whose Jacobian ``J`` gives the metric ``JᴴJ``.

        `h` must be a likelihood. The operator's target has a key ``"Sample i"`` for each sample.
        """
        if not self._is_likelihood:
            raise TypeError(f"h must be a likelihood, got {describe(self._energy)}")
        dtype, transformation = current_transformation(self._energy)
        weighted = transformation.scale(1 / math.sqrt(len(self._shifts)))
        labels = [f"Sample {i}" for i in range(len(self._shifts))]
        return stacked_transformations(labels, [(dtype, weighted @ s) for s in self._shifts])
