"""What the lessons share.

A lesson is a notebook that defines TITLE, INTRODUCTION, CONTROLS and a function `scene`, which takes a value
for each control. The notebook calls it as a control moves; the manual calls it ahead of time for each position.
All text is Markdown, with formulas between dollar signs.
"""

import base64
import html
import io
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import marimo as mo
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

TOLERANCE = 1e-6  # within which two sides of a condition count as equal
BLUE, ORANGE, RED, GREY, SHADE = "tab:blue", "tab:orange", "tab:red", "0.45", "#dce6f2"

# Text stays text and the ids are fixed, so that a picture is small and the same at each build.
SVG_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "lesson"}
# Each student's session is a thread, and Matplotlib's settings and fonts are shared.
DRAWING = threading.Lock()
GRID = "display:grid;gap:8px;margin-bottom:1em;grid-template-columns:repeat(auto-fit,minmax(min(100%,270px),1fr))"
PICTURE = "width:100%;max-width:440px;height:auto;aspect-ratio:1;margin:0 auto"


class Control(NamedTuple):
    """A slider over numbers, a menu of words or, with no `values`, a box to type in."""

    label: str
    start: Any
    values: Sequence[Any] = ()
    on_page: Sequence[Any] = ()  # the positions in the manual; with none, it stays at `start` there


class Condition(NamedTuple):
    """One optimality condition, in the lesson's own symbols."""

    name: str
    statement: str
    evidence: str
    holds: bool


class Scene(NamedTuple):
    """All that a lesson shows at one position of its controls."""

    panels: list[Axes]
    text: str
    conditions: list[Condition]

    def markdown(self) -> str:
        items = [
            f"- **{name}: {'holds ✓' if holds else 'FAILS ✗'}**<br>{statement}<br>{evidence}"
            for name, statement, evidence, holds in self.conditions
        ]
        return "\n\n".join([self.text, *items])

    def pictures(self, address: Callable[[str], str]) -> str:
        """The panels as HTML, side by side where there is room. `address` gives the URL of an SVG text."""
        images = [
            f'<img src="{address(as_svg(ax))}" alt="{html.escape(ax.get_title())}" style="{PICTURE}">'
            for ax in self.panels
        ]
        return f'<div style="{GRID}">{"".join(images)}</div>'


def steps(start: float, stop: float, step: float) -> list[float]:
    """Evenly spaced positions, with both ends."""
    return (np.arange(start, stop + step / 2, step).round(6) + 0.0).tolist()


def number(value: float, digits: int = 3) -> str:
    """To so many decimals, and never -0."""
    return f"{round(float(value), digits) + 0.0:g}"


def vector(values: Iterable[float], digits: int = 3) -> str:
    """A tuple of numbers, in LaTeX."""
    return "(" + r",\ ".join(f"{{{number(value, digits)}}}" for value in values) + ")"


def panel(title: str, **settings: Any) -> Axes:
    """Axes on a figure that fits a phone, with room below them for a legend."""
    ax = Figure(figsize=(3.7, 3.7)).add_axes((0.18, 0.27, 0.78, 0.64))
    ax.set_title(title, fontsize=10, y=1)
    ax.tick_params(labelsize=9)
    ax.locator_params(nbins=5)
    ax.set(**settings)
    return ax


def logarithmic(ax: Axes, axis: str, ticks: Sequence[float]) -> None:
    """A scale that is logarithmic but for the part around 0, within the least positive tick."""
    getattr(ax, f"set_{axis}scale")("symlog", linthresh=min(tick for tick in ticks if tick > 0))
    getattr(ax, f"set_{axis}ticks")(ticks, [f"{tick:g}" for tick in ticks])
    ax.minorticks_off()


def as_svg(ax: Axes) -> str:
    """The panel, with its legend below the axes, where it can cover nothing."""
    if ax.get_legend_handles_labels()[0]:
        ax.figure.legend(loc="lower center", ncols=2, fontsize=9, frameon=False, columnspacing=1)
    text = io.StringIO()
    with matplotlib.rc_context(SVG_SETTINGS):
        ax.figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    two_decimals = re.sub(r"(\.\d\d)\d{3,}", r"\1", text.getvalue())
    return re.sub(r"\s+", " ", two_decimals[two_decimals.index("<svg") :])


def data_url(svg: str) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def widgets(controls: dict[str, Control]) -> mo.ui.dictionary:
    """The notebook's controls."""

    def widget(control: Control) -> Any:
        options = {"value": control.start, "label": control.label, "full_width": True}
        if not control.values:
            return mo.ui.text(**options)
        if isinstance(control.start, str):
            return mo.ui.dropdown(control.values, allow_select_none=False, **options)
        return mo.ui.slider(steps=list(control.values), show_value=True, debounce=True, **options)

    return mo.ui.dictionary({name: widget(control) for name, control in controls.items()})


def show(scene: Callable[..., Scene], values: dict[str, Any]) -> mo.Html:
    """The notebook's output for these values of its controls."""
    with DRAWING:
        shown = scene(**values)
        pictures = shown.pictures(data_url)
    return mo.vstack([mo.Html(pictures), mo.md(shown.markdown())])
