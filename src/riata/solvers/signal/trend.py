"""Trend filtering (Kim, Koh, Boyd and Gorinevsky, 2009; Tibshirani, 2014) by an active set of knots.

    minimise  1/2 sum_i w_i (y_i - t_i)^2 + lam |D t|_1,    D the differences of order degree + 1 at points x

The dual u has D'u = w (y - t) and |u| <= lam, with equality at each knot, in the sign of its jump.

Fit the discrete spline with the current knots and signs; drop the knots whose jumps take the wrong sign; add
the points where the dual u most exceeds lam; repeat. The answer is exact when there is nothing to add.
All runs are solved together: the `separators`, the knots between them, have the sign 0 and are never dropped.
"""

from functools import cached_property

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.differences.stages import Stages
from riata._numerics.jit import kernel
from riata.solvers.signal.splines import SplineFitter

MAX_ROUNDS = 500  # of adding knots, which only a cycle of rounding should reach
SLACK = 1e-11  # |u| may exceed lam by this share: the rounding of u
BIN = 8  # points to each one of the coarse problem
MIN_BINS = 500  # in the longest run, for a coarse problem to repay its cost
FIRST_RADIUS = 2  # in knots: see `_drop_knots`


class TrendFilter:
    """Solves at one lam after another, each from the last one's knots. x increases, and w is positive."""

    def __init__(self, x: Array, runs: Array, y: Array, w: Array, degree: int) -> None:
        self.x = x
        self.runs = runs
        self.lengths = np.diff(runs)
        self.fitter = SplineFitter(x, runs, np.array(y), np.array(w), degree)
        self.separators = np.flatnonzero(self.fitter.places <= degree)[degree + 1 :]
        self._clear_knots()
        self.duals = np.empty((degree + 1, len(x)))
        # The penalty does not see the least-squares polynomial, so it is set aside, and costs no digits.
        self.polynomial = np.zeros((degree + 1, len(x)))
        for _ in range(2):  # the second fit removes the rounding of the first
            self.fitter.fit(self.knots, self.signs)
            for m in range(degree + 1):
                self.fitter.add_stage(m, self.polynomial[m])
            self.fitter.y = y - self.polynomial[0]
        self.magnitudes = np.maximum.reduceat(np.abs(y), runs[:-1])
        is_polynomial = np.maximum.reduceat(np.abs(self.fitter.y), runs[:-1]) <= 16 * EPS * self.magnitudes
        self.fitter.y[np.repeat(is_polynomial, self.lengths)] = 0.0
        self.fitter.fit(self.knots, self.signs)
        self._find_duals()
        self.lam_max = float(np.abs(self.duals[-1]).max())

    @cached_property
    def bins(self) -> Array:
        """The first point of each bin. A short run keeps all of its points."""
        short = np.repeat(self.lengths < BIN**2, self.lengths)
        return np.flatnonzero(short | (self.fitter.places % BIN == 0))

    @cached_property
    def coarse(self) -> "TrendFilter":
        """The same problem on the means of the bins, whose knots are a good first guess."""
        w = self.fitter.w
        x = self.x - np.repeat(self.x[self.runs[:-1]], self.lengths)
        bin_weights = np.add.reduceat(w, self.bins)
        x, y = (np.add.reduceat(w * values, self.bins) / bin_weights for values in (x, self.fitter.y))
        return TrendFilter(x, np.searchsorted(self.bins, self.runs), y, bin_weights, self.fitter.degree)

    def solve(self, lam: float, max_rounds: int | None = None) -> Stages:
        """The fit at `lam`, or the best that so many rounds reach. Its duals last until the next fit."""
        jumps = self._find_knots(lam, max_rounds or MAX_ROUNDS)
        values = self.polynomial.copy()
        for m, stage in enumerate(values):
            self.fitter.add_stage(m, stage)
        interior = self.fitter.places[self.knots] > self.fitter.degree
        return Stages(self.knots[interior], jumps[interior], values, self.duals)

    def _clear_knots(self) -> None:
        self.knots = self.separators
        self.signs = np.zeros(len(self.separators))

    def set_knots(self, knots: Array, signs: Array) -> None:
        self.knots, firsts = np.unique(np.append(self.separators, knots), return_index=True)
        self.signs = np.append(np.zeros(len(self.separators)), signs)[firsts]

    def _interpolate(self) -> None:
        """Put a knot wherever y itself jumps by more than rounding."""
        degree = self.fitter.degree
        knots = np.arange(degree + 1, len(self.x))
        jumps = self.fitter.fit(knots, np.zeros(len(knots)))
        rounding = np.repeat(self.magnitudes, self.lengths) * 2 ** (degree + 3) * EPS
        needed = abs(jumps) > rounding[knots] / self.fitter.h[1:, knots].prod(axis=0)
        self.set_knots(knots[needed], np.sign(jumps[needed]))

    def _start_from_coarse(self, lam: float, max_rounds: int) -> None:
        coarse, degree = self.coarse, self.fitter.degree
        coarse._find_knots(lam, max_rounds)
        interior = coarse.signs != 0
        knots = coarse.knots[interior]
        middles = (self.bins[knots] + self.bins[knots - degree] + degree + 1) // 2
        self.set_knots(middles, coarse.signs[interior])

    def _find_knots(self, lam: float, max_rounds: int) -> Array:
        """Move the knots to their optimum. Returns the jumps."""
        n = len(self.x)
        few_knots = len(self.knots) - len(self.separators) < n / BIN**3
        if lam == 0:
            self._interpolate()
            max_rounds = 1
        elif lam >= self.lam_max:
            self._clear_knots()
            max_rounds = 1
        elif few_knots and self.lengths.max() >= BIN * MIN_BINS:
            self._start_from_coarse(lam, max_rounds)

        jumps = np.zeros(len(self.knots))
        radius = FIRST_RADIUS
        best = np.inf
        seen = set()
        for rounds in range(1, max_rounds + 1):
            jumps = self._drop_knots(lam, jumps, radius)
            objective = self._find_duals() + lam * np.abs(jumps * self.signs).sum()
            entering = _violations(self.duals[-1], self.fitter.basis.bounds, lam * (1 + SLACK))
            state = hash((self.knots.tobytes(), self.signs.tobytes(), radius))
            cycling = state in seen
            if len(entering) == 0 or rounds == max_rounds or (cycling and radius >= len(self.knots)):
                break
            if cycling or objective > best * (1 + 1e-12):
                radius = min(4 * radius, n)
            best = min(best, objective)
            seen.add(state)
            knots = np.concatenate((self.knots, entering))
            order = knots.argsort(kind="stable")
            self.knots = knots[order]
            self.signs = np.concatenate((self.signs, np.sign(self.duals[-1, entering])))[order]
            jumps = np.concatenate((jumps, np.zeros(len(entering))))[order]
        return jumps

    def _drop_knots(self, lam: float, jumps: Array, radius: int) -> Array:
        """Drop knots until the fit's jumps have their signs. Returns those jumps.

        Moving from `jumps` towards the fit and dropping the first to reach zero always lowers the objective,
        but drops one knot for each fit. Distant knots barely interact, so each takes the step that suits
        those within `radius` of it; the caller widens the radius whenever that fails to make progress.
        """
        while True:
            target = self.fitter.fit(self.knots, lam * self.signs)
            keep = _step_towards(jumps, target, self.signs, radius)
            if lam == 0 or keep.all():
                return target
            self.knots = self.knots[keep]
            self.signs = self.signs[keep]
            jumps = jumps[keep]

    def _find_duals(self) -> float:
        """Fill in the duals of the last fit, and return its loss."""
        residual = -self.fitter.y
        self.fitter.add_stage(0, residual)
        weighted = self.fitter.w * np.negative(residual, out=residual)
        self.fitter.duals(weighted, self.duals)
        return 0.5 * float(np.einsum("i,i", weighted, residual))


@kernel
def _step_towards(jumps: Array, target: Array, signs: Array, radius: int) -> Array:
    """Move each jump until the first within `radius` in its run is zero. Returns False for those first."""
    count = len(jumps)
    lengths = np.ones(count)  # of the step at which each jump is zero, if that is before its target
    keep = np.ones(count, np.bool_)
    for j in range(count):
        if signs[j] and target[j] * signs[j] <= 0:
            lengths[j] = abs(jumps[j]) / (abs(jumps[j]) + abs(target[j]) + 1e-300)
            keep[j] = False
    # A sliding minimum: window[head:tail] holds knots of increasing lengths.
    window = np.empty(count, np.intp)
    head = tail = ahead = 0
    for j in range(count):
        if not signs[j]:  # a new run begins
            ahead = j + 1
            head = tail
            continue
        while ahead < count and ahead <= j + radius and signs[ahead]:
            while tail > head and lengths[window[tail - 1]] >= lengths[ahead]:
                tail -= 1
            window[tail] = ahead
            tail += 1
            ahead += 1
        head += window[head] < j - radius
        length = lengths[window[head]]
        keep[j] |= lengths[j] > length
        jumps[j] += length * (target[j] - jumps[j])
    return keep


@kernel
def _violations(u: Array, bounds: Array, limit: float) -> Array:
    """Between each pair of knots, the highest point above `limit` and the lowest below `-limit`, in order."""
    found = np.empty(2 * len(bounds), np.intp)
    count = 0
    for j in range(len(bounds) - 1):
        high, low = limit, -limit
        highest = lowest = -1
        for p in range(bounds[j] + 1, bounds[j + 1]):
            if u[p] > high:
                high = u[p]
                highest = p
            if u[p] < low:
                low = u[p]
                lowest = p
        for p in (min(highest, lowest), max(highest, lowest)):
            if p >= 0:
                found[count] = p
                count += 1
    return found[:count]
