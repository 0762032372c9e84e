"""The dual of a piecewise-linear loss as a linear program, solved by HiGHS on a growing set of columns.

The variables are subgradients u of the loss, each in a box. Column j of X asks low_j <= x_j'u <= high_j,
and the intercept asks sum u = 0. A column joins the program only once it is violated. That, like a change of
the limits, leaves the last basis dual feasible, so the dual simplex method resumes from it.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array
from riata.problem import Problem

PIVOTS = 500  # at a time, between which Ctrl-C is seen
MOST_PIVOTS = 2_000_000
TOLERANCE = 1e-9
NEARLY = 0.05  # of its limit: how close a column must come to join with the violated ones
BATCH = 4_000_000  # entries of X made dense at a time


class DualProgram:
    """Minimise cost'u; or, given `rate`, the t >= 0 for which the limits widened by t rate_j can be met.

    Args:
        lower: The box of u, with `upper`. A row whose box is a point is no variable of the program.
        unit: The size of a typical |u_i|. HiGHS's tolerances are absolute, so it sees u / unit.
    """

    def __init__(
        self,
        problem: Problem,
        lower: Array,
        upper: Array,
        unit: float,
        cost: Array | None = None,
        rate: Array | None = None,
        intercept_rate: float = 0.0,
    ) -> None:
        import highspy

        self.problem, self.rate, self.unit = problem, rate, unit
        self.rows = np.flatnonzero(lower < upper)
        self.box = lower[self.rows], upper[self.rows]
        self.settled = np.where(lower < upper, 0.0, lower)
        self.settled_pull = problem.design.rmatmul(self.settled) if self.settled.any() else 0.0
        # Each constraint's column of X, the side that it holds (0 for both), and what was subtracted from it.
        self.columns, self.sides, self.shifts = np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0)
        self.u, self.t = self.settled.copy(), 0.0
        self.statuses = highspy.HighsModelStatus
        self.highs = highs = highspy.Highs()
        options: dict[str, Any] = {
            "output_flag": False,
            "presolve": "off",
            "solver": "simplex",
            "simplex_dual_edge_weight_strategy": 1,  # Devex: steepest edge starts afresh with each new row
            "simplex_scale_strategy": 0,
            "simplex_iteration_limit": PIVOTS,
            "small_matrix_value": 1e-12,
            "primal_feasibility_tolerance": TOLERANCE,
            "dual_feasibility_tolerance": TOLERANCE,
        }
        for name, value in options.items():
            highs.setOptionValue(name, value)

        n = len(self.rows)
        costs = np.append(np.zeros(n) if cost is None else cost[self.rows], 1.0)
        highs.addVars(n + 1, np.append(self.box[0] / unit, 0.0), np.append(self.box[1] / unit, np.inf))
        highs.changeColsCost(n + 1, np.arange(n + 1, dtype=np.int32), costs)
        rates = np.zeros(0) if rate is None else (rate / problem.norms)[rate > 0]
        self.rate_unit = float(rates.min()) if len(rates) else 1.0
        self.exact_sum = problem.intercept and not intercept_rate
        if problem.intercept:
            sides = np.array([0] if self.exact_sum else [-1, 1])
            limit = np.full(len(sides), -self.settled.sum() / unit)
            entries = np.column_stack([np.ones((len(sides), n)), -sides * intercept_rate / self.rate_unit])
            self._append(entries, *_one_sided(limit, limit, sides))
        self.first = highs.getNumRow()

    def solve(self, low: Array, high: Array, most_rounds: int | None = None) -> bool:
        """Set `u` and `t` for these limits, and say whether they are optimal."""
        self.low, self.high = low, high
        for row, limits in enumerate(np.column_stack(self._limits(slice(None))).tolist(), self.first):
            self.highs.changeRowBounds(row, *limits)
        for _ in range(most_rounds or 10_000):
            if not self._run():
                return False
            pull = self.problem.design.rmatmul(self.u)
            widened = 0.0 if self.rate is None else self.t * self.rate
            excess = (np.maximum(pull - high, low - pull) - widened) / self.problem.norms
            sides = np.zeros(len(pull), np.intp) if self.rate is None else np.where(pull > high, 1, -1)
            excess[self.columns[self.sides == sides[self.columns]]] = 0.0
            violated = np.flatnonzero(excess > TOLERANCE * max(self.unit, 1e-3 * abs(self.u).sum()))
            if not len(violated):
                return True
            if self.rate is None:  # new rows cost a factorisation, so take those that will soon be needed too
                nearly = excess > -NEARLY * high / self.problem.norms
                nearly[self.columns] = False
                violated = np.flatnonzero(nearly | (excess > 0))
                self._prune(pull)
            most = min(max(25, len(self.columns) // 2), max(1, BATCH // len(self.u)))
            worst = violated[np.argsort(-excess[violated], kind="stable")[:most]]
            self._admit(worst, sides[worst])
        return False

    def multipliers(self) -> tuple[Array, float]:
        """The coefficients and the intercept, in the units of `cost`. Slack columns have exactly zero."""
        duals, coef = np.array(self.highs.getSolution().row_dual), np.zeros(self.problem.size)
        held = duals[self.first :]
        coef[self.columns] = np.where(abs(held) > 1e-13, held, 0.0) / self.problem.norms[self.columns]
        return coef, float(duals[: self.first].sum() - self.shifts @ coef[self.columns])

    def rescale(self, unit: float) -> None:
        """Take a new `unit`, in a program with a `cost`, whose every row is a variable."""
        self.unit, n = unit, len(self.rows)
        self.highs.changeColsBounds(n, np.arange(n, dtype=np.int32), self.box[0] / unit, self.box[1] / unit)

    def _run(self) -> bool:
        for _ in range(MOST_PIVOTS // PIVOTS):
            self.highs.run()
            if (status := self.highs.getModelStatus()) != self.statuses.kIterationLimit:
                break
        values = np.array(self.highs.getSolution().col_value)
        if len(values):
            self.u = self.settled.copy()
            self.u[self.rows] = np.clip(values[:-1] * self.unit, *self.box)
            self.t = float(values[-1] * self.unit / self.rate_unit)
        return bool(status == self.statuses.kOptimal)

    def _prune(self, pull: Array) -> None:
        """Drop the columns that are far inside their limits. Their slacks are basic: the basis survives."""
        slack = abs(pull[self.columns]) < (1 - 3 * NEARLY) * self.high[self.columns]
        if len(self.columns) > 100 and slack.any():
            self.highs.deleteRows(int(slack.sum()), (self.first + np.flatnonzero(slack)).astype(np.int32))
            self.columns, self.sides, self.shifts = (
                self.columns[~slack],
                self.sides[~slack],
                self.shifts[~slack],
            )

    def _admit(self, columns: Array, sides: Array) -> None:
        entries, norms = self.problem.design.columns(columns)[self.rows].T, self.problem.norms[columns]
        # As sum u = 0, a constant may be taken from a column. The median gives a sparse one its zeros back.
        shifts = np.median(entries, axis=1) if self.exact_sum and len(self.rows) else np.zeros(len(columns))
        widening = np.zeros(len(columns)) if self.rate is None else self.rate[columns] / self.rate_unit
        entries = np.column_stack([entries - shifts[:, None], -sides * widening]) / norms[:, None]
        new = slice(len(self.columns), None)
        self.columns, self.sides = np.append(self.columns, columns), np.append(self.sides, sides)
        self.shifts = np.append(self.shifts, shifts)
        self._append(entries, *self._limits(new))

    def _limits(self, which: slice) -> tuple[Array, Array]:
        columns = self.columns[which]
        settled = np.broadcast_to(self.settled_pull, self.low.shape)[columns]
        settled = settled - self.shifts[which] * self.settled.sum()
        scale = self.unit * self.problem.norms[columns]
        low, high = (self.low[columns] - settled) / scale, (self.high[columns] - settled) / scale
        return _one_sided(low, high, self.sides[which])

    def _append(self, entries: Array, low: Array, high: Array) -> None:
        rows = sp.csr_array(entries)
        self.highs.addRows(len(entries), low, high, rows.nnz, rows.indptr[:-1], rows.indices, rows.data)


def _one_sided(low: Array, high: Array, sides: Array) -> tuple[Array, Array]:
    return np.where(sides > 0, -np.inf, low), np.where(sides < 0, np.inf, high)
