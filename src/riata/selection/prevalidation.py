"""Predicting each row by a model that was fitted and tuned without it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata._common.errors import UnboundedError
from riata.problem.declaration import Declaration
from riata.results.cross_validation import listed
from riata.selection.cross_validation import score_splits
from riata.selection.folds import DEFAULT_FOLDS, Split, make_splits
from riata.selection.refitting import FitLog, own_grid, resampled
from riata.selection.sampling import read_groups
from riata.selection.workers import Workers
from riata.solvers.base import Settings


def prevalidate(
    declaration: Declaration,
    lams: Array | None,
    folds: Any,
    groups: Any,
    rule: str,
    measure: str,
    seed: int | None,
    solver: str,
    settings: Settings,
    workers: Workers,
) -> Array:
    n = len(declaration.loss)
    splits = make_splits(declaration, folds, seed, groups, whole_rows=True)
    tested = np.concatenate([split.test for split in splits])
    if not np.array_equal(np.sort(tested), np.arange(n)):
        raise ValueError("folds must hold out each row exactly once, for pre-validation to predict it")
    labels = np.empty(n, np.intp)
    labels[tested] = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
    task = _PrevalidationTask(
        declaration, lams, labels, read_groups(declaration, groups), rule, measure, seed, solver
    )
    outcomes = dict(enumerate(workers.run(task, splits, settings)))
    lost = {number: cause for number, cause in outcomes.items() if isinstance(cause, str)}
    found = {number: outcome for number, outcome in outcomes.items() if number not in lost}
    first = min(lost, default=0)
    if not found:
        raise UnboundedError(f"no fold has a finite fit. Without fold {first}, {lost[first]}")

    etas = np.full((n, *declaration.loss.outputs), np.nan)
    for number, (eta, _) in found.items():
        etas[splits[number].test] = eta
    notes = []
    if lost:
        rows = np.flatnonzero(np.isin(labels, list(lost)))
        notes.append(
            f"{len(lost)} of {len(splits)} folds had no finite fit, so the scores of their {len(rows)} rows "
            f"are NaN ({listed(rows.tolist())}). Without fold {first}, {lost[first]}."
        )
    if inner := {number: log.notes for number, (_, log) in found.items() if log.notes}:
        notes.append(
            f"The tuning for fold(s) {listed(list(inner))} lost inner folds or lams. For fold {min(inner)}: "
            + " ".join(inner[min(inner)])
        )
    FitLog.of([log for _, log in found.values()], *notes).warn(settings.tol, "pre-validation")
    return etas


@dataclass(frozen=True, eq=False)
class _PrevalidationTask:
    """Given a split, the predictions of its test rows and the fits behind them; or why there are none."""

    declaration: Declaration
    lams: Array | None
    labels: Array  # the fold of each row
    groups: Array | None
    rule: str
    measure: str
    seed: int | None
    solver: str

    def __call__(self, split: Split, settings: Settings) -> tuple[Array, FitLog] | str:
        try:
            trained = resampled(self.declaration, split.multiples(len(self.labels)))
            grid = own_grid(trained) if self.lams is None else self.lams
            arguments = (self._inner_splits(trained), self.measure, self.solver, settings, Workers())
            (cv,), log = score_splits(trained, grid, *arguments, open_ended=self.lams is None)
        except UnboundedError as error:
            return str(error)
        solution = cv.fit(self.rule).solution
        eta = trained.link_at_rows(solution, split.test)[0]
        loss = trained.loss
        if not loss.has_intercept:  # the level is arbitrary, and must not differ by fold
            live = np.flatnonzero(loss.weights)
            eta = eta - np.average(
                trained.link_at_rows(solution, live)[0], axis=0, weights=loss.weights[live]
            )
        return eta, log

    def _inner_splits(self, trained: Declaration) -> list[Split]:
        """The other folds serve as the inner ones, so that rows which share a label are never parted."""
        others = np.unique(self.labels[trained.loss.weights > 0])
        if len(others) < 2:
            return make_splits(trained, DEFAULT_FOLDS, self.seed, self.groups)
        inner = np.searchsorted(others, self.labels) % min(len(others), DEFAULT_FOLDS)
        return make_splits(trained, inner, self.seed, self.labels)
