"""The KKT conditions of a fused penalty, edge by edge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata.certificate.base import KKTRows
from riata.certificate.step_duals import StepConditions
from riata.problem import Problem
from riata.problem.signals.base import SignalProblem


@dataclass(frozen=True)
class RowNames(Sequence[str]):
    """Names that are made only when they are read: a table may have millions of rows, and shows a few."""

    length: int
    name: Callable[[int], str]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, row: Any) -> Any:
        return self.name(range(self.length)[row])


def edge_rows(problem: Problem, conditions: StepConditions) -> KKTRows:
    """A row for each edge of positive cost. Its gradient is minus the dual that stationarity asks of it.

    On a chain that dual is the partial sum of the gradients, with those of the l1 term at their best. Such
    sums grow with the chain, so an edge's violation is the larger of its two ends' parts in `kkt`.
    """
    term = conditions.term
    graph = conditions.term.graph
    duals = conditions.best()
    steps = term.steps(conditions.coef)
    (lower, upper) = term.limits(conditions.strength)
    left = -graph.differences(duals.residual) / 2 if term.network else np.cumsum(duals.residual)[:-1]
    required = duals.edges + left
    errors = duals.violations / conditions.units
    allowed = np.clip(required, lower, upper)
    violation = np.maximum(errors[graph.tails], errors[graph.heads])
    if term.is_constraint:
        threshold = np.abs(allowed)
    else:
        threshold = np.where(steps > 0, upper, np.where(steps < 0, -lower, np.maximum(upper, -lower)))
    subgradient = np.divide(allowed, threshold, out=np.sign(steps), where=threshold > 0)
    subgradient = np.where(steps == 0, subgradient, np.sign(steps))

    shown = np.flatnonzero(term.costs)

    def name(j: int) -> str:
        column = problem.flat_names[j] if problem.loss.outputs else problem.columns.name(j)
        # A signal's columns are named after y, but its edges are differences of the fit.
        return column.replace("y[", "b[", 1) if isinstance(problem, SignalProblem) else column

    names = RowNames(len(shown), lambda i: f"{name(graph.heads[shown[i]])} - {name(graph.tails[shown[i]])}")
    table = steps, -required, threshold, subgradient, violation
    return KKTRows("edge", names, *(column[shown] for column in table))
