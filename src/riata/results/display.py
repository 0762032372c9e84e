"""Results as text, HTML and data frames."""

import html
from typing import Any

import numpy as np

from riata.results.objective import as_text

MOST_ROWS = 40


def fit_summary(fit: Any) -> str:
    lines = [as_text(fit.declaration), *fit.declaration.notes(), repr(fit)]
    lines.append(f"{'(intercept)':20} {np.round(fit.intercept, 6)}")
    lines += [f"{fit.names[j]:20} {np.round(fit.coef[j], 6)}" for j in fit.support[:MOST_ROWS]]
    return "\n".join([*lines, repr(fit.certificate)])


def fit_html(fit: Any) -> str:
    return f"<pre>{html.escape(fit_summary(fit))}</pre>"
