"""Fitting a fold or a resample, which may have no finite fit where the whole data has one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata._common.errors import UnboundedError, warn
from riata.losses.base import Loss
from riata.problem import Problem
from riata.problem.declaration import Declaration
from riata.problem.solutions import Solutions
from riata.solvers import dispatch
from riata.solvers.base import Settings
from riata.solvers.grid import default_lams


@dataclass(frozen=True, eq=False)
class FitLog:
    """The lam and KKT residual of every fit behind a result. The caller warns once."""

    lams: Array
    kkt: Array
    notes: tuple[str, ...] = ()  # on the folds, lams or resamples that were left out

    @classmethod
    def of(cls, parts: Any, *notes: str) -> "FitLog":
        lams = np.concatenate([np.zeros(0), *(part.lams for part in parts)])
        kkt = np.concatenate([np.zeros(0), *(part.kkt for part in parts)])
        return cls(lams, kkt, notes)

    def warn(self, tol: float, procedure: str) -> None:
        dispatch.warn_unless_ok(self.lams, self.kkt, tol, f"fits in {procedure}")
        if self.notes:
            warn(f"in {procedure}: {' '.join(self.notes)}")


def resampled(declaration: Declaration, multiples: Array) -> Declaration:
    """The model of a fold or a resample. UnboundedError says that its response cannot be fitted."""
    loss = declaration.loss
    rows = np.flatnonzero(loss.weights * multiples)
    if not len(rows):
        raise UnboundedError("no rows of positive weight are left")
    try:
        loss.take(rows).validate()
    except ValueError as error:
        raise UnboundedError(f"{error}{_rarest_class(loss)}") from None
    return declaration.reweighted(multiples)


def own_grid(declaration: Declaration, count: int = 100) -> Array:
    """The default lams of a fold or a resample, which owe nothing to the other rows."""
    problem = declaration.problem
    return default_lams(problem, dispatch.lam_max(problem), count, None, declaration.min_ratio())


def solve_path(problem: Problem, lams: Array, solver: str, settings: Settings) -> Solutions:
    return dispatch.solve(problem, dispatch.choose(problem, solver), lams, settings)


def finite_path(problem: Problem, lams: Array, solver: str, settings: Settings) -> Solutions:
    """Solutions at those of the decreasing `lams` that have a finite one; UnboundedError if none has."""
    try:
        return solve_path(problem, lams, solver, settings)
    except UnboundedError:
        if settings.may_stop or len(lams) == 1:
            raise
    return solve_path(problem, lams, solver, replace(settings, may_stop=True))


def _rarest_class(loss: Loss) -> str:
    if loss.classes is None or loss.fold_strata is None:
        return ""
    counts = np.bincount(loss.fold_strata, loss.row_counts, len(loss.classes)).astype(int)
    rarest = int(np.argmin(counts))
    return f" (class {loss.classes.tolist()[rarest]!r} is too rare: it has {counts[rarest]} row(s))"
