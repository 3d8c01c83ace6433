"""How the step, the trajectories' length and the mass matrix are tuned. All chains share them."""

import math

import numpy as np

from .particles import Stride

#: Where the windows end, as shares of the warm-up. The first is burn-in; the last sets the step.
_WINDOWS = (0.08, 0.18, 0.32, 0.52, 0.85, 1.0)
SHORTEST, _STEPS_IN_BURN_IN, _MOST_STEPS = 30, 24, 256
# The aim for one minus the worst autocorrelation. Noise makes the worst look worse than it is.
_DECORRELATION = 0.7
# How many draws' worth of trust the previous mass matrix gets.
_PRIOR_DRAWS = 20


def first_stride(dimensions: int) -> Stride:
    return Stride(min(1.0, 3 * dimensions**-0.25), 1.5, _STEPS_IN_BURN_IN)


def window_of(index: int, n_warmup: int) -> tuple[int, range]:
    """The number and the transitions of the window that transition `index` belongs to."""
    ends = [0, *(round(share * n_warmup) for share in _WINDOWS)]
    number = int(np.searchsorted(ends, index, "right")) - 1
    return number, range(ends[number], ends[number + 1])


def is_measured(number: int) -> bool:
    """Whether a window ends with a new mass matrix and a new length."""
    return 0 < number < len(_WINDOWS) - 1


def with_step(stride: Stride, excess: float, number: int, count: int) -> Stride:
    """Robbins and Monro's update, for the `excess` acceptance of transition `count` of a window."""
    gain = 1.5 if number == 0 else 4 / (count + 5)
    step = min(stride.step * math.exp(gain * excess), 2 * stride.length)
    return Stride(step, stride.length, _STEPS_IN_BURN_IN if number == 0 else _MOST_STEPS)


def _within_chains(draws: np.ndarray) -> np.ndarray:
    """Chains in different modes must not make the posterior look wide."""
    return (draws - draws.mean(0)).reshape(-1, draws.shape[-1])


def with_length(stride: Stride, watched: np.ndarray) -> Stride:
    """For draws of shape (transitions, chains, entries). A short jump grows as the length does."""
    jumps, variances = (np.diff(watched, axis=0) ** 2).mean((0, 1)), _within_chains(watched).var(0)
    if not (moves := variances > 0).any():
        return stride
    worst = (jumps[moves] / (2 * variances[moves])).min()
    length = stride.length * float(np.clip(_DECORRELATION / worst, 0.6, 3) ** 0.8)
    return stride._replace(length=min(max(length, 1.0), stride.most_steps * stride.step / 1.75))


def moments(sums: np.ndarray, count: int) -> np.ndarray:
    """A chain's means and variances of z and its gradient, from the sums of them and of squares."""
    means = sums[:2] / count
    return np.concatenate([means, np.maximum(sums[2:] / count - means**2, 0)])


def centre_and_widths(means: np.ndarray, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """From the chains' mean `moments`. For independent Gaussian entries, both have no noise.

    They minimise the Fisher divergence to a standard normal (Seyboldt, Carlson and Carpenter).
    """
    (z, gradient, of_z, of_gradient), prior = means, 1e-3 * _PRIOR_DRAWS / draws
    variances = np.sqrt((of_z + prior) / (of_gradient + prior))
    return z - np.minimum(variances, 1) * gradient, np.sqrt(variances)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return np.einsum("ik,k,jk->ij", vectors, np.maximum(values, 1e-12) ** exponent, vectors)


def _between(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    return np.einsum("ik,kl->il", np.einsum("ij,jk->ik", outer, inner), outer)


def head_covariance(z: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The geometric mean of the covariance of `z` and the inverse of that of its `gradient`."""

    def covariance(draws: np.ndarray) -> np.ndarray:
        own = _within_chains(draws)
        squares = np.einsum("ki,kj->ij", own, own)
        prior = _PRIOR_DRAWS * (squares.diagonal() / len(own) + 1e-6)
        return (squares + np.diag(prior)) / (len(own) + _PRIOR_DRAWS)

    of_z, of_gradient = covariance(z), covariance(gradient)
    inner = _power(_between(_power(of_gradient, 0.5), of_z), 0.5)
    return _between(_power(of_gradient, -0.5), inner)
