import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

from nifty_cl.arrays import AnyArray
from nifty_cl.arrays.pointwise import is_built_in, ptw_dict

ARGUMENTS = {"power": (2.5,), "clip": (-0.5, 0.7), "exponentiate": (3.0,)}
POSITIVE_ONLY = {"sqrt", "log", "log10", "log1p", "log_of_base", "power"}
PIECEWISE = {"abs", "absolute", "sign", "clip", "unitstep"}
POINTS = np.array([-2.3, -0.9, -0.2, 0.02, 0.4, 1.1, 3.0])


def points(name):
    return abs(POINTS) if name in POSITIVE_ONLY else POINTS


def value_and_slope(name, values, device_id=-1, *args):
    x = AnyArray(np.asarray(values)).at(device_id)
    args = args or ARGUMENTS.get(name, ())
    value, slope = x.ptw_with_deriv(name, *args)
    assert value.device_id == slope.device_id == device_id
    assert_allclose(x.ptw(name, *args).asnumpy(), value.asnumpy(), rtol=0)
    return value.asnumpy(), slope.asnumpy()


@pytest.mark.parametrize("name", ptw_dict)
def test_slopes_equal_finite_differences(name, device_id):
    step = 1e-6
    for x in [points(name)] if name in PIECEWISE else [points(name), points(name) + 0.3j]:
        above, below = (value_and_slope(name, x + h, device_id)[0] for h in (step, -step))
        slope = value_and_slope(name, x, device_id)[1]
        assert_allclose(slope, (above - below) / (2 * step), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", ptw_dict)
def test_single_precision_stays(name, device_id):
    args = [np.float64(argument) for argument in ARGUMENTS.get(name, ())]
    single = value_and_slope(name, points(name).astype(np.float32), device_id, *args)
    for found, expected in zip(single, value_and_slope(name, points(name))):
        assert found.dtype == np.float32
        assert_allclose(found, expected, rtol=2e-5, atol=1e-6)


@pytest.mark.parametrize("name", sorted(ptw_dict.keys() - {"log_of_base"}))
def test_the_numbers_equal_the_incumbents(name, incumbent):
    theirs = incumbent.AnyArray(points(name).copy()).ptw_with_deriv(name, *ARGUMENTS.get(name, ()))
    for found, expected in zip(value_and_slope(name, points(name)), theirs):
        assert_allclose(found, incumbent.AnyArray(expected).asnumpy(), rtol=1e-12, atol=1e-13)


def test_tails_keep_their_relative_accuracy(device_id):
    x, expit = np.array([-300.0, -40, -20, 20, 40, 300]), scipy.special.expit
    expected = {
        "softplus": (np.logaddexp(0, x), expit(x)),
        "sigmoid": (expit(2 * x), 2 * expit(2 * x) * expit(-2 * x)),
        "tanh": (np.tanh(x), np.cosh(x) ** -2),
        "expm1": (np.expm1(x), np.exp(x)),
    }
    for name, pair in expected.items():
        assert_allclose(value_and_slope(name, x, device_id), pair, rtol=1e-13)


@pytest.mark.filterwarnings("error")
def test_far_tails_do_not_overflow():
    assert_allclose(value_and_slope("softplus", [-1e4, 1e4]), [[0, 1e4], [0, 1]])
    assert_allclose(value_and_slope("sigmoid", [-1e4, 1e4]), [[0, 1], [0, 0]])


def test_the_slope_of_sinc_near_zero(device_id):
    x = np.array([0, 1e-9, -1e-4, 0.029, 0.031])
    expected = np.sinc(x), -np.pi * scipy.special.spherical_jn(1, np.pi * abs(x)) * np.sign(x)
    assert_allclose(value_and_slope("sinc", x, device_id), expected, rtol=1e-12)


def test_edges(device_id):
    x = [-2.0, 0.0, 2.0]
    assert_allclose(value_and_slope("abs", x, device_id), [[2, 0, 2], [-1, 0, 1]])
    assert_allclose(value_and_slope("clip", x, device_id, None, 1), [[-2, 0, 1], [1, 1, 0]])
    assert_allclose(value_and_slope("power", x, device_id, 0), [[1, 1, 1], [0, 0, 0]])
    assert_allclose(value_and_slope("power", x, device_id, 1), [x, [1, 1, 1]])
    assert_allclose(value_and_slope("power", [1, 2], device_id, -1), [[1, 0.5], [-1, -0.25]])


def test_users_can_add_functions_and_errors_name_the_problem(monkeypatch):
    monkeypatch.setitem(ptw_dict, "cube", (lambda x: x**3, lambda x: (x**3, 3 * x**2)))
    assert_allclose(value_and_slope("cube", [2.0]), [[8], [12]])
    assert is_built_in("exp") and not is_built_in("cube")
    with pytest.raises(ValueError, match="'expo'.*'exp'"):
        AnyArray([1.0]).ptw("expo")
    with pytest.raises(TypeError, match="derivative of abs needs real"):
        AnyArray([1j]).ptw_with_deriv("abs")
