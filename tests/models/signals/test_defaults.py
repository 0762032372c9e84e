"""Colour images, dated positions, factors and weights under the default options."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import riata as ri


@pytest.mark.parametrize("count", [3, 4])
def test_the_channels_of_a_colour_image_are_fitted_apart(count, rng):
    image, weights = rng.integers(0, 256, (6, 7, count), np.uint8), rng.random((6, 7))
    apart = np.dstack([ri.total_variation(image[..., k], weights=weights).fit(9).coef for k in range(count)])
    fit = ri.total_variation(image, weights=weights).fit(9)
    assert_allclose(fit.coef, apart)
    assert_allclose(fit.plot().images[0].get_array(), apart / 255)
    first = ri.total_variation(np.moveaxis(image, 2, 0), weights=weights, channel_axis=0).fit(9)
    assert_allclose(np.moveaxis(first.coef, 0, 2), apart)


def test_a_thin_volume_is_still_possible():
    red = np.tile([200, 0, 0], (12, 12, 1))
    assert_allclose(ri.total_variation(red, channel_axis=None).fit(20).coef[0, 0], [180, 10, 10])
    assert_allclose(ri.total_variation(red[:3, :3]).fit(20).coef[0, 0], [180, 10, 10])
    with pytest.raises(ValueError, match="channel_axis=0"):
        ri.total_variation(red.T)


DAYS = pd.date_range("2024-03-20", periods=30)


@pytest.mark.parametrize(
    "x",
    [
        DAYS.tz_localize("UTC"),
        list(DAYS.date),
        DAYS.to_period("D"),
        pl.Series(DAYS).dt.date(),
        DAYS - DAYS[0],
    ],
)
def test_dates_and_durations_are_positions(x, rng):
    y = rng.standard_normal(30).cumsum()
    plain, fit = ri.trend_filter(y).fit(1), ri.trend_filter(y, x).fit(1)
    assert_allclose(fit.coef, plain.coef)
    assert_allclose(fit.predict(x[12]), plain.coef[12])
    assert_allclose(fit.predict(fit.knots), plain.coef[plain.knots])
    assert fit.plot().lines


def test_nanoseconds_stay_apart_and_rounding_does_not():
    moments = np.datetime64("2024-03-20T12:00", "ns") + np.arange(3)
    assert_array_equal(ri.isotonic([1, 2, 3], moments).fit().coef, [1, 2, 3])
    assert_array_equal(ri.isotonic([1, 2, 3], [0.3, 0.1 + 0.2, 1]).fit().coef, [1.5, 1.5, 3])


def test_dates_cannot_be_placed_among_plain_numbers():
    with pytest.raises(ValueError, match="x holds dates"):
        ri.trend_filter([1, 2, 4]).fit(1).predict(DAYS[0])


@pytest.mark.parametrize("flag", [lambda b: b, lambda b: np.where(b, "yes", "no")])
def test_fusion_stays_within_a_factor(flag, rng):
    frame = pd.DataFrame({"a": rng.random(90), "b": rng.random(90)})
    frame = frame.assign(dose=rng.choice(list("pqr"), 90), site=rng.choice(list("uvw"), 90))
    frame = frame.assign(ill=flag(rng.random(90) < 0.5), old=flag(rng.random(90) < 0.5))
    y = rng.standard_normal(90)
    expected = ri.fused_lasso(frame, y, [(0, 1), (2, 3), (3, 4), (5, 6), (6, 7)], 0.1).fit(0.01)
    assert_allclose(ri.fused_lasso(frame, y, sparsity=0.1).fit(0.01).coef, expected.coef, atol=1e-9)
    both = ri.fused_lasso(frame, y).cross_check(10.0)
    assert both.ok and len(both.fast.segments) == 5


@pytest.mark.parametrize("factory", [ri.fused_signal, ri.trend_filter])
def test_the_scale_of_the_weights_changes_no_choice(factory, rng):
    y, weights = np.repeat([0.0, 3, 1], 20) + rng.standard_normal(60), rng.integers(1, 4, 60)
    whole, scaled = (factory(y, weights=weights * scale).cv(3, n_lams=12) for scale in (1, 0.0137))
    assert_allclose(whole.fit_1se.coef, scaled.fit_1se.coef, atol=1e-9)
    assert_allclose(whole.path.select("bic").coef, scaled.path.select("bic").coef, atol=1e-9)


def test_a_model_keeps_what_it_was_built_from(rng):
    y, x, w, costs = rng.random((4, 20))
    X, edges = rng.standard_normal((20, 4)), np.array([(0, 1), (1, 3)])

    def build():
        fused = ri.fused_lasso(X, y, edges, edge_weights=costs[:2])
        return [ri.trend_filter(y, x, weights=w), ri.fused_signal(y, edge_weights=costs[1:]), fused]

    expected, models = [model.cv(2, [0.01]).mean for model in build()], build()
    for array in (y, x, w, costs, edges):
        array[:] = 2
    assert_array_equal([model.cv(2, [0.01]).mean for model in models], expected)


def test_an_infinite_edge_weight_is_refused():
    with pytest.raises(ValueError, match="edge_weights must be finite"):
        ri.fused_signal([1, 2, 3], edge_weights=[1, np.inf])
