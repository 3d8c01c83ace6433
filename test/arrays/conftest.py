import pytest

from nifty_cl.backends.devices import device_count
from nifty_cl.base import config


@pytest.fixture
def device():
    """Device 0: a GPU where there is one, else the first of two simulated devices."""
    with config.override(simulated_devices=0 if device_count() else 2):
        yield 0


@pytest.fixture
def two_devices():
    with config.override(simulated_devices=0 if device_count() > 1 else 2):
        yield
