"""The natural sizes of a problem, for any loss: they equilibrate solvers and free certificates of units."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from riata.arrays import Array
from riata.losses.base import Loss
from riata.problem import Problem

LADDER = 2.0 ** np.arange(-60, 61, 2)  # the changes in eta that are tried


class Units(NamedTuple):
    intercept: Array  # about the best, with all coefficients at zero
    reach: float  # a typical change in the linear predictor
    gradient: float  # the steepest slope of the loss along a column of norm 1


def units_of(problem: Problem) -> Units:
    if problem.loss.smooth:
        null = problem.null
        return Units(null.intercept, null.unit / null.stiffness, null.unit)
    loss = problem.loss
    eta = np.zeros((len(loss), *loss.outputs)) if loss.offset is None else loss.offset
    axes = np.eye(problem.width).reshape(-1, *loss.outputs)
    with np.errstate(all="ignore"):
        intercept = np.zeros(loss.outputs)
        if problem.intercept or not np.isfinite(loss.value(eta)):
            for axis in axes:
                intercept = intercept + _best_shift(loss, eta + intercept, axis) * axis
        eta = eta + intercept
        # What the rows would gain by a step each grows in proportion to the step, then levels off or falls.
        gains = np.array([abs(_gains(loss, eta, step * axes[0])).sum() for step in LADDER])
        if not gains.any():
            reach = float(abs(eta).max()) or 1.0
            rise = abs(float(loss.value(eta + reach) - loss.value(eta)))
            return Units(intercept * problem.intercept, reach, rise / reach if 0 < rise < np.inf else 1.0)
        reach = float(LADDER[np.argmax(gains / np.sqrt(LADDER))])
        slopes = np.array([_gains(loss, eta, reach * axis) for axis in axes]) / reach
    steepest = np.max(abs(problem.design.rmatmul(slopes)) / problem.norms)
    noise = abs(slopes).sum(axis=1).max() / np.sqrt(len(loss))
    return Units(intercept * problem.intercept, reach, float(max(steepest, noise)))


def _gains(loss: Loss, eta: Array, step: Array) -> Array:
    """How far each row's weighted loss falls on a step up (positive) or down (negative)."""
    here, up, down = (loss.row_loss(eta + sign * step) for sign in (0, 1, -1))
    gains = np.where(up < here, here - up, np.where(down < here, down - here, 0.0))
    return np.where(np.isfinite(gains), gains, 0.0) * loss.row_weights


def _best_shift(loss: Loss, eta: Array, axis: Array) -> float:
    def value(shift: float) -> float:
        return float(np.nan_to_num(loss.value(eta + shift * axis), nan=1e300, posinf=1e300))

    shifts = np.r_[-LADDER[::-1], 0.0, LADDER]
    values = np.array([value(shift) for shift in shifts])
    # A convex function's minimum lies beside the best rung, or beside a run of rungs that tie.
    best = np.flatnonzero(values <= values.min() + 1e-12 * abs(values.min()))
    if best[0] == 0 or best[-1] == len(shifts) - 1:  # flat or falling for ever
        return float(shifts[best[np.argmin(abs(shifts[best]))]]) if len(best) > 1 else 0.0
    low, high = shifts[best[0] - 1], shifts[best[-1] + 1]
    options = {"xatol": 1e-9 * (high - low)}
    return float(minimize_scalar(value, bounds=(low, high), method="bounded", options=options).x)
