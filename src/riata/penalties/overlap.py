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

MAX_STEPS = 100
GAP = 1e-14  # relative to the norm


class LatentOverlap(Group):
    """The least sum_g w_g ||v_g|| with b = sum_g v_g, each v_g zero outside group g.

    The support is a union of groups, which may overlap; `fit.latent` holds the v_g. `groups` and
    `weights` are as for `Group`. A group of zero weight leaves all its columns unpenalised; one of
    infinite weight leaves out those that are in no other group.
    """

    formula = "min {sum w_g ||v_g|| : sum v_g = b}"
    latex = r"\min_{\sum_g v_g = \beta} \sum_g w_g \lVert v_g\rVert_2"

    def terms(self, layout: Layout) -> list[Term]:
        grouping, count = self.grouping(layout.columns), layout.columns.count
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
        inside, copies = np.flatnonzero(self.reach(total.shape[0])), np.arange(total.shape[1])
        latent = cp.Variable(len(copies))
        size = sum_of_norms(latent, copies, self.grouping.starts * self.width, self.grouping.weights)
        return size, [total[inside] @ latent == coef[inside]]

    def coordinates(self, coef: Array, guess: Array | None = None) -> Array:
        rows, members = coef.reshape(-1, self.width), self.grouping.members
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
    table, lengths = whole[:, support], np.sqrt(squares[support])
    used = np.diff(table.indptr) == np.diff(whole.indptr)
    used |= table @ (table.T @ used == 0) > 0
    while True:
        scales[used] = _interior_point(table[used], lengths, grouping.weights[used] ** 2)
        wanted = ~used & (table @ (lengths / (table.T @ scales)) ** 2 > grouping.weights**2)
        if not wanted.any():
            return scales
        used |= wanted


def _interior_point(table: Sparse, b: Array, limits: Array) -> Array:
    """Solve S u = b, ||u_g||^2 + slack_g = limit_g and s_g slack_g = 0 for s, with S = table' s."""
    if table.shape[0] * table.shape[1] < 250_000:
        table = table.toarray()
    scales = np.sqrt(table @ b**2 / limits)
    u = b / (table.T @ scales)
    slack, fall = limits.copy(), 0.1
    for _ in range(MAX_STEPS):
        totals = table.T @ scales
        lack = b / totals - u
        excess = table @ (u * (u + 2 * lack)) - limits
        gap, norm = scales @ slack, scales @ limits
        if gap <= GAP * norm and scales @ abs(excess + slack) <= 100 * GAP * norm:
            break
        target = max(fall * gap, GAP * norm / 10) / len(scales)
        system = (table * (2 * u**2 / totals)) @ table.T
        system = system.toarray() if sp.issparse(system) else system
        system[np.diag_indices(len(scales))] = system.diagonal() * (1 + 1e-13) + slack / scales
        step = np.linalg.solve(system, excess + target / scales)
        moves = (
            (scales, step),
            (slack, (target - slack * (scales + step)) / scales),
            (u, lack - u * (table.T @ step) / totals),
        )
        length = 1 / max(1.0, *((-move / value).max() / 0.99 for value, move in moves))
        scales, slack, u = (value + length * move for value, move in moves)
        fall = max((1 - length) ** 2, 0.02)
    # A group with room to spare is exactly zero, unless some column cannot do without it.
    share = table @ (b / (table.T @ scales)) / (table @ b)
    spare = scales * share < np.minimum(1e-6, slack / limits)
    return np.where(spare, 0.0, scales) if (table.T @ ~spare).all() else scales
