"""Groups of rows, start-stop rows that chain, repeated folds, and rows that stand for several."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, ShuffleSplit

import riata as ri
from riata.selection.episodes import find_chains
from riata.selection.folds import make_splits
from riata.selection.sampling import SamplingUnits

SUBJECT = np.repeat(np.arange(30), 4)


@pytest.fixture
def copies(rng):
    """Pure noise, with four copies of each subject: parting them makes it look predictable."""
    return rng.standard_normal((30, 60))[SUBJECT], rng.standard_normal(30)[SUBJECT]


def test_groups_stop_the_leak(copies):
    X, y = copies
    model = ri.lasso(X, y)
    names = [f"subject {each}" for each in SUBJECT]
    assert model.cv(5, min_ratio=0.02).mean.min() < 0.3 * y.var()
    for folds in (5, GroupKFold(5), SUBJECT % 5):
        assert model.cv(folds, groups=names).mean.min() > 0.7 * y.var()
    for folds in (2, 4):
        assert np.mean((model.prevalidate(folds, groups=names) - y) ** 2) > 0.7 * y.var()
    tuned = ri.cv_over(lambda ratio: ri.elastic_net(X, y, ratio), [1], 3, groups=names)
    for result in (tuned, ri.relaxed_lasso(X, y, [1], folds=3, groups=names)):
        assert result.mean[0].min() > 0.7 * y.var()


def test_resampling_groups_of_copies_is_resampling_subjects(copies):
    X, y = copies
    grouped = ri.lasso(X, y)
    single = ri.lasso(X[::4], y[::4])
    boot = grouped.bootstrap(0.2, n=4, groups=SUBJECT)
    np.testing.assert_allclose(boot.coefs, single.bootstrap(0.2, n=4).coefs, atol=1e-5)
    stable = grouped.stability_selection(n=4, groups=SUBJECT)
    np.testing.assert_array_equal(stable.frequency, single.stability_selection(n=4).frequency)


def test_default_folds_give_way_to_few_groups(copies):
    assert ri.lasso(*copies).cv(lams=[0.3], groups=SUBJECT % 3).n_folds == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": KFold(7), "groups": SUBJECT}, "splits a group"),
        ({"folds": np.arange(120) % 3, "groups": SUBJECT}, "splits a group"),
        ({"folds": 10, "groups": SUBJECT % 3}, "only 3 groups"),
        ({"groups": SUBJECT[1:]}, "groups"),
        ({"groups": [0] * 120}, "two different"),
        ({"groups": [None, *SUBJECT[1:]]}, "missing"),
        ({"groups": pd.Series(SUBJECT)[::-1]}, "index of groups"),
    ],
)
def test_bad_groups_are_refused(copies, options, message):
    with pytest.raises(ValueError, match=message):
        ri.lasso(copies[0], pd.Series(copies[1])).cv(**options)


def test_repeating_the_folds_does_not_shrink_the_band(rng):
    X = rng.standard_normal((200, 3))
    model = ri.lasso(X, X[:, 0] + rng.standard_normal(200))
    splits = list(KFold(10).split(X))
    once = model.cv(splits, [0.1]).se
    assert model.cv(splits * 3, [0.1]).se == pytest.approx(once)
    errors = (model.fit(0.1).predict(X) - model.loss.y) ** 2
    for folds in (RepeatedKFold(n_repeats=8, random_state=0), ShuffleSplit(60, random_state=0)):
        assert model.cv(folds, [0.1]).se == pytest.approx(errors.std() / 200**0.5, rel=0.3)


def survival_model(rng, start, stop, shared=None, shuffled=False):
    X = rng.standard_normal((len(start), 2))
    X[:, 0] = X[:, 0] if shared is None else shared
    rows = rng.permutation(len(X)) if shuffled else slice(None)
    return ri.lasso(X[rows], ri.Cox(stop[rows], rng.random(len(X)) < 0.5, start[rows]))


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("kind", ["continuous", "days", "every period", "whole ages"])
def test_rows_that_chain_need_groups(rng, kind, shuffled):
    lengths = {
        "continuous": rng.exponential(size=(30, 4)),
        "days": rng.integers(1, 200, (30, 4)),
        "every period": np.ones((30, 4)),
        "whole ages": rng.integers(1, 4, (30, 4)),
    }[kind]
    stop = lengths.cumsum(axis=1) + rng.integers(50, 60, (30, 1)) * (kind == "whole ages")
    shared = rng.standard_normal(30)[SUBJECT] if kind == "whole ages" else None
    model = survival_model(rng, (stop - lengths).ravel(), stop.ravel(), shared, shuffled)
    for call in (model.cv, model.prevalidate, model.stability_selection, lambda: model.bootstrap(0.1)):
        with pytest.raises(ValueError, match="groups is needed"):
            call()
    for folds in (KFold(3), np.arange(120) % 3):
        with pytest.raises(ValueError, match="groups is needed"):
            model.cv(folds)
    if not shuffled:
        by_label = model.cv(SUBJECT % 3, [0.1])
        assert by_label.mean == model.cv(SUBJECT % 3, [0.1], groups=SUBJECT).mean


@pytest.mark.parametrize("n", [15, 60, 400, 3000])
def test_delayed_entry_at_whole_times_is_not_a_chain(rng, n):
    for low, high, longest in [(60, 80, 15), (0, 3, 20), (0, 365, 900), (0, 10, 4)] * 5:
        start = rng.integers(low, high, n) * (rng.random(n) < rng.choice([0.3, 1]))
        model = survival_model(rng, start, start + rng.integers(1, longest, n))
        assert find_chains(model.declaration) is None


def test_frequencies_are_dealt_and_drawn_as_rows(rng):
    X = rng.standard_normal((6, 2))
    counts = np.array([40, 1, 0, 25, 9, 25])
    y = np.arange(6) % 2
    model = ri.lasso(X, ri.Binomial(y, frequencies=counts))
    splits = make_splits(model.declaration, 10, 0)
    held = np.rint([split.held * counts for split in splits]).astype(int)
    assert held.sum(axis=0).tolist() == counts.tolist() and held.sum(axis=1).tolist() == [10] * 10
    rows = np.concatenate([np.repeat(np.arange(6), each) for each in held])
    expanded = ri.lasso(X[rows], ri.Binomial(y[rows])).cv(np.arange(100) // 10, [0.1, 0.03])
    cv = model.cv(10, [0.1, 0.03])
    np.testing.assert_allclose([cv.mean, cv.se], [expanded.mean, expanded.se], rtol=1e-5)
    units = SamplingUnits.of(model.declaration, None, "bootstrap")
    drawn = np.array([units.bootstrap(rng) * counts for _ in range(300)])
    assert drawn.sum(axis=1) == pytest.approx(100)
    assert drawn[:, 4].var() == pytest.approx(9 * (1 - 9 / 49), rel=0.3)
