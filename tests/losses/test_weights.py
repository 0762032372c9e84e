"""Frequencies are repeated rows, and only the ratios of weights matter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import riata as ri

# Each loss, from counts.
LOSSES = {
    "gaussian": ri.Gaussian,
    "huber": lambda y, **more: ri.Huber(y, 1.5, **more),
    "quantile": lambda y, **more: ri.Quantile(y + np.sin(y), 0.37, **more),
    "gamma": lambda y, **more: ri.Gamma(y + 0.5, **more),
    "binomial": lambda y, **more: ri.Binomial(y > 2, **more),
    "trials": lambda y, **more: ri.Binomial(np.minimum(y, 4), 4 + y % 2, **more),
    "shares": lambda y, **more: ri.Binomial(np.minimum(y, 5) / 5, **more),
    "multinomial": lambda y, **more: ri.Multinomial(np.digitize(y, [2, 4]), **more),
    "poisson": ri.Poisson,
    "negative binomial": ri.NegativeBinomial,
    "cox": lambda y, **more: ri.Cox(y, y % 4 != 1, **more),
    "start-stop": lambda y, **more: ri.Cox(y, y % 4 != 1, y // 2 - 1, y % 2, **more),
}


@pytest.fixture
def counts(rng):
    X = rng.standard_normal((50, 3))
    return X, rng.poisson(np.exp(1 + X[:, 0] / 2) * rng.gamma(3, 1 / 3, 50))


def assert_same_results(*models):
    paths = [model.path([0.1, 0.02], tol=1e-9) for model in models]
    for path in paths[1:]:
        assert_allclose(path.coefs, paths[0].coefs, atol=1e-6)
        assert_allclose(path.df, paths[0].df)
        assert_allclose(path.criterion("bic"), paths[0].criterion("bic"), rtol=1e-5)
        assert path[1].objective == pytest.approx(paths[0][1].objective)


@pytest.mark.parametrize("kind", LOSSES)
def test_frequencies_repeat_rows_that_have_weights_of_any_scale(kind, counts, rng):
    (X, y) = counts
    weights = rng.integers(1, 6, 50)
    frequencies = rng.integers(0, 4, 50)
    rows = np.repeat(np.arange(50), frequencies)
    scaled = (weights * scale for scale in (1, 0.37, 1e-200, 1e200))
    assert_same_results(
        ri.lasso(X[rows], LOSSES[kind](y[rows], weights=weights[rows])),
        *(ri.lasso(X, LOSSES[kind](y, weights=each, frequencies=frequencies)) for each in scaled),
    )


@pytest.mark.parametrize("kind", sorted(LOSSES.keys() - {"shares"}))
def test_equal_weights_are_no_weights(kind, counts):
    X, y = counts
    assert_same_results(*(ri.lasso(X, LOSSES[kind](y, weights=each)) for each in (None, np.full(50, 7))))


def test_trials_are_repeated_rows_to_a_criterion(counts):
    X = counts[0]
    successes = np.minimum(counts[1], 4)
    each_trial = ri.Binomial((np.arange(4) < successes[:, None]).ravel())
    assert_same_results(ri.lasso(X, ri.Binomial(successes, 4)), ri.lasso(np.repeat(X, 4, axis=0), each_trial))


def test_frequencies_repeat_rows_in_the_baseline_hazard(counts, rng):
    (X, y) = counts
    frequencies = rng.integers(0, 4, 50)
    rows = np.repeat(np.arange(50), frequencies)
    counted = ri.lasso(X, LOSSES["cox"](y, frequencies=frequencies)).fit(0)
    repeated = ri.lasso(X[rows], LOSSES["cox"](y[rows])).fit(0)
    assert_allclose(counted.baseline_hazard(), repeated.baseline_hazard(), rtol=1e-6)
    assert counted.concordance() == pytest.approx(repeated.concordance())


@pytest.mark.parametrize(
    ("frequencies", "message"),
    [([1, 1.5], "whole"), ([1, -1], "negative"), ([0, 0], "zero"), ([1], "length"), ([1, np.nan], "missing")],
)
def test_frequencies_are_counts(frequencies, message):
    with pytest.raises(ValueError, match=f"frequencies.*{message}"):
        ri.Gaussian([1, 2], frequencies=frequencies)


@pytest.mark.parametrize("spread", [0.0, 0.7])
@pytest.mark.parametrize("kind", ["rate", "share", "survey", "survey counts", "survey survival"])
def test_a_noise_column_takes_about_one_off_a_weighted_criterion(kind, spread, rng):
    n = 1500
    p = 100
    X = rng.standard_normal((n, p))
    weights = np.ceil(rng.lognormal(4, spread, n))
    loss = {
        "rate": lambda: ri.Poisson(rng.poisson(weights / 200) / weights, weights=weights),
        "share": lambda: ri.Binomial(rng.binomial(weights.astype(int), 0.1) / weights, weights=weights),
        "survey": lambda: ri.Binomial(rng.random(n) < 0.4, weights=weights),
        "survey counts": lambda: ri.Poisson(rng.poisson(2, n), weights=weights),
        "survey survival": lambda: ri.Cox(rng.random(n), rng.random(n) < 0.8, weights=weights),
    }[kind]()
    path = ri.lasso(X, loss).path([10, 0])
    misfits = path.criterion("aic") - 2 * path.df
    assert stats.chi2.ppf(1e-3, p) < misfits[0] - misfits[1] < stats.chi2.ppf(1 - 1e-3, p)


def test_rates_have_a_dispersion_though_the_unpenalised_fit_runs_away(counts, rng):
    (X, y) = counts
    exposure = rng.uniform(1, 3, 50)
    path = ri.lasso(np.c_[X, y == 0], ri.Poisson(y / exposure, weights=exposure)).path(n_lams=10)
    assert 0 in path.select("bic").support


def test_curves_and_tests_read_weights_and_frequencies_alike(counts, rng):
    (X, time) = counts
    weights = rng.integers(1, 6, 50)
    frequencies = rng.integers(0, 4, 50)
    columns = (time, X[:, 1] < 1, np.digitize(X[:, 0], [-0.5, 0.5]))
    rows = np.repeat(range(50), frequencies)
    results = []
    for index, more in (
        (rows, {"weights": weights[rows]}),
        (..., {"weights": weights / 7, "frequencies": frequencies}),
    ):
        data = [column[index] for column in columns]
        curve = ri.kaplan_meier(*data, **more)[1]
        test = ri.logrank(*data, **more)
        results.append(np.hstack([*curve.interval(), curve.at_risk, test.statistic, test.expected]))
    assert_allclose(*results)


def test_weighted_curves_and_tests_keep_their_levels(rng):
    covered = []
    statistics = []
    for _ in range(300):
        time = rng.exponential(size=200)
        group = rng.integers(2, size=200)
        weights = rng.uniform(100, 1000, 200) * (1 + 3 * group)
        statistics.append(ri.logrank(time, time < 1, group, weights=weights).statistic)
        lower, upper = ri.kaplan_meier(time, time < 1, weights=weights).interval()
        covered.append(lower[-1] < np.exp(-1) < upper[-1])
    assert np.mean(statistics) == pytest.approx(1, abs=0.25)  # three standard errors
    assert np.mean(covered) == pytest.approx(0.95, abs=0.04)
