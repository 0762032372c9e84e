"""How well a score orders the rows: AUC and concordance. Scores equal up to rounding count a half."""

import numpy as np

from riata._common.arrays import Array
from riata._common.times import merge_ties
from riata._numerics.jit import kernel


def area_under_curve(scores: Array, failures: Array, successes: Array) -> Array:
    """The chance that a success outscores a failure, for each score of a batch; NaN without both."""

    def area(score: Array) -> float:
        ranks = _ranks(score)
        level = np.bincount(ranks, failures)
        return float(np.bincount(ranks, successes) @ (np.cumsum(level) - level / 2))

    return np.apply_along_axis(area, -1, scores) / (successes.sum() * failures.sum() or np.nan)


def concordance(scores: Array, first: Array, last: Array, event: Array, weights: Array) -> Array:
    """Harrell's C for each score of a batch: the chance that an event outscores a row that outlives it.

    Row i is at risk at the event times numbered first[i] to last[i]. NaN if no pair is comparable.
    """
    rows = np.flatnonzero((first <= last) & (weights > 0))
    events = rows[event[rows]]
    if not len(events):
        return np.full(scores.shape[:-1], np.nan)
    # Going forward in time, a row joins the survivors (+1), leaves them (-1), and, if it dies, is compared
    # with them (0). All the deaths of one time leave before any of them is compared.
    when = np.concatenate([3 * first[rows], 3 * (last + ~event)[rows] + 1, 3 * last[events] + 2])
    order = np.argsort(when, kind="stable")
    who = np.concatenate([rows, rows, events])[order]
    action = np.repeat([1, -1, 0], [len(rows), len(rows), len(events)])[order]
    if not np.cumsum(action)[action == 0].any():
        return np.full(scores.shape[:-1], np.nan)

    def share(score: Array) -> float:
        return _concordant_share(_ranks(score)[who], action, weights[who])

    return np.apply_along_axis(share, -1, scores)


def _ranks(score: Array) -> Array:
    """From 0, with one rank for each set of tied scores."""
    distinct, ranks = np.unique(score, return_inverse=True)
    if not np.isfinite(distinct).all():
        return ranks
    return np.cumsum(np.diff(merge_ties(distinct), prepend=distinct[0]) > 0)[ranks]


@kernel
def _concordant_share(ranks: Array, action: Array, weights: Array) -> float:
    tree = np.zeros(ranks.max() + 2)  # a Fenwick tree of the survivors' weight at each rank
    survivors = 0.0  # their total weight
    concordant = 0.0
    comparable = 0.0
    for i in range(len(ranks)):
        if action[i]:
            survivors += action[i] * weights[i]
            node = ranks[i] + 1
            while node < len(tree):
                tree[node] += action[i] * weights[i]
                node += node & -node
        else:
            comparable += weights[i] * survivors
            for node in (ranks[i], ranks[i] + 1):  # half of those below, and half of those not above
                while node > 0:
                    concordant += weights[i] * tree[node] / 2
                    node -= node & -node
    return concordant / comparable
