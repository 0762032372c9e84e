"""Anderson acceleration of the sweeps, each lane by itself."""

import numpy as np

from riata._numerics.jit import part
from riata._numerics.jit.vec8 import Eight, Table, registers, spread, sqrt, swapped, table, where
from riata.solvers.smooth.groups.cholesky import factorise, solve_back
from riata.solvers.smooth.groups.layout import DEPTH, FACTORS, Room


@part
def record(room: Room, K: int, count: int, slot: int) -> Eight:
    """Remember the step of a sweep over `count` columns, and shrink the lag. Returns its squared length."""
    strides, lag, keep, past = table(room.strides), table(room.lag), table(room.keep), table(room.past_steps)
    room_for, lags = room.past_steps.shape[1], K * FACTORS
    for i in range(lags):
        kept = keep[i % FACTORS]
        past[slot * room_for + i], lag[i] = lag[i] * sqrt(1 - kept), lag[i] * kept
    for i in range(count * K):
        past[slot * room_for + lags + i] = strides[i]
    sums, overlaps = registers(DEPTH, past), table(room.overlaps)
    for i in range(lags + count * K):
        for other in range(DEPTH):
            sums[other] += past[slot * room_for + i] * past[other * room_for + i]
    for other in range(DEPTH):
        overlaps[slot * DEPTH + other] = overlaps[other * DEPTH + slot] = sums[other]
    return overlaps[slot * DEPTH + slot]


@part
def extrapolate(room: Room, woven: bool, K: int, count: int, sweep: int, held: Eight) -> None:
    """Move to the affine combination of the last `held` iterates whose step is the shortest."""
    coef, state, lag, net = table(room.coef), table(room.state), table(room.lag), table(room.net)
    slot, known, past, room_for = sweep % DEPTH, min(sweep + 1, DEPTH), table(room.past), room.past.shape[1]
    shares, crossed = registers(DEPTH, past), registers(DEPTH, past)
    _best_shares(room, slot, known, held, shares)
    for other in range(DEPTH):
        crossed[other] = swapped(shares[other]) if woven else shares[other]
    for i in range(len(room.state)):
        state[i] += _change(past, room_for, slot, known, crossed if i % 2 else shares, i, state[i])
    for i in range(len(room.lag)):
        lag[i] += _change(past, room_for, slot, known, shares, len(room.state) + i, lag[i])
    first = len(room.state) + len(room.lag)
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
def _best_shares(room: Room, slot: int, known: int, held: Eight, shares: Table) -> None:
    """Solve overlaps @ shares = 1 among the steps that are held, and scale the shares to add up to 1."""
    system, overlaps, used = table(room.system), table(room.overlaps), table(room.system[known])
    for row in range(known):
        used[row] = held > (slot - row) % DEPTH
        for other in range(row + 1):
            neutral = np.intp(row == other)
            system[row * DEPTH + other] = where(
                used[row] * used[other], overlaps[row * DEPTH + other], neutral
            )
    stride, total = room.system.shape[1], spread(np.float32(0))
    factorise(system, stride, known, known + 1)
    solve_back(system, stride, known, known)
    for row in range(known):
        total += used[row]
    for row in range(known):
        shares[row] = where(abs(used[row] / total) < 1e4, used[row] / total, 0)
