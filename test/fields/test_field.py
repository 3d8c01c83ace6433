import operator
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift

GRID = ift.makeDomain(ift.RGSpace(4))
BINARY = ["add", "sub", "mul", "truediv", "floordiv", "pow", "lt", "le", "gt", "ge", "eq", "ne"]


@pytest.mark.parametrize("name", BINARY)
def test_arithmetic_is_numpys_and_keeps_precision(name, device_id, rng):
    function = getattr(operator, name)
    a, b = rng.uniform(0.5, 2, (2, 4)).astype(np.float32)
    f, g = (ift.makeField(GRID, values).at(device_id) for values in (a, b))
    cases = [(f, g, a, b), (f, np.float64(1.5), a, 1.5), (np.float64(1.5), g, 1.5, b)]
    for left, right, *plain in cases:
        found, expected = function(left, right), function(*plain)
        assert (found.dtype, found.device_id) == (expected.dtype, device_id)
        assert_allclose(found.asnumpy(), expected, 1e-6)


SHAPES = st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=2), min_size=1, max_size=3)


@given(SHAPES, st.sets(st.integers(0, 2)), st.sampled_from(["sum", "prod", "mean", "var", "std"]))
def test_reductions_over_any_spaces(shapes, chosen, name):
    x = ift.from_random([ift.RGSpace(shape, 0.5) for shape in shapes], dtype=complex)
    spaces = tuple(i for i in chosen if i < len(shapes))
    axes = tuple(axis for i in spaces for axis in x.domain.axes[i])
    values, reference = x.asnumpy(), getattr(np, name)
    assert_allclose(getattr(x, name)(spaces).asnumpy(), reference(values, axes), atol=1e-14)
    assert_allclose(getattr(x, f"s_{name}")(), reference(values), atol=1e-14)
    assert_allclose(x.integrate(spaces).asnumpy(), values.sum(axes) * 0.5 ** len(axes))
    assert_allclose(x.vdot(x, spaces).asnumpy(), (abs(values) ** 2).sum(axes))


CALLS = {
    "weight": lambda x: x.weight(-2, 1),
    "integrate": lambda x: x.integrate(1),
    "mean": lambda x: x.mean(1),
    "var": lambda x: x.var(1),
    "s_mean": lambda x: x.s_mean(),
    "s_std": lambda x: x.s_std(),
    "s_integrate": lambda x: x.s_integrate(),
    "total_volume": lambda x: x.total_volume(),
    "s_vdot": lambda x: x.s_vdot(x.exp()),
    "norms": lambda x: [x.norm(order) for order in (1, 2, 3, np.inf)],
    "outer": lambda x: x.outer(x.sum(0)),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dtype", [float, complex])
def test_unequal_volumes_as_in_the_incumbent(incumbent, name, dtype):
    def result(lib):
        with lib.random.Context(3):
            x = lib.from_random((lib.RGSpace((2, 3), 0.7), lib.GLSpace(3)), dtype=dtype)
        found = CALLS[name](x)
        return found.asnumpy() if isinstance(found, lib.Field) else found

    assert_allclose(result(ift), result(incumbent), 1e-13)


@pytest.mark.parametrize("kind", ["normal", "uniform", "pm1"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128])
def test_a_seed_gives_the_incumbents_draws(incumbent, kind, dtype):
    def draws(lib):
        with lib.random.Context(9):
            return lib.from_random({"b": lib.RGSpace(5), "a": lib.RGSpace(2)}, kind, dtype)

    assert_array_equal(draws(ift)["b"].asnumpy(), draws(incumbent)["b"].asnumpy())


def test_single_precision_sums_accumulate_in_double(device_id):
    x = ift.makeField(GRID, np.float32([1e8, 1, -1e8, 1])).at(device_id)
    assert x.s_sum() == x.s_vdot(ift.full(GRID, np.float32(1), device_id)) == 2
    assert x.sum().dtype == np.float32


def test_a_field_never_changes(device_id):
    source = np.zeros(4)
    x = ift.makeField(GRID, source).at(device_id)
    source[0] = x.asnumpy_rw()[1] = x.val_rw()[2] = 1
    with pytest.raises(ValueError, match="read-only"):
        x.val[1:][0] = 1
    alias = x
    alias += 1
    assert not x.s_any()


def test_a_pickle_keeps_everything(device_id):
    x = ift.from_random(GRID, dtype=np.complex64, device_id=device_id)
    twin = pickle.loads(pickle.dumps(x))
    assert (twin.dtype, twin.device_id, twin.val.readonly) == (np.complex64, device_id, True)
    ift.extra.assert_equal(twin, x)


ONES = ift.full(GRID, 1.0)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: ift.makeField(GRID, np.ones(3)), r"shape \(4,\), got \(3,\)"),
        (lambda: ift.makeField(GRID, ONES), "use its .val"),
        (lambda: ift.makeField(4, np.ones(4)), "domain must be"),
        (lambda: ift.full(GRID, np.ones(4)), "val must be a number"),
        (lambda: ift.from_random(GRID, "gauss"), "random_type must be one of"),
        (lambda: ONES + np.ones(4), "makeField"),
        (lambda: ONES * ift.full(ift.RGSpace(4, 2.0), 1.0), "domain mismatch"),
        (lambda: ONES.sum(1), "indices from 0 to 0"),
        (lambda: ONES.imag, "complex field"),
        (lambda: bool(ONES), "no truth value"),
        (lambda: ift.full(ift.UnstructuredDomain(2), 1.0).integrate(), "pixel volumes"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises((TypeError, ValueError), match=message):
        action()
