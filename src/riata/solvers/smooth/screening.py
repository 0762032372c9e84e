"""Checking a batch of solutions on the coefficients outside the working set, in one pass over X.

The rule of screening_rule.py is applied to ever tighter bounds on the gradient, and to ever fewer
coefficients: a bound from the sizes of the columns, if X is sparse; the largest product over the batch, from
an int16 copy of X if there is one; and last the product at each lam, made exact wherever its error could
matter. A coefficient that passes has a KKT residual of exactly zero.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vector_kernel
from riata.data.int16 import Int16Design
from riata.data.scaled import Scaled
from riata.solvers.smooth.candidates import Candidates, batch_policy
from riata.solvers.smooth.coordinates import Coordinates, CoordinateSubset
from riata.solvers.smooth.screening_rule import dual_norm_ratios
from riata.solvers.smooth.warm_starts import forecast
from riata.solvers.smooth.working_set import WorkingSet

MIN_INT16_ENTRIES = 50_000  # of X: the entries, and the lams, that repay making an int16 copy
MIN_INT16_LAMS = 24
CLEAR_VIOLATION = 1.01  # a dual-norm ratio that no tolerance forgives
MAX_GATHERED = 0.1  # of the columns: for more, a pass over all of X is quicker than picking them out


class _Products(NamedTuple):
    """For vector i and output k, x_j'r = factors[j] (scales[i, k] values[i, k, j] +- radii[i, k])."""

    values: Array
    scales: Array
    radii: Array
    factors: Array


class Screen:
    def __init__(self, coordinates: Coordinates, n_lams: int) -> None:
        self.coordinates = coordinates
        self.problem = coordinates.problem
        self.policy = batch_policy(self.problem)
        self.n_lams = n_lams

    def at_start(self, work: WorkingSet, lam: float, gradient: Array, ahead: float) -> Candidates:
        """The candidates down to lam = `ahead`, from the exact gradient at `lam`."""
        selection = self._outside(work, self._may_enter(self.policy.margin * gradient, min(lam, ahead)))
        return Candidates(selection, np.array([lam]), gradient[None, selection.index], 1)

    def check(self, work: WorkingSet, lams: Array, per_row: Array, ahead: float) -> Candidates:
        """The candidates at `lams` and down to `ahead`, from the loss's gradients in eta at each lam."""
        count = len(lams)
        width = self.problem.width
        per_row = per_row.reshape(count, -1, width).swapaxes(1, 2)
        vectors = np.concatenate([per_row, self.policy.margin * forecast(lams, per_row, np.array([ahead]))])
        # Multiplied by lams[0] / lam, each gradient can be held to the thresholds of lams[0].
        stretch = 1 / np.maximum(np.append(lams, ahead) / lams[0], 1e-30) if lams[0] else np.ones(count + 1)

        columns = self._columns_in_reach(vectors, stretch, lams[0])
        products = self._multiply(vectors, columns)
        bounds = _largest_products(products, stretch)
        if columns is not None:
            known = bounds
            bounds = np.zeros((self.problem.design.shape[1], width))
            bounds[columns] = known
        selection = self._outside(work, self._may_enter(bounds.ravel(), lams[0]))

        column, output = np.divmod(selection.index, width)
        place = column if columns is None else columns.searchsorted(column)
        gradients, errors = _select(products, count, place, output)
        n_exact = (
            count if self.int16 is None else self._make_exact(selection, lams, vectors, gradients, errors)
        )
        return Candidates(selection, lams, gradients, n_exact)

    def _may_enter(self, bounds: Array, lam: float) -> Array:
        """A mask of the coefficients that those bounds on their gradients do not prove to be zero."""
        return ~(dual_norm_ratios(self.problem.blocks, np.array([lam]), bounds[None])[0] <= 1)

    def _outside(self, work: WorkingSet, chosen: Array) -> CoordinateSubset:
        chosen[work.index] = False
        return CoordinateSubset(self.coordinates, self.coordinates.in_group_order(chosen))

    def _columns_in_reach(self, vectors: Array, stretch: Array, lam: float) -> Array | None:
        """Most columns of a sparse X have too few entries ever to reach their threshold. None means all."""
        if self._product_bounds is None:
            return None
        sizes, on_sums = self._product_bounds
        largest = np.abs(vectors).max(axis=2) + on_sums * np.abs(vectors.sum(axis=2))
        bounds = np.multiply.outer(sizes, (largest * stretch[:, None]).max(axis=0))
        found = np.flatnonzero(self._may_enter(bounds.ravel(), lam)) // self.problem.width
        return found[np.diff(found, prepend=-1) > 0]

    def _multiply(self, vectors: Array, columns: Array | None) -> _Products:
        design = self.problem.design
        shape = vectors.shape[:2]
        flat = vectors.reshape(-1, design.shape[0])
        if self.int16 is not None:
            values, scales, radii = self.int16.products(flat)
            factors = np.array(self.problem.norms)
        else:
            values = design.rmatmul(flat) if columns is None else design.rmatmul_columns(flat, columns)
            scales = np.ones(shape)
            radii = np.zeros(shape)
            factors = np.ones(values.shape[1])
        values = np.ascontiguousarray(values).reshape(*shape, len(factors))
        return _Products(values, scales.reshape(shape), radii.reshape(shape), factors)

    def _make_exact(
        self, selection: CoordinateSubset, lams: Array, vectors: Array, gradients: Array, errors: Array
    ) -> int:
        """Replace the gradients that could violate by exact ones, up to the first lam that fails for certain.

        Returns the number of lams before that one.
        """
        design = self.problem.design
        width = self.problem.width
        count = len(lams)
        sizes = np.abs(gradients)
        if not self.problem.blocks.bounded.any():  # a bound could excuse a large gradient
            lower = dual_norm_ratios(selection.blocks, lams, np.maximum(sizes - errors, 0))
            failing = (lower > CLEAR_VIOLATION).any(axis=1)
            count = int(failing.argmax()) if failing.any() else count
        upper = dual_norm_ratios(selection.blocks, lams[:count], sizes[:count] + errors[:count])
        doubtful = np.flatnonzero(~(upper <= 1).all(axis=0))
        if len(doubtful):
            column, output = np.divmod(selection.index[doubtful], width)
            flat = vectors[:count].reshape(count * width, -1)
            if len(doubtful) > MAX_GATHERED * self.problem.size:
                exact = design.rmatmul(flat)
            else:
                columns, column = np.unique(column, return_inverse=True)
                exact = design.rmatmul_columns(flat, columns)
            gradients[:count, doubtful] = exact.reshape(count, width, -1)[:, output, column]
        return count

    @cached_property
    def _product_bounds(self) -> tuple[Array, float] | None:
        return self.problem.design.product_bounds()

    @cached_property
    def int16(self) -> Int16Design | None:
        design = self.problem.design
        repays = self.n_lams >= MIN_INT16_LAMS and design.shape[0] * design.shape[1] >= MIN_INT16_ENTRIES
        if not (repays and Int16Design.suits(design)):
            return None
        assert isinstance(design, Scaled)
        return Int16Design(design, self.problem.loss.row_weights, self.problem.norms)


@vector_kernel
def _largest_products(products: _Products, stretch: Array) -> Array:
    """For each column and output, a bound on stretch[i] |x_j'r| over all vectors i. NaN is kept."""
    count, width, p = products.values.shape
    out = np.empty((p, width))
    largest = np.empty(p)
    for k in range(width):
        for j in range(p):
            largest[j] = 0.0
        for i in range(count):
            scale = stretch[i] * products.scales[i, k]
            radius = stretch[i] * products.radii[i, k]
            for j in range(p):
                bound = scale * abs(np.float64(products.values[i, k, j])) + radius
                largest[j] = bound if (bound > largest[j]) | (bound != bound) else largest[j]
        for j in range(p):
            out[j, k] = largest[j] * products.factors[j]
    return out


def _select(products: _Products, count: int, column: Array, output: Array) -> tuple[Array, Array]:
    """The first `count` gradients of some coefficients, and bounds on their errors."""
    values = products.values[:count].reshape(count, -1).take(output * len(products.factors) + column, axis=1)
    factors = products.factors[column]
    scales = products.scales[:count].take(output, axis=1)
    return values * scales * factors, products.radii[:count].take(output, axis=1) * factors
