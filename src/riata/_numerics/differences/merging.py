"""The whole path of a chain whose pieces only ever merge, in O(N log N).

With equal edge costs, neighbours once fused stay fused. Until it merges, a piece with weighted sum S and
weight W has the level (S + lam (s_right - s_left)) / W, where s is the dual per unit of lam on each side.
"""

import heapq

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import kernel


def edge_duals(y: Array, costs: Array, rise: float, fall: float) -> Array:
    """s on each edge, for as long as it is not fused; with a zero for each end of the chain."""
    return np.concatenate([[0.0], np.where(np.diff(y) > 0, rise, -fall) * costs, [0.0]])


def merge_lams(y: Array, w: Array, costs: Array, rise: float, fall: float) -> Array:
    """The lam at which each edge fuses, or infinity. `costs` are 1, or 0 between independent pieces."""
    lams = np.where((np.diff(y) == 0) & (costs > 0), 0.0, np.inf)
    _merge(w * (y - y[0]), np.array(w), edge_duals(y, costs, rise, fall), np.sign(np.diff(y)) * costs, lams)
    return lams


@kernel
def _merge(sums: Array, masses: Array, duals: Array, sides: Array, lams: Array) -> None:
    """A piece is known by its first point; `far` leads from either of its ends to the other."""
    n = len(sums)
    far, due = np.arange(n), lams.copy()
    events = [(0.0, edge) for edge in range(n - 1)]  # first the ties, and a look at every other edge
    while events:
        lam, edge = heapq.heappop(events)
        left, right = far[edge], far[edge + 1]
        if lam == due[edge]:
            lams[edge], due[edge] = lam, -1.0
            sums[left] += sums[edge + 1]
            masses[left] += masses[edge + 1]
            far[left], far[right] = right, left
            neighbours = (left - 1, right)
        else:
            neighbours = (edge if lam == 0 else -1, -1)
        for e in neighbours:
            if 0 <= e < n - 1 and sides[e] != 0 and due[e] >= 0:
                a, b = far[e], e + 1
                gap = sides[e] * (sums[b] / masses[b] - sums[a] / masses[a])
                speed = (duals[b] - duals[a]) / masses[a] - (duals[far[b] + 1] - duals[b]) / masses[b]
                speed *= sides[e]
                meeting = max(gap / speed, lam) if speed > 0 else lam if gap - lam * speed <= 0 else np.inf
                if meeting != due[e]:
                    due[e] = meeting
                    heapq.heappush(events, (meeting, e))
