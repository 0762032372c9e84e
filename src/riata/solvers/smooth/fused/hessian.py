"""The products with X, and the Newton systems on pieces, that the fused solver needs."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, cg

from riata._common.arrays import Array, Sparse
from riata.data.scaled import Scaled
from riata.data.sparse import Compressed
from riata.losses.curvature import Curvature
from riata.problem import Problem, linear_predictor

MAX_PIECES = 1_500  # in a Newton system that is factorised; larger ones go to conjugate gradients
MAX_ENTRIES = 20_000_000  # in a dense copy of X, or of its sums over pieces
MAX_SPARSE_ENTRIES = 100_000  # in a dense copy of a sparse X
JITTER = 1e-13  # of the diagonal, added to it so that rounding cannot make a system singular


class PredictorMap:
    """The map A from z = (coefficients, intercepts) to the linear predictor, less its offset."""

    def __init__(self, problem: Problem) -> None:
        design = problem.design
        self.problem = problem
        self.n, self.p = design.shape
        self.size = problem.size + problem.width * problem.intercept
        self.sparse = None  # for a sparse X: X' uncentred, and what centring subtracts
        if isinstance(design, Scaled) and isinstance(design.raw, Compressed):
            columns, centre = design.sparse_columns(np.arange(self.p))
            self.sparse = columns.T, centre
        self.stored = self.n * self.p if self.sparse is None else self.sparse[0].nnz

    @cached_property
    def transposed(self) -> Array | None:
        """X' with a last row for any intercept, if it is small enough to copy."""
        if self.n * self.p > (MAX_ENTRIES if self.sparse is None else MAX_SPARSE_ENTRIES):
            return None
        rows = np.ones((self.p + self.problem.intercept, self.n))
        rows[: self.p] = self.problem.design.columns(np.arange(self.p)).T
        return rows

    def forward(self, z: Array | Sparse) -> Array:
        """A z, for a vector or for each row of a CSR batch."""
        problem = self.problem
        outputs = problem.loss.outputs
        if self.transposed is not None and not outputs:
            return z @ self.transposed
        coefs = z[..., : problem.size]
        intercepts = np.zeros((*z.shape[:-1], *outputs))
        if problem.intercept:
            last: Any = z[..., problem.size :]
            intercepts = (last.toarray() if sp.issparse(z) else last).reshape(intercepts.shape)
        if self.sparse is not None and sp.issparse(z) and not outputs:  # one pass over X for all the pieces
            rows, centre = self.sparse
            return (coefs @ rows).toarray() + (intercepts - coefs @ centre)[:, None]
        return linear_predictor(problem.design, coefs, intercepts, None, outputs)

    def backward(self, per_row: Array) -> Array:
        """A' r."""
        if self.transposed is not None:
            return (self.transposed @ per_row).ravel()
        return np.append(*self.problem.apply_transpose(per_row))[: self.size]


class PieceHessian:
    """Q = A' H A. For a tall design it is formed, and then no Newton step reads X."""

    def __init__(self, design: PredictorMap, curvature: Curvature) -> None:
        self.design = design
        self.curvature = curvature
        self.matrix = None
        if design.transposed is not None and design.size <= min(design.n / 2, MAX_ENTRIES**0.5):
            self.matrix = curvature.gram(design.transposed.T)

    def times(self, z: Array) -> Array:
        if self.matrix is not None:
            return self.matrix @ z
        return self.design.backward(self.curvature.apply(self.design.forward(z)))

    def solve(self, members: Sparse, diagonal: Array, rhs: Array) -> Array:
        """Solve (E Q E' + diag(diagonal)) x = rhs, where row j of E = `members` marks piece j."""
        count = len(rhs)
        rows = self.design.n * self.design.problem.width
        # Forming the system must cost no more than the passes over X of conjugate gradients.
        affordable = min(max(3 * rows, 300), (2000 * self.design.stored / rows) ** 0.5)
        if self.matrix is not None:
            system = members @ (members @ self.matrix).T
        elif count <= min(affordable, MAX_PIECES, MAX_ENTRIES / rows):
            sums = self.design.forward(members)
            system = sums.reshape(count, rows) @ self.curvature.apply(sums).reshape(count, rows).T
        else:
            expand = members.T.tocsr()
            operator = LinearOperator(
                (count, count), lambda x: members @ self.times(expand @ x) + diagonal * x
            )
            return cg(operator, rhs, rtol=1e-2, maxiter=100, M=sp.diags_array(1 / diagonal))[0]
        system.flat[:: count + 1] += diagonal + JITTER * system.diagonal()
        # Not SciPy's Cholesky: its BLAS threads would contend with NumPy's at every step.
        return np.linalg.solve(system, rhs)
