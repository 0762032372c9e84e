"""The KKT residual of a smooth loss with a block-separable penalty.

With g the gradient of the smooth part and d a curvature, the residual is r = d (b - prox(b - g / d)).
It is zero exactly at a stationary point; it is the distance from -g to the subdifferential, except that
a coefficient within rounding of zero or of a bound counts as being there. Each r_j is divided by its
column's norm and by the largest such gradient at the null model, which frees it of units.
"""

import numpy as np

from riata.arrays import Array, frozen
from riata.certificate.base import Certifier, Rows
from riata.certificate.gap import duality_gap
from riata.certificate.group_rows import by_group
from riata.compiled import kernel
from riata.null import Null
from riata.penalties.blocks import Blocks
from riata.problem import Point, Problem


def residuals(blocks: Blocks, norms: Array, null: Null, lams: Array, coefs: Array, gradients: Array) -> Array:
    """r_j in the certificate's units, for dense (L, size) coefficients and gradients of the loss."""
    lams, coefs, gradients = (frozen(np.ascontiguousarray(a, dtype=float)) for a in (lams, coefs, gradients))
    slopes, out = (*blocks.l1, *blocks.l2, *blocks.folded, blocks.gamma, blocks.flat), np.empty(coefs.shape)
    shared = (lams, coefs, gradients, norms, null.stiffness, null.unit, slopes, out)
    if len(blocks.members) < len(norms):
        _coordinate_residuals(*shared, blocks.lower, blocks.upper)
    if blocks.has_groups:
        _group_residuals(*shared, blocks.members, blocks.starts, *blocks.group)
    return out


def violations(problem: Problem, lams: Array, coefs: Array, gradients: Array) -> Array:
    """|r_j| over all the coefficients."""
    return np.abs(residuals(problem.blocks, frozen(problem.flat_norms), problem.null, lams, coefs, gradients))


def largest(problem: Problem, coef_violations: Array, intercept_gradients: Array) -> Array:
    """`kkt` for each of a batch. NaN, which can pass no test, becomes infinity."""
    worst = coef_violations.max(axis=-1)
    if problem.intercept:
        slack = np.abs(intercept_gradients).reshape(len(worst), -1).max(axis=-1)
        worst = np.maximum(worst, slack / problem.null.unit)
    return np.where(np.isnan(worst), np.inf, worst)


class Separable(Certifier):
    def applies(self, problem: Problem) -> bool:
        return problem.loss.smooth and not problem.coupled

    def kkt(self, problem: Problem, point: Point) -> float:
        with np.errstate(all="ignore"):
            gradient, slack = problem.gradient(point)
        each = violations(problem, np.array([point.lam]), point.coef[None], gradient[None])
        return float(largest(problem, each, slack[None])[0])

    def gap(self, problem: Problem, point: Point) -> float | None:
        return duality_gap(problem, point) if problem.convex else None

    def rows(self, problem: Problem, point: Point) -> Rows:
        return separable_rows(problem, point, problem.gradient(point)[0])


def separable_rows(problem: Problem, point: Point, gradient: Array) -> Rows:
    """A row per coefficient, given the gradient of everything but the separable penalty."""
    blocks, coef = problem.blocks, point.coef
    violation = violations(problem, np.array([point.lam]), coef[None], gradient[None])[0]
    gradient = gradient + blocks.l2.at(point.lam) * coef
    threshold = blocks.threshold(coef, point.lam)
    needed = np.divide(-gradient, threshold, out=np.zeros_like(coef), where=threshold > 0)
    subgradient = np.where(coef != 0, np.sign(coef), np.clip(needed, -1, 1))
    names, outputs = problem.columns.names, problem.loss.output_names
    names = [f"{name}[{output}]" for name in names for output in outputs] if outputs else names
    rows = Rows("coefficient", names, coef, gradient, threshold, subgradient, violation)
    return by_group(problem, point, rows) if blocks.has_groups else rows


@kernel
def _slopes(slopes: tuple, j: int, lam: float, coef: float) -> tuple[float, float]:
    """The threshold and the ridge weight of one coefficient."""
    l1_fixed, l1_rate, l2_fixed, l2_rate, folded_fixed, folded_rate, gamma, flat = slopes
    threshold = l1_fixed[j] + lam * l1_rate[j]
    if gamma < np.inf:
        level = folded_fixed[j] + lam * folded_rate[j]
        threshold += min(max((gamma * level - abs(coef)) / (gamma - flat), 0.0), level)
    return threshold, l2_fixed[j] + lam * l2_rate[j]


@kernel
def _coordinate_residuals(
    lams: Array,
    coefs: Array,
    gradients: Array,
    norms: Array,
    stiffness: float,
    unit: float,
    slopes: tuple,
    out: Array,
    lower: Array,
    upper: Array,
) -> None:
    for i in range(len(lams)):
        for j in range(len(norms)):
            b = coefs[i, j]
            threshold, ridge = _slopes(slopes, j, lams[i], b)
            g = gradients[i, j] + ridge * b
            d = stiffness * norms[j] ** 2 + ridge
            r = min(max(d * b, g - threshold), g + threshold)  # d (b - S(b - g / d, threshold / d))
            r = min(max(r, d * (b - upper[j])), d * (b - lower[j]))
            out[i, j] = r / (norms[j] * unit) + 0.0 * g  # 0 * g carries a NaN past min and max


@kernel
def _group_residuals(
    lams: Array,
    coefs: Array,
    gradients: Array,
    norms: Array,
    stiffness: float,
    unit: float,
    slopes: tuple,
    out: Array,
    members: Array,
    starts: Array,
    fixed: Array,
    rate: Array,
) -> None:
    for i in range(len(lams)):
        for group in range(len(fixed)):
            d = 0.0
            for m in range(starts[group], starts[group + 1]):
                d = max(d, stiffness * norms[members[m]] ** 2)
            length = 0.0
            for m in range(starts[group], starts[group + 1]):
                j = members[m]
                b = coefs[i, j]
                threshold, ridge = _slopes(slopes, j, lams[i], b)
                g = gradients[i, j] + ridge * b
                out[i, j] = min(max(d * b, g - threshold), g + threshold) + 0.0 * g
                length += (d * b - out[i, j]) ** 2  # d b - r = S(d b - g, threshold)
            weight = fixed[group] + lams[i] * rate[group]
            shrink = 1.0 if length <= weight * weight else weight / np.sqrt(length)
            for m in range(starts[group], starts[group + 1]):
                j = members[m]
                out[i, j] = (out[i, j] + shrink * (d * coefs[i, j] - out[i, j])) / (norms[j] * unit)
