"""Whether an iteration repays compiling a model that has few unknowns.

Only the iteration's index and arguments decide. So neither a resume, nor another total, nor the
number of ranks changes a bit.
"""

from contextlib import AbstractContextManager, nullcontext

from ...base import config
from ...energies.likelihood import LikelihoodEnergyOperator
from ...solvers.controllers import CountingController, IterationController
from ...solvers.descent.newton import FIRST_CG_STEPS, NewtonCG
from ...solvers.minimizer import Minimizer
from .schedule import Settings

# Compiling a small model takes about as long as this many of its plain products.
_PRODUCTS_THAT_REPAY = 100
# A solver that has no lower limit is taken to make this many steps.
_USUAL_STEPS = 30
_PRODUCTS_PER_EVALUATION = 2


def _steps(controller: IterationController | None) -> int:
    limit = controller._iteration_limit if isinstance(controller, CountingController) else None
    return _USUAL_STEPS if limit is None else min(limit, _USUAL_STEPS)


def _products_of(minimizer: Minimizer) -> int:
    steps = _steps(minimizer.controller)
    products = _PRODUCTS_PER_EVALUATION * (1 + steps)
    if isinstance(minimizer, NewtonCG) and steps:
        later = min(minimizer._max_cg_iterations or _USUAL_STEPS, _USUAL_STEPS)
        products += FIRST_CG_STEPS + (steps - 1) * later
    return products


def expected_products(settings: Settings) -> int:
    """The work of an iteration, in products of one sample's metric."""
    pairs, per_sample = settings.n_samples, _products_of(settings.minimizer)
    if pairs and settings.sampling_minimizer is not None:
        per_sample += _products_of(settings.sampling_minimizer)
    return pairs * _steps(settings.sampling_controller) + max(2 * pairs, 1) * per_sample


def _data_size(likelihood: object) -> int:
    domain = likelihood.data_domain if isinstance(likelihood, LikelihoodEnergyOperator) else None
    return 0 if domain is None else domain.size


def compiling_what_repays(index: int, settings: Settings) -> AbstractContextManager[None]:
    """The block in which an iteration runs. A ``compile_min_size`` that the user has set holds."""
    if config.is_chosen("compile_min_size"):
        return nullcontext()
    # A run of short iterations starts to compile once it has done the work that would have paid.
    is_long = (index + 1) * expected_products(settings) >= _PRODUCTS_THAT_REPAY
    smallest = config.get("compile_min_size")
    repays = is_long or _data_size(settings.likelihood) >= smallest
    is_small = settings.likelihood.domain.size < smallest
    return config.override(compile_min_size=0) if is_small and repays else nullcontext()
