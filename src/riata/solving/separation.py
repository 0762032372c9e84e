"""Finding out that a loss has no finite minimiser."""

from riata.problem import Point, Problem


def check_finite(problem: Problem, point: Point) -> None:
    """Raise UnboundedError if the coefficients unpenalised at this point's lam have no finite best."""
