"""The quadratic model of the loss and the smooth terms, with the intercept at its best for any coefficients.

With H the loss's curvature, C = X'H1 and S = 1'H1, the loss has the Hessian G = X'HX - C S^-1 C'.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import dsymv
from scipy.linalg.lapack import dposv
from scipy.sparse.linalg import LinearOperator, cg

from riata._common.arrays import Array, Sparse
from riata.losses.curvature import Diagonal
from riata.penalties.atoms.face import ActiveFace
from riata.penalties.atoms.smooth import SmoothTerm
from riata.problem import Problem, linear_predictor

MAX_DENSE = 1_000  # coefficients or directions whose Hessian is formed
MAX_DENSE_ENTRIES = 20_000_000  # in the directions, or in their images under X
MAX_CG_STEPS = 300
CG_TOLERANCE = 1e-3
JITTER = 1e-13  # of the diagonal: it keeps a factorisation positive through rounding


class LossHessian:
    """G at one eta. `damping` is added to S."""

    def __init__(self, problem: Problem, eta: Array, damping: float) -> None:
        self.problem = problem
        self.curvature = problem.loss.curvature(eta)
        width = problem.width
        self.cross = np.zeros((width, problem.size))  # C'
        self.inverse: Array = np.zeros((width, width))  # S^-1
        if problem.intercept:
            ones = np.ones((width, *eta.shape)) * np.eye(width).reshape(width, 1, *problem.loss.outputs)
            self.cross, own = problem.apply_transpose(self.curvature.apply(ones))
            self.inverse = np.linalg.inv(own.reshape(width, width) + damping * np.eye(width))
        self._columns = np.zeros(0, np.intp)
        self._gram = np.zeros((0, 0))

    def block(self, index: Array) -> Array:
        """G among those flat coefficients, which are in order."""
        width = self.problem.width
        columns = np.unique(index // width)
        if not np.isin(columns, self._columns, kind="table").all():
            self._columns = columns
            self._gram = self._gram_of(columns)
        if len(index) == len(self._gram):
            return self._gram.copy()
        places = np.searchsorted(self._columns, index // width) * width + index % width
        return self._gram.take(places, 0).take(places, 1)

    def _gram_of(self, columns: Array) -> Array:
        design = self.problem.design
        width = self.problem.width
        if not isinstance(self.curvature, Diagonal):
            gram = self.curvature.gram(design.columns(columns))
        elif width == 1:
            gram = design.gram(self.curvature.diagonal.ravel(), columns, np.zeros(len(columns)))
        else:
            gram = np.zeros((len(columns) * width,) * 2)
            for k, weights in enumerate(self.curvature.diagonal.T):
                gram[k::width, k::width] = design.gram(weights, columns, np.zeros(len(columns)))
        if self.problem.intercept:
            cross = self.cross[:, (columns[:, None] * width + np.arange(width)).ravel()]
            gram -= np.dot(cross.T, self.inverse @ cross)
        return gram

    def images(self, directions: Array | Sparse) -> Array:
        """The change in eta along a direction, or along each row of a batch, with the intercept following."""
        problem = self.problem
        shifts = -(directions @ self.cross.T) @ self.inverse
        shifts = shifts.reshape(directions.shape[:-1] + problem.loss.outputs)
        return linear_predictor(problem.design, directions, shifts, None, problem.loss.outputs)

    def product(self, direction: Array) -> Array:
        return self.problem.apply_transpose(self.curvature.apply(self.images(direction)))[0]


class QuadraticModel(ABC):
    """A Hessian M over some coefficients."""

    diagonal: Array  # of M, or about that

    @abstractmethod
    def product(self, direction: Array) -> Array: ...

    @abstractmethod
    def among(self, basis: Sparse) -> Array | None:
        """B'MB, or None if that is too dear."""

    def solve_on(self, face: ActiveFace, step: float, wanted: Array) -> Array:
        """The u along the face that minimises u'(M + the face's Hessian + I / step) u / 2 - wanted'u."""
        basis, diagonal = face.basis()
        if not basis.shape[1]:
            return np.zeros(len(wanted))
        squares = basis.power(2).T
        diagonal = diagonal + squares.sum(axis=1) / step
        factors, signs = face.factors()
        factors = factors @ basis
        normals = np.array(face.normals).reshape(-1, len(wanted)) @ basis
        rows = basis.T
        system = self.among(basis)
        if system is not None:
            system += np.diag(diagonal)
            if len(signs):
                system += (factors.T @ (sp.diags_array(signs) @ factors)).toarray()
            return basis @ _by_cholesky(system, rows @ wanted, normals)

        def product(z: Array) -> Array:
            total = rows @ self.product(basis @ z) + diagonal * z
            return total + (signs * (factors @ z)) @ factors if len(signs) else total

        return basis @ _by_conjugate_gradients(
            product, diagonal + squares @ self.diagonal, rows @ wanted, normals
        )


class DenseModel(QuadraticModel):
    """M as a matrix, over a working set."""

    def __init__(
        self,
        loss: LossHessian,
        ridge: Array,
        smooth: list[tuple[SmoothTerm, float]],
        coef: Array,
        index: Array,
    ) -> None:
        self.matrix = loss.block(index)
        self.matrix.flat[:: len(index) + 1] += ridge[index]
        for term, strength in smooth:
            block = term.hessian_block(coef, index)
            self.matrix += strength * (block if isinstance(block, np.ndarray) else block.toarray())
        self.diagonal = self.matrix.diagonal()

    def product(self, direction: Array) -> Array:
        return dsymv(1.0, self.matrix.T, direction)

    def among(self, basis: Sparse) -> Array:
        columns = basis.toarray()
        return columns.T @ self.matrix @ columns

    def solve_on(self, face: ActiveFace, step: float, wanted: Array) -> Array:
        """The same with few sparse matrices, whose overhead would be most of the time."""
        if face.rotated:
            return super().solve_on(face, step, wanted)
        solution = np.zeros(len(wanted))
        moving, starts = face.pieces()
        if not len(moving):
            return solution
        rates = face.rates[moving]

        bounds = np.append(starts, len(moving))
        sums = (
            sp.csr_array((rates, moving, bounds), (len(starts), len(wanted)))
            if len(starts) < len(moving)
            else None
        )

        def by_piece(rows: Array) -> Array:
            """B'rows."""
            return rows.take(moving, 0) * rates[:, None] if sums is None else sums @ rows

        system = by_piece(by_piece(self.matrix).T)
        system.flat[:: len(starts) + 1] += np.add.reduceat(
            rates**2 * (face.diagonal[moving] + 1 / step), starts
        )
        for members, group_of, values, sign in face.rank_ones:
            groups, column = np.unique(group_of[values != 0], return_inverse=True)
            factors = np.zeros((len(wanted), len(groups)))
            factors[members[values != 0], column] = values[values != 0]
            factors = by_piece(factors)
            system += (sign * factors) @ factors.T
        sides = by_piece(np.array([wanted, *face.normals]).T).T
        solution[moving] = rates * np.repeat(_by_cholesky(system, sides[0], sides[1:]), np.diff(bounds))
        return solution


class OperatorModel(QuadraticModel):
    """M by its products, over all the coefficients. X is never copied."""

    def __init__(
        self, loss: LossHessian, ridge: Array, smooth: list[tuple[SmoothTerm, float]], coef: Array
    ) -> None:
        self.loss = loss
        self.ridge = ridge
        self.smooth = smooth
        self.coef = coef
        self.products = [(term.hessian_product(coef), strength) for term, strength in smooth]
        typical = loss.curvature.diagonal.sum() / loss.problem.width
        self.diagonal = typical * loss.problem.flat_norms**2 + ridge
        for term, strength in smooth:
            self.diagonal += strength * term.hessian_diagonal(coef)

    def product(self, direction: Array) -> Array:
        total = self.loss.product(direction) + self.ridge * direction
        for product, strength in self.products:
            total += strength * product(direction)
        return total

    def among(self, basis: Sparse) -> Array | None:
        size, count = basis.shape
        moving = np.unique(basis.indices)
        entries = count * max(size, self.loss.curvature.diagonal.size)
        if (len(moving) if self.smooth else count) > MAX_DENSE or entries > MAX_DENSE_ENTRIES:
            return None
        rows = sp.csr_array(basis.T)
        images = self.loss.images(rows)
        system = self.loss.curvature.apply(images).reshape(count, -1) @ images.reshape(count, -1).T
        system += (rows @ sp.diags_array(self.ridge) @ basis).toarray()
        for term, strength in self.smooth:
            system += strength * (
                rows[:, moving] @ (term.hessian_block(self.coef, moving) @ basis[moving].toarray())
            )
        return system


def _orthonormal(normals: Array) -> Array:
    """Rows that span the same space."""
    lengths = np.sqrt((normals * normals).sum(axis=1))
    normals = normals[lengths > 0] / lengths[lengths > 0, None]
    if len(normals) < 2:
        return normals
    _, singular, right = np.linalg.svd(normals, full_matrices=False)
    return right[singular > 1e-12]


def _by_cholesky(system: Array, wanted: Array, normals: Array) -> Array:
    """Solve system z = wanted + normals' nu with normals z = 0. NaN if rounding has left it indefinite."""
    system.flat[:: len(system) + 1] *= 1 + JITTER
    normals = _orthonormal(normals) if len(normals) else normals
    _, solved, failed = dposv(system.T, np.array([wanted, *normals]).T, lower=True, overwrite_a=True)
    if failed:
        return np.full(len(wanted), np.nan)
    if not len(normals):
        return solved[:, 0]
    coupling = normals @ solved
    return solved[:, 0] - solved[:, 1:] @ np.linalg.lstsq(coupling[:, 1:], coupling[:, 0])[0]


def _by_conjugate_gradients(
    product: Callable[[Array], Array], diagonal: Array, wanted: Array, normals: Array
) -> Array:
    """The same, roughly, after scaling by the `diagonal`."""
    scales = 1 / np.sqrt(diagonal)
    normals = _orthonormal(normals * scales)

    def inside(z: Array) -> Array:
        return z - (normals @ z) @ normals if len(normals) else z

    operator = LinearOperator((len(wanted),) * 2, lambda z: inside(scales * product(scales * z)), dtype=float)
    return scales * cg(operator, inside(scales * wanted), rtol=CG_TOLERANCE, maxiter=MAX_CG_STEPS)[0]
