"""Coordinates w in which a ridge or kernel penalty is strength <w, w> / 2, and the way back from them."""

from abc import ABC, abstractmethod

import numpy as np
import scipy.sparse as sp
from scipy.linalg import orth

from riata._common.arrays import EPS, Array, Sparse
from riata.data.scaled import Scaled
from riata.data.sparse import Compressed
from riata.penalties.kernel import KernelNorm
from riata.problem import Point, Problem
from riata.solvers.piecewise.operators import (
    MAX_GRAM,
    MAX_LONG_SHARE,
    DualOperator,
    PrimalDualIterate,
    PrimalOperator,
    RidgeOperator,
    has_small_gram,
)
from riata.solvers.piecewise.row_major import row_products, scaled_rows

MAX_NORM_RATIO = 3e3  # of the longest column to the lower quartile; beyond it XX' loses the short ones
NEARLY_CONSTANT = 1.1  # a kernel's mean diagonal entry over its mean entry


class RidgeReparametrisation(ABC):
    operator: RidgeOperator
    centre: Array  # what a unit of each coefficient adds to the problem's intercept
    suits_dual = True  # whether the intercept is the only free column, and few columns are long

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
        free = self.ones
        self.to_free = np.zeros((0, 0))
        if len(problem.free):
            free = problem.design.columns(problem.free) / problem.norms[problem.free]
            self.to_free = orth(free.T @ free, 1e-14)
            self.to_free /= np.sqrt(np.mean((free @ self.to_free) ** 2, axis=0))
            free = np.column_stack([self.ones, free @ self.to_free])

        factor = unit_ridge_factors(problem)
        self.used, self.columns, shift = _penalised_columns(problem, factor)
        self.factor = factor[self.used]
        self.centre = np.zeros(problem.size)
        self.centre[self.used] = shift / self.factor
        norms = problem.norms[self.used] * self.factor
        long = np.zeros(0, np.intp)
        if len(norms) and norms.max() > MAX_NORM_RATIO * norms.min():
            long = np.flatnonzero(norms > MAX_NORM_RATIO * np.quantile(norms, 0.25))
        if len(long) * len(free) > MAX_GRAM**2:  # too many to copy densely
            long = long[np.argsort(-norms[long])[: MAX_GRAM**2 // len(free)]]
        self.suits_dual = not len(problem.free) and len(long) <= MAX_LONG_SHARE * len(norms)
        if has_small_gram(self.columns) and not len(long):
            self.operator = DualOperator(row_products(self.columns), free)
        else:
            self.operator = PrimalOperator(self.columns, free, long)

    def strength(self, lam: float) -> float:
        return lam if self.problem.blocks.l2.rate.any() else 1.0

    def coef(self, iterate: PrimalDualIterate) -> Array:
        problem = self.problem
        w = self.columns.T @ iterate.w if isinstance(self.operator, DualOperator) else iterate.w
        coef = np.zeros(problem.size)
        coef[self.used] = self.factor * w
        free = iterate.free[int(problem.intercept) :]
        coef[problem.free] = self.to_free @ free / problem.norms[problem.free]
        return coef


def _penalised_columns(problem: Problem, factor: Array) -> tuple[Array, Array | Sparse, Array]:
    """The columns that matter, and their `scaled_rows`. A plain sparse X loses its empty columns."""
    design = problem.design
    if isinstance(design, Scaled) and isinstance(design.raw, Compressed) and factor.all():
        stored = design.raw.values
        used = np.flatnonzero(np.diff(stored.indptr))
        scale = factor[used] * design.factor[used]
        shift = design.centre[used] * scale
        # Means that are larger than the deviations would make the rows nearly parallel.
        if np.linalg.norm(shift) < np.linalg.norm(problem.norms[used] * scale):
            starts = np.append(stored.indptr[used], stored.indptr[-1])
            rows = sp.csc_array((stored.data, stored.indices, starts), (stored.shape[0], len(used))).tocsr()
            if (scale != 1).any():
                rows.data *= scale[rows.indices]
            return used, rows, shift
    used = np.flatnonzero(factor)
    return used, *scaled_rows(design, used, factor[used])


def unit_ridge_factors(problem: Problem) -> Array:
    """What to multiply each column by, so that its ridge weight is 1; or 0 for a free column."""
    l2 = problem.blocks.l2
    return np.where(l2.present, l2.fixed + l2.rate, np.inf) ** -0.5
