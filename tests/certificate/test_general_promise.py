"""What `ok` promises, for the general and piecewise certificates: feasible, and within 0.1% of the least."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from written import (
    data,
    formulas_stay_unread,  # noqa: F401
    l1,
    soft,
)

import riata as ri

X, Y = data()


class InNumPy(ri.Penalty):
    def value(self, b):
        return abs(b).sum()

    def prox(self, v, step):
        return soft(v, step)


def half_absolute(eta, y):
    return cp.abs(eta - y) / 2


MODELS = {
    "custom": lambda X, y: ri.Model(X, y, ri.CustomPenalty(l1)),
    "prox": lambda X, y: ri.Model(X, y, ri.CustomPenalty(l1, soft)),
    "numpy": lambda X, y: ri.Model(X, y, InNumPy()),
    "constraint": lambda X, y: ri.lasso(X, y, constraints=lambda b: [cp.sum(b) <= 0.3]),
    "norm and bounds": lambda X, y: ri.Model(X, y, ri.CustomPenalty(cp.norm2), bounds=(-2, 2)),
    "custom loss": lambda X, y: ri.lasso(X, ri.CustomLoss(half_absolute, y)),
    "quantile": lambda X, y: ri.lasso(X, ri.Quantile(y, 0.5)),
    "quantile ridge": lambda X, y: ri.ridge(X, ri.Quantile(y, 0.3)),
    "hinge": lambda X, y: ri.lasso(X, ri.Hinge(y > np.median(y))),
    "hinge ridge": lambda X, y: ri.ridge(X, ri.Hinge(y > np.median(y))),
}


def quietly(call, *args, **keywords):
    with warnings.catch_warnings(action="ignore", category=ri.ConvergenceWarning):
        return call(*args, **keywords)


def start_and_end(scale, rng, n=40):
    start, length = scale * rng.standard_normal(n), rng.standard_normal(n)
    return np.c_[start, start + length, rng.standard_normal(n)], length + 0.1 * rng.standard_normal(n)


def objective(certificate):
    return certificate.problem.objective(certificate.point)


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=4)
@given(
    kind=st.sampled_from(["scaled", "dependent", "wide"]),
    digits=st.integers(3, 8),
    lam=st.sampled_from([1e-1, 1e-4, 1e-8]),
    seed=st.integers(0, 999),
)
def test_no_clearly_worse_point_passes(name, kind, digits, lam, seed):
    rng = np.random.default_rng(seed)
    X, y = (
        start_and_end(10.0**digits, rng)
        if kind == "dependent"
        else data(seed, 8 if kind == "wide" else 30, 9)
    )
    if kind == "scaled":
        X = X * 10.0 ** rng.uniform(-digits, digits / 2, 9)
    model = MODELS[name](X, y)
    fit = quietly(model.fit, lam)
    # Rivals that a residual barely tells from the fit: at other lams, and along X's weakest directions
    rivals = [(other.coef, other.intercept) for other in quietly(model.path, [30 * lam, lam / 30])]
    weakest = np.linalg.svd(X - X.mean(axis=0))[2][-1]
    for move in (weakest, -0.3 * (weakest @ fit.coef) * weakest, -fit.coef * (np.arange(len(weakest)) == 0)):
        rivals.append((fit.coef + move, fit.intercept - X.mean(axis=0) @ move))
    certificates = [fit.certificate, *(model.certify(coef, intercept, lam) for coef, intercept in rivals)]
    feasible = [
        (name != "constraint" or each.point.coef.sum() <= 0.3 + 1e-7 * abs(each.point.coef).max())
        and (name != "norm and bounds" or abs(each.point.coef).max() <= 2 + 1e-7)
        for each in certificates
    ]
    least = min(objective(each) for each, allowed in zip(certificates, feasible, strict=True) if allowed)
    for certificate, allowed in zip(certificates, feasible, strict=True):
        assert not certificate.ok or (allowed and objective(certificate) <= 1.001 * least)


@pytest.mark.parametrize("name", [name for name in MODELS if "hinge" not in name and name != "custom loss"])
def test_nearly_dependent_columns_are_parted(name):
    X, y = start_and_end(1e8, np.random.default_rng(0))
    model = MODELS[name](X, y)
    fit = quietly(model.fit, 0.01)
    assert fit.objective <= objective(model.certify([-1, 1, 0], 0, 0.01))
    assert fit.certificate.status in ("optimal", "precision-limited")


@pytest.mark.parametrize("name", ["custom loss", "quantile"])
@pytest.mark.parametrize("lam", [1e-6, 1e-9])
def test_a_tiny_lam_gives_the_interpolant_of_least_l1_norm(name, lam):
    X, y = data(1, 10, 20)
    least = linprog(np.r_[np.ones(40), 0, 0], A_eq=np.c_[X, -X, np.ones(10), -np.ones(10)], b_eq=y).fun
    fit = MODELS[name](X, y).fit(lam)
    assert fit.certificate.ok and fit.objective == pytest.approx(lam * least, rel=1e-3, abs=0)


@pytest.mark.parametrize("name", ["custom", "numpy", "custom loss", "quantile"])
def test_a_tiny_column_hides_no_penalty(name):
    model = MODELS[name](X * [1, 1, 1, 1, 1, 1e-8], Y)
    fit = model.fit(0.1)
    assert not model.certify(fit.coef + 50 * np.eye(6)[5], fit.intercept, 0.1).ok


def by_auxiliary(b):
    copy = cp.Variable(6)
    return [b == copy, cp.abs(copy) <= 1e-8]


@pytest.mark.parametrize(
    "limits",
    [
        {"bounds": (-1e-8, 1e-8)},
        {"constraints": lambda b: [cp.abs(b) <= 1e-8]},
        {"constraints": by_auxiliary},
    ],
)
@pytest.mark.parametrize("loss", [ri.Gaussian(Y), ri.Quantile(Y, 0.5)])
def test_a_point_outside_a_narrow_box_fails(limits, loss):
    model = ri.Model(X, loss, ri.L1() if isinstance(loss, ri.Quantile) else ri.CustomPenalty(l1), **limits)
    fit = model.fit(0.01)
    assert fit.certificate.ok and abs(fit.coef).max() <= 1.0001e-8
    assert not model.certify(np.full(6, 3e-8), fit.intercept, 0.01).ok


def ball_by_auxiliary(b):
    radius = cp.Variable()
    return [cp.norm(b) <= radius, radius <= 0.5]


@pytest.mark.parametrize("ball", [lambda b: [cp.norm(b) <= 0.5], ball_by_auxiliary])
@pytest.mark.parametrize("loss", [ri.Gaussian(Y), ri.Binomial(Y > 0), ri.Quantile(Y, 0.5)])
def test_a_tiny_column_does_not_swamp_a_constraint(ball, loss):
    tiny = X * [1, 1, 1, 1, 1, 1e-9]
    model, without = ri.lasso(tiny, loss, constraints=ball), ri.lasso(X[:, :5], loss, constraints=ball)
    np.testing.assert_allclose(model.fit(0.01).coef[:5], without.fit(0.01).coef, atol=1e-5)
    free = ri.lasso(tiny, loss).fit(0.01)
    assert not model.certify(free.coef, free.intercept, 0.01).ok


@pytest.mark.parametrize("radius, unit", [(1.0, 1.0), (1e-7, 1.0), (1e3, 1e-4), (1.0, 1e6)])
def test_a_loss_with_no_minimum_of_its_own(radius, unit):
    y = unit * np.sign(Y)
    loss = ri.CustomLoss(lambda eta, y: -cp.multiply(y, eta), y)
    model = ri.lasso(X, loss, intercept=False, constraints=lambda b: [cp.norm(b) <= radius])
    lam = 0.1 * unit
    shrunk = soft(X.T @ y / len(y), lam)
    best = radius * shrunk / np.linalg.norm(shrunk)
    np.testing.assert_allclose(model.fit(lam).coef, best, atol=1e-5 * radius)
    assert not any(model.certify(times * best, 0, lam).ok for times in (0, 0.9, 1.1, -1))


def test_a_penalty_with_constraints_of_its_own_is_infinite_outside_them():
    model = ri.Model(X, Y, ri.CustomPenalty(lambda b: (cp.sum(b), [b >= 0])))
    assert objective(model.certify(-np.ones(6), 0, 0.1)) == np.inf


@pytest.mark.parametrize("name", ["custom", "numpy", "quantile"])
def test_the_bound_form_parts_nearly_dependent_columns(name):
    X, y = start_and_end(1e6, np.random.default_rng(0))
    model = MODELS[name](X, y)
    fit = quietly(model.fit, bound=1.0)
    assert abs(fit.coef).sum() <= 1 + 1e-7
    loss = objective(model.certify(fit.coef, fit.intercept, 0))
    assert loss <= 1.001 * objective(model.certify([-0.5, 0.5, 0], 0, 0))


@pytest.mark.parametrize("far", [1e6, 1e9, 1e12])
def test_a_constraint_far_from_the_data_is_not_infeasible(far):
    fit = quietly(ri.lasso(X, Y, constraints=lambda b: [b[0] + b[1] >= far]).fit, 0.1)
    assert fit.coef[:2].sum() == pytest.approx(far)
    with pytest.raises(ri.InfeasibleError):
        ri.lasso(X, Y, constraints=lambda b: [b[0] >= far, b[0] <= 0.99 * far]).fit(0.1)


def test_a_large_model_is_certified_without_a_cone_program():
    X, y = data(0, 3000, 90)  # past the size at which the whole cone program is solved for a gap
    fit = ri.Model(X, y, InNumPy()).fit(0.01)
    assert fit.certificate.ok and fit.objective == pytest.approx(ri.lasso(X, y).fit(0.01).objective)
