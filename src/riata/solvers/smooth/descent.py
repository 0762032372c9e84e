"""Coordinate descent on the columns themselves, for working sets too large or too sparse to factor.

Row i of the curvature is diag(d_i) - v_i v_i', where v is zero except for the multinomial. Any other kind is
replaced by the diagonal that bounds it. With e the change in the linear predictor, u = d e entry by entry and
s_i = v_i'e_i, the model's gradient in the coordinate with column x and output k is g + x'(u_k - v_k s).
Descent ends when no update in a full sweep, times its curvature and over its column's norm, exceeds `tol`.
See Friedman, Hastie and Tibshirani (2010).

Coordinates are visited in random order: a cycle creeps when the columns share a common factor. Slow descents
gather Nesterov's momentum, which is dropped whenever a sweep turns back (O'Donoghue and Candes, 2015).
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, unsigned
from riata._numerics.jit import inlined, vector_kernel
from riata._numerics.penalty_table import coordinate_minimum, folded_slope
from riata.losses.curvature import Softmax
from riata.solvers.smooth.stores import DenseStore, SparseStore
from riata.solvers.smooth.subproblem import Subproblem

# A call makes at most MAX_SWEEPS, and fewer if they would visit more than MAX_ENTRIES. Then it has stalled.
MAX_SWEEPS = 300
MIN_SWEEPS = 5
MAX_ENTRIES = 1e9
PLAIN_SWEEPS = 8  # before momentum sets in: most descents end sooner
# A coordinate's record fills one line of the cache. Its curvature is negative until it is needed.
GRADIENT, L1, FOLDED, RIDGE, LOWER, UPPER, INVERSE_NORM, CURVATURE = range(8)


class _ColumnModel(NamedTuple):
    """The quadratic model, on columns in CSC form. A full column needs no row numbers."""

    data: Array
    rows: Array
    places: Array  # for each coordinate: where its column starts and stops in `data`, and its output
    d: Array  # a row for each output
    v: Array  # likewise, or no rows
    records: Array
    gamma: float
    flat: float


class Descent(Subproblem):
    takes_batches = False

    def solve(self, lams: Array, anchor: Array, gradient: Array, start: Array | None, tol: Array) -> Array:
        work = self.work
        blocks = work.blocks
        curvature = self.hessian.curvature
        n = work.problem.design.shape[0]
        v = np.zeros((0, n))
        if isinstance(curvature, Softmax):
            v = np.array(curvature.probabilities.T * np.sqrt(curvature.weights), order="C")
        # Only changes of the gradient are summed, so float32 loses nothing that the next step cannot mend.
        data, rows, starts, shift = self._columns(work.allows_float32 and not len(v))
        d = np.array(curvature.diagonal.reshape(n, -1).T, data.dtype, order="C")
        places = np.column_stack([starts[work.column], starts[work.column + 1], work.output])
        # Descend on the columns as stored, uncentred; the intercept takes up the difference.
        slope = gradient[0] + shift * gradient[0, work.output] if work.n_intercepts else gradient[0]
        levels = (level.at(lams[0]) for level in (blocks.l1, blocks.folded, blocks.l2))
        records = np.column_stack([slope, *levels, blocks.lower, blocks.upper, 1 / work.norms, -work.norms])
        model = _ColumnModel(data, rows, places.astype(np.uint64), d, v, records, blocks.gamma, blocks.flat)
        sweeps = int(np.clip(MAX_ENTRIES / (len(data) * len(d) + 1), MIN_SWEEPS, MAX_SWEEPS))
        coef = anchor[0].copy()
        self.stalled = not _descend(model, float(tol[0]), sweeps, coef)
        if work.n_intercepts:
            coef[: work.n_intercepts] += np.bincount(work.output, shift * (coef - anchor[0]))
        return coef[None]

    def _columns(self, in_float32: bool) -> tuple[Array, Array, Array, Array]:
        """The three arrays of CSC, and each coordinate's shift."""
        store = self.work.store
        if isinstance(store, SparseStore):
            csc = store.values
            return (
                csc.data,
                csc.indices.view(f"u{csc.indices.itemsize}"),
                csc.indptr,
                store.shift[self.work.column],
            )
        assert isinstance(store, DenseStore)
        starts = store.design.shape[0] * np.arange(len(store) + 1)
        return store.values(in_float32).ravel(), np.zeros(0, np.uint32), starts, np.zeros(self.work.size)


@vector_kernel
def _descend(model: _ColumnModel, tol: float, sweeps: int, b: Array) -> bool:
    """Move b to the minimiser, and return whether it got there."""
    m = len(b)
    records = model.records
    u = np.zeros(model.d.shape, model.d.dtype)
    s = np.zeros(model.d.shape[1] if len(model.v) else 0)
    old_b = b.copy()
    old_u = u.copy()
    old_s = s.copy()
    age = 0  # sweeps since the last restart
    order = np.arange(m)
    visited = m  # a sweep takes so many from the front of `order`
    seed = 1
    for _ in range(sweeps):
        momentum = (age - PLAIN_SWEEPS) / (age - PLAIN_SWEEPS + 3) if age > PLAIN_SWEEPS else 0.0
        _add_momentum(b, old_b, momentum)
        _add_momentum(u.reshape(-1), old_u.reshape(-1), momentum)
        _add_momentum(s, old_s, momentum)
        for turn in range(visited):  # a Fisher-Yates shuffle, by a linear congruential generator of 31 bits
            seed = (1103515245 * seed + 12345) & 0x7FFFFFFF
            pick = turn + (seed * (visited - turn) >> 31)
            order[turn], order[pick] = order[pick], order[turn]

        worst = 0.0
        agreement = 0.0  # of this sweep's updates with the way come since the last
        for turn in range(visited):
            j = unsigned(order[turn])
            slope = records[j, GRADIENT] + _gradient_change(model, j, u, s)
            threshold = records[j, L1] + folded_slope(abs(b[j]), records[j, FOLDED], model.gamma, model.flat)
            if b[j] == 0 and abs(slope) <= threshold:
                continue
            if records[j, CURVATURE] < 0:
                records[j, CURVATURE] = _curvature(model, j)
            target = records[j, CURVATURE] * b[j] - slope
            curvature = records[j, CURVATURE] + records[j, RIDGE]
            new = coordinate_minimum(target, curvature, threshold, records[j, LOWER], records[j, UPPER])
            change = new - b[j]
            b[j] = new
            agreement += change * curvature * (new - old_b[j])
            worst = max(worst, abs(change) * curvature * records[j, INVERSE_NORM])
            _move_predictor(model, j, change, u, s)

        age = age + 1 if agreement > 0 and worst > tol else 0
        if worst <= tol:
            if visited == m:
                return True
            visited = m
        elif visited == m:  # sweep the non-zeros alone until they settle
            visited = 0
            for turn in range(m):
                if b[order[turn]] != 0 or old_b[order[turn]] != 0:
                    order[turn], order[visited] = order[visited], order[turn]
                    visited += 1
    return False


@inlined
def _column(model: _ColumnModel, j: int) -> tuple[int, int, int, bool]:
    """The places of coordinate j, and whether its column is full."""
    first = model.places[j, 0]
    last = model.places[j, 1]
    return first, last, model.places[j, 2], last - first == unsigned(model.d.shape[1])


@inlined
def _gradient_change(model: _ColumnModel, j: int, u: Array, s: Array) -> float:
    """x'(u_k - v_k s)."""
    first, last, k, full = _column(model, j)
    if full and not len(s):
        dot = u.dtype.type(0)
        for i in range(last - first):
            dot += model.data[first + i] * u[k, i]
        return np.float64(dot)
    total = 0.0
    if len(s):
        for t in range(first, last):
            i = t - first if full else unsigned(model.rows[t])
            total += model.data[t] * (u[k, i] - model.v[k, i] * s[i])
    else:
        for t in range(first, last):
            total += model.data[t] * u[k, model.rows[t]]
    return total


@inlined
def _curvature(model: _ColumnModel, j: int) -> float:
    """sum_i x_i^2 (d_ik - v_ik^2), kept positive against rounding."""
    first, last, k, full = _column(model, j)
    total = 1e-300
    if full and not len(model.v):
        for i in range(last - first):
            total += np.float64(model.data[first + i] * model.data[first + i] * model.d[k, i])
        return total
    for t in range(first, last):
        i = t - first if full else unsigned(model.rows[t])
        coupling = (1 - 1e-12) * model.v[k, i] ** 2 if len(model.v) else 0.0
        total += model.data[t] ** 2 * (model.d[k, i] - coupling)
    return total


@inlined
def _move_predictor(model: _ColumnModel, j: int, change: float, u: Array, s: Array) -> None:
    first, last, k, full = _column(model, j)
    if full:
        step = u.dtype.type(change)
        for i in range(last - first):
            u[k, i] += step * model.data[first + i] * model.d[k, i]
    else:
        for t in range(first, last):
            u[k, model.rows[t]] += change * model.data[t] * model.d[k, model.rows[t]]
    if len(s):
        for t in range(first, last):
            i = t - first if full else unsigned(model.rows[t])
            s[i] += change * model.data[t] * model.v[k, i]


@vector_kernel
def _add_momentum(now: Array, before: Array, momentum: float) -> None:
    for i in range(len(now)):
        step = now[i] - before[i]
        before[i] = now[i]
        now[i] += momentum * step
