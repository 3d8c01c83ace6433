"""The names that mean something else in NIFTy 8, or that only it has."""

import functools
import inspect
from typing import Any

import numpy as np

from .. import inference
from ..algebra.types import SpacesLike
from ..operators import Nufft
from . import spectra

__all__ = ["FinuFFT", "_log_vol", "optimize_kl"]

FinuFFT = Nufft


def _log_vol(power_space: SpacesLike) -> np.ndarray:
    """As in `spectra`, but an ndarray."""
    return spectra._log_vol(power_space).asnumpy()


_SIGNATURE = inspect.signature(inference.optimize_kl)
_PARAMETERS = [
    parameter.replace(
        kind=parameter.POSITIONAL_OR_KEYWORD,
        default="last" if name == "save_strategy" else parameter.default,
    )
    for name, parameter in _SIGNATURE.parameters.items()
]
_POSITIONAL = _SIGNATURE.replace(parameters=_PARAMETERS)


# NIFTy 8 takes each argument by position too, and names its results "last".
@functools.wraps(inference.optimize_kl, assigned=("__doc__",))
def optimize_kl(*args: object, **kwargs: object) -> Any:
    given = _POSITIONAL.bind(*args, **kwargs).arguments
    return inference.optimize_kl(**{"save_strategy": "last", **given})


vars(optimize_kl)["__signature__"] = _POSITIONAL
