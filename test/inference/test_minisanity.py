import pickle
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nifty_cl as ift
from nifty_cl.extra import minisanity


def problem(library, kind, count, device_id=-1):
    line, rng = library.RGSpace(5), np.random.default_rng(1)
    data = library.makeField(line, rng.normal(size=5))
    weight = library.makeOp(library.makeField(line, np.arange(5.0)), sampling_dtype=float)
    likelihood = library.GaussianEnergy(data, weight)
    if kind != "plain":
        likelihood = likelihood @ library.Variable(line, "a")
        likelihood.name = "camera"
    if kind == "sum":
        counts = library.PoissonianEnergy(library.makeField(line, np.arange(5)))
        likelihood = likelihood + counts @ library.Variable(line, "a long key " * 5).exp()
    with library.random.Context(3):
        samples = [library.from_random(likelihood.domain).at(device_id) for _ in range(count)]
    return likelihood, library.SampleList(samples)


def flat(values):
    if not isinstance(values, dict):
        return {(): -1 if values is None else values}
    return {(key, *rest): x for key, item in values.items() for rest, x in flat(item).items()}


def test_values_follow_the_formulas(device_id):
    likelihood, samples = problem(ift, "named", 3, device_id)
    values = minisanity(likelihood, samples, return_values=True)[1]
    latent = np.array([sample["a"].asnumpy() for sample in samples.iterator()])
    residuals = (latent - np.random.default_rng(1).normal(size=5)) * np.sqrt(np.arange(5))
    for section, key, r in (
        ("data_residuals", "camera", residuals[:, 1:]),
        ("latent_variables", "a", latent),
    ):
        for measure, truth in (("redchisq", (r**2).mean(1)), ("scmean", r.mean(1))):
            entry = values[measure][section][key]
            assert_allclose([entry["mean"], entry["std"]], [truth.mean(), truth.std(ddof=1)])
        assert values["ndof"][section][key] == r.shape[1] == 5 - values["nigndof"][section][key]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("kind", ["plain", "named", "sum"])
def test_table_and_values_are_the_incumbents(incumbent, kind, count):
    table, values = minisanity(*problem(ift, kind, count), count > 1, True)
    their_table, theirs = incumbent.extra.minisanity(
        *problem(incumbent, kind, count), count > 1, True
    )
    assert table == their_table
    assert flat(values) == pytest.approx(flat(theirs), rel=1e-12)


def test_nan_is_left_out_and_huge_values_stay_readable():
    line = ift.RGSpace(3)
    samples = ift.SampleList([ift.makeField(line, np.array([np.nan, 1e30, 1e30], np.float32))])
    table = minisanity(ift.GaussianEnergy(ift.full(line, 0.0)), samples, terminal_colors=False)
    assert table.splitlines()[4].split() == ["<None>", "1.0e+60", "1.0e+30", "2", "1"]


def test_another_operator_is_refused_with_the_remedy():
    likelihood, samples = problem(ift, "named", 1)
    with pytest.raises(TypeError, match="pass its likelihood_energy"):
        minisanity(likelihood.exp(), samples)


def test_a_notebook_shows_a_table():
    grid = ift.RGSpace(4)
    likelihood = ift.GaussianEnergy(ift.full(grid, 4.0)).ducktape("<a>")
    samples = ift.SampleList([ift.full(likelihood.domain, 1.0)])
    table, lines = ift.extra.minisanity(likelihood, samples), []
    table._repr_pretty_(SimpleNamespace(text=lines.append), False)
    assert isinstance(table, str) and "\033[" in table
    assert lines == [ift.extra.minisanity(likelihood, samples, terminal_colors=False)]
    _, data, latent = ElementTree.fromstring(table._repr_html_())
    assert [cell.text for cell in latent] == ["Latent space", "<a>", "1.0", "1.0", "4", "-"]
    assert data[2].text == "9.0" and data[2].get("style") and not latent[2].get("style")
    stored = pickle.loads(pickle.dumps(table))
    assert type(stored) is str and stored == table
