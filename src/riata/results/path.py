"""Fits along a sequence of lams."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common import checks
from riata._common.arrays import Array, Sparse
from riata._common.pickling import Result, refuse_without_rows
from riata.data.mutation_guard import checked_once
from riata.problem.declaration import Declaration
from riata.problem.predictor import SavedSolutions
from riata.problem.solutions import Solutions
from riata.results import criteria, display
from riata.results.fit import Fit, predictions
from riata.results.saving import saved_predictor
from riata.solvers.base import Settings, Solver
from riata.solvers.dispatch import solve, warn_unless_ok


@dataclass(frozen=True, eq=False, repr=False)
class Path(Result):
    """The fits along a sequence of lams, as `Model.path` returns them.

    `path[i]` is the `Fit` at `path.lams[i]`, a slice is a shorter path, and iteration yields each fit. A
    pickle holds no training rows. It still predicts and summarises; what needs the rows says so.

    Attributes:
        lams: The L values of lam.
        coefs: The coefficients, (L, p) or (L, p, K); `sparse_coefs` has them without the zeros.
        intercepts: The intercepts, (L,) or (L, K).
        names: The name of each column.
        kkt: Each fit's KKT residual.
        ok: Whether every fit is certified.
        deviance: Each fit's deviance on the training rows, per unit of weight.
        deviance_explained: The share of the null deviance that each fit removes.
        df: Each fit's degrees of freedom, the intercept included.
        stopped: Why a default path ended early, or None.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((40, 5))
        >>> y = 3 * X[:, 0] + 0.5 * rng.standard_normal(40)
        >>> path = ri.lasso(X, y).path(lams=[5.0, 0.5, 0.001])
        >>> path.coefs.shape, path.ok
        ((3, 5), True)
        >>> [len(fit.support) for fit in path]
        [0, 1, 5]
        >>> path.at(0.7).support.tolist()
        [0]
    """

    declaration: Declaration
    solutions: Solutions
    solver: Solver
    tol: float
    saved = ("deviance", "deviance_explained")

    @property
    def lams(self) -> Array:
        return self.solutions.lams.copy()

    @property
    def kkt(self) -> Array:
        """Each fit's KKT residual."""
        return self.solutions.kkt.copy()

    @property
    def ok(self) -> bool:
        """Whether every fit is certified."""
        return bool((self.solutions.kkt <= self.tol).all())

    @property
    def stopped(self) -> str | None:
        """Why a default path ended early, or None if it did not."""
        return self.solutions.stopped

    @property
    def names(self) -> list[str]:
        return self.declaration.columns.names

    def __len__(self) -> int:
        return len(self.solutions)

    def __getitem__(self, i: int | slice) -> Any:
        index = np.arange(len(self))[i]
        if np.ndim(index):
            return Path(self.declaration, self.solutions.take(index), self.solver, self.tol)
        return Fit.of(self.declaration, self.solutions.take(np.array([index])), self.solver.name, self.tol)

    def __iter__(self) -> Iterator[Fit]:
        return (self[i] for i in range(len(self)))

    @cached_property
    def sparse_coefs(self) -> Sparse:
        """The coefficients as a CSR array with a row a lam. Entry (j, k) of a fit is in column j K + k."""
        return sp.csr_array(self._in_callers_units[0])

    @cached_property
    def coefs(self) -> Array:
        """The coefficients as a dense array, built on first use: `coefs[i]` is `path[i].coef`."""
        coefs = self._in_callers_units[0]
        return (coefs.toarray() if sp.issparse(coefs) else coefs).reshape(len(self), *self.declaration.shape)

    @property
    def intercepts(self) -> Array:
        return self._in_callers_units[1]

    @cached_property
    @checked_once()
    def deviance(self) -> Array:
        """Each fit's deviance on the training rows, per unit of weight."""
        if isinstance(self.solutions, SavedSolutions):
            return _saved(self.solutions, "_deviance")
        problem = self.declaration.problem
        return np.concatenate([problem.loss.deviance(eta) for eta in self.solutions.etas(problem)])

    @cached_property
    def deviance_explained(self) -> Array:
        """1 - deviance / that of the intercept and offset alone. For least squares it is R^2."""
        if isinstance(self.solutions, SavedSolutions):
            return _saved(self.solutions, "_deviance_explained")
        loss = self.declaration.problem.loss
        null = loss.deviance(loss.baseline(self.declaration.problem.intercept))
        return 1 - self.deviance / null if null > 0 else np.zeros(len(self))

    @checked_once()
    def at(self, lam: float) -> Fit:
        """The fit at any lam: solved there, from the nearest fit of the path, and never interpolated.

        Args:
            lam: The strength of the penalty.
        """
        lam = checks.number(lam, "lam")
        nearest = int(np.argmin(abs(self.solutions.lams - lam)))
        if self.solutions.lams[nearest] == lam:
            return self[nearest]
        settings = Settings(self.tol, start=self.solutions.point(nearest))
        solution = solve(self.declaration.problem, self.solver, np.array([lam]), settings)
        warn_unless_ok(solution.lams, solution.kkt, self.tol)
        return Fit.of(self.declaration, solution, self.solver.name, self.tol)

    def predict(self, X: Any, offset: Any = None, kind: str = "mean", *, unseen: str = "error") -> Array:
        """`Fit.predict` for every lam at once, along the first axis.

        Args:
            X: New rows, with the columns that the model was fitted on.
            offset: That of the new rows, if the model was fitted with one.
            kind: The "mean" response, the linear predictor ("link") or the "class".
            unseen: A factor's level that training did not have is an "error", or has "zero" effect.
        """
        return predictions(self.declaration, self.solutions, self, X, offset, kind, unseen)

    @cached_property
    @checked_once()
    def df(self) -> Array:
        """Each fit's degrees of freedom, the intercept included."""
        return criteria.degrees_of_freedom(self.declaration, self.solutions)

    @checked_once()
    def criterion(self, name: str = "bic", sigma: float | None = None, gamma: float = 0.5) -> Array:
        """Each fit's information criterion: -2 log-likelihood plus a price for each degree of freedom.

        Args:
            name: "aic", "bic" or "ebic".
            sigma: The noise's standard deviation, if known; otherwise it is estimated.
            gamma: The weight of EBIC's price for the search, from 0 to 1.
        """
        return criteria.information_criterion(self.declaration, self.solutions, name, sigma, gamma)

    def select(self, criterion: str = "bic", sigma: float | None = None, gamma: float = 0.5) -> Fit:
        """The certified fit with the least information criterion.

        Args:
            criterion: "aic", "bic" or "ebic".
            sigma: The noise's standard deviation, if known; otherwise it is estimated.
            gamma: The weight of EBIC's price for the search, from 0 to 1.
        """
        certified = self.solutions.kkt <= self.tol
        if not certified.any():
            raise RuntimeError("no lam can be chosen: no fit of the path is certified")
        scores = np.where(certified, self.criterion(criterion, sigma, gamma), np.inf)
        return self[int(np.argmin(scores))]

    def plot(self, ax: Any = None, against: str = "lam", labels: int = 10) -> Any:
        """Draw the coefficients, standardised if the model is, and return the Matplotlib axes.

        Args:
            ax: The axes to draw on; by default those of a new figure.
            against: The horizontal axis: "lam", the l1 "norm" or the "deviance" explained.
            labels: How many of the most prominent curves are named.
        """
        from riata.results.plot.path import plot_path

        return plot_path(self, ax, against, labels)

    @checked_once()
    def summary(self) -> str:
        """The objective and a line for each of a spread of lams, as text."""
        return display.path_report(self).text()

    def to_frame(self, backend: str | None = None) -> Any:
        """A row a lam, as a data frame.

        Args:
            backend: "pandas", "polars" or "pyarrow"; by default the kind that X was, or else one installed.
        """
        return display.path_frame(self, backend)

    def __repr__(self) -> str:
        lams = f"{len(self)} lams from {self.lams[0]:.4g} to {self.lams[-1]:.4g}" if len(self) else "empty"
        certified = f"{np.sum(self.solutions.kkt <= self.tol)} certified"
        return f"Path({lams}, {certified}" + (f"; stopped early: {self.stopped})" if self.stopped else ")")

    def _repr_html_(self) -> str:
        return display.path_report(self).html()

    @checked_once()
    def __getstate__(self) -> dict[str, Any]:
        predictor, solutions = saved_predictor(self.declaration, self.solutions, self._views())
        return self._fields() | {"declaration": predictor, "solutions": solutions}

    def _views(self) -> Iterator[dict[str, Any]]:
        """What is saved of each lam: it goes with the lam into a slice or a Fit."""
        columns = self._saved_values()
        for i, fit in enumerate(self):
            yield fit._saved_values() | {f"_{name}": values[i] for name, values in columns.items()}

    @cached_property
    def _in_callers_units(self) -> tuple[Any, Array]:
        return self.declaration.to_caller(self.solutions)


def _saved(solutions: SavedSolutions, name: str) -> Array:
    if not all(name in views for views in solutions.views):
        refuse_without_rows()
    return np.array([views[name] for views in solutions.views])
