"""What a run remembers of its iterations."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Record:
    """One finished iteration. All entries are JSON values, because checkpoints hold them."""

    index: int
    #: "MAP", "MGVI" or "geoVI".
    method: str
    #: The number of mirrored pairs, and of the unknowns that were sampled and moved.
    pairs: int
    sampled_unknowns: int
    #: The energy before and after the minimisation.
    start_energy: float
    energy: float
    #: What the energy is made of. Only energies with the same terms can be compared.
    terms: list[Any]
    seconds: float = 0.0
    finished_at: str = ""
    #: How solvers ended, as ``[phase, kind, count]``.
    outcomes: list[list[Any]] = field(default_factory=list)
    #: For each rank, how often it evaluated the model.
    evaluations: list[dict[str, int]] = field(default_factory=list)
    #: ``chi_square[section][key]`` is the reduced χ²'s mean and spread, in runs with a directory.
    chi_square: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    accelerated: bool = False
    #: For each latent key with few entries, their means and their spreads over the samples.
    #: None for MAP, and in checkpoints of the first release.
    hyperparameters: dict[str, list[list[float]]] | None = None


def alike(history: Sequence[Record]) -> list[Record]:
    """The last iterations, as far back as their energy has the last one's terms and coordinates."""
    runs = itertools.groupby(reversed(history), lambda record: (record.terms, record.accelerated))
    return [*next(runs)[1]][::-1]
