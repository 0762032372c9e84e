"""Trend filtering by an active set of knots.

    minimise  1/2 sum_i w_i (y_i - t_i)^2 + lam |D t|_1,    D the differences of order degree + 1 at points x

Fit the discrete spline with the current knots and signs; drop the knots whose jumps take the wrong sign; add
the points where the dual u most exceeds lam; repeat. The answer is exact when there is nothing to add.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import minimum_filter1d

from riata.compiled import kernel
from riata.differences.arrays import Floats, Indices
from riata.differences.splines import Spline, SplineFitter, spacings

MAX_ROUNDS = 2000
SLACK = 1e-11  # |u| may exceed lam by this share: the rounding of u
REACH=2
BIN = 8
MIN_BINS = 500
LOG=[]

@dataclass(frozen=True)
class Trend:
    """A fit in stages: row m of `stages` is z_m, and of `duals` is v_(m+1), as `splines` defines them."""

    spline: Spline
    stages: Floats
    duals: Floats


class TrendFilter:
    """Solves at one lam after another, each from the last one's knots. x increases, and w is positive."""

    def __init__(self, x: Floats, y: Floats, w: Floats, degree: int) -> None:
        self.x, self.knots, self.signs = x, np.empty(0, np.intp), np.empty(0)
        self.fitter = SplineFitter(spacings(x, degree), np.array(y), np.array(w))
        self.duals = np.empty((degree + 1, len(x)))
        # The penalty does not see the least-squares polynomial, so it is set aside, and costs no digits.
        self.polynomial = np.zeros((degree + 1, len(x)))
        for _ in range(2):
            self.fitter.fit(self.knots, self.signs)
            for m in range(degree + 1):
                self.polynomial[m] += self.fitter.stage(m)
            self.fitter.y -= self.fitter.stage(0)
        self.fitter.fit(self.knots, self.signs)
        self._find_duals()
        self.lam_max = float(np.abs(self.duals[-1]).max())

    @cached_property
    def coarse(self) -> "TrendFilter":
        """The same problem on the means of runs of points, whose knots are a good first guess."""
        starts, w = np.arange(0, len(self.x), BIN), self.fitter.w
        mass = np.add.reduceat(w, starts)
        x, y = (np.add.reduceat(w * values, starts) / mass for values in (self.x - self.x[0], self.fitter.y))
        return TrendFilter(x, y, mass, self.fitter.degree)

    def solve(self, lam: float) -> Trend:
        """The fit at `lam`."""
        jumps = self._find_knots(lam)
        stages = self.polynomial + [self.fitter.stage(m) for m in range(len(self.duals))]
        spline = Spline(self.x, self.knots, jumps, stages[:, self.fitter.bounds[1:] - 1].T)
        return Trend(spline, stages, self.duals.copy())

    def _find_knots(self, lam: float) -> Floats:
        """Move the knots to their optimum. Returns the jumps."""
        if len(self.x) >= BIN * MIN_BINS and len(self.knots) < len(self.x) / BIN**2:
            self.coarse._find_knots(lam)
            self.knots = self.coarse.knots * BIN - (BIN - 1) * self.fitter.degree // 2
            self.signs = self.coarse.signs
        jumps, reach, best, seen = np.zeros(len(self.knots)), REACH, np.inf, set()
        for _ in range(MAX_ROUNDS):
            jumps = self._drop(lam, jumps, reach)
            objective = self._find_duals() + lam * np.abs(jumps).sum()
            found = _violations(self.duals[-1], self.fitter.bounds, lam * (1 + SLACK))
            state = hash((self.knots.tobytes(), self.signs.tobytes()))
            LOG.append((len(jumps),len(found),reach,objective,abs(self.duals[-1]).max()/lam-1))
            if not len(found) or (state in seen and reach > len(self.x)):
                break
            if objective >= best:
                reach = min(4 * reach, 2 * len(self.x))
            best = min(best, objective)
            seen.add(state) if reach > len(self.x) else None
            places = np.searchsorted(self.knots, found)
            self.knots, jumps = np.insert(self.knots, places, found), np.insert(jumps, places, 0.0)
            self.signs = np.insert(self.signs, places, np.sign(self.duals[-1, found]))
        return jumps

    def _drop(self, lam: float, jumps: Floats, reach: int) -> Floats:
        """Drop knots until the fit's jumps have their signs. Returns those jumps.

        Moving from `jumps` towards the fit and dropping the first to reach zero always lowers the objective,
        but drops one knot for each fit. Distant knots barely interact, so each takes the step that suits those
        within `reach` of it; the caller widens the reach whenever that fails to make progress.
        """
        while True:
            target = self.fitter.fit(self.knots, lam * self.signs)
            wrong = target * self.signs <= 0
            if not wrong.any():
                return target
            share = np.ones(len(jumps))
            share[wrong] = np.abs(jumps[wrong]) / (np.abs(jumps[wrong]) + np.abs(target[wrong]) + 1e-300)
            step = minimum_filter1d(share, 2 * min(reach, len(share)) + 1, mode="nearest")
            keep = ~wrong | (share > step)
            jumps = (jumps + step * (target - jumps))[keep]
            self.knots, self.signs = self.knots[keep], self.signs[keep]

    def _find_duals(self) -> float:
        """Fill in the duals of the last fit, and return its loss."""
        residual = self.fitter.y - self.fitter.stage(0)
        weighted = self.fitter.w * residual
        self.fitter.duals(weighted, self.duals)
        return 0.5 * float(weighted @ residual)


@kernel
def _violations(u: Floats, bounds: Indices, limit: float) -> Indices:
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
