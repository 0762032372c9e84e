"""Positions and times: numbers, dates and durations as floats, and ties among them up to rounding."""

import datetime as dt
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata._common.arrays import EPS, Array, frozen

DAY = np.timedelta64(1, "D")
# A difference of larger numbers keeps their rounding. It is taken to be at most this share of a usual gap.
CANCELLATION = 1e-9
CANCELLATION_FLOAT32 = 1e-3


@dataclass(frozen=True, eq=False)
class Times:
    """Numbers as they are; dates, durations and times of day in days.

    Attributes:
        values: Finite, read-only floats, counted from `origin`.
        kind: "number", "date" or "duration". A time of day is the duration since midnight.
        origin: A whole number, taken off before the conversion to float64 so that no digits are lost: for
            dates the first one's day since 1970, for integers past 2^53 the least, and otherwise 0.
        zone: The dates' time zone, if they have one. `values` then count in UTC.
        eps: The relative rounding of the type that held them; 0 for integers, dates and durations.
        unit: The NumPy unit that `shown` gives dates and durations in.
    """

    values: Array
    kind: str = "number"
    origin: int = 0
    zone: Any = None
    eps: float = EPS
    unit: str = "D"

    def shown(self, values: Array) -> Array:
        """Floats on the scale of `values`, back as numbers, timedelta64 or datetime64 (the zone's clock)."""
        if self.kind == "number":
            return np.round(values).astype(np.int64) + self.origin if self.origin else values
        ticks = np.round(np.asarray(values) * (DAY / np.timedelta64(1, self.unit)))  # type: ignore[call-overload]
        spans = ticks.astype(f"timedelta64[{self.unit}]")
        if self.kind == "duration":
            return spans
        dates = np.datetime64(self.origin, "D") + spans
        if self.zone is None:
            return dates
        return _across_zones(np.ravel(dates), self.zone, None).reshape(np.shape(dates))

    def merged(self) -> "Times":
        """With values that are equal up to rounding made equal."""
        return replace(self, values=frozen(merge_ties(self.values, self.eps)))


def read_times(value: Any, name: str, length: int | None = None, like: Times | None = None) -> Times:
    """Read a scalar or a column of numbers, dates or durations, however it is held.

    With `like`, the values are put on its scale. Plain numbers then mean days, since 1970 if `like` holds
    dates, and a date with no time zone is taken to be in the zone of the other.
    """
    array, zone = _as_numpy(value, name)
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else np.atleast_1d(array)
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {array.shape}")
    if length is not None and len(array) != length:
        raise ValueError(f"{name} has length {len(array)}, but {length} values are needed")
    if array.dtype.kind == "O":
        array, zone = _from_objects(array, name)
    if array.dtype.kind not in "biufmM":
        raise ValueError(
            f"{name} must hold real numbers, dates or durations, but its type is {array.dtype}: "
            "convert text first, as with pandas.to_datetime or pandas.to_numeric"
        )
    finite = np.isfinite(array)
    if not finite.all():
        row = int(np.argmin(finite))
        missing = "a missing value (NaT)" if array.dtype.kind in "mM" else "a missing value (NaN)"
        raise ValueError(
            f"{name} has {missing if np.isnan(array[row]) else 'an infinite value'} at row {row}"
        )
    if array.dtype.kind not in "mM":
        return _numbers(array, like)
    kind = "date" if array.dtype.kind == "M" else "duration"
    if like is not None and like.kind != kind and (like.kind, kind) != ("number", "duration"):
        raise ValueError(f"{name} holds {kind}s, but the times that it goes with are {like.kind}s")
    if kind == "date" and like is not None and (zone is None) != (like.zone is None):
        array = _across_zones(array, zone, like.zone)
        zone = like.zone
    return _days(array, kind, zone, like)


def merge_ties(values: Array, eps: float = EPS) -> Array:
    """`values`, with each cluster that is equal up to rounding set to its least. Others are untouched.

    `eps` is the rounding of the type that held them. Neighbours are tied if they differ in their last bits,
    as 0.1 + 0.2 and 0.3 do, or by a tiny share of both their size and the usual gap, as differences of
    larger numbers do. Whole numbers are never tied with each other.
    """
    if not eps or values.size < 2:
        return values
    share = CANCELLATION if eps <= EPS else CANCELLATION_FLOAT32
    ordered = values.ravel()
    gaps = np.diff(ordered)
    if gaps.min() < 0:
        ordered = np.sort(ordered)
        gaps = np.diff(ordered)
    apart = gaps > 0
    widest = (share / max(int(apart.sum()), 1) + 4 * eps) * 2 * max(-ordered[0], ordered[-1])
    if not (apart & (gaps <= widest)).any():
        return values
    distinct = ordered[np.append(True, apart)]
    gaps = np.diff(distinct)
    sizes = np.maximum(np.abs(distinct[:-1]), np.abs(distinct[1:]))
    spread = distinct[-1] - distinct[0]
    # Values far from zero beside their spread, such as timestamps, show little cancellation.
    usual = spread / len(gaps) * min(spread / sizes.max(), 1.0)
    tolerance = np.maximum(2 * eps * sizes, share * np.minimum(sizes, usual))
    if distinct[0] <= 0:  # what should be zero has no size of its own
        tolerance = np.maximum(tolerance, 4 * eps * np.median(sizes))
    whole = distinct == np.round(distinct)
    tied = (gaps <= tolerance) & ~(whole[:-1] & whole[1:])
    # In float32 distinct values come that close by chance, so ties must stand clear of all other gaps.
    if not tied.any() or (eps > EPS and gaps[~tied].min(initial=np.inf) < 100 * gaps[tied].max()):
        return values
    starts = np.flatnonzero(np.append(True, ~tied))
    counts = np.diff(starts, append=len(distinct))
    widths = distinct[starts + counts - 1] - distinct[starts]
    narrow = widths <= 4 * np.append(tolerance, 0.0)[starts]  # a long run of close values is no tie
    merged = np.where(np.repeat(narrow, counts), np.repeat(distinct[starts], counts), distinct)
    return merged[np.searchsorted(distinct, values)]


def _as_numpy(value: Any, name: str) -> tuple[Array, Any]:
    """An array, with zoned dates in UTC, and their zone."""
    if getattr(value, "ndim", 0) == 2 and hasattr(value, "iloc") and value.shape[1] == 1:
        value = value.iloc[:, 0]
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has a missing value at row {np.argmax(np.ma.getmaskarray(value))}")
    if hasattr(value, "as_py"):  # an Arrow scalar
        value = value.as_py()
    dtype: Any = getattr(value, "dtype", getattr(value, "type", None))
    zone = getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)
    if zone is not None and hasattr(dtype, "base") and isinstance(dtype.base, np.dtype):  # pandas
        return np.asarray(value, dtype=dtype.base), zone
    try:
        # Among Python's objects NumPy would turn a duration beside a number into a number.
        mixed = isinstance(value, list | tuple) and any(isinstance(v, np.timedelta64) for v in value)
        return np.asarray(value, dtype=object if mixed else None), zone
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a column of numbers, dates or durations: {error}") from None


def _from_objects(array: Array, name: str) -> tuple[Array, Any]:
    items = []
    zones = []
    kinds = {}
    for row, item in enumerate(array):
        if item is None or str(type(item).__name__) in ("NaTType", "NAType") or item != item:
            raise ValueError(f"{name} has a missing value ({item}) at row {row}")
        scalar, zone = _from_object(item)
        if scalar is None:
            raise ValueError(f"{name} must hold real numbers, dates or durations, but row {row} is {item!r}")
        kind = {np.datetime64: "dates", np.timedelta64: "durations"}.get(type(scalar), "numbers")
        kinds[kind + " with a time zone" * (zone is not None)] = row
        items.append(scalar)
        zones.append(zone)
    if len(kinds) > 1:
        raise ValueError(f"{name} mixes {' and '.join(f'{kind} (row {row})' for kind, row in kinds.items())}")
    values = np.array(items)
    return values.astype(float) if values.dtype.kind == "O" else values, zones[0] if zones else None


def _from_object(item: Any) -> tuple[Any, Any]:
    """A NumPy date, a NumPy duration or a number, else None; and the item's time zone."""
    if hasattr(item, "start_time"):  # a pandas Period
        item = item.start_time
    if hasattr(item, "to_datetime64") or hasattr(item, "to_timedelta64"):  # pandas keeps nanoseconds
        return item.to_numpy(), getattr(item, "tzinfo", None)
    if isinstance(item, dt.datetime) and (offset := item.utcoffset()) is not None:
        return np.datetime64(item.replace(tzinfo=None) - offset), item.tzinfo
    if isinstance(item, dt.date | np.datetime64):
        return np.datetime64(item), None
    if isinstance(item, dt.time):
        item = (
            dt.datetime.combine(dt.date.min, item, None)
            - dt.datetime.min
            - (item.utcoffset() or dt.timedelta())
        )
    if isinstance(item, dt.timedelta | np.timedelta64):
        return np.timedelta64(item), None
    if isinstance(item, numbers.Integral):
        return int(item), None
    real = isinstance(item, numbers.Number | np.bool_) and not isinstance(item, complex)
    return (float(item) if real else None), None


def _across_zones(dates: Array, zone: Any, wanted: Any) -> Array:
    """UTC as the clock time in `zone`; or, if that is None, clock times in `wanted` as UTC."""
    from zoneinfo import ZoneInfo

    place = wanted if zone is None else zone
    if isinstance(place, str):
        place = dt.datetime.strptime(place, "%z").tzinfo if place[0] in "+-" else ZoneInfo(place)
    moments = dates.astype("datetime64[s]").tolist()
    if zone is None:
        offsets = [-place.utcoffset(moment) for moment in moments]
    else:
        offsets = [moment.replace(tzinfo=dt.UTC).astimezone(place).utcoffset() for moment in moments]
    return dates + np.array(offsets, dtype="timedelta64[s]")


def _numbers(array: Array, like: Times | None) -> Times:
    whole = array.dtype.kind != "f"
    least = int(array.min()) if whole and array.size and np.abs(array).max() > 2**53 else 0
    origin = least if like is None else like.origin
    values = (array - least).astype(float) if least else array.astype(float)
    if least != origin:
        values += least - origin
    eps = 0.0 if whole else max(float(np.finfo(array.dtype).eps), EPS)
    if like is None:
        return Times(frozen(values), origin=origin, eps=eps)
    return replace(like, values=frozen(values), eps=eps)


def _days(array: Array, kind: str, zone: Any, like: Times | None) -> Times:
    if np.datetime_data(array.dtype)[0] in ("Y", "M", "W"):  # a duration's year and month are the mean ones
        array = array.astype("datetime64[D]" if kind == "date" else "timedelta64[s]")
    origin = 0
    if kind == "date" and array.size:
        origin = int(array.min().astype("datetime64[D]").astype(np.int64)) if like is None else like.origin
    # Whole days and the rest apart, so that no unit overflows and every unit gives the same float.
    days = array.astype("datetime64[D]" if kind == "date" else "timedelta64[D]")
    nanoseconds = (array - days).astype("timedelta64[ns]").astype(np.int64)
    values = (days.astype(np.int64) - origin) + nanoseconds / 86_400e9
    unit = "D" if not nanoseconds.any() else "ns" if (nanoseconds % 1000).any() else "us"
    return Times(frozen(values), kind, origin, zone, 0.0, unit)
