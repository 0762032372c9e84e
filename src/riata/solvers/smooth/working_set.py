"""The coordinates that may move. All others are held at zero until a check finds that they should not be."""

import copy

import numpy as np

from riata._common.arrays import Array
from riata.solvers.smooth import by_output
from riata.solvers.smooth.coordinates import Coordinates, CoordinateSubset
from riata.solvers.smooth.stores import (
    MAX_COPIED,
    MAX_DENSIFIED,
    DenseStore,
    InPlaceStore,
    SparseStore,
    Store,
)

MAX_THIN = 32  # points: on more, BLAS is as quick as `by_output`
MIN_THIN = 20_000  # entries of the store: on fewer, its call costs more than it saves
MIN_FILLED = 0.5  # of a sparse X: a dense copy of its columns then takes about the same memory,
FILLED_GAIN = 30  # and may be so many times larger
MIN_FLOAT32 = 20_000  # entries: float32 saves nothing on fewer
MAX_FLOAT32_SCALE = 1e7  # of norms and gradients, and of their inverses: products of four stay in range


class WorkingSet:
    """The intercepts, then the flat coefficients `index`. It only grows, so coordinates keep their places.

    Coordinate c multiplies column `column[c]` of the store, in output `output[c]` of the linear predictor.
    """

    def __init__(self, coordinates: Coordinates, index: Array) -> None:
        self.coordinates = coordinates
        self.problem = coordinates.problem
        self.n_intercepts = len(coordinates.intercepts)
        self.single = not self.problem.loss.outputs
        self.index = np.zeros(0, np.intp)
        self.column = np.zeros(self.n_intercepts, np.intp)
        self.output = np.arange(self.n_intercepts)
        self.store: Store = InPlaceStore(self.problem.design, self.problem.intercept)
        self.append(index)

    def pruned(self, needed: Array, index: Array) -> "WorkingSet":
        """The coordinates in a mask, then `index`, as a new working set that takes over the store."""
        other = copy.copy(self)
        kept = np.unique(self.column[needed])
        other.store.keep(kept)
        other.index = self.index[needed[self.n_intercepts :]]
        other.column = kept.searchsorted(self.column[needed])
        other.output = self.output[needed]
        other.append(index)
        return other

    def append(self, index: Array) -> None:
        design = self.problem.design
        width = self.problem.width
        self.index = np.concatenate([self.index, index])
        self.selection = CoordinateSubset(
            self.coordinates, np.concatenate([self.coordinates.intercepts, self.index])
        )
        self.size = self.selection.size
        self.blocks = self.selection.blocks
        self.norms = self.selection.norms
        self.complete = len(self.index) == self.problem.size

        columns = index if width == 1 else np.setdiff1d(index // width, self.store.index)
        kind = self._store_for(len(self.store.index) + len(columns))
        if type(self.store) is not kind:
            columns = np.concatenate([self.store.index, columns])
            self.store = kind(design, self.problem.intercept)
        self.store.append(columns)
        self.rows = self.store.rows
        if width == 1:
            self.column = np.arange(self.size)
            self.output = np.zeros(self.size, np.intp)
        else:
            place = np.empty(design.shape[1], np.intp)
            place[self.store.index] = np.arange(self.store.ones, len(self.store))
            self.column = np.concatenate([self.column, place[index // width]])
            self.output = np.concatenate([self.output, index % width])
            self.of_output = [np.flatnonzero(self.output == k) for k in range(width)]

    def _store_for(self, count: int) -> type[Store]:
        design = self.problem.design
        entries = design.shape[0] * count
        if design.sparse:
            filled = design.n_entries > MIN_FILLED * design.shape[0] * design.shape[1]
            return DenseStore if entries <= MAX_DENSIFIED * (FILLED_GAIN if filled else 1) else SparseStore
        if design.streamed and 4 * count > design.shape[1]:
            return InPlaceStore
        # With every column in, a quadratic loss needs one Gram matrix and nothing more of X.
        once = (
            self.problem.loss.quadratic
            and self.complete
            and design.shape[0] > 2 * count
            and not len(self.store.index)
        )
        return InPlaceStore if entries > (MAX_DENSIFIED if once else MAX_COPIED) else DenseStore

    @property
    def allows_float32(self) -> bool:
        """Whether float32 would pay, and is far from overflow and underflow."""
        if (
            isinstance(self.store, InPlaceStore)
            or len(self.store) * self.problem.design.shape[0] < MIN_FLOAT32
        ):
            return False
        scales = (self.norms.min(), self.norms.max(), self.problem.null.unit, self.problem.null.curvature)
        return bool(min(scales) > 1 / MAX_FLOAT32_SCALE and max(scales) < MAX_FLOAT32_SCALE)

    def forward(self, coefs: Array, in_float32: bool = False) -> Array:
        """(L, m) coordinates to their (L, N) or (L, N, K) linear predictors, without the offset."""
        store = self.store
        count = len(coefs)
        width = self.problem.width
        if isinstance(store, DenseStore) and self._by_output(count):
            eta = by_output.forward(coefs, store.values(in_float32), self.column, self.output, width)
            return eta[0] if self.single else eta.transpose(1, 2, 0)
        if self.single:
            return store.forward(coefs, in_float32)
        spread = np.zeros((width, count, len(store)))
        spread[self.output, :, self.column] = coefs.T
        return (
            store.forward(spread.reshape(-1, len(store)), in_float32)
            .reshape(width, count, -1)
            .transpose(1, 2, 0)
        )

    def backward(self, residuals: Array, in_float32: bool = False, first: int = 0) -> Array:
        """The transpose of `forward`, for the coordinates from `first` on."""
        store = self.store
        count, n = residuals.shape[:2]
        outputs = residuals[None] if self.single else residuals.transpose(2, 0, 1)
        if isinstance(store, DenseStore) and (
            self._by_output(count) or (first and store.rows.size > MIN_THIN)
        ):
            return by_output.backward(
                outputs, store.values(in_float32), self.column[first:], self.output[first:]
            )
        products = store.backward(outputs.reshape(-1, n), in_float32)
        if not self.single:
            products = products.reshape(len(outputs), count, -1)[self.output, :, self.column].T
        return np.ascontiguousarray(products[:, first:], dtype=float)

    def _by_output(self, count: int) -> bool:
        """Whether products are quicker with each output on its own columns than in one call of BLAS."""
        columns = len(self.store)
        if columns * self.problem.design.shape[0] < MIN_THIN or count > MAX_THIN:
            return False
        # Multiplications, where fewer than a few points cost as much as a few.
        by_outputs = self.size * max(count, 1.5 if self.single else 3)
        by_blas = count * columns * self.problem.width
        return by_outputs < 1.1 * by_blas

    def centre_free_rows(self, lams: Array, coefs: Array) -> None:
        """Give mean zero to each row of K coefficients that no penalty touches at its lam.

        Under a symmetric loss, nothing else settles that mean.
        """
        blocks = self.blocks
        width = self.problem.width
        free_at_zero = ~(blocks.bounded | (blocks.l1.fixed + blocks.l2.fixed + blocks.folded.fixed > 0))
        free_at_zero[blocks.members] &= blocks.group.fixed[blocks.group_of] == 0
        for lam, coef in zip(lams, coefs, strict=True):
            whole = np.bincount(self.column, blocks.free if lam else free_at_zero) == width
            coef -= (whole * np.bincount(self.column, coef) / width)[self.column]

    def gram(self, weights: Array) -> Array:
        """The weighted Gram matrix of the store's columns."""
        return self.store.gram(weights, 0, False)

    def eta(self, coefs: Array) -> Array:
        product = self.forward(coefs)
        offset = self.problem.loss.offset
        return product if offset is None else product + offset

    def centre_on(self, coef: Array) -> Array:
        """Return eta at a point. Gradients in float32 then round only the change from there."""
        self._centre_coef = coef.copy()
        self._centre_eta = self.eta(coef[None])[0]
        return self._centre_eta

    def gradient(self, coefs: Array, in_float32: bool = False) -> Array:
        """The gradient of the loss at each of a batch of points. One in float32 follows `centre_on`."""
        loss = self.problem.loss
        if not in_float32:
            return self.backward(loss.gradient(self.eta(coefs)))
        eta = self.forward(coefs - self._centre_coef, in_float32)
        eta = eta if loss.takes_float32 else eta.astype(float)
        eta += self._centre_eta.astype(eta.dtype, copy=False)
        return self.backward(loss.gradient(eta), in_float32)
