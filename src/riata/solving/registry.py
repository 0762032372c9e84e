"""The fast solvers. The first that does not refuse a problem solves it."""

from riata.fast.fused import FusedSolver
from riata.fast.path import WorkingSetSolver
from riata.fast.signals import SignalSolver
from riata.solver import Solver

FAST: tuple[Solver, ...] = (
    SignalSolver(),
    FusedSolver(),
    WorkingSetSolver(),
)
