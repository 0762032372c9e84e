"""An X whose columns may differ in type: an array, a pandas frame, or any frame that narwhals reads."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common import checks
from riata._common.arrays import Array, Sparse

NUMBER = "number"
TEXT = "text"


class InputTable(ABC):
    """Columns are asked for by position."""

    shape: tuple[int, ...]
    labels: list[Any] | None = None
    backend: str | None = None  # the library that made it

    @abstractmethod
    def kinds(self) -> list[str]:
        """For each column NUMBER, TEXT (categories too), or the name of a type that is neither."""

    @abstractmethod
    def numbers(self, index: Array) -> Array | Sparse:
        """Those columns as float64, with NaN for what is missing."""

    @abstractmethod
    def factorise(self, position: int) -> tuple[Array, list[Any]]:
        """Each row's place among the levels (-1 if missing), and the levels that occur, in order."""

    @abstractmethod
    def is_single(self) -> Array:
        """Which columns are held as float32."""

    def booleans(self) -> list[int]:
        """The positions of a frame's boolean columns."""
        return []

    def categories(self, position: int) -> list[Any] | None:
        """None unless the column's type is categorical; then its declared levels, if it has any."""
        return None

    def is_whole(self, index: Array) -> bool:
        return np.array_equal(index, np.arange(self.shape[1]))


def is_frame(X: Any) -> bool:
    """Whether X names its columns."""
    return X.dtype.names is not None if isinstance(X, np.ndarray) else hasattr(type(X), "columns")


def as_table(X: Any) -> InputTable:
    if not is_frame(X):
        return ArrayTable(X)
    if isinstance(X, np.ndarray):
        return RecordTable(X)
    return PandasTable(X) if hasattr(X, "iat") else NarwhalsTable(X)


class ArrayTable(InputTable):
    """A dense or sparse array, or a list of rows. Only the caller can say that a column is a factor."""

    def __init__(self, X: Any) -> None:
        if sp.issparse(X):
            self.values = sp.csc_array(X)
        else:
            self.values = np.asanyarray(X, dtype=None if hasattr(X, "dtype") else object)
        self.shape = self.values.shape

    def kinds(self) -> list[str]:
        return [NUMBER] * self.shape[1]

    def is_single(self) -> Array:
        return np.full(self.shape[1], self.values.dtype == np.float32)

    def numbers(self, index: Array) -> Array | Sparse:
        chosen = self.values[:, index]
        return chosen.astype(float) if sp.issparse(chosen) else checks.floats(chosen, "X", copy=False)

    def factorise(self, position: int) -> tuple[Array, list[Any]]:
        column = self.values[:, [position]]
        return _factorise((column.toarray() if sp.issparse(column) else column).ravel().tolist())


class RecordTable(InputTable):
    """A NumPy structured array."""

    def __init__(self, X: Array) -> None:
        self.labels = list(X.dtype.names or ())
        self.fields = [X[label] for label in self.labels]
        self.shape = (*X.shape, len(self.labels))

    def kinds(self) -> list[str]:
        known = dict.fromkeys("biuf", NUMBER) | dict.fromkeys("SU", TEXT)
        return [known.get(field.dtype.kind, str(field.dtype)) for field in self.fields]

    def is_single(self) -> Array:
        return np.array([field.dtype == np.float32 for field in self.fields])

    def booleans(self) -> list[int]:
        return [j for j, field in enumerate(self.fields) if field.dtype.kind == "b"]

    def numbers(self, index: Array) -> Array:
        return np.array([checks.floats(self.fields[j], "X", copy=False) for j in index]).T

    def factorise(self, position: int) -> tuple[Array, list[Any]]:
        return _factorise(self.fields[position].tolist())


class NarwhalsTable(InputTable):
    """Polars, Arrow and the like."""

    def __init__(self, X: Any) -> None:
        import narwhals as nw

        frame = nw.from_native(X)
        if not isinstance(frame, nw.DataFrame):
            raise TypeError("X is a lazy frame: collect it, or pass a row-chunked Dask array")
        self.frame = frame
        self.dtypes = frame.schema.dtypes()
        self.shape = frame.shape
        self.labels = frame.columns
        self.backend = frame.implementation.value

    def kinds(self) -> list[str]:
        import narwhals as nw

        def kind(position: int, dtype: Any) -> str:
            if dtype.is_numeric() or dtype == nw.Boolean or self._is_blank(position):
                return NUMBER
            return TEXT if isinstance(dtype, nw.String | nw.Categorical | nw.Enum) else str(dtype)

        return [kind(position, dtype) for position, dtype in enumerate(self.dtypes)]

    def _is_blank(self, position: int) -> bool:
        """Whether the column is all gaps, so that its type tells nothing."""
        return self.categories(position) is None and self.frame[:, position].null_count() == self.shape[0]

    def is_single(self) -> Array:
        import narwhals as nw

        return np.array([type(dtype) is nw.Float32 for dtype in self.dtypes])

    def booleans(self) -> list[int]:
        import narwhals as nw

        return [j for j, dtype in enumerate(self.dtypes) if type(dtype) is nw.Boolean]

    def categories(self, position: int) -> list[Any] | None:
        import narwhals as nw

        if isinstance(dtype := self.dtypes[position], nw.Enum):
            return list(dtype.categories)
        return [] if isinstance(dtype, nw.Categorical) else None

    def numbers(self, index: Array) -> Array:
        import narwhals as nw

        chosen = self.frame if self.is_whole(index) else self.frame[:, index.tolist()]
        if {type(self.dtypes[j]) for j in index.tolist()} != {nw.Float64}:
            chosen = chosen.select(nw.all().cast(nw.Float64))
        return chosen.to_numpy()

    def factorise(self, position: int) -> tuple[Array, list[Any]]:
        import narwhals as nw

        if self._is_blank(position):
            return np.full(self.shape[0], -1), []
        series = self.frame[:, position]
        dtype = self.dtypes[position]
        if isinstance(dtype, nw.Categorical | nw.Enum):
            series = series.cast(nw.String)
        present = {level for level in series.drop_nulls().unique().to_list() if level == level}
        ordered = dtype.categories if isinstance(dtype, nw.Enum) else sorted(present)
        levels = [level for level in ordered if level in present]
        places = np.full(len(series), -1)
        if levels:
            known = series.is_in(levels).fill_null(False)
            codes = series.filter(known).replace_strict(levels, range(len(levels)), return_dtype=nw.Int64)
            places[known.to_numpy()] = codes.to_numpy()
        return places, levels


class PandasTable(InputTable):
    """Read directly: narwhals knows no sparse, interval or object column, and is slow at large p."""

    backend = "pandas"

    def __init__(self, X: Any) -> None:
        self.frame = X
        self.shape = X.shape
        self.labels = X.columns.tolist()
        self.dtypes = X.dtypes.to_numpy()

    def kinds(self) -> list[str]:
        return [NUMBER if dtype.kind in "biuf" else self._kind(j) for j, dtype in enumerate(self.dtypes)]

    def is_single(self) -> Array:
        def single(dtype: Any) -> bool:
            return getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)) == np.float32

        found = {dtype: single(dtype) for dtype in set(self.dtypes)}
        if not any(found.values()):
            return np.zeros(self.shape[1], dtype=bool)
        return np.array([found[dtype] for dtype in self.dtypes])

    def booleans(self) -> list[int]:
        from pandas.api.types import infer_dtype

        possible = [j for j, dtype in enumerate(self.dtypes) if dtype.kind in "bO"]
        return [
            j
            for j in possible
            if self.dtypes[j].kind == "b" or infer_dtype(self.frame.iloc[:, j]) == "boolean"
        ]

    def categories(self, position: int) -> list[Any] | None:
        if hasattr(dtype := self.dtypes[position], "categories"):
            return dtype.categories.tolist()
        return [] if "dictionary" in str(dtype) or "interval" in str(dtype) else None

    def _kind(self, position: int) -> str:
        from pandas.api.types import infer_dtype

        column = self.frame.iloc[:, position]
        if self.categories(position) is None and column.iloc[:1].isna().all() and column.isna().all():
            return NUMBER  # it is all gaps, so its type tells nothing
        found = infer_dtype(column)
        if found in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"):
            return NUMBER
        is_dictionary = "dictionary" in str(self.dtypes[position])
        if is_dictionary or found in ("string", "bytes", "categorical", "interval"):
            return TEXT
        return "a mixture of types" if found.startswith("mixed") else found

    def numbers(self, index: Array) -> Array | Sparse:
        chosen = self.frame if self.is_whole(index) else self.frame.iloc[:, index]
        dtypes = self.dtypes[index]
        if all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in set(dtypes)):
            return chosen.to_numpy(float)
        sparse = np.array([getattr(dtype, "fill_value", None) == 0 for dtype in dtypes])
        if not sparse.any():
            return np.array([column.to_numpy(float, na_value=np.nan) for _, column in chosen.items()]).T
        parts = [chosen.iloc[:, sparse].sparse.to_coo(), sp.coo_array(self.numbers(index[~sparse]))]
        order = np.argsort(np.argsort(~sparse, kind="stable"))
        return sp.hstack(parts, format="csc", dtype=float)[:, order]

    def factorise(self, position: int) -> tuple[Array, list[Any]]:
        places, levels = self.frame.iloc[:, position].factorize(sort=True)
        return places, levels.tolist()


def is_gap(value: Any) -> bool:
    same = value == value  # false for NaN; for pandas.NA, neither true nor false
    return value is None or not (same is True or same is np.True_)


def _factorise(values: list[Any]) -> tuple[Array, list[Any]]:
    present = (value for value in set(values) if not is_gap(value))
    levels = sorted(present, key=lambda value: (isinstance(value, str), value))
    places = {level: place for place, level in enumerate(levels)}
    return np.array([places.get(value, -1) for value in values]), levels
