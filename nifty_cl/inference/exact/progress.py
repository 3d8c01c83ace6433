"""Showing how far chains have come: a bar for a terminal or a notebook, and lines for a log."""

import logging
import sys
import time
from collections.abc import Iterator

from ...base.log import is_heard, logger
from ..driver.progress import is_interactive

_SECONDS_BETWEEN_LINES = 30


def counted(name: str, indices: range, is_master: bool) -> Iterator[int]:
    """Yield the `indices` of some work. Nothing is shown on other ranks, or below INFO."""
    if not (indices and is_master and is_heard(logging.INFO)):
        yield from indices
    elif is_interactive(sys.stderr):
        from tqdm import tqdm

        counts = {"initial": indices.start, "total": indices.stop}
        yield from tqdm(indices, name, file=sys.stderr, dynamic_ncols=True, **counts)
    else:
        started = shown = time.monotonic()
        for done, index in enumerate(indices, 1):
            yield index
            if (now := time.monotonic()) > shown + _SECONDS_BETWEEN_LINES or done == len(indices):
                shown, left = now, (now - started) * (len(indices) / done - 1)
                times = f"{now - started:.0f} s, {left:.0f} s left"
                logger.info(f"{name}: {index + 1}/{indices.stop}, {times}")
