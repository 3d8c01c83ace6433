import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nifty_cl as ift

GRID = ift.makeDomain(ift.RGSpace(3))
A, B = ift.FieldAdapter(GRID, "a"), ift.FieldAdapter(GRID, "b")
UNIT = ift.ScalingOperator(GRID, 1.0)
MATRIX = ift.MatrixProductOperator(GRID, np.arange(9.0).reshape(3, 3) / 9)
STEPS = [
    lambda x, y: x.sin(),
    lambda x, y: MATRIX @ x,
    lambda x, y: x + y,
    lambda x, y: x - 0.5 * y,
    lambda x, y: x * y,
    lambda x, y: (UNIT.cos() * UNIT) @ x,
    lambda x, y: (A.tanh() * B) @ (x.ducktape_left("a") + y.ducktape_left("b")),
]


def assert_same(op, better):
    assert (better.domain, better.target) == (op.domain, op.target)
    variable = ift.Linearization.make_var(ift.from_random(op.domain), True)
    expected, found = op(variable), better(variable)
    ift.extra.assert_allclose(better(variable.val), expected.val, 1e-12)
    assert_allclose(ift.to_dense(found.jac), ift.to_dense(expected.jac), atol=1e-11)
    assert_allclose(ift.to_dense(found.jac.adjoint), ift.to_dense(expected.jac).T, atol=1e-11)
    if expected.metric is not None:
        assert_allclose(ift.to_dense(found.metric), ift.to_dense(expected.metric), atol=1e-11)


def counts(op, counter):
    before = counter.count_apply_lin, counter.count_jac, counter.count_jac_adj
    x = ift.from_random(op.domain)
    lin = op(ift.Linearization.make_var(x))
    lin.jac.adjoint(lin.jac(x))
    after = counter.count_apply_lin, counter.count_jac, counter.count_jac_adj
    return {new - old for new, old in zip(after, before)}


@settings(max_examples=50)
@given(
    st.booleans(),
    st.lists(st.tuples(st.sampled_from(STEPS), st.integers(1, 3), st.integers(1, 3)), max_size=6),
)
def test_any_model_keeps_its_numbers_and_does_its_work_once(keyed, steps):
    counter = ift.CountingOperator(GRID)
    parts = [A, B, counter @ A] if keyed else [UNIT, MATRIX, counter]
    for step, first, second in steps:
        parts.append(step(parts[-first], parts[-second]))
    op = parts[-1] * parts[2]
    better = ift.optimise_operator(op)
    assert_same(op, better)
    assert counts(better, counter) == {1}


def test_a_shared_part_with_keys():
    counter = ift.CountingOperator((A + B).domain)
    op = counter["a"].exp() * counter["b"]
    assert counts(op, counter) == {2}
    assert counts(ift.optimise_operator(op), counter) == {1}
    assert_same(op, ift.optimise_operator(op))


def test_repeats_after_another_operator():
    counter = ift.CountingOperator(GRID)
    op = (counter * counter.sin()) @ A.exp()
    assert counts(ift.optimise_operator(op), counter) == {1}


def test_doubling_thirty_times_takes_thirty_steps():
    op, value = UNIT.sin(), np.sin(0.3)
    for _ in range(30):
        op, value = op.cos() * op.exp(), np.cos(value) * np.exp(value)
    assert_allclose(ift.optimise_operator(op)(ift.full(GRID, 0.3)).asnumpy(), value)


def test_likelihoods_that_share_a_sky():
    counter = ift.CountingOperator(GRID)
    sky = counter @ A.exp()
    first = ift.GaussianEnergy(ift.full(GRID, 1.0)) @ (sky * B)
    second = 2 * ift.PoissonianEnergy(ift.full(GRID, 3)) @ sky
    second.name = "counts"
    likelihood = first + second
    better = ift.optimise_operator(likelihood)
    assert ift.is_likelihood_energy(better) and better.data_domain is likelihood.data_domain
    assert counts(better, counter) == {1}
    assert_same(likelihood, better)
    hamiltonian = ift.StandardHamiltonian(likelihood)
    assert counts(ift.optimise_operator(hamiltonian), counter) == {1}
    assert_same(first + first, ift.optimise_operator(first + first))


def test_nothing_to_share():
    op = A.exp() * B
    assert ift.optimise_operator(op) is op
    with pytest.raises(TypeError, match="op must be an operator"):
        ift.optimise_operator(ift.full(GRID, 1.0))


def gaussian(model):
    return ift.GaussianEnergy(ift.full(GRID, 1.0)) @ model


class WithMetric(ift.Operator):
    """An energy that does not say so by its class."""

    _domain, _target = GRID, ift.makeDomain(())

    def apply(self, x):
        return ift.GaussianEnergy(ift.full(GRID, 2.0))(x)


OWN_ENERGY = WithMetric()


@pytest.mark.parametrize(
    "build",
    [
        lambda sky: gaussian(sky) + 2 * (gaussian(sky * B) + gaussian(sky.sin())),
        lambda sky: (
            (gaussian(sky * B) + gaussian(sky))
            @ (A.sin().ducktape_left("a") + B.ducktape_left("b"))
        ),
        lambda sky: (term := gaussian(sky)) + term,
        lambda sky: OWN_ENERGY @ sky + 3 * OWN_ENERGY @ sky,
        lambda sky: (total := sky.sum()) * total,
        lambda sky: (gaussian(sky * B) + gaussian(sky)).simplify_for_constant_input(
            ift.full(B.domain, 0.5)
        )[1],
    ],
)
def test_energies_keep_their_metrics_and_transformations(build):
    counter = ift.CountingOperator(GRID)
    op = build(counter @ A.exp())
    better = ift.optimise_operator(op)
    assert_same(op, better)
    assert counts(better, counter) == {1}
    assert ift.is_likelihood_energy(better) == ift.is_likelihood_energy(op)
    if ift.is_likelihood_energy(op):
        assert_same(op.get_transformation()[1], better.get_transformation()[1])
        x = ift.from_random(op.domain)
        ift.extra.assert_allclose(better.normalized_residual(x), op.normalized_residual(x))


def test_a_seed_keeps_its_samples():
    sky = (A * B).exp()
    op = gaussian(sky) + gaussian(sky * B) + gaussian(sky.sin())
    samples = []
    for energy in (op, ift.optimise_operator(op)):
        with ift.random.Context(3):
            variable = ift.Linearization.make_var(ift.full(op.domain, 0.5), True)
            samples.append(energy(variable).metric.draw_sample())
    ift.extra.assert_allclose(*samples)


def test_a_subclass_of_a_sum_is_not_taken_apart():
    class Doubled(type(A.exp() + B)):
        def apply(self, x):
            return 2 * super().apply(x)

    sky = A.exp()
    op = Doubled([sky, B]) * sky * sky
    assert_same(op, ift.optimise_operator(op))
