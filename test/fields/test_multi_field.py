import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nifty_cl as ift

GRID = ift.RGSpace(3)
KEYED = ift.makeDomain({"b": GRID, "a": ift.UnstructuredDomain((2, 2))})


def flat(x):
    return np.concatenate([values.ravel() for values in x.asnumpy().values()])


def test_it_behaves_as_one_long_vector(device_id):
    x, y = (ift.from_random(KEYED, dtype=complex, device_id=device_id) for _ in range(2))
    u, v = flat(x), flat(y)
    assert_allclose(flat((2 - x * y).exp() / y), np.exp(2 - u * v) / v)
    assert_allclose([x.s_vdot(y), x.vdot(y).asnumpy(), x.s_sum()], [*[np.vdot(u, v)] * 2, u.sum()])
    for order in (0, 1, 2, 3, np.inf, -np.inf):
        assert_allclose(x.norm(order), np.linalg.norm(u, order))


KEYS = st.sets(st.sampled_from("abcd"))


@given(KEYS, KEYS, st.booleans())
def test_keys_combine_as_sets(left, right, negative):
    x, y = (ift.full(dict.fromkeys(keys, GRID), n) for keys, n in [(left, 1.0), (right, 10.0)])
    total, union = x.flexible_addsub(y, negative), ift.MultiField.union([x, y])
    assert total.keys() == union.keys() == tuple(sorted(left | right))
    for key in left | right:
        assert total[key].s_mean() == (key in left) + (-10 if negative else 10) * (key in right)
        assert union[key].s_mean() == (10 if key in right else 1)
    assert set(x.extract_part(y.domain).keys()) == left & right


def test_dtype_and_device_by_key(device_id):
    dtypes, devices = {"a": np.float32, "b": np.complex64}, {"a": -1, "b": device_id}
    x = pickle.loads(pickle.dumps(ift.from_random(KEYED, dtype=dtypes, device_id=devices)))
    doubled = (2 * x).sin()
    assert (doubled.domain, doubled.dtype, doubled.device_id) == (KEYED, dtypes, devices)
    assert_allclose(x.norm(), np.linalg.norm(flat(x)), 1e-6)


def test_missing_keys_are_zeros_like_the_others(device_id):
    x = ift.MultiField.from_dict({"b": ift.full(GRID, np.float32(1), device_id)}, KEYED)
    assert (x["a"].dtype, x["a"].device_id, x["a"].s_any()) == (np.float32, device_id, False)


ONES = ift.full(KEYED, 1.0)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: ONES["c"], r"one of \['a', 'b'\], got 'c'"),
        (lambda: ift.makeField(KEYED, {"b": np.ones(3)}), r"lacks \['a'\]"),
        (lambda: ift.makeField(KEYED, {"a": 1.0, "b": np.ones(2)}), "key 'b': val must have"),
        (lambda: ift.makeField(KEYED, {"a": 1.0, "b": 1.0, "c": 1.0}), r"got \['c'\]"),
        (lambda: ift.MultiField.from_dict({"a": np.ones(3)}), "must be of type Field"),
        (lambda: ONES + ONES.extract_by_keys("a"), r"missing: \['b'\]"),
        (lambda: ONES * ONES["b"], "domain mismatch"),
        (lambda: ONES.at({"a": -1}), "device_id must have the keys"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises((TypeError, ValueError, KeyError), match=message):
        action()
