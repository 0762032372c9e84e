"""A CustomLoss that is read from its formula: derivatives, kinks, norms, scalars and `data`."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import riata as ri

N = 24
rng = np.random.default_rng(0)
X = rng.standard_normal((N, 40))
y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(N)
signs = np.sign(y)
positive = np.exp(y / 3)
indicators = np.eye(3)[np.arange(N) % 3]
times = cp.multiply


def root_mean_square(eta, y):
    return cp.norm(y - eta) / np.sqrt(len(y))


def insensitive(eta, y, margin):
    return cp.pos(cp.abs(y - eta) - margin)


SMOOTH = {
    "expectile": (lambda eta, y: 0.8 * cp.square(cp.pos(y - eta)) + 0.2 * cp.square(cp.neg(y - eta)), y),
    "squared hinge": (lambda eta, s: cp.square(cp.pos(1 - times(s, eta))), signs),
    "squared scalene": (lambda eta, y: cp.square(cp.scalene(y - eta, 1, 2)), y),
    "logistic": (lambda eta, s: cp.logistic(-times(s, eta)), signs),
    "poisson": (lambda eta, y: cp.exp(eta) - times(y, eta), np.floor(positive)),
    "huber": (lambda eta, y: cp.huber(y - eta, 0.5), y),
    "power": (lambda eta, y: cp.abs(y - eta) ** 1.5, y),
    "divergence": (lambda eta, y: cp.kl_div(y, eta), positive),
    "entropy": (lambda eta, y: -cp.entr(eta) - times(np.log(y), eta), positive),
    "inverse": (lambda eta, y: times(y, eta) + cp.inv_pos(eta), positive),
    "pseudo-Huber": (lambda eta, y: cp.norm(cp.vstack([y - eta, np.ones(len(y))]), axis=0), y),
    "softmax": (lambda eta, Y: cp.log_sum_exp(eta, axis=1) - cp.sum(times(Y, eta), axis=1), indicators),
    "by entry": (lambda eta, Y: cp.huber(Y - eta), indicators),
    "scalar": (lambda eta, y: cp.sum_squares(y - eta) / len(y), y),
}
KINKED = {
    "absolute": (lambda eta, y: cp.abs(y - eta) + 3, y),
    "hinge": (lambda eta, s: cp.pos(1 - times(s, eta)), signs),
    "insensitive": (lambda eta, y: insensitive(eta, y, 0.5), y),
    "three kinks": (lambda eta, y: cp.maximum(y - eta, 2 * (y - eta) - 1, 0.3 * (eta - y), eta - y - 1), y),
    "scalar pinball": (lambda eta, y: cp.mean(cp.abs(y - eta) / 2 + 0.2 * (y - eta)), y),
}
NORMS = {
    "square root": (root_mean_square, y),
    "frobenius": (lambda eta, Y: cp.norm(Y - eta, "fro") / 5 + 1, indicators),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_derivatives_agree_with_differences(name):
    loss = ri.CustomLoss(*SMOOTH[name])
    eta, direction = np.random.default_rng(1).uniform(0.5, 2, (2, *loss.y.shape))
    ahead, behind = eta + 1e-6 * direction, eta - 1e-6 * direction
    assert loss.value(eta) == pytest.approx(loss.as_written().value(eta), rel=1e-12)
    slope = (loss.value(ahead) - loss.value(behind)) / 2e-6
    assert np.sum(loss.gradient(eta) * direction) == pytest.approx(slope, rel=1e-6)
    change = (loss.gradient(ahead) - loss.gradient(behind)) / 2e-6
    np.testing.assert_allclose(loss.curvature(eta).apply(direction), change, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("name", SMOOTH | KINKED | NORMS)
@settings(max_examples=2)
@given(share=st.sampled_from([0.5, 0.03]), ridge=st.booleans(), sparse=st.booleans())
def test_the_fast_path_agrees_with_the_formula_as_written(name, share, ridge, sparse):
    loss = ri.CustomLoss(*(SMOOTH | KINKED | NORMS)[name], frequencies=np.arange(N) % 3 + (np.arange(N) < 9))
    model = ri.Model(sp.csr_array(X) if sparse else X, loss, ri.Ridge() if ridge else ri.L1())
    lam = share * (1.0 if ridge else model.lam_max)
    fit = model.fit(lam, solver="fast")
    assert fit.certificate.ok
    assert fit.objective == pytest.approx(model.problem(lam).solve("CLARABEL"), rel=1e-5, abs=1e-7)
    assert loss.saturated() == pytest.approx(loss.as_written().saturated(), abs=1e-6)
    assert not model.certify(1.05 * fit.coef + 0.01, fit.intercept, lam=lam).ok


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (lambda eta, y: cp.abs(y - eta) + cp.square(y - eta), "kinks and curvature"),
        (lambda eta, y: cp.pos(cp.exp(eta) - y), "kinks and curvature"),
        (lambda eta, y: cp.power(eta, 1.5) - times(y, eta), "edge of its domain"),
        (lambda eta, y: cp.square(y - eta + cp.mean(eta) / 2), "not a sum over the rows"),
        (lambda eta, y: cp.square(y - eta[::-1]), "another row"),
        (lambda eta, y: cp.square(y - eta - cp.Variable()), "variables or constraints"),
    ],
)
def test_other_losses_say_why_they_are_slow(fn, reason):
    loss = ri.CustomLoss(fn, y)
    assert not loss.smooth and reason in loss.route


def test_a_loss_that_is_infinite_at_zero_needs_an_intercept_to_be_smooth():
    loss = ri.CustomLoss(*SMOOTH["divergence"])
    model = ri.lasso(abs(X[:, :3]), loss, intercept=False)
    assert loss.smooth and not model.declaration.problem.loss.smooth


@pytest.mark.parametrize("steepness", [1.0, 0.01, 30.0])
def test_separation_is_found(steepness):
    loss = ri.CustomLoss(lambda eta, s: cp.logistic(-steepness * times(s, eta)), np.sign(X[:, 0]))
    with pytest.raises(ri.UnboundedError):
        ri.lasso(X[:, :3], loss).fit(0.0)


def test_the_square_root_lasso_interpolates_below_some_lam():
    model = ri.lasso(X, ri.CustomLoss(root_mean_square, y))
    assert model.lam_max == pytest.approx(ri.lasso(X, y).lam_max / y.std())
    path = model.path(n_lams=8, solver="fast")
    assert path.kkt.max() <= 1e-6
    np.testing.assert_allclose(model.fit(path.lams[-1]).predict(X), y, atol=1e-8)


def test_a_scalar_loss_sees_folds_and_repeated_rows():
    counts = np.arange(N) % 3
    rows = np.repeat(np.arange(N), counts)
    counted = ri.lasso(X, ri.CustomLoss(root_mean_square, y, frequencies=counts)).fit(0.4)
    repeated = ri.lasso(X[rows], ri.CustomLoss(root_mean_square, y[rows])).fit(0.4)
    np.testing.assert_allclose(counted.coef, repeated.coef, atol=1e-6)

    folds = np.arange(N) % 2
    scores = []
    for test in (folds == 0, folds == 1):
        fit = ri.lasso(X[~test], ri.CustomLoss(root_mean_square, y[~test])).fit(0.4)
        scores.append(2 * np.sqrt(np.mean((y[test] - fit.predict(X[test])) ** 2)))
    cv = ri.lasso(X, ri.CustomLoss(root_mean_square, y)).cv(lams=[0.4], folds=folds)
    assert cv.mean[0] == pytest.approx(np.mean(scores), rel=1e-5)
    with pytest.raises(ValueError, match="scalar, so weights"):
        ri.lasso(X, ri.CustomLoss(root_mean_square, y, weights=positive))


def test_data_is_frozen_and_follows_its_rows():
    margin = positive / 2
    kept = np.arange(N) % 4 > 0
    expected = ri.lasso(X[kept], ri.CustomLoss(insensitive, y[kept], data={"margin": margin[kept]})).fit(0.1)
    loss = ri.CustomLoss(insensitive, y, data={"margin": margin}, weights=kept)
    margin[:] = 0.0
    fit = ri.lasso(X, loss).fit(0.1)
    assert fit.objective == pytest.approx(expected.objective)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(X), fit.predict(X))
    for data, message in (({"margin": [1.0]}, "must have 24 rows"), ({"margin": y * np.nan}, "margin")):
        with pytest.raises(ValueError, match=message):
            ri.CustomLoss(insensitive, y, data=data)


def test_rows_with_two_kinks_in_a_design_too_large_to_copy():
    wide = np.column_stack([X, np.random.default_rng(1).standard_normal((N, 30_000)) / 100])
    loss = ri.CustomLoss(*KINKED["insensitive"])
    fit = ri.lasso(wide, loss).fit(0.2, solver="fast")
    assert fit.objective == pytest.approx(ri.lasso(X, loss).fit(0.2).objective)
