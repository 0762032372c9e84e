"""The steps of `follow`: one lam after another, each by Newton steps with a system that may be out of date.

Vectors are arrays of one row, as `combine` and `dots` take them.
"""

import numpy as np

from riata._common.arrays import Array, signed, unsigned
from riata._numerics.anderson import HistoryLayout, accelerate
from riata._numerics.cholesky import append_column, back_solve, forward_solve
from riata._numerics.jit import leaf_kernel, part
from riata._numerics.products import combine, dots
from riata.losses.elementary import logistic_derivatives, poisson_derivatives
from riata.solvers.smooth.groups.follow_state import (
    BEST,
    COEF,
    CURVATURE,
    DIRECTION,
    ERROR,
    EVERY,
    FREE,
    GRADIENT,
    GRAM,
    IS_FREE,
    LENGTH,
    LOGISTIC,
    NEW,
    NON_ZERO,
    PACKED,
    POISSON,
    PULL,
    RATIO,
    RIGHT,
    SCALE,
    SLOPE,
    SQUARES,
    VIOLATION,
    FollowState,
    GroupRuns,
    ScaleSystem,
    SmoothPart,
)

DEPTH = 5  # differences that Anderson acceleration remembers
MAX_DEGREE = 3  # of the polynomial that predicts a solution
MAX_MAGNIFICATION = 25  # of the errors of the solutions, by that polynomial
MAX_STEPS = 25  # at one lam, with one system
SLOW = 0.6  # two steps that leave this share of the least residual so far call for a new system
MIN_VIOLATION = 0.1  # of the tolerance: a smaller one frees no length
DAMPING = 1e-11  # of its diagonal, which keeps the Schur complement definite


@leaf_kernel
def follow_lams(
    smooth: SmoothPart,
    runs: GroupRuns,
    system: ScaleSystem,
    state: FollowState,
    lams: Array,
    times: Array,
    tols: Array,
    coefs: Array,
    gradients: Array,
    row: int,
) -> int:
    """Solve from that row on, until a new system is due. Returns the row that the state then describes.

    `times` is the parameter along which solutions are extrapolated.
    """
    coef = state.by_column[COEF]
    every_column = state.lists[EVERY, : len(coef)]
    every_group = state.lists[EVERY, : len(runs.fixed)]
    quadratic = smooth.kind <= SQUARES
    first_row = row
    spent = system.cost
    n_free = signed(0)
    streak = signed(0)  # steps with the same free lengths
    step = slow = 0
    least = np.inf
    due = False  # whether a new system is
    modelled = False  # whether the gradient has followed the last move, as that of a quadratic can
    while row < len(lams):
        lam = lams[row]
        if not (modelled or due):
            _differentiate(smooth, state, system.columns)
        kkt = _linearise(runs, state, system.groups, lam)
        if due or kkt <= tols[row]:
            _differentiate(smooth, state, every_column)
            if _linearise(runs, state, every_group, lam) <= tols[row]:
                for j in range(len(coef)):
                    coefs[row, j] = coef[j]
                    gradients[row, j] = state.by_column[GRADIENT, j]
                row += 1
                spent += step
                due |= step * (row - first_row) > spent  # from here on, the mean cost of a lam would rise
                step = slow = streak = 0
                least = np.inf
                if row < len(lams):
                    modelled = _predict(runs.starts, times, coefs, gradients, row, state) and quadratic
                continue
            kkt = _linearise(runs, state, system.groups, lam)
            if due or kkt <= tols[row]:
                break
            streak = 0

        slow = 0 if kkt < SLOW * least else slow + 1
        if kkt < least or step == 0:
            # The first step of a new system is trusted, since a change of support may raise the residual.
            least = kkt if step or row > first_row else np.inf
            for j in range(len(coef)):
                state.by_column[BEST, j] = coef[j]
        due = slow == 2 or step == MAX_STEPS
        if due:
            for j in range(len(coef)):
                coef[j] = state.by_column[BEST, j]
            continue
        n_free, changed = _newton_step(runs, system, state, n_free, MIN_VIOLATION * tols[row])
        streak = 0 if changed else streak
        modelled = _move(runs, system, state, streak) and quadratic
        streak += 1
        step += 1
    return row


@part
def _differentiate(smooth: SmoothPart, state: FollowState, columns: Array) -> None:
    """Find the gradient on those columns, and each row's curvature."""
    packed = state.by_column[PACKED : PACKED + 1]
    slopes = state.by_row[SLOPE : SLOPE + 1]
    n = len(smooth.offset)
    if smooth.kind == GRAM:
        for i in range(n):
            slopes[0, i] = state.by_column[COEF, i]
    else:
        count = 0
        for j in range(packed.shape[1]):
            packed[0, unsigned(count)] = state.by_column[COEF, j]
            state.lists[NON_ZERO, unsigned(count)] = j
            count += state.by_column[COEF, j] != 0
        for i in range(n):
            slopes[0, i] = smooth.offset[i]
        combine(slopes, packed, smooth.z, state.lists[NON_ZERO, :count], signed(0), n)
    eta = slopes[0]
    curvatures = state.by_row[CURVATURE]
    if smooth.kind == SQUARES:
        for i in range(n):
            eta[i] *= smooth.first[i]
    elif smooth.kind == LOGISTIC:
        for i in range(n):
            eta[i], curvatures[i] = logistic_derivatives(eta[i], smooth.first[i], smooth.second[i])
    elif smooth.kind == POISSON:
        for i in range(n):
            eta[i], curvatures[i] = poisson_derivatives(eta[i], smooth.first[i], smooth.second[i])
    for c in range(len(columns)):
        packed[0, c] = smooth.constant[unsigned(columns[c])]
    dots(packed, slopes, smooth.z, columns, signed(0), n)
    for c in range(len(columns)):
        state.by_column[GRADIENT, unsigned(columns[c])] = packed[0, c]


@part
def _linearise(runs: GroupRuns, state: FollowState, groups: Array, lam: float) -> float:
    """Find those groups' directions, lengths, scales and errors. Returns the largest KKT residual."""
    b = state.by_column[COEF]
    gradient = state.by_column[GRADIENT]
    u = state.by_column[DIRECTION]
    kkt = 0.0
    for g in groups:
        first = unsigned(runs.starts[g])
        last = unsigned(runs.starts[g + 1])
        weight = runs.fixed[g] + lam * runs.rate[g]
        d = runs.curvature[g]
        squares = 0.0
        size = 0.0
        for j in range(first, last):
            size += abs(b[j])
            u[j] = d * b[j] - gradient[j]
            squares += u[j] * u[j]
        norm = np.sqrt(squares)
        inverse = 1 / norm if norm > 0 else 0.0
        length = 0.0
        pull = 0.0
        for j in range(first, last):
            u[j] = u[j] * inverse if weight else 1.0
            length += u[j] * b[j]
            pull -= u[j] * gradient[j]
            residual = gradient[j] + weight * u[j] if norm > weight else d * b[j]
            kkt = max(kkt, abs(residual) / runs.norms[j])
        kkt = kkt if norm < np.inf else np.inf
        length = max(length, 0.0) if weight else length
        scale = length / weight if last - first > 1 else 0.0
        for j in range(first, last):
            state.by_column[ERROR, j] = b[j] - length * u[j] + scale * (gradient[j] + pull * u[j])
        state.by_group[LENGTH, g] = length
        state.by_group[SCALE, g] = scale
        state.by_group[RATIO, g] = norm / weight if weight and not size else np.inf
        state.by_group[VIOLATION, g] = pull - weight
    return kkt


@part
def _newton_step(
    runs: GroupRuns, system: ScaleSystem, state: FollowState, n_free: int, slack: float
) -> tuple[int, bool]:
    """Find the NEW lengths, and -H step in the first of the `singles`.

    Returns how many lengths are free, and whether any was freed or fixed.
    """
    by_column = state.singles[:1]
    by_group = state.singles[1:2]
    right = state.singles[2:3]
    solved = state.singles[3:]
    groups = state.lists[EVERY, : len(system.groups)]
    columns = state.lists[EVERY, : len(system.columns)]
    n = len(system.factor)
    c = 0
    for k, g in enumerate(system.groups):
        by_group[0, k] = violation = state.by_group[VIOLATION, g]
        along = system.scales[k] * violation if state.by_group[LENGTH, g] or violation > 0 else 0.0
        for j in range(unsigned(runs.starts[g]), unsigned(runs.starts[g + 1])):
            state.by_column[ERROR, j] -= along * system.directions[unsigned(c)]
            by_column[0, unsigned(c)] = state.by_column[ERROR, j]
            c += 1
    for i in range(n):
        right[0, i] = 0.0
    combine(right, by_column, system.root, columns, signed(0), n)
    forward_solve(system.factor, n, n, right[0])
    dots(by_group, right, system.radial, groups, signed(0), n)
    for k in range(len(groups)):
        state.by_group[PULL, k] = by_group[0, k]

    n_free, changed = _new_lengths(runs, system, state, n_free, slack)

    for k, g in enumerate(system.groups):
        by_group[0, k] = state.by_group[LENGTH, g] - state.by_group[NEW, k]
    combine(right, by_group, system.radial, groups, signed(0), n)
    back_solve(system.factor, n, right[0], solved[0])
    for c in range(len(columns)):
        by_column[0, c] = 0.0
    dots(by_column, solved, system.root, columns, signed(0), n)
    return n_free, changed


@part
def _new_lengths(
    runs: GroupRuns, system: ScaleSystem, state: FollowState, n_free: int, slack: float
) -> tuple[int, bool]:
    """Set NEW to LENGTH + x, for the x that minimises x'schur x / 2 - PULL.x and leaves no length negative.

    It is the active set method of Lawson and Hanson. FREE lists the lengths in `free_factor`.
    """
    new = state.by_group[NEW]
    pull = state.by_group[PULL]
    is_free = state.by_group[IS_FREE]
    right = state.by_group[RIGHT]
    x = state.by_row[SLOPE]
    free = state.lists[FREE]
    count = len(system.groups)
    for k, g in enumerate(system.groups):
        new[k] = state.by_group[LENGTH, g]
        is_free[k] = new[k] > 0 or not runs.fixed[g] + runs.rate[g]
    changed = False
    for _ in range(3 * count + 1):
        # Keep the factor up to the first length that is no longer free, and append the rest.
        kept = 0
        while kept < n_free and is_free[free[kept]]:
            is_free[free[kept]] = -1
            kept += 1
        changed |= kept < n_free
        n_free = kept
        for k in range(count):
            if is_free[k] > 0:
                free[n_free] = k
                for i in range(n_free + 1):
                    right[i] = system.schur[k, unsigned(free[i])]
                floor = DAMPING * (right[n_free] + 1e-4 * runs.curvature[system.groups[k]])
                right[n_free] += floor
                append_column(system.free_factor, n_free, right, floor)
                n_free += 1
            is_free[k] = abs(is_free[k])
        changed |= kept < n_free

        for i in range(n_free):
            right[i] = pull[unsigned(free[i])]
        forward_solve(system.free_factor, n_free, n_free, right)
        back_solve(system.free_factor, n_free, right, x)
        share = 1.0
        blocking = -1
        for i in range(n_free):
            k = free[i]
            g = system.groups[k]
            if new[k] + share * x[i] < 0 and runs.fixed[g] + runs.rate[g]:
                share = -new[k] / x[i]
                blocking = k
        for i in range(n_free):
            k = free[i]
            moved = share * x[i]
            new[k] += moved
            for other in range(count):
                pull[other] -= moved * system.schur[k, other]
        if blocking >= 0:
            new[blocking] = 0.0
            is_free[blocking] = 0
            continue

        entering = -1
        worst = slack
        for k in range(count):
            if not is_free[k] and pull[k] > worst * runs.norms[runs.starts[system.groups[k]]]:
                entering = k
                worst = pull[k] / runs.norms[runs.starts[system.groups[k]]]
        if entering < 0:
            break
        is_free[entering] = 1
    return n_free, changed


@part
def _move(runs: GroupRuns, system: ScaleSystem, state: FollowState, streak: int) -> bool:
    """Take the step, and go on to the best combination of the last `streak` steps.

    Returns whether the gradient of a quadratic has followed: not if a group was put to zero by force.
    """
    m = len(system.columns)
    new = state.history  # the slot CURRENT: the point, the gradient and the step
    followed = True
    c = 0
    for k, g in enumerate(system.groups):
        lengthening = state.by_group[NEW, k] - state.by_group[LENGTH, g]
        for j in range(unsigned(runs.starts[g]), unsigned(runs.starts[g + 1])):
            fall = state.singles[0, unsigned(c)]
            step = lengthening * system.directions[unsigned(c)] + system.scales[k] * fall
            step -= state.by_column[ERROR, j]
            if not state.by_group[IS_FREE, k]:
                followed &= step == -state.by_column[COEF, j]
                step = -state.by_column[COEF, j]
            new[unsigned(c)] = state.by_column[COEF, j] + step
            new[unsigned(m + c)] = state.by_column[GRADIENT, j] - fall
            new[unsigned(2 * m + c)] = step * runs.norms[j]
            c += 1
    layout = HistoryLayout(DEPTH, 3 * m, 0, 3 * m, test=2 * m, residual=2 * m, size=m)
    accelerate(state.history, state.curvatures, layout, streak, m > 0)
    for c in range(m):
        state.by_column[COEF, unsigned(system.columns[c])] = new[c]
        state.by_column[GRADIENT, unsigned(system.columns[c])] = new[unsigned(m + c)]
    return followed


@part
def _predict(
    starts: Array, times: Array, coefs: Array, gradients: Array, row: int, state: FollowState
) -> bool:
    """By Lagrange's polynomial through the last solutions, as far back as they have the same zeros.

    Returns whether the gradient of a quadratic has followed.
    """
    out = state.by_column[COEF]
    gradient = state.by_column[GRADIENT]
    degree = min(MAX_DEGREE, row - 1)
    for g in range(len(starts) - 1):
        for back in range(degree, 0, -1):
            if (coefs[row - 1 - back, starts[g]] == 0) != (coefs[row - 1, starts[g]] == 0):
                degree = max(back - 1, 1)
    for points in range(degree + 1, 0, -1):
        magnification = 0.0
        for j in range(len(out)):
            out[j] = gradient[j] = 0.0
        for node in range(row - points, row):
            weight = 1.0
            for other in range(row - points, row):
                if other != node:
                    weight *= (times[row] - times[other]) / (times[node] - times[other])
            magnification += abs(weight)
            for j in range(len(out)):
                out[j] += weight * coefs[node, j]
                gradient[j] += weight * gradients[node, j]
        if magnification <= MAX_MAGNIFICATION:
            break
    followed = True
    for g in range(len(starts) - 1):  # no group passes through zero
        agreement = 0.0
        for j in range(unsigned(starts[g]), unsigned(starts[g + 1])):
            agreement += out[j] * coefs[row - 1, j]
        if not agreement > 0:
            for j in range(unsigned(starts[g]), unsigned(starts[g + 1])):
                followed &= out[j] == 0
                out[j] = 0.0
    return followed
