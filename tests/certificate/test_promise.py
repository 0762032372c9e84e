"""For a convex model, `ok` implies feasibility, violations small beside lam, and an objective within 0.1%."""

import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import riata as ri
from riata.certificate import certifier_for
from riata.problem import newton_system
from riata.testing import Recipe, cases
from riata.testing.attack import hostile_choices, wrongly_certified

NOT_CONVEX = ("cauchit", "negative-binomial-estimated", "zero-inflated", "scad", "mcp")
LOSSES = [name for name in cases.LOSSES if name not in NOT_CONVEX]
PENALTIES = [name for name in (*cases.PENALTIES, *cases.FACTORIES, *cases.SIGNALS) if name not in NOT_CONVEX]
SLICES = [{"loss": [name], "penalty": ["l1", "elastic-net", "ridge"]} for name in LOSSES]
SLICES += [{"penalty": [name], "loss": ["gaussian", "logistic"]} for name in PENALTIES]
SLICES += [{"option": [name], "loss": ["gaussian", "logistic"], "penalty": ["l1"]} for name in cases.OPTIONS]


def hostile_recipes(**fields):
    fields = hostile_choices(options=["default", "unpenalized"], rows=(8, 25), columns=(2, 5)) | fields
    return st.builds(Recipe, **{name: st.sampled_from(values) for name, values in fields.items()})


def built(recipe):
    try:
        return recipe.build()
    except ri.UnboundedError:
        assume(False)


@pytest.mark.parametrize("fields", SLICES, ids=lambda fields: next(iter(fields.values()))[0])
@settings(max_examples=4)
@given(data=st.data())
def test_no_wrong_point_is_certified(fields, data):
    model = built(data.draw(hostile_recipes(**fields)))
    assert wrongly_certified(model) is None


def test_the_attack_finds_a_certificate_that_trusts_its_residual(monkeypatch):
    model = Recipe(n=20, p=4, design="one-tiny-column", fraction=0.3).build()
    assert wrongly_certified(model) is None
    monkeypatch.setattr(type(certifier_for(model.declaration.problem)), "suboptimality", lambda *_: 0.0)
    assert "passes with the objective" in wrongly_certified(model)


@settings(max_examples=60)
@given(hostile_recipes(loss=["gaussian", "logistic", "multinomial", "cox"], option=list(cases.OPTIONS)[:7]))
def test_the_cheap_proof_never_passes_what_the_full_one_fails(recipe):
    model = built(recipe)
    problem = model.declaration.problem
    assume(not problem.coupled)
    with warnings.catch_warnings(action="ignore", category=ri.ConvergenceWarning):
        solutions = model.path(model.lam * np.array([1e4, 100, 1]), solver="fast", max_iter=3).solutions
    certifier = certifier_for(problem)
    with np.errstate(all="ignore"):
        for i in np.flatnonzero(certifier.conclusive(problem, solutions)):
            assert certifier.suboptimality(problem, solutions.point(i)) <= 1e-3


def start_and_end(rng, n=500):
    start = 1.4e9 + rng.uniform(0, 3e8, n)
    seconds = rng.uniform(0, 5, n)
    return np.c_[start, start + seconds], seconds


@pytest.mark.filterwarnings("ignore::riata.ConvergenceWarning")
@pytest.mark.parametrize("lam", [0.0, 0.01])
@pytest.mark.parametrize(
    "penalty", [ri.L1(), ri.Ridge(), ri.ElasticNet(0.5), ri.Group([0, 0]), ri.Group([0, 1])]
)
@pytest.mark.parametrize("family", [ri.Gaussian, ri.Poisson])
def test_nearly_dependent_columns_are_solved(rng, family, penalty, lam):
    X, seconds = start_and_end(rng)
    y = seconds + 0.1 * rng.standard_normal(500) if family is ri.Gaussian else rng.poisson(np.exp(seconds))
    model = ri.Model(X, family(y), penalty)
    fit = model.fit(lam, "fast")
    truth = model.certify([-1, 1], 0, lam)
    assert fit.objective <= truth.problem.objective(truth.point)
    assert np.allclose(fit.coef, [-1, 1], atol=0.05)
    assert fit.certificate.status in ("optimal", "precision-limited")
    assert not model.certify([0, 0], fit.intercept, lam).ok


def test_too_many_columns_to_factor_are_checked_by_conjugate_gradients(rng, monkeypatch):
    monkeypatch.setattr(newton_system, "MAX_FACTORED", 0)
    X, seconds = start_and_end(rng)
    model = ri.lasso(sp.csc_array(np.c_[X - 1.4e9, rng.standard_normal((500, 3))]), seconds + rng.random(500))
    fit = model.fit(0, "fast")
    assert np.allclose(fit.coef[:2], [-1, 1], atol=0.05)


def test_violations_are_small_beside_a_tiny_lam():
    x = np.repeat([-1e3, 1e3], 10)[:, None]
    model = ri.lasso(x, ri.Binomial(x[:, 0] > 0))
    assert np.isclose(model.fit(1e-8, "fast").coef[0], np.log(1e11 - 1) / 1e3, rtol=1e-4)
    assert model.certify([100.0], 0, 1e-4).status == "not converged"


@pytest.mark.parametrize("tol", [1e-6, 1e-3])
def test_a_tiny_column_does_not_hide_its_penalty(small, tol):
    X, y = small
    model = ri.lasso(X * [1, 1, 1, 1e-8], y)
    fit = model.fit(0.2)
    assert not model.certify(fit.coef + np.array([0, 0, 0, 50]), fit.intercept, 0.2, tol).ok


def test_a_narrow_box_is_held_to_its_own_width(small):
    X, y = small
    model = ri.lasso(X, y, bounds=(0, 1e-9))
    fit = model.fit(0.2)
    assert model.certify(fit.coef, fit.intercept, 0.2).ok
    assert not model.certify(fit.coef + 1e-8, fit.intercept, 0.2).ok


def test_a_lam_below_rounding_is_precision_limited(small):
    with pytest.warns(ri.ConvergenceWarning):
        fit = ri.lasso(*small).fit(1e-20)
    assert fit.certificate.status == "precision-limited"
    assert np.allclose(fit.coef, ri.lasso(*small).fit(0).coef)


@pytest.mark.parametrize("noise", [0, 1e-12, 1e-8])
@pytest.mark.parametrize("p", [3, 60])
def test_a_perfect_fit_is_certified(rng, p, noise):
    for X in rng.standard_normal((5, 20, p)):
        y = X[:, :3] @ [1.6, 0.4, 0.7] + noise * rng.standard_normal(20)
        assert ri.lasso(X, y).fit(0, "fast").certificate.status == "optimal"


def test_a_usual_path_needs_no_second_pass(rng):
    X = rng.standard_normal((100, 30))
    y = X[:, 0] + rng.standard_normal(100)
    for model in (
        ri.lasso(X, y),
        ri.elastic_net(X, ri.Binomial(y > 0)),
        ri.group_lasso(X, y, np.arange(30) // 3),
    ):
        problem = model.declaration.problem
        assert certifier_for(problem).conclusive(problem, model.path().solutions).mean() > 0.9


def test_a_large_sparse_design_is_never_given_a_large_dense_buffer(rng):
    n = 30_000
    X = sp.csr_array((np.ones(5 * n), (np.repeat(np.arange(n), 5), (n * rng.random(5 * n) ** 3).astype(int))))
    model = ri.lasso(X, X[:, :3] @ np.ones(3) + rng.standard_normal(n))
    model.fit(model.lam_max / 2)
    tracemalloc.start()
    assert model.path(n_lams=5, min_ratio=0.2).ok
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


def test_a_balanced_design_has_a_lam_max_of_zero():
    X = np.repeat(np.eye(7), 3, axis=0)
    model = ri.lasso(X, ri.Multinomial(np.tile([0, 1, 2], 7)), standardize=True)
    assert model.lam_max == 0
    assert model.path().ok
