"""The figure of `compare_posteriors`: one row for all numbers, and one for each field."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from ...plotting.labels import literal
from ...plotting.mollweide import mollweide
from ...spaces import GLSpace, HPSpace, RGSpace
from .difference import LEVEL, Difference

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TAIL = (1 - LEVEL) / 2
_TITLES = "shift in exact standard deviations", "width ratio"
_BAND = "0.85"


def _values(d: Difference, side: int, index: tuple[int, ...] = ()) -> tuple[np.ndarray, ...]:
    """The shifts or the ratios, with the two ends of what sampling error gives."""
    if side == 0:
        reach = d.shift_by_chance(_TAIL, index)
        return d.shift[index], -reach, reach
    return d.ratio[index], d.ratio_by_chance(_TAIL, index), d.ratio_by_chance(1 - _TAIL, index)


def _draw_numbers(axes: "Axes", rows: Mapping[str, Difference], side: int) -> None:
    entries = [(text, d, index) for name, d in rows.items() for text, index in d.entries(name)]
    values, low, high = np.transpose([_values(d, side, index) for _, d, index in entries])
    places = np.arange(len(entries))
    axes.use_sticky_edges = False
    axes.barh(places, high - low, 0.7, low, color=_BAND)
    axes.axvline(side, color="black", linewidth=0.8)
    axes.plot(values, places, "o")
    axes.set_yticks(places, [literal(text) * (side == 0) for text, _, _ in entries])
    axes.set(ylim=(len(entries) - 0.5, -0.5), title=_TITLES[side])


def _draw_image(axes: "Axes", values: np.ndarray, side: int, is_map: bool) -> None:
    from matplotlib import colors, ticker

    with np.errstate(divide="ignore"):
        sizes = abs(np.log(values) if side else values)
    reach = sizes.max(initial=0.1, where=np.isfinite(sizes))
    norm = colors.CenteredNorm(0, reach) if side == 0 else colors.LogNorm(*np.exp([-reach, reach]))
    if side:  # A ratio of 0 has no logarithm, and must not look like a missing pixel.
        values = np.maximum(values, np.exp(-reach))
    image = axes.imshow(values if is_map else values.T, "RdBu_r", norm, origin="lower")
    ticks = np.exp(np.linspace(-reach, reach, 5)) if side else None
    bar = axes.figure.colorbar(
        image, ax=axes, ticks=ticks, format=ticker.FormatStrFormatter("%.3g")
    )
    bar.minorticks_off()
    if is_map:
        axes.set_axis_off()


def _draw_field(axes: "Axes", name: str, d: Difference, side: int) -> None:
    values = d.ratio if side else d.shift
    space = d.domain[0] if d.domain is not None and len(d.domain) == 1 else None
    axes.set_title(f"{literal(name)}: {_TITLES[side]}")
    if isinstance(space, HPSpace | GLSpace):
        _draw_image(axes, mollweide(space, values), side, True)
    elif values.ndim == 2:
        _draw_image(axes, values, side, False)
    elif values.ndim == 1:
        is_grid = isinstance(space, RGSpace) and not space.harmonic
        places = np.arange(values.size) * (space.distances[0] if space and is_grid else 1)
        axes.fill_between(places, *_values(d, side)[1:], color=_BAND)
        axes.axhline(side, color="black", linewidth=0.8)
        axes.plot(places, values, linewidth=1)
        axes.set_xlabel("position" if is_grid else "index")
    else:
        typical = np.unravel_index(np.argsort(d.shift_error, None)[values.size // 2], values.shape)
        _, low, high = _values(d, side, tuple(map(int, typical)))
        axes.axvspan(float(low), float(high), color=_BAND)
        axes.hist(values[np.isfinite(values)], 40)
        axes.axvline(side, color="black", linewidth=0.8)
        axes.set_ylabel("pixels")


def _drawn(make: Callable[..., "Figure"], rows: Mapping[str, Difference]) -> "Figure":
    fields = {name: d for name, d in rows.items() if d.is_field}
    numbers = {name: d for name, d in rows.items() if not d.is_field}
    heights = [3.0] * len(fields)
    if numbers:
        heights.insert(0, 0.6 + 0.3 * sum(d.shift.size for d in numbers.values()))
    figure = make(figsize=(11, sum(heights) + 0.8), layout="constrained")
    grid = figure.subplots(len(heights), 2, squeeze=False, height_ratios=heights)
    for side in (0, 1):
        if numbers:
            _draw_numbers(grid[0, side], numbers, side)
        for axes, (name, d) in zip(grid[bool(numbers) :, side], fields.items()):
            _draw_field(axes, name, d, side)
    note = f"Grey: where sampling error alone leaves a value {LEVEL:.0%} of the time"
    figure.supxlabel(literal(note), fontsize="medium")
    return figure


def output(rows: Mapping[str, Difference], file_name: str | os.PathLike[str] | None) -> None:
    """See `Comparison.plot`. Saving needs no display and leaves pyplot alone."""
    if file_name is not None:
        from matplotlib.figure import Figure

        _drawn(Figure, rows).savefig(file_name)
        return
    from matplotlib import pyplot

    _drawn(pyplot.figure, rows)
    pyplot.show()
