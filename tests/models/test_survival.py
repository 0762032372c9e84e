import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.duration.hazard_regression import PHReg

import riata as ri


@pytest.fixture
def tied(rng):
    return rng.standard_normal((40, 3)), rng.integers(0, 5, 40), rng.random(40) < 0.7


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_the_loss_sees_only_contrasts_of_eta_and_the_order_of_times(tied, rng, ties):
    X, time, event = tied
    loss, eta, order = ri.Cox(time, event, ties=ties), X.sum(axis=1), rng.permutation(40)
    value = loss.value(eta)
    assert value == pytest.approx(-PHReg(time + 1, X, event, ties=ties).loglike(np.ones(3)) / 40, rel=1e-13)
    assert loss.value(eta + 1000) == pytest.approx(value, rel=1e-11)
    assert ri.Cox(np.log(time + 0.5), event, ties=ties).value(eta) == value
    assert ri.Cox(time[order], event[order], ties=ties).value(eta[order]) == pytest.approx(value, rel=1e-13)
    assert loss.deviance(100.0 * (event - 2 * time)) == pytest.approx(0, abs=1e-12)
    assert ties.capitalize() in ri.lasso(X, loss).fit(0.1).summary()


def test_the_tie_rules_differ_only_where_events_tie(tied):
    X, time, event = tied
    for times, same in ((time, False), (np.arange(40), True)):
        efron, breslow = (ri.Cox(times, event, ties=ties).value(X[:, 0]) for ties in ("efron", "breslow"))
        assert (efron == breslow) == same


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_under_any_weights_each_row_is_one_tied_event(tied, rng, scale):
    X, time, event = tied
    weights, eta = rng.integers(1, 6, 40), X[:, 0]
    risk, total = weights * np.exp(eta), -(weights * event) @ eta
    for moment in np.unique(time[event]):
        dead = event & (time == moment)
        sums = risk[time >= moment].sum() - np.arange(dead.sum()) / dead.sum() * risk[dead].sum()
        total += weights[dead].sum() * np.log(sums / weights.mean()).mean()
    assert ri.Cox(time, event, weights=scale * weights).value(eta) == pytest.approx(total / weights.sum())
    untied = (ri.Cox(np.arange(40), event, ties=t, weights=scale * weights) for t in ("efron", "breslow"))
    assert next(untied).value(eta) == next(untied).value(eta)


def test_a_resample_repeats_rows_of_fractional_weight(tied, rng):
    X, time, event = tied
    weights, counts = rng.uniform(0.2, 5, 40), rng.integers(1, 4, 40)
    rows = np.repeat(np.arange(40), counts)
    resampled = ri.lasso(X, ri.Cox(time, event, weights=weights)).declaration.reweighted(counts).loss
    repeated = ri.Cox(time[rows], event[rows], weights=weights[rows])
    assert resampled.value(X[:, 0]) == pytest.approx(repeated.value(X[rows, 0]))


def test_splitting_a_row_in_time_changes_nothing(tied):
    X, time, event = tied
    whole = ri.lasso(X, ri.Cox(time + 2, event)).fit(0)
    cut = 1 + time // 2
    halves = ri.Cox(np.append(cut, time + 2), np.append(0 * event, event), np.append(0 * cut, cut))
    split = ri.lasso(np.vstack([X, X]), halves).fit(0)
    assert_allclose(split.survival(X, [2, 4.5]), whole.survival(X, [2, 4.5]), atol=1e-8)


def test_the_null_hazard_is_nelson_aalen_in_each_stratum(tied):
    X, time, event = tied
    site = np.array(["north", "south"] * 20)
    fit = ri.lasso(X, ri.Cox(time, event, strata=site)).fit(10)
    for label, curve in ri.kaplan_meier(time, event, by=site).items():
        hazard = np.cumsum(curve.events / curve.at_risk)
        assert_allclose(fit.baseline_hazard()[label], [curve.times, hazard])
        assert_allclose(fit.survival(X[:1], [-1, *curve.times], strata=label), [[1, *np.exp(-hazard)]])
    for strata, message in ((None, "strata is needed"), ("east", "'east'")):
        with pytest.raises(ValueError, match=message):
            fit.survival(X, 1, strata)


def test_survival_does_not_depend_on_the_origin_of_the_columns(tied):
    X, time, event = tied
    near, far = (ri.lasso(Z, ri.Cox(time, event)).fit(0).survival(Z, [0, 3]) for Z in (X, X + 1e5))
    assert_allclose(far, near, atol=1e-7)


def test_cross_validation_scores_all_rows_less_the_training_rows(tied):
    X, time, event = tied
    folds, total = np.arange(40) % 2, 0.0
    for train in (folds == 0, folds == 1):
        loss = ri.Cox(time[train], event[train])
        eta = X @ ri.lasso(X[train], loss).fit(0.01).coef
        total += 40 * ri.Cox(time, event).deviance(eta) - 20 * loss.deviance(eta[train])
    assert ri.lasso(X, ri.Cox(time, event)).cv(folds, lams=[0.01]).mean[0] == pytest.approx(
        total / 40, rel=1e-5
    )


@given(st.integers(0, 10_000), st.integers(1, 30))
def test_concordance_counts_pairs(seed, n):
    rng = np.random.default_rng(seed)
    time, score, strata, event = rng.integers(0, [6, 4, 2, 2], (n, 4)).T
    start, weights = time - rng.integers(1, 7, n), rng.uniform(0.5, 2, n)
    later = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    pairs = np.outer(weights * event, weights) * later * (start < time[:, None]) * (strata == strata[:, None])
    expected = np.sum(pairs * (1 + np.sign(score[:, None] - score)) / 2) / (pairs.sum() or np.nan)
    assert_allclose(ri.Cox(time, event, start, strata, weights=weights).score("concordance", score), expected)


def test_without_censoring_kaplan_meier_is_the_empirical_survival(tied):
    time, grid = tied[1], np.arange(-1, 6, 0.5)
    assert_allclose(ri.kaplan_meier(time, np.ones(40))(grid), np.mean(time > grid[:, None], axis=1))
    assert_array_equal(ri.kaplan_meier(time, np.zeros(40))(grid), 1)


def test_frequencies_count_rows(tied, rng):
    X, time, event = tied
    by, weights = X[:, 0] > 0, rng.integers(0, 3, 40)
    rows = np.repeat(np.arange(40), weights)
    repeated = (time[rows], event[rows], by[rows])
    test = ri.logrank(time, event, by, frequencies=weights)
    assert test.pvalue == pytest.approx(ri.logrank(*repeated).pvalue)
    curves = ri.kaplan_meier(time, event, by, frequencies=weights), ri.kaplan_meier(*repeated)
    assert_allclose(*(each[True].interval() for each in curves))


def test_logrank_in_small_cases():
    # The variance is 1/4 + 2/9 + 1/4 + 0, the last with one row at risk; observed less expected is 2/3.
    assert ri.logrank([1, 2, 3, 4], [1, 1, 1, 1], list("abab")).statistic == pytest.approx(8 / 13)
    never_at_risk = ri.logrank([1, 2, 3, 4, 0], [1, 1, 1, 1, 0], list("ababc"))
    assert (never_at_risk.statistic, never_at_risk.df) == pytest.approx((8 / 13, 1))
    for event, by, message in (([1, 1], "aa", "two groups"), ([0, 0], "ab", "no events")):
        with pytest.raises(ValueError, match=message):
            ri.logrank([1, 2], event, list(by))


def test_the_plot_keeps_labels_as_text(tied):
    ax = ri.kaplan_meier(*tied[1:], by=[r"$\oops$", "_b"] * 20).plot()
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$\oops\$", "_b"]
