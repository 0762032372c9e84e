"""Reading labels: classes, strata and groups of rows."""

from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, frozen
from riata._common.times import merge_ties


def read_labels(value: Any, name: str, length: int | None = None) -> tuple[Array, Array]:
    """The distinct labels, in their declared order or else sorted, and each row's place among them."""
    labels = checks.one_dimensional(np.asarray(value), name, length)
    # NumPy turns a NaN in a list of text into "nan", so look for missing labels among the originals.
    given = np.array(value, dtype=object).ravel() if isinstance(value, list | tuple) else labels
    missing = np.fromiter(map(_is_missing, given), bool) if given.dtype == object else given != given
    if np.ma.isMaskedArray(value):
        missing |= np.ma.getmaskarray(value).ravel()
    if missing.any():
        raise ValueError(f"{name} has a missing value (NaN or None) at row {np.argmax(missing)}")
    if labels.dtype.kind == "f":
        labels = merge_ties(checks.finite(labels, name), float(np.finfo(labels.dtype).eps))
    try:
        distinct, codes = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"{name} mixes labels of different types: {error}") from None
    if (declared := declared_order(value)) is not None:
        places = {label: place for place, label in enumerate(np.asarray(declared).tolist())}
        order = np.argsort([places[label] for label in distinct.tolist()])
        distinct = distinct[order]
        codes = np.argsort(order)[codes]
    return frozen(distinct), frozen(codes)


def declared_order(value: Any) -> Any:
    """The categories of a pandas Categorical, a Polars Enum or an ordered Arrow dictionary, else None."""
    if hasattr(value, "columns"):  # a frame of one column
        value = value.column(0) if hasattr(value, "column_names") else value[value.columns[0]]
    dtype = getattr(value, "dtype", getattr(value, "type", None))
    if type(dtype).__name__ in ("CategoricalDtype", "Enum"):
        return dtype.categories  # type: ignore[union-attr]
    # An unordered dictionary lists its labels as they first appear, which declares nothing.
    if getattr(getattr(dtype, "pyarrow_dtype", dtype), "ordered", False):
        import pyarrow as pa

        array = value if isinstance(value, pa.Array | pa.ChunkedArray) else pa.array(value)
        return (array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array).dictionary
    return None


def two_classes(y: Any, loss: str, advice: str) -> tuple[Array, Array]:
    """`read_labels` for a loss that takes exactly two; `advice` is for a y that has more."""
    classes, codes = read_labels(y, "y")
    if len(classes) == 1:
        raise single_class(classes.tolist()[0], len(codes))
    if len(classes) > 2:
        raise ValueError(f"y has {len(classes)} distinct labels, but {loss} needs two classes: {advice}")
    return classes, codes


def single_class(label: Any, rows: int) -> ValueError:
    return ValueError(f"y has only one class, {label!r} ({rows} rows), but at least two classes are needed")


def _is_missing(label: Any) -> bool:
    same = label == label  # false for NaN; for pandas.NA, neither true nor false
    return label is None or not (same is True or same is np.True_)
