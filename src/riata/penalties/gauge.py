"""The least lam at which a fused penalty, with an l1 term, holds the coefficients at the null model.

That is the greatest ratio, over sets S of coefficients, of the negative gradient's sum over S to the cost of
raising S alone. Dinkelbach's method finds it: the prox at the best ratio so far has a better set among its
level sets.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.differences.graph import least_scale
from riata.penalties.blocks import Level
from riata.penalties.fused import TotalVariation
from riata.penalties.term import Strength

MARGIN = 1 + 1e-12  # so that rounding leaves no step at the lam returned


def least_lam(term: TotalVariation, strength: Strength, l1: Level, descent: Array, metric: Array) -> float:
    """`descent`, the negative gradient, must sum to 0 over each connected set that has no l1 term."""
    if not (l1.present.any() or strength.fixed):
        if term.network:
            return least_scale(term.network, descent, strength.rate * term.costs) * MARGIN
        return chain_lam(term, strength.rate, descent)
    target = np.divide(descent, metric, out=np.zeros(term.n), where=metric > 0)
    lam = 0.0
    while True:
        moved = term.denoise(target, metric, strength.at(lam), l1.at(lam))
        best = max(_best_ratio(term, strength, l1, sign * descent, sign * moved) for sign in (1, -1))
        if best <= lam:
            return lam
        lam = best * MARGIN


def chain_lam(term: TotalVariation, rate: float, descent: Array) -> float:
    """On a chain alone the duals are partial sums of `descent`, and the largest must fit within its edge."""
    duals = np.abs(np.cumsum(descent)[:-1])
    costs = rate * term.costs
    return float(np.max(duals[costs > 0] / costs[costs > 0], initial=0.0)) * MARGIN


def _best_ratio(term: TotalVariation, strength: Strength, l1: Level, descent: Array, moved: Array) -> float:
    """The best among the sets {moved >= t}, t > 0."""
    order = np.argsort(-moved)
    rank = np.empty(term.n, np.intp)
    rank[order] = np.arange(term.n)
    ends = rank[term.graph.tails], rank[term.graph.heads]
    opens = np.minimum(*ends)
    closes = np.maximum(*ends)
    cut, crossings = (
        np.cumsum(np.bincount(opens, weights, term.n) - np.bincount(closes, weights, term.n))
        for weights in (term.costs, term.costs > 0)
    )
    gain = np.cumsum((descent - l1.fixed)[order]) - strength.fixed * cut
    cost = np.cumsum(l1.rate[order]) + strength.rate * np.where(crossings > 0, cut, 0.0)
    levels = np.append(moved[order], -np.inf)
    usable = (levels[:-1] > np.maximum(levels[1:], 0)) & (cost > 0)
    return float(np.max(gain[usable] / cost[usable], initial=0.0))
