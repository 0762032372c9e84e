"""Problems with a loss that was read from its formula, and the equivalent problems that solve them."""

from dataclasses import replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from riata._common.arrays import Array
from riata.data.repeated import Repeated
from riata.losses.custom import CustomLoss
from riata.losses.gaussian import Gaussian
from riata.penalties.term import Strength
from riata.problem import Problem

if TYPE_CHECKING:
    from riata.losses.formula.reading import RootMeanSquare

_WITH_ONE_KINK: WeakKeyDictionary[Problem, Problem] = WeakKeyDictionary()


def with_readable_loss(problem: Problem) -> Problem:
    """The problem, with its loss left to the cone solver if a smooth solver would have nowhere to start."""
    loss = problem.loss
    if not (isinstance(loss, CustomLoss) and loss.smooth):
        return problem
    start = loss.baseline(problem.intercept)
    if not (np.isfinite(loss.value(start)) and np.isfinite(loss.gradient(start)).all()):
        reason = "it is not finite where every coefficient is 0"
    elif not loss.has_least and (problem.intercept or len(problem.free) or not problem.coupled):
        reason = "it falls without limit, so the model may have no solution"
    else:
        return problem
    return replace(problem, loss=loss.replaced(why_unread=reason))


def with_one_kink_a_row(problem: Problem) -> Problem | None:
    """For a piecewise-linear formula: the problem in which each row comes once for each of its kinks."""
    loss = problem.loss
    if not (isinstance(loss, CustomLoss) and (hinges := loss.reading.hinges)) or loss.outputs:
        return None
    from riata.losses.formula.kinks import OneKinkARow

    if problem not in _WITH_ONE_KINK:
        same_rows = np.array_equal(hinges.rows, np.arange(len(loss)))
        design = problem.design if same_rows else Repeated(problem.design, hinges.rows)
        one_kink = OneKinkARow(hinges, loss.row_weights, loss.offset)
        _WITH_ONE_KINK[problem] = replace(problem, design=design, loss=one_kink)
    return _WITH_ONE_KINK[problem]


def root_mean_square(problem: Problem) -> "RootMeanSquare | None":
    """The loss of a convex problem, if it is the 2-norm of the residuals."""
    loss = problem.loss
    return loss.reading.root if isinstance(loss, CustomLoss) and problem.convex else None


def least_squares(problem: Problem, response: Array, multiple: float = 1.0) -> Problem:
    """The problem with a squared loss for its 2-norm, and `multiple` times the penalties that lam omits."""
    root = root_mean_square(problem)
    assert root is not None
    loss = Gaussian(response, weights=root.weights, offset=problem.loss.offset)
    terms = tuple(
        replace(term, strength=Strength(multiple * term.strength.fixed, term.strength.rate))
        if term.strength.fixed and not term.is_constraint
        else term
        for term in problem.terms
    )
    return replace(problem, loss=loss, terms=terms)
