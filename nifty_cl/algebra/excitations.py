"""How a prior tells the solvers of its structure."""

from typing import NamedTuple

import numpy as np

from .operator import Operator


class Excitations(NamedTuple):
    """Says that a model uses the latent `key` only as ``amplitude · key``, entry by entry.

    An operator anywhere in a model may return a list of these from a method ``excitations()``.
    `optimize_kl` then preconditions that key, and moves it along with the amplitude. A claim that
    the model's gradient contradicts is ignored.
    """

    key: str
    #: An operator from other latent keys to a real field on the domain of `key`.
    amplitude: Operator
    #: Integers of the key's shape, equal for entries that the data are likely to weigh alike.
    #: None estimates the weight of each entry by itself.
    shells: np.ndarray | None = None
