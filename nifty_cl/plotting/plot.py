"""Arranges panels in a figure, and shows or saves it."""

import difflib
import math
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from ..algebra import is_operator
from ..base.checks import check_integer, check_real, describe
from ..base.log import logger
from ..fields.multi_field import MultiField
from .panels import PANEL_OPTIONS, Options, Panel, panels_for

_FIGURE_OPTIONS = frozenset(["title", "nx", "ny", "xsize", "ysize", "name", "dpi", "block"])
_INCHES_PER_PANEL = 6


def _given(options: Options, known: Collection[str], method: str) -> dict[str, Any]:
    """The options that are set. Scripts pass stray ones, so these only get a warning."""
    for name in sorted(set(options) - PANEL_OPTIONS - _FIGURE_OPTIONS):
        similar = difflib.get_close_matches(name, known, 1)
        hint = f"; did you mean {similar[0]!r}?" if similar else ""
        logger.warning(f"Plot.{method} ignores the unknown option {name!r}{hint}")
    return {name: value for name, value in options.items() if name in known and value is not None}


def _by_key(items: list[Any], options: dict[str, Any]) -> list[tuple[list[Any], dict[str, Any]]]:
    """Split MultiFields into one group per key, which goes into the title."""
    if not items or not all(isinstance(item, MultiField) for item in items):
        return [(items, options)]
    keys = items[0].keys()
    for item in items:
        if item.keys() != keys:
            raise ValueError(f"the MultiFields in f must share the keys {keys}, got {item.keys()}")
    return [([f[key] for f in items], options | {"key": key}) for key in keys]


def _grid(count: int, options: Options) -> tuple[int, int]:
    columns, rows = (check_integer(name, options.get(name, 0), 0) for name in ("nx", "ny"))
    if not columns and not rows:
        rows = math.ceil(math.sqrt(count))
    columns = columns or math.ceil(count / rows)
    rows = rows or math.ceil(count / columns)
    if columns * rows < count:
        raise ValueError(f"nx · ny must be at least the {count} panels, got {columns} · {rows}")
    return columns, rows


class Plot:
    """A figure with one panel for each field that you add.

    Call `add` for each panel; the domain of the field decides the kind of picture. Then `output`
    saves or shows the figure, or `prepare` returns it for further work with matplotlib.

    Examples
    --------
    >>> plot = ift.Plot()
    >>> plot.add(ift.makeField(ift.RGSpace(50), np.sin(np.arange(50) / 4)), title="A line")
    >>> plot.add(ift.makeField(ift.RGSpace((8, 8)), np.eye(8)), title="An image", cmap="gray")
    >>> plot.output(name="fields.png", nx=2, xsize=8, ysize=3, dpi=100)
    >>> from matplotlib.image import imread
    >>> imread("fields.png").shape[:2]
    (300, 800)
    """

    def __init__(self) -> None:
        self._panels: list[Panel] = []

    def add(self, f: Any, **kwargs: Any) -> None:
        """Add a panel that shows `f`.

        The domain decides the picture: a line for an RGSpace with one axis, a log-log line for a
        PowerSpace, an image for an RGSpace with two axes, a Mollweide map for a sphere, and a
        histogram for anything else. If an image or a sphere has a further space with one axis, such
        as frequency, it is shown in colour, from red to blue along that axis. Of complex values,
        lines show the imaginary part dotted, and images the modulus.

        The options depend on the kind of panel:

        ================= ======================================================================
        All panels        title, xlabel, ylabel, xscale, yscale, xmin, xmax, ymin, ymax
        Lines             label, alpha, color, linewidth, linestyle, marker: one value or a list
        Images and maps   vmin, vmax (or zmin, zmax), cmap, norm, aspect, freq_space_idx
        Histograms        bins, range, density, label, alpha, color
        Energy histories  plot_energy_differences, skip_timestamp_conversion, s, label, color
        ================= ======================================================================

        Parameters
        ----------
        f : Field, MultiField, EnergyHistory, list or None
            What to show, on any device. A MultiField gets a panel for each key. The entries of a
            list must be of one kind and share one panel, except that images get one each. None
            leaves a gap.
        **kwargs
            The options from the table.
        """
        options = _given(kwargs, PANEL_OPTIONS, "add")
        items = [] if f is None else list(f) if isinstance(f, list | tuple) else [f]
        self._panels += [panel for group in _by_key(items, options) for panel in panels_for(*group)]

    def _drawn(self, new_figure: Callable[..., Any], options: Options) -> Any:
        if not self._panels:
            raise ValueError("the Plot has no panel yet: call add first")
        columns, rows = _grid(len(self._panels), options)
        size = [
            check_real(name, options.get(name, _INCHES_PER_PANEL * count), positive=True)
            for name, count in (("xsize", columns), ("ysize", rows))
        ]
        figure = new_figure(figsize=size, dpi=options.get("dpi"), layout="constrained")
        if "title" in options:
            figure.suptitle(options["title"])
        grid = figure.add_gridspec(rows, columns)
        for place, panel in enumerate(self._panels):
            panel.draw(figure.add_subplot(grid[place]))
        return figure

    def prepare(self, **kwargs: Any) -> Any:
        """Return the panels as pyplot's current figure, which the caller must close.

        The options are title, nx and ny (columns and rows), xsize and ysize (inches), and dpi.
        """
        from matplotlib import pyplot

        return self._drawn(pyplot.figure, _given(kwargs, _FIGURE_OPTIONS, "prepare"))

    def output(self, **kwargs: Any) -> None:
        """Save the figure to a file, or show it in a window.

        Parameters
        ----------
        **kwargs
            ``name`` is the file to write, whose ending sets the format. Saving needs no display and
            leaves pyplot alone. Without a name the figure is shown; with ``block=False`` the script
            then goes on while the window stays open. The options of `prepare` work too.
        """
        from matplotlib.backend_bases import FigureCanvasBase
        from matplotlib.figure import Figure

        options = _given(kwargs, _FIGURE_OPTIONS, "output")
        if name := options.get("name"):
            formats = sorted(FigureCanvasBase.get_supported_filetypes())
            if Path(name).suffix[1:].lower() not in formats:
                raise ValueError(f"name must end in one of {formats}, got {str(name)!r}")
            self._drawn(Figure, options).savefig(name)
            return
        from matplotlib import pyplot

        figure, block = self.prepare(**options), options.get("block", True)
        pyplot.show(block=block)
        if block:
            pyplot.close(figure)


def single_plot(field: Any, **kwargs: Any) -> None:
    """Plot one field, or anything else that `Plot.add` takes, and save or show the figure.

    It takes the options of both `Plot.add` and `Plot.output`.
    """
    plot = Plot()
    plot.add(field, **kwargs)
    plot.output(**{name: kwargs[name] for name in _FIGURE_OPTIONS - {"title"} if name in kwargs})


def _common_limits(fields: list[Any]) -> dict[str, float]:
    arrays = [field.asnumpy() for field in fields]
    values = np.array([np.abs(a) if a.dtype.kind == "c" else a for a in arrays], float)
    values = values[np.isfinite(values)]
    return {"zmin": values.min(), "zmax": values.max()} if values.size else {}


def plot_priorsamples(
    op: Any, n_samples: int = 5, common_colorbar: bool = True, **kwargs: Any
) -> None:
    """Plot `n_samples` prior samples of the model `op`: its output for standard normal inputs.

    It takes the options of `single_plot`. With `common_colorbar`, all images of one key share their
    colour scale.
    """
    if not is_operator(op):
        raise TypeError(f"op must be an operator, got {describe(op)}")
    samples = [op.apply_to_random_sample() for _ in range(check_integer("n_samples", n_samples, 1))]
    plot = Plot()
    for fields, options in _by_key(samples, _given(kwargs, PANEL_OPTIONS, "add")):
        shared = common_colorbar and "norm" not in options
        plot._panels += panels_for(fields, (_common_limits(fields) if shared else {}) | options)
    plot.output(**{name: kwargs[name] for name in _FIGURE_OPTIONS - {"title"} if name in kwargs})
