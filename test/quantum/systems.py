"""Small quantum systems for the tests."""

import numpy as np
import pytest
from scipy.special import factorial

from nifty_cl.arrays import AnyArray

SX = np.array([[0, 1], [1, 0]], complex)
SY = np.array([[0, -1j], [1j, 0]])
SZ = np.array([[1, 0], [0, -1]], complex)

precisions = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def destroy(size):
    return np.diag(np.sqrt(np.arange(1, size)), 1)


def coherent(size, alpha):
    levels = np.arange(size)
    return np.exp(-(abs(alpha) ** 2) / 2) * alpha**levels / np.sqrt(factorial(levels))


def noise(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / 2


def hermitian(rng, size):
    matrix = noise(rng, size, size)
    return (matrix + matrix.conj().T) / 2


def on(device_id, dtype, *arrays):
    return [AnyArray(np.array(array, dtype)).at(device_id) for array in arrays]
