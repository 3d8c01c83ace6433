"""What a stored list of samples consists of, in any format."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Contents(NamedTuple):
    """A list of `n_samples` samples on `domain`, and the JSON value `state` that goes with it.

    Each of the `items` is a field and a flag. With a `mean`, they are a residual and whether it is
    subtracted. Without, the field is the sample and the flag is false.
    """

    domain: Any
    mean: Any
    n_samples: int
    items: Iterable[tuple[Any, bool]]
    state: Any = None
    #: The samples are those of this many equally long Markov chains, one after the other.
    n_chains: int = 1
