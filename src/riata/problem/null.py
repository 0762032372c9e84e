"""The null model of a smooth loss. Paths start from it, and certificates take their units from it."""

from dataclasses import dataclass

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.axes import MIN_SINGULAR_VALUE, column_lengths, principal_axes
from riata.data.base import Design
from riata.losses.base import Loss
from riata.losses.newton import minimise_along

MAX_FREE = 1_000  # coefficients; more than this are left to the solvers
MAX_FREE_ENTRIES = 30_000_000  # in the dense copy of the free columns
MIN_UNIT = 1e-4  # of the next coarser scale, so that a gradient that happens to vanish sets no unit


@dataclass(frozen=True, eq=False)
class Null:
    coef: Array  # flat; zero outside the free columns
    intercept: Array
    eta: Array
    gradient: Array  # of the loss, in the flat coefficients
    complete: bool  # False if the free columns were too many to fit here, and stay at zero
    unit: float  # max_j |gradient_j| / norm_j: what KKT residuals are measured against
    curvature: float  # the curvature along a column of norm 1: it turns coefficients into gradients


def fit_null(design: Design, loss: Loss, intercept: bool, free: Array, norms: Array) -> Null:
    n, p = design.shape
    coef = np.zeros((p, *loss.outputs))
    eta = loss.baseline(intercept)
    b0 = eta[0] if loss.offset is None else loss.row_weights @ (eta - loss.offset)
    residual = loss.gradient(eta)
    gradient = design.rmatmul(residual.T).T

    curvature = float(loss.curvature(eta).diagonal.sum(axis=0).mean())
    residual_size = float(np.sqrt(np.sum(residual**2 / loss.entry_weights)))
    eta_size = curvature * float(np.sqrt(np.sum(loss.entry_weights * eta**2)))
    if residual_size <= 100 * EPS * eta_size:  # the intercept fits to rounding
        unit = eta_size or 1.0
    else:
        unit = max(_largest_scaled(gradient, norms), MIN_UNIT * residual_size)
    # A loss that is linear at the null model (Huber) has no curvature to offer.
    curvature = curvature or 1.0

    complete = len(free) == 0 or (len(free) < min(n, p) and can_refit(design, loss, free))
    if complete and len(free):
        coef[free], step, eta = refit(design, loss, intercept, free, eta)
        b0 = b0 + step
        gradient = design.rmatmul(loss.gradient(eta).T).T
        unit = max(_largest_scaled(gradient, norms), MIN_UNIT * unit)
    # In a balanced design a gradient is 0 but for rounding, which must not pass for a lam_max.
    gradient = np.where((64 * EPS * residual_size * norms < abs(gradient).T).T, gradient, 0.0)
    return Null(coef.ravel(), np.asarray(b0), eta, gradient.ravel(), complete, unit, curvature)


def can_refit(design: Design, loss: Loss, index: Array) -> bool:
    few = len(index) * np.prod(loss.outputs) <= MAX_FREE
    return bool(few and len(index) * design.shape[0] <= MAX_FREE_ENTRIES)


def refit(
    design: Design, loss: Loss, intercept: bool, index: Array, eta: Array
) -> tuple[Array, Array, Array]:
    """The best change in the columns `index` and in the intercept, from `eta`; and the new eta."""
    columns = weighted_columns(design, loss, intercept, index)
    # Work in an orthonormal basis of their span, so that scales and dependent columns do no harm.
    lengths = column_lengths(columns)
    axes = principal_axes(columns / lengths, rtol=MIN_SINGULAR_VALUE)
    to_coefficients = axes.right.T / axes.singular / lengths[:, None]
    to_coefficients[~columns.any(axis=0)] = 0.0
    columns /= np.sqrt(loss.row_weights)[:, None]
    step = to_coefficients @ minimise_along(loss, eta, columns @ to_coefficients)
    return step[:-1], step[-1], eta + columns @ step


def weighted_columns(design: Design, loss: Loss, intercept: bool, index: Array) -> Array:
    """sqrt(W) [X[:, index], 1], whose last column is zero if there is no intercept."""
    columns = np.column_stack([design.columns(index), np.full(len(loss), float(intercept))])
    columns *= np.sqrt(loss.row_weights)[:, None]
    return columns


def _largest_scaled(gradient: Array, norms: Array) -> float:
    return float(np.max(np.abs(gradient).T / norms))
