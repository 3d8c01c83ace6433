"""What all functions that work element by element have in common, and the cast among them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...arrays.any_array import AnyArray
from ...backends.protocol import Backend, Capabilities
from ..graph import Graph, Node, Rewrite, Spec
from ..primitive import PRIMITIVES, Lowering, Primitive, Tangents
from .layout import broadcast, reshape
from .leaves import LITERAL
from .view import uniform_source

if TYPE_CHECKING:
    from ..indices import Index
    from ..llvm_text import LlvmFunction
    from ..lowering import LoopWriter


def computed_once(graph: Graph, node: Node) -> Node | None:
    """A function of repeated numbers is a repeated number. This is exact."""
    sources = [source for arg in node.args if (source := uniform_source(arg)) is not None]
    if not node.shape or len(sources) < len(node.args):
        return None
    once = graph.add(node.op, [reshape(graph, source, ()) for source in sources], node.params)
    return broadcast(graph, once, node.shape)


class Pointwise(Primitive):
    """A function of arguments that all have one shape. By default it is NumPy's of that name."""

    simplifications: Sequence[Rewrite] = (computed_once,)

    def spec(self, args: Sequence[Node], params: Any) -> Spec:
        return Spec(args[0].shape, args[-1].dtype)

    def accepts(self, node: Node) -> bool:
        dtypes = {arg.dtype for arg in node.args if arg.dtype.kind != "b"}
        return len(dtypes) <= 1 and all(arg.shape == node.shape for arg in node.args)

    def evaluate(self, args: Sequence[AnyArray], params: Any, backend: Backend) -> AnyArray:
        return AnyArray(getattr(np, self.name)(*args))

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.INLINE

    def element(self, loop: "LoopWriter", node: Node, index: "Index") -> int:
        args = tuple(loop.value(arg, index) for arg in node.args)
        return loop.body.emit(self.name, node.dtype, args)

    def reads_in_order(self, node: Node, k: int) -> bool:
        return True

    def llvm(self, f: "LlvmFunction", args: Sequence[str], dtype: np.dtype, first: np.dtype) -> str:
        """Emit it for the host. `dtype` is the result's, and `first` the first argument's."""
        raise NotImplementedError(f"{self.name} must define llvm")

    def cuda(self, args: Sequence[str], kind: str) -> str:
        """Its expression in CUDA C, where the result has the type `kind`."""
        raise NotImplementedError(f"{self.name} must define cuda")


def pointwise(name: str) -> Pointwise:
    """The primitive that an instruction names."""
    op = PRIMITIVES[name]
    assert isinstance(op, Pointwise)
    return op


def _needless_cast(graph: Graph, node: Node) -> Node | None:
    """A cast to the same dtype, or of a literal 0 or 1, needs no work. This is exact."""
    (x,), source = node.args, uniform_source(node.args[0])
    if x.dtype == node.dtype:
        return x
    if source is not None and source.op is LITERAL and source.params[0] in (0, 1):
        return broadcast(graph, graph.add(LITERAL, (), (source.params[0], node.dtype)), node.shape)
    return None


class _Cast(Pointwise):
    """Its params are the new dtype, which is a floating one."""

    linear_in, only_moves = slice(1), True
    simplifications = (_needless_cast, computed_once)

    def spec(self, args: Sequence[Node], params: np.dtype) -> Spec:
        return Spec(args[0].shape, params)

    def evaluate(self, args: Sequence[AnyArray], params: np.dtype, backend: Backend) -> AnyArray:
        return args[0].astype(params)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        return [cast(graph, cotangent, node.args[0].dtype)]

    def llvm(self, f: "LlvmFunction", args: Sequence[str], dtype: np.dtype, first: np.dtype) -> str:
        return f.cast(args[0], first, dtype)

    def cuda(self, args: Sequence[str], kind: str) -> str:
        return f"({kind}){args[0]}"


class _Copy(Pointwise):
    """Its argument again, as a node that can have a place of its own."""

    linear_in = slice(1)
    simplifications = ()

    def element(self, loop: "LoopWriter", node: Node, index: "Index") -> int:
        return loop.value(node.args[0], index)


CAST, COPY = _Cast("cast"), _Copy("copy")


def cast(graph: Graph, x: Node, dtype: np.dtype) -> Node:
    return x if x.dtype == dtype else graph.add(CAST, [x], dtype)
