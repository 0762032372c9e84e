"""A group lasso whose penalty sees each group's fitted values."""

from dataclasses import replace

from riata._common.arrays import Array
from riata.penalties.group import GroupNorms
from riata.penalties.orthonormal import OrthonormalGroup, OrthonormalNorms
from riata.problem import Point, Problem
from riata.problem.regression import Regression


class OrthonormalRegression(Regression):
    """The blocks are orthonormalised under the row weights, so again in each fold."""

    penalty: OrthonormalGroup

    def declare(self) -> Problem:
        problem = super().declare()
        grouping = self.penalty.grouping(self.columns).penalizing(self.penalized)
        if grouping.overlaps:
            raise ValueError("orthonormalize needs groups that do not overlap")
        if not len(grouping.members):
            return problem
        term = OrthonormalNorms.of(
            grouping, problem.width, problem.design, problem.loss.row_weights, problem.norms
        )
        others = [each for each in problem.terms if not isinstance(each, GroupNorms)]
        # Bounds and constraints may need coefficients that are not the shortest.
        return replace(problem, terms=(*others, replace(term, null=None) if others else term))

    def from_caller(self, coef: Array, intercept: Array, lam: float) -> Point:
        """Of the coefficients that fit alike, the shortest is judged."""
        point = super().from_caller(coef, intercept, lam)
        rows = point.coef.reshape(-1, self.problem.width)
        for term in self.problem.terms:
            if isinstance(term, OrthonormalNorms) and term.null is not None:
                rows = rows - term.null.T @ (term.null @ rows)
        return replace(point, coef=rows.ravel())

    def notes(self) -> list[str]:
        return ["The penalty saw orthonormalised groups; coefficients are in the caller's units."]
