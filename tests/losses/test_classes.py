import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import riata as ri


def several_classes(rng, count):
    X = rng.standard_normal((120, 4))
    return X, ri.Multinomial(
        (X @ rng.standard_normal((4, count)) + rng.gumbel(size=(120, count))).argmax(axis=1)
    )


def test_any_two_labels_give_one_fit(small):
    X = small[0]
    y = small[1] > 0
    text = np.where(y, "sick", "healthy")
    expected = ri.lasso(X, ri.Binomial(y)).fit(0.05)
    holders = (
        list(text),
        pd.Categorical(text),
        pd.Series(text, dtype="string"),
        pl.Series(text),
        text[:, None],
    )
    for labels in (2 * y - 1, y + 1.0, pd.Series(y, dtype="boolean"), *holders):
        fit = ri.lasso(X, ri.Binomial(labels)).fit(0.05)
        assert_array_equal(fit.coef, expected.coef)
        assert_array_equal(fit.predict(X, kind="class"), fit.classes[1 * (expected.predict(X) > 0.5)])
    with pytest.raises(ValueError, match="missing value"):
        ri.Binomial(pd.Series(["a", pd.NA, "b"], dtype="string"))
    assert not hasattr(expected, "theta")


def test_trials_are_rows_of_successes_and_failures(rng):
    X = rng.standard_normal((15, 2))
    trials = rng.integers(0, 5, 15)
    successes = rng.binomial(trials, 0.4)
    outcomes = np.concatenate([np.arange(m) < k for m, k in zip(trials, successes, strict=True)])
    counted = ri.lasso(X, ri.Binomial(successes, trials)).fit(0.01)
    single = ri.lasso(np.repeat(X, trials, axis=0), ri.Binomial(outcomes)).fit(0.01)
    assert_allclose([*counted.coef, counted.objective], [*single.coef, single.objective], atol=1e-8)


@pytest.mark.parametrize("solver", ["fast", "clarabel"])
def test_the_intercept_is_not_penalised(small, solver):
    fit = ri.lasso(small[0], ri.Binomial(np.arange(20) > 1)).fit(1e3, solver=solver)
    assert not fit.coef.any() and fit.intercept == pytest.approx(np.log(9))


def test_scores(rng):
    y = rng.random(50) < 0.4
    eta = rng.standard_normal((3, 50)).round(1)
    weights = rng.random(50)
    loss = ri.Binomial(y, link="cloglog", weights=weights)
    assert_allclose(loss.score("auc", eta), [roc_auc_score(y, each, sample_weight=weights) for each in eta])
    assert_allclose(
        loss.score("class", eta), np.average((loss.mean(eta) > 0.5) != y, axis=1, weights=weights)
    )
    assert np.isnan(loss.take(np.flatnonzero(y)).score("auc", eta[:, y])).all()


def test_rare_classes_are_spread_over_the_folds_or_named(rng):
    X = rng.standard_normal((30, 3))
    assert np.isfinite(ri.lasso(X, ri.Binomial(np.arange(30) < 2)).cv(10, lams=[0.1, 0.05]).mean).all()
    for loss in (ri.Binomial(["rare"] + ["a"] * 29), ri.Multinomial(["rare", "a"] + ["a", "z"] * 14)):
        with pytest.warns(ri.ConvergenceWarning, match=r"1 of 10 folds were left out.*class"):
            assert np.isfinite(ri.lasso(X, loss).cv(10, lams=[0.1, 0.05]).mean).all()


def test_the_penalty_centres_each_row_of_a_multinomial_fit(rng):
    X, loss = several_classes(rng, 3)
    lasso = ri.lasso(X, loss).fit(0.01)
    assert lasso.coef.any() and not np.median(lasso.coef, axis=1).any()
    assert lasso.intercept.sum() == pytest.approx(0, abs=1e-12)
    for penalty in (ri.Ridge(), ri.Group()):
        assert_allclose(ri.Model(X, loss, penalty).fit(0.01).coef.mean(axis=1), 0, atol=1e-5)
    net = ri.elastic_net(X, loss, l1_ratio=0.1).fit(0.05).coef
    assert abs(net.mean(axis=1)).max() > 1e-3 and abs(np.median(net, axis=1)).max() > 1e-3
    cost = [(0.1 * abs(net - c) + 0.9 * (net - c) ** 2 / 2).sum(axis=1) for c in (0, -1e-3, 1e-3)]
    assert (np.argmin(cost, axis=0) == 0).all()


def test_with_an_even_number_of_classes_only_the_probabilities_are_unique(rng):
    X, loss = several_classes(rng, 4)
    model = ri.lasso(X, loss)
    fast = model.fit(0.005)
    reference = model.fit(0.005, solver="clarabel")
    centred = [fit.coef - np.median(fit.coef, axis=1, keepdims=True) for fit in (fast, reference)]
    assert_allclose(*centred, atol=1e-5)
    assert_allclose(fast.predict(X), reference.predict(X), atol=1e-6)
    ends = [fast.coef - np.sort(fast.coef)[:, [middle]] for middle in (1, 2)]
    assert abs(ends[0] - ends[1]).max() > 0.01
    assert all(model.certify(coef, fast.intercept, 0.005).ok for coef in ends)


def test_proportions_with_weights_are_counts_with_trials(small, rng):
    trials = rng.integers(1, 6, 20)
    successes = rng.binomial(trials, 0.4)
    counted = ri.lasso(small[0], ri.Binomial(successes, trials)).path([0.02])
    shared = ri.lasso(small[0], ri.Binomial(successes / trials, weights=trials)).path([0.02])
    assert_allclose(shared[0].coef, counted[0].coef)
    assert_allclose(shared.deviance_explained, counted.deviance_explained)


def test_a_matrix_of_indicators_is_a_label_for_each_row(small):
    labels = np.array(list("abc"))[np.arange(20) % 3]
    fit = ri.lasso(small[0], ri.Multinomial(labels)).fit(0.02)
    indicators = pd.get_dummies(labels)
    for y in (indicators, pl.DataFrame(indicators.to_dict("list"))):
        same = ri.lasso(small[0], ri.Multinomial(y)).fit(0.02)
        assert_array_equal(same.coef, fit.coef)
        assert_array_equal(same.classes, fit.classes)
    with pytest.raises(ValueError, match="single 1"):
        ri.Multinomial(2 * indicators)


def test_one_offset_serves_all_rows(small):
    X = small[0]
    y = small[1] > 0
    plain, shifted = (ri.lasso(X, ri.Binomial(y, offset=offset)).fit(0.05) for offset in (None, 2))
    assert shifted.intercept == pytest.approx(plain.intercept - 2)
    assert_allclose(shifted.predict(X, offset=2), plain.predict(X))
