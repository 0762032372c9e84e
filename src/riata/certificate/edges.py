"""The KKT conditions of a fused penalty, edge by edge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata.arrays import Array
from riata.certificate.base import Rows
from riata.penalties.fused import Steps
from riata.problem import Point, Problem


@dataclass(frozen=True)
class RowNames(Sequence[str]):
    """Names that are made only when they are read: a table may have millions of rows, and shows a few."""

    length: int
    name: Callable[[int], str]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, row: Any) -> Any:
        return self.name(range(self.length)[row])


def edge_rows(
    problem: Problem, term: Steps, point: Point, gradient: Array, metric: Array, l1: Any, errors: Array
) -> Rows:
    """A row for each edge of positive cost. Its gradient is minus the dual that stationarity asks of it.

    On a chain that dual is the partial sum of the gradients, with those of the l1 term at their best. Such
    sums grow with the chain, so no violation counts for more than the `errors` of the edge's coefficients,
    which are their parts in `kkt`.
    """
    coef, graph, strength = point.coef, term.graph, term.strength.at(point.lam)
    steps, (least, most), norms = term.steps(coef), term.limits(strength), problem.flat_norms
    duals = term.duals(coef, gradient, metric, strength, l1)
    left = gradient + graph.divergence(duals)
    left += np.clip(metric * coef - left, -l1, l1)
    asked = duals - graph.differences(left) / 2 if term.network else duals + np.cumsum(left)[:-1]
    allowed = np.clip(asked + np.minimum(metric[graph.tails], metric[graph.heads]) * steps, least, most)

    violation, left = np.abs(asked - allowed) / norms[graph.heads], np.abs(left) / norms
    violation = np.maximum(violation, np.minimum(left[graph.tails], left[graph.heads])) / problem.null.unit
    violation = np.minimum(violation, np.maximum(errors[graph.tails], errors[graph.heads]))
    if term.is_constraint:
        threshold = np.abs(allowed)
    else:
        threshold = np.where(steps > 0, most, np.where(steps < 0, -least, np.maximum(most, -least)))
    subgradient = np.divide(allowed, threshold, out=np.sign(steps), where=threshold > 0)
    subgradient = np.where(steps == 0, subgradient, np.sign(steps))

    shown = np.flatnonzero(term.costs)
    name = problem.flat_names.__getitem__ if problem.loss.outputs else problem.columns.name
    names = RowNames(len(shown), lambda i: f"{name(graph.heads[shown[i]])} - {name(graph.tails[shown[i]])}")
    table = steps, -asked, threshold, subgradient, violation
    return Rows("edge", names, *(column[shown] for column in table))
