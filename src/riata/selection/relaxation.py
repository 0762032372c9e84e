"""The relaxed lasso: select at lam, then refit the selected columns at a smaller lam."""

from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array
from riata.declarations.base import Declaration
from riata.design.columns import Columns
from riata.design.dense import Dense
from riata.penalties.elastic_net import AbsoluteSum
from riata.penalties.grouping import flat_index
from riata.problem import Problem
from riata.results.cross_validation import CrossValidation
from riata.results.path import Path
from riata.selection.cross_validation import Attempts, held_out, live_splits, on_rows, solve_path, summarise
from riata.selection.folds import Split
from riata.selection.workers import Workers
from riata.solver import Settings, Solutions


def relaxed_curves(
    path: Path, relaxations: Array, splits: list[Split], measure: str, workers: Workers
) -> list[CrossValidation]:
    """For each relaxation, the held-out scores at the lams of a lasso path."""
    splits = live_splits(path.declaration, splits)
    task = partial(_score_fold, path.declaration, path.lams, relaxations, measure)
    outcomes = workers.run(task, splits, Settings(path.tol))
    scores, kkt = (np.array(part) for part in zip(*outcomes, strict=True))  # fold, lam, relaxation
    lams = np.broadcast_to(np.outer(path.lams, relaxations), kkt.shape)
    Attempts(lams.ravel(), kkt.ravel()).warn_unless_ok(path.tol, "the relaxed lasso")
    return [summarise(path, measure, splits, scores[..., i], kkt[..., i]) for i in range(len(relaxations))]


def _score_fold(
    declaration: Declaration, lams: Array, relaxations: Array, measure: str, split: Split, settings: Settings
) -> tuple[Array, Array]:
    trained = on_rows(declaration, split[0])
    problem, lasso = trained.problem, solve_path(trained.problem, lams, "auto", settings)
    coefs = sp.csr_array(lasso.coefs)

    def support(i: int) -> list[int]:
        return np.union1d(coefs[[i]].nonzero()[1] // problem.width, problem.free).tolist()

    parts = [
        _relax(problem, np.array(columns, np.intp), lasso.take(np.array(list(run))), relaxations, settings)
        for columns, run in groupby(range(len(lasso)), support)
    ]
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("lams", "intercepts", "kkt")
    }
    relaxed = Solutions(coefs=sp.vstack([part.coefs for part in parts], format="csr"), **joined)
    scores = held_out(declaration, trained, relaxed, split, measure).reshape(len(lasso), -1)
    return scores, np.maximum(relaxed.kkt.reshape(len(lasso), -1), lasso.kkt[:, None])


def _relax(problem: Problem, columns: Array, lasso: Solutions, relaxations: Array, settings: Settings) -> Any:
    """For a run of fits that select the same `columns`: the lasso on those, at each lam * relaxation."""
    if not len(columns):
        return lasso.take(np.repeat(np.arange(len(lasso)), len(relaxations)))
    flat = flat_index(columns, problem.width)
    narrow = replace(
        problem,
        design=Dense(np.ascontiguousarray(problem.design.columns(columns))),
        terms=(AbsoluteSum(problem.blocks.l1.rate[flat]),),
        norms=problem.norms[columns],
        columns=Columns(len(columns)),
    )
    start = lasso.point(0)
    settings = replace(settings, start=replace(start, coef=start.coef[flat]))
    solutions = solve_path(narrow, np.outer(lasso.lams, relaxations).ravel(), "auto", settings)
    coefs = sp.csr_array(solutions.coefs)
    wide = sp.csr_array((coefs.data, flat[coefs.indices], coefs.indptr), (len(solutions), problem.size))
    return replace(solutions, coefs=wide)
