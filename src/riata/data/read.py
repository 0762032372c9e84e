"""From the X that a user passes to a Design and its Columns."""

import mmap
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common import checks
from riata._common.arrays import Array, Sparse
from riata.data.base import Design
from riata.data.columns import Columns
from riata.data.dense import SMALL, Dense
from riata.data.frames import code_new_table, code_table
from riata.data.missing import imputed_new_rows, refuse_gaps, with_indicators
from riata.data.mutation_guard import MutationGuard
from riata.data.rounding import DOUBLE, SINGLE, is_constant
from riata.data.sparse import Compressed
from riata.data.streamed import Mapped
from riata.data.tables import InputTable, as_table, is_frame


def read_design(
    X: Any, categorical: Any = None, reference: Any = None, missing: str = "error"
) -> tuple[Design, Columns]:
    """The training matrix, and the names and coding of its columns. `missing.imputed` fills its gaps."""
    imputes = checks.choice(missing, "missing", ("error", "impute")) == "impute"
    if imputes and is_dask(X):
        raise TypeError("missing='impute' needs X in memory, but it is a Dask array: fill its gaps first")
    if is_frame(X) or categorical is not None or reference:
        matrix, columns = code_table(read_table(X), categorical, reference, imputes)
        design = read_matrix(matrix)
    else:
        design = read_matrix(X)
        rounding = SINGLE if getattr(X, "dtype", None) == np.float32 else DOUBLE
        columns = Columns(design.shape[1], rounding=rounding)
    return with_indicators(design, replace(columns, imputes=True)) if imputes else (design, columns)


def guard_for(X: Any, design: Design, columns: Columns) -> MutationGuard:
    """A guard on the memory that `design` may share with the caller's X. A small or sparse X is a copy."""
    if columns.indicators:
        return MutationGuard()
    if isinstance(design, Mapped):
        return MutationGuard(design.stored)
    if not isinstance(design, Dense) or design.values.size <= SMALL or columns.has_factors:
        return MutationGuard()
    copied = isinstance(X, list) or (isinstance(X, np.ndarray) and not np.may_share_memory(X, design.values))
    return MutationGuard(None if copied else design.values)


def read_new_rows(X: Any, columns: Columns, unseen: str = "error") -> Design:
    """Rows to predict, coded as the training matrix was, and checked. See `code_new_table` for `unseen`."""
    if is_frame(X) or columns.has_factors:
        X = code_new_table(read_table(X), columns, unseen)
    return read_coded_rows(X, columns)


def read_coded_rows(X: Any, columns: Columns) -> Design:
    """The same, for a matrix whose factors are coded already."""
    if _is_clean_csr(X) and X.shape[1] == columns.count and not columns.indicators:
        return CompressedRows(X if isinstance(X, sp.sparray) else sp.csr_array(X))
    design = read_matrix(X)
    if not columns.has_factors:
        columns.check_width(design.shape[1])
    if columns.imputes:
        design = imputed_new_rows(design, columns)
    checked_moments(design, columns, np.full(design.shape[0], 1 / design.shape[0]))
    return design


class CompressedRows(Compressed):
    """The caller's CSR array. Turning it by columns would take ten times as long as a prediction."""

    def matmul(self, coefs: Array | Sparse) -> Array:
        return super().matmul(
            coefs if isinstance(coefs, np.ndarray) or coefs.shape[0] > 1 else coefs.toarray()
        )

    def matrix(self) -> Sparse:
        """A copy with no duplicate entries, which SciPy would otherwise sum in the caller's array."""
        return self.values.tocoo().tocsr()


def _is_clean_csr(X: Any) -> bool:
    plain = sp.issparse(X) and X.format == "csr" and X.ndim == 2 and X.dtype == float and X.shape[0] > 0
    return bool(plain and np.isfinite(X.data).all())


def read_matrix(X: Any) -> Design:
    mapped = _is_mapped(X) and X.size > SMALL
    if is_dask(X) or (mapped and not (X.dtype == float and X.flags.forc and X.flags.aligned)):
        return _read_streamed(X)
    values: Any = X if sp.issparse(X) else checks.floats(X, "X", copy=False)
    _check_shape(values.shape)
    if sp.issparse(values):
        if values.dtype.kind == "c":
            raise ValueError(f"X must hold real numbers, but its type is {values.dtype}")
        compressed = sp.csc_array(values.astype(float, copy=values.format == "csc"))
        compressed.sum_duplicates()
        return Compressed(compressed)
    if values.size <= SMALL or not (values.flags.c_contiguous or values.flags.f_contiguous):
        return Dense(np.array(values, order="C"))
    return Dense(values, mapped=mapped)


def checked_moments(design: Design, columns: Columns, weights: Array) -> tuple[Array, Array]:
    """Column means, and deviations that are 0 if within rounding. The same pass finds any NaN or infinity."""
    mean, deviation = design.moments(weights)
    if not np.isfinite(deviation).all():
        column = int(np.argmin(np.isfinite(deviation)))
        values = design.columns(np.array([column]))[:, 0]
        name = columns.describe(column)
        if np.isfinite(values).all():
            raise ValueError(f"X has values too large to square in float64, in column {name}")
        row = int(np.argmin(np.isfinite(values)))
        if np.isnan(values[row]):
            refuse_gaps(design, columns, np.flatnonzero(~np.isfinite(deviation)), row)
        raise ValueError(f"X has {checks.describe_nonfinite(values[row])} at row {row}, column {name}")
    return mean, np.where(is_constant(mean, deviation, columns.rounding), 0.0, deviation)


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "to_delayed") and hasattr(type(X), "chunks")


def _is_mapped(X: Any) -> bool:
    """Whether X is a memory map or any view of one."""
    while isinstance(X, np.ndarray) and not np.ma.isMaskedArray(X):
        X = X.base
    return isinstance(X, mmap.mmap)


def _read_streamed(X: Any) -> Design:
    _check_shape(X.shape)
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, but its type is {X.dtype}")
    if not is_dask(X):
        return Mapped(np.asarray(X))
    from riata.data.dask_rows import DaskRows

    return DaskRows(X)


def read_table(X: Any, may_have_no_columns: bool = False) -> InputTable:
    if is_dask(X):
        raise TypeError(
            "X is a Dask array, which cannot have categorical columns: code them as dummies first"
        )
    table = as_table(X)
    if not (may_have_no_columns and table.labels == [] and table.shape[0]):
        _check_shape(table.shape)
    return table


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(f"X must be two-dimensional, one row an observation, but has shape {shape}")
    if 0 in shape:
        raise ValueError(f"X has no {'rows' if shape[0] == 0 else 'columns'}: shape {shape}")
