"""A hinge or quantile loss with an l1 penalty, solved by the simplex method on a block of X at a time.

The block holds the vertex's own rows and columns, the rows nearest their kinks and the columns nearest their
thresholds. Other columns stay at zero, and other rows keep their slopes.
After each block, two passes over X show whether that was right.

Columns are scaled to norm 1 and eta to the loss's reach. Terms are numbered: the N rows, the p columns
and the intercept.
"""

import numpy as np

from riata._common.arrays import EPS, Array
from riata.losses.piecewise import PiecewiseLinear
from riata.problem import Point, Problem
from riata.solvers.piecewise.lines import by_rows, scaled_rows
from riata.solvers.piecewise.pivots import OPTIMAL, UNBOUNDED, descend

JITTER = 1e-9  # added at random to the kinks, so that no two meet and the method cannot cycle
PRECISION = 1e-9  # of the size of u: a violation that is left alone
MIN_PRECISION = 1e-14
ROUNDING = 1e-12
MIN_ROWS, MIN_COLUMNS = 200, 30  # in a block, beyond those of the vertex
MAX_WORK = 2e9  # multiplications at a time, between which Ctrl-C is seen
MAX_BLOCKS = 10_000
MAX_CROSSED = 0.02  # rows outside a block that change sides, for each row in it
GROW, SHRINK, MEMORY = 2, 0.8, 0.8
MAX_IDLE = 5  # blocks in a row that gain nothing


class Vertex:
    """The fit at any l1 weights, each from the last. X[rows][:, columns] is the `basis`.

    `terms`, `sides` and `u` are as for `descend`; `excess` is each row's r, and `pull` is X'u.
    """

    def __init__(self, problem: Problem, fineness: float = 1.0) -> None:
        """`fineness` multiplies the jitter and the violations that are left alone."""
        loss, (n, p) = problem.loss, problem.design.shape
        assert isinstance(loss, PiecewiseLinear)
        self.problem, self.n, self.reach = problem, n, loss.reach
        self.centre = float(loss.initial_intercept()) * problem.intercept
        self.kinks = (loss.kinks - self.centre) / self.reach
        self.jittered = self.kinks + max(fineness * JITTER, 10 * ROUNDING) * np.random.default_rng(0).uniform(
            -1, 1, n
        )
        self.terms = np.zeros((3, n + p + 1))
        self.terms[:2, :n] = loss.slopes
        self.precision = max(fineness * PRECISION, MIN_PRECISION) * np.concatenate(
            [loss.row_weights, np.ones(p + 1)]
        )

        self.rows, self.columns = np.zeros((2, 0), np.intp)
        self.basis, self.inverse = np.zeros((2, 0, 0))
        self.coef, self.excess = np.zeros(p + 1), -self.jittered
        self.sides = np.concatenate([np.where(self.excess > 0, 1, -1), np.zeros(p + 1, int)])
        self.u = np.where(self.excess > 0, loss.slopes[1], loss.slopes[0])
        self.speeds = np.ones(n)  # how fast each row has lately moved
        self.pull, self.spare = self._pull(self.u), MIN_ROWS

    def solve(self, lam: float, l1: Array, most_blocks: int | None = None) -> Point:
        n, terms = self.n, self.terms
        terms[1, n:-1] = l1 / self.problem.norms
        terms[0, n:-1] = -terms[1, n:-1]
        weakest = terms[1, n:-1].min(initial=1.0, where=l1 > 0)
        self.objective = self._objective(self.excess, self.coef)
        u, size, idle = self._balanced(), max(abs(self.u).sum(), weakest), 0
        if solved := bool(((terms[0, :n] <= u) & (u <= terms[1, :n])).all()):  # the last vertex may still do
            self.u, self.pull = u, self._pull(u)
        for _ in range(most_blocks or MAX_BLOCKS):
            last, size = (
                size,
                max(abs(self.u).sum(), weakest),
            )  # once the loss can be zero, u shrinks with lam
            terms[2] = size * self.precision
            violations = abs(self.pull) - terms[1, n:]
            violations[self.columns] = np.nan  # which sorts last
            if solved and size > 0.01 * last and not (violations > 2 * terms[2, n:]).any():
                break
            objective, spare = self.objective, self.spare
            solved = self._descend(*self._choose(violations))
            idle = 0 if self.objective < objective or self.spare > spare else idle + 1
            if idle > MAX_IDLE:
                break
        return self._point(lam)

    def _choose(self, violations: Array) -> tuple[Array, Array]:
        """The rows and the columns that join the vertex's own in the next block."""
        k, distances = len(self.rows), abs(self.excess) / (self.speeds + 0.1)
        distances[self.rows] = np.inf
        columns = len(violations) - (not self.problem.intercept)
        near = _least(distances, min(self.spare + k, self.n - k))
        return near, _least(-violations[:columns], min(MIN_COLUMNS + k // 3, columns - k))

    def _descend(self, near: Array, waiting: Array) -> bool:
        """Move to the best vertex of a block. Says whether it was reached, and no other row changed sides."""
        n, rows, columns = self.n, np.concatenate([self.rows, near]), np.concatenate([self.columns, waiting])
        block, chosen, k = (
            Block(self.problem, rows, columns),
            np.concatenate([rows, n + columns]),
            len(self.rows),
        )
        first, terms, own_sides = (
            block.rows(np.arange(k)),
            self.terms.take(chosen, axis=1),
            self.sides[chosen],
        )
        edges = np.eye(len(columns))
        edges[:k, :k], edges[k:, :k] = self.inverse.T, -(self.inverse @ first[:, k:]).T
        tight = np.concatenate([np.arange(k), np.arange(len(rows) + k, len(chosen))])
        values = np.concatenate([self.excess[rows], self.coef[columns]])
        slopes = np.concatenate([self.u[rows], self._thresholds(), np.zeros(len(waiting))])
        gradient = self.pull[columns] - slopes[:k] @ first + slopes[len(rows) :]
        most = int(min(MAX_WORK / (edges.size + block.work) + 1, 10 * len(columns) + len(rows)))
        outcome = descend(block.parts, edges, tight, terms, values, own_sides, slopes, gradient, most)
        sides, u = self.sides.copy(), self.u.copy()
        sides[chosen], u[rows] = own_sides, slopes[: len(rows)]

        # The new vertex is worked out afresh from its basis, whose inverse lies among the edges.
        held, active = np.flatnonzero(tight < len(rows)), np.flatnonzero(own_sides[len(rows) :])
        basis, coef = block.rows(tight[held])[:, active], np.zeros(len(self.coef))
        inverse = _checked(basis, edges[held][:, active].T)
        coef[columns[active]] = _refined(basis, inverse, self.jittered[rows[tight[held]]])
        fitted = block.times(coef[columns])[np.argsort(rows)] if len(rows) == n else self._fitted(coef)
        excess = fitted - self.jittered
        wrong = sides * np.concatenate([excess, coef]) < -ROUNDING - 4 * EPS * abs(coef).sum()
        crossed, objective = wrong[:n], self._objective(excess, coef)

        # Rows outside the block may have crossed their kinks, and made this vertex no better.
        worse = len(rows) < n and crossed.any() and objective >= self.objective
        too_few = worse or outcome == UNBOUNDED or crossed.sum() > MAX_CROSSED * len(near)
        self.spare = min(int(GROW * self.spare), n) if too_few else max(int(self.spare * SHRINK), MIN_ROWS)
        moved = abs(excess - self.excess)
        self.speeds = MEMORY * self.speeds + moved / (moved.mean() or 1.0)
        if worse:
            return False
        sides[wrong] *= -1
        self.u = np.where(crossed, self.terms[:2, :n].sum(axis=0) - u, u)
        self.rows, self.columns, self.basis, self.inverse = rows[tight[held]], columns[active], basis, inverse
        self.sides, self.coef, self.excess, self.pull = sides, coef, excess, self._pull(self.u)
        self.objective = min(objective, self.objective)
        return outcome == OPTIMAL and not crossed.any()

    def _balanced(self) -> Array:
        """u, changed on the vertex's rows so that it balances the penalty on the vertex's columns."""
        u = self.u.copy()
        u[self.rows] -= (self.pull[self.columns] + self._thresholds()) @ self.inverse
        return u

    def _thresholds(self) -> Array:
        """The slope of the penalty on each of the vertex's columns."""
        return self.sides[self.n + self.columns] * self.terms[1, self.n + self.columns]

    def _fitted(self, coef: Array) -> Array:
        return self.problem.design.matmul(coef[:-1] / self.problem.norms) + coef[-1]

    def _pull(self, u: Array) -> Array:
        return np.append(
            self.problem.design.rmatmul(u) / self.problem.norms, u.sum() * self.problem.intercept
        )

    def _objective(self, excess: Array, coef: Array) -> float:
        values = np.concatenate([excess, coef])
        slopes = np.where(values > 0, self.terms[1], self.terms[0])
        return float(slopes[values != 0] @ values[values != 0])

    def _point(self, lam: float) -> Point:
        """The vertex without its jitter."""
        coef = np.zeros(len(self.coef))
        found = _refined(self.basis, self.inverse, self.kinks[self.rows])
        coef[self.columns] = np.where(abs(found) > 10 * ROUNDING, found, 0.0) * self.reach
        u = np.clip(self._balanced(), *self.terms[:2, : self.n])
        return Point(lam, coef[:-1] / self.problem.norms, np.asarray(self.centre + coef[-1]), u)


class Block:
    """Some rows and scaled columns of X, as `values` less `shift`, so that sparse ones stay so."""

    def __init__(self, problem: Problem, rows: Array, columns: Array) -> None:
        design, ones = problem.design, columns == len(problem.norms)
        index = np.where(ones, 0, columns)
        self.values, shift = scaled_rows(design, index, ~ones / problem.norms[index], rows)
        self.shift = shift - ones
        self.parts = (*by_rows(self.values), self.shift)
        self.work = self.values.size * (4 if design.sparse else 1) + 30 * len(rows)  # of a pivot

    def rows(self, index: Array) -> Array:
        chosen = self.values[index]
        return (chosen if isinstance(chosen, np.ndarray) else chosen.toarray()) - self.shift

    def times(self, coef: Array) -> Array:
        return self.values @ coef - self.shift @ coef


def _least(values: Array, count: int) -> Array:
    return np.sort(np.argpartition(values, count - 1)[:count])


def _checked(basis: Array, inverse: Array) -> Array:
    """The inverse as the pivots left it, or a new one if it has drifted."""
    probe = np.cos(np.arange(len(basis)))
    return inverse if abs(inverse @ (basis @ probe) - probe).max(initial=0) < 1e-10 else np.linalg.inv(basis)


def _refined(basis: Array, inverse: Array, right: Array) -> Array:
    solution = inverse @ right
    return solution + inverse @ (right - basis @ solution)
