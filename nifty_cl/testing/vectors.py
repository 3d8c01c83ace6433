"""Fields as flat host vectors in double precision, in which the checks do their arithmetic."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..base import config, random
from ..base.dtypes import issingleprec
from ..fields.multi_field import arrays_of
from ..fields.packing import cast_like, from_host_vector, to_host_vector


def private_stream() -> random.Context:
    """A random stream that follows the user's seed without advancing it."""
    return random.Context(int(copy.deepcopy(random.current_rng()).integers(2**63)))


@contextmanager
def undisturbed() -> Iterator[None]:
    """Allow the copies that checks make, and draw from a `private_stream`."""
    guards = (
        "fail_on_device_copy",
        "break_on_device_copy",
        "fail_on_nontrivial_anyarray_creation_on_host",
    )
    with config.override(dict.fromkeys(guards, False)), private_stream():
        yield


def vector(x: Any) -> np.ndarray:
    """A copy of all values of a field."""
    values = to_host_vector(x)
    return values.astype(np.result_type(values, float), copy=False)


def field_like(model: Any, values: np.ndarray) -> Any:
    """Undo `vector`: a host field with the domain and the dtypes of `model`."""
    return cast_like(from_host_vector(model.domain, values), model)


def noise_like(model: Any) -> Any:
    """White noise on the host, with the domain and the dtypes of `model`."""
    draws = random.current_rng().normal(size=(2, model.size))
    return field_like(model, draws[0] + 1j * draws[1])


def norm(values: np.ndarray) -> float:
    """The Euclidean norm, safe from overflow and underflow."""
    sizes = np.abs(values)
    largest = float(sizes.max(initial=0))
    return largest * float(np.linalg.norm(sizes / largest)) if 0 < largest < np.inf else largest


def is_single(*fields: Any) -> bool:
    """Whether any part of the fields has single precision."""
    return any(issingleprec(values.dtype) for x in fields for values in arrays_of(x))


def epsilon(*fields: Any) -> float:
    """The relative rounding error of the least precise part of the fields."""
    return float(np.finfo(np.float32 if is_single(*fields) else np.float64).eps)


def inner(a: np.ndarray, b: np.ndarray) -> complex:
    """``⟨a, b⟩``, summed exactly, so that the order of the pixels changes no bit."""
    if not np.iscomplexobj(a) and not np.iscomplexobj(b):
        return math.fsum(a * b)
    real = math.fsum(a.real * b.real + a.imag * b.imag)
    return complex(real, math.fsum(a.real * b.imag - a.imag * b.real))


def default_tolerance(*fields: Any) -> float:
    """The relative error that rounding may cause in an identity between the fields."""
    return 1e-4 if is_single(*fields) else 1e-11


def failure(prop: str, details: str) -> AssertionError:
    """The error of a failed check, which starts with the property."""
    return AssertionError(f"{prop}: {details}")


def require_small(prop: str, claim: str, error: float, scale: float, allowed: float) -> None:
    """Fail unless `error`, the size of what contradicts `claim`, is at most `allowed`."""
    if not error <= allowed:
        raise failure(
            prop,
            f"{claim}, but they differ by {error:.3g} at a size of {scale:.3g}"
            f" (allowed: {allowed:.3g})",
        )
