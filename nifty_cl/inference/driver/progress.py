"""Showing how a run is getting on: a bar for a terminal or a notebook, and lines for a log."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...base.log import is_heard, logger
from .history import Record


def _duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def is_interactive(stream: Any) -> bool:
    """Whether somebody watches `stream`, in a terminal or a notebook."""
    in_notebook = type(stream).__module__.startswith("ipykernel")
    return in_notebook or (hasattr(stream, "isatty") and stream.isatty())


class Progress:
    """Shows nothing."""

    is_shown = False

    def phase(self, index: int, name: str) -> None:
        """Iteration `index` enters a phase."""

    def finished(self, record: Record, chi_square: float | None) -> None:
        """An iteration is complete."""


class _Lines(Progress):
    is_shown = True

    def __init__(self, total: int, is_open: bool) -> None:
        self._total, self._is_open, self._last_end = total, is_open, time.monotonic()
        self._out_of = f" of at most {total}" if is_open else f"/{total}"

    def _figures(self, record: Record, chi_square: float | None) -> tuple[str, str, str]:
        """The energy and the fit, the time taken, and the time left at that pace if known."""
        # The last iteration is the best guide: the first compiles, and later ones often grow.
        started, self._last_end = self._last_end, time.monotonic()
        taken = self._last_end - started
        fit = "" if chi_square is None else f", reduced chi2 {chi_square:.3g}"
        left = taken * (self._total - 1 - record.index)
        outlook = f"n_samples={record.pairs}" if self._is_open else f"{_duration(left)} left"
        return f"energy {record.energy:.7g}{fit}", f"{taken:.1f} s", outlook

    def finished(self, record: Record, chi_square: float | None) -> None:
        figures = ", ".join(self._figures(record, chi_square))
        count = f"{record.index + 1}{self._out_of}"
        logger.info(f"Iteration {record.index} ({count}, {record.method}): {figures}")


class _Bar(_Lines):
    def __init__(self, first: int, total: int, is_open: bool) -> None:
        from tqdm import tqdm

        super().__init__(total, is_open)
        self._status = ""
        self.bar = tqdm(
            initial=first,
            total=total,
            file=sys.stderr,
            dynamic_ncols=True,
            bar_format="{n}" + self._out_of + " |{bar:10}| {desc}",
        )

    def phase(self, index: int, name: str) -> None:
        self.bar.set_description_str(f"{name}{self._status}")

    def finished(self, record: Record, chi_square: float | None) -> None:
        figures, _, left = self._figures(record, chi_square)
        self._status = f", {figures}, {left}"
        self.bar.n = record.index + 1
        self.phase(record.index, record.method)

    # The logger's handlers write here meanwhile, so that their lines do not run into the bar.

    def write(self, text: str) -> None:
        self.bar.write(text, sys.stderr, end="")

    def flush(self) -> None:
        sys.stderr.flush()


@contextmanager
def showing(first: int, total: int, is_open: bool, is_master: bool) -> Iterator[Progress]:
    """The display that suits stderr. There is none on other ranks, or if INFO is not heard."""
    if not (is_master and first < total and is_heard(logging.INFO)):
        yield Progress()
    elif not is_interactive(stream := sys.stderr):
        yield _Lines(total, is_open)
    else:
        display = _Bar(first, total, is_open)
        handlers: list[Any] = [h for h in logger.handlers if getattr(h, "stream", None) is stream]
        try:
            for handler in handlers:
                handler.setStream(display)
            yield display
        finally:
            for handler in handlers:
                handler.setStream(stream)
            display.bar.close()
