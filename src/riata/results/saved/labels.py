"""The names of columns, levels, classes and strata, which may be of many types; and scales of time."""

import datetime as dt
import math
import re
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from riata._common.arrays import Array
from riata._common.times import Times
from riata.results.saved.document import Field

MICROSECOND = dt.timedelta(microseconds=1)
FROM_TEXT: dict[str, Any] = {
    "float": float,
    "decimal": Decimal,
    "bytes": bytes.fromhex,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "datetime": dt.datetime.fromisoformat,
}
FROM_PANDAS = ("timestamp", "timedelta", "interval", "period")
ARRAY_TYPE = re.compile(
    r"object|str|bytes|bool|u?int(8|16|32|64)|float(16|32|64)|(datetime|timedelta)64\[\w+\]"
)


def describe_label(label: Any) -> Any:
    """A JSON value if there is one of its type, else an object that names the type."""
    if isinstance(label, np.generic) and label.dtype.kind not in "mM":
        label = label.item()
    if label is None or isinstance(label, str | int) or (isinstance(label, float) and math.isfinite(label)):
        return label
    kind = type(label).__name__.lower()
    if type(label).__module__.startswith("pandas") and kind in FROM_PANDAS:
        return {"type": kind} | _describe_pandas(kind, label)
    if isinstance(label, tuple):
        return {"type": "tuple", "value": describe_labels(label)}
    if isinstance(label, dt.timedelta):
        return {"type": "duration", "value": label // MICROSECOND}
    if kind not in FROM_TEXT:
        raise ValueError(
            f"the label {label!r} cannot be saved, as it is a {type(label).__name__}: use text or numbers"
        )
    return {"type": kind, "value": label.hex() if isinstance(label, bytes) else str(label)}


def _describe_pandas(kind: str, label: Any) -> dict[str, Any]:
    if kind == "interval":
        return {"value": describe_labels([label.left, label.right]), "closed": label.closed}
    if kind == "period":
        return {"value": label.ordinal, "frequency": label.freqstr}
    return {"value": label.isoformat() if kind == "timestamp" else label.value}


def describe_labels(labels: Any) -> list[Any]:
    return [label if type(label) is str else describe_label(label) for label in labels]


def load_label(field: Field) -> Any:
    if not isinstance(field.value, dict | list):
        return field.value
    kind = field["type"].choice([*FROM_TEXT, *FROM_PANDAS, "tuple", "duration"])
    value = field["value"]
    if kind in FROM_TEXT:
        return FROM_TEXT[kind](value.text())
    if kind == "tuple":
        return tuple(map(load_label, value.entries()))
    if kind == "duration":
        return value.integer(-math.inf, math.inf) * MICROSECOND
    import pandas as pd

    if kind == "interval":
        left, right = map(load_label, value.entries(2))
        return pd.Interval(left, right, field["closed"].text())
    if kind == "timestamp":
        return pd.Timestamp(value.text())
    count = value.integer(-math.inf, math.inf)
    return (
        pd.Timedelta(count)
        if kind == "timedelta"
        else pd.Period(ordinal=count, freq=field["frequency"].text())
    )


def load_labels(field: Field, length: int | None = None, minimum: int = 0) -> list[Any]:
    """Labels that are all different."""
    labels = field.listed(length, minimum)
    if not set(map(type, labels)) <= {str, int}:
        labels = [load_label(entry) for entry in field.entries()]
    return labels if len(set(labels)) == len(labels) else field.refuse("distinct labels")


def describe_classes(classes: Array) -> dict[str, Any]:
    """The labels, with the type of the array that predictions come in."""
    kind = classes.dtype.kind
    name = {"U": "str", "S": "bytes", "T": "object"}.get(kind, classes.dtype.name)
    return {
        "dtype": name,
        "labels": describe_labels((classes.astype(np.int64) if kind in "mM" else classes).tolist()),
    }


def load_classes(field: Field, length: int | None = None) -> Array:
    if not ARRAY_TYPE.fullmatch(name := field["dtype"].text()):
        field["dtype"].refuse("the name of a plain array type")
    labels = load_labels(field["labels"], length, 2)
    return np.fromiter(labels, object, len(labels)).astype(name)


def describe_time_scale(scale: Times) -> dict[str, Any]:
    zone = scale.zone
    if zone is not None and not isinstance(zone, str):
        name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # from zoneinfo, or pytz
        if name is None and zone.utcoffset(None) is None:
            raise ValueError(f"the time zone {zone!r} cannot be saved: give it by name, as 'Europe/Paris'")
        zone = name or dt.datetime(2000, 1, 1, tzinfo=zone).strftime("%z")
    return {
        "type": scale.kind,
        "origin": scale.origin,
        "zone": zone,
        "rounding": float(scale.eps),
        "unit": scale.unit,
    }


def load_time_scale(field: Field) -> Times:
    zone = None if field["zone"].is_null else field["zone"].text()
    if zone is not None and not re.fullmatch(r"[-+]\d\d:?\d\d", zone):
        ZoneInfo(zone)  # an unknown zone is refused now, and not at the first prediction
    return Times(
        np.empty(0),
        field["type"].choice(("number", "date", "duration")),
        field["origin"].integer(-(2**63), 2**64),
        zone,
        field["rounding"].number(),
        field["unit"].choice(("D", "us", "ns")),
    )
