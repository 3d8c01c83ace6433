"""Whether to trust a run's result, and what to try if not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...solvers.outcomes import KINDS
from .history import Record

_ITERATIONS_COMPARED = 3
_STANDARD_DEVIATIONS = 3
_MODEL_TOLERANCE = 0.2  # With many data, χ² is sharper than any real model is right.
_SHARE_LEFT_AT_MAXIMUM = 0.2  # A maximum lies closer to the data than samples do.
_MOST_DATA_SETS_SHOWN = 10
_HARMLESS = ("converged", "stalled")
_LIMITS = ("iteration_limit", "cg_limit", "line_search_limit", "step_limit")
_REMEDIES = {
    ("sampling", "iteration_limit"): (
        "more steps for sampling_iteration_controller: unfinished samples misjudge the uncertainty."
    ),
    ("sampling", "unfinished"): (
        "the default sampling_iteration_controller, or a much lower tolerance: the samples are"
        " unfinished and misjudge the uncertainty."
    ),
    ("minimisation", "unfinished"): (
        "float64, or a floor under the smallest noise levels: the data's weights differ so much"
        " that the mean may not have been found."
    ),
    ("minimisation", "missed_gain"): (
        "the default kl_minimizer, or a much lower tolerance: the mean has not been found."
    ),
    ("minimisation", "coarse_energy"): (
        "float64, or a likelihood without a large constant: kl_minimizer cannot see its progress."
    ),
}
_SOLVER_ARGUMENTS = {
    "sampling": "sampling_iteration_controller",
    "nonlinear sampling": "nonlinear_sampling_minimizer",
    "minimisation": "kl_minimizer",
}


@dataclass(frozen=True)
class Fit:
    """How well one data set is fitted: its reduced χ², averaged over the samples."""

    reduced_chi_square: float
    #: A complex datum counts as two.
    n_data: int
    #: "good", "too high", "too low", or "no data" if no value has a weight.
    rating: str


@dataclass(frozen=True, repr=False)
class Verdict:
    """What `optimize_kl` concludes at its end, as ``samples.verdict``. ``print`` shows it."""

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

    @property
    def ok(self) -> bool:
        """Whether the energy has settled, all data sets fit, and the sampling has converged."""
        return not self.advice

    def __repr__(self) -> str:
        last = self.history[-1]
        states = {True: "settled", False: "not settled", None: "too early to tell"}
        lines = [
            f"Verdict after iteration {last.index} ({last.method}): "
            + ("no problem found" if self.ok else "needs attention"),
            f"  Energy: {states[self.settled]}, at {last.energy:.7g}; it moved by"
            f" {self.energy_change:.3g}, and {self.energy_tolerance:.3g} would pass",
        ]
        worst_first = sorted(self.fits.items(), key=lambda item: item[1].rating == "good")
        for name, fit in worst_first[:_MOST_DATA_SETS_SHOWN]:
            lines.append(
                f"  Fit of {name}: {fit.rating}, reduced chi-square"
                f" {fit.reduced_chi_square:.3g} for {fit.n_data} values"
            )
        if hidden := worst_first[_MOST_DATA_SETS_SHOWN:]:
            lines.append(f"  {len(hidden)} more data sets are in verdict.fits")
        for (phase, kind), count in self.solver_stops.items():
            lines.append(f"  In the last {phase}, {count}x: {KINDS.get(kind, (0, kind))[1]}")
        return "\n".join([*lines, *(f"  Try: {sentence}" for sentence in self.advice)])


def _comparable(history: Sequence[Record]) -> list[Record]:
    """The recent iterations whose energy has the terms of the last one's."""
    last, compared = history[-1], []
    for record in reversed(history[-_ITERATIONS_COMPARED:-1]):
        if record.terms != last.terms:
            break
        compared.append(record)
    return compared


def _only_jitters(history: Sequence[Record], tolerance: float) -> bool:
    """Whether iterations end alike, so that the minimiser only regains what new samples undo."""
    last, compared = history[-1], _comparable(history)
    if not last.pairs or len(compared) < _ITERATIONS_COMPARED - 1:
        return False
    return all(abs(record.energy - last.energy) <= tolerance for record in compared)


def _settling(history: Sequence[Record]) -> tuple[bool | None, float, float]:
    last, compared = history[-1], _comparable(history)
    # A mirrored pair's energy is a constant plus half a χ² with one degree per unknown.
    variances = [r.sampled_unknowns / (2 * r.pairs) if r.pairs else 0 for r in (last, *compared)]
    noise = math.sqrt(variances[0] + max(variances))
    tolerance = max(_STANDARD_DEVIATIONS * noise, 1.0, 1e-6 * abs(last.energy))
    earlier = [last.start_energy, *(record.energy for record in compared)]
    change = max(abs(energy - last.energy) for energy in earlier)
    if change <= tolerance:
        return True, change, tolerance
    return (False if compared else None), change, tolerance


def _rated(chi_square: float, count: int, sampled: bool) -> Fit:
    if not count:
        return Fit(chi_square, count, "no data")
    spread = _STANDARD_DEVIATIONS * math.sqrt(2 / count)
    highest, lowest = 1 + _MODEL_TOLERANCE + spread, 1 / (1 + _MODEL_TOLERANCE) - spread
    if not chi_square <= highest:
        return Fit(chi_square, count, "too high")
    lowest *= 1 if sampled else _SHARE_LEFT_AT_MAXIMUM
    return Fit(chi_square, count, "too low" if chi_square < lowest else "good")


def _names(fits: dict[str, Fit], rating: str) -> str:
    names = [name for name, fit in fits.items() if fit.rating == rating]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


def _advice(
    settled: bool | None,
    fits: dict[str, Fit],
    stops: dict[tuple[str, str], int],
    sampled: bool,
    jitters: bool,
) -> list[str]:
    advice = []
    if not settled and jitters:
        advice.append(
            "more samples, for at least two more iterations: the energy has stopped falling, but"
            " each new set of samples still moves the mean."
        )
    elif not settled:
        limited = any(phase == "minimisation" and kind in _LIMITS for phase, kind in stops)
        advice.append("more iterations" + ", or more steps for kl_minimizer" * limited + ".")
    if names := _names(fits, "too high"):
        remedy = "more noise, wider priors or a richer model, and a look for outliers"
        advice.append(f"for {names}, {'' if settled else 'if the misfit stays, '}{remedy}.")
    if names := _names(fits, "too low"):
        remedy = "a smaller noise level" if sampled else "n_samples > 0, as MAP can overfit"
        advice.append(f"for {names}, whose residuals are smaller than the noise, {remedy}.")
    if names := _names(fits, "no data"):
        advice.append(f"for {names}, of which no value counts, a look for weights that are zero.")
    advice += [remedy for stop, remedy in _REMEDIES.items() if stop in stops]
    failures = (stop for stop in stops if stop not in _REMEDIES and stop[1] not in _LIMITS)
    for phase in dict.fromkeys(phase for phase, _ in failures):
        advice.append(
            f"extra.check_operator on the model, as {_SOLVER_ARGUMENTS.get(phase, 'a solver')}"
            " failed; a wrong Jacobian or too little precision does that."
        )
    return advice


def data_misfits(fit: dict[str, Any] | None) -> dict[str, tuple[float, int]]:
    """The reduced χ² and the number of real values of each data set, from `fit_statistics`."""
    if fit is None:
        return {}
    misfits = {}
    for key, entry in fit["redchisq"]["data_residuals"].items():
        # Minisanity counts a complex residual once, though each of its parts has variance one.
        parts = 2 if np.iscomplexobj(fit["scmean"]["data_residuals"][key]["mean"]) else 1
        count = parts * fit["ndof"]["data_residuals"][key]
        misfits["data" if key == "<None>" else key] = float(entry["mean"]) / parts, count
    return misfits


def judge(history: Sequence[Record], fit: dict[str, Any] | None) -> Verdict:
    """The verdict on a run's history, and on `fit_statistics` of its last samples."""
    last = history[-1]
    fits = {key: _rated(*misfit, last.pairs > 0) for key, misfit in data_misfits(fit).items()}
    stops = {(phase, kind): n for phase, kind, n in last.outcomes if kind not in _HARMLESS}
    settling = _settling(history)
    jitters = _only_jitters(history, settling[2])
    advice = tuple(_advice(settling[0], fits, stops, last.pairs > 0, jitters))
    return Verdict(*settling, fits, stops, advice, tuple(history))
