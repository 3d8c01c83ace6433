"""NUFFTs on every device, and their metric as a convolution."""

import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nifty_cl as ift
from nifty_cl.backends.cuda_nufft import CudaNufft, tiling_for
from nifty_cl.backends.host_nufft import HostNufft
from nifty_cl.backends.nufft_modes import Modes
from nifty_cl.compiler import program


@pytest.fixture(autouse=True)
def small_models_compile():
    with ift.config.override(compile_min_size=0):
        yield


@pytest.fixture
def calls(monkeypatch):
    """How often the engines have been called."""
    counts = Counter()
    monkeypatch.setattr(program, "_FEWEST_IN_GRAPH", np.inf)  # A CUDA graph would hide the calls.

    def counted(method):
        return lambda *args: counts.update([method.__name__]) or method(*args)

    for engine in (HostNufft, CudaNufft):
        for name in ("locate", "to_points", "to_grid"):
            monkeypatch.setattr(engine, name, counted(getattr(engine, name)))
    return counts


def waves(shape, points):
    """The matrix of exp(−2πi point·mode), of shape (points, pixels)."""
    modes = np.indices(shape).reshape(len(shape), -1).T - np.array(shape) // 2
    return np.exp(-2j * np.pi * ((points - np.rint(points)) @ modes.T))


def noise(rng, *shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j]


def error(found, wanted):
    return np.linalg.norm(found.asnumpy().ravel() - wanted.ravel()) / np.linalg.norm(wanted)


def limit(steps):
    return ift.GradientNormController(iteration_limit=steps)


@pytest.mark.parametrize(
    ("shape", "eps", "dtype"),
    [
        ((1,), 1e-2, float),
        ((47,), 1e-13, float),
        ((48,), 1e-6, np.float32),
        ((24, 15), 1e-6, float),
        ((16, 24), 2e-6, np.float32),
        ((3, 1), 1e-12, float),
        ((8, 5, 12), 1e-4, np.float32),
        ((4, 12, 3), 1e-10, float),
    ],
)
def test_both_ways_reach_eps_for_crowded_and_for_scattered_points(
    rng, device_id, shape, eps, dtype
):
    ndim = len(shape)
    edges = np.outer([0, 0.5, -0.5, 1, -1e-20, 1 / 64, 1e9 + 0.25], np.ones(ndim))
    crowd = rng.normal(0.1, 0.003, ((300, 600, 1100)[ndim - 1], ndim))
    points = np.concatenate([edges, crowd, rng.uniform(-2, 2, (150, ndim))])
    op, matrix = ift.Nufft(ift.RGSpace(shape, 1), points, eps), waves(shape, points)
    image = rng.normal(size=shape).astype(dtype)
    values = noise(rng, len(points)).astype(np.result_type(dtype, 1j))
    forth = op.adjoint(ift.makeField(op.target, image).at(device_id))
    back = op(ift.makeField(op.domain, values).at(device_id))
    assert (forth.dtype, back.dtype, back.device_id) == (values.dtype, image.dtype, device_id)
    assert error(forth, matrix @ image.ravel()) < eps
    assert error(back, (values @ matrix.conj()).real) < eps


@given(st.integers(1, 3), st.floats(-13, -0.1))
def test_the_window_of_a_gpu_is_accurate_for_the_highest_mode(ndim, digits):
    width, angles = tiling_for(Modes((64,) * ndim, 10**digits)).width, np.arange(0.5, 99) / 99
    z, offsets = np.sin(angles * np.pi / 2), np.linspace(-0.5, 0.5, 21)[:, None]
    cells = offsets + np.arange(width) - (width - 1) / 2

    def window(z):
        return np.exp(2.3 * width * (np.sqrt(np.maximum(1 - z * z, 0)) - 1))

    gain = np.mean(window(z) * np.sqrt(1 - z * z) * np.cos(np.pi * width * z / 4)) * np.pi / 2
    found = (window(2 * cells / width) * np.exp(0.5j * np.pi * cells)).sum(1) / (gain * width)
    assert np.sqrt(ndim) * abs(found - 1).max() < 10**digits


def test_moving_points_are_sorted_once_and_stay_on_the_device(rng, device_id, calls):
    op = ift.VariablePositionNufft(ift.RGSpace((6, 5), 1), 37, 1e-9, ift.UnstructuredDomain(2))
    x, v = ({"grid": noise(rng, 2, 6, 5), "coord": rng.normal(size=(37, 2))} for _ in "xv")

    def exact(step):
        grid, coord = (x[key] + step * v[key] for key in x)
        return grid.reshape(2, -1) @ waves((6, 5), coord).T

    position, tangent = (ift.makeField(op.domain, own).at(device_id) for own in (x, v))
    for form in (op, ift.compile(op)):
        form(ift.Linearization.make_var(position)).jac(tangent)
        calls.clear()
        with ift.track_transfers() as log:
            result = form(ift.Linearization.make_var(position))
            change = result.jac(tangent)
            pull = result.jac.adjoint(change)
        assert calls["locate"] == 1 and len(log) == 0
        assert error(result.val, exact(0)) < 1e-9
        assert error(change, (exact(1e-6) - exact(-1e-6)) / 2e-6) < 1e-7
        assert pull.s_vdot(tangent).real == pytest.approx(change.norm() ** 2, 1e-9)


def test_one_call_serves_all_samples_and_their_own_points(rng, device_id, calls):
    op = ift.ShiftedPositionFFT(ift.RGSpace((4, 3)), 1e-9, ift.UnstructuredDomain(2), 1)
    likelihood = ift.GaussianEnergy(ift.makeField(op.target, noise(rng, 2, 4, 3))) @ op
    hamiltonian = ift.StandardHamiltonian(likelihood, limit(2))
    x, v = (ift.from_random(op.domain).at(device_id) for _ in "xv")
    kl = ift.SampledKLEnergy(x, hamiltonian, 2, None)
    kl.metric(v)
    calls.clear()
    found = kl.metric(v)
    assert calls["to_grid"] == (4 if device_id < 0 else 1) and not calls["locate"]
    wanted = kl.samples.average(
        lambda s: hamiltonian(ift.Linearization.make_var(s, True)).metric(v)
    )
    assert (found - wanted).norm() < 1e-9 * wanted.norm()


@pytest.mark.parametrize(("here", "there"), [(-1, 0), (0, -1), (0, 1)])
def test_a_jacobian_answers_on_the_device_of_its_input(here, there):
    op = ift.VariablePositionNufft(ift.RGSpace((3, 4)), 5, 1e-9)
    x, y = ift.from_random(op.domain), ift.from_random(op.target, dtype=complex)
    with ift.config.override(simulated_devices=2):
        own, other = (op(ift.Linearization.make_var(x.at(k))).jac for k in (-1, here))
        change, pull = other(x.at(there)), other.adjoint(y.at(there))
        assert change.device_id == pull["grid"].device_id == pull["coord"].device_id == there
        assert (change.at(-1) - own(x)).norm() + (pull.at(-1) - own.adjoint(y)).norm() < 1e-12


@pytest.mark.skipif(not ift.device_count(), reason="needs CuPy with a device")
def test_a_gpu_gives_nan_for_a_bad_point_and_never_waits(rng):
    op = ift.VariablePositionNufft(ift.RGSpace((6, 5), 1), 4, 1e-9)
    x = {"grid": np.ones((6, 5)), "coord": np.array([[0, np.nan], [np.inf, 0], [0, 0], [1e300, 0]])}
    x = ift.makeField(op.domain, x).at(0)
    assert np.allclose(op(x).asnumpy(), [np.nan, np.nan, 30, 30], equal_nan=True)
    if rig := sys.modules.get("cuda_on_cpu"):
        with rig.count() as used:
            op(x)
        assert used.syncs == used.d2h_copies == used.h2d_copies == 0


class Radio:
    """Visibilities of a linear sky, whose coverage leaves the finest modes free."""

    def __init__(self, rng, shape=(8, 6), count=200, eps=1e-6):
        self.rng, points = rng, rng.normal(0, 0.06, (count, len(shape)))
        self.response = ift.Nufft(ift.RGSpace(shape, 1), points, eps).adjoint
        self.matrix = waves(shape, points)

    def diagonal(self, values):
        return ift.makeOp(ift.makeField(self.response.target, values))

    def energy(self, weight=1.0, after=None):
        """Its data are those of a sky from the prior."""
        model = self.response if after is None else after @ self.response
        clean = model(ift.from_random(model.domain))
        inverse = ift.makeOp(ift.makeField(model.target, weight * np.ones(model.target.shape)))
        data = clean + inverse.get_sqrt().inverse(ift.from_random(model.target, dtype=clean.dtype))
        return ift.GaussianEnergy(data, inverse) @ model

    def metric(self, energy, calls, dtype=float, device_id=-1):
        """The compiled metric as a matrix, and whether it is a convolution."""
        domain = energy.domain
        units = np.eye(domain.size, dtype=dtype).reshape(-1, *domain.shape)
        units = [ift.makeField(domain, unit).at(device_id) for unit in units]
        metric = ift.EnergyAdapter(units[0], energy, want_metric=True).metric
        calls.clear()
        matrix = np.array([metric(unit).asnumpy().ravel() for unit in units])
        assert matrix.dtype == dtype
        return matrix, not calls

    def distance(self, found, weights):
        wanted = (self.matrix.conj().T * weights @ self.matrix).real
        return np.linalg.norm(found - wanted, 2) / np.linalg.norm(wanted, 2)


@pytest.mark.parametrize("shape", [(13,), (7, 4), (1, 5), (3, 2, 3)])
def test_the_metric_is_the_convolution_of_the_exact_sums(rng, device_id, calls, shape):
    radio, weights = Radio(rng, shape, eps=1e-4), rng.uniform(0.1, 2, 200)
    found, is_convolution = radio.metric(radio.energy(weights), calls, float, device_id)
    assert is_convolution and radio.distance(found, weights) < 1e-13


def test_masks_gains_factors_and_a_users_wrapper_join_the_convolution(rng, device_id, calls):
    radio, flags, gains = Radio(rng, (4, 3)), rng.random(200) < 0.3, noise(rng, 200)
    mask = ift.MaskOperator(ift.makeField(radio.response.target, flags))
    inner = radio.response

    class Telescope(ift.LinearOperator):
        _domain, _target, _capability = inner.domain, inner.target, inner.capability

        def apply(self, x, mode):
            return inner.apply(x, mode)

    radio.response, weights = Telescope(), np.zeros(200)
    weights[~flags] = rng.uniform(1, 2, mask.target.size)
    energy = 3 * radio.energy(weights[~flags], mask.scale(5) @ radio.diagonal(gains))
    found, is_convolution = radio.metric(energy, calls, float, device_id)
    assert is_convolution and radio.distance(found, 75 * weights * abs(gains) ** 2) < 1e-13


def test_a_metric_in_single_precision_keeps_the_priors_share(rng, calls):
    radio = Radio(rng)
    energy = radio.energy(1e5)
    dense = 1e5 * (radio.matrix.conj().T @ radio.matrix).real
    sizes, vectors = np.linalg.eigh(dense)
    assert sizes[-1] > 1e8 and sizes[0] < 0.1
    free = ift.makeField(energy.domain, vectors[:, 0].reshape(8, 6).astype(np.float32))
    metric = ift.EnergyAdapter(free, energy, want_metric=True).metric
    calls.clear()
    found = metric(free)
    assert not calls and found.dtype == np.float32
    assert np.linalg.norm(found.asnumpy().ravel() - dense @ free.asnumpy().ravel()) < 1e-4


def unequal_parts(radio):
    return radio.energy(after=ift.Realizer(radio.response.target))


def swapped_points(radio):
    points = radio.response.target
    swap = ift.MatrixProductOperator(points, np.roll(np.eye(200), 1, 0) + np.eye(200))
    return radio.energy(after=swap)


def paired_points(radio):
    class Turn(ift.LinearOperator):
        """It takes neighbours as the parts of a complex number."""

        _domain = _target = radio.response.target
        _capability, recordable = ift.LinearOperator.TIMES | ift.LinearOperator.ADJOINT_TIMES, True

        def apply(self, x, mode):
            factor = 3 + (1j if mode == self.TIMES else -1j)
            real, imag = ((2 * own).view(complex) * factor for own in (x.val.real, x.val.imag))
            return ift.Field(self.domain, real.view(float) + 1j * imag.view(float))

    return radio.energy(radio.rng.uniform(1, 2, 200), Turn())


def non_detection(radio):
    """Its data hide how much wider the prior is than the noise."""
    points = radio.response.target
    data = 1e-3 * ift.from_random(points, dtype=complex)
    return ift.GaussianEnergy(0.9 * data, ift.ScalingOperator(points, 1e6)) @ radio.response


@pytest.mark.parametrize(
    ("options", "energy"),
    [
        ({"eps": 1e-4}, lambda radio: radio.energy(1e5)),
        ({"eps": 1e-3}, non_detection),
        ({"eps": 1e-12}, lambda radio: 1e6 * radio.energy(1e5)),
        ({"shape": (3, 3, 3), "count": 1, "eps": 1e-4}, Radio.energy),
        ({}, lambda radio: ift.GaussianEnergy(None, None, radio.response.target) @ radio.response),
        ({}, unequal_parts),
        ({}, swapped_points),
        ({}, paired_points),
    ],
    ids=["coarse", "noise", "too precise", "few points", "no data", "real parts", "mixed", "pairs"],
)
def test_the_direct_way_remains(rng, calls, options, energy):
    radio = Radio(rng, **{"shape": (4, 3), **options})
    found, is_convolution = radio.metric(energy(radio), calls)
    assert not is_convolution and np.linalg.eigvalsh(found)[0] > -1e-14 * abs(found).sum()


def sky_energy(rng):
    radio = Radio(rng, (12, 12), 400)
    prior = {"fluctuations": (1, 0.3), "loglogavgslope": (-3, 0.3)}
    sky = ift.SimpleCorrelatedField(
        radio.response.domain[0], 0, (0.3, 0.1), flexibility=None, asperity=None, **prior
    ).exp()
    data = radio.response(sky(ift.from_random(sky.domain)))
    data = data + 10 * ift.from_random(data.domain, dtype=complex)
    return ift.GaussianEnergy(data, ift.ScalingOperator(data.domain, 0.01)) @ radio.response @ sky


@pytest.mark.parametrize("default", [False, True])
def test_no_solve_of_an_inference_touches_the_points(rng, calls, monkeypatch, default):
    built, link = [], program.Program._linked
    monkeypatch.setattr(program.Program, "_linked", lambda *a: built.append(a[0]) or link(*a))
    solvers = () if default else (ift.NewtonCG(limit(1)), limit(60))
    ift.optimize_kl(sky_energy(rng), 1, 1, *solvers)
    in_maps = sum((own for p in built for _, own in p.summaries[1:]), Counter())
    assert in_maps["Fourier transform (forward)"] and not any("NUFFT" in k for k in in_maps)
    assert default or calls["to_grid"] < 30
