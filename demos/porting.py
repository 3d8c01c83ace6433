"""Port an operator to the GPU in two steps, and count the copies that each step removes.

The operator is a camera with uneven pixel gains that bins its pixels in pairs. Without a GPU,
"auto" takes a simulated device, which reports the same copies.
"""

import matplotlib.pyplot as plt
import numpy as np
from common import mean_and_std, options, save

import nifty_cl as ift

NOISE = 0.2


class HostCamera(ift.LinearOperator):
    """Step 0: plain NumPy. Each call copies its input to the host and its result back."""

    def __init__(self, grid, gains):
        self._domain = ift.makeDomain(grid)
        self._target = ift.makeDomain(ift.UnstructuredDomain(grid.size // 2))
        self._capability = self.TIMES | self.ADJOINT_TIMES
        self._gains = gains

    def _read_out(self, values, gains, mode):
        if mode == self.TIMES:
            return ift.makeField(self._target, (gains * values).reshape(-1, 2).sum(axis=1))
        return ift.makeField(self._domain, gains * np.repeat(values, 2))

    def apply(self, x, mode):
        self._check_input(x, mode)
        return self._read_out(x.asnumpy(), self._gains, mode).at(x.device_id)


class UploadingCamera(HostCamera):
    """Step 1: the same NumPy calls run on the device. The gains still travel on each call."""

    def apply(self, x, mode):
        self._check_input(x, mode)
        return self._read_out(x.val, self._gains, mode)


class PortedCamera(HostCamera):
    """Step 2: a DeviceConstant uploads the gains once."""

    def __init__(self, grid, gains):
        super().__init__(grid, ift.DeviceConstant(gains))

    def apply(self, x, mode):
        self._check_input(x, mode)
        return self._read_out(x.val, self._gains.like(x), mode)


STEPS = {"asnumpy()": HostCamera, ".val": UploadingCamera, "DeviceConstant": PortedCamera}


def main():
    args = options(__doc__)
    if args.device == "auto" and not ift.device_available():
        ift.config.update("simulated_devices", 1)
    # Solvers would replace so simple a camera by themselves, and hide what porting does.
    ift.config.update("replace_operators", False)
    grid = ift.RGSpace(64 if args.small else 256)
    gains = 0.55 + 0.45 * np.cos(4 * np.pi * np.arange(grid.size) / grid.size)
    modes = grid.get_default_codomain()
    S = ift.create_power_operator(modes, lambda k: 40 / (16 + k**2) ** 2, sampling_dtype=float)
    to_signal = ift.HarmonicTransformOperator(modes, grid)
    truth = to_signal(S.draw_sample())
    clean = HostCamera(grid, gains)(truth)
    data = (clean + ift.from_random(clean.domain, std=NOISE)).at(args.device)

    figure, (left, right) = plt.subplots(1, 2, figsize=(12, 3.6), layout="constrained")
    left.plot(truth.asnumpy(), "k", linewidth=0.8, label="truth")
    copies, means = [], []
    for (name, Camera), dashes, width in zip(STEPS.items(), ["-", "--", ":"], [4, 2, 2]):
        camera = Camera(grid, gains)
        ift.check_linear_operator(camera, no_device_copies=Camera is PortedCamera)
        with ift.random.Context(1), ift.track_transfers() as log:
            _, samples = ift.wiener_filter(camera @ to_signal, NOISE**2, S, data, n_samples=2)
        print(f"\n{Camera.__doc__}\n{log}")
        copies.append(len(log.copies))
        means.append(mean_and_std(samples, to_signal)[0])
        left.plot(means[-1], dashes, linewidth=width, alpha=0.8, label=name)
    print(f"\nCopies in one Wiener filter: {', '.join(map(str, copies))}")
    print(f"Largest difference between the results: {np.ptp(means, axis=0).max():.1e}")

    left.set(title="All three give the same posterior mean", xlabel="pixel")
    left.legend(ncols=2)
    right.bar_label(right.barh(list(STEPS), copies, color=["C0", "C1", "C2"]), padding=3)
    right.set(title="Copies between host and device", xlabel="copies in one Wiener filter")
    right.invert_yaxis()
    right.margins(x=0.1)
    save(figure, args.output / "porting.png")


if __name__ == "__main__":
    main()
