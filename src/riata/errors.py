"""What riata raises or warns of, beyond ValueError and TypeError for bad input."""

import inspect
import warnings
from pathlib import Path


class ConvergenceWarning(UserWarning):
    """A fit came back whose certificate is not ok."""


class UnboundedError(ValueError):
    """The objective has no finite minimiser, as when unpenalised columns separate the classes."""


class InfeasibleError(ValueError):
    """No coefficients satisfy the bounds and constraints."""


def warn(message: str) -> None:
    """Give a ConvergenceWarning, from the line of the user's code that called riata."""
    package, frame, level = Path(__file__).parent, inspect.currentframe(), 1
    while frame and Path(frame.f_code.co_filename).is_relative_to(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ConvergenceWarning, stacklevel=level)
