"""The one object that users hold."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata._common.progress import progress_bar
from riata.certificate import Certificate, verified_residual
from riata.data.mutation_guard import checked_once
from riata.losses.base import Loss
from riata.penalties.base import Penalty
from riata.problem.declaration import Declaration
from riata.problem.regression import Regression
from riata.results import objective
from riata.results.cross_check import CrossCheck
from riata.results.cross_validation import CrossValidation
from riata.results.fit import Fit
from riata.results.path import Path
from riata.selection.folds import DEFAULT_FOLDS, make_splits
from riata.selection.methods import SelectionMethods
from riata.solvers import dispatch
from riata.solvers.base import Settings
from riata.solvers.continuation import continued
from riata.solvers.grid import default_lams

MAX_LAMS = 100_000


class Model(SelectionMethods):
    """Minimise loss(b0 + X b + offset) + lam * penalty(b). A Model never changes once built.

    Args:
        X: An N x p array, sparse matrix, memory map, data frame or Dask array. A large dense float64 X is
            read in place rather than copied; if it is then changed, whatever needs it raises an error.
        loss: A `Loss`, which holds the response, weights and offset. An array means `Gaussian`.
        penalty: A `Penalty`, or a sum of them.
        intercept: Whether to fit b0, which is never penalised.
        standardize: Whether the penalty sees columns of unit weighted variance.
        unpenalized: Columns that the penalty leaves free, by name or position.
        categorical: Columns to read as factors, beyond those that hold text or categories.
        reference: `{column: level}`: the level of a factor whose coefficient is 0, where one must be.
        bounds: `(lower, upper)` on the coefficients, each a number, one per column or None.
        constraints: A function from the cvxpy coefficient variable to a list of cvxpy constraints.
    """

    _fit_type: type[Fit] = Fit

    def __init__(
        self,
        X: Any,
        loss: Any,
        penalty: Penalty,
        *,
        intercept: bool = True,
        standardize: bool = False,
        unpenalized: Any = None,
        categorical: Any = None,
        reference: Any = None,
        bounds: Any = None,
        constraints: Callable[[Any], Any] | None = None,
    ) -> None:
        vars(self)["declaration"] = Regression(
            X,
            loss,
            penalty,
            intercept=intercept,
            standardize=standardize,
            unpenalized=unpenalized,
            categorical=categorical,
            reference=reference,
            bounds=bounds,
            constraints=constraints,
        )

    @classmethod
    def of(cls, declaration: Declaration, fit_type: type[Fit] | None = None) -> Self:
        """The model of any declaration: how the signal, kernel and additive factories build theirs."""
        model = object.__new__(cls)
        declaration.fit_type = fit_type or cls._fit_type
        vars(model)["declaration"] = declaration
        return model

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a Model never changes once built: build another rather than set {name!r}")

    @property
    def loss(self) -> Loss:
        return self.declaration.loss

    @property
    def penalty(self) -> Penalty:
        return self.declaration.penalty

    @property
    def names(self) -> list[str]:
        """The name of each coefficient."""
        return self.declaration.columns.names

    @cached_property
    def lam_max(self) -> float | None:
        """The least lam that gives the null model, or None if there is none (as for ridge)."""
        return dispatch.lam_max(self.declaration.problem)

    def problem(self, lam: float | None = None, *, bound: float | None = None) -> Any:
        """The model as a new `cvxpy.Problem`, DPP in `param_dict["lam"]` (or `"bound"`).

        Its variables `var_dict["coef"]` and `var_dict["intercept"]` are in the caller's units.
        """
        return self.declaration.cvxpy_problem(*self._lam_or_bound(lam, bound))

    @checked_once()
    def fit(
        self,
        lam: float | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        *,
        bound: float | None = None,
        max_iter: int | None = None,
    ) -> Fit:
        """Solve at one lam, or subject to penalty <= `bound`.

        Args:
            lam: The weight of the penalty; 0 gives the unpenalised fit.
            solver: "fast", "clarabel", "scs", or "auto" for a fast path where there is one.
            tol: The KKT residual to reach. A fit that misses it comes with a `ConvergenceWarning`.
            bound: The most that the penalty may be. `fit.lam` is then the multiplier, 0 if it is slack.
            max_iter: A limit on the solver's outer iterations.
        """
        lam, bound = self._lam_or_bound(lam, bound)
        problem, settings = self.declaration.problem, self._settings(tol, max_iter)
        chosen = dispatch.choose(problem, solver)
        if bound is None:
            solution = dispatch.solve(problem, chosen, np.array([lam]), settings)
        else:
            from riata.solvers.bound import solve_bound

            solution = solve_bound(problem, chosen, bound, self.lam_max, settings)
        dispatch.warn_unless_ok(solution.lams, solution.kkt, tol)
        return Fit.of(self.declaration, solution, chosen.name, tol, bound=bound)

    @checked_once()
    def path(
        self,
        lams: Any = None,
        n_lams: int = 100,
        min_ratio: float | None = None,
        *,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        progress: bool = True,
    ) -> Path:
        """Solve at each of `lams`, and return the fits in that order.

        Args:
            lams: By default `n_lams` values, evenly spaced in logarithm from `lam_max` down.
            n_lams: The length of the default grid.
            min_ratio: Its last value over its first. By default 0.01 if X is wide and 0.001 otherwise, and
                the path then goes on, at the same spacing, while its last fit plainly underfits.
            solver: As for `fit`, like `tol` and `max_iter`.
            progress: Whether to show a progress bar once the work has taken two seconds.
        """
        problem = self.declaration.problem
        chosen, grid = dispatch.choose(problem, solver), self.grid(lams, n_lams, min_ratio)
        with progress_bar(len(grid), "path", progress) as advance:
            settings = self._settings(tol, max_iter, may_stop=lams is None, advance=advance)
            solutions = dispatch.solve(problem, chosen, grid, settings)
            if lams is None and min_ratio is None:
                solutions = continued(problem, chosen, solutions, settings, self.declaration.underfits)
        dispatch.warn_unless_ok(solutions.lams, solutions.kkt, tol)
        return Path(self.declaration, solutions, chosen, tol)

    @checked_once()
    def cv(
        self,
        folds: Any = DEFAULT_FOLDS,
        lams: Any = None,
        measure: str = "deviance",
        seed: int | None = 0,
        n_jobs: int | None = None,
        *,
        groups: Any = None,
        n_lams: int = 100,
        min_ratio: float | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        progress: bool = True,
    ) -> CrossValidation:
        """Cross-validate a path. Each fold refits the scaling, and any basis or theta.

        Unless `lams` or `min_ratio` is given, the path goes on down while the best score is at its end. Folds
        and lams with no finite fit or score are left out with a warning, and the result lists them.

        Args:
            folds: A count, a label per row, a scikit-learn splitter or its splits. By default 10, or one for
                each row or group if there are fewer. A count spreads classes, events and rare levels.
            lams: As for `path`, like the other keywords.
            measure: One of `model.loss.measures`, such as "deviance", "mse", "mae", "class" or "auc".
            seed: For the assignment of rows to folds.
            n_jobs: How many folds run at once, through joblib; by default one a core. Results do not vary.
            groups: A label per row. Rows with one label are held out together.
        """
        splits = make_splits(self.declaration, folds, seed, groups)
        (cv,), attempts = self._cross_validate(
            splits,
            lams=lams,
            measure=measure,
            n_jobs=n_jobs,
            n_lams=n_lams,
            min_ratio=min_ratio,
            solver=solver,
            tol=tol,
            max_iter=max_iter,
            progress=progress,
        )
        attempts.warn(tol, "cross-validation")
        return cv

    @checked_once()
    def certify(self, coef: Any, intercept: Any, lam: float | None = None, tol: float = 1e-6) -> Certificate:
        """Judge anyone's solution, given in the caller's units."""
        declaration = self.declaration
        coef = checks.finite(checks.floats(coef, "coef"), "coef")
        if coef.shape != declaration.shape:
            raise ValueError(f"coef must have shape {declaration.shape}, but has shape {coef.shape}")
        intercept = checks.finite(
            checks.floats(0.0 if intercept is None else intercept, "intercept"), "intercept"
        )
        outputs = declaration.problem.loss.outputs
        if intercept.size != 1 and intercept.shape != outputs:
            raise ValueError(f"intercept must have shape {outputs}, but has shape {intercept.shape}")
        intercept = np.broadcast_to(intercept.squeeze(), outputs)
        point = declaration.from_caller(coef, intercept, self._lam_or_bound(lam, None)[0] or 0.0)
        tol = self._settings(tol, None).tol
        return Certificate(
            verified_residual(declaration.problem, point, tol), tol, declaration.problem, point
        )

    @checked_once()
    def explain(self, coef: Any, intercept: Any, lam: float | None = None, tol: float = 1e-6) -> Any:
        """The KKT conditions at any candidate solution, right or wrong, as an `Explanation`."""
        from riata.results.explanation import explain

        return explain(self.declaration, self.certify(coef, intercept, lam, tol), None)

    @checked_once()
    def cross_check(
        self, lam: float | None = None, solver: str = "clarabel", tol: float = 1e-6
    ) -> CrossCheck:
        """Solve by the fast path and by the reference. With no fast path, SCS stands in for it."""
        checks.choice(solver, "solver", ("clarabel", "scs"))
        other = dispatch.choose(self.declaration.problem).name
        if other == solver:
            other = "scs"
        start = time.perf_counter()
        fast = self.fit(lam, other, tol)
        middle = time.perf_counter()
        reference = self.fit(lam, solver, tol)
        return CrossCheck(fast, reference, middle - start, time.perf_counter() - middle)

    @checked_once()
    def grid(self, lams: Any = None, n_lams: int = 100, min_ratio: float | None = None) -> Array:
        """The lams that `path` would solve at, given these arguments, before any that it adds below them."""
        if lams is not None:
            given = checks.vector(np.atleast_1d(checks.floats(lams, "lams")), "lams")
            checks.count(len(given), "the length of lams", 1, MAX_LAMS)
            return checks.nonnegative(given, "lams")
        count = checks.count(n_lams, "n_lams", 1, MAX_LAMS)
        ratio = None if min_ratio is None else checks.number(min_ratio, "min_ratio", 0, 1, strict=True)
        return default_lams(
            self.declaration.problem, self.lam_max, count, ratio, self.declaration.min_ratio()
        )

    def __repr__(self) -> str:
        n, p = len(self.loss), self.declaration.columns.count
        return "\n".join(
            [f"Model({n} x {p}): {objective.as_text(self.declaration)}", *self.declaration.notes()]
        )

    def _repr_latex_(self) -> str:
        return objective.as_latex(self.declaration)

    def _lam_or_bound(self, lam: float | None, bound: float | None) -> tuple[float | None, float | None]:
        if bound is not None:
            if lam is not None:
                raise ValueError("give lam or bound, not both")
            return None, checks.number(bound, "bound")
        if lam is None and any(term.strength.rate for term in self.declaration.problem.terms):
            raise ValueError("lam is needed (or bound); cv() can choose one")
        return checks.number(0.0 if lam is None else lam, "lam"), None

    @staticmethod
    def _settings(tol: float, max_iter: int | None, **more: Any) -> Settings:
        limit = None if max_iter is None else checks.count(max_iter, "max_iter")
        return Settings(checks.number(tol, "tol", 0, 1, strict=True), limit, **more)
