"""Block coordinate descent, with Anderson acceleration.

Products with H are in float32. They act on changes in b, never on b, so their error falls with the step.
"""

from typing import Any

import numpy as np

from riata.arrays import Array
from riata.compiled import leaf_kernel, vector_kernel
from riata.fast.groups.layout import (
    COEF,
    FACTORS,
    METRIC,
    PULL,
    ROWS,
    SCRATCH,
    SPARSE,
    STEP,
    Axes,
    Penalty,
    Quadratic,
)

SOLVED, MISSED, COARSE, SLOW = range(4)  # how a descent ends
SWEPT = 0.97  # a zero block whose gradient is this near its threshold takes part in the sweeps
RESOLVED = 1e-6  # the share of a change in the gradient that float32 resolves
DUST = 0.3  # of the tolerance: a group that moves no gradient by more is zero, as at lam_max
DEPTH = 6  # of Anderson's memory


@leaf_kernel
def gather(q: Quadratic, state: Array, first: int, out: Array) -> None:
    """Set `out` to -H e, for as many columns from `first` on as it has room for."""
    if q.kind == SPARSE:
        return _gather_sparse(q, state.reshape(-1, len(state)), first, out)
    (K, width), x = state.shape, q.matrix
    j, last = first, first + len(out) // K - 1
    while q.kind == ROWS and j < last:  # four columns share each load of the state
        j1, j2, j3 = j + 1, min(j + 2, last), min(j + 3, last)
        for k in range(K):
            s0 = s1 = s2 = s3 = np.float32(0)
            for i in range(width):
                s0 += x[j, i] * state[k, i]
                s1 += x[j1, i] * state[k, i]
                s2 += x[j2, i] * state[k, i]
                s3 += x[j3, i] * state[k, i]
            for column, total in ((j, s0), (j1, s1), (j2, s2), (j3, s3)):
                out[(column - first) * K + k] = total * q.scale[column] * q.unit
        j += 4
    for column in range(j, last + 1):
        for k in range(K):
            total = np.float32(0)
            if q.kind == ROWS:
                for i in range(width):
                    total += x[column, i] * state[k, i]
            else:
                total, tail = state[k, column], np.uintp(width - FACTORS)
                for f in range(FACTORS):
                    total += x[column, tail + np.uintp(f)] * state[k, tail + np.uintp(f)]
            out[(column - first) * K + k] = total * q.scale[column] * q.unit


@leaf_kernel
def scatter(q: Quadratic, state: Array, signs: Array, first: int, step: Array) -> None:
    """Bring the state up to date with a step in the columns from `first` on. `signs` is 1 but for the lag."""
    if q.kind == SPARSE:
        return _scatter_sparse(q, state.reshape(-1, len(state)), first, step)
    (K, width), x, per_unit = state.shape, q.matrix, 1 / q.unit
    j, last = first, first + len(step) // K - 1
    while j < last:
        j1, j2, j3 = j + 1, min(j + 2, last), min(j + 3, last)
        for k in range(K):
            s0 = np.float32(step[(j - first) * K + k] * q.scale[j] * per_unit)
            s1 = np.float32(step[(j1 - first) * K + k] * q.scale[j1] * per_unit)
            s2 = np.float32(step[(j2 - first) * K + k] * q.scale[j2] * per_unit * (j2 - j1))
            s3 = np.float32(step[(j3 - first) * K + k] * q.scale[j3] * per_unit * (j3 - j2))
            if s0 or s1 or s2 or s3:
                for i in range(width):
                    state[k, i] -= signs[i] * (s0 * x[j, i] + s1 * x[j1, i] + s2 * x[j2, i] + s3 * x[j3, i])
        j += 4
    for column in range(j, last + 1):
        for k in range(K):
            s0 = np.float32(step[(column - first) * K + k] * q.scale[column] * per_unit)
            for i in range(width if s0 else 0):
                state[k, i] -= signs[i] * s0 * x[column, i]


@leaf_kernel
def _gather_sparse(q: Quadratic, state: Array, first: int, out: Array) -> None:
    K = state.shape[1]
    for c in range(len(out) // K):
        own, j = out[c * K : c * K + K], first + c
        factor, total = q.scale[j] * q.unit, np.float32(0)
        if K == 1:
            for t in range(q.indptr[j], q.indptr[j + 1]):
                total += q.data[t] * state[q.indices[t], 0]
        for k in range(K):
            own[k] = factor * total
        if K > 1:
            for t in range(q.indptr[j], q.indptr[j + 1]):
                row, entry = q.indices[t], factor * q.data[t]
                for k in range(K):
                    own[k] += entry * state[row, k]


@leaf_kernel
def _scatter_sparse(q: Quadratic, state: Array, first: int, step: Array) -> None:
    K = state.shape[1]
    for c in range(len(step) // K):
        own, j = step[c * K : c * K + K], first + c
        factor, moves = q.scale[j] / q.unit, False
        for k in range(K):
            moves |= own[k] != 0
        if moves and K == 1:
            for t in range(q.indptr[j], q.indptr[j + 1]):
                state[q.indices[t], 0] -= factor * own[0] * q.data[t] * q.d[q.indices[t], 0]
        elif moves:
            for t in range(q.indptr[j], q.indptr[j + 1]):
                row, entry, shared = q.indices[t], factor * q.data[t], 0.0
                for k in range(K):
                    shared += q.v[row, k] * own[k]
                for k in range(K):
                    state[row, k] -= entry * (q.d[row, k] * own[k] - shared * q.v[row, k])


@leaf_kernel
def prox(penalty: Penalty, g: int, target: Array, metric: Array, out: Array) -> None:
    """Set `out` to the minimiser of  sum_j (metric_j b_j^2 / 2 - target_j b_j) + penalty(b)  on block g.

    With s = S(target, l1) and e = metric + l2, it is b = t s / (1 + t e), where ||b|| = t weight.
    Newton's method finds t from 1 / ||s / (1 + t e)||, which is linear in t if all the e are equal.
    """
    first, weight, squares, slope = np.uintp(penalty.starts[g]), penalty.weights[g], 0.0, 0.0
    for i in range(len(out)):
        j = first + np.uintp(i)
        target[i] = np.copysign(max(abs(target[i]) - penalty.l1[j], 0.0), target[i])
        squares += target[i] ** 2
        slope += target[i] ** 2 * (metric[i] + penalty.l2[j])
    if weight == 0 or squares <= weight * weight:
        for i in range(len(out)):
            j = first + np.uintp(i)
            free = 0.0 if weight else target[i] / (metric[i] + penalty.l2[j])
            out[i] = min(max(free, penalty.lower[j]), penalty.upper[j])
        return
    t = (np.sqrt(squares) / weight - 1) * squares / slope
    for _ in range(50):
        squares, slope = 0.0, 0.0
        for i in range(len(out)):
            e = metric[i] + penalty.l2[first + np.uintp(i)]
            shrink = 1 / (1 + t * e)
            out[i] = t * target[i] * shrink
            squares += (target[i] * shrink) ** 2
            slope += (target[i] * shrink) ** 2 * shrink * e
        miss = np.sqrt(squares) / weight - 1
        if abs(miss) < 1e-13:
            return
        t += miss * squares / slope


@leaf_kernel
def prox_all(penalty: Penalty, target: Array, metric: Array, out: Array) -> None:
    """`prox` on every block. It overwrites `target`."""
    for g in range(len(penalty.weights)):
        first, last = penalty.starts[g], penalty.starts[g + 1]
        prox(penalty, g, target[first:last], metric[first:last], out[first:last])


@vector_kernel
def descend(
    q: Quadratic,
    penalty: Penalty,
    axes: Axes,
    nearness: Array,
    stiffness: Array,
    table: Array,
    state: Array,
    signs: Array,
    tol: float,
    moved: float,
    most: int,
) -> tuple[int, int]:
    """Sweep at most `most` times, until no residual exceeds `tol` times its column's scale.

    `moved` is the change in the gradient that float32 has already carried. Returns how it ended.
    """
    starts, K, size = penalty.starts, len(state), 0
    # A zero block is left alone while the residuals removed add up to less than its `room` to the threshold.
    index, room, spent = np.empty(table.shape[1], np.uintp), np.empty((1, len(nearness)))[0], 0.0
    for g in range(len(nearness)):
        for i in range(starts[g], starts[g + 1] if nearness[g] > SWEPT else 0):
            index[size], size = i, size + 1
        squares = 0.0
        for j in range(starts[g] // K, starts[g + 1] // K):
            squares += K * q.scale[j] ** 2
        room[g] = (1 - nearness[g]) * penalty.weights[g] / np.sqrt(squares)
    index = index[:size]
    coefs, states = np.empty((DEPTH + 1, size)), np.empty((DEPTH, state.size), np.float32)
    steps, products = np.empty((DEPTH, size + K * FACTORS)), np.empty((2 * DEPTH, DEPTH + 1))
    held: Any = np.intp(0)  # a literal would compile each callee twice
    least, floor = np.inf, RESOLVED * moved
    before = length = np.inf  # the squared lengths of the last two steps
    for count in range(most):
        removed, noise = 0.0, max(tol, floor) if held == 0 or length > 0.5 * before else np.inf
        for g in range(len(nearness)):
            # A block that has never moved is looked at less and less often.
            if nearness[g] == np.inf or (
                nearness[g] > SWEPT and room[g] <= spent and (count + 1) & (count + 2) == 0
            ):
                residual = _step(q, penalty, axes, g, stiffness, table, state, signs, noise)
                if residual > 0:
                    nearness[g], removed = np.inf, max(removed, residual)
        spent, floor = spent + removed, floor if count else max(floor, 10 * RESOLVED * removed)
        if removed <= max(tol, floor):
            break
        if count == most - 1:
            return SLOW, count + 1
        before, length = length, _record(index, table, state, signs, q.unit, coefs, steps, products, held)
        if length < 4 * least:
            _extrapolate(index, table[COEF], state.ravel(), coefs, states, products, held)
            held, least = held + 1, min(least, length)
        else:
            held, least = np.intp(0), np.inf
    for g in range(len(nearness)):
        if nearness[g] == np.inf and penalty.weights[g]:
            effect = 0.0
            for i in range(starts[g], starts[g + 1]):
                effect += abs(table[COEF, i]) * q.scale[i // K]
                if effect >= DUST * tol:
                    break
            for i in range(starts[g], starts[g + 1] if effect < DUST * tol else 0):
                table[COEF, i] = 0.0
        elif nearness[g] < np.inf and room[g] <= 2 * spent:
            seen, squares = table[SCRATCH, : starts[g + 1] - starts[g]], 0.0
            gather(q, state, starts[g] // K, seen)
            for i in range(starts[g], starts[g + 1]):
                squares += max(abs(table[PULL, i] + seen[i - starts[g]]) - penalty.l1[i], 0.0) ** 2
            if squares > penalty.weights[g] ** 2 and floor <= tol:
                return MISSED, count + 1
    return SOLVED if floor <= tol else COARSE, count + 1


@leaf_kernel
def _step(
    q: Quadratic,
    penalty: Penalty,
    axes: Axes,
    g: int,
    stiffness: Array,
    table: Array,
    state: Array,
    signs: Array,
    noise: float,
) -> float:
    """A proximal step on block g. Returns the largest residual removed, over its column's scale.

    The block steps as if its Hessian were stiffness[g] times its diagonal, along its own axes if it has them.
    A step above `noise` that meets far more curvature is followed by another, stiffer.
    """
    K, first, last, place = len(state), penalty.starts[g], penalty.starts[g + 1], axes.places[g]
    size, column, removed = last - first, first // K, 0.0
    b, pull, step, l2 = (
        table[COEF, first:last],
        table[PULL, first:last],
        table[STEP, first:last],
        penalty.l2[first:last],
    )
    seen, target = table[SCRATCH, :size], table[SCRATCH + 1, :size]
    metric, new, now = table[SCRATCH + 2, :size], table[SCRATCH + 3, :size], table[SCRATCH + 4, :size]
    diagonal = table[METRIC, first:last] if place < 0 else axes.values[place : place + size]
    while True:
        gather(q, state, column, seen)
        for i in range(size):
            metric[i], target[i], now[i] = stiffness[g] * diagonal[i], pull[i] + seen[i], b[i]
        if place >= 0:
            _rotate(axes.values[place + size :], target, new, np.False_)
            _rotate(axes.values[place + size :], now, new, np.False_)
        for i in range(size):
            target[i] += metric[i] * now[i]
        prox(penalty, g, target, metric, new)
        assumed = 0.0
        for i in range(size):
            assumed += metric[i] * (new[i] - now[i]) ** 2
            target[i] = (metric[i] + l2[i]) * (new[i] - now[i])
        if place >= 0:
            _rotate(axes.values[place + size :], target, now, np.True_)
            _rotate(axes.values[place + size :], new, now, np.True_)
        for i in range(size):
            step[i], b[i] = new[i] - b[i], new[i]
        if assumed == 0:
            return removed
        for c in range(size // K):
            largest = 0.0
            for k in range(K):
                largest = max(largest, abs(target[np.uintp(c * K + k)]))
            removed = max(removed, largest / q.scale[column + c])
        scatter(q, state, signs, column, step)
        if size == (1 if q.kind == SPARSE else K) or not removed > noise:
            return removed
        gather(q, state, column, new)
        met = 0.0
        for i in range(size):
            met += (seen[i] - new[i]) * step[i]
        if not met > 1.5 * assumed or stiffness[g] >= size:
            return removed
        stiffness[g] = min(stiffness[g] * met / assumed, size)


@leaf_kernel
def _rotate(axes: Array, vector: Array, scratch: Array, back: np.bool_) -> None:
    """Replace `vector` by its components along the axes, or turn those `back`."""
    size = np.uintp(len(vector))
    for i in range(size):
        scratch[i] = 0.0
        for j in range(size):
            scratch[i] += axes[j * size + i if back else i * size + j] * vector[j]
    for i in range(size):
        vector[i] = scratch[i]


@leaf_kernel
def _record(
    index: Array,
    table: Array,
    state: Array,
    signs: Array,
    unit: float,
    coefs: Array,
    steps: Array,
    products: Array,
    held: int,
) -> float:
    """Shrink the lag, and remember the iterate and its step. Returns that step's squared length."""
    slot, size, tail = held % DEPTH, len(index), state.shape[1] - FACTORS
    for i in range(size):
        coefs[slot, i] = table[COEF, index[i]]
        steps[slot, i] = table[STEP, index[i]] * np.sqrt(table[METRIC, index[i]])
    for f in range(FACTORS):
        keep = -signs[tail + f]
        for k in range(len(state)):
            steps[slot, size + k * FACTORS + f] = state[k, tail + f] * unit * np.sqrt(1 - keep) * (keep > 0)
            state[k, tail + f] *= keep or 1
    for other in range(min(held + 1, DEPTH)):
        total = 0.0
        for i in range(steps.shape[1]):
            total += steps[slot, i] * steps[other, i]
        products[slot, other] = products[other, slot] = total
    return products[slot, slot]


@leaf_kernel
def _extrapolate(
    index: Array, coef: Array, state: Array, coefs: Array, states: Array, products: Array, held: int
) -> None:
    """Move to the affine combination of the remembered iterates whose step is the shortest."""
    slot, known = held % DEPTH, min(held + 1, DEPTH)
    system = products[DEPTH:]  # solve products @ shares = 1 by elimination
    for row in range(known):
        for other in range(known):
            system[row, other] = products[row, other] * (1 + 1e-7 * (row == other))
        system[row, known] = 1
    for pivot in range(known):
        for row in range(known):
            multiple = system[row, pivot] / system[pivot, pivot] * (row != pivot)
            for other in range(pivot, known + 1):
                system[row, other] -= multiple * system[pivot, other]
    total = 0.0
    for row in range(known):
        total += system[row, known] / system[row, row]

    for i in range(len(state)):
        states[slot, i] = state[i]
    for i in range(coefs.shape[1]):
        coefs[DEPTH, i] = coefs[slot, i]
    for row in range(known):
        share = system[row, known] / system[row, row] / total
        if row != slot and abs(share) < 1e6:
            for i in range(coefs.shape[1]):
                coefs[DEPTH, i] += share * (coefs[row, i] - coefs[slot, i])
            for i in range(len(state)):
                state[i] += np.float32(share) * (states[row, i] - states[slot, i])
    for i in range(coefs.shape[1]):
        coef[index[i]] = coefs[DEPTH, i]
