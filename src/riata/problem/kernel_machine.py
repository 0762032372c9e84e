"""Recognising the problem of a kernel machine, and rewriting it in features."""

import numpy as np

from riata.data.columns import Columns
from riata.data.dense import Dense
from riata.penalties.elastic_net import SquaredL2
from riata.penalties.kernel import KernelNorm
from riata.problem import Problem


def kernel_norm(problem: Problem) -> KernelNorm | None:
    """The one term of a kernel machine; None for any other problem."""
    terms = problem.terms
    return terms[0] if len(terms) == 1 and isinstance(terms[0], KernelNorm) else None


def in_features(problem: Problem) -> Problem:
    """A kernel machine as ridge on the columns of L, where K = L L'. Its coefficients are L'c."""
    term = kernel_norm(problem)
    assert term is not None
    features = term.features
    rank = term.features.shape[1]
    norms = np.sqrt(problem.loss.row_weights @ features**2)
    ridge = SquaredL2(np.ones(rank), strength=term.strength)
    return Problem(
        Dense(features),
        problem.loss,
        (ridge,),
        problem.intercept,
        np.where(norms > 0, norms, 1.0),
        Columns(rank),
    )
