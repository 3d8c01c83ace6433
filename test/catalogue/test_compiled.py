"""Every entry goes through the compiler, and the manual's table says how.

After a change, rewrite the table with ``python test/catalogue/test_compiled.py``.
"""

import functools
import sys
from pathlib import Path

import numpy as np
import pytest

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))

from catalogue.frame import entries, in_precision, random_field

import nifty_cl as ift

TABLE = Path(__file__).parents[2] / "docs" / "operator_table.csv"
BY_NAME = {entry.name: entry for entry in entries()}


def compiled_and_plain(op, x):
    """Pairs of results. The program is made at `x` and run somewhere else."""
    rng, compiled = np.random.default_rng(1), ift.compile(op)
    report = compiled.report(x)
    x = x * (1 - 1e-3)
    if isinstance(op, ift.LinearOperator):
        pairs = [(compiled(x), y := op(x))]
        if op.capability & op.ADJOINT_TIMES:
            pairs.append((compiled.adjoint(y), op.adjoint(y)))
        return report, pairs
    found, wanted = (o(ift.Linearization.make_var(x, True)) for o in (compiled, op))
    v = random_field(ift, op.domain, rng, x.dtype).astype(x.dtype).at(x.device_id)
    pairs = [(found.val, wanted.val), (found.jac(v), wanted.jac(v))]
    pairs.append((found.jac.adjoint(wanted.val), wanted.jac.adjoint(wanted.val)))
    return report, pairs + ([] if wanted.metric is None else [(found.metric(v), wanted.metric(v))])


@functools.cache
def is_fused(name, precision=np.float64, device_id=-1):
    op, x = BY_NAME[name].build()
    if not getattr(op, "capability", 1) & 1:
        op, x = op.adjoint, random_field(ift, op.target, np.random.default_rng(2))
    with ift.config.override(compile_min_size=0):
        report, pairs = compiled_and_plain(op, in_precision(x, precision).at(device_id))
    assert report.startswith("Compiled"), report
    for found, wanted in pairs:
        assert (found.dtype, found.device_id) == (wanted.dtype, wanted.device_id)
        assert (found - wanted).norm() <= np.finfo(precision).eps ** 0.6 * max(wanted.norm(), 1)
    return "as it is" not in report


@pytest.mark.parametrize("name", BY_NAME)
def test_entry(name):
    opaque = {"CountingOperator", "FunctionOperator", "InversionEnabler", "WienerFilterCurvature"}
    assert is_fused(name) or BY_NAME[name].on_host or opaque & {*BY_NAME[name].covers}


@pytest.mark.cuda
@pytest.mark.parametrize("name", {e.builder: e.name for e in entries()}.values())
def test_one_entry_of_each_builder_on_a_device_in_single_precision(name):
    with ift.config.override(simulated_devices=0 if ift.device_count() else 2):
        assert is_fused(name, np.float32, 0) == is_fused(name)


def table():
    def summary(flags, always, never, mixed):
        return always if all(flags) else mixed if any(flags) else never

    rows = ["Operator,Device,Precision,Compiler"]
    for public in sorted({name for entry in entries() for name in entry.covers}, key=str.lower):
        own = [entry for entry in entries() if public in entry.covers]
        native = [not entry.on_host for entry in own]
        device = summary(native, "any", "through the host", "partly through the host")
        if public.startswith("Jax"):
            device = "any that JAX has; else through the host"
        fused = summary([is_fused(e.name) for e in own], "recorded", "called", "partly recorded")
        rows.append(f"``{public}``,{device},single and double,{fused}")
    return "\n".join(rows) + "\n"


def test_the_table_is_current():
    assert TABLE.read_text() == table()


if __name__ == "__main__":
    TABLE.write_text(table())
