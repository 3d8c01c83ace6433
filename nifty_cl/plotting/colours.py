"""Turns a spectrum per pixel into a colour."""

import numpy as np

_DYNAMIC_RANGE = 1e3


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
