"""The group lasso with few rows: Newton's method on the linear predictor and one scale for each group.

With r = -loss'(eta), a solution has b_g = s_g Z_g'r for some s_g >= 0. So, with K_g = Z_g Z_g' and the
unpenalised columns U, the conditions involve only N x N matrices, however large the groups are:
    eta = offset + U a + sum_g s_g K_g r,    U'r = 0,    ||Z_g'r|| <= weight_g, with equality if s_g > 0.
"""

import math

import numpy as np
from scipy.linalg import lapack

from riata.arrays import Array
from riata.compiled import vector_kernel
from riata.fast.groups.continuation import continued
from riata.fast.newton import Newton
from riata.fast.trail import Trail
from riata.fast.working_set import WorkingSet
from riata.penalties.group import norms_of_runs
from riata.problem import Problem

MOST_ROWS = 100
MOST_STEPS = 15
MOST_FAILURES = 3


def has_few_rows(problem: Problem) -> bool:
    """Whether this is a wide group lasso of one output, with nothing else in its penalty."""
    blocks, (n, p) = problem.blocks, problem.design.shape
    if not (blocks.has_groups and problem.width == 1 and n <= min(MOST_ROWS, p) and problem.loss.convex):
        return False
    return not (blocks.l1.present | blocks.l2.present | blocks.bounded).any() and len(problem.free) < n // 2


class FewRows(Newton):
    """Its steps are not damped, so a batch that it fails is left to proximal Newton."""

    failures, last_call = 0, (np.nan, 0)

    def solve(self, lams: Array, targets: Array, known: Trail) -> Array:
        work = self.work
        again, self.last_call = self.last_call == (lams[0], work.size), (lams[0], work.size)
        usable = work.rows is not None and work.blocks.has_groups and lams[-1] > 0 and self.max_iter is None
        if usable and not again and self.failures < MOST_FAILURES:
            if (coefs := _Conditions(work).follow(lams, targets, known)) is not None:
                return coefs
            self.failures += 1
        return super().solve(lams, targets, known)


class _Conditions:
    """The conditions on one working set, whose blocks are the unpenalised columns and then the groups.

    A point is eta, then a number for each block: a coefficient, or ||b_g||, which is s_g weight_g.
    """

    def __init__(self, work: WorkingSet) -> None:
        assert work.rows is not None
        self.work, self.blocks, self.loss, self.n = work, work.blocks, work.problem.loss, work.rows.shape[1]
        self.free = np.flatnonzero(~self.blocks.grouped)
        order = np.concatenate([self.free, self.blocks.members])
        self.starts = np.concatenate([np.arange(len(self.free)), len(self.free) + self.blocks.starts])
        self.rows, self.norms = work.rows[order], np.minimum.reduceat(work.norms[order], self.starts[:-1])
        self.offset = np.zeros(self.n) if self.loss.offset is None else np.array(self.loss.offset)
        self.live, self.table = np.empty(len(self.norms), np.intp), np.empty((2, len(self.norms)))
        self.B, self.products = np.empty((len(self.norms) + 1, self.n)), np.empty(len(order))
        self.kernels: dict[int, Array] = {}
        self.stacked: list[int] = []
        self.stack = np.zeros((0, self.n**2))

    def follow(self, lams: Array, targets: Array, known: Trail) -> Array | None:
        """The coefficients at each lam, or None if Newton's method fails at one."""
        work, blocks, n, free = self.work, self.blocks, self.n, len(self.free)
        recent = slice(max(int(np.searchsorted(-known.lams, -lams[0])) - 3, 0), None)
        coefs = known.coefs[recent]
        lengths = norms_of_runs(coefs[:, blocks.members], blocks.starts)
        points = np.concatenate([work.eta(coefs), coefs[:, self.free], lengths], axis=1)
        trend = dict(zip(np.log(known.lams[recent]).tolist(), points, strict=True))

        weights = np.zeros((len(lams), len(self.norms)))
        weights[:, free:] = blocks.group.fixed + lams[:, None] * blocks.group.rate
        points, residuals = np.empty((len(lams), points.shape[1])), np.empty((len(lams), n))
        for i, place in enumerate(np.log(lams).tolist()):
            points[i] = continued(trend, place)
            if (r := self._solve(points[i], weights[i], targets[i] * work.problem.null.unit)) is None:
                return None
            trend[place], residuals[i] = points[i], r
        coefs = work.backward(residuals)
        coefs[:, blocks.members] *= (points[:, n + free :] / weights[:, free:])[:, blocks.group_of]
        coefs[:, self.free] = points[:, n : n + free]
        return coefs

    def _solve(self, point: Array, weights: Array, tol: float) -> Array | None:
        """Move `point` to the solution, and return r there."""
        loss, n, free, curvature = self.loss, self.n, len(self.free), None
        eta, sizes, data = point[:n], point[n:], (self.rows, self.starts, self.norms, weights)
        for _ in range(MOST_STEPS):
            r = -loss.gradient(eta)
            count, off = _linearise(*data, sizes, r, tol, self.products, self.live, self.table, self.B)
            B, live, (unknowns, wanted) = self.B[: count + 1], self.live[:count], self.table[:, :count]
            B[-1] += eta - self.offset
            # The excess in eta moves no gradient by more than its norm, once bent by the curvature.
            if off <= tol:
                bent = (curvature or loss.curvature(eta)).apply(B[-1])
                if off + np.sqrt(bent @ (bent / loss.row_weights)) <= tol:
                    return r

            # With W the curvature and K = sum s_g K_g, r moves by -(I + W K)^-1 W (B'step - excess).
            curvature, K = loss.curvature(eta), (unknowns[free:] @ self._kernels(live[free:])).reshape(n, n)
            system = curvature.apply(K)
            system.flat[:: n + 1] += 1
            responses = lapack.dgesv(system.T, curvature.apply(B).T, overwrite_a=True, overwrite_b=True)[2]
            products = B[:-1] @ responses
            if (new := _nonnegative_step(products[:, :-1], wanted + products[:, -1], unknowns, free)) is None:
                return None
            step = np.concatenate([new - unknowns, [-1.0]])
            eta += step @ B - K @ (responses @ step)
            new[free:] *= weights[live[free:]]
            sizes[live] = new
        return None

    def _kernels(self, blocks: Array) -> Array:
        """K_g for each of those, flattened."""
        if (wanted := blocks.tolist()) != self.stacked:
            for g in set(wanted).difference(self.kernels):
                columns = self.rows[self.starts[g] : self.starts[g + 1]]
                self.kernels[g] = columns.T @ columns
            self.stacked, self.stack = wanted, np.reshape([self.kernels[g] for g in wanted], (-1, self.n**2))
        return self.stack


@vector_kernel
def _linearise(
    rows: Array,
    starts: Array,
    norms: Array,
    weights: Array,
    sizes: Array,
    r: Array,
    tol: float,
    products: Array,
    live: Array,
    table: Array,
    B: Array,
) -> tuple[int, float]:
    """List the `live` blocks, non-zero or over their threshold. Returns their count and worst residual.

    For each, B gets the change in eta for a unit of its unknown, a or s_g, and `table` gets that unknown and
    the fall wanted in B r. The next row of B is minus the sum of their parts in eta.
    """
    count, off, n = 0, 0.0, len(r)
    for j in range(len(rows)):
        total = 0.0
        for i in range(n):
            total += rows[j, i] * r[i]
        products[j] = total
    for g in range(len(weights)):
        weight, squares = weights[g], 0.0
        for j in range(starts[g], starts[g + 1]):
            squares += products[j] ** 2
        if weight and sizes[g] <= 0:
            sizes[g] = 0.0
            if np.sqrt(squares) <= weight + tol * norms[g] / 2:
                continue
        for i in range(n):
            B[count, i] = 0.0
        for j in range(starts[g], starts[g + 1]):
            multiple = products[j] if weight else 1.0
            for i in range(n):
                B[count, i] += multiple * rows[j, i]
        # For a group, linearise 1 / ||Z_g'r||, which is nearly linear in s_g.
        table[0, count] = sizes[g] / weight if weight else sizes[g]
        table[1, count] = squares * (np.sqrt(squares) / weight - 1) if weight else products[starts[g]]
        live[count], count, off = g, count + 1, max(off, abs(np.sqrt(squares) - weight) / norms[g])
    for i in range(n):
        B[count, i] = 0.0
    for c in range(count):
        for i in range(n):
            B[count, i] -= table[0, c] * B[c, i]
    return count, off


def _nonnegative_step(matrix: Array, wanted: Array, now: Array, free: int) -> Array | None:
    """The x that minimises d'matrix d / 2 - wanted.d, for d = x - now, with all but the first `free` >= 0."""
    if len(now) == 0:
        return now
    matrix.flat[:: len(now) + 1] *= 1 + 1e-11  # two groups may be the same
    upper, failed = lapack.dpotrf(matrix)
    if failed or not math.isfinite(wanted @ wanted + upper[-1, -1]):
        return None
    new = now + lapack.dpotrs(upper, wanted)[0]
    if new[free:].min(initial=0) < 0:
        from scipy.optimize import nnls

        target = upper @ new
        new[free:] = nnls(upper[free:, free:], target[free:], maxiter=30 * len(now))[0]
        if free:
            new[:free] = lapack.dtrtrs(upper[:free, :free], target[:free] - upper[:free, free:] @ new[free:])[
                0
            ]
    return new
