"""The step b - H^-1 g with the whole inverse Hessian, where the KKT conditions tie g to the penalty."""

import numpy as np

from riata._common.arrays import Array
from riata.losses.curvature import Diagonal
from riata.results.inference.information import (
    Estimates,
    Information,
    blocks,
    has_dispersion,
    needs_sandwich,
    observations,
)
from riata.results.inference.pilot import relax
from riata.results.inference.validity import refusal

MAX_SQUARED_COLUMNS = (
    2.5  # for each row. The bias of a likelihood's maximum is of the order p / sqrt(N) errors
)
MAX_LEVERAGE = 1 - 1e-6  # a row with more is fitted exactly, so its residual tells nothing


def suits(information: Information) -> bool:
    """Whether the rows outnumber the columns by enough."""
    rows = observations(information.loss).sum()
    unbiased = information.loss.quadratic or information.size**2 <= MAX_SQUARED_COLUMNS * rows
    return bool(information.is_tall and unbiased)


def debias(information: Information, coef: Array) -> Estimates:
    if information.loss.quadratic:  # the step ends at least squares, wherever it starts
        return one_step(information, coef)
    pilot = relax(information, coef, len(coef))
    found = one_step(pilot.information, pilot.coef)
    # Shrinkage changes the information too, so it is taken at whichever end of the step has less.
    eta = pilot.information.eta + pilot.information.combined((found.estimate - pilot.coef)[None])[0]
    at_end = one_step(Information(information.problem, information.index, eta), found.estimate)
    variance = np.maximum(found.variance, at_end.variance) * pilot.information.inflation(len(coef) - 1)
    return found._replace(variance=variance)


def one_step(information: Information, coef: Array) -> Estimates:
    """At an unpenalised fit the step is zero, and the variances are Wald's."""
    loss = information.loss
    root = information.inverse_root(information.hessian, np.arange(information.size))
    step = -root @ (information.gradient @ root)
    variance = np.vecdot(root, root)
    count = observations(loss).sum()
    if not (has_dispersion(loss) or needs_sandwich(loss)):
        return Estimates(coef + step, variance / count)

    residual_df = loss.row_counts.sum() - information.size - information.problem.intercept
    if residual_df < 1:
        raise refusal("there are no more rows than coefficients, so the noise cannot be measured")
    slopes = information.slopes
    dispersion = 0.0
    if isinstance(information.curvature, Diagonal):
        weights = np.maximum(information.weights, np.finfo(float).tiny)
        slopes = weights * (information.centred(slopes / weights) + information.combined(step[None])[0])
        dispersion = slopes**2 @ (1 / weights) / residual_df  # Pearson's, after the step
    if needs_sandwich(loss):
        variance = _sandwich(information, root, slopes, dispersion)
    else:
        variance *= dispersion
    return Estimates(coef + step, variance, residual_df if has_dispersion(loss) else np.inf)


def _sandwich(information: Information, root: Array, slopes: Array, dispersion: float) -> Array:
    """The diagonal of H^-1 Var(g) H^-1. A GLM's residuals are divided by 1 - leverage (HC3)."""
    parts = list(blocks(information.size, max(len(slopes) // 8, 1)))
    if isinstance(information.curvature, Diagonal):
        weights = information.weights
        counts = information.loss.row_counts
        squares = sum(np.sum(information.combined(root[:, part].T) ** 2, axis=0) for part in parts)
        leverage = weights * (squares + information.problem.intercept / weights.sum()) / counts
        inflated = slopes / (1 - np.minimum(leverage, MAX_LEVERAGE))
        slopes = np.where(leverage < MAX_LEVERAGE, inflated, np.sqrt(dispersion * weights * counts))
    directions = (information.combined(root[part] @ root.T) for part in parts)
    return np.concatenate([information.sandwich(each, slopes) for each in directions])
