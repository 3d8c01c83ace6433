import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import nifty_cl as ift

X = np.arange(4.0)
LINE, IMAGE = ift.makeField(ift.RGSpace(4), X), ift.full(ift.RGSpace((4, 4)), 1.0)


@pytest.mark.parametrize(
    "method, args",
    [
        ("plot", [LINE]),
        ("plot", [X, LINE]),
        ("plot", [[LINE.sum(), LINE.sum()]]),
        ("imshow", [IMAGE]),
        ("pcolormesh", [IMAGE]),
        ("hist", [LINE]),
        ("scatter", [X, LINE]),
        ("errorbar", [X, LINE]),
        ("errorbar", [X, X, LINE]),
        ("fill_between", [X, LINE, LINE]),
    ],
)
def test_matplotlib_is_told_to_use_asnumpy(method, args):
    with pytest.raises(TypeError, match=r"field\.asnumpy\(\)"):
        getattr(Figure().subplots(), method)(*args)


def test_numpy_is_told_to_use_asnumpy():
    with pytest.raises(TypeError, match=r"field\.asnumpy\(\)"):
        np.asarray(LINE, float)
    for function in np.asarray, np.array, np.linalg.norm:
        with pytest.warns(UserWarning, match=r"field\.asnumpy\(\)") as caught:
            function(LINE)
        assert caught[0].filename == __file__
    assert not hasattr(LINE, "to_numpy")


def test_arrays_of_fields_keep_working():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fields = np.array([LINE, IMAGE], dtype=object)
        assert fields[0] is LINE and fields[1] is IMAGE
        assert_array_equal((np.float64(2) * np.exp(LINE)).asnumpy(), 2 * np.exp(X))
    with pytest.warns(UserWarning, match="dtype=object"):
        assert np.array([LINE, IMAGE])[1] is IMAGE and np.asarray(LINE).item() is LINE
        assert_array_equal(np.sum([LINE, LINE]).asnumpy(), 2 * X)


def test_a_scalar_field_is_a_number(device_id):
    field = ift.Field.scalar(2.25).at(device_id)
    assert float(field) == 2.25 and f"{field:.1e}" == "2.2e+00" and f"{field}" == str(field)
    for convert in float, "{:.2f}".format:
        with pytest.raises(TypeError, match=r"got shape \(1,\); use field.asnumpy"):
            convert(ift.full(ift.RGSpace(1), 2.0))
