"""Coordinates w in which a ridge or kernel penalty is strength <w, w> / 2, and the way back from them."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import orth

from riata._common.arrays import EPS, Array
from riata.data.kernels import inner_products
from riata.penalties.kernel import KernelNorm
from riata.problem import Point, Problem
from riata.solvers.piecewise.operators import DualOperator, PrimalDualIterate, PrimalOperator, RidgeOperator
from riata.solvers.piecewise.row_major import scaled_rows

MAX_NORM_RATIO = 3e3  # of the longest column to the lower quartile; beyond it XX' loses the short ones
MAX_GRAM = 5_000  # rows of a wide X that is replaced by XX': 200 MB
NEARLY_CONSTANT = 1.1  # a kernel's mean diagonal entry over its mean entry


class RidgeReparametrisation(ABC):
    operator: RidgeOperator
    centre: Array  # what a unit of each coefficient adds to the problem's intercept
    suits_dual = True  # whether the intercept is the only free column, and XX' loses no column

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.ones = np.ones((len(problem.loss), int(problem.intercept)))

    @abstractmethod
    def strength(self, lam: float) -> float: ...

    @abstractmethod
    def coef(self, iterate: PrimalDualIterate) -> Array: ...

    def point(self, lam: float, iterate: PrimalDualIterate) -> Point:
        coef = self.coef(iterate)
        intercept = iterate.free[0] if self.problem.intercept else 0.0
        return Point(lam, coef, np.asarray(intercept + self.centre @ coef), iterate.u)


class KernelReparametrisation(RidgeReparametrisation):
    """w is the kernel's coefficients. A kernel matrix that is nearly constant is centred."""

    def __init__(self, problem: Problem, term: KernelNorm) -> None:
        super().__init__(problem)
        gram = term.gram
        n = len(gram)
        means = gram.mean(axis=0)
        self.term = term
        self.centre = np.zeros(n)
        if problem.intercept and gram.diagonal().mean() <= NEARLY_CONSTANT * means.mean():
            self.centre = means.mean() - means
            gram = gram - means + self.centre[:, None]
            gram.flat[:: n + 1] += 2 * EPS * means.mean() * np.sqrt(n)  # outweighs its rounding
        self.operator = DualOperator(gram, self.ones)

    def strength(self, lam: float) -> float:
        return self.term.strength.at(lam)

    def coef(self, iterate: PrimalDualIterate) -> Array:
        coef = np.where(iterate.u == 0, 0.0, iterate.w)
        if self.centre.any():  # the constant in K would magnify any rounding in sum c = 0
            coef -= coef.sum() * abs(coef) / (abs(coef).sum() or 1.0)
        return coef


class ColumnReparametrisation(RidgeReparametrisation):
    """Penalised columns are multiplied by `factor`. Free ones give way to an orthonormal basis."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        free = problem.design.columns(problem.free) / problem.norms[problem.free]
        self.to_free = orth(free.T @ free, 1e-14) if free.size else np.zeros((0, 0))
        self.to_free = self.to_free / np.sqrt(np.mean((free @ self.to_free) ** 2, axis=0))
        free = np.column_stack([self.ones, free @ self.to_free])

        penalised = problem.blocks.l2.present
        self.factor = unit_ridge_factors(problem)
        self.columns, shift = scaled_rows(problem.design, np.arange(problem.size), self.factor)
        self.centre = np.divide(shift, self.factor, out=np.zeros_like(shift), where=penalised)
        norms = np.sort((problem.norms * self.factor)[penalised])
        badly_scaled = norms[-1] > MAX_NORM_RATIO * norms[len(norms) // 4]
        self.suits_dual = not (len(problem.free) or badly_scaled)
        n = len(free)
        if n <= min(problem.size, MAX_GRAM) and n * n <= 4 * self.columns.size and not badly_scaled:
            gram = np.ascontiguousarray(inner_products(self.columns, self.columns))
            self.operator = DualOperator(gram, free)
        else:
            self.operator = PrimalOperator(self.columns, free, badly_scaled)

    def strength(self, lam: float) -> float:
        return lam if self.problem.blocks.l2.rate.any() else 1.0

    def coef(self, iterate: PrimalDualIterate) -> Array:
        problem = self.problem
        w = self.columns.T @ iterate.w if isinstance(self.operator, DualOperator) else iterate.w
        coef = self.factor * w
        free = iterate.free[int(problem.intercept) :]
        coef[problem.free] = self.to_free @ free / problem.norms[problem.free]
        return coef


def unit_ridge_factors(problem: Problem) -> Array:
    """What to multiply each column by, so that its ridge weight is 1; or 0 for a free column."""
    l2 = problem.blocks.l2
    return np.where(l2.present, l2.fixed + l2.rate, np.inf) ** -0.5
