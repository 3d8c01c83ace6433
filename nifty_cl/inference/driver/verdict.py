"""Whether to trust a run's result, and what to try if not."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...solvers.outcomes import KINDS
from ..diagnostics.correlation import Correlation
from . import advice
from .drift import Drift, drifts
from .history import Record
from .nonlinearity import Excess
from .settling import explosion, settling

_STANDARD_DEVIATIONS = 3
_MODEL_TOLERANCE = 0.2  # With many data, χ² is sharper than any real model is right.
_SHARE_LEFT_AT_MAXIMUM = 0.2  # A maximum lies closer to the data than samples do.
_MOST_DATA_SETS_SHOWN = 10
_MOST_KEYS_SHOWN = 5
_FAR_FROM_PRIOR = 4  # In its standard deviations.
_HARMLESS = ("converged", "stalled")


@dataclass(frozen=True)
class Fit:
    """How well one data set is fitted: its reduced χ², averaged over the samples."""

    reduced_chi_square: float
    #: A complex datum counts as two.
    n_data: int
    #: "good", "too high", "too low", or "no data" if no value has a weight. It is "correlated" if
    #: the χ² is good, but neighbouring residuals are alike.
    rating: str
    #: The values that are NaN or masked in the data. They are not part of `n_data`.
    n_missing: int = 0
    #: The correlation of neighbouring residuals, along the axis on which it is most significant.
    correlation: float = 0.0


@dataclass(frozen=True, repr=False)
class Verdict:
    """Whether a run of `optimize_kl` can be trusted. It is ``samples.verdict``; print it."""

    #: Whether `energy_change` is within `energy_tolerance`. None if one iteration cannot tell.
    settled: bool | None
    #: The most that the energy moved in the last minimisation, or over the last three iterations.
    energy_change: float
    #: Three standard deviations of the change that new samples alone cause, and at least 1.
    energy_tolerance: float
    #: The fit of each data set, by the name of its likelihood.
    fits: dict[str, Fit]
    #: How often solvers stopped short of their tolerance in the last iteration, by phase and kind.
    solver_stops: dict[tuple[str, str], int]
    #: What to try, as sentences.
    advice: tuple[str, ...]
    #: A record of each iteration, with `index`, `method`, `energy` and `seconds`.
    history: tuple[Record, ...]
    #: How far each latent key with few entries has moved lately. Empty if that cannot be told.
    drifts: dict[str, Drift] = field(default_factory=dict)
    #: What the model's curvature adds to the samples' reduced χ², for the worst data set. None for
    #: MAP, and for a likelihood without a transformation.
    nonlinearity: float | None = None

    @property
    def travelling(self) -> dict[str, float]:
        """The keys that have not come to rest, with their drift in posterior spreads."""
        return {key: drift.change for key, drift in self.drifts.items() if drift.travelling}

    @property
    def ok(self) -> bool:
        """Whether the energy and the hyperparameters have settled, and the samples are sound."""
        return not self.advice

    def _drift_lines(self) -> list[str]:
        keys = sorted(
            self.drifts, key=lambda k: -abs(self.drifts[k].change) / self.drifts[k].tolerance
        )
        lines, recorded = [], self.history[-1].hyperparameters or {}
        for key in keys[: min(len(self.travelling) or 1, _MOST_KEYS_SHOWN)]:
            drift = self.drifts[key]
            name = repr(key) + f"[{drift.entry}]" * (len(recorded[key][0]) > 1)
            state = f"travelling; {name}" if drift.travelling else f"settled; the worst, {name},"
            lines.append(
                f"  Hyperparameters: {state} moved by {drift.change:+.2f} spreads over"
                f" {drift.iterations} iterations, and {drift.tolerance:.2f} would pass"
            )
        if (hidden := len(self.travelling) - _MOST_KEYS_SHOWN) > 0:
            lines.append(f"  {hidden} more keys are in verdict.travelling")
        return lines

    def _prior_lines(self) -> list[str]:
        recorded = self.history[-1].hyperparameters or {}
        far = {key: max(means, key=abs, default=0.0) for key, (means, _) in recorded.items()}
        return [
            f"  {key!r} lies {mean:+.1f} standard deviations from the centre of its prior"
            for key, mean in far.items()
            if abs(mean) > _FAR_FROM_PRIOR
        ][:_MOST_KEYS_SHOWN]

    def __repr__(self) -> str:
        last = self.history[-1]
        states = {True: "settled", False: "not settled", None: "too early to tell"}
        is_within = self.energy_change == abs(last.start_energy - last.energy)
        when = "within the last iteration" if is_within else "over the last iterations"
        lines = [
            f"Verdict after iteration {last.index} ({last.method}): "
            + ("no problem found" if self.ok else "needs attention"),
            f"  Energy: {states[self.settled]}, at {last.energy:.7g}; it moved by"
            f" {self.energy_change:.3g} {when}, and {self.energy_tolerance:.3g} would pass",
            *self._drift_lines(),
            *self._prior_lines(),
        ]
        worst_first = sorted(self.fits.items(), key=lambda item: item[1].rating == "good")
        for name, fit in worst_first[:_MOST_DATA_SETS_SHOWN]:
            lines.append(
                f"  Fit of {name}: {fit.rating}, reduced chi-square"
                f" {fit.reduced_chi_square:.3g} for {fit.n_data} values"
                + f"; {fit.n_missing} missing"
                * bool(fit.n_missing)
            )
            if fit.rating == "correlated":
                lines[-1] += f"; neighbouring residuals have a correlation of {fit.correlation:.2f}"
        if hidden := worst_first[_MOST_DATA_SETS_SHOWN:]:
            lines.append(f"  {len(hidden)} more data sets are in verdict.fits")
        if self.nonlinearity is not None and self.nonlinearity >= 0.005:
            lines.append(f"  Non-linearity adds {self.nonlinearity:.2f} to the reduced chi-square")
        for (phase, kind), count in self.solver_stops.items():
            lines.append(f"  In the last {phase}, {count}x: {KINDS.get(kind, (0, kind))[1]}")
        return "\n".join([*lines, *(f"  Try: {sentence}" for sentence in self.advice)])


def _rating(chi_square: float, count: int, sampled: bool) -> str:
    if not count:
        return "no data"
    spread = _STANDARD_DEVIATIONS * math.sqrt(2 / count)
    highest, lowest = 1 + _MODEL_TOLERANCE + spread, 1 / (1 + _MODEL_TOLERANCE) - spread
    if not chi_square <= highest:
        return "too high"
    lowest *= 1 if sampled else _SHARE_LEFT_AT_MAXIMUM
    return "too low" if chi_square < lowest else "good"


def data_misfits(fit: dict[str, Any] | None) -> dict[str, tuple[float, int, int]]:
    """The reduced χ² of each data set, and how many of its real values count and are missing."""
    if fit is None:
        return {}
    misfits = {}
    for key, entry in fit["redchisq"]["data_residuals"].items():
        # Minisanity counts a complex residual once, though each of its parts has variance one.
        parts = 2 if np.iscomplexobj(fit["scmean"]["data_residuals"][key]["mean"]) else 1
        count, missing = (parts * fit[name]["data_residuals"][key] for name in ("ndof", "missing"))
        misfits["data" if key == "<None>" else key] = float(entry["mean"]) / parts, count, missing
    return misfits


def judge(
    history: Sequence[Record],
    fit: dict[str, Any] | None,
    excess: Excess | None = None,
    correlations: Mapping[str, Correlation] | None = None,
) -> Verdict:
    """The verdict on a history, and on what was measured on its last samples."""
    last, energy, found = history[-1], settling(history), drifts(history)
    fits = {}
    for key, (chi_square, count, missing) in data_misfits(fit).items():
        correlation = (correlations or {}).get(key, Correlation(0.0, 0))
        rating = _rating(chi_square, count, last.pairs > 0)
        rating = "correlated" if rating == "good" and correlation.excess > 0 else rating
        fits[key] = Fit(chi_square, count, rating, missing, correlation.value)
    stops = {(phase, kind): n for phase, kind, n in last.outcomes if kind not in _HARMLESS}
    on_curvature = advice.on_curvature(last, excess, stops)
    on_progress = advice.on_progress(last, energy, found, stops, bool(on_curvature))
    ratings = {name: own.rating for name, own in fits.items()}
    on_solvers = advice.on_solvers(last, stops)
    on_fits = advice.on_fits(last, ratings, not (on_curvature or on_progress or on_solvers))
    sentences = *on_curvature, *on_progress, *on_solvers, *on_fits
    # A likelihood that changes can raise the energy too, but then the data still fit.
    if "too high" in ratings.values() and (exploded := explosion(history)) is not None:
        energy = energy._replace(settled=False)
        sentences = *on_curvature, advice.on_explosion(exploded)
    nonlinearity = None if excess is None else excess.per_datum
    return Verdict(*energy[:3], fits, stops, sentences, tuple(history), found or {}, nonlinearity)
