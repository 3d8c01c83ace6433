"""The random stream of each iteration, which a checkpoint can restore."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from ...base import random


def _current() -> Any:
    return random.current_rng().bit_generator.seed_seq


def current_origin() -> dict[str, Any]:
    """The current seed sequence as a JSON value. A run's streams are its next children."""
    return json.loads(json.dumps(_current().state, default=lambda array: array.tolist()))


def _lineage(origin: dict[str, Any]) -> list[Any]:
    return [origin["entropy"], origin["spawn_key"]]


def claim(count: int) -> dict[str, Any]:
    """The origin of a new run, whose `count` children no other thread can get."""
    with random.spawning:
        origin = current_origin()
        random.spawn_sseq(count)
    return origin


def reserve(origin: dict[str, Any], count: int) -> None:
    """Leave the current sequence as a run of `count` iterations from `origin` does.

    Later draws then neither repeat the run's, nor depend on whether it was interrupted.
    """
    with random.spawning:
        now = current_origin()
        if _lineage(now) == _lineage(origin):
            count -= now["n_children_spawned"] - origin["n_children_spawned"]
        random.spawn_sseq(max(count, 0))


class Seeds:
    """Child i of `origin` for iteration i, or that of the last fresh iteration before it."""

    def __init__(self, origin: dict[str, Any], is_fresh: Callable[[int], bool]) -> None:
        self._origin, self._is_fresh = origin, is_fresh
        self._sources: dict[int, int] = {}

    def stream(self, index: int) -> random.Context:
        """The context in which an iteration runs."""
        source = index
        while source not in self._sources and not self._is_fresh(source):
            source -= 1
        source = self._sources[index] = self._sources.get(source, source)
        origin = self._origin
        key = *origin["spawn_key"], origin["n_children_spawned"] + source
        return random.PrivateContext(
            np.random.SeedSequence(origin["entropy"], spawn_key=key, pool_size=origin["pool_size"])
        )


def aside() -> random.Context:
    """A stream for checks and reports, so that they never change a run's numbers."""
    return random.PrivateContext(np.random.SeedSequence(0, spawn_key=(2**32 - 1,)))
