"""Dealing rows into folds, and drawing resamples of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata.data.alignment import check_aligned
from riata.losses.labels import read_labels
from riata.problem.declaration import Declaration
from riata.selection.episodes import find_chains
from riata.selection.strata import outcome_strata, rare_cells

MAX_CELLS = 1_000  # only the first so many, the smallest, are spread over the folds
MAX_COUNT = 10**9 - 1  # the most that NumPy draws from without replacement

GROUPS_NEEDED = (
    "groups is needed: these start-stop rows chain, one starting where another stops, and a subject whose "
    "rows were parted would be scored on its own past. Pass groups=, a subject label for each row "
    "(or groups=range(N), if each row is a subject of its own)"
)


def read_groups(declaration: Declaration, groups: Any) -> Array | None:
    """A code for each row's label."""
    if groups is None:
        return None
    loss = declaration.loss
    check_aligned(loss.row_indexes | {"groups": checks.row_index(groups)})
    codes = read_labels(groups, "groups", len(loss))[1]
    if not np.ptp(codes[loss.weights > 0]):
        raise ValueError("groups must hold at least two different labels, on rows of positive weight")
    return codes


@dataclass(frozen=True, eq=False)
class SamplingUnits:
    """What is dealt or drawn whole: the rows of positive weight, or their groups.

    Attributes:
        of_row: Each row's unit; -1 if it has no weight, and no group that has any.
        strata: Each unit's stratum. A group takes the rarest of its rows'.
        cells: Small sets of units that must not share a fold.
        counts: How many identical rows each unit stands for, if that is ever more than one.
    """

    of_row: Array
    strata: Array
    cells: list[Array]
    counts: Array | None

    @classmethod
    def of(cls, declaration: Declaration, groups: Array | None, purpose: str) -> "SamplingUnits":
        """`purpose` is "folds", "halves" or "bootstrap"; `groups` is from `read_groups`."""
        if groups is None and find_chains(declaration):
            raise ValueError(GROUPS_NEEDED)
        loss = declaration.loss
        live = loss.weights > 0
        strata = outcome_strata(loss)
        if purpose == "bootstrap" and loss.fold_strata is None:  # the number of zero counts must vary
            strata = 0 * strata
        # Halves that shared a penalised column's cells evenly would agree on its noise.
        cells = [] if purpose == "bootstrap" else rare_cells(declaration, strata, purpose == "folds")
        if groups is None:
            of_row = np.where(live, np.cumsum(live) - 1, -1)
            counts = loss.row_counts[live].astype(np.int64) if loss.row_counts.max() > 1 else None
            return cls(of_row, strata[live], [of_row[cell] for cell in cells], counts)
        present = np.bincount(groups, live) > 0
        of_row = np.where(present, np.cumsum(present) - 1, -1)[groups]
        by_rarity = np.argsort(np.bincount(strata[live]), kind="stable")
        rarest = np.full(present.sum(), len(by_rarity))
        np.minimum.at(rarest, of_row[live], np.argsort(by_rarity)[strata[live]])
        return cls(of_row, by_rarity[rarest], [np.unique(of_row[cell]) for cell in cells], None)

    def __len__(self) -> int:
        return len(self.strata) if self.counts is None else int(self.counts.sum())

    def on_rows(self, values: Array) -> Array:
        """Each row's value, from its unit's; 0 if it has none."""
        return np.where(self.of_row >= 0, values[..., self.of_row], 0)

    def folds(self, count: int, rng: np.random.Generator) -> Array:
        """A fold for each unit: at random, but evenly within each stratum and each cell."""
        order = rng.permutation(len(self.strata))
        order = order[np.argsort(self.strata[order], kind="stable")]
        labels = np.empty(len(order), np.intp)
        labels[order] = np.arange(len(order)) % count
        self._part_cells(labels, rng)
        return labels

    def _part_cells(self, labels: Array, rng: np.random.Generator) -> None:
        """Swap units of one stratum between folds, so that no cell lies in a single fold."""
        cells = [cell for cell in self.cells if len(cell) > 1][:MAX_CELLS]
        pinned = np.zeros(len(labels), dtype=bool)  # two units of each cell so far, in different folds
        for cell in cells:
            if not np.ptp(labels[cell]) and len(movable := cell[~pinned[cell]]):
                unit = rng.choice(movable)
                others = np.flatnonzero(
                    (self.strata == self.strata[unit]) & (labels != labels[unit]) & ~pinned
                )
                if len(others):
                    other = rng.choice(others)
                    labels[[unit, other]] = labels[[other, unit]]
            first = cell[np.argmax(pinned[cell])]
            apart = cell[labels[cell] != labels[first]]
            if len(apart):
                pinned[[first, apart[np.argmax(pinned[apart])]]] = True

    def shares(self, count: int, rng: np.random.Generator) -> Array:
        """For each fold, the share of each row that it holds. The rows that one stands for may be parted."""
        if self.counts is None:
            return self.on_rows(self.folds(count, rng) == np.arange(count)[:, None])
        if len(self) > MAX_COUNT:
            raise ValueError(f"frequencies sum to {len(self):,}, and at most {MAX_COUNT:,} can be split")
        held = np.zeros((count, len(self.counts)), np.int64)
        dealt = 0
        for units in self._by_stratum():
            left = self.counts[units]
            total = int(left.sum())
            for turn in range(count):
                size = total // count + (turn < total % count)
                drawn = rng.multivariate_hypergeometric(left, size)
                held[(dealt + turn) % count, units] = drawn
                left = left - drawn
            dealt += total
        return self.on_rows(held / self.counts)

    def bootstrap(self, rng: np.random.Generator) -> Array:
        """The multiple of each row in a draw with replacement. Each stratum keeps its size."""
        if self.counts is None:
            drawn = np.concatenate([rng.choice(units, len(units)) for units in self._by_stratum()])
            return self.on_rows(np.bincount(drawn, minlength=len(self)))
        multiples = np.zeros(len(self.counts))
        for units in self._by_stratum():
            counts = self.counts[units]
            multiples[units] = rng.multinomial(counts.sum(), counts / counts.sum()) / counts
        return self.on_rows(multiples)

    def _by_stratum(self) -> list[Array]:
        return [np.flatnonzero(self.strata == each) for each in np.unique(self.strata)]
