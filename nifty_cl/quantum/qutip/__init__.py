"""Importing this package gives QuTiP 5 the data type `AnyDense`, under the name "anydense"."""

from importlib.util import find_spec

if find_spec("qutip") is None:
    raise ModuleNotFoundError(
        "nifty_cl.quantum.qutip needs QuTiP 5; install the extra nifty_cl[qutip]", name="qutip"
    )

from .dense import AnyDense
from .partial_trace import ptrace
from .registration import register

register()

__all__ = ["AnyDense", "ptrace"]
