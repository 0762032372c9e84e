"""The solver of a quadratic model whose penalty has groups."""

from functools import cached_property, partial

import numpy as np

from riata._common.arrays import Array
from riata._numerics.extrapolation import extrapolate
from riata._numerics.jit.vec8 import LANES
from riata._numerics.threads import blas_threads, side_by_side
from riata.solvers.smooth.groups import follow, newton, sweeps
from riata.solvers.smooth.groups.layout import GRAM, ModelBatch, SweepWorkspace, allocate_workspaces
from riata.solvers.smooth.groups.scaled_model import ScaledModel, resized
from riata.solvers.smooth.groups.sweeps import SOLVED, UNCERTAIN, UNSOLVED
from riata.solvers.smooth.hessian import Hessian
from riata.solvers.smooth.subproblem import Subproblem
from riata.solvers.smooth.warm_starts import WarmStarts

MAX_THREADS = 2  # each takes LANES lams
TOGETHER = MAX_THREADS * LANES
MIN_THREADED = 30_000  # entries in a sweep, that repay starting a thread
MAX_THREADED = 200_000  # coordinates, past which a batch is too short to share
STEP_COST = 100  # of a coordinate's step, in entries
MAX_ENTRIES = 3e9  # visited before a return to Python, where Ctrl-C is seen
MAX_FOLLOWED = 120  # the order of a Newton system that costs less than well-conditioned sweeps
MAX_REFINEMENTS = 6  # descents, each from the finer gradient at the end of the last
SLACK = 1.5  # of the tolerance, which is half of what the caller needs
LIPSCHITZ_DECAY = 0.8  # from one descent to the next, so that a raised constant can fall again
DEGREE = 4  # of the polynomial that predicts a solution, through every STRIDE-th of the last HISTORY
STRIDE = 2
HISTORY = (DEGREE + 1) * STRIDE


class BlockDescent(Subproblem):
    """Block coordinate descent in float32, with iterative refinement. Newton's method backs it up."""

    def __init__(self, hessian: Hessian) -> None:
        super().__init__(hessian)
        self.given_hessian = hessian
        self.failures = 0  # in a row, of the sweeps
        self.has_failed = False
        self.check_all = False  # set once a solution has come back for repair
        self.solutions: dict[float, Array] = {}  # the latest, by lam, for a quadratic loss
        self.workspaces: list[SweepWorkspace]  # one for each thread
        self.block_lipschitz = np.ones(0)  # of each block's Hessian, over its diagonal
        self.fitted_size = 0  # of the working set, when the model was last fitted to it

    @cached_property
    def model(self) -> ScaledModel:
        return ScaledModel(self.given_hessian)

    def _fit_model(self) -> None:
        """Fit what the sweeps need to the working set as it now stands."""
        model = self.model
        self.hessian = model.hessian
        if self.fitted_size == self.work.size:
            return
        self.fitted_size = self.work.size
        if model.size != self.work.size:
            self.workspaces = []  # freed before larger ones are made
            model.grow()
            self.hessian = model.hessian
        self.last_lam = np.inf
        self.block_lipschitz = resized(self.block_lipschitz, len(model.penalty.starts) - 1)
        stored = model.scaled_hessian.matrix.size + 2 * model.scaled_hessian.data.size
        self.sweep_cost = stored * model.outputs + STEP_COST * model.size
        threads = MAX_THREADS if self.sweep_cost >= MIN_THREADED and model.size <= MAX_THREADED else 1
        self.workspaces = allocate_workspaces(threads, model.penalty.starts, model.outputs, model.width)
        self.setup = 4 + (model.size / model.outputs**2 / 30 if model.kind == GRAM else 0)

    def solve(self, lams: Array, anchor: Array, gradient: Array, start: Array | None, tol: Array) -> Array:
        coefs = np.array(anchor)
        done = self._follow(lams, anchor[0], gradient[0], coefs, tol) if self._suits_newton(lams) else 0
        if done == len(lams):
            return coefs
        self._fit_model()
        tol = tol / self.work.problem.null.unit
        if not self.work.problem.loss.quadratic:  # an anchor is then the best guess at the model's minimiser
            self._minimise(self._batch(anchor, gradient, coefs), lams, tol)
            return coefs

        # A quadratic loss has one path to follow. Each solution guides the predictions of the next.
        self.check_all |= bool(lams[0] >= self.last_lam)
        self.last_lam = lams[-1]
        for first in range(done, len(lams), TOGETHER):
            rows = slice(first, first + TOGETHER)
            batch = self._batch(anchor[rows], gradient[rows], coefs[rows])
            if first and self.hessian.exact:  # the nearer the anchor, the less float32 has to carry
                last = slice(first - 1, first)
                batch.gradient[:] = gradient[last] + self.hessian.apply(coefs[last] - anchor[last])
                batch.anchor[:] = coefs[last]
            if start is not None:
                coefs[rows] = start[rows]
            elif self.solutions:
                coefs[rows] = self._predict(lams[rows])
            self._minimise(batch, lams[rows], tol[rows])
            self.solutions.update(zip(lams[rows].tolist(), coefs[rows], strict=True))
        self.solutions = dict(sorted(self.solutions.items())[: len(lams) + HISTORY])
        return coefs

    def _suits_newton(self, lams: Array) -> bool:
        """Following the path beats sweeps where its systems are small, or the sweeps have once failed."""
        work = self.work
        if not (work.problem.loss.quadratic and follow.can_follow(work, lams)):
            return False
        most = np.inf if work.rows is None else work.rows.shape[1]
        if self.has_failed or follow.has_copies(work):
            return min(work.size, most) <= newton.MAX_FACTORED
        return min(work.problem.size, most) <= MAX_FOLLOWED  # for the whole path, so that one method compiles

    def _follow(self, lams: Array, anchor: Array, gradient: Array, coefs: Array, tol: Array) -> int:
        """Fill in as many rows of `coefs` as `follow` can, and return how many."""
        given = self.given_hessian
        self.hessian = given if follow.suits_gram(self.work) else Hessian(self.work, given.curvature)
        path = WarmStarts(lams, coefs, np.empty(coefs.shape))
        done = follow.follow_quadratic(self.hessian, anchor, gradient, path, SLACK * tol)
        self.solutions.update(zip(lams[:done].tolist(), coefs[:done], strict=True))
        return done

    def _batch(self, anchor: Array, gradient: Array, coefs: Array) -> ModelBatch:
        model = self.model
        return ModelBatch(np.array(anchor), np.array(gradient), coefs, model.coef_scale, model.gradient_scale)

    def _predict(self, lams: Array) -> Array:
        """A solution that was found before, maybe on too few columns; or else a guess from those above."""
        solutions = self.solutions
        size = self.model.size
        above = sorted((lam for lam in solutions if lam > lams[0]), reverse=True)[-HISTORY:] or [
            max(solutions)
        ]
        points = np.array([resized(solutions[lam], size) for lam in above])
        guesses = extrapolate(np.array(above), points, lams, degree=DEGREE, stride=STRIDE)
        for i, lam in enumerate(lams.tolist()):
            if lam in solutions:
                guesses[i] = resized(solutions[lam], size)
        return guesses

    def _minimise(self, batch: ModelBatch, lams: Array, tol: Array) -> None:
        """Move the batch's coefficients to the minimisers."""
        model = self.model
        coefs = batch.coefs
        check_all = self.check_all or len(lams) == 1 or not model.exact
        refined = batch
        rows = np.arange(len(lams))
        failed = []
        for attempt in range(1, MAX_REFINEMENTS + 1):
            outcomes = self._descend(refined, rows, lams, tol / attempt)
            failed += rows[outcomes == UNSOLVED].tolist()
            rows = rows[(outcomes == UNCERTAIN) | ((outcomes == SOLVED) & check_all)]
            if not len(rows):
                break
            # Check by a finer product, and go on from there.
            if attempt == 1:  # Newton's method must not start from where sweeps went astray
                refined = self._batch(batch.anchor, batch.gradient, coefs)
            changes = coefs[rows] - refined.anchor[rows]
            refined.gradient[rows] += model.finer_products(changes, attempt == 1 and not check_all)
            refined.anchor[rows] = coefs[rows]
            residuals = self.work.selection.residuals(lams[rows], coefs[rows], refined.gradient[rows])[1]
            rows = rows[~(residuals <= SLACK * tol[rows])]
            if not len(rows) or not model.exact or attempt == MAX_REFINEMENTS:
                failed += rows.tolist()
                break

        self.failures = self.failures + 1 if failed else 0
        self.has_failed |= bool(failed)
        for row in sorted(failed):
            anchor = batch.anchor[row]
            guesses = (anchor, coefs[max(row - 1, 0)], coefs[row])
            with blas_threads():
                coefs[row] = newton.minimise(
                    model, lams[row], anchor, batch.gradient[row], guesses, tol[row] * model.unit
                )

    def _descend(self, batch: ModelBatch, rows: Array, lams: Array, tol: Array) -> Array:
        """Sweep on those rows for as long as that is worth while, and say how each descent ended."""
        model = self.model
        K = model.outputs
        coefs = batch.coefs
        if model.shift is not None:  # the intercepts take up the centring of sparse columns
            gradient = batch.gradient + np.kron(model.shift, batch.gradient[:, :K])
            batch = batch._replace(anchor=batch.anchor.copy(), gradient=gradient)
            for points in (batch.anchor, coefs):
                points[rows, :K] -= model.shift @ points[rows].reshape(len(rows), -1, K)

        # Deal the rows into sets of LANES. The last row of a set fills any spare lanes.
        n_sets = -(-len(rows) // LANES)
        ends = np.arange(n_sets + 1) * len(rows) // n_sets
        lanes = rows[np.minimum(ends[:-1, None] + np.arange(LANES), ends[1:, None] - 1)]
        lane_lams = lams[lanes]
        lane_tols = tol[lanes]
        lane_outcomes = np.full(lanes.shape, float(UNSOLVED))
        lipschitz = np.maximum(np.full((n_sets, 1), LIPSCHITZ_DECAY) * self.block_lipschitz, 1)
        threads = min(n_sets, len(self.workspaces))

        def sweep(thread: int, max_sweeps: int) -> None:
            for i in range(n_sets - 1 - thread, -1, -threads):
                if lane_outcomes[i].max() == UNSOLVED:
                    sweeps.descend(
                        model.scaled_hessian,
                        model.penalty,
                        model.metric,
                        *self.workspaces[thread],
                        batch,
                        lanes[i],
                        lane_lams[i],
                        lane_tols[i],
                        lane_outcomes[i],
                        lipschitz[i],
                        max_sweeps,
                    )

        budget = newton.cost_in_sweeps(model, self.failures)
        per_call = max(20, int(MAX_ENTRIES / self.sweep_cost))
        for made in range(0, budget, per_call):
            side_by_side([partial(sweep, thread, min(budget - made, per_call)) for thread in range(threads)])
            if lane_outcomes.max() != UNSOLVED:
                break
        if model.shift is not None:
            coefs[rows, :K] += model.shift @ coefs[rows].reshape(len(rows), -1, K)
        self.block_lipschitz = lipschitz.max(axis=0)
        outcomes = np.empty(len(lams))
        outcomes[lanes] = lane_outcomes
        return outcomes[rows]
