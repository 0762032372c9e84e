"""The fast solvers. The first that does not refuse a problem solves it."""

from riata.fast.additive.solver import AdditiveSolver
from riata.fast.fused import FusedSolver
from riata.fast.groups.reduced import ReducedSolver
from riata.fast.path import WorkingSetSolver
from riata.fast.piecewise.ridge import RidgeDual
from riata.fast.piecewise.simplex import Simplex
from riata.fast.proximal import ProximalSolver
from riata.fast.signals import ExactSignalSolver
from riata.solver import Solver

FAST: tuple[Solver, ...] = (
    ExactSignalSolver(),
    FusedSolver(),
    AdditiveSolver(),
    WorkingSetSolver(),
    ReducedSolver(),
    Simplex(),
    RidgeDual(),
    ProximalSolver(),
)
