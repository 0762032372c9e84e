"""A quick approximate flow for the fused signal on a lattice, to start the exact solver from.

In a lattice, such as an image, head - tail takes only a few values. The edges of one offset then form a
vector, and Chambolle and Pock's accelerated primal-dual iteration runs in single precision, in the cache.
"""

import numpy as np

from riata.arrays import Array
from riata.compiled import vector_kernel

MAX_OFFSETS = 4
MIN_NODES = 1000
STEPS_PER_SWEEP = 8


class Lattice:
    """Edges laid out as one row of `n` slots for each offset, after `n` empty ones."""

    def __init__(self, n: int, offsets: Array, slots: Array) -> None:
        self.n, self.offsets, self.slots = n, offsets, slots

    @classmethod
    def of(cls, n: int, tails: Array, heads: Array) -> "Lattice | None":
        """The layout of these edges, if they are a lattice that is large enough to gain by it."""
        spans = heads - tails
        if min(n, len(spans)) < MIN_NODES or spans.min() < 1:
            return None
        used = np.bincount(spans) > 0
        if used.sum() > MAX_OFFSETS:
            return None
        return cls(n, np.flatnonzero(used), (np.cumsum(used) * n)[spans] + tails)

    def improve(self, y: Array, w: Array, c: Array, flow: Array) -> None:
        """Move `flow` towards the optimum for the centred signal `y`, within the costs `c`."""
        n, unit_w, unit_c = self.n, w.mean(), c.mean()
        costs, flows = np.zeros((2, (len(self.offsets) + 1) * n), np.float32)
        _load(self.slots, c, flow, unit_c, costs, flows)
        data, weights, fitted, ahead = np.zeros((4, n + self.offsets[-1]), np.float32)
        data[:n] = fitted[:n] = ahead[:n] = y * (unit_w / unit_c)
        weights[:n] = w / unit_w
        # Pieces widen, and need more steps, as the cost outgrows the signal's roughness.
        roughness = float(np.abs(np.diff(data[:n])).mean()) + 1e-6
        needed, affordable = min(280 / roughness, 330 / roughness**0.5), 2.5 * n**0.5
        for step in range(0, int(min(needed, affordable)), STEPS_PER_SWEEP):
            lengths = 1 / (1 + 0.45 * np.arange(step, step + STEPS_PER_SWEEP + 1))
            _sweep(self.offsets, data, weights, costs, flows, fitted, ahead, lengths)
        _unload(self.slots, c, flow, costs, flows)
        if needed > 3 * affordable:  # too rough to say where the cuts are, so leave no edge saturated
            flow *= 1 - 1e-9


@vector_kernel
def _load(slots: Array, c: Array, flow: Array, unit: float, costs: Array, flows: Array) -> None:
    for e, slot in enumerate(slots):
        costs[slot], flows[slot] = c[e] / unit, flow[e] / unit


@vector_kernel
def _unload(slots: Array, c: Array, flow: Array, costs: Array, flows: Array) -> None:
    """Read the flow as a share of the cost, so that a saturated edge stays exactly so."""
    for e, slot in enumerate(slots):
        flow[e] = c[e] * (flows[slot] / costs[slot]) if costs[slot] > 0 else 0.0


@vector_kernel
def _sweep(
    offsets: Array,
    y: Array,
    w: Array,
    costs: Array,
    flows: Array,
    fitted: Array,
    ahead: Array,
    lengths: Array,
) -> None:
    """Several steps in one pass over memory: each follows the one before at the distance of one block."""
    n, steps, at = len(y) - offsets[-1], len(lengths) - 1, np.uintp
    block = max(offsets[-1], 1024)
    pull = np.empty(block, np.float32)
    for front in range(0, n + steps * block, block):
        for step in range(steps):
            start = front - step * block
            size = min(block, n - start) if start >= 0 else 0
            primal, momentum = np.float32(lengths[step]), np.float32(lengths[step + 1] / lengths[step])
            dual = np.float32(1 / (4 * len(offsets) * lengths[step]))
            for i in range(size):
                pull[i] = w[at(start + i)] * (y[at(start + i)] - fitted[at(start + i)])
            for row, offset in enumerate(offsets):
                slot = (row + 1) * n + start
                for i in range(size):
                    cost = costs[at(slot + i)]
                    u = flows[at(slot + i)] + dual * (ahead[at(start + offset + i)] - ahead[at(start + i)])
                    u = u if u < cost else cost
                    flows[at(slot + i)] = u if u > -cost else -cost
                for i in range(size):
                    pull[i] += flows[at(slot + i)] - flows[at(slot - offset + i)]
            for i in range(size):
                move = primal * pull[i] / (np.float32(1) + primal * w[at(start + i)])
                fitted[at(start + i)] += move
                ahead[at(start + i)] = fitted[at(start + i)] + momentum * move
