"""From an answer that is right to rounding to one whose zeros, bounds and ties are exact."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from riata._common.arrays import Array
from riata.penalties.bounds import Box
from riata.problem import Point, Problem

MAX_ERROR_RATIO = 1e3  # a far less certain coefficient must not bridge the gap between two certain ones


def on_face(problem: Problem, point: Point, tiny: Array) -> Point:
    """Close each gap below `tiny`, which has an entry per coefficient, between it and 0, a bound or a tie."""
    coef = point.coef
    size = problem.size
    lower = np.full(size, -np.inf)
    upper = np.full(size, np.inf)
    pairs = np.zeros((0, 2), dtype=np.intp)
    for term in problem.terms:
        if isinstance(term, Box):
            lower = np.maximum(lower, term.lower)
            upper = np.minimum(upper, term.upper)
        if term.strength.at(point.lam):
            pairs = np.vstack([pairs, term.ties()])
    if any(term.is_constraint or term.strength.at(point.lam) for term in problem.coupled):
        coef = with_equal_sizes(coef, tiny)
    i, j = pairs.T
    tied = abs(coef[i] - coef[j]) <= np.maximum(tiny[i], tiny[j])
    count = size
    piece = np.arange(size)
    if tied.any():
        graph = sp.coo_array((np.ones(tied.sum()), (i[tied], j[tied])), (size, size))
        count, piece = connected_components(graph)

    # Each piece takes one value: that of its best determined member, which is the one with the least `tiny`.
    order = np.lexsort((tiny, piece))
    leaders = order[np.searchsorted(piece[order], np.arange(count))]
    value = coef[leaders]
    near = tiny[leaders]
    least = np.full(count, -np.inf)
    most = np.full(count, np.inf)
    np.maximum.at(least, piece, lower)
    np.minimum.at(most, piece, upper)
    targets = np.array([np.clip(0.0, least, most), least, most])
    value = np.clip(value, least, most)
    nearest = targets[np.argmin(abs(targets - value), axis=0), np.arange(count)]
    return replace(point, coef=np.where(abs(nearest - value) <= near, nearest, value)[piece])


def with_equal_sizes(coef: Array, tiny: Array) -> Array:
    """Give one size to the coefficients whose sizes agree to within `tiny`.

    A face that holds b_i - b_j or b_i + b_j at zero leaves just rounding there, whatever formula it is of.
    """
    order = np.argsort(abs(coef))
    sizes = abs(coef)[order]
    error = tiny[order]
    smaller = np.minimum(error[1:], error[:-1])
    allowed = np.minimum(np.maximum(error[1:], error[:-1]), MAX_ERROR_RATIO * smaller)
    # Sizes that may be zero are left to be judged one by one.
    tied = (np.diff(sizes) <= allowed) & (sizes[:-1] > error[:-1]) & (sizes[1:] > error[1:])
    starts = np.append(True, ~tied)
    run = np.cumsum(starts) - 1
    best_determined = np.lexsort((error, run))[starts]
    result = np.empty_like(coef)
    result[order] = sizes[best_determined][run]
    return np.copysign(result, coef)


def between(start: Point, end: Point, share: float) -> Point:
    """The point that share of the way from `start` to `end`, with every value that they have in common."""
    if share == 1:
        return end
    return Point(
        start.lam + share * (end.lam - start.lam),
        start.coef + share * (end.coef - start.coef),
        start.intercept + share * (end.intercept - start.intercept),
    )
