"""The KKT conditions of a piecewise-linear loss, given a witness u, and the search for that witness.

With r = eta - y, a point is optimal when some u satisfies

    rows:       u_i is the row's lower slope if r_i < 0, its upper one if r_i > 0, and between if r_i = 0;
    columns:    -x_j'u is a subgradient of the penalty at b_j;
    intercept:  sum u = 0.

Each is measured by a residual that is continuous in the point, so a row within rounding of its kink counts
as on it. The unit of eta is the predictor scale. That of u is the gradient at the null model, or the size
of u itself once that is smaller, as on separable data, where all of u shrinks with lam.
"""

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import lstsq
from scipy.sparse.linalg import LinearOperator, lsmr

from riata._common.arrays import EPS, Array
from riata.losses.piecewise import PiecewiseLinear
from riata.problem import Point, Problem
from riata.problem.kernel_machine import kernel_norm
from riata.problem.linear_program import least_violating

NEAR = (1e-10, 1e-8, 2e-7, 9e-7, 1e-5, 1e-3, 1e-1)  # distances in eta that may count as on a kink, in turn
MIN_UNIT = 1e-2  # of the size of u, so that a null gradient that happens to vanish sets no unit
MAX_DIRECT = 5e8  # multiplications for a direct solve; many more on a dense X, where iterations are dear
MAX_EQUATIONS = 300  # in a linear program that could only say how wrong a wrong point is

_NULL_UNITS: WeakKeyDictionary[Problem, float] = WeakKeyDictionary()


class KinkResiduals(NamedTuple):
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
        self.problem = problem
        self.loss = problem.loss
        self.kernel = kernel_norm(problem)

    @property
    def null_unit(self) -> float:
        """max_j |x_j'u| / norm_j at the null model, where the rows on their kinks share what is left of u."""
        if self.problem in _NULL_UNITS:
            return _NULL_UNITS[self.problem]
        below, above = self.loss.slopes
        excess = self.loss.baseline(self.problem.intercept) - self.loss.y
        tied = abs(excess) <= NEAR[0] * self.loss.predictor_scale
        u = np.where(tied | (excess < 0), below, above)
        if tied.any():
            u[tied] -= u.sum() * (above - below)[tied] / (above - below)[tied].sum()
        steepest = np.max(abs(self.problem.design.rmatmul(u)) / self.problem.norms)
        unit = _NULL_UNITS[self.problem] = float(max(steepest, MIN_UNIT * min(-below.sum(), above.sum())))
        return unit

    def at(self, point: Point) -> "KinkConditions":
        return KinkConditions(self, point)


class KinkConditions:
    """The conditions at one point."""

    def __init__(self, kinks: Kinks, point: Point) -> None:
        self.kinks = kinks
        self.point = point
        problem, loss = self.problem, self.loss = kinks.problem, kinks.loss
        blocks = problem.blocks
        coef = point.coef
        lam = point.lam
        self.fitted = problem.design.matmul(coef)
        self.excess = (self.fitted + point.intercept - loss.kinks) / loss.predictor_scale
        self.lower, self.upper = loss.slopes
        self.hard = bool(lam == 0 and loss.hard_margin and (loss.y * self.excess > -1).all())
        if self.hard:  # the penalty alone is minimised, and u holds the multipliers of the margins
            self.lower = np.where(self.lower < 0, -np.inf, 0)
            self.upper = np.where(self.upper > 0, np.inf, 0)
            lam = 1.0
        self.threshold = blocks.threshold(coef, lam)
        self.ridge = blocks.l2.at(lam)
        self.quadratic = self.ridge * coef
        # The weakest slope of the penalty, on a coefficient that moves eta by one unit.
        slopes = (self.threshold + self.ridge * loss.predictor_scale / problem.norms) / problem.norms
        self.least_slope = float(np.min(slopes, where=slopes > 0, initial=np.inf))
        self.guess = np.zeros(len(loss))
        strength = kinks.kernel.strength.at(lam) if kinks.kernel else 0.0
        if kinks.kernel and strength:
            self.quadratic = strength * self.fitted
            self.guess = -strength * coef
            self.least_slope = strength * loss.predictor_scale / (kinks.kernel.gram.diagonal().max() or 1.0)

    def unit(self, u: Array) -> float:
        size = max(float(abs(u).sum()), self.least_slope)
        return size if self.hard and size < np.inf else min(self.kinks.null_unit, size)

    def residuals(self, u: Array) -> KinkResiduals:
        problem = self.problem
        blocks = self.problem.blocks
        coef = self.point.coef
        unit = self.unit(u)
        share = unit * self.loss.row_weights
        rows = abs(np.clip(self.excess, (self.lower - u) / share, (self.upper - u) / share))
        # d (b - prox(b - g / d)), as for a smooth loss
        gradient = problem.design.rmatmul(u) + self.quadratic
        columns = gradient
        if self.threshold.any() or blocks.bounded.any():
            d = unit * problem.norms**2 / self.loss.predictor_scale + self.ridge
            columns = np.clip(d * coef, gradient - self.threshold, gradient + self.threshold)
            columns = np.clip(columns, d * (coef - blocks.upper), d * (coef - blocks.lower))
        intercept = abs(float(u.sum())) / unit if problem.intercept else 0.0
        return KinkResiduals(gradient, rows, abs(columns) / (problem.norms * unit), intercept, unit)

    @cached_property
    def witness(self) -> Array:
        """The point's own witness, or else the best that can be found."""
        given = self.point.witness
        if isinstance(given, np.ndarray) and given.shape == self.excess.shape:
            return given
        best = self.guess
        least = np.inf
        tried = None
        for near in NEAR:
            if least <= 10 * near and (least <= 1e-7 or least <= near):
                break
            search = WitnessSearch(self, near)
            if search.key == tried:
                continue
            tried = search.key
            for method in (search.least_squares, search.least_largest):
                u = method() if least > max(near, 1e-9) else None
                if u is not None:
                    kkt = self.residuals(u).kkt
                    if kkt < least:
                        best = u
                        least = kkt
        return best

    @property
    def floor(self) -> float:
        """What rounding may cause in eta, and in the gradient along a kernel's uncentred columns."""
        problem = self.problem
        kernel = self.kinks.kernel
        lengths = np.hypot(problem.norms, kernel.gram.mean(axis=0)) if kernel else problem.norms
        eta = lengths @ abs(self.point.coef) + abs(self.point.intercept) + np.median(abs(self.loss.y))
        gradient = np.max(lengths / problem.norms) * abs(self.witness).sum() / self.unit(self.witness)
        return float(4 * EPS * (eta / self.loss.predictor_scale + gradient))


class WitnessSearch:
    """What is asked of u when rows and coefficients within `near` of a kink or bound count as there."""

    def __init__(self, conditions: KinkConditions, near: float) -> None:
        self.conditions = conditions
        self.problem = conditions.problem
        self.near = near
        self.lower = np.where(conditions.excess > near, conditions.upper, conditions.lower)
        self.upper = np.where(conditions.excess < -near, conditions.lower, conditions.upper)
        broken = np.isinf(self.lower) & (self.lower == self.upper)  # a hard margin that is not met
        self.lower[broken] = self.upper[broken] = 0.0
        self.on_kink = self.lower < self.upper

        coef = conditions.point.coef
        blocks = self.problem.blocks
        threshold = conditions.threshold
        close = near * conditions.loss.predictor_scale / self.problem.norms
        # Under a ridge term a coefficient is pinned by its gradient, however small it is.
        close = np.where(conditions.ridge > 0, np.minimum(close, near * abs(coef).max()), close)
        self.low = -conditions.quadratic - np.where(coef < -close, -threshold, threshold)
        self.high = -conditions.quadratic + np.where(coef > close, -threshold, threshold)
        self.low[coef >= blocks.upper - close] = -np.inf
        self.high[coef <= blocks.lower + close] = np.inf
        self.equal = self.low == self.high
        self.unknowns = int(self.on_kink.sum())
        self.equations = int(self.equal.sum())
        # Two margins that give the same counts ask the same of u.
        self.key = (self.unknowns, self.equations, int(np.isinf(self.high - self.low).sum()))
        self.start = np.clip(conditions.guess, self.lower, self.upper)

    def least_squares(self) -> Array:
        """Solve the equations alone, which mostly determine u."""
        problem = self.problem
        design = self.problem.design
        rows = self.on_kink
        equal = self.equal
        if not rows.any() or (
            self.conditions.kinks.kernel and self.conditions.residuals(self.start).kkt < 1e-9
        ):
            return self.start
        kinked = design.take(np.flatnonzero(rows))
        root = np.sqrt(problem.loss.row_weights[rows])
        scale = equal / problem.norms
        summed = float(problem.intercept)

        def forward(v: Array) -> Array:
            return np.append(scale * kinked.rmatmul(root * v), summed * (root @ v))

        def backward(e: Array) -> Array:
            return root * (kinked.matmul(scale * e[:-1]) + summed * e[-1])

        missing = np.where(equal, self.low, 0.0) - design.rmatmul(self.start)
        missing = np.append(scale * missing, -summed * self.start.sum())
        operator = LinearOperator((len(missing), len(root)), forward, backward, dtype=float)
        max_iterations = min(4 * min(len(root), int(equal.sum()) + 1) + 10, 1_000)
        u = self.start.copy()
        index = np.flatnonzero(equal)
        first = None
        work = len(root) * len(index) * max(min(len(root), len(index)), 200)
        if work <= MAX_DIRECT * (1 if design.sparse else 20):
            matrix = np.column_stack([kinked.columns(index) * scale[index], np.full(len(root), summed)])
            first = lstsq(matrix.T * root, missing[np.append(index, -1)], 1e-13, lapack_driver="gelsy")[0]
        u[rows] += (
            root
            * lsmr(operator, missing, atol=1e-14, btol=1e-14, conlim=0, maxiter=max_iterations, x0=first)[0]
        )
        self.start = np.clip(u, self.lower, self.upper)
        return self.start

    def least_largest(self) -> Array | None:
        """Minimise the largest violation, by a linear program."""
        if self.near > 1e-6 and min(self.unknowns, self.equations) > MAX_EQUATIONS:
            return None
        unit = self.conditions.unit(self.start) / max(self.unknowns, 1)
        return least_violating(self.problem, self.lower, self.upper, self.low, self.high, unit)
