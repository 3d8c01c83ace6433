"""What a GPU is asked to do: launches, memory, streams and contexts."""

import gc
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nifty_cl as ift
from nifty_cl.backends import cuda, cuda_context, devices
from nifty_cl.backends.protocol import Transform
from nifty_cl.backends.report import report

GRID = ift.RGSpace((8, 6))
WEIGHTS = np.geomspace(1, 1e4, 48).reshape(8, 6)


@pytest.fixture
def backend():
    if not cuda.probe()[0]:
        pytest.skip(cuda.probe()[1])
    with ift.config.override(simulated_devices=0):
        yield devices.backend_for(0)


def steps(count):
    return ift.GradientNormController(iteration_limit=count)


def likelihood():
    response = ift.HarmonicSmoothingOperator(GRID, 0.05) @ ift.Variable(GRID, "a").exp()
    data = ift.makeField(GRID, 1 + np.sin(WEIGHTS) / 4)
    return ift.GaussianEnergy(data, ift.makeOp(ift.makeField(GRID, WEIGHTS))) @ response


def added_by_five_steps(emulator, solve):
    for _ in range(2):
        solve(4)
    with emulator.count() as short:
        solve(4)
    with emulator.count() as long:
        solve(9)
    return {name: value - getattr(short, name) for name, value in vars(long).items()}


@pytest.mark.parametrize("pairs", [1, 6])
@pytest.mark.parametrize("preconditioned", [False, True])
def test_a_step_is_one_graph_and_one_read(backend, emulator, pairs, preconditioned):
    hamiltonian = ift.StandardHamiltonian(likelihood(), steps(2), prior_sampling_dtype=float)
    start = ift.full(hamiltonian.domain, 0.1).at(0)
    metric = ift.SampledKLEnergy(start, hamiltonian, pairs, None).metric
    diagonal = ift.makeOp(ift.makeField(start.domain, {"a": 1 / WEIGHTS}))

    def solve(count):
        energy = ift.QuadraticEnergy(0 * start, metric, start)
        return ift.ConjugateGradient(steps(count))(energy, diagonal if preconditioned else None)[0]

    added = added_by_five_steps(emulator, solve)
    assert (added["graph_launches"], added["d2h_copies"], added["h2d_copies"]) == (5, 5, 0)
    assert added["host_calls"] <= 10
    found = solve(9)
    ift.extra.assert_allclose(found.gradient, metric(found.position) - start, atol=1e-9)


def test_an_inversion_enabler_steps_in_graphs(backend, emulator):
    smooth = ift.HarmonicSmoothingOperator(GRID, 0.05)
    op = ift.SandwichOperator.make(smooth, ift.makeOp(ift.makeField(GRID, WEIGHTS)))
    op, x = op + ift.ScalingOperator(GRID, 1.0), ift.from_random(GRID, device_id=0)
    controller = steps(0)
    inverse = ift.InversionEnabler(op, controller).inverse

    def solve(count):
        controller._iteration_limit = count
        return inverse(x)

    assert added_by_five_steps(emulator, solve)["graph_launches"] == 5
    ift.extra.assert_allclose(op(solve(200)), x, atol=1e-8)


def test_memory_stays_flat_and_the_result_is_the_hosts(backend):
    pool, used, model = backend.cupy.get_default_memory_pool(), [], likelihood()

    def note(samples):
        gc.collect()
        used.append(pool.used_bytes())

    def run(**options):
        with ift.random.Context(3):
            minimizer = ift.NewtonCG(steps(1), max_cg_iterations=3)
            return ift.optimize_kl(model, 12, 1, minimizer, steps(3), **options).average()

    found = run(device_id=0, inspect_callback=note)
    assert max(used[6:]) <= max(used[:6])
    assert_allclose(found["a"].asnumpy(), run()["a"].asnumpy(), atol=1e-7)


def test_the_default_solvers_make_few_calls_and_give_the_hosts_result(backend, emulator):
    field = ift.SimpleCorrelatedField(GRID, 0, (1, 0.5), (1, 0.5), (1, 0.5), None, (-3, 0.5))
    data, marks = ift.makeField(GRID, np.sin(np.log(WEIGHTS))), []
    model = ift.GaussianEnergy(data, ift.ScalingOperator(GRID, 25.0)) @ field

    def run(**options):
        with ift.random.Context(3):
            return ift.optimize_kl(model, 3, 2, **options).local_item(1).at(-1)

    found = run(device_id=0, inspect_callback=lambda _: marks.append(emulator.counters.host_calls))
    assert marks[2] - marks[1] < 2100
    ift.extra.assert_allclose(found, run(), atol=1e-6)


def test_running_out_of_memory_frees_the_caches_and_tries_again(backend, monkeypatch):
    op = ift.HartleyOperator(GRID).exp().sin().exp()
    compiled, x = ift.compile(op), ift.from_random(GRID, device_id=0)
    wanted, empty, failures = compiled(x).asnumpy(), backend.cupy.empty, [MemoryError()]

    def failing(*args):
        if failures:
            raise failures.pop()
        return empty(*args)

    assert backend.transforms._own.plans
    monkeypatch.setattr(backend.cupy, "empty", failing)
    assert backend.empty((3,), np.dtype(float)).shape == (3,)
    assert not backend.transforms._own.plans
    assert_allclose(compiled(x).asnumpy(), wanted, 1e-13)
    failures += [MemoryError("first"), MemoryError("second")]
    with pytest.raises(MemoryError, match="first"):
        backend.empty((3,), np.dtype(float))


def test_streams_share_neither_plans_nor_work_space(backend):
    values = np.arange(14.0)
    raw, found = ift.AnyArray(values).at(0).val, []
    backend.free_caches()
    for stream in (backend.cupy.cuda.Stream.null, backend.cupy.cuda.Stream(non_blocking=True)):
        with backend.entered(), stream:
            spectrum = backend.fourier(Transform("r2c", (0,)), raw)
            assert_allclose(backend.download(spectrum), np.fft.rfft(values), atol=1e-12)
            found += [backend.address(backend.reusable("role", (9,), raw.dtype)) for _ in "ab"]
    assert len(backend.transforms._own.plans) == 2
    assert found[0] == found[1] != found[2] == found[3]


def test_a_thread_is_not_sent_back_to_a_gpu_that_nobody_uses(backend, monkeypatch):
    if cuda.probe()[0] < 2:
        pytest.skip("needs two GPUs")
    cupy, current = backend.cupy, []
    monkeypatch.setattr(cuda_context, "_in_use", set())
    monkeypatch.setattr(cupy, "get_default_memory_pool", cupy.cuda.MemoryPool)

    def work():
        with cuda_context.Current(cupy, 1):
            current.append(cupy.cuda.runtime.getDevice())
        current.append(cupy.cuda.runtime.getDevice())

    for _ in range(2):
        (thread := threading.Thread(target=work)).start()
        thread.join()
        cuda_context._in_use.add(0)
    assert current == [1, 1, 1, 0]


def test_arithmetic_on_a_solvers_result_takes_one_launch_for_all_keys(backend, emulator):
    host = ift.from_random(dict.fromkeys("abcd", GRID))
    energy = ift.QuadraticEnergy(0 * host.at(0), ift.ScalingOperator(host.domain, 2.0), host.at(0))
    half = ift.ConjugateGradient(steps(1))(energy)[0].position
    with emulator.count() as used:
        found = 3 * half - half
    assert used.launches == 2
    ift.extra.assert_allclose(found.at(-1), host, rtol=1e-14)


def test_a_misaligned_complex_view_is_refused(backend):
    with pytest.raises(ValueError, match="16"):
        ift.AnyArray(np.ones(5)).at(0)[1:].view(complex)


def test_a_gpu_whose_fft_fails_is_not_called_usable(backend, monkeypatch):
    def broken(*args):
        raise ImportError("libcufft.so.12")

    assert backend.fault is None
    monkeypatch.setattr(backend.transforms, "run", broken)
    monkeypatch.delattr(backend, "fault")
    try:
        assert devices.backend_for("auto").device_id != 0
        assert "libcufft.so.12" in report() and "nifty_cl[cuda12]" in report()
    finally:
        del backend.fault
