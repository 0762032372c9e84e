import numpy as np
import pytest

import riata as ri
from riata.results import degrees

GROUPS = [0, 0, 1, 1, 1, 2]
LOSSES = {
    "gaussian": lambda y: ri.Gaussian(y, weights=1 + np.arange(len(y)) % 3),
    "binomial": lambda y: ri.Binomial(y > 0),
    "multitask": lambda y: ri.Gaussian(np.column_stack([y, y**2])),
    "multinomial": lambda y: ri.Multinomial(np.argsort(np.argsort(y)) % 3),
    "quantile": lambda y: ri.Quantile(y, 0.37),
    "cox": lambda y: ri.Cox(np.argsort(np.argsort(-y)) // 2, np.arange(len(y)) % 4 > 0),
}
CASES = [
    ("gaussian", ri.L1(), 30, {}),
    ("gaussian", ri.L1(), 30, {"bounds": (-0.2, 0.3), "intercept": False}),
    ("gaussian", ri.Ridge(), 30, {}),
    ("gaussian", ri.Ridge(), 5, {}),
    ("gaussian", ri.Ridge(), 5, {"unpenalized": 0}),
    ("gaussian", ri.ElasticNet(0.3), 30, {"standardize": True}),
    ("gaussian", ri.SparseGroup(GROUPS, 0.3), 30, {}),
    ("gaussian", ri.Group(GROUPS), 5, {}),
    ("gaussian", ri.LatentOverlap([[0, 1, 2], [2, 3], [3, 4, 5]]), 30, {}),
    ("gaussian", ri.Fused() + ri.L1(), 30, {}),
    ("gaussian", ri.Generalized(np.diff(np.eye(6), 2, axis=0)), 30, {}),
    ("binomial", ri.ElasticNet(0.3), 30, {}),
    ("multitask", ri.Group(), 30, {}),
    ("multinomial", ri.L1(), 30, {}),
    ("multinomial", ri.Ridge(), 5, {}),
    ("quantile", ri.L1(), 30, {}),
    ("quantile", ri.Ridge(), 30, {}),
    ("cox", ri.ElasticNet(0.3), 30, {}),
]


@pytest.mark.parametrize(("loss", "penalty", "n", "options"), CASES)
def test_degrees_of_freedom_are_the_divergence_of_the_fit(loss, penalty, n, options, rng):
    X = rng.standard_normal((n, 6)) * [1, 2, 1, 0.5, 1, 1]
    model = ri.Model(X, LOSSES[loss](X[:, 0] + X[:, 3] + rng.standard_normal(n)), penalty, **options)
    path = model.path([0.15, 0.04], tol=1e-9)
    np.testing.assert_allclose(path.df, degrees.by_refitting(model.declaration.problem, path.lams), atol=5e-3)


def test_tied_rows_on_their_kinks_are_not_each_a_degree_of_freedom(small):
    X, y = small
    path = ri.group_lasso(X, ri.Hinge(y > np.quantile(y, 0.8)), np.arange(X.shape[1]) // 2).path(n_lams=3)
    assert path.df[0] == 1 and path.df.max() <= X.shape[1] + 1


def test_no_fit_is_selected_from_an_uncertified_path(small):
    with pytest.warns(ri.ConvergenceWarning):
        path = ri.lasso(small[0], ri.Binomial(small[1] > 0)).path([1e-3], max_iter=1)
    with pytest.raises(RuntimeError, match="no fit of the path is certified"):
        path.select()


def test_dependent_columns_count_once(small):
    X, y = small
    assert ri.lasso(np.column_stack([X, X[:, 0], X[:, 1] - X[:, 2]]), y).path([100, 0]).df.tolist() == [1, 5]


def test_ridge_has_the_sum_of_its_shrinkage_factors(small):
    X, y = small
    squares = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    assert ri.ridge(X, y).path([0.7]).df[0] == pytest.approx(1 + np.sum(squares / (squares + 20 * 0.7)))


def test_criteria_follow_their_formulas(small):
    X, y = small
    path = ri.lasso(X, y).path(n_lams=8)
    rss, size = ((y - path.predict(X)) ** 2).sum(axis=1), 1 + np.count_nonzero(path.coefs, axis=1)
    variance = np.linalg.lstsq(np.column_stack([X, np.ones(20)]), y)[1][0] / 15
    np.testing.assert_allclose(path.criterion("aic"), rss / variance + 2 * size)
    np.testing.assert_allclose(path.criterion("bic", sigma=2), rss / 4 + np.log(20) * size)
    np.testing.assert_allclose(path.criterion("ebic", gamma=1), rss / variance + np.log(20 * 16) * size)
    with pytest.raises(ValueError, match="criterion"):
        path.criterion("dic")


@pytest.mark.parametrize("factory", [ri.lasso, ri.mcp])
@pytest.mark.parametrize("scale", [1.0, 1e-4])
def test_bic_does_not_interpolate_when_columns_outnumber_rows(factory, scale, rng):
    X = rng.standard_normal((80, 400))
    y = scale * (X[:, :4] @ [3, -2, 2, 2] + rng.standard_normal(80))
    path = factory(X, y).path()
    size, rss = path.df, 80 * path.deviance
    variance = rss[0] / (path.criterion("aic")[0] - 2 * size[0])
    assert 0.5 < variance / scale**2 < 2
    for name in ("bic", "ebic"):
        support = set(path.select(name).support)
        assert set(range(4)) <= support
        assert len(support) <= 80 / 4


@pytest.mark.parametrize("loss", [ri.Gaussian, ri.Poisson])
def test_frequencies_are_repeated_rows(loss, small, rng):
    X, y, weights = small[0], np.abs(small[1]).round(), rng.integers(4, size=20)
    rows, lams = np.repeat(np.arange(20), weights), [0.3, 0.1, 0.01]
    weighted, repeated = ri.lasso(X, loss(y, frequencies=weights)), ri.lasso(X[rows], loss(y[rows]))
    np.testing.assert_allclose(weighted.path(lams).criterion("bic"), repeated.path(lams).criterion("bic"))


def test_a_signal_finds_its_steps(rng):
    path = ri.fused_signal(np.repeat([0.0, 4.0, 1.0], 60) + 0.3 * rng.standard_normal(180)).path(n_lams=30)
    assert 3 <= path.df[np.argmin(path.criterion("bic"))] <= 8


def test_a_constraint_costs_a_degree_of_freedom(small):
    model = ri.lasso(*small, constraints=lambda b: [b[0] + b[1] == 0])
    np.testing.assert_allclose(model.path([model.lam_max, 1e-4]).df, [1, 4], atol=1e-3)
