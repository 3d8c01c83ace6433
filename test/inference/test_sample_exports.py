import errno
import os
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift

GRID = ift.RGSpace((4, 3), (0.5, 2.0))
VALUES = np.random.default_rng(0).normal(size=(5, 4, 3))


def images(device_id=-1, domain=GRID, library=ift):
    return library.SampleList([library.makeField(domain, v).at(device_id) for v in VALUES])


def zeros(domain):
    return ift.SampleList([ift.full(domain, 0.0)])


def datasets(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda n, d: found.update({n: d[()]} if hasattr(d, "shape") else {}))
        return found, set(file.attrs)


def test_hdf5_runs_the_operator_once_per_sample(tmp_path, device_id):
    calls = []
    samples = images(device_id)
    samples.save_to_hdf5(tmp_path / "a.h5", lambda x: calls.append(1) or 2 * x, True, True, True)
    samples.save_to_hdf5(tmp_path / "b.h5", lambda x: 2 * x, std=True)
    (full, _), (spread, _) = datasets(tmp_path / "a.h5"), datasets(tmp_path / "b.h5")
    assert len(calls) == 5 and list(spread) == ["stats/standard deviation"]
    assert_array_equal([full[f"samples/{i}"] for i in range(5)], 2 * VALUES)
    assert_allclose(full["stats/mean"], 2 * VALUES.mean(0))
    assert_allclose(full["stats/standard deviation"], 2 * VALUES.std(0, ddof=1))
    assert_array_equal(full["stats/standard deviation"], spread["stats/standard deviation"])


@pytest.mark.parametrize("keyed", [False, True])
def test_hdf5_has_the_layout_of_the_incumbent(tmp_path, incumbent, keyed):
    files = []
    for library in (ift, incumbent):
        grid, path = library.RGSpace((4, 3)), str(tmp_path / library.__name__)
        op = library.ScalingOperator(grid, 2.0).ducktape_left("sky") if keyed else None
        images(-1, grid, library).save_to_hdf5(path, op, True, True, True)
        files.append(datasets(path))
    (ours, our_attributes), (theirs, their_attributes) = files
    assert (set(ours), our_attributes) == (set(theirs), their_attributes)
    for name in ours:
        assert_allclose(ours[name], theirs[name], rtol=1e-13)


def test_a_failed_export_keeps_the_old_file(tmp_path):
    path = tmp_path / "a.h5"
    images().save_to_hdf5(path, mean=True)
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match="overwrite=True"):
        images().save_to_hdf5(path, mean=True)
    with pytest.raises(ZeroDivisionError):
        images().save_to_hdf5(path, lambda x: 1 / 0, samples=True, overwrite=True)
    with pytest.raises(ValueError, match="samples, mean and std"):
        images().save_to_hdf5(path, overwrite=True)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_xarray_has_the_coordinates_of_each_space(device_id):
    pytest.importorskip("xarray")
    dataset = images(device_id).to_xarray()
    assert dataset.value.dims == ("sample", "x", "y")
    assert_array_equal(dataset.value.sel(x=1.5, y=2.0), VALUES[:, 3, 1])
    modes = ift.RGSpace(4, 0.25).get_default_codomain()
    domain = {
        "a": GRID,
        "b": GRID,
        "x": (ift.UnstructuredDomain(2), modes),
        "square": (modes, modes),
        "power": ift.PowerSpace(modes),
    }
    dataset = zeros(domain).to_xarray()
    assert dataset.a.dims == dataset.b.dims == ("sample", "x_1", "y")
    assert dataset.square.dims == ("sample", "kx", "kx_1")
    assert dataset["x"].dims == ("sample", "x_dim_0", "kx")
    assert_array_equal(dataset.kx, [0, 1, -2, -1])
    assert_array_equal(dataset.k, [0, 1, 2])


@pytest.mark.parametrize("nside", [1, 2, 3])
def test_xarray_has_the_angles_of_the_sphere(nside):
    pytest.importorskip("xarray")
    ducc0 = pytest.importorskip("ducc0")
    dataset = zeros(ift.HPSpace(nside)).to_xarray()
    angles = ducc0.healpix.Healpix_Base(nside, "RING").pix2ang(np.arange(12 * nside**2))
    assert_allclose([dataset.colatitude, dataset.longitude], angles.T, atol=1e-14)
    dataset = zeros(ift.GLSpace(nside + 1, 4)).to_xarray()
    assert_allclose(dataset.colatitude[::4], ducc0.misc.GL_thetas(nside + 1))
    assert_allclose(dataset.longitude[-4:], np.arange(4) * np.pi / 2)


def test_xarray_takes_names_and_coordinates():
    pytest.importorskip("xarray")
    ops = {"flux": ift.ScalingOperator(GRID, 2.0), "total": lambda x: x.s_sum()}
    dataset = images().to_xarray(ops, {"flux": ["year", "band"]}, {"band": list("ugr")})
    assert_array_equal(dataset.flux.sel(year=0.5, band="r"), 2 * VALUES[:, 1, 2])
    assert_allclose(dataset.total, VALUES.sum((1, 2)))
    with pytest.raises(ValueError, match="dims must name 2 axes"):
        images().to_xarray(dims=["year"])
    with pytest.raises(ValueError, match=r"coords may only name.*'yaer'"):
        images().to_xarray(dims=["year", "band"], coords={"yaer": np.arange(4)})


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_summarises_the_samples():
    arviz = pytest.importorskip("arviz")
    likelihood = ift.GaussianEnergy(ift.full(GRID, 0.0))
    data = images().to_arviz({"total": lambda x: x.sum()}, likelihood)
    row = arviz.summary(data, kind="stats", round_to="none").loc["total"]
    totals = VALUES.sum((1, 2))
    assert_allclose([row["mean"], row["sd"]], [totals.mean(), totals.std(ddof=1)])
    assert data.posterior_predictive["data"].sizes == {"chain": 1, "draw": 5, "x": 4, "y": 3}


def test_fits_pixels_lie_where_the_grid_says(tmp_path, device_id):
    fits, wcs = pytest.importorskip("astropy.io.fits"), pytest.importorskip("astropy.wcs")
    images(device_id).save_to_fits(tmp_path / "a.fits", samples=True, unit="Jy")
    with fits.open(tmp_path / "a.fits", checksum=True) as file:
        file.verify("exception")
        assert_allclose(file["MEAN"].data, VALUES.mean(0).T)
        assert_allclose(file["STD"].data, VALUES.std(0, ddof=1).T)
        assert (file[0].header["NSAMPLES"], file["STD"].header["BUNIT"]) == (5, "Jy")
        index = wcs.WCS(file["SAMPLE4"].header).world_to_array_index_values(1.5, 2.0)
        assert file["SAMPLE4"].data[index] == VALUES[4, 3, 1]
    modes = ift.RGSpace((4, 3), (1.0, 1.0), harmonic=True)
    keyed = ift.ScalingOperator(modes, 1.0).ducktape_left("höhe")
    images(-1, modes).save_to_fits(tmp_path / "b.fits", keyed)
    with fits.open(tmp_path / "b.fits") as file:
        index = wcs.WCS(file[0].header).world_to_array_index_values(-1.0, 1.0)
        assert_allclose(file[r"h\xf6he.MEAN"].data[index], VALUES[:, 3, 1].mean())


def test_fits_carries_a_celestial_system(tmp_path):
    fits, wcs = pytest.importorskip("astropy.io.fits"), pytest.importorskip("astropy.wcs")
    sky = wcs.WCS(naxis=2)
    sky.wcs.ctype, sky.wcs.crval = ["RA---TAN", "DEC--TAN"], [187.7, 12.4]
    sky.wcs.crpix, sky.wcs.cdelt = [4, 2], [-1e-3, 1e-3]
    for given in (sky, sky.to_header()):
        images().save_to_fits(tmp_path / "a.fits", wcs=given, axis_order="fits", overwrite=True)
        data, header = fits.getdata(tmp_path / "a.fits", header=True)
        index = wcs.WCS(header).world_to_array_index_values(187.7, 12.4)
        assert_allclose(data[index], VALUES[:, 3, 1].mean())
    sky.pixel_shape = (3, 4)
    with pytest.raises(ValueError, match="first FITS axis"):
        images().save_to_fits(tmp_path / "b.fits", wcs=sky)
    with pytest.raises(TypeError, match="must be real"):
        images().save_to_fits(tmp_path / "b.fits", lambda x: 1j * x)
    assert not (tmp_path / "b.fits").exists()


def test_fits_takes_astropy_units(tmp_path):
    fits, u = pytest.importorskip("astropy.io.fits"), pytest.importorskip("astropy.units")
    path = tmp_path / "a.fits"
    for unit in u.Jy, u.mJy / u.beam, u.percent, u.ABmag, u.deg_C, 2.5 * u.K, u.one, u.dex, "µJy":
        zeros(ift.HPSpace(1)).save_to_fits(path, unit=unit, overwrite=True)
        assert u.Unit(fits.getval(path, "BUNIT")) == u.Unit(unit)
        assert u.Unit(fits.getheader(path, "HEALPIX").get("TUNIT1", "")) == u.Unit(unit)
    for unit, error in ("Zählrate", ValueError), ([], TypeError):
        with pytest.raises(error, match="unit must be an astropy unit"):
            images().save_to_fits(path, lambda x: 1 / 0, unit=unit, overwrite=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_healpix_table_follows_the_images(tmp_path, dtype):
    fits = pytest.importorskip("astropy.io.fits")
    maps = np.random.default_rng(0).normal(size=(2, 48)).astype(dtype)
    samples = ift.SampleList([ift.makeField(ift.HPSpace(2), values) for values in maps])
    samples.save_to_fits(tmp_path / "a.fits", samples=True)
    with fits.open(tmp_path / "a.fits", checksum=True) as file:
        file.verify("exception")
        *planes, table = file
        assert [hdu.name for hdu in file] == ["MEAN", "STD", "SAMPLE0", "SAMPLE1", "HEALPIX"]
        cards = {"PIXTYPE": "HEALPIX", "ORDERING": "RING", "NSIDE": 2, "INDXSCHM": "IMPLICIT"}
        assert (cards | {"FIRSTPIX": 0, "LASTPIX": 47}).items() <= dict(table.header).items()
        for hdu, values in zip(planes, [maps.mean(0), maps.std(0, ddof=1), *maps]):
            assert_allclose([hdu.data, table.data[hdu.name]], [values] * 2, atol=1e-6)
            assert table.data[hdu.name].dtype.type is dtype


def test_each_channel_of_a_sphere_is_a_column(tmp_path, monkeypatch):
    fits = pytest.importorskip("astropy.io.fits")
    monkeypatch.setattr("nifty_cl.inference.samples.fits_healpix._MOST_COLUMNS", 4)
    field = ift.from_random({"cube": (ift.HPSpace(1), ift.RGSpace(3)), "grid": GRID})
    ift.SampleList([field]).save_to_fits(tmp_path / "a.fits")
    with fits.open(tmp_path / "a.fits") as file:
        assert [hdu.name for hdu in file[4:]] == ["cube.HEALPIX", "cube.HEALPIX1"]
        assert file["cube.HEALPIX1"].columns.names == ["STD_1", "STD_2"]
        assert_array_equal(file["cube.HEALPIX"].data["MEAN_2"], field["cube"].asnumpy()[:, 2])


@pytest.mark.parametrize("method", ["save_to_fits", "save_to_hdf5"])
def test_a_full_disk_is_reported_with_the_name(tmp_path, monkeypatch, method):
    pytest.importorskip("astropy.io.fits")

    def full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space.*image"):
        patch.setattr(os, "write", full)
        getattr(images(), method)(tmp_path / "image", samples=True)
    assert not os.listdir(tmp_path)


def test_a_missing_package_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(ModuleNotFoundError, match=r"nifty_cl\[xarray\]"):
        images().to_xarray()
