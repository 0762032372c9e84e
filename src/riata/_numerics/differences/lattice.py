"""A quick approximate flow for the fused signal on a lattice, to start the exact solver from.

In a lattice, such as an image, head - tail takes only a few values. The edges of one offset then form a
vector, and Chambolle and Pock's accelerated primal-dual iteration runs in single precision, in the cache.
A step carries news by one node only, so a grid starts from the flow of a grid of half the resolution.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import kernel, leaf_kernel
from riata._numerics.threads import ALIGNED, in_pieces

MAX_OFFSETS = 4
MIN_NODES = 1000
STEPS_PER_SWEEP = 16
DAMPING = 0.8  # step k has length 1 / (1 + DAMPING k)
EFFORT = 34  # steps, times the share of the edges that are saturated: wider pieces need more
LINE = 16  # values in a line of the cache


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
        offsets, rows = np.zeros(MAX_OFFSETS, np.intp), np.empty(len(tails), np.uint8)
        count = _classify(tails, heads, offsets, rows)
        return cls(n, tuple(offsets[:count].tolist()), rows, tails) if count else None

    def flow(self, y: Array, w: Array, c: Array, start: Array | None) -> Array:
        """A flow near the optimum for the centred signal `y`, within the costs `c`, from any `start`."""
        grid, unit_w, unit_c = Grid(self.n, self.offsets), w.mean(), c.mean()
        np.multiply(y, unit_w / unit_c, out=grid.y)
        np.divide(w, unit_w, out=grid.w)
        _load(self.rows, self.tails, c, 1 / unit_c, grid.costs)
        if start is None:
            grid.solve(int(self.n**0.5))
        else:
            _load(self.rows, self.tails, start, 1 / unit_c, grid.flows)
            grid.resume(int(self.n**0.5) // 4)
        flow = np.empty(len(c))
        _unload(self.rows, self.tails, c, grid.costs, grid.flows, flow)
        return flow


class Grid:
    """The problem with a row of edges for each offset, in units in which the weights average 1."""

    def __init__(self, n: int, offsets: tuple[int, ...]) -> None:
        self.n, self.offsets, self.reach = n, offsets, max(offsets)
        # Rows have margins of zeros. They begin on a line of the cache, but not all on the same one.
        self.margin, count = -(-self.reach // LINE) * LINE, 4 + 2 * len(offsets)
        length = ((n + 2 * self.margin) // LINE + 1 | 9) * LINE
        store = np.zeros(count * length + LINE, np.float32)
        self.state = store[-store.ctypes.data // 4 % LINE :][: count * length].reshape(count, length)
        inside = self.state[:, self.margin : self.margin + n]
        self.y, self.w, self.fitted, self.ahead = inside[:4]
        self.costs, self.flows = np.split(inside[4:], 2)

    def solve(self, most: int) -> None:
        self.fitted[:] = self.y
        if self.n >= 4 * MIN_NODES and (shape := self._shape()):
            self._start_from_coarse(shape, most)
        self._iterate(most)

    def resume(self, most: int) -> None:
        """Go on from the flows, and the fit that they leave."""
        pulls = sum(u - np.roll(u, offset) for u, offset in zip(self.flows, self.offsets, strict=True))
        self.fitted[:] = self.y + pulls / np.maximum(self.w, 0.1)
        self._iterate(most)

    def _iterate(self, most: int) -> None:
        self.ahead[:] = self.fitted
        edges = np.count_nonzero(self.costs > 0)
        for step in range(0, most, STEPS_PER_SWEEP):
            self._sweep(1 / (1 + DAMPING * np.arange(step, step + STEPS_PER_SWEEP + 1)))
            saturated = _count_loaded(self.state, 1.0)
            if (step + STEPS_PER_SWEEP) * saturated >= EFFORT * edges:
                break
            if not (saturated or _count_loaded(self.state, 0.5)):  # with such room, any routing is easy
                break

    def _sweep(self, lengths: Array) -> None:
        """Each thread's part narrows at every step, out of reach of the others. The seams are done last."""
        n, reach, sweep = self.n, self.reach, partial(_sweep, self.offsets, self.state, self.margin, self.n)
        seam = len(lengths) * reach
        length = max(n // (2 * seam), 1) * ALIGNED

        def inner(piece: slice) -> int:
            start, stop = piece.start * n // length, piece.stop * n // length
            sweep(lengths, start or -seam, stop + seam * (stop == n), reach)
            return start

        for start in in_pieces(inner, length, 8 * n * len(lengths))[1:]:
            sweep(lengths, start, start, -reach)

    def _shape(self) -> tuple[int, ...]:
        """The shape of an array in which each offset is one place along an axis, if there is one."""
        strides = np.array([self.n, *sorted(self.offsets, reverse=True), 1])
        return () if (strides[:-1] % strides[1:]).any() else tuple((strides[:-1] // strides[1:]).tolist())

    def _start_from_coarse(self, shape: tuple[int, ...], most: int) -> None:
        """Tie the nodes in pairs along each axis, solve that problem, and share out its flow."""
        axes, rows = range(len(shape) - 1), np.argsort(self.offsets)[::-1]
        w = _pooled(self.w.reshape(shape), axes)
        coarse, growth = Grid(w.size, tuple(s // w.itemsize for s in w.strides[:-1])), self.n / w.size
        coarse.w[:] = w.ravel() / growth
        coarse.y[:] = (_pooled((self.w * self.y).reshape(shape), axes) / np.where(w > 0, w, 1)).ravel()
        for axis, row in enumerate(rows):
            costs = self.costs[row].reshape(shape).copy()
            costs.swapaxes(0, axis)[::2] = 0.0  # within a pair
            coarse.costs[axis] = _pooled(costs, axes).ravel() / growth
        coarse.solve(most)
        self.fitted[:] = _spread(coarse.fitted.reshape(w.shape), shape).ravel()
        shares = coarse.flows / np.where(coarse.costs > 0, coarse.costs, 1)
        for axis, row in enumerate(rows):
            fine = _spread(shares[axis].reshape(w.shape), shape)
            along = fine.swapaxes(0, axis)  # within a pair, the mean of the flows into and out of it
            along[2::2] += along[1:-1:2]
            along[::2] /= 2
            self.flows[row] = self.costs[row] * fine.ravel()


def _pooled(values: Array, axes: range) -> Array:
    """The sums of pairs along each of the axes."""
    for axis in axes:
        before = (slice(None),) * axis
        values, odd = values[*before, ::2].copy(), values[*before, 1::2]
        values[*before, : odd.shape[axis]] += odd
    return values


def _spread(values: Array, shape: tuple[int, ...]) -> Array:
    """Each pair's value at both of its members."""
    for axis in reversed(range(len(shape) - 1)):
        values = values.take(np.arange(shape[axis]) // 2, axis)
    return values


@kernel
def _classify(tails: Array, heads: Array, offsets: Array, rows: Array) -> int:
    """Fill in the offsets and each edge's row. Returns how many there are, or 0 if too many."""
    count = 0
    for e in range(len(tails)):
        row, span = 0, heads[e] - tails[e]
        while row < count and offsets[row] != span:
            row += 1
        if row == len(offsets) or span < 1:
            return 0
        offsets[row], rows[e], count = span, row, max(count, row + 1)
    return count


@kernel
def _load(rows: Array, tails: Array, c: Array, scale: float, costs: Array) -> None:
    for e in range(len(c)):
        costs[rows[e], np.uintp(tails[e])] += c[e] * scale


@kernel
def _unload(rows: Array, tails: Array, c: Array, costs: Array, flows: Array, flow: Array) -> None:
    """Read the flow as a share of the cost, so that a saturated edge stays exactly so."""
    for e in range(len(c)):
        share = flows[rows[e], np.uintp(tails[e])] / costs[rows[e], np.uintp(tails[e])]
        flow[e] = c[e] * share if abs(share) <= 1 else 0.0  # 0 / 0, or past single precision


@leaf_kernel
def _count_loaded(state: Array, share: float) -> int:
    """The edges that carry at least this share of their cost."""
    rows, count = (len(state) - 4) // 2, 0
    for row in range(4, 4 + rows):
        for i in range(state.shape[1]):
            count += (abs(state[row + rows, i]) >= np.float32(share) * state[row, i]) & (state[row, i] > 0)
    return count


@leaf_kernel
def _sweep(
    offsets: tuple[int, ...],
    state: Array,
    margin: int,
    n: int,
    lengths: Array,
    low: int,
    high: int,
    inward: int,
) -> None:
    """Several steps in one pass over the nodes low:high, both of whose ends move `inward` at each step.

    Each step follows the one before at the distance of one block.
    """
    y, w, fitted, ahead, at = state[0], state[1], state[2], state[3], np.uintp
    steps, count, block = len(lengths) - 1, len(offsets), max(margin, 512)
    first, last = max(min(low, low + steps * inward), 0), min(max(high, high - steps * inward), n)
    for front in range(first // LINE * LINE, last + steps * block, block):
        for step in range(steps):
            begin, end = max(front - step * block, 0), min(front - (step - 1) * block, n)
            primal, momentum = np.float32(lengths[step]), np.float32(lengths[step + 1] / lengths[step])
            dual = np.float32(1 / (4 * count * lengths[step]))
            start, stop = max(begin, low + step * inward), min(end, high - (step + 1) * inward)
            for row in range(count):
                costs, flows, offset = state[4 + row], state[4 + count + row], offsets[row]
                for i in range(margin + start, margin + stop):
                    u, cost = flows[at(i)] + dual * (ahead[at(i + offset)] - ahead[at(i)]), costs[at(i)]
                    u = u if u < cost else cost
                    flows[at(i)] = u if u > -cost else -cost
            for i in range(margin + max(begin, low + (step + 1) * inward), margin + stop):
                pull = w[at(i)] * (y[at(i)] - fitted[at(i)])
                for row in range(count):
                    pull += state[4 + count + row, at(i)] - state[4 + count + row, at(i - offsets[row])]
                move = primal * pull / (np.float32(1) + primal * w[at(i)])
                value = fitted[at(i)] + move
                fitted[at(i)], ahead[at(i)] = value, value + momentum * move
