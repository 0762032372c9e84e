"""A loss of X b with a penalty on b."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from riata import checks
from riata.arrays import Array, Sparse
from riata.declarations.base import Declaration
from riata.design.alignment import check_aligned
from riata.design.base import Design
from riata.design.read import checked_moments, read_design, read_new_rows
from riata.design.scaled import Scaled
from riata.design.watch import Watch
from riata.losses.base import Loss
from riata.losses.gaussian import Gaussian
from riata.penalties.base import Penalty
from riata.penalties.bounds import bound_terms
from riata.penalties.custom import constraint_terms
from riata.penalties.term import Layout
from riata.problem import Point, Problem, linear_predictor
from riata.solver import Solutions


class Regression(Declaration):
    """The problem's coefficients are the caller's times `scale`, on columns less `centre`."""

    def __init__(
        self,
        X: Any,
        loss: Any,
        penalty: Penalty,
        *,
        intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
        categorical: Any = None,
        bounds: Any = None,
        constraints: Callable[[Any], Any] | None = None,
    ) -> None:
        if not isinstance(penalty, Penalty):
            raise TypeError(f"penalty must be a riata penalty such as L1(), not {penalty!r}")
        self.X, self.columns = read_design(X, categorical)
        self.loss, self.penalty = loss if isinstance(loss, Loss) else Gaussian(loss), copy.deepcopy(penalty)
        _check_rows_agree(X, self.X, self.loss)
        self.shape = (self.columns.count, *self.loss.outputs)
        self.intercept = checks.flag(intercept, "intercept") and self.loss.has_intercept
        self.standardize = checks.flag(standardize, "standardize")
        self.penalized = np.ones(self.columns.count, dtype=bool)
        if unpenalized is not None:
            self.penalized = ~self.columns.mask(unpenalized, "unpenalized")
        self.bounds, self.constraints = copy.deepcopy(bounds), constraints
        if not self.loss.weights.all():
            checked_moments(self.X, self.columns, self.loss.row_weights)  # rows about to be dropped too
        self.watch = Watch(self.X)
        self.problem = self.declare()

    def declare(self) -> Problem:
        """Build the problem on the rows of positive weight, and set `centre` and `scale`."""
        design, loss = self.X, self.loss
        if not loss.weights.all():
            rows = np.flatnonzero(loss.weights)
            design, loss = design.take(rows), loss.take(rows)
        loss.validate()
        mean, deviation = checked_moments(design, self.columns, loss.row_weights)
        self.scale = np.ones_like(mean)
        if self.standardize:
            self.scale = np.where((deviation > 0) & ~self.columns.is_dummy, deviation, 1.0)
        if self.intercept or not loss.has_intercept:
            self.centre, lengths = mean, deviation
            design = Scaled.centred(design, loss.row_weights, mean, deviation, self.scale)
        else:
            self.centre, lengths = np.zeros_like(mean), np.hypot(mean, deviation)
            design = Scaled(design, self.centre, 1 / self.scale)
        layout = Layout(self.columns, loss.outputs, self.penalized, self.scale)
        terms = (
            *bound_terms(self.bounds, layout),
            *self.penalty.terms(layout),
            *constraint_terms(self.constraints, layout),
        )
        norms = np.where(lengths > 0, lengths / self.scale, 1.0)
        return Problem(design, loss, terms, self.intercept, norms, self.columns, watch=self.watch)

    def reweighted(self, multiples: Array) -> Self:
        self.watch.check()
        other = copy.copy(self)
        other.loss = self.loss.replaced(weights=self.loss.weights * multiples)
        other.problem = other.declare()
        return other

    def to_caller(self, solutions: Solutions) -> tuple[Sparse, Array]:
        coefs, width = sp.csr_array(solutions.coefs, copy=True), self.problem.width
        coefs.eliminate_zeros()
        column, output = np.divmod(coefs.indices, width)
        coefs.data /= self.scale[column]
        if self.bounds is not None:  # undoing the scale must not round a coefficient past its bound
            sides = zip(self.bounds, (-np.inf, np.inf), strict=True)
            lower, upper = (self.columns.per_column(side, "bounds", far)[column] for side, far in sides)
            coefs.data = np.clip(coefs.data, lower, upper)
        if not self.intercept:
            return coefs, solutions.intercepts
        place = np.repeat(np.arange(len(solutions)), np.diff(coefs.indptr)) * width + output
        shift = np.bincount(place, coefs.data * self.centre[column], len(solutions) * width)
        intercepts = solutions.intercepts - shift.reshape(solutions.intercepts.shape)
        if self.loss.symmetric:
            intercepts -= intercepts.mean(axis=-1, keepdims=True)
        return coefs, intercepts

    def from_caller(self, coef: Array, intercept: Array, lam: float) -> Point:
        if not self.intercept and self.loss.has_intercept and intercept.any():
            raise ValueError(f"intercept must be 0 in a model without one, but is {intercept}")
        centred = intercept + self.centre @ coef if self.intercept else np.zeros_like(intercept)
        return Point(lam, (coef.T * self.scale).T.ravel(), np.asarray(centred))

    def new_rows(self, X: Any, offset: Any) -> tuple[Design, Array | None]:
        """Rows to predict and their offset, checked."""
        check_aligned({"X": checks.row_index(X), "offset": checks.row_index(offset)})
        design = read_new_rows(X, self.columns)
        if offset is None and self.loss.offset is not None:
            raise ValueError("offset is needed: the model was fitted with one")
        return design, None if offset is None else self.loss.read_offset(offset, design.shape[0])

    def link(self, solutions: Solutions, X: Any, offset: Any) -> Array:
        design, offset = self.new_rows(X, offset)
        return linear_predictor(design, *self.to_caller(solutions), offset, self.loss.outputs)

    def link_at_rows(self, solutions: Solutions, rows: Array) -> Array:
        self.watch.check()
        offset = None if self.loss.offset is None else self.loss.offset[rows]
        return linear_predictor(self.X.take(rows), *self.to_caller(solutions), offset, self.loss.outputs)

    def cvxpy_problem(self, lam: float | None, bound: float | None) -> Any:
        from riata.reference.formulation import in_callers_units

        self.watch.check()
        X = self.X.take(np.flatnonzero(self.loss.weights))
        return in_callers_units(self.problem, X, self.scale, lam, bound)

    def profiles(self, solutions: Solutions) -> tuple[Callable[[int], str], Sparse, str]:
        name, curves, quantity = super().profiles(solutions)
        if self.standardize:  # in the caller's units, the curves could not be compared
            return name, curves @ sp.diags_array(self.scale), f"{quantity} (standardised)"
        return name, curves, quantity

    def notes(self) -> list[str]:
        scale = (
            "standardised columns (unit weighted variance)" if self.standardize else "the columns as given"
        )
        return [f"The penalty saw {scale}; coefficients are in the caller's units."]


def _check_rows_agree(X: Any, design: Design, loss: Loss) -> None:
    if design.shape[0] != len(loss):
        raise ValueError(f"X has {design.shape[0]} rows, but y has {len(loss)}")
    check_aligned({"X": checks.row_index(X)} | loss.row_indexes)
