import pickle
import warnings

import numpy as np
import pytest
from ducc0.healpix import Healpix_Base
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift
from nifty_cl.inference.storage import DamagedFileError

fits = pytest.importorskip("astropy.io.fits")
world = pytest.importorskip("astropy.wcs")
u = pytest.importorskip("astropy.units")

ARCSEC = 1 / 3600
COS, SIN = np.cos(0.5), np.sin(0.5)
TAN = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 359.9999, "CRVAL2": 62.4}
TAN |= {"CRPIX1": 7.25, "CRPIX2": 3.0}
CDELT = {"CDELT1": -2 * ARCSEC, "CDELT2": 3 * ARCSEC}
CD = {"CD1_1": -2 * ARCSEC * COS, "CD2_1": -2 * ARCSEC * SIN}
CD |= {"CD1_2": -3 * ARCSEC * SIN, "CD2_2": 3 * ARCSEC * COS}
PC = {"PC1_1": COS, "PC1_2": 1.5 * SIN, "PC2_1": -SIN / 1.5, "PC2_2": COS}
SIP = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 2, "B_ORDER": 2}
SIP |= {"A_2_0": 3e-3, "A_1_1": -2e-3, "B_0_2": 4e-3, "B_2_0": 1e-3}
RADIO = {"CTYPE3": "FREQ", "CRVAL3": 1.4, "CDELT3": 0.25, "CRPIX3": 1.0, "CUNIT3": "GHz"}
RADIO |= {"CTYPE4": "STOKES", "CRVAL4": 1.0, "CDELT4": 1.0, "CRPIX4": 1.0, "BMAJ": 1e-3}
# In each, a pixel is 2 arcsec along x and 3 along y.
SKIES = {
    "cdelt": TAN | CDELT,
    "crota": TAN | CDELT | {"CROTA2": 30.0},
    "cd": TAN | CD,
    "cd and cdelt": TAN | CD | CDELT,
    "pc": TAN | CDELT | PC,
    "sip": TAN | CD | SIP,
    "tpv": TAN | CD | {"CTYPE1": "RA---TPV", "CTYPE2": "DEC--TPV", "PV1_1": 1.0, "PV2_1": 1.0},
    "galactic": TAN | CDELT | {"CTYPE1": "GLON-CAR", "CTYPE2": "GLAT-CAR", "CRVAL2": 0.0},
}
SKIES["tpv"]["PV1_4"] = 2.0
SKIES["sip and scamp"] = SKIES["sip"] | {
    f"PV{i}_{k}": float(k == 1) for i in (1, 2) for k in range(7)
}
UNSEEN = -1.6375e30


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planted(shape=(12, 12)):
    values = np.zeros(shape, ">f4")
    values[..., 2, 9] = 5
    return values


def read(values, cards=(), **options):
    fits.writeto("in.fits", values, fits.Header(dict(cards)), overwrite=True)
    return ift.read_fits("in.fits", **options)


def source_in(name, hdu=0):
    """The sky position of the centroid, by astropy alone."""
    with fits.open(name) as file:
        values, header = np.squeeze(file[hdu].data), file[hdu].header
        wcs = world.WCS(header, file, naxis=2 if "CTYPE3" in header else None)
        y, x = (np.average(index, weights=values) for index in np.indices(values.shape))
        return wcs.pixel_to_world(x, y)


def assert_same_place(first, second):
    assert first.separation(second).arcsec < 1e-6


def split(image, factors):
    return ift.makeField(
        image.finer_domain(factors), np.kron(image.field.asnumpy(), np.ones(factors))
    )


@pytest.mark.parametrize("shape", [(12, 12), (8, 14)])
@pytest.mark.parametrize("sky", SKIES)
def test_a_source_stays_in_its_place(sky, shape, device_id):
    image = read(planted(shape), SKIES[sky] | {"BUNIT": "mJy/beam"})
    assert_array_equal(image.field.asnumpy(), fits.getdata("in.fits"))
    assert image.field.dtype == np.float64 and image.field.dtype.isnative
    assert_allclose(image.domain.distances, (3, 2))
    assert image.distance_units == ("arcsec", "arcsec") and image.unit == u.mJy / u.beam
    assert_same_place(image.wcs.array_index_to_world(2, 9), source_in("in.fits"))
    samples = ift.SampleList([k * image.field.at(device_id) for k in (1, 3)])
    samples.save_to_fits("out.fits", samples=True, like=image)
    ift.write_fits("one.fits", image.field.asnumpy(), like=image, unit="K")
    for place in ("out.fits", 0), ("out.fits", "STD"), ("out.fits", "SAMPLE1"), ("one.fits", 0):
        assert_same_place(source_in(*place), source_in("in.fits"))
    again = ift.read_fits("out.fits")
    assert again.domain == image.domain and again.unit == image.unit
    assert_array_equal(again.field.asnumpy(), 2 * planted(shape))
    assert ift.read_fits("one.fits").unit == u.K


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.sampled_from(sorted(SKIES)), st.tuples(st.integers(1, 4), st.integers(1, 4)))
def test_a_source_stays_in_its_place_on_a_finer_grid(sky, factors):
    second = {"CTYPE1A": "X", "CTYPE2A": "Y", "CRPIX1A": 5.0, "CRPIX2A": 1.0}
    image = read(planted((8, 14)), SKIES[sky] | second)
    ift.write_fits("out.fits", split(image, factors), like=image, overwrite=True)
    assert_same_place(source_in("out.fits"), source_in("in.fits"))
    edges = [world.WCS(fits.getheader(name), key="A") for name in ("in.fits", "out.fits")]
    corner = [14 * factors[1] - 0.5, 8 * factors[0] - 0.5]
    assert_allclose(edges[0].wcs_pix2world([[13.5, 7.5]], 0), edges[1].wcs_pix2world([corner], 0))


@pytest.mark.filterwarnings("ignore:Removed redundant")
@pytest.mark.parametrize(
    "sky, shape",
    [*((sky, (8, 14)) for sky in SKIES), *((sky, (1, 1, 8, 14)) for sky in ("pc", "sip"))],
)
def test_a_source_stays_in_its_place_in_a_part(sky, shape):
    cards = SKIES[sky] | {"LTV1": 2.0, "CTYPE1A": "X", "CRPIX1A": 1.0}
    if len(shape) == 4:
        cards |= RADIO | ({"CD3_3": 0.25, "CD4_4": 1.0} if sky == "sip" else {})
    part = read(planted(shape), cards)[1:-2, 4:][:, 2:-1]
    assert_array_equal(part.field.asnumpy(), planted((8, 14))[1:-2, 6:-1])
    assert_allclose(part.domain.distances, (3, 2))
    assert part.wcs.array_shape == (5, 7)
    assert (part.header["LTV1"], part.header["CRPIX1A"]) == (-4, -5)
    assert_same_place(part.wcs.array_index_to_world(1, 3), source_in("in.fits"))
    ift.write_fits("out.fits", part.field, like=part)
    assert_same_place(source_in("out.fits"), source_in("in.fits"))


def test_parts_of_cubes_and_bad_parts():
    cube = read(planted((1, 3, 4, 12)), SKIES["cdelt"] | RADIO)
    assert cube[1:2].wcs.array_index_to_world(0, 0, 0)[1].to_value("GHz") == pytest.approx(1.65)
    assert read(planted())[2:3, 9:].field.asnumpy().tolist() == [[5, 0, 0]]
    for index in 0, np.s_[::2], np.s_[:, :, :, :]:
        with pytest.raises(TypeError, match="up to 3 slices without a step"):
            cube[index]
    with pytest.raises(ValueError, match="must keep a pixel"):
        cube[3:]
    with pytest.raises(TypeError, match="pass its .field"):
        ift.gaussian_likelihood(cube, ift.Variable(cube.domain, "sky"), 1)


def test_other_shapes_are_refused(tmp_path):
    image = read(planted((8, 14)), SKIES["cd"])
    for wrong, message in [
        (np.ones((14, 8)), r"shape \(8, 14\).*reversed"),
        (np.ones((4, 7)), r"shape \(8, 14\)"),
        (np.ones((16, 28)), r"finer_domain\(\(2, 2\)\)"),
        (ift.full(ift.RGSpace((16, 28), (3, 2)), 1.0), "cut the padding off"),
        (ift.full(image.domain.get_default_codomain(), 1.0), "position space"),
        (ift.full({"a": image.domain, "b": ift.RGSpace(3)}, 1.0), "under the key 'b'"),
    ]:
        with pytest.raises(ValueError, match=message):
            ift.write_fits("out.fits", wrong, like=image)
    samples = ift.SampleList([image.field])
    for options, error, message in [
        ({"like": "in.fits"}, TypeError, "like must be a result of read_fits"),
        ({"wcs": image}, TypeError, "pass it as like="),
        ({"like": image, "wcs": image.wcs}, ValueError, "leave out wcs"),
        ({"like": image, "axis_order": "fits"}, ValueError, "leave out axis_order"),
        ({"axis_order": "C"}, ValueError, "axis_order must be"),
    ]:
        with pytest.raises(error, match=message):
            samples.save_to_fits("out.fits", **options)
    with pytest.raises(TypeError, match="field must be a field or an array"):
        ift.write_fits("out.fits", image)
    with pytest.raises(FileExistsError):
        ift.write_fits("in.fits", image.field)
    assert not (tmp_path / "out.fits").exists()


@pytest.mark.filterwarnings("ignore:The WCS transformation has more axes")
@pytest.mark.parametrize("sky", ["cdelt", "pc", "sip"])
@pytest.mark.parametrize("shape", [(1, 1, 12, 12), (12, 12)])
def test_axes_of_length_one_go_and_come_back(sky, shape):
    cards = SKIES[sky] | RADIO | {"BUNIT": "JY/BEAM", "DATAMAX": 5.0}
    cards |= {"CD3_3": 0.25, "CD4_4": 1.0} if sky == "sip" else {}
    image = read(planted(shape), cards)
    assert image.field.shape == image.wcs.array_shape == (12, 12) and str(image.unit) == "JY/BEAM"
    assert_same_place(image.wcs.array_index_to_world(2, 9), source_in("in.fits"))
    for field in image.field, split(image, (2, 2)):
        ift.write_fits("out.fits", field, like=image, overwrite=True)
        values, header = fits.getdata("out.fits", header=True)
        assert values.shape == shape[:-2] + field.shape and "DATAMAX" not in header
        assert [header[key] for key in ("BUNIT", "BMAJ", "CRVAL3")] == ["JY/BEAM", 1e-3, 1.4]
        assert_same_place(source_in("out.fits"), source_in("in.fits"))
    assert ift.read_fits("in.fits", squeeze=False).field.shape == shape


def test_distances_and_their_units():
    cube = read(planted((1, 3, 4, 12)), SKIES["cdelt"] | RADIO, angle_unit="arcmin")
    assert_allclose(cube.domain.distances, (0.25, 3 / 60, 2 / 60))
    assert cube.distance_units == ("GHz", "arcmin", "arcmin") and cube.wcs.naxis == 3
    strip = read(np.ones((1, 5)), SKIES["cd"])  # The sky needs both of its axes.
    assert strip.field.shape == (1, 5) and strip.wcs.has_celestial
    bare = read(np.ones((2, 1, 5)), dtype=np.float32)
    assert bare.domain == ift.RGSpace((2, 5), 1.0) and bare.distance_units == ("pixel", "pixel")
    assert bare.wcs is None and bare.unit is None and bare.field.dtype == np.float32


@pytest.mark.filterwarnings("ignore:'celfix'")
def test_unusable_coordinates_are_reported_and_kept():
    with pytest.warns(UserWarning, match="cannot use the coordinates"):
        image = read(planted(), SKIES["cd"] | {"CTYPE1": "RA---XYZ", "CTYPE2": "DEC--XYZ"})
    ift.write_fits("out.fits", image.field, like=image)
    assert image.wcs is None and fits.getval("out.fits", "CTYPE1") == "RA---XYZ"
    with pytest.raises(ValueError, match="cannot use its coordinates"):
        ift.write_fits("fine.fits", split(image, (2, 2)), like=image)


def test_distortion_tables_are_carried_over():
    wcs = world.WCS(fits.Header(SKIES["cd"]))
    table = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)
    wcs.cpdis1 = wcs.cpdis2 = world.DistortionLookupTable(table, (1, 1), (1, 1), (4, 4))
    file = wcs.to_fits()
    file[0].data = planted()
    file.writeto("in.fits")
    image = pickle.loads(pickle.dumps(ift.read_fits("in.fits")))
    ift.SampleList([image.field]).save_to_fits("out.fits", like=image)
    for found in source_in("out.fits"), image.wcs.array_index_to_world(2, 9):
        assert_same_place(found, wcs.pixel_to_world(9, 2))
    with pytest.raises(ValueError, match="cannot be carried over exactly"):
        ift.write_fits("fine.fits", split(image, (2, 2)), like=image)
    with pytest.raises(ValueError, match="cannot be carried over exactly"):
        image[1:, 3:]


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize(
    "scale, zero, blank",
    [(1, 0, 0), (1, 0, -7), (1, 32768, -32768), (0.5, 10, 3), (1, 32768, None), (1e-3, 1e6, 3)],
)
def test_stored_integers(kind, scale, zero, blank):
    stored = np.array([[-32768, -7, 0], [3, 100, 32767]], np.int16)
    hdu = kind(stored, name="SCI")
    hdu.header.update(
        {"BSCALE": scale, "BZERO": zero} | ({} if blank is None else {"BLANK": blank})
    )
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto("in.fits")
    image = ift.read_fits("in.fits")
    wanted = np.where(stored == blank, np.nan, stored.astype(float) * scale + zero)
    assert_array_equal(image.field.asnumpy(), wanted)
    ift.write_fits("out.fits", image.field, like=image)
    assert_array_equal(fits.getdata("out.fits"), wanted)


def test_scaled_single_precision_keeps_its_digits():
    hdu = fits.PrimaryHDU(np.arange(4, dtype=np.float32))
    hdu.header.update(BSCALE=1e-3, BZERO=1e6)
    hdu.writeto("in.fits")
    assert_array_equal(ift.read_fits("in.fits").field.asnumpy(), 1e6 + 1e-3 * np.arange(4))


def test_masked_outputs_of_samples_become_nan():
    samples = ift.SampleList([ift.full(ift.RGSpace(3), x) for x in (10.0, 30.0)])

    def masked(sample):
        return np.ma.array(sample.asnumpy(), mask=[False, True, False])

    samples.save_to_fits("out.fits", masked)
    assert_allclose(fits.getdata("out.fits", "STD"), [200**0.5, np.nan, 200**0.5])
    means = samples.sample_stat(masked)[0], samples.quantile(0.5, masked), fits.getdata("out.fits")
    assert_array_equal(means, [[20, np.nan, 20]] * 3)
    with pytest.raises(TypeError, match="field must be a field or an array, got .* dict"):
        ift.write_fits("other.fits", {"a": [1, 2] * u.mJy}, unit="Jy")


def test_the_choice_of_the_hdu():
    primary = fits.PrimaryHDU(header=fits.Header({"BUNIT": "K"}))
    science = fits.CompImageHDU(planted(), fits.Header(SKIES["sip"] | {"INHERIT": True}), "SCI")
    error = fits.ImageHDU(np.ones((2, 2)), name="ERR")
    fits.HDUList([primary, error, science]).writeto("a.fits.gz")
    image = ift.read_fits("a.fits.gz")
    ift.write_fits("out.fits", image.field, like=image)
    assert image.unit == u.K
    assert_same_place(source_in("out.fits"), source_in("a.fits.gz", "SCI"))
    chips = [fits.ImageHDU(np.full((2, 3), k), name="SCI", ver=k) for k in (1, 2)]
    fits.HDUList([primary, *chips]).writeto("b.fits")
    for hdu in 2, -1, ("sci", 2):
        assert ift.read_fits("b.fits", hdu).field.s_mean() == 2
    for hdu in None, "SCI", "ERR", 0, 3:
        with pytest.raises(ValueError, match=r"(?s)b.fits.*2: \('SCI', 2\), an image of shape"):
            ift.read_fits("b.fits", hdu)
    events = fits.BinTableHDU.from_columns([fits.Column("TIME", "D", array=[1.0])], name="EVENTS")
    events.writeto("c.fits")
    with pytest.raises(ValueError, match="(?s)no image and no HEALPix map.*EVENTS"):
        ift.read_fits("c.fits")


@pytest.mark.filterwarnings("ignore:File may have been truncated")
def test_bad_files_and_arguments(tmp_path):
    read(np.ones((40, 40)))
    for name, value in ("hdu", 1.5), ("column", 0), ("dtype", int), ("angle_unit", "m"):
        with pytest.raises((TypeError, ValueError), match=f"{name} must be"):
            ift.read_fits("in.fits", **{name: value})
    with pytest.raises(FileNotFoundError):
        ift.read_fits("absent.fits")
    for content in b"text", (tmp_path / "in.fits").read_bytes()[:5000]:
        (tmp_path / "bad.fits").write_bytes(content)
        with pytest.raises(DamagedFileError, match="bad.fits"):
            ift.read_fits("bad.fits")


def test_an_image_cannot_be_changed():
    image = read(planted(), SKIES["cd"])
    image.header["CRVAL2"] = 0.0
    image.wcs.wcs.crval = [0, 0]
    with pytest.raises(AttributeError):
        image.field = None
    assert image.header["CRVAL2"] == image.wcs.wcs.crval[1] == 62.4


def test_quantities_and_masks():
    ift.write_fits("a.fits", [1, 2] * u.Jy, unit="mJy")
    ift.write_fits("b.fits", [1, 2] * u.Jy)
    ift.write_fits("c.fits", np.ma.masked_equal([1, 2], 2))
    assert_array_equal(
        [fits.getdata(f"{n}.fits") for n in "abc"], [[1e3, 2e3], [1, 2], [1, np.nan]]
    )
    assert [fits.getval(f"{n}.fits", "BUNIT") for n in "ab"] == ["mJy", "Jy"]


def test_astropys_own_masks_and_units():
    from astropy.nddata import CCDData
    from astropy.table import MaskedColumn
    from astropy.utils.masked import Masked

    values, mask = np.array([1.0, -999, 3]), np.array([False, True, False])
    for given_as in (
        Masked(values * u.Jy, mask),
        np.ma.array(values * u.Jy, mask=mask),
        CCDData(values, mask=mask, unit="Jy"),
        MaskedColumn(values, mask=mask, unit="Jy"),
    ):
        ift.write_fits("out.fits", given_as, unit="mJy", overwrite=True)
        assert_allclose(fits.getdata("out.fits"), [1000, np.nan, 3000])


def test_exports_without_like_can_be_read():
    field = ift.from_random({"a": ift.RGSpace((4, 3), (0.5, 2.0)), "b": ift.HPSpace(3)})
    samples, values = ift.SampleList([field]), field["a"].asnumpy()
    samples.save_to_fits("fits.fits", lambda x: x["a"])
    samples.save_to_fits("astropy.fits", lambda x: x["a"], axis_order="astropy")
    samples.save_to_fits("sphere.fits", lambda x: x["b"], samples=True)
    samples.save_to_fits("both.fits")
    ift.write_fits("a.fits", field["a"])
    ift.write_fits("b.fits", field["b"])
    assert_array_equal(ift.read_fits("fits.fits").field.asnumpy(), values.T)
    for key, *where in [
        *[("a", "astropy.fits"), ("a", "a.fits")],
        *[("b", "sphere.fits"), ("b", "b.fits"), ("b", "both.fits", "b.HEALPIX")],
    ]:
        assert (ift.read_fits(*where).field == field[key]).s_all()
    assert (ift.read_fits("sphere.fits", "SAMPLE0").field == field["b"]).s_all()
    assert ift.read_fits("both.fits", "b.STD").domain == ift.HPSpace(3)
    with pytest.raises(ValueError, match="several images"):
        ift.read_fits("both.fits")


def test_the_axis_order_with_a_wcs():
    square, oblong = (read(planted(shape), SKIES["cd"]) for shape in [(12, 12), (8, 14)])

    def save(field, wcs, **options):
        ift.SampleList([field]).save_to_fits("out.fits", wcs=wcs, overwrite=True, **options)
        return source_in("out.fits")

    turned = ift.makeField(ift.RGSpace((14, 8)), oblong.field.asnumpy().T)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for found in [
            save(square.field, square.wcs, axis_order="astropy"),
            save(oblong.field, oblong.header, axis_order="astropy"),
            save(turned, oblong.wcs),
            save(turned, oblong.wcs.to_header(), axis_order="fits"),
        ]:
            assert_same_place(found, source_in("in.fits"))
    for field, wcs in (square.field, square.wcs), (oblong.field, oblong.wcs.to_header()):
        with pytest.warns(UserWarning, match='axis_order="astropy"') as caught:
            assert_same_place(save(field, wcs), square.wcs.pixel_to_world(2, 9))
        assert caught[0].filename == __file__
    with pytest.raises(ValueError, match='axis_order="astropy"'):
        save(oblong.field, oblong.wcs)


def healpix_file(columns, **cards):
    table = fits.BinTableHDU.from_columns(columns)
    table.header.update({"PIXTYPE": "HEALPIX", "ORDERING": "RING", "NSIDE": 4} | cards)
    table.writeto("map.fits", overwrite=True)
    return "map.fits"


def heights(nside, ordering):
    """A map whose values tell where its pixels are."""
    base = Healpix_Base(nside, ordering[:4])
    return base.pix2vec(np.arange(base.npix())) @ [1.0, 0.3, 2.0]


@pytest.mark.parametrize("ordering", ["RING", "NESTED"])
@pytest.mark.parametrize("partial", [False, True])
def test_a_map_stays_in_its_place(ordering, partial):
    values, ring = heights(4, ordering), heights(4, "RING")
    columns = [
        fits.Column("T", "16E", "K_CMB", array=np.where(values > 1, UNSEEN, values).reshape(-1, 16))
    ]
    if partial:
        pixels = np.flatnonzero(values <= 1)[::-1]
        columns = [fits.Column("PIXEL", "J", array=pixels)]
        columns += [fits.Column("T", "D", "K_CMB", array=values[pixels])]
    scheme = "EXPLICIT" if partial else "IMPLICIT"
    image = ift.read_fits(healpix_file(columns, ORDERING=ordering, COORDSYS="G", INDXSCHM=scheme))
    assert (image.domain, image.ordering, image.coordsys) == (ift.HPSpace(4), ordering, "G")
    assert_allclose(image.field.asnumpy(), np.where(ring > 1, np.nan, ring), atol=1e-6)
    ift.SampleList([image.field]).save_to_fits("out.fits", like=image)
    table, header = fits.getdata("out.fits", 1, header=True)
    assert_allclose(table["MEAN"], np.where(values > 1, UNSEEN, values), atol=1e-6)
    assert [header[key] for key in ("ORDERING", "COORDSYS", "TUNIT1")] == [ordering, "G", "K_CMB"]
    assert_array_equal(ift.read_fits("out.fits").field.asnumpy(), image.field.asnumpy())
    for nside, field in (4, ring), (8, ift.makeField(image.finer_domain(2), heights(8, "RING"))):
        ift.write_fits("one.fits", field, like=image, overwrite=True)
        assert_allclose(fits.getdata("one.fits", 1)["DATA"], heights(nside, ordering), atol=1e-14)
    with pytest.raises(ValueError, match="must lie on HPSpace"):
        ift.write_fits("bad.fits", ift.full(ift.HPSpace(2), 1.0), like=image)


def test_columns_and_flawed_maps():
    counts = fits.Column("HITS", "J", null=5, array=np.arange(192))
    name = healpix_file([fits.Column("I", "E", array=np.ones(192)), counts])
    for column in "hits", 1:
        found = ift.read_fits(name, column=column).field.asnumpy()
        assert_array_equal(found, np.where(np.arange(192) == 5, np.nan, np.arange(192)))
    for column in None, "Q", 2:
        with pytest.raises(ValueError, match=r"column must be .*\['I', 'HITS'\]"):
            ift.read_fits(name, column=column)
    band = ift.read_fits(healpix_file([counts], NSIDE=8, FIRSTPIX=10, LASTPIX=201)).field.asnumpy()
    assert band[201] == 191 and np.isnan(band[:10]).all() and np.isnan(band[202:]).all()
    twice = fits.Column("PIXEL", "J", array=np.arange(192) // 2)
    for columns, cards, message in [
        ([counts], {"ORDERING": "NUNIQ"}, "multi-order"),
        ([counts], {"ORDERING": ""}, "ORDERING must be"),
        ([counts], {"NSIDE": 8}, "768 values, got 192"),
        ([twice, counts], {"INDXSCHM": "EXPLICIT"}, "different pixel indices"),
    ]:
        with pytest.raises(ValueError, match=message):
            ift.read_fits(healpix_file(columns, **cards))
