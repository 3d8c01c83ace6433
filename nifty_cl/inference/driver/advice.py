"""What a verdict tells the user to try. Each function returns sentences that follow "Try:"."""

from collections.abc import Collection, Mapping, Sequence

from .drift import Drift
from .history import Record
from .nonlinearity import Excess
from .settling import Settling

#: The phases and kinds of the solvers that stopped short of their tolerance.
Stops = Collection[tuple[str, str]]

_LIMITS = ("iteration_limit", "cg_limit", "line_search_limit", "step_limit")
_UNFINISHED = "the samples are unfinished and misjudge the uncertainty."
_REMEDIES = {
    ("sampling", "iteration_limit"): (
        f"accelerate=True, or more steps for sampling_iteration_controller: {_UNFINISHED}"
    ),
    ("sampling", "unfinished"): (
        f"no solver arguments, or a much lower tolerance for sampling: {_UNFINISHED}"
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
# A solver that is passed alone would turn the acceleration off.
_ACCELERATED_REMEDIES = _REMEDIES | {
    ("sampling", kind): (
        f"a sampling_iteration_controller with {change}, and accelerate=True: {_UNFINISHED}"
    )
    for kind, change in (
        ("iteration_limit", "more steps (float32 may need float64 instead)"),
        ("unfinished", "a much lower tolerance"),
    )
}
_SOLVER_ARGUMENTS = {
    "sampling": "sampling_iteration_controller",
    "nonlinear sampling": "nonlinear_sampling_minimizer",
    "minimisation": "kl_minimizer",
}


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


def _is_limited(phase: str, stops: Stops) -> bool:
    return any((phase, kind) in stops for kind in _LIMITS)


def on_curvature(last: Record, excess: Excess | None, stops: Stops) -> list[str]:
    """For samples that do not follow the model's curvature."""
    if excess is None or excess.severity <= 1:
        return []
    harm = "which inflates the misfit, and a noise level that is inferred."
    if last.method == "MGVI":
        return [f'method="geovi": the model is too non-linear for the samples of MGVI, {harm}']
    if not _is_limited("nonlinear sampling", stops):
        return []
    remedy = "a nonlinear_sampling_minimizer with more steps"
    remedy = (
        f"{remedy}, and accelerate=True" if last.accelerated else f"accelerate=True, or {remedy}"
    )
    return [f"{remedy}: the samples are not bent far enough, {harm}"]


def on_progress(
    last: Record,
    energy: Settling,
    drifts: Mapping[str, Drift] | None,
    stops: Stops,
    is_too_curved: bool,
) -> list[str]:
    """For a run that has not come to rest."""
    if keys := [repr(key) for key, drift in (drifts or {}).items() if drift.travelling]:
        remedy = (
            "more iterations" if last.accelerated else "accelerate=True, or many more iterations"
        )
        return [f"{remedy}: {_listed(keys)} {'are' if keys[1:] else 'is'} still travelling."]
    if energy.settled:
        too_early = "more iterations: one alone cannot tell whether the hyperparameters still move."
        return [too_early] if drifts is None else []
    if is_too_curved:  # That alone makes the energy jump.
        return []
    if energy.only_jitters:
        return [
            "more samples, for at least two more iterations: the energy has stopped falling, but"
            " each new set of samples still moves the mean."
        ]
    remedies = ["more iterations"]
    if not last.accelerated:
        remedies += ["accelerate=True"] * (last.pairs > 0)
        remedies += ["more steps for kl_minimizer"] * _is_limited("minimisation", stops)
    return [", or ".join(remedies) + "."]


def on_fits(last: Record, ratings: Mapping[str, str], is_final: bool) -> list[str]:
    """For data sets that do not fit. Unless `is_final`, other advice may cure them too."""
    richer = "more noise, wider priors or a richer model, and a look for outliers"
    smaller = "a smaller noise level" if last.pairs else "n_samples > 0, as MAP can overfit"
    remedies = {
        "too high": richer if is_final else f"if the misfit stays, {richer}",
        "too low": f"whose residuals are smaller than the noise, {smaller}",
        "correlated": (
            "whose neighbouring residuals are alike, a more flexible model, such as a flatter"
            " spectrum: either signal is taken for noise, or the noise is not independent"
        ),
        "no data": "of which no value counts, a look for weights that are zero",
    }
    return [
        f"for {_listed(names)}, {remedy}."
        for rating, remedy in remedies.items()
        if (names := [name for name, own in ratings.items() if own == rating])
    ]


def on_explosion(record: Record) -> str:
    """For a run whose energy rose out of all bounds in the iteration of `record`."""
    return (
        f"a model or priors that suit the data better, or more samples: iteration {record.index}"
        " diverged, and the result is of no use."
    )


def on_solvers(last: Record, stops: Stops) -> list[str]:
    """For solvers whose stop does harm."""
    remedies = _ACCELERATED_REMEDIES if last.accelerated else _REMEDIES
    advice = [remedy for stop, remedy in remedies.items() if stop in stops]
    failures = (stop for stop in stops if stop not in remedies and stop[1] not in _LIMITS)
    for phase in dict.fromkeys(phase for phase, _ in failures):
        advice.append(
            f"extra.check_operator on the model, as {_SOLVER_ARGUMENTS.get(phase, 'a solver')}"
            " failed; a wrong Jacobian or too little precision does that."
        )
    return advice
