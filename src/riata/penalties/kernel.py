"""The ridge penalty of a function in a kernel's space."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riata.arrays import Array, Expression
from riata.design.columns import Columns
from riata.design.dense import Dense
from riata.design.kernels import pivoted_cholesky
from riata.penalties.base import Penalty
from riata.penalties.elastic_net import HalfSquares
from riata.penalties.term import Term
from riata.problem import Problem


class KernelRidge(Penalty):
    """c'Kc / 2: how a kernel machine shows its penalty."""

    formula = "c'Kc / 2"
    latex = r"\tfrac12 c^\top K c"


@dataclass(frozen=True, eq=False)
class KernelNorm(Term):
    """c'Kc / 2, in a problem whose design is K itself."""

    gram: Array

    def size(self, coef: Array) -> float:
        return max(float(coef @ (self.gram @ coef)), 0.0) / 2

    @cached_property
    def features(self) -> Array:
        """L with K = L L', and as many columns as K has rank."""
        return pivoted_cholesky(self.gram, 1e-15)[0]

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        return cp.sum_squares(self.features.T @ coef) / 2, []


def kernel_norm(problem: Problem) -> KernelNorm | None:
    """The one term of a kernel machine; None for any other problem."""
    terms = problem.terms
    return terms[0] if len(terms) == 1 and isinstance(terms[0], KernelNorm) else None


def in_features(problem: Problem) -> Problem:
    """A kernel machine as ridge on the columns of L, where K = L L'. Its coefficients are L'c."""
    term = kernel_norm(problem)
    assert term is not None
    features, rank = term.features, term.features.shape[1]
    norms = np.sqrt(problem.loss.row_weights @ features**2)
    ridge = HalfSquares(np.ones(rank), strength=term.strength)
    return Problem(
        Dense(features),
        problem.loss,
        (ridge,),
        problem.intercept,
        np.where(norms > 0, norms, 1.0),
        Columns(rank),
    )
