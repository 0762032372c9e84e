"""Bases for a function of one variable, fitted to its weighted values.

Every basis is orthonormal on the data once centred, so the data norm of a function is the Euclidean norm of
its coefficients. A kernel's basis also diagonalises the kernel's norm.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.interpolate import BSpline, PPoly
from scipy.linalg import lapack

from riata._common.arrays import Array
from riata.data.kernels import Kernel, evaluate, pivoted_cholesky, semidefinite

MIN_EIGENVALUE = 1e-10  # of a kernel's largest eigenvalue: smaller ones are dropped
MAX_CANDIDATES = 3_000  # distinct values among which a kernel's landmarks are chosen
CANDIDATES_PER_RANK = 8


@dataclass(frozen=True, eq=False)
class Basis:
    """The functions `raw(x) @ transform`, less `centre`. The kernel norm of the k-th is `roughness[k]`."""

    raw: Callable[[Array], Array]
    transform: Array
    centre: Array
    roughness: Array

    def __call__(self, x: Array) -> Array:
        return combination(self.raw, x, self.transform, self.centre)

    def scaled(self, factors: Array) -> "Basis":
        return Basis(self.raw, self.transform * factors, self.centre * factors, self.roughness * factors)


def combination(raw: Callable[[Array], Array], x: Array, weights: Array, centre: Array) -> Array:
    """raw(x) @ weights - centre, a few rows at a time."""
    step = max(1, 1_000_000 // len(weights))
    parts = [raw(x[i : i + step]) @ weights for i in range(0, max(len(x), 1), step)]
    return np.concatenate(parts) - centre


ZERO_BASIS = Basis(
    partial(np.expand_dims, axis=1), np.zeros((1, 1)), np.zeros(1), np.ones(1)
)  # of a constant


def spline_basis(values: Array, shares: Array, kind: str, df: int) -> Basis:
    """`df` functions of the sorted distinct `values`, or as many as they can tell apart.

    Knots stand at quantiles of the distinct values, so they never coincide.
    """
    df = min(df, len(values) - 1)
    unit = UnitInterval(values[0], values[-1])
    if kind == "natural":
        raw = natural_splines(unit, _quantiles(unit(values), df + 1))
    else:  # a polynomial is a spline with no inner knot
        degree = df if kind == "polynomial" else min(df, 3)
        raw = b_splines(unit, _quantiles(unit(values), df - degree + 2), degree)
    table = raw(values)
    centre = shares @ table
    _, singular, right = np.linalg.svd(np.sqrt(shares)[:, None] * (table - centre), full_matrices=False)
    kept = np.flatnonzero(singular[:df] > 1e-10 * singular[0])
    transform = right[kept].T / singular[kept]
    return _signed(Basis(raw, transform, centre @ transform, np.ones(len(kept))))


def _quantiles(ordered: Array, count: int) -> Array:
    """So many, evenly spaced from the least to the greatest."""
    return np.interp(np.arange(count) * (len(ordered) - 1) / (count - 1), np.arange(len(ordered)), ordered)


def natural_splines(unit: "UnitInterval", knots: Array) -> "Extrapolated":
    """The natural cubic splines that are 1 at one knot and 0 at the others.

    With gaps h and chords' slopes d, the second derivatives M are 0 at the ends, and between them
    h_(k-1) M_(k-1) + 2 (h_(k-1) + h_k) M_k + h_k M_(k+1) = 6 (d_k - d_(k-1)).
    """
    heights = np.eye(len(knots))
    h = np.diff(knots)
    gaps = h[:, None]
    chords = np.diff(heights, axis=0) / gaps
    bends = np.zeros_like(heights)
    if len(knots) > 2:
        system = np.diag(2 * (h[:-1] + h[1:])) + np.diag(h[1:-1], 1) + np.diag(h[1:-1], -1)
        bends[1:-1] = np.linalg.solve(system, 6 * np.diff(chords, axis=0))
    slopes = chords - gaps * (2 * bends[:-1] + bends[1:]) / 6
    powers = np.array([np.diff(bends, axis=0) / (6 * gaps), bends[:-1] / 2, slopes, heights[:-1]])
    ends = np.array([slopes[0], chords[-1] + h[-1] * bends[-2] / 6])
    return Extrapolated(unit, PPoly.construct_fast(powers, np.array(knots)), ends, "natural_spline", knots)


def b_splines(unit: "UnitInterval", knots: Array, degree: int) -> "Extrapolated":
    spline = BSpline(np.pad(knots, degree, mode="edge"), np.eye(len(knots) + degree - 1), degree)
    return Extrapolated(unit, spline, spline(np.array([0.0, 1.0]), 1), "b_spline", knots)


def sobolev_sections(unit: "UnitInterval", knots: Array) -> "Extrapolated":
    """The Sobolev kernel against each of some landmarks."""
    return Extrapolated(unit, partial(sobolev, t=knots), _sobolev_end_slopes(knots), "sobolev", knots)


def kernel_basis(values: Array, shares: Array, kernel: Kernel | str, sigma: float, rank: int | None) -> Basis:
    """The kernel's eigenfunctions on the data. Pivoted Cholesky finds a few landmarks that span them."""
    most = MAX_CANDIDATES if rank is None else min(MAX_CANDIDATES, max(CANDIDATES_PER_RANK * rank, 400))
    candidates = values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]
    unit = UnitInterval(values[0], values[-1])
    if kernel == "sobolev":
        gram = sobolev(unit(candidates), unit(candidates))
    elif isinstance(kernel, str):
        places = unit(values)
        deviation = np.sqrt(shares @ (places - shares @ places) ** 2) * (unit.high - unit.low)
        kernel = GaussianKernel(sigma * deviation)
        gram = kernel(candidates, candidates)
    else:
        gram = semidefinite(evaluate(kernel, candidates, candidates))
    factor, pivots = pivoted_cholesky(gram, MIN_EIGENVALUE)
    pivots = pivots[:rank]
    if not len(pivots):
        return ZERO_BASIS

    raw: Callable[[Array], Array]
    if isinstance(kernel, str):
        raw = sobolev_sections(unit, unit(candidates[pivots]))
    else:
        raw = Sections(kernel, candidates[pivots])
    # The features K(x, landmarks) L^-T are orthonormal in the kernel's norm.
    factor = factor[:, : len(pivots)]
    whitening = lapack.dtrtri(factor[pivots], lower=True)[0].T
    features = factor if len(candidates) == len(values) else raw(values) @ whitening
    centre = shares @ features
    spread = np.sqrt(shares)[:, None] * (features - centre)
    variances, axes = np.linalg.eigh(spread.T @ spread)
    kept = np.flatnonzero(variances > max(MIN_EIGENVALUE * variances[-1], 1e-14 * gram.diagonal().max()))[
        ::-1
    ]
    if not len(kept):
        return ZERO_BASIS
    roughness = variances[kept] ** -0.5
    axes = axes[:, kept] * roughness
    return _signed(Basis(raw, whitening @ axes, centre @ axes, roughness))


def sobolev(s: Array, t: Array) -> Array:
    """The kernel of (f(1) - f(0))^2 + integral of f''^2, on the functions on [0, 1] that integrate to zero.

    It is k1(s) k1(t) + k2(s) k2(t) - k4(|s - t|), where r! k_r is the Bernoulli polynomial of degree r.
    """
    apart = abs(s[:, None] - t)
    apart *= 1 - apart
    apart *= apart  # 24 k4(d) = d^2 (1 - d)^2 - 1/30
    return _low_orders(s) @ _low_orders(t).T + (1 / 30 - apart) / 24


def _low_orders(s: Array) -> Array:
    return np.column_stack([s - 0.5, ((s - 0.5) ** 2 - 1 / 12) / 2])


def _sobolev_end_slopes(t: Array) -> Array:
    """The derivative of sobolev(s, t) in s, at s = 0 and at s = 1."""
    k3 = t * (t - 0.5) * (t - 1) / 6
    return np.array([[1, -0.5], [1, 0.5]]) @ _low_orders(t).T + k3


@dataclass(frozen=True)
class GaussianKernel:
    width: float

    def __call__(self, s: Array, t: Array) -> Array:
        return np.exp(-np.minimum(((s[:, None] - t) / self.width) ** 2 / 2, 200.0))


@dataclass(frozen=True, eq=False)
class Sections:
    """A kernel against each of some landmarks."""

    kernel: Kernel
    landmarks: Array

    def __call__(self, x: Array) -> Array:
        return evaluate(self.kernel, x, self.landmarks)


def _signed(basis: Basis) -> Basis:
    """The same basis with signs that do not depend on rounding in the factorisation."""
    signs = np.where(np.cos(np.arange(len(basis.transform))) @ basis.transform < 0, -1.0, 1.0)
    return Basis(basis.raw, basis.transform * signs, basis.centre * signs, basis.roughness)


@dataclass(frozen=True)
class UnitInterval:
    """Maps the data's range to [0, 1]."""

    low: float
    high: float

    def __call__(self, x: Array) -> Array:
        return (x - self.low) / (self.high - self.low)


@dataclass(frozen=True, eq=False)
class Extrapolated:
    """Functions on the data's range, continued along their tangents, whose `slopes` are at its two ends."""

    unit: UnitInterval
    inside: Callable[[Array], Array]
    slopes: Array
    kind: str
    knots: Array  # or landmarks, in [0, 1]

    def __call__(self, x: Array) -> Array:
        s = self.unit(x)
        table = self.inside(np.clip(s, 0, 1))
        beyond = np.flatnonzero((s < 0) | (s > 1))
        table[beyond] += (
            np.column_stack([np.minimum(s[beyond], 0), np.maximum(s[beyond] - 1, 0)]) @ self.slopes
        )
        return table
