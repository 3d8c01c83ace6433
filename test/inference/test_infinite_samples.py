"""Quantiles beside infinite samples."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import nifty_cl as ift


def samples_of(values, dtype=float, device_id=-1):
    fields = (ift.makeField(ift.RGSpace(1), np.array([value], dtype)) for value in values)
    return ift.SampleList([field.at(device_id) for field in fields])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ([inf, 1, 2], [1, 1.5, 2, inf, inf]),
        ([1, -inf, 2], [-inf, -inf, 1, 1.5, 2]),
        ([inf, 1, -inf], [-inf, -inf, 1, inf, inf]),
        ([inf, inf], [inf] * 5),
        ([inf], [inf] * 5),
        ([-inf, inf], [-inf, nan, nan, nan, inf]),
        ([1, nan, inf], [nan] * 5),
    ],
)
def test_an_infinity_counts_only_where_it_has_weight(values, wanted, dtype, device_id):
    found = samples_of(values, dtype, device_id).quantile([0, 0.25, 0.5, 0.75, 1])
    assert {(field.dtype, field.device_id) for field in found} == {(np.dtype(dtype), device_id)}
    assert_array_equal([field.asnumpy()[0] for field in found], wanted)


def test_a_level_that_rounding_puts_beside_its_sample():
    samples = samples_of([-inf] * 4 + list(range(18)) + [inf] * 4)
    assert [end.s_sum() for end in samples.credible_interval(level=0.68)] == [0, 17]
    row = samples.summary()["value"]
    assert (row.lower, row.median, row.upper) == (0, 8.5, 17)
    assert "8.5" in repr(samples.summary())


@pytest.mark.parametrize("unit", [1e-300, 1e308])
def test_a_summary_at_the_ends_of_the_range(unit):
    row = samples_of([-unit, unit]).summary(level=0.5)["value"]
    assert_allclose(np.array(row) / unit, [0, np.sqrt(2), 0, -0.5, 0.5], atol=1e-15)


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=9), st.floats(0, 1))
def test_finite_samples_follow_numpy(values, q):
    assert_allclose(samples_of(values).quantile(q).s_sum(), np.quantile(values, q), 1e-14, 1e-8)
