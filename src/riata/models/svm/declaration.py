"""A hinge or quantile loss of b0 + K c, with the penalty c'Kc / 2."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse, frozen
from riata.data.base import Design
from riata.data.columns import Columns
from riata.data.kernels import (
    CentredPolynomial,
    Kernel,
    Polynomial,
    Radial,
    evaluate,
    expansion,
    kernel_rows,
    semidefinite,
    symmetric_matrix,
)
from riata.data.mutation_guard import checked_once
from riata.data.symmetric import Symmetric
from riata.losses.base import Loss
from riata.penalties.elastic_net import Ridge
from riata.penalties.kernel import KernelNorm, KernelRidge
from riata.problem import Point, Problem
from riata.problem.declaration import Declaration
from riata.problem.kernel_machine import in_features
from riata.problem.new_rows import new_linear_predictor
from riata.problem.predictor import Predictor
from riata.problem.regression import Regression, new_rows
from riata.problem.solutions import Solutions

MAX_ROWS = 20_000  # a kernel matrix of 3.2 GB
MAX_OFFSET = 10.0  # in standard deviations; a polynomial kernel of columns further from 0 is centred


class KernelExpansion(Declaration):
    """eta = b0 + sum_i c_i K(x, x_i): what a model and its predictor share."""

    variables: Columns  # the caller's
    kernel: Kernel | None  # None if X is the kernel matrix
    centre: Array | None  # the kernel sees (x - centre) / scale
    scale: Array

    @abstractmethod
    def points(self, rows: Array) -> Array | Sparse:
        """Those training rows, as the kernel sees them."""

    def link(self, solutions: Solutions, X: Any, offset: Any, unseen: str = "error") -> Array:
        design, offset = new_rows(self.variables, self.loss, X, offset, unseen)
        coefs = sp.csr_array(self.to_caller(solutions)[0])
        if self.kernel is None:
            return new_linear_predictor(design, coefs, solutions.intercepts, offset, ())
        used = np.unique(coefs.indices[coefs.data != 0])
        fitted = expansion(self.kernel, self._features(design), self.points(used), coefs[:, used].toarray())
        return fitted + solutions.intercepts[:, None] + (0.0 if offset is None else offset)

    def _features(self, design: Design) -> Array | Sparse:
        return kernel_rows(design.matrix(), self.centre, self.scale)


class KernelMachine(KernelExpansion):
    """The caller's coefficients are c, one for each row; those of the problem leave out rows of weight 0.

    Args:
        make_kernel: The kernel, given the total variance of the columns. None if X is the kernel matrix.
    """

    coefficient_per_row = True
    weighted_rows: Array  # those of positive weight, which are the problem's
    gram: Array  # the kernel matrix on `gram_rows`, which a fold shares with its model where it can
    gram_rows: Array

    @checked_once()
    def __init__(
        self,
        X: Any,
        loss: Loss,
        make_kernel: Callable[[float], Kernel] | None,
        *,
        intercept: bool = True,
        standardize: bool = False,
        categorical: Any = None,
        reference: Any = None,
        missing: str = "error",
    ) -> None:
        n = len(loss)
        if n > MAX_ROWS:
            raise ValueError(
                f"X has {n:,} rows, too many for a kernel: its matrix would take {8e-9 * n * n:,.1f} GB of "
                f"memory, and the limit is {MAX_ROWS:,} rows. Use a linear model on kernel features"
            )
        if make_kernel is None and missing == "impute":
            raise ValueError("missing='impute' cannot fill a precomputed kernel matrix")
        coding = {"categorical": categorical, "reference": reference, "missing": missing}
        self.inputs = Regression(X, loss, Ridge(), intercept=intercept, standardize=standardize, **coding)
        self.loss = loss
        self.penalty = KernelRidge()
        self.make_kernel = make_kernel
        self.columns = Columns(n, _row_names(np.arange(n)), backend=self.inputs.columns.backend)
        self.shape = (n,)
        self.gram_rows = np.arange(n)
        self.variables = self.inputs.columns
        self.kernel = None
        self.intercept_shifts = np.zeros(n)  # the problem's intercept is the caller's plus intercept_shifts'c
        if make_kernel is None:
            if self.inputs.X.shape != (n, n) or standardize:
                raise ValueError(
                    "with kernel='precomputed', X must be the square kernel matrix and is not standardised, "
                    f"but it has shape {self.inputs.X.shape} and standardize is {standardize}"
                )
            self.gram = frozen(semidefinite(self.inputs.X.columns(np.arange(n))))
        self.problem = self._declare()

    def _declare(self) -> Problem:
        self.weighted_rows = np.flatnonzero(self.loss.weights)
        if self.make_kernel:
            self._fit_kernel(self.make_kernel)
        gram = (
            self.gram
            if np.array_equal(self.weighted_rows, self.gram_rows)
            else self._block(self.weighted_rows, self.weighted_rows)
        )
        design = Symmetric(np.ascontiguousarray(gram))
        loss = self.inputs.problem.loss
        deviation = design.moments(loss.row_weights)[1]
        norms = np.where(deviation > 0, deviation, gram.diagonal().max() or 1.0)
        columns = Columns(len(gram), _row_names(self.weighted_rows))
        return Problem(design, loss, (KernelNorm(design.values),), self.inputs.intercept, norms, columns)

    def _fit_kernel(self, make_kernel: Callable[[float], Kernel]) -> None:
        """Set the kernel, and `gram` on `gram_rows`, unless a fold leaves them as they were."""
        inputs = self.inputs
        mean = inputs.mean
        deviation = inputs.deviation
        variance = float(np.sum((deviation / inputs.scale) ** 2))
        kernel = make_kernel(variance)
        if isinstance(kernel, Polynomial) and inputs.intercept:
            # Where the constant part of gamma x'z + c dwarfs the part that varies, digits would be lost.
            origin = np.zeros_like(mean)
            if not inputs.standardize:
                origin = np.where(abs(mean) > MAX_OFFSET * deviation, mean, 0.0)
            if MAX_OFFSET**2 * kernel.gamma * variance < kernel.gamma * (origin @ origin) + kernel.c:
                kernel = CentredPolynomial(kernel, tuple(origin.tolist()), variance)
        if kernel == self.kernel and not (inputs.standardize or inputs.columns.indicators):
            return
        self.kernel = kernel
        self.scale = inputs.scale
        # Distances do not change with the origin, so only other kernels need standardised columns centred.
        self.centre = mean if inputs.standardize and not isinstance(kernel, Radial) else None
        self.features = self._features(inputs.X)
        self.gram_rows = self.weighted_rows
        rows = self.features[self.weighted_rows]
        self.intercept_shifts = (
            kernel.level(self.features) if isinstance(kernel, CentredPolynomial) else np.zeros(self.shape)
        )
        if isinstance(kernel, Polynomial | CentredPolynomial | Radial):
            self.gram = frozen(symmetric_matrix(kernel, rows))
        else:
            self.gram = frozen(semidefinite(evaluate(kernel, rows, rows)))

    def points(self, rows: Array) -> Array | Sparse:
        return self.features[rows]

    def _block(self, rows: Array, columns: Array) -> Array:
        if self.kernel and not np.isin(np.union1d(rows, columns), self.gram_rows).all():
            return evaluate(self.kernel, self.features[rows], self.features[columns])
        return self.gram[
            np.ix_(np.searchsorted(self.gram_rows, rows), np.searchsorted(self.gram_rows, columns))
        ]

    @checked_once()
    def reweighted(self, multiples: Array) -> Self:
        other = copy.copy(self)
        other.inputs = self.inputs.reweighted(multiples)
        other.loss = other.inputs.loss
        other.variables = other.inputs.columns
        other.problem = other._declare()
        return other

    def to_caller(self, solutions: Solutions) -> tuple[Sparse, Array]:
        coefs = sp.csr_array(solutions.coefs)
        coefs = sp.csr_array(
            (coefs.data, self.weighted_rows[coefs.indices], coefs.indptr), (len(solutions), *self.shape)
        )
        return coefs, solutions.intercepts - coefs @ self.intercept_shifts

    def from_caller(self, coef: Array, intercept: Array, lam: float) -> Point:
        if np.delete(coef, self.weighted_rows).any():
            raise ValueError("coef must be 0 on the rows of weight 0, which are not in the model")
        checked = self.inputs.from_caller(np.zeros(self.inputs.shape), intercept, lam).intercept
        return Point(lam, coef[self.weighted_rows], np.asarray(checked + self.intercept_shifts @ coef))

    def link_at_rows(self, solutions: Solutions, rows: Array) -> Array:
        fitted = solutions.coefs @ self._block(self.weighted_rows, rows) + solutions.intercepts[:, None]
        return fitted if self.loss.offset is None else fitted + self.loss.offset[rows]

    def cvxpy_problem(self, lam: float | None, bound: float | None) -> Any:
        """With K = L L' and v = L'c, eta is b0 + L v and the penalty is ||v||^2 / 2."""
        import cvxpy as cp

        from riata.problem.formulation import assemble

        problem = in_features(self.problem)
        (term,) = self.problem.terms
        assert isinstance(term, KernelNorm)
        coef = cp.Variable(self.shape, name="coef")
        v = cp.Variable(problem.size, name="features")
        eta = term.features @ v + (
            cp.Variable(name="intercept") + self.intercept_shifts @ coef if problem.intercept else 0.0
        )
        dropped = np.flatnonzero(self.loss.weights == 0)
        constraints = [v == term.features.T @ coef[self.weighted_rows]]
        if len(dropped):
            constraints.append(coef[dropped] == 0)
        return assemble(problem, eta, v, lam, bound, tuple(constraints))

    def underfits(self, point: Point) -> bool:
        """Its grid has no units, and a kernel can always fit more of the residual."""
        return False

    def predictor(self, objective: str, solutions: Solutions, saved: Any) -> tuple[Any, Any]:
        predictor = KernelPredictor(self, objective, saved.coefs)
        return predictor, replace(saved, intercepts=solutions.intercepts)  # that of the centred kernel

    def notes(self) -> list[str]:
        kernel = self.kernel
        name = "precomputed" if kernel is None else getattr(kernel, "__name__", None) or str(kernel)
        scale = ", on standardised columns" if self.inputs.standardize else ""
        return [f"eta = b0 + K c, with a coefficient for each row. The kernel is {name}{scale}."]


class KernelPredictor(KernelExpansion, Predictor):
    """The kernel and its own points: those rows that have a coefficient in any of `coefs`."""

    def __init__(self, machine: KernelMachine, objective: str, coefs: Any) -> None:
        super().__init__(machine, objective)
        self.variables = machine.variables
        self.kernel = machine.kernel
        self.rows = np.unique(coefs.indices)
        self.intercept_shifts = np.zeros(self.shape)
        self.intercept_shifts[self.rows] = machine.intercept_shifts[self.rows]
        if self.kernel is not None:
            self.centre = machine.centre
            self.scale = machine.scale
            self.features = machine.points(self.rows)

    def points(self, rows: Array) -> Array | Sparse:
        return self.features[np.searchsorted(self.rows, rows)]

    def to_caller(self, solutions: Solutions) -> tuple[Array | Sparse, Array]:
        return solutions.coefs, solutions.intercepts - solutions.coefs @ self.intercept_shifts


def _row_names(rows: Array) -> list[str]:
    return [f"row {i}" for i in rows.tolist()]
