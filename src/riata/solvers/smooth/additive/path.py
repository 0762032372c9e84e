"""From the solution of an additive model at one lam to the next.

Block steps let components enter and leave. On those that are not zero the objective is smooth, and Newton
steps finish the job. A kernel's eigenvalues fall quickly, so the penalty's curvature swamps the loss's on all
but a few basis functions: conjugate gradients, preconditioned exactly on those few, need only a few turns.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from riata._common.arrays import EPS, Array
from riata.data.base import Design
from riata.data.dense import Dense
from riata.data.scaled import Scaled
from riata.data.sparse import Compressed
from riata.losses.curvature import Curvature
from riata.penalties.grouping import flat_index
from riata.problem import Point, Problem
from riata.solvers.smooth.additive.norms import Bends, Norms

Judge = Callable[[Point, Array, Array], float]  # `kkt`, from the gradients in coefficients and intercept

MAX_STEPS = 200  # at one lam
MAX_TURNS = 200  # of conjugate gradients
MAX_LEADING = 1_500  # coefficients in the preconditioner
MIN_DAMPING = 1e-10
TRAIL = 4  # solutions from which the next is guessed


class Walk:
    """The current solution `x`: the flat coefficients, then the intercept as if it were one more column."""

    def __init__(self, problem: Problem, norms: Norms, judge: Judge, start: Point) -> None:
        self.problem, self.loss, self.norms, self.judge = problem, problem.loss, norms, judge
        self.lam, self.x = start.lam, np.append(start.coef, start.intercept)
        self.eta = problem.eta(start.coef, start.intercept)
        self.misfit, self.sizes = self.loss.value(self.eta), norms.each(self.x)
        self.trail: list[tuple[float, Array]] = []  # log lam and x, while the components stay the same
        self.stiffness = problem.null.stiffness  # of the loss along a column of norm 1
        self.damping = MIN_DAMPING  # of the stiffness: it grows while steps overshoot
        self.moving = np.zeros(0, dtype=bool)
        self.leading, self.gram, self.waste = np.zeros(0, np.intp), np.zeros((0, 0)), np.inf

    def point(self, lam: float) -> Point:
        size = self.problem.size
        return Point(lam, self.x[:size], self.x[size:].reshape(self.loss.outputs))

    def solve(self, lam: float, tol: float, most: int | None) -> float:
        """Move to the solution at `lam`, and return its KKT residual."""
        active = self.sizes > 0
        self._extrapolate(lam)
        best, patience, most = np.inf, 0, most or MAX_STEPS
        for steps in range(most + 1):
            gradient, slack = self.problem.pull_back(self.loss.gradient(self.eta))
            kkt = self.judge(self.point(lam), gradient, slack)
            best, patience = (kkt, 0) if kkt < 0.9 * best else (best, patience + 1)
            if kkt <= tol or steps == most or patience > (20 if best > 1e-8 else 2):
                break
            gradient = np.append(gradient, slack)
            stepped = (kkt > 1e-5 or steps > 0) and self._block_steps(lam, gradient, everywhere=patience > 1)
            self._restrict(lam)
            gradient = self._backward(self.loss.gradient(self.eta)) if stepped else gradient
            self._newton_step(lam, gradient, min(0.1, max(kkt**0.5 / 10, 0.2 * tol / kkt)))
        if 0 < lam < self.lam:
            same = np.array_equal(active, self.sizes > 0)
            self.trail = [*self.trail[1 - TRAIL :] * same, (math.log(lam), self.x)]
        self.lam = lam
        return kkt

    def _restrict(self, lam: float) -> None:
        """Set `moving`, the entries of x that are not held at zero; if they are few, copy their columns."""
        problem, design = self.problem, self.problem.design
        moving = np.append((self.sizes > 0) | (lam == 0), True)[self.norms.owner]
        moving[problem.size :] = problem.intercept
        if not np.array_equal(moving, self.moving):
            self.moving, self.design, self.columns = moving, design, np.arange(design.shape[1])
            used = np.flatnonzero(moving[: problem.size : problem.width])
            if 2 * len(used) < design.shape[1]:
                self.design, self.columns = _part(design, used), used

    def _forward(self, step: Array) -> Array:
        """The change in eta from a step in the moving entries."""
        rows = step.reshape(-1, *self.loss.outputs)
        return self.design.matmul(rows[self.columns].T).T + rows[-1]

    def _backward(self, per_row: Array) -> Array:
        rows = np.zeros((self.problem.design.shape[1] + 1, *self.loss.outputs))
        rows[self.columns], rows[-1] = self.design.rmatmul(per_row.T).T, per_row.sum(axis=0)
        return rows.ravel()

    def _accept(self, x: Array, eta: Array, lam: float) -> bool:
        """Move to `x` unless the objective would rise by more than rounding."""
        misfit, sizes = self.loss.value(eta), self.norms.each(x)
        now, then = self.misfit + lam * self.sizes.sum(), misfit + lam * sizes.sum()
        if then <= now or then <= now + 16 * EPS * (abs(now) + self.stiffness * np.mean(self.eta**2)):
            self.x, self.eta, self.misfit, self.sizes = x, eta, misfit, sizes
            return True
        return False

    def _extrapolate(self, lam: float) -> None:
        """Guess from the polynomial in log lam through the trail."""
        if len(self.trail) > 1 and 0 < lam < self.lam:
            places, target = [place for place, _ in self.trail], math.log(lam)
            weights = [math.prod((target - b) / (a - b) for b in places if b != a) for a in places]
            guess = np.array(weights) @ np.array([x for _, x in self.trail])
            self._restrict(lam)
            self.norms.uncross(guess, self.x)
            self._accept(guess, self.eta + self._forward(guess - self.x), lam)

    def _block_steps(self, lam: float, gradient: Array, everywhere: bool) -> bool:
        """A proximal step on each component that would enter or leave. Returns whether there were any."""
        norms, width, held = self.norms, self.problem.width, self.sizes
        wanted = norms.each(norms.step(None, self.x, gradient, lam, self.stiffness))
        unsettled = np.flatnonzero((wanted > 2 * held) | (held > 2 * wanted) | (everywhere & (held > 0)))
        for g in unsettled[np.argsort(-wanted[unsettled])].tolist():
            block, stiffness = slice(*norms.bounds[g]), self.stiffness
            part = _part(self.problem.design, np.arange(*norms.bounds[g] // width))
            gradient[block] = part.rmatmul(self.loss.gradient(self.eta).T).T.ravel()
            for _ in range(60):
                x = norms.step(g, self.x, gradient, lam, stiffness)
                change = (x[block] - self.x[block]).reshape(-1, *self.loss.outputs)
                if self._accept(x, self.eta + part.matmul(change.T).T, lam):
                    break
                stiffness *= 3
        return len(unsettled) > 0

    def _newton_step(self, lam: float, gradient: Array, forcing: float) -> None:
        curvature, bends = self.loss.curvature(self.eta), self.norms.bends(self.x, lam)
        mean = float(curvature.diagonal.sum()) / self.problem.width
        self.stiffness = max(mean, 1e-9 * self.problem.null.stiffness)
        damping = self.damping * self.stiffness * self.norms.scales**2
        precondition = self._preconditioner(curvature, bends._replace(diagonal=bends.diagonal + damping))

        # Conjugate gradients, carrying the change in eta along.
        step, moved = np.zeros(len(self.x)), np.zeros(self.eta.shape)
        residual = -(gradient + bends.gradient) * self.moving
        direction = precondition(residual)
        size = residual @ direction
        enough = forcing**2 * size
        for turn in range(MAX_TURNS if size > 0 else 0):
            forward = self._forward(direction)
            image = self._backward(curvature.apply(forward)) + self.norms.apply(bends, direction)
            image = (image + damping * direction) * self.moving
            length = size / (direction @ image)
            step += length * direction
            moved += length * forward
            residual -= length * image
            turned = precondition(residual)
            size, last = residual @ turned, size
            self.waste += turn > 1
            if not size > enough:
                break
            direction = turned + size / last * direction

        for halvings in range(40):
            x = self.x + step / 2**halvings
            crossed = lam > 0 and self.norms.uncross(x, self.x)
            if self._accept(
                x, self.eta + (self._forward(x - self.x) if crossed else moved / 2**halvings), lam
            ):
                break
        grown = min(max(self.damping, 1e-8) * 4.0**halvings, 1.0)
        self.damping = grown if halvings else max(self.damping / 100, MIN_DAMPING)

    def _preconditioner(self, curvature: Curvature, bends: Bends) -> Callable[[Array], Array]:
        """The inverse of the Hessian on the leading coefficients, and of its diagonal on the rest."""
        (n, p), width = self.problem.design.shape, self.problem.width
        own = self.stiffness * self.norms.scales**2
        # The loss's part is renewed once the turns that a fresh one might have saved have paid for it.
        if self.waste > 3 + len(self.leading) ** 2 / (20 * len(self.columns) * width + 1):
            swamped = np.where(self.moving, bends.diagonal / own, np.inf)[:-width:width]
            cheap = (10 * n * len(self.columns) * width) ** (1 / 3) + 30  # to factorise
            most = int(min(cheap, MAX_LEADING, 5e7 / n) / width)
            chosen = np.sort(np.argsort(swamped)[: min(most, np.count_nonzero(swamped < np.inf))])
            self.gram = curvature.gram(np.column_stack([self.problem.design.columns(chosen), np.ones(n)]))
            self.leading, self.waste = flat_index(np.append(chosen, p), width), 0.0
        places = np.flatnonzero(self.moving[self.leading])
        leading, diagonal = self.leading[places], bends.diagonal + own
        hessian = self.norms.added(bends, np.ascontiguousarray(self.gram), places, leading)
        hessian.flat[:: len(places) + 1] += 1e-12 * diagonal[leading]
        factor, failed = lapack.dpotrf(hessian.T, lower=True, clean=False, overwrite_a=True)

        def precondition(residual: Array) -> Array:
            result = residual / diagonal
            if len(leading) and not failed:
                result[leading] = lapack.dpotrs(factor, residual[leading], lower=True)[0]
            return result

        return precondition


def _part(design: Design, index: Array) -> Design:
    """A copy of those columns."""
    if not design.sparse:
        return Dense(design.columns(index))
    stored, shift = design.sparse_columns(index)
    return Scaled(Compressed(stored), shift, np.ones(len(index)))
