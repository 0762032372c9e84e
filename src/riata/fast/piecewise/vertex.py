"""A hinge or quantile loss with an l1 penalty, solved by the simplex method on a block of X at a time.

The block holds the vertex's own rows and columns, the rows nearest their kinks and the columns nearest their
thresholds. Other columns stay at zero, and other rows keep their slopes, so they add up to one linear term.
After each block, two passes over X show whether that was right.

Columns are scaled to norm 1 and eta to the loss's reach. Terms are numbered: the N rows, the p columns,
the intercept, and last the linear term.
"""

import numpy as np

from riata.arrays import EPS, Array
from riata.fast.piecewise.pivots import OPTIMAL, UNBOUNDED, descend
from riata.losses.piecewise import PiecewiseLinear
from riata.problem import Point, Problem

JITTER = 1e-9  # added at random to the kinks, so that no two meet and the method cannot cycle
PRECISION = 1e-9  # of the size of u: a violation that is left alone
ROUNDING = 1e-12
FEWEST_ROWS, FEWEST_COLUMNS = 200, 30  # in a block, beyond those of the vertex
MOST_WORK = 1e9  # entries of the tableau updated at a time, between which Ctrl-C is seen
MOST_BLOCKS = 10_000
MOST_IDLE = 12  # blocks in a row that gain nothing


class Vertex:
    """The fit at any l1 weights, each from the last. X[rows][:, columns] is the `basis`."""

    def __init__(self, problem: Problem) -> None:
        loss, (n, p) = problem.loss, problem.design.shape
        assert isinstance(loss, PiecewiseLinear)
        self.problem, self.n, self.reach = problem, n, loss.reach
        self.centre = float(loss.initial_intercept()) * problem.intercept
        self.kinks = (loss.kinks - self.centre) / self.reach
        self.jittered = self.kinks + JITTER * np.random.default_rng(0).uniform(-1, 1, n)
        self.terms = np.zeros((3, n + p + 2))
        self.terms[:2, :n], self.terms[:2, -1] = loss.slopes, 1.0
        self.precision = PRECISION * np.concatenate([loss.row_weights, np.ones(p + 2)])

        self.rows, self.columns = np.zeros((2, 0), np.intp)
        self.basis, self.inverse = np.zeros((2, 0, 0))
        self.coef, self.excess = np.zeros(p + 1), -self.jittered
        self.sides = np.concatenate([np.where(self.excess > 0, 1, -1), np.zeros(p + 1, int), [1]])
        self.u = np.where(self.excess > 0, loss.slopes[1], loss.slopes[0])
        self.pull, self.spare = self._pull(self.u), FEWEST_ROWS

    def solve(self, lam: float, l1: Array, most_blocks: int | None = None) -> Point:
        n, terms = self.n, self.terms
        terms[1, n:-2] = l1 / self.problem.norms
        terms[0, n:-2] = -terms[1, n:-2]
        weakest = terms[1, n:-2].min(initial=1.0, where=l1 > 0)
        solved, last, self.objective, idle = False, np.inf, self._objective(self.excess, self.coef), 0
        for _ in range(most_blocks or MOST_BLOCKS):
            size = max(abs(self.u).sum(), weakest)  # once the loss can reach zero, u shrinks with lam
            terms[2] = size * self.precision
            violations = abs(self.pull) - terms[1, n:-1]
            violations[self.columns] = np.nan  # which sorts last
            if solved and size > 0.01 * last and not (violations > 2 * terms[2, n:-1]).any():
                break
            before, solved, last = self.objective, self._descend(violations), size
            if (idle := 0 if self.objective < before else idle + 1) > MOST_IDLE:
                break
        return self._point(lam)

    def _descend(self, violations: Array) -> bool:
        """Move to the best vertex of a block. Says whether it was reached, and no other row changed sides."""
        n, k = self.n, len(self.rows)
        distances = abs(self.excess)
        distances[self.rows] = np.inf
        near = _least(distances, min(self.spare + k, n - k))
        others = len(violations) - (not self.problem.intercept)
        waiting = _least(-violations[:others], min(FEWEST_COLUMNS + k // 3, others - k))
        rows, columns = np.concatenate([self.rows, near]), np.concatenate([self.columns, waiting])
        block = self._block(rows, columns)

        tableau = self._tableau(block, self.pull[columns] - self.u[rows] @ block)
        tight = np.concatenate([self.rows, n + waiting])
        loose = np.concatenate([n + self.columns, near, [len(self.sides) - 1]])
        values = np.concatenate([self.coef[self.columns], self.excess[near], [np.inf]])
        sides, u = self.sides.copy(), np.concatenate([self.u, np.zeros(len(self.coef) + 1)])
        most = int(min(MOST_WORK / tableau.size + 1, 10 * len(tight) + len(loose)))
        outcome = descend(tableau, values, tight, loose, self.terms, sides, u, most)

        held, active = np.flatnonzero(tight < n), np.flatnonzero(loose[:-1] >= n)
        places = np.empty(len(sides), np.intp)
        places[rows], places[n + columns] = np.arange(len(rows)), np.arange(len(columns))
        basis, inverse = block[places[tight[held]]][:, places[loose[active]]], tableau[held][:, active].T
        inverse, coef = _checked(basis, inverse), np.zeros(len(self.coef))
        coef[loose[active] - n] = _refined(basis, inverse, self.jittered[tight[held]])
        fitted = block @ coef[columns] if len(rows) == n else self._fitted(coef)
        excess = -self.jittered
        excess[rows if len(rows) == n else slice(None)] += fitted

        wrong = sides[:-1] * np.concatenate([excess, coef]) < -ROUNDING - 4 * EPS * abs(coef).sum()
        crossed, objective = wrong[:n], self._objective(excess, coef)
        if len(rows) < n:
            short = outcome == UNBOUNDED or crossed.sum() > 0.02 * len(near)
            self.spare = 2 * self.spare if short else max(int(self.spare * 0.85), FEWEST_ROWS)
            if crossed.any() and objective >= self.objective:
                self.spare *= 1 if short else 2
                return False
        sides[:-1][wrong] *= -1
        self.u = np.where(crossed, self.terms[:2, :n].sum(axis=0) - u[:n], u[:n])
        self.rows, self.columns, self.basis, self.inverse = tight[held], loose[active] - n, basis, inverse
        self.sides, self.coef, self.excess, self.pull = sides, coef, excess, self._pull(self.u)
        self.objective = min(objective, self.objective)
        return outcome == OPTIMAL and not crossed.any()

    def _tableau(self, block: Array, linear: Array) -> Array:
        """From a block that begins with the basis, and the gradient of the linear term in its columns."""
        k, (height, width) = len(self.rows), block.shape
        tableau = np.empty((width, height + 1))
        tableau[:k, :k], tableau[k:, :k] = self.inverse.T, -(self.inverse @ block[:k, k:]).T
        rest = np.concatenate([block[k:], linear[None]]).T
        tableau[:, k:] = tableau[:, :k] @ rest[:k]
        tableau[k:, k:] += rest[k:]
        return tableau

    def _block(self, rows: Array, columns: Array) -> Array:
        design, norms = self.problem.design, self.problem.norms
        index = np.minimum(columns, len(norms) - 1)
        block = design.columns(index)[rows] if 2 * len(rows) > self.n else design.take(rows).columns(index)
        block /= norms[index]
        block[:, columns == len(norms)] = 1.0
        return block

    def _fitted(self, coef: Array) -> Array:
        return self.problem.design.matmul(coef[:-1] / self.problem.norms) + coef[-1]

    def _pull(self, u: Array) -> Array:
        return np.append(
            self.problem.design.rmatmul(u) / self.problem.norms, u.sum() * self.problem.intercept
        )

    def _objective(self, excess: Array, coef: Array) -> float:
        values = np.concatenate([excess, coef])
        slopes = np.where(values > 0, self.terms[1, :-1], self.terms[0, :-1])
        return float(slopes[values != 0] @ values[values != 0])

    def _point(self, lam: float) -> Point:
        """The vertex without its jitter."""
        coef, u, columns = np.zeros(len(self.coef)), self.u.copy(), self.columns
        found = _refined(self.basis, self.inverse, self.kinks[self.rows])
        coef[columns] = np.where(abs(found) > 10 * ROUNDING, found, 0.0) * self.reach
        thresholds = self.sides[self.n + columns] * self.terms[1, self.n + columns]
        u[self.rows] -= (self.pull[columns] + thresholds) @ self.inverse
        u = np.clip(u, *self.terms[:2, : self.n])
        return Point(lam, coef[:-1] / self.problem.norms, np.asarray(self.centre + coef[-1]), u)


def _least(values: Array, count: int) -> Array:
    return np.sort(np.argpartition(values, count - 1)[:count])


def _checked(basis: Array, inverse: Array) -> Array:
    """The inverse as the pivots left it, or a new one if it has drifted."""
    probe = np.cos(np.arange(len(basis)))
    return inverse if abs(inverse @ (basis @ probe) - probe).max(initial=0) < 1e-10 else np.linalg.inv(basis)


def _refined(basis: Array, inverse: Array, right: Array) -> Array:
    solution = inverse @ right
    return solution + inverse @ (right - basis @ solution)
