"""Hold a loss, a penalty or a solver to riata's cvxpy reference. It needs the extra `riata[testing]`."""

from riata.testing.components import check_loss, check_penalty
from riata.testing.recipes import Example, Recipe
from riata.testing.solvers import Counterexample, check_solver
from riata.testing.strategies import models, recipes

__all__ = [
    "Counterexample",
    "Example",
    "Recipe",
    "check_loss",
    "check_penalty",
    "check_solver",
    "models",
    "recipes",
]
