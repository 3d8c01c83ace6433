"""Any key survives as a name in files, tables and labelled arrays."""

import os
import sys
from urllib.parse import unquote

import h5py
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from run_problems import infer, likelihood

import nifty_cl as ift

LINE = ift.RGSpace(2)
PIECES = [*"aA/.% \0\n\\'&$:_ö\udc80", "%2F", "~1", "_1", r"\xf6", ".MEAN", ": 1", "x" * 61]
KEYS = st.sets(st.lists(st.sampled_from(PIECES), max_size=4).map("".join), min_size=1, max_size=6)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield tmp_path_factory.mktemp("keys") / "file"


def numbered(keys):
    """Samples whose mean tells the key, and the mean of each key."""
    values = {key: float(i) for i, key in enumerate(sorted(keys))}
    field = ift.MultiField.from_dict({key: ift.full(LINE, v) for key, v in values.items()})
    return ift.SampleList([field - 1, field + 1]), values


def decoded(text):
    return unquote(text, errors="surrogatepass")


def datasets(group):
    found = {}
    group.visititems(lambda n, d: found.update({n: d} if isinstance(d, h5py.Dataset) else {}))
    return found


@settings(max_examples=60)
@given(KEYS)
@example({"a", "a/b", "a%2Fb", "a%2Fb_1/c", "", "%", ".", "%2E", "..", "/a", "a/", "\0", "\udc80"})
def test_hdf5_files_give_back_every_key(path, keys):
    samples, values = numbered(keys)
    samples.save(path, overwrite=True)
    assert ift.SampleList.load(path).deep_eq(samples)
    samples.save_to_hdf5(path, ift.ScalingOperator(samples.domain, 1.0), True, True, True, True)
    with h5py.File(path) as file:
        for group, shift in ("stats/mean", 0), ("samples/1", 1):
            found = {
                decoded(data.attrs["nifty key"]) if data.attrs else name: data[0] - shift
                for name, data in datasets(file[group]).items()
            }
            assert found == values


def test_hdf5_renames_only_what_cannot_be_a_path(path):
    kept = ["sky", "dust/hot", "dust/cold", "50%", "höhe", "..", " a ", "a\nb"]
    numbered([*kept, "sky/points", "", ".", "/b"])[0].save_to_hdf5(path, mean=True, overwrite=True)
    with h5py.File(path) as file:
        assert set(datasets(file["stats/mean"])) == {*kept, "sky%2Fpoints", "%", "%2E", "%2Fb"}


@settings(max_examples=60)
@given(KEYS)
@example({"x", "X", " x", "x ", "x~1", "ö", r"\xf6", "", "\n", "a' /b", "ö: 1", "y" * 90, "Y" * 90})
def test_fits_images_are_found_by_name_and_give_back_every_key(path, keys):
    fits = pytest.importorskip("astropy.io.fits")
    samples, values = numbered(keys)
    samples.save_to_fits(path, overwrite=True)
    with fits.open(path, checksum=True) as file:
        file.verify("exception")
        assert all(file[hdu.name] is hdu for hdu in file)
        found = {
            decoded(hdu.header["NIFTYKEY"]) if "NIFTYKEY" in hdu.header else name[:-5]: hdu.data[0]
            for hdu in file
            if (name := hdu.header["EXTNAME"]).endswith(".MEAN")
        }
        assert found == values


def test_fits_numbers_the_keys_that_differ_in_case(path):
    fits = pytest.importorskip("astropy.io.fits")
    numbered(["X", "sky", "x"])[0].save_to_fits(path, overwrite=True)
    with fits.open(path) as file:
        assert [hdu.header["EXTNAME"] for hdu in file[::2]] == ["X~1.MEAN", "sky.MEAN", "x~2.MEAN"]


def test_nested_names_must_not_replace_each_other(path):
    samples, _ = numbered(["b"])
    with pytest.raises(ValueError, match="got 'a.b' twice"):
        samples.summary({"a": None, "a.b": lambda x: x["b"]})


def test_keys_may_be_the_names_of_xarrays_axes():
    pytest.importorskip("xarray")
    samples, values = numbered(["sample", "sample_1", "x", "a/b", ""])
    dataset = samples.to_xarray()
    assert {key: dataset[key].mean("sample_2")[0] for key in dataset} == values


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("version, slashed", [("0.23", "a/b"), ("1.0", "a%2Fb")])
def test_keys_may_be_the_names_of_arvizs_axes(monkeypatch, version, slashed):
    if not pytest.importorskip("arviz").__version__.startswith("0.") and version < "1":
        pytest.skip("needs ArviZ 0")
    monkeypatch.setattr(sys.modules["arviz"], "__version__", version)
    posterior = numbered(["a/b", "chain", "draw", "sample"])[0].to_arviz().posterior
    names = [slashed, "chain_1", "draw_1", "sample"]
    assert_allclose([posterior[name].mean(["chain", "draw"])[0] for name in names], range(4))


def test_a_runs_reports_show_any_key_and_name(tmp_path, monkeypatch):
    legends, save = [], Figure.savefig

    def spy(figure, *args, **kwargs):
        shown = (axes.get_legend() for axes in figure.axes)
        legends.extend([(t.get_text(), t.get_parse_math()) for t in one.texts] for one in shown)
        save(figure, *args, **kwargs)

    monkeypatch.setattr(Figure, "savefig", spy)
    energy = likelihood(keys=["_hidden", r"$_\$_$", "\udc80"])
    energy.name = "\nFinished index: 7"
    infer(energy, 1, output_directory=tmp_path, plot_minisanity_history=True)
    assert legends == [
        [(r"\nFinished index: 7", False)],
        [(r"$_\$_$", False), ("_hidden", False), (r"\udc80", False)],
    ]
    infer(energy, 2, output_directory=tmp_path, resume=True)
    lines = (tmp_path / "minisanity.txt").read_text("utf-8").splitlines()
    assert_array_equal([int(line[16:]) for line in lines if line.startswith("Finished")], [0, 1])
    assert sum("_hidden" in line for line in lines) == 2
