"""How arrays reach JAX. Where it has no GPU, its CPU and stand-ins take that place."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift
from nifty_cl.backends.devices import backend_for
from nifty_cl.backends.host import HOST
from nifty_cl.backends.protocol import GPU
from nifty_cl.operators import jax_exchange

jax = pytest.importorskip("jax")
LINE = ift.UnstructuredDomain(3)


def gpu(index):
    return SimpleNamespace(capabilities=GPU, device_id=index)


def listed(index, platform="cuda 13000"):
    client = SimpleNamespace(platform_version=platform)
    return SimpleNamespace(local_hardware_id=index, client=client)


def test_jax_must_have_the_same_gpu(monkeypatch):
    cpu, devices = jax.devices("cpu")[0], [listed(0, "rocm 7"), listed(3), listed(1)]
    monkeypatch.setattr(jax, "local_devices", lambda: devices)
    assert [jax_exchange.jax_device(gpu(k)) for k in range(4)] == [
        None,
        devices[2],
        None,
        devices[1],
    ]
    with ift.config.override(simulated_devices=2):
        assert jax_exchange.jax_device(backend_for(1)) is jax_exchange.jax_device(HOST) is None
    for default in (cpu, "cpu"):
        with jax.default_device(default):
            assert jax_exchange.jax_device(gpu(1)) is None
    devices[:] = [cpu]
    assert jax_exchange.jax_device(gpu(0)) is None


def test_a_field_on_several_devices_goes_through_the_host(monkeypatch):
    monkeypatch.setattr(jax_exchange, "jax_device", lambda backend: "found")
    with ift.config.override(simulated_devices=2):
        x = ift.full({"a": LINE, "b": LINE}, 1.0)
        assert jax_exchange.Exchange.of(x.at(1)) == (backend_for(1), "found")
        assert jax_exchange.Exchange.of(x.at({"a": 0, "b": 1})) == (HOST, None)


def test_without_the_gpu_a_product_crosses_once_each_way():
    with ift.config.override(simulated_devices=2):
        x = ift.full(LINE, 2.0).at(1)
        jac = ift.JaxOperator(LINE, LINE, jax.numpy.sin)(ift.Linearization.make_var(x)).jac
        for op in (jac, ift.JaxLinearOperator(LINE, LINE, jax.numpy.cumsum, float).adjoint):
            with ift.track_transfers() as transfers:
                assert op(x).device_id == 1
            assert [own.direction for own in transfers] == ["d2h", "h2d"]


@pytest.fixture
def lent(monkeypatch):
    """The arrays that JAX has taken by DLPack, with the host in the role of a shared GPU."""
    arrays, from_dlpack = [], jax.dlpack.from_dlpack
    monkeypatch.setattr(jax_exchange, "jax_device", lambda backend: jax.devices("cpu")[0])
    monkeypatch.setattr(jax.dlpack, "from_dlpack", lambda x: arrays.append(x) or from_dlpack(x))
    return arrays


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_dlpack_gives_the_closed_forms(lent, dtype):
    op = ift.JaxOperator({"a": LINE, "b": LINE}, LINE, lambda x: x["a"] * x["b"])
    x, y = ift.from_random(op.domain, dtype=dtype), ift.from_random(LINE, dtype=dtype)
    result = op(ift.Linearization.make_var(x))
    pairs = [(result.val, x["a"] * x["b"]), (result.jac.adjoint(y)["a"], x["b"].conjugate() * y)]
    for found, wanted in pairs:
        assert found.dtype == dtype
        assert_allclose(found.asnumpy(), wanted.asnumpy(), rtol=8 * np.finfo(dtype).eps)
    assert len(lent) == 5


def test_dlpack_takes_broadcasts_integers_and_scalars(lent):
    sums = ift.JaxLinearOperator(LINE, LINE, jax.numpy.cumsum, float)
    assert_array_equal(sums.adjoint(ift.full(LINE, 1)).asnumpy(), [3, 2, 1])
    energy = ift.JaxLikelihoodEnergyOperator(LINE, lambda x: (x**2).sum())
    gradient = energy(ift.Linearization.make_var(ift.full(LINE, 2.0))).gradient
    assert_array_equal(gradient.asnumpy(), [4, 4, 4])
    assert len(lent) == 5


def test_neither_side_keeps_the_others_memory(lent):
    x = ift.makeField(LINE, np.arange(3.0))
    y = ift.JaxOperator(LINE, LINE, lambda x: x)(x)
    (given,) = lent
    given[...] = np.nan
    assert_array_equal([x.asnumpy(), y.asnumpy()], [[0, 1, 2]] * 2)


@pytest.mark.cuda
def test_on_a_gpu_each_array_outlives_its_reader(monkeypatch):
    """CuPy on a stream of its own stands in for JAX."""
    if not (ift.device_count() and backend_for(0).capabilities.compiles_cuda):
        pytest.skip("needs CuPy")
    import cupy

    backend, events = backend_for(ift.device_count() - 1), []
    synchronize = backend.synchronize
    with backend.entered():
        stream = cupy.cuda.Stream(non_blocking=True)

    def from_dlpack(array):
        with stream:
            return cupy.from_dlpack(array)

    class Result:
        def __init__(self, array):
            with stream:
                self.array = 2 * array
            self.__cuda_array_interface__ = self.array.__cuda_array_interface__
            self.__dlpack_device__ = self.array.__dlpack_device__

        def block_until_ready(self):
            events.append("JAX has finished")
            stream.synchronize()
            return self

        def __dlpack__(self, **options):
            events.append("read")
            return self.array.__dlpack__(**options)

        def __del__(self):
            events.append("freed")

    x = ift.makeField(LINE, np.arange(3.0)).at(backend)
    monkeypatch.setattr(jax_exchange, "jax_device", lambda backend: jax.devices()[0])
    monkeypatch.setattr(jax.dlpack, "from_dlpack", from_dlpack)
    monkeypatch.setattr(jax, "jit", lambda function: function)
    monkeypatch.setattr(backend, "synchronize", lambda: events.append("waited") or synchronize())
    with ift.config.override(fail_on_device_copy=True):
        y = ift.JaxOperator(LINE, LINE, Result)(x)
    assert events == ["JAX has finished", "read", "waited", "freed"]
    assert y.backend is backend
    assert_array_equal(y.asnumpy(), [0, 2, 4])
