"""A default grid reaches the best fit, whatever the units."""

import numpy as np
import pytest

import riata as ri

PAIRS = np.arange(8) // 2
FACTORIES = {
    "lasso": ri.lasso,
    "ridge": ri.ridge,
    "elastic net": ri.elastic_net,
    "mcp": ri.mcp,
    "groups": lambda X, y: ri.group_lasso(X, y, PAIRS),
    "adaptive": ri.adaptive_lasso,
}
# The scale of each column, the true coefficients of the unscaled ones, and the unit of y.
CASES = {
    "large y": (1, [1, 1, 1], 1e6),
    "small y": (1, [1, 1, 1], 1e-6),
    "mixed columns": ([1e3, 1, 1e-3, 1, 1, 1, 1, 1], [1, 1, 1], 1),
    "dominant column": (1, [1e5, 1, 1], 1),
}


def drawn(rng, case, n=120):
    scales, coef, unit = CASES[case]
    X = rng.standard_normal((n, 8))
    return X * scales, unit * (X[:, :3] @ coef + 0.3 * rng.standard_normal(n)), (0.3 * unit) ** 2


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("penalty", FACTORIES)
def test_criteria_and_folds_reach_the_noise(rng, penalty, case):
    X, y, noise = drawn(rng, case)
    model = FACTORIES[penalty](X, y)
    path = model.path()
    assert path.ok and (np.diff(path.lams) < 0).all()
    assert np.mean((path.select("bic").predict(X) - y) ** 2) < 1.4 * noise
    assert model.cv(4).mean.min() < 1.5 * noise


@pytest.mark.parametrize("loss", [ri.Quantile, lambda y: ri.Huber(y, 0.5)])
def test_robust_losses_reach_a_small_column(rng, loss):
    X, y, _ = drawn(rng, "mixed columns")
    assert ri.lasso(X, loss(y)).path(n_lams=20)[-1].coef[2] == pytest.approx(1e3, rel=0.15)


def test_tall_and_wide_data_reach_past_a_dominant_column(rng):
    for shape in [(6000, 5), (60, 200)]:
        X = rng.standard_normal(shape)
        y = X[:, :2] @ [1e4, 1] + 0.1 * rng.standard_normal(len(X))
        assert ri.lasso(X, y).path().select("ebic").coef[1] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("factory", [ri.spam, ri.cosso])
def test_additive_models_reach_past_a_dominant_column(rng, factory):
    X = rng.standard_normal((100, 3))
    y = X[:, :2] @ [1e3, 1] + 0.3 * rng.standard_normal(100)
    model = factory(X, y)
    assert np.mean((model.path(n_lams=20).select("bic", sigma=0.3).predict(X) - y) ** 2) < 0.2
    assert model.cv(3, n_lams=20).mean.min() < 0.3


def test_a_wide_ridge_path_is_not_carried_on_to_interpolate(rng):
    X = rng.standard_normal((20, 300))
    assert len(ri.ridge(X, X[:, 0]).path()) == 100


def test_a_signal_reaches_past_a_dominant_jump(rng):
    truth = np.repeat([0, 1, 1e5, 1e5 + 1], 50)
    fit = ri.fused_signal(truth + 0.1 * rng.standard_normal(200)).path().select("bic")
    assert np.mean((fit.coef - truth) ** 2) < 0.01


def test_every_procedure_reaches_past_a_dominant_column(rng):
    X, y, noise = drawn(rng, "dominant column")
    model = ri.lasso(X, y)
    assert np.mean((model.prevalidate(3) - y) ** 2) < 2 * noise
    assert model.bootstrap(n=4).frequency[:3].min() == 1
    assert model.stability_selection(q=3, n=6).support.tolist() == [0, 1, 2]
    tuned = ri.cv_over(lambda ratio: ri.elastic_net(X, y, ratio), [0.5, 1], 3)
    for fit in (tuned.fit_min, ri.relaxed_lasso(X, y, folds=3).fit_min):
        assert fit.coef[1:3] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("shape", "ratio"), [((200, 10), 1e-3), ((40, 100), 1e-2), ((5000, 10), 1e-3)])
def test_ordinary_data_keep_the_usual_grid(rng, shape, ratio):
    X = rng.standard_normal(shape)
    y = X[:, :3] @ [3, -2, 1] + rng.standard_normal(len(X))
    for loss in (y, ri.Binomial(y > 0)):
        model = ri.lasso(X, loss, standardize=True)
        assert model.path().lams == pytest.approx(model.lam_max * np.geomspace(1, ratio, 100))


def test_a_constraint_that_holds_a_column_back_does_not_lengthen_the_path(rng):
    X, y, _ = drawn(rng, "large y")
    assert len(ri.lasso(X, y, bounds=(None, [0, *[np.inf] * 7])).path()) == 100


def test_given_lams_and_min_ratio_are_obeyed(rng):
    model = ri.lasso(*drawn(rng, "dominant column")[:2])
    grid = model.grid(min_ratio=1e-3)
    for result in (model.path(min_ratio=1e-3), model.cv(3, min_ratio=1e-3), model.cv(3, grid)):
        np.testing.assert_array_equal(result.lams, grid)


def test_cross_validation_goes_on_while_its_best_score_is_last(rng):
    """Nearly equal columns leave little correlation with the residual, so only the scores show the need."""
    X = rng.standard_normal((200, 1)) + 0.02 * rng.standard_normal((200, 2))
    model = ri.lasso(X, X @ [21, -20] + 0.5 * rng.standard_normal(200))
    cv = model.cv(4)
    assert cv.lams[-1] < model.path().lams[-1]
    assert cv.mean.min() < 1.001 * model.cv(4, [0.0]).mean[0]
    np.testing.assert_allclose(cv.scores, model.cv(4, cv.lams).scores, rtol=1e-4)


def test_exact_and_separable_data_end_the_search(rng):
    X = rng.standard_normal((60, 3))
    for loss in (X @ [1, 2, 0], ri.Binomial(X[:, 0] > 0)):
        cv = ri.lasso(X, loss).cv(3, n_lams=20)
        assert cv.path.ok and cv.lams[-1] > 1e-11 * cv.lams[0]
