"""Checking solutions on the coefficients outside the working set.

A coefficient at zero whose gradient is provably below its threshold has a residual of exactly zero. So only
the suspects are looked at closely: those that may be above it now, or that look set to be at a later lam.
"""

from functools import cached_property

import numpy as np

from riata._common.arrays import Array
from riata._numerics.penalty_table import FOLDED, L1
from riata.data.int16 import Rounded
from riata.data.scaled import Scaled
from riata.solvers.smooth.candidates import Candidates, margin
from riata.solvers.smooth.coordinates import Coordinates, Selection
from riata.solvers.smooth.sketch import Sketch, sketch
from riata.solvers.smooth.threshold_test import reaching, rounded_reaching
from riata.solvers.smooth.warm_starts import forecast
from riata.solvers.smooth.working_set import WorkingSet

MIN_ENTERING, MIN_FOR_FEW_ROWS = 60, 20  # a batch may always bring in this many coefficients
LOOSEST = 0.12  # the radius of a sketch, as a share of a low threshold
MIN_SKETCHED = 400_000  # entries of X
WIDE = 16  # columns for each lam of a batch: with fewer, a sketch costs more than the products it saves
ROUNDED_GAIN = 8  # how much quicker a pass is over a rounded copy of X
MIN_ROUNDED, MIN_ROUNDED_LAMS = 50_000, 24  # the entries of X, and the lams, that repay making one


class Screen:
    usual, widest = 12, 48  # lams in a batch
    stale = 1.4  # a working set is pruned at this multiple of what is needed

    def __init__(self, coordinates: Coordinates) -> None:
        self.coordinates, self.problem, self.lams = coordinates, coordinates.problem, np.zeros(0)
        size, width = self.problem.size, self.problem.width
        self.fewest = min(max(self.problem.design.shape[0] // 3, MIN_FOR_FEW_ROWS), MIN_ENTERING)
        self.exact_rows = 0  # of the last batch: the next fails for certain, so was not looked at closely
        slope = coordinates.table[L1 : L1 + 2, :size]
        if self.problem.blocks.has_folded:
            slope = slope + coordinates.table[FOLDED : FOLDED + 2, :size]
        # The least threshold of each column is fixed + rate * lam, or more.
        self.fixed, self.rate = slope.reshape(2, -1, width).min(axis=2) if width > 1 else slope

    def at_start(self, work: WorkingSet, lam: float, gradient: Array, ahead: float) -> Candidates:
        """The suspects down to lam = `ahead`, from one gradient over all the coefficients."""
        floors = (self.fixed + ahead * self.rate) / margin(self.problem)
        outside = (np.abs(gradient).reshape(len(floors), -1) >= floors[:, None]).ravel()
        outside[work.index] = False
        index = np.flatnonzero(outside)
        return Candidates(Selection(self.coordinates, index), np.array([lam]), gradient[None, index])

    def suspects(self, work: WorkingSet, lams: Array, per_row: Array, ahead: float) -> Candidates:
        """The suspects at `lams` and down to `ahead`, from the gradients of the loss in eta."""
        problem, count, width = self.problem, len(lams), self.problem.width
        # Divided by its share of the first lam, every gradient can be held to that lam's thresholds.
        shares = np.maximum(lams / lams[0], 1e-30)[:, None] if lams[0] else np.ones((1, 1))
        per_row = per_row.reshape(count, -1, width).swapaxes(1, 2).reshape(count, -1)
        rows = np.empty((count + 1, per_row.shape[1]))
        np.divide(per_row, shares, out=rows[:-1])
        rows[-1] = forecast(lams, per_row, np.array([ahead])) * (
            margin(problem) * lams[0] / ahead if ahead else 1e30
        )
        self.exact_rows = count
        columns, products = self._large_products(work, rows.reshape((count + 1) * width, -1), lams[0])
        gradients = products[: count * width].reshape(count, -1) * shares
        if width == 1:
            suspects = Candidates(Selection(self.coordinates, columns), lams, gradients)
            suspects.worst[self.exact_rows :] = np.inf
            return suspects

        found = (columns * width + np.arange(width)[:, None]).ravel()
        outside, place = np.zeros(problem.size, bool), np.empty(problem.size, np.intp)
        outside[found], place[found] = True, np.arange(len(found))
        outside[work.index] = False
        index = np.flatnonzero(outside)
        return Candidates(Selection(self.coordinates, index), lams, gradients.take(place[index], axis=1))

    def _large_products(self, work: WorkingSet, rows: Array, lam: float) -> tuple[Array, Array]:
        """The columns whose product with some row may reach their threshold at lam, and those products.

        The rows of the forecast come last.
        """
        design, width, norms = self.problem.design, self.problem.width, self.problem.norms
        rough = self._sketch(rows[:-width], lam)
        basis, mixing, radius = (
            (rows, None, 0.0) if rough is None else (rough.basis, rough.mixing(rows), rough.radius)
        )
        held = work.index if width == 1 else work.index[:0]
        if (near := self._within_reach(rows, lam, held)) is not None:
            floors = self.fixed[near] + lam * self.rate[near] - radius * norms[near]
            found, products = reaching(design.rmatmul_columns(basis, near), mixing, floors)
            columns = near[found]
        else:
            floors = self.fixed + lam * self.rate
            floors[held] = np.inf
            if self.rounded:
                integers, mixing, radii = self.rounded.round(basis, mixing)
                radius += radii[:-1].max()
                columns, products = rounded_reaching(self.rounded, integers, mixing, floors / norms - radius)
                products *= norms[columns]
            else:
                columns, products = reaching(design.rmatmul(basis), mixing, floors - radius * norms)
        if not radius:
            return columns, products
        floors, margins = self.fixed[columns] + lam * self.rate[columns], radius * norms[columns]
        excess = np.abs(products[:-width]) - floors
        failing = (excess > margins + 0.01 * floors).any(axis=1)
        if failing.any() and not self.problem.blocks.bounded.any():
            self.exact_rows = int(failing.argmax())
        doubtful = np.flatnonzero(~(excess[: self.exact_rows] < -margins).all(axis=0))
        if len(doubtful) > design.shape[1] // 10:
            return columns, design.rmatmul(rows).take(columns, axis=1)
        if len(doubtful):
            products[:, doubtful] = design.rmatmul_columns(rows, columns[doubtful])
        return columns, products

    def _within_reach(self, rows: Array, lam: float, held: Array) -> Array | None:
        """The columns of a sparse X that are not too rare to reach their threshold, which most are."""
        if self._rarities is None:
            return None
        rarities, on_sums = self._rarities
        with np.errstate(divide="ignore"):
            near = ~(
                rarities > (np.abs(rows).max() + on_sums * np.abs(rows.sum(axis=1)).max()) / np.float64(lam)
            )
        near[held] = False
        return np.flatnonzero(near)

    @cached_property
    def _rarities(self) -> tuple[Array, float] | None:
        bounds = self.problem.design.product_bounds()
        return None if bounds is None else (self.rate / (bounds[0] + 1e-300), bounds[1])

    def is_stale(self, size: int, needed: int) -> bool:
        """Whether to prune a working set. That costs little if the next batch forms a new Hessian anyway."""
        lasting = self.problem.loss.quadratic or self.problem.blocks.has_groups
        return size > (self.stale * needed + self.fewest if lasting else needed + MIN_FOR_FEW_ROWS)

    def _sketch(self, rows: Array, lam: float) -> Sketch | None:
        design = self.problem.design
        least = MIN_SKETCHED * (ROUNDED_GAIN if self.rounded else 1)
        n, p = design.shape
        if design.streamed or self.problem.width > 1 or n * p < least or p < WIDE * len(rows):
            return None
        return sketch(rows, self.problem.loss.row_weights, LOOSEST * lam * self._low_rate)

    @cached_property
    def rounded(self) -> Rounded | None:
        problem, design = self.problem, self.problem.design
        repays = len(self.lams) >= MIN_ROUNDED_LAMS and design.shape[0] * design.shape[1] >= MIN_ROUNDED
        if not (repays and (problem.width == 1 or problem.blocks.has_groups) and Rounded.suits(design)):
            return None
        assert isinstance(design, Scaled)
        return Rounded(design, problem.loss.row_weights, problem.norms)

    @cached_property
    def _low_rate(self) -> float:
        """Few columns have a lower threshold than this, for each unit of lam and of their norm."""
        rates = self.rate / self.problem.norms
        return float(np.partition(rates, len(rates) // 20)[len(rates) // 20])
