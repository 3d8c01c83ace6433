"""An energy taken apart into its summands."""

from collections.abc import Iterator
from typing import NamedTuple

from ..algebra.diagonal import ScalingOperator
from ..algebra.keys import PartialExtractor
from ..algebra.linear_combinations import identity
from ..algebra.nonlinear import Composition, Sum
from ..algebra.operator import Operator, is_identity
from ..base.checks import check_type
from ..domains.domain_tuple import SCALAR
from ..domains.multi_domain import MultiDomain
from ..objectives.compiled_operator import uncompiled
from .energy import FixedEnergy
from .likelihood import LikelihoodChain, LikelihoodSum


class Term(NamedTuple):
    """``factor · energy(model(x))``, where `energy` is neither a sum nor a chain."""

    energy: Operator
    model: Operator
    factor: float = 1.0
    #: How messages call it.
    label: str = ""
    #: The labels that the sums around it give to its data, from the outside in.
    path: tuple[str, ...] = ()

    @property
    def operator(self) -> Operator:
        """The term as one operator."""
        return _after(self.energy, self.model).scale(self.factor)


def _after(outer: Operator, inner: Operator) -> Operator:
    return outer if is_identity(inner) else inner if is_identity(outer) else outer @ inner


def _feeding(summand: Operator, model: Operator) -> Operator:
    """The part of `model` that gives the keys of one summand."""
    if summand.domain is model.target:
        return model
    if is_identity(model):
        return identity(summand.domain)
    if type(model) is Sum and isinstance(summand.domain, MultiDomain):
        # A NaN in the model of another summand must not reach this one's gradient.
        needed = [op for op in model._ops if any(key in summand.domain for key in op.target)]
        model = Sum(needed) if len(needed) > 1 else (needed or [model])[0]
    return PartialExtractor(model.target, summand.domain) @ model


def _split(term: Term, name: str | None) -> Iterator[tuple[str | None, Term]]:
    op, model, factor = uncompiled(term.energy), term.model, term.factor
    name = name or getattr(op, "name", None)
    if isinstance(op, FixedEnergy):
        yield from _split(term._replace(energy=op._whole), name)
    elif type(op) is LikelihoodChain:
        inner = Term(op._likelihood, _after(op._model, model), factor * op._factor, path=term.path)
        yield from _split(inner, name)
    elif type(op) is LikelihoodSum or type(op) is Sum:
        labels = op._labels() if type(op) is LikelihoodSum else map(str, range(len(op._ops)))
        for label, summand in zip(labels, op._ops):
            inner = Term(summand, _feeding(summand, model), factor, path=(*term.path, label))
            yield from _split(inner, None)
    elif type(op) is Composition:
        outer, rest = op._ops[0], Composition.make(op._ops[1:])
        if type(outer) is ScalingOperator and outer.factor.imag == 0:
            yield from _split(term._replace(energy=rest, factor=factor * outer.factor.real), name)
        else:
            yield from _split(term._replace(energy=outer, model=_after(rest, model)), name)
    else:
        yield name, term._replace(energy=op)


def split(energy: Operator) -> list[Term]:
    """The summands of an energy, in the order in which they were added."""
    if check_type("energy", energy, Operator).target is not SCALAR:
        raise ValueError(f"energy must give one number, got an operator into {energy.target}")
    terms = []
    for index, (name, term) in enumerate(_split(Term(energy, identity(energy.domain)), None)):
        title = f"term {index}" if name is None else repr(name)
        terms.append(term._replace(label=f"{title} ({type(term.energy).__name__})"))
    return terms


def terms_of(energy: Operator) -> list[tuple[str, Operator]]:
    """The summands of an energy, each with a label for messages. Evaluate them with `force`."""
    return [(term.label, term.operator) for term in split(energy)]
