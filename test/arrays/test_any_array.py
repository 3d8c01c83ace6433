"""What AnyArray adds to an ndarray: devices, locks and exchange with other libraries."""

import copy
import pickle

import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse
from array_expressions import evaluate, operands, run
from numpy.testing import assert_allclose, assert_array_equal

from nifty_cl.arrays import AnyArray, AnyField, track_transfers
from nifty_cl.arrays.any_array import frozen
from nifty_cl.arrays.primitives import filled, read_scalars, running_sum, total
from nifty_cl.backends.devices import backend_for, device_count
from nifty_cl.base import config

VALUES = np.arange(12.0).reshape(3, 4)


def test_every_public_name_of_an_ndarray_exists():
    missing = {name for name in dir(np.ndarray) if name[0] != "_"} - set(dir(AnyArray))
    assert missing <= {"resize", "itemset", "newbyteorder", "ptp", "tostring"}


def test_construction_shares_memory_and_refuses_other_things():
    values = VALUES.copy()
    x = AnyField(values)
    assert x.val is values and x.asnumpy() is values and AnyArray(x) is x
    assert AnyArray(values.astype(">f8")).dtype.isnative
    for bad in (None, "text", [object()]):
        with pytest.raises(TypeError, match="numeric dtype"):
            AnyArray(bad)
    with pytest.raises(ValueError, match="masked"):
        AnyArray(np.ma.masked_less(values, 1))


def test_full(device_id):
    with track_transfers() as log:
        x = AnyArray.full((2, 3), np.float32(2), device_id)
    assert (x.device_id, x.dtype, x.tolist(), len(log)) == (device_id, "f4", [[2] * 3] * 2, 0)
    with pytest.raises(TypeError, match="val must be a number"):
        AnyArray.full(2, [1, 2], device_id)


def test_host_arrays_work_in_other_libraries():
    x = AnyArray(VALUES.copy())
    assert np.asarray(x) is x.val and np.array(x) is not x.val
    assert_array_equal(
        scipy.ndimage.gaussian_filter(x, 1), scipy.ndimage.gaussian_filter(VALUES, 1)
    )
    assert_array_equal(scipy.sparse.eye_array(3).tocsr() @ x, VALUES)
    assert_array_equal(np.array([x[0, 1], x[0, 2]]), [1, 2])
    assert (x * np.ma.masked_less(VALUES, 1)).mask.sum() == 1
    assert list(x.flat) == list(range(12))
    target = np.ones((3, 4))
    target += x
    assert type(target) is np.ndarray and target[2, 3] == 12


def test_matplotlib_shows_a_host_array():
    from matplotlib.figure import Figure

    assert_array_equal(Figure().subplots().imshow(AnyArray(VALUES)).get_array(), VALUES)


@pytest.mark.parametrize(
    "text",
    ["np.asarray(a)", "np.array([a, a])", "h += a; h", "h[:] = a; h", "np.add(a, 1, out=h)"]
    + ["np.copyto(h, a)", "np.reshape(a, i)", "a.sum(0, None, h[0])"],
)
def test_nothing_is_downloaded_unasked(text, device):
    with pytest.raises(TypeError, match="asnumpy"):
        evaluate(text, device)


def test_printing_a_device_array_copies_nothing(device):
    x = AnyArray(VALUES).at(device)
    with track_transfers() as log:
        assert "(3, 4)" in str(x) and "float64" in repr(x) and not hasattr(x, "flat")
    assert len(log) == 0


def test_work_stays_on_the_second_device(two_devices):
    for text in ("np.exp(a) + h", "a[hi[:1]]", "a @ m", "np.fft.fft(z)", "np.ones(2, like=a)"):
        result = evaluate(text, 1)
        assert (result.device_id, result.device) == (1, "cuda:1")
        assert_allclose(result.asnumpy(), evaluate(text), atol=1e-13)
    x = AnyArray(VALUES)
    assert_array_equal(x.at(0).T.to_device("cuda:1").asnumpy(), VALUES.T)
    with pytest.raises(ValueError, match="one device, got .*0 and .*1"):
        x.at(0) + x.at(1)


def test_a_device_refuses_long_doubles(device):
    with pytest.raises(TypeError, match="double precision"):
        AnyArray(VALUES.astype(np.longdouble)).at(device)


@pytest.mark.parametrize(
    "statement",
    ["a[0] = 1", "a += 1", "a @= m", "a.T[0] = 1", "a[1:].fill(0)", "a.reshape(-1).sort()"]
    + ["np.exp(b, out=a)", "np.exp(b, a)", "t.sum(0, None, a)", "np.copyto(a, b)", "a.put(0, 1)"]
    + ["np.add.at(a, 0, 1)", "np.split(a, 3)[0][0] = 1", "a.view()[0] = 1", "a.real = 0"]
    + ["np.broadcast_to(v, (2, 4))[0] = 1", "m.diagonal()[0] = 1", "a.asnumpy()[0] = 1"]
    + ["np.nan_to_num(a, copy=False)", "a.setflags(write=True)", "np.copyto(dst=a, src=b)"],
)
def test_a_locked_array_and_its_views_refuse_writes(statement, device_id):
    names = operands(device_id)
    before = names["a"].lock().asnumpy().copy()
    with pytest.raises(ValueError, match="read-only"):
        run(f"{statement}; None", names)
    assert_array_equal(names["a"].asnumpy(), before)
    assert not names["a"].copy().readonly and not (names["a"] + 1).readonly
    assert not names["v"].readonly and not names["m"].readonly


def test_frozen_arrays_cannot_be_reached_through_older_views(device_id):
    x = AnyArray(VALUES.copy()).at(device_id)
    view = x[0]
    kept = frozen(x)
    view[:] = -1
    assert_array_equal(kept.asnumpy(), VALUES)
    fresh = x + 1
    assert frozen(fresh) is fresh and fresh.readonly


@pytest.mark.parametrize("view", ["np.broadcast_to(v, (2, 4))", "np.broadcast_to(v, (2, 4))[1]"])
def test_frozen_read_only_views_do_not_follow_their_source(view, device_id):
    names = operands(device_id)
    kept = frozen(run(view, names))
    names["v"][:] = 0
    assert_array_equal(kept.asnumpy(), evaluate(view))


@pytest.mark.parametrize("locked", [False, True])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x, 5))])
def test_clones_keep_device_and_lock(clone, locked, device_id):
    x = AnyArray(VALUES.copy()).at(device_id)
    twin = clone(x.lock() if locked else x)
    assert (twin.device_id, twin.readonly, twin.tolist()) == (device_id, locked, VALUES.tolist())
    assert clone(x.backend) is x.backend


def test_a_pickle_from_an_absent_device_loads_to_the_host(device):
    absent = device_count() + 3
    with config.override(simulated_devices=absent + 1):
        stored = pickle.dumps(AnyArray(VALUES).at(absent))
    loaded = pickle.loads(stored)
    assert loaded.device_id == -1 and loaded.tolist() == VALUES.tolist()


def test_dlpack_on_the_host():
    x = AnyArray(VALUES.copy())
    assert np.shares_memory(np.from_dlpack(x), x.val) and x.__dlpack_device__() == (1, 0)
    assert not hasattr(x, "__cuda_array_interface__")
    assert frozen(x) is not x
    assert_array_equal(np.from_dlpack(x.lock()), VALUES)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs device=")
def test_dlpack_reaches_the_host_only_when_asked(device):
    x = AnyArray(VALUES).at(device)
    assert x.__dlpack_device__() == (2, 0)
    with pytest.raises((BufferError, RuntimeError)):
        np.from_dlpack(x)
    with track_transfers() as log:
        assert_array_equal(np.from_dlpack(x, device="cpu"), VALUES)
    assert log.count("d2h") == 1


def test_vdot_norm_and_h(device_id, rng):
    u, v = rng.normal(size=(2, 3, 4)) + 1j * rng.normal(size=(2, 3, 4))
    x = AnyArray(u).at(device_id)
    assert_allclose([x.vdot(v), x.vdot(v.ravel())], np.vdot(u, v))
    assert_array_equal(x.H.asnumpy(), u.conj().T)
    for order in (0, 1, 2, 3, np.inf, -np.inf):
        assert_allclose(x.norm(order), np.linalg.norm(u.ravel(), order))
    with pytest.raises(ValueError, match="12 elements"):
        x.vdot(np.ones(1))


def test_sums_of_single_precision_accumulate_in_double(device_id):
    x = AnyArray(np.array([2.0**70, 1, -(2.0**70)], np.float32)).at(device_id)
    assert x.vdot(x) == 2.0**141 and x.norm() == pytest.approx(2**70.5)
    y = AnyArray(np.array([2.0**24, 1, 1, -(2.0**24)], np.float32)).at(device_id)
    assert (total(y).dtype, total(y, wide=True).dtype, float(total(y))) == ("f4", "f8", 2)
    assert running_sum(y).dtype == "f4" and running_sum(y).tolist()[-1] == 2


def test_filled_and_read_scalars(device_id):
    with track_transfers() as log:
        x = filled((3,), 2, np.float32, backend_for(device_id))
        assert read_scalars(x) == [2, 2, 2] and x.readonly and x.strides == (0,)
    assert not log.copies and len(log.syncs) == (device_id >= 0)


@pytest.mark.parametrize(
    "text",
    ["r + a", "a + r", "2 * r", "np.exp(r)", "np.add(a, r)", "r[0]", "a[r]", "r.T", "r.astype(int)"]
    + ["np.concatenate([a, r])", "r.sum()", "r < 1", "-r", "a.clip(max=r)"],
)
def test_a_subclass_sees_every_operation(text):
    class Recorder(AnyArray):
        def _execute(self, function, args, kwargs):
            return "recorded"

    names = operands(-1)
    names["r"] = recorder = object.__new__(Recorder)
    recorder._raw, recorder._backend = VALUES, backend_for(-1)
    assert run(text, names) == "recorded"
