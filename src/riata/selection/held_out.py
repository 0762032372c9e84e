"""Each row's prediction by the fold that held it out."""

from dataclasses import dataclass

import numpy as np

from riata._common.arrays import Array
from riata._common.errors import UnboundedError
from riata.data.mutation_guard import checked_once
from riata.problem.declaration import Declaration
from riata.results.fit import Fit
from riata.selection.folds import Split
from riata.selection.refitting import FitLog, resampled, solve_path
from riata.selection.relaxation import relaxed
from riata.solvers.base import Settings


@dataclass(frozen=True, eq=False)
class HeldOutPredictor:
    """Fits the folds again when asked, so that cross-validation need keep none of their fits."""

    declaration: Declaration
    folds: list[tuple[Array | None, Array, Array | None]]  # as in `Split`; None trains on all the other rows
    solver: str
    settings: Settings
    relaxation: float | None = None

    @classmethod
    def of(
        cls, declaration: Declaration, splits: list[Split], solver: str, settings: Settings
    ) -> "HeldOutPredictor":
        n = len(declaration.loss)
        folds = []
        for train, test, held in splits:
            whole = held is None and (np.bincount(np.append(train, test), minlength=n) == 1).all()
            folds.append((None if whole else train, test, held))
        return cls(declaration, folds, solver, Settings(settings.tol, settings.max_iter))

    @checked_once()
    def __call__(self, lams: Array) -> Array:
        """At the last of the decreasing `lams`. A fit that is not convex depends on those before."""
        n = len(self.declaration.loss)
        lams = lams[-1:] if self.declaration.problem.convex else lams
        total = None
        times = np.zeros(n)
        solved = []
        for train, test, held in self.folds:
            split = Split(np.delete(np.arange(n), test) if train is None else train, test, held)
            try:
                fit = self._fit(split, lams)
            except UnboundedError:
                continue
            means = fit.loss.mean(fit.declaration.link_at_rows(fit.solution, test)[0])
            total = np.zeros((n, *means.shape[1:])) if total is None else total
            np.add.at(total, test, means)
            np.add.at(times, test, 1)
            solved.append(fit.solution)
        if total is None:
            raise UnboundedError("no fold has a finite fit at lam_min")
        FitLog.of(solved).warn(self.settings.tol, "the held-out predictions")
        return (total.T / np.where(times > 0, times, np.nan)).T

    def _fit(self, split: Split, lams: Array) -> Fit:
        trained = resampled(self.declaration, split.multiples(len(self.declaration.loss)))
        solution = solve_path(trained.problem, lams, self.solver, self.settings).take(
            np.array([len(lams) - 1])
        )
        if self.relaxation is not None:
            solution = relaxed(trained.problem, solution, np.array([self.relaxation]), self.settings)[0]
        return Fit.of(trained, solution, self.solver, self.settings.tol)
