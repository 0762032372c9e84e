import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import riata as ri


@pytest.fixture
def X(rng):
    return 3 + rng.standard_normal((150, 4)) * [1, 2, 0.5, 1]


@pytest.fixture
def grades(X, rng):
    return np.digitize(X[:, 0] - 0.5 * X[:, 1] + rng.logistic(size=150), [0, 1, 3])


@pytest.mark.parametrize("power", [1.1, 1.5, 1.9])
def test_tweedie_matches_statsmodels(X, rng, power):
    y = rng.gamma(2 * rng.poisson(np.exp(0.5 * X[:, 0] - 1.5)))
    weights = rng.uniform(0.5, 2, 150)
    offset = 0.2 * rng.standard_normal(150)
    family = sm.families.Tweedie(var_power=power)
    expected = sm.GLM(y, sm.add_constant(X), family, offset=offset, var_weights=weights).fit(tol=1e-12)
    path = ri.lasso(X, ri.Tweedie(y, power, weights=weights, offset=offset)).path([0.0], solver="fast")
    assert np.append(path[0].intercept, path[0].coef) == pytest.approx(expected.params, abs=1e-6)
    assert path.deviance[0] * weights.sum() == pytest.approx(expected.deviance)


def test_tweedie_criteria_do_not_depend_on_the_unit_of_y(X, rng):
    y = rng.gamma(2 * rng.poisson(np.exp(0.5 * X[:, 0] - 1.5)))
    supports = [ri.lasso(X, ri.Tweedie(unit * y)).path().select("bic").support.tolist() for unit in (1, 1e4)]
    assert supports[0] == supports[1]
    assert 0 in supports[0]


@pytest.mark.parametrize("standardize", [False, True])
def test_ordinal_matches_statsmodels(X, grades, standardize):
    model = OrderedModel(grades, X, distr="logit")
    expected = model.fit(method="newton", disp=False)
    fit = ri.lasso(X, ri.Ordinal(grades), standardize=standardize).fit(0, "fast")
    assert fit.coef == pytest.approx(expected.params[:4], abs=1e-5)
    assert fit.thresholds == pytest.approx(model.transform_threshold_params(expected.params)[1:-1], abs=1e-4)
    assert fit.predict(X) == pytest.approx(expected.predict(X), abs=1e-5)
    assert fit.objective == pytest.approx(-expected.llf / 150)
    assert fit.intercept == 0


def test_ordinal_predicts_by_its_thresholds(X, grades, rng):
    offset = 1 + rng.standard_normal(150)
    path = ri.lasso(X, ri.Ordinal(grades, offset=offset)).path([0.2, 0.02])
    for fit in (path[1], pickle.loads(pickle.dumps(path[1]))):
        link = X @ fit.coef + offset
        assert fit.predict(X, offset, "link") == pytest.approx(link)
        cumulative = fit.predict(X, offset).cumsum(axis=1)[:, :-1]
        assert cumulative == pytest.approx(expit(fit.thresholds - link[:, None]))
    assert path.predict(X, offset).shape == (2, 150, 4)
    assert path.df[1] == len(path[1].support) + 3


def test_two_ordered_classes_are_logistic_regression(X, grades):
    ordinal = ri.lasso(X, ri.Ordinal(grades > 1)).fit(0.03)
    logistic = ri.lasso(X, ri.Binomial(grades > 1)).fit(0.03)
    assert ordinal.coef == pytest.approx(logistic.coef, abs=1e-6)
    assert ordinal.thresholds == pytest.approx([-logistic.intercept], abs=1e-5)


def test_the_order_of_text_must_be_declared(X, grades):
    order = ["poor", "fair", "good", "excellent"]
    words = np.array(order)[grades]
    with pytest.raises(ValueError, match="order"):
        ri.Ordinal(words)
    fit = ri.lasso(X, ri.Ordinal(pd.Categorical(words, order, ordered=True))).fit(0.02)
    assert fit.coef == pytest.approx(ri.lasso(X, ri.Ordinal(grades)).fit(0.02).coef)
    assert fit.predict([[20, 0, 3, 3]], kind="class").tolist() == ["excellent"]


@pytest.mark.parametrize("measure", ["deviance", "class", "mae", "mse"])
def test_ordinal_cross_validation_finds_the_signal(X, grades, measure):
    cv = ri.lasso(X, ri.Ordinal(grades)).cv(3, measure=measure, n_lams=6, min_ratio=0.01)
    assert {0, 1} <= set(cv.fit_min.support)


def test_ordered_classes_that_a_column_separates_have_no_fit(X):
    with pytest.raises(ri.UnboundedError, match="separation"):
        ri.lasso(X, ri.Ordinal(np.digitize(X[:, 0], [2.5, 3.5]))).fit(0)


def test_shares_need_no_weights(X, rng):
    shares = rng.binomial(10, expit(X[:, 0] - 3)) / 10
    expected = sm.GLM(shares, sm.add_constant(X), sm.families.Binomial()).fit().params
    assert ri.lasso(X, ri.Binomial(shares)).fit(0).coef == pytest.approx(expected[1:], abs=1e-6)
    assert ri.Binomial([0.25, 0.75, 0.25]).classes.tolist() == [0.25, 0.75]
