import gc
import pickle

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import factorial, lpmv

import nifty_cl as ift
from nifty_cl.operators.harmonic import distributors

axes = st.lists(st.tuples(st.integers(1, 6), st.floats(0.1, 5)), min_size=1, max_size=3)


def applied(op, values):
    return op(ift.makeField(op.domain, values)).asnumpy()


def falling(k):
    return 2 / (1 + k**2)


@given(axes, st.booleans())
def test_grid_transforms_are_numpys_times_the_pixel_volume(axes, harmonic):
    space = ift.RGSpace(*zip(*axes), harmonic)
    values = np.random.default_rng(0).normal(size=space.shape)
    spectrum = np.fft.fftn(values) * space.scalar_dvol
    fft, hartley = ift.FFTOperator(space), ift.HartleyOperator(space)
    assert_allclose(applied(fft, values), spectrum.conj() if harmonic else spectrum, atol=1e-11)
    assert_allclose(applied(hartley, values), spectrum.real + spectrum.imag, atol=1e-11)
    for op in (fft, hartley):
        assert_allclose(applied(op.inverse, applied(op, values)), values, atol=1e-12)


def test_fft_shift_leaves_other_spaces_alone(rng):
    op = ift.FFTShiftOperator((ift.UnstructuredDomain(2), ift.RGSpace((5, 4))))
    values = rng.normal(size=(2, 5, 4))
    assert_array_equal(applied(op, values), np.fft.fftshift(values, (1, 2)))
    assert_array_equal(applied(op.inverse, values), np.fft.ifftshift(values, (1, 2)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_smoothing_is_scipys_periodic_gaussian_filter(rng, dtype):
    values = rng.integers(0, 9, (40, 31)).astype(dtype)
    blurred = applied(ift.HarmonicSmoothingOperator(ift.RGSpace((40, 31), (0.5, 0.4)), 1.5), values)
    wanted = scipy.ndimage.gaussian_filter(
        1.0 * values.astype(int), (3, 3.75), mode="wrap", truncate=9
    )
    assert blurred.dtype == (np.float32 if dtype is np.float32 else np.float64)
    assert_allclose(blurred, wanted, rtol=2e-6 if dtype is np.float32 else 1e-12)


@pytest.mark.parametrize("distances", [None, (0.5, 3.0)])
def test_convolving_a_point_gives_the_normalised_profile(distances):
    space = ift.RGSpace((6, 5), distances)
    point = np.zeros((6, 5))
    point[0, 0] = 1
    x, y = np.ix_(*(np.fft.fftfreq(n) * extent for n, extent in zip((6, 5), space.extents)))
    profile = falling(np.hypot(x, y))
    result = applied(ift.FuncConvolutionOperator(space, falling), point)
    assert_allclose(result, profile / profile.sum())


def pixel_angles(sphere):
    """The cosine of each pixel's colatitude, and its longitude."""
    rings = sphere.rings()
    counts = rings["nphi"].astype(int)
    phi = [p + 2 * np.pi * np.arange(n) / n for p, n in zip(rings["phi0"], counts)]
    return np.repeat(np.cos(rings["theta"]), counts), np.concatenate(phi)


@pytest.mark.parametrize("sphere", [ift.GLSpace(5), ift.HPSpace(2)], ids=repr)
def test_convolution_on_the_sphere_is_the_direct_quadrature(rng, sphere):
    z, phi = pixel_angles(sphere)
    directions = np.array([*np.sqrt(1 - z**2) * [np.cos(phi), np.sin(phi)], z])
    kernel = (1 + directions.T @ directions) ** 3 / (8 * np.pi) * sphere.dvol
    values = rng.normal(size=sphere.size)
    mean = ift.makeField(sphere, values).s_mean()
    op = ift.FuncConvolutionOperator(sphere, lambda theta: (1 + np.cos(theta)) ** 3)
    assert_allclose(applied(op, values), mean + kernel @ (values - mean), atol=1e-14)


@pytest.mark.parametrize("sphere", [ift.GLSpace(4, 3), ift.HPSpace(2)], ids=repr)
def test_sht_sums_real_spherical_harmonics(rng, sphere):
    z, phi = pixel_angles(sphere)
    basis = []
    for m in range(3):
        for n in range(m, 5):
            radial = np.sqrt((2 * n + 1) * factorial(n - m) / factorial(n + m)) * lpmv(m, n, z)
            waves = np.sqrt(2) * np.array([np.cos(m * phi), -np.sin(m * phi)]) if m else [1]
            basis += [radial * wave / (4 * np.pi) for wave in waves]
    coefficients = rng.normal(size=len(basis))
    result = applied(ift.SHTOperator(ift.LMSpace(4, 2), sphere), coefficients)
    assert_allclose(result, coefficients @ basis, atol=1e-14)


@pytest.mark.parametrize("sphere", [ift.GLSpace(90), ift.HPSpace(32)], ids=repr)
def test_sht_has_the_same_bits_on_any_number_of_threads(sphere):
    op = ift.SHTOperator(sphere.get_default_codomain(), sphere)
    x, results = ift.from_random(op.domain), []
    try:
        for threads in (1, 2, 5):
            ift.set_nthreads(threads)
            results.append(op.adjoint(op(x)).asnumpy())
    finally:
        ift.set_nthreads(0)
    assert_array_equal(results[1:], [results[0]] * 2)


def test_dof_weights_are_the_volumes_of_the_groups():
    groups = np.array([0, 1, 0, 2, 0, 1], np.uint8)
    for space, wanted in [
        (ift.RGSpace(6, 0.5), [1.5, 1, 0.5]),
        (ift.DOFSpace(np.arange(1, 7)), [9, 8, 4]),
        (ift.UnstructuredDomain(6), [3, 2, 1]),
    ]:
        op = ift.DOFDistributor(ift.makeField(space, groups))
        assert_allclose(op.domain[0].dvol, wanted)
        assert_array_equal(applied(op, np.array([5, 6, 7])), groups + 5)
        assert_array_equal(applied(op.adjoint, np.arange(6)), [6, 6, 3])


def test_distributors_share_a_table_while_they_live():
    modes = ift.RGSpace((6, 6), 0.123, True)
    first, second = ift.PowerDistributor(modes), ift.PowerDistributor(modes)
    assert first._table is second._table
    values = np.arange(first.domain.size)
    assert_array_equal(applied(pickle.loads(pickle.dumps(first)), values), first.domain[0].pindex)
    del first, second
    gc.collect()
    assert ift.PowerSpace(modes) not in distributors._bin_tables


def test_power_analyze_is_the_mean_square_per_bin(device_id):
    values = np.array([1, 2, 3, 4 + 1j], np.complex64)
    field = ift.makeField(ift.RGSpace(4, 0.3, True), values).at(device_id)
    power, parts = ift.power_analyze(field), ift.power_analyze(field, keep_phase_information=True)
    assert (power.device_id, power.dtype, parts.dtype) == (device_id, np.float32, np.complex64)
    assert_allclose(power.asnumpy(), [1, 10.5, 9], rtol=1e-6)
    assert_allclose(parts.asnumpy(), [1, 10 + 0.5j, 9], rtol=1e-6)


@pytest.mark.parametrize("spaces", [None, 0, (1,)])
@pytest.mark.parametrize("bounds", [None, (0.5, 1.1)])
def test_power_analyze_matches_the_incumbent(incumbent, rng, spaces, bounds):
    values, results = rng.normal(size=(5, 4, 9)), []
    for library in (ift, incumbent):
        domain = library.RGSpace((5, 4), 0.7, True), library.LMSpace(2)
        results.append(library.power_analyze(library.makeField(domain, values), spaces, bounds))
    assert_allclose(*(result.asnumpy() for result in results), rtol=1e-13)


def test_a_binned_spectrum_fills_the_diagonal():
    modes = ift.RGSpace(6, harmonic=True)
    spectrum = ift.makeField(ift.PowerSpace(modes, [1.5]), np.array([7.0, 3.0]))
    assert_array_equal(applied(ift.create_power_operator(modes, spectrum), 1), [7, 7, 3, 3, 3, 7])


def test_signal_variance_is_that_of_the_dense_covariance():
    modes = ift.RGSpace((4, 5), (0.3, 0.7), True)
    transform = ift.HarmonicTransformOperator(modes)
    covariance = transform @ ift.create_power_operator(modes, falling) @ transform.adjoint
    variance = applied(covariance, np.eye(20)[7].reshape(4, 5)).flat[7]
    for space in (modes, ift.PowerSpace(modes)):
        assert ift.get_signal_variance(falling, space) == pytest.approx(variance)


@pytest.mark.parametrize(
    "text", ["LMSpace(4)", "RGSpace(9, 0.3, True)", "PowerSpace(RGSpace(9, 0.3, True), [0.4, 1])"]
)
def test_signal_variance_matches_the_incumbent(incumbent, text):
    ours, theirs = (
        library.get_signal_variance(falling, eval(text, dict(vars(library))))
        for library in (ift, incumbent)
    )
    assert ours == pytest.approx(theirs, rel=1e-13)


def test_spectra_go_to_the_device_and_codomains_keep_their_kind(device_id):
    grid, sphere = ift.RGSpace(4), ift.HPSpace(2)
    modes = ift.get_default_codomain(grid)
    assert modes == grid.get_default_codomain() and isinstance(modes, ift.RGSpace)
    product = ift.get_default_codomain(ift.makeDomain((grid, sphere)), 1)
    assert product is ift.makeDomain((grid, ift.LMSpace(4)))
    spectrum = ift.PS_field(ift.PowerSpace(modes), falling, device_id)
    assert spectrum.device_id == device_id
    assert_allclose(spectrum.asnumpy(), [2, 1, 0.4])


GRID, MODES, DATA = ift.RGSpace(4), ift.RGSpace(4, harmonic=True), ift.UnstructuredDomain(4)


def dofdex(*values):
    return ift.makeField(GRID, np.array(values))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ift.FFTOperator(DATA), TypeError, "must be of type RGSpace"),
        (lambda: ift.FFTOperator((GRID, GRID)), ValueError, "space must be given"),
        (lambda: ift.HartleyOperator(GRID, GRID), ValueError, "codomain"),
        (lambda: ift.HartleyOperator(GRID)(np.ones(4)), TypeError, "must be a field"),
        (lambda: ift.HartleyOperator(GRID)(ift.full(MODES, 1.0)), ValueError, "domain"),
        (lambda: ift.HarmonicTransformOperator(GRID), TypeError, "must be harmonic"),
        (lambda: ift.SHTOperator(ift.LMSpace(2), GRID), TypeError, "GLSpace or HPSpace"),
        (lambda: ift.FFTShiftOperator((GRID, DATA), 1), TypeError, "RGSpace"),
        (lambda: ift.FFTShiftOperator(GRID, -2), ValueError, "spaces"),
        (lambda: ift.FFTShiftOperator(DATA), TypeError, "RGSpace"),
        (lambda: ift.HarmonicSmoothingOperator(GRID, -1), ValueError, "sigma"),
        (lambda: ift.HarmonicSmoothingOperator(GRID, np.nan), ValueError, "sigma must be finite"),
        (lambda: ift.HarmonicSmoothingOperator(MODES, 1), TypeError, "not be harmonic"),
        (lambda: ift.FuncConvolutionOperator(GRID, 1.0), TypeError, "func must be a function"),
        (lambda: ift.PowerDistributor(GRID), ValueError, "must be harmonic"),
        (
            lambda: ift.PowerDistributor(MODES, ift.PowerSpace(ift.LMSpace(1))),
            ValueError,
            "partner",
        ),
        (lambda: ift.DOFDistributor(dofdex(0, 1, 1, 0.0)), TypeError, "integers"),
        (lambda: ift.DOFDistributor(dofdex(0, 2, 2, 0)), ValueError, "1 does not occur"),
        (lambda: ift.DOFDistributor(dofdex(0, -1, 1, 0)), ValueError, "got -1"),
        (lambda: ift.DOFDistributor(dofdex(0, 10**12, 1, 0)), ValueError, "from 0 to 3"),
        (lambda: ift.DOFDistributor(dofdex(0, 1, 1, 0), DATA), ValueError, "must live on"),
        (lambda: ift.power_analyze(ift.full(GRID, 1.0)), ValueError, "must be harmonic"),
        (lambda: ift.power_analyze(ift.full(MODES, 1.0), ()), ValueError, "at least one"),
        (lambda: ift.power_analyze(ift.full(MODES, 1.0), 0, None, True), ValueError, "complex"),
        (lambda: ift.create_power_operator(MODES, 1.0), TypeError, "function of k"),
        (lambda: ift.create_power_operator(MODES, ift.full(MODES, 1.0)), TypeError, "PowerSpace"),
        (lambda: ift.PS_field(MODES, falling), TypeError, "pspace"),
        (lambda: ift.get_default_codomain(DATA), TypeError, "domainoid"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()
