import numpy as np
import pytest
from hypothesis import settings

from nifty_cl.base import random

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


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
