"""The KKT conditions of a piecewise-linear loss, given a witness u, and the search for that witness.

With r = eta - y, a point is optimal when some u satisfies

    rows:       u_i is the row's lower slope if r_i < 0, its upper one if r_i > 0, and between if r_i = 0;
    columns:    -x_j'u is a subgradient of the penalty at b_j;
    intercept:  sum u = 0.

Each is measured by a residual that is continuous in the point, so a row within rounding of its kink counts
as on it. The unit of eta is the loss's `reach`. That of u is the gradient at the null model, or the size
of u itself once that is smaller, as on separable data, where all of u shrinks with lam.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq
from scipy.sparse.linalg import LinearOperator, lsmr

from riata._common.arrays import EPS, Array
from riata.losses.piecewise import PiecewiseLinear
from riata.problem import Point, Problem
from riata.problem.kernel_machine import kernel_norm
from riata.problem.linear_program import least_violating

NEAR = (1e-10, 1e-8, 2e-7, 9e-7, 1e-5, 1e-3, 1e-1)  # of the reach: what may count as on a kink, in turn
MIN_UNIT = 1e-2  # of the size of u, so that a null gradient that happens to vanish sets no unit
MAX_DIRECT = 5e8  # multiplications for a direct solve; many more on a dense X, where iterations are dear
MAX_EQUATIONS = 300  # in a linear program that could only say how wrong a wrong point is


class Residuals(NamedTuple):
    gradient: Array  # of the loss at u, and of the quadratic terms
    rows: Array
    columns: Array
    intercept: float
    unit: float

    @property
    def kkt(self) -> float:
        worst = np.max([self.rows.max(), self.columns.max(), self.intercept])
        return np.inf if np.isnan(worst) else float(worst)


class Kinks:
    """The conditions of one problem."""

    def __init__(self, problem: Problem) -> None:
        assert isinstance(problem.loss, PiecewiseLinear)
        self.problem, self.loss, self.kernel = problem, problem.loss, kernel_norm(problem)

    @cached_property
    def null_unit(self) -> float:
        """max_j |x_j'u| / norm_j at the null model, where the rows on their kinks share what is left of u."""
        below, above = self.loss.slopes
        excess = self.loss.baseline(self.problem.intercept) - self.loss.y
        tied = abs(excess) <= NEAR[0] * self.loss.reach
        u = np.where(tied | (excess < 0), below, above)
        if tied.any():
            u[tied] -= u.sum() * (above - below)[tied] / (above - below)[tied].sum()
        steepest = np.max(abs(self.problem.design.rmatmul(u)) / self.problem.norms)
        return float(max(steepest, MIN_UNIT * min(-below.sum(), above.sum())))

    def at(self, point: Point) -> "Candidate":
        return Candidate(self, point)


class Candidate:
    """The conditions at one point."""

    def __init__(self, kinks: Kinks, point: Point) -> None:
        self.kinks, self.point = kinks, point
        problem, loss = self.problem, self.loss = kinks.problem, kinks.loss
        blocks, coef, lam = problem.blocks, point.coef, point.lam
        self.fitted = problem.design.matmul(coef)
        self.excess = (self.fitted + point.intercept - loss.kinks) / loss.reach
        self.lower, self.upper = loss.slopes
        self.hard = bool(lam == 0 and loss.hard_margin and (loss.y * self.excess > -1).all())
        if self.hard:  # the penalty alone is minimised, and u holds the multipliers of the margins
            self.lower, self.upper = np.where(self.lower < 0, -np.inf, 0), np.where(self.upper > 0, np.inf, 0)
            lam = 1.0
        self.threshold, self.ridge = blocks.threshold(coef, lam), blocks.l2.at(lam)
        self.quadratic = self.ridge * coef
        # The weakest pull of the penalty, on a coefficient that moves eta by its reach.
        pulls = (self.threshold + self.ridge * loss.reach / problem.norms) / problem.norms
        self.least_pull = float(np.min(pulls[pulls > 0], initial=np.inf))
        self.guess = np.zeros(len(loss))
        if kinks.kernel and (strength := kinks.kernel.strength.at(lam)):
            self.quadratic, self.guess = strength * self.fitted, -strength * coef
            self.least_pull = strength * loss.reach / (kinks.kernel.gram.diagonal().max() or 1.0)

    def unit(self, u: Array) -> float:
        size = max(float(abs(u).sum()), self.least_pull)
        return size if self.hard and size < np.inf else min(self.kinks.null_unit, size)

    def residuals(self, u: Array) -> Residuals:
        problem, blocks, coef, unit = self.problem, self.problem.blocks, self.point.coef, self.unit(u)
        share = unit * self.loss.row_weights
        rows = abs(np.clip(self.excess, (self.lower - u) / share, (self.upper - u) / share))
        # d (b - prox(b - g / d)), as for a smooth loss
        gradient = problem.design.rmatmul(u) + self.quadratic
        d = unit * problem.norms**2 / self.loss.reach + self.ridge
        columns = np.clip(d * coef, gradient - self.threshold, gradient + self.threshold)
        columns = np.clip(columns, d * (coef - blocks.upper), d * (coef - blocks.lower))
        intercept = abs(float(u.sum())) / unit if problem.intercept else 0.0
        return Residuals(gradient, rows, abs(columns) / (problem.norms * unit), intercept, unit)

    @cached_property
    def witness(self) -> Array:
        """The point's own witness, or else the best that can be found."""
        if isinstance(given := self.point.witness, np.ndarray) and given.shape == self.excess.shape:
            return given
        best, least, tried = self.guess, np.inf, None
        for near in NEAR:
            if least <= 10 * near and (least <= 1e-7 or least <= near):
                break
            demands = Demands(self, near)
            if demands.key == tried:
                continue
            tried = demands.key
            for search in (demands.least_squares, demands.least_largest):
                if least > max(near, 1e-9) and (u := search()) is not None:
                    kkt = self.residuals(u).kkt
                    best, least = (u, kkt) if kkt < least else (best, least)
        return best

    @property
    def floor(self) -> float:
        """What rounding may cause in eta, and in the gradient along a kernel's uncentred columns."""
        problem, kernel = self.problem, self.kinks.kernel
        lengths = np.hypot(problem.norms, kernel.gram.mean(axis=0)) if kernel else problem.norms
        eta = lengths @ abs(self.point.coef) + abs(self.point.intercept) + np.median(abs(self.loss.y))
        gradient = np.max(lengths / problem.norms) * abs(self.witness).sum() / self.unit(self.witness)
        return float(4 * EPS * (eta / self.loss.reach + gradient))


class Demands:
    """What is asked of u when rows and coefficients within `near` of a kink or bound count as there."""

    def __init__(self, candidate: Candidate, near: float) -> None:
        self.candidate, self.problem, self.near = candidate, candidate.problem, near
        self.lower = np.where(candidate.excess > near, candidate.upper, candidate.lower)
        self.upper = np.where(candidate.excess < -near, candidate.lower, candidate.upper)
        broken = np.isinf(self.lower) & (self.lower == self.upper)  # a hard margin that is not met
        self.lower[broken] = self.upper[broken] = 0.0
        self.on_kink = self.lower < self.upper

        coef, blocks, threshold = candidate.point.coef, self.problem.blocks, candidate.threshold
        close = near * candidate.loss.reach / self.problem.norms
        # Under a ridge term a coefficient is pinned by its gradient, however small it is.
        close = np.where(candidate.ridge > 0, np.minimum(close, near * abs(coef).max()), close)
        self.low = -candidate.quadratic - np.where(coef < -close, -threshold, threshold)
        self.high = -candidate.quadratic + np.where(coef > close, -threshold, threshold)
        self.low[coef >= blocks.upper - close] = -np.inf
        self.high[coef <= blocks.lower + close] = np.inf
        self.equal = self.low == self.high
        self.key = int(self.on_kink.sum()), int(self.equal.sum()), int(np.isinf(self.high - self.low).sum())
        self.start = np.clip(candidate.guess, self.lower, self.upper)

    def least_squares(self) -> Array:
        """Solve the equations alone, which mostly determine u."""
        problem, design, rows, equal = self.problem, self.problem.design, self.on_kink, self.equal
        if not rows.any() or (
            self.candidate.kinks.kernel and self.candidate.residuals(self.start).kkt < 1e-9
        ):
            return self.start
        kinked, root = design.take(np.flatnonzero(rows)), np.sqrt(problem.loss.row_weights[rows])
        scale, summed = equal / problem.norms, float(problem.intercept)

        def forward(v: Array) -> Array:
            return np.append(scale * kinked.rmatmul(root * v), summed * (root @ v))

        def backward(e: Array) -> Array:
            return root * (kinked.matmul(scale * e[:-1]) + summed * e[-1])

        missing = np.where(equal, self.low, 0.0) - design.rmatmul(self.start)
        missing = np.append(scale * missing, -summed * self.start.sum())
        operator = LinearOperator((len(missing), len(root)), forward, backward, dtype=float)
        most = min(4 * min(len(root), int(equal.sum()) + 1) + 10, 1_000)
        u, index, first = self.start.copy(), np.flatnonzero(equal), None
        if len(root) * len(index) * max(min(len(root), len(index)), 200) <= MAX_DIRECT * (
            1 if design.sparse else 20
        ):
            matrix = np.column_stack([kinked.columns(index) * scale[index], np.full(len(root), summed)])
            first = lstsq(matrix.T * root, missing[np.append(index, -1)], 1e-13, lapack_driver="gelsy")[0]
        u[rows] += root * lsmr(operator, missing, atol=1e-14, btol=1e-14, conlim=0, maxiter=most, x0=first)[0]
        self.start = np.clip(u, self.lower, self.upper)
        return self.start

    def least_largest(self) -> Array | None:
        """Minimise the largest violation, by a linear program."""
        if self.near > 1e-6 and min(self.key[:2]) > MAX_EQUATIONS:
            return None
        unit = self.candidate.unit(self.start) / max(self.key[0], 1)
        return least_violating(self.problem, self.lower, self.upper, self.low, self.high, unit)
