"""Chooses and draws the kind of panel that suits a field's domain."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..base.checks import describe
from ..fields.field import Field
from ..solvers.controllers import EnergyHistory
from ..spaces import GLSpace, HPSpace, PowerSpace, RGSpace
from .colours import colour_map, spectrum_to_rgb
from .labels import literal
from .mollweide import mollweide

Options = Mapping[str, Any]
Draw = Callable[[Any, Sequence[Any], Options], None]

_LINE_STYLES = ("label", "alpha", "color", "linewidth", "linestyle", "marker")
PANEL_OPTIONS = frozenset(
    [
        *_LINE_STYLES,
        *("title", "xlabel", "ylabel", "xscale", "yscale", "xmin", "xmax", "ymin", "ymax"),
        *("vmin", "vmax", "zmin", "zmax", "cmap", "norm", "aspect", "freq_space_idx"),
        *("bins", "range", "density", "s", "plot_energy_differences", "skip_timestamp_conversion"),
    ]
)


def _is_line(space: Any) -> bool:
    return isinstance(space, PowerSpace) or (isinstance(space, RGSpace) and len(space.shape) == 1)


def _is_surface(space: Any) -> bool:
    flat = isinstance(space, RGSpace) and len(space.shape) == 2
    return flat or isinstance(space, HPSpace | GLSpace)


def plottable1D(f: Any) -> bool:
    """Whether a field, or each in a list, is on a PowerSpace or on an RGSpace with one axis."""
    fields = [f] if isinstance(f, Field) else f
    return all(len(field.domain) == 1 and _is_line(field.domain[0]) for field in fields)


def plottable2D(fld: Field, f_space: int = 1) -> bool:
    """Whether a field is an image or a sphere, perhaps with frequencies in space `f_space`."""
    if f_space not in (0, 1):
        raise ValueError(f"freq_space_idx must be 0 or 1, got {f_space!r}")
    spaces = fld.domain
    if len(spaces) == 2:
        return len(spaces[f_space].shape) == 1 and _is_surface(spaces[1 - f_space])
    return len(spaces) == 1 and _is_surface(spaces[0])


def styles(options: Options, count: int, names: Sequence[str]) -> list[dict[str, Any]]:
    """The options `names` for each of `count` curves. A list gives one entry to each."""
    chosen: list[dict[str, Any]] = [{} for _ in range(count)]
    for name in names:
        value = options.get(name)
        # A tuple is one colour or one dash pattern.
        listed = isinstance(value, list | np.ndarray) or (
            isinstance(value, tuple) and name not in ("color", "linestyle")
        )
        values: Any = value if listed else [value] * count
        if len(values) < count:
            raise ValueError(f"{name} must be one value or {count} of them, got {describe(value)}")
        for style, entry in zip(chosen, values):
            if entry is not None:
                style[name] = entry
    return chosen


def _parts(values: np.ndarray) -> list[np.ndarray]:
    return [values.real, values.imag] if values.dtype.kind == "c" else [values]


def _draw_lines(axes: Any, fields: Sequence[Field], options: Options) -> None:
    for field, style in zip(fields, styles(options, len(fields), _LINE_STYLES)):
        space, values = field.domain[0], field.asnumpy()
        if isinstance(space, PowerSpace):
            # Logarithmic axes have no place for the zero mode.
            shown = (space.k_lengths > 0) | (options.get("xscale", "log") != "log")
            x, values = space.k_lengths[shown], values[shown]
            axes.set(xscale="log", yscale=options.get("yscale", "log"))
        else:
            x = np.arange(space.size) * space.distances[0]
        real, *imaginary = _parts(values)
        (line,) = axes.plot(x, real, **style)
        for part in imaginary:
            axes.plot(x, part, **style | {"color": line.get_color(), "linestyle": ":", "label": ""})


def _draw_histograms(axes: Any, fields: Sequence[Field], options: Options) -> None:
    chosen = styles(options, len(fields), ("label", "alpha", "color"))
    samples = []
    for field in fields:
        values = np.concatenate([part.ravel() for part in _parts(field.asnumpy())]).astype(float)
        samples.append(values[np.isfinite(values)])
    edges = np.histogram_bin_edges(
        np.concatenate(samples), options.get("bins", 50), options.get("range")
    )
    shared = {"alpha": 0.5 if len(fields) > 1 else 1.0, "density": options.get("density", False)}
    for values, style in zip(samples, chosen):
        axes.hist(values, edges, histtype="stepfilled", **shared | style)


def _draw_image(axes: Any, fields: Sequence[Field], options: Options) -> None:
    (field,) = fields
    space, values = field.domain[0], field.asnumpy()
    values = np.abs(values) if values.dtype.kind == "c" else values.astype(float)
    if len(field.domain) == 2:
        if options.get("freq_space_idx", 1) == 0:
            space, values = field.domain[1], np.moveaxis(values, 0, -1)
        values = values[..., 0] if values.shape[-1] == 1 else spectrum_to_rgb(values)
    flat = isinstance(space, RGSpace)
    settings: dict[str, Any] = {"origin": "lower", "aspect": options.get("aspect")}
    if flat:
        image = values.swapaxes(0, 1)
        settings["extent"] = (0, space.extents[0], 0, space.extents[1])
    else:
        image = mollweide(space, values)
        axes.set_axis_off()
    if image.ndim == 3:
        opaque = np.isfinite(image[..., :1])
        axes.imshow(np.concatenate([np.nan_to_num(image), opaque], axis=-1), **settings)
        return
    colours = colour_map(options.get("cmap"))
    shown = axes.imshow(image, cmap=colours, norm=options.get("norm"), **settings)
    shown.set_clim(*(options.get(f"v{end}", options.get(f"z{end}")) for end in ("min", "max")))
    bar = axes.inset_axes([1.03, 0, 0.05, 1] if flat else [0.1, -0.12, 0.8, 0.06])
    axes.figure.colorbar(shown, cax=bar, orientation="vertical" if flat else "horizontal")


def _draw_histories(axes: Any, histories: Sequence[EnergyHistory], options: Options) -> None:
    from matplotlib import dates

    as_dates = not options.get("skip_timestamp_conversion", False)
    chosen = styles(options, len(histories), ("label", "alpha", "color", "s"))
    for history, style in zip(histories, chosen):
        times, energies = np.array(history.time_stamps), np.array(history.energy_values)
        if as_dates:
            times = dates.date2num([datetime.datetime.fromtimestamp(time) for time in times])
        if not options.get("plot_energy_differences", False):
            axes.scatter(times, energies, **style)
            continue
        gains, times = -np.diff(energies), times[1:]
        falls = axes.scatter(times[gains > 0], gains[gains > 0], marker="v", **style)
        rising = style | {"color": falls.get_facecolor(), "label": ""}
        axes.scatter(times[gains < 0], -gains[gains < 0], marker="^", **rising)
        axes.set_yscale("log")
    if as_dates:
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=6))
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def _draw_nothing(axes: Any, items: Sequence[Any], options: Options) -> None:
    axes.set_axis_off()


class Panel:
    """One set of axes: fields or energy histories that are drawn together, and their options."""

    def __init__(self, draw: Draw, items: Sequence[Any], options: Options) -> None:
        self._draw, self._items, self._options = draw, items, options
        styles(options, len(items), _LINE_STYLES)

    def draw(self, axes: Any) -> None:
        """Fill matplotlib's `axes`."""
        options = self._options
        self._draw(axes, self._items, options)
        named = ("title", "xlabel", "ylabel", "xscale", "yscale")
        axes.set(**{name: options[name] for name in named if name in options})
        if "key" in options:
            axes.set_title(f"{literal(options['key'])} {options.get('title', '')}".strip())
        for axis, set_limits in (("x", axes.set_xlim), ("y", axes.set_ylim)):
            if f"{axis}min" in options or f"{axis}max" in options:
                set_limits(options.get(f"{axis}min"), options.get(f"{axis}max"))
        if axes.get_legend_handles_labels()[0]:
            axes.legend()


def panels_for(items: Sequence[Any], options: Options) -> list[Panel]:
    """The panels that show Fields or energy histories: one for each image, else one for all."""
    if not items:
        return [Panel(_draw_nothing, items, options)]
    if all(isinstance(item, EnergyHistory) for item in items):
        return [Panel(_draw_histories, items, options)]
    if not all(isinstance(item, Field) for item in items):
        kinds = sorted({type(item).__name__ for item in items})
        raise TypeError(
            "f must be None, a Field, a MultiField, an EnergyHistory or a list of one of these"
            f" kinds, got {' and '.join(kinds)}"
        )
    if plottable1D(items):
        return [Panel(_draw_lines, items, options)]
    if all(plottable2D(item, options.get("freq_space_idx", 1)) for item in items):
        return [Panel(_draw_image, [item], options) for item in items]
    return [Panel(_draw_histograms, items, options)]
