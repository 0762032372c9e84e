"""The KKT residual of a smooth loss with a fused penalty, any l1 and ridge terms, and bounds.

As for a separable penalty it is r = d (b - prox(b - g / d)), with the exact prox in the metric d. That prox
finds the dual witness itself, so the point need carry none.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riata.arrays import Array
from riata.certificate.base import Certifier, Limit, Rows
from riata.certificate.edges import edge_rows
from riata.certificate.gap import above_dual
from riata.certificate.general import General
from riata.certificate.separable import largest
from riata.losses.newton import minimise_along
from riata.null import MOST_FREE
from riata.penalties.blocks import Level
from riata.penalties.fused import Steps
from riata.penalties.gauge import least_lam
from riata.penalties.term import Strength
from riata.problem import Point, Problem


def why_not_fused(problem: Problem) -> str | None:
    """Why the problem is not a smooth loss with one fused term, any l1 and ridge terms, and bounds."""
    if len(problem.coupled) != 1 or not isinstance(problem.coupled[0], Steps):
        return "its penalty is not a single Fused term with L1 and Ridge"
    blocks, (tails, heads) = problem.blocks, problem.coupled[0].ties().T
    if blocks.has_groups or blocks.has_folded:
        return "Fused has no fast path beside groups, SCAD or MCP"
    if any((bounds[tails] != bounds[heads]).any() for bounds in (blocks.lower, blocks.upper)):
        return "coefficients that are fused have different bounds"
    return None if problem.loss.smooth else "its loss is not smooth"


@dataclass(frozen=True, eq=False)
class FusedPenalty:
    """All of such a problem's penalty, at one lam."""

    problem: Problem
    lam: float

    @cached_property
    def term(self) -> Steps:
        term = self.problem.coupled[0]
        assert isinstance(term, Steps)
        return term

    @cached_property
    def strength(self) -> float:
        return self.term.strength.at(self.lam)

    @cached_property
    def l1(self) -> Array:
        return self.problem.blocks.l1.at(self.lam)

    @cached_property
    def l2(self) -> Array:
        return self.problem.blocks.l2.at(self.lam)

    @cached_property
    def metric(self) -> Array:
        """The loss's curvature along each coefficient, at the null model."""
        return self.problem.null.stiffness * self.problem.flat_norms**2

    def value(self, coef: Array) -> float:
        return self.term.value(coef, self.lam) + float(self.l1 @ np.abs(coef) + self.l2 @ coef**2 / 2)

    def prox(self, coef: Array, gradient: Array, metric: Array) -> Array:
        """argmin over b of <gradient, b> + sum metric (b - coef)^2 / 2 + penalty(b).

        Clipping keeps the order of neighbours, if they share their bounds, and so keeps their duals.
        """
        weights = metric + self.l2
        target = coef - (gradient + self.l2 * coef) / weights
        return self.within(self.term.denoise(target, weights, self.strength, self.l1))

    def within(self, coef: Array) -> Array:
        return np.minimum(np.maximum(coef, self.problem.blocks.lower), self.problem.blocks.upper)

    def kkt(self, coef: Array, gradient: Array, intercept_gradient: Array) -> float:
        if not np.isfinite(gradient).all():
            return np.inf
        return float(largest(self.problem, self.errors(coef, gradient)[None], intercept_gradient[None])[0])

    def errors(self, coef: Array, gradient: Array) -> Array:
        """|r| for each coefficient, in the units of `kkt`."""
        left = (self.metric + self.l2) * np.abs(coef - self.prox(coef, gradient, self.metric))
        return left / (self.problem.flat_norms * self.problem.null.unit)


class FusedCertifier(Certifier):
    """With bounds, all but the residual is left to the general certificate."""

    def applies(self, problem: Problem) -> bool:
        return why_not_fused(problem) is None

    def kkt(self, problem: Problem, point: Point) -> float:
        with np.errstate(all="ignore"):
            return FusedPenalty(problem, point.lam).kkt(point.coef, *problem.gradient(point))

    def rows(self, problem: Problem, point: Point) -> Rows:
        if problem.blocks.bounded.any():
            return General().rows(problem, point)
        penalty = FusedPenalty(problem, point.lam)
        gradient, metric = problem.gradient(point)[0], penalty.metric + penalty.l2
        ridged, errors = gradient + penalty.l2 * point.coef, penalty.errors(point.coef, gradient)
        return edge_rows(problem, penalty.term, point, ridged, metric, penalty.l1, errors)

    def limits(self, problem: Problem, point: Point) -> list[Limit]:
        return General().limits(problem, point)

    def gap(self, problem: Problem, point: Point) -> float | None:
        """The dual point is the loss's gradient, once the directions that cost nothing are refitted.

        With a ridge term on every coefficient the penalty's conjugate is a prox; with none, the dual point
        is shrunk until that conjugate is zero.
        """
        if problem.blocks.bounded.any():
            return General().gap(problem, point)
        penalty, loss = FusedPenalty(problem, point.lam), problem.loss
        ridged, strength = bool(penalty.l2.all()), penalty.strength
        pieces = penalty.term.pieces(np.zeros(problem.size)) if strength else np.arange(problem.size)
        costless = np.bincount(pieces, penalty.l1 + penalty.l2) == 0
        by_column = pieces[:: problem.width]
        free = np.unique(by_column[costless[by_column]])
        if not problem.convex or (penalty.l2.any() and not ridged) or len(free) > MOST_FREE:
            return None
        with np.errstate(all="ignore"):
            eta = problem.eta(point.coef, point.intercept)
            if not np.isfinite(loss.value(eta)):
                return np.inf
            sums = [problem.design.matmul(1.0 * (by_column == piece)) for piece in free]
            columns = np.column_stack([*sums, np.full(len(eta), float(problem.intercept))])
            basis, singular, _ = np.linalg.svd(columns, full_matrices=False)
            if (basis := basis[:, singular > 1e-11 * singular[0]]).size:
                eta = eta + basis @ minimise_along(loss, eta, basis)
        dual, conjugate = loss.gradient(eta), 0.0
        pull, zeros = -problem.pull_back(dual)[0], np.zeros(problem.size)
        if ridged:
            best = penalty.prox(zeros, -pull, zeros)
            conjugate = pull @ best - penalty.value(best)
        else:
            scale = least_lam(
                penalty.term, Strength(0.0, strength), Level(zeros, penalty.l1), pull, penalty.metric
            )
            dual = dual / max(scale, 1.0)
        if (loss_conjugate := loss.conjugate(dual)) is None:
            return None
        return above_dual(problem, point, dual, loss_conjugate + conjugate)
