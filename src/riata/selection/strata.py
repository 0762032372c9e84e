"""What folds must spread evenly: the classes or events, and the rare values of columns."""

from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata.losses.base import Loss
from riata.problem.declaration import Declaration
from riata.problem.regression import Regression

MAX_RARE = 10  # rows; chance alone seldom puts more in one fold
MAX_VARIABLES = 200  # of each kind, penalised or not, in which rare values are sought
MAX_ENTRIES = 5_000_000  # of X, read in that search
MAX_SEARCHED = 5_000  # columns; of more, only the unpenalised are read
SAMPLED_ROWS = 15


def predictors_of(declaration: Declaration) -> Regression | None:
    """The declaration that holds the caller's X. A signal has none."""
    inputs = getattr(declaration, "inputs", declaration)
    return inputs if isinstance(inputs, Regression) else None


def outcome_strata(loss: Loss) -> Array:
    """An integer a row: its class, whether it is an event, or whether its count is zero."""
    if (strata := loss.fold_strata) is not None:
        return strata
    return (
        np.zeros(len(loss), np.intp)
        if loss.unbounded_cause is None
        else (loss.recession_signs() != 0).astype(np.intp)
    )


def rare_cells(declaration: Declaration, strata: Array, penalized: bool = True) -> list[Array]:
    """The small sets of rows that share a level or a flag, alone or with a stratum; unpenalised first.

    A fold that held a whole set would leave a level unseen, or a column that separates the classes.
    """
    if (inputs := predictors_of(declaration)) is None:
        return []
    live = np.flatnonzero(declaration.loss.weights)
    kinds = int(strata.max()) + 1
    searched = [np.flatnonzero(~inputs.penalized)]
    if penalized and inputs.columns.count <= MAX_SEARCHED:
        searched.append(np.flatnonzero(inputs.penalized))
    cells: list[Array] = []
    for index in searched:
        found = []
        for levels in _levels(inputs, index, live):
            for codes in [levels * kinds + strata[live], levels] if kinds > 1 else [levels]:
                counts = np.bincount(codes)
                rare = np.flatnonzero((counts > 1) & (counts <= MAX_RARE))
                found += [live[codes == code] for code in rare]
        cells += sorted(found, key=len)
    return cells


def _levels(inputs: Any, index: Array, live: Array) -> list[Array]:
    """A code for each live row, of each variable among those columns that is a factor or mostly one value."""
    if not len(index):
        return []
    rows = live[np.linspace(0, len(live) - 1, min(SAMPLED_ROWS, len(live))).astype(np.intp)]
    sample = np.sort(inputs.X.take(rows).columns(index), axis=0)
    usual = sample[len(rows) // 2]
    discrete = 2 * (sample == usual).sum(axis=0) >= len(rows)
    index = index[discrete]
    usual = usual[discrete]
    source = inputs.columns.source[index]
    if not 0 < len(np.unique(source)) <= MAX_VARIABLES or len(index) * inputs.X.shape[0] > MAX_ENTRIES:
        return []
    unusual = inputs.X.columns(index)[live] != np.where(inputs.columns.is_dummy[index], 0.0, usual)
    parts = np.split(unusual, np.flatnonzero(np.diff(source)) + 1, axis=1)
    return [part @ np.arange(1, part.shape[1] + 1) for part in parts]
