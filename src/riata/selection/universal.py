"""The lam that silences pure noise."""

from typing import Any

import numpy as np

from riata._common import checks
from riata.data.read import checked_moments, read_design


def universal_lam(
    X: Any, sigma: float, *, level: float | None = None, standardize: bool = False, intercept: bool = True
) -> float:
    """sigma sqrt(2 log(p) / N), the size of the largest gradient that Gaussian noise gives the lasso.

    That is for columns of unit variance; otherwise it is multiplied by the largest column's standard
    deviation. Pure noise may still select a column there, with probability up to 1 / sqrt(pi log p).

    Args:
        X: The predictors, in any form that `Model` takes.
        sigma: The standard deviation of the noise.
        level: If given, sigma sqrt(2 log(2 p / level) / N) instead, at which pure noise selects a column
            with probability at most `level`.
        standardize: As in the model that the lam is for, like `intercept`.
    """
    sigma = checks.number(sigma, "sigma")
    design, columns = read_design(X)
    n, p = design.shape
    tests = p if level is None else 2 * p / checks.number(level, "level", 0, 1, strict=True)
    mean, deviation = checked_moments(design, columns, np.full(n, 1 / n))
    lengths = deviation if checks.flag(intercept, "intercept") else np.hypot(mean, deviation)
    if checks.flag(standardize, "standardize"):
        lengths = lengths / np.where((deviation > 0) & ~columns.is_dummy, deviation, 1.0)
    return float(sigma * lengths.max() * np.sqrt(2 * np.log(tests) / n))
