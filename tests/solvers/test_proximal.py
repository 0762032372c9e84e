import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
import written
from hypothesis import given, settings
from hypothesis import strategies as st
from written import (
    Length,
    data,
    formulas_stay_unread,  # noqa: F401
    l1,
    soft,
)

import riata as ri
from riata.solvers.proximal.solver import ProximalSolver

LOSSES = [
    ri.Gaussian,
    lambda y, **rows: ri.Binomial(y > np.median(y), **rows),
    lambda y, **rows: ri.Poisson(np.round(np.exp(y / 2)), **rows),
    lambda y, **rows: ri.Multinomial(np.argsort(np.argsort(y)) % 3, **rows),
    lambda y, **rows: ri.Cox(np.exp(-y), y > -2, **rows),
]
CASES = {
    "l1": (ri.CustomPenalty(l1, soft), {}),
    "largest": (ri.CustomPenalty(written.largest, written.cap), {}),
    "squared l1": (ri.CustomPenalty(written.squared_l1, written.squared_l1_prox), {}),
    "sum": (ri.ElasticNet(0.5) + ri.CustomPenalty(written.largest, written.cap), {}),
    "bounded groups": (ri.Group(np.arange(12) // 3), {"bounds": (0, 0.5)}),
}


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=5)
@given(st.integers(0, 99), st.sampled_from(LOSSES), st.sampled_from([10, 30]), st.booleans(), st.booleans())
def test_agrees_with_the_reference(name, seed, loss, n, sparse, standardize):
    X, y = data(seed, n, 12)
    X = X * np.logspace(-1, 1, 12)
    penalty, options = CASES[name]
    loss = loss(y, weights=1 + np.arange(n) % 3)
    model = ri.Model(sp.csc_array(X) if sparse else X, loss, penalty, standardize=standardize, **options)
    report = model.cross_check(0.05, tol=1e-7)
    assert report.ok and report.fast.solver == "fast"


@pytest.mark.parametrize("loss", LOSSES)
def test_a_numpy_penalty_takes_the_fast_path_under_every_loss(loss):
    X, y = data()
    model = ri.Model(X, loss(y), Length() + ri.L1())
    built_in = ri.Model(X, loss(y), ri.Group(np.zeros(6), [1.0]) + ri.L1())
    assert model.lam_max == pytest.approx(built_in.lam_max, rel=1e-7)
    path = model.path(n_lams=5, min_ratio=0.05, solver="fast")
    assert not path[0].coef.any()
    np.testing.assert_allclose(path[4].coef, built_in.fit(path.lams[4]).coef, atol=1e-5)


def test_a_low_rank_fit():
    X, y = data()
    tasks = np.outer(y, [1, 2, -1]) + 0.3 * X[:, 3:]
    report = ri.Model(X, tasks, ri.CustomPenalty(cp.normNuc, written.shrink_singular_values)).cross_check(1.0)
    assert report.ok and report.coef_difference < 1e-7 and np.linalg.matrix_rank(report.fast.coef, 1e-9) == 1


class Careless(Length):
    def prox(self, values, step):
        return super().prox(values, 2 * step)


@pytest.mark.parametrize("penalty", [ri.CustomPenalty(l1, lambda v, step: soft(v, step / 2)), Careless()])
def test_a_wrong_prox_is_not_certified(penalty):
    with pytest.warns(ri.ConvergenceWarning) as warnings:
        fit = ri.Model(*data(), penalty).fit(0.1, solver="fast")
    assert not fit.certificate.ok and "prox" in str(warnings[0].message)


@pytest.mark.fallback
@pytest.mark.polish
def test_the_reference_mends_what_a_wrong_prox_spoils():
    with pytest.warns(ri.ConvergenceWarning, match="prox"):
        fit = ri.Model(*data(), ri.CustomPenalty(l1, lambda v, step: soft(v, step / 2))).fit(0.1)
    assert fit.certificate.ok and fit.solver == "clarabel"


def test_a_prox_may_overwrite_its_input():
    def in_place(v, step):
        v -= np.clip(v, -step, step)
        return v

    assert ri.Model(*data(), ri.CustomPenalty(l1, in_place)).cross_check(0.1).ok


def test_a_prox_that_would_move_unpenalised_columns_is_not_used():
    def towards_mean(v, step):
        return (v + step * v.mean()) / (1 + step)

    penalty = ri.CustomPenalty(lambda b: cp.sum_squares(b - cp.mean(b)) / 2, towards_mean)
    assert ProximalSolver().refuses(ri.Model(*data(), penalty).declaration.problem) is None
    model = ri.Model(*data(), penalty, unpenalized=[0])
    assert ProximalSolver().refuses(model.declaration.problem)
    assert model.cross_check(0.1).ok


@pytest.mark.fallback
@pytest.mark.polish
def test_a_lam_that_the_prox_cannot_finish_goes_to_the_reference(monkeypatch):
    monkeypatch.setattr("riata.solvers.proximal.solver.BACKED_ROUNDS", 0)
    model = ri.Model(*data(), CASES["l1"][0])
    for fit in (model.fit(0.1), model.fit(bound=1.0), model.path([0.05, 0.1])[1]):
        assert fit.certificate.ok and fit.solver == "clarabel"
    assert [fit.solver for fit in model.path([0.1, 100.0])] == ["clarabel", "fast"]


def test_the_fast_solver_hands_nothing_over(monkeypatch):
    monkeypatch.setattr("riata.solvers.proximal.solver.MAX_ROUNDS", 0)
    monkeypatch.setattr("riata.solvers.proximal.solver.BACKED_ROUNDS", 0)
    with pytest.warns(ri.ConvergenceWarning):
        fit = ri.Model(*data(), CASES["l1"][0]).fit(0.1, solver="fast")
    assert fit.solver == "fast" and not fit.certificate.ok


def test_a_default_path_stops_once_it_interpolates():
    path = ri.Model(*data(n=8, p=12), CASES["squared l1"][0]).path(n_lams=10)
    assert len(path) < 10 and path.deviance_explained[-1] > 0.999 and "saturated" in path.stopped


@pytest.mark.fallback
@pytest.mark.polish
def test_a_prox_that_iterates_for_long_is_given_up():
    """Fused columns whose bounds differ, in a box so narrow that any point of it has a small residual."""
    X, y = data(n=34, p=20)
    model = ri.Model(1e-6 * X, y, ri.Fused() + ri.L1(), bounds=(-0.2, 0.5), standardize=True)
    assert model.fit(1e-3).coef == pytest.approx(model.fit(1e-3, "clarabel").coef, abs=1e-4)
