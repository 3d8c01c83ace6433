import warnings

import numpy as np
import pytest

import nifty_cl as ift
from nifty_cl.arrays import AnyArray, DeviceConstant

u = pytest.importorskip("astropy.units")
LINE = ift.RGSpace(3)
DOORS = {
    "AnyArray": lambda x, q: AnyArray(q),
    "rows": lambda x, q: AnyArray([q, q])[0],
    "full": lambda x, q: AnyArray.full(3, q[0]),
    "makeField": lambda x, q: ift.makeField(LINE, q).val,
    "MultiField": lambda x, q: ift.makeField(ift.makeDomain({"a": LINE}), {"a": q})["a"].val,
    "DeviceConstant": lambda x, q: DeviceConstant(q).like(x),
    "product": lambda x, q: x * q,
    "scalar": lambda x, q: x * q[0],
    "field times scalar": lambda x, q: (ift.makeField(LINE, x) * q[0]).val,
    "in place": lambda x, q: x.__imul__(q),
    "assignment": lambda x, q: x.__setitem__(..., q) or x,
    "function": lambda x, q: np.where(x > 0, q, 0),
    "sequence": lambda x, q: np.concatenate([x, q])[3:],
}


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("unit", ["mJy", "%"])
def test_a_dropped_unit_is_named_at_the_users_line(door, unit, device_id):
    with pytest.warns(UserWarning, match=f"unit {unit} of") as caught:
        result = DOORS[door](AnyArray(np.ones(3)).at(device_id), np.full(3, 2.0) * u.Unit(unit))
    assert [warning.filename for warning in caught] == [__file__]
    assert type(result) is AnyArray and result.tolist() == [2, 2, 2]


@pytest.mark.parametrize("door", DOORS)
def test_a_pure_number_needs_no_warning(door):
    with warnings.catch_warnings(action="error"):
        assert DOORS[door](AnyArray(np.ones(3)), np.full(3, 2.0) * u.m / u.m).tolist() == [2, 2, 2]
