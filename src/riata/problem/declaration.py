"""What results and model selection may ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.data.columns import Columns
from riata.losses.base import Loss
from riata.penalties.base import Penalty
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.problem.underfitting import underfits


class Declaration(ABC):
    """A Problem, with the way between its coordinates and the caller's. It never changes once built."""

    problem: Problem
    loss: Loss  # on all the caller's rows, those of zero weight included
    penalty: Penalty
    columns: Columns  # of the caller's coefficients
    shape: tuple[int, ...]  # of the caller's coefficients
    fit_type: Any = None  # a subclass of Fit with this family's own views, which Model.of sets
    coefficient_per_row = False  # True of signals and kernel machines

    @abstractmethod
    def reweighted(self, multiples: Array) -> Self:
        """The same model with each row's weight multiplied: a fold or a resample. Scaling is refitted."""

    @abstractmethod
    def to_caller(self, solutions: Solutions) -> tuple[Array | Sparse, Array]:
        """The flat coefficients (a row a lam, CSR or dense) and the intercepts, in the caller's units."""

    @abstractmethod
    def from_caller(self, coef: Array, intercept: Array, lam: float) -> Point:
        """The point that stands for the caller's coefficients, which have `shape`."""

    @abstractmethod
    def link(self, solutions: Solutions, X: Any, offset: Any, unseen: str = "error") -> Array:
        """The linear predictor of new rows, for each solution. `unseen` is as for `Fit.predict`."""

    @abstractmethod
    def link_at_rows(self, solutions: Solutions, rows: Array) -> Array:
        """The linear predictor of those of the caller's rows, whatever their weight, for each solution."""

    @abstractmethod
    def cvxpy_problem(self, lam: float | None, bound: float | None) -> Any:
        """The model in cvxpy and in the caller's units; exactly one of `lam` and `bound` is given."""

    def predictor(self, objective: str, solutions: Any, saved: Any) -> tuple[Any, Any] | None:
        """This family's own `Predictor`, and the `SavedSolutions` as it reads them; None for a linear one."""
        return None

    def notes(self) -> list[str]:
        """What a summary must say of this model beyond its objective."""
        return []

    def selected(self, solutions: Solutions) -> tuple[list[str], Array | Sparse]:
        """The names of the things that a fit may select, and a boolean row for each solution."""
        entries = (self.to_caller(solutions)[0] != 0).nonzero()
        chosen = np.zeros((len(solutions), self.columns.count), dtype=bool)
        chosen[entries[0], entries[1] // self.problem.width] = True
        return self.columns.names, chosen

    def profiles(self, solutions: Solutions) -> tuple[Callable[[int], str], Sparse, str]:
        """What a path plot draws: the name of curve j, the curves as columns, and what they measure."""
        coefs = sp.csr_array(self.to_caller(solutions)[0])
        width = self.problem.width
        if width == 1:
            return self.columns.name, coefs, "coefficient"
        by_column = sp.kron(sp.eye_array(self.columns.count), np.ones((width, 1)), format="csr")
        return self.columns.name, (coefs.power(2) @ by_column).sqrt(), "norm of the column's coefficients"

    def degrees_of_freedom(self, solutions: Solutions) -> Array | None:
        """This family's own count for each solution, intercept included; None for the general formula."""
        return None

    def noise_variance(self) -> float | None:
        """This family's own estimate of the Gaussian variance of a row of weight 1, if it has one."""
        return None

    def fold_labels(self, count: int, seed: int | None) -> Array | None:
        """This family's own fold for each row; None if rows are dealt at random."""
        return None

    def underfits(self, point: Point) -> bool:
        """Whether this fit plainly leaves signal in its residual, so that a default path should go on."""
        problem = self.problem
        # With as many columns as rows selected, what is left of the residual tells nothing.
        return underfits(problem, point) and self._count_selected(point) < len(problem.loss)

    def _count_selected(self, point: Point) -> int:
        return int(self.selected(Solutions.of([point], [0.0]))[1].sum())

    def min_ratio(self) -> float:
        """Where a default grid ends, as a fraction of lam_max."""
        n, p = self.problem.design.shape
        if p < n <= 20 * p:  # a repeated row counts once, as it would if it were given as a weight
            marks = np.sort(self.problem.design.matmul(np.cos(np.arange(p)) / self.problem.norms))
            n = 1 + int(np.count_nonzero(np.diff(marks) > 1e-12 * np.ptp(marks)))
        return 1e-2 if n <= p else 1e-3
