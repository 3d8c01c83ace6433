"""An approximate posterior beside the exact one."""

import html
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...algebra.operator import is_operator
from ...base.checks import check_type
from ...energies.energy import EnergyOperator
from . import comparison_plot, tables
from .difference import LEVEL, Difference
from .outputs import Transform, as_named_function
from .sample_list import SampleListBase
from .spreads import spreads_of
from .summary import MOST_VALUES, hyperparameters

_HEAD = "mean", "std", "exact mean", "exact std", "shift", "by chance", "ratio", "by chance"


def _moments(mean: float, std: float, exact_mean: float, exact_std: float) -> list[str]:
    digits = tables.digits_for(exact_mean, exact_std)
    return [f"{mean:.{digits}g}", f"{std:.3g}", f"{exact_mean:.{digits}g}", f"{exact_std:.3g}"]


def _row(label: str, d: Difference, index: tuple[int, ...], among: int = 1) -> list[str]:
    """One value, which may have been picked as the worst `among` many."""
    tail = (1 - LEVEL ** (1 / among)) / 2
    return [
        label,
        *_moments(d.mean[index], d.std[index], d.exact_mean[index], d.exact_std[index]),
        f"{d.shift[index]:+.2f}",
        f"±{d.shift_by_chance(tail, index):.2f}",
        f"{d.ratio[index]:.2f}",
        f"{d.ratio_by_chance(tail, index):.2f} to {d.ratio_by_chance(1 - tail, index):.2f}",
    ]


def _field_rows(name: str, d: Difference) -> Iterator[list[str]]:
    varies = ~(np.isnan(d.shift) & np.isnan(d.ratio))
    if not (count := int(varies.sum())):
        yield [f"{name}: no pixel has a finite spread", *[""] * len(_HEAD)]
        return
    medians = (np.median(x[varies]) for x in (d.mean, d.std, d.exact_mean, d.exact_std))
    shift, error = (np.sqrt(np.nanmean(x[varies] ** 2)) for x in (d.shift, d.shift_error))
    middling = np.argsort(d.ratio_error[varies])[count // 2]
    typical = tuple(axis[middling] for axis in np.nonzero(varies))
    yield [
        f"{name}, {count} pixels",
        *_moments(*medians),
        f"{shift:.2f}",
        f"≈{error:.2f}",
        f"{np.median(d.ratio[varies]):.2f}",
        f"≈{d.ratio_by_chance(0.5, typical):.2f}",
    ]
    with np.errstate(divide="ignore"):
        badness = {"shift": abs(d.shift), "ratio": abs(np.log(d.ratio))}
    for kind, values in badness.items():
        worst = np.unravel_index(np.where(np.isnan(values), -1, values).argmax(), values.shape)
        yield _row(f"  worst {kind} {[*map(int, worst)]}", d, tuple(map(int, worst)), count)


class Comparison(tables.Table[Difference]):
    """A `Difference` for each quantity, by name. It prints as a table."""

    def __init__(self, rows: Mapping[str, Difference], counts: tuple[int, int], draws: bool):
        super().__init__(rows)
        self._counts, self._draws = counts, draws

    def _cells(self) -> list[list[str]]:
        cells = [["{} and {} samples".format(*self._counts), *_HEAD]]
        for name, d in self._rows.items():
            if d.is_field:
                cells += _field_rows(name, d)
            else:
                cells += (_row(label, d, index) for label, index in d.entries(name))
        return cells

    def _notes(self) -> list[str]:
        notes = [
            "shift = (mean − exact mean) / exact std, and ratio = std / exact std.",
            f"By chance: where sampling error alone leaves them {LEVEL:.0%} of the time.",
        ]
        if any(d.is_field for d in self._rows.values()):
            notes += ["A field's first row has the rms shift and otherwise medians; ≈ is expected."]
        return notes

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), "", *self._notes()])

    def _repr_html_(self) -> str:
        return f"{super()._repr_html_()}<p>{html.escape(' '.join(self._notes()))}</p>"

    def plot(self, file_name: str | os.PathLike[str] | None = None) -> None:
        """Save a figure of the shifts and ratios, or else show it. Under MPI, rank 0 does."""
        if self._draws:
            comparison_plot.output(self._rows, file_name)


def _quantities(op: Any) -> Any:
    if not is_operator(op):
        return op
    priors = {name: prior for name, prior in hyperparameters(op).items() if prior.op is not op}
    if not isinstance(op, EnergyOperator):
        return lambda sample: _with_priors(op.force(sample), priors, sample)
    if not priors:
        raise ValueError(
            f"found no prior of at most {MOST_VALUES} values in the likelihood op; pass the signal,"
            " or a dict of names and operators"
        )
    return priors


def _with_priors(output: Any, priors: Mapping[str, Any], sample: Any) -> dict[str, Any]:
    own = dict(output.items()) if hasattr(output, "items") else {"value": output}
    return own | {name: prior(sample) for name, prior in priors.items() if name not in own}


def compare_posteriors(
    approximate: SampleListBase,
    exact: SampleListBase,
    op: Transform | Mapping[str, Transform] = None,
) -> Comparison:
    """Compare the means and standard deviations of the samples `approximate` with those of `exact`.

    `op` chooses what is compared:

    - For an operator: its output, under the name "value" or under its keys, and the hyperparameters
      in it, in their own units as in `summary`.
    - For a likelihood: only its hyperparameters.
    - For a function, or a dict of operators by name: only the outputs.
    - For None: the latent keys.

    The result prints as a table and has a method ``plot``. It maps each name to a `Difference`,
    which has two numbers for each pixel: `shift` is the distance between the means in exact
    standard deviations, and `ratio` is the approximate standard deviation over the exact one. The
    samples are read once, a few at a time.
    """
    lists = {"approximate": approximate, "exact": exact}
    for name, samples in lists.items():
        if (count := check_type(name, samples, SampleListBase).n_samples) < 2:
            raise ValueError(f"{name} must have at least 2 samples for a spread, got {count}")
    function = as_named_function(_quantities(op))
    first, second = (spreads_of(samples, function) for samples in lists.values())
    shapes = [{name: s.mean.shape for name, s in side.items()} for side in (first, second)]
    if shapes[0] != shapes[1]:
        raise ValueError(
            "approximate and exact must have the same quantities, got the shapes"
            f" {shapes[0]} and {shapes[1]}; choose common ones with op"
        )
    if not first:
        raise ValueError(f"op must give at least one quantity, got {op!r}")
    rows = {name: Difference(first[name], second[name]) for name in first}
    counts = approximate.n_samples, exact.n_samples
    return Comparison(rows, counts, approximate.MPI_master and exact.MPI_master)
