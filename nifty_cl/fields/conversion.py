"""What happens when NumPy or matplotlib is handed a Field in place of its values."""

import warnings
from types import FrameType

import numpy as np
from numpy.typing import DTypeLike

_LIBRARY = __name__.partition(".")[0]
_REMEDY = "pass field.asnumpy() instead"


def _caller(frame: FrameType) -> tuple[str, int]:
    """The package that has called NumPy, and how many frames above `frame` it is."""
    depth = 0
    while True:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package != "numpy" or frame.f_back is None:
            return package, depth
        frame, depth = frame.f_back, depth + 1


def refuse_matplotlib(frame: FrameType) -> None:
    """Raise a TypeError if `frame` belongs to a call from matplotlib."""
    if _caller(frame)[0] in ("matplotlib", "mpl_toolkits"):
        raise TypeError(f"matplotlib needs an array, got a Field; {_REMEDY}, or use ift.Plot")


def as_one_object(field: object, dtype: DTypeLike, frame: FrameType) -> np.ndarray:
    """An array without axes that holds `field`, as NumPy makes of any object.

    Scripts rely on that in ``np.array([a, b])`` and ``np.sum([a, b])``. NumPy makes the same call
    here for the mistaken ``np.asarray(a)``, which can therefore only get a warning.
    """
    refuse_matplotlib(frame)
    if dtype is not None and np.dtype(dtype).kind in "biufc":
        raise TypeError(f"NumPy cannot make numbers of a Field; {_REMEDY}")
    package, depth = _caller(frame)
    if dtype is None and package != _LIBRARY:  # The library's own checks raise their errors.
        warnings.warn(
            f"NumPy takes a Field as one object and does not see its values; {_REMEDY}."
            " For an array whose entries are fields, pass dtype=object.",
            stacklevel=3 + depth,
        )
    holder = np.empty((), object)
    holder[()] = field
    return holder
