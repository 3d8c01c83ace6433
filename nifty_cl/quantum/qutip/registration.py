"""Tell QuTiP about `AnyDense`."""

import itertools
from collections.abc import Callable
from typing import Any

from qutip.core import data

from ...arrays import AnyArray
from . import algebra, reductions
from .dense import AnyDense, default_device
from .placement import with_placed_operands

_HOST_TYPES = (data.Dense, data.CSR, data.Dia)
# Far above QuTiP's own conversions, so that it never sends work on host data through a device.
_CONVERSION_WEIGHT = 100


_SPECIALISATIONS: dict[str, Callable[..., Any]] = {
    "add": algebra.add,
    "adjoint": AnyDense.adjoint,
    "column_stack": algebra.column_stack,
    "column_unstack": algebra.column_unstack,
    "conj": AnyDense.conj,
    "diag": AnyDense.diags,
    "expect": reductions.expect,
    "expect_super": reductions.expect_super,
    "expm": algebra.expm,
    "iadd": algebra.add,
    "identity": algebra.unplaced_identity,
    "identity_like": algebra.identity_like,
    "imul": algebra.mul,
    "inner": reductions.inner,
    "inner_op": reductions.inner_op,
    "isdiag": reductions.isdiag,
    "isequal": reductions.isequal,
    "isherm": reductions.isherm,
    "iszero": reductions.iszero,
    "kron": algebra.kron,
    "kron_transpose": algebra.kron_transpose,
    "matmul": algebra.matmul,
    "matmul_dag": algebra.matmul_dag,
    "matmul_outer": algebra.matmul,
    "mul": algebra.mul,
    "multiply": algebra.multiply,
    "neg": algebra.neg,
    "norm.frobenius": reductions.frobenius_norm,
    "norm.l2": reductions.l2_norm,
    "norm.max": reductions.max_norm,
    "norm.one": reductions.one_norm,
    "norm.trace": reductions.trace_norm,
    "ode.wrmn_error": reductions.wrmn_error,
    "one_element": algebra.one_element,
    "permute.dimensions": algebra.permute_dimensions,
    "pow": algebra.power,
    "project": algebra.project,
    "ptrace": algebra.ptrace,
    "reshape": algebra.reshape,
    "split_columns": algebra.split_columns,
    "sub": algebra.sub,
    "tidyup": algebra.tidyup,
    "trace": AnyDense.trace,
    "trace_oper_ket": reductions.trace_oper_ket,
    "transpose": AnyDense.transpose,
    "zeros": algebra.unplaced_zeros,
    "zeros_like": algebra.zeros_like,
}
_KRONECKER = {"kron", "kron_transpose"}
_KEEP_UNITS = (
    {"add", "iadd", "sub", "mul", "imul", "neg", "multiply", "pow", "expm"}
    | {"matmul", "matmul_dag", "identity_like", "zeros_like"}
    | _KRONECKER
)


def _from_host(matrix: Any) -> AnyDense:
    return AnyDense(matrix, copy=False, device_id=default_device())


def _to_host(matrix: AnyDense) -> Any:
    return data.Dense(matrix.to_array(), copy=False)


def _specialise(dispatcher: Any, name: str, function: Callable[..., Any]) -> None:
    inputs, output = len(dispatcher.inputs), (AnyDense,) * bool(dispatcher.output)
    if inputs:
        function = with_placed_operands(function, inputs, name in _KEEP_UNITS, name in _KRONECKER)
    dispatcher.add_specialisations(
        [
            (*types, *output, function)
            for types in itertools.product((AnyDense, *_HOST_TYPES), repeat=inputs)
            if AnyDense in types or not types
        ]
    )


def register() -> None:
    """Add the conversions, the name "anydense" and the specialisations."""
    data.to.add_conversions(
        [
            (AnyDense, data.Dense, _from_host, _CONVERSION_WEIGHT),
            (data.Dense, AnyDense, _to_host, _CONVERSION_WEIGHT),
        ]
    )
    data.to.register_aliases(["anydense", "AnyDense"], AnyDense)
    data.create.add_creators([(lambda value: isinstance(value, AnyArray), AnyDense, 80)])
    for path, function in _SPECIALISATIONS.items():
        module, _, name = path.rpartition(".")
        # Early releases of QuTiP 5 lack a few of the dispatchers.
        dispatcher = getattr(getattr(data, module, None) if module else data, name, None)
        if hasattr(dispatcher, "add_specialisations"):
            _specialise(dispatcher, name, function)
