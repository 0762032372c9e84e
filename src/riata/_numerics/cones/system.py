"""The linear system of the optimality conditions on one face of the cones."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import qdldl
from scipy.sparse.linalg import splu

from riata._common.arrays import Array
from riata._numerics.cones.faces import Face
from riata._numerics.cones.form import Form, assembled

REFINEMENTS = 3  # steps that take the damping back out of a solution
MAX_ROW_ENTRIES = 100  # on average; a denser system is factorised faster by supernodes
MAX_UNPIVOTED_ERROR = 1e-6  # the relative residual past which a factorisation without pivoting has failed


class FaceSystem:
    """[[P, A'], [A, diag(1 - 1 / t)]] on the rows with slopes t > 0, in the face's axes, with damping."""

    def __init__(self, form: Form, at: Face, damping: float) -> None:
        rotation, slopes = at
        n = len(form.q)
        self.held = np.flatnonzero(slopes > 1e-16)
        P = form.P.tocoo()
        rows = (rotation[self.held] @ form.A).tocoo()
        self.damping = np.repeat([damping, -damping], [n, len(self.held)])
        diagonal = np.arange(n + len(self.held))
        pieces = [
            (P.data, P.row, P.col),
            (rows.data, rows.row + n, rows.col),
            (rows.data, rows.col, rows.row + n),
            (np.concatenate([np.zeros(n), 1 - 1 / slopes[self.held]]) + self.damping, diagonal, diagonal),
        ]
        self.matrix = assembled(pieces, len(diagonal))

    def solve(self, target: Array) -> Array:
        """A quasi-definite matrix has an LDL' in any order, which is quick, but rounding may ruin it."""
        if self.matrix.nnz < MAX_ROW_ENTRIES * len(target):
            with suppress(RuntimeError, ValueError), np.errstate(all="ignore"):  # a pivot of exactly zero
                solution, error = self._refined(qdldl.Solver(self.matrix), target)
                if error <= MAX_UNPIVOTED_ERROR * abs(target).max():
                    return solution
        return self._refined(self.pivoted, target)[0]

    def solve_many(self, targets: Array) -> Array:
        """For each column, with the damping left in."""
        return self.pivoted.solve(targets)

    @cached_property
    def pivoted(self) -> Any:
        return splu(self.matrix)

    def _refined(self, factor: Any, target: Array) -> tuple[Array, float]:
        """The solution without the damping, and the error of the last damped solve."""
        solution = factor.solve(target)
        for _ in range(REFINEMENTS):
            shifted = target + self.damping * solution
            solution = solution + factor.solve(shifted - self.matrix @ solution)
        return solution, float(abs(shifted - self.matrix @ solution).max())
