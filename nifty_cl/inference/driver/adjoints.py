"""A quick look at a likelihood before the long work: is its gradient finite, and is it right?"""

from typing import Any

import numpy as np

from ...algebra.evaluation.compiled_operator import without_compiler
from ...algebra.interception import intercepting
from ...algebra.linear_operator import LinearOperator
from ...algebra.linearization import Linearization
from ...arrays.any_array import AnyArray
from ...base.log import logger
from ...base.origin import is_built_in
from ...base.random import Random
from ...fields.multi_field import arrays_of, from_arrays
from .diagnosis import first_non_finite, is_finite, name_of, not_finite_error
from .position import own_copies
from .seeds import aside

_GROSS, _NOTICEABLE = 0.1, 1e-3
_BOTH_WAYS = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES
_RUN_USERS_FUNCTIONS = ("FunctionOperator", "SciPyOperator", "JaxLinearOperator")


def _runs_user_code(op: Any) -> bool:
    return not is_built_in(type(op).apply) or type(op).__name__ in _RUN_USERS_FUNCTIONS


def _random_like(field: Any) -> Any:
    arrays = (
        AnyArray(Random.normal(np.result_type(a.dtype, np.float32), a.shape)).at(a.backend)
        for a in arrays_of(field)
    )
    return from_arrays(field.domain, arrays)


def _check_adjoint(op: Any, mode: int, example: Any) -> None:
    """Compare ``⟨Ax, Ax⟩`` with ``⟨x, AᴴAx⟩``; unlike two random vectors, these never cancel."""
    for _ in range(2 if example.size > 1000 else 6):
        x = _random_like(example)
        try:
            image = op.apply(x, mode)
            # The next round goes the other way, which shows an adjoint that gives only zeros.
            example, mode = image, _BOTH_WAYS - mode
            back = op.apply(image, mode)
        except NotImplementedError:
            return
        left, right = float(np.real(image.s_vdot(image))), float(np.real(x.s_vdot(back)))
        if abs(left - right) > _NOTICEABLE * left:
            message = (
                f"the adjoint of {name_of(op)} does not match it: for a random x, ⟨Ax, Ax⟩ is"
                f" {left:.6g}, but ⟨x, AᴴAx⟩ is {right:.6g}. Test it with"
                " extra.check_linear_operator"
            )
            if abs(left - right) > _GROSS * left:
                raise ValueError(f"{message}, or pass sanity_checks=False if that is intended")
            logger.warning(f"In likelihood_energy, {message}.")
            return


def probe(likelihood: Any, position: Any, index: int) -> None:
    """Take one gradient, and test the adjoint of each of the user's operators that it passes."""
    met: dict[int, tuple[Any, int, Any]] = {}

    def collect(op: Any, apply: Any, args: Any, kwargs: Any) -> Any:
        if isinstance(op, LinearOperator) and _runs_user_code(op):
            given = [*args, *kwargs.values()]
            x, mode = given[0], given[1]
            if mode & _BOTH_WAYS and op.capability & _BOTH_WAYS == _BOTH_WAYS:
                met.setdefault(id(op), (op, mode, x))
        return without_compiler(op, apply, args, kwargs)

    with own_copies(), aside(), np.errstate(all="ignore"):
        with intercepting(without_compiler):
            result = likelihood(Linearization.make_var(position))
        with intercepting(collect):
            gradient = result.gradient
        if not is_finite(gradient):
            raise not_finite_error(index, first_non_finite(likelihood, [position]))
        if hasattr(likelihood, "normalized_residual"):
            likelihood.normalized_residual(position)  # The verdict would fail only at the end.
        for case in met.values():
            _check_adjoint(*case)
