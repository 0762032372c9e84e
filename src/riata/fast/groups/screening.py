"""Which groups outside the working set may be non-zero.

A group is zero if its *pressure*, ||S(gradient_g, l1)|| over its weight, is at most 1. For a coefficient in
no group, it is the size of the gradient over l1.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riata.arrays import Array
from riata.compiled import leaf_kernel
from riata.fast.coordinates import Coordinates, Selection
from riata.fast.groups.descent import TOGETHER
from riata.fast.screening import Screen, Suspects
from riata.fast.working_set import WorkingSet

FEWEST_GROUPS = 50  # a batch may always bring in this many
MOST_FEWEST = 1_000  # unless that is more coefficients than this
LIKELY = 0.995  # a forecast pressure
MARGIN = 0.12  # on its forecast rise
GENEROUS = 3  # times the coefficients that the walk allows: one that stays at zero costs little


class GroupScreen(Screen):
    slack = 1.0  # on the radius of a sketch, which must shrink as groups crowd near their thresholds
    usual, stale = 2 * TOGETHER, 4.0

    def __init__(self, coordinates: Coordinates) -> None:
        super().__init__(coordinates)
        problem, blocks = self.problem, self.problem.blocks
        alone = np.flatnonzero(~blocks.grouped)
        self.members = np.concatenate([blocks.members, alone])
        self.starts = np.concatenate([blocks.starts, len(blocks.members) + 1 + np.arange(len(alone))])
        self.sizes, self.l1 = np.diff(self.starts), np.array(blocks.l1).take(blocks.members, axis=1)
        self.levels = np.hstack([blocks.group, np.array(blocks.l1)[:, alone]])
        self.l1 = np.pad(self.l1, ((0, 0), (0, len(alone)))) if self.l1.any() else np.zeros((2, 0))
        # Where each member stands in the products of one lam, which have a row for each output.
        self.column, output = np.divmod(self.members, problem.width)
        self.places, self.norms = (
            (output * problem.shape[0] + self.column).astype(np.uintp),
            problem.norms[self.column],
        )
        self.lengths = np.sqrt(np.add.reduceat(self.norms**2, self.starts[:-1]))
        usual = FEWEST_GROUPS * len(blocks.members) // (len(blocks.starts) - 1)
        self.fewest = max(self.fewest, min(usual, MOST_FEWEST, problem.size // 8))

    def at_start(self, work: WorkingSet, lam: float, gradient: Array, ahead: float) -> "GroupSuspects":  # type: ignore[override]
        products = gradient.reshape(-1, self.problem.width).T.reshape(1, -1)
        return self._judge(work, np.array([lam]), None, products, 0.0)

    def suspects(self, work: WorkingSet, lams: Array, per_row: Array, ahead: float) -> "GroupSuspects":  # type: ignore[override]
        count, width = len(lams), self.problem.width
        rows = per_row.reshape(count, -1, width).swapaxes(1, 2).reshape(count * width, -1)
        rough, radii = self._sketch(rows, lams[-1] * self.slack), np.zeros(len(rows))
        basis, mixing = (rows, None) if rough is None else (rough.basis, rough.mixing(rows))
        if self.rounded:
            integers, mixing, radii = self.rounded.products(basis, mixing)
            products = integers * self.problem.norms
        else:
            products = self.problem.design.rmatmul(basis)
        if mixing is not None:
            products = mixing @ products if rough else np.multiply(products, mixing[:, None], out=products)
        radius = radii.reshape(count, -1).max(axis=1) + (rough.radius if rough else 0)
        return self._judge(work, lams, None if mixing is None else rows, products.reshape(count, -1), radius)

    @cached_property
    def _low_rate(self) -> float:
        rates = self.levels[1] / self.lengths
        if self.l1.size:
            rates += np.minimum.reduceat(self.l1[1] / self.norms, self.starts[:-1])
        return float(np.partition(rates, len(rates) // 20)[len(rates) // 20])

    def _judge(
        self, work: WorkingSet, lams: Array, rows: Array | None, products: Array, radii: Array | float
    ) -> "GroupSuspects":
        """From the products with all the columns, each good to its radius times the column's norm.

        If they are not exact, they are those of `rows`.
        """
        problem, width, held = self.problem, self.problem.width, np.zeros(self.problem.size, bool)
        held[work.index] = True
        outside = np.flatnonzero(~held[self.members[self.starts[:-1]]])
        products, worst = np.ascontiguousarray(products), np.zeros(len(lams))
        pressures = self.pressures(lams, products, outside)
        doubts = (
            np.multiply.outer(radii, self.lengths[outside])
            / (self.levels[:, outside].T @ [np.ones(len(lams)), lams] + 1e-300).T
        )
        failing = (pressures > 1.01 + doubts).any(axis=1) & (
            rows is not None and not problem.blocks.bounded.any()
        )
        count = int(failing.argmax()) if failing.any() else len(lams)
        worst[count:] = np.inf  # from a lam that fails for certain, none is looked at closely
        if len(doubtful := outside[~((pressures + doubts)[:count] <= 1).all(axis=0)]):
            places = self.entries(doubtful)
            if rows is None:
                gradients = products[:, self.places[places]]
            else:
                columns, place = np.unique(self.column[places], return_inverse=True)
                exact = (rows[: count * width] @ problem.design.columns(columns)).reshape(count, width, -1)
                gradients = exact[:, self.members[places] % width, place]
            selection = Selection(self.coordinates, self.members[places])
            worst[:count] = Suspects(selection, lams[:count], np.ascontiguousarray(gradients)).worst
        return GroupSuspects(self, outside, lams, products, pressures, worst)

    def pressures(self, lams: Array, products: Array, groups: Array) -> Array:
        out = np.empty((len(lams), len(groups)))
        _pressures(np.array(lams), products, groups, self.places, self.starts, self.l1, self.levels, out)
        return out

    def entries(self, groups: Array) -> Array:
        """Where the members of those groups stand in `members`."""
        sizes = self.sizes[groups]
        return np.repeat(self.starts[groups] + sizes - sizes.cumsum(), sizes) + np.arange(sizes.sum())


@dataclass(eq=False)
class GroupSuspects:
    """The groups outside the working set, at the lams of a batch."""

    screen: GroupScreen
    groups: Array
    lams: Array
    products: Array
    pressures: Array
    worst: Array

    def joining(self, solved: int, lams: Array, most: int) -> tuple[int, Array]:
        """How many of `lams` to solve next, and the flat coefficients that they are likely to need."""
        screen, most = self.screen, GENEROUS * most
        # Batches fill their lanes, and so will those that are left for the end of the path.
        odd = (int(np.count_nonzero(screen.lams <= lams[0])) - 1) % TOGETHER + 1
        counts = np.arange(min(odd, len(lams)), len(lams) + 1, TOGETHER)
        later, earlier = lams[counts - 1], max(len(self.lams) - 3, 0)
        run = self.lams[earlier] - self.lams[-1]
        shares = np.clip((self.lams[-1] - later) / run, 0, 10) if run else np.zeros(len(later))
        line = self.products[-1] + np.multiply.outer(shares, self.products[-1] - self.products[earlier])
        forecasts = screen.pressures(later, line, self.groups)
        forecasts += MARGIN * np.maximum(forecasts - self.pressures[-1], 0)
        seen = self.pressures[solved:].max(axis=0, initial=0)
        likely = (forecasts > LIKELY) | ~(seen <= 0.98)
        choice = max(int(np.count_nonzero(likely @ screen.sizes[self.groups] <= most / 2)) - 1, 0)
        candidates = np.flatnonzero(likely[choice])
        scores = np.where(seen <= 1, (forecasts[choice] + self.pressures[-1]) / 2, 1e30 * seen)[candidates]
        ranked = self.groups[candidates[np.argsort(-scores)]]
        chosen = np.sort(ranked[: np.searchsorted(screen.sizes[ranked].cumsum(), most) + 1])
        crowd = np.partition(
            forecasts[choice], -(rank := min(len(chosen) + len(self.groups) // 20 + 1, len(self.groups)))
        )[-rank]
        screen.slack = float(np.clip(5 * (1 - crowd), 0.15, 3))
        return int(counts[choice]), screen.members[screen.entries(chosen)]


@leaf_kernel
def _pressures(
    lams: Array,
    products: Array,
    groups: Array,
    places: Array,
    starts: Array,
    l1: Array,
    levels: Array,
    out: Array,
) -> None:
    """NaN is kept. `l1` is empty if it is zero."""
    for row in range(len(lams)):
        for n in range(len(groups)):
            g, squares = np.uintp(groups[n]), 0.0
            for i in range(np.uintp(starts[g]), np.uintp(starts[g + np.uintp(1)])):
                excess = abs(products[row, places[i]])
                if l1.size:
                    excess -= min(l1[0, i] + lams[row] * l1[1, i], excess)
                squares += excess * excess
            out[row, n] = np.sqrt(squares) / (levels[0, g] + lams[row] * levels[1, g] + 1e-300)
