"""The estimators on real tables: rare levels, groups of rows, selectors, declared classes and dates."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import BaggingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import riata as ri

N = 90
rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "site": np.resize(["north", "south", "west"], N),
        "noise": rng.standard_normal(N),
        "income": 1e7 * rng.standard_normal(N),
        "batch": rng.choice(list("pqrs"), N),
        "smoker": rng.choice(["no", "yes"], N),
        "dose": rng.standard_normal(N),
    }
)
Y = 9 * (FRAME.site == "west") + 2e-7 * FRAME.income + 3 * (FRAME.smoker == "yes") + 30 * FRAME.dose
Y += 0.1 * rng.standard_normal(N)
NUMBERS = FRAME[["noise", "dose"]].to_numpy()
SUBJECTS = np.arange(N) // 10
OUTCOME = np.c_[rng.exponential(np.exp(-FRAME.dose)), np.arange(N) % 4 > 0]
CLASSES = FRAME.dose + rng.logistic(size=N) > 0
EACH = [(ri.SparseRegressor, Y), (ri.SparseClassifier, CLASSES), (ri.SparseCox, OUTCOME)]
every_estimator = pytest.mark.parametrize(("estimator", "y"), EACH)


def selected(estimator, y=Y, **options):
    return list(SelectFromModel(estimator, **options).fit(FRAME, y).get_feature_names_out())


@pytest.mark.parametrize("penalty", ["l1", ri.L1(), ri.ElasticNet(0.99), ri.Group(), ri.MCP()], ids=repr)
@pytest.mark.parametrize("unit", [1, 1e-8])
def test_select_from_model_keeps_the_columns_in_use(penalty, unit):
    assert selected(ri.SparseRegressor(penalty, 0.3 * unit), unit * Y) == ["site", "income", "smoker", "dose"]
    assert selected(ri.SparseRegressor(penalty, 1e3)) == []


def test_selectors_rank_on_the_scale_of_the_penalty():
    assert selected(ri.SparseRegressor(lam=0.3), max_features=3) == ["site", "income", "dose"]
    assert selected(ri.SparseRegressor(ri.Ridge(), 0.01)) == ["site", "dose"]  # those above the mean
    assert selected(ri.SparseClassifier(ri.Group(), 0.15), pd.qcut(Y, 3, labels=list("abc"))) == ["dose"]
    assert selected(ri.SparseCox(ri.ElasticNet(0.9), 0.2), OUTCOME) == ["dose"]


@every_estimator
def test_coefficients_have_names_and_a_reference_level(estimator, y):
    reference = {"site": "south", "smoker": "yes"}
    fitted = estimator(ri.L1(), 0.05, unpenalized="site", reference=reference).fit(FRAME, y)
    coef = dict(zip(fitted.coef_names_, np.ravel(fitted.coef_), strict=True))
    assert coef["site=south"] == 0 != coef["site=west"]
    assert "smoker=no" in coef
    assert isinstance(fitted.penalty, ri.L1)


@every_estimator
def test_an_unseen_level_has_no_effect_and_one_warning(estimator, y):
    fitted = estimator(lam=0.01).fit(FRAME, y)
    fit = getattr(fitted, "fit_", None) or fitted.fits_[0]
    new = FRAME[:4].assign(site="isle", batch="z")
    with pytest.warns(UserWarning, match="'site'.*'isle'.*'batch'.*'z'") as caught:
        link = getattr(fitted, "decision_function", fitted.predict)(new)
    assert len(caught) == 1
    assert_allclose(link, fit.predict(new, kind="link", unseen="zero"))
    with pytest.raises(ValueError, match="isle"):
        fit.predict(new)


@pytest.mark.filterwarnings("ignore:.*unseen in training")
def test_searches_and_bagging_survive_a_rare_level():
    frame = FRAME.assign(site=["isle", *FRAME.site[1:]])
    assert GridSearchCV(ri.SparseRegressor(), {"lam": [50, 0.05]}).fit(frame, Y).best_params_["lam"] == 0.05
    assert (
        BaggingRegressor(ri.SparseRegressor(lam=0.05), 3, random_state=0).fit(frame, Y).score(FRAME, Y) > 0.99
    )
    with pytest.raises(ValueError, match="numbers as text"):
        ri.SparseRegressor(lam=0.05).fit(FRAME.astype({"dose": str}).to_numpy(), Y)


@every_estimator
@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_groups_reach_the_folds(estimator, y, cv):
    fitted = estimator(cv=cv).fit(NUMBERS, y, groups=SUBJECTS)
    splits = list((cv or GroupKFold(9)).split(NUMBERS, groups=SUBJECTS))
    assert fitted.lam_ == estimator(cv=splits).fit(NUMBERS, y).lam_


def test_groups_are_routed():
    pipeline = make_pipeline(StandardScaler(), ri.SparseRegressor(cv=GroupKFold(2)))
    outer = GroupKFold(2)
    with sklearn.config_context(enable_metadata_routing=True):  # without groups, GroupKFold raises
        search = GridSearchCV(pipeline, {"sparseregressor__rule": ["1se"]}, cv=outer, error_score="raise")
        assert search.fit(NUMBERS, Y, groups=SUBJECTS).best_score_ > 0.8
        scores = cross_validate(pipeline, NUMBERS, Y, cv=outer, params={"groups": SUBJECTS})
        assert scores["test_score"].min() > 0.8


def test_default_tuning_goes_past_a_dominant_column():
    y = NUMBERS @ [1, 1e4] + 0.01 * rng.standard_normal(N)
    assert ri.SparseRegressor().fit(NUMBERS, y).coef_[0] == pytest.approx(1, abs=0.02)


@every_estimator
def test_only_the_ratios_of_weights_matter(estimator, y):
    weights = np.arange(N) % 3 + 1
    y = np.ceil(y) if estimator is ri.SparseCox else y
    whole, scaled = (estimator(lam=0.01).fit(NUMBERS, y, sample_weight=c * weights) for c in (1, 0.37))
    assert_allclose(whole.coef_, scaled.coef_, 1e-7)


def test_cox_frequencies_are_repeated_rows():
    counts = np.arange(N) % 3
    y = np.ceil(OUTCOME)
    repeated = ri.SparseCox(lam=0.01).fit(NUMBERS.repeat(counts, axis=0), y.repeat(counts, axis=0))
    assert_allclose(ri.SparseCox(lam=0.01).fit(NUMBERS, y, frequencies=counts).coef_, repeated.coef_, 1e-7)


@pytest.mark.parametrize("order", [["low", "high"], ["low", "mid", "high"]])
def test_a_declared_order_of_classes_does_not_mislead_the_scorers(order):
    declared = pd.qcut(Y, len(order), labels=order)
    plain = declared.to_numpy(str)
    expected = ri.SparseClassifier(lam=0.02).fit(NUMBERS, plain)
    for y in (declared, pl.Series(plain, dtype=pl.Enum(order))):
        fitted = clone(expected).fit(NUMBERS, y)
        assert_array_equal(fitted.classes_, sorted(order))
        assert_array_equal(fitted.fits_[0].classes, fitted.classes_)
        assert_allclose(fitted.predict_proba(NUMBERS), expected.predict_proba(NUMBERS))
        assert get_scorer("roc_auc" if len(order) == 2 else "roc_auc_ovr")(fitted, NUMBERS, declared) > 0.9


def test_hidden_gaps_and_short_groups_are_refused():
    with pytest.raises(ValueError, match="missing value"):
        ri.SparseClassifier(lam=0.1).fit(NUMBERS, np.ma.masked_array(CLASSES, np.arange(N) == 3))
    with pytest.raises(ValueError, match="groups has length 2"):
        ri.SparseRegressor(lam=0.1).fit(NUMBERS, Y, groups=[0, 1])


def test_cox_takes_dates_and_durations():
    days = np.ceil(30 * OUTCOME[:, 0])
    event = OUTCOME[:, 1] > 0
    expected = ri.SparseCox(lam=0.02).fit(NUMBERS, (days, event))
    spans = pd.to_timedelta(days, "D")
    for time in (spans, pd.Timestamp("2020-01-01") + spans):
        frame = pd.DataFrame({"event": event, "time": time})
        forms = [(time, event), frame, frame.to_records(index=False), frame.to_numpy()]
        for y in (*forms, pl.DataFrame({name: frame[name].to_numpy() for name in frame})):
            fitted = clone(expected).fit(NUMBERS, y)
            assert fitted.score(NUMBERS, y) == expected.score(NUMBERS, (days, event))
            assert_allclose(fitted.survival(NUMBERS, time[:3]), expected.survival(NUMBERS, days[:3]))


def test_cox_risks_are_relative_to_the_average_row():
    offset = 5 + NUMBERS[:, 0]
    fitted = ri.SparseCox(lam=0.02).fit(NUMBERS + 2020, OUTCOME, offset=offset)
    risk = fitted.predict(NUMBERS + 2020, offset)
    assert risk.mean() == pytest.approx(0, abs=1e-9)
    assert_allclose(risk, fitted.fit_.predict(NUMBERS + 2020, offset, "link"), atol=1e-9)
    assert 0 < fitted.baseline_hazard_.cumulative_hazard[-1] < 100
