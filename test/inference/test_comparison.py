"""compare_posteriors against NumPy on the stacked samples."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import signal

import nifty_cl as ift

GRID = ift.RGSpace(20)
RNG = np.random.default_rng(5)
NARROW, EXACT = 1 + 0.5 * RNG.normal(size=(8, 21)), RNG.normal(size=(103, 21))
LEVEL = ift.LognormalTransform(2.0, 1.0, "level", 0)
SKY = ift.Variable(GRID, "x").exp() * LEVEL.broadcast(0, GRID)


def listed(rows, device_id=-1):
    fields = ({"x": ift.makeField(GRID, r[1:]), "level": ift.Field.scalar(r[0])} for r in rows)
    return ift.SampleList([ift.MultiField.from_dict(f).at(device_id) for f in fields])


def assert_matches(found, first, second):
    assert_allclose(found.shift, (first.mean(0) - second.mean(0)) / second.std(0, ddof=1))
    assert_allclose(found.ratio, first.std(0, ddof=1) / second.std(0, ddof=1))


def test_an_operator_gives_its_output_and_its_hyperparameters(device_id):
    levels = [np.exp(np.log(1.25) ** 0.5 * v[:, 0]) * 2 / 1.25**0.5 for v in (NARROW, EXACT)]
    skies = [np.exp(v[:, 1:]) * level[:, None] for v, level in zip((NARROW, EXACT), levels)]
    lists = listed(NARROW, device_id), listed(EXACT, device_id)
    with ift.config.override(fail_on_device_copy=True):
        result = ift.compare_posteriors(*lists, SKY)
    assert list(result) == ["value", "level"]
    assert_matches(result["value"], *skies)
    assert_matches(result["level"], *levels)
    assert isinstance(result["level"].shift, float)
    worst = abs(result["value"].shift).argmax()
    for text in (repr(result), result._repr_html_()):
        assert f"worst shift [{worst}]" in text
        assert f"{result['level'].shift:+.2f}" in text
    likelihood = ift.GaussianEnergy(ift.full(GRID, 1.0)) @ SKY
    assert list(ift.compare_posteriors(listed(NARROW), listed(NARROW), likelihood)) == ["level"]


def test_keys_functions_and_constants(monkeypatch, tmp_path):
    first, second = listed(NARROW), listed(EXACT[:9])
    assert_matches(ift.compare_posteriors(first, second)["x"], NARROW[:, 1:], EXACT[:9, 1:])
    mask = np.arange(20) > 1
    op = {
        "z": lambda s: 1e200j * s["level"].asnumpy().item(),
        "image": lambda s: (s["x"].asnumpy() * mask).reshape(4, 5),
        "fixed": lambda s: np.ones(20, int),
    }
    result = ift.compare_posteriors(first, second, op)
    assert_matches(result["z.imag"], NARROW[:, 0], EXACT[:9, 0])
    assert "image, 18 pixels" in repr(result)
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, name: figures.append(figure))
    result.plot(tmp_path / "figure.png")
    assert_allclose(
        figures[0].axes[2].images[0].get_array().filled(np.nan), result["image"].shift.T
    )


@pytest.mark.parametrize("memory", [0, 0.7])
def test_sampling_error_is_what_equal_posteriors_show(memory):
    pixels, rng = ift.UnstructuredDomain(2000), np.random.default_rng(2)
    steps = rng.normal(size=(420, 2000)) * (1 - memory**2) ** 0.5
    chain = signal.lfilter([1], [1, -memory], steps, axis=0)[20:]
    independent, exact = (
        ift.SampleList([ift.makeField(pixels, row) for row in rows])
        for rows in (rng.normal(size=(99, 2000)), chain)
    )
    found = ift.compare_posteriors(independent, exact)["value"]
    assert np.std(found.shift / found.shift_error) == pytest.approx(1, abs=0.08)
    assert np.std(found.ratio) == pytest.approx(np.mean(found.ratio_error**2) ** 0.5, rel=0.08)
    assert np.mean(found.ratio < found.ratio_by_chance(0.1)) == pytest.approx(0.1, abs=0.03)


def test_a_mirrored_pair_counts_once():
    one, two = listed(NARROW[:2]).iterator()
    pairs = ift.ResidualSampleList(one, [one, one, two, two], [False, True] * 2)
    found = ift.compare_posteriors(pairs, listed(NARROW))["level"]
    assert found.shift_error == pytest.approx((1 / 2 + 1 / 8) ** 0.5)


def test_bad_input():
    good = listed(NARROW)
    with pytest.raises(TypeError, match="exact must be"):
        ift.compare_posteriors(good, list(good.iterator()))
    with pytest.raises(ValueError, match=r"approximate must have at least 2 samples.*got 1"):
        ift.compare_posteriors(listed(NARROW[:1]), good)
    with pytest.raises(ValueError, match="the same quantities"):
        ift.compare_posteriors(good, ift.SampleList(good.iterator(SKY)))
    with pytest.raises(ValueError, match="found no prior"):
        ift.compare_posteriors(good, good, ift.GaussianEnergy(domain=GRID).ducktape("x"))
    with pytest.raises(TypeError, match="op must be an operator"):
        ift.compare_posteriors(good, good, "x")
