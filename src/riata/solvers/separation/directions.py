"""The directions in which no penalty or bound stops the coefficients from growing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.losses.curvature import Diagonal
from riata.penalties.blocks import Blocks
from riata.penalties.components import TwoNorms
from riata.penalties.fused import TotalVariation
from riata.penalties.group import GroupNorms
from riata.penalties.kernel import KernelNorm
from riata.penalties.reducible import Reducible
from riata.penalties.term import Term
from riata.penalties.user import UserTerm
from riata.problem import Point, Problem

NORMS = (GroupNorms, KernelNorm, Reducible, TwoNorms)  # these grow with any change in eta that they reach
MAX_DIRECTIONS = 1_500  # of more, those with the largest coefficients are examined
SMALL_COPY = 2_000_000  # entries in a dense copy of the columns that is not worth avoiding
MAX_COPY = 50_000_000


@dataclass(frozen=True, eq=False)
class Directions:
    """Steps t, a row for each of c directions and a last row for the intercept, with a column an output.

    Attributes:
        basis: c x p; the coefficients change by basis' t. A direction is one column, or several that are
            fused, scaled to norm about 1.
        rises, falls: Whether each entry of t may be positive, and negative.
        at_bound: Whether its coefficient is at a bound.
        terms: The terms whose effect on a direction is known only through cvxpy.
    """

    problem: Problem
    basis: Sparse
    rises: Array
    falls: Array
    at_bound: Array
    terms: list[Term]

    @property
    def fits_in_memory(self) -> bool:
        count = self.basis.shape[0]
        n = len(self.problem.loss)
        return count * n <= SMALL_COPY or self.basis.nnz > count

    def rows(self, rows: Array | None = None) -> Array:
        """Those rows of the matrix that takes t to the change in eta."""
        design = self.problem.design if rows is None else self.problem.design.take(rows)
        if self.basis.nnz == self.basis.shape[0]:
            columns = design.columns(self.basis.indices) * self.basis.data
        else:
            columns = design.matmul(self.basis).T
        return np.column_stack([columns, np.ones(len(columns))])

    @cached_property
    def columns(self) -> Array:
        return self.rows()

    def eta(self, steps: Array) -> Array:
        """The change in eta, as N x K."""
        steps = steps.reshape(self.rises.shape)
        if self.fits_in_memory:
            return self.columns @ steps
        return self.problem.design.matmul(steps[:-1].T @ self.basis).T + steps[-1]

    def apply_transpose(self, per_row: Array) -> Array:
        """The transpose of `eta`."""
        if self.fits_in_memory:
            return self.columns.T @ per_row
        of_directions = self.basis @ self.problem.design.rmatmul(per_row.T).T
        return np.concatenate([of_directions, per_row.sum(axis=0, keepdims=True)])

    def take(self, index: Array) -> "Directions":
        rows = np.append(index, -1)
        flags = (self.rises[rows], self.falls[rows], self.at_bound[rows])
        return Directions(self.problem, self.basis[index], *flags, self.terms)


def unpenalised(blocks: Blocks, point: Point) -> Array:
    """The coefficients in which the separable penalty is flat from this point outwards."""
    flat = (blocks.threshold(point.coef, point.lam) == 0) & (blocks.l2.at(point.lam) == 0)
    flat[blocks.members] &= blocks.group.at(point.lam)[blocks.group_of] == 0
    return flat


def unpenalised_directions(problem: Problem, point: Point) -> Directions | None:
    """Those that are open at this point, the largest coefficients first; None if there are none."""
    blocks = problem.blocks
    lam = point.lam
    shape = (len(problem.norms), problem.width)
    flat = unpenalised(blocks, point)
    fused: list[TotalVariation] = []
    others: list[Term] = []
    for term in problem.coupled:
        if not term.strength.at(lam):
            continue
        if isinstance(term, NORMS) or (isinstance(term, UserTerm) and term.expr_fn is None):
            # A penalty with no cvxpy form cannot be examined, and is taken to be such a norm.
            flat &= ~term.acts_on(problem.size)
        elif not term.convex:
            flat &= term.majorant(point.coef, lam) == 0
        elif isinstance(term, TotalVariation):
            fused.append(term)
        else:
            others.append(term)
    if not flat.any():
        return None
    rises = (flat & (blocks.upper == np.inf)).reshape(shape)
    falls = (flat & (blocks.lower == -np.inf)).reshape(shape)
    at_bound = ((point.coef <= blocks.lower) | (point.coef >= blocks.upper)).reshape(shape)

    # Fused columns move as one piece, and only in a way that is open to each of them.
    piece = _pieces(fused, shape) if fused else np.arange(shape[0])
    members = sp.csr_array((np.ones(shape[0]), (piece, np.arange(shape[0]))))
    rises = members @ ~rises == 0
    falls = members @ ~falls == 0
    at_bound = members @ at_bound > 0
    sizes = members @ (abs(point.coef.reshape(shape)).max(axis=1) * problem.norms)
    chosen = np.flatnonzero((rises | falls).any(axis=1))
    chosen = chosen[np.argsort(-sizes[chosen], kind="stable")][: _max_directions(problem, len(chosen))]
    if not len(chosen):
        return None
    basis = members[chosen]
    basis.data /= np.repeat(np.sqrt(basis @ problem.norms**2), np.diff(basis.indptr))
    intercept = np.full(problem.width, problem.intercept)
    return Directions(
        problem,
        basis,
        np.vstack([rises[chosen], intercept]),
        np.vstack([falls[chosen], intercept]),
        np.vstack([at_bound[chosen], np.zeros_like(intercept)]),
        others,
    )


def _pieces(fused: list[TotalVariation], shape: tuple[int, int]) -> Array:
    """A label for each column, shared by those that edges join."""
    joined = np.hstack([np.array([term.graph.tails, term.graph.heads])[:, term.costs > 0] for term in fused])
    graph = sp.coo_array((np.ones(joined.shape[1]), tuple(joined // shape[1])), shape=(shape[0], shape[0]))
    return sp.csgraph.connected_components(graph, directed=False)[1]


def _max_directions(problem: Problem, count: int) -> int:
    most = max(1, MAX_DIRECTIONS // problem.width)
    n = len(problem.loss)
    if count * n > MAX_COPY and not isinstance(problem.loss.curvature(problem.null.eta), Diagonal):
        return max(1, min(most, MAX_COPY // n))  # such a Hessian needs a dense copy of the columns
    return most
