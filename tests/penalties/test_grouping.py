"""The ways of naming groups and their weights."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import riata as ri

LISTS = [[1, 4], [0, 2], [3, 5]]
MATRIX = np.array([np.isin(range(6), group) for group in LISTS])
WEIGHTS = [1.0, 0.3, 9.0]


@pytest.fixture
def xy(rng):
    X = rng.standard_normal((30, 6))
    return X, X[:, 0] + X[:, 1] + rng.standard_normal(30)


@pytest.mark.parametrize(
    ("groups", "weights", "active"),
    [
        (list("babcac"), WEIGHTS, ["a", "b"]),
        (np.array(list("babcac")), {"c": 9, "a": 1, "b": 0.3}, ["a", "b"]),
        (pd.Categorical(list("babcac")), pd.Series({"c": 9, "a": 1, "b": 0.3}), ["a", "b"]),
        ([10, 3, 10, 7, 3, 7], [1, 9, 0.3], [3, 10]),
        (np.array([10.0, 3, 10, 7, 3, 7]), {10: 0.3, 3: 1, 7: 9}, [3, 10]),
        (dict(zip("zyx", LISTS, strict=True)), WEIGHTS, ["z", "y"]),
        (np.array(LISTS), WEIGHTS, [0, 1]),
        ([set(group) for group in LISTS], WEIGHTS, [0, 1]),
        (MATRIX, WEIGHTS, [0, 1]),
        (MATRIX.astype(int), WEIGHTS, [0, 1]),
        (MATRIX.tolist(), WEIGHTS, [0, 1]),
        (sp.csr_array(MATRIX), WEIGHTS, [0, 1]),
        (pd.DataFrame(MATRIX, index=list("uvw")), WEIGHTS, ["u", "v"]),
    ],
)
def test_every_spelling_gives_one_model(xy, groups, weights, active):
    fit = ri.group_lasso(*xy, groups, weights=weights).fit(0.1)
    assert_allclose(fit.coef, ri.group_lasso(*xy, LISTS, weights=WEIGHTS).fit(0.1).coef, atol=1e-7)
    assert fit.active_groups == active


def test_permuting_columns_and_labels_permutes_the_coefficients(xy, rng):
    (X, y) = xy
    labels = np.array(list("babcac"))
    order = rng.permutation(6)
    coef = ri.group_lasso(X, y, labels, weights=WEIGHTS).fit(0.05).coef
    assert_allclose(
        ri.group_lasso(X[:, order], y, labels[order], weights=WEIGHTS).fit(0.05).coef, coef[order], atol=1e-7
    )


def test_a_column_in_no_group_is_its_own(xy):
    expected = ri.group_lasso(*xy, [0, 1, 0, 2, 3, 4]).fit(0.05).coef
    for groups in ({"pair": [0, 2]}, ["pair", None, "pair", None, None, None]):
        fit = ri.group_lasso(*xy, groups).fit(0.05)
        assert_allclose(fit.coef, expected, atol=1e-7)
        assert fit.active_groups[:2] == ["pair", "x1"]


def test_frames_give_names_and_a_group_for_each_factor(xy, rng):
    X, y = xy
    frame = pd.DataFrame(X[:, :3], columns=list("abc")).assign(kind=rng.choice(list("pqr"), 30))
    by_label = pd.Series({"c": "ac", "a": "ac"})
    for groups in ({"ac": ["a", "c"]}, by_label):
        model = ri.group_lasso(frame, y, groups)
        assert model.fit(1e-3).active_groups == ["ac", "b", "kind"]
    plain = np.c_[X[:, :3], pd.get_dummies(frame["kind"])]
    assert_allclose(
        model.fit(0.02).coef, ri.group_lasso(plain, y, [0, 1, 0, 2, 2, 2]).fit(0.02).coef, atol=1e-7
    )


def test_zero_weights_leave_groups_unpenalised(xy):
    X, y = xy
    least_squares = ri.lasso(X[:, LISTS[0]], y).fit(0).coef
    assert_allclose(ri.group_lasso(X, y, LISTS, weights=[0, 1, 1]).fit(100).coef[LISTS[0]], least_squares)
    assert_allclose(ri.group_lasso(X, y, LISTS, weights=0).fit(100).coef, ri.lasso(X, y).fit(0).coef)


def test_group_penalties_add(xy):
    twice = ri.Model(*xy, ri.Group(LISTS) + ri.Group(LISTS).fixed(0.05)).fit(0.05, solver="fast")
    assert_allclose(twice.coef, ri.group_lasso(*xy, LISTS).fit(0.1).coef, atol=1e-7)
    halves = ri.Group(LISTS, [1, 0, 0]) + 2 * ri.Group(LISTS, [0, 1, 1])
    expected = ri.group_lasso(*xy, LISTS, weights=[1, 2, 2]).fit(0.1).coef
    assert_allclose(ri.Model(*xy, halves).fit(0.1, solver="fast").coef, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ([0, 0, 1], {}, "3 labels, but X has 6"),
        ([[0, 1], []], {}, "empty group, 1"),
        (MATRIX * [[True], [False], [True]], {}, "empty group, 1"),
        ([[0, 6]], {}, "unknown column, 6"),
        ([[0, -1]], {}, "unknown column, -1"),
        ({"g": ["age"]}, {}, "group 'g' names an unknown column, 'age'"),
        ([[0, 0, 1]], {}, "lists a column twice"),
        ([0, 0, 1, 1, np.nan, 2], {}, "NaN"),
        (sp.csr_array(MATRIX[:, :5]), {}, "one column for each"),
        (3, {}, "groups must be"),
        (LISTS, {"weights": [1, 2]}, "group weights has length 2"),
        (LISTS, {"weights": [1, -2, 1]}, "must not be negative"),
        (LISTS, {"weights": [1, np.nan, 1]}, "missing value"),
        (LISTS, {"weights": {"q": 1}}, "unknown group, 'q'"),
        ([[0, 1], [1, 2]], {"orthonormalize": True}, "do not overlap"),
    ],
)
def test_bad_groups_are_named(xy, groups, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ri.group_lasso(*xy, groups, **options)


def test_l1_ratio_is_checked(xy):
    with pytest.raises(ValueError, match="l1_ratio must be between 0 and 1"):
        ri.sparse_group_lasso(*xy, LISTS, l1_ratio=1.5)


def test_a_model_without_groups_says_so(xy):
    with pytest.raises(AttributeError, match="no group penalty"):
        _ = ri.lasso(*xy).fit(0.1).active_groups
