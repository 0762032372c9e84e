"""The one object that users hold."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata._common.docstrings import inherits_args
from riata._common.keywords import explains_keywords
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
from riata.solvers.routes import solver_notes

MAX_LAMS = 100_000


class Model(SelectionMethods):
    """A loss and a penalty on a matrix of predictors. A Model never changes once built.

        minimise over b0, b    loss(b0 + X b + offset) + lam * penalty(b)

    b holds a coefficient for each column of X, and b0 is the intercept. The loss is a weighted mean over the
    rows. lam >= 0 is given to `fit`, varied by `path`, or chosen by `cv`. The factories, such as `lasso`,
    build the usual models.

    Args:
        X: An N x p array, sparse matrix, memory map, data frame or Dask array. A large dense float64 X is
            read in place rather than copied; if it is then changed, whatever needs it raises an error.
        loss: A `Loss`, which holds the response, weights and offset. An array means `Gaussian`.
        penalty: A `Penalty`, or a sum of them.
        intercept: Whether to fit b0, which is never penalised.
        standardize: Whether the penalty sees columns of unit weighted variance. Coefficients are reported in
            the units of X either way.
        unpenalized: Columns that the penalty leaves free, by name or position.
        categorical: Columns to read as factors, beyond those that hold text or categories.
        reference: `{column: level}`: the level of a factor whose coefficient is 0, where one must be.
        missing: Whether a gap in X is an "error", or is filled ("impute"): in a numeric column with its
            median, beside an indicator such as `age=(missing)`; in a factor with a level of its own.
        bounds: `(lower, upper)` on the coefficients, each a number, one per column or None.
        constraints: A function from the cvxpy coefficient variable to a list of cvxpy constraints.

    Examples:
        A logistic lasso with no negative coefficient:

        >>> import numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((100, 5))
        >>> sick = 2 * X[:, 0] - X[:, 1] + rng.logistic(size=100) > 0
        >>> fit = ri.Model(X, ri.Binomial(sick), ri.L1(), bounds=(0, None)).fit(0.1)
        >>> fit.support.tolist(), fit.certificate.ok
        ([0], True)
    """

    _fit_type: type[Fit] = Fit

    @explains_keywords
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
        missing: str = "error",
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
            missing=missing,
            bounds=bounds,
            constraints=constraints,
        )

    @classmethod
    def of(cls, declaration: Declaration, fit_type: type[Fit] | None = None) -> Self:
        """The model of any declaration: how the signal, kernel and additive factories build theirs.

        Args:
            declaration: The family's statement of its problem.
            fit_type: The subclass of `Fit` that its fits have, if not the usual one.
        """
        model = object.__new__(cls)
        declaration.fit_type = fit_type or cls._fit_type
        vars(model)["declaration"] = declaration
        return model

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a Model never changes once built: build another rather than set {name!r}")

    @property
    def loss(self) -> Loss:
        """The loss, with the response, weights and offset."""
        return self.declaration.loss

    @property
    def penalty(self) -> Penalty:
        """The penalty that lam multiplies."""
        return self.declaration.penalty

    @property
    def names(self) -> list[str]:
        """The name of each coefficient."""
        return self.declaration.columns.names

    @cached_property
    def lam_max(self) -> float | None:
        """The least lam that gives the null model, or None if there is none (as for ridge)."""
        return dispatch.lam_max(self.declaration.problem)

    @explains_keywords
    def problem(self, lam: float | None = None, *, bound: float | None = None) -> Any:
        """The model as a new `cvxpy.Problem`, DPP in `param_dict["lam"]` (or `"bound"`).

        Its variables `var_dict["coef"]` and `var_dict["intercept"]` are in the caller's units.

        Args:
            lam: The weight of the penalty.
            bound: In place of lam, the most that the penalty may be.

        Examples:
            >>> model = ri.lasso([[1, 0], [0, 1], [-1, 0], [0, -1]], [4, 1, -4, -1])
            >>> problem = model.problem(1.0)
            >>> _ = problem.solve(solver="CLARABEL")
            >>> np.allclose(problem.var_dict["coef"].value, [2, 0], atol=1e-6)
            True
        """
        return self.declaration.cvxpy_problem(*self._lam_or_bound(lam, bound))

    @explains_keywords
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

        Returns:
            The coefficients, with the certificate that they are optimal.

        Examples:
            >>> model = ri.lasso([[1, 0], [0, 1], [-1, 0], [0, -1]], [4, 1, -4, -1])
            >>> model.fit(1.0).coef.round(6)
            array([2., 0.])
            >>> round(model.fit(bound=2.0).lam, 4)
            1.0
        """
        lam, bound = self._lam_or_bound(lam, bound)
        problem = self.declaration.problem
        settings = self._settings(tol, max_iter)
        chosen = dispatch.choose(problem, solver)
        if bound is None:
            solution = dispatch.solve(problem, chosen, np.array([lam]), settings)
        else:
            from riata.solvers.bound import solve_bound

            solution = solve_bound(problem, chosen, bound, self.lam_max, settings)
        dispatch.warn_unless_ok(solution.lams, solution.kkt, tol)
        return Fit.of(self.declaration, solution, chosen.name, tol, bound=bound)

    @explains_keywords
    @inherits_args(fit)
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
            lams: The penalty's weights. By default `n_lams`, evenly spaced in logarithm from `lam_max` down.
            n_lams: The length of the default grid.
            min_ratio: That grid's last value over its first. By default 0.01 if X is wide and 0.001
                otherwise, and a path then goes on, at the same spacing, while its last fit plainly underfits.
            progress: Whether to show a progress bar once the work has taken two seconds.

        Examples:
            >>> model = ri.lasso([[1, 0], [0, 1], [-1, 0], [0, -1]], [4, 1, -4, -1])
            >>> [fit.support.tolist() for fit in model.path([3.0, 1.0, 0.1])]
            [[], [0], [0, 1]]
        """
        problem = self.declaration.problem
        chosen = dispatch.choose(problem, solver)
        grid = self.grid(lams, n_lams, min_ratio)
        with progress_bar(len(grid), "path", progress) as advance:
            settings = self._settings(tol, max_iter, may_stop=lams is None, advance=advance)
            solutions = dispatch.solve(problem, chosen, grid, settings)
            if lams is None and min_ratio is None:
                solutions = continued(problem, chosen, solutions, settings, self.declaration.underfits)
        dispatch.warn_unless_ok(solutions.lams, solutions.kkt, tol)
        return Path(self.declaration, solutions, chosen, tol)

    @explains_keywords
    @inherits_args(path)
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
        """Cross-validate a path. Each fold refits the scaling, and any medians, basis or theta.

        Unless `lams` or `min_ratio` is given, the path goes on down while the best score is at its end. Folds
        and lams with no finite fit or score are left out with a warning, and the result lists them.

        Args:
            folds: A count, a label per row, a scikit-learn splitter or its splits. By default 10, or one for
                each row or group if there are fewer. A count spreads classes, events and rare levels.
            measure: One of `model.loss.measures`, such as "deviance", "mse", "mae", "class" or "auc".
            seed: For the assignment of rows to folds.
            n_jobs: How many folds run at once, through joblib; by default one a core. Results do not vary.
            groups: A label per row. Rows with one label are held out together.

        Returns:
            The score at each lam; `fit_min` at the best, and `fit_1se` at the largest lam within one standard
                error of it.

        Examples:
            >>> rng = np.random.default_rng(0)
            >>> X = rng.standard_normal((50, 5))
            >>> cv = ri.lasso(X, 2 * X[:, 0] + rng.standard_normal(50)).cv(folds=5)
            >>> cv.fit_1se.support.tolist()
            [0]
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

    @explains_keywords
    @checked_once()
    def certify(self, coef: Any, intercept: Any, lam: float | None = None, tol: float = 1e-6) -> Certificate:
        """Check whether any solution, from any solver, meets the KKT conditions of this model.

        Args:
            coef: The coefficients b, in the caller's units.
            intercept: The intercept b0; 0 or None if the model has none.
            lam: The weight of the penalty.
            tol: The largest KKT residual that passes.

        Examples:
            >>> model = ri.lasso([[1, 0], [0, 1], [-1, 0], [0, -1]], [4, 1, -4, -1])
            >>> model.certify([2, 0], 0, lam=1.0).ok, model.certify([2.1, 0], 0, lam=1.0).ok
            (True, False)
        """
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

    @explains_keywords
    @inherits_args(certify)
    @checked_once()
    def explain(self, coef: Any, intercept: Any, lam: float | None = None, tol: float = 1e-6) -> Any:
        """The KKT conditions at any candidate solution, right or wrong, as an `Explanation`.

        Args:
            coef: The candidate's coefficients, in the caller's units.

        Examples:
            >>> model = ri.lasso([[1, 0], [0, 1], [-1, 0], [0, -1]], [4, 1, -4, -1])
            >>> table = model.explain([2.1, 0], 0, lam=1.0).to_frame()
            >>> np.abs(table["gradient"]).round(6).tolist()  # at the solution the first would equal lam
            [0.95, 0.5]
        """
        from riata.results.explanation import explain

        return explain(self.declaration, self.certify(coef, intercept, lam, tol), None)

    @explains_keywords
    @checked_once()
    def cross_check(
        self, lam: float | None = None, solver: str = "clarabel", tol: float = 1e-6
    ) -> CrossCheck:
        """Solve by the fast path and by the reference. With no fast path, SCS stands in for it.

        Args:
            lam: The weight of the penalty.
            solver: The reference solver, "clarabel" or "scs".
            tol: The KKT residual that both are to reach.

        Examples:
            >>> model = ri.lasso([[1, 0], [0, 1], [-1, 0], [0, -1]], [4, 1, -4, -1])
            >>> model.cross_check(1.0).ok
            True
        """
        checks.choice(solver, "solver", ("clarabel", "scs"))
        other = dispatch.choose(self.declaration.problem).name
        if other == solver:
            other = "scs"
        start = time.perf_counter()
        fast = self.fit(lam, other, tol)
        middle = time.perf_counter()
        reference = self.fit(lam, solver, tol)
        return CrossCheck(fast, reference, middle - start, time.perf_counter() - middle)

    @explains_keywords
    @inherits_args(path)
    @checked_once()
    def grid(self, lams: Any = None, n_lams: int = 100, min_ratio: float | None = None) -> Array:
        """The lams that `path` would solve at, given these arguments, before any that it adds below them.

        Args:
            lams: Values to check and return as they are. By default the grid falls from `lam_max`.

        Examples:
            >>> model = ri.lasso([[1, 0], [0, 1], [-1, 0], [0, -1]], [4, 1, -4, -1])
            >>> model.grid(n_lams=3, min_ratio=0.01).round(6)
            array([2.  , 0.2 , 0.02])
        """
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
        n = len(self.loss)
        p = self.declaration.columns.count
        heading = f"Model({n} x {p}): {objective.as_text(self.declaration)}"
        return "\n".join([heading, *self.declaration.notes(), *solver_notes(self.declaration.problem)])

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
    def _settings(tol: float, max_iter: int | None, **options: Any) -> Settings:
        limit = None if max_iter is None else checks.count(max_iter, "max_iter")
        return Settings(checks.number(tol, "tol", 0, 1, strict=True), limit, **options)
