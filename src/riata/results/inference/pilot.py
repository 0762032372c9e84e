"""The point from which the debiasing step is taken.

One step removes shrinkage to first order only. What remains grows with the shrinkage of the large
coefficients, and would spoil just the intervals that matter most. So the coefficients that are plainly not
zero are first relaxed: they move towards the least of the loss, while the others keep their fitted values.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from riata._common.arrays import Array
from riata._numerics.line_search import Line, backtrack
from riata.problem.newton_system import NewtonSystem
from riata.results.inference.information import Information

FALSE_RELAXATIONS = 0.25  # the number of columns with no effect that are expected to be relaxed
MIN_STEPS = 2  # of Newton's method; the debiasing step is one more
MAX_STEPS = 6  # few, so that columns which separate the rows stay finite
MIN_UNEXPLAINED = 1e-6  # of a column's variance, by those already relaxed, for it to join them


class Pilot(NamedTuple):
    information: Information  # at its eta
    coef: Array
    relaxed: Array


def relax(information: Information, coef: Array, most: int, unfitted: float = 1.0) -> Pilot:
    """Relax the unpenalised columns, and up to `most` others, in the order of their z-scores.

    `unfitted` is the share of the noise that the fit leaves.
    """
    problem = information.problem
    index = information.index
    hessian_row = information.hessian_row  # H stays that of the fit, for choosing columns
    diagonal = information.diagonal
    coef = coef.copy()
    threshold = -ndtri(FALSE_RELAXATIONS / (2 * max(len(index), 10)))
    free = np.isin(index, problem.free)
    most = min(most + int(free.sum()), len(index))
    relaxed: list[int] = []
    factor = np.empty((most, len(index)))  # the rows of H's Cholesky factor, with `relaxed` as its pivots
    unexplained = diagonal.copy()

    for steps in range(MAX_STEPS):
        before = len(relaxed)
        gradient = information.gradient.copy()
        noise = np.sqrt(information.pooled_dispersion)
        while len(relaxed) < most:
            eligible = unexplained > MIN_UNEXPLAINED * diagonal
            lengths = np.sqrt(np.where(eligible, unexplained, 1.0))
            scores = eligible * abs(unfitted * coef * lengths - gradient / lengths)  # z times the noise
            scores[eligible & free] = np.inf
            column = int(np.argmax(scores))
            if not scores[column] > threshold * noise:
                break
            done = factor[: len(relaxed)]
            row = factor[len(relaxed)] = (hessian_row(column) - done[:, column] @ done) / lengths[column]
            gradient -= row * gradient[column] / lengths[column]
            unexplained -= row**2
            relaxed.append(column)
        if not relaxed or (len(relaxed) == before and steps >= MIN_STEPS):
            break
        information, step = _newton_step(information, np.array(relaxed))
        coef[relaxed] += step
    return Pilot(information, coef, np.array(relaxed, dtype=np.intp))


def _newton_step(information: Information, chosen: Array) -> tuple[Information, Array]:
    """A damped step in those coefficients and the intercept, and the information at its end."""
    problem = information.problem
    eta = information.eta
    system = NewtonSystem(problem, information.index[chosen])
    step, slope = system.step(eta)
    change = system.forward(step)

    def trial(length: float) -> tuple[float, Array]:
        moved = eta + length * change
        return float(problem.loss.value(moved)), moved

    accepted = backtrack(Line(trial, trial(0.0)[0], slope))
    if accepted is None:
        return information, np.zeros(len(chosen))
    return Information(problem, information.index, accepted.state), accepted.length * step[: len(chosen)]
