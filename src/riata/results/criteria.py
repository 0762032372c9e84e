"""AIC, BIC and EBIC: -2 log-likelihood, up to a constant, plus a price for each degree of freedom."""

import numpy as np

from riata import checks
from riata.arrays import Array
from riata.declarations.base import Declaration
from riata.losses.cox import Cox
from riata.losses.gamma import Gamma
from riata.losses.gaussian import Gaussian
from riata.losses.huber import Huber
from riata.losses.quantile import Quantile
from riata.penalties.elastic_net import AbsoluteSum
from riata.problem import Problem
from riata.solver import Settings, Solutions
from riata.solving import degrees
from riata.solving.dispatch import choose, lam_max, solve
from riata.solving.grid import default_lams

SCALED = (Gaussian, Gamma, Huber, Quantile)  # the losses whose likelihood has an unknown scale
CAUTION = 1.4  # on the degrees of freedom in GCV: too small a scale would let a criterion overfit
LEAST_SPARE_ROWS = 30  # beyond p, for the unpenalised fit to estimate that scale well


def degrees_of_freedom(declaration: Declaration, solutions: Solutions) -> Array:
    own = declaration.degrees_of_freedom(solutions)
    return degrees.degrees_of_freedom(declaration.problem, solutions) if own is None else own


def information_criterion(
    declaration: Declaration, solutions: Solutions, name: str, sigma: float | None = None, gamma: float = 0.5
) -> Array:
    """`sigma` is the noise's standard deviation, if known; `gamma` weighs EBIC's price for the search."""
    checks.choice(name, "criterion", ("aic", "bic", "ebic"))
    gamma, problem = checks.number(gamma, "gamma", 0, 1), declaration.problem
    loss, weights = problem.loss, problem.loss.weights
    # Whole weights count rows; other weights are only relative. A signal's loss is already a sum.
    summed = loss.row_weights is weights
    n = float(weights.sum() if not summed and (weights == np.rint(weights)).all() else len(loss))
    if sigma is not None:
        dispersion = checks.number(sigma, "sigma", strict=True) ** 2
    elif summed:
        dispersion = declaration.noise_variance() or 0.0
        if not dispersion:
            raise ValueError("sigma is needed: this signal gives no estimate of its noise")
    else:
        dispersion = _dispersion(problem, n) if isinstance(loss, SCALED) else 1.0
    misfit = 2 * _losses(problem, solutions) * (1 if summed else n) / dispersion
    if isinstance(loss, Cox):  # its information grows with the events, not the rows
        n *= loss.row_weights @ loss.event
    price = 2.0 if name == "aic" else np.log(n * (1 if loss.symmetric else problem.width))
    price += 2 * gamma * np.log(problem.size) * (name == "ebic")
    return misfit + price * degrees_of_freedom(declaration, solutions)


def _dispersion(problem: Problem, n: float) -> float:
    """Deviance per residual degree of freedom, of one fit that does not depend on the model's penalty.

    It is the unpenalised fit if there are rows to spare. Otherwise it is the lasso fit with the least
    generalised cross-validation error (GCV), among those with at most N / 2 degrees of freedom.
    """
    weights = problem.norms.copy()
    weights[problem.free] = 0
    terms = (AbsoluteSum(np.repeat(weights, problem.width)),)
    lasso = Problem(problem.design, problem.loss, terms, problem.intercept, problem.norms, problem.columns)
    p, lams = len(weights), np.zeros(1)
    spare = len(problem.loss) - p - 1
    if weights.any() and (p > degrees.MOST_RANKED or spare < min(p, LEAST_SPARE_ROWS)):
        lams = default_lams(lasso, lam_max(lasso), 50, 1e-3, 1e-3)
    solutions = solve(lasso, choose(lasso), lams, Settings())
    left = 1 - degrees.degrees_of_freedom(lasso, solutions) / (n * problem.width)
    if left[0] <= 0:
        raise ValueError("sigma is needed: the unpenalised columns leave no rows to estimate it from")
    deviance = 2 * (_losses(lasso, solutions) - problem.loss.saturated())
    usable = np.flatnonzero(left >= min(0.5, left[0]))
    best = usable[np.argmin(deviance[usable] / np.maximum(1 - CAUTION * (1 - left[usable]), 0.1) ** 2)]
    # Noiseless data would otherwise set the scale by rounding errors.
    least = 1e-12 * problem.loss.deviance(problem.loss.baseline(problem.intercept))
    share = 0.5 if isinstance(problem.loss, Quantile) else 1.0  # a Laplace scale is the mean loss itself
    return float(share * max(deviance[best] / left[best], least) / problem.width) or 1.0


def _losses(problem: Problem, solutions: Solutions) -> Array:
    return np.concatenate([problem.loss.value(eta) for eta in solutions.etas(problem)])
