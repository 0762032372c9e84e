"""Coordinate descent on the columns themselves, for working sets too large or too sparse to factor.

Row i of the curvature is diag(d_i) - v_i v_i', where v is zero except for the multinomial. Any other kind is
replaced by the diagonal that bounds it. With e the change in the linear predictor, u = d e entry by entry and
s_i = v_i'e_i, the model's gradient in the coordinate with column x and output k is g + x'(u_k - v_k s).
Descent ends when no update in a full sweep, times its curvature and over its column's norm, exceeds `tol` or
a share of the first. See Friedman, Hastie and Tibshirani (2010). Where v is zero, each column is centred
under the weights d, by taking mean(x) sum(u_k) from its gradient: else it would creep against the intercept.

Coordinates are visited in random order: a cycle creeps when the columns share a common factor. Slow descents
gather Nesterov's momentum, which is dropped whenever a sweep turns back (O'Donoghue and Candes, 2015).

On sparse columns the time goes to fetching entries, so eight lams share each visit, one in each lane of a
vector. Dense columns fill the vectors with their rows, and all lanes hold the same lam.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, unsigned
from riata._numerics.extrapolation import add_momentum
from riata._numerics.jit import inlined, vector_kernel
from riata._numerics.jit.vec8 import LANES, Eight, aligned, largest, registers, spread, table
from riata._numerics.penalty_table import FOLDED, L1, LOWER, NORM, RIDGE, UPPER
from riata.losses.curvature import Softmax
from riata.solvers.smooth.stores import DenseStore, SparseStore
from riata.solvers.smooth.subproblem import Subproblem

# A call makes at most MAX_SWEEPS, and fewer if they would visit more than MAX_ENTRIES.
MAX_SWEEPS = 300
MIN_SWEEPS = 5
MAX_ENTRIES = 1e9
SLOW_SWEEPS = 60  # a call that needs so many, or all that it may make, has stalled
PLAIN_SWEEPS = 8  # before momentum sets in: most descents end sooner
CENTRING = 1 - 1e-5  # of what centring takes from a curvature, so that rounding leaves it positive
REDUCTION = 0.1  # of the first sweep's largest update: a smaller one is left to the next Newton step


class _ColumnModel(NamedTuple):
    """The quadratic model, on columns in CSC form. Dense columns have no row numbers."""

    data: Array
    rows: Array
    places: Array  # for each coordinate: where its column starts and stops in `data`, and its output
    d: Array  # a row for each output
    v: Array  # likewise, or no rows
    means: Array  # of the columns, under the weights d; zero if the intercepts are visited like the others
    totals: Array  # of d, for each output
    n_profiled: int  # the intercepts that are kept at their optimum, and not visited
    curvatures: Array  # negative until they are needed
    penalty: Array  # the penalty table, transposed
    gamma: float
    flat: float


class Descent(Subproblem):
    exact = False

    def solve(self, lams: Array, anchor: Array, gradient: Array, start: Array | None, tol: Array) -> Array:
        work = self.work
        if len(self._columns[1]) < work.size:
            del self._columns
        model, shift = self._columns
        # Descend on columns that are shifted from the design's; the intercept takes up the difference.
        slopes = gradient + shift * gradient[:, work.output] if work.n_intercepts else gradient
        sweeps = int(np.clip(MAX_ENTRIES / (len(model.data) * len(model.d) + 1), MIN_SWEEPS, MAX_SWEEPS))
        lanes = LANES if len(model.rows) else 1
        n = model.d.shape[1]
        coefs = np.empty(anchor.shape)
        for first in range(0, len(lams), lanes):
            last = min(first + lanes, len(lams))
            rows = np.minimum(first + np.arange(LANES), last - 1)
            b = np.array(anchor[rows].T, order="C")
            change = aligned(
                (model.d.size + n * bool(len(model.v))) * lanes + LANES * len(model.d), dtype=model.d.dtype
            )
            change[:] = 0
            g = np.array(slopes[rows].T, order="C")
            self.stalled |= _descend(model, lams[rows], tol[rows], sweeps, g, b, change) >= min(
                sweeps, SLOW_SWEEPS
            )
            coefs[first:last] = b.T[: last - first]
        profiled = slice(model.n_profiled)
        coefs[:, profiled] -= gradient[:, profiled] / model.totals[profiled]
        for k in range(work.n_intercepts):
            coefs[:, k] += (coefs - anchor) @ (shift * (work.output == k))
        return coefs

    @cached_property
    def _columns(self) -> tuple[_ColumnModel, Array]:
        """The model, and each coordinate's shift."""
        work = self.work
        store = work.store
        curvature = self.hessian.curvature
        n = store.design.shape[0]
        # Only changes of the gradient are summed, so float32 loses nothing that the next step cannot mend.
        in_float32 = work.allows_float32 and not isinstance(curvature, Softmax)
        if isinstance(store, SparseStore):
            csc = store.forms(in_float32)[0]
            data, rows, starts = csc.data, csc.indices.view(f"u{csc.indices.itemsize}"), csc.indptr
            shift = store.shift[work.column]
        else:
            assert isinstance(store, DenseStore)
            data, rows = store.values(in_float32).ravel(), np.zeros(0, np.uint32)
            starts = n * np.arange(len(store) + 1)
            shift = np.zeros(work.size)
        v = np.zeros((0, n))
        totals = curvature.diagonal.reshape(n, -1).sum(axis=0) + 1e-300
        means = np.zeros(work.size)
        n_profiled = 0
        if isinstance(curvature, Softmax):
            v = np.array(curvature.probabilities.T * np.sqrt(curvature.weights), order="C")
        elif work.n_intercepts:
            n_profiled = work.n_intercepts
            means = work.backward(curvature.diagonal[None])[0] / totals[work.output] + shift
            means[:n_profiled] = 0
        d = np.array(curvature.diagonal.reshape(n, -1).T, data.dtype, order="C")
        places = np.column_stack([starts[work.column], starts[work.column + 1], work.output]).astype(
            np.uint64
        )
        penalty = np.array(work.selection.table.T, order="C")
        shape = (work.blocks.gamma, work.blocks.flat)
        return _ColumnModel(
            data, rows, places, d, v, means, totals, n_profiled, -work.norms, penalty, *shape
        ), shift - means


@vector_kernel
def _descend(
    model: _ColumnModel, lams: Array, tols: Array, sweeps: int, g: Array, coefs: Array, u: Array
) -> int:
    """Move `coefs` to the minimiser, and return the sweeps made. `u` is zero; it holds u, s, sum(u)."""
    m = len(coefs) - model.n_profiled
    penalty = model.penalty
    lam = table(lams)[0]
    tol = table(tols)[0]
    old_coefs = coefs.copy()
    old_u = u.copy()
    b = table(coefs)
    age = 0  # sweeps since the last restart
    order = np.arange(model.n_profiled, len(coefs))
    sums = table(u[len(u) - LANES * len(model.d) :])
    visited = m  # a sweep takes so many from the front of `order`
    seed = 1
    for sweep in range(sweeps):
        momentum = (age - PLAIN_SWEEPS) / (age - PLAIN_SWEEPS + 3) if age > PLAIN_SWEEPS else 0.0
        add_momentum(coefs.reshape(-1), old_coefs.reshape(-1), momentum)
        add_momentum(u, old_u, momentum)
        for turn in range(visited):  # a Fisher-Yates shuffle, by a linear congruential generator of 31 bits
            seed = (1103515245 * seed + 12345) & 0x7FFFFFFF
            pick = turn + (seed * (visited - turn) >> 31)
            order[turn], order[pick] = order[pick], order[turn]

        worst = spread(0.0)
        agreement = spread(0.0)  # of this sweep's updates with the way come since the last
        for turn in range(visited):
            j = unsigned(order[turn])
            k = model.places[j, 2]
            slope = table(g)[j] + _gradient_change(model, j, u) - model.means[j] * sums[k]
            threshold = penalty[j, L1] + lam * penalty[j, L1 + 1]
            if model.gamma < np.inf:  # as `folded_slope`
                level = penalty[j, FOLDED] + lam * penalty[j, FOLDED + 1]
                threshold += min(
                    max((model.gamma * level - abs(b[j])) / (model.gamma - model.flat), 0), level
                )
            if largest(max(abs(b[j]), abs(slope) - threshold)) <= 0:
                continue
            if model.curvatures[j] < 0:
                model.curvatures[j] = _curvature(model, j) - CENTRING * model.totals[k] * model.means[j] ** 2
            target = model.curvatures[j] * b[j] - slope
            curvature = model.curvatures[j] + penalty[j, RIDGE] + lam * penalty[j, RIDGE + 1]
            shrunk = target - min(max(target, -threshold), threshold)
            new = min(max(shrunk / curvature, penalty[j, LOWER]), penalty[j, UPPER])
            change = new - b[j]
            b[j] = new
            agreement += change * curvature * (new - table(old_coefs)[j])
            worst = max(worst, abs(change) * curvature * (1 / penalty[j, NORM]))
            _move_predictor(model, j, change, u)
            sums[k] += model.totals[k] * model.means[j] * change

        if sweep == 0:
            tol = max(tol, REDUCTION * worst)
        settled = largest(worst - tol) <= 0
        age = age + 1 if largest(agreement) > largest(-agreement) and not settled else 0
        if settled:
            if visited == m:
                return sweep + 1
            visited = m
        elif visited == m:  # sweep the non-zeros alone until they settle
            visited = 0
            for turn in range(m):
                if largest(abs(b[order[turn]]) + abs(table(old_coefs)[order[turn]])) > 0:
                    order[turn], order[visited] = order[visited], order[turn]
                    visited += 1
    return sweeps


@inlined
def _column(model: _ColumnModel, j: int) -> tuple[int, int, int, int, int]:
    """The places of coordinate j; and where its output's rows, and those of s, begin in u."""
    k = model.places[j, 2]
    return model.places[j, 0], model.places[j, 1], k, k * unsigned(model.d.shape[1]), unsigned(model.d.size)


@inlined
def _gradient_change(model: _ColumnModel, j: int, u: Array) -> Eight:
    """x'(u_k - v_k s)."""
    first, last, k, own, s = _column(model, j)
    if not len(model.rows):
        dot = u.dtype.type(0)
        for i in range(last - first):
            dot += model.data[first + i] * u[own + i]
        if len(model.v):
            for i in range(last - first):
                dot -= u.dtype.type(model.data[first + i] * model.v[k, i] * u[s + i])
        return spread(dot)
    lanes = table(u)
    even = odd = registers(1, lanes)[0]  # two sums, so that neither waits for its last term
    for t in range(first, last):
        even, odd = odd, even + model.data[t] * lanes[own + model.rows[t]]
    if len(model.v):
        for t in range(first, last):
            even -= model.data[t] * model.v[k, model.rows[t]] * lanes[s + model.rows[t]]
    return even + odd


@inlined
def _curvature(model: _ColumnModel, j: int) -> float:
    """sum_i x_i^2 (d_ik - v_ik^2), kept positive against rounding."""
    first, last, k, _, _ = _column(model, j)
    total = 1e-300
    if not (len(model.rows) or len(model.v)):
        for i in range(last - first):
            total += np.float64(model.data[first + i] * model.data[first + i] * model.d[k, i])
        return total
    for t in range(first, last):
        i = unsigned(model.rows[t]) if len(model.rows) else t - first
        coupling = (1 - 1e-12) * model.v[k, i] ** 2 if len(model.v) else 0.0
        total += model.data[t] ** 2 * (model.d[k, i] - coupling)
    return total


@inlined
def _move_predictor(model: _ColumnModel, j: int, change: Eight, u: Array) -> None:
    first, last, k, own, s = _column(model, j)
    if not len(model.rows):
        size = u.dtype.type(largest(change))
        for i in range(last - first):
            u[own + i] += size * model.data[first + i] * model.d[k, i]
        if len(model.v):
            for i in range(last - first):
                u[s + i] += size * model.data[first + i] * model.v[k, i]
        return
    lanes = table(u)
    rounded = registers(1, lanes)
    rounded[0] = change
    step = rounded[0]
    for t in range(first, last):
        lanes[own + model.rows[t]] += model.data[t] * model.d[k, model.rows[t]] * step
    if len(model.v):
        for t in range(first, last):
            lanes[s + model.rows[t]] += model.data[t] * model.v[k, model.rows[t]] * step
