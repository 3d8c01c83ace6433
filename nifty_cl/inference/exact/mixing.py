"""Rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021, arXiv:1903.08008).

Draws have the shape (chains, transitions).
"""

import math

import numpy as np


def _halves(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, draws.shape[1] - half :]])


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    from scipy import special, stats

    return special.ndtri(
        (stats.rankdata(draws).reshape(draws.shape) - 3 / 8) / (draws.size + 1 / 4)
    )


def _variances(draws: np.ndarray) -> tuple[float, float]:
    """That within chains, and an estimate of the posterior's."""
    between = draws.mean(1).var(ddof=1) if len(draws) > 1 else 0.0
    return float(draws.var(1, ddof=1).mean()), float(draws.var(1).mean() + between)


def r_hat(draws: np.ndarray) -> float:
    """It is near 1 if the halves of all chains agree in their location and in their spread."""
    halves = _halves(draws)
    pairs = [_variances(_normal_scores(own)) for own in (halves, abs(halves - np.median(halves)))]
    return max(math.sqrt(whole / within) if within else math.inf for within, whole in pairs)


def effective_size(draws: np.ndarray) -> float:
    """For the mean of `draws`, with Geyer's initial monotone sequence."""
    (within, whole), length = _variances(draws), draws.shape[1]
    if not whole:
        return 1.0
    spectrum = np.fft.rfft(draws - draws.mean(1, keepdims=True), 2 * length)
    covariances = np.fft.irfft((abs(spectrum) ** 2).mean(0))[:length] / length
    correlations = np.append(1, 1 - (within - covariances[1:]) / whole)
    pairs = correlations[: length // 2 * 2].reshape(-1, 2).sum(1)
    time = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum() - 1
    return float(draws.size / max(time, 1 / math.log10(max(draws.size, 10))))


def bulk_size(draws: np.ndarray) -> float:
    """The effective sample size for the centre of the distribution."""
    return effective_size(_normal_scores(_halves(draws)))


def tail_size(draws: np.ndarray) -> float:
    """The smaller of those for the 5% and the 95% quantile."""
    tails = (draws <= np.quantile(draws, 0.05), draws >= np.quantile(draws, 0.95))
    return min(effective_size(_halves(own.astype(float))) for own in tails)
