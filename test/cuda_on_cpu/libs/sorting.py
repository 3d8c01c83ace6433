"""cupy.cuda.thrust: stable sorts along the last axis of contiguous data."""

import numpy as np

from .. import device
from . import routine


@routine
def sort(dtype, data, keys, shape):
    device.view(data, dtype, shape).sort(kind="stable")


@routine
def argsort(dtype, indices, data, keys, shape):
    values = device.view(data, dtype, shape)
    device.view(indices, np.intp, shape)[...] = values.argsort(kind="stable")
    values.sort(kind="stable")


@routine
def lexsort(dtype, indices, keys, k, n):
    device.view(indices, np.intp, n)[...] = np.lexsort(device.view(keys, dtype, (k, n)))


def patch_thrust(module):
    vars(module).update(sort=sort, argsort=argsort, lexsort=lexsort)
