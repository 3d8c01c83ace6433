"""The default solvers against closed forms, and their coordinates against finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import circulant
from scipy.special import softmax
from scipy.stats import multivariate_normal

import nifty_cl as ift
from nifty_cl.fields.packing import to_host_vector
from nifty_cl.inference.accelerated.frame import Frame
from nifty_cl.inference.accelerated.functions import FrameEnergy
from nifty_cl.inference.accelerated.iteration import BENDINGS, Iteration, Task
from nifty_cl.inference.accelerated.low_rank import leading_eigenpairs
from nifty_cl.inference.accelerated.solving import ErrorController
from nifty_cl.inference.accelerated.start import first_order_keys
from nifty_cl.inference.accelerated.structure import structure_of
from nifty_cl.inference.accelerated.systems import System
from nifty_cl.inference.kl.sampled_energy import residuals_of
from nifty_cl.solvers.linear.solve import from_zero, solve

LINE = ift.RGSpace(64)
SPECTRUM = (1.0, 0.5), (1.0, 0.5), (0.5, 0.2), (-3.0, 0.5)
WAVE = 1 + np.sin(np.arange(64) * np.pi / 16)


def gaussian(model, values, noise):
    weight = ift.ScalingOperator(model.target, noise**-2, float)
    return ift.GaussianEnergy(ift.makeField(model.target, values), weight) @ model


def observed(field, noise=0.05):
    with ift.random.Context(3):
        truth = field(ift.from_random(field.domain))
        return gaussian(field, (truth + ift.from_random(field.target, std=noise)).asnumpy(), noise)


def frame_of(likelihood, mean):
    return Frame(
        likelihood, structure_of(likelihood, mean), mean, mean.keys(), np.random.SeedSequence(1)
    )


@pytest.fixture
def uncompiled():
    with ift.config.override(compile=False):
        yield


@settings(max_examples=5)
@given(st.integers(0, 2**32))
def test_the_energy_is_the_hamiltonian_with_the_coordinates_volume(seed):
    field = ift.SimpleCorrelatedField(ift.RGSpace(8), 0, (1, 0.5), *SPECTRUM)
    likelihood = observed(field, 0.5)
    with ift.random.Context(seed):
        mean, step = ift.from_random(field.domain), ift.from_random(field.domain, std=0.5)
    frame, y = frame_of(likelihood, mean), mean + step
    assert_allclose(to_host_vector(frame.latent(mean)), to_host_vector(mean), 1e-12)
    # The map is linear and diagonal in the excitations.
    shift = ift.MultiField.union([0 * y, ift.full(y.domain.subset(["xi"]), 1.0)])
    volume = np.log((frame.latent(y + shift) - frame.latent(y))["xi"].asnumpy()).sum()
    objective = System(frame, mean.keys()).objective(
        FrameEnergy(likelihood, frame.structure, False)
    )
    wanted = ift.StandardHamiltonian(likelihood)(frame.latent(y)).asnumpy() - volume
    assert_allclose(objective.linearize(y).value, wanted, 1e-10)
    values = [objective.linearize(y + sign * 1e-6 * step).value for sign in (1, -1)]
    slope = objective.linearize(y).gradient.s_vdot(step)
    assert_allclose(slope, (values[0] - values[1]) / 2e-6, 1e-5, 1e-5)


def test_sources_have_the_metric_as_their_covariance(uncompiled):
    field = ift.SimpleCorrelatedField(ift.RGSpace(6), 0, (1, 0.5), (1, 0.5), None, None, (-3, 0.5))
    mean = ift.from_random(field.domain)
    system = System(frame_of(observed(field, 0.5), mean), mean.keys())
    root = np.linalg.cholesky(ift.to_dense(system.metric))
    sources = np.array([to_host_vector(system.source()) for _ in range(300)])
    assert_allclose(np.cov(np.linalg.solve(root, sources.T)), np.eye(mean.size), atol=0.25)


def test_the_false_pull_is_the_slope_of_the_scaled_excess(device_id):
    field = ift.SimpleCorrelatedField(ift.RGSpace(8), 0, (1, 0.5), *SPECTRUM)
    mean, step, *residuals = (ift.from_random(field.domain, std=0.5) for _ in range(4))
    frame = frame_of(observed(field, 0.5), mean.at(device_id))
    # The slope is sampled, but does not move.
    amplitudes = System(frame, {*mean} - {"loglogavgslope"}).amplitudes(frame)
    samples = ift.ResidualSampleList(frame.mean, [r.at(device_id) for r in residuals], [0, 1])
    step = step.extract_by_keys(amplitudes.keys).at(device_id)
    one = ift.full(mean.domain.subset(["xi"]), 1.0, device_id)

    def energy(y):
        rho = (frame.latent(y.unite(one)) - frame.latent(y))["xi"].asnumpy()
        excess = (y - frame.mean)["xi"] ** 2 - frame.arrays["share_left xi"]
        return np.sum(excess.asnumpy() * (rho**2 / 2 - np.log(rho)))

    ends = [np.mean([energy(y.unite(h * step)) for y in samples.iterator()]) for h in (1e-4, -1e-4)]
    pull = amplitudes.false_pull(residuals_of(samples))
    assert_allclose(pull.s_vdot(step), (ends[0] - ends[1]) / 2e-4, 1e-5)


def test_lanczos_finds_the_leading_pairs_and_goes_on_after_the_last(uncompiled):
    weights = np.r_[1e6, 1e3, 30.0, np.zeros(61)]
    energy = ift.GaussianEnergy(ift.full(LINE, 0.0), ift.makeOp(ift.makeField(LINE, weights)))
    metric = ift.EnergyAdapter(ift.full(LINE, 0.0), energy, want_metric=True).metric
    values, vectors = leading_eigenpairs(metric, 8)
    assert_allclose(values[-3:], weights[2::-1])
    assert_allclose(vectors.val @ vectors.val.T, np.eye(8), atol=1e-12)


def made(*spaces, copies=0, matern=False, **options):
    maker = ift.CorrelatedFieldMaker("", copies)
    for k, space in enumerate(spaces):
        if matern:
            maker.add_fluctuations_matern(space, (1, 0.3), (2, 0.5), (-3, 0.3), **options)
        else:
            maker.add_fluctuations(space, *SPECTRUM, prefix=str(k), **options)
    maker.set_amplitude_total_offset(0, (1, 0.3))
    return maker.finalize()


FIELDS = {
    "product": lambda: made(ift.RGSpace(16), ift.RGSpace((4, 6))),
    "copies": lambda: made(ift.RGSpace(128), copies=3, dofdex=[0, 1, 0]),
    "matern": lambda: made(ift.RGSpace(256), matern=True),
    "sphere": lambda: made(ift.GLSpace(12)),
    "padded": lambda: made(ift.RGSpace(512), padding=0.01),
}


@pytest.mark.parametrize("name", FIELDS)
def test_each_correlated_field_is_preconditioned(name, uncompiled):
    likelihood = observed(field := FIELDS[name](), 0.01)
    mean = ift.from_random(field.domain, std=0.5)
    system = System(frame := frame_of(likelihood, mean), mean.keys())
    amplitudes, problem = system.amplitudes(frame), from_zero(system.metric, system.source())
    inverse = system.inverse(amplitudes.keys, amplitudes.eigenpairs())
    fast = solve(problem, ErrorController(0.25), inverse)
    plain = solve(problem, ErrorController(0.25))
    assert fast.statistics.steps < min(130, plain.statistics.steps / 3)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_linear_gaussian_problem_stays_exact(dtype, device_id):
    smooth, flags = ift.HarmonicSmoothingOperator(LINE, 0.03), np.arange(64) % 5 == 0
    offset = ift.Variable((), "b").broadcast(0, LINE)
    model = ift.MaskOperator(ift.makeField(LINE, flags)) @ (smooth.ducktape("a") + 3 * offset)
    likelihood, matrix = gaussian(model, WAVE[~flags], 0.1), ift.to_dense(model) / 0.1
    with ift.random.Context(1):
        samples = ift.optimize_kl(likelihood, 1, 2, device_id=device_id, dtype=dtype)
    steps = ift.GradientNormController(1e-10, iteration_limit=200)
    with ift.random.Context(1), ift.config.override(compile=False):
        solved = ift.optimize_kl(likelihood, 1, 2, ift.NewtonCG(steps), steps)
    wanted = np.linalg.solve(np.eye(65) + matrix.T @ matrix, matrix.T @ WAVE[~flags] / 0.1)
    assert_allclose(to_host_vector(samples.mean), wanted, atol=0.03)
    assert samples.neg == (False, True) * 2
    for found, exact in zip(samples.residuals, solved.residuals):
        assert_allclose(to_host_vector(found), to_host_vector(exact), atol=0.05)


def test_an_offset_that_the_zero_mode_could_replace_keeps_its_error_bar():
    field = ift.SimpleCorrelatedField(LINE, 0, 0.5, (1, 0.1), None, None, (-3, 0.1))
    model = field + 5 * ift.Variable((), "offset").broadcast(0, LINE)
    samples = ift.optimize_kl(gaussian(model, WAVE + 7, 1e-3), 2, 30, method="mgvi")
    mean, variance = (own["offset"].asnumpy() for own in samples.sample_stat())
    assert_allclose(mean, 8 * 5 / 25.25, atol=0.02)
    assert_allclose(variance**0.5, 0.5 / 25.25**0.5, 0.3)


def test_hyperparameters_match_the_marginal_posterior():
    grid, rng = ift.RGSpace(256), np.random.default_rng(0)
    k = abs(np.fft.fftfreq(256, 1 / 256))[1:]

    def variances(size, slope):
        power = k ** (-3 + 0.5 * slope[..., None])
        spread = np.exp(size[..., None] * np.log(1.25) ** 0.5) / 1.25**0.5
        return 256 * spread**2 * power / power.sum(-1, keepdims=True) + 0.01**2

    modes = (
        np.fft.fft(rng.normal(size=256)) * np.r_[0, variances(*np.array([[1.0], [2.0]]))[0]] ** 0.5
    )
    latents = np.meshgrid(*[np.linspace(-5, 5, 101)] * 2)
    own = variances(*latents)
    logs = (
        -(abs(modes[1:]) ** 2 / 256 / own + np.log(own)).sum(-1) / 2
        - sum(x**2 for x in latents) / 2
    )
    weights = np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()
    field = ift.SimpleCorrelatedField(grid, 0, None, (1, 0.5), None, None, (-3, 0.5))
    samples = ift.optimize_kl(gaussian(field, np.fft.ifft(modes).real, 0.01), 3, 25)
    for key, x in zip(["fluctuations", "loglogavgslope"], latents):
        mean, variance = (own[key].asnumpy() for own in samples.sample_stat())
        spread = (weights * (x - (exact := (weights * x).sum())) ** 2).sum() ** 0.5
        assert abs(mean - exact) < 0.5 * spread
        assert_allclose(variance**0.5, spread, 0.3)


TOO_STEEP = pytest.mark.xfail(reason="the pull is too steep to be subtracted", strict=True)


@pytest.mark.parametrize("n_seen", [pytest.param(10, marks=TOO_STEEP), 20])
def test_a_large_gap_does_not_raise_the_spectrum(n_seen):
    field = ift.SimpleCorrelatedField(LINE, 0, None, (1, 0.5), None, None, (-3, 0.5))
    power = np.r_[0, abs(np.fft.fftfreq(64, 1 / 64))[1:]]
    latents = np.stack(np.meshgrid(*[np.linspace(-4, 4, 33)] * 2), -1).reshape(-1, 2)

    def covariance(size, slope):
        modes = np.r_[0, power[1:] ** (-3 + 0.5 * slope)]
        variance = np.exp(2 * size * np.log(1.25) ** 0.5) / 1.25
        whole = circulant(np.fft.fft(variance * modes / modes.sum()).real)
        return whole[:n_seen, :n_seen] + 1e-3**2 * np.eye(n_seen)

    values = np.linalg.cholesky(covariance(0, -1)) @ np.random.default_rng(0).normal(size=n_seen)
    logs = [multivariate_normal.logpdf(values, cov=covariance(*x)) - x @ x / 2 for x in latents]
    mask = ift.MaskOperator(ift.makeField(LINE, np.arange(64) >= n_seen))
    mean = ift.optimize_kl(gaussian(mask @ field, values, 1e-3), 8, 6, method="mgvi").average()
    found = [mean[key].asnumpy() for key in ("fluctuations", "loglogavgslope")]
    assert_allclose(found, softmax(logs) @ latents, atol=0.6)


def test_noise_in_the_mean_of_unseen_modes_does_not_pull_at_the_spectrum(uncompiled):
    field = ift.SimpleCorrelatedField(LINE, 0, None, (1, 0.5), None, None, (-3, 0.5))
    mean = ift.from_random(field.domain)
    frame = frame_of(gaussian(field, WAVE, 1e6), mean)
    moved = ift.MultiField.union([mean + 1, mean.extract_by_keys(["xi"])])
    assert frame.structure
    assert_allclose(frame.latent(moved)["xi"].asnumpy(), mean["xi"].asnumpy(), atol=1e-3)


def test_claims_follow_renamed_keys_and_no_computed_ones(uncompiled):
    field = ift.SimpleCorrelatedField(LINE, 0, (1, 0.5), *SPECTRUM)
    moves = [
        ift.Variable(part, "my " + key).ducktape_left(key) for key, part in field.domain.items()
    ]
    renaming = sum(moves[1:], moves[0])
    mean = ift.from_random(renaming.domain, std=0.3)
    (own,) = frame_of(observed(field @ renaming), mean).structure
    assert own.key == "my xi" and "my fluctuations" in own.amplitude.domain
    assert not frame_of(observed(field @ renaming.tanh()), mean).structure


def test_the_start_leaves_the_spectrum_and_the_noise_level_alone(uncompiled):
    field = ift.SimpleCorrelatedField(LINE, 0, (1, 0.5), *SPECTRUM)
    weight = ift.LognormalTransform(100, 50, "weight", 0).broadcast(0, LINE)
    parts = (field - ift.makeField(LINE, WAVE)).ducktape_left("r") + weight.ducktape_left("w")
    likelihood = ift.VariableCovarianceGaussianEnergy(LINE, "r", "w", float) @ parts
    start, idle = ift.full(likelihood.domain, 0.01), ift.GradientNormController(iteration_limit=0)
    options = {"initial_position": start, "accelerate": True}
    mean = ift.optimize_kl(likelihood, 1, 1, ift.NewtonCG(idle), **options).mean
    assert all(np.all(mean[key].asnumpy() == 0.01) for key in mean if key != "xi")
    assert_allclose(field.force(mean).asnumpy(), WAVE, atol=0.1)


def test_a_point_source_is_not_taken_by_the_diffuse_field():
    rates = 50 * np.exp(0.3 * WAVE) + 1500 * (np.arange(64) == 20)
    field = ift.SimpleCorrelatedField(LINE, 0, (1, 0.5), *SPECTRUM)
    sky = field.exp() + ift.InverseGammaOperator(LINE, 1.0, 0.003).ducktape("points")
    counts = ift.makeField(LINE, np.random.default_rng(0).poisson(rates))
    samples = ift.optimize_kl(ift.PoissonianEnergy(counts) @ (50 * sky), 1, 1, method="mgvi")
    assert_allclose(samples.average(field).asnumpy(), 0.3 * WAVE, atol=0.3)


@pytest.mark.parametrize(
    ("method", "strength", "done"),
    [("auto", 1e-4, "MGVI"), ("auto", 1, "geoVI"), ("mgvi", 1, "MGVI"), ("geovi", 0.3, "geoVI")],
)
def test_samples_are_bent_as_far_as_needed(method, strength, done, uncompiled):
    a, b = (ift.Variable((), key) for key in "ab")
    likelihood = gaussian(a + strength * b * b, 0.0, 0.01)
    start = ift.full(likelihood.domain, 0.0)
    samples = ift.optimize_kl(likelihood, 1, 4, method=method, initial_position=start)
    assert samples.verdict.history[0].method == done
    is_on_the_valley = samples.average(likelihood).asnumpy() < 5
    assert is_on_the_valley == ((method, strength) != ("mgvi", 1))


class Hierarchy(ift.Operator):
    """``exp(scale) · xi``, which says so if it has a `claim`."""

    def __init__(self, claim):
        self.scale_of = ift.Variable((), "scale").exp().broadcast(0, LINE)
        self._whole, self._claim = self.scale_of * ift.Variable(LINE, "xi"), claim
        self._domain, self._target = self._whole.domain, self._whole.target

    def apply(self, x):
        return self._whole(x)

    def excitations(self):
        return [self._claim(self.scale_of)]


def test_a_users_prior_tells_its_structure():
    model = Hierarchy(lambda scale: ift.Excitations("xi", scale, np.zeros(64, int)))
    values = np.random.default_rng(0).normal(0, 5, 64)
    mean, variance = ift.optimize_kl(
        gaussian(model, values, 0.01), 2, 15, method="mgvi"
    ).sample_stat()
    assert_allclose(mean["scale"].asnumpy(), np.log(values.std()), atol=0.06)
    assert_allclose(variance["scale"].asnumpy() ** 0.5, 128**-0.5, 0.4)


def test_the_coordinates_pass_a_gradient_through_the_amplitude_once(uncompiled):
    counter = ift.CountingOperator(LINE)
    model = Hierarchy(lambda scale: ift.Excitations("xi", counter @ scale))
    likelihood, mean = gaussian(model, WAVE, 0.1), ift.from_random(model.domain)
    frame = frame_of(likelihood, mean)
    energy = System(frame, mean.keys()).objective(FrameEnergy(likelihood, frame.structure, False))
    before = counter.count_jac_adj
    energy.linearize(mean)
    assert counter.count_jac_adj == before + 1


def test_each_key_keeps_its_precision(uncompiled):
    field = ift.SimpleCorrelatedField(LINE, 0, (1, 0.5), *SPECTRUM)
    dtypes = dict.fromkeys(field.domain, np.float64) | {"xi": np.float32}
    start = ift.from_random(field.domain, dtype=dtypes, std=0.1)
    samples = ift.optimize_kl(observed(field), 1, 1, initial_position=start)
    assert samples.mean.dtype == samples.local_item(0).dtype == dtypes


def test_a_false_claim_is_ignored(uncompiled):
    model = Hierarchy(lambda scale: ift.Excitations("xi", scale**2))
    assert not frame_of(gaussian(model, WAVE, 0.1), ift.from_random(model.domain)).structure


@pytest.mark.parametrize(
    ("claim", "error", "words"),
    [
        (lambda scale: ("xi", scale), TypeError, "each item of Hierarchy.excitations"),
        (lambda scale: ift.Excitations("eta", scale), ValueError, "got 'eta'"),
        (lambda scale: ift.Excitations("xi", 1.0), TypeError, "amplitude in"),
        (lambda scale: ift.Excitations("xi", scale.sum()), ValueError, "output of amplitude"),
        (lambda scale: ift.Excitations("xi", scale, WAVE), ValueError, "shells in"),
    ],
)
def test_a_malformed_claim_is_refused(claim, error, words):
    with pytest.raises(error, match=words):
        ift.optimize_kl(gaussian(Hierarchy(claim), WAVE, 1.0), 1, 1)


@pytest.mark.parametrize("key", ["xi", "fluctuations"])
def test_constants_stay_and_point_estimates_are_not_sampled(key, uncompiled):
    likelihood = observed(ift.SimpleCorrelatedField(LINE, 0, (1, 0.5), *SPECTRUM), 0.3)
    start = ift.from_random(likelihood.domain, std=0.1)
    options = {"constants": [key], "point_estimates": ["spectrum"], "initial_position": start}
    samples = ift.optimize_kl(likelihood, 1, 1, method="mgvi", **options)
    assert_array_equal(samples.mean[key].asnumpy(), start[key].asnumpy())
    assert all(own[key].norm() and "spectrum" not in own for own in samples.residuals)


def test_threads_change_no_bit_and_a_device_agrees(device_id):
    grid = ift.RGSpace((144, 144) if device_id == -1 else (12, 10))
    field = ift.SimpleCorrelatedField(grid, 0, (1, 0.5), (1, 0.5), None, None, (-4, 0.5))
    likelihood, results = observed(field.exp(), 1.0), []
    for threads, device in ((1, -1), (3, device_id)):
        ift.set_nthreads(threads)
        try:
            with ift.random.Context(1), ift.config.override(fail_on_device_copy=True):
                samples = ift.optimize_kl(likelihood, 1, 2, method="geovi", device_id=device)
        finally:
            ift.set_nthreads(0)
        results.append(to_host_vector(samples.local_item(3)))
    assert_allclose(*results, 0, 0 if device_id == -1 else 0.03)


def test_few_precise_data_do_not_throw_the_spectrum_off():
    field = ift.SimpleCorrelatedField(grid := ift.RGSpace(1024), 0, (1, 0.5), *SPECTRUM)
    mask = ift.MaskOperator(ift.makeField(grid, np.random.default_rng(0).random(1024) > 0.03))
    means = []
    with ift.random.Context(1):
        options = {"method": "mgvi", "inspect_callback": lambda own: means.append(own.mean)}
        ift.optimize_kl(observed(mask @ field, 1e-3), 4, 2, **options)
    assert max(abs(to_host_vector(mean)).max() for mean in means) < 5


def two_sinusoids(n):
    """Counts whose spectrum falls off a cliff, beyond which the data give only an upper limit."""
    y, x = np.mgrid[:n, :n] * 2 * np.pi / n
    counts = np.random.default_rng(1).poisson(np.exp((np.sin(2 * y) + np.sin(3 * x)) / 2))
    sky = ift.SimpleCorrelatedField(ift.RGSpace((n, n)), 0, (0.3, 0.1), *SPECTRUM).exp()
    return ift.poisson_likelihood(counts, sky)


@pytest.mark.parametrize("method", ["mgvi", "auto"])
def test_no_sample_lets_a_hidden_spectrum_rise_above_the_data(method):
    likelihood = two_sinusoids(64)
    mean = ift.optimize_kl(likelihood, 3, 4).mean
    keys = frozenset(mean.keys())
    task = Task(likelihood, 48, keys, keys, BENDINGS[method], None, None, None)
    samples = list(Iteration(task, mean, ()).first_samples().iterator())
    shifts = [abs(x["fluctuations"] - mean["fluctuations"]).asnumpy() for x in samples]
    # The prior alone forbids more.
    assert max(shifts) < 6


def test_the_coordinates_keep_a_weight_that_is_lost_beside_one():
    field = ift.SimpleCorrelatedField(LINE, 0, (1, 0.5), (1, 0.5), None, None, (-40, 10))
    mean = ift.full(field.domain, 0.0)
    frame = frame_of(gaussian(field, WAVE, 0.01), mean)
    weight, (own,) = frame.weights["xi"].asnumpy()[32], frame.structure
    assert 0 < weight < 1e-20
    y = mean.to_dict() | {"xi": ift.full(mean["xi"].domain, 1.0)}
    y = ift.MultiField.from_dict(y | {"loglogavgslope": ift.Field.scalar(4.0)})
    ratio = (own.amplitude.force(y) / own.amplitude.force(mean)).asnumpy()[32]
    assert weight * ratio**2 > 100
    assert frame.latent(y)["xi"].asnumpy()[32] == pytest.approx((1 + weight * ratio**2) ** -0.5)


def test_the_verdict_tells_of_bending_that_ran_out_of_steps():
    model = sum((3 * ift.Variable(LINE, key)).exp() for key in "ab")
    one_step = ift.NewtonCG(ift.GradientNormController(iteration_limit=1))
    verdict = ift.optimize_kl(
        gaussian(model, 2 + WAVE, 0.1), 2, 4, nonlinear_sampling_minimizer=one_step, accelerate=True
    ).verdict
    assert verdict.solver_stops["nonlinear sampling", "iteration_limit"] > 0
    assert "not bent far enough" in verdict.advice[0]


@pytest.mark.parametrize("kind", ["periodic", "padded", "own", "staged", "compiled"])
def test_the_start_does_not_fit_the_width_of_a_blur(kind):
    grid, width = ift.RGSpace(60), ift.LognormalTransform(2, 1, "width")
    sky = ift.SimpleCorrelatedField(grid, 1, (1, 0.5), (1, 0.5)).exp()
    psf = (-0.5 * (np.arange(-30, 30) / width) ** 2).exp()
    if kind == "own":
        transform, kernel = ift.FFTOperator(grid), (psf / psf.sum()).ducktape_left(grid)
        model = transform.inverse(transform(sky) * transform(kernel)).real
    elif kind == "staged":
        blur = ift.convolve(ift.Variable(grid, "sky"), ift.Variable(psf.target, "kernel"))
        model = blur @ (sky.ducktape_left("sky") + psf.ducktape_left("kernel"))
    else:
        model = ift.convolve(sky, psf, periodic=kind == "periodic")
        model = ift.compile(model) if kind == "compiled" else model
    likelihood = gaussian(model, np.ones(60), 0.1)
    x, seed = ift.from_random(model.domain), np.random.SeedSequence(0)
    assert first_order_keys(likelihood, x, x.keys(), seed) == {"xi"}


def test_the_start_fits_faint_sources_in_single_precision():
    grid = ift.RGSpace((24, 24))
    sky = ift.SimpleCorrelatedField(grid, 0, (1, 0.5), (1, 0.5)).exp()
    model = sky + ift.InverseGammaOperator(grid, 1.0, 1e-5).ducktape("points")
    likelihood, seed = gaussian(model, np.ones(grid.shape), 0.1), np.random.SeedSequence(0)
    x = ift.from_random(model.domain, dtype=np.float32)
    assert first_order_keys(likelihood, x, x.keys(), seed) == {"xi", "points"}
