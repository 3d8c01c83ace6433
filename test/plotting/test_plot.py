import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import nifty_cl as ift
from nifty_cl.plotting.colours import spectrum_to_rgb
from nifty_cl.plotting.mollweide import mollweide
from nifty_cl.solvers.controllers import EnergyHistory

LINE, IMAGE = ift.RGSpace(4, 0.5), ift.RGSpace((3, 2), (1.0, 2.0))


@pytest.fixture(autouse=True)
def pyplot(monkeypatch):
    matplotlib.use("Agg")
    from matplotlib import pyplot

    monkeypatch.setattr(pyplot, "show", lambda block: None)
    yield pyplot
    pyplot.close("all")


def ramp(domain):
    domain = ift.makeDomain(domain)
    return ift.makeField(domain, 1.0 + np.arange(domain.size).reshape(domain.shape))


def axes_of(f, **options):
    plot = ift.Plot()
    plot.add(f, **options)
    return plot.prepare().axes


def test_lines(device_id):
    fields = [ramp(LINE).at(device_id), 1j * ramp(LINE)]
    (axes,) = axes_of(fields, label=["a", "b"], color=(1, 0, 0), ymin=-3, xlabel="t")
    assert_allclose(axes.lines[0].get_data(), [[0, 0.5, 1, 1.5], [1, 2, 3, 4]])
    assert_allclose([line.get_ydata() for line in axes.lines[1:]], [[0] * 4, [1, 2, 3, 4]])
    assert [text.get_text() for text in axes.get_legend().texts] == ["a", "b"]
    assert (axes.get_ylim()[0], axes.get_xlabel()) == (-3, "t")


def test_spectra_are_logarithmic_without_the_zero_mode():
    (axes,) = axes_of(ramp(ift.PowerSpace(LINE.get_default_codomain())))
    assert_allclose(axes.lines[0].get_data(), [[0.5, 1], [2, 3]])
    assert axes.get_xscale() == axes.get_yscale() == "log"


def test_the_first_axis_of_an_image_is_horizontal(device_id):
    (image,) = axes_of(ramp(IMAGE).at(device_id), vmin=0, zmax=9)[0].images
    assert_allclose(image.get_array(), [[1, 3, 5], [2, 4, 6]])
    assert (image.origin, image.get_extent(), image.get_clim()) == ("lower", [0, 3, 0, 4], (0, 9))


def test_frequencies_become_colours_on_either_side():
    cube = ramp((IMAGE, LINE))
    last = axes_of(cube)[0].images[0].get_array()
    first = axes_of(cube.transpose((1, 0)), freq_space_idx=0)[0].images[0].get_array()
    assert last.shape == (2, 3, 4)
    assert_allclose(first, last)
    red, green, blue, grey, black = spectrum_to_rgb(np.vstack([np.eye(3), [[1] * 3, [np.nan] * 3]]))
    assert [red.argmax(), green.argmax(), blue.argmax()] == [0, 1, 2]
    assert_allclose([grey, black], [[1] * 3, [0] * 3])


@pytest.mark.parametrize("sphere", [ift.HPSpace(16), ift.GLSpace(48)])
def test_the_map_keeps_areas_and_has_north_up_and_east_left(sphere):
    rings = sphere.rings()
    counts = rings["nphi"].astype(int)
    height = np.repeat(np.cos(rings["theta"]), counts)
    longitude = np.hstack([p + np.arange(n) * 2 * np.pi / n for p, n in zip(rings["phi0"], counts)])
    heights, east = np.moveaxis(mollweide(sphere, np.stack([height, np.sin(longitude)], 1)), 2, 0)
    assert_allclose([np.nanmean(heights**2), np.isfinite(east).mean()], [1 / 3, np.pi / 4], 0.01)
    assert_allclose([heights[-1, 400], east[200, 200], east[200, 600]], [1, 1, -1], atol=0.01)
    assert axes_of(ramp(sphere))[0].images[0].get_array().shape == heights.shape


def test_multifields_get_a_panel_per_key():
    field = ift.from_random({"a": LINE, "b": ift.UnstructuredDomain(9), "c": ()})
    line, histogram, scalar = axes_of([field, field], title="x")
    assert [axes.get_title() for axes in (line, histogram, scalar)] == ["a x", "b x", "c x"]
    assert (len(line.lines), len(histogram.patches)) == (2, 2)


@pytest.mark.parametrize("key", ["cost_$_per_$", "$x$", r"a\$b", "\\", "_a", "$", r"$\frac$"])
def test_keys_in_titles_are_text_and_a_users_formula_is_not(pyplot, key):
    def picture(f, title, parse_math=True):
        (plot := ift.Plot()).add(f, title=title)
        figure = plot.prepare(xsize=2, ysize=1)
        figure.axes[0].title.set_parse_math(parse_math)
        figure.canvas.draw()
        return np.asarray(figure.canvas.buffer_rgba()), figure.axes[0].get_title()

    keyed = ift.MultiField.from_dict({key: ramp(LINE)})
    assert np.array_equal(picture(keyed, None)[0], picture(ramp(LINE), key, False)[0])
    title = picture(keyed, r"$\alpha$")[1]
    glyphs = matplotlib.mathtext.MathTextParser("path").parse(title).glyphs
    assert "".join(chr(glyph[2]) for glyph in glyphs) == f"{key} α"


@pytest.mark.parametrize(
    "settings, title",
    [({}, r"a_\$\n"), ({"text.parse_math": False}, r"a_$\n")]
    + [({"text.usetex": True}, r"a\_\$\textbackslash{}n")],
)
def test_prior_samples_name_their_key_under_any_settings(pyplot, settings, title):
    with matplotlib.rc_context(settings):
        ift.plot_priorsamples(ift.ScalingOperator({"a_$\n": LINE}, 1.0), 1, block=False)
    assert pyplot.gcf().axes[0].get_title() == title


@pytest.mark.parametrize(
    "name", ["Planck-like", "High Energy", "Faraday Map", "Faraday Uncertainty", "Plus Minus"]
)
def test_the_colour_maps_of_existing_scripts(monkeypatch, name):
    if name in matplotlib.colormaps:  # nifty.cl has registered its own.
        monkeypatch.delitem(matplotlib.colormaps._cmaps, name)
    colours = axes_of(ramp(IMAGE), cmap=name)[0].images[0].get_cmap()
    steps = np.sign(np.diff(colours(np.linspace(0, 1, 9))[:, :3] @ [0.3, 0.59, 0.11]))
    halves = {"High Energy": [1, 1], "Faraday Uncertainty": [-1, -1], "Plus Minus": [-1, 1]}
    assert colours.name == name and list(steps) == list(np.repeat(halves.get(name, [1, -1]), 4))


def test_energy_differences_tell_falls_from_rises():
    history = EnergyHistory()
    for entry in (10, 5.0), (11, 2.0), (12, 2.5):
        history.append(entry)
    assert_allclose(axes_of(history)[0].collections[0].get_offsets()[:, 1], [5, 2, 2.5])
    (axes,) = axes_of(history, plot_energy_differences=True, skip_timestamp_conversion=True)
    assert_allclose([dots.get_offsets()[0] for dots in axes.collections], [[11, 3], [12, 0.5]])


@pytest.mark.parametrize(("common", "scales"), [(True, 1), (False, 3)])
def test_prior_samples_can_share_a_colour_scale(pyplot, common, scales):
    ift.plot_priorsamples(ift.ScalingOperator(IMAGE, 2.0), 3, common, block=False)
    limits = [image.get_clim() for axes in pyplot.gcf().axes for image in axes.images]
    assert (len(limits), len(set(limits))) == (3, scales)


def test_saving_leaves_pyplot_alone(tmp_path):
    script = (
        "import sys, nifty_cl as ift; assert 'matplotlib' not in sys.modules;"
        "ift.single_plot(ift.full(ift.RGSpace((2, 2)), 1.), name='a.png', xsize=3, dpi=20);"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert matplotlib.image.imread(tmp_path / "a.png").shape[:2] == (120, 60)


def test_mistakes_are_named_and_lose_no_panel(pyplot, monkeypatch):
    plot, warnings = ift.Plot(), []
    monkeypatch.setattr(ift.logger, "warning", warnings.append)
    with pytest.raises(ValueError, match="call add first"):
        plot.output()
    plot.add(ramp(LINE), titel="x")
    plot.add(None)
    assert "'titel'; did you mean 'title'" in warnings[0]
    with pytest.raises(TypeError, match="f must be.*got ndarray"):
        plot.add(np.ones(3))
    with pytest.raises(ValueError, match="label must be one value or 2"):
        plot.add([ramp(LINE)] * 2, label=["a"])
    with pytest.raises(ValueError, match="name must end in"):
        plot.output(name="figure.doc")
    with pytest.raises(ValueError, match="at least the 2 panels"):
        plot.output(nx=1, ny=1)
    plot.output()
    assert pyplot.get_fignums() == []
    assert len(plot.prepare(nx=2).axes) == 2
