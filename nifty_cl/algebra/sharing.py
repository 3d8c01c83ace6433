"""Rewrites a model so that it computes each repeated part once.

The model becomes a graph in which one operator object on one input is one node. Nodes that are
needed several times are computed first and stored under keys, from which their users fetch them.
The chain rule then runs their Jacobians and adjoints once too.
"""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, cast

from ..base.origin import is_built_in
from ..base.stack import deeper_stack
from ..domains.domain_tuple import SCALAR
from ..domains.multi_domain import MultiDomain
from .keys import FieldAdapter, PartialExtractor, PrependKey
from .linear_combinations import SumOperator
from .linear_operator import LinearOperator
from .nonlinear import Product, Quotient, Sum
from .operator import Operator, is_identity

_Rewrite = Callable[[Operator], Operator]
_CALLS = (Operator.__call__, LinearOperator.__call__)


class _Node(NamedTuple):
    """One result in a model: `op` after its one input, or `op`'s combination of its inputs."""

    op: Operator
    inputs: tuple[int, ...]
    combines: bool

    def rebuilt(self, inner: Sequence[Operator]) -> Operator:
        if self.combines:
            return self.op._from_terms(inner)
        return _chained(self.op, inner[0]) if inner else self.op

    @property
    def passes_metric(self) -> bool:
        """Whether the metric of an input may become part of this node's."""
        if self.combines:
            return type(self.op) not in (Product, Quotient)
        return isinstance(self.op, LinearOperator) or getattr(self.op, "keeps_metric", False)


def _chained(outer: Operator, inner: Operator) -> Operator:
    return Operator.__matmul__(outer, inner)  # A user's own @ has had its turn.


def _is_open(op: Operator) -> bool:
    """Whether `op` is known to do nothing but apply its parts."""
    return is_built_in(type(op)) and op._is_stateless


def _moves_keys(op: Operator) -> bool:
    return type(op) in (FieldAdapter, PartialExtractor) and op._is_stateless


def _links(op: Operator) -> list[Operator]:
    """The operators that `op` applies in a row, in that order."""
    row = op._as_row() if _is_open(op) else ()
    return [link for part in row for link in _links(part)] or [op]


class _Graph:
    """The results within a model. Equal work on equal input is one node; inputs come first."""

    def __init__(self, source: Operator | None, rewrite: _Rewrite) -> None:
        self.nodes: list[_Node] = []
        self.has_rewritten_links = False
        self._rewrite = rewrite
        self._known: dict[Hashable, int] = {}
        # Holding the operators keeps their ids distinct.
        self._inserted: dict[int, tuple[Operator, list[Operator], int]] = {}
        self._source = () if source is None else (self._link(source, ()),)

    def _add(self, key: Hashable, node: _Node) -> int:
        index = self._known.setdefault((key, node.inputs, node.combines), len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
        return index

    def _link(self, op: Operator, inputs: tuple[int, ...]) -> int:
        better = op
        if _is_open(op):
            better = self._rewrite(op) if op._as_terms() else op._rewritten(self._rewrite)
        self.has_rewritten_links |= better is not op
        key = (op.domain, op.target) if _moves_keys(op) else id(op)
        return self._add(key, _Node(better, inputs, False))

    def insert(self, op: Operator) -> int:
        """Add the nodes of an operator on the model's input, and return the last."""
        if id(op) not in self._inserted:
            first, *rest = links = _links(op)
            if _is_open(first) and (terms := first._as_terms()):
                inputs = tuple([self.insert(term) for term in terms])
                # A likelihood's factor and name belong to the object, and not to its class.
                is_plain = type(first) in (Sum, SumOperator, Product, Quotient)
                index = self._add(
                    type(first) if is_plain else id(first), _Node(first, inputs, True)
                )
            else:
                index = self._link(first, self._source)
            for link in rest:
                index = self._link(link, (index,))
            self._inserted[id(op)] = op, links, index
        return self._inserted[id(op)][2]


def _shared(nodes: Sequence[_Node]) -> set[int]:
    """The nodes to store. Where one cannot be, its inputs are needed as often as it is."""
    uses = [0] * (len(nodes) - 1) + [1]
    gives_metric = [False] * (len(nodes) - 1) + [True]
    shared = set()
    for index, node in reversed([*enumerate(nodes)]):
        # A term of an energy would lose its metric under a key.
        is_term = gives_metric[index] and node.op.target is SCALAR
        is_trivial = _moves_keys(node.op) or is_identity(node.op) or not node.op.target.size
        if uses[index] > 1 and not is_term and not is_trivial:
            shared.add(index)
        for i in node.inputs:
            uses[i] += 1 if index in shared else uses[index]
            gives_metric[i] |= is_term and node.passes_metric
    return shared


def _stored(op: Operator, key: str) -> tuple[Operator, Operator]:
    """The operators that put the output of `op` under a key, and that fetch it from there."""
    if isinstance(op.target, MultiDomain):
        naming = PrependKey(op.target, key)
        return naming @ op, naming.adjoint
    fetching = FieldAdapter(op.target, key)
    return fetching.adjoint @ op, fetching


def _side_by_side(ops: Sequence[Operator]) -> Operator:
    if all(isinstance(op, LinearOperator) for op in ops):
        return SumOperator.make(cast(Sequence[LinearOperator], ops), [False] * len(ops))
    return Sum(ops) if len(ops) > 1 else ops[0]


def _staged(nodes: Sequence[_Node], shared: set[int], prefix: str) -> Operator:
    """Compute the shared nodes first, each in the earliest stage that has its inputs."""
    built: list[Operator] = []
    ready_after: list[int] = []
    stages: dict[int, list[Operator]] = {}
    for index, node in enumerate(nodes):
        op = node.rebuilt([built[i] for i in node.inputs])
        stage = max((ready_after[i] for i in node.inputs), default=0)
        if index in shared:
            stage += 1
            producer, op = _stored(op, f"{prefix}{index}:")
            stages.setdefault(stage, []).append(producer)
        built.append(op)
        ready_after.append(stage)
    result = built[-1]
    for stage in sorted(stages, reverse=True):
        result = _chained(result, _side_by_side(stages[stage]))
    return result


def _rewritten(op: Operator, rewrite: _Rewrite) -> Operator:
    if not (_is_open(op) and (op._as_row() or op._as_terms())):
        return op._rewritten(rewrite) if _is_open(op) else op
    keys = op.domain.keys() if isinstance(op.domain, MultiDomain) else None
    prefixes = ("_" * count + "shared " for count in itertools.count(1))
    prefix = next(p for p in prefixes if not any(key.startswith(p) for key in keys or ()))
    source = FieldAdapter(op.domain, prefix) if keys is None else None
    graph = _Graph(source, rewrite)
    graph.insert(op)
    shared = _shared(graph.nodes)
    # A user's own __call__ may read the Jacobian or the metric of what comes before.
    kinds = {type(node.op) for node in graph.nodes}
    is_safe = all(is_built_in(kind) or kind.__call__ in _CALLS for kind in kinds)
    if not (is_safe and (shared or graph.has_rewritten_links)):
        return op
    result = _staged(graph.nodes, shared, prefix)
    return result if source is None else _chained(result, source.adjoint)


def with_shared_parts(op: Operator) -> Operator:
    """An operator with the values, Jacobians and metrics of `op` that repeats no work.

    It is `op` itself if nothing repeats. A likelihood stays one, with the same names and data, and
    so does a linear operator. Users' operators are neither copied nor looked into.
    """
    done: dict[int, tuple[Operator, Operator]] = {}

    def rewrite(part: Operator) -> Operator:
        if id(part) not in done:
            done[id(part)] = part, _rewritten(part, rewrite)
        return done[id(part)][1]

    try:
        with deeper_stack():
            return rewrite(op)
    finally:
        done.clear()  # `rewrite` refers to itself, and that cycle must not hold the model.
