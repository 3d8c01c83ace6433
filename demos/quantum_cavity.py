"""Watch a Schrödinger cat in a leaky cavity choose a side.

The cavity starts in a superposition of two opposite coherent states, and the light that leaks out
is measured by homodyne detection. Each record drives the state to one of the two, while the mean
over records follows the Lindblad equation and only loses its interference fringes.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import factorial

from nifty_cl.quantum import mesolve, smesolve

AMPLITUDE, LOSS_RATE, EFFICIENCY = 2.0, 1.0, 0.8


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="auto", help='"cpu", a GPU index or "auto"')
    parser.add_argument("--small", action="store_true", help="a quick run with few trajectories")
    parser.add_argument("--output", type=Path, default=Path("."), help="folder for the figure")
    args = parser.parse_args()
    size, ntrajs = (16, 20) if args.small else (20, 200)

    levels = np.arange(size)
    a = np.diag(np.sqrt(levels[1:]), 1)
    cat = (levels % 2 == 0) * AMPLITUDE**levels / np.sqrt(factorial(levels))
    cat /= np.linalg.norm(cat)
    H = np.zeros((size, size))  # In the frame that rotates with the cavity.
    jumps, times = [np.sqrt(LOSS_RATE) * a], np.linspace(0, 2, 81)
    probes = [(a + a.T) / 2, np.diag((-1.0) ** levels)]
    options = {"device": args.device, "save_states": False}
    average = mesolve(H, jumps, cat, times, exp_ops=probes, options=options)
    options["dt"] = 0.005 if args.small else 0.0025
    watched = smesolve(
        H, jumps, [EFFICIENCY], cat, times, ntrajs=ntrajs, seed=1, exp_ops=probes, options=options
    )

    lindblad, single = average.expects.asnumpy().real, watched.expects.asnumpy().real
    records = watched.measurements.asnumpy()[:, 0] @ np.diff(times)
    right = single[:, 0, -1] > 0
    photons, left_over = AMPLITUDE**2, np.exp(-LOSS_RATE * times)
    fringes = np.exp(-2 * photons * (1 - left_over)) + np.exp(-2 * photons * left_over)
    exact_parity = fringes / (1 + np.exp(-2 * photons))
    print(f"{right.sum()} of {ntrajs} trajectories end on the right")
    print(f"mesolve's parity is within {abs(lindblad[1] - exact_parity).max():.1e} of the formula")

    figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    for index, label in enumerate(["field Re ⟨a⟩", "photon-number parity"]):
        for values, side in zip(single[:20, index], right):
            axes[index].plot(times, values, color="C0" if side else "C1", alpha=0.5, linewidth=0.8)
        axes[index].plot(times, lindblad[index], "k", label="mesolve")
        shown = single[:, index, ::4]
        error = shown.std(0) / np.sqrt(ntrajs)
        axes[index].errorbar(times[::4], shown.mean(0), error, fmt="k.", label=f"mean of {ntrajs}")
        axes[index].set(xlabel="time in cavity lifetimes", ylabel=label)
    axes[0].set_title("Each trajectory picks a side")
    axes[1].set_title("The fringes fade")
    axes[1].legend()
    sides = [records[right], records[~right]]
    axes[2].hist(sides, 24, stacked=True, label=["ends with Re ⟨a⟩ > 0", "ends with Re ⟨a⟩ < 0"])
    axes[2].set(xlabel="integrated current", ylabel="trajectories", title="The record tells which")
    axes[2].margins(y=0.25)
    axes[2].legend()
    args.output.mkdir(parents=True, exist_ok=True)
    figure.savefig(path := args.output / "quantum_cavity.png", dpi=120)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
