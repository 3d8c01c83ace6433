"""The Objective against closed forms, and samples as an axis of the launch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift
from nifty_cl.compiler import program
from nifty_cl.fields.packing import Packing, to_host_vector
from nifty_cl.inference.kl.sampled_energy import SampledKLEnergyClass
from nifty_cl.objectives import model
from nifty_cl.objectives.energy import EnergyFunction
from nifty_cl.objectives.objective import Objective

LINE = ift.RGSpace(37)
DATA = np.cos(np.arange(37.0))


def exponential():
    noise = ift.ScalingOperator(LINE, 4.0, float)
    likelihood = (
        ift.GaussianEnergy(ift.makeField(LINE, DATA), noise) @ ift.Variable(LINE, "a").exp()
    )
    return ift.StandardHamiltonian(likelihood, prior_sampling_dtype=float)


@pytest.mark.parametrize("compiled", [False, True])
def test_value_gradient_and_metric(compiled, device_id):
    energy = exponential()
    x = ift.from_random(energy.domain, std=0.3, device_id=device_id)
    a = to_host_vector(x)
    with ift.config.override(compile=compiled and "strict", compile_min_size=0):
        objective = Objective(EnergyFunction.of(energy, True))
        value = objective.value_and_gradient(x, gradient := Packing.of(x).empty())
        linearized = objective.linearize(x)
        single = linearized.metric(np.float32)
        products = [to_host_vector(metric(x)) for metric in (linearized.metric(), single)]
    assert value == linearized.value
    assert_allclose(value, 2 * ((np.exp(a) - DATA) ** 2).sum() + 0.5 * a @ a)
    assert_allclose(gradient.asnumpy(), 4 * (np.exp(a) - DATA) * np.exp(a) + a)
    assert_array_equal(to_host_vector(linearized.gradient), gradient.asnumpy())
    assert_allclose(products[0], (4 * np.exp(2 * a) + 1) * a, 1e-13)
    assert_allclose(products[1], products[0], 1e-5)
    assert single.packing.dtype == np.float32 and (products[1] != products[0]).any()


def test_a_buffer_that_does_not_fit_is_refused():
    energy = exponential()
    x = ift.full(energy.domain, 0.0)
    with pytest.raises(ValueError, match="gradient must have shape, dtype and device"):
        Objective(EnergyFunction.of(energy, False)).value_and_gradient(x, ift.AnyArray(np.ones(3)))


def test_the_preconditioner_inverts_a_diagonal_metric():
    energy = exponential()
    x = ift.from_random(energy.domain)
    linearized = ift.EnergyAdapter(x, energy, want_metric=True)._linearized
    ones = linearized.preconditioner(400)(linearized.metric()(ift.full(x.domain, 1.0)))
    assert_allclose(to_host_vector(ones), 1, 0.3)


class Roll(ift.EndomorphicOperator):
    def __init__(self, domain):
        self._domain, self._capability = ift.makeDomain(domain), 3

    def apply(self, x, mode):
        rolled = np.roll(x.asnumpy(), 1 if mode == self.TIMES else -1, 0)
        return ift.makeField(self._domain, rolled).at(x.device_id)


def correlated(shape=(9, 7), response=lambda domain: ift.ScalingOperator(domain, 1.0)):
    grid, spectrum = ift.RGSpace(shape), [(1.0, 0.5), (1.0, 0.5), (0.5, 0.2), (-3.0, 0.5)]
    sky = response(grid) @ ift.SimpleCorrelatedField(grid, 0.0, (0.3, 0.1), *spectrum)
    mask = ift.MaskOperator(ift.from_random(grid) > 0.5)
    return ift.PoissonianEnergy(ift.full(mask.target, 2)) @ mask @ sky.exp(), {}


def complex_keys():
    product = ift.Variable(LINE, "z") * ift.Variable(LINE, "a").exp()
    op = ift.FFTOperator(LINE) @ product + ift.FFTOperator(LINE) @ ift.Variable(LINE, "z")
    return ift.GaussianEnergy(ift.from_random(op.target, dtype=complex)) @ op, {"z": complex}


def kl_of(likelihood, dtypes, count, device_id, constants=(), single=False):
    def draw():
        fields = {}
        for key, domain in likelihood.domain.items():
            dtype = np.dtype(dtypes.get(key, float))
            dtype = np.dtype({"d": "f", "D": "F"}[dtype.char]) if single else dtype
            fields[key] = ift.from_random(domain, dtype=dtype, std=0.3, device_id=device_id)
        return ift.MultiField.from_dict(fields)

    with ift.random.Context(count):
        signs = [k % 3 == 1 for k in range(count)]
        samples = ift.ResidualSampleList(draw(), [draw() for _ in signs], signs)
    hamiltonian = ift.StandardHamiltonian(likelihood)
    return SampledKLEnergyClass(samples, hamiltonian, constants, None, True), hamiltonian


def numbers(energy, vector):
    return np.hstack([energy.value, *map(to_host_vector, (energy.gradient, energy.metric(vector)))])


def sample_by_sample(kl, hamiltonian, constants=()):
    with ift.config.override(compile=False):
        own = (ift.EnergyAdapter(x, hamiltonian, constants, True) for x in kl.samples.iterator())
        return np.mean([numbers(energy, kl.position) for energy in own], 0)


@pytest.fixture
def gpu(device_id):
    if device_id == -1:
        pytest.skip("the host takes one sample at a time")
    return device_id


@pytest.fixture
def replays(monkeypatch):
    """The number of samples in each replay of a program."""
    seen, original = [], program.Replay.run

    def counted(self, items, workspace):
        if items and items[0] is self.items[0]:
            seen.append(self._memory.samples)
        original(self, items, workspace)

    monkeypatch.setattr(program.Replay, "run", counted)
    monkeypatch.setattr(program, "_FEWEST_IN_GRAPH", np.inf)  # A CUDA graph would hide the replays.
    return seen


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(
    "problem, constants",
    [(correlated, ()), (correlated, ("spectrum", "zeromode")), (complex_keys, ())],
)
def test_a_batch_equals_its_samples(problem, constants, single, gpu, replays):
    likelihood, dtypes = problem()
    for count in (3, 11):
        kl, hamiltonian = kl_of(likelihood, dtypes, count, gpu, constants, single)
        found = numbers(kl, kl.position)
        assert replays.count(count) == 2
        wanted = sample_by_sample(kl, hamiltonian, constants)
        assert_allclose(found, wanted, *[2e-4 if single else 1e-11] * 2)


def test_replays_do_not_grow_with_the_samples(gpu, replays):
    likelihood, _ = correlated()

    def work(count):
        kl = kl_of(likelihood, {}, count, gpu)[0]
        system = ift.QuadraticEnergy(0 * kl.position, kl.metric, kl.gradient)
        solver = ift.ConjugateGradient(ift.GradientNormController(iteration_limit=4))
        solver(system)
        replays.clear()
        kl.at(0.5 * kl.position)
        solver(system)
        return len(replays)

    assert work(10) == work(40)


def test_more_terms_than_one_kernel_adds(device_id):
    kl, hamiltonian = kl_of(exponential().likelihood_energy, {}, 131, device_id)
    assert_allclose(numbers(kl, kl.position), sample_by_sample(kl, hamiltonian), 1e-12)
    objective, gradient = kl._linearized.objective, Packing.of(kl.position).empty()
    assert objective.value_and_gradient(kl.position, gradient) == kl.value
    assert_array_equal(gradient.asnumpy(), to_host_vector(kl.gradient))


def test_batches_are_capped_and_the_budget_changes_no_bit(gpu, replays, monkeypatch):
    likelihood, _ = correlated()
    kl, hamiltonian = kl_of(likelihood, {}, 7, gpu)
    own = next(iter(likelihood._compiled_models.values())).compiled.program
    monkeypatch.setattr(model, "_BATCH_BYTES", 3 * max(own.work_bytes, own.state_bytes))
    results = []
    for budget in (None, 0):
        with ift.config.override(linearization_budget=budget):
            replays.clear()
            results.append(numbers(kl_of(likelihood, {}, 7, gpu)[0], kl.position))
        assert max(replays) == 3 and replays.count(3) == (4 if budget is None else 6)
    assert_array_equal(*results)
    assert_allclose(results[0], sample_by_sample(kl, hamiltonian), 1e-11, 1e-11)


def test_users_code_gets_one_sample_at_a_time(gpu, replays):
    opaque = type("Roll", (Roll,), {"recordable": False})
    kl, hamiltonian = kl_of(*correlated(response=opaque), 4, gpu)
    assert_allclose(numbers(kl, kl.position), sample_by_sample(kl, hamiltonian), 1e-11, 1e-11)
    assert set(replays) == {1}


@pytest.mark.parametrize("from_entry", [0, 1])
def test_a_batch_whose_result_changes_is_done_sample_by_sample(from_entry, gpu, monkeypatch):
    original, refused = program.Replay.__call__, []

    def changing(self):
        if self._memory.samples > 1 and self.items is self._program._stages[1 + from_entry]:
            refused.append(True)
            raise model.ChangedResult("another dtype")
        original(self)

    likelihood = exponential().likelihood_energy
    kl_of(likelihood, {}, 3, gpu)
    next(iter(likelihood._compiled_models.values())).compiled.program.has_later_effects = True
    monkeypatch.setattr(program.Replay, "__call__", changing)
    kl, hamiltonian = kl_of(likelihood, {}, 3, gpu)
    assert_allclose(numbers(kl, kl.position), sample_by_sample(kl, hamiltonian), 1e-12)
    assert refused
