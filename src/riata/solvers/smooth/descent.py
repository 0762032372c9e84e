"""Coordinate descent on the columns themselves, for working sets too large or too sparse to factor.

Row i of the curvature is diag(d_i) - v_i v_i', where v is zero except for the multinomial. Any other kind
is replaced by the diagonal that bounds it. Coordinates are visited in random order: a cycle creeps when the
columns share a common factor. Slow descents gather momentum, which is dropped whenever a sweep turns back.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vector_kernel
from riata._numerics.penalty_table import folded_slope
from riata.losses.curvature import Softmax
from riata.solvers.smooth.stores import DenseStore, SparseStore
from riata.solvers.smooth.subproblem import Subproblem

MAX_SWEEPS = 300
PLAIN = 8  # sweeps, before momentum sets in
# A coordinate's record fills one line of the cache. Its curvature is negative until it is needed.
GRADIENT, L1, FOLDED, RIDGE, LOWER, UPPER, INVERSE_NORM, CURVATURE = range(8)
MAX_ENTRIES = 1e9  # visited in one call


class Descent(Subproblem):
    lockstep = False

    def solve(self, lams: Array, anchor: Array, gradient: Array, start: Array | None, tol: Array) -> Array:
        work, curvature, blocks, lam = self.work, self.hessian.curvature, self.work.blocks, lams[0]
        n, ones, coef = work.problem.design.shape[0], work.n_intercepts, anchor[0].copy()
        v = np.zeros((0, n))
        if isinstance(curvature, Softmax):
            v = np.array(curvature.probabilities.T * np.sqrt(curvature.weights), order="C")
        # Only changes of the gradient are summed, so float32 loses nothing that the next step cannot mend.
        data, rows, starts, shift = self._columns(work.allows_rough and not len(v))
        d = np.array(curvature.diagonal.reshape(n, -1).T, data.dtype, order="C")
        places = np.column_stack([starts[work.column], starts[work.column + 1], work.output])
        # Descend on the columns as stored, uncentred; the intercept takes up the difference.
        slope = gradient[0] + shift * gradient[0, work.output] if ones else gradient[0]
        levels = (level.at(lam) for level in (blocks.l1, blocks.folded, blocks.l2))
        records = np.column_stack([slope, *levels, blocks.lower, blocks.upper, 1 / work.norms, -work.norms])
        sweeps = int(np.clip(MAX_ENTRIES / (len(data) * len(d) + 1), 5, MAX_SWEEPS))
        model = (data, rows, places.astype(np.uint64), d, v, records, blocks.gamma, blocks.flat)
        self.stalled = not _descend(*model, float(tol[0]), sweeps, coef)
        if ones:
            coef[:ones] += np.bincount(work.output, shift * (coef - anchor[0]))
        return coef[None]

    def _columns(self, rough: bool) -> tuple[Array, Array, Array, Array]:
        """The three arrays of CSC, where a full column needs no row numbers; and each coordinate's shift."""
        work, store = self.work, self.work.store
        if isinstance(store, SparseStore):
            data, rows, starts = store.values.data, store.values.indices, store.values.indptr
            return data, rows.view(f"u{rows.itemsize}"), starts, store.shift[work.column]
        assert isinstance(store, DenseStore)
        starts = store.design.shape[0] * np.arange(len(store) + 1)
        return store.values(rough).ravel(), np.zeros(0, np.uint32), starts, np.zeros(work.size)


@vector_kernel
def _descend(
    data: Array,
    rows: Array,
    places: Array,
    d: Array,
    v: Array,
    records: Array,
    gamma: float,
    flat: float,
    tol: float,
    sweeps: int,
    b: Array,
) -> bool:
    """Move b to the minimiser, and return whether it got there.

    places[j] has the first and last place of coordinate j's column in `data`, and its output. With e the
    change in the linear predictor, u = d e entry by entry and s_i = v_i.e_i.
    """
    m, n = len(b), np.uint64(d.shape[1])
    u, s = np.zeros(d.shape, d.dtype), np.zeros(d.shape[1] if len(v) else 0)
    old_b, old_u, old_s, age = b.copy(), u.copy(), s.copy(), 0
    order, visited, state = np.arange(m), m, np.uint64(1)
    for _ in range(sweeps):
        momentum = (age - PLAIN) / (age - PLAIN + 3) if age > PLAIN else 0.0
        _push_on(b, old_b, momentum)
        _push_on(u.reshape(-1), old_u.reshape(-1), momentum)
        _push_on(s, old_s, momentum)
        for turn in range(visited):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            pick = turn + (np.int64(state >> np.uint64(33)) * (visited - turn) >> 31)
            order[turn], order[pick] = order[pick], order[turn]
        worst, agreement = 0.0, 0.0
        for turn in range(visited):
            j = np.uint64(order[turn])
            first, last, k = places[j, 0], places[j, 1], places[j, 2]
            full, slope = last - first == n, records[j, GRADIENT]
            if len(v):
                for t in range(first, last):
                    i = t - first if full else np.uint64(rows[t])
                    slope += data[t] * (u[k, i] - v[k, i] * s[i])
            elif full:
                dot = d.dtype.type(0)
                for i in range(n):
                    dot += data[first + i] * u[k, i]
                slope += dot
            else:
                for t in range(first, last):
                    slope += data[t] * u[k, rows[t]]

            threshold = records[j, L1] + folded_slope(abs(b[j]), records[j, FOLDED], gamma, flat)
            if b[j] == 0 and abs(slope) <= threshold:
                continue
            if records[j, CURVATURE] < 0:
                total = 1e-300
                if full and not len(v):
                    for i in range(n):
                        total += data[first + i] * data[first + i] * d[k, i]
                else:
                    for t in range(first, last):
                        i = t - first if full else np.uint64(rows[t])
                        total += data[t] ** 2 * (d[k, i] - (1 - 1e-12) * v[k, i] ** 2 if len(v) else d[k, i])
                records[j, CURVATURE] = total
            target, firmness = records[j, CURVATURE] * b[j] - slope, records[j, CURVATURE] + records[j, RIDGE]
            new = np.copysign(max(abs(target) - threshold, 0.0), target) / firmness
            new = min(max(new, records[j, LOWER]), records[j, UPPER])
            change, b[j] = new - b[j], new
            agreement += change * firmness * (new - old_b[j])
            worst = max(worst, abs(change) * firmness * records[j, INVERSE_NORM])

            if full:
                step = d.dtype.type(change)
                for i in range(n):
                    u[k, i] += step * data[first + i] * d[k, i]
            else:
                for t in range(first, last):
                    u[k, rows[t]] += change * data[t] * d[k, rows[t]]
            if len(v):
                for t in range(first, last):
                    i = t - first if full else np.uint64(rows[t])
                    s[i] += change * data[t] * v[k, i]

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


@vector_kernel
def _push_on(now: Array, before: Array, momentum: float) -> None:
    for i in range(len(now)):
        now[i], before[i] = now[i] + momentum * (now[i] - before[i]), now[i]
