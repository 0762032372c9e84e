"""The riata model that a loss, the rest of an objective and some constraints make."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

import riata as ri
from riata._common.arrays import Array, Expression
from riata.interop.recognition.objective import SplitObjective, affine_parts, total
from riata.problem.reading.pieces import Affine, Summand, substitute
from riata.problem.signals.base import SignalProblem


@dataclass(frozen=True)
class Match:
    """The problem's objective is `scale` times the model's at `lam`, plus a constant."""

    model: ri.Model
    lam: float
    scale: float
    steps: Array  # for each entry of z, a change that moves the linear predictor by about 1
    places: Array  # in z, of the model's coefficients
    intercept: Array | None = None  # the places in z of the intercept, ...
    unit: float = 1.0  # ... once multiplied by this

    def split(self, z: Array) -> tuple[Array, Array]:
        """The model's coefficients and intercept."""
        if self.intercept is None:
            return z[self.places], np.zeros(self.places.shape[1:])
        return z[self.places], np.asarray(z[self.intercept] * self.unit)

    def join(self, coef: Array, intercept: Array | float) -> Array:
        z = np.zeros(len(self.steps))
        z[self.places] = np.reshape(coef, self.places.shape)
        if self.intercept is not None:
            z[self.intercept] = intercept / self.unit
        return z

    def box(self) -> Array:
        """The lower and the upper bound of z. Outside them the model's penalty need not be the problem's."""
        sides = np.outer([-np.inf, np.inf], np.ones(len(self.steps)))
        if not isinstance(problem := self.model.declaration.problem, SignalProblem):
            sides[:, self.places.ravel()] = problem.blocks.lower, problem.blocks.upper
        return sides


@dataclass(frozen=True)
class InTermsOfCoef:
    """An expression, or a list of constraints, as a function of the model's coefficients."""

    written: Any
    variables: list[Any]
    places: Array

    def __call__(self, coef: Expression) -> Any:
        ends = np.cumsum([variable.size for variable in self.variables])
        sources = np.full(ends[-1], coef.size)  # the intercept, on which nothing here depends, reads a 0
        sources[self.places.ravel()] = np.arange(coef.size)
        parts = zip(self.variables, np.split(sources, ends[:-1]), strict=True)
        replacements = {variable.id: _gathered(coef, own, variable.shape) for variable, own in parts}
        if isinstance(self.written, list):
            return [substitute(each, replacements) for each in self.written]
        return substitute(self.written, replacements)


def _gathered(coef: Expression, sources: Array, shape: tuple[int, ...]) -> Expression:
    if shape == coef.shape and np.array_equal(sources, np.arange(coef.size)):
        return coef
    flat = cp.vec(coef, order="C")
    flat = cp.hstack([flat, np.zeros(1)]) if sources.max() == coef.size else flat
    return cp.reshape(flat[sources], shape, order="C")


def regression(
    objective: SplitObjective, constraints: list[Any], affine: Affine, lower: Array, upper: Array
) -> Match:
    """`lower` and `upper` bound z."""
    X = objective.X
    places = objective.places
    least, most = (sp.coo_array(each).toarray() for each in (X.min(axis=0), X.max(axis=0)))
    largest = np.maximum(most, -least)
    steps = np.ones(affine.size)
    steps[places.T] = 1 / np.where(largest > 0, largest, 1.0) / np.sqrt(affine.size)
    bounded = np.isfinite(lower) | np.isfinite(upper)
    touched = _touches(objective.rest, constraints, affine)
    constant = np.flatnonzero((least == most) & (most != 0) & (len(most) > 1))
    column = next((j for j in constant if not (bounded[places[j]].any() or touched(places[j]))), None)
    intercept = None
    if column is not None:
        kept = np.delete(np.arange(len(most)), column)
        X = X[:, kept] if sp.issparse(X) else np.delete(X, column, axis=1)
        intercept = places[column]
        places = places[kept]

    options: dict[str, Any] = {"intercept": intercept is not None}
    if bounded.any() and places.ndim == 1:
        options["bounds"] = (lower[places], upper[places])
    elif bounded.any():
        z = cp.hstack([cp.vec(variable, order="C") for variable in affine.variables])
        below, above = (np.flatnonzero(np.isfinite(side)) for side in (lower, upper))
        constraints = constraints + [z[below] >= lower[below]] * bool(len(below))
        constraints = constraints + [z[above] <= upper[above]] * bool(len(above))
    if constraints:
        options["constraints"] = InTermsOfCoef(constraints, affine.variables, places)
    top = _largest_weight(objective.rest)
    penalty: ri.Penalty = ri.L1()
    if top:
        rest = total([Summand(each.atom, each.weights / top) for each in objective.rest])
        penalty = ri.CustomPenalty(InTermsOfCoef(rest, affine.variables, places))
    model = ri.Model(X, objective.loss, penalty, **options)
    unit = 1.0 if column is None else most[column]
    return Match(model, top / objective.scale, objective.scale, steps, places, intercept, unit)


def _largest_weight(summands: list[Summand]) -> float:
    """What stands for lam: the largest weight of an atom, or else that of a ridge penalty ||b||^2 / 2."""
    weights = {True: 0.0, False: 0.0}
    for atom, own in summands:
        weights[atom.is_quadratic()] = max(weights[atom.is_quadratic()], float(abs(own).max()))
    return weights[False] or 2 * weights[True]


def _touches(rest: list[Summand], constraints: list[Any], affine: Affine) -> Callable[[Array], bool]:
    """A test of whether the rest or the constraints depend on any of some places in z."""
    written = [each.atom for each in rest] + [arg for each in constraints for arg in each.args]
    owners = np.repeat([each.id for each in affine.variables], [each.size for each in affine.variables])

    def touched(places: Array) -> bool:
        ids = set(np.ravel(owners[places]))
        chosen = np.isin(np.arange(affine.size), places) * 1.0
        sharing = (expr for expr in written if any(each.id in ids for each in expr.variables()))
        return any(
            (abs(affine(part).matrix) @ chosen).any() for expr in sharing for part in affine_parts(expr)
        )

    return touched
