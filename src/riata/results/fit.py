"""One fitted model."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from riata._common import checks
from riata._common.arrays import Array
from riata._common.pickling import Result
from riata.certificate import Certificate
from riata.data.mutation_guard import checked_once
from riata.losses.base import Loss
from riata.losses.rowless import without_rows
from riata.problem import Point
from riata.problem.declaration import Declaration
from riata.problem.predictor import SavedSolutions
from riata.problem.solutions import Solutions
from riata.results import display
from riata.results.report import Report
from riata.results.saving import saved_predictor
from riata.results.views import blank_fit, models_with, views_of, with_views


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A model's solution at one lam, as `Model.fit` returns it.

    Some losses and penalties add attributes of their own: `dir(fit)` lists those that apply. A pickle holds
    no training rows. It still predicts and summarises; what needs the rows says so.

    Attributes:
        coef: The coefficients in the caller's units: shape (p,), or (p, K) for K classes or tasks.
        intercept: A float, or an array of K. It is 0 if the model has none.
        support: The indices of the columns with a non-zero coefficient.
        names: The name of each row of `coef`.
        lam: The strength of the penalty.
        objective: Loss plus penalty at the solution.
        certificate: How near to optimal the solution is: see `Certificate`.
        solver: Which solver found it: "fast", "clarabel" or "scs".
        tol: The KKT residual that was asked for.
        bound: The bound on the penalty, if the fit is of the bound form; `lam` is then its multiplier.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((40, 5))
        >>> y = 3 * X[:, 0] + 0.5 * rng.standard_normal(40)
        >>> fit = ri.lasso(X, y).fit(lam=0.5)
        >>> fit.support.tolist(), fit.certificate.status
        ([0], 'optimal')
        >>> fit.predict(X[:3]).shape
        (3,)
    """

    declaration: Declaration
    solution: Solutions  # of length 1
    solver: str
    tol: float
    bound: float | None = None
    saved: ClassVar[tuple[str, ...]] = ("certificate", "objective", "loss", "_report")

    @staticmethod
    def of(declaration: Declaration, solution: Solutions, solver: str, tol: float, **more: Any) -> "Fit":
        """The fit of the class that suits the model. Users get fits from `Model.fit`.

        Args:
            declaration: The model.
            solution: Its solution at one lam.
            solver: The solver's name, unless the solution names another.
            tol: The KKT residual that was asked for.
            **more: Further fields, such as `bound`.
        """
        solver = solution.solvers[0] if solution.solvers else solver
        fit_type = with_views(declaration.fit_type or Fit, views_of(declaration))
        fit = fit_type(declaration, solution, solver, tol, **more)
        if isinstance(solution, SavedSolutions):
            vars(fit).update(solution.views[0])
        return fit

    @property
    def lam(self) -> float:
        return float(self.solution.lams[0])

    @cached_property
    def coef(self) -> Array:
        """The coefficients in the caller's units: shape (p,), or (p, K) for K classes or tasks."""
        coefs = self._in_callers_units[0]
        return (coefs.toarray() if sp.issparse(coefs) else coefs).reshape(self.declaration.shape)

    @cached_property
    def intercept(self) -> Any:
        """A float, or an array of K. It is 0 if the model has none."""
        intercept = self._in_callers_units[1][0]
        return intercept if intercept.ndim else float(intercept)

    @property
    def support(self) -> Array:
        """The indices of the columns with a non-zero coefficient."""
        return np.flatnonzero(self.coef.reshape(len(self.coef), -1).any(axis=1))

    @property
    def names(self) -> list[str]:
        """The name of each row of `coef`."""
        return self.declaration.columns.names

    @cached_property
    def certificate(self) -> Certificate:
        return Certificate(float(self.solution.kkt[0]), self.tol, self.declaration.problem, self.point)

    @cached_property
    def objective(self) -> float:
        """Loss plus penalty. In the bound form the bounded penalty is a constraint, and is left out."""
        problem = self.declaration.problem
        bounded = 0.0 if self.bound is None else self.lam * problem.bounded_size(self.point.coef)
        return problem.objective(self.point) - bounded

    @cached_property
    def point(self) -> Point:
        """The solution in the problem's own coordinates."""
        return self.solution.point(0)

    @cached_property
    def eta(self) -> Array:
        """The linear predictor of the problem's rows, in its own coordinates."""
        return self.declaration.problem.eta(self.point.coef, self.point.intercept)

    @cached_property
    def loss(self) -> Loss:
        """The loss, with any parameter of its own at its estimate."""
        loss = self.declaration.problem.loss
        if not has_parameter(loss):
            return loss
        if loss.has_intercept:
            return loss.at(self.eta)
        # The parameter takes the intercept's place, so it must suit the caller's uncentred columns.
        rows = np.flatnonzero(self.declaration.loss.weights)
        return loss.at(self.declaration.link_at_rows(self.solution, rows)[0])

    def predict(self, X: Any, offset: Any = None, kind: str = "mean", *, unseen: str = "error") -> Array:
        """Predict the rows of X.

        Args:
            X: New rows, with the columns that the model was fitted on.
            offset: That of the new rows, if the model was fitted with one.
            kind: The "mean" response, the linear predictor ("link") or the "class".
            unseen: A factor's level that training did not have is an "error", or has "zero" effect.
        """
        return predictions(self.declaration, self.solution, [self], X, offset, kind, unseen)[0]

    def explain(self) -> Any:
        """The KKT conditions at this fit, as an `Explanation`."""
        from riata.results.explanation import explain

        return explain(self.declaration, self.certificate, self.bound)

    def inference(self, level: float = 0.95) -> Any:
        """Estimates, standard errors, intervals and p-values that hold after selection, as an `Inference`.

        At lam = 0 they are the usual Wald ones; otherwise the fit is debiased. It serves Gaussian, GLM and
        Cox losses, and raises ValueError where the result would not be valid.

        Args:
            level: The share of the intervals that should cover their coefficient.
        """
        from riata.results.inference import infer

        return infer(self, level)

    def save(self, path: Any) -> None:
        """Write the model to one JSON file, which `riata.load` opens in this release and every later one.

        The file holds what predictions need, and no training rows beyond a kernel's own points.

        Args:
            path: The file's name. A file that is already there is replaced, whole or not at all.

        Examples:
            >>> fit = ri.lasso([[1, 0], [0, 1], [-1, 0], [0, -1]], [4, 1, -4, -1]).fit(1.0)
            >>> fit.save("model.json")
            >>> ri.load("model.json").predict([[3, 5]]).round(6)
            array([6.])
        """
        from riata.results.saved.document import write_document
        from riata.results.saved.model import describe_model

        write_document(path, {"model": describe_model(self)})

    def summary(self) -> str:
        """The objective, the non-zero coefficients and the certificate, as text."""
        return self._report.text()

    def to_frame(self, backend: str | None = None) -> Any:
        """The coefficients by name, as a data frame.

        Args:
            backend: "pandas", "polars" or "pyarrow"; by default the kind that X was, or else one installed.
        """
        return display.fit_frame(self, backend)

    @property
    def extent(self) -> str:
        """The size of the fit, in a few words."""
        return f"{len(self.support)} selected"

    def __repr__(self) -> str:
        facts = f"lam={self.lam:.6g}, {self.extent}, solver={self.solver!r}"
        return f"{type(self).__name__}({facts}, {self.certificate.status}, kkt={self.certificate.kkt:.1e})"

    def _repr_html_(self) -> str:
        return self._report.html()

    def __getattr__(self, name: str) -> Any:
        models = None if hasattr(type(self), name) else models_with(name)
        if models is None:
            return object.__getattribute__(self, name)  # the usual error, or that of a property
        raise AttributeError(f"this fit has no {name}: that needs a model with {models}")

    def __reduce__(self) -> tuple[Any, ...]:
        declaration = self.declaration
        return blank_fit, (declaration.fit_type or Fit, views_of(declaration)), self.__getstate__()

    @checked_once()
    def __getstate__(self) -> dict[str, Any]:
        predictor, solution = saved_predictor(self.declaration, self.solution, [self._saved_values()])
        return self._fields() | {"declaration": predictor, "solution": solution} | solution.views[0]

    def _saved_values(self) -> dict[str, Any]:
        values = super()._saved_values()
        return values | ({"loss": without_rows(values["loss"])} if "loss" in values else {})

    @cached_property
    @checked_once()
    def _report(self) -> Report:
        return display.fit_report(self)

    @cached_property
    def _in_callers_units(self) -> tuple[Any, Array]:
        return self.declaration.to_caller(self.solution)


def predictions(
    declaration: Declaration,
    solutions: Solutions,
    fits: Iterable[Fit],
    X: Any,
    offset: Any,
    kind: str,
    unseen: str,
) -> Array:
    """A row for each solution. Its fit is consulted only if the loss has a parameter of its own."""
    checks.choice(kind, "kind", ("mean", "link", "class"))
    checks.choice(unseen, "unseen", ("error", "zero"))
    etas = declaration.link(solutions, X, offset, unseen)
    loss = declaration.loss
    if kind == "link":
        return etas
    losses = [fit.loss for fit in fits] if has_parameter(loss) else [loss] * len(etas)
    pairs = zip(losses, etas, strict=True)
    return np.array([loss.mean(eta) if kind == "mean" else loss.classify(eta) for loss, eta in pairs])


def has_parameter(loss: Loss) -> bool:
    return type(loss).at is not Loss.at
