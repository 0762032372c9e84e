"""The group lasso with few rows: Newton's method on the linear predictor and one scale for each group.

With r = -loss'(eta), a solution has b_g = s_g Z_g'r for some s_g >= 0. So, with K_g = Z_g Z_g' and the
unpenalised columns U, the conditions involve only N x N matrices, however large the groups are:
    eta = offset + U a + sum_g s_g K_g r,    U'r = 0,    ||Z_g'r|| <= weight_g, with equality if s_g > 0.
"""

import numpy as np

from riata.arrays import Array
from riata.compiled.eights import LANES
from riata.fast.groups.guesses import guessed
from riata.fast.groups.scales import FAILED, SOLVED, Columns, Space, newton_step
from riata.fast.newton import Newton
from riata.fast.trail import Trail
from riata.fast.working_set import WorkingSet
from riata.losses.curvature import Diagonal
from riata.penalties.group import norms_of_runs
from riata.problem import Problem

MOST_ROWS = 100
ROWS_PER_COLUMN = 12  # of the average group: on smaller groups, sweeps are quicker
MOST_STEPS = 15
MOST_FAILURES = 3
WIDEST_SPAN = 0.6  # of log lam, from the last solution


def has_few_rows(problem: Problem) -> bool:
    """Whether this is a wide lasso of large groups and one output, with nothing else in its penalty."""
    blocks, loss, (n, p) = problem.blocks, problem.loss, problem.design.shape
    if not (blocks.has_groups and problem.width == 1 and n <= min(MOST_ROWS, p) and loss.convex):
        return False
    if n * (len(blocks.starts) - 1) > ROWS_PER_COLUMN * p * (1 if loss.quadratic else 4):
        return False
    plain = not (blocks.l1.present | blocks.l2.present | blocks.bounded).any()
    return plain and len(problem.free) < n // 2 and isinstance(loss.curvature(problem.null.eta), Diagonal)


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

    A point is eta, then a number for each block: a coefficient, or ||b_g||, times the block's largest norm.
    """

    def __init__(self, work: WorkingSet) -> None:
        assert work.rows is not None
        self.work, self.blocks, self.loss, self.n = work, work.blocks, work.problem.loss, work.rows.shape[1]
        self.free, n = np.flatnonzero(~self.blocks.grouped), self.n
        order = np.concatenate([self.free, self.blocks.members])
        starts = np.concatenate([np.arange(len(self.free)), len(self.free) + self.blocks.starts])
        self.norms = np.maximum.reduceat(work.norms[order], starts[:-1])
        strictness = self.norms / np.minimum.reduceat(work.norms[order], starts[:-1])
        offset = np.zeros(n) if self.loss.offset is None else np.array(self.loss.offset)
        weights = np.array(self.loss.row_weights)
        self.columns = Columns(
            work.rows, order.astype(np.uintp), starts, self.norms, strictness, offset, weights
        )
        self.space = Space.for_shape(n, len(self.norms))

    def follow(self, lams: Array, targets: Array, known: Trail) -> Array | None:
        """The coefficients at each lam, or None if Newton's method fails at one."""
        work, blocks, n, free = self.work, self.blocks, self.n, len(self.free)
        above = max(int(np.searchsorted(-known.lams, -lams[0])), 1)
        coefs = known.coefs[:above][::-1]
        sizes = np.hstack([coefs[:, self.free], norms_of_runs(coefs[:, blocks.members], blocks.starts)])
        places, points = np.log(known.lams[:above][::-1]), np.hstack([work.eta(coefs), sizes * self.norms])
        weights = np.zeros((len(lams), len(self.norms)))
        weights[:, free:] = blocks.group.fixed + lams[:, None] * blocks.group.rate
        logs, scaled, tol = np.log(lams), weights / self.norms, targets * work.problem.null.unit

        done, span, residuals = 0, WIDEST_SPAN, np.empty((len(lams), n))
        while done < len(lams):
            count = max(int(np.count_nonzero(logs[done : done + LANES] >= places[0] - span)), 1)
            rows = done + np.arange(LANES).clip(max=count - 1)
            new = guessed(places, points, logs[rows])
            if (r := self._solve(new, scaled[rows], tol[rows])) is not None:
                places, points = (
                    np.append(logs[rows[:count]][::-1], places),
                    np.vstack([new[:count][::-1], points]),
                )
                residuals[done : done + count], done = r[:count], done + count
            elif count == 1:
                return None
            else:
                span = (places[0] - logs[rows[-1]]) / 4
        coefs, sizes = work.backward(residuals), points[: len(lams), n:][::-1] / self.norms
        coefs[:, blocks.members] *= (sizes[:, free:] / weights[:, free:])[:, blocks.group_of]
        coefs[:, self.free] = sizes[:, :free]
        return coefs

    def _solve(self, points: Array, weights: Array, tol: Array) -> Array | None:
        """Move the points to the solutions, and return r there."""
        loss, unit = self.loss, self.work.problem.null.stiffness
        weights = np.ascontiguousarray(weights.T)
        for turn in range(MOST_STEPS):
            eta = np.ascontiguousarray(points[:, : self.n])
            gradient, curvature = loss.gradient(eta), loss.curvature(eta).diagonal
            ending = newton_step(
                self.columns, self.space, points, gradient, curvature, weights, tol, unit, turn
            )
            if ending in (SOLVED, FAILED):
                return -gradient if ending == SOLVED else None
        return None
