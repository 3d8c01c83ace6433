"""Every entry passes the checkers, on every device and in both precisions."""

import numpy as np
import pytest
from catalogue.frame import entries, in_precision, random_field

import nifty_cl as ift


@pytest.fixture(autouse=True)
def devices():
    with ift.config.override(simulated_devices=0 if ift.device_count() else 2):
        yield


@pytest.mark.parametrize("entry", entries(), ids=lambda entry: entry.name)
def test_entry(entry, rng):
    op, position = entry.build()
    common = {
        # Only the last device shows an operator that falls back to device 0.
        "_device_ids": [-1, ift.device_count() - 1],
        "no_device_copies": not entry.on_host,
        "assert_fixed_precision": True,
    }
    for precision, tolerance in [
        (np.float64, entry.double_tolerance),
        (np.float32, entry.single_tolerance),
    ]:
        x = in_precision(position, precision)
        if isinstance(op, ift.LinearOperator):
            if entry.target_dtype is not None:
                y = random_field(ift, op.target, rng, entry.target_dtype)
            else:
                y = op(x) if op.capability & op.TIMES else random_field(ift, op.target, rng)
            dtypes = x.dtype, in_precision(y, precision).dtype
            ift.check_linear_operator(
                op, *dtypes, rtol=tolerance, only_r_linear=entry.real_linear, **common
            )
        else:
            ift.check_operator(
                op,
                x,
                tolerance,
                ntries=1,
                perf_check=False,
                only_r_differentiable=not entry.holomorphic,
                metric_sampling=entry.metric_sampling,
                **common,
            )
