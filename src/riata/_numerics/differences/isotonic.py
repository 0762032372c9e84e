"""Isotonic regression by pooling adjacent violators (Ayer, Brunk, Ewing, Reid and Silverman, 1955).

    minimise  1/2 sum_i w_i (y_i - t_i)^2    subject to    sign * diff(t) >= 0

Keep a stack of blocks whose means increase, and pool each new block with the top one while it is no higher.
Pooling violators in any order gives the same answer, so each batch of points is first pooled without
branches.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, signed, unsigned
from riata._numerics.differences.segments import BATCH, write_segment
from riata._numerics.jit import kernel, leaf_kernel

MAX_SURVIVING = 0.8  # a pass over a batch that leaves a larger share of its blocks is not worth repeating


class PooledBlocks(NamedTuple):
    sums: Array  # of sign * w * (y - anchor), where the anchor is the first y of the run
    weights: Array
    stops: Array  # one past each block's last point


def fit_isotonic(y: Array, w: Array, stops: Array, sign: float, fitted: Array) -> None:
    """Fit each independent run, of which `stops` are the ends. `w` may be one weight for all points."""
    n = len(y)
    _pool(y, w, stops, sign, fitted, PooledBlocks(np.empty(n), np.empty(n), np.empty(n, np.intp)))


@kernel
def _pool(y: Array, w: Array, run_stops: Array, sign: float, fitted: Array, blocks: PooledBlocks) -> None:
    sums, weights, stops = blocks
    start = 0
    for run_stop in run_stops:
        anchor = y[start]
        top = 0
        for first in range(start, run_stop, BATCH):
            count = min(BATCH, run_stop - first)
            batch = PooledBlocks(sums[top:], weights[top:], stops[top:])
            total, weight = _load(y, w, first, count, sign, anchor, batch)

            # A batch that lies below the mean that it would share with the top block is pooled whole.
            shared = (sums[top - 1] + total) / (weights[top - 1] + weight) if top else -np.inf
            if _count_above(batch, count, shared) == 0:
                sums[top], weights[top], stops[top] = total, weight, first + count
                count = 1
            before = 2 * count
            while 1 < count < MAX_SURVIVING * before:
                before = count
                count = _pool_descents(batch, count)

            for k in range(unsigned(top), unsigned(top + count)):
                total, weight = sums[k], weights[k]
                while top and sums[unsigned(top - 1)] * weight >= total * weights[unsigned(top - 1)]:
                    top -= 1
                    total += sums[unsigned(top)]
                    weight += weights[unsigned(top)]
                sums[unsigned(top)], weights[unsigned(top)], stops[unsigned(top)] = total, weight, stops[k]
                top += 1

        for block in range(top):
            alone = stops[block] - start == 1
            level = y[start] if alone else anchor + sign * sums[block] / weights[block]
            write_segment(fitted, start, stops[block], level, sign if block else 0.0, 0.0)
            start = stops[block]


@leaf_kernel
def _load(
    y: Array, w: Array, first: int, count: int, sign: float, anchor: float, batch: PooledBlocks
) -> tuple[float, float]:
    """Make a block of each of `count` points from `first` on. Returns their total sum and weight."""
    sums, weights, stops = batch
    weighted = len(w) > 1
    for k in range(count):
        weights[k] = w[unsigned(first + k)] if weighted else w[0]
        stops[k] = first + k + 1
    total = weight = 0.0
    for k in range(count):
        sums[k] = weights[k] * sign * (y[unsigned(first + k)] - anchor)
        total += sums[k]
        weight += weights[k]
    return total, weight


@leaf_kernel
def _count_above(batch: PooledBlocks, count: int, level: float) -> int:
    above = 0
    for k in range(count):
        above += batch.sums[k] > level * batch.weights[k]
    return above


@kernel
def _pool_descents(batch: PooledBlocks, count: int) -> int:
    """Pool each run of blocks whose means fall, in place and without branches. Returns the new count."""
    sums, weights, stops = batch
    total = last_sum = sums[0]
    weight = last_weight = weights[0]
    out = unsigned(0)
    for k in range(unsigned(1), unsigned(count)):
        own_sum, own_weight = sums[k], weights[k]
        falls = own_sum * last_weight <= last_sum * own_weight
        sums[out], weights[out], stops[out] = total, weight, stops[k - unsigned(1)]
        out += unsigned(not falls)
        total = total * falls + own_sum
        weight = weight * falls + own_weight
        last_sum, last_weight = own_sum, own_weight
    sums[out], weights[out], stops[out] = total, weight, stops[count - 1]
    return int(signed(out)) + 1
