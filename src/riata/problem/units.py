"""The natural sizes of a problem, for any loss: they equilibrate solvers and free certificates of units."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from riata._common.arrays import Array
from riata.losses.base import Loss
from riata.losses.bracket import best_intercept, response_scale, trial_shifts
from riata.problem import Problem


class ProblemUnits(NamedTuple):
    intercept: Array  # about the best, with all coefficients at zero
    predictor_scale: float  # a typical change in the linear predictor
    gradient: float  # the steepest slope of the loss along a column of norm 1

    @property
    def curvature(self) -> float:
        """The loss's typical curvature along a column of norm 1."""
        return self.gradient / self.predictor_scale

    @property
    def cost(self) -> float:
        """A typical change in the objective."""
        return self.predictor_scale * self.gradient


_MEASURED: WeakKeyDictionary[Problem, ProblemUnits] = WeakKeyDictionary()


def units_of(problem: Problem) -> ProblemUnits:
    if problem.loss.smooth:
        null = problem.null
        return ProblemUnits(null.intercept, null.unit / null.curvature, null.unit)
    if problem not in _MEASURED:
        with np.errstate(all="ignore"):
            _MEASURED[problem] = _measured(problem)
    return _MEASURED[problem]


def _measured(problem: Problem) -> ProblemUnits:
    """From the loss's values alone."""
    loss = problem.loss
    eta = loss.baseline(False)
    shift = np.zeros(loss.outputs)
    if problem.intercept or not np.isfinite(loss.value(eta)):
        shift = best_intercept(loss, eta)
    eta = eta + shift
    intercept = np.asarray(shift * problem.intercept)
    if not getattr(loss, "row_wise", True):  # no row has a loss of its own, so go by the spread of y
        spread = response_scale(loss)
        height = abs(float(loss.value(eta)) - loss.saturated())
        return ProblemUnits(intercept, spread, height / spread if 0 < height < np.inf else 1.0)
    here = loss.row_loss(eta)
    steps = trial_shifts(loss)
    axes = np.eye(problem.width).reshape(-1, *loss.outputs)
    # What the rows would gain by a step each grows in proportion to the step, then levels off or falls.
    gains = np.array([abs(_gains(loss, eta, here, step * axes[0])).sum() for step in steps])
    if not gains.any():  # the intercept fits perfectly
        predictor_scale = float(abs(eta).max()) or 1.0
        rise = abs(float(loss.value(eta + predictor_scale) - loss.value(eta)))
        return ProblemUnits(intercept, predictor_scale, rise / predictor_scale if 0 < rise < np.inf else 1.0)
    best = int(np.argmax(gains / np.sqrt(steps)))
    # A loss that falls for ever has no scale of its own, so take that of coefficients near 1.
    predictor_scale = float(steps[best] if best < len(steps) - 1 else np.median(problem.norms))
    slopes = np.array([_gains(loss, eta, here, predictor_scale * axis) for axis in axes]) / predictor_scale
    steepest = np.max(abs(problem.design.rmatmul(slopes)) / problem.norms)
    least = abs(slopes).sum(axis=1).max() / 100  # in case no column happens to explain anything
    return ProblemUnits(intercept, predictor_scale, float(max(steepest, least)))


def _gains(loss: Loss, eta: Array, here: Array, step: Array) -> Array:
    """How far each row's weighted loss falls on a step up (positive) or down (negative)."""
    # Rows step in opposite ways, or a variable that they share could undo the step.
    signs = np.resize([1.0, -1.0], len(eta))
    step = np.multiply.outer(signs, step)
    up = loss.row_loss(eta + step)
    down = loss.row_loss(eta - step)
    gains = np.where(up < here, here - up, np.where(down < here, down - here, 0.0))
    return np.where(np.isfinite(gains), gains, 0.0) * signs * loss.row_weights
