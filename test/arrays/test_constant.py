import pickle

import numpy as np
import pytest

from nifty_cl.arrays import AnyArray, DeviceConstant, track_transfers
from nifty_cl.arrays.constant import DerivedConstant
from nifty_cl.base import threads


def model(device_id, dtype=float):
    return AnyArray.full((), np.dtype(dtype).type(0), device_id)


def test_one_copy_per_device_and_precision(two_devices):
    constant = DeviceConstant(np.arange(8.0))
    inputs = [model(device_id, dtype) for device_id in (0, -1, 1) for dtype in "fdFD"]
    with track_transfers() as log:
        first, second = ([constant.like(x) for x in inputs] for _ in range(2))
    assert sorted((r.target, r.nbytes) for r in log) == [(0, 32), (0, 64), (1, 32), (1, 64)]
    for x, a, b in zip(inputs, first, second):
        assert a is b and a.readonly and a.tolist() == list(range(8))
        assert (a.device_id, a.dtype.char) == (x.device_id, x.dtype.char.lower())


@pytest.mark.parametrize(
    ("own", "other", "result"), ["DfF", "fdd", "FdD", "lfl", "?f?", "fif", "dFf"]
)
def test_the_kind_stays_and_the_precision_follows(own, other, result, device_id):
    assert DeviceConstant(np.ones(2, own)).like(model(device_id, other)).dtype == result


def test_the_source_can_change_afterwards():
    values = np.ones(3)
    constant = DeviceConstant(values)
    values[:] = 0
    assert constant.at("cpu").tolist() == [1, 1, 1]


def test_pickles_leave_the_cache_out(device):
    constant = DeviceConstant(np.arange(100.0))
    before = pickle.dumps(constant)
    constant.at(device, np.float32)
    assert pickle.dumps(constant) == before
    assert pickle.loads(before).at(device).tolist() == list(range(100))


def test_threads_share_one_upload(device, monkeypatch):
    monkeypatch.setattr(threads, "_chosen", 4)
    constant = DeviceConstant(np.ones(50_000))
    with track_transfers() as log:
        copies = threads.parallel_map(constant.at, [device] * 8)
    assert len(log) == len(set(map(id, copies))) == 1


def test_a_derived_constant_causes_no_transfer(device):
    parent, x = DeviceConstant(np.arange(4.0)), model(device, "f")
    parent.like(x)
    with track_transfers() as log:
        derived = DerivedConstant(np.multiply, parent, 2j).like(x)
    assert (len(log), derived.dtype, derived.tolist()) == (0, "F", [0, 2j, 4j, 6j])


def test_the_plain_idiom_copies_once(device):
    kept = AnyArray(np.ones(3))
    with track_transfers() as log:
        for _ in range(3):
            kept = kept.at(device)
    assert len(log) == 1


@pytest.mark.parametrize("use", [lambda c, x: c * x, lambda c, x: x - c, lambda c, x: np.add(x, c)])
def test_use_without_like_names_the_remedy(use, device_id):
    with pytest.raises(TypeError, match=r"constant\.like\(x\)"):
        use(DeviceConstant(np.ones(3)), AnyArray(np.ones(3)).at(device_id))
