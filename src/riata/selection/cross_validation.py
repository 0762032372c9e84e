"""Scoring a path on held-out rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Array
from riata.declarations.base import Declaration
from riata.results.cross_validation import CrossValidation
from riata.results.path import Path
from riata.selection.folds import Split, make_splits
from riata.selection.workers import run_all
from riata.solver import Settings
from riata.solving.dispatch import choose, solve, warn_unless_ok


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
    weights = declaration.loss.weights
    checks.choice(
        measure, f"measure, for the loss {type(declaration.loss).__name__},", declaration.loss.measures
    )
    splits = [
        (train[weights[train] > 0], test[weights[test] > 0])
        for train, test in make_splits(declaration, folds, seed)
    ]
    splits = [(train, test) for train, test in splits if len(test)]
    chosen = choose(declaration.problem, solver)
    if n_jobs is None and chosen.name != "fast":
        n_jobs = 1  # cvxpy holds the GIL
    jobs = [(declaration, split, lams, measure, solver, settings) for split in (None, *splits)]
    solutions, *outcomes = run_all(_fit_and_score, jobs, n_jobs, "cross-validation", progress)

    kkts = [solutions.kkt, *(kkt for _, kkt in outcomes)]
    reached = min(map(len, kkts))
    if reached < len(solutions):
        solutions = replace(solutions.take(np.arange(reached)), stopped="the fit of a fold saturated")
    kkt = np.array([each[:reached] for each in kkts])
    warn_unless_ok(np.tile(solutions.lams, len(kkt)), kkt.ravel(), settings.tol, "fits in cross-validation")
    scores = np.array([score[:reached] for score, _ in outcomes])
    scored = ~np.isnan(scores).all(axis=1)  # a fold of one class has no AUC
    if not scored.any():
        raise ValueError(
            f"measure {measure!r} is undefined on every fold: use fewer folds or another measure"
        )
    scores = np.where(kkt[1:] <= settings.tol, scores, np.nan)
    fold_weights = np.array([weights[test].sum() for _, test in splits])
    path = Path(declaration, solutions, chosen, settings.tol)
    return CrossValidation(path, measure, scores[scored], fold_weights[scored])


def _fit_and_score(
    declaration: Declaration, split: Split | None, lams: Array, measure: str, solver: str, settings: Settings
) -> Any:
    """For a split, its scores and KKT residuals; for None, the solutions on all the data."""
    if split is None:
        return solve(declaration.problem, choose(declaration.problem, solver), lams, settings)
    train, test = split
    trained = declaration.reweighted(np.bincount(train, minlength=len(declaration.loss)))
    solutions = solve(trained.problem, choose(trained.problem, solver), lams, settings)
    with np.errstate(over="ignore"):
        scores = declaration.loss.held_out(
            measure, lambda rows: trained.link_at_rows(solutions, rows), train, test
        )
    return scores, solutions.kkt
