"""Operators as users write them, which know nothing of devices or of the compiler."""

import numpy as np
import scipy.fft
import scipy.sparse
import scipy.special


def echo(ift, grid):
    class Echo(ift.EndomorphicOperator):
        def __init__(self, grid):
            self._domain, self._capability = ift.makeDomain(grid), self.TIMES | self.ADJOINT_TIMES

        def apply(self, x, mode):
            self._check_input(x, mode)
            delayed = np.roll(x.val, {self.TIMES: 1, self.ADJOINT_TIMES: -1}[mode], axis=0)
            return ift.makeField(self._domain, x.val - 0.5 * delayed)

    return Echo(grid)


def _from_functions(ift, domain, target, times, adjoint):
    class Step(ift.LinearOperator):
        _domain, _target, _capability = ift.makeDomain(domain), ift.makeDomain(target), 3

        def apply(self, x, mode):
            self._check_input(x, mode)
            values = times(x.asnumpy()) if mode == self.TIMES else adjoint(x.asnumpy())
            return ift.makeField(self._tgt(mode), values)

    return Step()


def telescope(ift, grid):
    """Embeds the sky in a larger frame, blurs it with a Moffat beam, and bins it in fours."""
    side = grid.shape[0]
    margin = side // 8
    frame, inside = ift.RGSpace((side + 2 * margin,) * 2), (slice(margin, margin + side),) * 2
    detector = ift.RGSpace([n // 4 for n in frame.shape])
    squares = np.fft.fftfreq(frame.shape[0], 1 / frame.shape[0]) ** 2
    beam = (1 + np.add.outer(squares, squares) / 4) ** -2.0
    transfer = scipy.fft.rfft2(beam / beam.sum()).real

    def embed(sky):
        framed = np.zeros(frame.shape)
        framed[inside] = sky
        return framed

    def blur(values):
        return scipy.fft.irfft2(scipy.fft.rfft2(values) * transfer, frame.shape)

    def read_out(values):
        return values.reshape(detector.shape[0], 4, -1, 4).mean(axis=(1, 3))

    def spread(counts):
        return counts.repeat(4, 0).repeat(4, 1) / 16

    return (
        _from_functions(ift, frame, detector, read_out, spread)
        @ _from_functions(ift, frame, frame, blur, blur)
        @ _from_functions(ift, grid, frame, embed, lambda framed: framed[inside])
    )


def stations(ift, grid, places):
    """Bilinear interpolation at `places`, which lie between 0 and 1."""
    cells, shares = np.divmod(places * (np.array(grid.shape)[:, None] - 1), 1)
    count, matrix = places.shape[1], 0
    for corner in np.ndindex(2, 2):
        steps = np.array(corner)[:, None]
        pixels = np.ravel_multi_index(tuple(cells.astype(int) + steps), grid.shape)
        weights = np.where(steps, shares, 1 - shares).prod(axis=0)
        matrix += scipy.sparse.csr_array((weights, (range(count), pixels)), (count, grid.size))
    return _from_functions(
        ift,
        grid,
        ift.UnstructuredDomain(count),
        lambda values: matrix @ values.ravel(),
        lambda readings: (readings @ matrix).reshape(grid.shape),
    )


def saturation(ift, grid):
    class Saturation(ift.Operator):
        _domain = _target = ift.makeDomain(grid)

        def apply(self, x):
            flux = (x if x.jac is None else x.val).asnumpy()
            level = ift.makeField(grid, 2 * scipy.special.erf(flux / 2))
            if x.jac is None:
                return level
            slope = 2 / np.sqrt(np.pi) * np.exp(-(flux**2) / 4)
            return x.new(level, ift.makeOp(ift.makeField(grid, slope)))

    return Saturation()


def wrapped(ift, op):
    class Component(ift.Operator):
        _domain, _target = op.domain, op.target

        def apply(self, x):
            self._check_input(x)
            return op(x)

    return Component()
