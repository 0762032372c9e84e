"""Degrees of freedom: the sum over the rows of how far each one's fit follows its own response.

With H the loss's Hessian and P the penalty's, both on the penalty's face, that is trace (H + P)^-1 H. It is
the rank of the selected columns for the lasso, and the sum of the shrinkage factors for ridge.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack, orth
from scipy.sparse.linalg import splu

from riata._common.arrays import Array, Sparse
from riata.losses.curvature import Curvature, Diagonal
from riata.losses.piecewise import PiecewiseLinear
from riata.problem import Point, Problem
from riata.problem.custom_loss import with_one_kink_a_row
from riata.problem.gram import bordered_gram
from riata.problem.reduction import reduction_of
from riata.problem.solutions import Solutions
from riata.results.cone_faces import followed
from riata.results.faces import Face, face_at, has_cone_faces, has_faces
from riata.solvers.base import Settings
from riata.solvers.dispatch import choose, solve

MAX_FACTORED = 5_000  # the order of the matrix that is factorised at each lam
MAX_RANKED = 2_000  # more selected columns than this are taken to be independent
MAX_PROBES = 200  # paths solved to differentiate a fit numerically
MIN_CURVATURE = 1e-9  # a direction with less curvature than this, relatively, adds nothing to the fit


def degrees_of_freedom(problem: Problem, solutions: Solutions) -> Array:
    """For each solution, the intercept included."""
    problem.guard.check()
    points = [solutions.point(i) for i in range(len(solutions))]
    problem = with_one_kink_a_row(problem) or problem
    reduction = reduction_of(problem)
    if reduction is not None:
        problem = reduction.problem
        points = [reduction.up(point) for point in points]
    if _is_plain_ridge(problem) and solutions.lams.all():
        return _of_ridge(problem, solutions.lams)
    faces = [face_at(problem, point) for point in points] if has_faces(problem) else []
    curved = [bool(abs(face.hessian).sum()) for face in faces]
    if not faces or (any(curved) and not problem.loss.smooth):
        loss = problem.loss
        if isinstance(loss, PiecewiseLinear):  # a fit follows just the rows on their kinks
            return np.array([_rows_on_kinks(problem, loss, point) for point in points], dtype=float)
        if problem.convex and not loss.not_dcp and has_cone_faces(problem, "exact"):
            _check_order(min(problem.design.shape) * problem.width)
            probes = _probes(problem)
            return np.array([followed(problem, point, probes) for point in points])
        return by_refitting(problem, solutions.lams)
    uniform = _FaceHessian(problem, _uniform_curvature(problem), faces)
    degrees = np.empty(len(points))
    for i, (point, face) in enumerate(zip(points, faces, strict=True)):
        degrees[i] = _trace(_hessian_at(uniform, point), face) if curved[i] else _rank(uniform, face)
    return degrees


def _rows_on_kinks(problem: Problem, loss: PiecewiseLinear, point: Point) -> int:
    """Tied rows may all lie there, but no more can be followed than there are coefficients to move."""
    count = loss.row_counts @ (
        abs(problem.eta(point.coef, point.intercept) - loss.y) <= 1e-7 * loss.predictor_scale
    )
    return int(np.clip(count, problem.intercept, problem.intercept + np.count_nonzero(point.coef)))


class _FaceHessian:
    """The loss's Hessian on a face, for one curvature. The intercepts come last."""

    def __init__(self, problem: Problem, curvature: Curvature, faces: list[Face]) -> None:
        self.problem = problem
        self.curvature = curvature
        self.ones = problem.width * problem.intercept
        # If the faces use few enough columns between them, one pass over X serves them all.
        columns = np.unique(np.concatenate([[], *(face.moving for face in faces)]) // problem.width)
        self.shared = columns.astype(np.intp) if len(columns) * problem.width <= MAX_RANKED else None
        self.whole: Array | None = None

    def on(self, face: Face) -> Array:
        columns = self.shared
        if columns is None or not len(columns):
            columns = np.unique(face.moving // self.problem.width)
            whole = self._of(columns)
        else:
            if self.whole is None:
                self.whole = self._of(columns)
            whole = self.whole
        basis = self.spread(face, columns)
        return basis.T @ (basis.T @ whole).T

    def spread(self, face: Face, columns: Array) -> Sparse:
        """The face's directions, then the intercepts, in the coefficients of `with_ones(columns)`."""
        width = self.problem.width
        places = np.searchsorted(columns, face.moving // width) * width + face.moving % width
        among = sp.eye_array(len(columns) * width, format="csc")[:, places] @ face.basis
        return sp.block_diag([among, sp.eye_array(width, self.ones)], format="csc")

    def with_ones(self, columns: Array) -> Array:
        return np.column_stack([self.problem.design.columns(columns), np.ones(len(self.problem.loss))])

    def _of(self, columns: Array) -> Array:
        design = self.problem.design
        weights = self.curvature.diagonal
        if not isinstance(self.curvature, Diagonal) or weights.ndim > 1 or not len(columns):
            return self.curvature.gram(self.with_ones(columns))
        return bordered_gram(design, weights, columns)


def _uniform_curvature(problem: Problem) -> Curvature:
    """One that treats the rows alike, and keeps only the loss's invariances."""
    loss = problem.loss
    zero = np.zeros((len(loss), *loss.outputs))
    invariant = loss.quadratic or loss.symmetric or not loss.has_intercept
    return loss.curvature(zero) if invariant else Diagonal(zero + loss.entry_weights)


def _hessian_at(uniform: _FaceHessian, point: Point) -> _FaceHessian:
    problem = uniform.problem
    if problem.loss.quadratic:
        return uniform
    return _FaceHessian(problem, problem.loss.curvature(problem.eta(point.coef, point.intercept)), [])


def _rank(hessian: _FaceHessian, face: Face) -> int:
    problem = hessian.problem
    count = face.basis.shape[1] + hessian.ones
    if count == 0 or count > MAX_RANKED:
        return min(count, int(problem.loss.row_counts.sum()) * problem.width)
    sizes = np.sqrt(_sizes(hessian, face))
    return int(lapack.dpstrf(hessian.on(face) / np.outer(sizes, sizes), tol=1e-3 * MIN_CURVATURE)[2])


def _trace(hessian: _FaceHessian, face: Face) -> float:
    problem = hessian.problem
    curvature = hessian.curvature
    padded = sp.block_diag([face.hessian, sp.csr_array((hessian.ones, hessian.ones))])
    penalty = sp.csc_array(
        padded + sp.diags_array(MIN_CURVATURE * problem.null.curvature * _sizes(hessian, face))
    )
    entries = curvature.diagonal.size
    count = penalty.shape[0]
    _check_order(min(entries, count))
    if count <= entries:
        factor = np.linalg.cholesky(hessian.on(face) + penalty)
        inverse = lapack.dtrtri(factor, lower=1)[0]
        return count - float(np.sum((inverse @ penalty) * inverse))
    # With more directions than rows, use trace (H + P)^-1 H = N - trace (I + W Z P^-1 Z')^-1.
    columns = np.unique(face.moving // problem.width)
    basis = hessian.spread(face, columns).tocsr()
    dense = hessian.with_ones(columns)
    width = problem.width
    moves = np.stack([dense @ basis[k::width] for k in range(width)], axis=1).reshape(entries, count)
    kernel = moves @ splu(penalty).solve(moves.T)
    weighted = curvature.apply(kernel.reshape(entries, *curvature.diagonal.shape)).reshape(entries, entries)
    return entries - float(np.trace(np.linalg.inv(np.eye(entries) + weighted)))


def _sizes(hessian: _FaceHessian, face: Face) -> Array:
    """About the mean square of each direction's move in the linear predictor."""
    squares = hessian.problem.flat_norms[face.moving] ** 2 @ face.basis.power(2)
    return np.append(squares, np.ones(hessian.ones))


def _is_plain_ridge(problem: Problem) -> bool:
    blocks = problem.blocks
    other = (
        blocks.l1.present | blocks.folded.present | blocks.bounded | blocks.grouped | (blocks.l2.fixed > 0)
    )
    simple = problem.loss.quadratic and not problem.loss.outputs and not problem.coupled
    return bool(simple and blocks.l2.rate.all() and not other.any())


def _of_ridge(problem: Problem, lams: Array) -> Array:
    """One spectrum serves the whole path."""
    (n, p) = problem.design.shape
    design = problem.design
    root = np.sqrt(problem.blocks.l2.rate)
    _check_order(min(n, p))
    weights = _uniform_curvature(problem).diagonal
    if p <= n:
        gram = design.gram(weights, np.arange(p), np.zeros(p)) / np.outer(root, root)
    else:
        blocks = (design.columns(part) / root[part] for part in np.array_split(np.arange(p), 1 + p // n))
        gram = sum(block @ block.T for block in blocks) * np.sqrt(np.outer(weights, weights))
    spectrum = np.maximum(np.linalg.eigvalsh(gram), 0)
    return problem.intercept + np.sum(spectrum / (spectrum + lams[:, None]), axis=1)


def by_refitting(problem: Problem, lams: Array) -> Array:
    """For any model: perturb the offset along each direction that X spans, and see what the fit undoes."""
    (n, p) = problem.design.shape
    loss = problem.loss
    if min(n, p) * problem.width > MAX_PROBES:
        raise ValueError(
            f"this model's degrees of freedom take a refit for each of min(N, p) = {min(n, p):,} directions, "
            f"and the limit is {MAX_PROBES}: choose lam by cv()"
        )

    lams = lams * (1 + 1e-3)  # a path begins at lam_max, where the fit has a kink and no derivative

    def fitted(offset: Array) -> Array:
        perturbed = replace(problem, loss=loss.replaced(offset=offset))
        solutions = solve(perturbed, choose(perturbed), lams, Settings(1e-11))
        return perturbed.eta(solutions.coefs, solutions.intercepts).reshape(len(lams), -1) - offset.ravel()

    offset = np.zeros((n, *loss.outputs)) if loss.offset is None else loss.offset
    before = fitted(offset)
    total = np.zeros(len(lams))
    step = 1e-5 * np.sqrt(n) * (before.std() or 1.0)
    for probe in _probes(problem).T:
        total += (before - fitted(offset + step * probe.reshape(offset.shape))) @ probe / step
    return total


def _probes(problem: Problem) -> Array:
    """Orthonormal columns that span all that the fit can do to the flat linear predictor."""
    (n, p) = problem.design.shape
    span = orth(np.column_stack([problem.design.columns(np.arange(p)) / problem.norms, np.ones(n)]))
    return np.kron(span, np.eye(problem.width))


def _check_order(order: int) -> None:
    if order > MAX_FACTORED:
        raise ValueError(
            f"this model's degrees of freedom need a matrix of order {order:,}, and the limit is "
            f"{MAX_FACTORED:,}: choose lam by cv()"
        )
