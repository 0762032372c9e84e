"""Each group penalty's fast path against cvxpy, under every smooth loss and by every route of the solver."""

from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import riata as ri
from riata.solvers.smooth import solver as path
from riata.solvers.smooth import working_set
from riata.solvers.smooth.groups import few_rows, follow, newton, scaled_model, sweeps, systems

LOSSES = {
    "gaussian": lambda E, **w: ri.Gaussian(E[:, 0], **w),
    "multitask": lambda E, **w: ri.Gaussian(E, **w),
    "logistic": lambda E, **w: ri.Binomial(E[:, 0] > np.median(E[:, 0]), **w),
    "probit": lambda E, **w: ri.Binomial(E[:, 0] > np.median(E[:, 0]), link="probit", **w),
    "multinomial": lambda E, **w: ri.Multinomial(E[:, 0].argsort().argsort() % len(E) * 3 // len(E), **w),
    "poisson": lambda E, **w: ri.Poisson(np.ceil(np.exp(E[:, 0] / 2)), offset=E[:, 1] / 5, **w),
    "negative binomial": lambda E, **w: ri.NegativeBinomial(np.ceil(np.exp(E[:, 0] / 2)), theta=2, **w),
    "gamma": lambda E, **w: ri.Gamma(np.exp(E[:, 0] / 2), **w),
    "huber": lambda E, **w: ri.Huber(E[:, 0], delta=1, **w),
    "cox": lambda E, **w: ri.Cox(np.exp(-E[:, 0]), np.arange(len(E)) % 4 > 0, **w),
}


def chain(labels):
    """Each group, with the column after its last."""
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return [np.union1d(group, (group[-1] + 1) % len(labels)) for group in groups]


PENALTIES = {
    "group": lambda X, loss, g, **o: ri.group_lasso(X, loss, g, **o),
    "sparse group": lambda X, loss, g, **o: ri.sparse_group_lasso(X, loss, g, l1_ratio=0.4, **o),
    "with ridge": lambda X, loss, g, **o: ri.Model(X, loss, ri.Group(g) + 0.5 * ri.Ridge(), **o),
    "zero weight": lambda X, loss, g, **o: ri.group_lasso(X, loss, [-1, *g[1:]], weights={-1: 0}, **o),
    "bound outside": lambda X, loss, g, **o: ri.group_lasso(
        X, loss, g, unpenalized=[0], bounds=({0: -0.1}, {0: 0.1}), **o
    ),
    "orthonormal": lambda X, loss, g, **o: ri.group_lasso(X, loss, g, orthonormalize=True, **o),
    "latent": lambda X, loss, g, **o: ri.overlap_group_lasso(X, loss, chain(g), **o),
}

DESIGNS = {
    "independent": lambda X: X,
    "common factor": lambda X: X + 3 * X[:, -1:],
    "random walk": lambda X: X.cumsum(axis=1),
    "duplicated": lambda X: np.repeat(X, 2, axis=1)[:, : X.shape[1]],
    "unequal scales": lambda X: X * np.geomspace(0.03, 30, X.shape[1]),
    "constant column": lambda X: np.where(np.arange(X.shape[1]) == 3, 0.1, X),
    "sparse": lambda X: sp.csr_array(X * (X > 0.3)),
}


def build(penalty, loss, design="independent", shape=(40, 9), seed=0, weighted=False, **options):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal(shape)
    signal = X[:, 1:4] @ rng.standard_normal((3, 3)) / 2 + rng.standard_normal((shape[0], 3))
    weights = {"weights": rng.uniform(0.3, 3, shape[0])} if weighted else {}
    labels = rng.permutation(shape[1]) // 3
    return PENALTIES[penalty](DESIGNS[design](X), LOSSES[loss](signal, **weights), labels, **options)


@pytest.mark.parametrize("penalty", PENALTIES)
@settings(max_examples=12)
@given(
    loss=st.sampled_from(list(LOSSES)),
    design=st.sampled_from(list(DESIGNS)),
    shape=st.sampled_from([(40, 9), (18, 24)]),
    seed=st.integers(0, 1000),
    weighted=st.booleans(),
    standardize=st.booleans(),
    intercept=st.booleans(),
    ratio=st.floats(0.05, 0.9),
)
def test_fast_path_agrees_with_cvxpy(penalty, ratio, **case):
    model = build(penalty, **case)
    report = model.cross_check(ratio * model.lam_max)
    assert report.fast.solver == "fast"
    assert report.ok, report


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_paths_are_certified_from_their_coefficients_alone(penalty, loss):
    model = build(penalty, loss, "common factor", weighted=True)
    path = model.path(n_lams=6, min_ratio=0.02, solver="fast")
    assert set(path[0].support) <= {0} < set(model.fit(0.99 * model.lam_max).support) | {0}
    for fit in (path[2], path[5]):
        assert model.certify(fit.coef, fit.intercept, fit.lam).ok
        assert not model.certify(1.01 * fit.coef, fit.intercept, fit.lam).ok


NOT_FOLLOWED = {(follow, "can_follow"): lambda *_: False, (few_rows, "MAX_ROWS"): 0}
ONE_SWEEP = NOT_FOLLOWED | {(newton, "cost_in_sweeps"): lambda *_: 1}
ROUTES = {
    "sweeps": NOT_FOLLOWED | {(newton, "minimise"): None},
    "sparse sweeps": NOT_FOLLOWED | {(scaled_model, "MAX_GRAM"): 0, (working_set, "MAX_DENSIFIED"): 0},
    "newton": ONE_SWEEP,
    "conjugate gradients": ONE_SWEEP | {(systems, "MAX_FACTORED"): 0},
}


def take(route, monkeypatch):
    for (module, name), value in ROUTES[route].items():
        monkeypatch.setattr(module, name, value)


@settings(max_examples=25)
@given(
    penalty=st.sampled_from(["group", "zero weight", "orthonormal", "latent"]),
    loss=st.sampled_from(["gaussian", "logistic", "poisson"]),
    design=st.sampled_from(list(DESIGNS)),
    shape=st.sampled_from([(60, 12), (30, 45)]),
    seed=st.integers(0, 1000),
)
def test_a_followed_path_needs_no_sweeps_and_agrees_with_cvxpy(penalty, loss, design, shape, seed):
    model = build(penalty, loss, design, shape, seed, weighted=True)
    with patch.object(few_rows, "MAX_ROWS", 0), patch.object(sweeps, "descend", None):
        path = model.path(n_lams=30, min_ratio=0.1, solver="fast")
    assert path.ok
    assert path[-1].objective == pytest.approx(model.fit(path.lams[-1], "clarabel").objective, rel=1e-7)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("penalty", ["group", "sparse group"])
@pytest.mark.parametrize("loss", ["gaussian", "multitask", "multinomial", "cox"])
def test_every_route_reaches_the_same_fit(route, penalty, loss, monkeypatch):
    model = build(penalty, loss, "sparse", shape=(20, 45), weighted=True)
    lam = 0.2 * model.lam_max
    expected = model.fit(lam, tol=1e-9)
    take(route, monkeypatch)
    fit = model.fit(lam, solver="fast")
    assert fit.certificate.ok
    np.testing.assert_allclose(fit.eta, expected.eta, atol=1e-5)


def test_few_rows_need_no_fallback(monkeypatch):
    model = build("latent", "logistic", shape=(25, 300))
    monkeypatch.setattr(path, "working_set_path", None)
    fit = model.path(n_lams=40)[39]
    assert model.certify(fit.coef, fit.intercept, fit.lam).ok


@pytest.mark.parametrize("factor", [1e-30, 1e30])
def test_units_do_not_matter(rng, factor):
    X, groups = rng.standard_normal((120, 30)), np.arange(30) // 5
    y = X[:, 0] + rng.standard_normal(120)
    plain, scaled = (ri.group_lasso(c * X, y / c, groups).path(n_lams=8)[7] for c in (1, factor))
    np.testing.assert_allclose(scaled.coef * factor**2, plain.coef, atol=1e-5)


def test_blocks_of_very_unequal_columns(rng):
    """Orthogonal columns whose lengths fall off as a smoothing kernel's do."""
    blocks = [np.linalg.qr(rng.standard_normal((150, 60)))[0] / np.arange(1, 61) ** 2 for _ in range(4)]
    X = np.hstack(blocks)
    path = ri.group_lasso(X, X[:, 1] + 0.02 * rng.standard_normal(150), np.arange(240) // 60).path(
        n_lams=12, min_ratio=1e-5
    )
    assert all(path[i].certificate.ok for i in range(12))


@pytest.mark.parametrize("penalty", ["group", "sparse group", "latent", "orthonormal"])
@pytest.mark.parametrize("loss", ["gaussian", "logistic", "cox"])
def test_gap_bounds_the_excess_objective(penalty, loss):
    model = build(penalty, loss)
    lam = 0.2 * model.lam_max
    best, other = model.fit(lam, tol=1e-10), model.fit(1.3 * lam)
    problem = model.declaration.problem
    excess = other.objective - 0.3 * lam * problem.bounded_size(other.point.coef) - best.objective
    assert model.certify(other.coef, other.intercept, lam).gap >= excess > 1e-5
    assert best.certificate.gap < 1e-7


@pytest.mark.parametrize("penalty", ["group", "sparse group", "latent"])
@pytest.mark.parametrize("loss", ["gaussian", "logistic"])
def test_screening_a_large_problem_misses_no_group(penalty, loss):
    model = build(penalty, loss, "common factor", shape=(150, 3000))
    path = model.path(n_lams=40, min_ratio=0.2)
    for i in range(0, 40, 3):
        assert model.certify(path[i].coef, path[i].intercept, path[i].lam).ok


def test_correlated_groups_need_no_more_than_sweeps(rng, monkeypatch):
    X = rng.standard_normal((120, 200)) + 5 * np.repeat(rng.standard_normal((120, 20)), 10, axis=1)
    y = X[:, :40] @ rng.standard_normal(40) + 10 * rng.standard_normal(120)
    take("sweeps", monkeypatch)
    assert ri.group_lasso(X, y, np.arange(200) // 10).path(n_lams=30)[29].certificate.ok


def test_common_factors_of_sparse_columns_need_no_more_than_sweeps(rng, monkeypatch):
    X = sp.csc_array((rng.random((300, 600)) < rng.uniform(0.01, 0.4, (300, 1))).astype(float))
    y = X[:, :10] @ rng.standard_normal(10) + rng.standard_normal(300)
    take("sparse sweeps", monkeypatch)
    monkeypatch.setattr(newton, "cost_in_sweeps", lambda *_: 80)
    monkeypatch.setattr(newton, "minimise", None)
    assert ri.group_lasso(X, y, np.arange(600) // 3).path(n_lams=30, min_ratio=0.1).kkt.max() <= 1e-6


def test_sweeps_that_diverge_do_not_mislead_newton(rng):
    """One row is so large that float32 loses all the others."""
    X = rng.standard_normal((450, 500))
    y = X[:, :10] @ rng.standard_normal(10) + rng.standard_normal(450)
    X[0] *= 1000
    path = ri.group_lasso(X, y, np.arange(500) // 5).path(n_lams=10, min_ratio=0.03, solver="fast")
    assert path.kkt.max() <= 1e-6


def test_a_coarse_gram_matrix_still_gives_exact_fits(rng):
    X = rng.standard_normal((1500, 800)) + rng.standard_normal((1500, 1))
    model = ri.group_lasso(X, X[:, :20].sum(axis=1) + 3 * rng.standard_normal(1500), np.arange(800) // 4)
    path = model.path(n_lams=40, min_ratio=0.002, solver="fast")
    assert len(path[39].support) > scaled_model.MIN_COARSE_GRAM
    assert all(model.certify(fit.coef, fit.intercept, fit.lam).ok for fit in (path[30], path[39]))


@pytest.mark.parametrize("count", [1, 7, 8, 9, 17, 50])
@pytest.mark.parametrize(
    "case", [("group", "multitask"), ("sparse group", "logistic"), ("latent", "poisson")]
)
def test_a_fit_does_not_depend_on_the_lams_beside_it(case, count):
    model = build(*case, shape=(20, 60))
    lams = model.lam_max * np.geomspace(0.1, 0.9, count)
    np.testing.assert_allclose(model.path(lams)[0].eta, model.fit(lams[0]).eta, atol=1e-4)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", ["gaussian", "logistic", "poisson"])
def test_few_rows_report_the_residual_of_what_they_return(loss, intercept, monkeypatch):
    model = build("zero weight", loss, "unequal scales", (16, 200), weighted=True, intercept=intercept)
    monkeypatch.setattr(path, "working_set_path", None)
    for fit in model.path(n_lams=20, min_ratio=0.05):
        again = model.certify(fit.coef, fit.intercept, fit.lam)
        assert again.ok
        assert again.kkt == pytest.approx(fit.certificate.kkt, abs=1e-11)


def test_sweeps_leap_from_the_null_model_under_a_strong_common_factor(rng, monkeypatch):
    X = rng.standard_normal((400, 96)) + 3 * rng.standard_normal((400, 1))
    y = X[:, :5] @ rng.standard_normal(5) + rng.standard_normal(400)
    take("sweeps", monkeypatch)
    assert ri.group_lasso(X, y, np.arange(96) // 8).path(n_lams=10, solver="fast").kkt.max() <= 1e-6
