"""The latent overlap group lasso."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression, Sparse
from riata.penalties.group import Group, group_terms, left_out_terms, sum_of_norms
from riata.penalties.grouping import Grouping
from riata.penalties.reducible import Reducible
from riata.penalties.term import Layout, Term

MAX_STEPS = 100  # a safeguard on the interior-point method
MAX_GAP = 1e-14  # of complementarity, relative to the norm: near rounding
MAX_DENSE = 250_000  # entries of the membership table, below which dense products are quicker
TO_BOUNDARY = 0.99  # the share of the way to the boundary that a step may go


class LatentOverlap(Group):
    """The group lasso for groups that overlap: the support is a union of groups.

        lam min {sum_g w_g ||v_g|| : sum_g v_g = b}

    b holds the coefficients, each v_g is zero outside group g, ||.|| is the Euclidean norm, and lam is given
    to `fit`. `fit.latent` holds the v_g.

    Args:
        groups: A label per column; a list or dict of column lists; or a boolean groups-by-columns matrix. A
            column in no group is a group of its own, and so are the dummies of a factor.
        weights: The w_g, by default the square root of each group's number of columns. Give a dict by group
            name, one number for all, or one number a group: labels count in sorted order. A zero leaves all
            the group's columns unpenalised; an infinite one leaves out those that are in no other group.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> ri.Model(X, y, ri.LatentOverlap([[0, 1, 2], [2, 3, 4]])).fit(0.3).coef.nonzero()[0]
        array([0, 1, 2])

    References:
        Jacob, Obozinski and Vert (2009), Group lasso with overlap and graph lasso.
    """

    formula = "min {sum w_g ||v_g|| : sum v_g = b}"
    latex = r"\min_{\sum_g v_g = \beta} \sum_g w_g \lVert v_g\rVert_2"

    def terms(self, layout: Layout) -> list[Term]:
        grouping = self.grouping(layout.columns)
        count = layout.columns.count
        penalized = layout.penalized & ~grouping.within(grouping.weights == 0, count)
        left_out = left_out_terms(penalized & ~grouping.within(np.isfinite(grouping.weights), count), layout)
        grouping = grouping.penalizing(penalized)
        if grouping.overlaps:
            return [LatentNorm(grouping, layout.width, count), *left_out]
        return [*group_terms(grouping, layout.width), *left_out]


@dataclass(frozen=True, eq=False)
class LatentNorm(Reducible):
    """v holds a copy of each column for each group that it is in, and b is the sum of the copies."""

    count: int  # of the design's columns

    @cached_property
    def basis(self) -> Sparse:
        members = self.grouping.members
        entries = (np.ones(len(members)), members, np.arange(len(members) + 1))
        return sp.csc_array(entries, shape=(self.count, len(members)))

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        total = sp.kron(self.basis, sp.eye_array(self.width), format="csr")
        inside = np.flatnonzero(self.acts_on(total.shape[0]))
        copies = np.arange(total.shape[1])
        latent = cp.Variable(len(copies))
        size = sum_of_norms(latent, copies, self.grouping.starts * self.width, self.grouping.weights)
        return size, [total[inside] @ latent == coef[inside]]

    def coordinates(self, coef: Array, guess: Array | None = None) -> Array:
        rows = coef.reshape(-1, self.width)
        members = self.grouping.members
        if not isinstance(guess, np.ndarray):
            scales = best_scales(self.grouping, (rows**2).sum(axis=1))[self.grouping.group_of]
            latent = np.zeros((len(members), self.width))
        else:
            latent = guess.reshape(-1, self.width)[: len(members)]
            scales = abs(latent).sum(axis=1)
        # What the copies of a column lack of its coefficient is shared out among them.
        scales = np.where((self.basis @ scales)[members] > 0, scales, 1.0)
        shares = scales / (self.basis @ scales)[members]
        return (latent + shares[:, None] * (rows - self.basis @ latent)[members]).ravel()


def best_scales(grouping: Grouping, squares: Array) -> Array:
    """The s >= 0 that minimise sum_j b_j^2 / S_j + sum_g w_g^2 s_g, with S_j = sum_(g has j) s_g.

    Then v_gj = s_g b_j / S_j is a best split of b. With u = b / S, the conditions are ||u_g|| <= w_g, with
    equality where s_g > 0. Groups inside the support are tried first, as they suffice at any fit.
    """
    whole = grouping.membership(len(squares))
    support = np.flatnonzero((squares > 0) & (whole.sum(axis=0) > 0))
    scales = np.zeros(len(grouping.names))
    if not len(support):
        return scales
    table = whole[:, support]
    lengths = np.sqrt(squares[support])
    used = np.diff(table.indptr) == np.diff(whole.indptr)
    used |= table @ (table.T @ used == 0) > 0
    while True:
        scales[used] = _interior_point(table[used], lengths, grouping.weights[used] ** 2)
        wanted = ~used & (table @ (lengths / (table.T @ scales)) ** 2 > grouping.weights**2)
        if not wanted.any():
            return scales
        used |= wanted


def _interior_point(table: Sparse, b: Array, limits: Array) -> Array:
    """Solve S u = b, ||u_g||^2 + slack_g = limit_g and s_g slack_g = 0 for s, with S = table' s.

    It is a primal-dual interior-point method, whose Newton system is reduced to the step in s.
    """
    if table.shape[0] * table.shape[1] < MAX_DENSE:
        table = table.toarray()
    scales = np.sqrt(table @ b**2 / limits)
    u = b / (table.T @ scales)
    slack = limits.copy()
    centring = 0.1
    for _ in range(MAX_STEPS):
        totals = table.T @ scales
        residual = b / totals - u
        excess = table @ (u * (u + 2 * residual)) - limits
        gap = scales @ slack
        norm = scales @ limits
        if gap <= MAX_GAP * norm and scales @ abs(excess + slack) <= 100 * MAX_GAP * norm:
            break
        target = max(centring * gap, MAX_GAP * norm / 10) / len(scales)
        system = (table * (2 * u**2 / totals)) @ table.T
        system = system.toarray() if sp.issparse(system) else system
        system[np.diag_indices(len(scales))] = system.diagonal() * (1 + 1e-13) + slack / scales
        step = np.linalg.solve(system, excess + target / scales)
        moves = (
            (scales, step),
            (slack, (target - slack * (scales + step)) / scales),
            (u, residual - u * (table.T @ step) / totals),
        )
        length = 1 / max(1.0, *((-move / value).max() / TO_BOUNDARY for value, move in moves))
        scales, slack, u = (value + length * move for value, move in moves)
        centring = max((1 - length) ** 2, 0.02)
    # A group whose condition is slack is exactly zero, unless some column cannot do without it.
    share = table @ (b / (table.T @ scales)) / (table @ b)
    spare = scales * share < np.minimum(1e-6, slack / limits)
    return np.where(spare, 0.0, scales) if (table.T @ ~spare).all() else scales
