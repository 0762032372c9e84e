import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import riata as ri
from riata import adaptive_lasso, best_subset, cv_over, relaxed_lasso
from riata.selection.sampling import SamplingUnits

LABELS = np.arange(60) % 3


@pytest.fixture
def sparse_truth(rng):
    X = rng.standard_normal((60, 30))
    return X, X[:, :3] @ [3, -2, 2] + rng.standard_normal(60)


def test_bootstrap_refits_resampled_rows(small):
    X, y = small
    found = ri.lasso(X, y, standardize=True).bootstrap(0.2, n=5, seed=3)
    units = SamplingUnits.of(ri.lasso(X, y).declaration, None, "bootstrap")
    for coef, seed in zip(found.coefs, np.random.SeedSequence(3).spawn(5), strict=True):
        rows = np.repeat(np.arange(20), units.bootstrap(np.random.default_rng(seed)))
        assert len(rows) == 20
        np.testing.assert_allclose(
            coef, ri.lasso(X[rows], y[rows], standardize=True).fit(0.2).coef, atol=1e-8
        )
    np.testing.assert_array_equal(found.frequency, (found.coefs != 0).mean(axis=0))


def test_bootstrap_tunes_once_and_names_its_columns(small):
    model = ri.lasso(pd.DataFrame(small[0], columns=["$a", "<b>", "c", "d"]), small[1])
    found = model.bootstrap(n=12, n_jobs=2)
    assert found.lam == model.cv().lam_min
    np.testing.assert_array_equal(found.frequency, model.bootstrap(found.lam, n=12, n_jobs=1).frequency)
    assert found.to_frame().iloc[0].tolist() == ["$a", 1.0]
    assert found.plot().get_yticklabels()[0].get_text() == r"\$a"
    assert "<b>" not in found._repr_html_()


def test_an_additive_model_is_resampled_by_variable(small):
    found = ri.cosso(*small).bootstrap(0.01, n=3)
    assert (found.names, found.frequency[0], found.coefs) == (["x0", "x1", "x2", "x3"], 1.0, None)


def test_resamples_keep_a_rare_class_and_skip_weightless_rows(rng):
    loss = ri.Binomial(np.arange(22) < 2, weights=np.arange(22) < 21)
    units = SamplingUnits.of(ri.lasso(rng.standard_normal((22, 2)), loss).declaration, None, "halves")
    counts = units.bootstrap(rng)
    (one, other) = map(np.flatnonzero, units.shares(2, rng))
    assert (counts[:2].sum(), counts.sum(), counts[21]) == (2, 21, 0)
    assert (len(one), len(other)) == (11, 10)
    assert {*one, *other} == set(range(21))
    assert (one < 2).sum() == 1


def test_stability_selection_finds_the_truth(sparse_truth):
    found = ri.lasso(*sparse_truth, unpenalized=29).stability_selection(q=4, n=20)
    assert found.support.tolist() == [0, 1, 2, 29]
    assert found.frequency[:29].sum() <= 4
    assert found.error_bound == pytest.approx(16 / (0.5 * 29))
    assert "at most 1.1" in found.plot().get_legend().get_texts()[0].get_text()
    with pytest.raises(ValueError, match="lam_max"):
        ri.ridge(*sparse_truth).stability_selection()


def test_stability_selection_keeps_its_bound_on_noise(rng):
    models = [ri.lasso(rng.standard_normal((30, 60)), rng.standard_normal(30)) for _ in range(10)]
    found = [model.stability_selection(n=10) for model in models]
    assert np.mean([len(each.support) for each in found]) <= found[0].error_bound <= 1


def test_universal_lam_silences_noise(rng):
    X = rng.standard_normal((50, 100))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    assert ri.universal_lam(X, 2) == pytest.approx(2 * np.sqrt(2 * np.log(100) / 50))
    assert ri.universal_lam(9 * X + 1, 2, standardize=True) == pytest.approx(ri.universal_lam(X, 2))
    largest = np.abs(rng.standard_normal((2000, 50)) @ (9 * X) / 50).max(axis=1)
    assert 0.005 < np.mean(largest > ri.universal_lam(9 * X, 1, level=0.2)) < 0.2


def test_a_second_parameter_is_tuned_on_shared_folds(sparse_truth):
    X, y = sparse_truth
    tuned = cv_over(lambda l1_ratio: ri.elastic_net(X, y, l1_ratio), [0.05, 1.0], 3, seed=None, n_lams=20)
    assert (tuned.parameter, tuned.best_value) == ("l1_ratio", 1.0)
    np.testing.assert_allclose(tuned.fit_min.coef, ri.lasso(X, y).fit(tuned.lam_min).coef, atol=1e-8)
    assert len(tuned.to_frame()) == 40
    assert len(tuned.plot().get_legend().get_texts()) == 3
    twice = cv_over(lambda _: ri.lasso(X, y), [1, 2], 3, seed=None, n_lams=5)
    np.testing.assert_array_equal(*twice.mean)


def test_the_relaxed_lasso_runs_from_lasso_to_least_squares(sparse_truth):
    X, y = sparse_truth
    lams = [10.0, 1.0, 0.6, 0.1]
    tuned = relaxed_lasso(X, y, [1, 0], folds=LABELS, lams=lams, standardize=True)
    np.testing.assert_allclose(tuned.mean[0], ri.lasso(X, y, standardize=True).cv(LABELS, lams).mean)
    errors = []
    for out in (fold == LABELS for fold in range(3)):
        kept = ri.lasso(X[~out], y[~out], standardize=True).fit(0.6).support
        errors.append((ri.lasso(X[~out][:, kept], y[~out]).fit(0).predict(X[out][:, kept]) - y[out]) ** 2)
    assert tuned.mean[1][2] == pytest.approx(np.mean(errors))
    assert tuned.best_value == 0
    assert tuned.fit_min.support.tolist() == [0, 1, 2]
    assert tuned.fit_min.certificate.ok
    np.testing.assert_allclose(tuned.fit_min.coef[:3], ri.lasso(X[:, :3], y).fit(0).coef)


def test_the_relaxed_lasso_takes_other_losses(sparse_truth):
    X, y = sparse_truth
    loss = ri.Multinomial(np.digitize(y, [-2, 2]))
    lams = [0.2, 0.1]
    tuned = relaxed_lasso(X, loss, folds=LABELS, lams=lams, unpenalized=9)
    np.testing.assert_allclose(
        tuned.mean[0], ri.lasso(X, loss, unpenalized=9).cv(LABELS, lams).mean, rtol=1e-4
    )


def test_the_adaptive_lasso_is_a_weighted_lasso(small):
    X, y = small
    fit = adaptive_lasso(X, y, 2, initial=[2.0, -0.5, 0.0, 1.0]).fit(0.01)
    np.testing.assert_allclose(fit.coef[[0, 1, 3]], ri.lasso(X[:, [0, 1, 3]], y, [0.25, 4, 1]).fit(0.01).coef)
    assert fit.coef[2] == 0


def test_the_adaptive_lasso_repeats_its_first_fit_in_each_fold(sparse_truth):
    X, y = sparse_truth
    model = pickle.loads(pickle.dumps(adaptive_lasso(X, y)))
    first_lam = ri.ridge(X, y, standardize=True).cv().lam_min
    out = LABELS == 0
    first = ri.ridge(X[~out], y[~out], standardize=True).fit(first_lam).coef
    by_hand = ri.lasso(X[~out], y[~out], 1 / abs(first)).fit(0.2).predict(X[out])
    assert model.cv(LABELS, [0.2]).scores[0, 0] == pytest.approx(np.mean((by_hand - y[out]) ** 2))
    assert adaptive_lasso(X, y, initial="lasso").cv(3).fit_1se.support.tolist() == [0, 1, 2]


@given(st.integers(0, 10**6), st.sampled_from([7, 25]), st.integers(0, 9), st.booleans(), st.booleans())
def test_best_subset_matches_enumeration(seed, n, k, duplicated, forced):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((n, 10)) + 2 * rng.standard_normal((n, 1))) * 10.0 ** rng.integers(-2, 3, 10)
    if duplicated:
        X[:, 1] = X[:, 3]
        X[:, 2] = 1.0
    y = rng.standard_normal(n)
    weights = rng.uniform(0.5, 2, n)
    root = np.sqrt(weights / weights.sum() / 2)
    always = [0] * forced

    def loss(subset):
        columns = root[:, None] * np.column_stack([np.ones(n), X[:, [*always, *subset]]])
        return np.sum((root * y - columns @ np.linalg.lstsq(columns, root * y)[0]) ** 2)

    fit = best_subset(X, ri.Gaussian(y, weights=weights), k, unpenalized=always)
    assert len(fit.support) <= k + forced
    assert fit.objective == pytest.approx(
        min(map(loss, itertools.combinations(range(forced, 10), k))), abs=1e-9
    )


def test_best_subset_refuses_what_it_cannot_finish(rng):
    X = rng.standard_normal((100, 200))
    y = rng.standard_normal(100)
    with pytest.raises(ValueError, match="too large a search"):
        best_subset(X, y, 10)
    with pytest.raises(ValueError, match="Gaussian"):
        best_subset(X, ri.Binomial(y > 0), 1)
