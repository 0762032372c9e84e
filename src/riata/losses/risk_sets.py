"""Who is at risk at each event time, and the graph that sums over them."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata._common.times import Times, merge_ties, read_times
from riata.losses.efron import efron_terms
from riata.losses.nested_sums import NestedSums

Edges = tuple[Array, Array, Array]  # targets, sources and multiples


def steps_passed(steps: Array, times: Any, scale: Times) -> Array:
    """How many of the sorted `steps`, which are on that scale, lie at or before each time, up to rounding."""
    shape = np.shape(times)
    asked = read_times(np.ravel(times) if len(shape) > 1 else times, "times", like=scale)
    merged = merge_ties(np.append(steps, asked.values), max(scale.eps, asked.eps))
    return np.searchsorted(merged[: len(steps)], merged[len(steps) :], "right").reshape(shape)


class Terms(NamedTuple):
    """The logs in the partial likelihood: term t is counts[t] log(C + shares[t] E) at event time times[t]."""

    times: Array
    shares: Array
    counts: Array
    nodes: Array  # where the graph holds C + share E


class RiskSets:
    """The K distinct event times, numbered by stratum and then by time.

    Attributes:
        times, strata, deaths: Each event time, its stratum, and the weight of the rows that die then.
        first, last: Row i is at risk at the event times first[i] to last[i]: those in (start, time].
        copies: How many tied deaths each row stands for under Efron's rule; None means Breslow's.
    """

    def __init__(
        self,
        time: Array,
        event: Array,
        weights: Array,
        start: Array | None = None,
        strata: Array | None = None,
        copies: Array | None = None,
    ) -> None:
        self.weights = weights
        self.copies = copies
        self.n = len(time)
        self.event = event & (weights > 0)
        # A moment is the rank of a time, from 1; each stratum has its own range of moments.
        clock, moment = np.unique(time, return_inverse=True)
        origin = np.zeros(self.n, np.intp) if strata is None else strata * (len(clock) + 1)
        moment = origin + moment + 1
        happens = np.unique(moment[self.event])
        self.strata, place = np.divmod(happens, len(clock) + 1)
        self.times = clock[place - 1]
        self.last = np.searchsorted(happens, moment, "right") - 1
        opening = np.searchsorted(happens, origin)  # the first event time of each row's stratum
        self.first = opening
        if start is not None:
            self.first = np.searchsorted(happens, origin + np.searchsorted(clock, start, "right"), "right")
        self.nested = bool(((self.first == opening) | (self.first > self.last)).all())
        self.deaths = self.over_deaths(weights)

    def over_deaths(self, values: Array) -> Array:
        """The sum of `values` over the rows that die at each event time."""
        return np.bincount(self.last[self.event], values[self.event], len(self.times))

    def at_risk(self, values: Array, rows: Array | None = None) -> Array:
        """The sum of `values` over the rows at risk at each event time; or over those among `rows`."""
        rows = np.flatnonzero(values) if rows is None else rows
        rows = rows[self.first[rows] <= self.last[rows]]
        size = len(self.times) + 1
        values = values[rows]
        change = np.bincount(self.last[rows] + 1, values, size) - np.bincount(self.first[rows], values, size)
        return np.cumsum(change[:0:-1])[::-1]

    def while_at_risk(self, values: Array) -> Array:
        """For each row, the sum of `values` over the event times at which it is at risk."""
        totals = np.append(0.0, np.cumsum(values))
        return totals[self.last + 1] - totals[self.first]

    @cached_property
    def neighbours(self) -> tuple[Array, Array]:
        """Pairs of a row that dies and a row then at risk. Chains of them link all such pairs, if `nested`.

        One death leads each event time. It is paired with the rows that are last at risk then, with the next
        time's leader, and the other way round with the deaths that tie with it.
        """
        dead = np.flatnonzero(self.event)
        leaders = np.empty(len(self.times), np.intp)
        leaders[self.last[dead]] = dead
        rows = np.flatnonzero((self.first <= self.last) & (self.weights > 0))
        rows = rows[rows != leaders[self.last[rows]]]
        tied = rows[self.event[rows]]
        later = leaders[self.first[leaders] < self.last[leaders]]
        return (
            np.concatenate([leaders[self.last[rows]], leaders[self.last[later] - 1], tied]),
            np.concatenate([rows, later, leaders[self.last[tied]]]),
        )

    @property
    def sums(self) -> NestedSums:
        """The sum of the terms, per unit of weight, as a function of eta."""
        return self._graph[0]

    @property
    def terms(self) -> Terms:
        return self._graph[1]

    @cached_property
    def _graph(self) -> tuple[NestedSums, Terms]:
        n = self.n
        weights = self.weights
        deaths = np.ones(len(self.times)) if self.copies is None else self.over_deaths(self.copies)
        is_tied = deaths > 1
        tied = np.flatnonzero(is_tied)
        alone = np.flatnonzero(~is_tied)
        apart = np.flatnonzero(self.event)[is_tied[self.last[self.event]]]

        # C sums the rows at risk, less the deaths that Efron's rule sets apart; E sums those.
        rest, edges = self._without(apart)
        first_tie = rest.max(initial=n - 1) + 1
        edges.append((first_tie + np.searchsorted(tied, self.last[apart]), apart, weights[apart]))

        tie, share, fraction = efron_terms(deaths[tied])
        mixed = first_tie + len(tied) + np.arange(len(tie))
        edges += [(mixed, rest[tied[tie]], np.ones(len(tie))), (mixed, first_tie + tie, share)]

        times = np.concatenate([alone, tied[tie]])
        ones = np.ones(len(alone))
        term_counts = self.deaths[times] * np.concatenate([ones, fraction]) / weights.sum()
        terms = Terms(times, np.concatenate([ones, share]), term_counts, np.concatenate([rest[alone], mixed]))
        size = first_tie + len(tied) + len(tie)
        return self._joined(edges, np.bincount(terms.nodes, terms.counts, size).astype(float)), terms

    @cached_property
    def survivors(self) -> tuple[NestedSums, Array]:
        """The sums over those who outlive each event time, and the node of each."""
        nodes, edges = self._without(np.flatnonzero(self.event))
        return self._joined(edges, np.zeros(nodes.max(initial=self.n - 1) + 1)), nodes

    def _joined(self, edges: list[Edges], counts: Array) -> NestedSums:
        targets, sources, multiples = (np.concatenate(part) for part in zip(*edges, strict=True))
        graph = sp.csr_array((multiples, (targets, sources)), shape=(len(counts), len(counts)))
        return NestedSums(self.n, graph, counts)

    def _without(self, deaths: Array) -> tuple[Array, list[Edges]]:
        """The node of each risk set, less those rows at the time of their death; and the edges."""
        last = self.last.copy()
        last[deaths] -= 1
        rows = np.flatnonzero((self.first <= last) & (self.weights > 0))
        return self._chain(rows, last) if self.nested else self._tree(rows, last)

    def _chain(self, rows: Array, last: Array) -> tuple[Array, list[Edges]]:
        """Nested risk sets: each is the next one of its stratum, plus the rows that leave in between."""
        nodes = self.n + np.arange(len(self.times))[::-1]
        linked = np.flatnonzero(self.strata[:-1] == self.strata[1:])
        links = (nodes[linked], nodes[linked + 1], np.ones(len(linked)))
        return nodes, [(nodes[last[rows]], rows, self.weights[rows]), links]

    def _tree(self, rows: Array, last: Array) -> tuple[Array, list[Edges]]:
        """Late entry: a segment tree over the event times, in which node v is part of nodes 2v and 2v + 1.

        A row joins the O(log K) nodes that tile its time at risk, so that each leaf sums its own risk set.
        """
        n = self.n
        count = len(self.times)
        below = np.arange(2, 2 * count)
        edges = [(n + below, n + below // 2, np.ones(len(below)))]
        low = self.first[rows] + count
        high = last[rows] + 1 + count
        while len(rows):
            for odd, node in ((low % 2 == 1, low), (high % 2 == 1, high - 1)):
                edges.append((n + node[odd], rows[odd], self.weights[rows[odd]]))
            low = (low + 1) // 2
            high = high // 2
            uncovered = low < high
            rows = rows[uncovered]
            low = low[uncovered]
            high = high[uncovered]
        return n + count + np.arange(count), edges
