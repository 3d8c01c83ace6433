"""Chains and sums of linear operators. Both stay flat, so their length is not limited."""

import functools
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, cast

from ..base.containers import Alias
from ..domains.multi_domain import check_same_domain, domain_union
from ..fields.arithmetic import floating
from ..fields.field import Field
from ..fields.multi_field import AnyField, MultiField
from .diagonal import ScalingOperator
from .following import followed
from .gains import levelled
from .linear_operator import (
    BOTH_WAYS,
    FROM_DOMAIN,
    LinearOperator,
    Needs,
    applied,
    flipped_capability,
    reverses_order,
    sample_of,
)
from .operator import Operator
from .types import AnyDomain, DeviceChoice, DomainLike


def tree_repr(name: str, parts: Iterable[Any]) -> str:
    """The repr of an operator that consists of others."""
    return f"{name}:\n" + textwrap.indent("\n".join(map(repr, parts)), "  ")


def _added(left: Field, right: Field) -> Field:
    return (left if right.dtype.char in "fdFD" else floating(left)) + right


def united(terms: Iterable[Any]) -> Any:
    """Add fields from left to right. MultiFields may have different keys."""
    remaining = iter(terms)
    result = next(remaining)
    if isinstance(result, Field):
        return functools.reduce(_added, remaining, result)
    fields = result.to_dict()
    for term in remaining:
        for key, field in term.items():
            fields[key] = _added(fields[key], field) if key in fields else field
    return MultiField.from_dict(fields)


class ChainOperator(LinearOperator):
    """A product of linear operators, of which the last acts first. Build it with ``@``."""

    def __init__(self, ops: Sequence[LinearOperator], capability: int) -> None:
        self._ops, self._capability = tuple(ops), capability
        self._domain, self._target = ops[-1].domain, ops[0].target
        self._links: Sequence[LinearOperator] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_links": None}

    @staticmethod
    def make(ops: Sequence[LinearOperator]) -> Any:
        """Return the product of the operators `ops`, with neighbours merged where possible."""
        links: list[LinearOperator] = []
        capability = LinearOperator._all_ops
        for op in ops:
            if links and links[-1].domain is not op.target:
                check_same_domain("the target of the right operator", op.target, links[-1].domain)
            first, *rest = op._ops if type(op) is ChainOperator else (op,)
            while links and (
                merged := links[-1]._merged_chain(first, True)
                or first._merged_chain(links[-1], False)
            ):
                links.pop()
                first = merged
            links += [first, *rest]
            capability &= op.capability
        return links[0] if len(links) == 1 else ChainOperator(links, capability)

    def _flip_modes(self, trafo: int) -> "ChainOperator":
        ops = self._ops[::-1] if reverses_order(trafo) else self._ops
        capability = flipped_capability(self._capability, trafo)
        return ChainOperator([followed(op, trafo) for op in ops], capability)

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_mode(mode)
        if self._links is None:
            self._links = levelled(self._ops)
        for op in reversed(self._links) if mode & FROM_DOMAIN else self._links:
            x = applied(op, x, mode)
        return x

    def _needs(self, mode: int) -> Needs:
        return [(op, mode) for op in self._ops]

    def _as_row(self) -> Sequence[Operator]:
        return self._ops[::-1]

    def __repr__(self) -> str:
        return tree_repr("ChainOperator", self._ops)


class SumOperator(LinearOperator):
    """A sum of linear operators, on the union of their domains. Build it with ``+`` and ``-``."""

    # The names by which existing code reads these.
    _neg = Alias("_signs")

    def __init__(
        self, ops: Sequence[LinearOperator], domain: AnyDomain, target: AnyDomain, capability: int
    ) -> None:
        self._ops, self._capability = tuple(ops), capability
        self._domain, self._target = domain, target

    @staticmethod
    def make(ops: Sequence[LinearOperator], neg: Sequence[bool]) -> Any:
        """Return the sum of the operators `ops`, with a minus sign where ``neg[i]`` is true."""
        domain = domain_union(op.domain for op in ops)
        target = domain_union(op.target for op in ops)
        terms: list[LinearOperator] = []
        capability = BOTH_WAYS
        for op, negative in zip(ops, neg, strict=True):
            capability &= op.capability
            if negative:
                op = -followed(op)
            if type(op) is SumOperator:
                terms += op._ops
            elif not _absorbed(op, terms):
                terms.append(op)
        return terms[0] if len(terms) == 1 else SumOperator(terms, domain, target, capability)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_neg" in state:  # Its signs would be lost.
            raise TypeError("a SumOperator that NIFTy pickled cannot be loaded; build it anew")
        vars(self).update(state)

    @property
    def _signs(self) -> list[bool]:
        return [False] * len(self._ops)  # A term holds its own sign.

    @property
    def terms(self) -> tuple[LinearOperator, ...]:
        """The operators that are added, in the order in which they draw samples."""
        return tuple(_in_drawing_order(self._ops))

    def scale(self, factor: complex) -> Any:
        if factor.imag == 0 and factor.real > 0 and self._domain is self._target:
            # Term by term, a sum of covariances can still draw samples.
            terms = [followed(op).scale(factor) for op in self._ops]
            return SumOperator(terms, self._domain, self._target, self._capability)
        return super().scale(factor)

    def _flip_modes(self, trafo: int) -> Any:
        if trafo != self.ADJOINT_BIT:
            return super()._flip_modes(trafo)
        capability = flipped_capability(self._capability, trafo)
        return SumOperator(
            [followed(op, trafo) for op in self._ops], self._target, self._domain, capability
        )

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_input(x, mode)
        return united(applied(op, x.extract(op._dom(mode)), mode) for op in self._ops)

    def _needs(self, mode: int) -> Needs:
        return [(op, mode) for op in self._ops if mode & BOTH_WAYS]  # No sum has an inverse.

    def draw_sample(self, from_inverse: bool = False, device_id: DeviceChoice = -1) -> Any:
        """Draw a Gaussian field whose covariance is the sum, by adding a sample of each term."""
        if from_inverse:
            raise NotImplementedError(
                "a sum cannot draw samples from its inverse; use a SamplingEnabler"
            )
        return united(sample_of(op, False, device_id) for op in self.terms)

    def _as_terms(self) -> Sequence[Operator]:
        # A sum of covariances must stay one, to draw samples.
        return () if all(hasattr(op, "draw_sample") for op in self._ops) else self._ops

    def _from_terms(self, terms: Sequence[Operator]) -> Operator:
        return SumOperator.make(cast(Sequence[LinearOperator], terms), [False] * len(terms))

    def __repr__(self) -> str:
        return tree_repr("SumOperator", self._ops)


def _in_drawing_order(terms: Sequence[LinearOperator]) -> list[LinearOperator]:
    """Terms on one domain together, plain numbers last: seeds then give the samples of nifty.cl."""
    groups: dict[Any, list[LinearOperator]] = {}
    for op in terms:
        groups.setdefault(op.domain, []).append(op)
    return [
        op
        for group in groups.values()
        for op in sorted(group, key=lambda op: type(op) is ScalingOperator)
    ]


def _absorbed(op: LinearOperator, terms: list[LinearOperator]) -> bool:
    """Merge `op` into one of `terms` if they allow it."""
    if type(op)._merged_sum is LinearOperator._merged_sum:
        return False
    for i, term in enumerate(terms):
        alike = term.domain is op.domain and term.target is op.target
        if alike and (merged := term._merged_sum(op) or op._merged_sum(term)):
            if type(term) is ScalingOperator:  # A number has no place of its own in the order.
                del terms[i]
                terms.append(merged)
            else:
                terms[i] = merged
            return True
    return False


def identity(domain: DomainLike) -> ScalingOperator:
    """The operator that returns its input."""
    return ScalingOperator(domain, 1.0)
