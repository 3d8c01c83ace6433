"""Bring the operands of an operation to one device.

For ``qobj + 1`` or ``qeye_like(qobj)``, QuTiP asks for a unit or zero matrix and tells neither
device nor precision. Such a matrix is *unplaced*, and so is whatever is computed from it without a
placed operand. Like host data, it takes the device and precision of its partner.
"""

from collections.abc import Callable, Sequence
from typing import Any

from .dense import AnyDense


def _rank(matrix: AnyDense) -> tuple[int, ...]:
    """Operands follow one that is placed, by choice on a GPU and in double precision."""
    return (matrix.device_id != -1, matrix.dtype.itemsize) if matrix._placed else ()


def _beside(matrix: Any, model: AnyDense) -> AnyDense:
    if isinstance(matrix, AnyDense) and matrix._placed:
        if matrix.device_id != -1 and matrix.array.backend is not model.array.backend:
            found = " and ".join(str(m.array.backend) for m in (model, matrix))
            raise ValueError(
                f"the matrices must be on one device, got {found}; move one with"
                " Qobj(AnyDense(qobj.data, device_id=...), dims=qobj.dims)"
            )
        return matrix
    if isinstance(matrix, AnyDense) and matrix._factor is not None:
        return AnyDense._wrap(matrix._built(model.dtype, model.array.backend))
    return AnyDense(matrix, copy=False, dtype=model.dtype, device_id=model.array.backend)


def _are_unit_multiples(operands: Sequence[Any], same_size: bool) -> bool:
    units = all(isinstance(m, AnyDense) and m._is_unit_multiple for m in operands)
    return units and not (same_size and len({m.shape for m in operands}) > 1)


def with_placed_operands(
    function: Callable[..., Any], inputs: int, keeps_units: bool, multiplies_sizes: bool
) -> Callable[..., Any]:
    """Wrap a function whose first `inputs` arguments are matrices.

    If it `keeps_units`, multiples of the unit matrix give another, so their factors are enough.
    """

    def placed(*args: Any, **kwargs: Any) -> Any:
        operands, rest = args[:inputs], args[inputs:]
        if keeps_units and _are_unit_multiples(operands, not multiplies_sizes):
            factors = (AnyDense(m._factor) for m in operands)
            size = operands[0].shape[0] * (operands[1].shape[0] if multiplies_sizes else 1)
            return AnyDense._constant((size, size), function(*factors, *rest, **kwargs).trace())
        ours = [matrix for matrix in operands if isinstance(matrix, AnyDense)]
        model = max(ours, key=_rank)
        gathered = (matrix if matrix is model else _beside(matrix, model) for matrix in operands)
        result = function(*gathered, *rest, **kwargs)
        if not model._placed:
            for matrix in result if isinstance(result, list) else [result]:
                if isinstance(matrix, AnyDense):
                    matrix._placed = False
        return result

    return placed
