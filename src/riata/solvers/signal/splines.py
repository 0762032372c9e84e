"""Least squares over the discrete splines with given knots, and the dual of that fit.

`stages` defines the stages z_m of a discrete spline of degree k. Its B-splines are built by summing back up
them: those of z_k are indicators, and those of z_(m-1) are differences of the normalised running sums of
those of z_m. They are local and sum to one, so the fit is a well-conditioned banded solve, and the stages and
jumps come from its coefficients, never from differencing t.

Independent runs stand end to end. A knot at each of a run's first k + 1 points frees it from the run before:
no B-spline then reaches into both, and what stage m holds at the run's first m points means nothing.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, unsigned
from riata._numerics.differences.stages import places_in, spacings
from riata._numerics.jit import kernel, vector_kernel

MIN_PIVOT = 1e-15  # of the diagonal: clusters of all but tied x can make B-splines dependent


class SplineBasis(NamedTuple):
    """The B-splines of degree d, which are those of stage k - d.

    The d + 1 that are not zero on piece j are numbered j..j + d. Their values there stand in d + 1 rows of
    `values`, from `_first_row(d)` on.
    """

    bounds: Array  # piece j is points bounds[j]:bounds[j + 1]
    values: Array
    areas: Array  # row m holds the sum of h_m times each B-spline of stage m


class SplineFitter:
    """Minimises 1/2 sum w (y - t)^2 + sum_j slopes_j * jump_j over splines t. It keeps the last fit."""

    def __init__(self, x: Array, runs: Array, y: Array, w: Array, degree: int) -> None:
        self.runs = runs
        self.y = y
        self.w = w
        self.degree = degree
        self.places = places_in(runs)
        self.h = spacings(x, self.places, degree)
        self._values = np.ones(((degree + 1) * (degree + 2) // 2, len(y)))

    def fit(self, knots: Array, slopes: Array) -> Array:
        """Returns the jumps."""
        k, count = self.degree, len(knots)
        bounds = np.zeros(count + 2, np.intp)
        bounds[1:-1] = knots
        bounds[-1] = len(self.y)
        self.slopes = np.zeros(count + 2)  # at each bound
        self.slopes[1:-1] = slopes
        areas, self.dual_means, self.coefs, band = np.zeros((4, k + 1, count + k + 1))
        self.basis = SplineBasis(bounds, self._values, areas)
        _build_basis(self.h, self.basis)
        _normal_equations(self.y, self.w, self.basis, band, self.coefs[0])
        _solve(band, self.slopes, areas, self.dual_means, self.coefs)
        return self.coefs[k, 1 : count + 1] - self.coefs[k, :count]

    def add_stage(self, m: int, out: Array) -> None:
        """Add z_m of the fit to `out`. Its first m entries mean nothing."""
        _add_spline(self.basis, self.degree - m, self.coefs[m], out)

    def duals(self, residual: Array, out: Array) -> None:
        """Row m of `out` becomes v_(m+1)[p] = sum_(q >= p) h_m[q] v_m[q], from v_0 = w (y - t) to u.

        Each sum would magnify the rounding of the one before by the length of the signal. But the mean of
        v_m under each B-spline is known, so the drift is measured and removed before the next sum.
        """
        k = self.degree
        previous = residual
        for m in range(k):
            _sum_backwards(self.h[m], previous, self.runs, np.zeros(len(self.runs)), out[m])
            means = _means(self.basis, k - m - 1, self.h[m + 1], out[m])
            _add_spline(self.basis, k - m - 1, self.dual_means[m + 1] - means, out[m])
            previous = out[m]
        _sum_backwards(self.h[k], previous, self.basis.bounds, self.slopes, out[k])
        for m in range(k + 1):  # a run with fewer points than this has no dual at all
            out[m:, np.minimum(self.runs[:-1] + m, self.runs[1:] - 1)] = 0.0


@kernel
def _solve(band: Array, slopes: Array, areas: Array, dual_means: Array, coefs: Array) -> None:
    """From the normal equations, whose right side is in row 0 of `coefs`, to the coefficients of each stage.

    Row m of `dual_means` becomes the penalty's gradient in each coefficient of stage m, per unit of its
    B-spline's area. Stationarity makes that the mean of v_m under the B-spline.
    """
    k, size = len(band) - 1, band.shape[1]
    for m in range(k, -1, -1):
        for j in range(size - m):
            if m == k:
                gradient = slopes[j] - slopes[j + 1]
            else:
                gradient = (dual_means[m + 1, j - 1] if j else 0.0) - dual_means[m + 1, j]
            dual_means[m, j] = gradient / areas[m, j] if m else gradient
    for j in range(size):  # a banded L D L' in place, with the forward substitution
        coefs[0, j] -= dual_means[0, j]
        min_pivot = MIN_PIVOT * band[0, j]
        for i in range(max(j - k, 0), j):
            multiplier = band[j - i, i] / band[0, i]
            coefs[0, j] -= multiplier * coefs[0, i]
            for b in range(j - i, k + 1):
                band[b - (j - i), j] -= multiplier * band[b, i]
        band[0, j] = max(band[0, j], min_pivot)
    for j in range(size - 1, -1, -1):
        for b in range(1, min(k + 1, size - j)):
            coefs[0, j] -= band[b, j] * coefs[0, j + b]
        coefs[0, j] /= band[0, j]
    for m in range(1, k + 1):
        for j in range(size - m):
            coefs[m, j] = (coefs[m - 1, j + 1] - coefs[m - 1, j]) / areas[m, j]


@kernel
def _first_row(degree: int) -> int:
    return degree * (degree + 1) // 2


@kernel
def _build_basis(h: Array, basis: SplineBasis) -> None:
    """Fill in the areas, and the values of every degree above 0."""
    bounds, values, areas = basis
    k = len(h) - 1
    for d in range(k):
        row, next_row = _first_row(d), _first_row(d + 1)
        m = k - d
        for j in range(len(bounds) - 1):  # running sums
            for a in range(d + 1):
                total = areas[m, j + a]
                for p in range(unsigned(bounds[j]), unsigned(bounds[j + 1])):
                    total += h[m, p] * values[row + a, p]
                    values[next_row + a + 1, p] = total
                areas[m, j + a] = total
        for j in range(len(bounds) - 1):  # normalised, and differenced
            for p in range(unsigned(bounds[j]), unsigned(bounds[j + 1])):
                values[next_row, p] = 1.0
            for a in range(d + 1):
                area = areas[m, j + a]
                for p in range(unsigned(bounds[j]), unsigned(bounds[j + 1])):
                    values[next_row + a + 1, p] /= area
                    values[next_row + a, p] -= values[next_row + a + 1, p]


@vector_kernel
def _normal_equations(y: Array, w: Array, basis: SplineBasis, band: Array, right: Array) -> None:
    """Add B'WB to `band`, whose row b is diagonal b, and B'Wy to `right`."""
    bounds, values, _ = basis
    k = len(band) - 1
    row = _first_row(k)
    for j in range(len(bounds) - 1):
        for a in range(k + 1):
            total = 0.0
            for p in range(unsigned(bounds[j]), unsigned(bounds[j + 1])):
                total += w[p] * values[row + a, p] * y[p]
            right[j + a] += total
            for b in range(a, k + 1):
                total = 0.0
                for p in range(unsigned(bounds[j]), unsigned(bounds[j + 1])):
                    total += w[p] * values[row + a, p] * values[row + b, p]
                band[b - a, j + a] += total


@vector_kernel
def _add_spline(basis: SplineBasis, degree: int, coefs: Array, out: Array) -> None:
    bounds, values, _ = basis
    row = _first_row(degree)
    for j in range(len(bounds) - 1):
        for a in range(degree + 1):
            coef = coefs[j + a]
            for p in range(unsigned(bounds[j]), unsigned(bounds[j + 1])):
                out[p] += coef * values[row + a, p]


@vector_kernel
def _means(basis: SplineBasis, degree: int, h: Array, v: Array) -> Array:
    """The mean of v under each B-spline of that degree."""
    bounds, values, areas = basis
    row = _first_row(degree)
    stage = len(areas) - 1 - degree
    means = np.zeros(areas.shape[1])
    for j in range(len(bounds) - 1):
        for a in range(degree + 1):
            total = 0.0
            for p in range(unsigned(bounds[j]), unsigned(bounds[j + 1])):
                total += h[p] * v[p] * values[row + a, p]
            means[j + a] += total / areas[stage, j + a]
    return means


@kernel
def _sum_backwards(h: Array, v: Array, bounds: Array, known: Array, out: Array) -> None:
    """Running sums of h * v from the right, which start again from their `known` value at each bound."""
    for j in range(len(bounds) - 1):
        total = known[j + 1]
        for p in range(bounds[j + 1] - 1, bounds[j], -1):
            total += h[unsigned(p)] * v[unsigned(p)]
            out[unsigned(p)] = total
        out[bounds[j]] = known[j]
