import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose
from run_problems import DATA, SIZE, infer, likelihood, logged, newton, numbers, same_bits

import nifty_cl as ift

LINE = ift.RGSpace(SIZE)


@pytest.mark.parametrize("geometric", [False, True])
def test_a_linear_gaussian_problem_has_the_dense_posterior(rng, geometric):
    # Many independent copies of one small problem make few samples enough for its covariance.
    copies, pairs, matrix, data = 500, 4, rng.normal(size=(3, 3)), rng.normal(size=3)
    domain = ift.makeDomain((ift.UnstructuredDomain(copies), ift.UnstructuredDomain(3)))
    response = ift.FunctionOperator(domain, domain, lambda x: x @ matrix.T, lambda y: y @ matrix)
    observed = ift.makeField(domain, np.tile(data, (copies, 1)))
    energy = ift.GaussianEnergy(observed, ift.ScalingOperator(domain, 4.0, float))
    exact = ift.GradientNormController(tol_abs_gradnorm=1e-9, iteration_limit=20)
    with ift.config.override(compile=False):
        samples = ift.optimize_kl(
            energy @ response.ducktape("x"),
            1,
            pairs,
            newton(),
            exact,
            newton() if geometric else None,
        )
    covariance = np.linalg.inv(np.eye(3) + 4 * matrix.T @ matrix)
    mean = covariance @ matrix.T @ (4 * data)
    assert_allclose(samples.average()["x"].asnumpy(), np.tile(mean, (copies, 1)), atol=1e-9)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    white = np.concatenate([(s["x"].asnumpy() - mean) @ whitening.T for s in samples.iterator()])
    assert_allclose(white.T @ white / len(white), np.eye(3), atol=4 * (2 / copies / pairs) ** 0.5)


def test_default_solvers_find_the_closed_form():
    noise = ift.ScalingOperator(LINE, 4.0, float)
    energy = ift.GaussianEnergy(ift.makeField(LINE, DATA), noise).ducktape("a")
    for pairs in (0, 2):
        samples = ift.optimize_kl(energy, 2, pairs)
        assert_allclose(samples.average()["a"].asnumpy(), 0.8 * DATA, atol=1e-9)
        assert samples.n_samples == max(2 * pairs, 1) and samples.verdict.settled


def halved_mean(index):
    return None if index != 1 else lambda samples: 0.5 * samples.average().extract_by_keys(["a"])


CASES = {
    "MGVI": lambda lib: {"pairs": 2},
    "MAP": lambda lib: {"pairs": 0, "constants": ["b"]},
    "geoVI": lambda lib: {"nonlinear_sampling_minimizer": newton(lib), "iterations": 2},
    "geoVI with fixed keys": lambda lib: {
        "energy": likelihood(lib, "abc"),
        "iterations": 1,
        "nonlinear_sampling_minimizer": newton(lib),
        "constants": ["c"],
        "point_estimates": ["b"],
    },
    "schedules": lambda lib: {
        "energy": lambda i: likelihood(lib, "abc"[: i + 2]),
        "pairs": lambda i: [0, 2, 1][i],
        "constants": lambda i: ["a"][: i % 2],
        "point_estimates": lambda i: ["b"][: i // 2],
    },
    "transition": lambda lib: {"transitions": halved_mean, "iterations": 2},
    "repeated streams": lambda lib: {"fresh_stochasticity": lambda i: i != 2, "initial_index": 2},
    "partial start": lambda lib: {
        "initial_position": lib.full(likelihood(lib, "b").domain, 0.5),
        "iterations": 1,
    },
}


@pytest.mark.parametrize("case", CASES)
def test_the_same_seed_gives_the_incumbents_run(incumbent, case):
    ours, theirs = (infer(ift=lib, **CASES[case](lib)) for lib in (ift, incumbent))
    assert type(ours[0]).__name__ == type(theirs[0]).__name__
    assert_allclose(numbers(ours), numbers(theirs), rtol=1e-8, atol=1e-10)


def test_the_streams_are_left_as_the_incumbent_leaves_them(incumbent):
    def later_draws(lib):
        controller = lib.GradientNormController(iteration_limit=1)
        # The incumbent would plot into the output directory of an earlier call.
        no_plots = {"plot_energy_history": False, "plot_minisanity_history": False}
        with lib.random.Context(1):
            lib.optimize_kl(likelihood(lib), 2, 0, newton(lib), controller, **no_plots)
            return lib.random.current_rng().normal(), lib.random.spawn_sseq(1)[0].spawn_key

    assert later_draws(ift) == later_draws(incumbent)


def test_threads_change_no_bit():
    energy, before = likelihood(data=np.random.default_rng(0).normal(size=11000)), ift.nthreads()
    results = []
    try:
        for count in (1, 2, 5):
            ift.set_nthreads(count)
            results.append(infer(energy, 1, 2, nonlinear_sampling_minimizer=newton()))
    finally:
        ift.set_nthreads(before)
    assert same_bits(results[0], results[1]) and same_bits(results[0], results[2])


@pytest.mark.parametrize("dtype, tolerance", [(None, 1e-9), (np.float32, 1e-3)])
def test_a_device_and_a_precision_agree_with_the_host(device_id, dtype, tolerance):
    options = {"energy": lambda i: likelihood(keys="abc"[: i + 2]), "iterations": 2}
    samples, mean = result = infer(device_id=device_id, dtype=dtype, **options)
    for field in (mean, samples.local_item(1)):
        assert set(field.device_id.values()) == {device_id}
        assert set(field.dtype.values()) == {np.dtype(dtype)}
    assert_allclose(numbers(result), numbers(infer(**options)), atol=tolerance)


def test_each_key_can_start_on_its_own_device():
    with ift.config.override(simulated_devices=2):
        devices = {"a": "cuda", "b": "cpu"}
        assert infer(device_id=devices, dry_run=True)[1].device_id == {"a": 0, "b": -1}
        with pytest.raises(ValueError, match="device_id must put the keys that vary on one GPU"):
            infer(device_id={"a": 0, "b": 1})
        result = infer(iterations=1, device_id=devices)
        assert_allclose(numbers(result), numbers(infer(iterations=1)), atol=1e-12)


def test_the_copy_guard_spares_the_runs_own_copies_and_catches_a_users(tmp_path):
    copies = [lambda x: ift.AnyArray(x.asnumpy()).at(0)] * 2
    leaky = ift.FunctionOperator(LINE, LINE, *copies, recordable=False)
    with ift.config.override(simulated_devices=2, fail_on_device_copy=True):
        exports = {"a": ift.Variable(LINE, "a")}
        options = {"device_id": 0, "output_directory": tmp_path, "export_operator_outputs": exports}
        infer(iterations=1, **options)
        assert infer(iterations=2, resume=True, **options)[1].device_id["a"] == 0
        with pytest.raises(RuntimeError, match="forbids this copy device 0 -> host"):
            infer(ift.GaussianEnergy(domain=LINE) @ leaky.ducktape("a"), device_id=0)


def test_checks_and_reports_change_no_bit(tmp_path):
    class Doubling(ift.EndomorphicOperator):
        _domain, _capability = ift.makeDomain(LINE), 3

        def apply(self, x, mode):
            return 2 * x

    energy = likelihood() + ift.GaussianEnergy(domain=LINE) @ Doubling().ducktape("a")
    plain = infer(energy, 2, sanity_checks=False)
    assert same_bits(plain, infer(energy, 2, output_directory=tmp_path))


def test_callbacks_see_each_iteration_and_can_end_the_run():
    seen = []
    infer(
        iterations=5,
        initial_index=1,
        inspect_callback=lambda samples, index: seen.append((index, samples.n_samples)),
        terminate_callback=lambda index: seen.append("asked") or index == 2,
    )
    assert seen == [(1, 2), "asked", (2, 2), "asked"]


def test_earlier_samples_are_freed_before_the_next_are_drawn():
    earlier, alive = [], []

    class Counting(ift.NewtonCG):
        def __call__(self, energy):
            gc.collect(1)
            alive.append(sum(reference() is not None for reference in earlier))
            return super().__call__(energy)

    infer(
        kl_minimizer=Counting(ift.GradientNormController(iteration_limit=1)),
        inspect_callback=lambda samples: earlier.append(weakref.ref(samples.residuals[0])),
    )
    assert alive == [0, 0, 0]


def test_a_dry_run_applies_transitions_and_nothing_else(tmp_path):
    options = {"dry_run": True, "output_directory": tmp_path / "run", "transitions": halved_mean}
    start = ift.full(likelihood().domain, 1.0)
    _, mean = infer(
        lambda i: likelihood(keys="ab" if i < 1 else "ac"), initial_position=start, **options
    )
    assert mean.keys() == ("a", "c") and np.all(mean["a"].asnumpy() == 0.5)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"energy": ift.GaussianEnergy(domain=LINE)}, "likelihood_energy must have a MultiDomain"),
        ({"energy": ift.Variable(LINE, "a")}, "likelihood_energy must be an energy"),
        ({"iterations": 2.5}, "total_iterations must be an integer"),
        ({"initial_index": 3}, "initial_index must be less than total_iterations=3"),
        ({"pairs": lambda i: 1 - i}, r"n_samples\(2\) must be non-negative, got -1"),
        ({"kl_minimizer": ift.NewtonCG}, "kl_minimizer must be of type Minimizer"),
        ({"constants": lambda i: ["typo"][: i // 2]}, r"constants\(2\) .* got \['typo'\]"),
        ({"constants": ["a", "b"]}, "constants must leave a key"),
        ({"point_estimates": ["a", "b"]}, "point_estimates must leave a key"),
        ({"energy": lambda i: likelihood(keys="ab"[: 2 - i // 2])}, r"got also \['b'\]"),
        ({"initial_position": ift.full(likelihood().domain, np.nan)}, "initial_position .*finite"),
        ({"initial_position": ift.full({"a": ift.RGSpace(2)}, 0.0)}, "'a' of initial_position"),
        ({"fresh_stochasticity": False}, "must be True in iteration 0"),
        ({"resume": True}, "needs an output_directory"),
        ({"dry_run": "False"}, "dry_run must be True or False"),
        ({"save_strategy": "newest"}, "save_strategy must be"),
        ({"export_operator_outputs": {"pickle": ift.Variable(LINE, "a")}}, "got 'pickle'"),
        ({"export_operator_outputs": {"../a": ift.Variable(LINE, "a")}}, "inside output_dir"),
        ({"export_operator_outputs": {"a": np.exp}}, "must be an operator"),
        ({"terminate_callback": lambda: True}, "terminate_callback must take"),
        ({"transitions": lambda i: 3}, r"transitions\(0\) must be None or a function"),
        ({"dtype": int}, "dtype must be float32, float64 or None"),
        ({"device_id": 99}, "device_id=99 is not available"),
        ({"device_id": {"a": -1}}, r"got none for \['b'\]"),
        ({"comm": 4}, "comm must be"),
    ],
)
def test_bad_input_is_refused_before_any_iteration(options, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        infer(inspect_callback=lambda samples: pytest.fail("an iteration ran"), **options)


class Root(ift.Operator):
    _domain = _target = ift.makeDomain(LINE)

    def apply(self, x):
        return x._each_array(np.sqrt) if x.jac is None else x.new(*self._with_slope(x.val))

    def _with_slope(self, x):
        return self.apply(x), ift.makeOp(0.5 / self.apply(x))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("sanity_checks", [True, False])
@pytest.mark.parametrize(
    "start, pairs, culprit",
    [(-1.0, 0, "Root gave nan"), (0.0, 0, "derivative of Root gave"), (0.01, 3, "Root gave nan")],
)
def test_the_first_operator_with_a_bad_output_is_named(
    tmp_path, sanity_checks, start, pairs, culprit
):
    energy = ift.GaussianEnergy(domain=LINE) @ Root().ducktape("a").tanh()
    options = {"initial_position": ift.full(energy.domain, start), "output_directory": tmp_path}
    with pytest.raises(RuntimeError, match=f"not finite .* iteration 0: .*{culprit}"):
        infer(energy, 1, pairs, sanity_checks=sanity_checks, **options)
    assert not (tmp_path / "pickle").exists()


def test_a_wrong_adjoint_is_refused_and_a_rough_one_reported():
    def energy(factor):
        op = ift.FunctionOperator(LINE, LINE, lambda x: 2 * x, lambda y: factor * y)
        return ift.GaussianEnergy(ift.makeField(LINE, DATA)) @ op.ducktape("a")

    for factor in (-2.0, 1.0, 0.0):
        with pytest.raises(ValueError, match="adjoint of FunctionOperator"):
            infer(energy(factor), 1)
    for factor, warned in ((2.0, False), (2.02, True)):
        with logged() as lines:
            infer(energy(factor), 1)
        assert any("adjoint" in line for line in lines) == warned


def test_an_operator_from_a_namespace_without_a_name_is_checked():
    apply = eval("lambda self, x, mode: x if mode == self.TIMES else -x", {})
    members = {"_domain": ift.makeDomain(LINE), "_capability": 3, "apply": apply}
    flip = type("Flip", (ift.EndomorphicOperator,), members)()
    with pytest.raises(ValueError, match="adjoint of Flip"):
        infer(ift.GaussianEnergy(domain=LINE) @ flip.ducktape("a"))
