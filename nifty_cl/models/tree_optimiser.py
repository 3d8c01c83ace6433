"""`optimise_operator`: the solvers' sharing of repeated parts, for use outside them."""

from ..algebra.operator import Operator, is_operator
from ..algebra.sharing import with_shared_parts
from ..base.checks import describe


def optimise_operator(op: Operator) -> Operator:
    """Return an operator with the values and derivatives of `op` that repeats no work.

    Where chains, sums and products apply one operator object to the same input several times, as in
    ``f(x) * x``, the result computes that once, and so does its Jacobian. Equal operators that were
    built separately are not recognised. If `op` is a likelihood, so is the result, and `op` itself
    does not change. Solvers do this by themselves.
    """
    if not is_operator(op):
        raise TypeError(f"op must be an operator, got {describe(op)}")
    return with_shared_parts(op)
