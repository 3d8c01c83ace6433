"""A traced function as a list of steps, which holds for any device and precision."""

import hashlib
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...base import config
from ..graph import POSITION, Graph, Node, Spec
from ..primitives.complex import packed, real_spec, unpacked
from ..primitives.concatenate import CONCATENATE, concatenate
from ..primitives.leaves import new_input
from .array import ArrayLike, Traced
from .basics import inexact, lift
from .hermitian import REAL_PART
from .state import Tracing

_MOST_PARTS = 16
# The checksums of their arrays stand for their params.
_WITH_TABLES = ("constant", "gather", "scatter", "sparse product", "input")


class Step(NamedTuple):
    """A primitive by name, and its arguments by the numbers of earlier steps."""

    op: str
    args: tuple[int, ...]
    params: Hashable


class Tape(NamedTuple):
    """Its first steps are the inputs. Complex inputs and outputs are packed."""

    steps: Sequence[Step]
    outputs: Sequence[int]
    #: Those of the arguments and of the results, in double precision.
    specs: Sequence[Spec]
    result_specs: Sequence[Spec]
    fits_single: bool
    #: It differs if the function has used other numbers or done other work.
    checksum: bytes


def _needed(
    graph: Graph, outputs: Iterable[Node], args: Callable[[Node], Sequence[Node]]
) -> set[Node]:
    needed = set(outputs)
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(args(node))
    return needed


def _in_small_joins(graph: Graph, parts: Sequence[Node], axis: int) -> Node:
    """A kernel cannot take any number of parts."""
    while len(parts) > _MOST_PARTS:
        starts = range(0, len(parts), _MOST_PARTS)
        parts = [concatenate(graph, parts[k : k + _MOST_PARTS], axis) for k in starts]
    return concatenate(graph, parts, axis)


def _cleaned(
    graph: Graph, inputs: Sequence[Node], outputs: Sequence[Node]
) -> tuple[Graph, list[Node]]:
    """A copy with the inputs first, and then only the work that is needed."""
    used = _needed(graph, outputs, lambda n: n.args[:1] if n.op is REAL_PART else n.args)

    def args(node: Node) -> Sequence[Node]:
        return [node.args[node.args[2] not in used]] if node.op is REAL_PART else node.args

    needed, copy, new = _needed(graph, outputs, args), Graph(), dict[Node, Node]()
    for node in (*inputs, *filter(needed.__contains__, graph.nodes)):
        own = [new[arg] for arg in args(node)]
        if node.op is CONCATENATE:
            new[node] = _in_small_joins(copy, own, node.params)
        else:
            new[node] = own[0] if node.op is REAL_PART else copy.add(node.op, own, node.params)
    return copy, [new[node] for node in outputs]


def _argument(tracing: Tracing, node: Node, spec: Spec) -> Traced:
    array = Traced(tracing, unpacked(tracing.graph, node) if spec.dtype.kind == "c" else node)
    array.is_number, array.is_ordered = False, True
    return array


def record(
    function: Callable[[Sequence[Traced]], Sequence[ArrayLike]], specs: Sequence[Spec]
) -> Tape:
    """Run `function` once, on traced arrays like `specs`."""
    tracing = Tracing(sys._getframe())
    inputs = [new_input(tracing.graph, real_spec(spec), POSITION) for spec in specs]
    on_host = config.override(
        fail_on_nontrivial_anyarray_creation_on_host=False, fail_on_device_copy=False
    )
    try:
        with on_host, np.errstate(all="ignore"):
            returned = function([_argument(tracing, *own) for own in zip(inputs, specs)])
            results = [inexact(lift(tracing, own)).value for own in returned]
    except Exception as error:
        if tracing.refused in (None, error):
            raise
    finally:
        tracing.entry = None
    if tracing.refused is not None:
        raise tracing.refused
    graph, outputs = _cleaned(tracing.graph, inputs, [packed(tracing.graph, r) for r in results])
    steps = [Step(n.op.name, tuple(arg.index for arg in n.args), n.params) for n in graph.nodes]
    numbers = [node.index for node in outputs]
    plain = [step[:2] if step.op in _WITH_TABLES else step for step in steps]
    checksum = hashlib.sha256(repr((plain, numbers, [*tracing.copies])).encode()).digest()
    return Tape(steps, numbers, specs, [*map(Spec.of, results)], tracing.fits_single, checksum)
