"""Solvers see an operator as it is now, whatever the library has derived from it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nifty_cl as ift

LINE = ift.makeDomain(ift.RGSpace(8))
A = ift.FieldAdapter(LINE, "a")
POSITION, ONES = ift.full(A.domain, 0.3), ift.full(A.domain, 1.0)
DATA = ift.full(LINE, 2.0)


@pytest.fixture(autouse=True)
def _compiled():
    with ift.config.override(compile_min_size=0):
        yield


class Plain(ift.EndomorphicOperator):
    def __init__(self, gain):
        self._domain, self._capability, self._dtype = LINE, self._all_ops, float
        self.gain = gain

    def apply(self, x, mode):
        return x * self.gain if mode in (self.TIMES, self.ADJOINT_TIMES) else x / self.gain

    def get_sqrt(self):
        return ift.ScalingOperator(LINE, self.gain**0.5)

    def draw_sample(self, from_inverse=False, device_id=-1):
        return ift.ScalingOperator(LINE, self.gain, float).draw_sample(from_inverse)


class Flipping(Plain):
    def _flip_modes(self, trafo):
        return Flipping(1 / self.gain if trafo & self.INVERSE_BIT else self.gain)


class Copying(Plain):
    adjoint = property(lambda self: ift.ScalingOperator(LINE, self.gain))

    def scale(self, factor):
        return Copying(self.gain * factor)

    def isIdentity(self):
        return self.gain == 1


class Scaling(ift.ScalingOperator):
    def __init__(self, gain, domain=LINE):
        super().__init__(domain, gain, float)

    gain = property(None, lambda self, gain: self.__init__(gain, self.domain))


class Diagonal(ift.DiagonalOperator):
    def __init__(self, gain):
        super().__init__(ift.full(LINE, gain), sampling_dtype=float)

    gain = property(None, __init__)


class Sandwich(ift.SandwichOperator):
    def __init__(self, gain):
        super().__init__(ift.ScalingOperator(LINE, 1.0), ift.ScalingOperator(LINE, gain, float))

    gain = property(None, __init__)


UNIT = ift.ScalingOperator(LINE, 1.0, float)
TWO = ift.makeOp(ift.full(LINE, 2.0))
MODELS = {
    "response": lambda op: ift.GaussianEnergy(DATA) @ op @ A.exp(),
    "between diagonals": lambda op: ift.GaussianEnergy(DATA) @ (TWO @ op @ TWO) @ A.exp(),
    "adjoint of a chain": lambda op: ift.GaussianEnergy(DATA) @ (TWO @ op).adjoint @ A.exp(),
    "inverse of a chain": lambda op: ift.GaussianEnergy(DATA) @ (TWO @ op).inverse @ A.exp(),
    "difference": lambda op: ift.GaussianEnergy(DATA) @ (TWO - op) @ A.exp(),
    "noise": lambda op: ift.GaussianEnergy(DATA, op) @ A.exp(),
    "scaled noise": lambda op: 3 * ift.GaussianEnergy(DATA, op) @ A.exp(),
    "reweighted noise": lambda op: 1e12 * ift.GaussianEnergy(DATA, op) @ A.exp(),
    "bun": lambda op: ift.GaussianEnergy(DATA, ift.SandwichOperator.make(op, UNIT)) @ A.exp(),
    "inverse of cheese": lambda op: (
        ift.GaussianEnergy(DATA, ift.SandwichOperator.make(TWO, op).inverse) @ A.exp()
    ),
}


def solvers_view(energy):
    adapter = ift.EnergyAdapter(POSITION, energy, want_metric=True)
    return [adapter.value, *(f["a"].asnumpy()[0] for f in (adapter.gradient, adapter.metric(ONES)))]


def geovi_residual(energy):
    steps = ift.GradientNormController(iteration_limit=2)
    with ift.random.Context(1):
        hamiltonian = ift.StandardHamiltonian(energy, steps, float)
        kl = ift.SampledKLEnergy(
            POSITION, hamiltonian, 1, ift.NewtonCG(steps), mirror_samples=False
        )
    return next(kl.samples.iterator())["a"].asnumpy()


@pytest.mark.parametrize("kind", [Plain, Flipping, Copying, Scaling, Diagonal, Sandwich])
@pytest.mark.parametrize("model", MODELS)
def test_a_change_reaches_solvers_and_residuals(kind, model):
    energy = MODELS[model](op := kind(1.0))
    solvers_view(energy), energy.normalized_residual(POSITION)
    op.gain = 5.0
    fresh = MODELS[model](ift.ScalingOperator(LINE, 5.0, float))
    with ift.config.override(compile=False):
        expected = solvers_view(fresh)
    assert_allclose(solvers_view(energy), expected)
    ift.extra.assert_allclose(
        energy.normalized_residual(POSITION), fresh.normalized_residual(POSITION), rtol=1e-12
    )


def test_compile_follows_an_own_adjoint():
    fast, x = ift.compile((op := Flipping(2.0)) @ UNIT.sin()), ift.full(LINE, 0.3)
    for op.gain in (2.0, 5.0):
        pulled = fast(ift.Linearization.make_var(x)).jac.adjoint(x)
        assert_allclose(pulled.asnumpy(), op.gain * np.cos(0.3) * 0.3)


class OwnLikelihood(ift.LikelihoodEnergyOperator):
    def __init__(self, gain):
        self._domain, self.gain = LINE, gain

    def apply(self, x):
        return ift.GaussianEnergy(DATA, ift.ScalingOperator(LINE, self.gain, float))(x)

    def get_transformation(self):
        return float, ift.ScalingOperator(LINE, self.gain**0.5)


@pytest.mark.parametrize("kind", [Flipping, Scaling, OwnLikelihood])
def test_geovi_follows(kind):
    op = kind(2.0)
    energy = op @ A.exp() if kind is OwnLikelihood else MODELS["noise"](op)
    geovi_residual(energy)
    op.gain = 5.0
    with ift.config.override(compile=False):
        expected = geovi_residual(MODELS["noise"](ift.ScalingOperator(LINE, 5.0, float)))
    assert_allclose(geovi_residual(energy), expected)


def test_the_metric_follows_a_temperature():
    cold = ift.GaussianEnergy(DATA) @ A.exp()
    energy = (factor := Scaling(1.0, cold.target)) @ cold
    before = solvers_view(energy)
    factor.gain = 5.0
    assert_allclose(solvers_view(energy), 5 * np.array(before))


def test_state_in_an_own_call():
    class Called(ift.Operator):
        _domain = _target = LINE

        def __call__(self, x):
            return self.gain * x

    energy = ift.GaussianEnergy(DATA) @ (op := Called()) @ A
    for op.gain in (2.0, 5.0):
        misfit = 0.3 * op.gain - 2
        assert_allclose(solvers_view(energy), [4 * misfit**2, op.gain * misfit, op.gain**2])


def _read_only_view(values):
    view = values[:]
    view.setflags(write=False)
    return ift.AnyArray(view)


@pytest.mark.parametrize("wrap", [np.asarray, ift.AnyArray, _read_only_view])
@pytest.mark.parametrize(
    "build",
    [
        lambda a: UNIT.clip(a, None),
        lambda a: UNIT.clip(None, a_max=a),
        lambda a: UNIT.power(a),
        lambda a: UNIT.ptw_pre("exponentiate", a),
        lambda a: ift.makeOp(ift.Field(LINE, a)),
        lambda a: ift.Adder(ift.makeField(LINE, a)),
    ],
)
def test_a_write_to_an_argument_changes_nothing(build, wrap):
    values = np.linspace(1, 2, 8)
    earlier_view, x = values[:], ift.full(LINE, 1.5)
    op, expected = build(wrap(values)), build(values.copy())(x)
    earlier_view += 1
    ift.extra.assert_equal(op(x), expected)


def test_the_deepest_model_that_runs_plainly_runs_in_solvers():
    def nested(depth):
        model = A
        for _ in range(depth):
            model = 0.5 * model.tanh() + ift.FieldAdapter(LINE, "a")
        return ift.GaussianEnergy(DATA) @ model

    for depth in range(130, 0, -10):
        try:
            lin = (energy := nested(depth))(ift.Linearization.make_var(POSITION, True))
            break
        except RecursionError:
            continue
    assert 70 <= depth < 130
    assert_allclose(ift.EnergyAdapter(POSITION, energy).value, lin.val.asnumpy())


@pytest.mark.parametrize("kind", [Copying, Sandwich])
def test_a_multiple_of_a_sum_draws_from_the_current_covariance(kind):
    def drawn(covariance):
        with ift.random.Context(2):
            return covariance.draw_sample()

    multiple = 4 * (ift.SandwichOperator.make(TWO, UNIT) + (op := kind(1.0)))
    op.gain = 9.0
    with ift.random.Context(2):
        expected = 4 * UNIT.draw_sample() + 6 * UNIT.draw_sample()
    ift.extra.assert_allclose(drawn(multiple), expected)


def test_geovi_follows_a_likelihood_without_a_model():
    def residual(likelihood):
        steps = ift.GradientNormController(iteration_limit=2)
        with ift.random.Context(1):
            hamiltonian = ift.StandardHamiltonian(likelihood, steps, float)
            kl = ift.SampledKLEnergy(DATA, hamiltonian, 1, ift.NewtonCG(steps))
        return next(kl.samples.iterator())

    residual(likelihood := OwnLikelihood(2.0))
    likelihood.gain = 5.0
    ift.extra.assert_allclose(residual(likelihood), residual(OwnLikelihood(5.0)))
