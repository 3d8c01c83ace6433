"""From a tape to its value, Jacobian and adjoint in one precision."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ...base import config
from ...base.dtypes import FLOAT64
from ..autodiff import Derivatives
from ..graph import POSITION, Entry, Graph, Node, Rewrite, Spec
from ..passes.derivatives import transpose
from ..passes.evaluation import VerbatimEvaluator
from ..primitive import PRIMITIVES, Primitive, zeros
from ..primitives.arithmetic import ADD, DIVIDE, MULTIPLY, SUBTRACT, add
from ..primitives.chain import CHAIN
from ..primitives.complex import PACK, unpacked
from ..primitives.concatenate import CONCATENATE
from ..primitives.layout import BROADCAST, RESHAPE, broadcast, reshape
from ..primitives.leaves import INPUT, LITERAL, NUMBER, STORED, new_input
from ..primitives.operands import number_in, number_like
from ..primitives.pointwise import CAST
from .basics import STEERED
from .state import LARGEST
from .tape import Tape


def _in_precision(op: Primitive, params: Any, dtype: np.dtype) -> Hashable:
    if op is CAST:
        return dtype
    if op is STORED and params.spec.dtype == FLOAT64:
        return dataclasses.replace(params, spec=params.spec._replace(dtype=dtype))
    if op in (NUMBER, LITERAL) and params[1] == FLOAT64:
        is_largest = params[0] == LARGEST.hex()
        return float(np.finfo(dtype).max).hex() if is_largest else params[0], dtype
    return params


def _as_chain(graph: Graph, node: Node) -> Node | None:
    """Products and quotients with a change become `CHAIN`, in which zero times ∞ is zero."""
    change, slope = sorted(node.args, key=lambda arg: -arg.stage)
    if node.stage <= POSITION:
        return None
    if node.op is DIVIDE:
        slope = _once(graph, DIVIDE, number_like(graph, 1, slope), slope)
    if change.op is PACK:
        pairs = zip(change.args, unpacked(graph, slope))
        return graph.add(PACK, [graph.add(CHAIN, pair) for pair in pairs])
    return graph.add(CHAIN, (change, slope))


def _once(graph: Graph, op: Primitive, a: Node, b: Node) -> Node:
    """A function of two slopes, which stays a broadcast if both are."""
    sources = [x.args[0] if x.op is BROADCAST else x for x in (a, b)]
    shape = np.broadcast_shapes(*(x.shape for x in sources))
    return broadcast(graph, graph.add(op, [broadcast(graph, x, shape) for x in sources]), a.shape)


def _merged_slopes(graph: Graph, node: Node) -> Node | None:
    """A pointwise formula of one change needs one slope. This changes the rounding."""
    first, second = node.args
    if node.stage <= POSITION:
        return None
    if node.op is CHAIN:
        if first.op is not CHAIN:
            return None
        return graph.add(CHAIN, (first.args[0], _once(graph, CHAIN, first.args[1], second)))
    (a, p), (b, q) = (x.args if x.op is CHAIN else (x, number_like(graph, 1, x)) for x in node.args)
    return graph.add(CHAIN, (a, _once(graph, node.op, p, q))) if a is b else None


def _joined_parts(graph: Graph, node: Node) -> Node | None:
    """The transpose of taking one part of a complex array packs it with zeros. This is exact."""
    if node.stage <= POSITION or node.shape[node.params :] != (2,):
        return None
    parts = (x.args[0] if x.op is RESHAPE else x for x in node.args)
    return graph.add(PACK, [reshape(graph, part, node.shape[:-1]) for part in parts])


def _sum_by_parts(graph: Graph, node: Node) -> Node | None:
    """Two packed arrays are added before they are packed. This is exact."""
    if node.stage <= POSITION or any(arg.op is not PACK for arg in node.args):
        return None
    pairs = zip(*(arg.args for arg in node.args))
    sums = (
        b if number_in(a) == 0 else a if number_in(b) == 0 else add(graph, a, b) for a, b in pairs
    )
    return graph.add(PACK, sums)


def derivatives_of(tape: Tape, dtype: np.dtype) -> Derivatives:
    """`dtype` is the real one of the precision."""
    rewrites: dict[Primitive, Sequence[Rewrite]] = {MULTIPLY: [_as_chain], DIVIDE: [_as_chain]}
    if dtype == FLOAT64:  # In float32 a product of slopes might leave the range.
        rewrites |= dict.fromkeys((CHAIN, ADD, SUBTRACT), (_merged_slopes,))
    graph = Graph(lambda op: rewrites.get(op, ()))
    nodes: list[Node] = []
    changes: list[Node | None] = []
    change: Node | None
    for name, args, params in tape.steps:
        op, own = PRIMITIVES[name], [changes[k] for k in args]
        if op is INPUT:
            spec = Spec(params[0].shape, dtype)  # type: ignore[index]
            node, change = (new_input(graph, spec, stage) for stage in (POSITION, POSITION + 1))
        elif op is STEERED:
            node, change = nodes[args[0]], own[1] if own[1:] else None
        else:
            node = graph.add(op, (nodes[k] for k in args), _in_precision(op, params, dtype))
            change = op.jvp(graph, node, own) if node.dtype.kind == "f" and any(own) else None
        nodes.append(node)
        changes.append(change)
    inputs, tangents = nodes[: len(tape.specs)], [*filter(None, changes[: len(tape.specs)])]
    values = [nodes[k] for k in tape.outputs]
    results = [changes[k] or zeros(graph, Spec.of(nodes[k])) for k in tape.outputs]
    # The adjoint keeps the Jacobian's slopes, so that both read the same arrays.
    rewrites |= {CHAIN: (), SUBTRACT: (), ADD: [_sum_by_parts], CONCATENATE: [_joined_parts]}
    cotangents = [new_input(graph, Spec.of(node), POSITION + 2) for node in values]
    with config.override(fail_on_nontrivial_anyarray_creation_on_host=False):  # For its tables.
        gradients = transpose(graph, tangents, [*zip(results, cotangents)])
    entries = Entry(inputs, values), Entry(tangents, results), Entry(cotangents, gradients)
    return Derivatives(graph, entries, VerbatimEvaluator)
