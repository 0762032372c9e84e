"""A hinge or quantile loss with an l1 penalty, solved by the simplex method on a block of X at a time.

The block holds the vertex's own rows and columns, the rows nearest their kinks and the columns nearest their
thresholds. Other columns stay at zero, and other rows keep their slopes. After each block, two passes over X
show whether that was right.

Columns are scaled to norm 1, and the predictor by the loss's scale. The terms of `pivots` are numbered: the N
rows, the p columns and the intercept.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import EPS, Array
from riata.losses.piecewise import PiecewiseLinear
from riata.problem import Point, Problem
from riata.solvers.base import Settings
from riata.solvers.piecewise.pivots import OPTIMAL, UNBOUNDED, SimplexTerms, Tableau, run_pivots
from riata.solvers.piecewise.row_major import row_major, scaled_rows

JITTER = 1e-9  # added at random to the kinks, so that no two meet and the method cannot cycle
PRECISION = 1e-9  # of the size of u: a violation that is left alone
MIN_PRECISION = 1e-14  # below it, violations are rounding
ROUNDING = 1e-12  # of a residual or a coefficient
MAX_DRIFT = 1e-10  # the error of an updated inverse, beyond which it is computed anew
MIN_ROWS, MIN_COLUMNS = 200, 30  # in a block, beyond the vertex's own: enough to repay the passes over X
MAX_WORK = 2e9  # multiplications at a time, between which Ctrl-C is seen
MAX_BLOCKS = 10_000
MAX_IDLE = 5  # blocks in a row that gain nothing
MAX_CROSSED = 0.02  # rows outside a block that change sides, for each row in it; more make the next larger
GROW, SHRINK = 2, 0.8  # of the rows of a block
MEMORY = 0.8  # the weight of the past, in how fast each row has lately moved


class SimplexBasis(NamedTuple):
    """The square part of X that fixes a vertex."""

    rows: Array  # on their kinks
    columns: Array  # whose coefficients are not zero
    matrix: Array
    inverse: Array

    def solve(self, kinks: Array) -> Array:
        """The coefficients that put its rows on these kinks, with a step of iterative refinement."""
        right = kinks[self.rows]
        solution = self.inverse @ right
        return solution + self.inverse @ (right - self.matrix @ solution)


class BlockSimplex:
    """The fit at any l1 weights, each from the last. A `tol` below the default makes it more precise."""

    def __init__(self, problem: Problem, tol: float = Settings.tol) -> None:
        loss = problem.loss
        assert isinstance(loss, PiecewiseLinear)
        n, p = problem.design.shape
        tightening = min(tol / Settings.tol, 1.0)
        self.problem = problem
        self.n = n
        self.scale = loss.predictor_scale
        self.centre = float(loss.initial_intercept()) * problem.intercept
        self.kinks = (loss.kinks - self.centre) / self.scale
        jitter = max(tightening * JITTER, 10 * ROUNDING)
        moves = np.random.default_rng(0).uniform(-1, 1, n)
        # A row that is free below its kink may be a constraint, which must not be tightened.
        self.jittered = self.kinks + jitter * np.where(loss.slopes[0] == 0, abs(moves), moves)

        # By term. `solve` fills in the slopes of the columns.
        self.below, self.above = (np.append(slopes, np.zeros(p + 1)) for slopes in loss.slopes)
        precision = max(tightening * PRECISION, MIN_PRECISION)
        self.precision = precision * np.append(loss.row_weights, np.ones(p + 1))

        # The vertex.
        none = np.zeros(0, np.intp)
        self.basis = SimplexBasis(none, none, np.zeros((0, 0)), np.zeros((0, 0)))
        self.coef = np.zeros(p + 1)
        self.residuals = -self.jittered
        self.sides = np.append(np.where(self.residuals > 0, 1, -1), np.zeros(p + 1, int))
        self._set_dual(np.where(self.residuals > 0, self.above[:n], self.below[:n]))

        self.speeds = np.ones(n)  # how fast each row has lately moved
        self.extra_rows = MIN_ROWS

    def solve(self, lam: float, l1: Array, max_blocks: int | None = None) -> Point:
        n = self.n
        thresholds = l1 / self.problem.norms
        self.above[n:-1] = thresholds
        self.below[n:-1] = -thresholds
        weakest = thresholds.min(initial=1.0, where=l1 > 0)
        self.objective = self._objective(self.residuals, self.coef)
        dual_size = max(abs(self.u).sum(), weakest)
        u = self._stationary_dual()
        rows_optimal = bool(((self.below[:n] <= u) & (u <= self.above[:n])).all())
        if rows_optimal:  # the last vertex may still do
            self._set_dual(u)
        idle = 0
        for _ in range(max_blocks or MAX_BLOCKS):
            # Once the loss can be zero, u shrinks with lam, and the tolerances must catch up with it.
            last_size = dual_size
            dual_size = max(abs(self.u).sum(), weakest)
            tolerances = dual_size * self.precision
            violations = abs(self.gradient) - self.above[n:]
            violations[self.basis.columns] = np.nan  # which sorts last
            if rows_optimal and dual_size > 0.01 * last_size and not (violations > 2 * tolerances[n:]).any():
                break
            last_objective, last_extra = self.objective, self.extra_rows
            rows_optimal = self._solve_block(self._choose_block(violations), tolerances)
            idle = 0 if self.objective < last_objective or self.extra_rows > last_extra else idle + 1
            if idle > MAX_IDLE:
                break
        return self._point(lam)

    def _choose_block(self, violations: Array) -> "SimplexBlock":
        """The rows and columns of the basis, and then the likeliest to enter it."""
        basis = self.basis
        k = len(basis.rows)
        distances = abs(self.residuals) / (self.speeds + 0.1)
        distances[basis.rows] = np.inf
        if not self.problem.intercept:
            violations = violations[:-1]
        rows = _smallest(distances, min(self.extra_rows + k, self.n - k))
        columns = _smallest(-violations, min(MIN_COLUMNS + k // 3, len(violations) - k))
        return SimplexBlock(self.problem, np.append(basis.rows, rows), np.append(basis.columns, columns))

    def _tableau(self, block: "SimplexBlock") -> Tableau:
        """The vertex within a block, where the rows of the basis and the columns outside it are tight."""
        inverse = self.basis.inverse
        k, height, width = len(inverse), len(block.rows), len(block.columns)
        basis_rows = block.dense(np.arange(k))
        edges = np.eye(width)
        edges[:k, :k] = inverse.T
        edges[k:, :k] = -(inverse @ basis_rows[:, k:]).T
        u = np.concatenate([self.u[block.rows], self._penalty_slopes(), np.zeros(width - k)])
        return Tableau(
            edges=edges,
            tight=np.concatenate([np.arange(k), height + np.arange(k, width)]),
            residuals=np.concatenate([self.residuals[block.rows], self.coef[block.columns]]),
            sides=self.sides[block.terms],
            u=u,
            gradient=self.gradient[block.columns] - u[:k] @ basis_rows + u[height:],
        )

    def _solve_block(self, block: "SimplexBlock", tolerances: Array) -> bool:
        """Move to the best vertex of a block. Says whether it was reached, and no other row changed sides."""
        n, height = self.n, len(block.rows)
        slopes = self.below[block.terms], self.above[block.terms]
        terms = SimplexTerms(row_major(block.values), block.shift, *slopes, tolerances[block.terms])
        tableau = self._tableau(block)
        outcome = run_pivots(terms, tableau, block.max_pivots())
        sides, u = self.sides.copy(), self.u.copy()
        sides[block.terms] = tableau.sides
        u[block.rows] = tableau.u[:height]

        # The new vertex is worked out afresh from its basis.
        basis = block.basis(tableau)
        coef = np.zeros(len(self.coef))
        coef[basis.columns] = basis.solve(self.jittered)
        if height == n:
            fitted = block.times(coef[block.columns])[np.argsort(block.rows)]
        else:
            fitted = self.problem.design.matmul(coef[:-1] / self.problem.norms) + coef[-1]
        residuals = fitted - self.jittered
        objective = self._objective(residuals, coef)
        wrong_side = sides * np.concatenate([residuals, coef]) < -ROUNDING - 4 * EPS * abs(coef).sum()
        crossed = wrong_side[:n]

        # Rows outside the block may have crossed their kinks, and made this vertex no better.
        rejected = height < n and crossed.any() and objective >= self.objective
        if rejected or outcome == UNBOUNDED or crossed.sum() > MAX_CROSSED * (height - len(self.basis.rows)):
            self.extra_rows = min(GROW * self.extra_rows, n)
        else:
            self.extra_rows = max(int(SHRINK * self.extra_rows), MIN_ROWS)
        moves = abs(residuals - self.residuals)
        self.speeds = MEMORY * self.speeds + moves / (moves.mean() or 1.0)
        if rejected:
            return False

        sides[wrong_side] *= -1
        self.basis = basis
        self.sides = sides
        self.coef = coef
        self.residuals = residuals
        self.objective = min(objective, self.objective)
        self._set_dual(np.where(crossed, self.below[:n] + self.above[:n] - u, u))
        return outcome == OPTIMAL and not crossed.any()

    def _set_dual(self, u: Array) -> None:
        problem = self.problem
        self.u = u
        self.gradient = np.append(problem.design.rmatmul(u) / problem.norms, u.sum() * problem.intercept)

    def _stationary_dual(self) -> Array:
        """u, changed on the rows of the basis so that it balances the penalty on its columns."""
        basis = self.basis
        u = self.u.copy()
        u[basis.rows] -= (self.gradient[basis.columns] + self._penalty_slopes()) @ basis.inverse
        return u

    def _penalty_slopes(self) -> Array:
        """On the columns of the basis."""
        terms = self.n + self.basis.columns
        return self.sides[terms] * self.above[terms]

    def _objective(self, residuals: Array, coef: Array) -> float:
        values = np.concatenate([residuals, coef])
        slopes = np.where(values > 0, self.above, self.below)
        return float(slopes[values != 0] @ values[values != 0])  # a slope may be infinite

    def _point(self, lam: float) -> Point:
        """The vertex without its jitter."""
        found = self.basis.solve(self.kinks)
        coef = np.zeros(len(self.coef))
        coef[self.basis.columns] = np.where(abs(found) > 10 * ROUNDING, found, 0.0) * self.scale
        u = np.clip(self._stationary_dual(), self.below[: self.n], self.above[: self.n])
        return Point(lam, coef[:-1] / self.problem.norms, np.asarray(self.centre + coef[-1]), u)


class SimplexBlock:
    """Some rows and scaled columns of X, as `values` less `shift`, so that sparse ones stay so."""

    def __init__(self, problem: Problem, rows: Array, columns: Array) -> None:
        self.rows = rows
        self.columns = columns
        self.terms = np.concatenate([rows, len(problem.loss) + columns])
        is_intercept = columns == len(problem.norms)
        index = np.where(is_intercept, 0, columns)
        self.values, shift = scaled_rows(problem.design, index, ~is_intercept / problem.norms[index], rows)
        self.shift = shift - is_intercept

    def dense(self, places: Array) -> Array:
        """The rows at those places in the block."""
        chosen = self.values[places]
        return (chosen if isinstance(chosen, np.ndarray) else chosen.toarray()) - self.shift

    def times(self, coef: Array) -> Array:
        return self.values @ coef - self.shift @ coef

    def max_pivots(self) -> int:
        height, width = self.values.shape
        entry_cost = 1 if isinstance(self.values, np.ndarray) else 4
        pivot_cost = width**2 + entry_cost * self.values.size + 30 * height
        return int(min(MAX_WORK / pivot_cost + 1, 10 * width + height))

    def basis(self, tableau: Tableau) -> SimplexBasis:
        """That of a tableau on this block. Its inverse lies among the edges."""
        height = len(self.rows)
        row_edges = np.flatnonzero(tableau.tight < height)
        rows = tableau.tight[row_edges]
        columns = np.flatnonzero(tableau.sides[height:])
        matrix = self.dense(rows)[:, columns]
        inverse = tableau.edges[row_edges][:, columns].T
        probe = np.cos(np.arange(len(matrix)))
        if not abs(inverse @ (matrix @ probe) - probe).max(initial=0) < MAX_DRIFT:
            inverse = np.linalg.inv(matrix)
        return SimplexBasis(self.rows[rows], self.columns[columns], matrix, inverse)


def _smallest(values: Array, count: int) -> Array:
    """The indices of the `count` smallest values, in order of index."""
    return np.sort(np.argpartition(values, count - 1)[:count])
