"""A quick look at a likelihood before the long work: is its gradient finite, and is it right?"""

from typing import Any

import numpy as np

from ...algebra.energy_sum import wide_energies
from ...algebra.host_calls import own_copies
from ...algebra.interception import intercepting
from ...algebra.linear_operator import BOTH_WAYS, LinearOperator, unimplemented
from ...base.log import logger
from ...base.origin import is_built_in
from ...fields.constructors import random_like
from ...fields.field import Field
from ...fields.packing import Packing
from ...objectives.compiled_operator import without_compiler
from ...objectives.energy import split_keys, variable
from ...objectives.objective import integer_keys
from ...objectives.user_code import apply_locked, guarded
from .diagnosis import first_non_finite, is_finite, name_of, not_finite_error
from .precision import RangeWatch, require_range
from .seeds import aside

_GROSS, _NOTICEABLE = 0.1, 1e-3
_RUN_USERS_FUNCTIONS = ("FunctionOperator", "SciPyOperator", "JaxLinearOperator")


def _runs_user_code(op: Any) -> bool:
    return not is_built_in(type(op).apply) or type(op).__name__ in _RUN_USERS_FUNCTIONS


def _check_adjoint(op: Any, mode: int, example: Any) -> None:
    """Compare ``⟨Ax, Ax⟩`` with ``⟨x, AᴴAx⟩``; unlike two random vectors, these never cancel."""
    for _ in range(2 if example.size > 1000 else 6):
        x = random_like(example)
        try:
            image = op.apply(x, mode)
            # Two factors of an operator's unit may not fit the dtype, so the first is taken out.
            length = float(image.norm())
            unit = image / length if 0 < length < np.inf else image
            # The next round goes the other way, which shows an adjoint that gives only zeros.
            example, mode = image, BOTH_WAYS - mode
            back = op.apply(unit, mode)
        except NotImplementedError:
            return
        left, right = float(np.real(image.s_vdot(unit))), float(np.real(x.s_vdot(back)))
        if 0 < length < image.size * np.finfo(Packing.of(image).dtype).tiny:
            return  # Subnormal numbers have too few digits to judge by.
        if abs(left - right) > _NOTICEABLE * left:
            message = (
                f"the adjoint of {name_of(op)} does not match it: for a random x, ⟨Ax, Ax⟩ is"
                f" {left * length:.6g}, but ⟨x, AᴴAx⟩ is {right * length:.6g}. Test it with"
                " extra.check_linear_operator"
            )
            if abs(left - right) > _GROSS * left:
                raise ValueError(f"{message}, or pass sanity_checks=False if that is intended")
            logger.warning(f"In likelihood_energy, {message}.")
            return


def _one_like(energy: Any, position: Any) -> Any:
    return Field.full(energy.domain, Packing.of(position).dtype.type(1), energy.backend)


def probe(likelihood: Any, position: Any, index: int) -> None:
    """Take one gradient, and test the adjoint of each of the user's operators that it passes."""
    met: dict[int, tuple[Any, int, Any]] = {}
    watch = RangeWatch(position)
    free, integers = split_keys(position, integer_keys(position), "position")

    def watched(op: Any, apply: Any, args: Any, kwargs: Any) -> Any:
        own = apply if op._is_thread_safe else lambda _, *a, **k: apply_locked(op, apply, a, k)
        result = without_compiler(op, own, args, kwargs)
        return watch.passed(op, (*args, *kwargs.values())[0], result)

    def collect(op: Any, apply: Any, args: Any, kwargs: Any) -> Any:
        if isinstance(op, LinearOperator) and _runs_user_code(op):
            given = [*args, *kwargs.values()]
            x, mode = given[0], given[1]
            if mode & BOTH_WAYS and op.capability & BOTH_WAYS == BOTH_WAYS:
                met.setdefault(id(op), (op, mode, x))
            try:
                return watched(op, apply, args, kwargs)
            except NotImplementedError as error:
                if error.args:
                    raise
                raise unimplemented(op, mode, "raised NotImplementedError") from error
        return watched(op, apply, args, kwargs)

    with own_copies(), aside(), np.errstate(all="ignore"):
        with intercepting(watched), wide_energies():
            result = likelihood(variable(free) if integers is None else variable(free, integers))
        with intercepting(collect):
            gradient = result.jac.adjoint_times(_one_like(result.val, free))
        if watch.alarmed:
            require_range(likelihood, position, result, gradient)
        if not is_finite(gradient):
            raise not_finite_error(index, first_non_finite(likelihood, [position]))
        if hasattr(likelihood, "normalized_residual"):
            # The verdict would fail only at the end.
            guarded(likelihood.normalized_residual, position)
        for case in met.values():
            guarded(_check_adjoint, *case)
