"""Anyone's solver against the cvxpy reference."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import hypothesis
import numpy as np
import scipy.sparse as sp

from riata._common import checks
from riata._common.arrays import Array
from riata.certificate import certifier_for, residual
from riata.model import Model
from riata.problem.units import units_of
from riata.results.fit import Fit
from riata.testing import strategies
from riata.testing.recipes import Example

MAX_COLUMNS = 40  # of the default problems
NEGLIGIBLE = 1e-4  # of the largest standardised coefficient: a smaller one stands for a zero


class Counterexample(AssertionError):
    """The AssertionError that `check_solver` raises when a solver gives a wrong answer.

    Its message holds the data, as code. Both arguments are attributes too.

    Args:
        fault: What is wrong with the answer.
        model: The smallest `Example` that was found to show it.

    Examples:
        >>> one_column = ri.testing.models("gaussian", "l1", weights="equal", rows=(3, 3), columns=(1, 1))
        >>> try:
        ...     ri.testing.check_solver(lambda X, y, lam: ([0.0], y.mean()), one_column)
        ... except ri.testing.Counterexample as error:
        ...     print(error.model.X.shape)
        (3, 1)
    """

    def __init__(self, fault: str, model: Example) -> None:
        data = {
            "X": model.X.toarray() if sp.issparse(model.X) else model.X,
            "y": model.y,
            "weights": model.weights,
        }
        arrays = [f"{name} = np.array({value.tolist()})" for name, value in data.items() if value is not None]
        lines = [*arrays, f"lam = {model.lam!r}", f"model = riata.testing.{model!r}"]
        super().__init__("\n    ".join([f"{fault}\nThe smallest counterexample found:", *lines]))
        self.fault = fault
        self.model = model

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.fault, self.model)


def check_solver(
    solver: Callable[..., Any],
    models: hypothesis.strategies.SearchStrategy[Example] | None = None,
    *,
    tol: float = 1e-6,
    exact_zeros: bool = False,
    max_examples: int = 100,
    seed: int = 0,
) -> None:
    """Hold a solver to the reference on many small models, and raise the smallest `Counterexample`.

    Solutions need not be unique, so the coefficients are not compared. The objective must be the reference's,
    and under a smooth loss the KKT residual must be small too, which shows a lam that is off by 0.1%.

    Args:
        solver: `solver(X, y, lam)` or `solver(model, lam)`. It returns `(coef, intercept)`, a `Fit`, or a
            fitted scikit-learn estimator. A parameter `weights` or `sample_weight` is given the row weights.
        models: The problems that it solves, from `models(...)`. By default the lasso,
            ||y - b0 - X b||^2 / (2 N) + lam ||b||_1, with up to 40 columns, and weighted only if the
            solver takes weights.
        tol: The excess allowed in the objective, as a fraction of the loss at the null model. The KKT
            residual may be a third of its square root.
        exact_zeros: Whether a coefficient that the penalty holds at zero must be exactly 0, not merely tiny.
        max_examples: How many models to try.
        seed: Chooses them.

    Examples:
        >>> ri.testing.check_solver(lambda X, y, lam: ri.lasso(X, y).fit(lam), max_examples=3)
    """
    tol = checks.number(tol, "tol", strict=True)
    parameters = inspect.signature(solver).parameters
    weights = next((name for name in ("weights", "sample_weight") if name in parameters), None)
    takes_model = _takes_model(solver)
    if models is None:
        kinds = "all" if weights else "equal"
        models = strategies.models(
            "gaussian", "l1", options="default", weights=kinds, columns=(1, MAX_COLUMNS)
        )

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=checks.count(max_examples, "max_examples"),
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
    )
    @hypothesis.given(models)
    def holds(model: Example) -> None:
        if model.weights is not None and not (weights or takes_model):
            raise TypeError("the solver has no parameter `weights`, so give it models(weights='equal')")
        arguments = (model,) if takes_model else deepcopy((model.X, model.y.astype(float)))
        given = np.ones(len(model.y)) if model.weights is None else model.weights.astype(float)
        answer = solver(*arguments, model.lam, **({weights: given} if weights else {}))
        if fault := _fault(model, *_read(answer, model), tol, exact_zeros):
            raise Counterexample(fault, model)

    holds()


def _takes_model(solver: Callable[..., Any]) -> bool:
    """Whether the solver is of (model, lam), rather than of (X, y, lam)."""
    parameters = inspect.signature(solver).parameters.values()
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    required = [p.name for p in parameters if p.kind in positional and p.default is p.empty]
    return len(required) == 2 and required[0] not in ("X", "x")


def _read(answer: Any, model: Model) -> tuple[Any, Any]:
    if hasattr(answer, "coef_"):  # scikit-learn has a row for each class or task
        coef = np.transpose(answer.coef_)
        return coef.ravel() if len(model.declaration.shape) == 1 else coef, answer.intercept_
    if hasattr(answer, "coef"):
        return answer.coef, answer.intercept
    if isinstance(answer, tuple | list) and len(answer) == 2:
        return answer[0], answer[1]
    if not model.declaration.problem.intercept:
        return answer, 0.0
    raise TypeError(
        f"the solver must return (coef, intercept), a Fit or an estimator, not {type(answer).__name__}"
    )


def _fault(model: Example, coef: Any, intercept: Any, tol: float, exact_zeros: bool) -> str | None:
    try:
        certificate = model.certify(coef, intercept, model.lam, min(tol**0.5, 0.5))
    except ValueError as error:
        return f"The solver's answer is malformed: {error}."
    problem = certificate.problem
    answer = f"It returned {_spelled(coef, intercept)}."
    # The objective cannot judge a local solution, and does not see an infeasible one.
    if (not problem.convex or any(term.is_constraint for term in problem.terms)) and not certificate.ok:
        return f"The solver's answer violates the KKT conditions by {certificate.kkt:.2g}.\n{answer}"
    if not problem.convex:
        return None
    reference = model.fit(model.lam, "clarabel")
    objective = problem.objective(certificate.point)
    answers = f"{answer}\nThe reference has {_spelled(reference.coef, reference.intercept)}."
    if not objective - reference.objective <= tol * objective_scale(model):
        best = reference.objective
        return f"The solver's objective is {objective:.9g}, but the optimum is {best:.9g}.\n{answers}"
    # The objective is flat at its least, so it misses small errors that the gradient shows.
    if problem.loss.smooth and not (kkt := residual(problem, certificate.point)) <= tol**0.5 / 3:
        return f"The solver's answer violates the KKT conditions by {kkt:.2g}.\n{answers}"
    if exact_zeros and len(inexact := _inexact_zeros(certificate.point.coef, reference)):
        return f"The solver's coefficient {inexact[0]} is tiny, but should be exactly 0.\n{answers}"
    return None


def _inexact_zeros(coef: Array, reference: Fit) -> Array:
    """The flat coefficients that are tiny where the reference's are 0, unless those are about to enter."""
    problem = reference.declaration.problem
    best = reference.point
    sizes = abs(coef) * problem.flat_norms
    largest = max(sizes.max(), units_of(problem).predictor_scale)
    inexact = (best.coef == 0) & (coef != 0) & (sizes < NEGLIGIBLE * largest)
    rows = certifier_for(problem).rows(problem, best)
    if rows.kind == "coefficient":
        inexact &= abs(rows.subgradient) < 1 - NEGLIGIBLE
    return np.flatnonzero(inexact)


def _spelled(coef: Any, intercept: Any) -> str:
    return f"coef = {np.asarray(coef).tolist()}, intercept = {np.asarray(intercept).tolist()}"


def objective_scale(model: Model) -> float:
    """How much a fit could gain: the loss of the intercept alone, less that of a perfect fit."""
    problem = model.declaration.problem
    null = float(problem.loss.value(problem.loss.baseline(problem.intercept)))
    return null - problem.loss.saturated() + 1e-8 * abs(null)
