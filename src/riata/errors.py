"""What riata raises or warns of, beyond ValueError and TypeError for bad input."""


class ConvergenceWarning(UserWarning):
    """A fit came back whose certificate is not ok."""


class UnboundedError(ValueError):
    """The objective has no finite minimiser, as when unpenalised columns separate the classes."""


class InfeasibleError(ValueError):
    """No coefficients satisfy the bounds and constraints."""
