"""Searching a convex loss by its values alone, where nothing is known of its scale."""

from typing import Any

import numpy as np

from riata._common.arrays import Array


def ladder(loss: Any) -> Array:
    """The changes in eta that are worth a try."""
    y = loss.y.reshape(len(loss), -1)
    spread = np.sqrt(loss.row_weights @ (y - loss.row_weights @ y) ** 2).max() * bool(np.ptp(y, axis=0).any())
    return (float(spread) or float(abs(loss.y).max()) or 1.0) * 8.0 ** np.arange(-10, 11)


def best_intercept(loss: Any, eta: Array) -> Array:
    """About the constant, for each output in turn, whose addition to eta lowers the loss most."""
    intercept = np.zeros(loss.outputs)
    for axis in np.eye(intercept.size).reshape(-1, *loss.outputs):
        intercept = intercept + _best_shift(loss, eta + intercept, axis) * axis
    return intercept


def _best_shift(loss: Any, eta: Array, axis: Array) -> float:
    from scipy.optimize import minimize_scalar

    def value(shift: float) -> float:
        return float(np.nan_to_num(loss.value(eta + shift * axis), nan=1e300, posinf=1e300))

    with np.errstate(all="ignore"):
        shifts = np.r_[-ladder(loss)[::-1], 0.0, ladder(loss)]
        values = np.array([value(shift) for shift in shifts])
        # A convex function's minimum lies beside the best rung, or beside a run of rungs that tie.
        best = np.flatnonzero(values <= values.min() + 1e-12 * abs(values.min()))
        if best[0] == 0 or best[-1] == len(shifts) - 1:  # flat or falling for ever
            return float(shifts[best[np.argmin(abs(shifts[best]))]]) if len(best) > 1 else 0.0
        low, high = shifts[best[0] - 1], shifts[best[-1] + 1]
        rise = min(values[best[0] - 1], values[best[-1] + 1]) - values.min()
        # A slight tilt settles a tie, as for a median, in the same way in any units.
        tilt = 1e-6 * rise * (rise < 1e299) / (high - low)
        options = {"xatol": 1e-9 * (high - low), "maxiter": 60}
        found = minimize_scalar(
            lambda shift: value(shift) + tilt * (shift - low), bounds=(low, high), options=options
        ).x
        return float(found if value(found) < 1e300 else shifts[best[0]])
