"""The certificates of signals and fused fits stand without the fast solvers, and keep their promise."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import riata as ri
from riata.penalties import fused
from riata.solvers.signal import solver as signals
from riata.solvers.signal import splines, trend

N = 60
EDGES = [(i, i + step) for step in (1, 7) for i in range(N - step)]
DESIGN = np.random.default_rng(1).standard_normal((N, 12))
SIGNALS = {
    "chain": ri.fused_signal,
    "sparse chain": lambda y: ri.fused_signal(y, sparsity=0.2, intercept=True),
    "graph": lambda y: ri.fused_signal(y, EDGES, 0.2, weights=1 + np.arange(N) % 3),
    "image": lambda y: ri.total_variation(np.where(np.arange(N) == 25, np.nan, y).reshape(6, 10)),
    "isotonic": ri.isotonic,
    "nearly isotonic": ri.nearly_isotonic,
    "trend": ri.trend_filter,
    "cubic trend": lambda y: ri.trend_filter(y, np.arange(N) ** 1.2, 3),
    "distribution": lambda y: ri.smooth_distribution(abs(y)),
}
REGRESSIONS = {
    "fused lasso": lambda y, X=DESIGN: ri.fused_lasso(X, y),
    "sparse fused lasso": lambda y, X=DESIGN: ri.fused_lasso(X, y, sparsity=0.3),
    "fused on a graph": lambda y, X=DESIGN: ri.fused_lasso(X, y, [(j, (j + 5) % 12) for j in range(12)]),
    "fused logistic": lambda y, X=DESIGN: ri.fused_lasso(X, ri.Binomial(y > np.median(y)), sparsity=0.3),
    "fused ridge": lambda y, X=DESIGN: ri.Model(X, y, ri.Fused() + ri.Ridge(), unpenalized=[0]),
}
MODELS = SIGNALS | REGRESSIONS
SOLVING_ROUTINES = [
    (fused, "fuse_chain"),
    (fused, "fuse_graph"),
    (trend.TrendFilter, "__init__"),
    (splines.SplineFitter, "__init__"),
    (signals, "_normaliser"),
]


def steps(rng):
    return np.repeat([0.0, 3, 1, 4], N // 4) + rng.standard_normal(N)


def usual_lam(case, model):
    return None if case == "isotonic" else 0.05 if case in REGRESSIONS else 0.1 * model.lam_max


@pytest.mark.parametrize("case", MODELS)
def test_certificate_and_reference_work_with_no_fast_solver(case, rng, monkeypatch):
    y = steps(rng)
    lam = usual_lam(case, MODELS[case](y))
    fit, wrong = MODELS[case](y).fit(lam), MODELS[case](y + 0.3 * rng.standard_normal(N)).fit(lam)
    for owner, name in SOLVING_ROUTINES:
        monkeypatch.setattr(owner, name, None)
    model = MODELS[case](y)

    right = model.explain(fit.coef, fit.intercept, lam)
    assert right.certificate.ok and right["violation"].max() < 1e-6
    assert max(right.certificate.gap, fit.certificate.gap) < 1e-6 * fit.objective
    table = model.explain(wrong.coef, wrong.intercept, lam)
    certificate = table.certificate
    assert not certificate.ok and table["violation"].max() > 1e-6
    assert certificate.gap > 0
    assert certificate.gap >= (1 - 1e-6) * (certificate.problem.objective(certificate.point) - fit.objective)
    assert model.fit(lam, "clarabel").objective == pytest.approx(fit.objective, rel=1e-9)


@pytest.mark.parametrize("case", MODELS)
def test_a_fast_solver_that_is_slightly_wrong_is_caught(case, rng, monkeypatch):
    model = MODELS[case](steps(rng))
    lam = usual_lam(case, model)
    chain, graph, solve, normaliser = (
        fused.fuse_chain,
        fused.fuse_graph,
        trend.TrendFilter.solve,
        signals._normaliser,
    )
    monkeypatch.setattr(fused, "fuse_chain", lambda y, *rest: 1.01 * chain(y, *rest))
    monkeypatch.setattr(fused, "fuse_graph", lambda g, y, w, costs, flow: graph(g, y, w, 1.01 * costs, flow))
    monkeypatch.setattr(trend.TrendFilter, "solve", lambda self, lam, rounds: solve(self, 1.01 * lam, rounds))
    monkeypatch.setattr(signals, "_normaliser", lambda *box: 1.01 * normaliser(*box))
    with pytest.warns(ri.ConvergenceWarning):
        fit = model.fit(lam, "fast", max_iter=30)
    assert fit.certificate.status == "not converged"
    assert not model.certify(fit.coef, fit.intercept, lam).ok


def verdict_and_objective(model, coef, intercept, lam):
    certificate = model.certify(coef, intercept, lam)
    problem = certificate.problem
    return certificate.ok, problem.objective(certificate.point) - problem.loss.saturated()


@pytest.mark.parametrize("case", MODELS)
def test_no_clearly_worse_point_is_certified(case):
    @settings(max_examples=12)
    @given(st.integers(0, 10**6), st.sampled_from([1e-12, 1e-9, 1e-6, 1e-3, 0.1]), st.integers(0, 2))
    def search(seed, share, flaw):
        rng = np.random.default_rng(seed)
        y, more = steps(rng) + 1e6 * (flaw == 1), []
        y[rng.integers(N)] += 1e8 * (flaw == 2)
        if case in REGRESSIONS:
            more = [DESIGN * 10.0 ** rng.integers(-4, 4, 12)]
        model = MODELS[case](y, *more)
        lam = None if case == "isotonic" else share * (0.01 if case == "distribution" else 10)
        with warnings.catch_warnings(action="ignore", category=ri.ConvergenceWarning):
            fit, *rivals = (
                model.fit(lam and lam * factor) for factor in (1, 0, 0.5, 30) if factor or case in SIGNALS
            )
        assert fit.certificate.status != "not converged"
        least = verdict_and_objective(model, fit.coef, fit.intercept, lam)[1]
        noise, spike = rng.standard_normal(fit.coef.shape), np.zeros(fit.coef.shape)
        spike.flat[rng.integers(spike.size)] = 1.0
        nearby = [fit.coef + size * way for size in (1e-8, 1e-6, 1e-3, 1) for way in (noise, spike)]
        for coef, intercept in [(c, fit.intercept) for c in nearby] + [(r.coef, r.intercept) for r in rivals]:
            ok, objective = verdict_and_objective(model, coef, intercept, lam)
            assert not ok or objective <= 1.001 * least + 1e-12 * (flaw > 0)
            assert not (ok and case == "isotonic") or np.diff(coef).min() > -1e-8

    search()


@pytest.mark.parametrize("case", [case for case in SIGNALS if case not in ("isotonic", "distribution")])
def test_an_outlier_does_not_hide_a_violation_as_large_as_lam(case, rng):
    y = steps(rng)
    y[-1] = 1e9
    model = MODELS[case](y)
    fit, other = model.fit(0.1), model.fit(0.2)
    assert model.certify(fit.coef, fit.intercept, 0.1).ok
    assert not model.certify(other.coef, other.intercept, 0.1).ok


def test_an_outlier_does_not_hide_disorder(rng):
    y = np.append(np.arange(20.0), 1e12)
    y[[4, 5]] = 4.5 + 1e-4, 4.5
    assert not ri.isotonic(y).certify(y, 0).ok


def test_a_radius_below_tol_is_still_a_constraint():
    model = ri.smooth_distribution([0.7, 0.2, 0.1])
    assert model.certify([0.7 - 1e-11, 0.2, 0.1 + 1e-11], 0, 1e-11).ok
    assert not model.certify([0.7 - 1e-10, 0.2, 0.1 + 1e-10], 0, 1e-11).ok


def test_an_image_with_a_huge_pixel_is_solved_as_with_a_large_one(rng):
    image = steps(rng).reshape(6, 10)
    large, huge = (
        ri.total_variation(np.where(image == image[2, 3], top, image)).fit(0.1) for top in (1e2, 1e16)
    )
    assert np.delete(huge.coef, 23) == pytest.approx(np.delete(large.coef, 23), abs=1e-12)


def test_a_fused_lasso_reaches_the_least_on_nearly_dependent_columns(rng):
    start, seconds = 1.4e9 + rng.uniform(0, 3e8, 200), rng.uniform(0, 5, 200)
    model = ri.fused_lasso(np.c_[start, start + seconds], seconds + 0.1 * rng.standard_normal(200))
    with warnings.catch_warnings(action="ignore", category=ri.ConvergenceWarning):
        assert model.fit(0.01).objective < 0.027
    assert not model.certify([0, 0], seconds.mean(), 0.01).ok


def test_a_false_spline_proves_nothing(rng):
    model = ri.trend_filter(steps(rng))
    fit, other = model.fit(1.0), model.fit(5.0)
    certificate = replace(other.certificate, point=replace(other.point, lam=1.0))
    assert certificate.gap >= certificate.problem.objective(certificate.point) - fit.objective - 1e-9 > 0.1
