"""The group lasso with few rows: Newton's method on the linear predictor and one scale for each group.

With r = -loss'(eta), a solution has b_g = s_g Z_g'r for some s_g >= 0. So, with K_g = Z_g Z_g' and the
unpenalised columns U, the conditions involve only N x N matrices, however large the groups are:
    eta = offset + U a + sum_g s_g K_g r,    U'r = 0,    ||Z_g'r|| <= weight_g, with equality if s_g > 0.
The steps are not damped, so a path that they fail is left to the general walk.
"""

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata._numerics.jit.vec8 import LANES
from riata.data.combined import Combined
from riata.losses.curvature import Diagonal
from riata.problem import Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings
from riata.solvers.smooth.coordinates import Coordinates, Selection
from riata.solvers.smooth.groups.guesses import NODES, STRIDE, guessed
from riata.solvers.smooth.groups.scales import FAILED, SOLVED, Conditions, Space, newton_step
from riata.solvers.smooth.schedule import entry_lam, schedule
from riata.solvers.smooth.warm_starts import compressed

MAX_ROWS, MAX_ENTRIES = 100, 10_000_000
ROWS_PER_COLUMN = 6  # of the average group: on smaller ones, sweeps are quicker under a quadratic loss
MAX_STEPS = 15
WIDEST_SPAN = 0.6  # of log lam, from the last solution
LIKELY = 0.99  # a group whose gradient is forecast to come this near its threshold is watched


def has_few_rows(problem: Problem, lams: Array, settings: Settings) -> bool:
    """Whether this is a wide lasso of large groups and one output, with nothing else in its penalty."""
    blocks, loss, (n, p) = problem.blocks, problem.loss, problem.design.shape
    if not (blocks.has_groups and problem.width == 1 and n <= min(MAX_ROWS, p, MAX_ENTRIES / p)):
        return False
    if n * (len(blocks.starts) - 1) > ROWS_PER_COLUMN * p * (1 if loss.quadratic else 4):
        return False
    if settings.max_iter or not (lams[-1] > 0 and loss.convex and problem.null_is_known):
        return False
    plain = not (blocks.l1.present | blocks.l2.present | blocks.bounded).any()
    return plain and len(problem.free) < n // 2 and isinstance(loss.curvature(problem.null.eta), Diagonal)


def few_rows_path(problem: Problem, lams: Array, settings: Settings) -> Solutions | None:
    """The path, or None if Newton's method fails."""
    top = entry_lam(problem)
    plan = schedule(problem, lams, settings.tol, top, top)
    with np.errstate(all="ignore"):
        walk = _Walk(problem, plan.lams, 0.9 * plan.targets * problem.null.unit)
        if not (top and walk.follow(top)):
            return None
        solutions = walk.solutions(plan.asked)
    if not (solutions.kkt <= settings.tol).all():
        return None
    settings.advance(len(lams))
    return solutions


class _Walk:
    """Each group's columns count as divided by their largest norm, and so does each unpenalised one."""

    def __init__(self, problem: Problem, lams: Array, tols: Array) -> None:
        self.problem, self.lams, self.tols = problem, lams, tols
        blocks, design = problem.blocks, problem.design
        self.source, n = np.arange(design.shape[1]), design.shape[0]  # the row behind each column
        if isinstance(design, Combined) and design.copies:
            self.source, design = design.recipe.indices, design.base
        self.rows = np.ascontiguousarray(design.columns(np.arange(design.shape[1])).T)
        self.members = self.source[blocks.members]
        self.norms = np.maximum.reduceat(problem.norms[blocks.members], blocks.starts[:-1])
        entries = np.ones(len(self.members)), self.members, blocks.starts
        self.membership = sp.csr_array(entries, shape=(len(self.norms), len(self.rows)))
        self.loose = np.flatnonzero(~blocks.grouped)
        self.free_norms = np.concatenate([np.ones(int(problem.intercept)), problem.norms[self.loose]])
        self.free = np.vstack([np.ones((int(problem.intercept), n)), self.rows[self.source[self.loose]]])
        self.free /= self.free_norms[:, None]
        self.offset = np.zeros(n) if problem.loss.offset is None else np.array(problem.loss.offset)
        self.weights = (blocks.group.fixed + lams[:, None] * blocks.group.rate) / self.norms
        self.space, self.kernels = Space.for_shape(n, 3 * n), dict[int, Array]()
        # At each lam: a point, which is eta, a and the length of each b_g; and the r that it was found from.
        self.points = np.zeros((len(lams), n + len(self.free) + len(self.norms)))
        self.r = np.zeros((len(lams), n))
        self.over = np.zeros(len(self.norms), bool)  # the groups that have been over their threshold

    def follow(self, top: float) -> bool:
        """Solve at each lam, from the null model at `top`; say whether that went well."""
        null, n, free, logs = self.problem.null, len(self.offset), len(self.free), np.log(self.lams)
        first = np.zeros(self.points.shape[1])
        coefs = np.concatenate([null.intercept.ravel()[: self.problem.intercept], null.coef[self.loose]])
        first[:n], first[n : n + free] = null.eta, coefs * self.free_norms
        done = int(np.count_nonzero(self.lams >= top))
        self.points[:done], places, known = first, np.log([top]), first[None]
        levels = self.problem.blocks.group.at(top)
        trend = np.tile(self.problem.blocks.group_norms(null.gradient) / levels, (2, 1))
        span, before = WIDEST_SPAN, places[0]
        while done < len(logs):
            count = max(int(np.count_nonzero(logs[done : done + LANES] >= places[0] - span)), 1)
            rows = done + np.arange(LANES).clip(max=count - 1)
            # Each group's gradient over its threshold is taken to go on rising as it did, and a little more.
            ahead, run = places[0] - logs[rows[-1]], before - places[0]
            slopes = 1.3 * np.maximum(trend[1] - trend[0], 0) / run if run else trend[1] / 4
            watched = (trend[1] + ahead * slopes > LIKELY) | (known[0, n + free :] > 0)
            points = guessed(places, known, logs[rows])
            if (pressures := self._solve(rows, points, watched)) is None:
                if count == 1:
                    return False
                span = ahead / 4
                continue
            self.points[rows] = points
            before, trend = places[0], np.array([trend[1], pressures[-1]])
            places = np.append(logs[rows[count - 1 :: -1]], places[: NODES * STRIDE])
            known = np.vstack([points[count - 1 :: -1], known[: NODES * STRIDE]])
            done, span = done + count, min(2 * span, WIDEST_SPAN)
        return True

    def _solve(self, rows: Array, points: Array, watched: Array) -> Array | None:
        """Move the points to the solutions at those lams. Returns each gradient over its threshold."""
        loss, n, free, weights = self.problem.loss, len(self.offset), len(self.free), self.weights[rows]
        eta, a, lengths = np.array(points[:, :n]), points[:, n : n + free], points[:, n + free :]
        lengths *= watched & (lengths > 0)
        while len(groups := np.flatnonzero(watched)) + free <= 3 * n:
            own = np.ascontiguousarray(weights[:, groups].T)
            unknowns = np.ascontiguousarray(np.vstack([a.T, lengths[:, groups].T / own]))
            kernels = np.array([self._kernel(g) for g in groups.tolist()]).reshape(-1, n, n)
            stiffness = self.problem.null.stiffness
            given = Conditions(
                self.free, kernels, own, self.offset, loss.row_weights, stiffness, self.tols[rows]
            )
            for _ in range(MAX_STEPS):
                gradient = loss.gradient(eta)
                ending = newton_step(given, self.space, eta, unknowns, gradient, loss.curvature(eta).diagonal)
                if ending in (SOLVED, FAILED):
                    break
            if ending != SOLVED:
                return None
            points[:, :n], a[:], lengths[:, groups] = eta, unknowns[:free].T, (unknowns[free:] * own).T
            products = self.rows @ np.ascontiguousarray(loss.gradient(eta).T)
            squares = self.membership @ np.square(products, out=products)
            pressures = np.sqrt(squares).T / (weights * self.norms)
            over = ~(pressures <= 1).all(axis=0)
            if not (over & ~watched).any():
                self.r[rows], self.over = -gradient, self.over | over
                return pressures
            # The worst offenders may well relieve the rest.
            highest = np.where(watched, 0, pressures.max(axis=0))
            watched = watched | ~(highest < max(LIKELY, np.sort(highest)[-(len(groups) + 8) :][0]))
        return None

    def _kernel(self, g: int) -> Array:
        if g not in self.kernels:
            starts = self.problem.blocks.starts
            columns = self.rows[self.members[starts[g] : starts[g + 1]]] / self.norms[g]
            self.kernels[g] = columns.T @ columns
        return self.kernels[g]

    def solutions(self, asked: Array) -> Solutions:
        """Those at the lams asked for. A group that was never over its threshold has no residual."""
        problem, n = self.problem, len(self.offset)
        blocks, ones = problem.blocks, int(problem.intercept)
        a, lengths = np.split(self.points[asked, n:], [len(self.free)], axis=1)
        kept = np.flatnonzero((self.over | lengths.any(axis=0))[blocks.group_of])
        groups, z = blocks.group_of[kept], self.rows[self.members[kept]]
        scales = lengths / (self.weights[asked] * self.norms**2)
        coefs = np.hstack([a / self.free_norms, (self.r[asked] @ z.T) * scales[:, groups]])
        z = np.vstack([self.free * self.free_norms[:, None], z])
        index = np.append(self.loose, blocks.members[kept])
        gradients, coordinates = problem.loss.gradient(coefs @ z + self.offset) @ z.T, Coordinates(problem)
        selection = Selection(coordinates, np.append(coordinates.intercepts, index))
        kkt, order = selection.residuals(self.lams[asked], coefs, gradients)[1], index.argsort()
        intercepts = coefs[:, 0] if ones else np.zeros(len(coefs))
        ordered = compressed([(index[order], coefs.take(ones + order, axis=1))], problem.size)
        return Solutions(self.lams[asked], ordered, intercepts, kkt)
