"""Reconstruct the Mauna Loa CO2 record through its gaps, and predict 52 weeks that were held out.

The record is a slow rise, plus the yearly cycle of the northern forests, whose size drifts, plus
weather, which is noise here. The spectra of the rise and the drift are inferred, as is the noise.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import DATA, mean_and_std, options, rms, save

import nifty_cl as ift

HELD_OUT, WEEK = 52, 7 / 365.2425


def reconstruct(years, ppm, unseen, device, limits):
    """Return the operators of interest, the likelihood and the posterior samples."""
    weeks, year = ift.RGSpace(len(years), WEEK), ift.RGSpace(26)
    # A parabola is the prior mean, which leaves about 1 ppm to the field.
    parabola = np.polynomial.Polynomial.fit(years[~unseen], ppm[~unseen], 2)(years)
    trend = ift.SimpleCorrelatedField(
        weeks, ift.makeField(weeks, parabola), (0.5, 0.2), fluctuations=(1, 0.5),
        flexibility=(0.5, 0.3), asperity=None, loglogavgslope=(-2.5, 0.5),
        prefix="trend ", padding=0.1,
    )  # fmt: skip
    # The cycle has no mean, a few ppm in its first harmonic, and ever less in the others.
    modes = year.get_default_codomain()
    harmonics = ift.create_power_operator(modes, lambda k: 2 * (k > 0) / np.maximum(k, 1) ** 2)
    cycle = ift.HarmonicTransformOperator(modes, year) @ harmonics @ ift.Variable(modes, "cycle")
    size = ift.SimpleCorrelatedField(
        weeks, 1, None, (0.08, 0.04), None, None, (-3, 0.5), "size ", padding=0.3
    )
    # The interpolator wraps around the year, and ducktape_left puts its output on the weeks.
    calendar = ift.LinearInterpolator(year, years[None] % 1).ducktape_left(weeks)
    co2 = trend + size * (calendar @ cycle)
    noise = ift.LognormalTransform(0.4, 0.2, "noise")
    likelihood = ift.gaussian_likelihood(np.where(unseen, np.nan, ppm), co2, sigma=noise)
    samples = ift.optimize_kl(likelihood, device_id=device, **limits)
    return {"co2": co2, "trend": trend, "noise": noise}, likelihood, samples


def load():
    """The date in years and the concentration of each week, which is NaN in the gaps."""
    ppm = np.genfromtxt(DATA / "co2.csv", delimiter=",", skip_header=1, usecols=1)
    first_week = 1958 + 87.5 / 365  # 29 March
    return first_week + WEEK * np.arange(len(ppm)), ppm


def plot(years, ppm, held, mean, std, spread, trend):
    layout = [["all", "all"], ["gap", "held"]]
    figure, axes = plt.subplot_mosaic(layout, figsize=(12, 7), layout="constrained")
    gaps = np.isnan(ppm)
    for name, part, dot in [("all", years > 0, 1.2), ("gap", abs(years - 1964) < 1.75, 4)]:
        panel, t, m, shown = axes[name], years[part], mean[part], held & part
        for width, alpha, label in [(spread, 0.2, "a measurement"), (std, 0.45, "the CO₂ level")]:
            low, high = m - 1.96 * width[part], m + 1.96 * width[part]
            panel.fill_between(t, low, high, color="C0", alpha=alpha, lw=0, label=f"95%: {label}")
        panel.plot(t, m, "C0", lw=0.7, label="posterior mean")
        panel.plot(t, trend[part], "C2", lw=1, label="without the yearly cycle")
        panel.plot(years[part & ~held], ppm[part & ~held], "k.", ms=dot, label="data")
        panel.plot(years[shown], ppm[shown], "C3o", ms=4, label="held out")
        height = panel.get_xaxis_transform()
        shade = {"transform": height, "color": "0.88", "lw": 0, "zorder": 0, "label": "gaps"}
        edges = np.add.outer(t, [-WEEK / 2, WEEK / 2]).ravel()
        panel.fill_between(edges, 0, 1, np.repeat(gaps[part], 2), **shade)
        panel.set(xlabel="year", ylabel="CO₂ in ppm", xlim=(t[0], t[-1]))
    axes["all"].set_title("Weekly CO₂ at Mauna Loa")
    axes["all"].legend(ncols=2, loc="upper left", framealpha=1)
    axes["gap"].set(title="Through the longest gap", xticks=[1963, 1964, 1965])
    axes["held"].fill_between(years, -1.96 * spread, 1.96 * spread, color="C0", alpha=0.2, lw=0)
    axes["held"].axhline(0, color="C0", lw=0.7)
    axes["held"].plot(years[held], (ppm - mean)[held], "C3o", ms=4)
    axes["held"].set(xlabel="year", ylabel="measured − predicted, in ppm")
    axes["held"].set(title="The held-out weeks and their 95% band", xlim=years[[0, -1]])
    return figure


def main():
    args = options(__doc__)
    years, ppm = (column[: 400 if args.small else None] for column in load())
    held = np.zeros(len(ppm), bool)
    held[np.random.default_rng(0).choice(np.flatnonzero(~np.isnan(ppm)), HELD_OUT, False)] = True
    unseen = held | np.isnan(ppm)
    parts, likelihood, samples = reconstruct(years, ppm, unseen, args.device, args.limits)

    print(samples.summary(likelihood))
    mean, std = mean_and_std(samples, parts["co2"])
    spread = np.sqrt(std**2 + samples.average(parts["noise"] ** 2).asnumpy())
    error = (ppm - mean)[held]
    fit = samples.verdict.fits["data"].reduced_chi_square
    print(f"RMS error of the {HELD_OUT} held-out weeks: {rms(error):.3f} ppm")
    print(f"Inside the 95% predictive band: {np.mean(abs(error) < 1.96 * spread[held]):.1%}")
    print(f"Reduced chi-square of the held-out weeks: {rms(error / spread[held]) ** 2:.2f}")
    print(f"Reduced chi-square of the fitted weeks: {fit:.2f}")
    trend = samples.average(parts["trend"]).asnumpy()
    save(plot(years, ppm, held, mean, std, spread, trend), args.output / "co2.png")


if __name__ == "__main__":
    main()
