"""Further functions of single numbers, from NumPy and `scipy.special`.

They have no derivative here: `tracing` writes their slopes as formulas.
"""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...arrays.any_array import AnyArray
from ...backends.protocol import Backend, Capabilities, Raw
from ..graph import Node, Spec
from ..primitive import Context, Lowering, Routine
from .pointwise import Pointwise

if TYPE_CHECKING:
    from ..llvm_text import LlvmFunction


class _Function(Pointwise):
    """The ufunc `name` of `module`. With a `c_name`, a GPU computes it inside its kernels."""

    def __init__(self, module: str, name: str, c_name: str | None) -> None:
        super().__init__(name)
        self._module, self._c_name = module, c_name

    @property
    def _ufunc(self) -> np.ufunc:
        return getattr(importlib.import_module(self._module), self.name)

    def evaluate(self, args: Sequence[AnyArray], params: None, backend: Backend) -> AnyArray:
        return AnyArray(self._ufunc(*args)).astype(args[0].dtype, copy=False)

    def lowering(self, node: Node, capabilities: Capabilities) -> Lowering:
        fuses = capabilities.fuses_transcendentals and self._c_name is not None
        return Lowering.INLINE if fuses else Lowering.CALL

    def routine(self, params: None, inputs: Sequence[Spec], backend: Backend) -> Routine:
        ufunc = self._ufunc

        def run(raws: list[Raw], outputs: list[Raw], spare: bool, context: Context) -> None:
            with np.errstate(all="ignore"):  # It may be a branch that `where` does not choose.
                backend.call(ufunc, raws, {"out": outputs[0]})

        return run

    def llvm(self, f: "LlvmFunction", args: Sequence[str], dtype: np.dtype, first: np.dtype) -> str:
        return f.call(f"{self._c_name}{'f' * (dtype.itemsize == 4)}", dtype, args)

    def cuda(self, args: Sequence[str], kind: str) -> str:
        return f"{self._c_name}{'f' * (kind == 'float')}({', '.join(args)})"


for _name in ["arcsin", "arccos", "arcsinh", "arccosh", "arctanh", "arctan2"]:
    _Function("numpy", _name, _name.replace("arc", "a"))
for _name in ["cbrt", "copysign", "exp2", "fmod", "hypot", "log2", "rint", "trunc"]:
    _Function("numpy", _name, _name)
for _name, _c_name in {"erf": "erf", "erfc": "erfc", "gammaln": "lgamma"}.items():
    _Function("scipy.special", _name, _c_name)
_CALLED = """
    betainc betaln erfcinv erfcx erfinv exp1 expi gamma gammainc gammaincc gammainccinv gammaincinv
    gammasgn i0 i0e i1 i1e j0 j1 k0 k0e k1 k1e log_ndtr ndtri psi rgamma y0 y1
"""
for _name in _CALLED.split():
    _Function("scipy.special", _name, None)
