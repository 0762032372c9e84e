"""In words: which solver takes a model that has formulas of its user's own."""

from riata.losses.custom import CustomLoss
from riata.problem import Problem
from riata.solvers import dispatch
from riata.solvers.conic.interior import InteriorPointSolver
from riata.solvers.conic.norms.solver import NormSumSolver
from riata.solvers.proximal.solver import ProximalSolver

GENERAL = {
    ProximalSolver: "the proximal solver",
    NormSumSolver: "Newton's method on a sum of norms",
    InteriorPointSolver: "an interior-point method that starts warm",
}


def solver_notes(problem: Problem) -> list[str]:
    """A sentence, or none if all of the model is built in."""
    if not (problem.reading or isinstance(problem.loss, CustomLoss)):
        return []
    solver = dispatch.choose(problem)
    if solver.name == "clarabel":
        why = dispatch.FAST[-1].refuses(problem)
        return [f"It is solved as one cone program for each lam, the slowest route: {why}."]
    kind = type(solver.fast if isinstance(solver, dispatch.Fallback) else solver)
    return [f"It is solved by {GENERAL.get(kind, 'a solver of the built-in models')}."]
