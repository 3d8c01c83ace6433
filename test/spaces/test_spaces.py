import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import eval_legendre

import nifty_cl as ift
from nifty_cl.spaces import power_space

axes = st.lists(st.tuples(st.integers(1, 9), st.floats(0.01, 50)), min_size=1, max_size=3)

GRIDS = [
    "RGSpace(1)",
    "RGSpace(8)",
    "RGSpace((5, 4), 0.3)",
    "RGSpace((3, 6, 4), (0.1, 2.0, 0.7))",
    "RGSpace(7, harmonic=True)",
    "RGSpace((16, 9), (1.0, 0.7), True)",
    "RGSpace((40, 40), 0.1, True)",
    "RGSpace((6, 5, 4), (0.3, 0.3, 0.6), True)",
]
SPHERES = [
    *(f"LMSpace{args}" for args in ["(0)", "(5)", "(5, 2)", "(4, 0)"]),
    *(f"GLSpace{args}" for args in ["(1)", "(4)", "(3, 4)", "(3, 9)", "(5, 2)"]),
    "HPSpace(1)",
    "HPSpace(3)",
]
HARMONIC = [text for text in GRIDS + SPHERES if "True" in text or "LM" in text]


def both(incumbent, text):
    return [eval(text, dict(vars(library))) for library in (ift, incumbent)]


def assert_same(ours, theirs, names):
    assert type(ours).__name__ == type(theirs).__name__
    for name in names.split():
        if hasattr(theirs, name):
            mine, other = getattr(ours, name), getattr(theirs, name)
            if other is None:
                assert mine is None, name
            else:
                assert_allclose(np.asarray(mine, float), other, rtol=1e-13, err_msg=name)


GEOMETRY = "shape size harmonic scalar_dvol dvol total_volume distances extents lmax mmax nlat nlon"


@pytest.mark.parametrize("text", [*GRIDS, *SPHERES])
def test_geometry_and_codomain_match_the_incumbent(incumbent, text):
    ours, theirs = both(incumbent, text)
    assert_same(ours, theirs, GEOMETRY)
    assert_same(ours.get_default_codomain(), theirs.get_default_codomain(), GEOMETRY)
    ours.check_codomain(ours.get_default_codomain())


@pytest.mark.parametrize("text", HARMONIC)
def test_modes_and_kernels_match_the_incumbent(incumbent, text):
    def numbers(space):
        k = space.get_k_length_array()
        # On the sphere, the incumbent's quadrature is exact only for polynomials in cos θ.
        kernel = space.get_conv_kernel_from_func(lambda r: (2 + np.cos(r)) ** 4)
        blur = space.get_fft_smoothing_kernel_function(0.2)(k)
        return k.asnumpy(), space.get_unique_k_lengths(), blur.asnumpy(), kernel.asnumpy()

    for mine, other in zip(*map(numbers, both(incumbent, text))):
        assert_allclose(mine, other, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("text", [text for text in HARMONIC if text != "LMSpace(0)"])
@pytest.mark.parametrize("rule", [(None,), (False,), (True,), (True, 3)], ids=str)
def test_power_spaces_match_the_incumbent(incumbent, text, rule):
    spaces = [
        library.PowerSpace(modes, library.PowerSpace.useful_binbounds(modes, *rule))
        for library, modes in zip((ift, incumbent), both(incumbent, text))
    ]
    assert_same(*spaces, "shape harmonic scalar_dvol dvol total_volume binbounds k_lengths pindex")


@pytest.mark.parametrize(
    "text", [*GRIDS, *SPHERES, "DOFSpace([1, 2.5])", "PowerSpace(LMSpace(4), [0.5, 2])"]
)
def test_spaces_are_values(text):
    space, again = (eval(text, dict(vars(ift))) for _ in range(2))
    for copy in (again, pickle.loads(pickle.dumps(space))):
        assert copy == space and hash(copy) == hash(space) and copy.shape == space.shape
    assert eval(repr(space), dict(vars(ift))).shape == space.shape
    assert space != ift.UnstructuredDomain(space.shape)


@given(axes, st.booleans())
def test_a_grid_is_the_partner_of_its_partner(axes, harmonic):
    space = ift.RGSpace(*zip(*axes), harmonic)
    partner = space.get_default_codomain()
    assert partner.get_default_codomain() == space != partner
    assert_allclose(np.multiply(space.extents, partner.distances), 1)


@given(axes)
def test_natural_bins_hold_the_modes_of_one_length(axes):
    modes = ift.RGSpace(*zip(*axes)).get_default_codomain()
    k = np.sqrt(sum(f**2 for f in np.ix_(*(np.fft.fftfreq(n, d) for n, d in axes))))
    bins = ift.PowerSpace(modes)
    assert_allclose(modes.get_k_length_array().asnumpy(), k)
    assert_allclose(bins.k_lengths[bins.pindex], k)
    assert_allclose(bins.dvol, np.bincount(bins.pindex.ravel()) * modes.scalar_dvol)
    assert (np.diff(bins.k_lengths) > 0).all()


@pytest.mark.parametrize("count", [255, 256, 257, 65537])
def test_narrow_bin_tables_do_not_overflow(count):
    bins = ift.PowerSpace(ift.RGSpace(2 * count - 1, harmonic=True))
    assert_array_equal(bins.pindex[:count], np.arange(count))


def test_a_mode_on_a_bound_belongs_to_the_lower_bin():
    bins = ift.PowerSpace(ift.RGSpace(8, harmonic=True), [0, 2])
    assert_array_equal(bins.pindex, [0, 1, 1, 2, 2, 2, 1, 1])
    assert_allclose(bins.k_lengths, [0, 1.5, 10 / 3])
    assert_allclose(ift.PowerSpace.linear_binbounds(4, 1, 9), [1, 5, 9])
    assert_allclose(ift.PowerSpace.logarithmic_binbounds(4, 1, 9), [1, 3, 9])


def test_bins_are_shared_locked_bounded_and_not_pickled():
    first, second = (ift.PowerSpace(ift.RGSpace((64, 64), harmonic=True)) for _ in range(2))
    assert first.k_lengths is second.k_lengths
    assert not any(a.flags.writeable for a in (first.k_lengths, first.dvol, first.pindex))
    assert len(pickle.dumps(first)) < 500
    for n in range(2, 40):
        ift.PowerSpace(ift.RGSpace(n, harmonic=True))
    assert power_space._binned.cache_info().currsize <= 8


def test_gauss_legendre_pixels_are_the_quadrature():
    nodes, weights = np.polynomial.legendre.leggauss(6)
    space = ift.GLSpace(6, 4)
    assert_allclose(np.cos(space.rings()["theta"]), nodes[::-1])
    assert_allclose(space.dvol, np.repeat(weights, 4) * np.pi / 2)


def test_a_legendre_profile_has_one_degree_in_its_kernel():
    modes = ift.LMSpace(6, 3)
    kernel = modes.get_conv_kernel_from_func(lambda theta: 1 + eval_legendre(2, np.cos(theta)))
    degree = modes.get_k_length_array().asnumpy()
    assert_allclose(kernel.asnumpy(), (degree == 0) + (degree == 2) / np.sqrt(5), atol=1e-14)


MODES = ift.RGSpace(8, harmonic=True)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ift.RGSpace(0), ValueError, "shape must be positive"),
        (lambda: ift.RGSpace(4.7), TypeError, "shape must be an integer"),
        (lambda: ift.RGSpace(4, -1), ValueError, "distances must be positive"),
        (lambda: ift.RGSpace(4, np.nan), ValueError, "distances must be finite"),
        (lambda: ift.RGSpace((4, 4), (1, 2, 3)), ValueError, "one per axis"),
        (lambda: ift.RGSpace(4).get_k_length_array(), NotImplementedError, "harmonic"),
        (lambda: ift.RGSpace(8).check_codomain(ift.RGSpace(8)), ValueError, "codomain"),
        (lambda: ift.PowerSpace(ift.RGSpace(8)), ValueError, "harmonic_partner must be a harmonic"),
        (lambda: ift.PowerSpace(8), TypeError, "harmonic_partner"),
        (lambda: ift.PowerSpace(MODES, []), ValueError, "at least one"),
        (lambda: ift.PowerSpace(MODES, [2, 1]), ValueError, "ascending, got 1"),
        (lambda: ift.PowerSpace(MODES, [-1, 1]), ValueError, "non-negative"),
        (lambda: ift.PowerSpace(MODES, [1, np.nan]), ValueError, "finite"),
        (lambda: ift.PowerSpace(MODES, [1.1, 1.2]), ValueError, "1.1 < k <= 1.2"),
        (lambda: ift.PowerSpace(MODES, [9]), ValueError, "9.0 < k <= inf"),
        (lambda: ift.PowerSpace(MODES, "log"), TypeError, "binbounds must hold real"),
        (lambda: ift.PowerSpace.linear_binbounds(2, 1, 2), ValueError, "nbin must be at least 3"),
        (lambda: ift.PowerSpace.logarithmic_binbounds(4, 0, 2), ValueError, "first_bound"),
        (lambda: ift.PowerSpace.useful_binbounds(MODES, False, 9), ValueError, "at most 5"),
        (lambda: ift.PowerSpace.useful_binbounds(ift.LMSpace(1), True), ValueError, "3 distinct"),
        (lambda: ift.DOFSpace([[1.0]]), ValueError, "1-dimensional"),
        (lambda: ift.DOFSpace([1, -1]), ValueError, "non-negative"),
        (lambda: ift.LMSpace(-1), ValueError, "lmax"),
        (lambda: ift.LMSpace(2, 3), ValueError, "mmax must be at most lmax"),
        (lambda: ift.GLSpace(3, 0), ValueError, "nlon"),
        (lambda: ift.HPSpace(2.5), TypeError, "nside"),
        (lambda: ift.HPSpace(2).check_codomain(MODES), TypeError, "LMSpace"),
        (lambda: MODES.get_conv_kernel_from_func(lambda r: 0 * r), ValueError, "integral"),
        (lambda: MODES.get_conv_kernel_from_func(lambda r: r[1:]), ValueError, "shape"),
        (lambda: MODES.get_conv_kernel_from_func(lambda r: r * np.nan), ValueError, "finite"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()
