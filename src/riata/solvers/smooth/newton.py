"""Proximal Newton on a working set, for every smooth loss (Lee, Sun and Saunders, 2014).

A step minimises the penalty plus a quadratic model of the loss, and a lam is solved when its KKT residual is
below its target. Neighbouring lams advance as a batch: they share one frozen Hessian, and their gradients
come from one matrix product. That is quick but has no guarantee, so a lam that it fails is solved alone, with
fresh Hessians and a line search.
"""

from dataclasses import dataclass, replace

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.line_search import Line
from riata._numerics.newton import damped_newton
from riata.losses.curvature import Curvature, Diagonal
from riata.solvers.smooth.batched_newton import FORCING, NewtonBatch
from riata.solvers.smooth.choice import choose
from riata.solvers.smooth.groups.follow import follow_glm, glm_is_followed
from riata.solvers.smooth.hessian import Hessian
from riata.solvers.smooth.small_newton import is_small, solve_small
from riata.solvers.smooth.subproblem import Subproblem
from riata.solvers.smooth.warm_starts import WarmStarts
from riata.solvers.smooth.working_set import WorkingSet

# A batch. Costs are counted in gradients, and a fall is one of the log of the residual.
MAX_BATCH_STEPS = 20
MAX_SPAN = 1.1  # of log lam: over more, one Hessian fits too poorly
QUICK_BATCH = 7  # steps, within which the next batch is made wider
SLOW_BATCH = 10  # and past which it is made narrower
FRESH_FALL = 2.3  # the usual one in a step with a fresh Hessian
MIN_FALL = 0.3  # that is assumed of a step, however stale its Hessian
STUCK_FALL = 0.7  # less, within NEAR_TARGET, may be the rounding of float32
NEAR_TARGET = 3
USUAL_FALL = 14  # from a prediction to the target
STEP_OVERHEAD = 4
MIN_FLOAT32_TARGET = 3e-7  # the least residual to ask of float32 gradients
MAX_FLOAT32_ERROR = 0.3  # of the target

# One lam alone. Damping is the share of the null model's curvature that is added to the Hessian.
MAX_STEPS = 200
SLOW_STEPS = 25  # after which a solver that only bounds the curvature gives way
MAX_POLISHED = 300  # coordinates, on which a polish takes milliseconds
PATIENCE = 5  # steps without progress, near rounding
EARLY_PATIENCE = 30  # and before that, while the damping may still be rising
MIN_DAMPING = 1e-12  # which keeps a Hessian definite
MAX_DAMPING = 1e6
STRONG_DAMPING = 1e-3  # past which a diagonal that bounds the curvature serves as well as the curvature
MAX_DOUBLINGS = 10  # of a step under a non-convex loss


class Newton:
    """Keeps its Hessian, and what it has learnt of the problem, from one batch of lams to the next."""

    def __init__(self, work: WorkingSet, max_iter: int | None) -> None:
        self.work = work
        self.problem = work.problem
        self.max_iter = max_iter
        self.subproblem: Subproblem | None = None
        self.span = MAX_SPAN
        self.damping = 0.0
        # The size of the working set when float32 last proved too coarse. It gets a new chance at twice that.
        self.coarse_gradients = 0
        self.coarse_hessians = 0
        self.float32_checked = False
        self.stalls = 0  # how often the usual solver of the subproblem has proved slow
        self.exhausted = False  # whether some lam has used up its steps
        self.failures = 0  # of batches of a single lam, in a row
        self.backoff = 0  # the lams to solve alone before a batch is tried again

    def move_to(self, work: WorkingSet) -> None:
        self.work = work
        self.subproblem = None

    def solve(self, lams: Array, targets: Array, known: WarmStarts) -> Array:
        """The solution at each lam. `known` has points at larger lams, then maybe guesses for some."""
        work = self.work
        problem = self.problem
        begin = int(np.searchsorted(-known.lams, -lams[0]))
        self.review_solver()
        if problem.loss.quadratic and self.constant_subproblem().exact:
            nearest = [min(begin, len(known.lams) - 1)] * len(lams)
            tol = targets * problem.null.unit / 2
            return self.constant_subproblem().solve(
                lams, known.coefs[nearest], known.gradients[nearest], None, tol
            )

        # The rows of `path` before `row` are solved, and those from there to `filled` hold guesses.
        total = begin + len(lams)
        path = WarmStarts(np.concatenate([known.lams[:begin], lams]), *np.empty((2, total, work.size)))
        row = begin
        filled = min(len(known.lams), total if problem.convex else begin + 1)
        path.coefs[:filled] = known.coefs[:filled]
        path.gradients[:filled] = known.gradients[:filled]
        may_batch = not (problem.blocks.has_folded or self.max_iter)
        if may_batch and not self.coarse_gradients and is_small(work):
            row += solve_small(work, path, begin, targets)
            filled = max(row, 1)
        elif may_batch and glm_is_followed(work, lams):
            row += follow_glm(work, path, begin, targets * problem.null.unit)
            filled = max(row, 1)
        while row < total:
            self.review_solver()
            batched = may_batch and not self.backoff
            end = row + (self._batch_size(path.lams[row:]) if batched else 1)
            warm = end <= filled
            if not warm:
                path.predict(filled, end)
                filled = end
            solved = self._solve_batch(path, row, targets[row - begin : end - begin], warm) if batched else 0
            if solved == 0 and end == row + 1:
                self._solve_alone(path, row, targets[row - begin])
                solved = 1
                self.failures += batched
                self.backoff = 2 ** (self.failures - 1) - 1 if batched else max(self.backoff - 1, 0)
            elif row + solved < end:  # predict again, from nearer by
                filled = max(row + solved, 1)
                self.subproblem = None
                self.span = min(self.span, np.log(path.lams[row] / path.lams[end - 1])) / 2
            else:
                self.failures = 0
            row += solved
        return path.coefs[begin:]

    def review_solver(self) -> None:
        """Drop the solver if another kind now suits the working set."""
        if self.subproblem:
            self.stalls += self.subproblem.stalled
            self.subproblem.stalled = False
            if not isinstance(self.subproblem, choose(self.work, self.stalls)):
                self.subproblem = None

    def constant_subproblem(self) -> Subproblem:
        """Under a quadratic loss, one Hessian serves throughout."""
        problem = self.problem
        return self.subproblem or self.new_subproblem(problem.loss.curvature(problem.null.eta), False, 0.0)

    def new_subproblem(self, curvature: Curvature, in_float32: bool, damping: float) -> Subproblem:
        if damping > STRONG_DAMPING or (damping and isinstance(curvature, Diagonal)):
            added = damping * self.problem.null.curvature * self.problem.loss.entry_weights
            curvature = Diagonal(curvature.diagonal + added)
        self.subproblem = None  # frees its matrices before the new ones are made
        self.subproblem = choose(self.work, self.stalls)(Hessian(self.work, curvature, in_float32))
        return self.subproblem

    def _batch_size(self, lams: Array) -> int:
        """Split the remaining lams evenly, into batches of about the current span."""
        within_span = np.count_nonzero(lams >= lams[0] * np.exp(-self.span))
        return len(lams) // max(round(len(lams) / within_span + 0.2), 1)

    def _solve_batch(self, path: WarmStarts, first: int, targets: Array, warm: bool) -> int:
        """Improve the guesses in a run of rows of the path; return how many from the first are solved.

        They are `warm` if they are earlier solutions, rather than predictions.
        """
        work = self.work
        count = len(targets)
        guesses = path.part(slice(first, first + count))
        batch = NewtonBatch(guesses, targets, work.norms, self.problem.null.unit)
        allowed = work.allows_float32
        float32_hessian = allowed and work.size > 2 * self.coarse_hessians
        float32_gradients = (
            allowed and work.size > 2 * self.coarse_gradients and bool(targets.min() >= MIN_FLOAT32_TARGET)
        )
        previous = path.coefs[max(first - 1, 0)].copy()
        coefs = guesses.coefs if warm else None
        formed_at = -MAX_BATCH_STEPS  # the step at which the Hessian was last formed
        saving = 0.0  # of a fresh Hessian
        while batch.n_live and batch.steps < MAX_BATCH_STEPS:
            if self.problem.loss.quadratic:
                float32_gradients = False
                self.constant_subproblem()
            elif batch.steps == 0 or (self.subproblem and saving > self.subproblem.setup):
                middle = (guesses.coefs if coefs is None else coefs)[batch.n_live // 2]
                curvature = self.problem.loss.curvature(work.centre_on(middle))
                if batch.steps or self._is_stale(curvature, count):
                    self.new_subproblem(curvature, float32_hessian, MIN_DAMPING)
                    formed_at = batch.steps
                if float32_gradients and not self.float32_checked:  # it is at its worst near the null model
                    float32_gradients = self._check_float32(guesses.coefs[:1], targets)
            assert self.subproblem is not None
            coefs = self.subproblem.solve(*batch.models(coefs))
            gradients = work.gradient(coefs, float32_gradients)
            residuals, kkt = work.selection.residuals(batch.lams, coefs, gradients)
            fall, needed = batch.advance(coefs, gradients, residuals, kkt)
            coefs = coefs[: batch.n_live]
            saving = 0.0
            if batch.steps > 2 and batch.n_live:
                if float32_gradients and fall < STUCK_FALL and needed < NEAR_TARGET * batch.n_live:
                    float32_gradients = self._check_float32(coefs[:1], targets)
                if batch.steps >= formed_at + 2:
                    saving = _saving(batch.n_live, needed / batch.n_live, fall)

        solved = _leading(batch.solved)
        if solved and not self.problem.convex:  # a small gradient may mean a plateau, far uphill
            solved = _leading(self._no_worse(guesses.coefs[:solved], previous, guesses.lams[:solved]))
        if solved == count and batch.steps <= QUICK_BATCH:
            self.span = min(1.3 * self.span, MAX_SPAN)
        elif solved == count and batch.steps > SLOW_BATCH:
            self.span *= 0.8
        elif solved == 0 and count == 1 and formed_at >= 0:
            self.coarse_hessians = work.size
        return solved

    def _is_stale(self, curvature: Curvature, count: int) -> bool:
        """Whether a Hessian of this curvature would repay its cost on so many lams."""
        if self.subproblem is None:
            return True
        drift = np.abs(curvature.own - self.subproblem.hessian.curvature.own).sum() / curvature.own.sum()
        fall = -np.log(np.exp(-FRESH_FALL) + drift) if drift < 1 else 0.0
        return _saving(count, USUAL_FALL, fall) > self.subproblem.setup

    def _check_float32(self, coefs: Array, targets: Array) -> bool:
        """Whether float32 gradients are good enough for those targets at that point."""
        error = np.abs(self.work.gradient(coefs) - self.work.gradient(coefs, True)) / self.work.norms
        self.float32_checked = bool(error.max() < MAX_FLOAT32_ERROR * targets.min() * self.problem.null.unit)
        return self.float32_checked

    def _no_worse(self, coefs: Array, previous: Array, lams: Array) -> Array:
        """Whether each point has an objective, at its lam, that is no higher than that of `previous`."""
        penalty = self.work.selection.penalty
        values = self.problem.loss.value(self.work.eta(np.vstack([coefs, previous])))
        gains = [penalty(previous, lam) - penalty(coef, lam) for coef, lam in zip(coefs, lams, strict=True)]
        return values[:-1] - gains <= values[-1] + 1e-12 * abs(values[-1])

    def _step_limit(self) -> int:
        """Few for a small group problem: if it is too ill-conditioned, the polish after a miss is quick."""
        polishable = self.problem.convex and self.work.size <= MAX_POLISHED
        if not (polishable and self.problem.blocks.has_groups):
            return MAX_STEPS
        return 2 if self.exhausted else SLOW_STEPS

    def _solve_alone(self, path: WarmStarts, row: int, target: float) -> None:
        """Solve one row of the path by damped Newton steps, from its guess or from the row before."""
        steps = _SingleLamSteps(self, path.lams[row], target)
        max_steps = self.max_iter or self._step_limit()
        result = damped_newton(
            steps.start(path.coefs[max(row - 1, 0)], path.coefs[row]),
            steps.residual,
            steps.line,
            tol=target,
            max_steps=max_steps,
            patience=PATIENCE,
            early_patience=EARLY_PATIENCE,
            adapt=steps.adapt,
        )
        self.exhausted |= result.steps == max_steps
        path.coefs[row] = result.state.coef
        path.gradients[row] = steps.gradient[0]
        self.span = max(self.span, MAX_SPAN / 8)


def _saving(count: int, needed: float, fall: float) -> float:
    """The gradients that a fresh Hessian saves so many lams, which each need so much at this fall a step."""
    return float((count + STEP_OVERHEAD) * needed * (1 / max(fall, MIN_FALL) - 1 / FRESH_FALL))


def _leading(mask: Array) -> int:
    """How many from the first are true."""
    return len(mask) if mask.all() else int(mask.argmin())


@dataclass(slots=True)
class _ProximalIterate:
    coef: Array
    eta: Array
    value: float  # of the objective
    shortened: bool = False  # whether the step to it was: that leaves small numbers in place of zeros


class _SingleLamSteps:
    """What `damped_newton` needs at one lam. These attributes describe the latest iterate and its step."""

    eta_gradient: Array
    expected: Array  # that gradient, as the last model predicted it
    gradient: Array
    kkt: float
    move: Array
    rounding: float  # of the objective

    def __init__(self, newton: Newton, lam: float, target: float) -> None:
        self.newton = newton
        self.work = newton.work
        self.loss = newton.problem.loss
        self.lams = np.array([lam])
        self.target = target
        self.count = 0

    def start(self, previous: Array, guess: Array) -> _ProximalIterate:
        """The better of the last solution and the guess, which may not change any sign."""
        kept = self._within_bounds(previous)
        guessed = self._within_bounds(np.where(guess * previous < 0, 0.0, guess))
        self.expected = self.loss.gradient(kept.eta)
        return guessed if guessed.value < kept.value else kept

    def residual(self, point: _ProximalIterate) -> float:
        """The KKT residual; but only a full step may meet the target."""
        self.eta_gradient = self.loss.gradient(point.eta)
        self.gradient = self.work.backward(self.eta_gradient[None])
        self.kkt = self.work.selection.residuals(self.lams, point.coef[None], self.gradient)[1][0]
        return max(self.kkt, 2 * self.target) if point.shortened else self.kkt

    def line(self, point: _ProximalIterate, _residual: float) -> Line[_ProximalIterate]:
        """Towards the minimiser of the quadratic model."""
        newton = self.newton
        newton.stalls += self.count > SLOW_STEPS
        newton.review_solver()
        tol = self.target / 2
        if self.loss.quadratic:
            subproblem = newton.constant_subproblem()
        else:
            curvature = self.loss.curvature_after(point.eta, self.expected)
            subproblem = newton.new_subproblem(curvature, False, max(newton.damping, MIN_DAMPING * self.kkt))
            tol = max(tol, FORCING * self.kkt)
        anchor = point.coef[None]
        tols = np.array([tol * newton.problem.null.unit])
        end = subproblem.solve(self.lams, anchor, self.gradient, anchor, tols)[0]
        self.move = end - point.coef
        eta_move = self.work.forward(self.move[None])[0]
        if not self.loss.quadratic:
            self.expected = self.eta_gradient + curvature.apply(eta_move[None])[0]
        self.rounding = 32 * EPS * (abs(point.value) + np.abs(self.eta_gradient * point.eta).sum())

        def trial(length: float) -> tuple[float, _ProximalIterate]:
            coef = end if length == 1 else point.coef + length * self.move
            new = self._iterate(coef, point.eta + length * eta_move)
            return new.value, new

        return Line(trial, point.value, rounding=self.rounding, min_length=EPS / 100)

    def adapt(self, point: _ProximalIterate, length: float) -> _ProximalIterate:
        """Lower the damping after a full step. Else raise it, and the more for a shorter step."""
        newton = self.newton
        self.count += 1
        if length < 1:
            raised = max(4 * newton.damping, 1e-3 * self.kkt) / np.sqrt(max(length, 2.0**-15))
            newton.damping = min(raised, MAX_DAMPING)
            return replace(point, shortened=True)
        newton.damping /= 10
        return point if self.loss.convex or self.count <= 3 else self._lengthened(point)

    def _lengthened(self, point: _ProximalIterate) -> _ProximalIterate:
        """The curvature of a non-convex loss is a stand-in, and may be far too large: try longer steps."""
        for doubling in range(MAX_DOUBLINGS):
            coef = point.coef + 2**doubling * self.move
            further = self._within_bounds(np.where(coef * point.coef > 0, coef, 0.0))
            if not further.value < point.value - self.rounding:
                break
            point = further
        return point

    def _within_bounds(self, coef: Array) -> _ProximalIterate:
        coef = coef.clip(self.work.blocks.lower, self.work.blocks.upper)
        return self._iterate(coef, self.work.eta(coef[None])[0])

    def _iterate(self, coef: Array, eta: Array) -> _ProximalIterate:
        value = float(self.loss.value(eta)) + self.work.selection.penalty(coef, self.lams[0])
        return _ProximalIterate(coef, eta, value)
