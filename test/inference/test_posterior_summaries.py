import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift

LINE = ift.RGSpace(3)


def listed(values, device_id=-1):
    return ift.SampleList([ift.makeField(LINE, row).at(device_id) for row in values])


def prior_samples(model, count=5):
    return ift.SampleList([ift.from_random(model.domain) for _ in range(count)])


@given(st.integers(1, 9), st.floats(0, 1))
def test_quantiles_interpolate_the_sorted_values(count, q):
    values = np.random.default_rng(count).normal(size=(count, 3))
    truth = [np.interp(q * (count - 1), range(count), np.sort(pixel)) for pixel in values.T]
    assert_allclose(listed(values).quantile(q).asnumpy(), truth, atol=1e-14)


def test_intervals_of_an_operator_keep_device_and_precision(device_id):
    grid = scipy.stats.norm.ppf((np.arange(200) + 0.5) / 200).astype(np.float32)
    samples = listed(np.repeat(grid[:, None], 3, 1), device_id)
    bounds = samples.credible_interval(ift.ScalingOperator(LINE, 1.0).exp())
    for bound, truth in zip(bounds, scipy.stats.lognorm(1).interval(0.68)):
        assert (bound.device_id, bound.dtype) == (device_id, np.float32)
        assert_allclose(bound.asnumpy(), truth, rtol=0.01)


def test_quantiles_have_the_kind_of_the_output():
    samples = listed(np.arange(9).reshape(3, 3))
    assert samples.quantile([0.25, 1], lambda x: x.s_sum()) == (7.5, 21)
    assert samples.quantile(0.5, lambda x: {"total": x.s_sum()}) == {"total": 12}
    named = samples.quantile(0.5, lambda x: x.ducktape_left("a") + 0.5)
    assert_array_equal(named["a"].asnumpy(), [3.5, 4.5, 5.5])
    assert_array_equal(samples.quantile(0, lambda x: x.val).asnumpy(), [0, 1, 2])


def lognormal(mean, sigma, x):
    q = np.log1p((sigma / mean) ** 2)
    return mean * np.exp(np.sqrt(q) * x - q / 2)


def latent(samples, key):
    return np.array([sample[key].asnumpy() for sample in samples.iterator()])


def assert_row(row, values):
    truth = values.mean(), values.std(ddof=1), *np.quantile(values, [0.5, 0.16, 0.84])
    assert_allclose(row, truth, rtol=1e-10)


def test_summary_finds_priors_behind_other_operators():
    offset, gain = ift.NormalTransform(3, 2, "offset"), ift.LognormalTransform(5, 1, "gain", 2)
    noise = ift.InverseGammaOperator(ift.DomainTuple.scalar_domain(), 3.0, 2.0)
    model = (10 * offset + 1).exp() * (3 * gain).sum() + 4 * noise.ducktape("noise")
    likelihood = ift.GaussianEnergy(ift.Field.scalar(1.0)) @ model
    samples = prior_samples(model)
    table = samples.summary(likelihood)
    assert list(table) == ["gain[0]", "gain[1]", "noise", "offset"]
    assert_row(table["offset"], 3 + 2 * latent(samples, "offset"))
    assert_row(table["gain[1]"], lognormal(5, 1, latent(samples, "gain")[:, 1]))
    assert_row(table["noise"], np.array([noise(s["noise"]).asnumpy() for s in samples.iterator()]))


def test_summary_follows_keys_that_the_model_replaces():
    scalar = ift.DomainTuple.scalar_domain()
    inner = (2 * ift.Variable(scalar, "a")).ducktape_left("a")
    model = (ift.NormalTransform(1, 3, "a") * ift.NormalTransform(0, 5, "b")) @ inner
    samples = prior_samples(model)
    table = samples.summary(model)
    assert_row(table["a"], 1 + 6 * latent(samples, "a"))
    assert_row(table["b"], 5 * latent(samples, "b"))


def test_summary_of_a_correlated_field_is_in_its_own_units():
    maker = ift.CorrelatedFieldMaker("sky ")
    maker.add_fluctuations(ift.RGSpace(32), (1.0, 0.5), (2.0, 0.3), (0.5, 0.2), (-3.0, 0.4))
    maker.add_fluctuations_matern(ift.RGSpace(8), (3.0, 1.0), (4.0, 1.0), (-2.0, 0.1), "time ")
    maker.set_amplitude_total_offset(0.0, (7.0, 0.1))
    model = maker.finalize(0).exp()
    samples = prior_samples(model)
    table = samples.summary(model)
    positive = {
        "sky fluctuations": (1, 0.5),
        "sky flexibility": (2, 0.3),
        "sky asperity": (0.5, 0.2),
        "sky zeromode": (7, 0.1),
        "sky time scale": (3, 1),
        "sky time cutoff": (4, 1),
    }
    signed = {"sky loglogavgslope": (-3, 0.4), "sky time loglogslope": (-2, 0.1)}
    assert set(table) == {*positive, *signed}
    for key, prior in positive.items():
        assert_row(table[key], lognormal(*prior, latent(samples, key)))
    for key, (mean, sigma) in signed.items():
        assert_row(table[key], mean + sigma * latent(samples, key))


def test_summary_prints_enough_digits_to_show_the_spread():
    samples = listed([[58000.001, 1, 0], [58000.002, 2, 0], [58000.003, 3, 0]])
    table = samples.summary({"epoch": lambda x: x.asnumpy()[0], "a<b": lambda x: 2j}, level=1)
    assert [line.split() for line in str(table).splitlines()] == [
        ["3", "samples", "mean", "std", "median", "0%", "100%"],
        ["epoch", "58000.002", "0.001", "58000.002", "58000.001", "58000.003"],
        ["a<b.real", "0", "0", "0", "0", "0"],
        ["a<b.imag", "2", "0", "2", "2", "2"],
    ]
    assert "<td>a&lt;b.real</td>" in table._repr_html_()
    assert samples.summary()["value[1]"].mean == 2


def test_predictive_draws_add_the_noise_to_the_posterior_spread(device_id):
    space = ift.UnstructuredDomain(4000)
    weight = ift.ScalingOperator(space, 1 / 9, float)
    likelihood = ift.GaussianEnergy(ift.full(space, 0.0), weight) @ ift.Variable(space, "a")
    positions = [ift.full({"a": space, "unused": LINE}, x, device_id) for x in (-4.0, 4.0)]
    draws = ift.SampleList(positions).posterior_predictive(likelihood, n_draws=2)
    assert draws.local_item(0).device_id == device_id
    values = np.array([draw.asnumpy() for draw in draws.iterator()])
    assert_allclose(values.mean(1), [-4, -4, 4, 4], atol=0.2)
    assert_allclose(np.cov(values), 9 * np.eye(4), atol=0.7)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda s: s.quantile(50), "q must be from 0 to 1, got 50"),
        (lambda s: s.quantile(np.nan), "q must be finite"),
        (lambda s: s.quantile(0.5, lambda x: 1j * x), "real values"),
        (lambda s: s.quantile(0.5, lambda x: "text"), "op must return"),
        (lambda s: s.quantile(0.5, lambda x: np.ones(int(x.s_sum()))), "every sample"),
        (lambda s: s.credible_interval(level=95), "level must be a probability"),
        (lambda s: s.summary(ift.ScalingOperator(LINE, 2.0)), "no prior in model"),
        (lambda s: s.summary("sky"), "model must be"),
        (lambda s: s.posterior_predictive(ift.ScalingOperator(LINE, 2.0)), "likelihood must be"),
    ],
)
def test_bad_input_is_named(action, words):
    with pytest.raises((TypeError, ValueError), match=words):
        action(listed(np.arange(6.0).reshape(2, 3)))
