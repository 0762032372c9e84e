"""Signals under any smooth loss, and their folds when the noise is correlated."""

import pickle
import warnings

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import riata as ri
from riata.testing import cases

LOSSES = ["gaussian", "logistic", "binomial", "poisson", "negative-binomial", "gamma", "tweedie", "huber"]
SIGNALS = {
    "chain": lambda loss, x: ri.fused_signal(loss),
    "sparse": lambda loss, x: ri.fused_signal(loss, sparsity=0.3, intercept=True),
    "graph": lambda loss, x: ri.fused_signal(
        loss, [(i, (i + k) % len(x)) for i in range(len(x)) for k in (1, 3)]
    ),
    "line": lambda loss, x: ri.trend_filter(loss, x),
    "parabola": lambda loss, x: ri.trend_filter(loss, x, degree=2),
}


@pytest.mark.parametrize("signal", SIGNALS)
@settings(max_examples=10)
@given(
    st.sampled_from(LOSSES),
    st.sampled_from(list(cases.WEIGHTS)),
    st.sampled_from([0.5, 0.05]),
    st.integers(0, 99),
)
def test_the_fast_path_agrees_with_cvxpy(signal, name, weights, fraction, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 40, 40)  # unsorted, with ties
    draw, make = cases.LOSSES[name]
    loss = make(
        **draw(np.sin(x / 5), rng), weights=cases.WEIGHTS[weights](40, rng), offset=0.3 * rng.random(40)
    )
    model = SIGNALS[signal](loss, x)
    fit = model.fit(fraction * model.lam_max, "fast")
    problem = model.problem(fit.lam)
    with warnings.catch_warnings(action="ignore"):
        problem.solve(cp.CLARABEL, max_step_fraction=0.8)
    assert fit.objective == pytest.approx(problem.value, rel=1e-5, abs=1e-5)
    assert model.certify(fit.coef, fit.intercept, fit.lam).ok
    assert not model.certify(fit.coef + 0.01, fit.intercept, fit.lam).ok


@pytest.fixture
def counts(rng):
    return rng.poisson(np.exp(2 - 2 * abs(np.linspace(-1, 1, 80))))


def test_the_loss_is_a_sum(counts):
    fit = ri.trend_filter(ri.Poisson(counts)).fit(5.0)
    b = cp.Variable(80)
    problem = cp.Problem(cp.Minimize(cp.sum(cp.exp(b)) - counts @ b + 5 * cp.norm1(cp.diff(b, 2))))
    assert fit.objective == pytest.approx(problem.solve(cp.CLARABEL))
    assert fit.coef == pytest.approx(b.value, abs=1e-3)
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert each.predict(np.arange(80)) == pytest.approx(np.exp(fit.coef))
        assert each.predict() == pytest.approx(np.exp(fit.coef))


@pytest.mark.parametrize("degree", [0, 1])
def test_every_call_works(counts, degree):
    model = ri.trend_filter(ri.Poisson(counts), degree=degree)
    assert [model.fit(share * model.lam_max).df > degree + 1 for share in (1.001, 0.99)] == [False, True]
    assert model.cross_check(0.1 * model.lam_max).ok
    cv = model.cv(4, n_lams=10)
    rates = np.exp(2 - 2 * abs(np.linspace(-1, 1, 80)))
    for fit in (cv.fit_min, cv.path.select("bic")):
        assert np.mean((np.exp(fit.coef) - rates) ** 2) < np.mean((counts - rates) ** 2) / 2
    assert "link scale" in cv.fit_min.summary()
    assert all(condition.holds for condition in cv.fit_min.explain().conditions)
    assert cv.fit_min.plot().lines[1].get_ydata() == pytest.approx(np.exp(cv.fit_min.coef))
    assert 3 <= len(cv.path.plot().get_legend().get_texts()) <= 6


def test_a_polynomial_that_separates_the_classes_is_refused():
    hump = ri.Binomial(abs(np.arange(30) - 15) < 5)
    assert ri.trend_filter(hump).fit(1.0).certificate.ok
    with pytest.raises(ri.UnboundedError, match="separation"):
        ri.trend_filter(hump, degree=2).fit(1.0)
    with pytest.raises(ri.UnboundedError, match="lam > 0"):
        ri.fused_signal(hump).fit(0)


def test_cross_validation_allows_for_correlated_noise():
    truth = np.interp(np.linspace(0, 1, 600), [0, 0.4, 1], [0, 5, -2])
    chosen = best = 0.0
    for seed in range(4):
        noise = lfilter([0.6], [1, -0.8], np.random.default_rng(seed).standard_normal(600))
        cv = ri.trend_filter(truth + noise).cv(n_lams=20)
        chosen += np.mean((cv.fit_min.coef - truth) ** 2)
        best += np.mean((cv.path.coefs - truth) ** 2, axis=1).min()
    assert chosen < 2 * best


def test_white_noise_keeps_the_interleaved_folds(rng):
    model = ri.trend_filter(np.sin(np.arange(300) / 20) + 0.3 * rng.standard_normal(300))
    lams = [10.0, 1.0]
    assert model.cv(lams=lams).mean == pytest.approx(model.cv(np.arange(300) % 10, lams).mean)
