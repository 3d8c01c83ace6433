"""Constructors of the subclasses that `Operator`'s own methods return.

The package fills the table on import, which keeps the base classes free of import cycles.
"""

from collections.abc import Callable
from typing import Any

Constructor = Callable[..., Any]


class _Constructors:
    scaling: Constructor
    diagonal: Constructor
    flipped: Constructor
    followed: Constructor
    sandwich: Constructor
    linear_chain: Constructor
    linear_sum: Constructor
    chain: Constructor
    sum: Constructor
    product: Constructor
    quotient: Constructor
    reciprocal: Constructor
    pointwise: Constructor
    adder: Constructor
    insertion: Constructor
    ducktape: Constructor
    contraction: Constructor
    real: Constructor
    imag: Constructor
    conjugation: Constructor
    reshaper: Constructor
    transpose: Constructor
    squeeze: Constructor
    index: Constructor


make = _Constructors()
