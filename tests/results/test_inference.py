"""Intervals and p-values: against R at lam = 0, and by what they must satisfy elsewhere."""

import pickle

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import approx_fprime
from scipy.special import expit

import riata as ri
from riata.results.inference.information import Information
from riata.results.inference.lassos import NodewiseLassos


def table():
    rng = np.random.default_rng(0)
    n = 120
    X = pd.DataFrame({"age": rng.uniform(20, 70, n), "site": rng.choice(["a", "b", "c"], n)})
    eta = 0.02 * (X["age"] - 45) + 0.6 * (X["site"] == "c")
    stop = np.ceil(10 * rng.exponential(np.exp(-eta)))
    return X.assign(
        y=eta + rng.standard_normal(n),
        yes=rng.binomial(1, 1 / (1 + np.exp(-eta))),
        wins=rng.binomial(5, 1 / (1 + np.exp(-eta))),
        count=rng.negative_binomial(2, 2 / (2 + 3 * np.exp(eta))),
        cost=rng.gamma(2, np.exp(eta)),
        grade=np.digitize(eta + rng.logistic(size=n), [-1, 0, 1]),
        stop=stop,
        start=np.floor(0.5 * stop * rng.random(n)),
        died=rng.binomial(1, 0.7, n),
        ward=rng.integers(0, 2, n),
        o=rng.uniform(0, 1, n),
        w=rng.uniform(0.2, 3, n),
        f=rng.integers(1, 4, n),
    )


D = table()
X = D[["age", "site"]]
LOSSES = {
    "gaussian": ri.Gaussian(D.y),
    "frequencies": ri.Gaussian(D.y, frequencies=D.f, weights=np.full(120, 7.0)),
    **{link: ri.Binomial(D.yes, link=link) for link in ("logit", "probit", "cloglog", "cauchit")},
    "trials": ri.Binomial(D.wins, trials=5, frequencies=D.f),
    "poisson": ri.Poisson(D["count"], offset=D.o),
    "gamma": ri.Gamma(D.cost),
    "tweedie": ri.Tweedie(D["count"], power=1.5),
    "negative binomial": ri.NegativeBinomial(D["count"], theta=2),
    "weighted poisson": ri.Poisson(D["count"], weights=D.w),
    "cox": ri.Cox(D.stop, D.died),
    "cox frequencies": ri.Cox(D.stop, D.died, frequencies=D.f),
    "cox in full": ri.Cox(D.stop, D.died, D.start, D.ward, "breslow", offset=D.o),
    "weighted cox": ri.Cox(D.stop, D.died, weights=D.w),
    "weighted cox in full": ri.Cox(D.stop, D.died, D.start, D.ward, weights=D.w),
}
# From R's glm and coxph: three estimates, then their standard errors. Weighted ones are HC3, or robust=TRUE.
FROM_R = {
    "gaussian": [0.01373039, -0.2414051, 0.1694121, 0.005717046, 0.2174431, 0.2119317],
    "frequencies": [0.01685957, -0.4178381, 0.1301964, 0.00391155, 0.1491219, 0.1437745],
    "logit": [0.02646787, -0.3910661, 0.6543841, 0.01262482, 0.4675965, 0.4605414],
    "probit": [0.016376, -0.2363558, 0.4066287, 0.007725444, 0.2893242, 0.2836771],
    "cloglog": [0.01845702, -0.3093217, 0.4160208, 0.008825034, 0.3510199, 0.3119287],
    "cauchit": [0.02264948, -0.3785709, 0.549716, 0.01162851, 0.3999279, 0.4073781],
    "trials": [0.01938592, -0.3189321, 0.6759031, 0.003916138, 0.14435, 0.144007],
    "poisson": [0.02001978, -0.4681946, 0.3245439, 0.003057037, 0.1255591, 0.1043978],
    "gamma": [0.01769069, -0.03012048, 0.6155224, 0.004083621, 0.1553171, 0.1513804],
    "tweedie": [0.02029924, -0.3593926, 0.316111, 0.005532417, 0.2183064, 0.1969333],
    "negative binomial": [0.02059781, -0.3580053, 0.317967, 0.005295295, 0.2055461, 0.1900677],
    "weighted poisson": [0.02195569, -0.3602111, 0.3879563, 0.005728236, 0.2271676, 0.211396],
    "cox": [0.03245934, 0.404255, 1.427348, 0.007348447, 0.2802877, 0.2905789],
    "cox frequencies": [0.03380437, 0.6283893, 1.793752, 0.005230525, 0.2028321, 0.211091],
    "cox in full": [0.02258478, 0.2753195, 1.121937, 0.007646617, 0.298017, 0.3001424],
    "weighted cox": [0.03632416, 0.3208952, 1.336785, 0.007467388, 0.2985633, 0.3185178],
    "weighted cox in full": [0.02675086, 0.2639567, 1.092653, 0.007289829, 0.2852983, 0.3146639],
}


def wide(rng, n=60, p=90):
    Z = rng.standard_normal((n, p))
    Z[:, 1:] += 0.7 * Z[:, :-1]
    return Z, 2 * Z[:, 0] - 2 * Z[:, 5] + rng.standard_normal(n)


def assert_same(one, other, rtol=1e-4):
    np.testing.assert_allclose(one.se, other.se, rtol=rtol)
    np.testing.assert_allclose(one.estimate / one.se, other.estimate / one.se, atol=10 * rtol)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("name", LOSSES)
def test_an_unpenalised_fit_equals_r(name, standardize):
    found = ri.lasso(X, LOSSES[name], standardize=standardize).fit(0, tol=1e-9).inference()
    assert found.names == ["age", "site=b", "site=c"]
    np.testing.assert_allclose([*found.estimate, *found.se], FROM_R[name], rtol=3e-6)


def test_least_squares_uses_students_t_at_any_lam():
    for lam in (0, 0.1, 10):
        found = ri.lasso(X, D.y).fit(lam).inference(level=0.9)
        np.testing.assert_allclose(found.pvalue, [0.017908997, 0.269209333, 0.425709119], rtol=1e-6)
        np.testing.assert_allclose(found.qvalue, [0.053726991, 0.403814, 0.425709119], rtol=1e-6)
        np.testing.assert_allclose(found.upper - found.lower, 2 * 1.658096 * found.se, rtol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_ordinal_errors_allow_for_the_thresholds(weighted):
    weights = D.w.to_numpy() if weighted else np.ones(120)
    Z = np.column_stack([D.age / 10, D.site == "c"])
    fit = ri.lasso(Z, ri.Ordinal(D.grade, weights=weights)).fit(0, tol=1e-9)

    def scores(theta):
        def logs(theta):
            edges = np.array([-np.inf, *theta[2:], np.inf])
            eta = Z @ theta[:2]
            return weights * np.log(expit(edges[D.grade + 1] - eta) - expit(edges[D.grade] - eta))

        return np.array([logs(theta + step) - logs(theta - step) for step in 1e-4 * np.eye(5)]) / 2e-4

    theta = np.append(fit.coef, fit.thresholds)
    covariance = -np.linalg.inv(approx_fprime(theta, lambda theta: scores(theta).sum(axis=1), 1e-5))
    if weighted:
        covariance = covariance @ scores(theta) @ scores(theta).T @ covariance.T
    np.testing.assert_allclose(fit.inference().se, np.sqrt(covariance.diagonal()[:2]), rtol=1e-3)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("penalty", [ri.L1(), ri.Group(), ri.Ridge(), ri.MCP()], ids=repr)
def test_debiasing_a_tall_fit_comes_near_the_unpenalised_one(name, penalty):
    found = ri.Model(X, LOSSES[name], penalty, standardize=True).fit(0.03).inference()
    estimate, se = np.split(np.array(FROM_R[name]), 2)
    assert (abs(found.estimate - estimate) < 0.2 * se).all()
    np.testing.assert_allclose(found.se, se, rtol=0.1)


def test_contrasts_are_with_the_chosen_reference():
    usual = ri.lasso(X, D.y).fit(0.02).inference()
    other = ri.lasso(X, D.y, reference={"site": "c"}, unpenalized="site").fit(0.02).inference()
    assert other.names == ["age", "site=a", "site=b"]
    np.testing.assert_allclose([other.estimate[1], other.se[1]], [-usual.estimate[2], usual.se[2]])
    assert "Reference levels: site=c" in other.summary()
    means = ri.lasso(X[["site"]], D.y, intercept=False).fit(0.02).inference()
    np.testing.assert_allclose(means.estimate, D.y.groupby(D.site).mean())


def test_columns_missing_in_the_same_rows_share_one_indicator():
    gaps = D.ward == 1
    frame = D[["age", "o", "site"]].mask(gaps & (D.f == 1), axis=0)
    model = ri.Model(frame, D.y + frame.age.isna(), ri.Ridge(), missing="impute")
    found = model.fit(0.1).inference()
    assert found.shared_gaps == ["age=(missing)", "o=(missing)"]
    filled = frame.fillna({"age": frame.age.median(), "o": frame.o.median(), "site": "z"})
    by_hand = ri.lasso(filled, D.y + frame.age.isna()).fit(0).inference()
    np.testing.assert_allclose(found.estimate[:-2], by_hand.estimate, rtol=1e-6)


@pytest.mark.parametrize("shape", [(40, 60), (120, 30)])
def test_nodewise_lassos_select_what_cvxpy_does(rng, shape):
    Z, y = wide(rng, *shape)
    fit = ri.lasso(Z, y).fit(0.5)
    lassos = NodewiseLassos(Information(fit.declaration.problem, np.arange(shape[1]), fit.eta), 20)
    unit = (Z - Z.mean(axis=0)) / Z.std(axis=0) / np.sqrt(len(Z))
    for node, support in enumerate(lassos.supports(np.arange(6))):
        c = cp.Variable(shape[1])
        objective = cp.norm(unit[:, node] - unit @ c) + lassos.level * cp.norm1(c)
        cp.Problem(cp.Minimize(objective), [c[node] == 0]).solve(solver="CLARABEL")
        assert set(np.flatnonzero(abs(c.value) > 0.02)) <= set(support)
        assert set(support) <= set(np.flatnonzero(abs(c.value) > 1e-6))


def test_wide_results_do_not_depend_on_how_the_data_are_held(rng):
    Z, y = wide(rng)
    Z[abs(Z) < 0.5] = 0
    usual = ri.lasso(Z, y, standardize=True).fit(0.2).inference()
    assert "nodewise" in usual.method
    assert_same(usual, ri.lasso(sp.csr_array(Z), y, standardize=True).fit(0.2).inference())
    rescaled = ri.lasso(1e4 * Z + 5, 1e4 * y, standardize=True).fit(2e3).inference()
    assert_same(usual, rescaled)
    counts = rng.integers(0, 3, len(y))
    repeated = ri.lasso(Z.repeat(counts, axis=0), y.repeat(counts)).fit(0.3).inference()
    assert_same(repeated, ri.lasso(Z, ri.Gaussian(y, frequencies=counts)).fit(0.3).inference())


@pytest.mark.parametrize("kind", ["gaussian", "weighted", "logistic", "cox"])
def test_wide_intervals_cover(rng, kind):
    truth = np.zeros(120)
    truth[[0, 1, 50]] = 0.8, 0.6, -0.8
    covered = []
    for _ in range(25):
        Z = wide(rng, 120, 120)[0]
        eta = Z @ truth
        loss = {
            "gaussian": ri.Gaussian(eta + rng.standard_normal(120)),
            "weighted": ri.Gaussian(eta + rng.standard_normal(120), weights=rng.exponential(size=120)),
            "logistic": ri.Binomial(eta > rng.logistic(size=120)),
            "cox": ri.Cox(rng.exponential(np.exp(-eta)), np.ones(120)),
        }[kind]
        found = ri.lasso(Z, loss).fit(0.08 if kind == "logistic" else 0.2).inference()
        covered.append((found.lower < truth) & (truth < found.upper))
    assert 0.93 < np.mean(covered) < 0.985
    assert np.array(covered)[:, truth != 0].mean() > 0.85


def test_a_constant_column_has_no_estimate():
    found = ri.lasso(X.assign(one=1.0), D.y).fit(0.1).inference()
    assert np.isnan(found.qvalue).tolist() == [False, False, False, True]
    assert "Constant columns" in found.summary()


REFUSED = {
    "bounds": lambda Z, y: ri.lasso(Z, y, bounds=(0, None)).fit(0.2),
    "constraints": lambda Z, y: ri.lasso(Z[:, :4], y, constraints=lambda b: [cp.sum(b) == 0]).fit(0.2),
    "not smooth": lambda Z, y: ri.lasso(Z[:, :4], ri.Quantile(y)).fit(0.2),
    "must be one of": lambda Z, y: ri.lasso(Z, ri.Huber(y, 1.0)).fit(0.2),
    "single response": lambda Z, y: ri.lasso(Z, np.column_stack([y, -y])).fit(0.2),
    "signal": lambda Z, y: ri.fused_signal(y).fit(0.2),
    "too dense": lambda Z, y: ri.lasso(Z, y).fit(0.001),
    "second stage": lambda Z, y: ri.best_subset(Z, y, 2),
    "aliased.*x[04]": lambda Z, y: ri.lasso(Z[:, [0, 1, 2, 3, 0]], y).fit(0.2),
    "aliased.*x(7|90)": lambda Z, y: ri.lasso(np.column_stack([Z, Z[:, 7]]), y).fit(0.2),
    "no more rows": lambda Z, y: ri.lasso(Z[:5, :4], y[:5]).fit(0),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_refusals_say_why(rng, reason):
    fit = REFUSED[reason](*wide(rng))
    with pytest.raises(ValueError, match=reason):
        fit.inference()


def test_an_uncertified_fit_is_refused(rng):
    with pytest.warns(ri.ConvergenceWarning):
        fit = ri.lasso(*wide(rng)).fit(0.2, tol=1e-30, solver="fast")
    with pytest.raises(ValueError, match="not certified"):
        fit.inference()


def test_a_pickled_table_works_but_a_pickled_fit_has_no_rows():
    fit = ri.lasso(X, LOSSES["cox"]).fit(0.02)
    text = fit.inference().summary(exp=True)
    assert "hazard ratio" in text
    assert pickle.loads(pickle.dumps(fit.inference())).summary(exp=True) == text
    with pytest.raises(RuntimeError, match="training data"):
        pickle.loads(pickle.dumps(fit)).inference()


def test_ratios_and_names_are_shown_as_they_are():
    found = ri.lasso(X.rename(columns={"age": "<b>$\\x$"}), LOSSES["logit"]).fit(0.02).inference()
    frame = found.to_frame(exp=True)
    assert list(frame) == ["name", "estimate", "se", "lower", "upper", "pvalue", "qvalue"]
    np.testing.assert_allclose(frame["lower"], np.exp(found.lower))
    assert "<b>" not in found._repr_html_()
    ax = found.plot()
    ax.figure.canvas.draw()
    assert ax.get_xscale() == "log"
    assert ax.get_xlabel().startswith("odds ratio")
    np.testing.assert_allclose([ends[0, 0] for ends in ax.collections[0].get_segments()], frame["lower"])
    plt.close(ax.figure)
