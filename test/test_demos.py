"""Each demo runs in its small size, writes its figure, and prints scores that are good."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.image
import pytest

import nifty_cl as ift

ROOT = Path(__file__).parents[1]
DEMOS = ROOT / "demos"
COVERED = {r"within two standard deviations: (\S+)%": (75, 100)}
SCORES = {
    "co2": {
        r"held-out weeks: (\S+) ppm": (0.2, 0.45),
        r"predictive band: (\S+)%": (85, 100),
        r"chi-square of the held-out weeks: (\S+)": (0.5, 1.6),
    },
    "hubble": {**COVERED, r"RMS error: (\S+),": (0, 16)},
    "polar_motion": {r"period: (\S+) ±": (426, 440)},
    "porting": {r"filter: \d{3,}, \d{3,}, (\d+)": (0, 5), r"the results: (\S+)": (0, 1e-9)},
    "quantum_cavity": {r"parity is within (\S+) of": (0, 1e-3)},
    "radio": {r"error of the image: (\S+)%": (0, 50), r"Total flux: (\S+)": (0.8, 1.2)},
    "sphere": {**COVERED, r"RMS error: (\S+),": (0, 0.5)},
    "tomography": COVERED,
    "wiener_filter": {**COVERED, r"RMS error: (\S+),": (0, 0.7)},
}
ON_DEVICE = ("porting", "tomography")


def run(path, arguments, monkeypatch, capsys):
    monkeypatch.syspath_prepend(path.parent)
    monkeypatch.setattr(sys, "argv", [str(path), *arguments])
    runpy.run_path(str(path), run_name="__main__")
    return capsys.readouterr().out


@pytest.mark.parametrize("name", sorted({path.stem for path in DEMOS.glob("*.py")} - {"common"}))
def test_demo(name, tmp_path, monkeypatch, capsys):
    device = "0" if name in ON_DEVICE else "cpu"
    arguments = ["--small", "--device", device, "--output", str(tmp_path / "new")]
    # What a demo sets ends with the block, as long as the block names it.
    with ift.config.override(simulated_devices=1, compile_min_size=0, replace_operators=True):
        printed = run(DEMOS / f"{name}.py", arguments, monkeypatch, capsys)
    for pattern, (low, high) in SCORES[name].items():
        assert low <= float(re.search(pattern, printed)[1]) <= high, printed
    assert matplotlib.image.imread(tmp_path / "new" / f"{name}.png").std() > 0.05


def test_calibration_intervals_have_their_level_for_exact_draws(rng):
    inside = runpy.run_path(str(ROOT / "benchmarks" / "calibration.py"))["inside"]
    draws, truths = rng.normal(size=(40, 20_000)), rng.normal(size=20_000)
    for level in (0.68, 0.95):
        assert inside(draws, truths, level).mean() == pytest.approx(level, abs=0.01)


def test_each_demo_has_a_page_with_its_source_and_a_place_in_the_gallery():
    for name in SCORES:
        page = (ROOT / "docs" / "demos" / f"{name}.rst").read_text("utf-8")
        assert f"literalinclude:: ../../demos/{name}.py" in page and f"{name}.png" in page
        assert f":target: demos/{name}.html" in (ROOT / "docs" / "demos.rst").read_text("utf-8")


# The ranges are those of exact samples: their mean, give or take a standard deviation or more.
RECIPES = {
    "planet": ("hd164922.csv", {r"Period: (\S+)": (1164, 1188), r"Jitter: (\S+)": (2.9, 3.4)}),
    "gamma_rays": ("fermi.fits", {r"PSF: (\S+)": (0.055, 0.1)}),
}


@pytest.mark.parametrize("name", RECIPES)
def test_recipe(name, tmp_path, monkeypatch, capsys):
    pytest.importorskip("astropy")
    path, (data, scores) = DEMOS / "recipes" / f"{name}.py", RECIPES[name]
    core = path.read_text("utf-8").split("to the posterior\n")[1].split("\n\n# The results")[0]
    assert len(core.splitlines()) <= 15
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(path), str(DEMOS / "data" / data)])
    assert runpy.run_path(str(path))["samples"].verdict.ok
    printed = capsys.readouterr().out
    for pattern, (low, high) in scores.items():
        assert low <= float(re.search(pattern, printed)[1]) <= high, printed
    assert matplotlib.image.imread(f"{name}.png").std() > 0.05
