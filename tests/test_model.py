"""The meanings that a Model promises."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import riata as ri
from riata.solvers.smooth.solver import WorkingSetSolver

SOLVERS = ["fast", "clarabel", "scs"]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("free", [[0], [0, 1, 2, 3]])
def test_zero_factors_give_least_squares_on_those_columns(small, solver, free):
    X, y = small
    expected = np.linalg.lstsq(np.column_stack([X[:, free], np.ones(20)]), y)[0][:-1]
    for model in (ri.lasso(X, y, factors=~np.isin(range(4), free)), ri.lasso(X, y, unpenalized=free)):
        fit = model.fit(100, solver)
        assert list(fit.support) == free
        assert fit.coef[free] == pytest.approx(expected)
        assert fit.certificate.ok
        assert fit.certificate.gap < 1e-9


@pytest.mark.parametrize("solver", SOLVERS)
def test_neither_factors_nor_y_are_rescaled(small, solver):
    X, y = small
    assert ri.lasso(X, y, factors=[100] * 4).fit(0.001, solver).coef == pytest.approx(
        ri.lasso(X, y).fit(0.1).coef
    )
    centred = X - X.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred / 20 + np.eye(4), centred.T @ (10 * y) / 20)
    assert ri.ridge(X, 10 * y).fit(1, solver).coef == pytest.approx(expected)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_intercept_is_never_penalised(small, solver):
    fit = ri.lasso(small[0], ri.Binomial([1] * 18 + [0] * 2)).fit(1e6, solver)
    assert not fit.coef.any()
    assert fit.intercept == pytest.approx(np.log(9))


def test_the_cvxpy_problem_is_the_model_in_the_callers_units(small, rng):
    X, y = small
    loss = ri.Gaussian(y, weights=rng.integers(0, 4, 20), offset=X[:, 1])
    model = ri.elastic_net(X * [1, 10, 0.1, 3] + 2, loss, 0.7, standardize=True, bounds=(-0.05, 1.5))
    problem = model.problem(0.5)
    assert problem.is_dpp()
    for lam in (0.5, 0.02):
        problem.param_dict["lam"].value = lam
        problem.solve(solver="CLARABEL")
        fit = model.fit(lam)
        assert problem.value == pytest.approx(fit.objective, rel=1e-6)
        assert problem.var_dict["coef"].value == pytest.approx(fit.coef, abs=1e-4)
        assert problem.var_dict["intercept"].value == pytest.approx(fit.intercept, abs=1e-3)
        assert -0.05 <= fit.coef.min() <= fit.coef.max() <= 1.5


@pytest.mark.parametrize("solver", ["fast", "clarabel"])
@pytest.mark.parametrize("penalty", [ri.L1(), ri.Ridge(), ri.ElasticNet(0.5), ri.L1() + ri.Ridge().fixed(1)])
def test_bound_form_agrees_with_cvxpy(small, penalty, solver):
    model = ri.Model(*small, penalty)
    fit, problem = model.fit(bound=0.4, solver=solver), model.problem(bound=0.4)
    problem.solve(solver="CLARABEL")
    assert fit.certificate.ok
    assert fit.objective == pytest.approx(problem.value, rel=1e-6)
    assert fit.lam == pytest.approx(problem.constraints[-1].dual_value, rel=1e-3)


def test_bound_form_at_its_two_ends(small, rng):
    model = ri.lasso(*small)
    slack, tight = model.fit(bound=100), model.fit(bound=0)
    assert (slack.lam, tight.lam) == (0, model.lam_max)
    assert slack.coef == pytest.approx(model.fit(0).coef)
    assert not tight.coef.any()
    wide = ri.lasso(rng.standard_normal((8, 30)), rng.standard_normal(8)).fit(bound=20)
    assert (wide.lam, wide.certificate.ok) == (0, True)
    assert abs(wide.coef).sum() <= 20


def test_a_path_returns_the_lams_given_in_their_order(small):
    model, lams = ri.lasso(*small), [0.1, 0, 5, 0.1, 0.7]
    path = model.path(lams)
    assert list(path.lams) == lams
    for i, fit in enumerate(path):
        assert fit.coef == pytest.approx(model.fit(lams[i]).coef)
        assert np.array_equal(path.coefs[i], fit.coef)
        assert path.predict(small[0])[i] == pytest.approx(fit.predict(small[0]))
    assert list(path[1:3].lams) == [0, 5]


def test_a_lam_off_the_grid_is_solved_not_interpolated(small):
    model = ri.ridge(*small)
    path = model.path()
    assert model.lam_max is None
    assert path.deviance_explained[0] < 0.01
    assert path.at(0).coef == pytest.approx(ri.lasso(*small).fit(0).coef)
    assert path[-1].coef == pytest.approx(path.at(0).coef, abs=1e-3)


def test_deviance_explained_is_r_squared(small):
    X, y = small
    path = ri.lasso(X, y).path(n_lams=5)
    assert path.deviance_explained == pytest.approx(1 - ((path.predict(X) - y) ** 2).mean(axis=1) / y.var())


@pytest.mark.parametrize("bounds", [(0, None), (None, 0), (0.1, 1), ([-1, 0, 0.2, None], [0, 1, 0.2, None])])
@pytest.mark.parametrize("penalty", [ri.L1([0, 1, 2, 1]), ri.ElasticNet(0.5), ri.L1() + ri.Ridge().fixed(1)])
def test_lam_max_is_the_least_lam_that_gives_the_null_model(small, penalty, bounds):
    if isinstance(bounds[0], list):
        bounds = ([*bounds[0][:3], -np.inf], [*bounds[1][:3], np.inf])
    model = ri.Model(*small, penalty, bounds=bounds)
    null = model.fit(1e6).coef
    assert model.fit(model.lam_max).coef == pytest.approx(null, abs=1e-9)
    if model.lam_max:
        assert abs(model.fit(0.99 * model.lam_max).coef - null).max() > 1e-6


@pytest.mark.parametrize("value", [0.0, 0.1, 1e9])
def test_a_constant_response(small, value):
    path = ri.lasso(small[0], np.full(20, value)).path(n_lams=3)
    assert path.ok
    assert path[-1].predict(small[0]) == pytest.approx(value)


def test_penalty_arithmetic(small):
    expected = ri.elastic_net(*small, l1_ratio=0.25).fit(0.4).coef
    for penalty in (
        ri.L1() + np.float64(3) * ri.Ridge(),
        ri.L1() + 2 * ri.Ridge().fixed(0.15),
        (ri.L1() + ri.Ridge() * 3).fixed(0.1),
        0.5 * ri.L1() + 0.5 * ri.L1() + ri.Ridge().fixed(0.3) + 0 * ri.MCP(),
    ):
        assert ri.Model(*small, penalty).fit(0.1, "fast").coef == pytest.approx(expected)


def test_results_pickle(small):
    model = ri.lasso(*small)
    cv = model.cv(3, n_lams=4)
    model_copy, cv_copy = pickle.loads(pickle.dumps((model, cv)))
    assert model_copy.fit(cv.lam_min).coef == pytest.approx(cv_copy.fit_min.coef)
    assert cv_copy.path.at(cv.lams[1]).certificate.gap < 1e-9


def test_weights_and_repeated_rows_get_one_default_grid_on_wide_data(rng):
    X, y = rng.standard_normal((8, 12)), rng.standard_normal(8)
    repeated = ri.lasso(X.repeat(3, axis=0), y.repeat(3))
    assert repeated.grid() == pytest.approx(ri.lasso(X, ri.Gaussian(y, weights=[3] * 8)).grid())


def test_a_constraint_is_met_under_a_heavy_penalty_on_badly_scaled_columns():
    recipe = ri.testing.Recipe(
        loss="probit",
        penalty="ridge",
        n=25,
        p=17,
        design="badly-scaled",
        weights="uneven",
        option="zero-sum",
        offset=True,
        seed=9377,
    )
    model = recipe.build()
    assert model.fit(model.lam).certificate.ok


@pytest.mark.parametrize(("n", "p", "fraction", "seed"), [(11, 23, 0.9, 8090), (42, 22, 0.1, 2621)])
def test_the_reference_tries_other_settings_when_refitting_fails_too(n, p, fraction, seed):
    hard = {"design": "badly-scaled", "weights": "uneven", "option": "zero-sum", "offset": True}
    recipe = ri.testing.Recipe("cox-breslow", "latent-overlap", n, p, **hard, fraction=fraction, seed=seed)
    model = replace(recipe, sparse=n < p).build()
    assert model.fit(model.lam).certificate.ok


@pytest.mark.fallback
def test_the_reference_finishes_a_lam_that_the_fast_path_misses(small, monkeypatch):
    model, walk = ri.lasso(*small), WorkingSetSolver.path
    expected = model.fit(0.1).coef

    def spoiled(*arguments):
        found = walk(*arguments)
        kept = found.lams > 0.2
        return replace(found, coefs=found.coefs.toarray() * kept[:, None], kkt=np.where(kept, found.kkt, 1.0))

    monkeypatch.setattr(WorkingSetSolver, "path", spoiled)
    path = model.path([0.5, 0.1])
    assert [fit.solver for fit in path] == ["fast", "clarabel"]
    assert path[1].coef == pytest.approx(expected)
    with pytest.warns(ri.ConvergenceWarning):
        assert model.fit(0.1, "fast").solver == "fast"
