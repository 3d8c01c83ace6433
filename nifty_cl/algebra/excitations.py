"""How a prior tells the solvers of its structure."""

from typing import NamedTuple

import numpy as np

from .operator import Operator


class Excitations(NamedTuple):
    """Declares that a model uses the latent field `key` only in the product ``amplitude · key``.

    The product is taken pixel by pixel. Any operator in a model may have a method ``excitations()``
    that returns a list of such declarations. `optimize_kl` uses them to precondition that key, and
    to adjust it when the amplitude changes. A declaration that the model's gradient contradicts is
    ignored.
    """

    key: str
    #: An operator from other latent keys to a real field on the domain of `key`.
    amplitude: Operator
    #: Integers of the key's shape, equal for entries that the data are likely to weigh alike.
    #: None estimates the weight of each entry by itself.
    shells: np.ndarray | None = None
