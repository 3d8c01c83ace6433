import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nifty_cl.arrays import AnyArray
from nifty_cl.base import config


def test_scipy_works_on_a_device_and_still_mixes_host_arrays_with_ndarrays(device):
    pytest.importorskip("scipy", minversion="1.17")
    environment = os.environ | {
        "SCIPY_ARRAY_API": "1",
        "NIFTY_CL_SIMULATED_DEVICES": str(config.get("simulated_devices")),
    }
    command = [sys.executable, Path(__file__).with_name("scipy_on_arrays.py"), str(device)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stdout == "all agree\n", done.stderr


def test_xarray_still_indexes_by_labelled_arrays():
    xarray = pytest.importorskip("xarray")
    table = xarray.DataArray(AnyArray(np.arange(6.0).reshape(2, 3)), dims=("a", "b"))
    points = xarray.DataArray([1, 0], dims="point")
    assert table.isel(a=points, b=points).values.tolist() == [4, 0]
