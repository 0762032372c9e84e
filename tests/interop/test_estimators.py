import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator, check_sample_weight_equivalence_on_sparse_data

import riata as ri


@pytest.fixture
def problem(rng):
    X = rng.standard_normal((60, 6))
    return X, X[:, :2] @ [3, -2] + rng.standard_normal(60)


def survival(y):
    return np.column_stack([np.exp(-y), np.arange(len(y)) % 4 > 0])


@pytest.mark.parametrize(
    "estimator",
    [
        ri.SparseRegressor(cv=3),
        ri.SparseClassifier(ri.ElasticNet(0.5), 0.01),
        ri.SparseClassifier(lam=0.01, multi_class="ovo"),
        ri.SparseCox(lam=0.01, ties="breslow"),
    ],
    ids=repr,
)
def test_scikit_learns_own_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_efrons_rule_fails_only_the_checks_that_weights_are_repeated_rows():
    outcomes = check_estimator(ri.SparseCox(lam=0.01), on_skip=None, on_fail=None)
    failed = {outcome["check_name"] for outcome in outcomes if outcome["status"] == "failed"}
    assert failed == {f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")}


def test_a_tuned_classifier_treats_weights_as_repeated_rows():
    check_sample_weight_equivalence_on_sparse_data("SparseClassifier", ri.SparseClassifier())


def test_the_regressor_is_its_model(problem, rng):
    (X, y) = problem
    weights = rng.uniform(size=60)
    offset = rng.uniform(size=60)
    counts = np.exp(y / 4).round()
    estimator = ri.SparseRegressor(loss=ri.Poisson, cv=3, rule="1se").fit(X, counts, weights, offset)
    fit = ri.lasso(X, ri.Poisson(counts, weights=weights, offset=offset), standardize=True).cv(3).fit_1se
    assert estimator.lam_ == fit.lam
    np.testing.assert_allclose(estimator.predict(X, offset), fit.predict(X, offset), rtol=1e-4)
    with pytest.raises(ValueError, match="offset is needed"):
        estimator.predict(X)


@pytest.mark.parametrize(("scheme", "wrapper"), [("ovr", OneVsRestClassifier), ("ovo", OneVsOneClassifier)])
def test_binary_schemes_agree_with_scikit_learns(problem, scheme, wrapper):
    X = problem[0]
    labels = np.array(["low", "mid", "high", "top"])[np.digitize(problem[1], [-2, 0, 2])]
    ours = ri.SparseClassifier(lam=0.05, multi_class=scheme).fit(X, labels)
    theirs = wrapper(ri.SparseClassifier(lam=0.05)).fit(X, labels)
    np.testing.assert_allclose(ours.coef_, [each.coef_[0] for each in theirs.estimators_], atol=1e-6)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    if scheme == "ovr":
        np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("scheme", ["multinomial", "ovr", "ovo"])
def test_a_constant_offset_moves_only_the_intercepts(problem, scheme):
    X = problem[0]
    labels = np.digitize(problem[1], [-2, 2])
    offset = np.tile([1.0, -2.0, 0.5], (60, 1))
    plain = ri.SparseClassifier(lam=0.05, multi_class=scheme).fit(X, labels)
    shifted = clone(plain).fit(X, labels, offset=offset)
    gaps = shifted.decision_function(X, offset) - plain.decision_function(X)
    np.testing.assert_allclose(gaps - gaps[:, :1], 0, atol=1e-5)


def test_cox_takes_its_response_in_each_form(problem):
    X = problem[0]
    y = survival(problem[1])
    fit = ri.lasso(X, ri.Cox(*y.T), standardize=True).fit(0.05)
    records = np.rec.fromarrays([y[:, 1] > 0, y[:, 0]], names=["dead", "days"])
    for response in (y, records, pd.DataFrame(records), pl.DataFrame(y)):
        estimator = ri.SparseCox(lam=0.05).fit(X, response)
        np.testing.assert_allclose(estimator.predict(X), fit.predict(X, kind="link"))
        assert estimator.score(X, response) == pytest.approx(fit.concordance())
    assert cross_val_score(make_pipeline(StandardScaler(), ri.SparseCox(cv=3)), X, records, cv=2).min() > 0.8


def test_a_grid_search_reaches_the_penalty(problem):
    penalty = ri.ElasticNet(0.5)
    pipeline = make_pipeline(StandardScaler(), ri.SparseRegressor(penalty, 0.3))
    search = GridSearchCV(pipeline, {"sparseregressor__penalty__l1_ratio": [0.0, 1.0]}, cv=3).fit(*problem)
    assert search.best_estimator_[-1].penalty.l1_ratio == 1.0
    assert penalty.l1_ratio == 0.5
    with pytest.raises(ValueError, match="penalty__gamma"):
        pipeline[-1].set_params(penalty__gamma=3)


def test_select_from_model_keeps_the_support(problem):
    selector = SelectFromModel(ri.SparseRegressor(lam=0.4)).fit(*problem)
    assert selector.get_support(indices=True).tolist() == [0, 1]


def test_frames_keep_their_names_and_factors(problem):
    X = pd.DataFrame(problem[0], columns=list("abcdef")).assign(site=["u", "v", "w"] * 20)
    y = problem[1] + 9 * (X["site"] == "u")
    estimator = ri.SparseRegressor(ri.Group(), 0.4).fit(X, y)
    assert estimator.feature_names_in_.tolist() == list(X)
    assert list(X.columns[estimator.feature_importances_ > 0]) == ["a", "b", "site"]
    np.testing.assert_array_equal(estimator.predict(X.iloc[:, ::-1]), estimator.predict(X))
    for unfitted, response in ((estimator, y), (ri.SparseClassifier(multi_class="ovr"), y.rank() % 3)):
        with pytest.raises(ValueError, match="index of y"):
            unfitted.fit(X, response[::-1])


@pytest.mark.parametrize(
    ("estimator", "response"),
    [(ri.SparseRegressor, np.asarray), (ri.SparseClassifier, np.sign), (ri.SparseCox, survival)],
)
def test_a_pickle_leaves_the_training_data_out(estimator, response, rng):
    X = rng.standard_normal((400, 50))
    fitted = estimator(lam=0.1).fit(X, response(X[:, 0] + rng.standard_normal(400)))
    saved = pickle.dumps(fitted)
    assert len(saved) < X.nbytes / 10
    np.testing.assert_array_equal(pickle.loads(saved).predict(X), fitted.predict(X))


def test_an_unpickled_cox_estimator_draws_survival_curves(small, rng):
    X = small[0]
    time = rng.exponential(size=20)
    event = np.arange(20) % 4 > 0
    strata = list("ab") * 10
    fit = ri.lasso(X, ri.Cox(time, event, strata=strata), standardize=True).fit(0.05)
    cox = pickle.loads(pickle.dumps(ri.SparseCox(lam=0.05).fit(X, (time, event), strata=strata)))
    np.testing.assert_allclose(cox.survival(X, [0.3, 1], strata), fit.survival(X, [0.3, 1], strata), 1e-6)


def test_events_are_never_taken_for_weights(small):
    with pytest.raises(TypeError, match="positional"):
        ri.SparseCox(lam=0.05).fit(small[0], np.arange(20.0), np.arange(20) % 2)


def test_an_offset_to_predict_must_share_the_index_of_its_rows(small):
    X = pd.DataFrame(small[0])
    offset = pd.Series(np.arange(20.0))
    regressor = ri.SparseRegressor(lam=0.1).fit(X, small[1], offset=offset)
    with pytest.raises(ValueError, match="index of offset"):
        regressor.predict(X, offset[::-1])
