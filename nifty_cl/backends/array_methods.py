"""Array methods that NumPy offers no function for, in a form that `Backend.call` takes."""

from typing import Any


def getitem(array: Any, index: Any) -> Any:
    return array[index]


def setitem(array: Any, index: Any, value: Any) -> None:
    array[index] = value


def set_distinct(array: Any, index: Any, value: Any) -> None:
    """`setitem` for positions that do not repeat, which spares a device the search for repeats."""
    array[index] = value


def astype(array: Any, dtype: Any) -> Any:
    return array.astype(dtype, order="C")


def view(array: Any, dtype: Any) -> Any:
    return array.view(dtype)


ALL = frozenset({getitem, setitem, set_distinct, astype, view})
