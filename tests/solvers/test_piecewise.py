"""The hinge and quantile losses: solvers against the reference, and the certificate against wrong answers."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer

import riata as ri
from riata.certificate import residual
from riata.solvers.piecewise import block_simplex, operators
from riata.testing import Recipe


def make(rng, kind, penalty, n=40, p=5, form=np.asarray, **options):
    X = np.round(rng.standard_normal((n, p)), 1) * (rng.random((n, p)) < 0.6)
    y = 2 * X[:, 0] + rng.standard_normal(n)
    rows = {"weights": rng.integers(0, 4, n), "offset": 0.2 * rng.standard_normal(n)}
    loss = ri.Hinge(y > np.median(y), **rows) if kind == "hinge" else ri.Quantile(y, 0.3, **rows)
    return ri.Model(form(X), loss, penalty, **options)


KINDS = pytest.mark.parametrize("kind", ["hinge", "quantile"])
PENALTIES = pytest.mark.parametrize("penalty", [ri.L1(), ri.Ridge()], ids=["l1", "ridge"])


@KINDS
@PENALTIES
@given(
    seed=st.integers(0, 1000),
    p=st.sampled_from([2, 8, 60]),
    sparse=st.booleans(),
    intercept=st.booleans(),
    unpenalized=st.sampled_from([None, [1]]),
    lam=st.sampled_from([0.1, 0.01, 0.001]),
)
def test_fast_path_meets_the_reference(kind, penalty, seed, p, sparse, intercept, unpenalized, lam):
    form, rng = sp.csr_array if sparse else np.asarray, np.random.default_rng(seed)
    model = make(rng, kind, penalty, p=p, form=form, intercept=intercept, unpenalized=unpenalized)
    check = model.cross_check(lam)
    assert check.ok and check.fast.solver == "fast"
    assert check.fast.certificate.gap <= 1e-7


@KINDS
@pytest.mark.parametrize("penalty", [ri.L1(), ri.Ridge(), ri.ElasticNet(0.5)], ids=["l1", "ridge", "both"])
@pytest.mark.parametrize("bounds", [None, (0, 0.5)])
def test_certify_finds_the_witness_and_fails_wrong_answers(rng, kind, penalty, bounds):
    model = make(rng, kind, penalty, bounds=bounds)
    fit = model.fit(0.02)
    assert model.certify(fit.coef, fit.intercept, 0.02).ok
    for coef, intercept in ((0.99 * fit.coef, fit.intercept), (fit.coef, fit.intercept + 0.05)):
        wrong = model.certify(coef, intercept, 0.02)
        excess = wrong.problem.objective(wrong.point) - fit.objective
        assert not wrong.ok and wrong.gap >= excess > 0
    assert not model.certify(fit.coef, fit.intercept, 0.3).ok
    table = fit.explain()
    assert table["violation"].max() <= 1e-6
    if bounds is None:
        assert table["gradient"] + table["threshold"] * table["subgradient"] == pytest.approx(0, abs=1e-7)


def test_a_false_witness_proves_nothing(rng):
    model = make(rng, "hinge", ri.L1())
    point = model.fit(0.02).point
    assert residual(model.declaration.problem, replace(point, coef=1.1 * point.coef)) > 1e-3
    assert residual(model.declaration.problem, replace(point, witness=0 * point.witness)) > 1e-3


def test_a_separating_fit_is_not_optimal_just_because_lam_is_tiny(rng):
    X = rng.standard_normal((20, 30))
    model = ri.svm(X, X[:, 0] > 0)
    fit = model.fit(1e-9)
    assert fit.certificate.ok
    assert not model.certify(2 * fit.coef, 2 * fit.intercept, 1e-9).ok


@pytest.mark.parametrize(("columns", "response"), [(1e6, 1.0), (1e-6, 1e6), (1.0, 1e-6)])
def test_the_certificate_is_free_of_units(small, columns, response):
    X, y = small
    plain, scaled = ri.lasso(X, ri.Quantile(y, 0.3)), ri.lasso(X * columns, ri.Quantile(y * response, 0.3))
    fit, ratio = plain.fit(0.05), response / columns
    assert scaled.fit(0.05 * columns).coef == pytest.approx(fit.coef * ratio, rel=1e-7, abs=0)
    wrong = plain.certify(1.02 * fit.coef, fit.intercept, 0.05).kkt
    same = scaled.certify(1.02 * ratio * fit.coef, fit.intercept * response, 0.05 * columns).kkt
    assert same == pytest.approx(wrong, rel=1e-6) and wrong > 1e-3


@pytest.mark.parametrize("kind", ["unequal classes", "tied response"])
@pytest.mark.parametrize("unpenalized", [None, [2]])
def test_lam_max_is_the_least_lam_of_the_null_model(rng, kind, unpenalized):
    X = rng.standard_normal((50, 6))
    y = 2 * X[:, 0] + rng.standard_normal(50)
    loss = ri.Hinge(y > 0.8) if kind == "unequal classes" else ri.Quantile(np.round(y), 0.4)
    model = ri.lasso(X, loss, unpenalized=unpenalized)
    top, below = model.fit(model.lam_max), model.fit(0.99 * model.lam_max)
    assert set(top.support) <= set(unpenalized or []) and model.certify(top.coef, top.intercept, top.lam).ok
    assert below.objective < top.objective - 1e-9


def test_quantile_regression_agrees_with_scikit_learn(rng):
    from sklearn.linear_model import QuantileRegressor

    X = rng.standard_normal((61, 8))
    y = X[:, 0] + rng.standard_t(2, 61)
    for lam in (0.0, 0.05):
        fit, peer = (
            ri.lasso(X, ri.Quantile(y, 0.8)).fit(lam),
            QuantileRegressor(quantile=0.8, alpha=lam).fit(X, y),
        )
        assert [*fit.coef, fit.intercept] == pytest.approx([*peer.coef_, peer.intercept_], abs=1e-8)
        assert np.sum(y < fit.predict(X) - 1e-9) <= 0.8 * 61 <= np.sum(y <= fit.predict(X) + 1e-9)
    assert 0 < len(fit.support) < 8


@pytest.mark.parametrize("solver", ["fast", "clarabel"])
def test_an_intercept_that_is_not_unique_is_the_middle_one(solver):
    X, y = np.array([[0.0], [1], [0], [1]]), np.array([1.0, 2, 4, 9])
    fit = ri.lasso(X, ri.Quantile(y, 0.5)).fit(10.0, solver)
    assert fit.intercept == pytest.approx(3.0) and fit.certificate.ok


@KINDS
@PENALTIES
def test_paths_bounds_and_restarts(rng, kind, penalty):
    model = make(rng, kind, penalty, p=70)
    path = model.path(n_lams=8)
    assert path.ok
    lam = 0.9 * path.lams[3]
    fit = model.fit(lam)
    assert path.at(lam).objective == pytest.approx(fit.objective, rel=1e-7)
    size = model.declaration.problem.bounded_size(fit.point.coef)
    bounded = model.fit(bound=size)
    assert bounded.certificate.ok and bounded.objective == pytest.approx(fit.objective - lam * size, abs=1e-7)


def test_wide_l1_keeps_exact_zeros(rng):
    X = rng.standard_normal((40, 3000))
    path = ri.svm(X, X[:, 0] + X[:, 1] > 0, "l1").path(n_lams=5)
    assert path.ok and 0 < len(path[-1].support) <= 40


@KINDS
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_rows_far_from_their_kinks_may_be_left_out_of_the_simplex_method(rng, monkeypatch, kind, form):
    model = make(rng, kind, ri.L1(), n=400, p=12, form=form)
    whole = model.path(n_lams=6, solver="fast")
    monkeypatch.setattr(block_simplex, "MIN_ROWS", 4)
    monkeypatch.setattr(block_simplex, "MIN_COLUMNS", 1)
    blocks = model.path(whole.lams, solver="fast")
    assert blocks.ok and [fit.objective for fit in blocks] == pytest.approx([fit.objective for fit in whole])


def test_a_free_dummy_that_separates_one_class_stays_finite():
    options = {"design": "dummies", "weights": "uneven", "option": "unpenalized", "sparse": True}
    path = Recipe("hinge", "ridge", n=87, p=12, seed=4521, **options).build().path(n_lams=6, solver="fast")
    assert path.ok and abs(path.coefs).max() < 1e6


def test_free_columns_that_are_all_but_dependent(rng):
    X = rng.standard_normal((80, 200))
    near = X[:, np.arange(200) // 2] + 1e-6 * X
    model = ri.lasso(near, ri.Quantile(X[:, 0] + rng.standard_normal(80), 0.3), unpenalized=range(30))
    path = model.path(n_lams=4, solver="fast")
    assert path.ok and path[0].support.max() < 30 <= path[1].support.max()


def test_systems_too_large_to_factorise_are_iterated(rng, monkeypatch):
    model = make(rng, "quantile", ri.Ridge(), p=30, form=sp.csr_array)
    direct = model.fit(0.01)
    monkeypatch.setattr(operators, "MAX_DIRECT", 3)
    assert model.fit(0.01).coef == pytest.approx(direct.coef, abs=1e-6)


@PENALTIES
def test_columns_of_very_different_scales(rng, penalty):
    X = rng.standard_normal((30, 50))
    assert ri.Model(X * np.geomspace(1e-3, 1e3, 50), ri.Hinge(X[:, 9] > 0), penalty).path(n_lams=6).ok


@PENALTIES
def test_an_iteration_limit_is_reported(rng, penalty):
    model = make(rng, "quantile", penalty, n=150, p=120)
    with pytest.warns(ri.ConvergenceWarning):
        assert not model.fit(1e-3, max_iter=1).certificate.ok


def test_scores_for_cross_validation():
    eta = np.array([[2.0, 0.5, -0.5, 1.0]])
    hinge = ri.Hinge(["b", "b", "a", "a"], weights=[1, 1, 1, 2])
    scores = [hinge.score(name, eta)[0] for name in ("hinge", "deviance", "class", "auc")]
    assert scores == pytest.approx([1.0, 2.0, 0.4, 4 / 6])
    assert ri.Quantile([0, 0, 0, 0], 0.25).score("pinball", eta)[0] == pytest.approx((0.75 * 3.5 + 0.125) / 4)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ri.Quantile([1, 2], 1.0), "q must be strictly between"),
        (lambda: ri.Hinge([1, 1]), "only one class"),
        (lambda: ri.Hinge([1, 2, 3]), "3 distinct labels"),
        (lambda: ri.svm(np.eye(3), ri.Hinge([0, 1, 1], weights=[0, 1, 1])), "only one class"),
    ],
)
def test_bad_responses(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_hinge_fit_along_the_difference_of_two_nearly_equal_columns_is_certified():
    options = {"design": "nearly-duplicated", "weights": "uneven", "option": "zero-sum", "offset": True}
    model = Recipe(
        "hinge", "sum-of-norms", n=51, p=2, sparse=True, fraction=0.9, seed=9182, **options
    ).build()
    assert model.fit(model.lam).certificate.ok


def test_huber_with_a_tiny_delta_is_nearly_the_median_fit(small):
    X, y = small
    sharp = ri.lasso(X, ri.Huber(y, 1e-5)).path([2e-6, 2e-7], solver="fast")
    assert sharp.ok and sharp.coefs == pytest.approx(
        ri.lasso(X, ri.Quantile(y)).path([0.1, 0.01]).coefs, abs=1e-3
    )


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("outlier", [1e5, 1e7])
def test_a_few_huge_cells_are_solved_on_the_rows(outlier, form, rng, monkeypatch):
    X = rng.standard_normal((40, 200))
    y = X[:, :5].sum(axis=1) > 0
    X[[3, 9, 9], [20, 30, 40]] = outlier
    orders = []
    solve = operators._solve_definite
    monkeypatch.setattr(operators, "_solve_definite", lambda a, b: orders.append(len(a)) or solve(a, b))
    model = ri.svm(form(X), y)
    path = model.path([10, 0.1, 1e-4], solver="fast")
    assert path.ok
    assert max(orders, default=0) <= len(y)


@pytest.mark.fallback
@pytest.mark.polish
@pytest.mark.filterwarnings("ignore::riata.ConvergenceWarning")
def test_a_kernel_at_its_rounding_says_so_without_waiting_for_the_reference(monkeypatch):
    X, y = load_breast_cancer(return_X_y=True)
    monkeypatch.setattr("riata.solvers.dispatch._reference_tries", None)
    fit = ri.svm(X, y, kernel="poly").fit(1 / len(y))
    assert fit.certificate.status in ("optimal", "precision-limited")  # which, depends on the processor
