"""How often each column is selected when the rows are resampled."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from riata._common import checks
from riata._common.arrays import Array
from riata._common.errors import UnboundedError
from riata.penalties.kernel import KernelNorm
from riata.problem.declaration import Declaration
from riata.problem.solutions import Solutions
from riata.results.selection import Selection, StabilitySelection
from riata.selection.refitting import FitLog, own_grid, resampled, solve_path
from riata.selection.sampling import SamplingUnits
from riata.selection.workers import Workers
from riata.solvers.base import Settings
from riata.solvers.continuation import further_lams

MAX_KEPT = 20_000_000  # coefficients, over all the resamples
LAMS_PER_BATCH = 15  # lams solved at a time, until enough columns have entered


class _ResampleFit(NamedTuple):
    chosen: Array
    log: FitLog
    coef: Array | None = None
    names: list[str] | None = None


def bootstrap(
    declaration: Declaration,
    units: SamplingUnits,
    lam: float,
    n: int,
    seed: int | None,
    solver: str,
    settings: Settings,
    workers: Workers,
) -> tuple[Selection, FitLog]:
    per_row = isinstance(declaration.problem.terms[-1], KernelNorm)  # such coefficients do not compare
    keep = not per_row and n * int(np.prod(declaration.shape)) <= MAX_KEPT
    task = partial(_refit, declaration, units, lam, solver, keep)
    refits, lost = _found_and_lost(workers.run(task, np.random.SeedSequence(seed).spawn(n), settings))
    coefs = None if refits[0].coef is None else np.array([refit.coef for refit in refits])
    names = refits[0].names or declaration.columns.names
    result = Selection(declaration, names, _frequency(refits, names), len(refits), lam, coefs, lost)
    return result, FitLog.of([refit.log for refit in refits], *result.notes())


def _refit(
    declaration: Declaration,
    units: SamplingUnits,
    lam: float,
    solver: str,
    keep: bool,
    seed: Any,
    settings: Settings,
) -> _ResampleFit | str:
    try:
        drawn = resampled(declaration, units.bootstrap(np.random.default_rng(seed)))
        solution = solve_path(drawn.problem, np.array([lam]), solver, settings)
    except UnboundedError as error:
        return str(error)
    coef = None
    if keep and drawn.columns is declaration.columns:  # coefficients of a refitted basis do not compare
        coef = sp.csr_array(drawn.to_caller(solution)[0]).toarray().reshape(declaration.shape)
    names, chosen = drawn.selected(solution)
    own = None if names is drawn.columns.names else names  # the usual ones need not be sent back
    return _ResampleFit(chosen.nonzero()[1], FitLog.of([solution]), coef, own)


def _found_and_lost(outcomes: list[_ResampleFit | str]) -> tuple[list[_ResampleFit], dict[int, str]]:
    lost = {number: cause for number, cause in enumerate(outcomes) if isinstance(cause, str)}
    if len(lost) == len(outcomes):
        raise UnboundedError(f"none of the {len(lost)} resamples has a finite fit. In the first, {lost[0]}")
    return [outcome for outcome in outcomes if not isinstance(outcome, str)], lost


def _frequency(refits: list[_ResampleFit], names: list[str]) -> Array:
    return np.bincount(np.concatenate([refit.chosen for refit in refits]), minlength=len(names)) / len(refits)


def stability_selection(
    declaration: Declaration,
    units: SamplingUnits,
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
    candidates = int(np.count_nonzero(~always))
    if not candidates:
        raise ValueError("stability selection needs columns that the null model leaves out, but it holds all")
    if q is None:  # the largest q whose bound is 1, but enough for a whole group
        widest = np.diff(declaration.problem.blocks.starts).max(initial=1) // declaration.problem.width
        q = min(max(int(np.sqrt((2 * threshold - 1) * candidates)), int(widest), 1), candidates)
    q = checks.count(q, "q", 1, candidates)
    task = partial(_select_on_both_halves, declaration, units, always, q, solver)
    pairs = workers.run(task, np.random.SeedSequence(seed).spawn(n // 2), settings)
    refits, lost = _found_and_lost([half for pair in pairs for half in pair])
    frequency = _frequency(refits, names)
    result = StabilitySelection(
        declaration, names, frequency, len(refits), lost=lost, threshold=threshold, q=q, candidates=candidates
    )
    log = FitLog.of([refit.log for refit in refits], *result.notes())
    log.warn(settings.tol, "stability selection")
    return result


def _select_on_both_halves(
    declaration: Declaration,
    units: SamplingUnits,
    always: Array,
    q: int,
    solver: str,
    seed: Any,
    settings: Settings,
) -> list[_ResampleFit | str]:
    outcomes: list[_ResampleFit | str] = []
    for multiples in units.shares(2, np.random.default_rng(seed)):
        try:
            outcomes.append(_first_to_enter(resampled(declaration, multiples), always, q, solver, settings))
        except UnboundedError as error:
            outcomes.append(str(error))
    return outcomes


def _first_to_enter(
    half: Declaration, always: Array, q: int, solver: str, settings: Settings
) -> _ResampleFit:
    """All that has entered the path by the last lam at which no more than q candidates have."""
    entered = always
    parts: list[Solutions] = []
    lams = grid = own_grid(half)
    while len(lams):
        try:
            solutions = solve_path(half.problem, lams[:LAMS_PER_BATCH], solver, settings)
        except UnboundedError:
            if not parts:
                raise
            break
        parts.append(solutions)
        so_far = entered | np.logical_or.accumulate(half.selected(solutions)[1], axis=0)
        allowed = so_far[np.count_nonzero(so_far & ~always, axis=1) <= q]
        entered = allowed[-1] if len(allowed) else entered
        if len(allowed) < len(lams[:LAMS_PER_BATCH]):
            break
        last = solutions.point(len(solutions) - 1)
        settings = replace(settings, start=last)
        lams = lams[LAMS_PER_BATCH:]
        if not len(lams) and half.underfits(last):
            lams = further_lams(grid, last.lam)
    return _ResampleFit(np.flatnonzero(entered), FitLog.of(parts))
