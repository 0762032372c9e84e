"""Folds and resamples with no finite fit or score are left out, and named."""

import pickle

import numpy as np
import pandas as pd
import pytest

import riata as ri
from riata.selection.folds import make_splits
from riata.selection.scoring import kept_folds

NAN = np.nan
INF = np.inf


@pytest.fixture
def exposure(rng):
    """Row 0 is the only exposed row that is healthy: without it, the unpenalised column separates."""
    X = rng.standard_normal((90, 4))
    ill = 2 * X[:, 0] + rng.logistic(size=90) > 0
    ill[:6] = np.arange(6) > 0
    return np.column_stack([X, np.arange(90) < 6]), ri.Binomial(ill)


def warned_once(call, match="left out"):
    with pytest.warns(ri.ConvergenceWarning, match=match) as caught:
        result = call()
    assert len(caught) == 1
    return result


def test_cross_validation_uses_the_folds_that_are_left(exposure):
    model = ri.lasso(*exposure, unpenalized=4)
    labels = np.arange(90) % 5
    cv = warned_once(lambda: model.cv(labels, model.grid(n_lams=10)))
    others = [(labels != fold, labels == fold) for fold in range(1, 5)]
    np.testing.assert_array_equal(cv.mean, model.cv(others, cv.lams).mean)
    assert list(cv.lost_folds) == [0] and "separation" in cv.lost_folds[0]
    assert "1 of 5 folds were left out" in pickle.loads(pickle.dumps(cv)).summary()


def test_resamples_that_are_left_give_the_frequencies(exposure):
    model = ri.lasso(*exposure, unpenalized=4)
    boot = warned_once(lambda: model.bootstrap(n=12), "resamples were left out.*In choosing lam")
    assert boot.n == len(boot.coefs) == 12 - len(boot.lost) and boot.frequency[4] == 1
    stable = warned_once(lambda: model.stability_selection(n=8))
    assert len(stable.lost) == 4 and stable.frequency[0] == 1
    assert "4 of 8 resamples" in stable.summary()


def test_prevalidation_gives_no_score_to_the_rows_of_a_lost_fold(exposure):
    labels = np.arange(90) % 4
    scores = warned_once(lambda: ri.lasso(*exposure, unpenalized=4).prevalidate(labels), "NaN")
    np.testing.assert_array_equal(np.isnan(scores), labels == 0)


def test_models_are_compared_on_the_same_folds(exposure):
    labels = np.arange(90) % 5
    tuned = warned_once(
        lambda: ri.cv_over(lambda free: ri.lasso(*exposure, unpenalized=free), [0, 4], labels)
    )
    others = [(labels != fold, labels == fold) for fold in range(1, 5)]
    alone = ri.lasso(*exposure, unpenalized=0).cv(others, tuned.lams[0])
    assert tuned.mean[0] == pytest.approx(alone.mean, rel=1e-5)
    assert list(tuned.lost_folds) == [0] and "left out" in tuned.summary()


def test_a_lam_with_no_finite_fit_in_a_fold_is_never_chosen(exposure):
    lams = [0.0, 0.3, 0.02]
    cv = warned_once(lambda: ri.lasso(*exposure).cv(np.arange(90) % 5, lams))
    assert (cv.lams.tolist(), cv.lost_lams.tolist(), cv.lost_folds, cv.lam_min) == (lams, [0], {}, 0.02)
    assert np.isnan(cv.mean[0])


def test_mcp_and_the_relaxed_lasso_survive_separation_in_a_fold(exposure):
    cv = warned_once(lambda: ri.mcp(*exposure).cv(5))
    assert np.isfinite(cv.mean).all() and 0 in cv.fit_min.support
    tuned = warned_once(lambda: ri.relaxed_lasso(*exposure, [1, 0], folds=5, lams=[0.2, 0.05, 0.002]))
    assert 0 in tuned.fit_min.support


def test_an_outlier_whose_score_overflows_is_named(rng):
    X = rng.standard_normal((100, 3))
    counts = rng.poisson(np.exp(X[:, 0] + X[:, 1]))
    X[5, 0] = 9999
    cv = warned_once(lambda: ri.lasso(X, ri.Poisson(counts), standardize=True).cv(5), "row 5")
    assert np.isfinite(cv.mean).all() and 1 in cv.fit_min.support


def test_it_is_an_error_if_nothing_is_left(rng):
    model = ri.lasso(rng.standard_normal((20, 2)), ri.Binomial(np.arange(20) < 10))
    with pytest.raises(ri.UnboundedError, match=r"no fold has a finite fit.*only one class"):
        model.cv(np.arange(20) < 10)


@pytest.mark.parametrize(
    ("last", "kept"),
    [([3, 1, NAN], True), ([3, NAN, NAN], False), ([NAN] * 3, False), ([3, 1e200, INF], False)],
)
def test_one_fold_never_decides_by_what_it_lacks(last, kept):
    errors = np.array([[3, 1, 2], [3, 1, 2], [3, 1, 2], last], dtype=float)
    assert kept_folds(errors, np.ones(4)).tolist() == [True, True, True, kept]


@pytest.mark.parametrize("grouped", [False, True])
def test_default_folds_keep_apart_what_is_rare(rng, grouped):
    rows = np.arange(120)
    site = np.where(rows % 2, "north", "south")
    site[[10, 50]] = "isle"  # the reference level
    X = pd.DataFrame(
        {"a": rng.standard_normal(120), "flag": rows < 40, "site": site, "twice": rows % 60 == 7}
    )
    counts = np.where(rows < 40, np.isin(rows, [4, 20]), rng.poisson(1, 120))
    declaration = ri.lasso(X, ri.Poisson(counts), unpenalized=["flag", "site"]).declaration
    for seed in range(30):
        for split in make_splits(declaration, 3, seed, rows // 2 if grouped else None):
            assert len(split.test) == 40
            assert not any(np.isin(pair, split.test).all() for pair in ([4, 20], [10, 50], [7, 67]))
