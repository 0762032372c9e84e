"""What riata raises or warns of, beyond ValueError and TypeError for bad input."""

import contextlib
import inspect
import os
import warnings
from pathlib import Path


class ConvergenceWarning(UserWarning):
    """A result came back, but a fit in it is not certified, or some folds or resamples were left out.

    The message says which. `fit.certificate` tells how far a fit is from optimal. Raise `max_iter`, scale the
    columns, or use a larger lam.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> import warnings
        >>> with warnings.catch_warnings(record=True) as caught:
        ...     warnings.simplefilter("always")
        ...     fit = ri.lasso(X, y).fit(0.01, tol=1e-300)  # beyond float64
        >>> caught[0].category is ri.ConvergenceWarning, fit.certificate.ok
        (True, False)
    """


class UnboundedError(ValueError):
    """The objective has no finite minimiser, as when unpenalised columns separate the classes.

    The message names the columns. Penalise them, bound them or leave them out. It is a ValueError.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> try:
        ...     ri.lasso(X, ri.Binomial(X[:, 0] > 0), unpenalized=[0]).fit(0.1)
        ... except ri.UnboundedError as error:
        ...     print(error)
        no finite solution exists ...
    """


class InfeasibleError(ValueError):
    """No coefficients satisfy the bounds and constraints. It is a ValueError.

    Examples:
        >>> try:
        ...     ri.lasso(np.eye(3), [1, 2, 3], bounds=(1, 0)).fit(0.1)
        ... except ri.InfeasibleError as error:
        ...     print(error)
        bounds are infeasible for column 0: no value lies between lower 1 and upper 0
    """


def warn(message: str) -> None:
    """Give a ConvergenceWarning, from the line of the user's code that called riata."""
    package = str(Path(__file__).parents[1]) + os.sep
    ours = (package, contextlib.__file__)  # decorators put frames of contextlib in between
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(ours):
        frame = frame.f_back
        level += 1
    warnings.warn(message, ConvergenceWarning, stacklevel=level)
