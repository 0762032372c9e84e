"""Coefficients outside the working set that may be needed, and the choice of those that join it."""

from dataclasses import dataclass

import numpy as np

from riata._common.arrays import Array
from riata.problem import Problem
from riata.solvers.smooth.coordinates import Selection
from riata.solvers.smooth.warm_starts import forecast

MARGIN, FOLDED_MARGIN = 1.05, 1.25  # on a forecast gradient
MIN_LAMS = 8  # a batch is not shortened below this


def margin(problem: Problem) -> float:
    """Under SCAD and MCP, gradients jump."""
    if problem.blocks.has_groups:  # a straight line already overstates the norm of a gradient that turns
        return 1.0
    return FOLDED_MARGIN if problem.blocks.has_folded else MARGIN


@dataclass(eq=False)
class Candidates:
    """Coefficients held at zero, with their gradients at each lam: exact wherever they could violate."""

    selection: Selection
    lams: Array
    gradients: Array

    def __post_init__(self) -> None:
        zeros = np.zeros(self.gradients.shape)
        self.residuals, self.worst = self.selection.residuals(self.lams, zeros, self.gradients)

    def scores(self, later: Array) -> Array:
        """How far each is likely to be over its threshold at each of the `later` lams."""
        gradients = margin(self.selection.coordinates.problem) * forecast(self.lams, self.gradients, later)
        return np.abs(self.selection.residuals(later, np.zeros(gradients.shape), gradients)[0])

    def joining(self, solved: int, lams: Array, most: int) -> tuple[int, Array]:
        """How many of `lams` to solve next, and about `most` flat coefficients that they will need.

        Violators at the rows from `solved` on come first.
        """
        counts = np.array([max(len(lams) * thirds // 3, MIN_LAMS) for thirds in (3, 2, 1)])
        counts[counts > len(lams) - MIN_LAMS // 2] = len(lams)  # leave no stub of a batch
        scores = self.scores(lams[counts - 1])
        likely = np.count_nonzero(scores, axis=1)
        # A lam that fails its check is cheap to solve again only under a quadratic loss.
        risked = 2 if self.selection.coordinates.problem.loss.quadratic else 1
        choice = min(int(np.count_nonzero(likely > risked * most)), 2)
        count, score = counts[choice], scores[choice]
        if choice and 2 * likely[choice] < most:  # there is room for the best of the next horizon
            score, most = scores[choice - 1], most // 2
        if solved < len(self.lams):
            found = np.abs(self.residuals[solved:]).max(axis=0)
            score = np.where(found > 0, found + score.max(initial=0.0), score)
        score = self.selection.by_group(score)
        cut = np.partition(score, -most)[-most] if np.count_nonzero(score) > most else 0.0
        return int(count), self.selection.index[score >= cut if cut > 0 else score > 0]
