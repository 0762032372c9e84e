"""Support vector machines: identities, kernels and the hard margin."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

import riata as ri
from riata.data import kernels


@pytest.fixture
def rings(rng):
    X = rng.standard_normal((60, 2))
    return X, np.where((X**2).sum(axis=1) + X[:, 0] + rng.standard_normal(60) > 1.5, "out", "in")


@pytest.fixture
def separable(rng):
    X = rng.standard_normal((40, 2))
    s = np.sign(X @ [1, 0.5])
    return X + 0.3 * s[:, None], s


def laplacian(a, b):
    return np.exp(-cdist(a, b) / 1.5)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {"kernel": "linear"}),
        ({"kernel": "gaussian", "sigma": 2.0}, {"gamma": 1 / 8}),
        ({"kernel": "rbf", "gamma": 0.7}, {"gamma": 0.7}),
        (
            {"kernel": "poly", "degree": 2, "c": 0.5},
            {"kernel": "poly", "degree": 2, "coef0": 0.5, "gamma": 1},
        ),
        ({"kernel": "laplacian", "sigma": 1.5}, {"kernel": laplacian}),
        ({"kernel": laplacian}, {"kernel": laplacian}),
    ],
)
def test_it_is_scikit_learns_svc_at_c_equal_to_one_over_n_lam(rings, rng, ours, theirs):
    (X, y), new, lam = rings, rng.standard_normal((9, 2)), 0.01
    model, peer = ri.svm(X, y, **ours), SVC(C=1 / (60 * lam), tol=1e-10, **theirs).fit(X, y)
    check = model.cross_check(lam)
    assert check.ok
    for fit in (check.fast, check.reference):
        assert fit.predict(new, kind="link") == pytest.approx(peer.decision_function(new), abs=1e-4)
        assert fit.predict(new, kind="class").tolist() == peer.predict(new).tolist()
        assert fit.support_vectors.tolist() == sorted(peer.support_)
        assert model.certify(fit.coef, fit.intercept, lam).ok
    assert not model.certify(1.01 * fit.coef, fit.intercept, lam).ok
    assert model.problem(lam).is_dpp()
    assert model.problem(lam).solve("CLARABEL") == pytest.approx(fit.objective, abs=1e-6)


def test_the_coefficients_solve_the_dual(rings):
    (X, y), lam = rings, 0.02
    gram, s = laplacian(X, X), np.where(y == "out", 1, -1)
    fit = ri.svm(gram, y, kernel="precomputed").fit(lam)
    a = lam * s * fit.coef
    assert a.min() >= 0 and a.max() <= 1 / 60 + 1e-10 and s @ a == pytest.approx(0, abs=1e-9)
    assert a.sum() - (s * a) @ gram @ (s * a) / (2 * lam) == pytest.approx(fit.objective, abs=1e-8)
    assert fit.support.tolist() == fit.support_vectors.tolist() and fit.certificate.gap < 1e-8
    assert fit.predict(gram[:5]) == pytest.approx(gram[:5] @ fit.coef + fit.intercept)


def test_the_quadratic_kernel_is_linear_in_six_features(rings):
    (X, y), c = rings, 0.7
    (a, b), root = X.T, np.sqrt(2 * c)
    features = np.column_stack([a**2, b**2, np.sqrt(2) * a * b, root * a, root * b, np.full(60, c)])
    kernel, linear = ri.svm(X, y, kernel="polynomial", degree=2, c=c).fit(0.05), ri.svm(features, y).fit(0.05)
    assert kernel.predict(X) == pytest.approx(linear.predict(features), abs=1e-6)
    assert (kernel.objective, kernel.margin) == pytest.approx((linear.objective, linear.margin))


@pytest.mark.parametrize(("penalty", "size"), [("l2", cp.sum_squares), ("l1", cp.norm1)])
@pytest.mark.parametrize("solver", ["fast", "clarabel"])
def test_the_hard_margin(separable, penalty, size, solver):
    X, s = separable
    b, b0 = cp.Variable(2), cp.Variable()
    cp.Problem(cp.Minimize(size(b)), [cp.multiply(s, X @ b + b0) >= 1]).solve("CLARABEL")
    model = ri.svm(X, s, penalty)
    fit = model.path([1.0, 0.0], solver=solver)[1]
    assert fit.coef == pytest.approx(b.value, abs=1e-5) and fit.certificate.ok
    assert fit.margin == pytest.approx(np.min(s * fit.predict(X)) / np.linalg.norm(fit.coef))
    assert not model.certify(2 * fit.coef, 2 * fit.intercept, 0).ok
    assert {i for i, limit in enumerate(fit.explain().limits) if limit.multiplier} == set(fit.support_vectors)


def test_ridge_logistic_regression_tends_to_the_same_margin(separable):
    X, s = separable
    widest = ri.svm(X, s).fit(0).margin
    fits = ri.ridge(X, ri.Binomial(s)).path([1e-1, 1e-3, 1e-7])
    short = [widest - np.min(s * fit.predict(X, kind="link")) / np.linalg.norm(fit.coef) for fit in fits]
    assert short[0] > short[1] > short[2] > 0 and short[2] < 0.05 * widest


@pytest.mark.parametrize("options", [{}, {"penalty": "l1"}, {"kernel": "poly", "degree": 2}])
def test_there_is_no_hard_margin_without_separation(rings, options):
    model = ri.svm(*rings, **options)
    with pytest.raises(ri.InfeasibleError, match="not separable"):
        model.fit(0)
    slack = model.fit(bound=1e6)
    assert slack.lam == 0 and slack.certificate.ok


def test_a_gaussian_kernel_separates_any_distinct_rows(rings):
    X, y = rings
    fit = ri.svm(X, y, kernel="gaussian", sigma=0.5).fit(0)
    assert fit.certificate.ok and (fit.predict(X, kind="class") == y).all()


@pytest.mark.parametrize("options", [{"kernel": "rbf"}, {"kernel": "poly", "standardize": True}])
def test_weights_are_repeated_rows_and_sparse_is_dense(rings, rng, options):
    (X, y), counts, folds = rings, rng.integers(0, 3, 60), np.arange(60) % 3
    rows, lams = np.repeat(np.arange(60), counts), [0.1, 0.01]
    weighted = ri.svm(sp.csr_array(X), ri.Hinge(y, weights=counts), **options).cv(folds, lams)
    repeated = ri.svm(X[rows], y[rows], **options).cv(folds[rows], lams)
    assert weighted.mean == pytest.approx(repeated.mean, rel=1e-6)
    fit = pickle.loads(pickle.dumps(weighted.fit_min))
    assert fit.predict(X) == pytest.approx(repeated.fit_min.predict(X), abs=1e-6)
    assert counts[fit.support_vectors].all() and not fit.coef[counts == 0].any()


def test_cross_validation_finds_the_ring(rings):
    X, y = rings
    cv = ri.svm(X, y, kernel="rbf").cv(3, measure="class", n_lams=8)
    given = ri.svm(laplacian(X, X), y, kernel="precomputed").cv(3, cv.lams, "class")
    assert cv.mean.min() < 0.3 < cv.mean[0]
    assert given.mean == pytest.approx(ri.svm(X, y, kernel=laplacian).cv(3, cv.lams, "class").mean)


def test_a_nearly_constant_kernel_is_solved_as_far_as_rounding_allows(rings):
    X, y = rings
    with pytest.warns(ri.ConvergenceWarning):
        fit = ri.svm((1e-12 * X @ X.T + 1) ** 3, y, kernel="precomputed").fit(1e-13)
    assert fit.certificate.status == "precision-limited"


def test_distances_survive_a_far_origin_and_tiles(rng, monkeypatch):
    monkeypatch.setattr(kernels, "TILE", 7)
    X = rng.standard_normal((20, 3))[np.arange(30) % 20] + 1e6
    assert kernels.symmetric_matrix(kernels.Radial(1.5, False), X) == pytest.approx(laplacian(X, X), abs=1e-9)


def test_a_float32_kernel_matrix_of_low_rank_is_accepted(rings):
    X, y = rings
    fit = ri.svm((X @ X.T).astype(np.float32), y, kernel="precomputed").fit(0.1)
    assert fit.objective == pytest.approx(ri.svm(X, y).fit(0.1).objective, rel=1e-5)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[1], [2]], {"kernel": "sigmoid"}, "not positive semidefinite"),
        ([[1, 2], [2, 1]], {"kernel": "precomputed"}, "not positive semidefinite"),
        ([[1, 0], [0.5, 1]], {"kernel": "precomputed"}, "not symmetric"),
        ([[1], [2]], {"kernel": "precomputed"}, "square"),
        ([[1], [2]], {"kernel": lambda a, b: a}, "must return a matrix of shape"),
        ([[1e100], [2]], {"kernel": "poly"}, "scale the columns"),
        ([[1], [2]], {"kernel": "poly", "c": -1}, "positive semidefinite"),
        ([[1], [2]], {"kernel": "cubic"}, "kernel must be one of"),
        ([[1], [2]], {"kernel": "rbf", "penalty": "l1"}, "penalty must be 'l2'"),
        ([[1], [2]], {"kernel": "rbf", "sigma": 0}, "sigma must be"),
        ([[1], [2]], {"kernel": "rbf", "bounds": (0, 1)}, "bounds needs"),
        ([[1], [2]], {"sigma": 1}, "sigma is not a parameter"),
    ],
)
def test_refusals(X, options, message):
    with pytest.raises(ValueError, match=message):
        ri.svm(X, [0, 1], **options)


def test_a_kernel_too_large_for_memory_is_refused():
    with pytest.raises(ValueError, match=r"too many for a kernel.*GB"):
        ri.svm(np.zeros((200_000, 1)), np.arange(200_000) % 2, kernel="rbf")


def test_only_the_hinge_has_a_margin(small):
    assert not hasattr(ri.lasso(*small).fit(0.1), "margin")


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_a_polynomial_kernel_far_from_zero_keeps_its_meaning_and_its_digits(rings, form, degree):
    (X, y), lam = rings, 0.01 * 40.0 ** (2 * degree - 2)
    model, gram = ri.svm(form(X + 30), y, kernel="poly", degree=degree), ((X + 30) @ (X + 30).T + 1) ** degree
    fit, given = model.fit(lam), ri.svm(gram, y, kernel="precomputed").fit(lam)
    assert fit.objective == pytest.approx(given.objective, abs=1e-6)
    assert fit.predict(form(X + 30)) == pytest.approx(gram @ fit.coef + fit.intercept, abs=1e-6)
    assert model.certify(fit.coef, fit.intercept, lam).ok
    assert ri.svm(form(X + 1e4), y, kernel="poly", degree=degree).path(n_lams=5, solver="fast").ok


def test_a_polynomial_kernel_on_tiny_columns_is_nearly_linear(small):
    X, y = small
    fit = ri.svm(1e-6 * X, y > 0, kernel="polynomial", degree=3).fit(3e-14)
    linear = ri.svm(X, y > 0).fit(0.01)
    assert fit.predict(1e-6 * X, kind="link") == pytest.approx(linear.predict(X, kind="link"), abs=1e-6)
