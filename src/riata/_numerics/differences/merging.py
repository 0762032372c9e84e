"""The whole path of a chain whose pieces only ever merge, in O(N log N) (Hoefling, 2010).

With equal edge costs, neighbours once fused stay fused. Until it merges, a piece with weighted sum S and
weight W has the level (S + lam (s_right - s_left)) / W, where s is the dual per unit of lam on each side.
"""

import heapq

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import kernel

FUSED = -1.0  # in place of the lam at which an edge is expected to fuse


def merge_lams(y: Array, w: Array, costs: Array, rise: float, fall: float) -> Array:
    """The lam at which each edge fuses, or infinity. `costs` are 1, or 0 between independent pieces."""
    steps = np.diff(y)
    lams = np.where((steps == 0) & (costs > 0), 0.0, np.inf)
    duals = np.concatenate([[0.0], np.where(steps > 0, rise, -fall) * costs, [0.0]])  # s before each point
    _merge(w * (y - y[0]), np.array(w), duals, np.sign(steps) * costs, lams)
    return lams


@kernel
def _merge(sums: Array, weights: Array, duals: Array, signs: Array, lams: Array) -> None:
    """Take the merges from a heap in order of lam. A piece's sum and weight are kept at its first point."""
    n = len(sums)
    other_end = np.arange(n)  # of a piece, from either of its ends
    expected = lams.copy()  # an event at any other lam is out of date
    events = [(0.0, edge) for edge in range(n - 1)]  # first the ties, and a look at every other edge
    while events:
        lam, edge = heapq.heappop(events)
        if lam == expected[edge]:
            first, last = other_end[edge], other_end[edge + 1]
            lams[edge] = lam
            expected[edge] = FUSED
            sums[first] += sums[edge + 1]
            weights[first] += weights[edge + 1]
            other_end[first], other_end[last] = last, first
            affected = (first - 1, last)
        elif lam == 0:
            affected = (edge, -1)
        else:
            continue
        for e in affected:
            if not 0 <= e < n - 1 or signs[e] == 0 or expected[e] == FUSED:
                continue
            left, right = other_end[e], e + 1
            gap = signs[e] * (sums[right] / weights[right] - sums[left] / weights[left])  # at lam = 0
            left_slope = (duals[right] - duals[left]) / weights[left]
            right_slope = (duals[other_end[right] + 1] - duals[right]) / weights[right]
            closing = signs[e] * (left_slope - right_slope)
            if closing > 0:
                meeting = max(gap / closing, lam)
            elif gap - lam * closing <= 0:  # rounding has already brought them together
                meeting = lam
            else:
                meeting = np.inf
            if meeting != expected[e]:
                expected[e] = meeting
                heapq.heappush(events, (meeting, e))
