import os
import subprocess
import sys

USERS_TESTS = """
import sys
import pytest

def test_nothing_was_imported_at_the_start(request):
    assert not request.config.imported_early

def test_on_every_device(device_id):
    import nifty_cl as ift
    assert ift.full(ift.RGSpace(3), 1.0, device_id).device_id == device_id

@pytest.mark.parametrize("device_id", ["mine"])
def test_own_parameter(device_id):
    assert device_id == "mine"
"""
CONFTEST = """
import sys

def pytest_sessionstart(session):
    session.config.imported_early = {"nifty_cl", "numpy"} & set(sys.modules)
"""


def test_a_users_project_gets_the_fixture(tmp_path):
    (tmp_path / "test_user.py").write_text(USERS_TESTS)
    (tmp_path / "conftest.py").write_text(CONFTEST)
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "NIFTY_CL_SIMULATED_DEVICES": "2"}
    command = [sys.executable, "-m", "pytest", "-v", "-p", "pytest_nifty_cl"]
    run = subprocess.run(
        command, cwd=tmp_path, env=os.environ | alone, capture_output=True, text=True
    )
    assert "5 passed" in run.stdout, run.stdout + run.stderr
    assert all(f"[{name}] PASSED" in run.stdout for name in ("host", "device", "device1"))
