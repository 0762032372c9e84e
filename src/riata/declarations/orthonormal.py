"""A group lasso whose penalty sees each group's fitted values."""

from dataclasses import replace

from riata.declarations.regression import Regression
from riata.penalties.group import GroupNorms
from riata.penalties.orthonormal import FittedNorms, OrthonormalGroup
from riata.problem import Problem


class OrthonormalRegression(Regression):
    """The blocks are orthonormalised under the row weights, so again in each fold."""

    penalty: OrthonormalGroup

    def declare(self) -> Problem:
        problem = super().declare()
        grouping = self.penalty.grouping(self.columns).penalizing(self.penalized)
        if grouping.overlaps:
            raise ValueError("orthonormalize needs groups that do not overlap")
        data = (problem.width, problem.design, problem.loss.row_weights, problem.norms)
        terms = (FittedNorms.of(grouping, *data) if isinstance(t, GroupNorms) else t for t in problem.terms)
        return replace(problem, terms=tuple(terms))

    def notes(self) -> list[str]:
        return ["The penalty saw orthonormalised groups; coefficients are in the caller's units."]
