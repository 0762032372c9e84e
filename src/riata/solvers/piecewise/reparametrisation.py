"""Coordinates w in which a ridge or kernel penalty is strength <w, w> / 2, and the way back from them."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import orth

from riata._common.arrays import EPS, Array
from riata.data.kernels import inner_products
from riata.penalties.kernel import KernelNorm
from riata.problem import Point, Problem
from riata.solvers.piecewise.lines import scaled_rows
from riata.solvers.piecewise.operators import ColumnSpace, GramSpace, Space, State

UNEVEN = 3e3  # the longest column over the lower quartile
MAX_GRAM = 5_000  # rows of a wide X that is replaced by X X'


class Chart(ABC):
    space: Space
    centre: Array  # what a unit of each coefficient adds to the problem's intercept
    suits_dual = True  # whether the intercept is the only free column, and X X' loses no column

    def __init__(self, problem: Problem) -> None:
        self.problem, self.ones = problem, np.ones((len(problem.loss), int(problem.intercept)))

    @abstractmethod
    def strength(self, lam: float) -> float: ...

    @abstractmethod
    def coef(self, state: State) -> Array: ...

    def point(self, lam: float, state: State) -> Point:
        coef, level = self.coef(state), state.free[0] if self.problem.intercept else 0.0
        return Point(lam, coef, np.asarray(level + self.centre @ coef), state.u)


class KernelChart(Chart):
    """w is c. A kernel matrix that is nearly constant is centred."""

    def __init__(self, problem: Problem, term: KernelNorm) -> None:
        super().__init__(problem)
        gram, means = term.gram, term.gram.mean(axis=0)
        self.term, self.centre, n = term, np.zeros(len(gram)), len(gram)
        if problem.intercept and gram.diagonal().mean() <= 1.1 * means.mean():
            self.centre = means.mean() - means
            gram = gram - means + self.centre[:, None]
            gram.flat[:: n + 1] += 2 * EPS * means.mean() * np.sqrt(n)  # outweighs its rounding
        self.space = GramSpace(gram, self.ones)

    def strength(self, lam: float) -> float:
        return self.term.strength.at(lam)

    def coef(self, state: State) -> Array:
        coef = np.where(state.u == 0, 0.0, state.w)
        if self.centre.any():  # the constant in K would magnify any rounding in sum c = 0
            coef -= coef.sum() * abs(coef) / (abs(coef).sum() or 1.0)
        return coef


class ColumnChart(Chart):
    """Penalised columns are multiplied by `factor`. Free ones give way to an orthonormal basis."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        free, l2 = problem.design.columns(problem.free) / problem.norms[problem.free], problem.blocks.l2
        self.to_free = orth(free.T @ free, 1e-14) if free.size else np.zeros((0, 0))
        self.to_free = self.to_free / np.sqrt(np.mean((free @ self.to_free) ** 2, axis=0))
        free = np.column_stack([self.ones, free @ self.to_free])

        self.factor = np.where(l2.present, l2.fixed + l2.rate, np.inf) ** -0.5
        self.columns, shift = scaled_rows(problem.design, np.arange(problem.size), self.factor)
        self.centre = np.divide(shift, self.factor, out=np.zeros_like(shift), where=l2.present)
        n, lengths = len(free), (problem.norms * self.factor)[l2.present]
        uneven = lengths.max() > UNEVEN * np.sort(lengths)[len(lengths) // 4]
        self.suits_dual = not (len(problem.free) or uneven)
        if n <= min(problem.size, MAX_GRAM) and n * n <= 4 * self.columns.size and not uneven:
            self.space = GramSpace(np.ascontiguousarray(inner_products(self.columns, self.columns)), free)
        else:
            self.space = ColumnSpace(self.columns, free, uneven)

    def strength(self, lam: float) -> float:
        return lam if self.problem.blocks.l2.rate.any() else 1.0

    def coef(self, state: State) -> Array:
        problem, w = self.problem, state.w
        coef = self.factor * (self.columns.T @ w if isinstance(self.space, GramSpace) else w)
        coef[problem.free] = self.to_free @ state.free[int(problem.intercept) :] / problem.norms[problem.free]
        return coef
