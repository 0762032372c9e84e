"""A smooth loss with one observation of each variable, and differences that are penalised or constrained."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import comb

import riata as ri
from riata._common.arrays import Array
from riata.interop.recognition.likelihood import diagonal_of
from riata.interop.recognition.match import Match
from riata.interop.recognition.objective import SplitObjective, are_signal_rows, total
from riata.losses.base import Loss
from riata.losses.gaussian import Gaussian
from riata.problem.reading.builtin import ROUNDING
from riata.problem.reading.pieces import Affine, AffineRows, Pieces

MAX_DEGREE = 3  # of a trend filter


def signal(objective: SplitObjective, constraints: list[Any], affine: Affine) -> Match | None:
    """The fused signal, trend filter or isotonic regression, if the problem is one."""
    loss = objective.loss
    if loss.outputs:
        return None
    if not isinstance(loss, Gaussian):
        return None if constraints else _under_smooth_loss(objective, affine)
    observed = AffineRows(objective.X, -loss.y, loss.row_weights * objective.scale, np.arange(len(loss)))
    if not are_signal_rows(observed):
        return None
    pieces = Pieces(total(objective.rest), affine.variables)
    if pieces.others or set(pieces.rows) != (set() if constraints else {"abs"}):
        return None
    columns, values = (entries[:, 0] for entries in observed.entries(1))
    y = np.empty(affine.size)
    weights = np.empty(affine.size)
    y[columns] = loss.y / values
    weights[columns] = observed.weights * values**2
    y -= pieces.linear / weights  # completing the square
    scale = float(weights.mean())
    if constraints:
        found = _isotonic(y, weights / scale, constraints, affine)
    else:
        found = _penalised(y, weights / scale, AffineRows.stacked(pieces.rows["abs"]))
    if found is None:
        return None
    model, strength = found
    return Match(model, strength / scale, scale, np.full(len(y), y.std() or 1.0), np.arange(len(y)))


def _under_smooth_loss(objective: SplitObjective, affine: Affine) -> Match | None:
    loss = objective.loss
    diagonal = diagonal_of(objective.X)
    if diagonal is None or (diagonal != 1).any() or not loss.smooth:
        return None
    pieces = Pieces(total(objective.rest), affine.variables)
    if pieces.others or set(pieces.rows) != {"abs"} or pieces.linear.any():
        return None
    if (found := _penalised(loss, None, AffineRows.stacked(pieces.rows["abs"]))) is None:
        return None
    model, strength = found
    scale = objective.scale / float(loss.weights.sum())  # a signal's loss is a sum, not a mean
    return Match(model, strength / scale, scale, np.ones(len(loss)), np.arange(len(loss)))


def _penalised(y: Array | Loss, weights: Array | None, rows: AffineRows) -> tuple[ri.Model, float] | None:
    counts = rows.counts()
    if rows.constant.any() or counts.max() < 2:
        return None
    if counts.max() > 2:
        multiples = _multiples_of_differences(rows, len(y))
        if multiples is None or np.ptp(abs(multiples)) > ROUNDING * abs(multiples[0]):
            return None
        return ri.trend_filter(y, degree=int(counts[0]) - 2, weights=weights), abs(multiples[0])
    l1 = (rows.weights * (counts == 1)) @ abs(rows.matrix)
    pairs = rows.take(np.flatnonzero(counts == 2))
    edges, values = pairs.entries(2)
    if values.sum(axis=1).any() or np.ptp(l1):
        return None
    costs = pairs.weights * abs(values[:, 0])
    top = costs.max()
    return ri.fused_signal(y, np.column_stack([edges, costs / top]), l1[0] / top, weights=weights), top


def _isotonic(
    y: Array, weights: Array, constraints: list[Any], affine: Affine
) -> tuple[ri.Model, float] | None:
    if not all(isinstance(each, cp.constraints.Inequality) and each.expr.is_affine() for each in constraints):
        return None
    rows = AffineRows.stacked([affine(each.expr) for each in constraints])
    multiples = _multiples_of_differences(rows, len(y))
    if multiples is None or rows.constant.any() or len(multiples) != len(y) - 1 or np.ptp(np.sign(multiples)):
        return None
    return ri.isotonic(y, increasing=bool(multiples[0] > 0), weights=weights), 0.0


def _multiples_of_differences(rows: AffineRows, size: int) -> Array | None:
    """If the weighted rows are all the differences of one order, such as z_i - z_(i+1): their multiples."""
    span = size + 1 - len(rows.weights)
    if not 2 <= span <= MAX_DEGREE + 2 or (rows.counts() != span).any():
        return None
    columns, values = rows.entries(span)
    multiples = rows.weights[:, None] * values / (comb(span - 1, range(span)) * (-1) ** np.arange(span))
    in_order = columns[np.argsort(columns[:, 0])] == np.arange(len(columns))[:, None] + np.arange(span)
    even = np.ptp(multiples, axis=1) <= ROUNDING * abs(multiples[:, 0])
    return multiples[:, 0] if in_order.all() and even.all() else None
