"""The methods of Model that resample or refit it."""

from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Array
from riata.declarations.base import Declaration
from riata.results.selection import Selection, StabilitySelection
from riata.selection import prevalidation, resampling
from riata.selection.cross_validation import check_measure
from riata.selection.folds import checked_seed
from riata.selection.workers import Workers
from riata.solving.dispatch import choose

MOST_RESAMPLES = 1_000_000


class SelectionMethods:
    declaration: Declaration

    def prevalidate(
        self: Any,
        folds: Any = 10,
        rule: str = "min",
        *,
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
        no level of its own, so it is measured from the mean of the training rows.

        Args:
            folds: As for `cv`, like the keywords. With one fold out, the others are the folds that tune lam.
            rule: Whether to use the fit at `lam_min` ("min") or at `lam_1se` ("1se").
        """
        checks.choice(rule, "rule", ("min", "1se"))
        check_measure(self.declaration, measure)
        grid = None if lams is None else self.grid(lams)
        settings = self._settings(tol, None, may_stop=lams is None)
        workers = self._workers(solver, n_jobs, "pre-validation", progress)
        return prevalidation.prevalidate(
            self.declaration, grid, folds, rule, measure, seed, solver, settings, workers
        )

    def bootstrap(
        self: Any,
        lam: float | None = None,
        n: int = 200,
        seed: int | None = 0,
        n_jobs: int | None = None,
        *,
        solver: str = "auto",
        tol: float = 1e-6,
        progress: bool = True,
    ) -> Selection:
        """Refit on rows drawn with replacement, and count how often each column is selected.

        Classes and events keep their numbers in each resample. The frequencies are a guide with no error
        guarantee; `stability_selection` has one.

        Args:
            lam: By default `lam_min` of one cross-validation, on all the data.
            n: The number of resamples.
            seed: For the resamples, and for the folds.
            n_jobs: As for `cv`, like the keywords.
        """
        n, seed = checks.count(n, "n", 1, MOST_RESAMPLES), checked_seed(seed)
        settings, workers = self._settings(tol, None), self._workers(solver, n_jobs, "bootstrap", progress)
        if lam is None and any(term.strength.rate for term in self.declaration.problem.terms):
            folds = min(10, int(np.count_nonzero(self.loss.weights)))
            lam = self.cv(folds, seed=seed, n_jobs=n_jobs, solver=solver, tol=tol, progress=progress).lam_min
        lam = checks.number(0.0 if lam is None else lam, "lam")
        return resampling.bootstrap(self.declaration, lam, n, seed, solver, settings, workers)

    def stability_selection(
        self: Any,
        q: int | None = None,
        threshold: float = 0.75,
        n: int = 100,
        seed: int | None = 0,
        n_jobs: int | None = None,
        *,
        solver: str = "auto",
        tol: float = 1e-6,
        progress: bool = True,
    ) -> StabilitySelection:
        """Keep the columns that are among the first q to enter the path in most halves of the rows.

        The expected number kept in error is at most `error_bound` = q^2 / ((2 threshold - 1) p), if no noise
        column is likelier to enter than the average column.

        Args:
            q: By default the largest for which the bound is 1.
            threshold: The least share of the halves, above 0.5.
            n: The number of halves: an even number, as they come in complementary pairs.
            seed: For the halves.
            n_jobs: As for `cv`, like the keywords.
        """
        if checks.number(threshold, "threshold", 0.5, 1) == 0.5:
            raise ValueError("threshold must be above 0.5, for the error bound to hold")
        if checks.count(n, "n", 2, MOST_RESAMPLES) % 2:
            raise ValueError(f"n must be even, as the halves come in pairs, but is {n}")
        seed, settings = checked_seed(seed), self._settings(tol, None, may_stop=True)
        workers = self._workers(solver, n_jobs, "stability selection", progress)
        if not self.lam_max:
            raise ValueError(
                "stability selection needs a path along which columns enter, but there is no lam_max"
            )
        names, null = self.declaration.selected(self.fit(2 * self.lam_max, solver, tol).solution)
        return resampling.stability_selection(
            self.declaration, names, null[0], q, threshold, n, seed, solver, settings, workers
        )

    def _workers(self, solver: str, n_jobs: int | None, label: str, progress: bool) -> Workers:
        chosen = choose(self.declaration.problem, solver)
        return Workers.suited(self.declaration, chosen, n_jobs, label if progress else None)
