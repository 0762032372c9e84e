"""A loss of X b with a penalty on b."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from riata._common import checks
from riata._common.arrays import Array, Sparse
from riata._common.snapshot import snapshot
from riata.data.alignment import check_aligned
from riata.data.base import Design
from riata.data.columns import Columns
from riata.data.missing import imputed
from riata.data.read import checked_moments, guard_for, read_design, read_new_rows
from riata.data.scaled import Scaled
from riata.losses.base import Loss
from riata.losses.custom import CustomLoss, frozen_loss
from riata.losses.gaussian import Gaussian
from riata.penalties.base import Penalty
from riata.penalties.bounds import bound_terms, check_left_out
from riata.penalties.custom import constraint_terms, is_formula
from riata.penalties.term import Layout, Term
from riata.problem import Point, Problem, linear_predictor
from riata.problem.custom_loss import with_readable_loss
from riata.problem.declaration import Declaration
from riata.problem.new_rows import new_linear_predictor
from riata.problem.reference_levels import unbounded_shifts, without_reference_dummies
from riata.problem.solutions import Solutions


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
        reference: Any = None,
        missing: str = "error",
        bounds: Any = None,
        constraints: Callable[[Any], Any] | None = None,
    ) -> None:
        if not isinstance(penalty, Penalty):
            raise TypeError(f"penalty must be a riata penalty such as L1(), not {penalty!r}")
        self._X, self.columns = read_design(X, categorical, reference, missing)
        self.loss = frozen_loss(loss) if isinstance(loss, Loss) else Gaussian(loss)
        self.penalty = snapshot(penalty)
        _check_rows_agree(X, self._X, self.loss)
        self.shape = (self.columns.count, *self.loss.outputs)
        self.intercept = checks.flag(intercept, "intercept") and self.loss.has_intercept
        self.standardize = checks.flag(standardize, "standardize")
        self.penalized = np.ones(self.columns.count, dtype=bool)
        if unpenalized is not None:
            self.penalized = ~self.columns.mask(unpenalized, "unpenalized")
        self.bounds = copy.deepcopy(bounds)
        self.constraints = snapshot(constraints)
        if not self.loss.weights.all():
            checked_moments(self._X, self.columns, self.loss.row_weights)  # rows about to be dropped too
        self.guard = guard_for(X, self._X, self.columns)
        self._formulas: dict[Any, Any] = {}  # what the user's functions were read as; folds share it
        self.problem = self.declare()

    @property
    def X(self) -> Design:
        """The caller's X, coded, if it is still as it was."""
        self.guard.check()
        return self._X

    def declare(self) -> Problem:
        """Build the problem on the rows of positive weight, and set the columns' moments and scaling."""
        self._X, self.columns = imputed(self._X, self.columns, self.loss.weights)
        design = self._X
        loss = self.loss
        if not loss.weights.all():
            rows = np.flatnonzero(loss.weights)
            design = design.take(rows)
            loss = loss.take(rows)
        loss.validate()
        mean, deviation = checked_moments(design, self.columns, loss.row_weights)
        self.mean = mean
        self.deviation = deviation
        self.scale = np.ones_like(mean)
        if self.standardize:
            self.scale = np.where((deviation > 0) & ~self.columns.is_dummy, deviation, 1.0)
        if self.intercept or not loss.has_intercept:
            self.centre = mean
            lengths = deviation
            design = Scaled.centred(design, loss.row_weights, mean, deviation, self.scale)
        else:
            self.centre = np.zeros_like(mean)
            lengths = np.hypot(mean, deviation)
            design = Scaled(design, self.centre, 1 / self.scale)
        layout = Layout(self.columns, loss.outputs, self.penalized, self.scale)
        penalties = self.penalty.terms(layout)
        terms = (
            *bound_terms(self.bounds, layout, self._held_references(penalties, layout)),
            *penalties,
            *constraint_terms(self.constraints, layout),
        )
        check_left_out(terms, layout)
        norms = np.where(lengths > 0, lengths / self.scale, 1.0)
        problem = Problem(design, loss, terms, self.intercept, norms, self.columns, guard=self.guard)
        problem, self.shifts = without_reference_dummies(self._read(problem))
        return problem

    def _read(self, problem: Problem) -> Problem:
        """With the user's formulas as the fastest terms and loss that equal them."""
        if not any(map(is_formula, problem.terms)):
            return with_readable_loss(problem)
        from riata.problem.reading.terms import with_read_terms  # which loads cvxpy

        read = with_read_terms(problem, self._formulas)
        loss = with_readable_loss(read).loss
        return read if loss is read.loss else with_read_terms(replace(problem, loss=loss), self._formulas)

    def _held_references(self, penalties: list[Term], layout: Layout) -> list[int]:
        """The reference dummies of the unpenalised factors. Bounds on the others are relative to them."""
        if self.bounds is None or not self.columns.references:
            return []
        if self.loss.has_intercept and not self.intercept:
            return []
        reached = np.zeros(layout.shape, dtype=bool)
        for term in penalties:
            reached |= term.acts_on(reached.size).reshape(layout.shape)
        held = []
        for variable, place in self.columns.references.items():
            dummies = self.columns.of(variable)
            if not reached[dummies].any():
                held.append(int(dummies[place]))
        return held

    def reweighted(self, multiples: Array) -> Self:
        self.guard.check()
        other = copy.copy(self)
        other.loss = self.loss.resampled(multiples)
        other.problem = other.declare()
        return other

    def to_caller(self, solutions: Solutions) -> tuple[Sparse, Array]:
        coefs = sp.csr_array(solutions.coefs, copy=True)
        width = self.problem.width
        coefs.eliminate_zeros()
        column, output = np.divmod(coefs.indices, width)
        coefs.data /= self.scale[column]
        if self.bounds is not None:  # undoing the scale must not round a coefficient past its bound
            sides = zip(self.bounds, (-np.inf, np.inf), strict=True)
            lower, upper = (self.columns.per_column(side, "bounds", far)[column] for side, far in sides)
            coefs.data = np.clip(coefs.data, lower, upper)
        if self.constraints is not None and (box := self._read_bounds()):
            lower, upper = (side[coefs.indices] for side in (box.lower, box.upper))
            coefs.data = np.clip(coefs.data, lower, upper)
        if not self.intercept:
            return coefs, solutions.intercepts
        place = np.repeat(np.arange(len(solutions)), np.diff(coefs.indptr)) * width + output
        shift = np.bincount(place, coefs.data * self.centre[column], len(solutions) * width)
        intercepts = solutions.intercepts - shift.reshape(solutions.intercepts.shape)
        if self.loss.symmetric:
            intercepts -= intercepts.mean(axis=-1, keepdims=True)
        return coefs, intercepts

    def _read_bounds(self) -> Any:
        """The box that `constraints=` was read as, in the caller's units; None if there is none."""
        formula: Any = self._formulas.get(self.constraints)
        return next(iter(formula.sets.box), None) if hasattr(formula, "sets") else None

    def predicting(self, solutions: Solutions) -> tuple[Sparse, Array]:
        """Coefficients and intercepts to predict with. A Cox risk is relative to the average training row."""
        coefs, intercepts = self.to_caller(solutions)
        return coefs, -(coefs @ self.centre) if self.loss.relative else intercepts

    def from_caller(self, coef: Array, intercept: Array, lam: float) -> Point:
        if not self.intercept and self.loss.has_intercept and intercept.any():
            raise ValueError(f"intercept must be 0 in a model without one, but is {intercept}")
        centred = intercept + self.centre @ coef if self.intercept else np.zeros_like(intercept)
        scaled = (coef.T * self.scale).T
        for shift in self.shifts:
            scaled[shift.columns] -= np.multiply.outer(shift.steps, scaled[shift.reference])
        return Point(lam, scaled.ravel(), np.asarray(centred))

    def link(self, solutions: Solutions, X: Any, offset: Any, unseen: str = "error") -> Array:
        design, offset = new_rows(self.columns, self.loss, X, offset, unseen)
        return new_linear_predictor(design, *self.predicting(solutions), offset, self.loss.outputs)

    def link_at_rows(self, solutions: Solutions, rows: Array) -> Array:
        offset = None if self.loss.offset is None else self.loss.offset[rows]
        return linear_predictor(self.X.take(rows), *self.predicting(solutions), offset, self.loss.outputs)

    def cvxpy_problem(self, lam: float | None, bound: float | None) -> Any:
        import cvxpy as cp

        from riata.problem.formulation import in_callers_units

        X = self.X.take(np.flatnonzero(self.loss.weights))
        written = in_callers_units(self.problem.as_written, X, self.scale, lam, bound)
        held = [shift.reference for shift in (*self.shifts, *unbounded_shifts(self.problem))]
        if not held:
            return written
        return cp.Problem(written.objective, [*written.constraints, written.var_dict["coef"][held] == 0])

    def profiles(self, solutions: Solutions) -> tuple[Callable[[int], str], Sparse, str]:
        name, curves, quantity = super().profiles(solutions)
        if self.standardize:  # in the caller's units, the curves could not be compared
            return name, curves @ sp.diags_array(self.scale), f"{quantity} (standardised)"
        return name, curves, quantity

    def notes(self) -> list[str]:
        scale = (
            "standardised columns (unit weighted variance)" if self.standardize else "the columns as given"
        )
        notes = [f"The penalty saw {scale}; coefficients are in the caller's units."]
        if isinstance(loss := self.problem.loss, CustomLoss):
            notes.append(f"The route of the custom loss: {loss.route}.")
        return [*notes, *(self.problem.reading.routes if self.problem.reading else ())]


def new_rows(
    columns: Columns, loss: Loss, X: Any, offset: Any, unseen: str = "error"
) -> tuple[Design, Array | None]:
    """Rows to predict and their offset, checked."""
    check_aligned({"X": checks.row_index(X), "offset": checks.row_index(offset)})
    design = read_new_rows(X, columns, unseen)
    if offset is None and loss.offset is not None:
        raise ValueError("offset is needed: the model was fitted with one")
    return design, None if offset is None else loss.read_offset(offset, design.shape[0])


def _check_rows_agree(X: Any, design: Design, loss: Loss) -> None:
    if design.shape[0] != len(loss):
        raise ValueError(f"X has {design.shape[0]} rows, but y has {len(loss)}")
    check_aligned({"X": checks.row_index(X)} | loss.row_indexes)
