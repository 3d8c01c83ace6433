"""The period of a planet and a forecast, from a table with the columns time, velocity and error."""

import sys

import matplotlib.pyplot as plt
import numpy as np
from astropy.io import ascii

import nifty_cl as ift

# From the data to the posterior
table = ascii.read(sys.argv[1], format="csv", encoding="utf-8-sig")
time, measured, error = (table[name].astype(float) for name in ("time", "velocity", "error"))
days = np.arange(time.min(), time.max() + 1200, 10)
grid = ift.RGSpace(len(days), distances=10)
period = ift.LognormalTransform(1200, 100, "period")
phase = 2 * np.pi * ift.makeField(grid, days - time.mean()) / period
a, b = ift.NormalTransform(0, 10, "a"), ift.NormalTransform(0, 10, "b")
drift = ift.SimpleCorrelatedField(grid, 0, offset_std=(5, 2), fluctuations=(1, 0.5), padding=0.25)
velocity = a * phase.cos() + b * phase.sin() + drift
model = ift.GridInterpolator(grid, time, origin=days[0]) @ velocity
jitter = ift.LognormalTransform(3, 2, "jitter")
likelihood = ift.gaussian_likelihood(measured, model, error, jitter=jitter)
samples = ift.optimize_kl(likelihood)

# The results
for name, quantity in [("Period", period), ("Jitter", jitter), ("K", (a**2 + b**2).sqrt())]:
    mean, variance = samples.sample_stat(quantity)
    print(f"{name}: {mean.asnumpy():.2f} ± {variance.sqrt().asnumpy():.2f}")

mean, variance = samples.sample_stat(velocity)
mean, spread = mean.asnumpy(), 2 * variance.sqrt().asnumpy()
plt.figure(figsize=(10, 4), layout="constrained")
plt.axvspan(time.max(), days[-1], color="0.92", label="forecast")
plt.errorbar(time, measured, error, fmt="k.", ms=3, lw=0.5, label="data")
plt.fill_between(
    days, mean - spread, mean + spread, alpha=0.4, label="mean ± 2 standard deviations"
)
plt.plot(days, mean)
plt.ticklabel_format(style="plain", useOffset=False)
plt.gca().set(xlabel="Julian date", ylabel="radial velocity in m/s", xmargin=0.01)
plt.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
plt.savefig("planet.png", dpi=110)
