"""Rows of text as tables. The first row is the head."""

import html
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import TypeVar

import numpy as np

Row = TypeVar("Row")


def digits_for(mean: float, std: float) -> int:
    """Enough significant digits that the spread shows in a value."""
    ratio = abs(mean) / std if std > 0 and np.isfinite(mean) else 1
    return int(np.clip(np.log10(max(ratio, 1)) + 3, 4, 16))


def as_text(cells: list[list[str]]) -> str:
    """The table for a terminal."""
    first, *widths = (max(map(len, column)) for column in zip(*cells))
    rows = ([row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in cells)
    return "\n".join("  ".join(row) for row in rows)


def as_html(cells: list[list[str]], styles: Mapping[tuple[int, int], str] | None = None) -> str:
    """The table for a notebook. `styles` gives the CSS of some cells, by row and column."""

    def cell(i: int, j: int) -> str:
        tag = "td" if i else "th"
        style = f' style="{styles[i, j]}"' if styles and (i, j) in styles else ""
        return f"<{tag}{style}>{html.escape(cells[i][j])}</{tag}>"

    rows = ("".join(cell(i, j) for j in range(len(row))) for i, row in enumerate(cells))
    return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


class Table(Mapping[str, Row]):
    """Rows by name, which print as the cells that a subclass makes of them."""

    def __init__(self, rows: Mapping[str, Row]) -> None:
        self._rows = dict(rows)

    def __getitem__(self, name: str) -> Row:
        if name not in self._rows:
            raise KeyError(f"name must be one of {list(self._rows)}, got {name!r}")
        return self._rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    @abstractmethod
    def _cells(self) -> list[list[str]]:
        """The heading, and then the lines."""

    def __repr__(self) -> str:
        return as_text(self._cells())

    def _repr_html_(self) -> str:
        return as_html(self._cells())
