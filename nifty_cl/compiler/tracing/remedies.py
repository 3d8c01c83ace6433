"""What to tell a user whose function needs the values of a traced array."""

from .errors import Untraceable
from .state import Tracing

ZEROS_LIKE = "Make the array with np.zeros_like(x, shape=...) from a traced array x, not np.zeros"
WHERE = "Use np.where, np.maximum or np.clip"
OTHER_FUNCTIONS = (
    "Write it with the functions that the manual lists for NumpyOperator, or put this step into an"
    " operator of its own"
)
_TOTAL = "np.logaddexp.reduce(x, axis, keepdims=True)"
_BY_NAME = {
    "scipy.special.logsumexp": "Write np.logaddexp.reduce(x, axis)",
    "scipy.special.softmax": f"Write np.exp(x - {_TOTAL})",
    "scipy.special.log_softmax": f"Write x - {_TOTAL}",
    "scipy.fft": "Use np.fft",
    "scipy.ndimage": "Write a filter with np.fft, np.convolve or slices of np.pad",
    "scipy.signal": "Write a filter with np.fft or np.convolve",
    "scipy.interpolate": "Use np.interp",
    "scipy.integrate": "Use np.trapezoid or np.cumsum",
    "scipy.stats": "Write the formula with ufuncs and scipy.special",
    "scipy.": OTHER_FUNCTIONS,
    "numpy.full": "Write np.full_like(x, value, shape=...) with a traced array x",
    "numpy.r_": "Use np.concatenate or np.stack",
    "numpy.polynomial": "Use np.polyval",
    "math.": "Use NumPy's function in place of math's",
    "numpy.take": "Write np.asarray(table, like=x)[index] with a traced array x",
}
_CONVERSION = (
    "Leave out conversions such as np.asarray and float, and join traced arrays with np.stack in"
    " place of np.array or a list"
)


def no_values(tracing: Tracing, wanted: str) -> Untraceable:
    """The refusal to turn a traced array into `wanted`."""
    site = tracing.site()
    callee, instruction = site.callee, site.instruction
    if callee is None and instruction.startswith(("STORE_SUBSCR", "STORE_SLICE")):
        return tracing.refusal("a write of traced values into an ndarray (__setitem__)", ZEROS_LIKE)
    if callee is None and instruction.startswith(("BINARY_SUBSCR", "BINARY_OP []")):
        return tracing.refusal("a traced index into an ndarray or a list", _BY_NAME["numpy.take"])
    remedies = (own for start, own in _BY_NAME.items() if (callee or "").startswith(start))
    if (callee or "").endswith(".dot"):
        return tracing.refusal(f"{callee} of an ndarray and a traced array", "Write A @ x")
    what = f"{callee or 'this line'}, which turns a traced array into {wanted}"
    return tracing.refusal(what, next(remedies, _CONVERSION))


def no_truth(tracing: Tracing) -> Untraceable:
    """The refusal of ``if``, ``while``, ``and``, ``max`` and their like."""
    callee = tracing.site().callee
    what = "a branch on the values of a traced array (bool)"
    return tracing.refusal(f"{callee}, which takes {what}" if callee else what, WHERE)
