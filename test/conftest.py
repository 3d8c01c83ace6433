import numpy as np
import pytest
from hypothesis import settings

from nifty_cl.base import config, random

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
config.update("compile", "strict")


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
