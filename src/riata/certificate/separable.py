"""The KKT residual of a smooth loss with a block-separable penalty.

With g the gradient of the smooth part and d a curvature, the residual is r = d (b - prox(b - g / d)).
It is zero exactly at a stationary point; it is the distance from -g to the subdifferential, except that
a coefficient within rounding of zero or of a bound counts as being there. Each r_j is divided by its
column's norm and by the largest such gradient at the null model, which frees it of units.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, frozen, signed, unsigned
from riata._numerics.jit import inlined, kernel, strict_leaf_kernel
from riata._numerics.penalty_table import (
    FOLDED,
    L1,
    LOWER,
    NORM,
    RIDGE,
    TABLE_ROWS,
    UPPER,
    folded_slope,
    level_at,
)
from riata.certificate.base import Certifier, KKTRows, relative_excess
from riata.certificate.feasibility import within_bounds
from riata.certificate.gap import dual_point, duality_gap, gap_by_chord
from riata.certificate.group_rows import by_group
from riata.certificate.sufficiency import Sufficiency
from riata.penalties.blocks import Blocks
from riata.problem import Point, Problem
from riata.problem.null import Null
from riata.problem.solutions import Solutions

MAX_INFEASIBILITY = (
    1e-6  # of the coefficients' size and the box's width, so that an interior-point answer can pass
)


def penalty_table(problem: Problem, spare: int = 0) -> Array:
    """What kernels read of each coefficient, followed by `spare` columns for unpenalised ones."""
    blocks = problem.blocks
    table = np.empty((TABLE_ROWS, problem.size + spare))
    rows = (*blocks.l1, *blocks.l2, *blocks.folded, blocks.lower, blocks.upper, problem.flat_norms)
    for row, values, free in zip(table, rows, (0, 0, 0, 0, 0, 0, -np.inf, np.inf, 1), strict=True):
        row[: problem.size] = values
        row[problem.size :] = free
    return frozen(table)


def residuals(
    table: Array, blocks: Blocks, null: Null, lams: Array, coefs: Array, gradients: Array
) -> tuple[Array, Array]:
    """r_j in the certificate's units, and each row's largest in size, where NaN counts as infinity.

    `coefs` and the loss's `gradients` are writeable, C-ordered and have a row for each lam.
    """
    out = np.empty(coefs.shape)
    worst = np.zeros(len(lams))
    shared = (
        table,
        blocks.gamma,
        blocks.flat,
        null.curvature,
        null.unit,
        np.array(lams),
        coefs,
        gradients,
        out,
    )
    if len(blocks.members) < coefs.shape[1]:
        coordinate_residuals(*shared)
    if blocks.has_groups:
        _group_residuals(*shared, GroupLayout(blocks.members, blocks.starts, *blocks.group))
    _largest_sizes(out, worst)
    return out, worst


def violations(problem: Problem, lams: Array, coefs: Array, gradients: Array) -> Array:
    """|r_j| for dense (L, size) coefficients and gradients of the loss."""
    batch = (np.array(values, dtype=float, order="C") for values in (lams, coefs, gradients))
    return np.abs(residuals(penalty_table(problem), problem.blocks, problem.null, *batch)[0])


def largest(problem: Problem, coef_violations: Array, intercept_gradients: Array) -> Array:
    """`kkt` for each of a batch. NaN, which can pass no test, becomes infinity."""
    worst = coef_violations.max(axis=-1)
    if problem.intercept:
        intercept_slope = np.abs(intercept_gradients).reshape(len(worst), -1).max(axis=-1)
        worst = np.maximum(worst, intercept_slope / problem.null.unit)
    return np.where(np.isnan(worst), np.inf, worst)


class SeparableCertifier(Certifier):
    def applies(self, problem: Problem) -> bool:
        return problem.loss.smooth and not problem.coupled

    def kkt(self, problem: Problem, point: Point) -> float:
        with np.errstate(all="ignore"):
            gradient, intercept_slope = problem.gradient(point)
        each = violations(problem, np.array([point.lam]), point.coef[None], gradient[None])
        return float(largest(problem, each, intercept_slope[None])[0])

    def suboptimality(self, problem: Problem, point: Point) -> float:
        if not within_bounds(problem, point.coef, MAX_INFEASIBILITY, MAX_INFEASIBILITY):
            return np.inf
        point = replace(point, coef=np.clip(point.coef, problem.blocks.lower, problem.blocks.upper))
        dual = dual_point(problem, point)
        if dual is None:
            return np.inf
        gradient = problem.gradient(point)[0]
        each = violations(problem, np.array([point.lam]), point.coef[None], gradient[None])[0]
        slopes = problem.blocks.kink(point.lam)
        shares = each * problem.flat_norms * problem.null.unit / slopes
        excess = relative_excess(problem, point, gap_by_chord(problem, point, dual))
        return float(np.max(shares, where=slopes > 0, initial=excess))

    def conclusive(self, problem: Problem, solutions: Solutions) -> Array:
        return Sufficiency.of(problem).holds(solutions)

    def gap(self, problem: Problem, point: Point) -> float | None:
        return duality_gap(problem, point) if problem.convex else None

    def rows(self, problem: Problem, point: Point) -> KKTRows:
        return separable_rows(problem, point, problem.gradient(point)[0])


def separable_rows(problem: Problem, point: Point, gradient: Array) -> KKTRows:
    """A row per coefficient, given the gradient of everything but the separable penalty."""
    blocks = problem.blocks
    coef = point.coef
    violation = violations(problem, np.array([point.lam]), coef[None], gradient[None])[0]
    gradient = gradient + blocks.l2.at(point.lam) * coef
    threshold = blocks.threshold(coef, point.lam)
    needed = np.divide(-gradient, threshold, out=np.zeros_like(coef), where=threshold > 0)
    subgradient = np.where(coef != 0, np.sign(coef), np.clip(needed, -1, 1))
    names = problem.flat_names
    rows = KKTRows("coefficient", names, coef, gradient, threshold, subgradient, violation)
    return by_group(problem, point, rows) if blocks.has_groups else rows


@inlined
def _threshold(table: Array, j: int, lam: float, gamma: float, flat: float, coef: float) -> float:
    l1 = level_at(table, L1, j, lam)
    level = level_at(table, FOLDED, j, lam)
    return l1 + folded_slope(abs(coef), level, gamma, flat) if gamma < np.inf else l1


@inlined
def _soft_residual(db: float, g: float, threshold: float) -> float:
    """d b - S(d b - g, threshold), for the soft threshold S, written so that nothing cancels."""
    return min(max(db, g - threshold), g + threshold)


@kernel
def coordinate_residuals(
    table: Array,
    gamma: float,
    flat: float,
    null_curvature: float,
    unit: float,
    lams: Array,
    coefs: Array,
    gradients: Array,
    out: Array,
) -> None:
    """r_j / (norm_j unit), as if no coefficient were in a group. `gamma` and `flat` shape SCAD or MCP."""
    for i in range(len(lams)):
        lam = lams[i]
        for j in range(coefs.shape[1]):
            b = coefs[i, j]
            ridge = level_at(table, RIDGE, j, lam)
            norm = table[NORM, j]
            threshold = _threshold(table, j, lam, gamma, flat, b)
            g = gradients[i, j] + ridge * b
            d = null_curvature * norm * norm + ridge
            r = _soft_residual(d * b, g, threshold)
            r = min(max(r, d * (b - table[UPPER, j])), d * (b - table[LOWER, j]))  # the prox stays in its box
            out[i, j] = r / (norm * unit) + 0.0 * g  # 0 * g carries a NaN past min and max


class GroupLayout(NamedTuple):
    members: Array  # the coefficients of each group in turn
    starts: Array  # where each group begins in `members`, and where the last ends
    fixed: Array  # a group's weight is fixed + lam * rate
    rate: Array


@strict_leaf_kernel
def _group_residuals(
    table: Array,
    gamma: float,
    flat: float,
    null_curvature: float,
    unit: float,
    lams: Array,
    coefs: Array,
    gradients: Array,
    out: Array,
    groups: GroupLayout,
) -> None:
    """With z = S(d b - g, threshold), the prox is (1 - s) z / d for s = min(1, weight / ||z||).

    So r = (d b - z) + s z. One curvature d, the largest, serves the whole group.
    """
    for group in range(len(groups.fixed)):
        own = groups.members[groups.starts[group] : groups.starts[group + 1]]
        d = 0.0
        norm_only = True  # no member has a penalty of its own
        for j in own:
            d = max(d, null_curvature * table[NORM, j] ** 2)
            for row in (L1, RIDGE, FOLDED):
                norm_only &= table[row, j] == 0 and table[row + 1, j] == 0
        for i in range(len(lams)):
            lam = lams[i]
            squares = 0.0  # ||z||^2
            for m in range(len(own)):
                at = unsigned(own[m])
                b = coefs[i, at]
                r = gradients[i, at]
                if not norm_only:
                    ridge = level_at(table, RIDGE, at, lam)
                    threshold = _threshold(table, own[m], lam, gamma, flat, b)
                    r = _soft_residual(d * b, r + ridge * b, threshold) + 0.0 * r
                out[i, at] = r  # d b - z
                squares += (d * b - r) ** 2
            weight = groups.fixed[group] + lam * groups.rate[group]
            s = 1.0 if squares <= weight * weight else weight / np.sqrt(squares)
            for m in range(len(own)):
                at = unsigned(own[m])
                z = d * coefs[i, at] - out[i, at]
                out[i, at] = (out[i, at] + s * z) / (table[NORM, at] * unit)


@kernel
def _largest_sizes(values: Array, out: Array) -> None:
    for i in range(len(out)):
        bits = signed(0)  # ordered like the sizes, with NaN above infinity; and their maximum vectorises
        for j in range(values.shape[1]):
            bits = max(bits, np.float64(abs(values[i, j])).view(np.int64))
        worst = np.int64(bits).view(np.float64)
        out[i] = np.inf if np.isnan(worst) else worst
