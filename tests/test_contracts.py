"""What every row of the table of cases must do."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from riata.testing import Recipe, cases, check_loss, check_penalty, models, recipes

ANY_INPUT = {"options": "all", "offset": True, "sparse": True}


@pytest.mark.parametrize("name", cases.LOSSES)
def test_loss_agrees_with_itself(name):
    rows = Recipe(name, n=15, p=3, weights="integer", offset=True).data()[1]
    check_loss(cases.LOSSES[name][1](**rows))


@pytest.mark.parametrize("name", cases.PENALTIES)
def test_penalty_agrees_with_itself(name, rng):
    check_penalty(cases.PENALTIES[name](6, rng), 6)


def cross_checks(model):
    report = model.cross_check(model.lam)
    assert report.ok, report
    assert model.certify(report.fast.coef, report.fast.intercept, model.lam, tol=2e-6).ok


@pytest.mark.parametrize("name", cases.LOSSES)
@settings(max_examples=5)
@given(st.data())
def test_loss_cross_checks(name, data):
    cross_checks(data.draw(models(name, ["l1", "elastic-net", "group", "fused"], **ANY_INPUT)))


@pytest.mark.parametrize("name", [*cases.PENALTIES, *cases.FACTORIES, *cases.SIGNALS])
@settings(max_examples=5)
@given(st.data())
def test_penalty_cross_checks(name, data):
    cross_checks(data.draw(models(["gaussian", "logistic", "multitask"], name, rows=(15, 25), **ANY_INPUT)))


def assert_one_answer(first, *others):
    """Each is a model with its fold labels. Ridge terms make the coefficients unique."""
    lams = first[0].grid(n_lams=3, min_ratio=0.1)[1:]
    expected = first[0].cv(first[1], lams, n_jobs=1, tol=1e-8)
    for model, folds in others:
        np.testing.assert_allclose(model.grid(n_lams=3, min_ratio=0.1)[1:], lams, rtol=1e-6)
        cv = model.cv(folds, lams, n_jobs=1, tol=1e-8)
        np.testing.assert_allclose(cv.mean, expected.mean, rtol=1e-5)
        np.testing.assert_allclose(cv.se, expected.se, rtol=1e-4, atol=1e-5 * np.abs(expected.mean).max())
        np.testing.assert_allclose(cv.fit_min.coef, expected.fit_min.coef, atol=1e-5)
        assert cv.fit_min.objective == pytest.approx(expected.fit_min.objective)


@pytest.mark.parametrize("name", cases.LOSSES)
@settings(max_examples=3)
@given(st.data())
def test_the_form_of_the_data_does_not_matter(name, data):
    """Frequencies are repeated rows, a zero is a deleted row, and dense = sparse = frame."""
    recipe = data.draw(
        recipes(name, "elastic-net", weights="integer", offset=True, rows=(45, 60), columns=(2, 5))
    )
    (X, rows), everything = recipe.data(), np.arange(recipe.n)
    rows["frequencies"] = rows.pop("weights")

    def on(index, form=np.asarray, **changes):
        model = recipe.model(form(X[index]), {key: value[index] for key, value in rows.items()} | changes)
        return model, index % 2  # copies of a row stay in its fold

    assert_one_answer(
        on(everything),
        on(np.repeat(everything, rows["frequencies"]), frequencies=None),
        on(np.flatnonzero(rows["frequencies"])),
        on(everything, sp.csr_array),
        on(everything, lambda X: pd.DataFrame(X).add_prefix("x")),
    )
