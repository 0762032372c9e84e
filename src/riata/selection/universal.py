"""The lam that silences pure noise."""

from typing import Any

import numpy as np

from riata._common import checks
from riata._common.keywords import explains_keywords
from riata.data.read import checked_moments, read_design


@explains_keywords
def universal_lam(
    X: Any, sigma: float, *, level: float | None = None, standardize: bool = False, intercept: bool = True
) -> float:
    """The universal threshold: a lam for the lasso at which pure Gaussian noise selects next to nothing.

        lam = sigma s sqrt(2 log(p) / N)

    X has N rows and p columns, and s is the largest standard deviation of a column as the penalty sees it.
    Pure noise may still select a column there, with probability up to 1 / sqrt(pi log p).

    Args:
        X: The predictors: an array, sparse matrix, memory map, data frame or Dask array.
        sigma: The standard deviation of the noise.
        level: If given, log(2 p / level) replaces log(p), and pure noise selects a column with probability at
            most `level`.
        standardize: Whether the model that the lam is for standardises its columns.
        intercept: Whether that model has an intercept. Without one, s is a root mean square.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> round(ri.universal_lam(X, sigma=1.0, standardize=True), 3)
        0.232

    References:
        Donoho and Johnstone (1994), Ideal spatial adaptation by wavelet shrinkage.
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
