"""The fast solvers. The first that does not refuse a problem solves it."""

from riata.fast.path import WorkingSetSolver
from riata.solver import Solver

FAST: tuple[Solver, ...] = (WorkingSetSolver(),)
