import io
import logging
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from nifty_cl.__main__ import main
from nifty_cl.arrays import AnyArray
from nifty_cl.backends import cuda, devices
from nifty_cl.backends.devices import backend_for, device_available
from nifty_cl.base import config
from nifty_cl.base.log import logger


@pytest.fixture(autouse=True)
def two_simulated_devices():
    with config.override(simulated_devices=2):
        yield


@pytest.mark.parametrize(
    ("given", "index"),
    [(-1, -1), (np.int64(1), 1), ("cpu", -1), ("cuda", 0), ("cuda:1", 1), ("auto", 0), ("1", 1)],
)
def test_the_forms_of_device_id(given, index):
    assert backend_for(given).device_id == index


@pytest.mark.parametrize("given", [-2, "gpu", "cuda:", "cuda:-1", 0.0, True, None])
def test_other_forms_are_refused(given):
    with pytest.raises((TypeError, ValueError), match=f'"cuda:N".*got {given!r}'):
        backend_for(given)


def test_auto_spreads_ranks_over_devices(monkeypatch):
    monkeypatch.setattr(devices, "_rank_on_node", 3)
    assert backend_for("auto").device_id == 1


def cupy_with(count):
    return SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=count)))


def no_driver():
    raise RuntimeError("cudaErrorInsufficientDriver")


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (None, r"not installed.*nifty_cl\[cuda13\].*NIFTY_CL_SIMULATED_DEVICES"),
        (cupy_with(no_driver), "driver.*cudaErrorInsufficientDriver"),
        (cupy_with(lambda: 0), "CUDA_VISIBLE_DEVICES"),
        (cupy_with(lambda: 2), "only 2 GPUs"),
    ],
)
def test_an_absent_device_says_why(module, reason, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", module)
    monkeypatch.setattr(cuda, "probe", cuda.probe.__wrapped__)
    with config.override(simulated_devices=0):
        with pytest.raises(RuntimeError, match=reason):
            backend_for(2)
        if "only" not in reason:
            assert not device_available() and backend_for("auto").device_id == -1


def test_a_broken_cupy_does_not_break_the_import(tmp_path):
    (tmp_path / "cupy.py").write_text("raise OSError('libcudart is missing')")
    script = (
        "import sys, nifty_cl.__main__ as cli; assert 'cupy' not in sys.modules; cli.main(['info'])"
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path), "NIFTY_CL_SIMULATED_DEVICES": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    assert "libcudart is missing" in done.stdout and "simulated device 0" in done.stdout


def test_simulated_devices_announce_themselves_once(monkeypatch):
    monkeypatch.setattr(logger, "handlers", [logging.StreamHandler(text := io.StringIO())])
    with config.override(simulated_devices=40):
        assert backend_for(39) is backend_for("cuda:39")
    assert text.getvalue().count("Device 39 is simulated") == 1
    with pytest.raises(RuntimeError, match="provides only 2"):
        backend_for(39)


def test_raw_simulated_arrays_are_useless_to_host_code():
    raw = AnyArray(np.ones(3)).at(0).val
    for misuse in (np.asarray, np.exp, lambda x: np.ones(3) + x, memoryview, range):
        with pytest.raises(TypeError):
            misuse(raw)
    assert not hasattr(raw.flags, "writeable")
    with pytest.raises(TypeError, match="host array"):
        backend_for(0).call(np.add, (raw, np.array(1.0)), {})
    with pytest.raises(ValueError, match="device 1 was given an array on simulated device 0"):
        backend_for(1).call(np.exp, (raw,), {})


def test_info_lists_devices_engines_threads_and_versions(capsys):
    main(["info"])
    text = capsys.readouterr().out
    for part in ("host", "simulated device 1", "ducc0", "Threads", np.__version__):
        assert part in text
    with pytest.raises(SystemExit):
        main([])
