"""A hinge or quantile loss with a ridge penalty or a kernel."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import orth

from riata.arrays import EPS, Array, Sparse
from riata.certificate.kinks import Kinks
from riata.design.kernels import inner_products
from riata.fast.piecewise.blocks import finish
from riata.fast.piecewise.multipliers import minimise
from riata.fast.piecewise.spaces import ColumnSpace, GramSpace, Rows, Space, State
from riata.fast.piecewise.sweeps import Sweeps
from riata.fast.piecewise.vertex import Vertex
from riata.forms.kernel_machine import kernel_norm
from riata.losses.piecewise import PiecewiseLinear
from riata.null import can_refit
from riata.problem import Point, Problem
from riata.solver import Settings, Solutions, Solver

FEW = 150  # rows, for which coordinate descent is not worth beginning
UNEVEN = 3e3  # the longest column over the lower quartile
WARM = 100.0  # the stiffness to start with, from the solution at a nearby lam
MOST_GRAM = 5_000  # rows of a wide X that is replaced by X X'


class RidgeDual(Solver):
    """Coordinate descent and an active set on the dual; where those are slow, the method of multipliers."""

    def refuses(self, problem: Problem) -> str | None:
        blocks = problem.blocks
        if not isinstance(problem.loss, PiecewiseLinear):
            return "the dual method is for the hinge and quantile losses"
        if kernel_norm(problem):
            return None
        others = blocks.has_groups or blocks.has_folded or blocks.bounded.any() or blocks.l1.present.any()
        if problem.coupled or others or blocks.l2.fixed.any() == blocks.l2.rate.any():
            return "the hinge and quantile losses have fast paths for l1 alone and for ridge alone"
        return None if can_refit(problem.design, problem.loss, problem.free) else "too many columns are free"

    def lam_max(self, problem: Problem) -> float | None:
        return None

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        machine, points, kkt = Machine(problem, settings), [], []
        for lam in lams.tolist():
            point, residual = machine.solve(lam)
            points.append(point)
            kkt.append(residual)
            settings.advance(1)
        return Solutions.of(points, kkt)


class Machine:
    """One problem, in coordinates w in which its penalty is lam <w, w> / 2, and the last solution."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        loss = problem.loss
        assert isinstance(loss, PiecewiseLinear)
        self.problem, self.settings, self.kinks = problem, settings, Kinks(problem)
        self.rows = Rows(loss.kinks, *loss.slopes, loss.reach)
        n, l2, self.kernel = len(loss), problem.blocks.l2, kernel_norm(problem)
        # Free columns are replaced by an orthonormal basis of their span, `free` = columns @ `to_free`.
        free = problem.design.columns(problem.free) / problem.norms[problem.free]
        self.to_free = orth(free.T @ free, 1e-14) if free.size else np.zeros((0, 0))
        self.to_free = self.to_free / np.sqrt(np.mean((free @ self.to_free) ** 2, axis=0))
        free = np.column_stack([np.ones((n, int(problem.intercept))), free @ self.to_free])

        self.space: Space
        uneven = False
        if self.kernel:
            gram, self.centre = _centred(self.kernel.gram, problem.intercept)
            self.strength, self.space = self.kernel.strength.at, GramSpace(gram, free)
        else:
            self.strength = (lambda lam: lam) if l2.rate.any() else (lambda lam: 1.0)
            self.factor = np.where(l2.present, l2.fixed + l2.rate, np.inf) ** -0.5
            self.columns, self.centre = _scaled_rows(problem, self.factor)
            lengths = (problem.norms * self.factor)[self.factor > 0]
            uneven = lengths.max() > UNEVEN * np.sort(lengths)[len(lengths) // 4]
            if n <= min(problem.size, MOST_GRAM) and n * n <= 4 * self.columns.size and not uneven:
                self.space = GramSpace(np.ascontiguousarray(inner_products(self.columns, self.columns)), free)
            else:
                self.space = ColumnSpace(self.columns, free, uneven)
        self.dual = not (len(problem.free) or uneven or settings.max_iter)
        level = np.zeros(free.shape[1])
        level[: int(problem.intercept)] = loss.initial_intercept()
        self.state, self.last = State(np.zeros(self.space.matrix.shape[1]), level, np.zeros(n)), np.inf
        if (start := settings.start) and start.witness is not None and self.strength(start.lam):
            level[: int(problem.intercept)] = start.intercept - self.centre @ start.coef
            self.last = self.strength(start.lam)
            self.state = State(self.space.lift(start.witness) / -self.last, level, start.witness)

    def solve(self, lam: float) -> tuple[Point, float]:
        """The solution at `lam`, and its KKT residual."""
        if (strength := self.strength(lam)) == 0:
            return self._judged(Vertex(self.problem).solve(lam, np.zeros(self.problem.size)))
        near, self.last = strength > 0.5 * self.last, strength
        for state in self._attempts(strength, near):
            self.state = state
            if (outcome := self._judged(self._point(lam)))[1] <= self.settings.tol:
                break
        return outcome

    def _attempts(self, strength: float, near: bool) -> Iterator[State]:
        """Solutions by ever surer methods."""
        space, rows, state, tol = self.space, self.rows, self.state, self.settings.tol
        if self.dual:
            start = state if near or len(state.u) <= FEW else self.sweeps.descend(strength, state, tol / 1e3)
            if finished := finish(space, rows, strength, start, rows.tolerance(start.u, tol / 10)):
                yield finished
            state = min(state, finished or start, key=lambda each: self._objective(each, strength))
        first, most = WARM if near else 1.0, self.settings.max_iter
        for stiffness in [first] if most else [first, 1e4, 1e4]:
            yield (state := minimise(space, rows, strength, state, stiffness, tol / 1e3, most or 30))

    @cached_property
    def sweeps(self) -> Sweeps:
        return Sweeps(self.space, self.rows)

    def _objective(self, state: State, strength: float) -> float:
        fitted, rows = self.space.fitted(state.w), self.rows
        excess = fitted + self.space.free @ state.free - rows.kinks
        loss = np.maximum(rows.below * excess, rows.above * excess).sum()
        return float(loss + strength * self.space.inner(state.w, state.w, fitted) / 2)

    def _point(self, lam: float) -> Point:
        (w, free, u), problem = self.state, self.problem
        intercept = free[0] if problem.intercept else 0.0
        if self.kernel:
            coef = np.where(u == 0, 0.0, w)
            if self.centre.any():  # the constant in K would magnify any rounding in sum c = 0
                coef -= coef.sum() * abs(coef) / (abs(coef).sum() or 1.0)
            return Point(lam, coef, np.asarray(intercept + self.centre @ coef), u)
        coef = self.factor * (self.columns.T @ w if isinstance(self.space, GramSpace) else w)
        intercept += self.centre @ coef
        coef[problem.free] = self.to_free @ free[int(problem.intercept) :] / problem.norms[problem.free]
        return Point(lam, coef, np.asarray(intercept), u)

    def _judged(self, point: Point) -> tuple[Point, float]:
        return point, self.kinks.at(point).residuals(point.witness).kkt


def _centred(gram: Array, intercept: bool) -> tuple[Array, Array]:
    """A kernel matrix that is nearly constant, centred; and the change in the intercept for each c_i."""
    means = gram.mean(axis=0)
    if not intercept or gram.diagonal().mean() > 1.1 * means.mean():
        return gram, np.zeros(len(gram))
    centred = gram - means - (means - means.mean())[:, None]
    centred.flat[:: len(gram) + 1] += 2 * EPS * means.mean() * np.sqrt(len(gram))  # outweighs its rounding
    return centred, means.mean() - means


def _scaled_rows(problem: Problem, factor: Array) -> tuple[Array | Sparse, Array]:
    """The design's columns times `factor`, by rows; and the centres that a sparse design keeps in them."""
    design = problem.design
    if design.sparse:
        stored, shift = design.sparse_columns(np.arange(problem.size))
        stored.data *= np.repeat(factor, np.diff(stored.indptr))
        return stored.tocsr(), shift
    columns = np.ascontiguousarray(design.columns(np.arange(problem.size)))
    columns *= factor
    return columns, np.zeros(problem.size)
