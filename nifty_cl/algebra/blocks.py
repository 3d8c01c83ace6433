"""Operators that act key by key, the zero operator, and `makeOp`."""

import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ..arrays.any_array import AnyArray
from ..backends.devices import backend_for
from ..base.checks import check_type, describe
from ..base.containers import Alias
from ..base.dtypes import NUMBER_TYPES
from ..domains.multi_domain import MultiDomain, check_same_domain, makeDomain
from ..fields.field import Field
from ..fields.multi_field import AnyField, MultiField, arrays_of, by_key, zero_field, zeros_like
from .diagonal import DiagonalOperator, ScalingOperator, may_merge
from .following import followed
from .interception import apply_of
from .linear_operator import (
    BOTH_WAYS,
    EndomorphicOperator,
    LinearOperator,
    Needs,
    root_of,
    sample_of,
)
from .table import make
from .types import AnyDomain, DeviceChoice, DomainLike, SamplingDtype


class NullOperator(LinearOperator):
    """The linear operator that maps every field on `domain` to zeros on `target`.

    The result is on the device of the input. A MultiField without keys has no device; the result
    then goes to `default_target_device_id`, or in the adjoint to `default_domain_device_id`.
    """

    _capability = BOTH_WAYS

    def __init__(
        self,
        domain: DomainLike,
        target: DomainLike,
        default_domain_device_id: DeviceChoice = -1,
        default_target_device_id: DeviceChoice = -1,
    ) -> None:
        self._domain, self._target = makeDomain(domain), makeDomain(target)
        self._devices = default_target_device_id, default_domain_device_id

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_input(x, mode)
        if arrays_of(x):
            return zeros_like(self._tgt(mode), x)
        device = self._devices[mode - 1]
        if isinstance(device, Mapping):
            return MultiField.full(self._tgt(mode), 0.0, device)
        return zero_field(self._tgt(mode), np.float64, backend_for(device))

    def _merged_chain(self, other: LinearOperator, other_first: bool) -> Any:
        if other_first:
            return NullOperator(other.domain, self._target, *self._devices[::-1])
        return NullOperator(self._domain, other.target, *self._devices[::-1])

    def _merged_sum(self, other: LinearOperator) -> Any:
        return other


class BlockDiagonalOperator(EndomorphicOperator):
    """Applies the linear operator ``operators[key]`` to each key of a MultiField.

    Keys that have no operator pass unchanged.
    """

    # The names by which existing code reads these.
    _ops = Alias("_blocks")

    def __init__(self, domain: DomainLike, operators: Mapping[str, LinearOperator]) -> None:
        self._domain = MultiDomain.make(domain)
        for key, op in check_type("operators", operators, Mapping).items():
            check_type(f"operators[{key!r}]", op, LinearOperator)
            check_same_domain(f"the input of operators[{key!r}]", op.domain, self._domain[key])
            check_same_domain(f"the output of operators[{key!r}]", op.target, self._domain[key])
        self._blocks: tuple[Any, ...] = tuple(
            operators.get(key) or ScalingOperator(part, 1.0) for key, part in self._domain.items()
        )
        capabilities = (block.capability for block in self._blocks)
        self._capability = functools.reduce(operator.and_, capabilities, self._all_ops)

    @property
    def blocks(self) -> dict[str, Any]:
        """A dict with the operator of each key."""
        return dict(zip(self._domain, self._blocks))

    def _mapped(
        self, function: Callable[..., Any], *others: Iterable[object]
    ) -> "BlockDiagonalOperator":
        blocks = map(function, self._blocks, *others)
        return BlockDiagonalOperator(self._domain, dict(zip(self._domain, blocks)))

    def _needs(self, mode: int) -> Needs:
        return [(block, mode) for block in self._blocks]

    def apply(self, x: MultiField, mode: int) -> Any:
        self._check_input(x, mode)
        fields = (apply_of(op)(field, mode) for op, field in zip(self._blocks, x.values()))
        return MultiField._wrap(self._domain, tuple(fields))

    def _flip_modes(self, trafo: int) -> Any:
        if not self._is_stateless:
            return super()._flip_modes(trafo)
        return self._mapped(lambda block: followed(block, trafo))

    def _blocks_of(self, other: LinearOperator) -> Any:
        if type(self) is not BlockDiagonalOperator or not may_merge(self, other):
            return None
        if type(other) is ScalingOperator:
            dtypes = by_key("sampling_dtype", other.sampling_dtype, self._domain)
            parts = zip(self._domain.values(), dtypes)
            return [ScalingOperator(part, other.factor, dtype) for part, dtype in parts]
        return other._blocks if type(other) is BlockDiagonalOperator else None

    def _merged_chain(self, other: LinearOperator, other_first: bool) -> Any:
        blocks = self._blocks_of(other)
        order = 1 if other_first else -1
        return blocks and self._mapped(lambda *pair: make.linear_chain(pair[::order]), blocks)

    def _merged_sum(self, other: LinearOperator) -> Any:
        blocks = self._blocks_of(other)
        return blocks and self._mapped(lambda a, b: a._summed_with(b, False), blocks)

    @property
    def sampling_dtype(self) -> Any:
        return {key: getattr(op, "sampling_dtype", None) for key, op in self.blocks.items()}

    def require_covariance(self, name: str, invertible: bool = False) -> None:
        """Raise a ValueError if a diagonal block has an entry that cannot be a variance.

        With `invertible`, zeros are refused too. The message calls the operator `name`.
        """
        for key, block in self.blocks.items():
            if hasattr(block, "require_covariance"):
                block.require_covariance(f"key {key!r} of {name}", invertible)

    def draw_sample(self, from_inverse: bool = False, device_id: DeviceChoice = -1) -> Any:
        devices = by_key("device_id", device_id, self._domain)
        samples = (sample_of(op, from_inverse, own) for op, own in zip(self._blocks, devices))
        return MultiField._wrap(self._domain, tuple(samples))

    def get_sqrt(self) -> "BlockDiagonalOperator":
        return self._mapped(root_of)


def diagonal_of(field: AnyField, domain: AnyDomain | None = None) -> Any:
    """Multiplication by a Field or a MultiField, without reading any of its values."""
    if domain is not None and field.domain is not domain:
        check_same_domain("the field", field.domain, domain)
    if isinstance(field, Field):
        return DiagonalOperator(field)
    return BlockDiagonalOperator(field.domain, {k: DiagonalOperator(f) for k, f in field.items()})


def makeOp(
    inp: AnyField | complex | None,
    dom: DomainLike | None = None,
    sampling_dtype: SamplingDtype = None,
) -> Any:
    """Return the linear operator that multiplies by a field or a number, pixel by pixel.

    Parameters
    ----------
    inp : Field, MultiField, number or None
        What to multiply by. None is returned as it is.
    dom : domain, optional
        The domain of the operator. It is needed only for a number; a field must match it.
    sampling_dtype : dtype, optional
        The dtype of the samples that the operator draws as a covariance, such as ``float`` or
        ``complex``. For a MultiField it may be a dict by key. Without it, ``draw_sample`` fails.

    Returns
    -------
    LinearOperator
        A `DiagonalOperator` for a Field, a `BlockDiagonalOperator` for a MultiField, and a
        `ScalingOperator` for a single number.

    Examples
    --------
    >>> variance = ift.makeField(ift.RGSpace(3), np.array([1.0, 2.0, 4.0]))
    >>> N = ift.makeOp(variance)
    >>> print(N.inverse(ift.full(N.domain, 1.0)).asnumpy())
    [1.   0.5  0.25]
    """
    if inp is None:
        return None
    if isinstance(inp, NUMBER_TYPES):
        if dom is None:
            raise TypeError(f"dom must be a domain when inp is the number {inp}, got None")
        return ScalingOperator(dom, inp, sampling_dtype)
    if not isinstance(inp, Field | MultiField):
        raise TypeError(f"inp must be a field or a number, got {describe(inp)}")
    if dom is not None:
        check_same_domain("inp", inp.domain, makeDomain(dom))
    if isinstance(inp, MultiField):
        dtypes = by_key("sampling_dtype", sampling_dtype, inp.domain)
        blocks = {key: makeOp(f, None, dtype) for (key, f), dtype in zip(inp.items(), dtypes)}
        return BlockDiagonalOperator(inp.domain, blocks)
    if len(inp.domain) == 0 and inp.device_id == -1 and type(inp.val) is AnyArray:
        return ScalingOperator(inp.domain, inp, sampling_dtype)
    return DiagonalOperator(inp, sampling_dtype=sampling_dtype)
