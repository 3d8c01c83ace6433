import functools
import io
import logging
import pickle
import sys

import numpy as np
import pytest
from array_expressions import operands, run

from nifty_cl.arrays import AnyArray, track_transfers
from nifty_cl.base import config, threads
from nifty_cl.base.log import logger

ONES = np.ones((2, 5))


class Leaky:
    recordable = False  # Operators are known by this attribute.

    def apply(self, x):
        return x.asnumpy(), sys._getframe().f_lineno


def test_silencing_progress_hides_no_copy_from_a_debug_handler(device, monkeypatch):
    x, plain, asking = AnyArray(ONES).at(device), io.StringIO(), io.StringIO()
    handlers = [logging.StreamHandler(plain), logging.StreamHandler(asking)]
    handlers[1].setLevel(logging.DEBUG)
    monkeypatch.setattr(logger, "handlers", handlers)
    logger.setLevel("WARNING")
    try:
        logger.info("progress")
        x.asnumpy()
        logging.disable(logging.DEBUG)
        x.asnumpy()
    finally:
        logging.disable(logging.NOTSET)
        logger.setLevel(logging.DEBUG)
    (line,) = asking.getvalue().splitlines()
    assert line.startswith("copy device 0 -> host: shape (2, 5)") and not plain.getvalue()


def test_a_debug_handler_alone_shows_each_copy(device, monkeypatch):
    x, console = AnyArray(ONES).at(device), io.StringIO()
    quiet = logging.StreamHandler(console)
    quiet.setLevel(logging.INFO)
    monkeypatch.setattr(logger, "handlers", [quiet])
    x.asnumpy()
    logger.addHandler(logging.StreamHandler(text := io.StringIO()))
    _, line = Leaky().apply(x)
    expected = f"copy device 0 -> host: shape (2, 5), 80 bytes, in Leaky, at {__file__}:{line}\n"
    assert (text.getvalue(), console.getvalue()) == (expected, "")


@pytest.mark.parametrize(
    "text",
    ["a.asnumpy()", "a.at(1)", "a.at(-1)", "a + h", "a * [1, 2, 3, 4]", "a[hi[:2]]", "a[[0, 1]]"]
    + [
        "a[:] = h; a",
        "a.tolist()",
        "pickle.dumps(a)",
        "np.einsum('ij,ij', a, h)",
        "v.take([0, 1])",
    ],
)
def test_fail_on_device_copy(text, two_devices):
    names = operands(0)
    refusal = pytest.raises(RuntimeError, match="fail_on_device_copy.*bytes")
    with config.override(fail_on_device_copy=True), track_transfers() as log, refusal:
        run(text, names)
    assert len(log) == 0


def test_scalars_and_exempt_copies_pass_the_guard(device):
    x = AnyArray(ONES).at(device)
    with config.override(fail_on_device_copy=True), track_transfers() as log:
        assert float((x * np.array(2.0)).sum()) == 20 and x[x > 0].shape == (10,)
        assert x.at(-1, check_fail=False).device_id == -1
    assert (len(log.syncs), len(log.copies)) == (2, 1)


def test_break_on_device_copy(device, monkeypatch):
    x, stops = AnyArray(ONES).at(device), []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(1))
    with config.override(break_on_device_copy=True):
        assert float(x.sum()) == 10 and not stops
        assert x.asnumpy().sum() == 10 and stops == [1]


def test_the_guard_against_host_arrays(device):
    on_host = AnyArray(ONES)
    x = on_host.at(device)
    with config.override(fail_on_nontrivial_anyarray_creation_on_host=True):
        for make in (lambda: AnyArray(ONES), lambda: on_host + 1, lambda: np.exp(on_host)):
            with pytest.raises(RuntimeError, match=r"host array of shape \(2, 5\)"):
                make()
        assert AnyArray([1.0]).size == 1 and (x + ONES).device_id == device


@pytest.mark.parametrize(
    ("text", "reads"),
    [("a[k]", 1), ("a[k] = 0; a", 1), ("np.nonzero(k)", 1), ("np.where(k)", 1), ("bool(s)", 1)]
    + [("np.bincount(i)", 2), ("v.repeat(i)", 2), ("v.repeat(2)", 0), ("v[i]", 0), ("a.sum()", 0)]
    + [("np.where(k, a, b)", 0), ("a[0, 0]", 0), ("a.vdot(b)", 1), ("np.allclose(a, b)", 1)],
)
def test_scalar_reads_are_counted(text, reads, device):
    names = operands(device)
    with track_transfers() as log:
        run(text, names)
    assert (len(log.syncs), len(log.copies)) == (reads, 0)


def test_the_table_groups_by_operator_and_line(two_devices):
    with track_transfers() as outer:
        x = AnyArray(ONES).at(0)
        with track_transfers() as inner:
            lines = {Leaky().apply(x)[1] for _ in range(3)}
        pickle.loads(pickle.dumps(x.at(1)))
    rows = [row.split() for row in str(inner).splitlines()]
    assert rows[1:] == [
        ["copy", "d2h", "3", "240", "Leaky", f"{__file__}:{lines.pop()}"],
        ["total", "3", "240"],
    ]
    assert [outer.count(way) for way in ("h2d", "d2h", "d2d", None)] == [2, 4, 1, 7]
    with pytest.raises(ValueError, match="direction"):
        outer.count("up")


def test_workers_are_tracked_and_guarded(device, monkeypatch):
    monkeypatch.setattr(threads, "_chosen", 3)
    arrays = [AnyArray(ONES).at(device)] * 6
    with track_transfers() as log:
        threads.parallel_map(AnyArray.asnumpy, arrays)
    assert log.nbytes("d2h") == 6 * 80
    with config.override(fail_on_device_copy=True), pytest.raises(RuntimeError, match="forbids"):
        threads.parallel_map(AnyArray.asnumpy, arrays)


def test_the_standard_library_is_never_blamed(two_devices):
    with track_transfers() as log:
        functools.singledispatch(AnyArray(ONES).at)(0)
    assert "test_gate.py" in str(log) and "functools" not in str(log)
