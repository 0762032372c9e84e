"""The component functions of an additive model."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata.data.columns import level_name
from riata.data.components import variable_values
from riata.results.plot.common import MUTED, axes, plain

DEFAULT_PANELS = 12
MAX_PANELS = 64
MAX_TICKS = 300  # in a rug
MAX_LEVELS = 12  # named on an axis
MAX_LETTERS = 16  # of such a name
FONT_SIZE = 9  # its points, where there is room


def plot_components(fit: Any, names: Any = None, ax: Any = None) -> Any:
    declaration = fit.declaration
    norms = fit.component_norms
    if names is not None:
        shown = declaration.variables.variables(names, "names")
        checks.count(len(shown), "the number of names", 1, MAX_PANELS)
    else:
        count = len(norms) if len(norms) <= DEFAULT_PANELS else np.clip(len(fit.support), 1, DEFAULT_PANELS)
        shown = np.sort(np.argsort(-norms, kind="stable")[:count])
    panels = _grid(len(shown)) if ax is None else np.ravel(ax)
    if len(panels) < len(shown):
        raise ValueError(f"ax has {len(panels)} axes, but {len(shown)} components are to be drawn")

    X = declaration.training_rows()
    for variable, panel in zip(shown.tolist(), panels, strict=False):
        name = plain(declaration.names[variable])
        levels = declaration.variables.levels_of(variable)
        span = declaration.components.spans[variable]
        discrete = bool(levels) or span.n_values < 3
        x = np.linspace(span.low, span.high, span.n_values if discrete else 200)
        x = x.round() if levels else x
        start, stop = declaration.components.starts[variable : variable + 2]
        heights = declaration.components.values(variable, x, fit.coef[start:stop])
        axes(panel).axhline(0, color="black", lw=0.5)
        style = "o" if discrete else "-"
        lines = panel.plot(x, heights, style, lw=2, color=None if norms[variable] else MUTED)
        if levels:
            _name_levels(panel, x, levels)
        elif X is not None:  # a pickled fit has no rows for a rug
            values = np.unique(variable_values(X, declaration.variables, variable))
            ticks = values[:: math.ceil(len(values) / MAX_TICKS)]
            panel.vlines(ticks, 0, 0.03, color="0.3", lw=0.4, transform=panel.get_xaxis_transform())
        panel.set(xlabel=name + ("" if norms[variable] else " (not selected)"), ylabel=f"f({name})")
        if len(lines) > 1 and variable == shown[np.argmax(norms[shown])]:
            panel.legend(
                lines, [plain(output) for output in fit.loss.output_names], fontsize=8, frameon=False
            )
    return panels


def _grid(count: int) -> Array:
    """That many panels of a new figure, on one vertical scale."""
    n_columns = count if count <= 3 else int(np.ceil(np.sqrt(count)))
    n_rows = math.ceil(count / n_columns)
    size = (3.0 * n_columns + 0.5, 2.4 * n_rows + 0.3)
    _, panels = plt.subplots(
        n_rows, n_columns, figsize=size, sharey=True, squeeze=False, layout="constrained"
    )
    panels = panels.ravel()
    for spare in panels[count:]:
        spare.remove()
    return panels[:count]


def _name_levels(panel: Any, codes: Array, levels: Any) -> None:
    """Level if they fit side by side; otherwise slanted, with each name's end at its tick."""
    named = codes[:: math.ceil(len(codes) / MAX_LEVELS)]
    names = [plain(level_name(levels[int(code)]), MAX_LETTERS) for code in named]
    room = 0.75 * panel.get_window_extent().width * 72 / panel.figure.dpi / len(named)  # points for each name
    size = min(FONT_SIZE, room)
    style: dict[str, Any] = {}
    if 0.65 * size * max(map(len, names)) > room:  # a letter is up to that share of its size wide
        steep = room < 1.5 * size
        style = {"rotation": 90} if steep else {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    panel.set_xticks(named, names, fontsize=size, **style)
    panel.set_xlim(codes[0] - 0.5, codes[-1] + 0.5)
