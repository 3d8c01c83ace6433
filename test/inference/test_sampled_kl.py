"""The sampled KL energy: the incumbent's numbers, the same bits, and few reads of the device."""

import copy
import gc
import tracemalloc

import numpy as np
import pytest
from run_problems import assert_compiled

import nifty_cl as ift


def likelihood(library, shape=(24, 22), poisson=True):
    rng, grid = np.random.default_rng(3), library.RGSpace(shape)
    spectrum = (1.0, 0.5), (1.0, 0.5), (0.5, 0.2), (-3.0, 0.5)
    sky = library.SimpleCorrelatedField(grid, 0.0, (0.3, 0.1), *spectrum)
    mask = library.MaskOperator(library.makeField(grid, rng.random(shape) < 0.3))
    counts = library.makeField(mask.target, rng.poisson(2.0, mask.target.shape))
    return library.PoissonianEnergy(counts) @ mask @ sky.exp()


def newton(library, steps=2):
    controller = library.GradientNormController(iteration_limit=steps)
    return library.NewtonCG(controller, max_cg_iterations=6)


def energy(library, lh, geometric=False, pairs=2, dtype=np.float64, **options):
    hamiltonian = library.StandardHamiltonian(
        lh, library.GradientNormController(iteration_limit=5), float
    )
    with library.random.Context(5):
        position = library.from_random(lh.domain, dtype=dtype, std=0.1)
        sampler = newton(library) if geometric else None
        return library.SampledKLEnergy(position, hamiltonian, pairs, sampler, **options)


def flat(field):
    return np.concatenate([np.ravel(values) for values in field.asnumpy().values()])


def numbers(library, kl):
    parts = [kl.gradient, kl.metric(kl.gradient), *kl.samples.iterator()]
    end = newton(library)(kl)[0]
    return np.concatenate([[kl.value, end.value], *map(flat, [*parts, end.position])])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"geometric": True},
        {"mirror_samples": False, "pairs": 9},
        {"napprox": 3},
        {"constants": ["zeromode", "spectrum"], "point_estimates": ["zeromode", "asperity"]},
        {"geometric": True, "point_estimates": ["fluctuations"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("compiled", [True, False])
def test_the_incumbents_numbers(options, compiled, incumbent):
    wanted = numbers(incumbent, energy(incumbent, likelihood(incumbent), **options))
    with ift.config.override(compile=compiled):
        found = numbers(ift, energy(ift, likelihood(ift), **options))
    np.testing.assert_allclose(found, wanted, 1e-7, 1e-7)


@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-8), (np.float32, 2e-2)])
def test_devices_and_precisions(dtype, tolerance, device_id):
    lh = likelihood(ift)
    kl = energy(ift, lh, dtype=dtype, device_id=device_id)
    for field in (kl.gradient, kl.metric(kl.gradient), kl.samples.local_item(1)):
        assert {*field.dtype.values(), *field.device_id.values()} == {np.dtype(dtype), device_id}
    np.testing.assert_allclose(
        numbers(ift, kl), numbers(ift, energy(ift, lh)), tolerance, tolerance
    )


def test_threads_and_the_budget_change_no_bit():
    lh, results = likelihood(ift, (160, 150)), []
    try:
        for threads, budget in [(1, None), (2, None), (5, None), (2, 0)]:
            ift.set_nthreads(threads)
            with ift.config.override(linearization_budget=budget):
                results.append(numbers(ift, energy(ift, lh)).tobytes())
    finally:
        ift.set_nthreads(0)
    assert len(set(results)) == 1
    assert_compiled(lh)


def test_the_budget_bounds_what_an_energy_keeps():
    lh = likelihood(ift, (160, 150))

    def kept(budget):
        with ift.config.override(linearization_budget=budget):
            kl = energy(ift, lh, pairs=4)
            gc.collect()
            tracemalloc.start()
            moved = kl.at(2 * kl.position)
            size = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
        assert np.isfinite(moved.value)
        return size

    assert kept(0) < 0.7 * kept(None)


def test_a_step_reads_the_device_once_and_copies_no_array(device_id):
    kl = energy(ift, likelihood(ift), device_id=device_id)

    def transfers(steps):
        solver = ift.ConjugateGradient(ift.GradientNormController(iteration_limit=steps), 99)
        start = ift.QuadraticEnergy(0 * kl.position, kl.metric, kl.gradient)
        with ift.config.override(fail_on_device_copy=True), ift.track_transfers() as log:
            solver(start)
        return len(log)

    transfers(2)
    assert transfers(12) - transfers(2) == (0 if device_id == -1 else 10)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"constants": ["Xi"]}, "constants must be among"),
        ({"point_estimates": ["Xi"]}, "point_estimates must be among"),
        ({"pairs": 0}, "n_samples must be positive"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        energy(ift, likelihood(ift), **options)


def _bare(library, weights):
    grid = library.RGSpace(6)
    data = library.makeField(grid, np.arange(6.0))
    noise = {
        "none": None,
        "number": library.ScalingOperator(grid, 3.0, float),
        "field": library.makeOp(data + 1, sampling_dtype=float),
    }[weights]
    return library.GaussianEnergy(data, noise), library.makeOp(data + 2)


@pytest.mark.parametrize("weights", ["none", "number", "field"])
@pytest.mark.parametrize("geometric", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        lambda lh, diagonal: lh,
        lambda lh, diagonal: lh + lh,
        lambda lh, diagonal: 2 * lh.ducktape("a"),
        lambda lh, diagonal: lh @ diagonal,
        lambda lh, diagonal: lh.ducktape("a"),
    ],
)
def test_likelihoods_without_a_model_draw_as_in_the_incumbent(build, geometric, weights, incumbent):
    def first_sample(library):
        sample = energy(library, build(*_bare(library, weights)), geometric).samples.local_item(0)
        return (sample["a"] if hasattr(sample, "keys") else sample).asnumpy()

    np.testing.assert_allclose(first_sample(ift), first_sample(incumbent), 1e-7)


def test_a_deep_copy_of_a_compiled_energy_works(device_id):
    kl = energy(ift, likelihood(ift), device_id=device_id)
    np.testing.assert_array_equal(numbers(ift, copy.deepcopy(kl)), numbers(ift, kl))


@pytest.mark.cuda
def test_sampling_on_a_device_makes_no_host_array():
    with ift.config.override(simulated_devices=0 if ift.device_count() else 2):
        lh = likelihood(ift)
        kl = energy(ift, lh, device_id=0)
        hamiltonian = ift.StandardHamiltonian(lh, ift.GradientNormController(iteration_limit=2))
        with ift.config.override(fail_on_nontrivial_anyarray_creation_on_host=True):
            assert np.isfinite(ift.SampledKLEnergy(kl.position, hamiltonian, 1, None).value)
