"""The loss c ||r||, as in the square-root lasso, by a sequence of least-squares fits under the same penalty.

||r|| is the least over s of ||r||^2 / (2 s) + s / 2. So the solution is that of least squares with the
penalty times s / c, where s solves s = ||r(s)|| (Sun and Zhang, 2012, Scaled sparse linear regression).
Below some lam a wide fit interpolates, and s = 0. Then s stays at a floor, and the method of multipliers
drives r to 0: each fit adds the residuals of the last to its response.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from riata._common.arrays import Array
from riata.certificate import residual
from riata.certificate.custom_loss import NormWitness
from riata.problem import Point, Problem
from riata.problem.custom_loss import least_squares, root_mean_square
from riata.problem.solutions import Solutions
from riata.solvers.base import MIN_TOL, Settings, Solver

FLOOR = 1e-3  # of s, as a share of its value at the null model
FLOOR_RATIO = 0.03  # by which the floor is lowered if the residuals are small but will not vanish
MIN_FLOOR = 1e-10  # the same share, below which the residuals are lost to rounding
MAX_FITS = 80  # for each lam
INNER_TOL = 0.01  # of the tolerance: what each fit, and the equation for s, must reach
ABOVE_LAM_MAX = 1e3  # times the estimate of lam_max: a lam that gives the null model


class SquareRootSolver(Solver):
    """`choose` gives the solver of a least-squares problem."""

    def __init__(self, choose: Callable[[Problem], Solver]) -> None:
        self.choose = choose

    def refuses(self, problem: Problem) -> str | None:
        root = root_mean_square(problem)
        if root is None:
            return "the loss is not the 2-norm of the residuals"
        has_fast_path = self.choose(least_squares(problem, root.target)).name == Solver.name
        return None if has_fast_path else "the penalty has no fast path under least squares"

    def lam_max(self, problem: Problem) -> float | None:
        """That of least squares, times c / ||r|| at the null model."""
        fits = ScaledFits(problem, self.choose, Settings())
        top = fits.solver.lam_max(fits.squared)
        if top and not fits.squared.null_is_known:
            fits.solve(ABOVE_LAM_MAX * top * fits.root.factor / fits.scale)
            top = fits.solver.lam_max(least_squares(problem, fits.root.target, fits.scale / fits.root.factor))
        return top and top * fits.root.factor / fits.scale

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        fits = ScaledFits(problem, self.choose, settings)
        points: list[Point] = []
        kkt = []
        for lam in lams.tolist():
            point = _rescaled(points[-1], lam) if points and fits.shift.any() else None
            error = np.inf if point is None else residual(problem, point)
            if point is None or error > INNER_TOL * settings.tol:
                point = fits.solve(lam)
                error = residual(problem, point)
            points.append(point)
            kkt.append(error)
            settings.advance(1)
        return Solutions.of(points, kkt)


def _rescaled(point: Point, lam: float) -> Point:
    """A fit that interpolates is likely to stay the solution as lam falls, with u in proportion."""
    return replace(point, lam=lam, witness=NormWitness(point.witness.u * lam / point.lam))


class ScaledFits:
    """The state that passes from one lam to the next."""

    def __init__(self, problem: Problem, choose: Callable[[Problem], Solver], settings: Settings) -> None:
        root = root_mean_square(problem)
        assert root is not None
        self.problem = problem
        self.root = root
        self.settings = settings
        self.squared = least_squares(problem, root.target)
        self.solver = choose(self.squared)
        self.has_fixed = self.squared.terms != problem.terms
        self.null_scale = root.size(root.target - self.squared.null.eta) or root.size(root.target) or 1.0
        self.scale = self.null_scale  # s
        self.floor = FLOOR * self.null_scale
        self.shift: Array = np.zeros(root.target.shape)  # of the response: the floor times the last u
        self.start: Point | None = None

    def solve(self, lam: float) -> Point:
        tol = INNER_TOL * self.settings.tol
        last_size = np.inf
        for _ in range(self.settings.max_iter or MAX_FITS):
            point, shifted = self._balanced_fit(lam, tol)
            interpolates = self.scale <= self.floor
            u = shifted / (self.scale if interpolates else self.root.size(shifted) or 1.0)
            residuals = shifted - self.shift
            size = self.root.size(residuals)
            height = size + abs(self.problem.penalty(replace(point, lam=lam))) / self.root.factor
            if size - self.root.inner(u, residuals) <= tol * height or size <= MIN_TOL * self.null_scale:
                break
            if size < last_size / 2:
                self.shift = self.floor * u
                last_size = size
            elif self.floor > MIN_FLOOR * self.null_scale:
                self.floor *= FLOOR_RATIO
                self.shift = np.zeros(u.shape)
                last_size = np.inf
            else:
                break
        return Point(lam, point.coef, point.intercept, NormWitness(u))

    def _balanced_fit(self, lam: float, tol: float) -> tuple[Point, Array]:
        """The fit whose residuals have the size s, or less if s is at its floor; and those residuals.

        ||r||^2 is linear in s^2 while a lasso's signs stay the same, so the secant method works in those.
        """
        low = 0.0
        high = np.inf
        last = None
        for _ in range(self.settings.max_iter or MAX_FITS):
            point, residuals = self._fit(lam, tol)
            size = self.root.size(residuals)
            square = self.scale**2
            excess = size**2 - square
            if abs(size - self.scale) <= tol * size or (excess < 0 and self.scale <= self.floor):
                break
            # The step from s to ||r(s)|| never passes the root.
            low, high = (size**2, high) if excess > 0 else (low, size**2)
            guess = size**2
            if last is not None and last[1] != excess:
                guess = square - excess * (square - last[0]) / (excess - last[1])
            if not low <= max(guess, 0.0) <= high:
                guess = np.sqrt(max(low, self.floor**2) * high) if high < np.inf else 4 * low
            last = (square, excess)
            self.scale = max(float(np.sqrt(max(guess, 0.0))), self.floor)
        return point, residuals

    def _fit(self, lam: float, tol: float) -> tuple[Point, Array]:
        multiple = self.scale / self.root.factor
        response = self.root.target + self.shift
        squared = self.squared
        if self.has_fixed or self.shift.any():
            squared = least_squares(self.problem, response, multiple)
        inner = Settings(max(tol * self.scale / self.null_scale, MIN_TOL), start=self.start)
        self.start = self.solver.path(squared, np.array([lam * multiple]), inner).point(0)
        return self.start, response - squared.eta(self.start.coef, self.start.intercept)
