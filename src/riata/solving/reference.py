"""The reference solver of a problem."""

from riata.problem import Problem
from riata.reference.conic import Conic
from riata.solver import Solver


def reference_solver(problem: Problem, name: str) -> Solver:
    return Conic(name)
