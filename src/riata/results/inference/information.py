"""The information that the rows hold about the coefficients, at one linear predictor."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.sparse.linalg import spsolve_triangular

from riata._common.arrays import Array, Sparse
from riata.losses.binomial import Binomial
from riata.losses.cox import Cox
from riata.losses.curvature import Curvature, Diagonal
from riata.losses.gamma import Gamma
from riata.losses.gaussian import Gaussian
from riata.losses.links import LINKS
from riata.losses.ordinal import Ordinal
from riata.losses.tweedie import Tweedie
from riata.problem import Problem
from riata.results.inference.validity import refusal

BLOCK_ENTRIES = 2_000_000  # of the arrays that are formed for a block of columns
MIN_PIVOT = 1e-11  # the share of a column's variance that the others must leave; less is rounding
MAX_ORDER = 5_000  # of a Hessian that is formed whole
MIN_ROWS_PER_COLUMN = 2  # for that; its inverse then has variances at most twice the least possible
MAX_NAMED = 5  # aliased columns in a message
DIFFERENCE_STEP = 1e-5  # in eta: a central difference is then right to about 1e-10


class Estimates(NamedTuple):
    estimate: Array
    variance: Array
    residual_df: float = np.inf  # of Student's t


def observations(loss: Any) -> Array:
    """How many observations each row holds: its frequency, times its trials."""
    trials = getattr(loss, "trials", None)
    return loss.row_counts if trials is None else loss.row_counts * trials


def has_dispersion(loss: Any) -> bool:
    """Whether the variance has a factor that must be estimated."""
    return isinstance(loss, Gaussian | Gamma | Tweedie)


def needs_sandwich(loss: Any) -> bool:
    """Whether the likelihood misstates the variance: the weights are unequal, or y is a share of no total."""
    weights = loss.weights / observations(loss)
    return bool(np.ptp(weights) > 1e-12 * weights.max() or getattr(loss, "proportions", False))


def blocks(count: int, entries_each: int) -> Iterator[Array]:
    """range(count), in pieces that keep memory bounded."""
    size = max(BLOCK_ENTRIES // entries_each, 1)
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))


class Information:
    """H = X'W X and the gradient X'u, for the columns `index` and with the intercept profiled out.

    W is the expected Hessian of the loss in eta, and u is its gradient. Columns are numbered by their place
    in `index`. A batch of vectors over the rows has one a row.
    """

    def __init__(self, problem: Problem, index: Array, eta: Array) -> None:
        self.problem = problem
        self.loss = problem.loss
        self.index = index
        self.eta = eta
        self.size = len(index)
        self.is_tall = self.size <= min(MAX_ORDER, observations(self.loss).sum() / MIN_ROWS_PER_COLUMN)
        self.curvature = _expected_curvature(self.loss, eta)
        self.weights = self.curvature.diagonal
        self.slopes = self.loss.gradient(eta)  # u

    def centred(self, vectors: Array) -> Array:
        """Less their means under W: the intercept takes those up."""
        if not self.problem.intercept:
            return vectors
        return vectors - (vectors @ self.weights / self.weights.sum())[..., None]

    def columns(self, chosen: Array) -> Array:
        return self.centred(np.ascontiguousarray(self.problem.design.columns(self.index[chosen]).T))

    def combined(self, coefs: Array | Sparse) -> Array:
        """X b for each b of a dense or CSR batch, centred."""
        shape = (coefs.shape[0], self.problem.size)
        if isinstance(coefs, np.ndarray):
            padded = np.zeros(shape)
            padded[:, self.index] = coefs
        else:
            padded = sp.csr_array((coefs.data, self.index[coefs.indices], coefs.indptr), shape)
        return self.centred(self.problem.design.matmul(padded))

    def weighted(self, vectors: Array) -> Array:
        """W v for each v."""
        return self.curvature.apply(vectors)

    def products(self, vectors: Array) -> Array:
        """X'W v for each centred v."""
        products = self.problem.design.rmatmul(self.curvature.apply(vectors))
        return products if self.size == self.problem.size else products[:, self.index]

    @cached_property
    def gradient(self) -> Array:
        taken_up = self.problem.intercept * self.slopes.sum() / self.weights.sum()
        return self.problem.design.rmatmul(self.slopes - taken_up * self.weights)[self.index]

    @cached_property
    def diagonal(self) -> Array:
        if self.is_tall:
            return self.hessian.diagonal()
        parts = map(self.columns, blocks(self.size, len(self.eta)))
        return self._checked(np.concatenate([np.vecdot(self.curvature.apply(part), part) for part in parts]))

    @cached_property
    def hessian(self) -> Array:
        design = self.problem.design
        if isinstance(self.curvature, Diagonal):
            means = self.problem.intercept * design.rmatmul(self.weights)[self.index] / self.weights.sum()
            hessian = design.gram(self.weights, self.index, means)
        else:
            parts = blocks(self.size, max(len(self.eta) // 8, 1))
            hessian = np.vstack([self.products(self.columns(part)) for part in parts])
        self._checked(hessian.diagonal())
        return hessian

    def hessian_row(self, column: int) -> Array:
        return self.hessian[column] if self.is_tall else self.products(self.columns(np.array([column])))[0]

    def inverse_root(self, hessian: Array, chosen: Array) -> Array:
        """R with R R' the inverse of `hessian`, which is H in those columns. Aliased ones are refused."""
        scale = np.sqrt(hessian.diagonal())
        factor, order, rank, _ = lapack.dpstrf(hessian / np.outer(scale, scale), tol=MIN_PIVOT)
        if rank < len(chosen):
            raise self.aliased(chosen[order[rank:] - 1])
        root = np.empty_like(factor)
        root[order - 1] = np.triu(lapack.dtrtri(factor)[0])
        return root / scale[:, None]

    def aliased(self, chosen: Array) -> ValueError:
        names = ", ".join(repr(self.problem.columns.name(j)) for j in self.index[chosen[:MAX_NAMED]])
        more = f" and {len(chosen) - MAX_NAMED:,} more" * (len(chosen) > MAX_NAMED)
        return refusal(
            f"some columns are aliased (collinear with others, or with the baseline), so their effects "
            f"cannot be told apart. Drop {names}{more}"
        )

    def _checked(self, diagonal: Array) -> Array:
        usual = self.weights.sum() * self.problem.norms[self.index] ** 2
        if (flat := ~(diagonal > MIN_PIVOT * usual)).any():
            raise self.aliased(np.flatnonzero(flat))
        return diagonal

    @property
    def pooled_dispersion(self) -> float:
        """The variance of the gradient in a column, over H's entry there, if the rows are alike.

        Where the likelihood fixes it, less than that is taken to be overfitting.
        """
        loss = self.loss
        squares = self.slopes**2 @ (1 / loss.row_counts)
        if not (has_dispersion(loss) or getattr(loss, "proportions", False)):
            squares = max(squares, self.weights @ (loss.row_weights / observations(loss)))
        return float(squares / self.weights.sum())

    @property
    def effective_rows(self) -> float:
        """Kish's count: as many rows of equal weight would hold as much information."""
        return float(self.weights.sum() ** 2 / (self.weights**2 @ (1 / self.loss.row_counts)))

    def inflation(self, controls: Array | int) -> Array | float:
        """The factor on the variance of an estimate that allows for that many other columns.

        An observed information, unlike an expected one, depends on the noise, and so overstates itself.
        """
        return 1.0 if self.loss.has_intercept else 1 + controls / self.effective_rows

    def sandwich(self, directions: Array, slopes: Array) -> Array:
        """The variance of the loss's slope along each direction in eta, from the rows' shares of it.

        `slopes` stands for u where the loss is a plain sum over the rows.
        """
        if isinstance(self.loss, Cox):
            shares = self._cox_score_residuals(directions)
        elif isinstance(self.loss, Ordinal):  # the thresholds follow eta, and carry a share too
            steps = DIFFERENCE_STEP / abs(directions).max(axis=1, keepdims=True)
            ahead, behind = (self.loss.row_loss(self.eta + sign * steps * directions) for sign in (1, -1))
            shares = self.loss.row_weights * (ahead - behind) / (2 * steps)
        else:
            shares = directions * slopes
        return shares**2 @ (1 / self.loss.row_counts)

    def _cox_score_residuals(self, directions: Array) -> Array:
        """(W v)_i, plus for an event its weight times the mean of v in its risk set less v_i.

        These are the score residuals of Lin and Wei (1989).
        """
        loss: Any = self.loss
        sets = loss.risk_sets
        terms = sets.terms
        sums = np.zeros((self._risk_set_system.shape[0], len(directions)))
        sums[: len(self.eta)] = directions.T
        means = spsolve_triangular(self._risk_set_system, sums, unit_diagonal=True)[terms.nodes]
        share = terms.counts / np.bincount(terms.times, terms.counts)[terms.times]
        by_time = sp.csr_array((share, (terms.times, np.arange(len(share))))) @ means
        dead = np.flatnonzero(sets.event)
        residuals = self.curvature.apply(directions)
        residuals[:, dead] += loss.row_weights[dead] * (by_time[sets.last[dead]].T - directions[:, dead])
        return residuals

    @cached_property
    def _risk_set_system(self) -> Any:
        """I - S, where the mean over each nested sum is S times the means over its parts."""
        curvature: Any = self.curvature
        sums = curvature.sums
        size = len(sums.counts)
        shares = (curvature.shares, sums.sources.astype(np.intc), sums.starts.astype(np.intc))
        return sp.eye_array(size, format="csr") - sp.csr_array(shares, shape=(size, size))


def _expected_curvature(loss: Any, eta: Array) -> Curvature:
    """Fisher's information for a GLM; the observed information where a baseline is profiled out."""
    if not loss.has_intercept or loss.quadratic:
        return loss.curvature(eta)
    if isinstance(loss, Binomial):  # F'^2 / (F (1 - F))
        link = LINKS[loss.link]
        return Diagonal(-link.success_slope(eta) * link.failure_slope(eta) * loss.row_weights)
    return loss.at(eta).replaced(y=loss.mean(eta)).curvature(eta)  # the curvature is linear in y
