"""The least lam at which a fused penalty, with an l1 term, outweighs a given pull on the coefficients.

That is the greatest ratio, over sets S of coefficients, of the pull on S to the cost of lifting S alone.
Dinkelbach's method finds it: the prox at the best ratio so far has a better set among its level sets.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.differences.graph import least_scale
from riata.penalties.blocks import Level
from riata.penalties.fused import TotalVariation
from riata.penalties.term import Strength

MARGIN = 1 + 1e-12  # so that rounding leaves no step at the lam returned


def least_lam(term: TotalVariation, strength: Strength, l1: Level, pull: Array, metric: Array) -> float:
    """`pull` must be balanced over each connected set of coefficients that has no l1 term."""
    if not (l1.present.any() or strength.fixed):
        if term.network:
            return least_scale(term.network, pull, strength.rate * term.costs) * MARGIN
        return chain_lam(term, strength.rate, pull)
    target, lam = np.divide(pull, metric, out=np.zeros(term.n), where=metric > 0), 0.0
    while True:
        moved = term.denoise(target, metric, strength.at(lam), l1.at(lam))
        best = max(_best_ratio(term, strength, l1, sign * pull, sign * moved) for sign in (1, -1))
        if best <= lam:
            return lam
        lam = best * MARGIN


def chain_lam(term: TotalVariation, rate: float, pull: Array) -> float:
    """On a chain alone the duals are partial sums of the pull, and the largest must fit within its edge."""
    duals, costs = np.abs(np.cumsum(pull)[:-1]), rate * term.costs
    return float(np.max(duals[costs > 0] / costs[costs > 0], initial=0.0)) * MARGIN


def _best_ratio(term: TotalVariation, strength: Strength, l1: Level, pull: Array, moved: Array) -> float:
    """The best among the sets {moved >= t}, t > 0."""
    order = np.argsort(-moved)
    rank = np.empty(term.n, np.intp)
    rank[order] = np.arange(term.n)
    ends = rank[term.graph.tails], rank[term.graph.heads]
    opens, closes = np.minimum(*ends), np.maximum(*ends)
    cut, crossings = (
        np.cumsum(np.bincount(opens, weights, term.n) - np.bincount(closes, weights, term.n))
        for weights in (term.costs, term.costs > 0)
    )
    gain = np.cumsum((pull - l1.fixed)[order]) - strength.fixed * cut
    cost = np.cumsum(l1.rate[order]) + strength.rate * np.where(crossings > 0, cut, 0.0)
    levels = np.append(moved[order], -np.inf)
    usable = (levels[:-1] > np.maximum(levels[1:], 0)) & (cost > 0)
    return float(np.max(gain[usable] / cost[usable], initial=0.0))
