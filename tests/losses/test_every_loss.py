"""What holds for every smooth loss."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser
from numpy.testing import assert_allclose
from scipy import stats

import riata as ri

# Each loss, from over-dispersed counts with extra zeros.
LOSSES = {
    "logit": lambda y, **more: ri.Binomial(np.where(y > 1, "yes", "no"), **more),
    "probit": lambda y, **more: ri.Binomial(y > 1, link="probit", **more),
    "cloglog": lambda y, **more: ri.Binomial(y > 1, link="cloglog", **more),
    "cauchit": lambda y, **more: ri.Binomial(y > 1, link="cauchit", **more),
    "trials": lambda y, **more: ri.Binomial(np.minimum(y, 4), 4 + y % 2, **more),
    "multinomial": lambda y, **more: ri.Multinomial(np.digitize(y, [1, 3]), **more),
    "poisson": ri.Poisson,
    "theta given": lambda y, **more: ri.NegativeBinomial(y, 1.5, **more),
    "theta estimated": ri.NegativeBinomial,
    "zero-inflated": ri.ZeroInflatedPoisson,
    "gamma": lambda y, **more: ri.Gamma(y + 0.5, **more),
    "huber": lambda y, **more: ri.Huber(np.sqrt(y + 0.1), 0.7, **more),
    "efron": lambda y, **more: ri.Cox(y, y % 4 != 1, **more),
    "breslow": lambda y, **more: ri.Cox(y, y % 4 != 1, y // 2 - 1, ties="breslow", **more),
}
every_loss = pytest.mark.parametrize("kind", LOSSES)


def counts(rng, n=60):
    X = rng.standard_normal((n, 3))
    return X, rng.poisson(np.exp(1 + X[:, 0] / 2) * rng.gamma(3, 1 / 3, n)) * (rng.random(n) < 0.8)


@every_loss
def test_derivatives_conjugate_and_batches(rng, kind):
    loss = LOSSES[kind](counts(rng)[1], weights=rng.uniform(0.5, 2, 60))
    eta, direction = rng.standard_normal((2, 60, *loss.outputs))
    pair = np.array([eta + 1e-5 * direction, eta - 1e-5 * direction])
    gradient = loss.gradient(eta)
    assert_allclose(loss.value(pair), [loss.value(each) for each in pair], rtol=1e-13)
    assert -np.diff(loss.value(pair))[0] / 2e-5 == pytest.approx(np.sum(gradient * direction), abs=1e-8)
    curved = loss.curvature(eta).apply(direction)
    assert np.sum(curved * direction) > 0
    if loss.convex:
        assert_allclose(-np.diff(loss.gradient(pair), axis=0)[0] / 2e-5, curved, atol=1e-8)
    if (conjugate := loss.conjugate(gradient)) is not None:
        assert conjugate == pytest.approx(np.sum(gradient * eta) - loss.value(eta))
        assert loss.conjugate(0 * eta) == pytest.approx(-loss.saturated())
        assert loss.conjugate(direction) == np.inf
    assert loss.deviance(eta) > 0
    MathTextParser("path").parse(
        f"${loss.latex}$".replace("tfrac12", "frac{1}{2}").replace("tfrac1N", "frac{1}{N}")
    )


@every_loss
@settings(max_examples=2)
@given(seed=st.integers(0, 10_000))
def test_frequencies_are_repeated_rows(kind, seed):
    rng = np.random.default_rng(seed)
    (X, y) = counts(rng)
    weights = rng.integers(0, 4, 60)
    folds = np.arange(60) % 3
    rows = np.repeat(np.arange(60), weights)
    weighted = ri.lasso(X, LOSSES[kind](y, frequencies=weights))
    repeated = ri.lasso(X[rows], LOSSES[kind](y[rows]))
    assert weighted.lam_max == pytest.approx(repeated.lam_max)
    lams = weighted.lam_max * np.array([0.7, 0.3])
    options = {"lams": lams[:1], "tol": 1e-9, "n_jobs": 1}
    one = weighted.cv(folds, **options)
    other = repeated.cv(folds[rows], **options)
    assert_allclose([one.mean, one.se], [other.mean, other.se], atol=1e-6)
    one = weighted.fit(lams[1])
    other = repeated.fit(lams[1])
    assert one.objective == pytest.approx(other.objective, abs=1e-10)
    for measure in one.loss.measures:
        assert one.loss.score(measure, one.eta) == pytest.approx(other.loss.score(measure, other.eta))


@every_loss
def test_the_fast_path_agrees_with_cvxpy(rng, kind):
    X, y = counts(rng)
    offset = rng.standard_normal((60, *LOSSES[kind](y).outputs)) / 4
    model = ri.lasso(X, LOSSES[kind](y, weights=rng.uniform(0.5, 2, 60), offset=offset))
    assert pickle.loads(pickle.dumps(model)).cross_check(model.lam_max / 5).ok


@every_loss
def test_unscaled_columns_converge(rng, kind):
    X, y = counts(rng)
    X[:, 0] = 5000 * stats.rankdata(X[:, 0]) / 60
    path = ri.lasso(X, LOSSES[kind](y)).path(n_lams=10, min_ratio=1e-6)
    assert path.ok and abs(path.deviance_explained[0]) < 1e-9 < path.deviance_explained[-1] < 1


@pytest.mark.parametrize("kind", ["poisson", "theta given", "theta estimated", "zero-inflated", "gamma"])
def test_large_counts_converge(rng, kind):
    X = rng.uniform(0, 5000, (50, 2))
    model = ri.lasso(X, LOSSES[kind](rng.poisson(np.exp(X[:, 0] * 19 / 5000 - 3))))
    assert model.path(n_lams=10).ok
    assert model.fit(0).coef[0] == pytest.approx(19 / 5000, rel=0.2)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("y", [0, 1])
def test_links_keep_relative_accuracy_in_the_tails(link, y):
    far = np.array([0.1, 3, 6.9, 7, 20, 200, 301, 600])
    eta = np.concatenate([-far, far])
    loss = ri.Binomial([0, 1], link=link).take(np.full(16, y))
    step = 1e-8 * abs(eta)
    slope = (loss.row_loss(eta + step) - loss.row_loss(eta - step)) / (2 * step)
    assert_allclose(loss.row_gradient(eta), slope, rtol=1e-5, atol=1e-300)
    if loss.convex:
        second = (loss.row_gradient(eta + step) - loss.row_gradient(eta - step)) / (2 * step)
        assert (abs(loss.row_curvature(eta) - second) <= 1e-5 * second + 1e-6 * abs(slope) + 1e-300).all()
    for extreme in (np.full(16, -1e9), np.full(16, 1e9)):
        assert np.isfinite(
            [loss.value(extreme), *loss.gradient(extreme), *loss.curvature(extreme).diagonal]
        ).all()


@pytest.mark.parametrize(
    "kind", ["logit", "multinomial", "poisson", "probit", "cloglog", "cauchit", "theta given"]
)
def test_only_canonical_links_reproduce_the_total(rng, kind):
    X, y = counts(rng)
    loss = LOSSES[kind](y)
    fit = ri.lasso(X, loss).fit(0.01)
    error = abs(fit.predict(X).sum(axis=0) - loss.y.sum(axis=0)).max()
    assert (error < 1e-6) == (kind in ("logit", "multinomial", "poisson"))


@pytest.mark.parametrize("kind", ["logit", "poisson"])
def test_a_canonical_curvature_is_the_variance(rng, kind):
    loss = LOSSES[kind](counts(rng)[1])
    eta = rng.standard_normal(60)
    mean = loss.mean(eta)
    assert_allclose(60 * loss.gradient(eta), mean - loss.y, atol=1e-14)
    assert_allclose(60 * loss.curvature(eta).diagonal, mean * (1 - mean) if kind == "logit" else mean)


@pytest.mark.parametrize("theta", [0.01, 3, 99, 101, 1e5])
def test_the_estimated_negative_binomial_is_the_likelihood(rng, theta):
    y = counts(rng)[1]
    eta = rng.standard_normal(60)
    exact = -stats.nbinom.logpmf(y, theta, theta / (theta + np.exp(eta))) + stats.poisson.logpmf(y, y)
    assert ri.NegativeBinomial(y).replaced(parameter=theta).deviance(eta) == pytest.approx(
        2 * exact.mean(), rel=1e-9
    )


def test_counts_that_need_no_extra_parameter_get_the_poisson_fit(rng):
    X = rng.standard_normal((80, 2))
    y = rng.integers(2, 5, 80)
    poisson, wide, inflated = (
        ri.lasso(X, loss(y)).fit(0.01) for loss in (ri.Poisson, ri.NegativeBinomial, ri.ZeroInflatedPoisson)
    )
    assert (wide.theta, inflated.zero_probability) == (1e10, 0)
    assert_allclose([wide.coef, inflated.coef], [poisson.coef] * 2, atol=1e-8)


@pytest.mark.parametrize("kind", ["theta estimated", "zero-inflated"])
def test_a_fold_is_scored_with_the_parameter_of_its_training_rows(rng, kind):
    X, y = counts(rng)
    folds = np.arange(60) % 2
    scores = []
    for test in (folds == 0, folds == 1):
        fit = ri.lasso(X[~test], LOSSES[kind](y[~test])).fit(0.05)
        held = y[test]
        mean = np.exp(fit.predict(X[test], kind="link"))
        if kind == "zero-inflated":
            pi = fit.zero_probability
            chance = pi * (held == 0) + (1 - pi) * stats.poisson.pmf(held, mean)
            assert_allclose(fit.predict(X[test]), (1 - pi) * mean)
        else:
            chance = stats.nbinom.pmf(held, fit.theta, fit.theta / (fit.theta + mean))
        scores.append(2 * np.mean(stats.poisson.logpmf(held, held) - np.log(chance)))
    assert ri.lasso(X, LOSSES[kind](y)).cv(folds, lams=[0.05]).mean[0] == pytest.approx(
        np.mean(scores), rel=1e-5
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ri.Binomial([1, 1, 1]), r"only one class, 1 \(3 rows\)"),
        (lambda: ri.Binomial(list("aab"), weights=[1, 1, 0]), "only one class, 'a'"),
        (lambda: ri.Binomial([0, 0, 0], trials=2), "only one class"),
        (lambda: ri.Binomial([0, 1, 2]), "3 distinct labels"),
        (lambda: ri.Binomial(["a", "b", np.nan]), "y has a missing value .* row 2"),
        (lambda: ri.Binomial([0, None, 1]), "y has a missing value .* row 1"),
        (lambda: ri.Binomial([]), "y has no rows"),
        (lambda: ri.Binomial([0, 1, 3], trials=2), "y exceeds trials at row 2"),
        (lambda: ri.Binomial([0, 0.5, 1], trials=2), "whole numbers"),
        (lambda: ri.Binomial([0, 1, 1], trials=[2, 2]), "trials has length 2"),
        (lambda: ri.Binomial([0, 1, 1], link="log"), "link must be one of"),
        (lambda: ri.Multinomial(list("abc"), weights=[1, 0, 1]), "class 'b'"),
        (lambda: ri.Multinomial([0.1, 0.25, 0.7]), "continuous"),
        (lambda: ri.Multinomial([0, 1, 2], offset=[0, 0, 0]), "offset must have shape"),
        (lambda: ri.Poisson([1, -1, 2]), "counts y must not be negative"),
        (lambda: ri.ZeroInflatedPoisson([0, 0, 0]), "all zero"),
        (lambda: ri.NegativeBinomial([0, 1, 2], theta=0), "theta must be"),
        (lambda: ri.Gamma([1, 0, 2]), "y must be positive"),
        (lambda: ri.Huber([1, 0, 2], 0), "delta must be"),
        (lambda: ri.Cox([1, 2, 3], [0, 0, 0]), "no events"),
        (lambda: ri.Cox([1, 2, 3], [1, 2, 2]), "event must be 1"),
        (lambda: ri.Cox([1, np.nan, 3], [1, 1, 1]), "time has a missing value"),
        (lambda: ri.Cox([1, 2, 3], [1, 1, 1], start=[0, 2, 0]), "start must precede time"),
        (lambda: ri.Cox([1, 2, 3], [1, 1, 1], ties="exact"), "ties must be one of"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(ValueError, match=message):
        ri.lasso(np.eye(3), build())


def test_a_loss_needs_no_curvature_of_its_own(rng):
    class Plain(ri.Loss):
        def row_loss(self, eta):
            return np.exp(eta) - self.y * eta

        def row_gradient(self, eta):
            return np.exp(eta) - self.y

    X, y = counts(rng)
    plain, poisson = (ri.lasso(X, kind(y)).fit(0.05, "fast") for kind in (Plain, ri.Poisson))
    assert_allclose(plain.coef, poisson.coef, atol=1e-7)
