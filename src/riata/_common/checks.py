"""Turn what users pass into clean arrays and numbers, or say what is wrong with it."""

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, frozen


def floats(value: Any, name: str, copy: bool = True) -> Array:
    """`value` as a float64 array. Missing entries become NaN."""
    if sp.issparse(value):
        value = value.toarray()
    try:
        array = np.asarray(value)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype == object and any(kind.__name__ == "NAType" for kind in set(map(type, array.flat))):
            known = [np.nan if type(entry).__name__ == "NAType" else entry for entry in array.flat]
            array = np.reshape(known, array.shape)  # pandas.NA does not convert by itself
        array = array.astype(float, copy=copy)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a rectangular array of real numbers, with none missing: {error}"
        ) from None
    return np.where(np.ma.getmaskarray(value), np.nan, array) if np.ma.isMaskedArray(value) else array


def finite(array: Array, name: str) -> Array:
    """`array` itself, read-only, if it holds no NaN or infinity."""
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0]
        where = f"row {place[0]}" + (f", column {place[1]}" if len(place) > 1 else "")
        raise ValueError(f"{name} has {describe_nonfinite(np.atleast_1d(array)[tuple(place)])} at {where}")
    return frozen(array)


def describe_nonfinite(value: float) -> str:
    return "a missing value (NaN)" if np.isnan(value) else "an infinite value"


def one_dimensional(array: Array, name: str, length: int | None = None) -> Array:
    """`array` with shape (N,); a single column is flattened."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {array.shape}")
    if length is not None and len(array) != length:
        raise ValueError(f"{name} has length {len(array)}, but {length} values are needed")
    return array


def vector(value: Any, name: str, length: int | None = None) -> Array:
    """A finite, read-only float64 copy with shape (N,)."""
    return finite(one_dimensional(floats(value, name), name, length), name)


def response(value: Any, name: str = "y") -> Array:
    """A real response: a vector, or a matrix with a column for each of several outputs."""
    values = floats(value, name)
    several = values.ndim == 2 and values.shape[1] > 1
    values = finite(values if several else one_dimensional(values, "y"), "y")
    largest = np.abs(values).max(initial=0.0)
    if largest and not 1e-150 < largest < 1e150:
        raise ValueError(
            f"the largest value of y is {largest:g} in size, which float64 cannot square: rescale it"
        )
    return values


def nonnegative(array: Array, name: str) -> Array:
    if (array < 0).any():
        first = int(np.argmax(array.ravel() < 0))
        raise ValueError(f"{name} must not be negative, but entry {first} is {array.ravel()[first]:g}")
    return array


def number(value: Any, name: str, low: float = 0.0, high: float = np.inf, strict: bool = False) -> float:
    """A finite number between `low` and `high`, which `strict` excludes."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    x = float(value)
    if not (np.isfinite(x) and (low < x < high if strict else low <= x <= high)):
        if high < np.inf:
            wanted = f"{'strictly ' * strict}between {low:g} and {high:g}"
        elif strict:
            wanted = f"finite and greater than {low:g}"
        else:
            wanted = "finite and non-negative" if low == 0 else f"finite and at least {low:g}"
        raise ValueError(f"{name} must be {wanted}, but is {x:g}")
    return x


def count(value: Any, name: str, least: int = 1, most: float = np.inf) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    if not least <= int(value) <= most:
        wanted = f"at least {least}" if int(value) < least else f"at most {most:,}"
        raise ValueError(f"{name} must be {wanted}, but is {value}")
    return int(value)


def choice(value: Any, name: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def row_index(value: Any) -> Any:
    """The index of a pandas object; None for anything else."""
    return value.index if hasattr(value, "iloc") else None
