"""Blurring a model with a point spread function that may be inferred too."""

import math

from numpy.typing import ArrayLike

from ..algebra.operator import Operator, is_operator
from ..algebra.outputs import check_single_output, under_keys
from ..arrays.any_array import AnyArray
from ..arrays.fourier import irfftn, rfftn
from ..arrays.indexing import IndexMap, scatter_add
from ..arrays.primitives import total
from ..domains.domain_tuple import DomainTuple
from ..fields.field import Field
from ..operators.harmonic.one_space import part_by_part
from ..operators.harmonic.psf import ConvolutionOperator, PsfLayout
from .formula import Arrays, Formula


class InferredConvolution(Formula):
    """Convolves the key "signal", which is padded already, with the key "psf"."""

    def __init__(self, layout: PsfLayout, psf: DomainTuple, normalize: bool) -> None:
        padded = layout.padder.target
        super().__init__({"signal": padded, "psf": psf}, (), padded)
        self._shape, self._axes, self._normalize = layout.shape, layout.axes, normalize
        self._places = {a: IndexMap(own, padded.shape[a]) for a, own in layout.places.items()}

    def _evaluate(self, arguments: Arrays) -> AnyArray:
        (signal, psf), axes = arguments, self._axes
        if psf.dtype.kind == "c":
            raise TypeError(f"psf must be real, got dtype {psf.dtype}; use its .real")
        psf = psf.reshape(self._shape)
        if self._normalize:
            psf = psf / total(psf, axes).reshape(
                [1 if a in axes else n for a, n in enumerate(psf.shape)]
            )
        psf = psf / math.prod(signal.shape[a] for a in axes)
        for axis, places in self._places.items():
            psf = scatter_add(psf, places, axis)
        gain = rfftn(psf, axes)

        def convolved(values: AnyArray) -> AnyArray:
            return irfftn(rfftn(values, axes) * gain, axes, values.shape[axes[-1]])

        return part_by_part(convolved, signal)


def convolve(
    signal: Operator,
    psf: ArrayLike | Field | Operator,
    periodic: bool = False,
    normalize: bool = True,
    space: int | None = None,
) -> Operator:
    """Return the model of `signal` as it is seen through a point spread function (PSF).

    A point source turns into a copy of the PSF, whose centre is the pixel ``n // 2`` of each axis
    of length ``n``. `ConvolutionOperator` has the formula. Rounding can leave a dark pixel slightly
    negative, so add a background before a Poisson likelihood.

    Parameters
    ----------
    signal : Operator
        A model whose output is on a regular grid, alone or in a product with other spaces.
    psf : array, Field or Operator
        The real image of a point source, of any size, on pixels as large as the grid's. If it is
        the output of an operator, it is inferred together with the signal. It has the grid's axes,
        or all axes of the signal for a PSF that differs from channel to channel.
    periodic : bool, default False
        Whether light that leaves at one edge comes back at the other. By default it is lost, and
        the signal counts as zero outside the grid. If the real sky goes on beyond your image, model
        a larger grid and slice the result.
    normalize : bool, default True
        Whether to divide the PSF by its sum, so that it keeps the flux.
    space : int, optional
        The position of the grid in the signal's output. It is needed only among several spaces.

    Examples
    --------
    >>> sky = ift.Variable(ift.RGSpace((32, 32)), "log sky").exp()
    >>> y, x = np.mgrid[-5:6, -5:6]
    >>> width = ift.LognormalTransform(1.5, 0.5, "width")
    >>> seen = ift.convolve(sky, (-0.5 * (x**2 + y**2) / width**2).exp())[5:-5, 5:-5]
    >>> seen.target.shape, seen.domain.keys()
    ((22, 22), ('log sky', 'width'))
    """
    domain = check_single_output("signal", signal)
    if not is_operator(psf):
        return ConvolutionOperator(domain, psf, periodic, normalize, space) @ signal
    image = check_single_output("psf", psf)
    layout = PsfLayout(domain, space, image.shape, periodic)
    layout.check_pixels(image)
    both = under_keys("signal and psf", signal=layout.padder @ signal, psf=psf)
    return layout.padder.adjoint @ InferredConvolution(layout, image, normalize) @ both
