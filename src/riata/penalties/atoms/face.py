"""The face of a sum of terms at a point: the directions in which it is smooth, and its Hessian there."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse


class RankOnes(NamedTuple):
    """sign * sum_g u_g u_g', where u_g holds the `values` of the `members` of group g."""

    members: Array
    group_of: Array
    values: Array
    sign: float


class ActiveFace:
    """Each term narrows it in turn. The coefficients of a piece move as one, each at its own rate."""

    def __init__(self, coef: Array, subgradient: Array) -> None:
        self.coef = coef
        self.subgradient = subgradient  # of all the terms together
        self.held = np.zeros(len(coef), dtype=bool)
        self.piece = np.arange(len(coef))
        self.rates = np.ones(len(coef))
        self.normals: list[Array] = []  # a direction must be orthogonal to each
        self.diagonal = np.zeros(len(coef))  # the Hessian is this plus `rank_ones`
        self.rank_ones: list[RankOnes] = []
        # For coefficients that are otherwise held: their places, orthonormal directions, and curvatures.
        self.rotated: list[tuple[Array, Array, Array]] = []

    def tie(self, members: Array, leaders: Array, rates: Array) -> None:
        """Each member joins the piece of its leader, which is a member too."""
        self.piece[members] = leaders
        self.rates[members] = rates

    def pieces(self) -> tuple[Array, Array]:
        """The coefficients that move, piece by piece, and where each piece starts among them."""
        stuck = np.zeros(len(self.coef), dtype=bool)
        stuck[self.piece[self.held]] = True
        moving = np.flatnonzero(~stuck[self.piece])
        moving = moving[np.argsort(self.piece[moving], kind="stable")]
        return moving, np.flatnonzero(run_starts(self.piece[moving]))

    def basis(self) -> tuple[Sparse, Array]:
        """Orthogonal directions as columns, before `normals`; and the Hessian's diagonal part in them."""
        size = len(self.coef)
        moving, starts = self.pieces()
        parts = [
            sp.csc_array((self.rates[moving], moving, np.append(starts, len(moving))), (size, len(starts)))
        ]
        curvatures = [parts[0].power(2).T @ self.diagonal]
        for members, directions, along in self.rotated:
            places = np.tile(members, len(along))
            columns = len(members) * np.arange(len(along) + 1)
            parts.append(sp.csc_array((directions.ravel(), places, columns), (size, len(along))))
            curvatures.append(along)
        return sp.hstack(parts, format="csc") if self.rotated else parts[0], np.concatenate(curvatures)

    def factors(self) -> tuple[Sparse, Array]:
        """U and signs such that the `rank_ones` add up to U' diag(signs) U."""
        size = len(self.coef)
        rows = [sp.csr_array((0, size))]
        signs = [np.zeros(0)]
        for members, group_of, values, sign in self.rank_ones:
            count = group_of.max(initial=0) + 1
            rows.append(sp.csr_array((values, (group_of, members)), (count, size)))
            signs.append(np.full(count, sign))
        stacked = sp.vstack(rows, format="csr")
        stacked.eliminate_zeros()
        return stacked, np.concatenate(signs)


def run_starts(values: Array) -> Array:
    """Whether each value differs from the one before it."""
    starts = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts
