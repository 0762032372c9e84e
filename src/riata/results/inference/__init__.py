"""Standard errors, intervals and p-values that hold after selection.

validity     which fits are refused, and why
information  the Hessian of the loss at one eta, and each row's share of the score
pilot        the point from which the step is taken
direct       the step with the inverse Hessian
nodewise     the step with nodewise lassos
lassos       those lassos, solved together
table        what users get
"""

from dataclasses import replace
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata.data.mutation_guard import checked_once
from riata.problem.reference_levels import shifts
from riata.results.inference import direct, nodewise, validity
from riata.results.inference.information import MAX_ORDER, MIN_PIVOT, Information, needs_sandwich
from riata.results.inference.table import Inference


@checked_once()
def infer(fit: Any, level: float) -> Inference:
    """What `Fit.inference` returns."""
    level = checks.number(level, "level", 0, 1, strict=True)
    validity.check_fit(fit)
    declaration = fit.declaration
    problem = declaration.problem
    coef, references = _as_contrasts(fit)
    shown = np.flatnonzero(~references)
    informative = declaration.deviation > 0
    if problem.loss.has_intercept and not problem.intercept:  # a constant column may stand for the intercept
        informative |= declaration.mean != 0
    index = np.flatnonzero(informative & ~references)
    if not len(index):
        raise validity.refusal("every column is constant")
    repeated = _merge_shared_gaps(fit, index, coef)
    index = np.setdiff1d(index, repeated)
    information = Information(problem, index, fit.eta)

    if validity.is_unpenalised(fit):
        method = "Wald"
        validity.check_size(len(index), MAX_ORDER)
        found = direct.one_step(information, coef[index])
    elif direct.suits(information):
        method = "debiased with the inverse Hessian"
        found = direct.debias(information, coef[index])
    else:
        method = "debiased by nodewise lassos"
        validity.check_size(len(index), nodewise.MAX_COLUMNS)
        found = nodewise.debias(information, coef[index], validity.checked_degrees(fit))

    estimate, se = np.full((2, len(coef)), np.nan)
    estimate[index] = found.estimate / declaration.scale[index]
    se[index] = np.sqrt(found.variance) / declaration.scale[index]
    names = fit.names
    return Inference(
        declaration,
        [names[j] for j in shown],
        estimate[shown],
        se[shown],
        level,
        fit.lam,
        method,
        residual_df=found.residual_df,
        robust=needs_sandwich(problem.loss),
        references=[names[j] for j in np.flatnonzero(references)],
        shared_gaps=[names[j] for j in repeated],
    )


def _as_contrasts(fit: Any) -> tuple[Array, Array]:
    """The problem's coefficients with each factor at 0 at its reference level; and a mask of those levels."""
    declaration = fit.declaration
    coef = np.array(fit.point.coef)
    references = np.zeros(len(coef), dtype=bool)
    for shift in (*declaration.shifts, *shifts(replace(declaration.problem, terms=()), 0.0)):
        coef[shift.columns] -= shift.steps * coef[shift.reference]
        references[shift.reference] = True
    return coef, references


def _merge_shared_gaps(fit: Any, index: Array, coef: Array) -> Array:
    """The indicators of gaps that earlier ones account for. Their `coef` is moved to those, in place.

    Columns are often missing in the same rows, and the caller cannot drop their indicators.
    """
    problem = fit.declaration.problem
    columns = problem.columns
    flags = [*range(columns.count - len(columns.indicators), columns.count)]
    flags += [columns.of(variable)[0] for variable, levels in columns.binary.items() if None in levels]
    for variable, levels in (columns.levels or {}).items():
        flags += [column for column, level in zip(columns.of(variable), levels, strict=True) if level is None]
    gaps = np.intersect1d(index, np.array(flags, dtype=np.intp))
    if len(gaps) < 2:
        return gaps[:0]
    gram = problem.design.gram(problem.loss.row_weights, gaps, np.zeros(len(gaps)))
    left = gram.copy()  # of what the columns kept so far leave unexplained
    kept = np.zeros(len(gaps), dtype=bool)
    for j in range(len(gaps)):
        kept[j] = left[j, j] > MIN_PIVOT * gram[j, j]
        if kept[j]:
            left[j:, j:] -= np.outer(left[j:, j], left[j, j:] / left[j, j])
    coef[gaps[kept]] = np.linalg.solve(gram[np.ix_(kept, kept)], gram[kept] @ coef[gaps])
    return gaps[~kept]
