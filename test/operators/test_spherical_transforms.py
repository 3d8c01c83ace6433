"""The spherical transforms as a primitive, and the kernels that they have on a GPU."""

import gc
import math
import pickle
import weakref
from fractions import Fraction

import numpy as np
import pytest
from ducc0 import sht
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less
from scipy.special import sph_harm_y

import nifty_cl as ift
from nifty_cl.backends import cuda_legendre, sphere
from nifty_cl.backends.devices import backend_for
from nifty_cl.compiler import program
from nifty_cl.compiler.primitives.spherical import SPHERICAL, Synthesis

grids = st.builds(ift.HPSpace, st.integers(1, 7)) | st.builds(
    ift.GLSpace, st.integers(1, 9), st.integers(1, 12)
)
harmonics = st.builds(lambda m, more: ift.LMSpace(m + more, m), *[st.integers(0, 35)] * 2)


def needs_gpu(test):
    has_one = ift.device_count() and backend_for(0).capabilities.compiles_cuda
    return pytest.mark.cuda(pytest.mark.skipif(not has_one, reason="needs CuPy")(test))


def by_ducc(modes, grid, values, adjoint):
    """One real vector through ducc0's own interface."""
    options = {**grid.rings(), "lmax": modes.lmax, "mmax": modes.mmax, "spin": 0}
    zonal, values = modes.lmax + 1, values.astype(float) / math.sqrt(4 * math.pi)
    if adjoint:
        (alm,) = sht.adjoint_synthesis(map=values[None], **options)
        return np.append(alm[:zonal].real, math.sqrt(2) * alm[zonal:].view(float))
    alm = np.append(values[:zonal], values[zonal:].view(complex) / math.sqrt(2))
    return sht.synthesis(alm=alm[None], **options)[0]


def check_against_ducc(modes, grid, device_id, dtype=np.float64, before=(), after=()):
    others = [[ift.UnstructuredDomain(n) for n in side] for side in (before, after)]
    op = ift.SHTOperator((*others[0], modes, *others[1]), grid, len(before))
    for adjoint, own in enumerate([op, op.adjoint]):
        x = ift.from_random(own.domain, dtype=dtype)
        real, imag = (
            np.apply_along_axis(lambda v, a=adjoint: by_ducc(modes, grid, v, a), len(before), part)
            for part in (x.asnumpy().real, x.asnumpy().imag)
        )
        found, wanted = own(x.at(device_id)), real + 1j * imag
        assert (found.dtype, found.device_id) == (dtype, device_id)
        tolerance = 1e-11 if np.finfo(dtype).bits == 64 else 1e-6
        assert abs(found.asnumpy() - wanted).max() <= tolerance * abs(wanted).max()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    harmonics,
    grids,
    st.sampled_from([np.float64, np.float32, np.complex128, np.complex64]),
    *[st.lists(st.integers(1, 3), max_size=1)] * 2,
)
def test_any_harmonics_on_any_grid(device_id, modes, grid, dtype, before, after):
    check_against_ducc(modes, grid, device_id, dtype, before, after)


@needs_gpu
@pytest.mark.parametrize(
    ("modes", "grid", "dtype"),
    [
        (ift.LMSpace(40), ift.HPSpace(17), np.float64),
        (ift.LMSpace(260), ift.HPSpace(130), np.float64),
        (ift.LMSpace(330), ift.GLSpace(801, 3), np.float32),
    ],
    ids=repr,
)
def test_rings_that_fill_several_warps(modes, grid, dtype):
    check_against_ducc(modes, grid, 0, dtype)


def exact_harmonic(degree, order, cosine):
    """``Y_lm`` at longitude 0 from Rodrigues' formula, in integers until the last root."""
    p, q = cosine.as_integer_ratio()
    free, total = degree - order, 0
    term = math.comb(2 * degree, degree) * math.perm(degree, order)
    for k in range(free // 2 + 1):
        total = total * p * p + term
        rest, top = free - 2 * k, 2 * (degree - k)
        term = -term * q * q * (degree - k) * rest * (rest - 1) // ((k + 1) * max(top**2 - top, 1))
    total *= p ** (free % 2)
    square = (2 * degree + 1) * total**2 * (q * q - p * p) ** order
    square /= math.perm(degree + order, 2 * order) * (2 * q) ** (2 * degree)
    return (-1) ** order * (1 if total > 0 else -1) * math.sqrt(square / (4 * math.pi))


def test_the_exact_harmonics_are_scipys():
    for degree, order in [(0, 0), (1, 0), (1, 1), (6, 3), (40, 12)]:
        wanted = sph_harm_y(degree, order, math.acos(0.375), 0).real
        assert exact_harmonic(degree, order, Fraction(3, 8)) == pytest.approx(wanted, rel=1e-12)


@needs_gpu
def test_the_recurrence_up_to_degree_4096():
    # On the third ring, order 1400 starts below 1e-600 and grows to the size of 1.
    cosines = [1 - Fraction(1, 2**24), Fraction(1023, 1024), Fraction(15, 16), Fraction(1, 64)]
    north = [2 * math.asin(math.sqrt((1 - cosine) / 2)) for cosine in cosines]
    rings = {
        "theta": np.append(north, np.pi - np.flip(north)),
        "phi0": np.zeros(8),
        "nphi": np.ones(8, np.uint64),
        "ringstart": np.arange(8, dtype=np.uint64),
    }
    geometry, rng = sphere.Geometry(rings, 4096, 4096), np.random.default_rng(0)
    chosen = [(4096, m) for m in (0, 1, 170, 1400, 1500, 4095, 4096)] + [(4095, 2), (3001, 1000)]
    index = [
        n if m == 0 else sphere.Geometry(rings, 4096, m - 1).coefficients + 2 * (n - m)
        for n, m in chosen
    ]
    matrix = np.array([[exact_harmonic(n, m, cosine) for n, m in chosen] for cosine in cosines])
    matrix *= [math.sqrt(2) if m else 1 for _, m in chosen]
    matrix = np.vstack([matrix, matrix[::-1] * [(-1) ** (n - m) for n, m in chosen]])
    assert abs(matrix[2, 3]) > 0.1

    def transformed(values, adjoint):
        return SPHERICAL(ift.AnyArray(values).at(0), params=Synthesis(geometry, adjoint)).asnumpy()

    coefficients, pixels = np.zeros(geometry.coefficients), rng.normal(size=8)
    coefficients[index] = rng.normal(size=len(index))
    # Next to a pole the recurrence amplifies its rounding errors most. ducc0's reach 2e-10 there.
    allowed = np.maximum(abs(matrix), 1) * np.array([2e-10, *[1e-11] * 6, 2e-10])[:, None]
    weights = coefficients[index]
    assert_array_less(
        abs(transformed(coefficients, False) - matrix @ weights), allowed @ abs(weights)
    )
    assert_array_less(
        abs(transformed(pixels, True)[index] - pixels @ matrix), abs(pixels) @ allowed
    )


@pytest.mark.parametrize("degree", [100, 1000])
def test_orders_beyond_the_margin_are_negligible(degree):
    for cosine in (Fraction(63, 64), Fraction(13, 16), Fraction(5, 8)):
        order = math.ceil(degree * math.sqrt(1 - cosine**2) + cuda_legendre.order_margin(degree))
        assert abs(exact_harmonic(degree, min(order, degree), cosine)) < 1e-20 or order > degree


def test_a_sphere_is_recorded_and_stays_on_its_device(device_id):
    grid = ift.HPSpace(2)
    to_map = ift.SHTOperator((grid.get_default_codomain(), ift.RGSpace(2)), grid, 0)
    op = ift.FuncConvolutionOperator(to_map.target, lambda angle: np.exp(-angle), 0) @ to_map.exp()
    x = ift.from_random(op.domain)
    wanted, x, compiled = op(ift.Linearization.make_var(x)), x.at(device_id), ift.compile(op)
    with ift.config.override(compile_min_size=0):
        report = compiled.report(x)
        assert "spherical transform" in report
        assert "as it is" not in report
        compiled(ift.Linearization.make_var(x))
        with ift.config.override(fail_on_device_copy=True):
            found = compiled(ift.Linearization.make_var(x))
            pulled = found.jac.adjoint(found.val)
    assert_allclose(pulled.asnumpy(), wanted.jac.adjoint(wanted.val).asnumpy(), atol=1e-12)


def test_integers_pickles_and_lifetime(device_id):
    op = ift.SHTOperator(ift.LMSpace(3), ift.HPSpace(9))
    x = ift.makeField(op.domain, np.arange(16)).at(device_id)
    wanted = op(x.astype(float)).asnumpy()
    assert_array_equal(pickle.loads(pickle.dumps(op))(x).asnumpy(), wanted)
    geometry = weakref.ref(op._geometry)
    assert ift.SHTOperator(op.domain, op.target)._geometry is geometry()
    del op
    gc.collect()
    assert geometry() is None


def test_launches_depend_neither_on_the_grid_nor_on_the_rows(emulator):
    def calls(nside, rows):
        grid = ift.HPSpace(nside)
        op = ift.SHTOperator((ift.UnstructuredDomain(rows), grid.get_default_codomain()), grid, 1)
        x = ift.from_random(op.domain, device_id=0)
        op.adjoint(op(x))
        with emulator.count() as used:
            op.adjoint(op(x))
        assert used.h2d_copies == used.d2h_copies == used.syncs == 0
        return used.host_calls

    assert calls(2, 2) == calls(16, 5)


def test_all_samples_share_one_call(device_id, monkeypatch):
    grid, shapes, on = ift.HPSpace(1), set(), Synthesis.on
    to_map = ift.SHTOperator(ift.LMSpace(2), grid).ducktape("a")
    likelihood = ift.GaussianEnergy(ift.full(grid, 1.0)) @ to_map.exp()
    hamiltonian = ift.StandardHamiltonian(likelihood, ift.GradientNormController(iteration_limit=1))

    def watched(self, backend):
        return lambda x, out: shapes.add(x.shape) or on(self, backend)(x, out)

    monkeypatch.setattr(Synthesis, "on", watched)
    monkeypatch.setattr(program, "_FEWEST_IN_GRAPH", np.inf)  # A CUDA graph would hide the calls.
    x = 0.1 * ift.from_random(likelihood.domain, device_id=device_id)
    with ift.config.override(compile_min_size=0):
        kl = ift.SampledKLEnergy(x, hamiltonian, 2, None)
        kl.metric(x)
        shapes.clear()
        kl.metric(x)
    assert shapes == ({(9,), (12,)} if device_id < 0 else {(4, 9), (4, 12)})
