"""Modes of similar wave number, which data usually weigh alike."""

import numpy as np

_SHELLS_PER_OCTAVE = 4


def shells_of(lengths: np.ndarray) -> np.ndarray:
    """For each wave number, its shell: 0 for the zero mode, and then quarters of an octave."""
    least = lengths[lengths > 0].min(initial=np.inf)
    octaves = np.log2(np.where(lengths > 0, lengths / least, 1))
    return np.where(lengths > 0, 1 + np.floor(_SHELLS_PER_OCTAVE * octaves + 1e-6), 0).astype(int)
