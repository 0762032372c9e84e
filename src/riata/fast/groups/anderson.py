"""Anderson acceleration of the sweeps, each lane by itself."""

import numpy as np

from riata.compiled import part
from riata.compiled.eights import Eight, Table, registers, spread, sqrt, table, where
from riata.fast.groups.layout import DEPTH, FACTORS, PAIRS, Room


@part
def record(room: Room, K: int, count: int, slot: int, products: Table) -> Eight:
    """Remember the step of a sweep over `count` columns, and shrink the lag. Returns its squared length."""
    strides, lag, keep, past = table(room.strides), table(room.lag), table(room.keep), table(room.past_steps)
    room_for, lags = room.past_steps.shape[1], K * FACTORS
    for i in range(lags):
        kept = keep[i % FACTORS]
        past[slot * room_for + i], lag[i] = lag[i] * sqrt(1 - kept), lag[i] * kept
    for i in range(count * K):
        past[slot * room_for + lags + i] = strides[i]
    sums = registers(DEPTH, past)
    for i in range(lags + count * K):
        for other in range(DEPTH):
            sums[other] += past[slot * room_for + i] * past[other * room_for + i]
    for other in range(DEPTH):
        products[slot * DEPTH + other] = products[other * DEPTH + slot] = sums[other]
    return products[slot * DEPTH + slot]


@part
def extrapolate(room: Room, K: int, count: int, sweep: int, held: Eight, products: Table) -> None:
    """Move to the affine combination of the last `held` iterates whose step is the shortest."""
    coef, state, lag, net = table(room.coef), table(room.state), table(room.lag), table(room.net)
    slot, known, past, room_for = sweep % DEPTH, min(sweep + 1, DEPTH), table(room.past), room.past.shape[1]
    shares = registers(DEPTH, past)
    _best_shares(products, slot, known, held, shares)
    first = 0
    for values, length in ((state, len(room.state)), (lag, len(room.lag))):
        for i in range(length):
            values[i] += _change(past, room_for, slot, known, shares, first + i, values[i])
        first += length
    for c in range(count):
        for k in range(K):
            change = _change(past, room_for, slot, known, shares, first + c * K + k, net[c * K + k])
            net[c * K + k] += change
            coef[np.intp(room.columns[c]) * K + k] += change


@part
def _change(past: Table, room_for: int, slot: int, known: int, shares: Table, i: int, now: Eight) -> Eight:
    """Remember one value, and say how the combination differs from it."""
    past[slot * room_for + i], change = now, spread(np.float32(0))
    for other in range(DEPTH):
        if other < known:
            change += shares[other] * (past[other * room_for + i] - now)
    return change


@part
def _best_shares(products: Table, slot: int, known: int, held: Eight, shares: Table) -> None:
    """Solve products @ shares = 1 by elimination, and scale them to add up to 1."""
    system, right, used = registers(PAIRS, products), registers(DEPTH, products), registers(DEPTH, products)
    for row in range(known):
        right[row] = used[row] = held > (slot - row) % DEPTH
    for row in range(known):
        for other in range(known):
            system[row * DEPTH + other] = where(used[row] * used[other], products[row * DEPTH + other], 0)
        system[row * DEPTH + row] = where(used[row], products[row * DEPTH + row] * (1 + 1e-5), 1)
    for pivot in range(known):
        for row in range(known):
            multiple = system[row * DEPTH + pivot] / system[pivot * DEPTH + pivot] * np.intp(row != pivot)
            right[row] -= multiple * right[pivot]
            for other in range(pivot, known):
                system[row * DEPTH + other] -= multiple * system[pivot * DEPTH + other]
    total = spread(0.0)
    for row in range(known):
        right[row] /= system[row * DEPTH + row]
        total += right[row]
    for row in range(known):
        shares[row] = where(abs(right[row] / total) < 1e4, right[row] / total, 0)
