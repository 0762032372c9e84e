"""A slow and careful active-set Newton method, for the fits that the quick solvers leave uncertified.

On the face where non-zero coefficients keep their signs and none reaches a bound, the objective is smooth.
Each step is Newton's on that face, cut short where a coefficient or a group reaches zero or a bound. Once the
face is solved, the worst violators of the KKT conditions enter it. No Gram matrix is trusted, so it finds the
solution on nearly dependent columns, where a small residual says little.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import EPS, Array, Sparse
from riata._numerics.group_norms import NormDerivatives, norm_derivatives
from riata._numerics.group_prox import group_prox
from riata._numerics.line_search import Line
from riata._numerics.newton import damped_newton
from riata.certificate import residual
from riata.certificate.two_norms import two_norms
from riata.problem import Point, Problem
from riata.problem.newton_system import NewtonSystem
from riata.problem.solutions import Solutions

MAX_STEPS = 300  # beyond three for each coefficient that is non-zero at the start
MAX_ITERATIVE_STEPS = 20  # each of which runs conjugate gradients
MAX_STALLS = 3  # faces solved in a row with no gain
QUADRATIC_REGION = 1e-8  # of the objective: a smaller decrement falls quadratically, until it is rounding
MIN_VIOLATION = 1e-6  # of the penalty's slope, for a coefficient to enter
ENTRY_STEP = 1e-3  # of a gradient step: enough to fix a sign or a direction, and sure not to overshoot


def polished(problem: Problem, point: Point) -> Solutions:
    """The solution, from `point`, for a smooth convex loss with a block-separable penalty or `TwoNorms`."""
    with np.errstate(all="ignore"):
        point = _Polish(problem, point.lam).run(point)
    return Solutions.of([point], [residual(problem, point)])


class _FaceIterate(NamedTuple):
    point: Point
    decrement: float = np.inf  # minus the objective's slope along the step that led here
    previous_decrement: float = np.inf
    left_face: bool = False  # whether that step ended at a zero or a bound


class _Polish:
    def __init__(self, problem: Problem, lam: float) -> None:
        self.problem = problem
        self.two_norms = two_norms(problem)
        self.blocks = problem.blocks
        self.scales = [np.ones(problem.size)]  # each group is charged w_g ||q b_g|| for each of these q
        if self.two_norms:
            self.blocks = self.two_norms.data_norms(problem.size)
            self.scales.append(self.two_norms.scales(problem.size))
        self.group_of = np.full(problem.size, -1)
        self.group_of[self.blocks.members] = self.blocks.group_of
        self.l1 = self.blocks.l1.at(lam)
        self.l2 = self.blocks.l2.at(lam)
        self.group = self.blocks.group.at(lam)
        self.saturated = problem.loss.saturated()
        self.system = NewtonSystem(problem, np.zeros(0, np.intp))
        self.iterative_steps = 0

    def run(self, start: Point) -> Point:
        """Solve one face after another."""
        point = self._feasible(start)
        steps_left = MAX_STEPS + 3 * int(np.count_nonzero(point.coef))
        lowest = np.inf
        stalls = 0
        while steps_left > 0 and self.iterative_steps <= MAX_ITERATIVE_STEPS:
            result = damped_newton(
                _FaceIterate(point), self._residual, self._line, tol=0.0, max_steps=steps_left
            )
            point = result.state.point
            steps_left -= max(result.steps, 1)
            if result.state.left_face or result.status == "out of steps":
                continue
            value = self.problem.objective(point)
            stalls = 0 if value < lowest * (1 - 16 * EPS * np.sign(lowest)) else stalls + 1
            lowest = min(lowest, value)
            if stalls > MAX_STALLS or self.iterative_steps > MAX_ITERATIVE_STEPS:
                break
            entered = self._with_violators(point)
            if entered is None:
                break
            point = entered
        return point

    def _feasible(self, start: Point) -> Point:
        """`start` within its bounds, or the null model if the objective is not finite there."""
        blocks = self.blocks
        point = Point(start.lam, np.clip(start.coef, blocks.lower, blocks.upper), start.intercept)
        if np.isfinite(self.problem.objective(point)):
            return point
        null = self.problem.null
        return Point(start.lam, np.clip(null.coef, blocks.lower, blocks.upper), null.intercept)

    def _residual(self, now: _FaceIterate) -> float:
        """The last decrement; or 0 once the face has been left, or solved to rounding."""
        if now.left_face:
            return 0.0
        if now.decrement == np.inf:
            return np.inf
        height = abs(self.problem.objective(now.point) - self.saturated)
        is_rounding = now.previous_decrement / 4 <= now.decrement <= QUADRATIC_REGION * height
        return 0.0 if is_rounding or now.decrement <= EPS**2 * height else now.decrement

    def _line(self, now: _FaceIterate, _: float) -> Line[_FaceIterate] | None:
        """Newton's step on the face, as far as its edge."""
        problem = self.problem
        point = now.point
        entries = np.flatnonzero(self._face(point.coef))
        if not np.array_equal(entries, self.system.entries):
            self.system = NewtonSystem(problem, entries)
        system = self.system
        if not system.size or self.iterative_steps > MAX_ITERATIVE_STEPS:
            return None
        self.iterative_steps += not system.factored

        def in_unknowns(by_coefficient: Array) -> Array:
            return np.append(by_coefficient[entries], np.zeros(system.n_intercepts))

        eta = problem.eta(point.coef, point.intercept)
        slopes = in_unknowns(self._penalty_gradient(point.coef))
        step, slope = system.step(eta, slopes, self._penalty_root(point.coef, entries))
        if not slope < 0:
            return None
        change = system.forward(step)
        coef_step, intercept_step = system.split(step)
        limits, ends = self._limits(point.coef, coef_step)
        edge = limits.min()

        def trial(length: float) -> tuple[float, _FaceIterate]:
            on_line = point.coef + length * coef_step
            coef = np.where(limits <= length, ends, on_line)
            moved = Point(point.lam, coef, point.intercept + length * intercept_step)
            off_line = system.forward(in_unknowns(coef - on_line))  # where a group is set to zero
            value = float(problem.loss.value(eta + length * change + off_line)) + problem.penalty(moved)
            return value, _FaceIterate(moved, -slope, now.decrement, length == edge)

        value = float(problem.loss.value(eta)) + problem.penalty(point)
        return Line(trial, value, slope, length=min(edge, 1.0))

    def _face(self, coef: Array) -> Array:
        """Which coefficients may move either way, with the penalty smooth."""
        blocks = self.blocks
        smooth = (coef != 0) | (self.l1 == 0)
        smooth[blocks.members] &= ((blocks.group_norms(coef) > 0) | (self.group == 0))[blocks.group_of]
        return smooth & (blocks.lower < coef) & (coef < blocks.upper)

    def _norm_derivatives(self, coef: Array) -> list[NormDerivatives]:
        if not self.blocks.has_groups:
            return []
        return [norm_derivatives(coef, self.group_of, self.group, scales) for scales in self.scales]

    def _penalty_gradient(self, coef: Array) -> Array:
        diagonal = self.l2 + sum(norm.diagonal for norm in self._norm_derivatives(coef))
        return self.l1 * np.sign(coef) + diagonal * coef

    def _penalty_root(self, coef: Array, entries: Array) -> Sparse:
        """B, where B'B is the penalty's Hessian on the face."""
        parts = [sp.diags_array(np.sqrt(self.l2))]
        parts += [norm.hessian_root(self.group_of) for norm in self._norm_derivatives(coef)]
        root = sp.vstack([sp.csr_array(part)[entries][:, entries] for part in parts], format="csr")
        root.eliminate_zeros()
        root.resize(root.shape[0], self.system.size)
        return root[np.diff(root.indptr) > 0]

    def _limits(self, coef: Array, step: Array) -> tuple[Array, Array]:
        """The step length at which each coefficient leaves the face, and its value there."""
        blocks = self.blocks
        ends = np.where(step > 0, blocks.upper, blocks.lower)
        meets_zero = (self.l1 > 0) & (coef * step < 0) & (abs(coef) < abs(ends - coef))
        ends[meets_zero] = 0.0
        limits = np.where(step != 0, (ends - coef) / step, np.inf)
        if blocks.has_groups:  # a group is zero, if anywhere, where it has turned through a right angle
            inward = -np.bincount(blocks.group_of, (coef * step)[blocks.members])
            turns = np.where((inward > 0) & (self.group > 0), blocks.group_norms(coef) ** 2 / inward, np.inf)
            sooner = blocks.members[turns[blocks.group_of] <= limits[blocks.members]]
            limits[sooner] = turns[self.group_of[sooner]]
            ends[sooner] = 0.0
        return limits, ends

    def _with_violators(self, point: Point) -> Point | None:
        """The point with its worst violators moved a little way onto the face; None if there are none."""
        problem = self.problem
        blocks = self.blocks
        coef = point.coef
        descent = -(problem.gradient(point)[0] + self._penalty_gradient(coef))
        descent = np.where(coef == 0, np.sign(descent) * np.maximum(abs(descent) - self.l1, 0), descent)
        descent[self._face(coef) | np.where(descent > 0, coef >= blocks.upper, coef <= blocks.lower)] = 0.0
        norms = problem.flat_norms.copy()
        sizes = abs(descent)
        if blocks.has_groups:  # a zero group enters as a whole
            zero = (blocks.group_norms(coef) == 0)[blocks.group_of]
            members = blocks.members[zero]
            group = blocks.group_of[zero]
            if self.two_norms:
                descent[members] = self.two_norms.prox(descent, point.lam)[members]
            else:
                runs = descent[blocks.members]
                descent[members] = group_prox(runs, np.ones(len(runs)), blocks.starts, self.group)[zero]
            sizes[members] = blocks.group_norms(descent)[group]
            norms[members] = blocks.group_norms(norms)[group]
        scores = np.where(sizes > MIN_VIOLATION * blocks.kink(point.lam), sizes / norms, 0.0)
        if not scores.any():
            return None
        count = min(1 + len(self.system.entries) // 10, int(np.count_nonzero(scores)))
        entering = scores >= np.sort(scores)[-count]
        step = entering * descent / (count * (problem.null.curvature * norms**2 + self.l2))
        # Under a bound that is not zero, so small a step may be lost to rounding.
        step = np.sign(step) * np.maximum(ENTRY_STEP * abs(step), 2 * EPS * abs(coef))
        half_width = (blocks.upper - blocks.lower) / 2
        return replace(point, coef=coef + np.clip(step, -half_width, half_width))
