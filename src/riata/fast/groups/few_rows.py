"""The group lasso with few rows: Newton's method on the linear predictor and one scale for each group.

With r = -loss'(eta), a solution has b_g = s_g Z_g'r for some s_g >= 0. So, with K_g = Z_g Z_g' and the
unpenalised columns U, the conditions involve only N x N matrices, however large the groups are:
    eta = offset + U a + sum_g s_g K_g r,    U'r = 0,    ||Z_g'r|| <= weight_g, with equality if s_g > 0.
"""

import numpy as np
from scipy.linalg import lapack

from riata.arrays import Array
from riata.fast.groups.continuation import continued
from riata.fast.newton import Newton
from riata.fast.trail import Trail
from riata.fast.working_set import WorkingSet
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
    """The conditions on one working set. A point is eta, then a, then each ||b_g||, which is s_g weight_g."""

    def __init__(self, work: WorkingSet) -> None:
        assert work.rows is not None
        self.work, self.rows, self.blocks, self.loss = work, work.rows, work.blocks, work.problem.loss
        self.free = np.flatnonzero(~self.blocks.grouped)
        self.U, self.n, self.tail = self.rows[self.free], len(self.loss), len(self.loss) + len(self.free)
        self.grouped = self.rows[self.blocks.members]
        self.norms = np.minimum.reduceat(work.norms[self.blocks.members], self.blocks.starts[:-1])
        self.kernels: dict[int, Array] = {}
        self.stacked, self.stack = np.zeros(0, np.intp), np.zeros((0, self.n, self.n))

    def follow(self, lams: Array, targets: Array, known: Trail) -> Array | None:
        """The coefficients at each lam, or None if Newton's method fails at one."""
        work, blocks = self.work, self.blocks
        recent = slice(max(int(np.searchsorted(-known.lams, -lams[0])) - 3, 0), None)
        coefs = known.coefs[recent]
        lengths = np.sqrt(np.add.reduceat(coefs[:, blocks.members] ** 2, blocks.starts[:-1], axis=1))
        points = np.concatenate([work.eta(coefs), coefs[:, self.free], lengths], axis=1)
        trend = dict(zip(np.log(known.lams[recent]).tolist(), points, strict=True))

        weights = blocks.group.fixed + lams[:, None] * blocks.group.rate
        points, residuals = np.empty((len(lams), points.shape[1])), np.empty((len(lams), self.n))
        for i, place in enumerate(np.log(lams).tolist()):
            points[i] = continued(trend, place)
            if (r := self._solve(points[i], weights[i], targets[i] * work.problem.null.unit)) is None:
                return None
            trend[place], residuals[i] = points[i], r
        coefs = work.backward(residuals)
        coefs[:, blocks.members] *= (points[:, self.tail :] / weights)[:, blocks.group_of]
        coefs[:, self.free] = points[:, self.n : self.tail]
        return coefs

    def _solve(self, point: Array, weights: Array, tol: float) -> Array | None:
        """Move `point` to the solution, and return r there."""
        loss, n, free = self.loss, self.n, len(self.free)
        eta, a, lengths = point[:n], point[n : self.tail], point[self.tail :]
        np.maximum(lengths, 0, out=lengths)
        for _ in range(MOST_STEPS):
            r, curvature = -loss.gradient(eta), loss.curvature(eta)
            pulls = np.sqrt(np.add.reduceat((self.grouped @ r) ** 2, self.blocks.starts[:-1]))
            live = np.flatnonzero((pulls > weights + tol * self.norms / 2) | (lengths > 0))
            kernels, pull, weight = self._kernels(live), pulls[live], weights[live]
            unknowns = np.concatenate([a, lengths[live] / weight])
            B = np.concatenate([self.U, (kernels.reshape(-1, n) @ r).reshape(-1, n), eta[None]])
            B[-1] -= unknowns @ B[:-1] if loss.offset is None else unknowns @ B[:-1] + loss.offset
            bent, balance = curvature.apply(B), self.U @ r  # the last row of B is what eta has in excess
            off = np.concatenate([balance / self.work.norms[self.free], (pull - weight) / self.norms[live]])
            if np.abs(off).max(initial=0) + np.sqrt(bent[-1] ** 2 @ (1 / loss.row_weights)) <= tol:
                return r

            # With W the curvature and K = sum s_g K_g, r moves by -(I + W K)^-1 W (B'step - excess).
            K = (unknowns[free:] @ kernels.reshape(len(live), n * n)).reshape(n, n)
            system = curvature.apply(K)
            system.flat[:: n + 1] += 1
            responses = lapack.dgesv(system.T, bent.T, overwrite_a=True, overwrite_b=True)[2]
            products = B[:-1] @ responses
            # Linearise 1 / ||Z_g'r||, which is nearly linear in s_g.
            wanted = np.concatenate([balance, pull**2 * (pull / weight - 1)]) + products[:, -1]
            if (new := _nonnegative_step(products[:, :-1], wanted, unknowns, free)) is None:
                return None
            step = np.append(new - unknowns, -1)
            eta += step @ B - K @ (responses @ step)
            a[:], lengths[live] = new[:free], new[free:] * weight
        return None

    def _kernels(self, groups: Array) -> Array:
        if len(groups) != len(self.stacked) or (groups != self.stacked).any():
            for g in set(groups.tolist()).difference(self.kernels):
                columns = self.grouped[self.blocks.starts[g] : self.blocks.starts[g + 1]]
                self.kernels[g] = columns.T @ columns
            self.stacked, self.stack = groups, np.array([self.kernels[g] for g in groups.tolist()])
        return self.stack


def _nonnegative_step(matrix: Array, wanted: Array, now: Array, free: int) -> Array | None:
    """The x that minimises d'matrix d / 2 - wanted.d, for d = x - now, with all but the first `free` >= 0."""
    if len(now) == 0:
        return now
    upper, failed = lapack.dpotrf(matrix + np.diag(1e-11 * matrix.diagonal()))
    if failed or not np.isfinite(wanted.sum() + upper[-1, -1]):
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
