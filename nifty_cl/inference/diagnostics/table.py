"""The layout of minisanity's table, which users' logs and scripts depend on."""

from typing import Any

import numpy as np

from ...base.text import printable

_TITLES = {"data_residuals": "Data residuals", "latent_variables": "Latent space"}
_NARROWEST_KEY, _WIDEST_KEY = 18, 42
_RED, _YELLOW, _PLAIN = "\033[31m\033[1m", "\033[33m\033[1m", "\033[0m"


def _number(value: Any) -> str:
    return f"{value:.1e}" if abs(value) >= 1e9 else f"{value:.1f}"


def _estimate(entry: dict[str, Any]) -> str:
    return " ± ".join(_number(entry[name]) for name in ("mean", "std") if entry[name] is not None)


def _coloured(text: str, chi_square: float) -> str:
    if not 1 / 5 <= chi_square <= 5:
        return _RED + text + _PLAIN
    return text if 1 / 2 <= chi_square <= 2 else _YELLOW + text + _PLAIN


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
