"""Gaps in the numeric columns of X. Each is filled with its column's median, and flagged in an indicator."""

from dataclasses import replace
from typing import NoReturn

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.data.base import Design
from riata.data.columns import Columns
from riata.data.dense import CHUNK, Dense
from riata.data.rounding import DOUBLE
from riata.data.sparse import Compressed

MAX_NAMED = 1_000  # columns in a message
HALF_TOL = 1e-12  # a share of the weight this near to a half is a half, but for rounding


def with_indicators(design: Design, columns: Columns) -> tuple[Design, Columns]:
    """The training matrix with an indicator for each column that has gaps. Those are 0 until `imputed`."""
    matrix = design.matrix()
    gaps = _gaps(matrix)
    flagged = np.flatnonzero(gaps.sum(axis=0))
    if not len(flagged):
        return design, columns
    columns = replace(
        columns,
        count=columns.count + len(flagged),
        indicators=tuple(columns.source[flagged].tolist()),
        rounding=np.append(np.broadcast_to(columns.rounding, columns.count), np.full(len(flagged), DOUBLE)),
    )
    return _filled(matrix, gaps, np.zeros(matrix.shape[1]), flagged), columns


def imputed(design: Design, columns: Columns, weights: Array) -> tuple[Design, Columns]:
    """A training matrix that has its indicators, with the gaps set to the medians under `weights`.

    A fold or a resample predicts only rows of this matrix, so it refits just the columns that have gaps.
    """
    if not columns.imputes or (columns.medians is not None and not columns.indicators):
        return design, columns
    flagged = columns.flagged
    count = columns.count - len(flagged)
    matrix = design.matrix()
    if len(flagged):
        matrix = _reopened(matrix, flagged)
    if columns.medians is None:
        medians = weighted_medians(matrix, weights)
    else:
        medians = columns.medians.copy()
        medians[flagged] = weighted_medians(matrix[:, flagged], weights)
    if len(flagged):
        design = _filled(matrix, _gaps(matrix), medians[:count], flagged)
    return design, replace(columns, medians=medians)


def imputed_new_rows(design: Design, columns: Columns) -> Design:
    """Rows to predict, with the medians and the indicators of training."""
    assert columns.medians is not None
    matrix = design.matrix()
    gaps = _gaps(matrix)
    if not (columns.indicators or gaps.sum()):
        return design
    return _filled(matrix, gaps, columns.medians, columns.flagged)


def weighted_medians(matrix: Array | Sparse, weights: Array) -> Array:
    """The median of what each column holds in rows of positive weight, or 0 if it holds nothing there.

    Where the weight splits evenly it is the midpoint, so whole weights act as repeated rows do.
    """
    index = np.arange(matrix.shape[1])
    if sp.issparse(matrix):  # a column that is mostly 0 has median 0, and is not made dense
        index = np.flatnonzero((matrix != 0).T @ weights >= (0.5 - HALF_TOL) * weights.sum())
    rows = slice(None) if weights.all() else np.flatnonzero(weights)
    medians = np.zeros(matrix.shape[1])
    step = max(1, CHUNK // len(weights))
    for start in range(0, len(index), step):
        chosen = index[start : start + step]
        block = matrix[:, chosen].toarray() if sp.issparse(matrix) else matrix[:, chosen]  # type: ignore[union-attr]
        medians[chosen] = _medians_of_lines(np.ascontiguousarray(block[rows].T), weights[rows])
    return medians


def _medians_of_lines(lines: Array, weights: Array) -> Array:
    if (weights == weights[0]).all():
        ordered = np.sort(lines)  # NaN comes last
        counts = np.count_nonzero(~np.isnan(lines), axis=1)
        lower = (counts - 1) // 2
        upper = counts // 2
    else:
        order = np.argsort(lines)
        ordered = np.take_along_axis(lines, order, axis=1)
        below = np.cumsum(weights[order] * ~np.isnan(ordered), axis=1)
        lower = np.argmax(below >= (0.5 - HALF_TOL) * below[:, -1:], axis=1)
        upper = np.argmax(below > (0.5 + HALF_TOL) * below[:, -1:], axis=1)
    each = np.arange(len(lines))
    with np.errstate(invalid="ignore"):  # infinite values are refused later, by name
        medians = ordered[each, lower] / 2 + ordered[each, upper] / 2
    return np.where(np.isfinite(medians), medians, 0.0)


def refuse_gaps(design: Design, columns: Columns, suspects: Array, row: int) -> NoReturn:
    """Name every one of the `suspects` that has a gap. The first of them has one at `row`."""
    counts = np.zeros(len(suspects), np.intp)
    if design.sparse:
        counts = _gaps(design.sparse_columns(suspects)[0]).sum(axis=0)
    else:
        for part in np.array_split(
            np.arange(len(suspects)), 1 + len(suspects) * design.shape[0] // (20 * CHUNK)
        ):
            counts[part] = np.isnan(design.columns(suspects[part])).sum(axis=0)
    variables = columns.source[suspects[counts > 0]].tolist()
    names = [str(j) if columns.labels is None else repr(columns.variable_name(j)) for j in variables]
    listed = [f"{name} ({count:,})" for name, count in zip(names, counts[counts > 0].tolist(), strict=True)]
    more = f" and {len(listed) - MAX_NAMED:,} more" * (len(listed) > MAX_NAMED)
    raise ValueError(
        f"X has a missing value (NaN) at row {row}, column {names[0]}. The columns with gaps, and how many "
        f"each has: {', '.join(listed[:MAX_NAMED])}{more}. Build the model with missing='impute' to fill "
        "them, or drop those rows"
    )


def _gaps(matrix: Array | Sparse) -> Array | Sparse:
    if isinstance(matrix, np.ndarray):
        return np.isnan(matrix)
    gaps = sp.csc_array(matrix, copy=True)
    gaps.data = np.isnan(gaps.data)
    gaps.eliminate_zeros()
    return gaps


def _reopened(matrix: Array | Sparse, flagged: Array) -> Array | Sparse:
    """The matrix without its indicators, and with NaN where they are 1."""
    count = matrix.shape[1] - len(flagged)
    rows, which = matrix[:, count:].nonzero()
    if isinstance(matrix, np.ndarray):
        values = np.array(matrix[:, :count])
        values[rows, flagged[which]] = np.nan
        return values
    gaps = sp.csc_array((np.full(len(rows), np.nan), (rows, flagged[which])), (matrix.shape[0], count))
    return matrix[:, :count] + gaps


def _filled(matrix: Array | Sparse, gaps: Array | Sparse, fills: Array, flagged: Array) -> Design:
    """A copy with `fills` in the gaps, followed by the indicators of the `flagged` columns."""
    n, count = matrix.shape
    if isinstance(matrix, np.ndarray):
        values = np.empty_like(matrix, shape=(n, count + len(flagged)))
        values[:, :count] = matrix
        np.copyto(values[:, :count], fills, where=gaps)
        values[:, count:] = gaps[:, flagged]
        return Dense(values)
    filled = sp.csc_array(matrix, copy=True)
    filled.data = np.where(np.isnan(filled.data), np.repeat(fills, np.diff(filled.indptr)), filled.data)
    return Compressed(sp.hstack([filled, gaps[:, flagged]], format="csc", dtype=float))
