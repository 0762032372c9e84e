"""A slow and careful active-set Newton method, for the fits that the quick solvers leave uncertified.

On the face where non-zero coefficients keep their signs and none reaches a bound, the objective is smooth.
Each step is Newton's on that face, cut short where a coefficient or a group reaches zero or a bound. Once the
face is solved, the worst violators of the KKT conditions enter it. No Gram matrix is trusted, so it finds the
solution on nearly dependent columns, where a small residual says little.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import EPS, Array, Sparse
from riata._numerics.line_search import Line, backtrack
from riata.certificate import residual
from riata.certificate.two_norms import two_norms
from riata.problem import Point, Problem
from riata.problem.newton_system import NewtonSystem
from riata.problem.solutions import Solutions

MAX_STEPS = 300  # beyond three for each coefficient that is non-zero at the start
MAX_ITERATIVE_STEPS = 20  # each of which runs conjugate gradients
MAX_STALLS = 3  # faces solved in a row with no gain
MIN_VIOLATION = 1e-6  # of the penalty's slope, for a coefficient to enter
ENTRY_STEP = 1e-3  # of a gradient step: enough to fix a sign or a direction, and sure not to overshoot


def polished(problem: Problem, point: Point) -> Solutions:
    """The solution, from `point`, for a smooth convex loss with a block-separable penalty or `TwoNorms`."""
    with np.errstate(all="ignore"):
        point = _Polish(problem, point).run()
    return Solutions.of([point], [residual(problem, point)])


class _Polish:
    def __init__(self, problem: Problem, point: Point) -> None:
        self.problem = problem
        self.two_norms = term = two_norms(problem)
        self.blocks = blocks = term.data_norms(problem.size) if term else problem.blocks
        # Each group is charged w_g ||q b_g|| for each of these q.
        self.scales = [np.ones(problem.size), term.scales(problem.size)] if term else [np.ones(problem.size)]
        self.point = Point(point.lam, np.clip(point.coef, blocks.lower, blocks.upper), point.intercept)
        if not np.isfinite(problem.objective(self.point)):
            coef = np.clip(problem.null.coef, blocks.lower, blocks.upper)
            self.point = Point(point.lam, coef, problem.null.intercept)
        self.l1 = blocks.l1.at(point.lam)
        self.l2 = blocks.l2.at(point.lam)
        self.group = blocks.group.at(point.lam)
        self.system = NewtonSystem(problem, np.zeros(0, np.intp))

    def run(self) -> Point:
        best = np.inf
        stalls = 0
        iterative_steps = 0
        last_slope = -np.inf
        for _ in range(MAX_STEPS + 3 * np.count_nonzero(self.point.coef)):
            slope, cut_short = self._newton_step()
            iterative_steps += not self.system.factored
            if iterative_steps > MAX_ITERATIVE_STEPS:
                break
            # Near its solution the slope falls quadratically, until it is rounding.
            value = self.problem.objective(self.point)
            size = abs(value - self.problem.loss.saturated())
            solved = -slope <= EPS**2 * size or (-slope <= 1e-8 * size and slope <= last_slope / 4)
            solved |= slope <= last_slope and value >= best
            last_slope = -np.inf if cut_short else slope
            if cut_short or not solved:
                continue
            stalls = stalls + 1 if value >= best * (1 - 16 * EPS * np.sign(best)) else 0
            best = min(best, value)
            if stalls > MAX_STALLS or not self._enter_violators():
                break
            last_slope = -np.inf
        return self.point

    def _newton_step(self) -> tuple[float, bool]:
        """Returns the objective's slope along the step, and whether the step ended by leaving the face."""
        problem, point = self.problem, self.point
        entries = np.flatnonzero(self._face())
        if not np.array_equal(entries, self.system.entries):
            self.system = NewtonSystem(problem, entries)
        system = self.system
        if not system.size:
            return 0.0, False
        eta = problem.eta(point.coef, point.intercept)
        slopes = np.append(self._penalty_gradient()[entries], np.zeros(system.n_intercepts))
        step, slope = system.step(eta, slopes, self._penalty_root(entries))
        if not slope < 0:
            return 0.0, False
        change = system.forward(step)
        coef_step, intercept_step = system.split(step)
        limits, ends = self._limits(coef_step)
        first = limits.min()

        def moved(length: float) -> Array:
            return np.where(limits <= length, ends, point.coef + length * coef_step)

        def objective(length: float) -> float:
            coef = moved(length)
            # A group that is set to zero leaves the line.
            jump = coef - (point.coef + length * coef_step)
            off_line = system.forward(np.append(jump[entries], np.zeros(system.n_intercepts)))
            loss = problem.loss.value(eta + length * change + off_line)
            return float(loss) + problem.penalty(replace(point, coef=coef))

        value = float(problem.loss.value(eta)) + problem.penalty(point)
        found = backtrack(Line(lambda t: (objective(t), None), value, slope, length=min(first, 1.0)))
        length = found.length if found else 0.0
        self.point = Point(point.lam, moved(length), point.intercept + length * intercept_step)
        return (slope if length else 0.0), length == first

    def _face(self) -> Array:
        """Which coefficients may move either way, with the penalty smooth."""
        blocks, coef = self.blocks, self.point.coef
        smooth = (coef != 0) | (self.l1 == 0)
        smooth[blocks.members] &= ((blocks.group_norms(coef) > 0) | (self.group == 0))[blocks.group_of]
        return smooth & (blocks.lower < coef) & (coef < blocks.upper)

    def _by_entry(self, by_group: Array) -> Array:
        """Each coefficient's value of its group, or 0 if it is in none."""
        values = np.zeros(self.problem.size)
        values[self.blocks.members] = by_group[self.blocks.group_of]
        return values

    def _inverse_lengths(self, scales: Array) -> Array:
        """1 / ||q b_g|| for each coefficient, or 0 outside the non-zero groups."""
        lengths = self.blocks.group_norms(scales * self.point.coef)
        return self._by_entry(np.where(lengths > 0, 1 / lengths, 0.0))

    def _penalty_gradient(self) -> Array:
        coef = self.point.coef
        curvatures = sum(q**2 * self._inverse_lengths(q) for q in self.scales) * self._by_entry(self.group)
        return self.l1 * np.sign(coef) + (self.l2 + curvatures) * coef

    def _penalty_root(self, entries: Array) -> Sparse:
        """B, with B'B = diag(l2) + sum_g (w_g / ||q b_g||) q (I - u u') q for u = q b_g / ||q b_g||."""
        blocks, size = self.blocks, self.problem.size
        parts = [sp.diags_array(np.sqrt(self.l2))]
        for q in self.scales if blocks.has_groups else []:
            inverse = self._inverse_lengths(q)
            units = (q * self.point.coef * inverse)[blocks.members]
            radial = sp.csr_array((units, (blocks.group_of, blocks.members)), (len(self.group), size))
            radial.eliminate_zeros()
            across = sp.eye_array(size) - radial.T @ radial
            parts.append(sp.diags_array(np.sqrt(self._by_entry(self.group) * inverse)) @ across * q)
        root = sp.vstack([sp.csr_array(part)[entries][:, entries] for part in parts], format="csr")
        root.eliminate_zeros()
        root.resize(root.shape[0], self.system.size)
        return root[np.diff(root.indptr) > 0]

    def _limits(self, step: Array) -> tuple[Array, Array]:
        """The step length at which each coefficient leaves the face, and its value there."""
        blocks, coef = self.blocks, self.point.coef
        ends = np.where(step > 0, blocks.upper, blocks.lower)
        meets_zero = (self.l1 > 0) & (coef * step < 0) & (abs(coef) < abs(ends - coef))
        ends[meets_zero] = 0.0
        limits = np.where(step != 0, (ends - coef) / step, np.inf)
        if blocks.has_groups:  # a group is zero, if anywhere, where it has turned through a right angle
            inward = -np.bincount(blocks.group_of, (coef * step)[blocks.members])
            turns = np.where((inward > 0) & (self.group > 0), blocks.group_norms(coef) ** 2 / inward, np.inf)
            sooner = blocks.members[turns[blocks.group_of] <= limits[blocks.members]]
            limits[sooner] = self._by_entry(turns)[sooner]
            ends[sooner] = 0.0
        return limits, ends

    def _enter_violators(self) -> bool:
        """Move the worst violators a little way onto the face. Returns whether there were any."""
        problem, blocks, point = self.problem, self.blocks, self.point
        coef = point.coef
        descent = -(problem.gradient(point)[0] + self._penalty_gradient())
        descent = np.where(coef == 0, np.sign(descent) * np.maximum(abs(descent) - self.l1, 0), descent)
        descent[self._face() | np.where(descent > 0, coef >= blocks.upper, coef <= blocks.lower)] = 0.0
        norms = problem.flat_norms.copy()
        sizes = abs(descent)
        if blocks.has_groups:  # a zero group enters as a whole
            zero = (blocks.group_norms(coef) == 0)[blocks.group_of]
            members, group = blocks.members[zero], blocks.group_of[zero]
            if self.two_norms:
                descent[members] = self.two_norms.prox(descent, point.lam)[members]
            else:
                kept = np.fmax(1 - self.group / blocks.group_norms(descent), 0)
                descent[members] *= kept[group]
            sizes[members] = blocks.group_norms(descent)[group]
            norms[members] = blocks.group_norms(norms)[group]
        scores = np.where(sizes > MIN_VIOLATION * blocks.kink(point.lam), sizes / norms, 0.0)
        if not scores.any():
            return False
        count = min(1 + len(self.system.entries) // 10, int(np.count_nonzero(scores)))
        entering = scores >= np.sort(scores)[-count]
        step = entering * descent / (count * (problem.null.stiffness * norms**2 + self.l2))
        # Under a bound that is not zero, so small a step may be lost to rounding.
        step = np.sign(step) * np.maximum(ENTRY_STEP * abs(step), 2 * EPS * abs(coef))
        room = (blocks.upper - blocks.lower) / 2
        self.point = replace(point, coef=coef + np.clip(step, -room, room))
        return True
