"""Pictures of a run's history, as PNG bytes. They leave pyplot's figures and backend alone."""

import io
import itertools
from collections.abc import Sequence
from typing import Any

from ...base.text import printable
from .history import Record

_MOST_LABELS = 24
_SECTIONS = {"data_residuals": "Data residuals", "latent_variables": "Latent space"}


def _figure(rows: int, width: float = 7) -> tuple[Any, Any]:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure((width, 1 + 3 * rows))
    panels = figure.subplots(rows, sharex=True, squeeze=False)[:, 0]
    panels[-1].set_xlabel("Iteration")
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.subplots_adjust(left=1.1 / width, right=6.8 / width, top=0.92)
    return figure, panels


def _png(figure: Any) -> bytes:
    from matplotlib.text import Text

    for text in figure.findobj(Text):  # A script's rcParams must not hand keys or χ² to LaTeX.
        text.set_usetex(False)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=100)
    return buffer.getvalue()


def energies(history: Sequence[Record]) -> bytes:
    """The energy at the end of each iteration."""
    figure, (panel,) = _figure(1)
    values = [record.energy for record in history]
    panel.plot([record.index for record in history], values, ".-")
    panel.set_ylabel("Energy")
    if 0 < 30 * min(values) < max(values):
        panel.set_yscale("log")
    return _png(figure)


def energy_changes(history: Sequence[Record]) -> bytes:
    """The size of the energy's steps between iterations, and within each."""
    figure, (panel,) = _figure(1)
    steps = [(now.index, now.energy - before.energy) for before, now in itertools.pairwise(history)]
    gains = [(record.index, record.start_energy - record.energy) for record in history]
    series = (
        (gains, ".-", "gain of the minimisation"),
        ([(index, -step) for index, step in steps], "v", "fall since the last iteration"),
        (steps, "^", "rise since the last iteration"),
    )
    for points, style, label in series:
        if shown := [point for point in points if 0 < point[1] < float("inf")]:
            panel.semilogy(*zip(*shown), style, label=label)
    panel.set_ylabel("Change of the energy")
    if panel.lines:
        panel.legend()
    return _png(figure)


def chi_squares(history: Sequence[Record]) -> bytes:
    """The reduced χ² of each data set and latent key, with its spread over the samples."""
    figure, panels = _figure(2, width=9.5)
    for panel, (section, title) in zip(panels, _SECTIONS.items()):
        curves: dict[str, list[tuple[int, float, float]]] = {}
        for record in history:
            for key, (mean, spread) in record.chi_square.get(section, {}).items():
                if 0 < mean < float("inf"):
                    curves.setdefault(key, []).append((record.index, mean, spread or 0.0))
        panel.axhline(1, color="black", linestyle=":")
        styles = itertools.product(("-", "--", "-."), range(10))
        bars = [
            panel.errorbar(*zip(*points), fmt=f"C{colour}.{dashes}", elinewidth=0.4)
            for points, (dashes, colour) in zip(curves.values(), itertools.cycle(styles))
        ]
        panel.set(yscale="log", ylabel="Reduced χ²", title=title)
        if 0 < len(curves) <= _MOST_LABELS:
            place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
            # The names go in afterwards: some versions of matplotlib drop one that starts with _.
            legend = panel.legend(bars, ["-"] * len(bars), fontsize="x-small", **place)
            for text, key in zip(legend.get_texts(), curves):
                text.set(text=printable(key), parse_math=False)
    return _png(figure)
