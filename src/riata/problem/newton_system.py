"""Newton steps in some of the coefficients, accurate even where their columns are nearly dependent.

With Z those columns, H the Hessian of the loss in eta, and a penalty with gradient s and Hessian B'B,

    (Z'H Z + B'B) step = -(Z'u + s),    u = the gradient of the loss in eta.

Forming Z'H Z squares the condition number. So where its Cholesky factor shows it to be ill conditioned,
Z = Q R is factored instead, and the step comes from the singular values of [(Q'H Q)^(1/2) R; B]. A system too
large for that goes to conjugate gradients, which never form the product.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from riata._common.arrays import EPS, Array, Sparse
from riata._numerics.axes import MIN_SINGULAR_VALUE, column_lengths, floored_eigh, principal_axes
from riata.losses.curvature import Curvature
from riata.losses.newton import Direction, minimise_loss
from riata.problem import Problem, linear_predictor

MAX_FACTORED = 1_500  # unknowns
MAX_DENSE_ENTRIES = 30_000_000  # of the copy of the columns
MIN_EIGENVALUE = 1e-9  # of a Hessian with unit diagonal, for its Cholesky factor to give an accurate step
MIN_CURVATURE = 1e-14  # of the largest; a loss may be linear along a direction
MAX_ITERATIONS = 5_000  # of conjugate gradients
MIN_DECREMENT = 2e-9  # of the loss; convergence is quadratic, so after so small a step no gain is left


class NewtonSystem:
    """The unknowns are the flat coefficients `entries`, then the intercepts if the problem has them."""

    def __init__(self, problem: Problem, entries: Array) -> None:
        self.problem = problem
        self.entries = entries
        self.n_intercepts = problem.width * problem.intercept
        self.size = len(entries) + self.n_intercepts
        self.index, column = np.unique(entries // problem.width, return_inverse=True)
        # Where each unknown is among all the outputs of the columns `index` and of the ones.
        intercepts = len(self.index) * problem.width + np.arange(self.n_intercepts)
        self.places = np.concatenate([column * problem.width + entries % problem.width, intercepts])
        self.norms = np.concatenate([problem.flat_norms[entries], np.ones(self.n_intercepts)])
        fits = len(problem.loss) * len(self.index) <= MAX_DENSE_ENTRIES
        self.factored = fits and len(self.index) * problem.width <= MAX_FACTORED
        self.accurate = True  # until conjugate gradients fail to converge

    def split(self, step: Array) -> tuple[Array, Array]:
        """The change in all the flat coefficients, and in the intercept."""
        coef = np.zeros(self.problem.size)
        coef[self.entries] = step[: len(self.entries)]
        intercept = step[len(self.entries) :] if self.n_intercepts else np.zeros(self.problem.width)
        return coef, intercept.reshape(self.problem.loss.outputs)

    def forward(self, step: Array) -> Array:
        """Z step: the change in eta."""
        outputs = self.problem.loss.outputs
        if not self.factored:
            return linear_predictor(self.problem.design, *self.split(step), None, outputs)
        padded = np.zeros(self._columns.shape[1] * self.problem.width)
        padded[self.places] = step
        return self._columns @ padded.reshape(-1, *outputs)

    def backward(self, per_row: Array) -> Array:
        """Z'u."""
        if self.factored:
            return (self._columns.T @ per_row).ravel()[self.places]
        coef, intercept = self.problem.apply_transpose(per_row)
        return np.concatenate([coef[self.entries], np.ravel(intercept)[: self.n_intercepts]])

    def step(
        self, eta: Array, slopes: Array | None = None, root: Sparse | None = None
    ) -> tuple[Array, float]:
        """The Newton step at eta, given the penalty's s and B; and the objective's slope along it."""
        loss = self.problem.loss
        per_row = loss.gradient(eta)
        gradient = self.backward(per_row)
        slopes = np.zeros(self.size) if slopes is None else slopes
        root = sp.csr_array((0, self.size)) if root is None else root
        curvature = loss.curvature(eta)
        if loss.symmetric:
            root = sp.vstack([root, self._common_shifts(slopes, root, curvature)], format="csr")
        step: Array | None
        if not self.factored:
            noise = 16 * EPS * np.sqrt(self.size * np.sum(per_row**2 / loss.entry_weights))
            step = self._by_conjugate_gradients(curvature, gradient + slopes, root, noise)
        else:
            step = self._by_cholesky(curvature, gradient + slopes, root)
            if step is None:
                step = self._by_singular_values(curvature, gradient, slopes, root)
        return step, float((gradient + slopes) @ step)

    def minimise(self, eta: Array) -> Array:
        """The eta at which the loss alone is least in the unknowns."""

        def direction(eta: Array) -> Direction:
            step, slope = self.step(eta)
            return Direction(step, self.forward(step), slope)

        return minimise_loss(self.problem.loss, eta, direction, MIN_DECREMENT).eta if self.size else eta

    @cached_property
    def _columns(self) -> Array:
        ones = np.ones((len(self.problem.loss), int(self.problem.intercept)))
        return np.column_stack([self.problem.design.columns(self.index), ones])

    @cached_property
    def _orthogonal(self) -> tuple[Array, Array]:
        """Q and R, where Q is orthonormal under the rows' weights and R has a column for each unknown."""
        root = np.sqrt(self.problem.loss.row_weights)[:, None]
        q, r = np.linalg.qr(root * self._columns)
        return q / root, np.kron(r, np.eye(self.problem.width))[:, self.places]

    def _common_shifts(self, slopes: Array, root: Sparse, curvature: Curvature) -> Sparse:
        """Rows of B against a move that changes nothing: all classes of an unpenalised column alike."""
        column = self.places // self.problem.width
        unpenalised = (slopes == 0) & (abs(root).sum(axis=0) == 0)
        whole = np.bincount(column, unpenalised)[column] == self.problem.width
        sizes = np.sqrt(curvature.diagonal.sum(axis=0).mean()) * self.norms * whole
        return sp.csr_array((sizes, (column, np.arange(self.size))))

    def _by_cholesky(self, curvature: Curvature, gradient: Array, root: Sparse) -> Array | None:
        if self.size > len(self.problem.loss) * self.problem.width + root.shape[0]:
            return None
        hessian = curvature.gram(self._columns)[np.ix_(self.places, self.places)]
        if root.nnz:
            hessian += (root.T @ root).toarray()
        scale = np.sqrt(hessian.diagonal())
        if not (scale > 0).all():
            return None
        hessian /= np.outer(scale, scale)
        if lapack.dpotrf(hessian - MIN_EIGENVALUE * np.eye(self.size))[1]:
            return None
        return -np.linalg.solve(hessian, gradient / scale) / scale

    def _by_singular_values(
        self, curvature: Curvature, gradient: Array, slopes: Array, root: Sparse
    ) -> Array:
        q, r = self._orthogonal
        hessian = curvature.gram(q)
        if not np.isfinite(hessian).all():
            return np.zeros(self.size)
        curvatures, vectors = floored_eigh(hessian, MIN_CURVATURE, self.problem.null.curvature)
        factor = np.vstack([np.sqrt(curvatures)[:, None] * (vectors.T @ r), root.toarray()])
        scale = column_lengths(factor)
        axes = principal_axes(factor / scale, atol=MIN_SINGULAR_VALUE)
        step = -axes.solve_normal((gradient + slopes) / scale)
        # Along dependent columns only the penalty changes. It falls linearly, so that step is long.
        slopes = slopes / scale
        unopposed = slopes - (axes.right @ slopes) @ axes.right
        if np.linalg.norm(unopposed) > 1e-9 * np.linalg.norm(slopes):
            step = -unopposed / MIN_SINGULAR_VALUE**2
        return step / scale

    def _by_conjugate_gradients(
        self, curvature: Curvature, gradient: Array, root: Sparse, noise: float
    ) -> Array:
        from scipy.sparse.linalg import LinearOperator, cg

        def product(scaled: Array) -> Array:
            step = scaled / scale
            return (self.backward(curvature.apply(self.forward(step))) + root.T @ (root @ step)) / scale

        typical = curvature.diagonal.sum(axis=0).mean() or self.problem.null.curvature
        scale = np.sqrt(self.norms**2 + root.power(2).sum(axis=0) / typical)
        operator = LinearOperator((self.size, self.size), product, dtype=float)
        scaled, unfinished = cg(operator, -gradient / scale, rtol=1e-12, atol=noise, maxiter=MAX_ITERATIONS)
        self.accurate &= not unfinished
        return np.nan_to_num(scaled / scale)
