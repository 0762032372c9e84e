"""Which groups outside the working set may be non-zero.

A group is zero if its *pressure*, ||S(gradient_g, l1)|| over its weight, is at most 1. For a coefficient in
no group, it is the size of the gradient over l1.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import leaf_kernel
from riata._numerics.jit.vec8 import LANES, largest, spread, sqrt, table
from riata.solvers.smooth.candidates import Candidates
from riata.solvers.smooth.coordinates import Coordinates, Selection
from riata.solvers.smooth.groups.descent import TOGETHER
from riata.solvers.smooth.screening import Screen
from riata.solvers.smooth.warm_starts import forecast
from riata.solvers.smooth.working_set import WorkingSet

MIN_GROUPS = 50  # a batch may always bring in this many
MAX_FIRST_ENTERING = 1_000  # unless that is more coefficients than this
GENEROUS = 3  # times the coefficients that the walk allows: one that stays at zero costs little
LIKELY, CLOSE = 0.995, 0.98  # a pressure that is forecast, and one that was seen
MARGIN = 0.12  # on a forecast rise


class Groups(NamedTuple):
    """Group g is the entries starts[g]:starts[g + 1]. Levels have a row of fixed parts and one of rates."""

    starts: Array
    column: Array
    output: Array
    l1: Array  # empty if it is zero
    weights: Array


class Gradients(NamedTuple):
    """That of column j and output k at lam i is factors[j] sum_t mixing[i, k, t] products[t K + k, j]."""

    mixing: Array
    products: Array
    factors: Array


class GroupScreen(Screen):
    usual, widest, stale = 2 * TOGETHER, 3 * TOGETHER, 4.0
    slack = 1.0  # on the radius of a sketch, which must shrink as groups crowd near their thresholds

    def __init__(self, coordinates: Coordinates) -> None:
        super().__init__(coordinates)
        problem, blocks, alone = (
            self.problem,
            self.problem.blocks,
            np.flatnonzero(~self.problem.blocks.grouped),
        )
        self.members, l1 = np.concatenate([blocks.members, alone]), np.array(blocks.l1)
        starts = np.concatenate([blocks.starts, len(blocks.members) + 1 + np.arange(len(alone))])
        weights, l1 = np.hstack([blocks.group, l1[:, alone]]), l1 * blocks.grouped
        column, output = np.divmod(self.members, problem.width)
        l1 = l1.take(self.members, axis=1) if l1.any() else np.zeros((2, 0))
        self.groups = Groups(starts, column.astype(np.uintp), output, l1, np.ascontiguousarray(weights))
        self.sizes, self.norms, self.ones = np.diff(starts), problem.norms[column], np.ones(problem.shape[0])
        self.lengths = np.sqrt(np.add.reduceat(self.norms**2, starts[:-1]))
        usual = MIN_GROUPS * len(blocks.members) // (len(blocks.starts) - 1)
        self.fewest = max(self.fewest, min(usual, MAX_FIRST_ENTERING, problem.size // 8))

    def at_start(self, work: WorkingSet, lam: float, gradient: Array, ahead: float) -> "GroupCandidates":  # type: ignore[override]
        width = self.problem.width
        gradients = Gradients(np.ones((1, width, 1)), gradient.reshape(-1, width).T.copy(), self.ones)
        return self._judge(work, np.array([lam]), gradients, None, np.zeros(1))

    def suspects(self, work: WorkingSet, lams: Array, per_row: Array, ahead: float) -> "GroupCandidates":  # type: ignore[override]
        count, width = len(lams), self.problem.width
        rows = per_row.reshape(count, -1, width).swapaxes(1, 2).reshape(count * width, -1)
        rough = self._sketch(rows, lams[-1] * self.slack)
        basis, mixing = (rows, None) if rough is None else (rough.basis, rough.mixing(rows))
        if self.rounded:
            products, mixing, radii = self.rounded.products(basis, mixing)
            factors = np.array(self.problem.norms)
        else:
            products, radii, factors = self.problem.design.rmatmul(basis), np.zeros(len(rows)), self.ones
        exact, radii = (
            mixing is None,
            radii.reshape(count, width).max(axis=1) + (rough.radius if rough else 0),
        )
        mixing = np.ones(len(rows)) if mixing is None else mixing
        mixing = mixing[:, None] if rough else mixing.reshape(count, width, 1) * np.eye(count)[:, None]
        gradients = Gradients(mixing, np.ascontiguousarray(products), factors)
        return self._judge(work, lams, gradients, None if exact else rows, radii)

    def _judge(
        self, work: WorkingSet, lams: Array, gradients: Gradients, rows: Array | None, radii: Array
    ) -> "GroupCandidates":
        """From gradients that are good to their lam's radius times their column's norm.

        Unless they are exact, they stand for the products of the columns with `rows`.
        """
        problem, groups, held = self.problem, self.groups, np.zeros(self.problem.size, bool)
        held[work.index] = True
        outside = np.flatnonzero(~held[self.members[groups.starts[:-1]]])
        pressures, count = self.pressures(lams, gradients, outside), len(lams)
        near = np.flatnonzero(
            ~(pressures.max(axis=0) + self._doubts(lams[-1:], radii.max(keepdims=True), outside)[0] <= 1)
        )
        seen, doubts = pressures[:, near], self._doubts(lams, radii, outside[near])
        failing = (seen > 1.01 + doubts).any(axis=1)
        if failing.any() and rows is not None and not problem.blocks.bounded.any():
            count = int(failing.argmax())  # from a lam that fails for certain, none is looked at closely
        worst = np.where(np.arange(len(lams)) < count, 0.0, np.inf)
        if len(entries := self.entries(outside[near[~((seen + doubts)[:count] <= 1).all(axis=0)]])):
            columns, place = np.unique(groups.column[entries].astype(np.intp), return_inverse=True)
            if rows is None:
                exact = gradients.products[:, columns]
            else:
                exact = rows[: count * problem.width] @ problem.design.columns(columns)
            exact = exact.reshape(count, -1).take(groups.output[entries] * len(columns) + place, axis=1)
            worst[:count] = Candidates(
                Selection(self.coordinates, self.members[entries]), lams[:count], exact
            ).worst
        return GroupCandidates(self, outside, lams, gradients, pressures, worst)

    def _doubts(self, lams: Array, radii: Array, groups: Array) -> Array:
        """How far those groups' pressures may be off."""
        fixed, rate = self.groups.weights[:, groups]
        return radii[:, None] * self.lengths[groups] / (fixed + lams[:, None] * rate + 1e-300)

    def pressures(self, lams: Array, gradients: Gradients, chosen: Array) -> Array:
        """Those of some groups, in a row for each lam."""
        out = np.empty((len(lams), len(chosen)))
        lanes = np.arange(len(lams) + -len(lams) % LANES).clip(max=len(lams) - 1).reshape(-1, LANES)
        mixing = np.ascontiguousarray(gradients.mixing[lanes].transpose(0, 2, 3, 1))
        _pressures(
            self.groups,
            chosen,
            lams[lanes],
            mixing,
            gradients.products,
            gradients.factors,
            np.empty(LANES),
            out,
        )
        return out

    def entries(self, chosen: Array) -> Array:
        sizes = self.sizes[chosen]
        return np.repeat(self.groups.starts[chosen] + sizes - sizes.cumsum(), sizes) + np.arange(sizes.sum())

    @cached_property
    def _low_rate(self) -> float:
        groups = self.groups
        rates = groups.weights[1] / self.lengths
        if groups.l1.size:
            rates += np.minimum.reduceat(groups.l1[1] / self.norms, groups.starts[:-1])
        return float(np.partition(rates, len(rates) // 20)[len(rates) // 20])


@dataclass(eq=False)
class GroupCandidates:
    """The groups outside the working set, at the lams of a batch."""

    screen: GroupScreen
    groups: Array
    lams: Array
    gradients: Gradients
    pressures: Array
    worst: Array

    def joining(self, solved: int, lams: Array, most: int) -> tuple[int, Array]:
        """How many of `lams` to solve next, and the flat coefficients that they are likely to need."""
        screen, most, sizes = self.screen, GENEROUS * most, self.screen.sizes[self.groups]
        # Batches fill their lanes, and so will those that are left for the end of the path.
        odd = (int(np.count_nonzero(screen.lams <= lams[0])) - 1) % TOGETHER + 1
        counts = np.arange(min(odd, len(lams)), len(lams) + 1, TOGETHER)
        forecasts, seen = self._forecasts(lams[counts - 1]), self.pressures[solved:].max(axis=0, initial=0)
        likely = (forecasts > LIKELY) | ~(seen <= CLOSE)
        choice = max(int(np.count_nonzero(likely @ sizes <= most / 2)) - 1, 0)
        # A straight line overstates the norm of a gradient that turns, so the present counts as much.
        ranked = np.argsort(
            -np.where(seen <= 1, forecasts[choice] + self.pressures[-1], 1e30 * seen) * likely[choice]
        )
        count = min(
            int(np.count_nonzero(likely[choice])), int(np.searchsorted(sizes[ranked].cumsum(), most)) + 1
        )
        left = np.delete(forecasts[choice], ranked[:count])
        crowded = np.partition(left, rank := len(left) * 19 // 20)[rank] if len(left) else 0
        screen.slack = float(np.clip(5 * (1 - crowded), 0.15, 3))
        return int(counts[choice]), screen.members[screen.entries(self.groups[np.sort(ranked[:count])])]

    def _forecasts(self, later: Array) -> Array:
        """The pressures at those lams, if the gradients went on in a straight line, and a little further."""
        lines = forecast(self.lams, self.gradients.mixing, later)
        pressures = self.screen.pressures(later, self.gradients._replace(mixing=lines), self.groups)
        return pressures + MARGIN * np.maximum(pressures - self.pressures[-1], 0)


@leaf_kernel
def _pressures(
    groups: Groups,
    chosen: Array,
    lams: Array,
    mixing: Array,
    products: Array,
    factors: Array,
    spare: Array,
    out: Array,
) -> None:
    """`lams` is a table, and so is mixing[i, k] for its row i. NaN is kept."""
    K = mixing.shape[1]
    for i in range(len(lams)):
        first, last, lam = mixing.shape[2], 0, table(lams)[i]
        for t in range(mixing.shape[2]):  # most of a diagonal mixing is zero
            for output in range(K):
                if largest(table(mixing[i, output])[t] != 0):
                    first, last = min(first, t), t + 1
        for n in range(len(chosen)):
            g, squares = chosen[n], spread(0.0)
            for m in range(np.uintp(groups.starts[g]), np.uintp(groups.starts[g + 1])):
                j, k, total = groups.column[m], np.uintp(groups.output[m]), spread(0.0)
                for t in range(first, last):
                    total += table(mixing[i, k])[t] * products[np.uintp(t * K) + k, j]
                size = abs(total) * factors[j]
                if groups.l1.size:
                    size -= min(groups.l1[0, m] + groups.l1[1, m] * lam, size)
                squares += size * size
            table(spare)[0] = sqrt(squares) / (groups.weights[0, g] + groups.weights[1, g] * lam + 1e-300)
            for lane in range(min(LANES, len(out) - i * LANES)):
                out[i * LANES + lane, n] = spare[lane]
