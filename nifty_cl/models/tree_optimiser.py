"""Rewrites a model so that it computes each repeated part once."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..algebra.keys import FieldAdapter
from ..algebra.linear_combinations import ChainOperator, SumOperator, identity
from ..algebra.nonlinear import Composition, Product, Quotient, Sum
from ..algebra.operator import is_operator
from ..base.checks import describe
from ..domains.multi_domain import MultiDomain
from ..energies.hamiltonian import StandardHamiltonian
from ..energies.likelihood import EnergyOperator, LikelihoodChain, LikelihoodSum
from ..operators.relabelling import PrependKey


class _Node(NamedTuple):
    """One result in a model: ``rebuild(*operators of the inputs)`` is the operator behind it."""

    rebuild: Callable[..., Any]
    inputs: tuple[int, ...]
    worth_sharing: bool
    # A value that is stored under a key would lose its metric.
    has_energy: bool


def _added(*terms: Any) -> Any:
    return sum(terms[1:], terms[0])


_COMBINATIONS: dict[type, Callable[..., Any]] = {
    Sum: lambda *terms: Sum(terms),
    SumOperator: _added,
    LikelihoodSum: lambda *terms: LikelihoodSum(terms),
    Product: lambda *factors: functools.reduce(Product, factors),
    Quotient: Quotient,
}


def _links(op: Any) -> list[Any]:
    """The operators that `op` applies in a row, in that order."""
    if type(op) in (Composition, ChainOperator):
        return [link for part in reversed(op._ops) for link in _links(part)]
    if type(op) is LikelihoodChain and not op._model.isIdentity():
        unit = identity(op._likelihood.domain)
        return [*_links(op._model), LikelihoodChain(op._likelihood, unit, op._factor, op.name)]
    return [op]


class _Graph:
    """The results within a model. Equal work on equal input is one node; inputs come first."""

    def __init__(self, source: Any, optimised: Callable[[Any], Any]) -> None:
        self.nodes: list[_Node] = []
        self._known: dict[Any, int] = {}
        self._seen: dict[int, tuple[Any, int]] = {}
        self._optimised, self.has_better_links = optimised, False
        self._source = () if source is None else (self._link(source, ()),)

    def _add(self, key: Any, rebuild: Any, inputs: Any, costly: bool, energy: bool) -> int:
        if (key, inputs) not in self._known:
            energy = energy or any(self.nodes[i].has_energy for i in inputs)
            self._known[key, inputs] = len(self.nodes)
            self.nodes.append(_Node(rebuild, inputs, costly and not energy, energy))
        return self._known[key, inputs]

    def _link(self, op: Any, inputs: tuple[int, ...]) -> int:
        renames = type(op) is FieldAdapter
        # Each operator outlives the graph, in the model or in a node, so ids stay distinct.
        key = (op.domain, op.target) if renames else id(op)
        outer = self._optimised(op) if type(op) in _COMBINATIONS else op
        self.has_better_links |= outer is not op

        def rebuild(*inner: Any) -> Any:
            return outer @ inner[0] if inner else outer

        return self._add(key, rebuild, inputs, not renames, _holds_energy(op))

    def insert(self, op: Any) -> int:
        """Add the nodes of an operator on the model's input, and return the last."""
        if id(op) not in self._seen:
            first, *rest = _links(op)
            if combine := _COMBINATIONS.get(type(first)):
                node = self._add(
                    type(first), combine, (*map(self.insert, first._ops),), True, False
                )
            else:
                node = self._link(first, self._source)
            for link in rest:
                node = self._link(link, (node,))
            self._seen[id(op)] = op, node
        return self._seen[id(op)][1]


def _holds_energy(op: Any) -> bool:
    nested = type(op) in (Composition, Sum) and any(map(_holds_energy, op._ops))
    return nested or isinstance(op, EnergyOperator)


def _stored(op: Any, key: str) -> tuple[Any, Any]:
    """The operators that put the output of `op` under a key, and that fetch it from there."""
    if isinstance(op.target, MultiDomain):
        naming = PrependKey(op.target, key)
        return naming @ op, naming.adjoint
    return op.ducktape_left(key), FieldAdapter(op.target, key)


def _staged(nodes: Sequence[_Node], shared: set[int], prefix: str) -> Any:
    """Compute the shared nodes first, each in the earliest stage that has its inputs."""
    built: list[Any] = []
    ready_after: list[int] = []
    stages: dict[int, list[Any]] = {}
    for index, node in enumerate(nodes):
        op = node.rebuild(*(built[i] for i in node.inputs))
        stage = max((ready_after[i] for i in node.inputs), default=0)
        if index in shared:
            stage += 1
            producer, op = _stored(op, f"{prefix}{index}:")
            stages.setdefault(stage, []).append(producer)
        built.append(op)
        ready_after.append(stage)
    result = built[-1]
    for stage in sorted(stages, reverse=True):
        result = result @ _added(*stages[stage])
    return result


def _optimised(op: Any, done: dict[int, tuple[Any, Any]]) -> Any:
    if id(op) in done:
        return done[id(op)][1]
    keys = op.domain.keys() if isinstance(op.domain, MultiDomain) else None
    prefixes = ("_" * count + "shared " for count in itertools.count(1))
    prefix = next(p for p in prefixes if not any(key.startswith(p) for key in keys or ()))
    source = FieldAdapter(op.domain, prefix) if keys is None else None
    graph = _Graph(source, lambda part: _optimised(part, done))
    graph.insert(op)
    uses = Counter(index for node in graph.nodes for index in node.inputs)
    shared = {index for index, n in uses.items() if n > 1 and graph.nodes[index].worth_sharing}
    result = op
    if shared or graph.has_better_links:
        result = _staged(graph.nodes, shared, prefix)
        result = result if source is None else result @ source.adjoint
    done[id(op)] = op, result
    return result


def optimise_operator(op: Any) -> Any:
    """Return an operator with the values and derivatives of `op` that repeats no work.

    Where chains, sums and products apply one operator object to the same input several times, as
    in ``f(x) * x``, the result computes that once, and so does its Jacobian. Equal operators that
    were built separately are not recognised. A likelihood stays one, and `op` does not change.
    """
    if not is_operator(op):
        raise TypeError(f"op must be an operator, got {describe(op)}")
    if type(op) is StandardHamiltonian:
        likelihood = optimise_operator(op.likelihood_energy)
        return StandardHamiltonian(likelihood, op.iteration_controller, op._prior_dtype)
    return _optimised(op, {})
