"""Turning numbers and arrays into the operands of primitives."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...arrays.any_array import AnyArray
from ...arrays.constant import DeviceConstant
from ...backends import array_methods
from ...backends.host import HOST
from ...backends.protocol import Shape
from ...base.dtypes import FLOATING, to_real
from ..graph import Graph, Node, Pair, Spec, Value
from ..kernel import KERNEL_DTYPES
from ..primitive import NoRule, Rule, records
from .complex import unpacked
from .layout import broadcast, each_part
from .leaves import LITERAL, NUMBER, STORED, Stored
from .pointwise import cast

BOOL = np.dtype(bool)


def number(graph: Graph, value: float, dtype: np.dtype, shape: Shape = ()) -> Node:
    """One number everywhere."""
    is_plain = value in (1, -1, math.inf) or (value == 0 and math.copysign(1, value) > 0)
    if dtype.kind != "f" or is_plain:
        node = graph.add(LITERAL, (), (dtype.type(value).item(), dtype))
    else:
        node = graph.add(NUMBER, (), (float(value).hex(), dtype))
    return broadcast(graph, node, shape)


def number_like(graph: Graph, value: float, x: Node) -> Node:
    return number(graph, value, x.dtype, x.shape)


def number_in(x: Node) -> float | None:
    """The number that `x` is known to hold everywhere, if there is one."""
    while x.op.only_moves and x.dtype == x.args[0].dtype:
        x = x.args[0]
    return x.op.value(x.params) if x.op is NUMBER or x.op is LITERAL else None


def constant(graph: Graph, array: AnyArray) -> Value:
    """An array that no input affects, as it is now."""
    repeated = [n > 1 and step == 0 for n, step in zip(array.shape, array.strides)]
    core = array
    if any(repeated):
        core = array[tuple(slice(1) if same else slice(None) for same in repeated)]
    if core.size == 1 and (core.backend is HOST or any(repeated)) and core.dtype in KERNEL_DTYPES:
        return converted(graph, core.item(), Spec.of(array))
    if not (core.readonly and core.flags.c_contiguous):
        core = core.copy().lock()
    if is_complex := core.dtype.kind == "c":
        core = core.reshape((*core.shape, 1)).view(to_real(core.dtype))
    held, backend = DeviceConstant(core), core.backend
    identity = backend, backend.address(held.at(backend).val)
    node = graph.add(STORED, (), Stored(identity, Spec.of(core), held))
    value = unpacked(graph, node) if is_complex else node
    return each_part(lambda part: broadcast(graph, part, array.shape), value)


def converted(graph: Graph, operand: object, spec: Spec) -> Any:
    """A Value or a Python number, cast and broadcast to `spec`."""
    shape, dtype = spec
    if dtype not in KERNEL_DTYPES or not isinstance(operand, Node | Pair | int | float | complex):
        raise NoRule
    if dtype.kind == "c":
        parts = (operand, 0) if isinstance(operand, Node) else (operand.real, operand.imag)
        return Pair(*(converted(graph, part, Spec(shape, to_real(dtype))) for part in parts))
    if isinstance(operand, bool | int | float):
        return number(graph, operand, dtype, shape)
    if not isinstance(operand, Node) or operand.dtype not in KERNEL_DTYPES:
        raise NoRule
    if operand.dtype != dtype and dtype.kind != "f":
        raise NoRule
    return broadcast(graph, cast(graph, operand, dtype), shape)


def records_ufunc(*ufuncs: np.ufunc, kinds: str = "f") -> Callable[[Rule], Rule]:
    """Register ``rule(graph, *operands)``, for operands that NumPy brings to a dtype of `kinds`."""

    def register(rule: Rule) -> Rule:
        @records(*ufuncs)
        def with_operands(graph: Graph, out: Spec, *operands: object) -> Value:
            dtypes = [Spec.of(o).dtype if isinstance(o, Node | Pair) else o for o in operands]
            dtype = np.result_type(*dtypes) if out.dtype == BOOL else out.dtype
            if dtype.kind not in kinds or dtype not in (*FLOATING, BOOL):
                raise NoRule
            return rule(graph, *(converted(graph, o, Spec(out.shape, dtype)) for o in operands))

        return rule

    return register


@records(array_methods.astype, np.copy, np.broadcast_to)
def _record_conversion(graph: Graph, out: Spec, x: Value, *_: object, **__: object) -> Value:
    return converted(graph, x, out)


@records(np.zeros_like)
def _record_zeros(graph: Graph, out: Spec, *_: object, **__: object) -> Value:
    return converted(graph, 0, out)


@records(np.ones_like)
def _record_ones(graph: Graph, out: Spec, *_: object, **__: object) -> Value:
    return converted(graph, 1, out)
