import _thread
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

import riata as ri
from riata.data.dense import Dense
from riata.results.cross_validation import choose_lams
from riata.selection import shared_gram
from riata.selection.folds import live_splits, make_splits
from riata.selection.workers import Workers
from riata.solvers.base import Settings

LABELS = np.arange(20) % 4


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"standardize": True}])
def test_folds_of_tall_data_share_their_gram_matrices(rng, monkeypatch, options):
    X = rng.standard_normal((300, 6)) + np.arange(6)
    weights = rng.integers(0, 3, 300)
    # an outlier, and a column that is constant without that row
    X[0, 1] = 1e7
    X[1:, 2] = 5.0
    weights[0] = 1
    model = ri.lasso(X, ri.Gaussian(X[:, 0] + rng.standard_normal(300), weights=weights), **options)
    splits = live_splits(model.declaration, make_splits(model.declaration, 4, 0))
    monkeypatch.setattr(shared_gram, "MIN_ENTRIES", 0)
    shared = shared_gram.SharedGram.of(model.declaration, splits)
    arguments = (np.arange(6), np.zeros(6))
    for trained in [
        model.declaration,
        *(model.declaration.reweighted(split.multiples(300)) for split in splits),
    ]:
        problem = trained.problem
        known = shared.with_gram(trained).design.known
        error = known - problem.design.gram(problem.loss.row_weights, *arguments)
        assert abs(error / np.outer(problem.norms, problem.norms)).max() < 1e-13
    assert shared_gram.SharedGram.of(model.declaration, splits[1:]) is None


def test_cross_validation_of_tall_data_reads_each_row_once_for_its_gram_matrices(rng, monkeypatch):
    X = rng.standard_normal((30_000, 40))
    rows = []
    gram = Dense.gram
    model = ri.lasso(X, X[:, 0] + rng.standard_normal(30_000))
    monkeypatch.setattr(Dense, "gram", lambda self, *given: rows.append(self.shape[0]) or gram(self, *given))
    shared = model.cv(5, n_lams=10)
    assert sum(rows) == len(X) and not len(shared.path[0].support)
    monkeypatch.setattr(shared_gram, "MAX_COLUMNS", 0)
    assert shared.scores == pytest.approx(model.cv(5, n_lams=10).scores, rel=1e-10)


def test_scores_are_those_of_refits_by_hand(small):
    X, y = small
    lams = [0.02, 0.5, 0.1]
    cv = ri.lasso(X, y, standardize=True).cv(LABELS, lams)
    errors = []
    for out in (fold == LABELS for fold in range(4)):
        predicted = ri.lasso(X[~out], y[~out], standardize=True).path(lams).predict(X[out])
        errors.append(((predicted - y[out]) ** 2).mean(axis=1))
    np.testing.assert_allclose(cv.mean, np.mean(errors, axis=0))
    np.testing.assert_allclose(cv.se, np.std(errors, axis=0, ddof=1) / 2)


def test_every_form_of_folds_means_the_same(small):
    model = ri.lasso(*small)
    blocks = np.arange(20) // 5
    pairs = [[train.tolist(), test.tolist()] for train, test in KFold(4).split(blocks)]
    for folds in (KFold(4), KFold(4).split(blocks), pairs, list("aaaaabbbbbcccccddddd"), pd.Series(blocks)):
        np.testing.assert_array_equal(model.cv(folds, n_lams=5).mean, model.cv(blocks, n_lams=5).mean)


def test_weights_enter_the_grid_the_fits_and_the_scores(small, rng):
    (X, y) = small
    weights = rng.integers(4, size=20)
    rows = np.repeat(np.arange(20), weights)
    weighted = ri.lasso(X, ri.Gaussian(y, weights=weights), standardize=True).cv(LABELS)
    repeated = ri.lasso(X[rows], y[rows], standardize=True).cv(LABELS[rows])
    for name in ("lams", "mean", "se", "lam_min", "lam_1se"):
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-8)


def test_a_lam_off_the_grid_is_solved_for(small):
    X, y = small
    least_squares = np.linalg.lstsq(np.column_stack([X, np.ones(20)]), y)[0][:4]
    np.testing.assert_allclose(ri.ridge(X, y).cv(4).path.at(0).coef, least_squares, atol=1e-8)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0]])
def test_the_one_standard_error_rule_takes_the_stronger_penalty(order):
    lams = np.array([8, 4, 2, 1.0])[order]
    errors = np.array([3, 1.1, 1, 1.2])[order]
    assert lams[list(choose_lams(lams, errors, np.full(4, 0.2)))].tolist() == [2, 4]


def test_a_rare_class_is_spread_over_the_folds_or_named(rng):
    X = rng.standard_normal((30, 4))
    for seed in range(8):
        assert np.isfinite(ri.lasso(X, ri.Binomial(np.arange(30) < 2)).cv(10, [0.1], seed=seed).mean).all()
    with pytest.warns(ri.ConvergenceWarning, match="class 'ill' is too rare: it has 1 row"):
        assert ri.lasso(X, ri.Binomial(["ill"] + ["well"] * 29)).cv(10, [0.1]).n_folds == 9


def test_a_failed_fit_is_reported_once_and_never_chosen(rng):
    X = rng.standard_normal((15, 40))
    model = ri.lasso(X, ri.Binomial(X[:, 0] > 0))
    lams = [3 * model.lam_max, 0.03 * model.lam_max]
    with pytest.warns(ri.ConvergenceWarning, match="in cross-validation") as caught:
        cv = model.cv(3, lams, tol=1e-13, max_iter=1)
    assert len(caught) == 1
    assert cv.lams.tolist() == lams
    assert cv.lam_min == lams[0]
    assert np.isnan(cv.mean[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds"),
        ({"folds": 21}, "only 20 rows"),
        ({"folds": None}, "folds must be a count"),
        ({"folds": [0] * 20}, "two different"),
        ({"folds": [0, 1] * 9 + [None, 1]}, "missing"),
        ({"folds": [(range(15), range(10, 20))]}, "include some of its test rows"),
        ({"folds": pd.Series(LABELS)[::-1]}, "index of folds"),
        ({"measure": "auc"}, "measure"),
        ({"seed": -1}, "seed"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_arguments_are_named(small, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ri.lasso(small[0], pd.Series(small[1])).cv(**options)


def test_threads_change_nothing(small):
    model = ri.lasso(small[0], ri.Binomial(small[1] > 0))
    np.testing.assert_array_equal(
        model.cv(4, n_lams=9, n_jobs=1).scores, model.cv(4, n_lams=9, n_jobs=3).scores
    )


def test_ctrl_c_stops_the_threads_too(request):
    # A process started in the background inherits an ignored SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    started = threading.Barrier(2)
    finished = threading.Semaphore(0)

    def endless(job, settings):
        try:
            if job < 2 and started.wait(30) == 0:
                _thread.interrupt_main()
            for _ in range(60_000):
                settings.advance(1)
                time.sleep(0.001)
        finally:
            finished.release()

    with pytest.raises(KeyboardInterrupt):
        Workers(2).run(endless, range(4), Settings())
    assert finished.acquire(timeout=30)
    assert finished.acquire(timeout=30)


def test_prevalidation_is_tuned_without_the_fold(small):
    X, y = small
    scores = ri.lasso(X, y).prevalidate(LABELS, "1se")
    out = LABELS == 2
    by_hand = ri.lasso(X[~out], y[~out]).cv(LABELS[~out]).fit_1se.predict(X[out])
    np.testing.assert_allclose(scores[out], by_hand)
    with pytest.raises(ValueError, match="exactly once"):
        ri.lasso(X, y).prevalidate(ShuffleSplit(3, random_state=0))


def test_prevalidated_cox_scores_ignore_the_origin_of_the_columns(small):
    X, y = small
    loss = ri.Cox(np.exp(-y), np.arange(20) % 5 > 0)
    options = {"folds": 2, "lams": [0.3, 0.1]}
    scores = ri.lasso(X, loss).prevalidate(**options)
    np.testing.assert_allclose(ri.lasso(X + 50, loss).prevalidate(**options), scores, atol=1e-6)
    assert np.corrcoef(scores, y)[0, 1] > 0.5


def test_a_splitter_that_needs_groups_is_told_how_to_get_them(small):
    with pytest.raises(ValueError, match=r"GroupKFold cannot split.*pass groups="):
        ri.lasso(*small).cv(GroupKFold(2))
