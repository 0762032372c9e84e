"""Scoring a path on held-out rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import EPS, Array
from riata._common.errors import UnboundedError
from riata.problem import Point
from riata.problem.declaration import Declaration
from riata.problem.solutions import Solutions
from riata.problem.underfitting import SATURATED
from riata.results.cross_validation import HIGHER_IS_BETTER, CrossValidation, as_error
from riata.results.path import Path
from riata.results.tuning import best_curve
from riata.selection.folds import Split, live_splits
from riata.selection.held_out import HeldOutPredictor
from riata.selection.refitting import FitLog, finite_path, resampled, solve_path
from riata.selection.relaxation import relaxed
from riata.selection.scoring import FoldScores, held_out, summarise, why_not_finite
from riata.selection.shared_gram import SharedGram
from riata.selection.workers import Workers
from riata.solvers import dispatch
from riata.solvers.base import Settings
from riata.solvers.continuation import further_lams, leading

MIN_GAIN = 1e-4  # of the score, over the last halving of lam
LARGE_GAIN = 0.1  # likewise: such a fit is still far from the best, however well it fits its own rows


def check_measure(declaration: Declaration, measure: str) -> None:
    loss = declaration.loss
    checks.choice(measure, f"measure, for the loss {type(loss).__name__},", loss.measures)


def score_splits(
    declaration: Declaration,
    lams: Array,
    splits: list[Split],
    measure: str,
    solver: str,
    settings: Settings,
    workers: Workers,
    *,
    open_ended: bool = False,
    relaxations: Array | None = None,
) -> tuple[list[CrossValidation], FitLog]:
    """One curve of scores, or one for each of a lasso's `relaxations`.

    `settings.may_stop` says that `lams` is a geometric grid; `open_ended`, that it may be carried on.
    """
    predictor = HeldOutPredictor.of(declaration, splits, solver, settings)
    splits = live_splits(declaration, splits)
    chosen = dispatch.choose(declaration.problem, solver)
    shared = SharedGram.of(declaration, splits) if chosen.name == "fast" else None
    negated, place = np.unique(-lams, return_inverse=True)
    task = _FoldTask(declaration, shared, -negated, measure, solver, relaxations)
    solutions, *folds = workers.run(task, [(None, None), *((split, None) for split in splits)], settings)
    order = np.arange(len(solutions)) if settings.may_stop else place
    solutions = solutions.take(order)
    folds = [fold.take(order) for fold in folds]

    extending = open_ended
    while True:
        path = Path(declaration, solutions, chosen, settings.tol)
        curves = summarise(path, measure, splits, folds, trim=settings.may_stop)
        decades = _decades_to_add(curves) if extending else 0.0
        if not decades:
            break
        more = further_lams(lams, solutions.lams[-1], decades)
        if not len(more):
            break
        longer = _extended(replace(task, lams=more), solutions, splits, folds, settings, workers)
        extending = len(longer[0]) == len(solutions) + len(more)
        solutions, folds = longer

    curves = [
        replace(curve, open_ended=open_ended, predictor=replace(predictor, relaxation=relaxation))
        for curve, relaxation in zip(curves, [None] if relaxations is None else relaxations, strict=True)
    ]
    kkt = np.vstack([solutions.kkt, *(fold.kkt for fold in folds)])
    solved = np.vstack([np.ones(len(solutions), dtype=bool), ~np.isnan(kkt[1:])])
    notes = tuple(curves[int(np.argmax([len(curve.lost_lams) for curve in curves]))].notes())
    return curves, FitLog(np.broadcast_to(solutions.lams, kkt.shape)[solved], kkt[solved], notes)


def _decades_to_add(curves: list[CrossValidation]) -> float:
    """How much further down a default grid should go: 0 if it has reached the best fit."""
    path = curves[0].path
    if path.stopped or not path.solutions.kkt[-1] <= path.tol:
        return 0.0
    curves = [curve for curve in curves if np.isfinite(curve.mean[-1])]
    if not curves:
        return 0.0
    if path.declaration.underfits(path.solutions.point(len(path) - 1)):
        return 1.0
    cv = curves[best_curve(curves)]
    lams = cv.lams
    error = as_error(cv.mean, cv.measure)
    if len(lams) < 2 or cv.lam_min > lams[-1]:
        return 0.0
    before = error[max(int(np.count_nonzero(lams >= 2 * lams[-1])) - 1, 0)]
    gain = before - error[-1]
    if not gain > MIN_GAIN * abs(error[-1]) + EPS * abs(error[0]):
        return 0.0
    problem = path.declaration.problem
    # A wide fit may explain nearly all of its own rows and yet be far from the best: then the gain is large.
    interpolates = problem.design.shape[1] >= len(problem.loss) and gain < LARGE_GAIN * abs(error[-1])
    may_saturate = interpolates or problem.loss.classes is not None
    return 0.0 if may_saturate and path[-1:].deviance_explained[0] > SATURATED else 0.5


def _extended(
    task: "_FoldTask",
    solutions: Solutions,
    splits: list[Split],
    folds: list[FoldScores],
    settings: Settings,
    workers: Workers,
) -> tuple[Solutions, list[FoldScores]]:
    """The path and the folds' scores with the task's lams added, as far as all the fits are certified."""
    unfinished = [number for number, fold in enumerate(folds) if fold.last is not None]
    jobs = [(None, solutions.point(len(solutions) - 1)), *((splits[n], folds[n].last) for n in unfinished)]
    more, *outcomes = workers.run(task, jobs, settings)
    if more is None:
        return solutions, folds
    missed = np.vstack([outcome.kkt[:, : len(more)] for outcome in outcomes]) > settings.tol
    index = np.arange(leading((more.kkt <= settings.tol) & ~missed.any(axis=0)))
    added = dict(zip(unfinished, outcomes, strict=True))
    folds = [fold.followed_by(added.get(n, task.unscored()).take(index)) for n, fold in enumerate(folds)]
    return solutions.followed_by(more.take(index)), folds


@dataclass(frozen=True, eq=False)
class _FoldTask:
    """Given a split and a warm start, its `FoldScores`; given no split, the solutions on all the data."""

    declaration: Declaration
    shared: SharedGram | None
    lams: Array
    measure: str
    solver: str
    relaxations: Array | None

    def __call__(self, job: tuple[Split | None, Point | None], settings: Settings) -> Any:
        split, start = job
        settings = replace(settings, start=start)
        try:
            if split is None:
                return solve_path(self._problem(self.declaration), self.lams, self.solver, settings)
            return self._score(split, settings)
        except UnboundedError as error:
            if split is None and start is None:
                raise
            return None if split is None else replace(self.unscored(), cause=str(error))

    def unscored(self) -> FoldScores:
        shape = (1 if self.relaxations is None else len(self.relaxations), len(self.lams))
        return FoldScores(np.full(shape, np.nan), np.full(shape, np.nan))

    def _problem(self, trained: Declaration) -> Any:
        return self.shared.with_gram(trained) if self.shared else trained.problem

    def _score(self, split: Split, settings: Settings) -> FoldScores:
        whole = self.declaration
        fold = self.unscored()
        trained = resampled(whole, split.multiples(len(whole.loss)))
        path = finite_path(self._problem(trained), self.lams, self.solver, settings)
        # The fits to score, and where their scores go.
        fits = path
        place = (np.zeros(len(path), np.intp), np.arange(len(path)))
        saturated = settings.may_stop and "saturated" in (path.stopped or "")
        cause = None if saturated else path.stopped
        if self.relaxations is not None:
            fits, place, unbounded = relaxed(trained.problem, path, self.relaxations, settings)
            cause = cause or unbounded
        scores = held_out(whole, trained, fits, split, self.measure)
        if self.measure not in HIGHER_IS_BETTER:  # a ranking may be undefined; any other NaN is an overflow
            scores = np.where(np.isnan(scores), np.inf, scores)
        fold.scores[place] = scores
        fold.kkt[place] = np.nan_to_num(np.maximum(fits.kkt, path.kkt[place[1]]), nan=np.inf)
        if np.isinf(scores).any():
            worst = fits.take(np.flatnonzero(np.isinf(scores))[-1:])
            cause = why_not_finite(trained, worst, split.test, self.measure)
        last = None if path.stopped else path.point(len(path) - 1)
        return replace(fold, last=last, cause=cause, saturated=saturated)
