"""The progress bar of long runs."""

import math
from time import monotonic
from typing import Any

_QUIET_SECONDS = 2.0


class Progress:
    """A context manager that opens its bar once a run has proved long."""

    def __init__(self, name: str, wanted: bool) -> None:
        self._name = name
        self._opens_at = monotonic() + _QUIET_SECONDS if wanted else math.inf
        self._bar: Any = None

    def show(self, done: float) -> None:
        """Report the fraction of the run that is done."""
        if self._bar is not None:
            self._bar.n = done
            self._bar.update(0)
        elif monotonic() >= self._opens_at:
            from tqdm import tqdm

            layout = "{l_bar}{bar}| {remaining} left"
            self._bar = tqdm(
                desc=self._name, total=1.0, initial=done, miniters=0, bar_format=layout
            )

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
