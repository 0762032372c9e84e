"""The methods of Model that resample or refit it."""

from typing import Any

from riata._common import checks
from riata._common.arrays import Array
from riata._common.keywords import explains_keywords
from riata.data.mutation_guard import checked_once
from riata.problem.declaration import Declaration
from riata.results.cross_validation import CrossValidation
from riata.results.selection import Selection, StabilitySelection
from riata.selection import prevalidation, resampling
from riata.selection.cross_validation import check_measure, score_splits
from riata.selection.folds import DEFAULT_FOLDS, Split, checked_seed, make_splits
from riata.selection.refitting import FitLog
from riata.selection.sampling import SamplingUnits, read_groups
from riata.selection.workers import Workers
from riata.solvers.dispatch import choose

MAX_RESAMPLES = 1_000_000


class SelectionMethods:
    declaration: Declaration

    @explains_keywords
    @checked_once()
    def prevalidate(
        self: Any,
        folds: Any = DEFAULT_FOLDS,
        rule: str = "min",
        *,
        groups: Any = None,
        lams: Any = None,
        measure: str = "deviance",
        seed: int | None = 0,
        n_jobs: int | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        progress: bool = True,
    ) -> Array:
        """Each row's linear predictor, from a model that was fitted and tuned without the row's fold.

        The score can then be tested against the response without the optimism of training. A Cox score has
        no level of its own, so it is measured from the mean of the training rows. If no finite fit exists
        without a fold, its rows get NaN, and a warning names them.

        Args:
            folds: A count, a label per row, a scikit-learn splitter or its splits. By default 10, or one for
                each row or group if there are fewer. With one fold out, the others tune lam.
            rule: Whether to use the fit at `lam_min` ("min") or at `lam_1se` ("1se").
            groups: A label per row. Rows with one label stay together, in the tuning too.
            lams: The lams to tune over. By default each fold has its own geometric grid.
            measure: What is scored: one of `model.loss.measures`, such as "deviance", "mse", "class" or
                "auc".
            seed: For the assignment of rows to folds.
            n_jobs: How many fits run at once, through joblib; by default one a core. Results do not vary.
            solver: "auto", "fast", or a solver of the cvxpy reference such as "clarabel".
            tol: The KKT residual that each fit must reach.
            progress: Whether to show a bar once the work has taken two seconds.

        Examples:
            >>> rng = np.random.default_rng(0)
            >>> X = rng.standard_normal((60, 5))
            >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
            >>> score = ri.lasso(X, y).prevalidate(folds=3)
            >>> bool(np.corrcoef(score, y)[0, 1] > 0.9)
            True
        """
        checks.choice(rule, "rule", ("min", "1se"))
        check_measure(self.declaration, measure)
        grid = None if lams is None else self.grid(lams)
        settings = self._settings(tol, None, may_stop=lams is None)
        workers = self._workers(solver, n_jobs, "pre-validation", progress)
        return prevalidation.prevalidate(
            self.declaration, grid, folds, groups, rule, measure, seed, solver, settings, workers
        )

    @explains_keywords
    @checked_once()
    def bootstrap(
        self: Any,
        lam: float | None = None,
        n: int = 200,
        seed: int | None = 0,
        n_jobs: int | None = None,
        *,
        groups: Any = None,
        solver: str = "auto",
        tol: float = 1e-6,
        progress: bool = True,
    ) -> Selection:
        """Refit on rows drawn with replacement, and count how often each column is selected.

        Classes and events keep their numbers in each resample. The frequencies are a guide with no error
        guarantee; `stability_selection` has one. Resamples with no finite fit are left out with a warning.

        Args:
            lam: By default `lam_min` of one cross-validation, on all the data.
            n: The number of resamples.
            seed: For the resamples, and for the folds.
            n_jobs: How many fits run at once, through joblib; by default one a core. Results do not vary.
            groups: A label per row. Whole groups are then drawn.
            solver: "auto", "fast", or a solver of the cvxpy reference such as "clarabel".
            tol: The KKT residual that each fit must reach.
            progress: Whether to show a bar once the work has taken two seconds.

        Examples:
            >>> rng = np.random.default_rng(0)
            >>> X = rng.standard_normal((60, 5))
            >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
            >>> ri.lasso(X, y).bootstrap(lam=0.3, n=10).frequency[:2]
            array([1., 1.])
        """
        n = checks.count(n, "n", 1, MAX_RESAMPLES)
        seed = checked_seed(seed)
        settings = self._settings(tol, None)
        workers = self._workers(solver, n_jobs, "bootstrap", progress)
        declaration = self.declaration
        tuning = FitLog.of([])
        units = SamplingUnits.of(declaration, read_groups(declaration, groups), "bootstrap")
        if lam is None and any(term.strength.rate for term in declaration.problem.terms):
            splits = make_splits(declaration, DEFAULT_FOLDS, seed, groups)
            (cv,), tuning = self._cross_validate(
                splits, n_jobs=n_jobs, solver=solver, tol=tol, progress=progress
            )
            lam = cv.lam_min
        lam = checks.number(0.0 if lam is None else lam, "lam")
        result, refits = resampling.bootstrap(declaration, units, lam, n, seed, solver, settings, workers)
        notes = (*refits.notes, *(["In choosing lam:", *tuning.notes] if tuning.notes else []))
        FitLog.of([tuning, refits], *notes).warn(tol, "the bootstrap")
        return result

    @explains_keywords
    @checked_once()
    def stability_selection(
        self: Any,
        q: int | None = None,
        threshold: float = 0.75,
        n: int = 100,
        seed: int | None = 0,
        n_jobs: int | None = None,
        *,
        groups: Any = None,
        solver: str = "auto",
        tol: float = 1e-6,
        progress: bool = True,
    ) -> StabilitySelection:
        """Keep the columns that are among the first q to enter the path in most halves of the rows.

        The expected number kept in error is at most `error_bound` = q^2 / ((2 threshold - 1) p), if no noise
        column is likelier to enter than the average column. Halves with no finite fit are left out with a
        warning.

        Args:
            q: How many columns each half may select. By default the most for which the bound is 1.
            threshold: The least share of the halves, above 0.5.
            n: The number of halves: an even number, as they come in complementary pairs.
            seed: For the halves.
            n_jobs: How many fits run at once, through joblib; by default one a core. Results do not vary.
            groups: A label per row. Each half then holds half of the groups.
            solver: "auto", "fast", or a solver of the cvxpy reference such as "clarabel".
            tol: The KKT residual that each fit must reach.
            progress: Whether to show a bar once the work has taken two seconds.

        Examples:
            >>> rng = np.random.default_rng(0)
            >>> X = rng.standard_normal((60, 5))
            >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
            >>> ri.lasso(X, y).stability_selection(q=2, n=10).frequency[:2] >= 0.75
            array([ True,  True])
        """
        if checks.number(threshold, "threshold", 0.5, 1) == 0.5:
            raise ValueError("threshold must be above 0.5, for the error bound to hold")
        if checks.count(n, "n", 2, MAX_RESAMPLES) % 2:
            raise ValueError(f"n must be even, as the halves come in pairs, but is {n}")
        seed = checked_seed(seed)
        settings = self._settings(tol, None, may_stop=True)
        workers = self._workers(solver, n_jobs, "stability selection", progress)
        units = SamplingUnits.of(self.declaration, read_groups(self.declaration, groups), "halves")
        if not self.lam_max:
            raise ValueError(
                "stability selection needs a path along which columns enter, but there is no lam_max"
            )
        names, null = self.declaration.selected(self.fit(2 * self.lam_max, solver, tol).solution)
        return resampling.stability_selection(
            self.declaration, units, names, null[0], q, threshold, n, seed, solver, settings, workers
        )

    def _cross_validate(
        self: Any,
        splits: list[Split],
        *,
        lams: Any = None,
        measure: str = "deviance",
        n_jobs: int | None = None,
        n_lams: int = 100,
        min_ratio: float | None = None,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        progress: bool = True,
        relaxations: Array | None = None,
    ) -> tuple[list[CrossValidation], FitLog]:
        """`cv` on checked splits, with its warnings left to the caller."""
        check_measure(self.declaration, measure)
        settings = self._settings(tol, max_iter, may_stop=lams is None)
        workers = self._workers(solver, n_jobs, "cross-validation", progress)
        return score_splits(
            self.declaration,
            self.grid(lams, n_lams, min_ratio),
            splits,
            measure,
            solver,
            settings,
            workers,
            open_ended=lams is None and min_ratio is None,
            relaxations=relaxations,
        )

    def _workers(self, solver: str, n_jobs: int | None, label: str, progress: bool) -> Workers:
        self.declaration.problem.guard.check()  # here, so that the workers need not
        chosen = choose(self.declaration.problem, solver)
        return Workers.suited(self.declaration, chosen, n_jobs, label if progress else None)
