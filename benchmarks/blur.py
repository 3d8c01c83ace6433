"""Time a blur of unknown width, as a `NumpyOperator` and as library operators, in turns."""

import argparse
import logging
import time

import numpy as np
import problems

import nifty_cl as ift


def with_library(grid):
    transform = ift.HartleyOperator(grid)
    modes = transform.target
    squares = ift.makeOp(-2 * np.pi**2 * modes[0].get_k_length_array() ** 2)
    width = ift.Variable((), "width")
    kernel = (squares @ ift.ContractionOperator(modes, None).adjoint @ width**2).exp()
    return transform.inverse @ (kernel * (transform @ ift.Variable(grid, "sky")))


def _squared_frequencies(grid, last):
    (rows, columns), (height, width) = grid.shape, grid.distances
    return np.fft.fftfreq(rows, height)[:, None] ** 2 + last(columns, width) ** 2


def with_rfft(grid):
    squares = _squared_frequencies(grid, np.fft.rfftfreq)

    def blur(x):
        kernel = np.exp(-2 * np.pi**2 * x["width"] ** 2 * squares)
        return np.fft.irfft2(np.fft.rfft2(x["sky"]) * kernel, grid.shape)

    return ift.NumpyOperator({"sky": grid, "width": ()}, grid, blur)


def with_fft(grid):
    squares = _squared_frequencies(grid, np.fft.fftfreq)

    def blur(x):
        kernel = np.exp(-2 * np.pi**2 * x["width"] ** 2 * squares)
        return np.fft.ifft2(np.fft.fft2(x["sky"]) * kernel).real

    return ift.NumpyOperator({"sky": grid, "width": ()}, grid, blur)


BLURS = {"library": with_library, "rfft2": with_rfft, "fft2": with_fft}


def likelihood(blur, shape, counts=True):
    """Photon counts of a log-normal sky, or Gaussian noise on a Gaussian one."""
    grid = ift.RGSpace(shape)
    sky, width = problems._prior_field(ift, grid), ift.LognormalTransform(0.004, 0.001, "w", 0)
    inputs = (sky.exp() if counts else sky).ducktape_left("sky") + width.ducktape_left("width")
    return problems._observed(ift, blur(grid) @ inputs, counts)


def timed(model, options):
    """The shortest iteration but the first, which compiles; and the energy at the end."""
    stamps, settings = [], {"dtype": np.float32} if options.float32 else {}
    with ift.random.Context(1):
        energy = problems.solve(
            ift,
            problems.Problem(lambda *_: model, ()),
            3,
            lambda samples: stamps.append(time.perf_counter()),
            device_id=options.device,
            **settings,
        )
    return min(np.diff(stamps)), energy


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--device", type=int, default=-1)
    parser.add_argument("--threads", type=int, default=ift.nthreads())
    for flag in ("--float32", "--gaussian"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    ift.logger.setLevel(logging.CRITICAL)
    ift.set_nthreads(options.threads)
    shape = (options.side,) * 2
    models = {name: likelihood(blur, shape, not options.gaussian) for name, blur in BLURS.items()}
    turns = [
        {name: timed(own, options) for name, own in models.items()} for _ in range(options.turns)
    ]
    best = {name: min(turn[name] for turn in turns) for name in models}
    for name, (seconds, energy) in best.items():
        ratio = seconds / best["library"][0]
        print(f"\n{name}: {seconds:.3f} s an iteration, ratio {ratio:.2f}, energy {energy:.6g}")
        print(ift.compile(models[name]).report())


if __name__ == "__main__":
    main()
