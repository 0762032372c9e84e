"""The group lasso with few rows: Newton's method on the linear predictor and one scale for each group.

With r = -loss'(eta), a solution has b_g = s_g Z_g'r for some s_g >= 0. So, with K_g = Z_g Z_g' and the
unpenalised columns U, the conditions involve only N x N matrices, however large the groups are:
    eta = offset + U a + sum_g s_g K_g r,    U'r = 0,    ||Z_g'r|| <= weight_g, with equality if s_g > 0.
A group's dual-norm ratio is ||Z_g'r|| / weight_g. The steps are not damped, so a path that they fail is left
to the general solver.
"""

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata._numerics.extrapolation import extrapolate
from riata._numerics.jit.vec8 import LANES
from riata.data.combined import Combined
from riata.losses.curvature import Diagonal
from riata.problem import Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings
from riata.solvers.smooth.coordinates import Coordinates, CoordinateSubset
from riata.solvers.smooth.groups.descent import DEGREE, HISTORY, STRIDE
from riata.solvers.smooth.groups.few_rows_step import (
    MOVED,
    SOLVED,
    FewRowsData,
    FewRowsWorkspace,
    newton_step,
)
from riata.solvers.smooth.schedule import entry_lam, schedule
from riata.solvers.smooth.screening_rule import dual_norm_ratio
from riata.solvers.smooth.warm_starts import compressed

MAX_ROWS = 100  # a step costs their cube
MAX_ENTRIES = 10_000_000  # of X, which is copied
ROWS_PER_COLUMN = 6  # of the average group: on smaller ones, sweeps are quicker under a quadratic loss
MAX_UNKNOWNS_PER_ROW = 3  # a solution needs at most one
MAX_STEPS = 15
MAX_SPAN = 0.6  # of log lam, from the last solution
LIKELY = 0.99  # a group whose ratio is predicted to pass this joins the working set
RISE_MARGIN = 1.3  # on the rise of a ratio, which often quickens
MIN_ENTERING = 8  # violators that may join at once, beyond as many as the working set holds


def has_few_rows(problem: Problem, lams: Array, settings: Settings) -> bool:
    """Whether this is a wide lasso of large groups and one output, with nothing else in its penalty."""
    blocks = problem.blocks
    loss = problem.loss
    n, p = problem.design.shape
    if not (blocks.has_groups and problem.width == 1 and n <= min(MAX_ROWS, p, MAX_ENTRIES / p)):
        return False
    if n * (len(blocks.starts) - 1) > ROWS_PER_COLUMN * p * (1 if loss.quadratic else 4):
        return False
    if settings.max_iter or not (lams[-1] > 0 and loss.convex and problem.null_is_known):
        return False
    only_groups = not (blocks.l1.present | blocks.l2.present | blocks.bounded).any()
    return (
        only_groups and len(problem.free) < n // 2 and isinstance(loss.curvature(problem.null.eta), Diagonal)
    )


def few_rows_path(problem: Problem, lams: Array, settings: Settings) -> Solutions | None:
    """The path, or None if Newton's method fails."""
    top = entry_lam(problem)
    plan = schedule(problem, lams, settings.tol, top, top)
    with np.errstate(all="ignore"):
        path = _FewRowsPath(problem, plan.lams, 0.9 * plan.targets * problem.null.unit)
        if not (top and path.follow(top)):
            return None
        solutions = path.solutions(plan.asked)
    if not (solutions.kkt <= settings.tol).all():
        return None
    settings.advance(len(lams))
    return solutions


class _FewRowsPath:
    """Each group's columns count as divided by their largest norm, and so does each unpenalised one.

    A point is eta, then a, then the length of each b_g.
    """

    def __init__(self, problem: Problem, lams: Array, tols: Array) -> None:
        self.problem = problem
        self.lams = lams
        self.tols = tols
        blocks = problem.blocks
        design = problem.design
        n, p = design.shape
        source = np.arange(p)  # the stored column behind each column: overlapping groups share them
        if isinstance(design, Combined) and design.copies:
            source = design.recipe.indices
            design = design.base
        self.columns = np.ascontiguousarray(design.columns(np.arange(design.shape[1])).T)
        self.members = source[blocks.members]
        self.norms = np.maximum.reduceat(problem.norms[blocks.members], blocks.starts[:-1])
        entries = (np.ones(len(self.members)), self.members, blocks.starts)
        self.membership = sp.csr_array(entries, shape=(len(self.norms), len(self.columns)))
        self.weights = (blocks.group.fixed + lams[:, None] * blocks.group.rate) / self.norms

        self.ungrouped = np.flatnonzero(~blocks.grouped)
        self.free_norms = np.concatenate([np.ones(int(problem.intercept)), problem.norms[self.ungrouped]])
        self.free = np.vstack([np.ones((int(problem.intercept), n)), self.columns[source[self.ungrouped]]])
        self.free /= self.free_norms[:, None]
        self.offset = np.zeros(n) if problem.loss.offset is None else np.array(problem.loss.offset)

        self.workspace = FewRowsWorkspace.allocate(n, MAX_UNKNOWNS_PER_ROW * n)
        self.kernels: dict[int, Array] = {}
        self.eta_part = slice(n)
        self.free_part = slice(n, n + len(self.free))
        self.length_part = slice(n + len(self.free), None)
        self.points = np.zeros((len(lams), n + len(self.free) + len(self.norms)))
        self.r = np.zeros((len(lams), n))  # from which each point was found
        self.ever_over = np.zeros(len(self.norms), bool)  # the groups whose ratio has exceeded 1

    def follow(self, top: float) -> bool:
        """Solve at each lam, from the null model at `top`; say whether that went well."""
        problem = self.problem
        null = problem.null
        logs = np.log(self.lams)
        known_logs = np.log([top])
        known = np.zeros((1, self.points.shape[1]))
        coefs = np.concatenate([null.intercept.ravel()[: problem.intercept], null.coef[self.ungrouped]])
        known[0, self.eta_part] = null.eta
        known[0, self.free_part] = coefs * self.free_norms
        done = int(np.count_nonzero(self.lams >= top))
        self.points[:done] = known
        ratios = dual_norm_ratio(problem.blocks.group_norms(null.gradient), problem.blocks.group.at(top))
        rises = ratios / 4  # for each unit that log lam falls
        span = MAX_SPAN
        while done < len(logs):
            count = max(int(np.count_nonzero(logs[done : done + LANES] >= known_logs[-1] - span)), 1)
            rows = done + np.arange(LANES).clip(max=count - 1)  # the last lam fills any spare lanes
            fall = known_logs[-1] - logs[rows[-1]]
            working = (ratios + fall * rises > LIKELY) | (known[-1, self.length_part] > 0)
            points = extrapolate(known_logs, known, logs[rows], degree=DEGREE, stride=STRIDE)
            new_ratios = self._solve(rows, points, working)
            if new_ratios is None:
                if count == 1:
                    return False
                span = fall / 4
                continue
            self.points[rows] = points
            if fall:
                rises = RISE_MARGIN * np.maximum(new_ratios[-1] - ratios, 0) / fall
            ratios = new_ratios[-1]
            known_logs = np.append(known_logs[-HISTORY:], logs[rows[:count]])
            known = np.vstack([known[-HISTORY:], points[:count]])
            done += count
            span = min(2 * span, MAX_SPAN)
        return True

    def _solve(self, rows: Array, points: Array, working: Array) -> Array | None:
        """Move the points to the solutions at those lams, from those `working` groups. Returns the ratios."""
        loss = self.problem.loss
        n = len(self.offset)
        n_free = len(self.free)
        weights = self.weights[rows]
        eta = np.array(points[:, self.eta_part])
        a = points[:, self.free_part]
        lengths = points[:, self.length_part]
        lengths *= working & (lengths > 0)
        while np.count_nonzero(working) + n_free <= MAX_UNKNOWNS_PER_ROW * n:
            groups = np.flatnonzero(working)
            data = FewRowsData(
                free=self.free,
                kernels=np.array([self._kernel(g) for g in groups.tolist()]).reshape(-1, n, n),
                weights=np.ascontiguousarray(weights[:, groups].T),
                offset=self.offset,
                row_weights=loss.row_weights,
                usual_curvature=self.problem.null.curvature,
                tol=self.tols[rows],
            )
            unknowns = np.ascontiguousarray(np.vstack([a.T, lengths[:, groups].T / data.weights]))
            for _ in range(MAX_STEPS):
                gradient = loss.gradient(eta)
                outcome = newton_step(
                    data, self.workspace, eta, unknowns, gradient, loss.curvature(eta).diagonal
                )
                if outcome != MOVED:
                    break
            if outcome != SOLVED:
                return None
            points[:, self.eta_part] = eta
            a[:] = unknowns[:n_free].T
            lengths[:, groups] = (unknowns[n_free:] * data.weights).T

            products = self.columns @ np.ascontiguousarray(loss.gradient(eta).T)
            squares = self.membership @ np.square(products, out=products)
            ratios = dual_norm_ratio(np.sqrt(squares).T, weights * self.norms)
            over = ~(ratios <= 1).all(axis=0)
            if not (over & ~working).any():
                self.r[rows] = -gradient
                self.ever_over |= over
                return ratios
            # Only the worst violators enter, since they may well relieve the rest.
            highest = np.where(working, 0, ratios.max(axis=0))
            cutoff = max(LIKELY, np.sort(highest)[-(len(groups) + MIN_ENTERING) :][0])
            working = working | ~(highest < cutoff)
        return None

    def _kernel(self, g: int) -> Array:
        if g not in self.kernels:
            starts = self.problem.blocks.starts
            columns = self.columns[self.members[starts[g] : starts[g + 1]]] / self.norms[g]
            self.kernels[g] = columns.T @ columns
        return self.kernels[g]

    def solutions(self, asked: Array) -> Solutions:
        """Those at the lams asked for. A group whose ratio never exceeded 1 has no residual."""
        problem = self.problem
        blocks = problem.blocks
        a = self.points[asked, self.free_part]
        lengths = self.points[asked, self.length_part]
        kept = np.flatnonzero((self.ever_over | lengths.any(axis=0))[blocks.group_of])
        z = self.columns[self.members[kept]]
        scales = lengths / (self.weights[asked] * self.norms**2)
        coefs = np.hstack([a / self.free_norms, (self.r[asked] @ z.T) * scales[:, blocks.group_of[kept]]])

        z = np.vstack([self.free * self.free_norms[:, None], z])
        gradients = problem.loss.gradient(coefs @ z + self.offset) @ z.T
        index = np.append(self.ungrouped, blocks.members[kept])
        coordinates = Coordinates(problem)
        selection = CoordinateSubset(coordinates, np.append(coordinates.intercepts, index))
        kkt = selection.residuals(self.lams[asked], coefs, gradients)[1]

        order = index.argsort()
        intercepts = coefs[:, 0] if problem.intercept else np.zeros(len(coefs))
        ordered = compressed(
            [(index[order], coefs.take(int(problem.intercept) + order, axis=1))], problem.size
        )
        return Solutions(self.lams[asked], ordered, intercepts, kkt)
