"""The stages of a trend and of its dual, recovered from a point and the data alone.

Differencing t, or summing its residual, magnifies rounding by N to the power degree + 1. So those only
suggest the knots. Given knots and signs the KKT conditions are linear, and in stages they are banded and
well conditioned. Their solution shows any knot that the point's rounding hid or invented.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from riata._common.arrays import EPS, Array
from riata._numerics.differences.stages import Spline, Stages, spacings
from riata.problem import Point
from riata.problem.signals.trend import TrendProblem

MARGINS = (0.0, 1e-11, 1e-9, 1e-7, 1e-5)  # below which a jump may be noise, as shares of the signal's spread
MAX_CORRECTIONS = 15  # of one guess at the knots
MAX_GUESSES = 3  # that are corrected
SLACK = 1e-10  # |u| may exceed lam by this share: the rounding of u


class Recovered(NamedTuple):
    """The stages for y less its polynomial, and whether their signs and dual are a solution's."""

    stages: Stages
    signs: Array
    optimal: bool


def recover(problem: TrendProblem, point: Point) -> Recovered:
    """A solution on knots near the point's own, or else the fit on those knots that is nearest the point."""
    target = point.coef - problem.polynomial

    def distance(each: Recovered) -> float:
        return float(np.abs(problem.norms * (each.stages.values[0] - target)).max())

    tried: list[Recovered] = []
    seen = set()
    for signs in _guesses(problem, point):
        key = hash(signs.tobytes())
        if key in seen:
            continue
        seen.add(key)
        found = _checked(problem, point.lam, signs)
        if found.optimal:
            return found
        tried = sorted([*tried, found], key=distance)[:MAX_GUESSES]
    for found in tried:
        for _ in range(MAX_CORRECTIONS):
            signs = _corrected(problem, point.lam, found.stages, found.signs)
            key = hash(signs.tobytes())
            if key in seen:
                break
            seen.add(key)
            found = _checked(problem, point.lam, signs)
            if found.optimal:
                return found
    return tried[0]


def spline_of(problem: TrendProblem, stages: Stages) -> Spline:
    """The spline of recovered stages, with the polynomial put back."""
    term = problem.term
    values = stages.values + problem.polynomial_stages()
    return Spline.of(term.x, term.bounds, term.places, stages.knots, stages.jumps, values)


def on_knots(problem: TrendProblem, lam: float, signs: Array) -> Stages:
    """Solve the KKT equations with a knot wherever `signs` is not zero. Each point has 2 (k + 1) unknowns:

    v_m[p] - v_m[p+1] = h_(m-1)[p] v_(m-1)[p],    z_m[p] - z_m[p-1] = h_(m+1)[p] z_(m+1)[p],

    and z_k[p] = z_k[p-1] off the knots, while u[p] = lam signs[p] on them.
    """
    term = problem.term
    n = problem.size
    count = problem.term.degree + 1
    knots = np.flatnonzero(signs)
    run = np.repeat(np.arange(len(term.bounds) - 1), np.diff(term.bounds))
    # Units in which a piece has length 1 and weight 1.
    pieces = np.bincount(run[knots], minlength=run[-1] + 1) + 1
    spans = term.x[term.bounds[1:] - 1] - term.x[term.bounds[:-1]]
    length = (np.where(spans > 0, spans, 1.0) / pieces)[run]
    mass = (np.bincount(run, problem.loss.weights) / pieces)[run]
    h = spacings(term.x, term.places, term.degree) / length
    w = problem.loss.weights / mass

    # Entry [p, m] is v_(m+1)[p], and [p, count + m] is z_m[p]. An equation has the place of its multiplier.
    offsets = (0, count, -count, count + 1, -count - 1)
    rows = np.zeros((5, n, 2 * count))
    right = np.zeros((n, 2 * count))
    own, ahead, behind, next_stage, last_stage = rows
    for m in range(count):
        started = term.places >= m
        begun = term.places > m
        own[:, count + m] = ~started
        behind[:, count + m] = started
        ahead[:, count + m] = -1.0 * started
        if m:
            last_stage[:, count + m] = -h[m] * started
        if m < term.degree:
            next_stage[:, m] = -h[m + 1] * begun
        else:
            begun = begun & (signs == 0)
        own[:, m] = ~begun
        ahead[:, m] = begun
        behind[:, m] = -1.0 * begun
    own[:, count] = w
    right[:, count] = w * problem.detrended
    right[:, term.degree] = lam * signs / (mass * length**term.degree)
    solution = _solve_banded(offsets, rows.reshape(5, -1), right.ravel())

    powers = length ** np.arange(count)[:, None]
    duals, values = solution.reshape(n, 2, count).transpose(1, 2, 0)
    duals = duals * powers * mass
    values = values / powers
    duals[-1, knots] = lam * signs[knots]
    return Stages(knots, values[-1, knots] - values[-1, knots - 1], values, duals)


def _solve_banded(offsets: tuple[int, ...], rows: Array, right: Array) -> Array:
    """Row i has rows[j, i], which is overwritten, in column i + offsets[j]."""
    size = len(right)
    width = max(offsets)
    band = np.zeros((3 * width + 1, size), order="F")
    for offset, diagonal in zip(offsets, rows, strict=True):
        band[2 * width - offset] = diagonal[:] = np.roll(diagonal, offset)
    matrix = sp.dia_array((rows, offsets), (size, size))
    factor, pivots, _ = lapack.dgbtrf(band, width, width, overwrite_ab=True)
    solution = np.zeros(size)
    for _ in range(3):  # solve, then refine twice
        solution += lapack.dgbtrs(factor, width, width, right - matrix @ solution, pivots)[0]
    return solution


def _guesses(problem: TrendProblem, point: Point) -> Iterator[Array]:
    """Signs of the jumps: the witness's, those that stand above noise, and where the residual's sums peak."""
    term = problem.term
    signs = np.zeros(problem.size, np.int8)
    if point.witness is not None:
        signs[point.witness.knots] = np.sign(point.witness.jumps)
        yield signs.copy()
    places = term.places > term.degree
    jumps = term.jumps(point.coef)
    sizes = abs(term.operator).sum(axis=1)
    for margin in MARGINS:
        signs[places] = np.sign(jumps) * (np.abs(jumps) > margin * sizes * np.abs(problem.detrended).max())
        yield signs.copy()
    residual = problem.loss.y - point.coef
    sums = problem.loss.weights * (residual - problem.least_squares(residual))
    for spacing in spacings(term.x, term.places, term.degree):
        sums = np.cumsum((spacing * sums)[::-1])[::-1]
        sums -= np.repeat(np.append(sums[term.bounds[1:-1]], 0.0), np.diff(term.bounds))
    yield _peaks(sums * places, 0.999 * point.lam)


def _peaks(duals: Array, limit: Array | float) -> Array:
    """The signs of the duals where their size has a local maximum above `limit`."""
    signs = np.zeros(len(duals), np.int8)
    for sign in (1, -1):
        padded = np.pad(sign * duals, 1)
        signs[(padded[1:-1] > limit) & (padded[1:-1] >= padded[:-2]) & (padded[1:-1] > padded[2:])] = sign
    return signs


def _checked(problem: TrendProblem, lam: float, signs: Array) -> Recovered:
    """A jump that goes the wrong way by mere rounding is no jump."""
    stages = on_knots(problem, lam, signs)
    noise = 1e3 * EPS * np.maximum.reduceat(np.abs(stages.values[-1]), problem.term.bounds[:-1])
    noise = noise[np.searchsorted(problem.term.bounds, stages.knots, "right") - 1]
    real = (stages.jumps * signs[stages.knots] > 0) | (np.abs(stages.jumps) > noise)
    stages = Stages(stages.knots[real], stages.jumps[real], stages.values, stages.duals)
    return Recovered(stages, signs, np.array_equal(_corrected(problem, lam, stages, signs), signs))


def _corrected(problem: TrendProblem, lam: float, stages: Stages, signs: Array) -> Array:
    """Without the knots whose jumps go the wrong way; if there are none, with those where |u| exceeds lam."""
    signs = signs.copy()
    wrong = stages.knots[stages.jumps * signs[stages.knots] < 0]
    if lam and len(wrong):
        signs[wrong] = 0
        return signs
    peaks = _peaks(stages.duals[-1], lam * (1 + SLACK) + problem.dual_rounding)
    return np.where((signs == 0) & (problem.term.places > problem.term.degree), peaks, signs)
