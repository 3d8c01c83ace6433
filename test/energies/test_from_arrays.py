"""`gaussian_likelihood` and `poisson_likelihood` against SciPy's distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import nifty_cl as ift
from nifty_cl.energies.densities import densities_of, log_normalization

GRID = ift.RGSpace((2, 3))
MODEL, LEVEL = ift.Variable(GRID, "mean"), ift.Variable((), "level")
MEAN = np.array([[1.5, 2, 3], [4, 5, 6]])
DATA = np.array([[2, np.nan, 1], [4, 9, 0]])
BARS = np.array([[1, 2, 3], [0.5, 1, 2]])
X = ift.MultiField.from_dict({"mean": ift.makeField(GRID, MEAN), "level": ift.Field.scalar(0.7)})
NOISES = {
    "number": ({"sigma": 2}, 2),
    "array": ({"sigma": BARS}, BARS),
    "row": ({"sigma": BARS[0]}, BARS[0]),
    "field": ({"sigma": ift.makeField(GRID, BARS)}, BARS),
    "scalar operator": ({"sigma": LEVEL}, 0.7),
    "operator": ({"sigma": LEVEL * BARS}, 0.7 * BARS),
    "of the model": ({"sigma": LEVEL * MODEL}, 0.7 * MEAN),
    "jitter": ({"sigma": BARS, "jitter": LEVEL}, np.hypot(BARS, 0.7)),
}


def built(kind, data=DATA):
    """A likelihood, its input, and the distribution of its data there."""
    if kind == "poisson":
        likelihood, law = ift.poisson_likelihood(data, MODEL), stats.poisson(MEAN)
    else:
        options, sigma = NOISES[kind]
        likelihood, law = ift.gaussian_likelihood(data, MODEL, **options), stats.norm(MEAN, sigma)
    return likelihood, X.extract(likelihood.domain), law


@pytest.mark.parametrize("data", [DATA, np.nan_to_num(DATA)], ids=["gap", "complete"])
@pytest.mark.parametrize("kind", [*NOISES, "poisson"])
def test_density_and_residuals(kind, data, device_id):
    likelihood, x, law = built(kind, data)
    x, logs = x.at(device_id), (law.logpmf if kind == "poisson" else law.logpdf)(data)
    found = log_normalization(likelihood, x) - likelihood(x).asnumpy()
    assert found == pytest.approx(np.nansum(logs))
    (density,) = densities_of(likelihood, x)
    assert_allclose(density.pointwise(x).asnumpy(), np.nan_to_num(logs))
    assert_array_equal(density.observed().asnumpy(), data)
    assert_allclose(likelihood.residual(x).asnumpy(), MEAN - data)
    assert_allclose(likelihood.normalized_residual(x).asnumpy(), (MEAN - data) / law.std())


@pytest.mark.parametrize("kind", ["array", "jitter", "poisson"])
def test_draws_are_data_and_fill_the_gap(kind):
    likelihood, x, law = built(kind)
    draws = np.array([likelihood.draw_data(x).asnumpy() for _ in range(400)])
    scores = (draws - MEAN) / law.std()
    assert_allclose(scores.mean(0), 0, atol=0.2)
    assert_allclose(scores.std(0), 1, atol=0.15)
    assert likelihood.draw_data(x.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("kind", ["array", "jitter"])
def test_complex_data_have_sigma_in_each_part(kind):
    likelihood, x, law = built(kind, DATA + 1j)
    x = ift.MultiField.from_dict(x.to_dict() | {"mean": x["mean"] + 0j})
    logs = law.logpdf(DATA) + stats.norm(0, law.std()).logpdf(1)
    found = log_normalization(likelihood, x) - likelihood(x).asnumpy()
    assert found == pytest.approx(np.nansum(logs))
    assert_allclose(densities_of(likelihood, x)[0].pointwise(x).asnumpy(), np.nan_to_num(logs))
    draws = np.array([likelihood.draw_data(x).asnumpy() for _ in range(100)])
    assert (draws.imag / law.std()).std() == pytest.approx(1, abs=0.1)


def test_all_ways_to_mark_a_missing_datum_agree():
    gap, filled = np.isnan(DATA), np.nan_to_num(DATA, nan=-99)
    wanted = built("array")[0].force(X).asnumpy()
    for data, sigma in [
        (np.ma.array(filled.astype(">i2"), mask=gap), BARS),
        (list(np.ma.array(filled, mask=gap)), BARS),
        ([list(row) for row in np.ma.array(filled, mask=gap)], BARS),
        (ift.makeField(GRID, DATA), BARS),
        (DATA.tolist(), np.where(gap, -1, BARS)),
        (filled, np.where(gap, np.nan, BARS)),
        (filled, np.where(gap, np.inf, BARS)),
        (filled, np.ma.array(np.where(gap, 0, BARS), mask=gap)),
    ]:
        assert ift.gaussian_likelihood(data, MODEL, sigma).force(X).asnumpy() == wanted
    assert filled[0, 1] == -99


def test_a_missing_error_bar_leaves_the_gradient_finite():
    bars = np.where(np.isnan(DATA), np.nan, BARS)
    likelihood = ift.gaussian_likelihood(DATA, MODEL, bars, jitter=LEVEL)
    variance = bars**2 + 0.49
    wanted = np.nansum(0.7 * (1 - (MEAN - DATA) ** 2 / variance) / variance)
    assert likelihood(ift.Linearization.make_var(X)).gradient["level"].asnumpy() == pytest.approx(
        wanted
    )
    assert_array_equal(np.isnan(likelihood.draw_data(X).asnumpy()), np.isnan(DATA))


def test_a_scalar_model_and_a_single_datum():
    x = X.extract(LEVEL.domain)
    assert ift.gaussian_likelihood([1.7, 2.7], LEVEL, 1)(x).asnumpy() == pytest.approx(2.5)
    assert ift.gaussian_likelihood(2.7, LEVEL, 2)(x).asnumpy() == pytest.approx(0.5)
    single = ift.gaussian_likelihood(1.4, LEVEL, LEVEL)
    assert single(x).asnumpy() == pytest.approx(0.5 + np.log(0.7))
    assert single.draw_data(x).shape == ()


def test_a_run_finds_the_posterior_and_counts_the_missing(rng):
    data = rng.normal(3, 0.5, 400)
    data[:37] = np.nan
    level, noise = ift.NormalTransform(0, 10, "level"), ift.LognormalTransform(1, 1, "noise")
    samples = ift.optimize_kl(ift.gaussian_likelihood(data, level, noise))
    assert samples.average(level).asnumpy() == pytest.approx(np.nanmean(data), abs=0.01)
    assert samples.average(noise).asnumpy() == pytest.approx(np.nanstd(data), abs=0.01)
    fit = samples.verdict.fits["data"]
    assert (fit.n_data, fit.n_missing, fit.rating) == (363, 37, "good")
    assert "for 363 values; 37 missing" in str(samples.verdict)


def test_sums_and_exports_keep_the_data():
    pytest.importorskip("arviz")
    light, photons = built("jitter")[0], built("poisson")[0]
    light.name, photons.name = "light", "photons"
    assert_allclose(ift.compile(light + photons).residual(X)["light"].asnumpy(), MEAN - DATA)
    exported = ift.SampleList([X, X * 1.1]).to_arviz(likelihood=light + photons)
    for name in "light", "photons":
        assert_array_equal(exported.observed_data[name], DATA)
        assert exported.posterior_predictive[name].shape == (1, 2, 2, 3)
        assert exported.log_likelihood[name].shape == (1, 2, 5)


@pytest.mark.parametrize("kind", ["array", "jitter", "poisson"])
def test_a_resumed_run_can_tell_other_data(kind):
    def marks(likelihood):
        return b"".join(np.asarray(own).tobytes() for own in likelihood.fingerprint_arrays())

    moved_gap = np.array([[np.nan, 2, 1], [4, 9, 0]])
    assert len({marks(built(kind, data)[0]) for data in (DATA, DATA, DATA + 1, moved_gap)}) == 3
    if kind == "jitter":
        other = ift.gaussian_likelihood(DATA, MODEL, 2 * BARS, jitter=LEVEL)
        assert marks(other) != marks(built(kind)[0])


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ((DATA.T, MODEL, 1), ValueError, r"shape \(2, 3\) of the model's output, got \(3, 2\)"),
        ((ift.full(GRID.get_default_codomain(), 1.0), MODEL, 1), ValueError, "harmonic=True"),
        ((DATA + np.inf, MODEL, 1), ValueError, r"data must be finite.*\(0, 0\)"),
        ((DATA * np.nan, MODEL, 1), ValueError, "got 6 missing"),
        ((DATA.astype(str), MODEL, 1), TypeError, "data must be an array of numbers"),
        ((MODEL, DATA, 1), TypeError, "model must be an operator"),
        ((DATA, MODEL.ducktape_left("a"), 1), TypeError, r"model\[key\]"),
        ((DATA, MODEL, BARS - 1), ValueError, r"sigma must be positive, got 0.0 at index \(0, 0\)"),
        ((DATA, MODEL, np.nan), ValueError, "sigma must be finite"),
        ((DATA, MODEL, None), TypeError, "sigma must be .* got None"),
        ((DATA, MODEL, np.ones(2)), ValueError, "sigma must broadcast"),
        ((DATA, MODEL, MODEL[0]), ValueError, r"sigma must give one number.*got \(3,\)"),
        ((DATA, ift.ScalingOperator(GRID, 1.0), LEVEL), TypeError, "model and sigma.*ducktape"),
    ],
)
def test_bad_gaussian_input_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        ift.gaussian_likelihood(*arguments)


def test_bad_counts_and_units_are_refused():
    with pytest.raises(ValueError, match=r"non-negative, got -1.0 at index \(1, 2\)"):
        ift.poisson_likelihood(DATA - 1, MODEL)
    with pytest.raises(ValueError, match=r"integers, got 0.5 at index \(0, 2\)"):
        ift.poisson_likelihood(DATA / 2, MODEL)
    with pytest.raises(TypeError, match="jitter must be an operator, got 2"):
        ift.gaussian_likelihood(DATA, MODEL, 1, jitter=2)
    with pytest.raises(ValueError, match="To infer it, pass LognormalTransform"):
        ift.gaussian_likelihood(DATA, MODEL, (0.3, 0.1))
    units = pytest.importorskip("astropy.units")
    for data in DATA * units.Jy, np.ma.array(DATA * units.Jy):
        with pytest.warns(match="unit Jy"), pytest.raises(ValueError, match="unit Jy, got mJy"):
            ift.gaussian_likelihood(data, MODEL, BARS * units.mJy)


def test_a_factor_lowers_known_noise():
    likelihood, x, _ = built("array")
    scaled = 0.25 * likelihood
    found = log_normalization(scaled, x) - scaled(x).asnumpy()
    assert found == pytest.approx(np.nansum(stats.norm(MEAN, 2 * BARS).logpdf(DATA)))
    draws = np.array([scaled.draw_data(x).asnumpy() for _ in range(100)])
    assert ((draws - MEAN) / BARS).std() == pytest.approx(2, abs=0.2)
    with pytest.raises(NotImplementedError, match="no distribution"):
        (0.25 * built("poisson")[0]).draw_data(x)


def test_a_datum_that_is_met_exactly_is_not_missing():
    times = np.arange(4.0)
    likelihood = ift.gaussian_likelihood([0, 1, np.nan, 3], LEVEL * times, 1)
    assert ift.optimize_kl(likelihood, 1, 1).verdict.fits["data"].n_missing == 1


def test_negative_expected_counts_end_a_run_with_the_remedy():
    with pytest.raises(RuntimeError, match="add a background"), np.errstate(all="ignore"):
        ift.optimize_kl(ift.poisson_likelihood([1, 2], LEVEL - np.array([5, 5])), 1, 0)
