"""What riata raises or warns of, beyond ValueError and TypeError for bad input."""

import contextlib
import inspect
import os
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
    ours = (
        str(Path(__file__).parents[1]) + os.sep,
        contextlib.__file__,
    )  # decorators put the latter in between
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(ours):
        frame = frame.f_back
        level += 1
    warnings.warn(message, ConvergenceWarning, stacklevel=level)
