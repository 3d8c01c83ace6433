"""Linear operators as SciPy's operators and as dense matrices, and back.

Vectors list the pixels in C order, and the keys of a MultiField in sorted order.
"""

from typing import Any

import numpy as np

from ..algebra.linear_operator import LinearOperator
from ..arrays.any_array import AnyArray
from ..base.checks import check_integer, check_type, describe
from ..base.dtypes import inexact, to_complex, to_real
from ..domains.domain import UnstructuredDomain
from ..domains.multi_domain import makeDomain
from ..fields.arithmetic import floating
from ..fields.multi_field import arrays_of
from ..fields.packing import from_host_vector, to_host_vector


def _product(op: LinearOperator, vector: Any, mode: int, dtype: Any, device_id: Any) -> np.ndarray:
    is_complex = np.iscomplexobj(vector) or np.dtype(dtype).kind == "c"
    values = np.asarray(vector, to_complex(dtype) if is_complex else to_real(dtype)).ravel()
    return to_host_vector(op.apply(from_host_vector(op._dom(mode), values).at(device_id), mode))


def to_scipy_operator(op: LinearOperator, dtype: Any = np.float64, device_id: Any = -1) -> Any:
    """Return `op` as a `scipy.sparse.linalg.LinearOperator`, which acts on flat NumPy vectors.

    `op` is applied on the device `device_id`, to input of `dtype` or of the complex dtype of the
    same precision. SciPy assumes that an operator is linear over the complex numbers; some, such as
    `Realizer`, are not.
    """
    from scipy.sparse import linalg

    check_type("op", op, LinearOperator)

    def times(vector: np.ndarray) -> np.ndarray:
        return _product(op, vector, op.TIMES, dtype, device_id)

    def adjoint(vector: np.ndarray) -> np.ndarray:
        return _product(op, vector, op.ADJOINT_TIMES, dtype, device_id)

    result_dtype = np.result_type(dtype, times(np.zeros(op.domain.size)))
    shape = op.target.size, op.domain.size
    return linalg.LinearOperator(shape, times, adjoint, dtype=result_dtype)


def to_dense(
    op: LinearOperator, dtype: Any = np.float64, device_id: Any = -1, max_entries: int = 2**24
) -> np.ndarray:
    """Return the matrix of `op`: column ``j`` is `op` applied to the ``j``-th unit vector.

    The unit vectors have `dtype` and live on `device_id`. Each column takes one call of `op`, so a
    matrix of more than `max_entries` numbers is refused.
    """
    rows, columns = check_type("op", op, LinearOperator).target.size, op.domain.size
    if rows * columns > check_integer("max_entries", max_entries, 0):
        raise ValueError(
            f"op must have at most max_entries={max_entries} entries, got {rows} × {columns};"
            " raise max_entries, or use to_scipy_operator"
        )
    units = (np.eye(1, columns, j) for j in range(columns))
    images = [_product(op, unit, op.TIMES, dtype, device_id) for unit in units]
    return np.stack(images, axis=1) if images else np.zeros((rows, 0), dtype)


class SciPyOperator(LinearOperator):
    """Applies `matrix`: a SciPy LinearOperator, a sparse matrix or a two-dimensional ndarray.

    `domain` and `target` need as many pixels as it has columns and rows, and are unstructured by
    default. Products run on the host; results return to the input's device and precision.
    """

    _capability = LinearOperator.TIMES | LinearOperator.ADJOINT_TIMES
    recordable = None

    def __init__(self, matrix: Any, domain: Any = None, target: Any = None) -> None:
        from scipy.sparse.linalg import aslinearoperator

        if len(getattr(matrix, "shape", ())) != 2:
            raise TypeError(
                f"matrix must be a SciPy LinearOperator or have two axes, got {describe(matrix)}"
            )
        if isinstance(matrix, AnyArray):
            matrix = matrix.asnumpy()
        self._matrix = aslinearoperator(matrix.copy() if hasattr(matrix, "copy") else matrix)
        rows, columns = matrix.shape
        self._domain, self._target = (
            _sized("domain", domain, columns),
            _sized("target", target, rows),
        )

    def apply(self, x: Any, mode: int) -> Any:
        self._check_input(x, mode)
        vector = to_host_vector(floating(x))
        image = (self._matrix.matvec if mode == self.TIMES else self._matrix.rmatvec)(vector)
        convert = to_complex if np.iscomplexobj(image) else to_real
        values = np.asarray(image, convert(inexact(vector.dtype)))
        return from_host_vector(self._tgt(mode), values).at(max(v.device_id for v in arrays_of(x)))


def _sized(name: str, domain: Any, size: int) -> Any:
    domain = makeDomain(UnstructuredDomain(size) if domain is None else domain)
    if domain.size != size:
        raise ValueError(f"{name} must have {size} pixels to fit the matrix, got {domain}")
    return domain
