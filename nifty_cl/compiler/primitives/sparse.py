"""The product with a fixed, real sparse matrix along an axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import indexing
from ...arrays.any_array import AnyArray, wrap
from ...arrays.indexing import SparseMatrix, around, with_length
from ...backends.protocol import Backend, Capabilities, Raw
from ...base.dtypes import FLOAT64
from ..graph import Graph, Node, Rewrite, Spec, Value
from ..kernel import INDEX, Kernel, parts_for
from ..llvm_text import LlvmFunction
from ..primitive import Context, Lowering, NoRule, Primitive, Routine, Tangents, records
from .complex import floating
from .layout import each_part
from .leaves import table
from .linear import zeros_stay_zeros

_Params = tuple[SparseMatrix, int]


@dataclass(frozen=True)
class _SparseKernel(Kernel):
    """Along the middle of three axes. Its buffers: vector, starts, columns, weights and result."""

    before: int
    width: int
    after: int
    rows: int
    dtype: np.dtype
    index_dtype: np.dtype
    parts: int

    def write_llvm(self, f: LlvmFunction) -> None:
        after, dtype, running = self.after, self.dtype, f.variable("double")

        def entry(buffer: int, index: str) -> str:
            return f.cast(f.load(buffer, self.index_dtype, index), self.index_dtype, INDEX)

        with (
            f.loop(0, self.before) as outer,
            f.loop(*f.own_part(0, self.rows, self.parts)) as row,
            f.loop(0, after) as inner,
        ):
            f.do(f"store double 0.0, ptr {running}")
            with f.loop(entry(1, row), entry(1, f.affine(1, (row, 1)))) as k:
                index = f.affine(0, (outer, self.width * after), (entry(2, k), after), (inner, 1))
                factors = (
                    f.cast(f.load(b, dtype, i), dtype, FLOAT64) for b, i in ((0, index), (3, k))
                )
                f.add_to(running, f.binary("fmul", FLOAT64, *factors))
            index = f.affine(0, (outer, self.rows * after), (row, after), (inner, 1))
            f.store(4, dtype, index, f.cast(f.let(f"load double, ptr {running}"), FLOAT64, dtype))


def _with_tables(graph: Graph, node: Node) -> Node | None:
    """The kernel reads the matrix as further arguments. This is exact."""
    if node.args[1:]:
        return None
    matrix = node.params[0]
    tables = [table(graph, matrix.starts), table(graph, matrix.columns)]
    tables.append(table(graph, matrix.weights, node.dtype))
    return graph.add(SPARSE, [*node.args, *tables], node.params)


def sparse_routine(matrix: SparseMatrix, axis: int, backend: Backend) -> Routine:
    """The product as a call that writes straight into its output."""

    def run(raws: list[Raw], outputs: list[Raw], spare: bool, context: Context) -> None:
        x, out = (backend.alias(a, 0, around(a.shape, axis), a.dtype) for a in (*raws, *outputs))
        backend.sparse_product(*matrix.tables_for(wrap(x, backend)), x, out)

    return run


class _Sparse(Primitive):
    """Its params are the matrix and the axis."""

    linear_in, capturable = slice(1), True
    simplifications = (zeros_stay_zeros,)

    def spec(self, args: Sequence[Node], params: _Params) -> Spec:
        return Spec(with_length(args[0].shape, params[1], params[0].shape[0]), args[0].dtype)

    def evaluate(self, args: Sequence[AnyArray], params: _Params, backend: Backend) -> AnyArray:
        return indexing.sparse_product(args[0], *params)

    def transpose(self, graph: Graph, node: Node, cotangent: Node) -> Tangents:
        return [graph.add(self, [cotangent], (node.params[0].adjoint, node.params[1]))]

    def batched(self, params: _Params) -> tuple[_Params]:
        return ((params[0], params[1] + 1),)

    def routine(self, params: _Params, inputs: Sequence[Spec], backend: Backend) -> Routine:
        return sparse_routine(*params, backend)

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        return Lowering.KERNEL if node.args[1:] else Lowering.CALL

    def legalizations(self, capabilities: Capabilities) -> Sequence[Rewrite]:
        return () if capabilities.has_sparse_routine else (_with_tables,)

    def kernel(self, node: Node, capabilities: Capabilities) -> Kernel:
        x, _, columns, _ = node.args
        before, width, after = around(x.shape, node.params[1])
        parts = parts_for(before * columns.size * after, capabilities)
        rows = node.shape[node.params[1]]
        return _SparseKernel(before, width, after, rows, node.dtype, columns.dtype, parts)


SPARSE = _Sparse("sparse product")


@records(indexing.sparse_product)
def _record(graph: Graph, out: Spec, x: Value, matrix: SparseMatrix, axis: int) -> Value:
    weights = matrix.weights
    if weights is None or weights.dtype.kind == "c" or not weights.shape[0]:
        raise NoRule
    return each_part(lambda node: graph.add(SPARSE, [node], (matrix, axis)), floating(x))
