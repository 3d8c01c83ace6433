"""Rows of text as tables. The first row is the head."""

import html

import numpy as np


def digits_for(mean: float, std: float) -> int:
    """Enough significant digits that the spread shows in a value."""
    ratio = abs(mean) / std if std > 0 and np.isfinite(mean) else 1
    return int(np.clip(np.log10(max(ratio, 1)) + 3, 4, 16))


def as_text(cells: list[list[str]]) -> str:
    """The table for a terminal."""
    first, *widths = (max(map(len, column)) for column in zip(*cells))
    rows = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in cells)
    return "\n".join("  ".join(row) for row in rows)


def as_html(cells: list[list[str]]) -> str:
    """The table for a notebook."""
    rows = (
        "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th"] + ["td"] * len(cells), cells)
    )
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"
