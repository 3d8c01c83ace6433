"""The dtypes, checks and contents of noise covariances."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..algebra.blocks import BlockDiagonalOperator
from ..algebra.diagonal import DiagonalOperator, ScalingOperator
from ..algebra.linear_combinations import ChainOperator, SumOperator
from ..algebra.linear_operator import OperatorAdapter
from ..algebra.sandwich import SandwichOperator
from ..base.dtypes import with_precision
from ..domains.multi_domain import MultiDomain
from ..fields.multi_field import arrays_of, by_key
from .inputs import host_copy


def listed_dtypes(dtype: Any, domain: Any) -> list[Any]:
    """One dtype, or None, for each array of a field on `domain`."""
    if isinstance(domain, MultiDomain):
        return by_key("sampling_dtype", dtype, domain)
    if isinstance(dtype, Mapping):
        raise TypeError(f"sampling_dtype must be one dtype for a domain without keys, got {dtype}")
    return [dtype]


def packed_dtypes(dtypes: list[Any], domain: Any) -> Any:
    """Undo `listed_dtypes`."""
    return dict(zip(domain, dtypes)) if isinstance(domain, MultiDomain) else dtypes[0]


def dtypes_like(dtype: Any, field: Any) -> Any:
    """A sampling dtype in the precision of a floating `field`, whose dtype replaces None."""
    pairs = zip(listed_dtypes(dtype, field.domain), arrays_of(field))
    found = [x.dtype if own is None else with_precision(np.dtype(own), x.dtype) for own, x in pairs]
    return packed_dtypes(found, field.domain)


def with_sampling_dtype(op: Any, dtype: Any) -> Any:
    """A diagonal covariance that draws samples of `dtype`. Others stay as they are."""
    if type(op) is ScalingOperator:
        return ScalingOperator(op.domain, op.factor, dtype)
    if type(op) is DiagonalOperator:
        return op._with(op._weights, dtype)
    if type(op) is BlockDiagonalOperator:
        return op._mapped(with_sampling_dtype, by_key("sampling_dtype", dtype, op.domain))
    return op


def _parts(op: Any) -> list[Any]:
    """The operators of which a covariance consists; in a sandwich only the cheese."""
    if isinstance(op, SandwichOperator):
        return [op.cheese]
    if isinstance(op, OperatorAdapter):
        return [op._inner]
    return list(op.blocks.values()) if isinstance(op, BlockDiagonalOperator) else []


def check_variances(name: str, op: Any) -> None:
    """Refuse a covariance, or an inverse one, with a diagonal that cannot be one."""
    if hasattr(op, "require_covariance"):
        with np.errstate(divide="ignore"):  # A variance of 0 is reported as an infinite weight.
            op.require_covariance(name)
    for part in _parts(op):
        if not (isinstance(op, BlockDiagonalOperator) and hasattr(part, "require_covariance")):
            check_variances(name, part)


def noise_arrays(op: Any) -> Iterator[np.ndarray]:
    """The factors and diagonals inside a covariance."""
    if isinstance(op, ScalingOperator):
        yield np.asarray(op.factor + 0.0)
    elif isinstance(op, DiagonalOperator):
        yield host_copy(op.diagonal.val)
    for part in op._ops if isinstance(op, ChainOperator | SumOperator) else _parts(op):
        yield from noise_arrays(part)
