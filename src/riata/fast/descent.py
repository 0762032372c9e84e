"""Coordinate descent on the columns themselves, for working sets too large or too sparse to factor.

Row i of the curvature is diag(d_i) - v_i v_i', where v is zero except for the multinomial. Any other kind
is replaced by the diagonal that bounds it. Coordinates are visited in random order: a cycle creeps when the
columns share a common factor.
"""

import numpy as np

from riata.arrays import Array
from riata.compiled import vector_kernel
from riata.fast.stores import SparseStore
from riata.fast.subproblem import Subproblem
from riata.losses.curvature import Softmax

MOST_SWEEPS = 300
MOST_ENTRIES = 1e9  # visited in one call


class Descent(Subproblem):
    lockstep = False

    def solve(self, lams: Array, anchor: Array, gradient: Array, start: Array | None, tol: Array) -> Array:
        work, curvature, store = self.work, self.hessian.curvature, self.work.store
        n, ones = work.problem.design.shape[0], work.n_intercepts
        d, v = np.array(curvature.diagonal.reshape(n, -1).T, order="C"), np.zeros((0, n))
        if isinstance(curvature, Softmax):
            v = np.array(curvature.probabilities.T * np.sqrt(curvature.weights), order="C")
        coef, slope = anchor[0].copy(), gradient[0].copy()
        if isinstance(store, SparseStore):
            data, rows, starts = store.values.data, store.values.indices, store.values.indptr
            shift = store.shift[work.column]
        else:
            assert work.rows is not None
            data, rows, starts = work.rows.ravel(), np.zeros(0, np.int32), n * np.arange(len(store) + 1)
            shift = np.zeros(work.size)
        # Descend on the columns as stored, uncentred; the intercept takes up the difference.
        if ones:
            slope += shift * slope[work.output]
        columns = (data, rows.view(f"u{rows.itemsize}"), starts.astype(np.uint64), work.column, work.output)
        penalty = (work.selection.table, work.blocks.gamma, work.blocks.flat, float(lams[0]))
        sweeps = int(np.clip(MOST_ENTRIES / (len(data) * len(d) + 1), 5, MOST_SWEEPS))
        self.stalled = not _descend(*columns, d, v, *penalty, float(tol[0]), sweeps, coef, slope)
        if ones:
            coef[:ones] += np.bincount(work.output, shift * (coef - anchor[0]))
        return coef[None]


@vector_kernel
def _descend(
    data: Array,
    rows: Array,
    starts: Array,
    column: Array,
    output: Array,
    d: Array,
    v: Array,
    table: Array,
    gamma: float,
    flat: float,
    lam: float,
    tol: float,
    sweeps: int,
    b: Array,
    g: Array,
) -> bool:
    """Move b, where the gradient is g, to the minimiser; return whether it got there.

    With e the change in the linear predictor, u = d e entry by entry and s_i = v_i.e_i.
    """
    m, n = len(b), d.shape[1]
    u, s, curvature = np.zeros(d.shape), np.zeros(n), np.full(m, -1.0)
    order, visited, state = np.arange(m), m, np.uint64(1)
    for _ in range(sweeps):
        worst = 0.0
        for turn in range(visited):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            pick = turn + np.int64(state >> np.uint64(33)) % (visited - turn)
            order[turn], order[pick] = order[pick], order[turn]
            j = order[turn]
            k, first, last = output[j], starts[column[j]], starts[column[j] + 1]
            x, at, full = data[first:last], rows[first:last], last - first == n
            slope = g[j]
            if len(v):
                for t in range(len(x)):
                    i = t if full else np.int64(at[t])
                    slope += x[t] * (u[k, i] - v[k, i] * s[i])
            elif full:
                for i in range(n):
                    slope += x[i] * u[k, i]
            else:
                for t in range(len(x)):
                    slope += x[t] * u[k, at[t]]

            level, ridge = table[4, j] + lam * table[5, j], table[2, j] + lam * table[3, j]
            threshold = table[0, j] + lam * table[1, j]
            if level > 0:
                threshold += min(max((gamma * level - abs(b[j])) / (gamma - flat), 0.0), level)
            if b[j] == 0 and abs(slope) <= threshold:
                continue
            if curvature[j] < 0:
                total = 1e-300
                for t in range(len(x)):
                    i = t if full else np.int64(at[t])
                    total += x[t] ** 2 * (d[k, i] - (1 - 1e-12) * v[k, i] ** 2 if len(v) else d[k, i])
                curvature[j] = total
            target = curvature[j] * b[j] - slope
            new = np.copysign(max(abs(target) - threshold, 0.0), target) / (curvature[j] + ridge)
            new = min(max(new, table[6, j]), table[7, j])
            change, b[j] = new - b[j], new
            worst = max(worst, abs(change) * (curvature[j] + ridge) / table[8, j])

            if full:
                for i in range(n):
                    u[k, i] += change * x[i] * d[k, i]
            else:
                for t in range(len(x)):
                    u[k, at[t]] += change * x[t] * d[k, at[t]]
            if len(v):
                for t in range(len(x)):
                    i = t if full else np.int64(at[t])
                    s[i] += change * x[t] * v[k, i]

        if worst <= tol:
            if visited == m:
                return True
            visited = m
        elif visited == m:  # sweep the non-zeros alone until they settle
            visited = 0
            for turn in range(m):
                if b[order[turn]] != 0:
                    order[turn], order[visited] = order[visited], order[turn]
                    visited += 1
    return False
