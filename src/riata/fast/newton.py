"""Proximal Newton on a working set, for every smooth loss.

Neighbouring lams advance in lockstep: they share one frozen Hessian, and their gradients come from one
matrix product. That is quick but has no guarantee, so a lam that it fails is solved alone, with fresh
Hessians and a line search.
"""

from dataclasses import dataclass

import numpy as np

from riata.arrays import EPS, Array
from riata.fast.anderson import Anderson
from riata.fast.choice import choose
from riata.fast.hessian import Hessian
from riata.fast.subproblem import Subproblem
from riata.fast.working_set import WorkingSet
from riata.losses.curvature import Diagonal

MOST_STEPS = 200  # of one lam alone
MOST_TURNS = 20  # in lockstep
USUAL_TURNS = 4  # with a fresh Hessian
WIDEST_SPAN = 0.8  # of log lam, in lockstep
FINEST_ROUGH = 3e-7  # the least residual to ask of float32 gradients
FORCING = 0.03  # a model is solved to this share of the residual that it started from


@dataclass(eq=False)
class Trail:
    """Points along the path, one a row, with the gradient of the loss at each."""

    lams: Array
    coefs: Array
    gradients: Array


class Newton:
    """Keeps its Hessian, and what it has learnt of the problem, from one batch of lams to the next."""

    def __init__(self, max_iter: int | None) -> None:
        self.max_iter = max_iter
        self.subproblem: Subproblem | None = None
        self.span = WIDEST_SPAN / 2
        self.waste = 0.0  # the gradients that a fresher Hessian would have saved
        self.damping = 0.0  # the share of the null model's curvature added where steps overshoot
        self.rough = True  # False once float32 has proved too coarse
        self.stalled = False

    def solve(self, work: WorkingSet, lams: Array, targets: Array, known: Trail) -> Array:
        """The solution at each lam. `known` has points at larger lams, then maybe guesses for the first lams."""
        self.work, loss = work, work.problem.loss
        if self.subproblem is not None and self.subproblem.work is not work:
            self.subproblem = None
        row = begin = int(np.searchsorted(-known.lams, -lams[0]))
        if loss.quadratic:
            if self.subproblem is None or self.subproblem.stalled or work.size > 2 * self.frozen_size > 2000:
                self._freeze(work.problem.null.eta, False)
            assert self.subproblem is not None
            if self.subproblem.lockstep:
                nearest = [min(begin, len(known.lams) - 1)] * len(lams)
                tol = targets * work.problem.null.unit / 2
                return self.subproblem.solve(lams, known.coefs[nearest], known.gradients[nearest], None, tol)

        trail = Trail(
            np.concatenate([known.lams[:begin], lams]), *np.empty((2, begin + len(lams), work.size))
        )
        filled = min(len(known.lams), len(trail.lams) if work.problem.convex else begin + 1)
        trail.coefs[:filled], trail.gradients[:filled] = known.coefs[:filled], known.gradients[:filled]
        while row < len(trail.lams):
            together = not work.blocks.has_folded and self.max_iter is None and not loss.quadratic
            together &= self.subproblem is None or self.subproblem.lockstep
            near = np.count_nonzero(trail.lams[row:] >= trail.lams[row] * np.exp(-self.span))
            left = len(trail.lams) - row
            end = row + (-(-left // -(-left // near)) if together else 1)  # in runs of equal length
            if end > filled:
                _extrapolate(trail, filled, end)
                filled = end
            rows = np.arange(row, end)
            for failed in self._lockstep(trail, rows, targets[rows - begin]) if together else rows:
                self._alone(trail, failed, targets[failed - begin])
            row = end
        return trail.coefs[begin:]

    def _freeze(self, eta: Array, rough: bool, damping: float = 0.0) -> Subproblem:
        problem = self.work.problem
        curvature = problem.loss.curvature(eta)
        if damping > 1e-3 or (damping and isinstance(curvature, Diagonal)):
            curvature = Diagonal(
                curvature.diagonal + damping * problem.null.stiffness * problem.loss.entry_weights
            )
        self.stalled |= self.subproblem is not None and self.subproblem.stalled
        self.subproblem = None  # frees its matrices before the new ones are made
        self.subproblem = choose(Hessian(self.work, curvature, rough), self.stalled)
        self.waste, self.frozen_size = 0.0, self.work.size
        return self.subproblem

    def _lockstep(self, trail: Trail, rows: Array, targets: Array) -> Array:
        """Improve the guesses in those rows of the trail, and return the rows that are still unsolved."""
        work, subproblem = self.work, self.subproblem
        lams, anchors, gradients = trail.lams[rows], trail.coefs[rows], trail.gradients[rows]
        rough, unit = self.rough and work.allows_rough, work.problem.null.unit
        fresh = subproblem is None or self.waste + len(rows) >= subproblem.setup
        if subproblem is None or fresh:
            subproblem = self._freeze(work.eta(anchors[len(rows) // 2][None], rough)[0], rough, 1e-12)
        if not subproblem.lockstep:
            return rows

        rough &= bool(targets.min() >= FINEST_ROUGH)
        anderson, live, solved = (
            Anderson(len(rows), work.norms),
            np.arange(len(rows)),
            np.zeros(len(rows), bool),
        )
        coefs, tol, ceiling, evaluations = None, np.maximum(targets / 2, 1e-4 * targets.max()), np.inf, 0
        for turn in range(MOST_TURNS):
            coefs = subproblem.solve(lams, anchors, gradients, coefs, tol * unit)
            gradients = work.gradient(coefs, rough)
            residuals = work.selection.residuals(lams, coefs, gradients)
            sizes = np.abs(residuals).max(axis=1)
            evaluations += len(live)
            ceiling = 3 * sizes.max() if turn == 0 else 0.8 * ceiling
            going = (sizes > targets) & (sizes < ceiling)
            if not going.all():
                done = sizes <= targets
                solved[live[done]] = True
                trail.coefs[rows[live[done]]], trail.gradients[rows[live[done]]] = (
                    coefs[done],
                    gradients[done],
                )
                if not going.any():
                    break
                live, lams, targets, sizes = live[going], lams[going], targets[going], sizes[going]
                coefs, gradients, residuals = coefs[going], gradients[going], residuals[going]
            anchors, gradients = anderson.mix(live, coefs, gradients, residuals)
            tol = np.maximum(targets / 2, FORCING * sizes)

        self.waste += max(0, evaluations - USUAL_TURNS * len(rows))
        if not solved.all():
            self.span /= 2
        elif fresh:
            self.span = min(self.span * (1.3 if turn < 6 else 0.8 if turn > 9 else 1), WIDEST_SPAN)
        return rows[~solved]

    def _alone(self, trail: Trail, row: int, target: float) -> None:
        """Solve one row of the trail by damped Newton steps, from its guess or from the row before."""
        work, lam = self.work, trail.lams[row : row + 1]
        loss, blocks, unit = work.problem.loss, work.blocks, work.problem.null.unit

        def objective(coef: Array, eta: Array) -> float:
            return float(loss.value(eta)) + work.selection.penalty(coef, lam[0])

        before = trail.coefs[max(row - 1, 0)]
        guess = np.where(trail.coefs[row] * before < 0, 0.0, trail.coefs[row])
        starts = np.clip([before, guess], blocks.lower, blocks.upper)
        etas = work.eta(starts)
        values = [objective(*start) for start in zip(starts, etas, strict=True)]
        better = int(values[1] < values[0])
        coef, eta, value = starts[better], etas[better], values[better]
        whole, best, patience = True, np.inf, 0  # a shortened step leaves small numbers in place of zeros
        for steps in range((most := self.max_iter or MOST_STEPS) + 1):
            gradient = work.backward(loss.gradient(eta)[None])
            size = np.abs(work.selection.residuals(lam, coef[None], gradient)).max(initial=0.0)
            patience = 0 if size < 0.9 * best else patience + 1
            best = min(best, size)
            if (size <= target and whole) or steps == most or patience > 30:
                break
            subproblem = self.subproblem
            if subproblem is None or subproblem.stalled or not loss.quadratic:
                subproblem = self._freeze(
                    eta, False, 0.0 if loss.quadratic else max(self.damping, 1e-12 * size)
                )
            tol = np.array([max(target / 2, FORCING * size) * unit])
            new = subproblem.solve(lam, coef[None], gradient, coef[None], tol)[0]
            step = work.forward((new - coef)[None])[0]
            rounding = 32 * EPS * (abs(value) + work.problem.null.stiffness * np.mean(eta**2))
            for halvings in range(60):
                length = 0.5**halvings
                trial = new if halvings == 0 else coef + length * (new - coef)
                if (lower := objective(trial, eta + length * step)) <= value + rounding:
                    break
            else:
                trial, length, lower = coef, 0.0, value
            if lower < value - rounding:
                patience = 0
            elif patience > 3 and halvings == 0:
                break  # at the limit of precision
            coef, eta, value, whole = trial, eta + length * step, lower, halvings == 0
            self.damping = (
                self.damping / 10 if whole else min(max(4 * self.damping, 1e-3 * size) / 0.7**halvings, 1e6)
            )
        trail.coefs[row], trail.gradients[row] = coef, gradient[0]


def _extrapolate(trail: Trail, filled: int, end: int) -> None:
    """Guess rows filled..end along a secant of the path, in log lam."""
    last = filled - 1
    earlier = max(last - max(1, (end - filled) // 3), 0)
    lams = trail.lams
    shares = np.zeros(end - filled)
    if earlier < last and lams[end - 1] > 0 and lams[earlier] < np.inf:
        shares = np.minimum(np.log(lams[filled:end] / lams[last]) / np.log(lams[last] / lams[earlier]), 20)
    for values in (trail.coefs, trail.gradients):
        values[filled:end] = values[last] + shares[:, None] * (values[last] - values[earlier])
