"""Checks of an energy's metric."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..algebra.linear_operator import sample_of
from ..backends.protocol import Backend
from .devices import Rules, require_field
from .linear import LinearCheck
from .vectors import failure, noise_like, norm, require_small, vector

_FALSE_ALARM = 1e-10
_PROBES = 4


def check_metric(
    name: str, metric_on: Callable[[Backend], Any], x: Any, rules: Rules, samples: int
) -> None:
    """The metric must be symmetric and not negative, and the covariance of its `samples`."""
    device = rules.devices[0]
    metric = metric_on(device)
    if metric.domain is not x.domain or metric.target is not x.domain:
        raise failure(
            "metric", f"{name} must map {x.domain} to itself, got {metric.domain} → {metric.target}"
        )
    linear = LinearCheck(name, metric_on, x, x, rules, only_r_linear=True, wanted_modes=3)
    probes = [linear.inputs[1], *(noise_like(x) for _ in range(_PROBES - 1))]
    results = [linear.outputs[1], *(metric(probe.at(device)) for probe in probes[1:])]
    vectors, images = np.array([*map(vector, probes)]), np.array([*map(vector, results)])
    products = (vectors.conj() @ images.T).real
    scale = norm(vectors) * norm(images) / _PROBES
    allowed = rules.tolerance(x, *results) * scale
    claim = f"{name} must give the same for ⟨u, Mv⟩ and ⟨Mu, v⟩"
    require_small(
        "symmetry of the metric", claim, np.abs(products - products.T).max(), scale, allowed
    )
    if (lowest := np.linalg.eigvalsh(products)[0]) < -_PROBES * allowed:
        raise failure("positivity of the metric", f"{name} has ⟨v, Mv⟩ = {lowest:.3g} for some v")
    linear.everything()
    if samples:
        for other in rules.devices[1:]:
            rules.require_device(f"draw_sample of {name}", _sample(name, metric_on, other), other)
        drawn = np.array([vector(_sample(name, metric_on, device)) for _ in range(samples)])
        squares = ((vectors.conj() @ drawn.T).real ** 2).sum(axis=1)
        _check_variances(name, squares, products.diagonal(), samples, allowed)


def _sample(name: str, metric_on: Callable[[Backend], Any], device: Backend) -> Any:
    metric = metric_on(device)
    try:
        sample = sample_of(metric, False, device.device_id)
    except RuntimeError as error:
        raise failure(
            "sampling from the metric",
            f"{name} cannot draw a sample: {error}. To skip this, pass metric_sampling=False",
        ) from error
    require_field(f"draw_sample of {name}", sample, metric.domain)
    return sample


def _check_variances(
    name: str, squares: np.ndarray, variances: np.ndarray, samples: int, slack: float
) -> None:
    """The projections of the samples on each probe follow a chi-square distribution."""
    from scipy.special import chdtri

    low, high = chdtri(samples, [1 - _FALSE_ALARM, _FALSE_ALARM])
    for square, variance in zip(squares, variances):
        if not low * (variance - slack) <= square <= high * (variance + slack):
            raise failure(
                "sampling from the metric",
                f"{samples} samples of {name} must have the variance ⟨v, Mv⟩ = {variance:.3g}"
                f" along v, got {square / samples:.3g}",
            )
