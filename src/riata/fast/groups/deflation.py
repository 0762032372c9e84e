"""Taking the columns' common factors out of block descent, which would creep along them.

With H = H0 + A A', the sweeps see only H0 + A diag(1 - keep) A', and a multiplier makes up the rest, as in
the augmented Lagrangian method. The *lag* is that multiplier less its true value, so the gradient that
the sweeps see is off by A lag. After each sweep the lag shrinks to keep * lag.
"""

from collections.abc import Callable

import numpy as np

from riata.arrays import Array
from riata.compiled import vector_kernel
from riata.fast.groups.layout import COEF, FACTORS, GIVE, METRIC, PULL, Penalty

PASSES = 3


def leading_directions(times: Callable[[Array], Array], weights: Array) -> Array:
    """Rows V with V H V' = I, near the leading eigenvectors of diag(weights) H. `times` multiplies rows by H.

    A = H V' is then a Nystrom approximation, so H - A A' is positive semidefinite. Spare rows are zero.
    """
    wanted, found = min(FACTORS, len(weights) // 4), np.zeros((FACTORS, len(weights)))
    factors = np.random.default_rng(0).random((wanted, len(weights))) - 0.5
    for _ in range(PASSES if wanted else 0):
        directions = factors * weights
        directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-30)
        products = times(directions)
        values, vectors = np.linalg.eigh(products @ directions.T)
        turn = (vectors / np.sqrt(np.where(values > 1e-5 * abs(values).max(), values, np.inf))).T
        turn = np.linalg.eigh(turn @ (products * weights) @ products.T @ turn.T)[1].T @ turn
        factors, found[:wanted] = turn @ products, turn @ directions
    return found


@vector_kernel
def begin(
    penalty: Penalty,
    factors: Array,
    own: Array,
    stiffness: Array,
    table: Array,
    lag: Array,
    keep: Array,
    nearness: Array,
) -> Array:
    """Set up a descent from the table's COEF and PULL. `own` is the diagonal of H - A A'.

    Sets GIVE, METRIC, `keep`, the `lag` that best explains the residual, and each block's `nearness` to
    leaving zero: ||S(pull, l1)|| over its threshold. Returns the inverse of I + A' diag(give) A.
    """
    K, starts = len(lag), penalty.starts
    strength, explained = np.zeros((FACTORS, FACTORS)), np.zeros((K, FACTORS))
    for g in range(len(stiffness)):
        squares = 0.0
        for member in range(np.uintp(starts[g]), np.uintp(starts[g + 1])):
            squares += table[COEF, member] ** 2
            table[GIVE, member] = 0.0
        nearness[g] = np.inf if squares or not penalty.weights[g] else 0.0
        stiffness[g], bend = max(0.95 * stiffness[g], 1.0), penalty.weights[g] / np.sqrt(squares)
        for j in range(starts[g] // K, starts[g + 1] // K if squares else 0):
            most = 0.0
            for k in range(K):
                i = np.uintp(j * K + k)
                b, ridge = table[COEF, i], bend + penalty.l2[i]
                if b and penalty.lower[i] < b < penalty.upper[i]:
                    give = table[GIVE, i] = 1 / (stiffness[g] * own[i] + ridge)
                    most, shift = (
                        max(most, give),
                        give * (table[PULL, i] - ridge * b - np.copysign(penalty.l1[i], b)),
                    )
                    for f in range(FACTORS):
                        explained[k, f] += shift * factors[j, f]
            for f in range(FACTORS):
                for other in range(FACTORS):
                    strength[f, other] += most * factors[j, f] * factors[j, other]
    for f in range(FACTORS):
        keep[f] = 1 - 1 / max(strength[f, f], 1.0)  # a factor is left about as stiff as one column
        strength[f, f] += 1
    _invert(strength)
    for k in range(K):
        for f in range(FACTORS):
            lag[k, f] = 0.0
            for other in range(FACTORS if keep[f] else 0):
                lag[k, f] -= strength[f, other] * explained[k, other]

    for g in range(len(stiffness)):
        squares = 0.0
        for j in range(starts[g] // K, starts[g + 1] // K):
            left = 0.0
            for f in range(FACTORS):
                left += (1 - keep[f]) * factors[j, f] ** 2
            for k in range(K):
                i = np.uintp(j * K + k)
                table[METRIC, i], seen = own[i] + left, table[PULL, i]
                if nearness[g] == 0:
                    for f in range(FACTORS):
                        seen += factors[j, f] * lag[k, f]
                    squares += max(abs(seen) - penalty.l1[i], 0.0) ** 2
        nearness[g] = nearness[g] or np.sqrt(squares) / penalty.weights[g]
    return strength


@vector_kernel
def finish(penalty: Penalty, factors: Array, table: Array, closing: Array, out: Array) -> None:
    """Set `out` to COEF less diag(give) A `closing`: the least change that takes up the remaining lag."""
    K = len(closing)
    for j in range(len(factors)):
        for k in range(K):
            i = np.uintp(j * K + k)
            b = table[COEF, i]
            if b and penalty.lower[i] < b < penalty.upper[i]:
                for f in range(FACTORS):
                    b -= table[GIVE, i] * factors[j, f] * closing[k, f]
            out[i] = min(max(b, penalty.lower[i]), penalty.upper[i])


@vector_kernel
def _invert(matrix: Array) -> None:
    """Gauss-Jordan in place, for a positive definite matrix."""
    for pivot in range(FACTORS):
        reciprocal, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1.0
        for column in range(FACTORS):
            matrix[pivot, column] *= reciprocal
        for row in range(FACTORS):
            if row != pivot:
                multiple, matrix[row, pivot] = matrix[row, pivot], 0.0
                for column in range(FACTORS):
                    matrix[row, column] -= multiple * matrix[pivot, column]
