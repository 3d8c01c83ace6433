"""Check a variational fit of the Earth's polar motion exactly, and weigh two models of it.

The pole wobbles freely with Chandler's period of about 433 days, and drifts irregularly. The second
model adds a wobble of one year, which the seasons' air and water would force.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import DATA, mean_and_std, options, save

import nifty_cl as ift

YEAR = 365.25


def model(days, x, has_annual_wobble):
    """Return the likelihood, and the operators of interest. Angles are in milliarcseconds."""
    grid = ift.RGSpace(len(days), (days[1] - days[0]) / YEAR)
    turns = ift.makeField(grid, 2 * np.pi * (days - days.mean()))

    def wobble(name, phase):
        a, b = (ift.NormalTransform(0, 100, f"{name} {k}") for k in ("cos", "sin"))
        return a * phase.cos() + b * phase.sin()

    period = ift.NormalTransform(433, 5, "period")
    noise = ift.LognormalTransform(3, 2, "noise")
    drift = ift.SimpleCorrelatedField(
        grid, 0, (50, 30), (30, 20), None, None, (-2.5, 0.7), padding=0.25
    )
    pole = drift + wobble("Chandler", turns / period)
    if has_annual_wobble:
        pole = pole + wobble("annual", turns / YEAR)
    likelihood = ift.gaussian_likelihood(x, pole, sigma=noise)
    return likelihood, {"pole": pole, "drift": drift, "period": period, "noise": noise}


def plot(years, x, parts, fit, exact):
    layout = [["pole", "pole"], ["period", "noise"]]
    figure, axes = plt.subplot_mosaic(layout, figsize=(11, 6.5), layout="constrained")
    mean, std = mean_and_std(exact, parts["drift"])
    top = axes["pole"]
    top.plot(years, x, "k.", ms=3, label="data")
    top.plot(years, mean_and_std(exact, parts["pole"])[0], "C0", lw=0.7, label="posterior mean")
    top.fill_between(years, mean - 2 * std, mean + 2 * std, color="C2", label="drift, 95%")
    top.set(title="The x coordinate of the Earth's pole", xlabel="year", ylabel="milliarcseconds")
    top.margins(x=0.01, y=0.2)
    top.legend(ncols=3, loc="upper left")
    for name, label in [("period", "Chandler's period in days"), ("noise", "noise in mas")]:
        draws = [[float(own.asnumpy()) for own in s.iterator(parts[name])] for s in (exact, fit)]
        axes[name].hist(draws[0], 40, density=True, color="C0", alpha=0.6, label="exact")
        axes[name].plot(draws[1], np.zeros(len(draws[1])), "C3|", ms=14, label="variational")
        axes[name].set(xlabel=label, yticks=[])
    axes["period"].legend()
    return figure


if __name__ == "__main__":
    args = options(__doc__)
    days, x = np.loadtxt(DATA / "polar_motion.csv", delimiter=",", skiprows=1, unpack=True)
    chains = {}
    if args.small:
        days, x = days[:144:3], x[:144:3]
        chains = {"n_chains": 2, "n_warmup": 30}
    likelihood, parts = model(days, x, has_annual_wobble=True)

    fit = ift.optimize_kl(likelihood, device_id=args.device, **args.limits)
    exact = ift.sample_posterior(likelihood, 60 if args.small else 6000, start=fit, **chains)
    print(ift.compare_posteriors(fit, exact, likelihood))
    period, spread = mean_and_std(exact, parts["period"])
    print(f"Chandler's period: {period:.1f} ± {spread:.1f} days")

    if not args.small:
        simpler = model(days, x, has_annual_wobble=False)[0]
        both = ift.log_evidence(likelihood, exact), ift.log_evidence(simpler, device_id=args.device)
        print(f"With an annual wobble: {both[0]}\nWithout one: {both[1]}")
        gain, error = both[0].value - both[1].value, np.hypot(both[0].error, both[1].error)
        print(f"ln of the Bayes factor: {gain:.1f} ± {error:.1f}")
    years = 2000 + (days - 51544.5) / YEAR
    save(plot(years, x, parts, fit, exact), args.output / "polar_motion.png")
