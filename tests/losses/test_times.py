"""Survival times in every form, ties up to rounding, and risks relative to the average row."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import riata as ri

ORIGIN = dt.datetime(2024, 3, 20)


def durations(days):
    return [dt.timedelta(days=int(day)) for day in days]


def dates(days):
    return [ORIGIN + each for each in durations(days)]


def from_ages(tenths):
    entry = np.round(np.random.default_rng(len(tenths)).uniform(40, 80, len(tenths)), 1)
    return np.round(entry + np.asarray(tenths) / 10, 1) - entry


FORMS = {
    "differences of ages": from_ages,
    "sums of tenths": lambda days: [
        sum([0.1] * int(day)) if i % 2 else day / 10 for i, day in enumerate(days)
    ],
    "float32": lambda days: np.float32(days) / 10,
    "timedelta": durations,
    "timedelta64": lambda days: (24 * np.asarray(days)).astype("timedelta64[h]"),
    "pandas durations": lambda days: pd.Series(durations(days)),
    "polars durations": lambda days: pl.Series(durations(days)),
    "date": lambda days: [each.date() for each in dates(days)],
    "zoned": lambda days: pd.Series(dates(days)).dt.tz_localize("Europe/Paris"),
    "periods": lambda days: pd.Series(dates(days)).dt.to_period("D"),
    "polars dates": lambda days: pl.Series(dates(days)).dt.date(),
    "arrow dates": lambda days: pa.array(dates(days)),
}


@pytest.fixture
def spells(rng):
    X = rng.standard_normal((60, 2))
    time = 1 + np.ceil(rng.exponential(3 * np.exp(-X[:, 0]))).astype(int)
    return X, time, rng.random(60) < 0.8, rng.integers(0, time)


@pytest.mark.parametrize("form", FORMS)
def test_times_in_any_form_give_the_results_of_whole_days(form, spells):
    X, time, event, start = spells
    results = []
    for held in (np.asarray, FORMS[form]):
        data = (held(time), event)
        asked = held(np.arange(12))
        fit = ri.lasso(X, ri.Cox(*data, held(start))).fit(0)
        curve = ri.kaplan_meier(*data, start=held(start))
        assert_array_equal(curve(curve.times), curve.survival)
        assert curve(curve.median) <= 0.5 and "median" in repr(curve)
        saved = pickle.loads(pickle.dumps(fit))
        numbers = fit.concordance(X, *data), ri.logrank(*data, X[:, 0] > 0).statistic
        curves = curve(asked), saved.survival(X[:1], asked)[0], fit.baseline_hazard().cumulative_hazard
        results.append(np.hstack([fit.coef, *numbers, *curves]))
    assert_allclose(*results, rtol=1e-9)


@pytest.mark.parametrize("form", [durations, dates])
def test_times_come_back_as_they_were_given(form):
    curve = ri.kaplan_meier(form([2, 5, 7, 9, 9]), [1, 1, 0, 0, 0])
    assert (curve.times == np.array(form([2, 5]), curve.times.dtype.char + "8[us]")).all()
    assert curve(form([2])[0]) == 0.8 and np.isnat(curve.median)
    curve.plot().figure.canvas.draw()


def test_a_time_is_reached_up_to_rounding():
    for time in (0.1 + 0.2, np.float32(0.3)):
        assert_array_equal(ri.kaplan_meier(np.array([time, 2 * time]), [1, 0])([[0.29, 0.3]]), [[1, 0.5]])


def test_bad_times_are_named():
    with pytest.raises(ValueError, match="start must precede time, but row 1"):
        ri.Cox([1, 0.1 + 0.2], [1, 1], [0, 0.3])
    with pytest.raises(ValueError, match="start holds dates"):
        ri.Cox(durations([1, 2]), [1, 1], dates([0, 0]))
    with pytest.raises(ValueError, match="time has a missing value"):
        ri.Cox(pd.to_timedelta([1, None], "D"), [1, 1])


def test_scores_equal_up_to_rounding_count_a_half():
    scores = np.array([0.1 + 0.2, 0.3, 0.1])
    assert ri.Binomial([1, 0, 0]).score("auc", scores) == pytest.approx(0.75)
    assert ri.Cox([1, 2, 2], [1, 0, 0]).score("concordance", scores) == pytest.approx(0.75)


@pytest.mark.parametrize("loss", [ri.Gaussian, ri.Poisson, ri.Quantile])
def test_a_response_that_is_constant_up_to_rounding_selects_nothing(loss, small, rng):
    totals = rng.dirichlet(np.ones(5), 20).sum(axis=1)
    assert np.ptp(totals) > 0 and not ri.lasso(small[0], loss(totals)).path(n_lams=5).coefs.any()


@pytest.mark.parametrize("factory", [ri.lasso, ri.spam])
def test_risks_are_relative_to_the_average_training_row(factory, spells, rng):
    X, time, event, _ = spells
    weights = rng.uniform(0.2, 3, 60)
    offset = rng.standard_normal(60)
    results = []
    for shift in (0, 2000):
        loss = ri.Cox(time, event, strata=time % 2, weights=weights, offset=offset + shift)
        path = factory(X + shift, loss).path([0.02], tol=1e-9)
        for fit in (path[0], pickle.loads(pickle.dumps(path[0]))):
            risks = fit.predict(X + shift, offset + shift)
            (times, hazard) = fit.baseline_hazard()[0]
            assert np.average(np.log(risks), weights=weights) == pytest.approx(0, abs=1e-9)
            assert_allclose(path.predict(X + shift, offset + shift, "link")[0], np.log(risks), atol=1e-9)
            assert_allclose(
                fit.survival(X + shift, times, 0, offset + shift), np.exp(-np.outer(risks, hazard))
            )
            results.append(np.append(risks, hazard))
    assert_allclose(results[0], results[-1], rtol=1e-6)
