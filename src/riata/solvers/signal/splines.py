"""Least squares over the discrete splines with given knots, and the dual of that fit.

`stages` defines the stages z_m of a discrete spline of degree k. Its B-splines are built by summing back up
them: those of z_k are indicators, and those of z_(m-1) are differences of the normalised running sums of
those of z_m. They are local and sum to one, so the fit is a well-conditioned banded solve, and the stages and
jumps come from its coefficients, never from differencing t.

Independent runs stand end to end. A knot at each of a run's first k + 1 points frees it from the run before:
no B-spline then reaches into both, and what stage m holds at the run's first m points means nothing.
"""

import numpy as np
from numba import uintp

from riata._common.arrays import Array
from riata._numerics.differences.stages import places_in, spacings
from riata._numerics.jit import kernel, vector_kernel


class SplineFitter:
    """Minimises 1/2 sum w (y - t)^2 + sum_j pulls_j * jump_j over splines t. It keeps the last fit."""

    def __init__(self, x: Array, runs: Array, y: Array, w: Array, degree: int) -> None:
        self.runs, self.places, self.y, self.w, self.degree = runs, places_in(runs), y, w, degree
        self.h = spacings(x, self.places, degree)
        self.basis = np.ones(((self.degree + 1) * (self.degree + 2) // 2, len(y)))

    def fit(self, knots: Array, pulls: Array) -> Array:
        """Returns the jumps."""
        k, count = self.degree, len(knots)
        self.bounds, self.pulls = np.zeros(count + 2, np.intp), np.zeros(count + 2)
        self.bounds[1:-1], self.bounds[-1], self.pulls[1:-1] = knots, len(self.y), pulls
        self.areas, self.targets, self.coefs, band = np.zeros((4, k + 1, count + k + 1))
        _build_basis(self.h, self.bounds, self.basis, self.areas)
        _normal_equations(self.y, self.w, self.bounds, self.basis, band, self.coefs[0])
        _solve(band, self.pulls, self.areas, self.targets, self.coefs)
        return self.coefs[k, 1 : count + 1] - self.coefs[k, :count]

    def add_stage(self, m: int, values: Array) -> None:
        """Add z_m of the fit to `values`. Its first m entries mean nothing."""
        _add_spline(self.coefs[m], self.degree - m, self.bounds, self.basis, values)

    def duals(self, residual: Array, out: Array) -> None:
        """Row m of `out` becomes v_(m+1)[p] = sum_(q >= p) h_m[q] v_m[q], from v_0 = w (y - t) to u.

        Each sum would magnify the rounding of the one before by the length of the signal. But the mean of
        v_m under each B-spline is known, so the drift is measured and removed before the next sum.
        """
        k, above = self.degree, residual
        for m in range(k):
            _sum_backwards(self.h[m], above, self.runs, np.zeros(len(self.runs)), out[m])
            means = _means(self.h[m + 1], out[m], k - m - 1, self.bounds, self.basis, self.areas[m + 1])
            _add_spline(self.targets[m + 1] - means, k - m - 1, self.bounds, self.basis, out[m])
            above = out[m]
        _sum_backwards(self.h[k], above, self.bounds, self.pulls, out[k])
        for m in range(k + 1):  # a run with fewer points than this has no dual at all
            out[m:, np.minimum(self.runs[:-1] + m, self.runs[1:] - 1)] = 0.0


@kernel
def _solve(band: Array, pulls: Array, areas: Array, targets: Array, coefs: Array) -> None:
    """From the normal equations, whose right side is in row 0 of `coefs`, to the coefficients of each stage.

    Row m of `targets` becomes the pull on each coefficient of stage m, per unit of its B-spline's area.
    """
    k, size = len(band) - 1, band.shape[1]
    for m in range(k, -1, -1):
        for j in range(size - m):
            if m == k:
                pull = pulls[j] - pulls[j + 1]
            else:
                pull = (targets[m + 1, j - 1] if j else 0.0) - targets[m + 1, j]
            targets[m, j] = pull / areas[m, j] if m else pull
    for j in range(size):  # L D L', in place. Clusters of all but tied x can make B-splines dependent
        coefs[0, j] -= targets[0, j]
        least = 1e-15 * band[0, j]
        for i in range(max(j - k, 0), j):
            share = band[j - i, i] / band[0, i]
            coefs[0, j] -= share * coefs[0, i]
            for b in range(j - i, k + 1):
                band[b - (j - i), j] -= share * band[b, i]
        band[0, j] = max(band[0, j], least)
    for j in range(size - 1, -1, -1):
        for b in range(1, min(k + 1, size - j)):
            coefs[0, j] -= band[b, j] * coefs[0, j + b]
        coefs[0, j] /= band[0, j]
    for m in range(1, k + 1):
        for j in range(size - m):
            coefs[m, j] = (coefs[m - 1, j + 1] - coefs[m - 1, j]) / areas[m, j]


# The d + 1 B-splines of degree d that are not zero on piece j are numbered j..j + d; their values there
# stand in rows d (d + 1) / 2 onwards of `basis`.


@kernel
def _build_basis(h: Array, bounds: Array, basis: Array, areas: Array) -> None:
    k = len(h) - 1
    for d in range(k):
        row, next_row, m = d * (d + 1) // 2, (d + 1) * (d + 2) // 2, k - d
        area = areas[m]
        for j in range(len(bounds) - 1):
            for a in range(d + 1):
                total = area[j + a]
                for p in range(uintp(bounds[j]), uintp(bounds[j + 1])):
                    total += h[m, p] * basis[row + a, p]
                    basis[next_row + a + 1, p] = total
                area[j + a] = total
        for j in range(len(bounds) - 1):
            for p in range(uintp(bounds[j]), uintp(bounds[j + 1])):
                basis[next_row, p] = 1.0
            for a in range(d + 1):
                total = area[j + a]
                for p in range(uintp(bounds[j]), uintp(bounds[j + 1])):
                    basis[next_row + a + 1, p] /= total
                    basis[next_row + a, p] -= basis[next_row + a + 1, p]


@vector_kernel
def _normal_equations(y: Array, w: Array, bounds: Array, basis: Array, band: Array, rhs: Array) -> None:
    k = len(band) - 1
    row = k * (k + 1) // 2
    for j in range(len(bounds) - 1):
        for a in range(k + 1):
            total = 0.0
            for p in range(uintp(bounds[j]), uintp(bounds[j + 1])):
                total += w[p] * basis[row + a, p] * y[p]
            rhs[j + a] += total
            for b in range(a, k + 1):
                total = 0.0
                for p in range(uintp(bounds[j]), uintp(bounds[j + 1])):
                    total += w[p] * basis[row + a, p] * basis[row + b, p]
                band[b - a, j + a] += total


@vector_kernel
def _add_spline(coefs: Array, d: int, bounds: Array, basis: Array, values: Array) -> None:
    row = d * (d + 1) // 2
    for j in range(len(bounds) - 1):
        for a in range(d + 1):
            coef = coefs[j + a]
            for p in range(uintp(bounds[j]), uintp(bounds[j + 1])):
                values[p] += coef * basis[row + a, p]


@vector_kernel
def _means(h: Array, values: Array, d: int, bounds: Array, basis: Array, areas: Array) -> Array:
    """The mean of `values` under each B-spline of degree d."""
    row, means = d * (d + 1) // 2, np.zeros(len(areas))
    for j in range(len(bounds) - 1):
        for a in range(d + 1):
            total = 0.0
            for p in range(uintp(bounds[j]), uintp(bounds[j + 1])):
                total += h[p] * values[p] * basis[row + a, p]
            means[j + a] += total / areas[j + a]
    return means


@kernel
def _sum_backwards(h: Array, values: Array, bounds: Array, known: Array, out: Array) -> None:
    """Running sums of h * values from the right, which start again from their `known` value at each bound."""
    for j in range(len(bounds) - 1):
        total = known[j + 1]
        for p in range(bounds[j + 1] - 1, bounds[j], -1):
            total += h[uintp(p)] * values[uintp(p)]
            out[uintp(p)] = total
        out[bounds[j]] = known[j]
