"""Integers, bools and float16 give the numbers that the same values give as floats."""

import numpy as np
import pytest
from catalogue.frame import entries, random_field

import nifty_cl as ift

# Two such values wrap or overflow in a sum or a product.
DRAWS = {
    np.uint8: lambda x: 200 + 50 * (x > 0),
    np.int8: lambda x: np.where(x > 0, 127, -128),
    np.bool_: lambda x: x > -1,
    np.float16: lambda x: np.where(x > 0, 49152, 32768),
}
REAL = [e for e in entries() if e.dtype is float and not e.target_dtype and "jax" not in e.name]
ON_A_DEVICE = {entry.builder: entry for entry in REAL}


def flat(x):
    parts = x.values() if isinstance(x, ift.MultiField) else [x]
    return np.concatenate([np.zeros(0), *(part.asnumpy().ravel() for part in parts)])


def check(function, domain, rng, device_id, positive=False):
    for dtype, draw in DRAWS.items():
        if positive and dtype is np.int8:
            continue
        x = random_field(ift, domain, rng, float, draw).astype(dtype).at(device_id)
        with np.errstate(all="ignore"):
            wanted = flat(function(x.astype(np.float32 if dtype is np.float16 else float)))
            if np.isfinite(wanted).all():
                error = abs(flat(function(x)) - wanted).max(initial=0)
                assert error <= 1e-5 * abs(wanted).max(initial=0), dtype


@pytest.mark.parametrize("entry", REAL, ids=lambda entry: entry.name)
def test_entry(entry, rng):
    op, x = entry.build()
    device_id = 0 if ON_A_DEVICE[entry.builder] is entry else -1
    with ift.config.override(simulated_devices=0 if ift.device_count() else 2):
        if isinstance(op, ift.LinearOperator):
            for mode in (mode for mode in (1, 2, 4, 8) if mode & op.capability):
                check(lambda y, m=mode: op.apply(y, m), op._dom(mode), rng, device_id)
            return
        if flat(x).dtype.kind == "c":
            return
        positive = entry.position is not None
        check(op, op.domain, rng, device_id, positive)
        ones = ift.full(op.domain, np.float32(1)).at(device_id)

        def jacobian(y):
            return op(ift.Linearization.make_var(y)).jac

        check(lambda y: jacobian(y)(ones), op.domain, rng, device_id, positive)
        check(jacobian(x.at(device_id)), op.domain, rng, device_id)
