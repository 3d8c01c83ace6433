"""Linear operators that name, pick and drop the keys of MultiFields."""

from typing import Any

from ..base.checks import check_type
from ..domains.domain_tuple import DomainTuple
from ..domains.multi_domain import MultiDomain, check_same_domain, makeDomain
from ..fields.multi_field import MultiField, zeros_like
from .linear_operator import BOTH_WAYS, LinearOperator
from .operator import is_operator


def padded(x: MultiField, domain: MultiDomain) -> MultiField:
    """Extend `x` to a larger domain with zeros."""
    if x.domain is domain:
        return x
    model = x.real
    fields = (x[key] if key in x else zeros_like(part, model) for key, part in domain.items())
    return MultiField._wrap(domain, tuple(fields))


class FieldAdapter(LinearOperator):
    """Converts between a Field and the MultiField that has it as its only key `name`.

    A `target` that is a MultiDomain makes the MultiField the output, any other the input.
    """

    _capability = BOTH_WAYS

    def __init__(self, target: Any, name: str) -> None:
        self._name, target = check_type("name", name, str), makeDomain(target)
        if isinstance(target, MultiDomain):
            self._domain, self._target = target[name], target.subset([name])
        else:
            self._domain, self._target = MultiDomain({name: target}), target

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        if isinstance(x, MultiField):
            return x.values()[0]
        return MultiField._wrap(self._tgt(mode), (x,))

    def __repr__(self) -> str:
        return f"FieldAdapter({self._name!r})"


class PartialExtractor(LinearOperator):
    """Keeps the keys of the MultiDomain `target`. The adjoint sets the others to zero."""

    _capability = BOTH_WAYS

    def __init__(self, domain: Any, target: Any) -> None:
        self._domain, self._target = MultiDomain.make(domain), MultiDomain.make(target)
        check_same_domain("target", self._target, self._domain.subset(self._target))

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        return x.extract(self._target) if mode == self.TIMES else padded(x, self._domain)


class PrependKey(LinearOperator):
    """Puts the text `pre` in front of each key of a MultiField."""

    _capability = BOTH_WAYS

    def __init__(self, domain: Any, pre: str) -> None:
        self._domain, pre = MultiDomain.make(domain), check_type("pre", pre, str)
        self._target = MultiDomain({pre + key: part for key, part in self._domain.items()})

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        return MultiField._wrap(self._tgt(mode), x.values())  # A common prefix keeps the order.


def Variable(target: Any, key: str) -> FieldAdapter:
    """Return the operator that yields the latent Field named `key`, which lives on `target`."""
    return FieldAdapter(DomainTuple.make(target), key)


def ducktape(left: Any, right: Any, name: str) -> Any:
    """Return the operator from `right` to `left` that puts a Field under key `name`, or takes it.

    One side is a MultiDomain with that key, and the other the key's domain. A side may be given as
    an operator that will be chained there, and one side may be None. If both are, the Field is a
    scalar.
    """
    if left is None and right is None:
        left = ()
    if left is not None:
        left = left.domain if is_operator(left) else makeDomain(left)
    if right is not None:
        right = right.target if is_operator(right) else makeDomain(right)

    def other_side(side: Any) -> Any:
        return side[name] if isinstance(side, MultiDomain) else MultiDomain({name: side})

    left, right = other_side(right) if left is None else left, right
    right = other_side(left) if right is None else right
    if isinstance(left, MultiDomain) == isinstance(right, MultiDomain):
        raise ValueError(f"just one of left and right must be a MultiDomain, got {left}, {right}")
    named, plain = (left, right) if isinstance(left, MultiDomain) else (right, left)
    check_same_domain(f"key {name!r}", named[name], plain)
    adapter = FieldAdapter(left, name)
    if len(named) == 1:
        return adapter
    extractor = PartialExtractor(named, named.subset([name]))
    return extractor.adjoint @ adapter if named is left else adapter @ extractor
