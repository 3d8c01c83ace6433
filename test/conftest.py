import os
import re
import shutil
import sys

import numpy as np
import pytest
from hypothesis import settings

from nifty_cl.arrays import AnyArray
from nifty_cl.base import config, random

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
config.update("compile", "strict")
collect_ignore = ["cuda_on_cpu"]
_GPU_FIXTURES = {"device", "two_devices", "emulator"}
# Tests of whole runs and whole scripts, and those that start MPI.
_SLOW = re.compile(
    r"test_(docs|demos|accelerated|units|pulse_trains|children|aliases|runs_in_threads)\.py"
    r"|test_docstrings\.py"
    r"|test_runs_on_ranks|::test_ranks_"
)


def pytest_addoption(parser):
    parser.addoption("--require-cuda", action="store_true", help="fail unless CUDA kernels run")


def pytest_sessionstart(session):
    if session.config.getoption("--require-cuda"):
        try:
            x = AnyArray.full((2,), 1.0, "cuda")
            x.sum().item()
        except Exception as error:
            raise pytest.UsageError(f"--require-cuda: {error}") from error
        if not x.backend.name.startswith("cuda"):
            raise pytest.UsageError(f"--require-cuda: device 0 is {x.backend.name}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the `slow` tests, and as `cuda` those that ask for a GPU by a fixture or their file."""
    for item in items:
        if _SLOW.search(item.nodeid):
            item.add_marker("slow")
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if (
            parameters.get("_nifty_cl_device") == 0
            or _GPU_FIXTURES.intersection(item.fixturenames).difference(parameters)
            or re.search("cuda|cupy", item.nodeid.partition("::")[0])
        ):
            item.add_marker("cuda")


@pytest.fixture
def emulator():
    """The package `cuda_on_cpu`, which counts what reaches the driver, if CuPy runs on it."""
    if not any(type(finder).__module__ == "cuda_on_cpu" for finder in sys.meta_path):
        pytest.skip("needs the emulator; run make test-cuda")
    return sys.modules["cuda_on_cpu"]


@pytest.fixture
def mpiexec():
    pytest.importorskip("mpi4py")
    folders = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    return shutil.which("mpiexec", path=folders) or pytest.skip("there is no mpiexec")


@pytest.fixture(scope="session")
def incumbent():
    return pytest.importorskip("nifty.cl")


@pytest.fixture
def rng():
    return np.random.default_rng(2026)


@pytest.fixture(autouse=True)
def seeded_streams():
    with random.Context(42):
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item, call):
    """End a traceback where it enters the incumbent: its source is GPL and must stay unread."""
    entry = call.excinfo and call.excinfo.tb
    while entry and entry.tb_next:
        if entry.tb_next.tb_frame.f_globals.get("__name__", "").startswith(("nifty.", "nifty8")):
            entry.tb_next = None
        entry = entry.tb_next
