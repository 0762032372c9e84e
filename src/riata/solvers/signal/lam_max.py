"""The least lam at which a signal that moves in steps is its null model."""

import numpy as np

from riata._common.arrays import EPS
from riata._numerics.differences.chain import fuse_chain
from riata.penalties.blocks import Level
from riata.penalties.gauge import chain_lam, least_lam
from riata.problem.signals.steps import StepProblem


def step_lam_max(problem: StepProblem) -> float | None:
    term = problem.term
    y, w = problem.loss.y, problem.loss.weights
    if term.is_constraint:
        return None
    one_sided = term.rise != term.fall
    if one_sided:  # the isotonic fit
        rise, fall = (np.inf, 0.0) if term.rise else (0.0, np.inf)
        null = fuse_chain(y, w, term.costs, rise, fall)
    elif len(problem.terms) > 1:  # the l1 term leaves just the intercept
        null = np.full(term.n, problem.loss.centre * problem.intercept)
    else:  # the mean of each connected set
        y = y - problem.loss.centre
        labels = term.pieces(np.zeros(term.n))
        weights = np.bincount(labels, w)[labels]
        null = np.bincount(labels, w * y)[labels] / np.where(weights > 0, weights, 1.0)
    if np.abs(y - null).max(where=w > 0, initial=0.0) <= 4 * EPS * np.abs(problem.loss.extremes).max():
        return 0.0
    negative_gradient = w * (y - null)
    if one_sided:
        return chain_lam(term, 1.0, negative_gradient)
    zeros = np.zeros(term.n)
    return least_lam(term, term.strength, Level(zeros, zeros + problem.sparsity), negative_gradient, w)
