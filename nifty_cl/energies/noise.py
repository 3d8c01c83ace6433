"""The dtypes, checks, roots and contents of noise covariances."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..algebra.blocks import BlockDiagonalOperator
from ..algebra.diagonal import DiagonalOperator, ScalingOperator
from ..algebra.following import Rederived, RederivedMap, followed
from ..algebra.linear_combinations import ChainOperator, SumOperator
from ..algebra.linear_operator import BOTH_WAYS, LinearOperator, OperatorAdapter, root_of
from ..algebra.linearization import Linearization
from ..algebra.sandwich import SandwichOperator
from ..arrays.any_array import AnyArray
from ..arrays.magnitudes import rounded, widened
from ..arrays.primitives import total
from ..base.dtypes import with_precision
from ..base.log import logger
from ..domains.multi_domain import MultiDomain
from ..fields.multi_field import arrays_of, by_key, from_arrays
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
    if not op._is_stateless:
        return op
    if type(op) is ScalingOperator:
        return ScalingOperator(op.domain, op.factor, dtype)
    if type(op) is DiagonalOperator:
        return op._with(op._weights, dtype, op._steps)
    if type(op) is BlockDiagonalOperator:
        return op._mapped(with_sampling_dtype, by_key("sampling_dtype", dtype, op.domain))
    if type(op) is SandwichOperator and op.sampling_dtype is None and _is_real_diagonal(op.bun):
        return SandwichOperator(op.bun, with_sampling_dtype(op.cheese, dtype))
    return op


def _is_real_diagonal(op: Any) -> bool:
    if type(op) is DiagonalOperator:
        return op._weights.dtype.kind != "c"
    return type(op) is ScalingOperator and not isinstance(op.factor, complex)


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
    for block in _parts(op) if isinstance(op, BlockDiagonalOperator) else [op]:
        values = block.diagonal.val if type(block) is DiagonalOperator else None
        if type(values) is AnyArray and values.size and not values.any():
            logger.warning(
                f"{name} is zero for a whole data set, which will have no effect. If the variances"
                f" are too large for {values.dtype}, pass SandwichOperator.make(makeOp(1 / sigma))."
            )
    for part in _parts(op):
        if not (isinstance(op, BlockDiagonalOperator) and hasattr(part, "require_covariance")):
            check_variances(name, part)


def as_sandwich(op: Any) -> Any:
    """The inverse of a sandwich as a sandwich. Other operators stay as they are."""
    inverted = type(op) is OperatorAdapter and op._flips == op.INVERSE_BIT
    if inverted and type(op._inner) is SandwichOperator and op.capability & BOTH_WAYS == BOTH_WAYS:
        bun = followed(op._inner.bun, op.ADJOINT_BIT | op.INVERSE_BIT)
        return SandwichOperator(bun, followed(op._inner.cheese, op.INVERSE_BIT))
    return op


def may_change(op: Any) -> bool:
    """Whether the root of a covariance comes from code that may hold state."""
    return not op._is_stateless or any(map(may_change, _parts(op)))


class CurrentRoot(Rederived):
    """The root that a covariance has when it is applied."""

    def __init__(self, covariance: LinearOperator) -> None:
        super().__init__(root_of, covariance)

    def __call__(self, x: Any) -> Any:
        if isinstance(x, Linearization):  # Its Jacobian is applied often, and a root may be costly.
            return RederivedMap(root_of, self._source, self)(x)
        return super().__call__(x)


def whitened_without_root(weight: Any, misfit: Any) -> Any:
    """``√(r̄ · N⁻¹r)`` with the phase of ``r``, and all scaled to the length ``√(rᴴ N⁻¹ r)``.

    That is the residual in standard deviations if ``N`` is diagonal, and has its χ² in any case.
    """
    misfits = [*map(widened, arrays_of(misfit))]
    shares = [(r.conjugate() * w).real for r, w in zip(misfits, arrays_of(weight(misfit)))]
    chi_square = sum(total(share).item() for share in shares)
    length = sum(total(abs(share)).item() for share in shares)
    ratio = max(chi_square, 0) / length if length else 1.0
    phases = (r / np.where(r == 0, 1, abs(r)) for r in misfits)
    arrays = (phase * np.sqrt(abs(share) * ratio) for phase, share in zip(phases, shares))
    dtypes = (values.dtype for values in arrays_of(misfit))
    return from_arrays(misfit.domain, map(rounded, arrays, dtypes))


def noise_arrays(op: Any) -> Iterator[np.ndarray]:
    """The factors and diagonals inside a covariance."""
    if isinstance(op, ScalingOperator):
        yield np.asarray(op.factor + 0.0)
    elif isinstance(op, DiagonalOperator):
        yield host_copy(op.diagonal.val)
    for part in op._ops if isinstance(op, ChainOperator | SumOperator) else _parts(op):
        yield from noise_arrays(part)
