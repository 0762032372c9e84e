"""Predicting each row by a model that was fitted and tuned without it."""

from functools import partial
from typing import Any

import numpy as np

from riata.arrays import Array
from riata.declarations.base import Declaration
from riata.selection.cross_validation import Attempts, on_rows, own_grid, score_splits
from riata.selection.folds import Split, make_splits
from riata.selection.workers import Workers
from riata.solver import Settings

MOST_INNER_FOLDS = 10


def prevalidate(
    declaration: Declaration,
    lams: Array | None,
    folds: Any,
    rule: str,
    measure: str,
    seed: int | None,
    solver: str,
    settings: Settings,
    workers: Workers,
) -> Array:
    n, splits = len(declaration.loss), make_splits(declaration, folds, seed)
    tested = np.concatenate([test for _, test in splits])
    if not np.array_equal(np.sort(tested), np.arange(n)):
        raise ValueError("folds must hold out each row exactly once, for pre-validation to predict it")
    labels = np.empty(n, np.intp)
    labels[tested] = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
    task = partial(_tune_and_predict, declaration, lams, labels, rule, measure, seed, solver)
    etas, attempts = zip(*workers.run(task, splits, settings), strict=True)
    Attempts.of(attempts).warn_unless_ok(settings.tol, "pre-validation")
    return np.concatenate(etas)[np.argsort(tested)]


def _tune_and_predict(
    declaration: Declaration,
    lams: Array | None,
    labels: Array,
    rule: str,
    measure: str,
    seed: int | None,
    solver: str,
    split: Split,
    settings: Settings,
) -> tuple[Array, Attempts]:
    train, test = split
    trained = on_rows(declaration, train)
    live = np.flatnonzero(trained.loss.weights)
    # The other folds serve as the inner ones, so that rows which share a label are never parted.
    others = np.unique(labels[live])
    inner: Any = np.searchsorted(others, labels) % min(len(others), MOST_INNER_FOLDS)
    if len(others) < 2:
        inner = min(len(live), MOST_INNER_FOLDS)
    grid = own_grid(trained) if lams is None else lams
    splits = make_splits(trained, inner, seed)
    cv, attempts = score_splits(trained, grid, splits, measure, solver, settings, Workers())
    solution = cv.fit(rule).solution
    eta = trained.link_at_rows(solution, test)[0]
    if not (loss := trained.loss).has_intercept:  # the level is arbitrary, and must not differ between folds
        fitted = trained.link_at_rows(solution, live)[0] - (0.0 if loss.offset is None else loss.offset[live])
        eta = eta - np.average(fitted, axis=0, weights=loss.weights[live])
    return eta, attempts
