"""The least lam at which a signal that moves in steps is its null model."""

import numpy as np

from riata._common.arrays import EPS
from riata._numerics.differences.chain import fuse_chain
from riata.penalties.blocks import Level
from riata.penalties.gauge import chain_lam, least_lam
from riata.problem.signals.steps import StepProblem


def step_lam_max(problem: StepProblem) -> float | None:
    term, y, w = problem.term, problem.loss.y, problem.loss.weights
    if term.is_constraint:
        return None
    if term.rise != term.fall:
        null = fuse_chain(y, w, term.costs, *((np.inf, 0.0) if term.rise else (0.0, np.inf)))
    elif len(problem.terms) > 1:
        null = np.full(term.n, problem.loss.centre * problem.intercept)
    else:
        labels = term.pieces(np.zeros(term.n))
        mass = np.bincount(labels, w)[labels]
        null = np.bincount(labels, w * (y - problem.loss.centre))[labels] / np.where(mass > 0, mass, 1.0)
        y = y - problem.loss.centre
    pull = w * (y - null)
    if np.abs(y - null).max(where=w > 0, initial=0.0) <= 4 * EPS * np.abs(problem.loss.extremes).max():
        return 0.0
    if term.rise != term.fall:
        return chain_lam(term, 1.0, pull)
    zeros = np.zeros(term.n)
    return least_lam(term, term.strength, Level(zeros, zeros + problem.sparsity), pull, w)
