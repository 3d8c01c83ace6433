import numpy as np
import pytest
from array_expressions import EXPRESSIONS, MISLEADING, REFUSED, evaluate

from nifty_cl.arrays import AnyArray


def assert_same(found, expected, device_id):
    if isinstance(expected, list | tuple):
        assert isinstance(found, list | tuple) and len(found) == len(expected)
        for pair in zip(found, expected):
            assert_same(*pair, device_id)
        return
    if isinstance(expected, np.ndarray) and expected.ndim:
        assert isinstance(found, AnyArray)
    if isinstance(found, AnyArray):
        assert found.device_id == device_id
        found = found.asnumpy()
    if isinstance(expected, str | bytes | bool):
        assert type(found) is type(expected) and found == expected
        return
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    tolerance = 1e-5 if expected.dtype.char in "fF" else 1e-11
    np.testing.assert_allclose(found, expected, tolerance, tolerance)


def test_there_are_enough_distinct_expressions():
    assert len(set(EXPRESSIONS)) == len(EXPRESSIONS) >= 200


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_an_expression_gives_what_it_does_for_ndarrays(text, device_id):
    assert_same(evaluate(text, device_id), evaluate(text), device_id)


@pytest.mark.parametrize("text", REFUSED + MISLEADING)
def test_what_cupy_cannot_do_works_on_the_host_alone(text, device):
    assert_same(evaluate(text, -1), evaluate(text), -1)
    with pytest.raises((TypeError, ValueError, NotImplementedError)):
        evaluate(text, device)


@pytest.mark.parametrize(
    "text",
    [
        "v[[4]]",
        "a[hi, hi + 2]",
        "v[[-5]] = 0; v",
        "v.take([9])",
        "v.put(4, 0)",
        "np.add.at(v, [4], 1)",
    ],
)
def test_host_indices_out_of_range_are_refused(text, device_id):
    with pytest.raises(IndexError):
        evaluate(text, device_id)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("np.insert(v, 0, 1)", "numpy.insert"),
        ("np.linalg.svdvals(m)", "numpy.linalg.svdvals"),
        ("sp.jv(1, v)", "scipy.special.jv"),
        ("np.multiply.at(v, i, 2)", "multiply.at"),
    ],
)
def test_a_missing_function_is_named(text, name, device):
    with pytest.raises(NotImplementedError, match=name):
        evaluate(text, device)
