"""The order of the classes, and what a summary says and ranks first."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import riata as ri

ORDER = ["none", "unused", "mild", "grave"]
DECLARED = {
    "categorical": lambda y: pd.Categorical(y, ORDER),
    "ordered series": lambda y: pd.Series(pd.Categorical(y, ORDER, ordered=True)),
    "pandas frame": lambda y: pd.DataFrame({"y": pd.Categorical(y, ORDER)}),
    "enum": lambda y: pl.Series(y, dtype=pl.Enum(ORDER)),
    "polars frame": lambda y: pl.DataFrame({"y": pl.Series(y, dtype=pl.Enum(ORDER))}),
    "arrow": lambda y: pa.array(pd.Categorical(y, ORDER, ordered=True)),
    "arrow chunks": lambda y: pa.chunked_array([DECLARED["arrow"](y[:7]), DECLARED["arrow"](y[7:])]),
    "arrow table": lambda y: pa.table({"y": DECLARED["arrow"](y)}),
    "arrow in pandas": lambda y: pd.Series(pd.arrays.ArrowExtensionArray(DECLARED["arrow"](y))),
}


@pytest.mark.parametrize("form", DECLARED)
@pytest.mark.parametrize("loss", [ri.Binomial, ri.Hinge, ri.Multinomial])
def test_a_declared_order_of_classes_holds(loss, form, small):
    X, y = small
    names = np.array(["none", "mild", "grave"] if loss is ri.Multinomial else ["none", "mild"])
    codes = np.argsort(np.argsort(y)) * len(names) // 20
    fit, coded = (ri.ridge(X, loss(each)).fit(0.1) for each in (DECLARED[form](names[codes].tolist()), codes))
    assert fit.classes.tolist() == names.tolist()
    assert_allclose(fit.coef, coded.coef)
    assert (fit.predict(X, kind="class") == names[coded.predict(X, kind="class")]).all()


def test_an_order_of_appearance_declares_nothing():
    labels = ["yes", "no", "yes"]
    for y in (pl.Series(labels, dtype=pl.Categorical), pa.array(labels).dictionary_encode()):
        assert ri.Binomial(y).classes.tolist() == ["no", "yes"]


def test_categories_of_numbers_and_intervals_keep_their_order():
    assert ri.Binomial(pd.Categorical([0, 1, 1], [1, 0])).y.tolist() == [1, 0, 0]
    assert ri.Binomial(pd.Categorical([0.5, 2, 2], [2, 0.5])).y.tolist() == [1, 0, 0]
    assert ri.Binomial(pd.cut([5, 1, 5], [0, 2, 9])).y.tolist() == [1, 0, 1]


def test_summaries_name_the_class_that_is_modelled(small):
    X, y = small[0], pd.Categorical(np.where(small[1] > 0, "case", "control"), ["control", "case"])
    cv = ri.lasso(X, ri.Binomial(y)).cv(3, [0.1, 0.05])
    for result in (cv, cv.path, cv.fit_min):
        assert "chance of 'case', against 'control'" in result.summary()
    assert "positive score stands for 'case'" in ri.svm(X, y).fit(0.1).summary()


@pytest.mark.parametrize("standardize", [False, True])
def test_a_summary_ranks_by_standardised_size(standardize, rng):
    X = rng.standard_normal((200, 40))
    y = X @ np.r_[np.ones(38), 5, 9]
    fit = ri.lasso(X * np.r_[np.ones(39), 1e6], y, standardize=standardize).fit(1e-3)
    shown = [line.split()[0] for line in fit.summary().split("\n\n")[1].splitlines()]
    assert shown[1:4] == ["(intercept)", fit.names[39], fit.names[38]]
