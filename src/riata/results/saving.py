"""Pickles of the results of a model, in which a `Predictor` takes the place of the declaration."""

from collections.abc import Iterable
from typing import Any

from riata._common.pickling import Result
from riata.problem.declaration import Declaration
from riata.problem.predictor import LinearPredictor, Predictor, SavedSolutions
from riata.problem.solutions import Solutions
from riata.results.objective import as_text
from riata.results.views import views_of


class ModelResult(Result):
    """A result that names its model, but does not predict."""

    declaration: Any

    def __getstate__(self) -> dict[str, Any]:
        described = self.declaration
        if not isinstance(described, Predictor):
            described = Predictor(described, as_text(described))
        return super().__getstate__() | {"declaration": described}


def saved_predictor(
    declaration: Declaration, solutions: Solutions, views: Iterable[dict[str, Any]]
) -> tuple[Predictor, SavedSolutions]:
    """All that predicts at these solutions, with the `views` of each, and no training row."""
    if isinstance(declaration, Predictor) and isinstance(solutions, SavedSolutions):
        return declaration, solutions
    coefs, intercepts = declaration.to_caller(solutions)
    saved = SavedSolutions(
        solutions.lams,
        coefs,
        intercepts,
        solutions.kkt,
        stopped=solutions.stopped,
        solvers=solutions.solvers,
        views=list(views),
    )
    objective = as_text(declaration)
    own = declaration.predictor(objective, solutions, saved)
    predictor, saved = own or (LinearPredictor(declaration, objective), saved)
    predictor.views = views_of(declaration)
    return predictor, saved
