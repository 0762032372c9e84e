"""Pickles of the results of a model, in which a `Predictor` takes the place of the declaration."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from riata.declarations.additive import Additive, AdditivePredictor
from riata.declarations.base import Declaration
from riata.declarations.predictor import LinearPredictor, Predictor, SavedSolutions
from riata.declarations.regression import Regression
from riata.declarations.signal import Signal
from riata.declarations.signal_predictor import SignalPredictor
from riata.declarations.svm import KernelMachine, KernelPredictor
from riata.pickling import Result
from riata.results.objective import as_text
from riata.solver import Solutions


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
    match declaration:
        case Regression():
            return LinearPredictor(declaration, objective), saved
        case Additive():
            return AdditivePredictor(declaration, objective), saved
        case KernelMachine():  # a centred kernel predicts from its own intercept
            predictor = KernelPredictor(declaration, objective, coefs)
            return predictor, replace(saved, intercepts=solutions.intercepts)
        case Signal():
            shapes = SignalPredictor.shapes(declaration, solutions)
            return SignalPredictor(declaration, objective), replace(saved, witnesses=shapes)
    return Predictor(declaration, objective), saved
