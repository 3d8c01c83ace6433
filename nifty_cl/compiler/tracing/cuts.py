"""Slices and joins of nodes, which see through each other so that rows of writes stay flat."""

import itertools
from collections.abc import Sequence

from ...arrays.indexing import with_length
from ..graph import Graph, Node, Spec
from ..primitive import zeros
from ..primitives.concatenate import CONCATENATE, concatenate
from ..primitives.layout import BROADCAST, SLICE, broadcast
from ..primitives.view import uniform_source


def _as_slice(kept: range) -> slice:
    return slice(kept.start, None if kept.stop < 0 else kept.stop, kept.step)


def cut(graph: Graph, x: Node, kept: Sequence[range]) -> Node:
    """The indices `kept` of each axis."""
    shape = tuple(map(len, kept))
    if all(own == range(length) for own, length in zip(kept, x.shape)):
        return x
    if 0 in shape:
        return zeros(graph, Spec(shape, x.dtype))
    kept = [own if len(own) > 1 else range(own[0], own[0] + 1) for own in kept]
    if x.op is BROADCAST and (source := uniform_source(x)) is not None:
        return broadcast(graph, source, shape)
    if x.op is SLICE:
        return cut(graph, x.args[0], [old[_as_slice(new)] for old, new in zip(x.params, kept)])
    if x.op is CONCATENATE and (wanted := kept[axis := x.params]).step == 1:
        pieces, lengths = [], [part.shape[axis] for part in x.args]
        for part, length, start in zip(x.args, lengths, itertools.accumulate(lengths, initial=0)):
            if own := range(max(wanted.start - start, 0), min(wanted.stop - start, length)):
                pieces.append(cut(graph, part, [*kept[:axis], own, *kept[axis + 1 :]]))
        return joined(graph, pieces, axis)
    return graph.add(SLICE, [x], tuple(kept))


def cut_axis(graph: Graph, x: Node, axis: int, kept: range) -> Node:
    return cut(graph, x, [kept if k == axis else range(n) for k, n in enumerate(x.shape)])


def joined(graph: Graph, parts: Sequence[Node], axis: int) -> Node:
    """Any number of parts, of which some may be empty, along `axis`."""
    flat = [
        piece
        for part in parts
        if part.size
        for piece in (part.args if part.op is CONCATENATE and part.params == axis else [part])
    ]
    if flat:
        return concatenate(graph, flat, axis)
    shape = with_length(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    return zeros(graph, Spec(shape, parts[0].dtype))


def replaced(graph: Graph, x: Node, kept: Sequence[range], new: Node, axis: int = 0) -> Node:
    """`x` with `new` in a box, whose ranges `kept` have steps of one."""
    if axis == len(kept):
        return new
    own, whole = kept[axis], range(x.shape[axis])
    inside = replaced(graph, cut_axis(graph, x, axis, own), kept, new, axis + 1)
    if own == whole:
        return inside
    before, after = (cut_axis(graph, x, axis, r) for r in (whole[: own.start], whole[own.stop :]))
    return joined(graph, [before, inside, after], axis)
