"""A quick approximate flow for the fused signal on a lattice, to start the exact solver from.

In a lattice, such as an image, head - tail takes only a few values. The edges of one offset then form a
vector, and the accelerated primal-dual iteration of Chambolle and Pock (2011) runs in float32, in the cache:

    u <- clip(u + sigma D t_bar, -c, c),    t <- t + tau (w (y - t) - D'u) / (1 + tau w),
    t_bar = t + (tau_next / tau) (t - t_before),    sigma tau |D|^2 <= 1.

A step spreads information by one node only, so a grid starts from the flow of a grid of half the resolution.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, unsigned
from riata._numerics.jit import kernel, leaf_kernel
from riata._numerics.jit.vec8 import aligned
from riata._numerics.threads import ALIGNED, in_pieces

MAX_OFFSETS = 4  # an image with its diagonals; each count of offsets is compiled apart
MIN_NODES = 1000  # on fewer, the exact solver is as quick by itself
STEPS_PER_SWEEP = 16  # taken in one pass over memory
MIN_BLOCK = 512  # nodes that take one step before the next step follows
DECAY = 0.8  # tau is 1 / (1 + DECAY k) at step k
EFFORT = 34  # steps, times the share of the edges that are saturated: wider pieces need more
MIN_WEIGHT = 0.1  # for a warm start's levels, which a weight near zero would throw far off
LINE = 16  # float32 values in a cache line


@dataclass(frozen=True, eq=False)
class Lattice:
    """Edge e joins its tail to the node `offsets[rows[e]]` further on."""

    n: int
    offsets: tuple[int, ...]
    rows: Array
    tails: Array

    @classmethod
    def of(cls, n: int, tails: Array, heads: Array) -> "Lattice | None":
        """The layout of these edges, if they are a lattice that is large enough to gain by it."""
        if min(n, len(tails)) < MIN_NODES:
            return None
        offsets = np.zeros(MAX_OFFSETS, np.intp)
        rows = np.empty(len(tails), np.uint8)
        count = _classify(tails, heads, offsets, rows)
        return cls(n, tuple(offsets[:count].tolist()), rows, tails) if count else None

    def flow(self, y: Array, w: Array, c: Array, start: Array | None) -> Array:
        """A flow near the optimum for the centred signal `y`, within the costs `c`, from any `start`."""
        solver = PrimalDualSolver(self.n, self.offsets)
        grid = solver.grid
        unit_w, unit_c = w.mean(), c.mean()
        np.multiply(y, unit_w / unit_c, out=grid.y)
        np.divide(w, unit_w, out=grid.w)
        _scatter(self.rows, self.tails, c, 1 / unit_c, grid.costs)
        diameter = int(self.n**0.5)
        if start is None:
            solver.solve(max_steps=diameter)
        else:
            _scatter(self.rows, self.tails, start, 1 / unit_c, grid.flows)
            solver.resume(max_steps=diameter // 4)
        flow = np.empty(len(c))
        _gather_flow(self.rows, self.tails, c, grid.costs, grid.flows, flow)
        return flow


class LatticeArrays(NamedTuple):
    """Values by node, in units in which the weights average 1. Edges have a row for each offset."""

    y: Array
    w: Array
    costs: Array
    fitted: Array  # t
    extrapolated: Array  # t_bar
    flows: Array  # u


class PrimalDualSolver:
    """`grid` holds the problem and the iterate. `padded` is the same memory with its margins of zeros."""

    def __init__(self, n: int, offsets: tuple[int, ...]) -> None:
        self.n = n
        self.offsets = offsets
        self.margin = -(-max(offsets) // LINE) * LINE
        lines = ((n + 2 * self.margin) // LINE + 1) | 9  # so that rows fall in different sets of the cache
        store = aligned(4 + 2 * len(offsets), lines * LINE)
        store[:] = 0

        def named(rows: Array) -> LatticeArrays:
            y, w, fitted, extrapolated = rows[:4]
            costs, flows = np.split(rows[4:], 2)
            return LatticeArrays(y, w, costs, fitted, extrapolated, flows)

        self.padded = named(store)
        self.grid = named(store[:, self.margin : self.margin + n])

    def solve(self, max_steps: int) -> None:
        self.grid.fitted[:] = self.grid.y
        shape = self._shape()
        if shape and self.n >= 4 * MIN_NODES:
            self._start_from_coarse(shape, max_steps)
        self._iterate(max_steps)

    def resume(self, max_steps: int) -> None:
        """Go on from the flows, and the fit that they leave."""
        grid = self.grid
        inflow = sum(u - np.roll(u, offset) for u, offset in zip(grid.flows, self.offsets, strict=True))
        grid.fitted[:] = grid.y + inflow / np.maximum(grid.w, MIN_WEIGHT)
        self._iterate(max_steps)

    def _iterate(self, max_steps: int) -> None:
        self.grid.extrapolated[:] = self.grid.fitted
        costs, flows = self.padded.costs, self.padded.flows
        edges = np.count_nonzero(costs > 0)
        for step in range(0, max_steps, STEPS_PER_SWEEP):
            self._sweep(1 / (1 + DECAY * np.arange(step, step + STEPS_PER_SWEEP + 1)))
            saturated = _count_loaded(costs, flows, 1.0)
            if (step + STEPS_PER_SWEEP) * saturated >= EFFORT * edges:
                break
            if not (saturated or _count_loaded(costs, flows, 0.5)):  # then any routing is easy
                break

    def _sweep(self, taus: Array) -> None:
        """Each thread's part narrows at every step, so that no two interact. The seams are done last."""
        n = self.n
        sweep = partial(_sweep, self.offsets, self.padded, self.margin, n, taus)
        narrowing = max(self.offsets)
        seam = len(taus) * narrowing
        units = max(n // (2 * seam), 1) * ALIGNED  # so that no part is narrower than its two seams

        def sweep_part(piece: slice) -> int:
            start, stop = piece.start * n // units, piece.stop * n // units
            sweep(-seam if start == 0 else start, n + seam if stop == n else stop, narrowing)
            return start

        for start in in_pieces(sweep_part, units, 8 * n * len(taus))[1:]:
            sweep(start, start, -narrowing)

    def _shape(self) -> tuple[int, ...]:
        """The shape of an array in which each offset is one place along an axis, if there is one."""
        strides = np.array([self.n, *sorted(self.offsets, reverse=True), 1])
        return () if (strides[:-1] % strides[1:]).any() else tuple((strides[:-1] // strides[1:]).tolist())

    def _start_from_coarse(self, shape: tuple[int, ...], max_steps: int) -> None:
        """Tie the nodes in pairs along each axis, solve that problem, and share out its flow."""
        fine = self.grid
        rows = np.argsort(self.offsets)[::-1]  # of the edges along each axis
        w = _restrict(fine.w.reshape(shape))
        ratio = self.n / w.size
        solver = PrimalDualSolver(w.size, tuple(stride // w.itemsize for stride in w.strides[:-1]))
        coarse = solver.grid
        coarse.w[:] = w.ravel() / ratio
        coarse.y[:] = (_restrict((fine.w * fine.y).reshape(shape)) / np.where(w > 0, w, 1)).ravel()
        for axis, row in enumerate(rows):
            costs = fine.costs[row].reshape(shape).copy()
            costs.swapaxes(0, axis)[::2] = 0.0  # within a pair
            coarse.costs[axis] = _restrict(costs).ravel() / ratio
        solver.solve(max_steps)
        fine.fitted[:] = _prolong(coarse.fitted.reshape(w.shape), shape).ravel()
        coarse_loads = coarse.flows / np.where(coarse.costs > 0, coarse.costs, 1)
        for axis, row in enumerate(rows):
            loads = _prolong(coarse_loads[axis].reshape(w.shape), shape)
            along = loads.swapaxes(0, axis)  # within a pair, the mean of the flows into and out of it
            along[2::2] += along[1:-1:2]
            along[::2] /= 2
            fine.flows[row] = fine.costs[row] * loads.ravel()


def _restrict(values: Array) -> Array:
    """The sums of pairs along every axis but the last."""
    for axis in range(values.ndim - 1):
        before = (slice(None),) * axis
        odd = values[*before, 1::2]
        values = values[*before, ::2].copy()
        values[*before, : odd.shape[axis]] += odd
    return values


def _prolong(values: Array, shape: tuple[int, ...]) -> Array:
    """Each pair's value at both of its members."""
    for axis in reversed(range(len(shape) - 1)):
        values = values.take(np.arange(shape[axis]) // 2, axis)
    return values


@kernel
def _classify(tails: Array, heads: Array, offsets: Array, rows: Array) -> int:
    """Fill in the offsets and each edge's row. Returns how many there are, or 0 if too many."""
    count = 0
    for e in range(len(tails)):
        offset = heads[e] - tails[e]
        row = 0
        while row < count and offsets[row] != offset:
            row += 1
        if row == len(offsets) or offset < 1:
            return 0
        offsets[row] = offset
        rows[e] = row
        count = max(count, row + 1)
    return count


@kernel
def _scatter(rows: Array, tails: Array, values: Array, scale: float, out: Array) -> None:
    for e in range(len(values)):
        out[rows[e], unsigned(tails[e])] += values[e] * scale


@kernel
def _gather_flow(rows: Array, tails: Array, c: Array, costs: Array, flows: Array, flow: Array) -> None:
    """Read the flow as a share of the cost, so that a saturated edge stays exactly so."""
    for e in range(len(c)):
        load = flows[rows[e], unsigned(tails[e])] / costs[rows[e], unsigned(tails[e])]
        flow[e] = c[e] * load if abs(load) <= 1 else 0.0  # 0 / 0, or past single precision


@leaf_kernel
def _count_loaded(costs: Array, flows: Array, share: float) -> int:
    """The edges that carry at least this share of their cost."""
    count = 0
    for row in range(len(costs)):
        for i in range(costs.shape[1]):
            count += (abs(flows[row, i]) >= np.float32(share) * costs[row, i]) & (costs[row, i] > 0)
    return count


@leaf_kernel
def _sweep(
    offsets: tuple[int, ...],
    padded: LatticeArrays,
    margin: int,
    n: int,
    taus: Array,
    low: int,
    high: int,
    narrowing: int,
) -> None:
    """Several steps in one pass over the nodes low:high, whose ends move in by `narrowing` at each step.

    Each step follows the one before at the distance of one block.
    """
    y, w, costs, fitted, extrapolated, flows = padded
    steps = len(taus) - 1
    block = max(margin, MIN_BLOCK)
    first = max(min(low, low + steps * narrowing), 0)
    last = min(max(high, high - steps * narrowing), n)
    for front in range(first // LINE * LINE, last + steps * block, block):
        for step in range(steps):
            tau = np.float32(taus[step])
            sigma = np.float32(1 / (4 * len(offsets) * taus[step]))
            momentum = np.float32(taus[step + 1] / taus[step])
            begin = max(front - step * block, 0)
            stop = margin + min(front - (step - 1) * block, n, high - (step + 1) * narrowing)
            for row in range(len(offsets)):
                row_costs, row_flows, offset = costs[row], flows[row], offsets[row]
                for index in range(margin + max(begin, low + step * narrowing), stop):
                    i = unsigned(index)
                    cost = row_costs[i]
                    u = row_flows[i] + sigma * (extrapolated[unsigned(index + offset)] - extrapolated[i])
                    u = u if u < cost else cost
                    row_flows[i] = u if u > -cost else -cost
            for index in range(margin + max(begin, low + (step + 1) * narrowing), stop):
                i = unsigned(index)
                excess = w[i] * (y[i] - fitted[i])
                for row in range(len(offsets)):
                    excess += flows[row, i] - flows[row, unsigned(index - offsets[row])]
                change = tau * excess / (np.float32(1) + tau * w[i])
                value = fitted[i] + change
                fitted[i] = value
                extrapolated[i] = value + momentum * change
