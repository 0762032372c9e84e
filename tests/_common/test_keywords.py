"""A misplaced keyword gets an error that shows the right call."""

import inspect
import re

import numpy as np
import pytest

import riata as ri
from riata._common.keywords import PLACE_OF, SYNONYMS

X = np.array([[1.0, 0], [0, 1], [-1, 0], [0, -1]])
y = np.array([4.0, 1, -4, -1])
model = ri.lasso(X, y)

CASES = [
    (ri.lasso, "weights", "ri.Gaussian(y, weights=...)"),
    (ri.svm, "sample_weight", "ri.Gaussian(y, weights=...)"),
    (ri.group_lasso, "sample_weight", "ri.Gaussian(y, weights=...)"),
    (ri.trend_filter, "sample_weight", "Write weights=..."),
    (ri.spam, "offset", "ri.Gaussian(y, offset=...)"),
    (ri.mcp, "frequencies", "ri.Gaussian(y, frequencies=...)"),
    (ri.ridge, "lam", "model.fit(lam=...)"),
    (ri.lasso, "alpha", "model.fit(lam=...)"),
    (ri.elastic_net, "alpha", "glmnet's is l1_ratio"),
    (ri.svm, "C", "1 / (N * C)"),
    (ri.lasso, "lams", "model.path(lams=...)"),
    (ri.isotonic, "tol", "model.fit(lam, tol=...)"),
    (ri.lasso, "groups", "model.cv(groups=...)"),
    (ri.lasso, "groups", "ri.group_lasso(X, y, groups)"),
    (ri.lasso, "nfolds", "model.cv(folds=...)"),
    (ri.lasso, "fit_intercept", "Write intercept=..."),
    (ri.lasso, "family", "ri.Binomial(y"),
    (ri.lasso, "penalty_factor", "Write factors=..."),
    (ri.group_lasso, "penalty_factor", "entry of weights=..."),
    (ri.lasso, "positive", "Write bounds=(lower, upper)"),
    (ri.lasso, "unpenalised", "Did you mean 'unpenalized'?"),
    (ri.lasso, "colour", "It takes X, y, factors, intercept"),
    (ri.Model, "factors", "ri.L1(factors=...)"),
    (model.fit, "standardize", "ri.lasso(X, y, standardize=...)"),
    (model.fit, "alpha", "Write lam=..."),
    (model.path, "lam", "Write lams=[...]"),
    (model.path, "folds", "model.cv(folds=...)"),
    (model.cv, "intercept", "ri.lasso(X, y, intercept=...)"),
    (model.cv, "random_state", "Write seed=..."),
]


@pytest.mark.parametrize(("call", "keyword", "advice"), CASES)
def test_the_error_shows_the_right_call(call, keyword, advice):
    with pytest.raises(TypeError, match=f"{call.__name__}.*'{keyword}'.*{re.escape(advice)}"):
        call(**{keyword: None})


@pytest.mark.parametrize("keyword", PLACE_OF)
def test_the_call_that_is_shown_takes_the_keyword(keyword):
    callee = re.findall(r"([\w.]+)\([\w, ]*\{\}=", PLACE_OF[keyword][1])[0]
    assert keyword in inspect.signature(eval(callee)).parameters


def test_every_synonym_has_a_place():
    assert set(SYNONYMS.values()) <= set(PLACE_OF)
