"""A few lines and a table, as text, HTML or a data frame."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Table: TypeAlias = Mapping[str, Any]  # columns of equal length, by heading

MAX_CELL = 40  # characters in a cell of text


@dataclass(frozen=True)
class Report:
    """`table` between the lines `above` and `below`. Numbers are set right, and text left."""

    above: Sequence[str]
    table: Table
    below: Sequence[str] = ()

    def text(self) -> str:
        columns = []
        for heading, values in self.table.items():
            cells = [_shortened(_cell(value)) for value in (heading, *values)]
            align = str.ljust if _is_text(values) else str.rjust
            width = max(map(len, cells))
            columns.append([align(cell, width) for cell in cells])
        rows = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        return "\n\n".join("\n".join(part) for part in (self.above, rows, self.below) if part)

    def html(self) -> str:
        columns = []
        for heading, values in self.table.items():
            style = f'style="text-align: {"left" if _is_text(values) else "right"}"'
            cells = [f"<td {style}>{_escaped(_cell(value))}</td>" for value in values]
            columns.append([f"<th {style}>{_escaped(heading)}</th>", *cells])
        rows = "".join(f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
        above, below = ("<br>".join(map(_escaped, lines)) for lines in (self.above, self.below))
        # The classes tell MathJax to leave dollar signs in users' names alone.
        opening = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}<p>{above}</p><table>{rows}</table><p>{below}</p></div>"


def left_out(hidden: int, what: str = "more") -> list[str]:
    """The line that stands for the rows that a table does not show, if there are any."""
    return [f"... and {hidden:,} {what}"] if hidden > 0 else []


def _is_text(values: Any) -> bool:
    return len(values) > 0 and isinstance(values[0], str)


def _cell(value: Any) -> str:
    return f"{value + 0.0:.6g}" if isinstance(value, float | np.floating) else " ".join(str(value).split())


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_CELL else text[: MAX_CELL - 3] + "..."


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
