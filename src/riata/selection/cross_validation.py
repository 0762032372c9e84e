"""Scoring a path on held-out rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Array
from riata.declarations.base import Declaration
from riata.problem import Problem
from riata.results.cross_validation import CrossValidation
from riata.results.path import Path
from riata.selection.folds import Split, make_splits
from riata.selection.shared_gram import SharedGram
from riata.selection.workers import Workers
from riata.solver import Settings, Solutions
from riata.solving import dispatch
from riata.solving.grid import default_lams


@dataclass(frozen=True, eq=False)
class Attempts:
    """The lam and KKT residual of every fit behind a result. Workers return these; the caller warns once."""

    lams: Array
    kkt: Array

    @classmethod
    def of(cls, parts: Any) -> "Attempts":
        return cls(
            np.concatenate([part.lams for part in parts]), np.concatenate([part.kkt for part in parts])
        )

    def warn_unless_ok(self, tol: float, procedure: str) -> None:
        dispatch.warn_unless_ok(self.lams, self.kkt, tol, f"fits in {procedure}")


def cross_validate(
    declaration: Declaration,
    lams: Array,
    folds: Any,
    measure: str,
    seed: int | None,
    solver: str,
    settings: Settings,
    n_jobs: int | None,
    progress: bool,
) -> CrossValidation:
    """`settings.may_stop` says that `lams` is a default grid."""
    check_measure(declaration, measure)
    splits = make_splits(declaration, folds, seed)
    chosen = dispatch.choose(declaration.problem, solver)
    workers = Workers.suited(declaration, chosen, n_jobs, "cross-validation" if progress else None)
    cv, attempts = score_splits(declaration, lams, splits, measure, solver, settings, workers)
    attempts.warn_unless_ok(settings.tol, "cross-validation")
    return cv


def score_splits(
    declaration: Declaration,
    lams: Array,
    splits: list[Split],
    measure: str,
    solver: str,
    settings: Settings,
    workers: Workers,
) -> tuple[CrossValidation, Attempts]:
    splits = live_splits(declaration, splits)
    chosen = dispatch.choose(declaration.problem, solver)
    shared = SharedGram.of(declaration, splits) if chosen.name == "fast" else None
    task = partial(_fit_and_score, declaration, shared, lams, measure, solver)
    solutions, *outcomes = workers.run(task, [None, *splits], settings)
    reached = min(len(solutions), *(len(scores) for scores, _ in outcomes))
    if reached < len(solutions):
        solutions = replace(solutions.take(np.arange(reached)), stopped="the fit of a fold saturated")
    scores, kkt = (np.array([outcome[part][:reached] for outcome in outcomes]) for part in (0, 1))
    path = Path(declaration, solutions, chosen, settings.tol)
    attempts = Attempts(np.tile(solutions.lams, 1 + len(kkt)), np.append(solutions.kkt, kkt))
    return summarise(path, measure, splits, scores, kkt), attempts


def summarise(path: Path, measure: str, splits: list[Split], scores: Array, kkt: Array) -> CrossValidation:
    """Leaves out the folds that have no score, and the scores of fits that are not certified."""
    scored = ~np.isnan(scores).all(axis=1)  # a fold of one class has no AUC
    if not scored.any():
        raise ValueError(
            f"measure {measure!r} is undefined on every fold: use fewer folds or another measure"
        )
    weights = np.array([path.declaration.loss.weights[test].sum() for _, test in splits])
    return CrossValidation(path, measure, np.where(kkt <= path.tol, scores, np.nan)[scored], weights[scored])


def live_splits(declaration: Declaration, splits: list[Split]) -> list[Split]:
    """The splits without their rows of zero weight."""
    live = declaration.loss.weights > 0
    if not live.all():
        splits = [(train[live[train]], test[live[test]]) for train, test in splits]
    if not (splits := [(train, test) for train, test in splits if len(test)]):
        raise ValueError("folds holds out no row of positive weight")
    return splits


def check_measure(declaration: Declaration, measure: str) -> None:
    loss = declaration.loss
    checks.choice(measure, f"measure, for the loss {type(loss).__name__},", loss.measures)


def on_rows(declaration: Declaration, rows: Array) -> Declaration:
    return declaration.reweighted(np.bincount(rows, minlength=len(declaration.loss)))


def own_grid(declaration: Declaration, count: int = 100) -> Array:
    """The default lams of a fold or a resample, which owe nothing to the other rows."""
    problem = declaration.problem
    return default_lams(problem, dispatch.lam_max(problem), count, None, declaration.min_ratio())


def solve_path(problem: Problem, lams: Array, solver: str, settings: Settings) -> Solutions:
    return dispatch.solve(problem, dispatch.choose(problem, solver), lams, settings)


def held_out(
    whole: Declaration, trained: Declaration, solutions: Solutions, split: Split, measure: str
) -> Array:
    with np.errstate(over="ignore"):
        return whole.loss.held_out(measure, partial(trained.link_at_rows, solutions), *split)


def _fit_and_score(
    declaration: Declaration,
    shared: SharedGram | None,
    lams: Array,
    measure: str,
    solver: str,
    split: Split | None,
    settings: Settings,
) -> Any:
    """For a split, its scores and KKT residuals; for None, the solutions on all the data."""
    trained = declaration if split is None else on_rows(declaration, split[0])
    solutions = solve_path(shared.informed(trained) if shared else trained.problem, lams, solver, settings)
    if split is None:
        return solutions
    return held_out(declaration, trained, solutions, split, measure), solutions.kkt
