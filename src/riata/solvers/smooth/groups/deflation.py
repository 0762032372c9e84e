"""Taking the columns' common factors out of block descent, which would creep along them.

With H = H0 + A A', the sweeps see only H0 + A diag(1 - keep) A', and a multiplier makes up the rest, as in
the augmented Lagrangian method. The *lag* is that multiplier less its true value, so the gradient that
the sweeps see is off by A lag. After each sweep the lag shrinks to keep * lag.
"""

from collections.abc import Callable

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import inlined, part
from riata._numerics.jit.vec8 import Eight, single, spread, sqrt, table, where
from riata.solvers.smooth.groups.cholesky import factorise, solve_back
from riata.solvers.smooth.groups.layout import FACTORS, IS_AWAKE, Metric, Penalty, Room
from riata.solvers.smooth.groups.steps import level

PASSES = 3
OPEN, REVIEW, CLOSE = range(3)  # the stages of a descent


def leading_directions(times: Callable[[Array], Array], weights: Array) -> Array:
    """Rows V with V H V' = I, near the leading eigenvectors of diag(weights) H. `times` multiplies rows by H.

    A = H V' is then a Nystrom approximation, so H - A A' is positive semidefinite. Spare rows are zero.
    """
    wanted, found = min(FACTORS, len(weights) // 4), np.zeros((FACTORS, len(weights)))
    scrambled = np.outer(np.sqrt(np.arange(wanted) + 0.7), np.arange(len(weights)) ** 2)
    factors = scrambled - np.rint(scrambled)  # as good as random
    for left in range(PASSES if wanted else 0, 0, -1):
        directions = factors * weights
        directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-30)
        products = times(directions).astype(float)
        values, vectors = np.linalg.eigh(products @ directions.T)
        turn = (vectors / np.sqrt(np.where(values > 1e-5 * abs(values).max(), values, np.inf))).T
        if left == 1:  # tell the factors apart
            turn = np.linalg.eigh(turn @ (products * weights) @ products.T @ turn.T)[1].T @ turn
        factors, found[:wanted] = turn @ products, turn @ directions
    return found


@part
def balance(
    penalty: Penalty, metric: Metric, room: Room, lams: Eight, K: int, stiffness: Array, stage: int
) -> None:
    """Set `keep`; to OPEN a descent, also the lag that best explains the residual.

    To CLOSE it, make the least change in the coefficients that takes up the remaining lag.
    """
    coef, lag, keep, give = table(room.coef), table(room.lag), table(room.keep), table(room.give)
    strength, stride = table(room.system), room.system.shape[1]  # I + A' diag(give) A
    for i in range(FACTORS * stride):
        strength[i] = 0.0
    closing = stage == CLOSE
    for g in range(len(stiffness)):
        if room.awake[IS_AWAKE, g]:
            _add_strength(penalty, metric, room, lams, K, g, stiffness[g], stage == OPEN)
    for f in range(FACTORS):
        left = 1 / max(strength[f * stride + f], 1)  # a factor is left about as stiff as one column
        keep[f] = 1 - left if stage == OPEN else where(2 * left < 1 - keep[f], 1 - left, keep[f])
        strength[f * stride + f] += 1
    if stage == REVIEW:
        return
    for i in range(K * FACTORS):
        strength[(FACTORS + i // FACTORS) * stride + i % FACTORS] = lag[i]
    size = len(room.keep)
    factorise(strength, stride, size, size + K)
    for k in range(K):
        solve_back(strength, stride, size, size + k)
        for f in range(FACTORS):
            solved = strength[(FACTORS + k) * stride + f]
            lag[k * FACTORS + f] = solved if closing else where(keep[f], solved, 0)
    for g in range(len(stiffness)):
        for j in range(
            penalty.starts[g], penalty.starts[g + 1] if closing and room.awake[IS_AWAKE, g] else 0
        ):
            for k in range(K):
                at, total = np.uintp(j * K + k), spread(np.float32(0))
                for f in range(FACTORS):
                    total += metric.factors[np.uintp(j), f] * lag[k * FACTORS + f]
                coef[at] = min(penalty.upper[at], max(penalty.lower[at], coef[at] - give[at] * total))


@inlined
def _add_strength(
    penalty: Penalty,
    metric: Metric,
    room: Room,
    lams: Eight,
    K: int,
    g: int,
    stiffness: float,
    opening: bool,
) -> None:
    """Set `give` on block g and add in its strength. Before a descent, take its residuals from the lag."""
    coef, pull, lag, give = table(room.coef), table(room.pull), table(room.lag), table(room.give)
    first, last, squares = penalty.starts[g], penalty.starts[g + 1], spread(0.0)
    for m in range(first * K, last * K):
        squares += coef[m] * coef[m]
    bend = where(squares, level(penalty.weights, g, lams) / sqrt(squares), 0)
    for column in range(first, last):
        j, most = np.uintp(column), spread(np.float32(0))
        for k in range(K):
            i = np.uintp(column * K + k)
            b, ridge = coef[i], bend + level(penalty.l2, i, lams)
            free = (b != 0) * (b > penalty.lower[i]) * (b < penalty.upper[i])
            give[i] = free / (stiffness * metric.own[i] + ridge)
            most = max(give[i], most)
            if opening:
                slope = level(penalty.l1, i, lams)
                shift = single(give[i] * (pull[i] - ridge * b - where(b > 0, slope, -slope)))
                for f in range(FACTORS):
                    lag[k * FACTORS + f] -= shift * metric.factors[j, f]
        for f in range(FACTORS):
            for other in range(f + 1):
                table(room.system[f])[other] += most * metric.factors[j, f] * metric.factors[j, other]
