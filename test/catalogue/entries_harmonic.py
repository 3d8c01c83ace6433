"""Harmonic transforms, spectra, convolutions and responses."""

import numpy as np
from catalogue.frame import entry

BOTH = (float, complex)
# Each library is only as accurate as the NUFFT is asked to be.
NUFFT = {"tolerance": 1e-9}
# The incumbent stores path lengths in float32 and trims each line by 1e-7 of its length.
PATH_LENGTHS = {"tolerance": 5e-6}


def grid(ift, shape=(4, 5), harmonic=False):
    return ift.RGSpace(shape, (0.3, 0.7, 0.2)[: len(shape)], harmonic)


def placed(ift, space, product):
    """A domain that holds `space`, alone or between two others, and the index to pass."""
    if product:
        return ift.makeDomain((ift.RGSpace(2), space, ift.RGSpace(3))), 1
    return ift.makeDomain(space), None


def sphere(ift, kind):
    return {"gl": ift.GLSpace(4, 5), "hp": ift.HPSpace(2), None: None}[kind]


def falling(k):
    return 2 / (1 + k**2)


PRODUCT = {"product": [False, True]}


@entry("FFTOperator", dtype=BOTH, options={"harmonic": [False, True], **PRODUCT})
def fft(ift, rng, harmonic, product):
    domain, space = placed(ift, grid(ift, harmonic=harmonic), product)
    return ift.FFTOperator(domain, space=space)


@entry("HartleyOperator", dtype=BOTH, options={"shape": [(6,), (4, 5), (3, 1, 2)], **PRODUCT})
def hartley(ift, rng, shape, product):
    domain, space = placed(ift, grid(ift, shape), product)
    return ift.HartleyOperator(domain, grid(ift, shape).get_default_codomain(), space)


@entry("HarmonicTransformOperator", options=PRODUCT)
def harmonic_transform(ift, rng, product):
    domain, space = placed(ift, grid(ift, harmonic=True), product)
    return ift.HarmonicTransformOperator(domain, space=space)


@entry("HarmonicTransformOperator", options={"kind": [None, "hp"]})
def harmonic_transform_on_sphere(ift, rng, kind):
    return ift.HarmonicTransformOperator(ift.LMSpace(3), sphere(ift, kind))


@entry("SHTOperator", dtype=BOTH, options={"kind": ["gl", "hp"], **PRODUCT})
def sht(ift, rng, kind, product):
    domain, space = placed(ift, ift.LMSpace(4, 3), product)
    return ift.SHTOperator(domain, sphere(ift, kind), space)


@entry("FFTShiftOperator", options={"spaces": [None, 0, -1, (0, 1)]})
def fft_shift(ift, rng, spaces):
    return ift.FFTShiftOperator((grid(ift), ift.RGSpace(3)), spaces)


@entry("HarmonicSmoothingOperator", dtype=BOTH, options={"sigma": [0.0, 0.1], **PRODUCT})
def smoothing(ift, rng, sigma, product):
    domain, space = placed(ift, grid(ift), product)
    return ift.HarmonicSmoothingOperator(domain, sigma, space)


@entry("FuncConvolutionOperator", dtype=BOTH)
def convolution(ift, rng):
    return ift.FuncConvolutionOperator(ift.RGSpace((4, 5)), falling)


# The incumbent fails on products, and scales the result wrongly unless the volume is 1.
@entry("FuncConvolutionOperator", incumbent=False)
def convolution_in_product(ift, rng):
    domain, space = placed(ift, grid(ift), True)
    return ift.FuncConvolutionOperator(domain, falling, space)


# The incumbent amplifies degree l by √(2l+1). test_harmonic.py compares with a quadrature.
@entry("FuncConvolutionOperator", options={"kind": ["gl", "hp"], **PRODUCT}, incumbent=False)
def convolution_on_sphere(ift, rng, kind, product):
    domain, space = placed(ift, sphere(ift, kind), product)
    return ift.FuncConvolutionOperator(domain, falling, space)


@entry("PowerDistributor", dtype=BOTH, options={"bounds": [None, (0.4, 1.0)], **PRODUCT})
def power_distributor(ift, rng, bounds, product):
    modes = grid(ift, harmonic=True)
    target, space = placed(ift, modes, product)
    return ift.PowerDistributor(target, bounds and ift.PowerSpace(modes, bounds), space)


@entry("PowerDistributor")
def power_distributor_on_sphere(ift, rng):
    return ift.PowerDistributor(ift.LMSpace(4, 2))


@entry("DOFDistributor", options={"groups": [3, 20], **PRODUCT})
def dof_distributor(ift, rng, groups, product):
    dofdex = ift.makeField(grid(ift), rng.permutation(20).reshape(4, 5) % groups)
    target, space = placed(ift, grid(ift), product)
    return ift.DOFDistributor(dofdex, target if product else None, space)


@entry("create_power_operator", options=PRODUCT)
def power_operator(ift, rng, product):
    domain, space = placed(ift, grid(ift, harmonic=True), product)
    return ift.create_power_operator(domain, falling, space, np.float64)


@entry("create_power_operator", incumbent=False)
def power_operator_of_field(ift, rng):
    modes = grid(ift, harmonic=True)
    return ift.create_power_operator(
        modes, ift.PS_field(ift.PowerSpace(modes, (0.4, 1.0)), falling)
    )


@entry("create_harmonic_smoothing_operator", options={"spherical": [False, True]})
def diagonal_smoothing(ift, rng, spherical):
    modes = ift.LMSpace(3, 2) if spherical else grid(ift, harmonic=True)
    return ift.create_harmonic_smoothing_operator(*placed(ift, modes, True), 0.1)


SHAPES = {"shape": [(7,), (4, 6), (3, 4, 5)]}


@entry("LOSResponse", options={**SHAPES, "truncation": [None, 1.0, 3.0]}, **PATH_LENGTHS)
def lines_of_sight(ift, rng, shape, truncation):
    space = grid(ift, shape)
    starts, ends = rng.uniform(-0.3, 1.2, (2, len(shape), 9)) * np.array(space.extents)[:, None]
    errors = () if truncation is None else (rng.uniform(0, 0.04, 9), truncation)
    return ift.LOSResponse(space, starts, ends, *errors)


@entry("LinearInterpolator", dtype=BOTH, options=SHAPES)
def interpolator(ift, rng, shape):
    return ift.LinearInterpolator(grid(ift, shape), rng.uniform(-3, 5, (len(shape), 6)))


@entry("LinearInterpolator")
def interpolator_on_product(ift, rng):
    return ift.LinearInterpolator((ift.RGSpace(3), ift.RGSpace(4, 0.5)), rng.random((2, 6)))


@entry("RegriddingOperator", dtype=BOTH, options={"shape": [(3, 2), (4, 4), (4, 5)], **PRODUCT})
def regridding(ift, rng, shape, product):
    domain, space = placed(ift, grid(ift), product)
    return ift.RegriddingOperator(domain, shape, space or 0)


@entry("Nufft", dtype=complex, options=SHAPES, real_linear=True, **NUFFT)
def nufft(ift, rng, shape):
    return ift.Nufft(grid(ift, shape), rng.normal(0, 3, (8, len(shape))))


@entry("Gridder", dtype=complex, real_linear=True, **NUFFT)
def gridder(ift, rng):
    return ift.Gridder(grid(ift, (4, 6)), rng.normal(0, 3, (8, 2)), 1e-11)


def stack(ift, stacked):
    return ift.UnstructuredDomain(2) if stacked else None


STACKED = {"stacked": [False, True]}


@entry(
    "VariablePositionNufft",
    dtype={"grid": complex, "coord": float},
    options={**SHAPES, **STACKED},
    **NUFFT,
)
def variable_position_nufft(ift, rng, shape, stacked):
    return ift.VariablePositionNufft(grid(ift, shape), 5, 1e-12, stack(ift, stacked))


@entry("VariablePositionNufft", incumbent=False)
def variable_position_nufft_of_real_grid(ift, rng):
    return ift.VariablePositionNufft(grid(ift), 5, 1e-12)


@entry(
    "ShiftedPositionFFT",
    dtype={"grid": complex, "delta_coord": float},
    options={"directions": [None, 1, {0, 1, 2}], **STACKED},
    **NUFFT,
)
def shifted_position_fft(ift, rng, directions, stacked):
    return ift.ShiftedPositionFFT(grid(ift, (3, 4, 2)), 1e-12, stack(ift, stacked), directions)


@entry("ShiftedPositionFFT", incumbent=False)
def shifted_position_fft_along_two_of_three_axes(ift, rng):
    return ift.ShiftedPositionFFT(grid(ift, (3, 4, 2)), 1e-12, None, {0, 2})


PSF_OPTIONS = {"periodic": [False, True], **PRODUCT}


@entry("ConvolutionOperator", dtype=BOTH, options=PSF_OPTIONS, incumbent=False)
def fixed_psf(ift, rng, periodic, product):
    domain, space = placed(ift, grid(ift), product)
    return ift.ConvolutionOperator(domain, rng.random((3, 6)), periodic, space=space)


@entry("convolve", options={**PSF_OPTIONS, "normalize": [False, True]}, incumbent=False)
def inferred_psf(ift, rng, periodic, product, normalize):
    domain, space = placed(ift, grid(ift), product)
    psf = ift.Variable(ift.UnstructuredDomain((3, 6)), "psf").exp()
    return ift.convolve(ift.Variable(domain, "sky"), psf, periodic, normalize, space)


@entry("GridInterpolator", dtype=BOTH, incumbent=False)
def interpolator_with_origin(ift, rng):
    return ift.GridInterpolator(ift.RGSpace((4, 5), 2), rng.uniform(101, 106, (2, 6)), (100, 99))
