"""Fill the holes of a noisy image whose power spectrum is known.

The model is linear and everything is Gaussian, so the Wiener filter is the exact posterior.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import four_panels, mean_and_std, options, report_error, save, show

import nifty_cl as ift

NOISE = 0.7


def holes(size):
    x, y = np.indices((size, size)) / size
    return (np.hypot(x - 0.3, y - 0.65) < 0.16) | ((abs(x - 0.75) < 0.04) & (y < 0.7))


def main():
    args = options(__doc__)
    grid = ift.RGSpace((32, 32) if args.small else (256, 256))
    modes = grid.get_default_codomain()
    S = ift.create_power_operator(modes, lambda k: 5 / (16 + k**2) ** 2, sampling_dtype=float)
    to_image = ift.HarmonicTransformOperator(modes, grid)
    hidden = holes(grid.shape[0])
    mask = ift.MaskOperator(ift.makeField(grid, hidden))
    R = mask @ to_image

    truth = S.draw_sample()
    data = R(truth) + ift.from_random(R.target, std=NOISE)
    _, samples = ift.wiener_filter(R, NOISE**2, S, data.at(args.device), n_samples=20)

    image = to_image(truth).asnumpy()
    mean, std = mean_and_std(samples, to_image)
    report_error(image, mean, std)
    figure, axes = four_panels()
    style = {"vmin": -3, "vmax": 3, "cmap": plt.cm.RdBu_r.with_extremes(bad="0.5")}
    seen = np.where(hidden, np.nan, mask.adjoint(data).asnumpy())
    show(axes[0], image, "Truth", **style)
    show(axes[1], seen, "Data; grey is masked", **style)
    show(axes[2], mean, "Posterior mean", **style)
    show(axes[3], std, "Posterior standard deviation", vmin=0)
    save(figure, args.output / "wiener_filter.png")


if __name__ == "__main__":
    main()
