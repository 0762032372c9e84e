"""The Newton system of an additive model, on the components that are not zero.

A kernel's eigenvalues fall quickly, so the penalty's curvature swamps the loss's on all but a few basis
functions. Conjugate gradients, preconditioned exactly on those leading few, need only a few iterations.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from riata._common.arrays import Array
from riata.data.base import Design
from riata.data.dense import Dense
from riata.data.scaled import Scaled
from riata.data.sparse import Compressed
from riata.losses.curvature import Curvature
from riata.penalties.grouping import flat_index
from riata.problem import Problem
from riata.solvers.smooth.additive.norms import ComponentHessian, ComponentNorms

MAX_ITERATIONS = 200  # of conjugate gradients
MAX_LEADING = 1_500  # coefficients in the preconditioner
MAX_LEADING_ENTRIES = 5e7  # in the dense copy of their columns
JITTER = 1e-12  # of the diagonal, added to it so that rounding cannot make the preconditioner indefinite


class AdditiveSystem:
    """Vectors are laid out as x is: the flat coefficients, then the intercept as one more column."""

    def __init__(self, problem: Problem, norms: ComponentNorms) -> None:
        self.problem = problem
        self.norms = norms
        self.active = np.zeros(0, dtype=bool)  # the entries of x that are not held at zero
        self.leading = np.zeros(0, np.intp)
        self.gram = np.zeros((0, 0))  # the loss's Hessian on the leading entries, at some earlier point
        self.extra_iterations = np.inf  # since then, beyond the two a step that a fresh one would take

    def restrict(self, components: Array) -> None:
        """Hold all but those components at zero. If their columns are few, copy them."""
        problem = self.problem
        active = np.append(components, True)[self.norms.component]
        active[problem.size :] = problem.intercept
        if np.array_equal(active, self.active):
            return
        self.active = active
        self.design = problem.design
        self.columns = np.arange(problem.design.shape[1])
        used = np.flatnonzero(active[: problem.size : problem.width])
        if 2 * len(used) < len(self.columns):
            self.design = copy_columns(problem.design, used)
            self.columns = used

    def forward(self, step: Array) -> Array:
        """The change in eta from a step in the active entries."""
        rows = step.reshape(-1, *self.problem.loss.outputs)
        return self.design.matmul(rows[self.columns].T).T + rows[-1]

    def backward(self, per_row: Array) -> Array:
        rows = np.zeros((self.problem.design.shape[1] + 1, *self.problem.loss.outputs))
        rows[self.columns] = self.design.rmatmul(per_row.T).T
        rows[-1] = per_row.sum(axis=0)
        return rows.ravel()

    def solve(
        self, curvature: Curvature, lipschitz: float, hessian: ComponentHessian, rhs: Array, rtol: float
    ) -> tuple[Array, Array]:
        """The step, and its change in eta. Unlike SciPy's, this loop gives that with no further product."""
        precondition = self._preconditioner(curvature, lipschitz, hessian)
        step = np.zeros(len(rhs))
        change = np.zeros(curvature.diagonal.shape)
        residual = rhs * self.active
        direction = precondition(residual)
        size = residual @ direction
        enough = rtol**2 * size
        for iteration in range(MAX_ITERATIONS):
            if not size > enough:
                break
            forward = self.forward(direction)
            product = self.backward(curvature.apply(forward)) + self.norms.times(hessian, direction)
            product *= self.active
            length = size / (direction @ product)
            step += length * direction
            change += length * forward
            residual -= length * product
            preconditioned = precondition(residual)
            previous_size = size
            size = residual @ preconditioned
            direction = preconditioned + size / previous_size * direction
            self.extra_iterations += iteration > 1
        return step, change

    def _preconditioner(
        self, curvature: Curvature, lipschitz: float, hessian: ComponentHessian
    ) -> Callable[[Array], Array]:
        """The inverse of the Hessian on the leading coefficients, and of its diagonal on the rest."""
        loss_diagonal = lipschitz * self.norms.scales**2
        # The loss's part is renewed once the iterations that a fresh one might have saved have paid for it.
        renewal_cost = 3 + len(self.leading) ** 2 / (20 * len(self.columns) * self.problem.width + 1)
        if self.extra_iterations > renewal_cost:
            self._renew(curvature, hessian.diagonal / loss_diagonal)
        places = np.flatnonzero(self.active[self.leading])
        leading = self.leading[places]
        diagonal = hessian.diagonal + loss_diagonal
        matrix = self.norms.plus_gram(hessian, self.gram, places, leading)
        matrix.flat[:: len(places) + 1] += JITTER * diagonal[leading]
        factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)

        def precondition(residual: Array) -> Array:
            result = residual / diagonal
            if len(leading) and not failed:
                result[leading] = lapack.dpotrs(factor, residual[leading], lower=True)[0]
            return result

        return precondition

    def _renew(self, curvature: Curvature, ratios: Array) -> None:
        """Lead with the active columns of least `ratios` of the penalty's curvature to the loss's."""
        n, p = self.problem.design.shape
        width = self.problem.width
        ratios = np.where(self.active, ratios, np.inf)[:-width:width]
        affordable = (10 * n * len(self.columns) * width) ** (1 / 3) + 30  # factorised in a few passes over X
        count = int(min(affordable, MAX_LEADING, MAX_LEADING_ENTRIES / n) / width)
        chosen = np.sort(np.argsort(ratios)[: min(count, np.count_nonzero(ratios < np.inf))])
        columns = np.column_stack([self.problem.design.columns(chosen), np.ones(n)])
        self.gram = np.ascontiguousarray(curvature.gram(columns))
        self.leading = flat_index(np.append(chosen, p), width)
        self.extra_iterations = 0.0


def copy_columns(design: Design, index: Array) -> Design:
    if not design.sparse:
        return Dense(design.columns(index))
    stored, shift = design.sparse_columns(index)
    return Scaled(Compressed(stored), shift, np.ones(len(index)))
