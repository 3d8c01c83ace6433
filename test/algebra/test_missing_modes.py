import numpy as np
import pytest

import nifty_cl as ift

GRID = ift.RGSpace(8)
ONES = ift.full(GRID, 1.0)
WEIGHTS = ift.makeOp(ift.makeField(GRID, np.arange(1.0, 9)))
STEPS = ift.GradientNormController(iteration_limit=2)
REMEDY = r"Shift offers \['times'\], not adjoint_times.*ADJOINT_TIMES.*_capability.*NumpyOperator"


class Shift(ift.LinearOperator):
    def __init__(self, capability=1):
        self._domain = self._target = ift.makeDomain(GRID)
        if capability:
            self._capability = capability

    def apply(self, x, mode):
        self._check_input(x, mode)
        if mode == self.TIMES:
            return ift.makeField(GRID, np.roll(x.asnumpy(), 1))


class Refusing(Shift):
    def apply(self, x, mode):
        if mode != self.TIMES:
            raise NotImplementedError
        return super().apply(x, mode)


class Copying(Shift):
    def scale(self, factor):
        return super().scale(factor)


def run(op, **options):
    model = (WEIGHTS @ op + WEIGHTS) @ ift.FieldAdapter(GRID, "a").exp()
    likelihood = ift.GaussianEnergy(ONES) @ model
    ift.optimize_kl(likelihood, 1, 1, ift.NewtonCG(STEPS), STEPS, output_directory=None, **options)


USES = {
    "direct": lambda op: op.adjoint_times(ONES),
    "adapter": lambda op: op.adjoint(ONES),
    "chain": lambda op: (WEIGHTS @ op).adjoint(ONES),
    "sum": lambda op: (WEIGHTS - WEIGHTS @ op).adjoint_times(ONES),
    "sandwich": lambda op: ift.SandwichOperator.make(op, WEIGHTS)(ONES),
    "jacobian": lambda op: op.exp().sum()(ift.Linearization.make_var(ONES)).gradient,
    "block": lambda op: ift.BlockDiagonalOperator({"a": GRID}, {"a": op}).adjoint(
        ONES.ducktape_left("a")
    ),
    "compiled": lambda op: ift.compile(WEIGHTS @ op).adjoint(ONES),
    "wiener": lambda op: ift.WienerFilterCurvature(op, WEIGHTS, WEIGHTS, STEPS).inverse(ONES),
    "run": run,
    "unchecked run": lambda op: run(op, sanity_checks=False),
}


@pytest.mark.parametrize("kind", [Shift, Copying])
@pytest.mark.parametrize("use", USES)
def test_the_error_names_the_users_class(use, kind):
    with pytest.raises(NotImplementedError, match=REMEDY.replace("Shift", kind.__name__)):
        USES[use](kind())


def test_a_missing_inverse():
    with pytest.raises(NotImplementedError, match="Shift .*not inverse_times.*self.INVERSE_TIMES"):
        (WEIGHTS @ Shift(3)).inverse(ONES)
    # It would not help to invert the terms.
    with pytest.raises(NotImplementedError, match="^SumOperator .*InversionEnabler"):
        (WEIGHTS + Shift(3)).inverse(ONES)


@pytest.mark.parametrize("use", ["direct", "adapter", "chain", "sum", "run", "unchecked run"])
def test_a_mode_that_is_listed_but_not_implemented(use):
    with pytest.raises(NotImplementedError, match="Shift.apply returned None .* ADJOINT_TIMES"):
        USES[use](Shift(3))


def test_a_bare_refusal_and_a_missing_capability():
    with pytest.raises(NotImplementedError, match="Refusing.apply raised .* ADJOINT_TIMES"):
        run(Refusing(3))
    with pytest.raises(AttributeError, match="Shift must set _capability"):
        run(Shift(None))
