"""Solvers see a model as it is: wrapped, subclassed, patched, pickled or with integers."""

import copy
import pickle
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift
from nifty_cl.fields.packing import to_host_vector

LINE = ift.RGSpace(600)
WAVE = 2 + np.sin(np.arange(600.0))
A, B = ift.Variable(LINE, "a"), ift.Variable(LINE, "b")


@pytest.fixture(params=["strict", False], autouse=True)
def compiled(request):
    with ift.config.override(compile=request.param):
        yield bool(request.param)


def steps(limit=10):
    return ift.GradientNormController(1e-9, iteration_limit=limit)


def gaussian(weight=1.0):
    return ift.GaussianEnergy(ift.full(LINE, 2.0), ift.ScalingOperator(LINE, weight, float))


def numbers(energy, x):
    return np.hstack([energy.value, *map(to_host_vector, (energy.gradient, energy.metric(x)))])


def plain_numbers(op, x):
    result = op(ift.Linearization.make_var(x, True))
    return np.hstack(
        [result.val.asnumpy(), *map(to_host_vector, (result.gradient, result.metric(x)))]
    )


def assert_current(op):
    x = ift.full(op.domain, 0.3)
    assert_allclose(numbers(ift.EnergyAdapter(x, op, want_metric=True), x), plain_numbers(op, x))


class Wrapper(ift.EnergyOperator):
    def __init__(self, inner):
        self._inner, self._domain = inner, inner.domain

    def apply(self, x):
        return 10 * self._inner(x)

    def __getattr__(self, name):
        return getattr(self._inner, name)


def test_a_wrapper_that_passes_on_attributes():
    assert_current(Wrapper(ift.StandardHamiltonian(gaussian() @ A)))
    x = ift.full(A.domain, 1.0)
    assert_allclose(ift.compile(Wrapper(gaussian() @ A))(x).asnumpy(), 3000)


class Tempered(ift.StandardHamiltonian):
    def apply(self, x):
        return ift.StandardHamiltonian(99 * self._lh, self.iteration_controller, float)(x)


class TemperedWithItsLikelihood(Tempered):
    likelihood_energy = property(lambda self: 99 * self._lh)


class TemperedWhenCalled(ift.StandardHamiltonian):
    def __call__(self, x):
        return ift.StandardHamiltonian(99 * self._lh, self.iteration_controller, float)(x)


class NarrowPrior(ift.StandardHamiltonian):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._prior = 99 * self._prior


class Watched(ift.StandardHamiltonian):
    def apply(self, x):
        return super().apply(x)


@pytest.mark.parametrize(
    "kind", [Tempered, TemperedWithItsLikelihood, TemperedWhenCalled, NarrowPrior]
)
@pytest.mark.parametrize("geometric", [False, True])
@pytest.mark.parametrize("point_estimates", [[], ["b"]])
def test_samples_follow_a_subclass_of_the_hamiltonian(kind, geometric, point_estimates):
    hamiltonian = kind(gaussian() @ A + gaussian() @ B, steps(), float)
    x, minimizer = ift.full(hamiltonian.domain, 0.3), ift.NewtonCG(steps(2)) if geometric else None
    kl = ift.SampledKLEnergy(x, hamiltonian, 2, minimizer, point_estimates=point_estimates)
    assert_allclose(np.std([r["a"].asnumpy() for r in kl.samples.residuals]), 0.1, 0.1)
    assert_allclose(to_host_vector(kl.metric(x)), 30)


@pytest.mark.parametrize("geometric", [False, True])
def test_a_subclass_with_the_usual_metric_has_the_usual_samples(geometric):
    def residual(kind):
        hamiltonian = kind(gaussian() @ (A.exp() * B), steps(), float)
        x, minimizer = ift.full(hamiltonian.domain, 0.3), ift.NewtonCG(steps(1))
        with ift.random.Context(1):
            kl = ift.SampledKLEnergy(
                x, hamiltonian, 1, minimizer if geometric else None, point_estimates=["b"]
            )
        return to_host_vector(kl.samples.residuals[0])

    assert_array_equal(residual(Watched), residual(ift.StandardHamiltonian))


def test_a_subclass_outlasts_fixing_keys():
    whole = Tempered(gaussian() @ (A + B), steps(), float)
    partial = whole.simplify_for_constant_input(ift.full(B.domain, 0.5))[1]
    result = partial(ift.Linearization.make_var(ift.full(A.domain, 0.5), True))
    assert_allclose(result.val.asnumpy(), 600 * (99 / 2 + 1 / 8))
    assert_allclose(to_host_vector(result.metric.draw_sample(True)).std(), 0.1, 0.1)


class Lookup(ift.Operator):
    def __init__(self, labels):
        self._domain, self._target = ift.makeDomain({"a": LINE, "b": LINE, "class": LINE}), A.target
        self._labels = labels

    def apply(self, x):
        labels = (x if x.jac is None else x.val)["class"].asnumpy()
        assert_array_equal(labels, self._labels, strict=True)
        return x["a"] * ift.makeField(LINE, 1.0 + labels % 3) + x["b"]


def labelled(labels):
    fields = {"a": WAVE, "b": WAVE, "class": labels}
    return ift.MultiField.from_dict({key: ift.makeField(LINE, v) for key, v in fields.items()})


LABELS = [np.arange(600) + 2**60, np.arange(600) % 2 == 0, np.arange(600).astype(np.uint8)]


@pytest.mark.parametrize("labels", LABELS, ids=["big", "bool", "uint8"])
@pytest.mark.parametrize("fixed", [["class"], ["b", "class"]])
def test_integer_constants_stay_as_they_are(labels, fixed):
    x, likelihood = labelled(labels), gaussian() @ Lookup(labels)
    energy = ift.EnergyAdapter(x, likelihood, fixed, True)
    assert_allclose(energy.at(energy.position).value, likelihood(x).asnumpy())
    energy.metric.draw_sample()
    hamiltonian = ift.StandardHamiltonian(likelihood, steps(3))
    for minimizer in (None, ift.NewtonCG(steps(1))):
        kl = ift.SampledKLEnergy(x, hamiltonian, 1, minimizer, True, fixed, fixed)
        assert ift.NewtonCG(steps(1))(kl)[0].value < kl.value
        assert_array_equal(kl.samples.local_item(0)["class"].asnumpy(), labels, strict=True)


@pytest.mark.parametrize("labels", LABELS[1:], ids=["bool", "uint8"])
def test_integer_point_estimates_stay_until_they_are_moved(labels):
    hamiltonian = ift.StandardHamiltonian(gaussian() @ Lookup(labels), steps(3))
    kl = ift.SampledKLEnergy(labelled(labels), hamiltonian, 1, None, point_estimates=["class"])
    assert_allclose(kl.value, np.mean([hamiltonian(x).asnumpy() for x in kl.samples.iterator()]))
    assert_array_equal(kl.gradient["class"].asnumpy(), labels.astype(float), strict=True)


def test_an_integer_point_estimate_moves_like_a_float():
    def end(start):
        hamiltonian = ift.StandardHamiltonian(gaussian() @ (A * B.exp()), steps(3))
        with ift.random.Context(1):
            kl = ift.SampledKLEnergy(
                ift.full(hamiltonian.domain, start), hamiltonian, 1, None, point_estimates=["b"]
            )
        return to_host_vector(ift.NewtonCG(steps(1))(kl)[0].position)

    assert_allclose(end(1), end(1.0), 1e-9)


def test_other_integers_are_seen():
    likelihood = gaussian() @ (A * B)
    for factor in (2, 3):
        x = ift.MultiField.from_dict({"a": ift.full(LINE, 2.0), "b": ift.full(LINE, factor)})
        assert ift.EnergyAdapter(x, likelihood, ["b"]).value == 300 * (2 * factor - 2) ** 2


def test_a_run_keeps_integer_constants(tmp_path):
    options = {"constants": ["class"], "point_estimates": ["class"], "output_directory": tmp_path}
    options |= {"plot_energy_history": False, "plot_minisanity_history": False, "resume": True}
    likelihood, start = gaussian() @ Lookup(LABELS[0]), labelled(LABELS[0])
    for total in (1, 2):
        solvers = ift.NewtonCG(steps(1)), steps(2)
        samples = ift.optimize_kl(
            likelihood, total, lambda i: i, *solvers, initial_position=start, **options
        )
    assert_array_equal(samples.mean["class"].asnumpy(), LABELS[0], strict=True)


class Gain(ift.EndomorphicOperator):
    def __init__(self, factor=2.0):
        self._domain, self._capability, self.factor = ift.makeDomain(LINE), 3, factor

    def apply(self, x, mode):
        return self.factor * x


COPIES = [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))]


@pytest.mark.parametrize("copied", COPIES, ids=["deepcopy", "pickle"])
@pytest.mark.parametrize("budget", [None, 0])
def test_copies_give_the_same_bits(copied, budget, device_id):
    likelihood = ift.GaussianEnergy(ift.makeField(LINE, WAVE)) @ (A.exp() * B)
    hamiltonian = ift.StandardHamiltonian(likelihood, steps(2), float)
    x = ift.from_random(likelihood.domain, device_id=device_id)
    with ift.config.override(linearization_budget=budget):
        energies = [ift.EnergyAdapter(x, hamiltonian, keys, True) for keys in ([], ["b"])]
        energies += [ift.SampledKLEnergy(x, hamiltonian, 2, None, constants=["b"])]
        for energy in energies:
            twin, v = copied(energy), energy.position
            assert_array_equal(numbers(twin, v), numbers(energy, v))
            assert_array_equal(numbers(twin.at(2 * v), v), numbers(energy.at(2 * v), v))
            assert_array_equal(
                *(to_host_vector(m(v)) for m in (energy.metric, copied(energy.metric)))
            )
        result = copied(ift.compile(likelihood))(ift.Linearization.make_var(x, True))
        twin = copied(result)
        found = [twin.val.asnumpy(), *map(to_host_vector, (twin.gradient, twin.metric(x)))]
        assert_allclose(np.hstack(found), plain_numbers(likelihood, x), 1e-10, 1e-12)


def test_a_deep_copy_has_operators_of_its_own():
    x, gain = ift.full(A.domain, 0.0), Gain()
    twin = copy.deepcopy(ift.EnergyAdapter(x, gaussian() @ gain @ A.exp(), want_metric=True))
    gain.factor = 5.0
    assert_allclose(to_host_vector(twin.metric(x + 1)), 4)


@pytest.mark.parametrize("recordable", [False, True])
@pytest.mark.parametrize("on_instance", [False, True])
def test_patches_are_followed(recordable, on_instance):
    kind = type("Patched", (Gain,), {"recordable": recordable})
    energy = gaussian() @ (gain := kind()) @ A.exp()
    assert_current(energy)
    for offset in (1.0, 2.0):
        if on_instance:
            gain.apply = lambda x, mode, offset=offset: (gain.factor + offset) * x
        else:
            kind.apply = lambda self, x, mode, offset=offset: (self.factor + offset) * x
        assert_current(energy)
        gain.factor += 3
        assert_current(energy)


def test_a_patch_reaches_a_metric_that_exists():
    kind, x = type("Patched", (Gain,), {}), ift.full(A.domain, 0.0)
    metric = ift.EnergyAdapter(x, gaussian() @ kind() @ A.exp(), want_metric=True).metric
    kind.apply = lambda self, x, mode: 3.0 * x
    assert_allclose(to_host_vector(metric(x + 1)), 9)


class CountedTransform(Gain):
    def apply(self, x, mode):
        self.factor[mode] += 1
        return x


def two_instruments(transform):
    sky = (transform @ A).exp()
    return gaussian() @ sky + gaussian(3.0) @ sky.sqrt()


def test_a_shared_sky_is_transformed_once_per_product():
    calls, x = Counter(), ift.from_random(A.domain, std=0.1)
    likelihood = two_instruments(CountedTransform(calls))
    hamiltonian = ift.StandardHamiltonian(likelihood, steps(1), float)
    metrics = [
        ift.EnergyAdapter(x, hamiltonian, want_metric=True).metric,
        ift.SampledKLEnergy(x, hamiltonian, 1, None, mirror_samples=False).metric,
        ift.compile(likelihood)(ift.Linearization.make_var(x, True)).metric,
    ]
    for metric in metrics:
        calls.clear()
        metric(x)
        assert calls == {1: 1, 2: 1}
    assert_current(hamiltonian)


def test_geovi_transforms_a_shared_sky_as_often_as_one_with_a_single_use():
    def more_calls_for_more_steps(build):
        totals = []
        for limit in (1, 3):
            likelihood = build(CountedTransform(calls := Counter()))
            hamiltonian = ift.StandardHamiltonian(likelihood, steps(limit), float)
            x = ift.from_random(A.domain, std=0.5)
            ift.SampledKLEnergy(x, hamiltonian, 1, ift.NewtonCG(steps(0)))
            totals.append(calls.total())
        return totals[1] - totals[0]

    single = more_calls_for_more_steps(lambda transform: gaussian() @ (transform @ A).exp())
    assert more_calls_for_more_steps(two_instruments) == single == 4
