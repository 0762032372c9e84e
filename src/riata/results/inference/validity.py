"""The fits for which intervals would not be valid, and what users are told of each."""

from typing import Any

import numpy as np

from riata._common.pickling import refuse_without_rows
from riata.losses.binomial import Binomial
from riata.losses.cox import Cox
from riata.losses.gamma import Gamma
from riata.losses.gaussian import Gaussian
from riata.losses.negative_binomial import NegativeBinomial
from riata.losses.ordinal import Ordinal
from riata.losses.poisson import Poisson
from riata.losses.tweedie import Tweedie
from riata.penalties.bounds import Box
from riata.problem.predictor import Predictor
from riata.problem.regression import Regression
from riata.results.degrees import degrees_of_freedom
from riata.results.faces import has_faces

LIKELIHOODS = (Gaussian, Binomial, Poisson, NegativeBinomial, Gamma, Tweedie, Ordinal, Cox)
MAX_DEGREES = 0.9  # of the rows; past that, too little of the residual is left to measure the noise
MIN_ROWS_FOR_TWO_STAGES = 5  # for each column, so that a first stage cannot have fitted much of the noise


def refusal(reason: str) -> ValueError:
    return ValueError(f"no valid inference for this fit: {reason}")


def check_fit(fit: Any) -> None:
    declaration = fit.declaration
    if isinstance(declaration, Predictor):
        refuse_without_rows()
    if not isinstance(declaration, Regression):
        raise refusal(
            "it needs a coefficient for each column of X, and those of a signal, a kernel machine or an "
            "additive model belong to rows or to basis functions"
        )
    loss = declaration.loss
    name = type(loss).__name__
    if not loss.smooth:
        raise refusal(f"the loss {name} is not smooth, so it has no Hessian. Try Model.bootstrap")
    if not isinstance(loss, LIKELIHOODS):
        served = ", ".join(kind.__name__ for kind in LIKELIHOODS)
        raise refusal(f"the loss must be one of {served}, but is {name}. Try Model.bootstrap")
    if loss.outputs:
        raise refusal("it needs a single response, so fit each task by itself")
    terms = declaration.problem.terms
    constrained = any(term.is_constraint and not isinstance(term, Box) for term in terms)
    if constrained or declaration.constraints is not None or declaration.bounds is not None:
        raise refusal("under bounds or constraints an estimate is not normal. Fit the model without them")
    if not fit.certificate.ok:
        raise refusal(f"it is not certified ({fit.certificate.status}), so its KKT conditions do not hold")


def is_unpenalised(fit: Any) -> bool:
    """Whether nothing was shrunk or left out. A second stage at lam = 0 has still selected its columns."""
    problem = fit.declaration.problem
    active = (term for term in problem.terms if term.strength.at(fit.lam))
    return not any(term.acts_on(problem.size).any() for term in active)


def check_size(columns: int, limit: int) -> None:
    if columns > limit:
        raise ValueError(f"inference on this fit takes at most {limit:,} columns, but it has {columns:,}")


def checked_degrees(fit: Any) -> float:
    """The degrees of freedom of the columns of a wide fit."""
    problem = fit.declaration.problem
    rows = problem.loss.row_counts.sum()
    if rows < MIN_ROWS_FOR_TWO_STAGES * problem.size and any(isinstance(term, Box) for term in problem.terms):
        raise refusal(
            "a second stage hides how much its first has fitted, which matters with so few rows for "
            "each column. Use the inference of the lasso itself"
        )
    if has_faces(problem):
        degrees = float(degrees_of_freedom(problem, fit.solution)[0]) - problem.intercept
    else:
        degrees = np.count_nonzero(fit.point.coef)
    if degrees + problem.intercept > MAX_DEGREES * rows:
        raise refusal(
            f"it is too dense, with {degrees:.0f} degrees of freedom for {rows:.0f} rows, so the noise "
            "cannot be measured. Use a larger lam"
        )
    return degrees
