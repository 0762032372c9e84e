"""Dates, times and durations in every holder, and ties up to rounding."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from riata._common.times import merge_ties, read_times

STEPS = np.array([0, 1, 2, 4, 7, 8, 13, 20])
DAYS = pd.Timestamp("2024-03-20") + pd.to_timedelta(STEPS, "D")
SPANS = DAYS - DAYS[0]
TOKYO = DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")
DATES = [
    *(DAYS.to_numpy().astype(f"M8[{unit}]") for unit in ("D", "h", "s", "ns")),
    *(DAYS, list(DAYS), DAYS.date, list(DAYS.date), DAYS.to_pydatetime(), DAYS.to_frame()),
    *(DAYS.to_period("D"), pd.Series(DAYS.to_period("D")), pd.Series(DAYS).astype("category")),
    *(TOKYO, pd.Series(TOKYO), list(TOKYO), list(TOKYO.to_pydatetime()), TOKYO.to_frame()),
    *(pl.Series(DAYS), pl.Series(DAYS).dt.date(), pl.Series(TOKYO), pl.DataFrame({"day": TOKYO})),
    *(pa.array(DAYS), pa.array(DAYS.date), pa.chunked_array([pa.array(TOKYO)])),
    *(pd.Series(pd.arrays.ArrowExtensionArray(pa.array(each))) for each in (DAYS, DAYS.date, TOKYO)),
]
DURATIONS = [
    *(SPANS, list(SPANS), SPANS.to_pytimedelta(), list(SPANS.to_numpy()), STEPS.astype("m8[D]")),
    *(pl.Series(SPANS), pa.array(SPANS), pd.Series(pd.arrays.ArrowExtensionArray(pa.array(SPANS)))),
]


@pytest.mark.parametrize("held", DATES + DURATIONS)
def test_every_holder_gives_days(held):
    times = read_times(held, "x")
    assert times.values.tolist() == STEPS.tolist()
    expected = SPANS if times.kind == "duration" else TOKYO.tz_localize(None) if times.zone else DAYS
    assert (times.shown(times.values) == expected.to_numpy()).all()


def test_times_of_day_months_and_odd_numbers():
    clock = [dt.time(6), dt.time(18)]
    for held in (clock, pl.Series(clock), pa.array(clock)):
        assert read_times(held, "x").values.tolist() == [0.25, 0.75]
    for held in (np.array(["2024-02", "2024-03"], "M8[M]"), pd.period_range("2024-02", periods=2, freq="M")):
        assert read_times(held, "x").values.tolist() == [0, 29]
    assert read_times([Decimal("0.5"), 2], "x").values.tolist() == [0.5, 2]
    assert read_times(pd.array([1, 2], "Int64"), "x").values.tolist() == [1, 2]


def test_later_values_are_put_on_the_first_ones_scale():
    plain, zoned = read_times(DAYS, "x"), read_times(DAYS.tz_localize("Asia/Tokyo"), "x")
    for day in (DAYS[3], DAYS[3].date(), DAYS[3].to_period("D"), pa.scalar(DAYS[3]), DAYS[3].to_numpy()):
        assert read_times(day, "x", like=plain).values.tolist() == [4]
        assert read_times(day, "x", like=zoned).values == zoned.values[3]
    assert read_times(pl.Series(DAYS.tz_localize("Asia/Tokyo")), "x", like=plain).values[3] == 4
    assert read_times(19_806, "x", like=plain).values == 4  # days since 1970
    with pytest.raises(ValueError, match=r"x holds durations, but .* dates"):
        read_times(SPANS, "x", like=plain)


@pytest.mark.parametrize(
    ("held", "message"),
    [
        *((held, "missing value .*at row 1") for held in (DAYS[:1].insert(1, pd.NaT), [DAYS[0], pd.NaT])),
        (pl.Series([dt.date(2024, 1, 1), None]), "missing value .*at row 1"),
        (pd.Series(TOKYO[:1].insert(1, pd.NaT)), "missing value .*at row 1"),
        (["2024-01-01"], "convert text"),
        (pd.Series(["2024-01-01"]), "row 0 is '2024"),
        ([DAYS[0], TOKYO[1]], "mixes dates .* time zone"),
        ([1, np.timedelta64(1, "D")], "mixes numbers"),
    ],
)
def test_what_is_no_time_is_refused(held, message):
    with pytest.raises(ValueError, match=message):
        read_times(held, "x")


@pytest.mark.parametrize(("dtype", "start"), [(float, 40), (float, 2000), (np.float32, 40)])
def test_differences_of_larger_numbers_are_tied(rng, dtype, start):
    tenths, entry = rng.integers(1, 60, 500), np.round(rng.uniform(start, start + 40, 500), 1)
    spans = np.round(entry + tenths / 10, 1).astype(dtype) - entry.astype(dtype)
    ranks = [
        np.unique(each, return_inverse=True)[1] for each in (read_times(spans, "t").merged().values, tenths)
    ]
    assert len(np.unique(spans)) > 60
    assert (ranks[0] == ranks[1]).all()


def test_last_bits_are_tied():
    assert len(set(merge_ties(np.array([0.1 + 0.2, 0.3])))) == 1
    assert len(set(merge_ties(np.array([-1.0, 0.0, 0.1 + 0.2 - 0.3, 1.0])))) == 3


def test_distinct_values_stay_distinct(rng):
    ticks = np.cumsum(rng.integers(1, 4, 200))
    year = 1.7e9 + np.round(rng.uniform(0, 3e7, 100))
    for held in (
        1_700_000_000_000_000_000 + ticks,
        np.datetime64("2024-03-20T12:00", "ns") + ticks,
        1.7e9 + ticks,
        1.7e9 + ticks / 1e6,
        np.append(year, year + 1e-3),
        rng.random(200_000),
        np.unique(rng.random(20_000).astype(np.float32)),
        np.exp(15 * rng.standard_normal(500)),
    ):
        assert len(np.unique(read_times(held, "t").merged().values)) == len(held)
