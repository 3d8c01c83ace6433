"""The layout of minisanity's table, which users' logs and scripts depend on."""

import re
from typing import Any, Protocol

import numpy as np

from ...base.text import printable
from ..samples.tables import as_html

_TITLES = {"data_residuals": "Data residuals", "latent_variables": "Latent space"}
_NARROWEST_KEY, _WIDEST_KEY = 18, 42
_RED, _YELLOW, _PLAIN = "\033[31m\033[1m", "\033[33m\033[1m", "\033[0m"
_STYLES = {_RED: "background:#f4a6a6;color:black", _YELLOW: "background:#ffe58f;color:black"}


def _number(value: Any) -> str:
    return f"{value:.1e}" if abs(value) >= 1e9 else f"{value:.1f}"


def _estimate(entry: dict[str, Any]) -> str:
    return " ± ".join(_number(entry[name]) for name in ("mean", "std") if entry[name] is not None)


def _colour(chi_square: float) -> str:
    if not 1 / 5 <= chi_square <= 5:
        return _RED
    return "" if 1 / 2 <= chi_square <= 2 else _YELLOW


def _coloured(text: str, chi_square: float) -> str:
    return colour + text + _PLAIN if (colour := _colour(chi_square)) else text


def formatted(values: dict[str, Any], terminal_colors: bool) -> str:
    """Return the table for the result of `fit_statistics`."""
    means = [item for section in values["scmean"].values() for item in section.items()]
    key_width = min(_WIDEST_KEY, max([_NARROWEST_KEY, *(len(printable(key)) for key, _ in means)]))
    mean_width = 26 if any(np.iscomplexobj(entry["mean"]) for _, entry in means) else 14

    def row(start: str, mean: str, counted: Any, ignored: Any) -> str:
        return f"{start}{' ' + mean:>{mean_width}}{counted:>11}{ignored:>11}"

    head = row("reduced χ²".rjust(key_width + 13), "mean", "# dof", "# ign. dof")
    lines = ["=" * len(head), head, "-" * len(head)]
    for section, title in _TITLES.items():
        lines.append(title)
        for key, chi_square in values["redchisq"][section].items():
            label = printable(key)
            label = label if len(label) <= key_width else label[: key_width - 1] + "…"
            cell = _estimate(chi_square).rjust(11)
            cell = _coloured(cell, chi_square["mean"]) if terminal_colors else cell
            counts = values["ndof"][section][key], values["nigndof"][section][key] or "-"
            mean = _estimate(values["scmean"][section][key])
            lines.append(row(f"  {label:<{key_width}}{cell}", mean, *counts))
    return "\n".join([*lines, lines[0]])


def _as_html(values: dict[str, Any]) -> str:
    cells, styles = [["", "key", "reduced χ²", "mean", "# dof", "# ign. dof"]], {}
    for section, title in _TITLES.items():
        for key, chi_square in values["redchisq"][section].items():
            if colour := _colour(chi_square["mean"]):
                styles[len(cells), 2] = _STYLES[colour]
            estimates = map(_estimate, (chi_square, values["scmean"][section][key]))
            counts = values["ndof"][section][key], values["nigndof"][section][key] or "-"
            cells.append([title, printable(key), *estimates, *map(str, counts)])
    return as_html(cells, styles)


class _Printer(Protocol):
    def text(self, text: str) -> None: ...


class FitTable(str):
    """The text of minisanity's table, which IPython and notebooks show as a table."""

    _html: str | None = None

    @classmethod
    def of(cls, values: dict[str, Any], terminal_colors: bool) -> "FitTable":
        """The table for the result of `fit_statistics`."""
        table = cls(formatted(values, terminal_colors))
        table._html = _as_html(values)
        return table

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)  # Stored results then open without this class.

    def _repr_pretty_(self, printer: _Printer, cycle: bool) -> None:
        printer.text(re.sub(r"\033\[\d+m", "", self))

    def _repr_html_(self) -> str | None:
        return self._html
