"""Searching a convex loss by its values alone, where nothing is known of its scale."""

from typing import Any

import numpy as np

from riata._common.arrays import Array

HUGE = 1e300  # stands for a value that is not finite


def response_scale(loss: Any) -> float:
    """The spread of y, or failing that its size, or 1."""
    y = loss.y.reshape(len(loss), -1)
    varies = np.ptp(y, axis=0).any()
    spread = np.sqrt(loss.row_weights @ (y - loss.row_weights @ y) ** 2).max() if varies else 0.0
    return float(spread) or float(abs(loss.y).max()) or 1.0


def trial_shifts(loss: Any) -> Array:
    """A geometric grid of changes in eta, about the scale of y, among which a minimum is bracketed."""
    return response_scale(loss) * 8.0 ** np.arange(-10, 11)


def best_intercept(loss: Any, eta: Array) -> Array:
    """About the constant, for each output in turn, whose addition to eta lowers the loss most."""
    intercept = np.zeros(loss.outputs)
    for axis in np.eye(intercept.size).reshape(-1, *loss.outputs):
        intercept = intercept + _best_shift(loss, eta + intercept, axis) * axis
    return intercept


def _best_shift(loss: Any, eta: Array, axis: Array) -> float:
    from scipy.optimize import minimize_scalar

    def value(shift: float) -> float:
        return float(np.nan_to_num(loss.value(eta + shift * axis), nan=HUGE, posinf=HUGE))

    with np.errstate(all="ignore"):
        steps = trial_shifts(loss)
        shifts = np.r_[-steps[::-1], 0.0, steps]
        values = np.array([value(shift) for shift in shifts])
        # A convex function's minimum lies beside the best of the grid, or beside a run that ties.
        best = np.flatnonzero(values <= values.min() + 1e-12 * abs(values.min()))
        if best[0] == 0 or best[-1] == len(shifts) - 1:  # flat or falling for ever
            return float(shifts[best[np.argmin(abs(shifts[best]))]]) if len(best) > 1 else 0.0
        low = shifts[best[0] - 1]
        high = shifts[best[-1] + 1]
        rise = min(values[best[0] - 1], values[best[-1] + 1]) - values.min()
        # A slight tilt settles a tie, as for a median, in the same way in any units.
        tilt = 1e-6 * rise * (rise < HUGE / 10) / (high - low)
        options = {"xatol": 1e-9 * (high - low), "maxiter": 60}
        found = minimize_scalar(
            lambda shift: value(shift) + tilt * (shift - low), bounds=(low, high), options=options
        ).x
        return float(found if value(found) < HUGE else shifts[best[0]])
