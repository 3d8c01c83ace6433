import pickle

import numpy as np
import pytest

from nifty_cl.base import checks, dtypes
from nifty_cl.base.containers import frozendict, memo


@pytest.mark.parametrize(("given", "real", "complex_"), ["ffF", "FfF", "ddD", "DdD"])
def test_real_and_complex_partners(given, real, complex_):
    assert (dtypes.to_real(given), dtypes.to_complex(given)) == (real, complex_)


@pytest.mark.parametrize("given", [int, None, np.float16])
def test_other_dtypes_have_no_partner(given):
    with pytest.raises(TypeError, match="dtype must be float32"):
        dtypes.to_real(given)


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda: checks.check_integer("n", 2.5), "n must be an integer, got 2.5"),
        (lambda: checks.check_integer("n", True), "n must be an integer, got True"),
        (lambda: checks.check_integer("n", np.inf), "n must be an integer, got inf"),
        (lambda: checks.check_shape("s", (2, 0)), "each entry of s must be positive, got 0"),
        (lambda: checks.check_real("x", np.nan), "x must be finite, got nan"),
        (lambda: checks.check_real("x", 0, positive=True), "x must be positive, got 0"),
        (lambda: checks.check_type("x", "a", (int, float)), "int or float, got 'a'"),
        (
            lambda: checks.check_entries("d", np.eye(2), np.eye(2) > 0, "1"),
            r"0.0 at index \(0, 1\)",
        ),
    ],
)
def test_errors_name_argument_requirement_and_value(check, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check()


def test_frozendict():
    mapping = frozendict(a=1)
    assert mapping.copy(b=2) == {"a": 1, "b": 2} and mapping == {"a": 1}
    assert hash(pickle.loads(pickle.dumps(mapping))) == hash(mapping)
    with pytest.raises(TypeError):
        mapping["a"] = 2


def test_memo_runs_once_per_object():
    class Thing:
        @memo
        def token(self):
            return object()

    first = Thing()
    assert first.token() is first.token() is not Thing().token()
