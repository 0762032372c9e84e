"""Proximal Newton on a working set, for every smooth loss.

Neighbouring lams advance in lockstep: they share one frozen Hessian, and their gradients come from one
matrix product. That is quick but has no guarantee, so a lam that it fails is solved alone, with fresh
Hessians and a line search.
"""

import numpy as np

from riata._common.arrays import EPS, Array
from riata.losses.curvature import Curvature, Diagonal
from riata.solvers.smooth.batched_newton import FORCING, Run
from riata.solvers.smooth.choice import choose
from riata.solvers.smooth.hessian import Hessian
from riata.solvers.smooth.small_newton import is_small, solve_small
from riata.solvers.smooth.subproblem import Subproblem
from riata.solvers.smooth.warm_starts import WarmStarts
from riata.solvers.smooth.working_set import WorkingSet

MAX_STEPS = 200  # of one lam alone
PATIENCE = 25  # steps, after which a solver that only bounds the curvature gives way
MAX_POLISHED = 300  # coordinates, on which a polish takes milliseconds
MAX_TURNS = 20  # in lockstep
WIDEST_SPAN = 1.1  # of log lam, in lockstep
FRESH_GAIN = 2.3  # how far the log of the residual usually falls in a turn, with a fresh Hessian
USUAL_FALL = 14  # of the log of the residual, from a guess to the target
TURN = 4  # the overhead of a turn, in gradients
FINEST_ROUGH = 3e-7  # the least residual to ask of float32 gradients


class Newton:
    """Keeps its Hessian, and what it has learnt of the problem, from one batch of lams to the next."""

    def __init__(self, work: WorkingSet, max_iter: int | None) -> None:
        self.work, self.problem, self.max_iter = work, work.problem, max_iter
        self.subproblem: Subproblem | None = None
        self.span = WIDEST_SPAN
        self.damping = 0.0  # the share of the null model's curvature that is added where steps overshoot
        # The size of the working set when float32 last proved too coarse. It gets a new chance at twice that.
        self.coarse_gradients = self.coarse_hessians = 0
        self.stalled = self.proved = False
        self.exhausted = False  # whether some lam has used up its steps
        self.failures = 0  # of lockstep on a single lam, in a row
        self.rest = 0  # the lams to solve alone before it is tried again

    def move_to(self, work: WorkingSet) -> None:
        self.work, self.subproblem = work, None

    def solve(self, lams: Array, targets: Array, known: WarmStarts) -> Array:
        """The solution at each lam. `known` has points at larger lams, then maybe guesses for some."""
        work, problem = self.work, self.problem
        row = begin = int(np.searchsorted(-known.lams, -lams[0]))
        self._review()
        if problem.loss.quadratic and (subproblem := self._for_quadratic()).lockstep:
            nearest = [min(begin, len(known.lams) - 1)] * len(lams)
            tol = targets * problem.null.unit / 2
            return subproblem.solve(lams, known.coefs[nearest], known.gradients[nearest], None, tol)

        total = begin + len(lams)
        trail = WarmStarts(np.concatenate([known.lams[:begin], lams]), *np.empty((2, total, work.size)))
        filled = min(len(known.lams), total if problem.convex else begin + 1)
        trail.coefs[:filled], trail.gradients[:filled] = known.coefs[:filled], known.gradients[:filled]
        plain = not (problem.blocks.has_folded or problem.loss.quadratic or self.max_iter)
        if plain and not self.coarse_gradients and is_small(work):
            row += solve_small(work, trail, begin, targets)
            filled = max(row, 1)
        while row < total:
            together = plain and not self.rest and choose(work, self.stalled).lockstep
            near = np.count_nonzero(trail.lams[row:] >= trail.lams[row] * np.exp(-self.span))
            runs = max(round((total - row) / near + 0.2), 1) if together else total - row
            end = row + (total - row) // runs
            if not (warm := end <= filled):
                trail.extrapolate(filled, end)
                filled = end
            solved = self._lockstep(trail, row, targets[row - begin : end - begin], warm) if together else 0
            if solved == 0 and end == row + 1:
                self._alone(trail, row, targets[row - begin])
                solved, self.failures = 1, self.failures + together
                self.rest = 2 ** (self.failures - 1) - 1 if together else max(self.rest - 1, 0)
            elif row + solved < end:  # guess again, from nearer by
                filled = max(row + solved, 1)
                self.subproblem = None
                self.span = min(self.span, np.log(trail.lams[row] / trail.lams[end - 1])) / 2
            else:
                self.failures = 0
            row += solved
        return trail.coefs[begin:]

    def _review(self) -> None:
        """Drop the solver if another kind now suits the working set."""
        if kept := self.subproblem:
            self.stalled |= kept.stalled
            if not isinstance(kept, choose(self.work, self.stalled)):
                self.subproblem = None

    def _for_quadratic(self) -> Subproblem:
        """One Hessian serves throughout."""
        return self.subproblem or self._freeze(self.problem.loss.curvature(self.problem.null.eta), False, 0.0)

    def _saving(self, curvature: Curvature, count: int) -> float:
        """The gradients that a Hessian of this curvature would save on so many lams, over the last."""
        assert self.subproblem is not None
        new, old = curvature.own, self.subproblem.hessian.curvature.own
        drift = np.abs(new - old).sum() / new.sum()
        gain = max(-np.log(np.exp(-FRESH_GAIN) + drift), 0.3) if drift < 1 else 0.3
        return float((count + TURN) * USUAL_FALL * (1 / gain - 1 / FRESH_GAIN))

    def _freeze(self, curvature: Curvature, rough: bool, damping: float) -> Subproblem:
        loss = self.problem.loss
        if damping > 1e-3 or (damping and isinstance(curvature, Diagonal)):
            curvature = Diagonal(
                curvature.diagonal + damping * self.problem.null.stiffness * loss.entry_weights
            )
        self.subproblem = None  # frees its matrices before the new ones are made
        self.subproblem = choose(self.work, self.stalled)(Hessian(self.work, curvature, rough))
        return self.subproblem

    def _lockstep(self, trail: WarmStarts, first: int, targets: Array, warm: bool) -> int:
        """Improve the guesses in a run of rows of the trail; return how many from the first are solved.

        They are `warm` if they are earlier solutions, rather than extrapolations.
        """
        work, unit, count = self.work, self.problem.null.unit, len(targets)
        run = Run(guesses := trail.part(slice(first, first + count)), targets, work.norms, unit)
        coarse = (allowed := work.allows_rough) and work.size > 2 * self.coarse_hessians
        rough = allowed and work.size > 2 * self.coarse_gradients and bool(targets.min() >= FINEST_ROUGH)
        before, coefs = trail.coefs[max(first - 1, 0)].copy(), guesses.coefs if warm else None
        frozen_at, saving = -MAX_TURNS, 0.0
        while run.live and run.turn < MAX_TURNS:
            if self.subproblem is None or saving > self.subproblem.setup or run.turn == 0:
                middle = (guesses.coefs if coefs is None else coefs)[run.live // 2]
                curvature = self.problem.loss.curvature(work.centre_on(middle))
                if (
                    self.subproblem is None
                    or run.turn
                    or self._saving(curvature, count) > self.subproblem.setup
                ):
                    self._freeze(curvature, coarse, 1e-12)
                    frozen_at = run.turn
                if rough and not self.proved:  # float32 is at its worst near the null model
                    rough = self.proved = self._resolves(guesses.coefs[:1], targets)
            assert self.subproblem is not None
            coefs = self.subproblem.solve(*run.model(coefs))
            gradients = work.gradient(coefs, rough)
            gain, left = run.advance(coefs, gradients, *work.selection.residuals(run.lams, coefs, gradients))
            coefs, gain, saving = coefs[: run.live], max(gain, 0.3), 0.0
            if run.turn > 2 and run.live:
                if rough and gain < 0.7 and left < 3 * run.live:  # stuck near the target: is it rounding?
                    rough = self.proved = self._resolves(coefs[:1], targets)
                if run.turn >= frozen_at + 2:  # the turns left at this pace, less those of a fresh Hessian
                    saving = left * (1 + TURN / run.live) * (1 / gain - 1 / FRESH_GAIN)

        solved = count if run.solved.all() else int(run.solved.argmin())
        if solved and not self.problem.convex:  # a small gradient may mean a plateau, far uphill
            lower = self._no_worse(guesses.coefs[:solved], before, guesses.lams[:solved])
            solved = solved if lower.all() else int(lower.argmin())
        if solved == count:
            self.span = min(self.span * (1.3 if run.turn <= 7 else 0.8 if run.turn > 10 else 1), WIDEST_SPAN)
        elif count == 1 and frozen_at >= 0:
            self.coarse_hessians = work.size
        return solved

    def _resolves(self, coefs: Array, targets: Array) -> bool:
        """Whether rough gradients are good enough for those targets at that point."""
        error = np.abs(self.work.gradient(coefs) - self.work.gradient(coefs, True)) / self.work.norms
        return bool(error.max() < 0.3 * targets.min() * self.problem.null.unit)

    def _no_worse(self, coefs: Array, before: Array, lams: Array) -> Array:
        """Whether each point has an objective, at its lam, that is no higher than that of `before`."""
        penalty = self.work.selection.penalty
        values = self.problem.loss.value(self.work.eta(np.vstack([coefs, before])))
        gains = [penalty(before, lam) - penalty(coef, lam) for coef, lam in zip(coefs, lams, strict=True)]
        return values[:-1] - gains <= values[-1] + 1e-12 * abs(values[-1])

    def _step_limit(self) -> int:
        """Block descent crawls on ill-conditioned columns, where the polish that follows a miss is quick."""
        polishable = self.problem.convex and self.work.size <= MAX_POLISHED
        if not (polishable and self.problem.blocks.has_groups):
            return MAX_STEPS
        return 2 if self.exhausted else PATIENCE

    def _alone(self, trail: WarmStarts, row: int, target: float) -> None:
        """Solve one row of the trail by damped Newton steps, from its guess or from the row before."""
        work, lam, null = self.work, trail.lams[row : row + 1], self.problem.null
        loss, blocks, most = self.problem.loss, work.blocks, self.max_iter or self._step_limit()

        def objective(coef: Array, eta: Array) -> float:
            return float(loss.value(eta)) + work.selection.penalty(coef, lam[0])

        before = trail.coefs[max(row - 1, 0)]
        guess = np.where(trail.coefs[row] * before < 0, 0.0, trail.coefs[row])
        starts = np.clip([before, guess], blocks.lower, blocks.upper)
        etas = [work.eta(start[None])[0] for start in starts]
        values = [objective(*start) for start in zip(starts, etas, strict=True)]
        better = int(values[1] < values[0])
        coef, eta, value = starts[better], etas[better], values[better]
        whole, best, idle = True, np.inf, 0  # a shortened step leaves small numbers in place of zeros
        expected = loss.gradient(etas[0])
        for steps in range(most + 1):
            gradient = work.backward((per_row := loss.gradient(eta))[None])
            size = work.selection.residuals(lam, coef[None], gradient)[1][0]
            idle, best = 0 if size < 0.9 * best else idle + 1, min(best, size)
            if (size <= target and whole) or steps == most or idle > (4 if whole else 30):
                break
            self.stalled |= steps > PATIENCE
            damping = max(self.damping, 1e-12 * size)
            self._review()
            curvature = loss.curvature_after(eta, expected)
            subproblem = self._for_quadratic() if loss.quadratic else self._freeze(curvature, False, damping)
            tol = np.array([max(target / 2, 0 if loss.quadratic else FORCING * size) * null.unit])
            new = subproblem.solve(lam, coef[None], gradient, coef[None], tol)[0]
            step = work.forward((move := new - coef)[None])[0]
            expected = per_row + curvature.apply(step[None])[0]
            rounding = 32 * EPS * (abs(value) + np.abs(per_row * eta).sum())
            for halvings in range(60):
                trial = coef + 0.5**halvings * move if halvings else new
                if (lower := objective(trial, moved := eta + 0.5**halvings * step)) <= value + rounding:
                    idle *= lower >= value - rounding
                    coef, eta, value = trial, moved, lower
                    break
            whole = halvings == 0
            # The curvature of a non-convex loss is a stand-in, and may be far too large: try longer steps.
            for _ in range(10 if whole and steps > 2 and not loss.convex else 0):
                trial = np.clip(
                    np.where((coef + move) * coef > 0, coef + move, 0.0), blocks.lower, blocks.upper
                )
                if not (lower := objective(trial, moved := work.eta(trial[None])[0])) < value - rounding:
                    break
                coef, eta, value, move = trial, moved, lower, 2 * move
            raised = min(max(4 * self.damping, 1e-3 * size) / 0.7 ** min(halvings, 15), 1e6)
            self.damping = self.damping / 10 if whole else raised
        self.exhausted |= steps == most
        trail.coefs[row], trail.gradients[row] = coef, gradient[0]
        self.span = max(self.span, WIDEST_SPAN / 8)
