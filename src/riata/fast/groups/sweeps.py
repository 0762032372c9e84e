"""The loops of block coordinate descent: products with H, and proximal steps on blocks.

Products are in float32. They act on changes in b, never on b, so their error falls with the step.
"""

from typing import NamedTuple

import numpy as np

from riata.arrays import Array
from riata.compiled import vector_kernel

ROWS, GRAM, SPARSE = range(3)  # how H is held
FACTORS = 8  # the common factors that are deflated: the columns of A


class Quadratic(NamedTuple):
    """H, on columns that each carry K coefficients. A state, (K, width), stands for a change e in them.

    ROWS: H = Z'Z; row j of `matrix` is column j of Z, and the state is -Z e.
    GRAM: row j of `matrix` is that of H, and the state is -H e.
    In both, that row ends with A's, and the state with the lag (see `deflation`).
    SPARSE: H = Z' W Z, where row i of W is diag(d_i) - v_i v_i'. The state is -W Z e.
    Column j is held divided by scale[j], and the state by `unit`, to keep float32 in range.
    """

    kind: int
    matrix: Array
    indptr: Array
    indices: Array
    data: Array
    d: Array
    v: Array
    scale: Array
    unit: float


class Penalty(NamedTuple):
    """The penalty at one lam. Block g is the coordinates starts[g]:starts[g + 1], which are whole columns.

    A column in no group is a block of weight 0, and only such blocks have bounds.
    """

    starts: Array
    weights: Array
    l1: Array
    l2: Array
    lower: Array
    upper: Array


@vector_kernel
def gather(q: Quadratic, state: Array, first: int, out: Array) -> None:
    """Set `out` to -H e, for as many columns from `first` on as it has room for."""
    (K, width), x = state.shape, q.matrix
    count, done = len(out) // K, 0
    while q.kind == ROWS and done + 4 <= count:  # four columns share each load of the state
        j = first + done
        for k in range(K):
            s0 = s1 = s2 = s3 = np.float32(0)
            for i in range(width):
                s0 += x[j, i] * state[k, i]
                s1 += x[j + 1, i] * state[k, i]
                s2 += x[j + 2, i] * state[k, i]
                s3 += x[j + 3, i] * state[k, i]
            for c, total in enumerate((s0, s1, s2, s3)):
                out[(done + c) * K + k] = total * q.scale[j + c] * q.unit
        done += 4
    for j in range(first + done, first + count):
        for k in range(K):
            total = np.float32(0)
            if q.kind == ROWS:
                for i in range(width):
                    total += x[j, i] * state[k, i]
            elif q.kind == GRAM:
                total = state[k, j]
                for f in range(FACTORS):
                    total += x[j, np.uintp(width - FACTORS + f)] * state[k, np.uintp(width - FACTORS + f)]
            else:
                for t in range(q.indptr[j], q.indptr[j + 1]):
                    total += q.data[t] * state[k, q.indices[t]]
            out[(j - first) * K + k] = total * q.scale[j] * q.unit


@vector_kernel
def scatter(q: Quadratic, state: Array, signs: Array, first: int, step: Array) -> None:
    """Bring the state up to date with a step in the columns from `first` on. `signs` is 1 but for the lag."""
    (K, width), x = state.shape, q.matrix
    count, done = len(step) // K, 0
    while q.kind != SPARSE and done + 4 <= count:
        j = first + done
        for k in range(K):
            s0 = np.float32(step[done * K + k] * q.scale[j] / q.unit)
            s1 = np.float32(step[(done + 1) * K + k] * q.scale[j + 1] / q.unit)
            s2 = np.float32(step[(done + 2) * K + k] * q.scale[j + 2] / q.unit)
            s3 = np.float32(step[(done + 3) * K + k] * q.scale[j + 3] / q.unit)
            if s0 or s1 or s2 or s3:
                for i in range(width):
                    state[k, i] -= signs[i] * (
                        s0 * x[j, i] + s1 * x[j + 1, i] + s2 * x[j + 2, i] + s3 * x[j + 3, i]
                    )
        done += 4
    for j in range(first + done, first + count):
        for k in range(K):
            s0 = np.float32(step[(j - first) * K + k] * q.scale[j] / q.unit)
            if s0 and q.kind != SPARSE:
                for i in range(width):
                    state[k, i] -= signs[i] * s0 * x[j, i]
            elif s0:
                for t in range(q.indptr[j], q.indptr[j + 1]):
                    row = q.indices[t]
                    state[k, row] -= s0 * q.data[t] * q.d[k, row]
                    for other in range(len(q.v)):
                        state[other, row] += s0 * q.data[t] * q.v[k, row] * q.v[other, row]


@vector_kernel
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
        if abs(miss) < 1e-14:
            return
        t += miss * squares / slope


@vector_kernel
def prox_all(penalty: Penalty, target: Array, metric: Array, out: Array) -> None:
    """`prox` on every block. It overwrites `target`."""
    for g in range(len(penalty.weights)):
        first, last = penalty.starts[g], penalty.starts[g + 1]
        prox(penalty, g, target[first:last], metric[first:last], out[first:last])


@vector_kernel
def sweep(
    q: Quadratic,
    penalty: Penalty,
    chosen: Array,
    stiffness: Array,
    table: Array,
    state: Array,
    signs: Array,
    noise: float,
) -> float:
    """A proximal step on each `chosen` block. Returns the largest residual removed, over its column's scale.

    `table` has rows for b, minus the gradient where the state is zero, the diagonal of H, and the steps
    taken; then scratch. Block g steps as if its Hessian were stiffness[g] times that diagonal. A step above
    `noise` that meets far more curvature is taken again, stiffer.
    """
    K, worst = len(state), 0.0
    for g in chosen:
        first, last = penalty.starts[g], penalty.starts[g + 1]
        size, column = last - first, first // K
        b, pull, diagonal, step = (
            table[0, first:last],
            table[1, first:last],
            table[2, first:last],
            table[3, first:last],
        )
        seen, target, metric, new = table[4, :size], table[5, :size], table[6, :size], table[7, :size]
        while True:
            gather(q, state, column, seen)
            for i in range(size):
                metric[i] = stiffness[g] * diagonal[i]
                target[i] = metric[i] * b[i] + pull[i] + seen[i]
            prox(penalty, g, target, metric, new)
            assumed, removed = 0.0, 0.0
            for i in range(size):
                step[i] = new[i] - b[i]
                assumed += metric[i] * step[i] ** 2
                b[i] = new[i]
            if assumed == 0:
                break
            for j in range(size // K):
                squares = 0.0
                for i in range(j * K, j * K + K):
                    squares = max(squares, abs((metric[i] + penalty.l2[first + i]) * step[i]))
                removed = max(removed, squares / q.scale[column + j])
            worst = max(worst, removed)
            scatter(q, state, signs, column, step)
            if size == K or not removed > noise:
                break
            gather(q, state, column, new)
            met = 0.0
            for i in range(size):
                met += (seen[i] - new[i]) * step[i]
            if not met > 1.5 * assumed or stiffness[g] >= size:
                break
            stiffness[g] = min(stiffness[g] * met / assumed, size)
    return worst
