"""AIC, BIC and EBIC: -2 log-likelihood, up to a constant, plus a price for each degree of freedom."""

from contextlib import suppress
from functools import partial

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata._common.errors import UnboundedError
from riata.losses.base import Loss
from riata.losses.binomial import Binomial
from riata.losses.cox import Cox
from riata.losses.gamma import Gamma
from riata.losses.gaussian import Gaussian
from riata.losses.huber import Huber
from riata.losses.ordinal import Ordinal
from riata.losses.poisson import Counts
from riata.losses.quantile import Quantile
from riata.losses.tweedie import Tweedie
from riata.penalties.elastic_net import WeightedL1
from riata.problem import Problem
from riata.problem.declaration import Declaration
from riata.problem.solutions import Solutions
from riata.problem.underfitting import underfits
from riata.results import degrees
from riata.solvers.base import Settings
from riata.solvers.continuation import continued
from riata.solvers.dispatch import choose, lam_max, solve
from riata.solvers.grid import default_lams

SCALED = (Gaussian, Gamma, Huber, Quantile)  # the losses whose likelihood has an unknown scale
GCV_INFLATION = 1.4  # on the degrees of freedom in GCV: too small a scale would let a criterion overfit
MIN_SPARE_ROWS = 30  # beyond p, for the unpenalised fit to estimate that scale well


def degrees_of_freedom(declaration: Declaration, solutions: Solutions) -> Array:
    own = declaration.degrees_of_freedom(solutions)
    counts = degrees.degrees_of_freedom(declaration.problem, solutions) if own is None else own
    loss = declaration.problem.loss
    return counts + len(loss.classes) - 1 if isinstance(loss, Ordinal) else counts  # its thresholds


def information_criterion(
    declaration: Declaration, solutions: Solutions, name: str, sigma: float | None = None, gamma: float = 0.5
) -> Array:
    """`sigma` is the noise's standard deviation, if known; `gamma` weighs EBIC's price for the search."""
    checks.choice(name, "criterion", ("aic", "bic", "ebic"))
    gamma = checks.number(gamma, "gamma", 0, 1)
    problem = declaration.problem
    loss = problem.loss
    summed = loss.row_weights is loss.weights  # a signal's loss is already a sum
    n = len(loss) if summed else float(_observations(loss).sum())
    if sigma is not None:
        dispersion = checks.number(sigma, "sigma", strict=True) ** 2
    elif summed:
        dispersion = declaration.noise_variance() or 0.0
        if not dispersion:
            raise ValueError("sigma is needed: this signal gives no estimate of its noise")
    else:
        dispersion = _dispersion(problem, n)
    misfit = 2 * _losses(problem, solutions) * (1 if summed else n) / dispersion
    if isinstance(loss, Cox):  # its information grows with the events, not the rows
        n *= loss.row_weights @ loss.event
    price = 2.0 if name == "aic" else np.log(n * (1 if loss.symmetric else problem.width))
    price += 2 * gamma * np.log(problem.size) * (name == "ebic")
    return misfit + price * degrees_of_freedom(declaration, solutions)


def _observations(loss: Loss) -> Array:
    """How many observations each row stands for."""
    trials = loss.trials if isinstance(loss, Binomial) else None
    return loss.row_counts if trials is None else loss.row_counts * trials


def _dispersion(problem: Problem, n: float) -> float:
    """What a column of pure noise takes off the deviance of N rows, on average.

    That is the variance of the score over the information: mean (w g)^2 / mean (w h), for each row's slope g,
    curvature h and weight w. It holds whether the weights are precisions, exposures or sampling weights.
    """
    loss = problem.loss
    counts = _observations(problem.loss)
    weights = n * loss.row_weights / counts  # of one observation; they average 1
    equal = np.ptp(weights) <= 1e-12
    rates = isinstance(loss, Counts) and (not equal or (loss.weighted and (loss.y % 1).any()))
    shares = isinstance(loss, Binomial) and loss.proportions and not loss.counted
    if not (isinstance(loss, (*SCALED, Tweedie)) or rates or shares):
        # The mean fixes the variance, g^2 averages h, and what is left is Kish's design effect, mean w^2.
        return 1.0 if equal else float(loss.row_weights @ weights)

    eta, left = _pilot_fit(problem, n)
    information = weights if isinstance(loss, SCALED) else weights * loss.row_curvature(eta)
    mean_information = counts @ information / n
    inflation = _inflation(information / mean_information, counts / n, left)
    variance = loss.row_weights @ (weights * inflation * _squared_slopes(loss, eta))
    # Noiseless data would otherwise set the scale by rounding errors.
    least = 1e-12 * loss.row_weights @ _squared_slopes(loss, loss.baseline(problem.intercept))
    return float(max(variance, least) / mean_information / problem.width) or 1.0


def _squared_slopes(loss: Loss, eta: Array) -> Array:
    """Each row's g^2. For a loss with a scale its deviance stands in, with h = 1."""
    if isinstance(loss, Quantile):  # a Laplace scale is the mean loss itself
        return loss.row_loss(eta)
    if isinstance(loss, Gamma):
        return 2 * (loss.row_loss(eta) - loss.row_loss(np.log(loss.y)))
    return 2 * loss.row_loss(eta) if isinstance(loss, SCALED) else loss.row_gradient(eta) ** 2


def _inflation(information: Array, shares: Array, left: float) -> Array:
    """1 / (1 - leverage) for each row, which undoes the shrinkage of its residual by the fit.

    The odds of a leverage are taken to be in proportion to the row's information, which averages 1 under
    `shares`; the leverages average 1 - left.
    """
    odds = 1 / left - 1
    for _ in range(20):
        odds = (1 - left) / float(shares @ (information / (1 + odds * information)))
    return 1 + odds * information


def _pilot_fit(problem: Problem, n: float) -> tuple[Array, float]:
    """The eta of a fit that does not depend on the model's penalty, and its residual share of the N degrees.

    It is the unpenalised fit if that is finite and there are rows to spare. Otherwise it is the lasso fit
    with the least generalised cross-validation error (GCV), among those with at most N / 2 degrees.
    """
    weights = problem.norms.copy()
    weights[problem.free] = 0
    terms = (WeightedL1(np.repeat(weights, problem.width)),)
    lasso = Problem(problem.design, problem.loss, terms, problem.intercept, problem.norms, problem.columns)
    p = len(weights)
    solutions = None
    if not weights.any() or (p <= degrees.MAX_RANKED and n - p - 1 >= min(p, MIN_SPARE_ROWS)):
        with suppress(UnboundedError):
            solutions = solve(lasso, choose(lasso), np.zeros(1), Settings())
    if solutions is None:
        lams = default_lams(lasso, lam_max(lasso), 50, 1e-3, 1e-3)
        solutions = solve(lasso, choose(lasso), lams, Settings())
        solutions = continued(lasso, choose(lasso), solutions, Settings(), partial(underfits, lasso))
    left = 1 - degrees.degrees_of_freedom(lasso, solutions) / (n * problem.width)
    if left[0] <= 0:
        raise ValueError("sigma is needed: the unpenalised columns leave no rows to estimate it from")
    deviance = 2 * (_losses(lasso, solutions) - problem.loss.saturated())
    usable = np.flatnonzero(left >= min(0.5, left[0]))
    best = usable[np.argmin(deviance[usable] / np.maximum(1 - GCV_INFLATION * (1 - left[usable]), 0.1) ** 2)]
    point = solutions.point(int(best))
    return lasso.eta(point.coef, point.intercept), float(left[best])


def _losses(problem: Problem, solutions: Solutions) -> Array:
    return np.concatenate([problem.loss.value(eta) for eta in solutions.etas(problem)])
