"""Trend filtering by an active set of knots.

    minimise  1/2 sum_i w_i (y_i - t_i)^2 + lam |D t|_1,    D the differences of order degree + 1 at points x

Fit the discrete spline with the current knots and signs; drop the knots whose jumps take the wrong sign; add
the points where the dual u most exceeds lam; repeat. The answer is exact when there is nothing to add.
All runs are solved together: the knots that part them have the sign 0, cost nothing and are never dropped.
"""

from functools import cached_property

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.differences.stages import Stages
from riata._numerics.jit import kernel
from riata.solvers.signal.splines import SplineFitter

MAX_ROUNDS = 500
SLACK = 1e-11  # |u| may exceed lam by this share: the rounding of u
BIN = 8  # points to each one of the coarse problem
MIN_BINS = 500


class TrendFilter:
    """Solves at one lam after another, each from the last one's knots. x increases, and w is positive."""

    def __init__(self, x: Array, runs: Array, y: Array, w: Array, degree: int) -> None:
        self.x, self.runs, self.lengths = x, runs, np.diff(runs)
        self.fitter = SplineFitter(x, runs, np.array(y), np.array(w), degree)
        self.joints = np.flatnonzero(self.fitter.places <= degree)[degree + 1 :]
        self.knots, self.signs = self.joints, np.zeros(len(self.joints))
        self.duals = np.empty((degree + 1, len(x)))
        # The penalty does not see the least-squares polynomial, so it is set aside, and costs no digits.
        self.polynomial = np.zeros((degree + 1, len(x)))
        for _ in range(2):
            self.fitter.fit(self.knots, self.signs)
            for m in range(degree + 1):
                self.fitter.add_stage(m, self.polynomial[m])
            self.fitter.y = y - self.polynomial[0]
        self.magnitudes, left = (np.maximum.reduceat(np.abs(v), runs[:-1]) for v in (y, self.fitter.y))
        self.fitter.y[np.repeat(left <= 16 * EPS * self.magnitudes, self.lengths)] = 0.0  # y is a polynomial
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
        w, x = self.fitter.w, self.x - np.repeat(self.x[self.runs[:-1]], self.lengths)
        mass = np.add.reduceat(w, self.bins)
        x, y = (np.add.reduceat(w * values, self.bins) / mass for values in (x, self.fitter.y))
        return TrendFilter(x, np.searchsorted(self.bins, self.runs), y, mass, self.fitter.degree)

    def solve(self, lam: float, rounds: int | None = None) -> Stages:
        """The fit at `lam`, or the best that so many rounds reach. Its duals last until the next fit."""
        jumps, values = self._find_knots(lam, rounds or MAX_ROUNDS), self.polynomial.copy()
        for m, stage in enumerate(values):
            self.fitter.add_stage(m, stage)
        real = self.fitter.places[self.knots] >= len(values)
        return Stages(self.knots[real], jumps[real], values, self.duals)

    def _set_knots(self, knots: Array, signs: Array) -> None:
        self.knots, firsts = np.unique(np.append(self.joints, knots), return_index=True)
        self.signs = np.append(np.zeros(len(self.joints)), signs)[firsts]

    def _find_knots(self, lam: float, rounds: int) -> Array:
        """Move the knots to their optimum. Returns the jumps."""
        n, degree = len(self.x), self.fitter.degree
        if lam == 0:
            knots = np.arange(degree + 1, n)
            jumps = self.fitter.fit(knots, np.zeros(len(knots)))
            noise = np.repeat(self.magnitudes, self.lengths) * 2 ** (degree + 3) * EPS
            real = abs(jumps) > noise[knots] / self.fitter.h[1:, knots].prod(axis=0)
            self._set_knots(knots[real], np.sign(jumps[real]))
            rounds = 1
        elif lam >= self.lam_max:
            self.knots, self.signs, rounds = self.joints, np.zeros(len(self.joints)), 1
        elif self.lengths.max() >= BIN * MIN_BINS and len(self.knots) - len(self.joints) < n / BIN**3:
            self.coarse._find_knots(lam, rounds)
            real = self.coarse.signs != 0
            knots = self.coarse.knots[real]
            middles = (self.bins[knots] + self.bins[knots - degree] + degree + 1) // 2
            self._set_knots(middles, self.coarse.signs[real])
        jumps, reach, best, seen = np.zeros(len(self.knots)), 2, np.inf, set()
        for left in reversed(range(rounds)):
            jumps = self._drop(lam, jumps, reach)
            objective = self._find_duals() + lam * np.abs(jumps * self.signs).sum()
            found = _violations(self.duals[-1], self.fitter.bounds, lam * (1 + SLACK))
            state = hash((self.knots.tobytes(), self.signs.tobytes(), reach))
            if not (left and len(found)) or (state in seen and reach >= len(self.knots)):
                break
            if state in seen or objective > best * (1 + 1e-12):
                reach = min(4 * reach, n)
            best = min(best, objective)
            seen.add(state)
            knots = np.concatenate((self.knots, found))
            order = knots.argsort(kind="stable")
            self.knots, jumps = knots[order], np.concatenate((jumps, np.zeros(len(found))))[order]
            self.signs = np.concatenate((self.signs, np.sign(self.duals[-1, found])))[order]
        return jumps

    def _drop(self, lam: float, jumps: Array, reach: int) -> Array:
        """Drop knots until the fit's jumps have their signs. Returns those jumps.

        Moving from `jumps` towards the fit and dropping the first to reach zero always lowers the objective,
        but drops one knot for each fit. Distant knots barely interact, so each takes the step that suits
        those within `reach` of it; the caller widens the reach whenever that fails to make progress.
        """
        while True:
            target = self.fitter.fit(self.knots, lam * self.signs)
            keep = _step_towards(jumps, target, self.signs, reach)
            if not lam or keep.all():
                return target
            self.knots, self.signs, jumps = self.knots[keep], self.signs[keep], jumps[keep]

    def _find_duals(self) -> float:
        """Fill in the duals of the last fit, and return its loss."""
        residual = -self.fitter.y
        self.fitter.add_stage(0, residual)
        weighted = self.fitter.w * np.negative(residual, out=residual)
        self.fitter.duals(weighted, self.duals)
        return 0.5 * float(np.einsum("i,i", weighted, residual))


@kernel
def _step_towards(jumps: Array, target: Array, signs: Array, reach: int) -> Array:
    """Move each jump until the first within `reach` in its run is zero. Returns False for those first."""
    count = len(jumps)
    share, keep = np.ones(count), np.ones(count, np.bool_)
    for j in range(count):
        if signs[j] and target[j] * signs[j] <= 0:
            share[j], keep[j] = abs(jumps[j]) / (abs(jumps[j]) + abs(target[j]) + 1e-300), False
    window, first, last = np.empty(count, np.intp), 0, 0  # of increasing shares, for a running minimum
    ahead = 0
    for j in range(count):
        if not signs[j]:
            ahead, first = j + 1, last
            continue
        while ahead < count and ahead <= j + reach and signs[ahead]:
            while last > first and share[window[last - 1]] >= share[ahead]:
                last -= 1
            window[last], last, ahead = ahead, last + 1, ahead + 1
        first += window[first] < j - reach
        step = share[window[first]]
        keep[j] |= share[j] > step
        jumps[j] += step * (target[j] - jumps[j])
    return keep


@kernel
def _violations(u: Array, bounds: Array, limit: float) -> Array:
    """Between each pair of knots, the highest point above `limit` and the lowest below `-limit`, in order."""
    found, count = np.empty(2 * len(bounds), np.intp), 0
    for j in range(len(bounds) - 1):
        high, low, top, bottom = limit, -limit, -1, -1
        for p in range(bounds[j] + 1, bounds[j + 1]):
            if u[p] > high:
                high, top = u[p], p
            if u[p] < low:
                low, bottom = u[p], p
        for p in (min(top, bottom), max(top, bottom)):
            found[count] = p
            count += p >= 0
    return found[:count]
