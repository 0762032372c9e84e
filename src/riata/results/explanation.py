"""The KKT conditions of one solution, as a table and in words."""

import html
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata._common.pickling import Withheld
from riata.certificate import Certificate, certifier_for
from riata.certificate.base import KKTRows, Limit
from riata.data.mutation_guard import checked_once
from riata.penalties.custom import Constraints
from riata.problem import Problem
from riata.problem.declaration import Declaration
from riata.results import display
from riata.results.kkt_conditions import Condition, blamed_rows, kkt_conditions
from riata.results.objective import as_text
from riata.results.report import left_out
from riata.results.saving import ModelResult

COLUMNS = ("name", "coef", "gradient", "threshold", "subgradient", "violation")
MAX_ROWS = 25


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(ModelResult):
    """The KKT conditions of a solution, in words and as a table, as `Fit.explain` returns them.

    The table has a row per coefficient, group or edge, and is indexed by column: `table["gradient"]`.
    The columns are `name`, `coef`, `gradient`, `threshold`, `subgradient` and `violation`. At a solution,
    gradient + threshold * subgradient = 0 in every row that no bound holds; a group's row has the norms of
    those vectors, so there gradient = threshold * subgradient. An edge's row has a difference of the
    coefficients, and minus its dual variable as the gradient. Values are on the scale that the penalty saw.

    Attributes:
        certificate: The verdict that the table explains.
        kind: What a row stands for: "coefficient", "group" or "edge".
        conditions: The four KKT conditions, each with `name`, `statement`, `evidence` and `holds`.
        lam: The strength of the penalty.
        limits: The slack and multiplier of the bound form, of each bound and of each constraint.
        bound: The bound on the penalty, if the fit is of the bound form.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((40, 5))
        >>> y = 3 * X[:, 0] + 0.5 * rng.standard_normal(40)
        >>> table = ri.lasso(X, y).fit(lam=0.5).explain()
        >>> all(condition.holds for condition in table.conditions)
        True
        >>> round(float(table["gradient"][0]), 4), float(table["threshold"][0])
        (-0.5, 0.5)
    """

    declaration: Declaration
    certificate: Certificate
    rows: KKTRows
    limits: list[Limit]
    lam: float
    bound: float | None = None
    columns = COLUMNS
    saved = ("kind", "conditions", "_text")

    @cached_property
    def kind(self) -> str:
        """What a row stands for."""
        return self.rows.kind

    def __getitem__(self, column: str) -> Array:
        if column not in COLUMNS:
            raise KeyError(f"{column!r} is not one of the columns {', '.join(COLUMNS)}")
        return np.asarray(getattr(self.rows, column))

    def __len__(self) -> int:
        return len(self.rows.coef)

    def __iter__(self) -> Iterator[str]:
        return iter(COLUMNS)

    def keys(self) -> tuple[str, ...]:
        return COLUMNS

    @cached_property
    def conditions(self) -> list[Condition]:
        """Stationarity, primal feasibility, dual feasibility and complementary slackness, with numbers."""
        return kkt_conditions(
            _as_explained(self.certificate.problem), self.certificate, self.rows, self.limits
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw each gradient against its threshold, and return the Matplotlib axes.

        Args:
            ax: The axes to draw on; by default those of a new figure.
        """
        from riata.results.plot.kkt import plot_kkt

        return plot_kkt(self, ax)

    def to_frame(self, backend: str | None = None) -> Any:
        """The table as a data frame.

        Args:
            backend: "pandas", "polars" or "pyarrow"; by default the kind that X was, or else one installed.
        """
        return display.as_frame({column: self[column] for column in COLUMNS}, self.declaration, backend)

    def __getstate__(self) -> dict[str, Any]:
        """Without a signal's or a kernel model's table, or a hard margin's limits: they go row by row."""
        rows: Any = self.rows
        if self.declaration.coefficient_per_row:
            rows = Withheld()
        elif isinstance(rows, KKTRows):
            rows = replace(rows, name=list(rows.name))
        hard = self.lam == 0 and getattr(self.declaration.loss, "hard_margin", False)
        return super().__getstate__() | {"rows": rows, "limits": Withheld() if hard else self.limits}

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        why = "" if self.bound is None else f", the multiplier of penalty <= {self.bound:g}"
        heading = f"{as_text(self.declaration)}, at lam = {self.lam:.6g}{why}"
        conditions = [
            f"{number}. {name} {'holds' if holds else 'FAILS'}: {statement}\n   {evidence}"
            for number, (name, statement, evidence, holds) in enumerate(self.conditions, 1)
        ]
        tightest = sorted(self.limits, key=lambda limit: limit.slack)[:MAX_ROWS]
        limits = [
            f"{each.name}: slack {each.slack:.4g}, multiplier {each.multiplier:.4g}" for each in tightest
        ]
        paragraphs = ([heading], conditions, limits, self._table_lines(), [repr(self.certificate)])
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    def _table_lines(self) -> list[str]:
        """The violated rows first, then the largest, as many as fit; in their own order."""
        wrong = blamed_rows(self.rows, self.certificate)
        ranked = np.lexsort((-abs(self.rows.gradient), -abs(self.rows.coef), ~wrong))
        shown = np.sort(ranked[:MAX_ROWS])
        width = max([4, *(len(self.rows.name[i]) for i in shown)])
        lines = [f"{'name':{width}}" + "".join(f"{column:>13}" for column in COLUMNS[1:])]
        for i in shown:
            values = "".join(f"{getattr(self.rows, column)[i] + 0.0:13.4g}" for column in COLUMNS[1:])
            lines.append(f"{self.rows.name[i]:{width}}{values}")
        return lines + left_out(len(self) - len(shown), "more rows")

    def _repr_html_(self) -> str:
        """The sentences wrap; the table keeps its columns, and scrolls if it must."""
        sentences, table, verdict = html.escape(repr(self)).rsplit("\n\n", 2)
        wrapped = '<pre style="white-space: pre-wrap">{}</pre>'.format
        return f'{wrapped(sentences)}<pre style="overflow-x: auto">{table}</pre>{wrapped(verdict)}'


def _as_explained(problem: Problem) -> Problem:
    """With the user's constraints as they were written, so that each has its own slack and multiplier."""
    written = problem.as_written
    return written if any(isinstance(term, Constraints) for term in written.terms) else problem


@checked_once()
def explain(declaration: Declaration, certificate: Certificate, bound: float | None) -> Explanation:
    problem = _as_explained(certificate.problem)
    point = certificate.point
    problem.guard.check()
    certifier = certifier_for(problem)
    limits = certifier.limits(problem, point)
    if bound is not None:
        slack = bound - problem.bounded_size(point.coef)
        limits = [Limit(f"penalty <= {bound:g}", slack, point.lam, slack < -certificate.tol * bound), *limits]
    return Explanation(declaration, certificate, certifier.rows(problem, point), limits, point.lam, bound)
