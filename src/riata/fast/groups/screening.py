"""Which groups outside the working set may be non-zero."""

from functools import cached_property

import numpy as np

from riata.arrays import Array
from riata.compiled import vector_kernel
from riata.fast.coordinates import Coordinates
from riata.fast.screening import Screen
from riata.fast.working_set import WorkingSet

FEWEST_GROUPS = 50  # a batch may always bring in this many
MOST_FEWEST = 1_000  # unless that is more coefficients than this
TIGHTER = 0.2  # on the radius of a sketch: groups crowd nearer their thresholds than columns do


class GroupScreen(Screen):
    """A group is zero if ||S(gradient_g, l1)|| is below its weight. A coefficient in none has weight 0."""

    def __init__(self, coordinates: Coordinates) -> None:
        super().__init__(coordinates)
        blocks, width = self.problem.blocks, self.problem.width
        alone = np.flatnonzero(~blocks.grouped)
        self.members = np.concatenate([blocks.members, alone])
        self.starts = np.concatenate([blocks.starts, len(blocks.members) + 1 + np.arange(len(alone))])
        self.levels = np.pad(np.array(blocks.group), ((0, 0), (0, len(alone))))
        # Where each member stands in the products of one lam, which have a row for each output.
        self.column = self.members // width
        self.places = (self.members % width * self.problem.shape[0] + self.column).astype(np.uintp)
        self.l1, self.norms = np.array(blocks.l1)[:, self.members], self.problem.norms[self.column]
        usual = FEWEST_GROUPS * len(blocks.members) // (len(blocks.starts) - 1)
        self.fewest = max(self.fewest, min(usual, MOST_FEWEST, self.problem.size // 8))

    def _large_products(self, work: WorkingSet, rows: Array, lam: float) -> tuple[Array, Array]:
        design, width = self.problem.design, self.problem.width
        rough = self._sketch(rows[:-width], lam)
        products = design.rmatmul(rows) if rough is None else rough.mixing(rows) @ design.rmatmul(rough.basis)
        weights, held = self.levels[0] + lam * self.levels[1], np.zeros(self.problem.size, bool)
        held[work.index] = True
        weights[held[self.members[self.starts[:-1]]]] = np.inf
        floors = self.l1[0] + lam * self.l1[1] - (0 if rough is None else rough.radius) * self.norms
        by_lam = np.ascontiguousarray(products).reshape(len(rows) // width, -1)
        now, later = np.zeros((2, len(weights)))
        _longest_excess(by_lam[:-1], self.places, self.starts, floors, weights, now)
        _longest_excess(by_lam[-1:], self.places, self.starts, floors, weights, later)
        doubtful, nearness = ~(now <= weights), later / weights
        # Of those that are only forecast to enter, keep a few times as many as could join.
        order = np.argsort(-nearness)
        most = np.searchsorted(np.diff(self.starts)[order].cumsum(), 3 * self.fewest + 1.5 * work.size)
        nearness[order[most + 1 :]] = 0

        columns, doubtful = self._columns(doubtful | (nearness > 1)), self._columns(doubtful)
        if rough is not None and len(doubtful) > design.shape[1] // 10:
            products = design.rmatmul(rows)
        elif rough is not None and len(doubtful):
            products[:, doubtful] = rows @ design.columns(doubtful)
        return columns, products.take(columns, axis=1)

    def _columns(self, groups: Array) -> Array:
        found = np.zeros(self.problem.shape[0], bool)
        found[self.column[np.repeat(groups, np.diff(self.starts))]] = True
        return np.flatnonzero(found)

    @cached_property
    def _low_rate(self) -> float:
        lengths = np.sqrt(np.add.reduceat(self.norms**2, self.starts[:-1]))
        rates = self.levels[1] / lengths + np.minimum.reduceat(self.l1[1] / self.norms, self.starts[:-1])
        return TIGHTER * float(np.quantile(rates, 0.05))


@vector_kernel
def _longest_excess(
    products: Array, places: Array, starts: Array, floors: Array, weights: Array, out: Array
) -> None:
    """For each group of finite weight, the largest ||(|products| - floors)_+|| over the rows; NaN is kept."""
    for row in range(len(products)):
        for g in range(len(weights)):
            if weights[g] < np.inf:
                squares = 0.0
                for i in range(np.uintp(starts[g]), np.uintp(starts[g + 1])):
                    excess = abs(products[row, places[i]]) - floors[i]
                    squares += excess * excess * (not excess < 0)
                out[g] = np.maximum(out[g], np.sqrt(squares))
