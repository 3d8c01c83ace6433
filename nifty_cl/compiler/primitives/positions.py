"""Finding positions in a vector, and reading or adding at positions that were computed.

Positions are whole numbers in a floating dtype, and lie inside the vector.
"""

from collections.abc import Sequence

import numpy as np

from ...arrays.any_array import AnyArray, wrap
from ...backends.host import HOST
from ...backends.protocol import Backend
from ...base.dtypes import FLOAT64
from ..graph import Graph, Node, Spec
from ..primitive import Primitive, Tangents
from .linear import zeros_stay_zeros


class _Search(Primitive):
    """`numpy.searchsorted`. Its params are the side."""

    def spec(self, args: Sequence[Node], params: str) -> Spec:
        return Spec.of(args[1])

    def evaluate(self, args: Sequence[AnyArray], params: str, backend: Backend) -> AnyArray:
        found = np.searchsorted(args[0].copy(), args[1].reshape(-1), side=params)
        return found.astype(args[1].dtype).reshape(args[1].shape)

    def jvp(self, graph: Graph, node: Node, tangents: Tangents) -> Node | None:
        return None


class _Take(Primitive):
    """``vector[positions]``."""

    linear_in = slice(1)
    simplifications = (zeros_stay_zeros,)

    def spec(self, args: Sequence[Node], params: None) -> Spec:
        return Spec.of(args[1])

    def evaluate(self, args: Sequence[AnyArray], params: None, backend: Backend) -> AnyArray:
        return np.take(args[0], args[1].reshape(-1).astype(np.int64)).reshape(args[1].shape)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        return [graph.add(ADD_AT, (cotangent, node.args[1]), node.args[0].size), None]


class _AddAt(Primitive):
    """The sums of terms by position, in float64. Its params are the length of the result."""

    linear_in = slice(1)
    simplifications = (zeros_stay_zeros,)

    def spec(self, args: Sequence[Node], params: int) -> Spec:
        return Spec((params,), args[0].dtype)

    def evaluate(self, args: Sequence[AnyArray], params: int, backend: Backend) -> AnyArray:
        terms, positions = args[0].reshape(-1).astype(FLOAT64), args[1].reshape(-1).astype(np.int64)
        if backend is HOST:
            sums = wrap(np.bincount(positions.val, terms.val, params), HOST)
        else:  # CuPy's bincount would wait for the device.
            sums = wrap(backend.full((params,), 0, FLOAT64), backend)
            np.add.at(sums, positions, terms)
        return sums.astype(args[0].dtype, copy=False)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        return [graph.add(TAKE, (cotangent, node.args[1])), None]


SEARCH, TAKE, ADD_AT = _Search("searchsorted"), _Take("take"), _AddAt("add.at")
