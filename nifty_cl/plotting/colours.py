"""The colours of images: named colour maps, and a colour for a spectrum per pixel."""

import numpy as np

_DYNAMIC_RANGE = 1e3
# The names that scripts for nifty.cl use, each with evenly spaced colours of our own.
_COLOUR_MAPS = {
    "Planck-like": ("#14246e", "#2b7fd0", "#a5d8ee", "#fbf3e0", "#f9b95c", "#d9501e", "#6e0f14"),
    "High Energy": ("#050308", "#33186b", "#92268a", "#e04a3c", "#f9a73a", "#fffbe8"),
    "Faraday Map": ("#3d1659", "#5b62b5", "#9cc3dc", "#eef5e4", "#dcbb72", "#ad6a2a", "#54290f"),
    "Faraday Uncertainty": ("#faf4fb", "#b9dcec", "#86bf94", "#b08436", "#54290f"),
    "Plus Minus": ("#ffb347", "#99591c", "#0c0c0e", "#24649e", "#7cc8ff"),
}


def colour_map(cmap: object) -> object:
    """What matplotlib needs for the option `cmap`. A name that it knows keeps its meaning."""
    from matplotlib import colormaps, colors

    # Registering ours would make a later plot of nifty.cl fail, which registers the same names.
    if isinstance(cmap, str) and cmap in _COLOUR_MAPS and cmap not in colormaps:
        return colors.LinearSegmentedColormap.from_list(cmap, _COLOUR_MAPS[cmap])
    return cmap


def spectrum_to_rgb(values: np.ndarray) -> np.ndarray:
    """Map the last axis to red, green and blue, from its first channel to its last.

    A flat spectrum is grey. Brightness is logarithmic down to a thousandth of the brightest pixel;
    negative and missing values are black.
    """
    channels = np.linspace(0, 1, values.shape[-1])[:, None]
    responses = np.exp(-0.5 * ((channels - np.linspace(0, 1, 3)) / 0.2) ** 2)
    light = np.where(np.isfinite(values), values, 0).clip(0) @ (responses / responses.sum(axis=0))
    peak = light.max(axis=-1, keepdims=True)
    if not peak.any():
        return light
    brightness = np.log1p(_DYNAMIC_RANGE * peak / peak.max()) / np.log1p(_DYNAMIC_RANGE)
    return (light / np.where(peak > 0, peak, 1) * brightness).clip(0, 1)
