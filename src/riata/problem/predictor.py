"""What is left of a model without its training rows: plain data that predict."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata._common.pickling import Withheld, refuse_without_rows
from riata.losses.rowless import without_rows
from riata.penalties.group import Group
from riata.penalties.grouping import Grouping
from riata.problem.declaration import Declaration
from riata.problem.new_rows import new_linear_predictor
from riata.problem.regression import new_rows
from riata.problem.solutions import Solutions


@dataclass(frozen=True, eq=False)
class SavedSolutions(Solutions):
    """Solutions as a `Predictor` reads them: with the caller's coefficients, and no dual witnesses."""

    views: list[dict[str, Any]] = field(default_factory=list)  # what each lam's Fit found from the rows

    def point(self, i: int) -> NoReturn:
        refuse_without_rows()

    def take(self, index: Array) -> "SavedSolutions":
        taken: Any = super().take(index)
        return replace(taken, views=[self.views[i] for i in index])


@dataclass(frozen=True)
class Outline(Withheld):
    """The little of a Problem that holds no data."""

    width: int
    intercept: bool
    convex: bool


class Predictor(Declaration):
    """A declaration that describes a model, and can fit nothing. Each family's subclass predicts too.

    Attributes:
        loss: The loss of no rows, which still has its link, its classes and whether it needs an offset.
        objective: The objective, as text.
        views: The mixins of the model's fits, which were chosen while its penalty was at hand.
    """

    views: tuple[type, ...] = ()

    def __init__(self, declaration: Declaration, objective: str) -> None:
        problem = declaration.problem
        self.problem = Outline(problem.width, problem.intercept, problem.convex)  # type: ignore[assignment]
        self.penalty = Withheld()  # type: ignore[assignment]
        self.loss = without_rows(declaration.loss)
        self.objective = objective
        self.columns = declaration.columns
        self.shape = declaration.shape
        self.coefficient_per_row = declaration.coefficient_per_row
        self.fit_type = declaration.fit_type
        self._notes = declaration.notes()

    def notes(self) -> list[str]:
        return self._notes

    def to_caller(self, solutions: Solutions) -> tuple[Array | Sparse, Array]:
        return solutions.coefs, solutions.intercepts

    def link(self, solutions: Solutions, X: Any, offset: Any, unseen: str = "error") -> Array:
        refuse_without_rows()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        refuse_without_rows()

    reweighted = from_caller = link_at_rows = cvxpy_problem = degrees_of_freedom = _refuse


class LinearPredictor(Predictor):
    """eta = b0 + X b + offset.

    Attributes:
        centre: The row from which a loss with no intercept of its own (Cox) measures X.
        scale: What the penalty saw each coefficient multiplied by, if the model was standardised.
        grouping: The groups of a group penalty, if there is one.
    """

    def __init__(self, declaration: Any, objective: str) -> None:
        super().__init__(declaration, objective)
        self.centre = declaration.centre if declaration.loss.relative else None
        self.scale = declaration.scale if declaration.standardize else None
        self.grouping = grouping_of(declaration)

    def link(self, solutions: Solutions, X: Any, offset: Any, unseen: str = "error") -> Array:
        design, offset = new_rows(self.columns, self.loss, X, offset, unseen)
        return new_linear_predictor(design, *self.predicting(solutions), offset, self.loss.outputs)

    def predicting(self, solutions: Solutions) -> tuple[Sparse, Array]:
        """Coefficients and intercepts to predict with."""
        intercepts = solutions.intercepts if self.centre is None else -(solutions.coefs @ self.centre)
        return solutions.coefs, intercepts

    def profiles(self, solutions: Solutions) -> tuple[Callable[[int], str], Sparse, str]:
        name, curves, quantity = super().profiles(solutions)
        if self.scale is None:
            return name, curves, quantity
        return name, curves @ sp.diags_array(self.scale), f"{quantity} (standardised)"


def grouping_of(declaration: Declaration) -> Grouping | None:
    """The groups of the model's group penalty, if it has one."""
    if isinstance(declaration, Predictor):
        return getattr(declaration, "grouping", None)
    groups = (part for _, part in declaration.penalty.parts() if isinstance(part, Group))
    return next((part.grouping(declaration.columns) for part in groups), None)
