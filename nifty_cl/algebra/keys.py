"""Linear operators that name, pick and drop the keys of MultiFields."""

from typing import Any

from ..base.checks import check_type
from ..domains.domain_tuple import DomainTuple
from ..domains.multi_domain import MultiDomain, check_same_domain, makeDomain
from ..fields.multi_field import AnyField, MultiField, zeros_like
from .linear_operator import BOTH_WAYS, LinearOperator
from .operator import Operator, is_operator
from .types import AnyDomain, DomainLike, SpacesLike


def padded(x: MultiField, domain: MultiDomain) -> MultiField:
    """Extend `x` to a larger domain with zeros."""
    if x.domain is domain:
        return x
    model = x.real
    fields = (x[key] if key in x else zeros_like(part, model) for key, part in domain.items())
    return MultiField._wrap(domain, tuple(fields))


class FieldAdapter(LinearOperator):
    """Takes the Field with a given name out of a MultiField that has only this key.

    Use it to give the unknowns of a model their names. It computes ``y = x[name]``, and the adjoint
    puts a Field back under that name.

    Parameters
    ----------
    target : domain
        The domain of the Field. A MultiDomain reverses the direction: the operator then takes a
        Field on ``target[name]``, and returns a MultiField with the one key `name`.
    name : str
        The key.

    Examples
    --------
    >>> grid = ift.RGSpace(3)
    >>> model = ift.FieldAdapter(grid, "a") * ift.FieldAdapter(grid, "b")
    >>> model.domain.keys()
    ('a', 'b')
    >>> print(model(ift.full(model.domain, {"a": 2.0, "b": 3.0})).asnumpy())
    [6. 6. 6.]
    """

    _capability = BOTH_WAYS

    def __init__(self, target: DomainLike, name: str) -> None:
        self._name, target = check_type("name", name, str), makeDomain(target)
        if isinstance(target, MultiDomain):
            self._domain, self._target = target[name], target.subset([name])
        else:
            self._domain, self._target = MultiDomain({name: target}), target

    def apply(self, x: AnyField, mode: int) -> Any:
        self._check_input(x, mode)
        if isinstance(x, MultiField):
            return x.values()[0]
        return MultiField._wrap(self._tgt(mode), (x,))

    def __repr__(self) -> str:
        return f"FieldAdapter({self._name!r})"


class PartialExtractor(LinearOperator):
    """Keeps those keys of a MultiField that the MultiDomain `target` has.

    The adjoint fills the other keys of `domain` with zeros.
    """

    _capability = BOTH_WAYS

    def __init__(self, domain: DomainLike, target: DomainLike) -> None:
        self._domain, self._target = MultiDomain.make(domain), MultiDomain.make(target)
        check_same_domain("target", self._target, self._domain.subset(self._target))

    def apply(self, x: MultiField, mode: int) -> Any:
        self._check_input(x, mode)
        return x.extract(self._target) if mode == self.TIMES else padded(x, self._domain)


class PrependKey(LinearOperator):
    """Puts the text `pre` in front of each key of a MultiField."""

    _capability = BOTH_WAYS

    def __init__(self, domain: DomainLike, pre: str) -> None:
        self._domain, pre = MultiDomain.make(domain), check_type("pre", pre, str)
        self._target = MultiDomain({pre + key: part for key, part in self._domain.items()})

    def apply(self, x: MultiField, mode: int) -> Any:
        self._check_input(x, mode)
        return MultiField._wrap(self._tgt(mode), x.values())  # A common prefix keeps the order.


def Variable(target: SpacesLike, key: str) -> FieldAdapter:
    """Return the operator that yields the latent Field named `key`, which lives on `target`."""
    return FieldAdapter(DomainTuple.make(target), key)


def ducktape(
    left: DomainLike | Operator | None, right: DomainLike | Operator | None, name: str
) -> Any:
    """Return the operator that puts a Field under the key `name`, or takes it out of that key.

    `right` is the domain of the input and `left` that of the output. One of them is a MultiDomain
    with that key, and the other is the domain of the key. Instead of a domain, you can pass the
    operator that will be chained on that side. A side that is None follows from the other. If both
    are None, the operator takes out a scalar.
    """
    if left is None and right is None:
        left = ()

    def other_side(side: AnyDomain) -> AnyDomain:
        return side[name] if isinstance(side, MultiDomain) else MultiDomain({name: side})

    if right is not None:
        source = right.target if is_operator(right) else makeDomain(right)
    if left is None:
        target = other_side(source)
    else:
        target = left.domain if is_operator(left) else makeDomain(left)
    return _between(target, other_side(target) if right is None else source, name)


def _between(left: AnyDomain, right: AnyDomain, name: str) -> LinearOperator:
    if isinstance(left, MultiDomain) == isinstance(right, MultiDomain):
        raise ValueError(f"just one of left and right must be a MultiDomain, got {left}, {right}")
    named = left if isinstance(left, MultiDomain) else MultiDomain.make(right)
    plain = right if named is left else left
    check_same_domain(f"key {name!r}", named[name], plain)
    adapter = FieldAdapter(left, name)
    if len(named) == 1:
        return adapter
    extractor = PartialExtractor(named, named.subset([name]))
    return extractor.adjoint @ adapter if named is left else adapter @ extractor
