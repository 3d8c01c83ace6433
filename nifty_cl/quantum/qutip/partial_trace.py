"""The partial trace of a Qobj, where QuTiP's own would download a ket."""

from collections.abc import Sequence

import numpy as np
from qutip import Qobj
from qutip.core import data

from ...base.checks import describe
from .dense import AnyDense


def ptrace(qobj: Qobj, sel: int | Sequence[int]) -> Qobj:
    """Like ``qobj.ptrace(sel)``, but a ket or a bra stays on its device and needs no projector."""
    if not isinstance(qobj, Qobj):
        raise TypeError(f"qobj must be a Qobj, got {describe(qobj)}")
    if not isinstance(qobj.data, AnyDense) or qobj.type not in ("ket", "bra"):
        return qobj.ptrace(sel)
    ket = qobj if qobj.isket else qobj.dag()
    reduced = data.ptrace(ket.data, ket.dims[0], sel)
    kept = [ket.dims[0][index] for index in sorted(np.ravel(sel))] or [1]
    return Qobj(reduced, dims=[kept, kept], isherm=True, copy=False)
