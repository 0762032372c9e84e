"""A hinge or quantile loss with a ridge penalty or a kernel."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from riata._common.arrays import EPS, Array
from riata.certificate.kinks import Kinks
from riata.data.columns import Columns
from riata.data.dense import Dense
from riata.losses.piecewise import PiecewiseLinear
from riata.penalties.elastic_net import SquaredL2
from riata.penalties.term import ALWAYS, Strength
from riata.problem import Point, Problem
from riata.problem.axes import axes_of
from riata.problem.kernel_machine import kernel_norm
from riata.problem.null import can_refit
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.piecewise.multipliers import minimise
from riata.solvers.piecewise.operators import Rows, State
from riata.solvers.piecewise.polish import finish
from riata.solvers.piecewise.reparametrisation import ColumnChart, KernelChart
from riata.solvers.piecewise.simplex import refusal
from riata.solvers.piecewise.sweeps import Sweeps
from riata.solvers.piecewise.vertex import Vertex

FEW = 150  # rows, for which coordinate descent is not worth beginning
WARM = 100.0  # the stiffness to start with, from the solution at a nearby lam


class RidgeDual(Solver):
    """Coordinate descent and an active set on the dual; where those are slow, the method of multipliers."""

    def refuses(self, problem: Problem) -> str | None:
        if kernel_norm(problem):
            return None
        l1, l2 = problem.blocks.l1, problem.blocks.l2
        if reason := refusal(problem, mixed=bool(l1.present.any() or l2.fixed.any() == l2.rate.any())):
            return reason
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

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        """Products of nearly dependent columns lose their difference, so first try them at right angles."""
        if not kernel_norm(problem) and axes_of(problem, np.arange(problem.size)):
            rotated, back = _rotated(problem)
            found = self.path(rotated, np.array([point.lam]), Settings(1e-3 * Settings.tol)).point(0)
            point = replace(found, coef=back @ found.coef)
            yield Solutions.of([point], [Kinks(problem).at(point).residuals(point.witness).kkt])
        yield from super().refinements(problem, point, tol)


def _rotated(problem: Problem) -> tuple[Problem, Array]:
    """The same problem on the principal axes of the penalised columns; and the way back from those."""
    l2, free = problem.blocks.l2, problem.free
    factor = np.where(l2.present, l2.fixed + l2.rate, np.inf) ** -0.5
    X = problem.design.columns(np.arange(problem.size))
    _, singular, right = np.linalg.svd(X * factor, full_matrices=False)
    axes = factor[:, None] * right[singular > EPS * singular[0]].T
    back = np.column_stack([axes, np.arange(problem.size)[:, None] == free])
    columns, count = X @ back, back.shape[1]
    strength = Strength() if l2.rate.any() else ALWAYS
    ridge = SquaredL2(1.0 * (np.arange(count) < axes.shape[1]), strength=strength)
    norms = np.sqrt(problem.loss.row_weights @ columns**2)
    norms[norms == 0] = 1.0
    return Problem(Dense(columns), problem.loss, (ridge,), problem.intercept, norms, Columns(count)), back


class Machine:
    """One problem, and its last solution."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        loss = problem.loss
        assert isinstance(loss, PiecewiseLinear)
        self.problem, self.settings, self.kinks = problem, settings, Kinks(problem)
        self.rows = Rows(loss.kinks, *loss.slopes, loss.reach)
        kernel = kernel_norm(problem)
        self.chart = chart = KernelChart(problem, kernel) if kernel else ColumnChart(problem)
        self.space = space = chart.space
        u, level, self.last = np.zeros(len(loss)), float(loss.initial_intercept()), np.inf
        if (start := settings.start) and start.witness is not None and chart.strength(start.lam):
            u, level, self.last = (
                start.witness,
                start.intercept - chart.centre @ start.coef,
                chart.strength(start.lam),
            )
        free = np.zeros(space.free.shape[1])
        free[: int(problem.intercept)] = level
        self.state = State(space.lift(u) / -self.last, free, u)

    def solve(self, lam: float) -> tuple[Point, float]:
        """The solution at `lam`, and its KKT residual."""
        if (strength := self.chart.strength(lam)) == 0:
            vertex = Vertex(self.problem, min(self.settings.tol / Settings.tol, 1.0))
            return self._judged(vertex.solve(lam, np.zeros(self.problem.size)))
        near, self.last = strength > 0.5 * self.last, strength
        for state in self._attempts(strength, near):
            self.state = state
            if (outcome := self._judged(self.chart.point(lam, state)))[1] <= self.settings.tol:
                break
        return outcome

    def _attempts(self, strength: float, near: bool) -> Iterator[State]:
        """Solutions by ever surer methods."""
        space, rows, state, tol = self.space, self.rows, self.state, self.settings.tol
        if self.chart.suits_dual and not self.settings.max_iter:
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

    def _judged(self, point: Point) -> tuple[Point, float]:
        return point, self.kinks.at(point).residuals(point.witness).kkt
