"""The ridge penalty of a function in a kernel's space."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from riata._common.arrays import Array, Expression
from riata.data.kernels import pivoted_cholesky
from riata.penalties.base import Penalty
from riata.penalties.term import Term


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
