"""Overlapping writes, repeated positions, NaN and read-only arrays, on every device."""

import warnings

import numpy as np
import pytest
from array_expressions import _split, run
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan

from nifty_cl.arrays import AnyArray, overlap, track_transfers

_rng = np.random.default_rng(0)
_holes = _rng.normal(size=(4, 7))
_holes[1, 2], _holes[2, 0], _holes[2, 3], _holes[3, [0, 5]] = nan, inf, -inf, nan
OPERANDS = {
    "v": _rng.normal(size=600),
    "m": _rng.normal(size=(24, 24)),
    "i": _rng.permutation(600),
    "d": _rng.integers(-5, 5, 600),
    "k": _rng.random(600) < 0.5,
    "w": _holes,
    "f": _holes.astype(np.float32),
    "n": np.array([3, nan, 2, 1, nan, 7, -inf, inf]),
    "e": np.array([[nan, -inf], [nan, inf], [nan, nan]]),
    "long": np.r_[nan, _rng.normal(size=3000), nan],
}

# In the reference, what `c` marks is a copy.
OVERLAPS = _split("""
    v[i] = c(v); v ¦ v[::-1] = c(v); v ¦ v[1:] = c(v[:-1]); v ¦ v[:-1] = c(v[1:]); v
    m[...] = c(m.T); m ¦ i[c(i)] = np.arange(600); i ¦ k[c(k[::-1])] = False; k
    v[k] = c(v[:int(k.sum())]); v ¦ m[[3, 2, 1]] = c(m[1:4]); m ¦ m[:] = c(m[:, 3]); m
    v += c(v[::-1]); v ¦ m /= c(m[0]); m ¦ np.copyto(v[1:], c(v[:-1])); v ¦ np.put(v, i, c(v)); v
    np.copyto(k, False, where=c(k[::-1])); k ¦ np.putmask(v, k, c(v[1:])); v
    np.place(v, k, c(v[:-1])); v ¦ np.fill_diagonal(m, c(m[3])); m ¦ np.add.at(v, i, c(v)); v
    np.put_along_axis(v, i, c(v), 0); v ¦ np.add.at(d, c(d), 1); d ¦ np.maximum.at(v, i, c(v)); v
    np.matmul(c(m), c(m.T), out=m.T) ¦ np.dot(c(m), c(m), out=m) ¦ np.max(c(m), 1, out=m[3])
    np.var(c(m), 1, out=m[3]) ¦ np.take(c(v), i, out=v) ¦ np.nancumsum(c(v[::-1]), out=v)
    np.concatenate([c(v[300:]), c(v[:300])], out=v) ¦ np.median(c(m), 0, out=m[1])
    v[d] = v + 1; v ¦ np.put(v, d, v[:7] + 1); v ¦ np.put(v, d, v + 1, mode="clip"); v
    np.put_along_axis(m, d[:576].reshape(24, 24), m + 1, 1); m ¦ m[d[:24], d[24:48]] = v[:24]; m
    m[k[:24], d[:int(k[:24].sum())]] = v[:int(k[:24].sum())]; m
""")
WITH_NAN = _split("""
    np.median(n) ¦ np.median(w, 1, keepdims=True) ¦ np.median(f, 0) ¦ np.median(w, 1, v[:4]); v
    np.median(d) ¦ np.median(v[:0]) ¦ np.nanmedian(w, 1) ¦ np.nanmedian(e, 1) ¦ np.nanmedian(n)
    np.nanmedian(w, 1, None, 0); w ¦ np.percentile(n, 20) ¦ np.quantile(w, [0, 0.3, 1], 1)
    np.quantile(f, 0.3, 1) ¦ np.quantile(w, [0.5], 1, keepdims=True) ¦ np.quantile(d, 1)
    np.quantile(v, [[0.1, 0.2]]) ¦ np.percentile(f, [10, 50], 0, method="lower")
    np.quantile(w, [0.3, 0.5], 0, method="midpoint") ¦ np.quantile(v, 0.4, method="nearest")
    np.quantile(m, [0.1, 0.6], 1, m[:2] * 0) ¦ np.quantile(m, 0.3, (1, 0), method="higher")
    np.partition(long, 5)[5] ¦ long[np.argpartition(long, 5)[5]] ¦ np.sort(n) ¦ w.argmax(1)
    np.nanargmax(e[:2], 1) ¦ np.nanargmin(w, 1) ¦ np.clip(v[:8], n, 9) ¦ np.clip(v, None, np.nan)
    np.histogram(n, 3, (0, 9))[0] ¦ np.digitize(n, [0.0, 2.0]) ¦ np.maximum.at(v, d[:8], n); v
    np.minimum.at(n, [0, 1, 2], 0.0); n ¦ np.minimum.at(f.T, d[:9], -v[:4].astype("f4")); f
    np.minimum.at(m, (d[:24], 2), m[0] + 0); m ¦ np.maximum.at(n, 2, 5); n
""")


def on(device_id):
    names = {name: AnyArray(values.copy()).at(device_id) for name, values in OPERANDS.items()}
    return {**names, "np": np, "c": lambda x: x}


@pytest.mark.parametrize("text", OVERLAPS + WITH_NAN)
def test_an_expression_gives_numpys_result(text, device_id):
    names = {name: values.copy() for name, values in OPERANDS.items()}
    with warnings.catch_warnings(action="ignore"):
        wanted = run(text, {**names, "np": np, "c": np.copy})
        found = AnyArray(run(text, on(device_id))).asnumpy()
    np.testing.assert_allclose(found, wanted, 1e-5 if found.dtype == "f4" else 1e-10, strict=True)


_parts = st.sampled_from([slice(None), slice(0, 2), 1, None, [0, 2, 0, -3], [[1], [1]], [2]])


@given(st.lists(_parts, min_size=1, max_size=3), st.integers(0, 4), st.booleans())
def check_any_index(device_id, parts, ellipsis, whole):
    index, wanted = (*parts[:ellipsis], ..., *parts[ellipsis:]), np.zeros((3, 3, 3))
    shape = wanted[index].shape if whole else wanted[index].shape[1:]
    found, values = AnyArray(wanted.copy()).at(device_id), np.arange(np.prod(shape)).reshape(shape)
    wanted[index] = found[index] = values
    np.testing.assert_array_equal(found.asnumpy(), wanted)


def test_the_last_value_stays_for_any_index(device_id):
    check_any_index(device_id)


@pytest.mark.parametrize(
    "text",
    _split("""
        np.median(v, overwrite_input=True) ¦ np.median(v, None, None, True) ¦ v.sort()
        np.nanmedian(v, 0, None, 1) ¦ np.quantile(v, 0.5, None, None, True) ¦ v.partition(3)
        np.percentile(a=v, q=50, overwrite_input=True) ¦ np.nan_to_num(v, False)
        np.cumsum(v * 2, 0, None, v) ¦ np.diag(v.reshape(20, 30).copy()).fill(0)
    """),
)
def test_a_read_only_array_is_refused(text, device_id):
    names = on(device_id)
    names["v"].lock()
    with pytest.raises(ValueError, match="read-only"):
        run(text, names)
    np.testing.assert_array_equal(names["v"].asnumpy(), OPERANDS["v"])


def test_a_callback_cannot_change_a_read_only_array(device):
    locked = AnyArray(np.arange(4.0)).at(device).lock()
    np.apply_along_axis(lambda row: row.fill(0) or row, 0, locked)
    assert locked.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "text", _split("np.quantile(v, [0.5, 1.5]) ¦ np.percentile(v, v[:9]) ¦ np.nanargmax(e, 1)")
)
def test_what_has_no_result_is_refused(text, device_id):
    with pytest.raises(ValueError, match=r"must be|All-NaN"):
        run(text, on(device_id))


@pytest.mark.parametrize(
    "text", _split("v[d] = v ¦ np.put(v, d, v) ¦ np.quantile(w, 0.3, 1) ¦ np.nanmedian(w)")
)
def test_the_remedies_read_nothing_from_a_device(text, device):
    names = on(device)
    with track_transfers() as log:
        run(text + "; 0", names)
    assert not list(log)


def test_only_a_true_overlap_costs_a_copy(device, monkeypatch):
    names, copied, astype = on(device), [], overlap.array_methods.astype
    kind = type(names["v"].backend)
    call = kind.call
    monkeypatch.setattr(kind, "call", lambda s, f, *a: copied.append(f is astype) or call(s, f, *a))
    run("v += v; m[1] += m[2]; m[0] = m[5]; np.dot(m[:2], m[2], out=m[3, :2])", names)
    assert not any(copied)
    run("v[1:] = v[:-1]; v", names)
    assert sum(copied) == 1
