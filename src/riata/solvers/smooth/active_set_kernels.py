"""A primal active-set method for a quadratic with a separable penalty P:

    minimise  g'(b - b0) + (b - b0)'H(b - b0) / 2 + sum_j P_j(b_j; lam).

P_j is quadratic on each interval between its kinks and bounds. A coordinate is *active* while it lies
strictly inside an interval. On the active set A, the Newton step solves (H_AA + diag(P'')) d = -(g + P')_A.
It stops where a coordinate reaches the end of its interval, and that one leaves. Once A is optimal, the worst
violators enter. The method ends when every violation, dist(-g_j, subdifferential of P_j) / norm_j, is within
tolerance. See Osborne, Presnell and Turlach (2000), "A new approach to variable selection in least squares
problems".

The Cholesky factor of H_AA + diag(shift) follows each change, and is kept from one lam to the next. `shift`
is P'' at the time of entering, plus a little damping that lets dependent columns enter. Steps are solved from
the true gradient, so a shift that is out of date costs iterations but no accuracy. Under SCAD and MCP,
coordinate descent moves the support first.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, signed, unsigned
from riata._numerics.cholesky import (
    PANEL,
    PanelWorkspace,
    ShiftedMatrix,
    back_solve,
    delete,
    empty_factor,
    fill_rows,
    forward_solve,
    move_to_end,
)
from riata._numerics.jit import inlined, part, vector_kernel
from riata._numerics.penalty_table import (
    FOLDED,
    L1,
    LOWER,
    NORM,
    RIDGE,
    UPPER,
    TabulatedPenalty,
    coordinate_minimum,
    folded_slope,
    level_at,
)

# `records` has a column for each position, so that loops run along rows and a coordinate moves as a whole.
# Its first rows are those of the penalty table, up to NORM.
INVERSE_NORM = NORM
COEF = NORM + 1
GRADIENT = NORM + 2  # of the quadratic
SHIFT = NORM + 3
LOW = NORM + 4  # the ends of the coefficient's interval
HIGH = NORM + 5
CURVATURE = NORM + 6  # P'' on that interval
DOWNHILL = NORM + 7  # -(g + P')
VIOLATION = NORM + 8
RECORD_ROWS = NORM + 9

NEGLIGIBLE = 1e-3  # of the entry tolerance: a smaller violation is taken as zero, which shortens the solves
MIN_ENTERING = 8  # so many violators may enter at once, and a quarter of the active set more
ENTRY_SHARE = 0.2  # of the worst active violation: a smaller one outside may vanish with the next step
STALE_SHIFT = 0.45  # of P'': were a shift short by half, steps could overshoot twofold and never converge
UPDATES_PER_FACTOR = 12  # a new factor costs about as much as one iteration for this many active coordinates
PROGRESS = 0.99  # an iteration that leaves more than this share of the violation has stalled
MAX_STALLS = 5  # in a row: then rounding is the limit
MAX_FOLDED_STALLS = 200  # leaving a saddle point, the violation grows for a long while
DESCENT_PERIOD = 5  # under SCAD and MCP, coordinate descent runs once in so many iterations
DESCENT_SWEEPS = 20


class ActiveSetState(NamedTuple):
    """What lasts from one call to the next. Position k holds coordinate order[k], the active ones first."""

    factor: Array  # see _numerics/cholesky.py
    order: Array
    shift: Array  # by position
    n_active: Array  # each of these three has one entry. Set this one to 0 when H changes
    n_covered: Array  # the columns of the factor
    n_wasted: Array  # iterations lost to stale shifts since the factor was new


class ActiveSetOptions(NamedTuple):
    damping: float  # the share of H's diagonal that is added to it in the factor
    entry: float  # of the tolerance: the violation at which a coordinate enters
    chained: bool  # all rows hold the same start, and each is to go on from the solution before it
    backwards: bool  # take the rows from last to first


def empty_state(order: Array, capacity: int) -> ActiveSetState:
    """No coordinate is active. The first ones stand in that `order`."""
    order = np.concatenate([order, np.arange(len(order), capacity)])
    return ActiveSetState(
        empty_factor(capacity, capacity), order, np.zeros(capacity), *np.zeros((3, 1), np.intp)
    )


class _Vectors(NamedTuple):
    """Workspace, with an entry for each position."""

    forward: Array  # one row: the result of `forward_solve` on DOWNHILL
    step: Array
    spare: Array


@vector_kernel
def minimise_each(
    h: Array,
    penalty: TabulatedPenalty,
    state: ActiveSetState,
    options: ActiveSetOptions,
    lams: Array,
    tols: Array,
    coefs: Array,
    gradients: Array,
) -> None:
    """Move each row of `coefs` to the minimiser at its lam. `gradients`, of the quadratic, follow them."""
    m = coefs.shape[1]
    factor = state.factor
    order = state.order
    count = state.n_active[0]
    wasted = state.n_wasted[0]
    folded = penalty.gamma < np.inf
    records = np.empty((RECORD_ROWS, m))
    drift = np.zeros(m)  # H times the way that a chain has come
    vectors = _Vectors(np.zeros((1, m)), np.empty(m), np.empty(m))
    panel = PanelWorkspace(np.empty((PANEL, m)), np.empty(m, np.intp))
    entering = np.empty(m, np.intp)
    for k in range(m):
        for row in range(NORM):
            records[row, k] = penalty.table[row, order[k]]
        records[INVERSE_NORM, k] = 1 / penalty.table[NORM, order[k]]
        records[SHIFT, k] = state.shift[k]
        panel.row_numbers[k] = k
    shifted = ShiftedMatrix(h, order, records[SHIFT], options.damping)
    if state.n_covered[0] < m:
        fill_rows(factor, shifted, (signed(0), count), (state.n_covered[0], m), panel)

    for turn in range(len(lams)):
        i = len(lams) - 1 - turn if options.backwards else turn
        b = coefs[i]
        g = gradients[i]
        entry_tol = options.entry * tols[i]
        if options.chained:
            for j in range(m):
                b[j] = coefs[max(i - 1, 0), j]
                g[j] += drift[j]
                drift[j] -= g[j]
        if folded:
            _coordinate_descent(h, penalty, lams[i], entry_tol, signed(1), b, g)
        _gather(order, b, g, records)

        previous = np.inf
        stalls = 0
        for iteration in range(1000 + 4 * m):  # a guard against cycling
            descended = folded and iteration % DESCENT_PERIOD == DESCENT_PERIOD - 1
            if descended:  # near a saddle point, the factor is a poor guide
                _scatter(order, records, b, g)
                _coordinate_descent(h, penalty, lams[i], entry_tol, signed(DESCENT_SWEEPS), b, g)
                _gather(order, b, g, records)
            inner, outer = _classify(records, penalty.gamma, penalty.flat, lams[i])
            if iteration == 0 and inner > entry_tol:
                outer = 0.0  # the active coordinates go first, which settles most of the others
            elif inner <= tols[i] and outer <= entry_tol:
                break
            if iteration > 0 and outer <= entry_tol:  # with exact shifts, the last step would have sufficed
                wasted += 1
                stalls = stalls + 1 if inner > PROGRESS * previous else 0
                if stalls > (MAX_FOLDED_STALLS if folded else MAX_STALLS):
                    break
            previous = inner

            if wasted > count // UPDATES_PER_FACTOR + 1:  # start a new factor
                count = signed(0)
                wasted = 0
            for k in range(count - 1, -1, -1):
                if _is_stale(records, k, descended) or not _is_inside(records, k):
                    _deactivate(factor, order, records, count, k, vectors)
                    count -= 1
            grown = _activate(
                factor, order, records, count, max(entry_tol, ENTRY_SHARE * inner), outer, entering
            )
            for k in range(count, grown):
                records[SHIFT, k] = records[CURVATURE, k] + options.damping * h[order[k], order[k]]
            fill_rows(factor, shifted, (count, grown), (count, m), panel)
            count, moved = _newton_step(factor, order, records, grown, NEGLIGIBLE * entry_tol, vectors)
            if not moved:
                break

        _scatter(order, records, b, g)
        if options.chained:
            for j in range(m):
                drift[j] += g[j]
    for k in range(count):
        state.shift[k] = records[SHIFT, k]
    state.n_active[0] = count
    state.n_covered[0] = m
    state.n_wasted[0] = wasted


@inlined
def _gather(order: Array, b: Array, g: Array, records: Array) -> None:
    for k in range(len(b)):
        records[COEF, k] = b[unsigned(order[k])]
        records[GRADIENT, k] = g[unsigned(order[k])]


@inlined
def _scatter(order: Array, records: Array, b: Array, g: Array) -> None:
    for k in range(len(b)):
        b[unsigned(order[k])] = records[COEF, k]
        g[unsigned(order[k])] = records[GRADIENT, k]


@inlined
def _is_inside(records: Array, position: int) -> bool:
    k = unsigned(position)
    return (records[LOW, k] < records[COEF, k]) & (records[COEF, k] < records[HIGH, k])


@inlined
def _is_stale(records: Array, k: int, after_descent: bool) -> bool:
    """Whether the shift is far below P''; or, after descent, far above a negative P''."""
    curvature = records[CURVATURE, k]
    shortfall = curvature - records[SHIFT, k]
    return shortfall > STALE_SHIFT * max(curvature, 0.0) or (after_descent and shortfall < curvature / 2 < 0)


@part
def _coordinate_descent(
    h: Array, penalty: TabulatedPenalty, lam: float, tol: float, min_sweeps: int, b: Array, g: Array
) -> None:
    """Sweep, with SCAD or MCP linearised at the current point, until the support stands."""
    table = penalty.table
    for sweep in range(1, min_sweeps + DESCENT_SWEEPS):
        settled = True
        for j in range(len(b)):
            slope = folded_slope(abs(b[j]), level_at(table, FOLDED, j, lam), penalty.gamma, penalty.flat)
            threshold = level_at(table, L1, j, lam) + slope
            curvature = h[j, j] + level_at(table, RIDGE, j, lam)
            if (b[j] == 0 and abs(g[j]) <= threshold) or not curvature > 0:
                continue
            target = h[j, j] * b[j] - g[j]
            new = coordinate_minimum(target, curvature, threshold, table[LOWER, j], table[UPPER, j])
            change = new - b[j]
            if abs(change) * curvature > tol * table[NORM, j]:
                settled &= (new == 0) == (b[j] == 0)
                b[j] = new
                for k in range(len(b)):
                    g[k] += change * h[j, k]
        if settled and sweep >= min_sweeps:
            return


@part
def _classify(records: Array, gamma: float, flat: float, lam: float) -> tuple[float, float]:
    """Fill in the rows from LOW on. Returns the worst violation inside an interval, and at an end of one."""
    inner = outer = signed(0)  # as bits: they are ordered like the floats, and their maximum vectorises
    for k in range(records.shape[1]):
        coef = records[COEF, k]
        size = abs(coef)
        threshold = level_at(records, L1, k, lam)
        level = level_at(records, FOLDED, k, lam)
        curvature = level_at(records, RIDGE, k, lam)
        smooth = records[GRADIENT, k] + curvature * coef
        sign = np.copysign(1.0, coef if coef != 0 else -smooth)
        # sign * b lies between `near` and `far`.
        near = 0.0 if (coef == 0) | (threshold + level > 0) else -np.inf
        far = np.inf
        if gamma < np.inf and level > 0:
            threshold += folded_slope(size, level, gamma, flat)
            growing = sign * smooth + threshold < 0
            if (size > gamma * level) | ((size == gamma * level) & growing):  # the constant piece
                near = gamma * level
            elif (size > flat * level) | (
                (size == flat * level) & (growing | (size == 0))
            ):  # the concave one
                near = flat * level
                far = gamma * level
                curvature -= 1 / (gamma - flat)
            else:  # the linear one
                far = flat * level
        downhill = -smooth - sign * threshold
        low = max(near if sign > 0 else -far, records[LOWER, k])
        high = min(far if sign > 0 else -near, records[UPPER, k])
        can_move = ((downhill > 0) & (coef < high)) | ((downhill < 0) & (coef > low))
        violation = abs(downhill) * records[INVERSE_NORM, k] if can_move else 0.0
        bits = np.float64(violation).view(np.int64)
        inside = (low < coef) & (coef < high)
        inner = max(inner, bits if inside else 0)
        outer = max(outer, 0 if inside else bits)
        records[LOW, k] = low
        records[HIGH, k] = high
        records[CURVATURE, k] = curvature
        records[DOWNHILL, k] = downhill
        records[VIOLATION, k] = violation
    return np.int64(inner).view(np.float64), np.int64(outer).view(np.float64)


@part
def _activate(
    factor: Array, order: Array, records: Array, count: int, cut: float, worst: float, entering: Array
) -> int:
    """Put behind the active coordinates those inside their intervals, and the worst violators above `cut`.

    Returns the new count. The factor still lacks their rows.
    """
    cut = cut if worst > cut else np.inf
    for _ in range(30):  # raise the cut towards the worst until few enough are left
        number = inside = 0
        for k in range(count, records.shape[1]):
            if _is_inside(records, k) | (records[VIOLATION, unsigned(k)] > cut):
                entering[number] = k
                number += 1
                inside += _is_inside(records, k)
        if number - inside <= MIN_ENTERING + (count + inside) // 4:
            break
        cut += 0.3 * (worst - cut)
    for n in range(number):
        order[count + n], order[entering[n]] = order[entering[n]], order[count + n]
    _swap_columns(factor, count, count, entering, number)
    _swap_columns(records, len(records), count, entering, number)
    return count + number


@part
def _swap_columns(matrix: Array, n_rows: int, first: int, others: Array, number: int) -> None:
    """Swap column first + n with column others[n], for each n < number in turn."""
    for row in range(n_rows):
        for n in range(number):
            here = unsigned(first + n)
            there = unsigned(others[n])
            matrix[row, here], matrix[row, there] = matrix[row, there], matrix[row, here]


@part
def _deactivate(factor: Array, order: Array, records: Array, count: int, k: int, vectors: _Vectors) -> None:
    """Move the coordinate at position k just behind the other active ones."""
    delete(factor, count, records.shape[1], k, vectors.forward, vectors.spare)
    vectors.forward[0, count - 1] -= records[DOWNHILL, k]  # the right-hand side is zero off the active set
    move_to_end(order[k:count])
    for row in range(len(records)):
        move_to_end(records[row, k:count])


@part
def _newton_step(
    factor: Array, order: Array, records: Array, count: int, negligible: float, vectors: _Vectors
) -> tuple[int, bool]:
    """Move the active coordinates to their optimum, deactivating those that reach an end on the way.

    Returns how many are left, and whether any moved.
    """
    m = records.shape[1]
    b = records[COEF]
    g = records[GRADIENT]
    downhill = records[DOWNHILL]
    low = records[LOW]
    high = records[HIGH]
    forward = vectors.forward[0]
    step = vectors.step
    for k in range(count):
        if not records[VIOLATION, k] <= negligible:
            break
        downhill[k] = 0.0
    for k in range(m):
        forward[k] = downhill[k] if k < count else 0.0
    forward_solve(factor, count, m, forward)

    length = 0.0
    moved = False
    while length < 1:
        back_solve(factor, count, forward, step)
        length = 1.0
        blocker = -1
        for k in range(count):  # the ratio test
            distance = (high[k] if step[k] > 0 else low[k]) - b[k]
            if abs(distance) < length * abs(step[k]):
                length = abs(distance / step[k])
                blocker = k
        if length > 0:
            for k in range(count):  # here H step = downhill - shift * step
                move = length * step[k]
                moved |= move != 0
                b[k] = min(max(b[k] + move, low[k]), high[k])
                g[k] += length * downhill[k] - records[SHIFT, k] * move
                downhill[k] *= 1 - length
            for k in range(m):  # and off the active set, H step = -forward
                g[k] -= length * forward[k] if k >= count else 0.0
                forward[k] *= 1 - length
        if length < 1:
            for k in range(count - 1, -1, -1):
                end = high[k] if step[k] > 0 else low[k]
                if k == blocker or (b[k] == end and step[k] != 0):
                    b[k] = end
                    _deactivate(factor, order, records, count, k, vectors)
                    count -= 1
    return count, moved
