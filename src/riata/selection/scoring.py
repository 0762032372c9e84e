"""The held-out scores of each fold, and what to make of those that are missing."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from riata._common.arrays import Array
from riata._common.errors import UnboundedError
from riata.problem import Point
from riata.problem.declaration import Declaration
from riata.problem.solutions import Solutions
from riata.results.cross_validation import CrossValidation, as_error
from riata.results.path import Path
from riata.selection.folds import Split, repeats


@dataclass(frozen=True, eq=False)
class FoldScores:
    """One fold's results at decreasing lams: a row a curve, and NaN where there is no fit."""

    scores: Array
    kkt: Array
    last: Point | None = None  # to carry on from; None if the fold's path has ended
    cause: str | None = None  # of the fits or scores that are not finite
    saturated: bool = False  # its path ended as a default one may, with nothing amiss

    def followed_by(self, other: "FoldScores") -> "FoldScores":
        scores = np.hstack([self.scores, other.scores])
        kkt = np.hstack([self.kkt, other.kkt])
        saturated = self.saturated or other.saturated
        return FoldScores(scores, kkt, other.last, self.cause or other.cause, saturated)

    def take(self, index: Array) -> "FoldScores":
        return replace(self, scores=self.scores[:, index], kkt=self.kkt[:, index])


def held_out(
    whole: Declaration, trained: Declaration, solutions: Solutions, split: Split, measure: str
) -> Array:
    loss = whole.loss
    eta = partial(trained.link_at_rows, solutions)
    train, test, held = split
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        if held is None:
            return loss.held_out(measure, eta, train, test)
        # Write each row that is on both sides twice, with its share of the count each time.
        rows = np.append(train, test)
        loss = loss.take(rows).resampled(np.append(1 - held[train], held[test]))

        def eta_of_copies(copies: Array) -> Array:
            distinct, place = np.unique(rows[copies], return_inverse=True)
            return eta(distinct)[:, place]

        return loss.held_out(measure, eta_of_copies, *np.split(np.arange(len(rows)), [len(train)]))


def why_not_finite(trained: Declaration, solution: Solutions, test: Array, measure: str) -> str:
    """For a fit whose score overflows: the row whose prediction is the most extreme."""
    sizes = abs(trained.link_at_rows(solution, test)[0]).reshape(len(test), -1).max(axis=1)
    worst = int(np.argmax(sizes))
    return (
        f"the held-out {measure} is infinite: row {test[worst]} has a linear predictor of size "
        f"{sizes[worst]:.3g}, so look for an outlier there"
    )


def summarise(
    path: Path, measure: str, splits: list[Split], folds: list[FoldScores], trim: bool
) -> list[CrossValidation]:
    """A result for each curve, all on the same folds. `trim` drops the lost lams at the end of the path."""
    scores = np.array([fold.scores for fold in folds])  # fold, curve, lam
    kkt = np.array([fold.kkt for fold in folds])
    undefined = f"measure {measure!r} is undefined on its rows"
    causes = [fold.cause or ("its fit saturates" if fold.saturated else undefined) for fold in folds]
    if not np.isfinite(scores).any():
        if not any(fold.cause for fold in folds):
            raise ValueError(
                f"measure {measure!r} is undefined on every fold: use fewer folds or another measure"
            )
        number = next(number for number, fold in enumerate(folds) if fold.cause)
        raise UnboundedError(f"no fold has a finite fit and score. In fold {number}, {causes[number]}")

    loss = path.declaration.loss
    weights = np.array([split.tested(loss.weights) for split in splits])
    kept = kept_folds(as_error(scores, measure).reshape(len(folds), -1), weights)
    lost_folds = {int(number): causes[number] for number in np.flatnonzero(~kept)}
    kept_splits = [split for split, keep in zip(splits, kept, strict=True) if keep]
    whole = np.isfinite(scores[kept]).all(axis=0)
    usable = np.where(np.isfinite(scores) & (kkt <= path.tol), scores, np.nan)[kept]
    failing = [n for n in np.flatnonzero(kept) if folds[n].cause and not np.isfinite(scores[n]).all()]
    cause = f"in fold {failing[0]}, {causes[failing[0]]}" if failing else None

    lams = path.lams
    reached = np.flatnonzero(whole.any(axis=0)).max(initial=-1) + 1
    if trim and 0 < reached < len(path):
        stopped = f"below this lam, {cause}" if cause else "the fit of a fold saturated"
        path = replace(path, solutions=replace(path.solutions.take(np.arange(reached)), stopped=stopped))
    return [
        CrossValidation(
            path,
            measure,
            usable[:, curve, : len(path)],
            weights[kept],
            repeats=repeats(kept_splits, len(loss)),
            single_rows=any(len(split.test) == 1 for split in splits),
            lost_folds=lost_folds,
            lost_lams=lams[~whole[curve]],
            cause=cause,
        )
        for curve in range(len(whole))
    ]


def kept_folds(errors: Array, weights: Array) -> Array:
    """Which folds to keep, given their errors (a row each). A lam is lost if a kept fold has none there.

    A minority of folds must not decide the outcome by what they lack. So a fold goes if its error overflows,
    or if it has none at any lam that the complete folds rate within one standard error of their best.
    Otherwise it stays, and the lams go.
    """
    finite = np.isfinite(errors)
    if finite.all():
        return finite[:, 0]
    kept = finite.any(axis=1)
    overflows = np.isinf(errors).any(axis=1)
    if 2 * np.count_nonzero(kept & overflows) < kept.sum():
        kept &= ~overflows
    shared = 2 * finite[kept].sum(axis=0) > kept.sum()
    complete = kept & finite[:, shared].all(axis=1)
    if not (shared.any() and complete.any()):
        return kept & finite[:, np.argmax(finite[kept].sum(axis=0))]
    errors = errors[complete][:, shared]
    finite = finite[:, shared]
    mean = np.average(errors, axis=0, weights=weights[complete])
    best = np.argmin(mean)
    with np.errstate(over="ignore"):
        good = mean <= mean[best] + errors[:, best].std() / np.sqrt(len(errors))
    return kept & finite[:, np.argmax(good * finite[kept].sum(axis=0))]
