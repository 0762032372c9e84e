"""How often each column is selected when the rows are resampled."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata import checks
from riata.arrays import Array
from riata.declarations.base import Declaration
from riata.declarations.svm import KernelMachine
from riata.results.selection import Selection, StabilitySelection
from riata.selection.cross_validation import Attempts, on_rows, own_grid, solve_path
from riata.selection.folds import bootstrap_counts, check_trainable, halves
from riata.selection.workers import Workers
from riata.solver import Settings

MOST_KEPT = 20_000_000  # coefficients, over all the resamples
STRIDE = 15  # lams solved at a time, until enough columns have entered


def bootstrap(
    declaration: Declaration,
    lam: float,
    n: int,
    seed: int | None,
    solver: str,
    settings: Settings,
    workers: Workers,
) -> Selection:
    keep = n * int(np.prod(declaration.shape)) <= MOST_KEPT and not isinstance(declaration, KernelMachine)
    task = partial(_refit, declaration, lam, solver, keep)
    seeds = np.random.SeedSequence(seed).spawn(n)
    names, chosen, coefs, attempts = zip(*workers.run(task, seeds, settings), strict=True)
    Attempts.of(attempts).warn_unless_ok(settings.tol, "the bootstrap")
    frequency = np.bincount(np.concatenate(chosen), minlength=len(names[0])) / n
    return Selection(declaration, names[0], frequency, n, lam, None if coefs[0] is None else np.array(coefs))


def _refit(
    declaration: Declaration, lam: float, solver: str, keep: bool, seed: Any, settings: Settings
) -> tuple[list[str] | None, Array, Array | None, Attempts]:
    resampled = declaration.reweighted(bootstrap_counts(declaration.loss, np.random.default_rng(seed)))
    solution = solve_path(resampled.problem, np.array([lam]), solver, settings)
    coef = None
    if keep and resampled.columns is declaration.columns:  # coefficients of a refitted basis do not compare
        coef = sp.csr_array(resampled.to_caller(solution)[0]).toarray().reshape(declaration.shape)
    names, chosen = resampled.selected(solution)
    first = seed.spawn_key == (0,)  # the names are long, and need be sent back only once
    return names if first else None, chosen.nonzero()[1], coef, Attempts.of([solution])


def stability_selection(
    declaration: Declaration,
    names: list[str],
    always: Array,
    q: int | None,
    threshold: float,
    n: int,
    seed: int | None,
    solver: str,
    settings: Settings,
    workers: Workers,
) -> StabilitySelection:
    """`always` marks what the null model holds: it counts neither towards q nor among the candidates."""
    if not (candidates := int(np.count_nonzero(~always))):
        raise ValueError("stability selection needs columns that the null model leaves out, but it holds all")
    if q is None:  # the largest q whose bound is 1, but room for a whole group
        widest = np.diff(declaration.problem.blocks.starts).max(initial=1) // declaration.problem.width
        q = min(max(int(np.sqrt((2 * threshold - 1) * candidates)), int(widest), 1), candidates)
    q = checks.count(q, "q", 1, candidates)
    task = partial(_first_of_both_halves, declaration, always, q, solver)
    pairs = workers.run(task, np.random.SeedSequence(seed).spawn(n // 2), settings)
    chosen, attempts = zip(*(half for pair in pairs for half in pair), strict=True)
    Attempts.of(attempts).warn_unless_ok(settings.tol, "stability selection")
    frequency = np.bincount(np.concatenate(chosen), minlength=len(names)) / n
    return StabilitySelection(
        declaration, names, frequency, n, threshold=threshold, q=q, candidates=candidates
    )


def _first_of_both_halves(
    declaration: Declaration, always: Array, q: int, solver: str, seed: Any, settings: Settings
) -> list[tuple[Array, Attempts]]:
    pair = halves(declaration.loss, np.random.default_rng(seed))
    for rows in pair:
        check_trainable(declaration.loss, rows, "half of the rows cannot be fitted")
    return [_first_to_enter(on_rows(declaration, rows), always, q, solver, settings) for rows in pair]


def _first_to_enter(
    half: Declaration, always: Array, q: int, solver: str, settings: Settings
) -> tuple[Array, Attempts]:
    """All that has entered the path by the last lam at which no more than q candidates have."""
    entered, parts, lams = always, [], own_grid(half)
    for start in range(0, len(lams), STRIDE):
        parts.append(solutions := solve_path(half.problem, lams[start : start + STRIDE], solver, settings))
        so_far = entered | np.logical_or.accumulate(half.selected(solutions)[1], axis=0)
        allowed = so_far[np.count_nonzero(so_far & ~always, axis=1) <= q]
        entered = allowed[-1] if len(allowed) else entered
        if len(allowed) < STRIDE:
            break
        settings = replace(settings, start=solutions.point(len(solutions) - 1))
    return np.flatnonzero(entered), Attempts.of(parts)
