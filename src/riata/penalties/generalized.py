"""The l1 norm of any linear map of the coefficients."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common import checks
from riata._common.arrays import Array, Expression, Sparse
from riata.penalties.base import Penalty, explains_fields
from riata.penalties.term import Layout, Term


@explains_fields
@dataclass(frozen=True, eq=False)
class Generalized(Penalty):
    """The generalised lasso: the l1 norm of any linear map of the coefficients.

        lam sum_e |(D b)_e|

    b holds the coefficients, and lam is given to `fit`. With several outputs, D applies to each. It is solved
    through cvxpy.

    Args:
        D: A dense or sparse matrix with a column per coefficient. Those of unpenalised columns count as zero.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> D = np.diff(np.eye(5), 2, axis=0)  # second differences
        >>> fit = ri.Model(X, y, ri.Generalized(D)).fit(10.0)
        >>> bool(np.allclose(D @ fit.coef, 0, atol=1e-6))
        True

    References:
        Tibshirani and Taylor (2011), The solution path of the generalized lasso.
    """

    D: Any
    formula = "sum |(D b)_e|"
    latex = r"\lVert D\beta\rVert_1"

    def __post_init__(self) -> None:
        """Each fold reads it again, so it is copied."""
        object.__setattr__(self, "D", deepcopy(self.D))

    def terms(self, layout: Layout) -> list[Term]:
        given = self.D if sp.issparse(self.D) else checks.finite(checks.floats(self.D, "D"), "D")
        if given.ndim != 2 or given.shape[1] != layout.columns.count or not given.shape[0]:
            raise ValueError(
                f"D must be a matrix with at least one row and {layout.columns.count} columns, one per "
                f"coefficient, but has shape {given.shape}"
            )
        operator = sp.csr_array(given, dtype=float) @ sp.diags_array(layout.penalized.astype(float))
        checks.finite(operator.data, "the stored entries of D")
        operator = sp.kron(operator, sp.eye_array(layout.width), format="csr")
        operator.eliminate_zeros()
        return [GeneralizedL1(operator)]


@dataclass(frozen=True, eq=False)
class GeneralizedL1(Term):
    """|A b|_1, with A the CSR `operator`."""

    operator: Sparse

    def size(self, coef: Array) -> float:
        return float(np.abs(self.operator @ coef).sum())

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        return cp.norm1(self.operator @ coef), []

    def acts_on(self, size: int) -> Array:
        return np.bincount(self.operator.indices, minlength=size) > 0

    def ties(self) -> Array:
        """The pairs in the rows that are a multiple of a difference."""
        operator = self.operator
        pairs = operator.indptr[:-1][np.diff(operator.indptr) == 2, None] + np.arange(2)
        return operator.indices[pairs[operator.data[pairs].sum(axis=1) == 0]]
