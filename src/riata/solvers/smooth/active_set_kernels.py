"""The loops of `ActiveSet`.

Position k holds coordinate order[k], and the first `count` positions hold the members. All that is known of
a coordinate stands in its position's column of `state`, so that every loop runs along rows.
"""

import numpy as np

from riata._common.arrays import Array, signed, unsigned
from riata._numerics.cholesky import (
    PANEL,
    bring_forward,
    drop,
    form_rows,
    move_back,
    solve_back,
    solve_forward,
)
from riata._numerics.jit import inlined, part, vector_kernel
from riata._numerics.penalty_table import FOLDED, L1, LOWER, NORM, RIDGE, UPPER, folded_slope

# The rows of `state` begin with those of the penalty's table.
INVERSE_NORM, COEF, GRADIENT, SHIFT = range(NORM, NORM + 4)
# The coefficient's interval, the penalty's curvature there, the objective's downhill slope, the violation.
LOW, HIGH, BEND, PULL, EXCESS = range(SHIFT + 1, SHIFT + 6)
PATIENCE, SWEEPS = 5, 20  # under SCAD and MCP: the rounds after which so many sweeps of descent follow
SETTLED = 1e-3  # of the tolerance: a member with a smaller violation is taken to have none


@vector_kernel
def solve_each(
    h: Array,
    factor: Array,
    order: Array,
    shift: Array,
    damping: float,
    books: Array,
    table: Array,
    gamma: float,
    flat: float,
    lams: Array,
    tols: Array,
    entry: float,
    chain: bool,
    backwards: bool,
    coefs: Array,
    slopes: Array,
) -> None:
    """Move each row of `coefs` to its minimiser. `slopes` holds the gradient of the quadratic there.

    If `chain`, all rows start at the same point, and each goes on from the last. A violator joins above
    entry * tol. `books` has the number of members, of coordinates that the factor covers, and of rounds lost
    to out-of-date shifts.
    """
    m, count, debt = coefs.shape[1], books[0], books[2]
    state, drift, joining = np.empty((EXCESS + 1, m)), np.zeros(m), np.empty(m, np.intp)
    scratch, counting = np.zeros((PANEL + 2, factor.shape[1]), factor.dtype), np.arange(m)
    for k in range(m):
        j = unsigned(order[k])
        for line in range(NORM):
            state[line, k] = table[line, j]
        state[INVERSE_NORM, k], state[SHIFT, k] = 1 / table[NORM, j], shift[k]
    if books[1] < m:
        form_rows(
            h, order, state[SHIFT], damping, factor, (signed(0), count), (books[1], m), scratch, counting
        )

    for row in range(len(lams)):
        i = len(lams) - 1 - row if backwards else row
        b, g, lam, tol = coefs[i], slopes[i], lams[i], tols[i]
        for j in range(m if chain and i > 0 else 0):
            b[j], g[j] = coefs[i - 1, j], g[j] + drift[j]
        for j in range(m if chain else 0):
            drift[j] -= g[j]
        if gamma < np.inf:
            _descend(h, table, gamma, flat, lam, entry * tol, signed(1), b, g)
        _take_in(order, b, g, state)

        last, stuck = np.inf, 0
        for turn in range(1000 + 4 * m):
            renew = gamma < np.inf and turn % PATIENCE == PATIENCE - 1
            if renew:  # near a saddle, a factor is a poor guide
                _give_back(order, state, b, g)
                _descend(h, table, gamma, flat, lam, entry * tol, signed(SWEEPS), b, g)
                _take_in(order, b, g, state)
            inner, outer = _classify(state, gamma, flat, lam)
            if turn == 0 and inner > entry * tol:
                outer = 0.0  # the members go first, which settles most of the others
            elif inner <= tol and outer <= entry * tol:
                break
            if turn > 0 and outer <= entry * tol:
                debt, stuck = debt + 1, stuck + 1 if inner > 0.99 * last else 0
                if stuck > (5 if gamma == np.inf else 200):
                    break
            last = inner

            if debt > count // 12 + 1:  # a new factor would have been cheaper
                count, debt = signed(0), 0
            for k in range(count - 1, -1, -1):
                bend = state[BEND, unsigned(k)]
                behind = bend - state[SHIFT, unsigned(k)]
                stale = behind > 0.45 * max(bend, 0.0) or (renew and behind < 0.5 * bend < 0)
                if stale or not _inside(state, k):
                    count = _leave(factor, order, state, count, k, scratch)
            number = _choose(state, max(entry * tol, 0.2 * inner), outer, count, joining)
            bring_forward(factor[:count], count, joining[:number])
            bring_forward(state, count, joining[:number])
            for n in range(number):
                order[count + n], order[joining[n]] = order[joining[n]], order[count + n]
            for k in range(count, count + number):
                state[SHIFT, k] = state[BEND, k] + damping * h[order[k], order[k]]
            new = (count, count + number)
            form_rows(h, order, state[SHIFT], damping, factor, new, (count, m), scratch, counting)
            count, moved = _step(factor, order, state, new[1], SETTLED * entry * tol, scratch, counting)
            if not moved:
                break

        _give_back(order, state, b, g)
        for j in range(m if chain else 0):
            drift[j] += g[j]
    for k in range(count):
        shift[k] = state[SHIFT, k]
    books[0], books[1], books[2] = count, m, debt


@inlined
def _take_in(order: Array, b: Array, g: Array, state: Array) -> None:
    for k in range(len(b)):
        state[COEF, k], state[GRADIENT, k] = b[unsigned(order[k])], g[unsigned(order[k])]


@inlined
def _give_back(order: Array, state: Array, b: Array, g: Array) -> None:
    for k in range(len(b)):
        b[unsigned(order[k])], g[unsigned(order[k])] = state[COEF, k], state[GRADIENT, k]


@part
def _descend(
    h: Array, table: Array, gamma: float, flat: float, lam: float, tol: float, fewest: int, b: Array, g: Array
) -> None:
    """Coordinate descent, with the penalty's slope at the current point, until the support stands."""
    for sweep in range(1, fewest + 20):
        settled = True
        for j in range(len(b)):
            threshold = table[L1, j] + lam * table[L1 + 1, j]
            threshold += folded_slope(abs(b[j]), table[FOLDED, j] + lam * table[FOLDED + 1, j], gamma, flat)
            if b[j] == 0 and abs(g[j]) <= threshold:
                continue
            curvature, target = h[j, j] + table[RIDGE, j] + lam * table[RIDGE + 1, j], h[j, j] * b[j] - g[j]
            new = np.copysign(max(abs(target) - threshold, 0.0), target) / curvature
            new = min(max(new, table[LOWER, j]), table[UPPER, j])
            change = new - b[j]
            if curvature > 0 and abs(change) * curvature > tol * table[NORM, j]:
                settled &= (new == 0) == (b[j] == 0)
                b[j] = new
                for k in range(len(b)):
                    g[k] += change * h[j, k]
        if settled and sweep >= fewest:
            return


@inlined
def _inside(state: Array, position: int) -> bool:
    k = unsigned(position)
    return (state[LOW, k] < state[COEF, k]) & (state[COEF, k] < state[HIGH, k])


@part
def _classify(state: Array, gamma: float, flat: float, lam: float) -> tuple[float, float]:
    """Fill in `state`, and return the worst violation inside an interval and the worst at an end of one."""
    inner = outer = signed(0)  # as bits: they are ordered like the floats, and their maximum vectorises
    for k in range(state.shape[1]):
        coef, threshold = state[COEF, k], state[L1, k] + lam * state[L1 + 1, k]
        level, bend = (
            state[FOLDED, k] + lam * state[FOLDED + 1, k],
            state[RIDGE, k] + lam * state[RIDGE + 1, k],
        )
        size, smooth = abs(coef), state[GRADIENT, k] + bend * coef
        sign = np.copysign(1.0, coef if coef != 0 else -smooth)
        near, far = 0.0 if (coef == 0) | (threshold + level > 0) else -np.inf, np.inf  # the ends, of sign * b
        if gamma < np.inf and level > 0:
            threshold += folded_slope(size, level, gamma, flat)
            growing = sign * smooth + threshold < 0
            if (size > gamma * level) | ((size == gamma * level) & growing):
                near = gamma * level
            elif (size > flat * level) | ((size == flat * level) & (growing | (size == 0))):
                near, far, bend = flat * level, gamma * level, bend - 1 / (gamma - flat)
            else:
                far = flat * level
        pull = -smooth - sign * threshold
        low = max(near if sign > 0 else -far, state[LOWER, k])
        high = min(far if sign > 0 else -near, state[UPPER, k])
        free = ((pull > 0) & (coef < high)) | ((pull < 0) & (coef > low))
        excess = abs(pull) * state[INVERSE_NORM, k] if free else 0.0
        bits, inside = np.float64(excess).view(np.int64), (low < coef) & (coef < high)
        inner, outer = max(inner, bits if inside else 0), max(outer, 0 if inside else bits)
        state[LOW, k], state[HIGH, k], state[BEND, k] = low, high, bend
        state[PULL, k], state[EXCESS, k] = pull, excess
    return np.int64(inner).view(np.float64), np.int64(outer).view(np.float64)


@part
def _choose(state: Array, cut: float, outer: float, count: int, joining: Array) -> int:
    """List the non-members inside their intervals, and the worst violators above `cut`; return how many."""
    cut = cut if outer > cut else np.inf
    for _ in range(30):
        number = inside = 0
        for k in range(count, state.shape[1]):
            if _inside(state, k) | (state[EXCESS, unsigned(k)] > cut):
                joining[number], number, inside = k, number + 1, inside + _inside(state, k)
        if number - inside <= 8 + (count + inside) // 4:
            break
        cut += 0.3 * (outer - cut)
    return number


@part
def _leave(factor: Array, order: Array, state: Array, count: int, gone: int, scratch: Array) -> int:
    solved = scratch[PANEL]
    drop(factor, count, state.shape[1], gone, solved, scratch)
    solved[count - 1] -= state[PULL, gone]
    move_back(order[gone:count])
    for line in range(len(state)):
        move_back(state[line, gone:count])
    return count - 1


@part
def _step(
    factor: Array, order: Array, state: Array, count: int, settled: float, scratch: Array, counting: Array
) -> tuple[int, bool]:
    """Move the members to their optimum, dropping those that reach an end on the way.

    Returns how many are left, and whether any moved.
    """
    m, solved, step, start = state.shape[1], scratch[PANEL], scratch[PANEL + 1], signed(0)
    b, g, pull, low, high = state[COEF], state[GRADIENT], state[PULL], state[LOW], state[HIGH]
    while start < count and state[EXCESS, start] <= settled:
        pull[start], start = 0.0, start + 1
    for k in range(m):
        solved[k] = pull[k] if k < count else 0.0
    solve_forward(factor, start, count, m, scratch[PANEL : PANEL + 1], scratch, counting)

    length, moved = 0.0, False
    while length < 1:
        solve_back(factor, count, count, scratch[PANEL : PANEL + 1], scratch[PANEL + 1 :], scratch, counting)
        length, blocker = 1.0, -1
        for k in range(count):
            space = (high[k] if step[k] > 0 else low[k]) - b[k]
            if abs(space) < length * abs(step[k]):
                length, blocker = abs(space / step[k]), k
        if length > 0:
            for k in range(count):  # (H + shift) step = pull
                move = length * step[k]
                b[k], moved = min(max(b[k] + move, low[k]), high[k]), moved | (move != 0)
                g[k], pull[k] = g[k] + length * pull[k] - state[SHIFT, k] * move, (1 - length) * pull[k]
            for k in range(m):
                g[k], solved[k] = g[k] - (length * solved[k] if k >= count else 0.0), (1 - length) * solved[k]
        for k in range(count - 1 if length < 1 else -1, -1, -1):
            end = high[k] if step[k] > 0 else low[k]
            if k == blocker or (b[k] == end and step[k] != 0):
                b[k] = end
                count = _leave(factor, order, state, count, k, scratch)
    return count, moved
