"""Telling start-stop rows that follow a subject through time from plain delayed entry.

A link is a row that starts where another stops. Whole-number times give many links by chance, so links count
as evidence only if they cover a good share of the late entries, and vanish when those are moved by one unit
of time.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riata._common.arrays import Array
from riata.problem.declaration import Declaration
from riata.selection.strata import predictors_of

MIN_SHARE = 0.25  # of the late entries
MAX_COLUMNS = 20  # searched for a value that linked rows share
RESOLUTION = 1e-9  # of the largest time


@dataclass(frozen=True, eq=False)
class Chains:
    """Row i may follow row j if `starts[i] == stops[j]`. A code stands for a time and a mark."""

    starts: Array
    stops: Array

    def links(self, rows: Array | slice = slice(None)) -> int:
        """The most links among those rows, if a row has one successor at most."""
        size = max(self.starts.max(), self.stops.max()) + 1
        starting, stopping = (np.bincount(codes[rows], minlength=size) for codes in (self.starts, self.stops))
        itself = self.starts[rows][self.starts[rows] == self.stops[rows]]  # only a moved start can do this
        alone = np.count_nonzero((starting[itself] == 1) & (stopping[itself] == 1))
        return int(np.minimum(starting, stopping).sum() - alone)

    def are_cut_by(self, test: Array) -> bool:
        others = np.setdiff1d(np.arange(len(self.starts)), test)
        return self.links(test) + self.links(others) < self.links()


def find_chains(declaration: Declaration) -> Chains | None:
    """The evidence that rows chain, or None if each may be a subject of its own."""
    start = getattr(declaration.loss, "start", None)
    stop = declaration.loss.y
    if start is None:
        return None
    quantum = RESOLUTION * max(abs(start).max(), abs(stop).max())

    def chains(shift: float, marks: tuple[Array, Array]) -> Chains:
        times = np.unique(np.rint(np.append(start + shift, stop) / quantum), return_inverse=True)[1]
        pairs = times * (len(start) + 1) + np.concatenate(marks)
        return Chains(*np.split(np.unique(pairs, return_inverse=True)[1], 2))

    entries = np.unique(start)
    gaps = np.diff(entries)
    if not (gaps > 10 * quantum).any():
        return None
    unit = gaps[gaps > 10 * quantum].min()
    late = np.count_nonzero(start > entries[0])
    # Follow-up cut at common times: no row spans another's entry, as rows under delayed entry would.
    spanned = np.searchsorted(entries, stop - quantum) - np.searchsorted(entries, start + quantum)
    for number, marks in enumerate(_marks(declaration)):
        found = chains(0.0, marks)
        links = found.links()
        if links < max(MIN_SHARE * late, 2):
            continue
        if links == late and (number == 0 or not spanned.any()):
            return found
        by_chance = max(chains(shift, marks).links() for shift in (-unit, unit))
        if links > 3 * by_chance + 4 or (links == late and links > 1.25 * by_chance + 8):
            return found
    return None


def _marks(declaration: Declaration) -> Iterator[tuple[Array, Array]]:
    """What a row's start and its predecessor's stop may share: a place in the table, a value, or nothing."""
    position = np.arange(len(declaration.loss))
    yield position, position + 1
    if (inputs := predictors_of(declaration)) is not None:
        columns = inputs.X.columns(np.arange(min(inputs.X.shape[1], MAX_COLUMNS))).T
        codes = [np.unique(column, return_inverse=True)[1] for column in columns]
        yield from ((each, each) for each in sorted(codes, key=np.max, reverse=True))
    yield 0 * position, 0 * position
