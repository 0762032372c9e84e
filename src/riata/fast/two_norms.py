"""The fast path of an additive model with both penalties.

Block steps let components enter and leave. On those that are not zero the objective is smooth, and Newton
steps finish the job. A kernel's eigenvalues fall quickly, so the penalty's curvature swamps the loss's on all
but a few basis functions: conjugate gradients, preconditioned exactly on those few, need only a few turns.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from riata.arrays import EPS, Array
from riata.certificate.two_norms import largest, two_norms
from riata.losses.curvature import Curvature
from riata.penalties.components import TwoNorms, shrink
from riata.penalties.group import norms_of_runs
from riata.penalties.grouping import flat_index
from riata.problem import Point, Problem, linear_predictor
from riata.solver import Settings, Solutions, Solver

MOST_STEPS = 200  # at one lam
MOST_TURNS = 200  # of conjugate gradients
MOST_LEADING = 1_200  # coefficients in the preconditioner
STRIDE = 0.5  # the least ratio of one lam to the last


class TwoNormSolver(Solver):
    def refuses(self, problem: Problem) -> str | None:
        return None if two_norms(problem) and problem.null.complete else "the model is not doubly penalised"

    def lam_max(self, problem: Problem) -> float | None:
        term = two_norms(problem)
        assert term is not None
        return float(term.dual_norms(problem.null.gradient).max())

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        top = self.lam_max(problem) or 0.0
        walk, points, kkt = Walk(problem, top, settings.start), [], []
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then refused
            for lam in lams.tolist():
                while max(lam, 1e-5 * top) < STRIDE * walk.trail[-1][0]:
                    walk.solve(STRIDE * walk.trail[-1][0], 1e-3, settings.max_iter)
                # The residual is relative to the null gradient, so a very small lam needs more.
                finer = 1e-3 if len(lams) == 1 else np.clip(1e3 * lam / (top or 1.0), 1e-3, 1)
                kkt.append(walk.solve(lam, finer * settings.tol, settings.max_iter))
                points.append(walk.point(lam))
                settings.advance(1)
        return Solutions.of(points, kkt)


class Walk:
    """The current solution `x`: the flat coefficients, then the intercept as if it were one more column."""

    def __init__(self, problem: Problem, top: float, start: Point | None) -> None:
        term = two_norms(problem)
        assert term is not None
        self.problem, self.loss, self.term, null = problem, problem.loss, term, problem.null
        self.owner = np.repeat(np.arange(len(term.names)), np.diff(term.starts))
        start = start or Point(top, null.coef, null.intercept)
        self.x = np.append(start.coef, start.intercept)
        self.eta = problem.eta(start.coef, start.intercept)
        self.trail = [(min(start.lam, top), self.x)]
        self.stiffness = null.stiffness  # of the loss along a column
        self.leading, self.gram, self.waste = np.zeros(0, np.intp), np.zeros((0, 0)), np.inf

    def point(self, lam: float) -> Point:
        size = self.problem.size
        return Point(lam, self.x[:size], self.x[size:].reshape(self.loss.outputs))

    def solve(self, lam: float, tol: float, most: int | None) -> float:
        """Move to the solution at `lam`, and return its KKT residual."""
        self._extrapolate(lam)
        best, patience, most = np.inf, 0, most or MOST_STEPS
        for steps in range(most + 1):
            gradient = self._backward(self.loss.gradient(self.eta))
            kkt = largest(self.problem, self.point(lam), *np.split(gradient, [self.problem.size]))
            best, patience = (kkt, 0) if kkt < 0.9 * best else (best, patience + 1)
            if kkt <= tol or steps == most or patience > (20 if best > 1e-8 else 2):
                break
            if self._block_steps(lam, gradient, everywhere=patience > 1):
                gradient = self._backward(self.loss.gradient(self.eta))
            self._newton_step(lam, gradient, min(0.1, max(kkt**0.5, 0.1 * tol / kkt)))
        if lam < self.trail[-1][0]:
            self.trail = [*self.trail[-2:], (lam, self.x)]
        return kkt

    def _forward(self, x: Array) -> Array:
        problem, outputs = self.problem, self.loss.outputs
        coef, intercept = x[: problem.size], x[problem.size :].reshape(outputs)
        if 8 * np.count_nonzero(coef) < len(coef):
            return linear_predictor(problem.design, sp.csr_array(coef[None]), intercept[None], None, outputs)[0]
        return linear_predictor(problem.design, coef, intercept, None, outputs)

    def _backward(self, per_row: Array) -> Array:
        gradient, slack = self.problem.pull_back(per_row)
        return np.append(gradient, slack * self.problem.intercept)

    def _norms(self, x: Array) -> Array:
        return norms_of_runs(x[self.term.members], self.term.starts)

    def _uncrossed(self, x: Array) -> Array:
        """`x`, with zero for each component that is zero now or would pass through zero on the way."""
        members = self.term.members
        along = np.add.reduceat(x[members] * self.x[members], self.term.starts[:-1])
        x[members[along[self.owner] <= 0]] = 0.0
        return x

    def _accept(self, x: Array, eta: Array, lam: float) -> bool:
        """Move to `x` unless the objective would rise by more than rounding."""
        now, then = (self.loss.value(e) + lam * self.term.size(b) for b, e in ((self.x, self.eta), (x, eta)))
        if better := bool(then <= now + 16 * EPS * (abs(now) + self.stiffness * np.mean(self.eta**2))):
            self.x, self.eta = x, eta
        return better

    def _extrapolate(self, lam: float) -> None:
        """Guess from the polynomial in log lam through the last solutions that had the same components."""
        active = self._norms(self.x) > 0
        known = [(np.log(at), x) for at, x in self.trail if at and np.array_equal(self._norms(x) > 0, active)]
        if len(known) > 1 and 0 < lam < self.trail[-1][0]:
            places = np.array([place for place, _ in known]) - np.log(lam)
            weights = np.linalg.solve(np.vander(places, increasing=True).T, np.eye(len(known))[0])
            guess = self._uncrossed(weights @ np.array([x for _, x in known]))
            self._accept(guess, self.eta + self._forward(guess - self.x), lam)

    def _block_steps(self, lam: float, gradient: Array, everywhere: bool) -> bool:
        """A proximal step on each component that would enter or leave. Returns whether there were any."""
        term, problem, d = self.term, self.problem, self.stiffness
        wanted, held = self._norms(term.prox(self.x - gradient / d, lam / d)), self._norms(self.x)
        unsettled = (wanted > 2 * held) | (held > 2 * wanted) | (everywhere & (held > 0))
        for g in np.flatnonzero(unsettled)[np.argsort(-wanted[unsettled])]:
            run = slice(*term.starts[g : g + 2])
            block, d = term.members[run], self.stiffness
            columns = problem.design.columns(block[:: problem.width] // problem.width)
            pull = (columns.T @ self.loss.gradient(self.eta)).ravel()
            for _ in range(60):
                x = self.x.copy()
                x[block] = shrink(x[block] - pull / d, term.roughness[run], np.array([0, len(block)]), lam / d)
                change = (x[block] - self.x[block]).reshape(-1, *self.loss.outputs)
                if self._accept(x, self.eta + columns @ change, lam):
                    break
                d *= 3
        return bool(unsettled.any())

    def _newton_step(self, lam: float, gradient: Array, forcing: float) -> None:
        curvature, penalty = self.loss.curvature(self.eta), Smooth(self.term, self.owner, self.x, lam)
        self.stiffness = max(float(curvature.diagonal.sum(axis=0).mean()), 1e-9 * self.problem.null.stiffness)
        penalty.moving[self.problem.size :] = self.problem.intercept
        precondition = self._preconditioner(curvature, penalty)

        # Conjugate gradients, carrying the change in eta along.
        step, moved = np.zeros(len(self.x)), np.zeros(self.eta.shape)
        residual = -(gradient + penalty.gradient) * penalty.moving
        direction = precondition(residual)
        size = first = residual @ direction
        for _ in range(MOST_TURNS):
            if not size > forcing**2 * first:
                break
            forward = self._forward(direction)
            image = (self._backward(curvature.apply(forward)) + penalty.apply(direction)) * penalty.moving
            length = size / (direction @ image + 1e-12 * self.stiffness * (direction @ direction))
            step, moved, residual = step + length * direction, moved + length * forward, residual - length * image
            turned, last = precondition(residual), size
            size = residual @ turned
            direction = turned + size / last * direction
            self.waste += size > forcing**2 * first

        for halvings in range(40):
            plain = self.x + step / 2**halvings
            x = self._uncrossed(plain.copy())
            eta = self.eta + (moved / 2**halvings if np.array_equal(x, plain) else self._forward(x - self.x))
            if self._accept(x, eta, lam):
                break

    def _preconditioner(self, curvature: Curvature, penalty: "Smooth") -> Callable[[Array], Array]:
        """The inverse of the Hessian on the leading coefficients, and of its diagonal on the rest."""
        (n, p), width = self.problem.design.shape, self.problem.width
        # The loss's part is renewed once the turns that a fresh one might have saved have paid for it.
        if self.waste > 3 + len(self.leading) ** 2 / (20 * p * width):
            bends = np.where(penalty.moving, penalty.diagonal, np.inf)[:-width:width]
            most = int(min((20 * n * p * width) ** (1 / 3), MOST_LEADING, 2e8 / n) / width)
            chosen = np.sort(np.argsort(bends)[: min(most, np.count_nonzero(bends < np.inf))])
            self.gram = curvature.gram(np.column_stack([self.problem.design.columns(chosen), np.ones(n)]))
            self.leading, self.waste = flat_index(np.append(chosen, p), width), 0.0
        kept = np.flatnonzero(penalty.moving[self.leading])
        leading, diagonal = self.leading[kept], penalty.diagonal + self.stiffness
        hessian = self.gram[np.ix_(kept, kept)] + penalty.block(leading)
        hessian.flat[:: len(kept) + 1] += 1e-9 * diagonal[leading]
        factor, failed = lapack.dpotrf(hessian, clean=False)

        def precondition(residual: Array) -> Array:
            result = residual / diagonal
            if len(leading) and not failed:
                result[leading] = lapack.dpotrs(factor, residual[leading])[0]
            return result

        return precondition


class Smooth:
    """The penalty's derivatives at x, on the components that are not zero.

    For a norm t = ||q b||, with s = q^2 b / t, the gradient is s and the Hessian is (diag(q^2) - s s') / t.
    """

    def __init__(self, term: TwoNorms, owner: Array, x: Array, lam: float) -> None:
        members, held = term.members, x[term.members]
        scales = np.stack([np.ones(len(held)), term.roughness])
        norms = norms_of_runs(scales * held, term.starts)[:, owner]
        inverse = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
        self.moving, self.owner = np.ones(len(x), dtype=bool), np.full(len(x), len(term.names))
        self.moving[members], self.owner[members] = (norms[0] > 0) | (lam == 0), owner
        self.gradient, self.diagonal, self.axes = np.zeros(len(x)), np.zeros(len(x)), np.zeros((2, len(x)))
        self.diagonal[members] = lam * np.sum(scales**2 * inverse, axis=0)
        self.gradient[members] = self.diagonal[members] * held
        self.axes[:, members] = scales**2 * held * inverse * np.sqrt(lam * inverse)

    def apply(self, direction: Array) -> Array:
        flat = sum(axis * np.bincount(self.owner, axis * direction)[self.owner] for axis in self.axes)
        return self.diagonal * direction - flat

    def block(self, index: Array) -> Array:
        axes, owner = self.axes[:, index], self.owner[index]
        return np.diag(self.diagonal[index]) - (axes.T @ axes) * (owner[:, None] == owner)
