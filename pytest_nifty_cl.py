"""A pytest plugin whose fixture `device_id` runs a test on every device.

Pytest loads it in every project of an environment. So it lies outside the package, and imports
that only when a test asks for the fixture.
"""

from collections.abc import Iterator
from typing import Any

import pytest


def pytest_generate_tests(metafunc: Any) -> None:
    """List the devices. A user's own parameter or fixture named `device_id` is left alone."""
    if "_nifty_cl_device" in metafunc.fixturenames:
        import nifty_cl

        devices = range(-1, max(nifty_cl.device_count(), 1))
        names = ["host", "device", *(f"device{index}" for index in devices[2:])]
        metafunc.parametrize("_nifty_cl_device", devices, ids=names)


@pytest.fixture
def device_id(_nifty_cl_device: int) -> Iterator[int]:
    """-1 for the host, then each GPU's index. Without a GPU, 0 is one of two simulated devices."""
    import nifty_cl

    simulated = nifty_cl.config.get("simulated_devices") if nifty_cl.device_count() else 2
    with nifty_cl.config.override(simulated_devices=simulated):
        yield _nifty_cl_device
