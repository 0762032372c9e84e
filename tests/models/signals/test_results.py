"""What a fitted signal shows, how its lam is chosen, and signals that are long or real."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import riata as ri
from riata._numerics.differences.chain_check import chain_residual
from riata.certificate import residual
from riata.solvers.smooth.fused import hessian as fused

TRUTH = np.repeat([0.0, 3, 1, -2], 50)


def test_segments_and_knots():
    fit = ri.fused_signal([0, 0, np.nan, 0, 4, 4, np.nan, 1]).fit(0.3)
    assert_allclose(fit.segments, [(0, 4, 0.1), (4, 6, 3.7), (7, 8, 1.3)])
    assert_array_equal(fit.segment_labels, [0, 0, -1, 0, 1, 1, -1, 2])
    assert (fit.knots.tolist(), fit.df) == ([4, 7], 3)
    assert fit.coef[2] == fit.coef[0]
    assert_allclose(fit.predict([-5, 3.5, 99]), [0.1, 1.9, 1.3])
    assert fit.to_frame()["segment"].tolist() == fit.segment_labels.tolist()
    assert "3.7" in fit.summary()


def test_a_trend_predicts_along_its_pieces():
    x = np.arange(41.0)
    fit = ri.trend_filter(abs(x - 12), x).fit(1e-9)
    assert 12 in fit.knots
    assert_allclose(fit.predict([-10, 11.5, 12.25, 100]), [22, 0.5, 0.25, 88], atol=1e-6)
    assert_allclose(ri.trend_filter(x**3, x, 3).fit(1).predict([-3, 7.5]), [-27, 7.5**3], atol=1e-8)


@pytest.mark.parametrize(
    ("factory", "truth"),
    [
        (ri.fused_signal, TRUTH),
        (ri.trend_filter, np.cumsum(TRUTH) / 20),
        (ri.nearly_isotonic, np.sort(TRUTH)),
        (ri.total_variation, np.add.outer(TRUTH[::10], TRUTH[::10])),
    ],
)
def test_cross_validation_denoises_and_bic_counts_df(factory, truth, rng):
    model = factory(truth + rng.standard_normal(truth.shape))
    cv = model.cv(5, n_lams=15)
    assert 0.8 < cv.mean.min() < 2.2
    assert np.mean((cv.fit_min.coef - truth) ** 2) < 0.35
    variance, n = model.declaration.noise_variance(), truth.size
    assert 0.5 < variance < 2
    y = model.loss.y.reshape(truth.shape)
    bic = [np.sum((y - fit.coef) ** 2) / variance + np.log(n) * fit.df for fit in cv.path]
    assert cv.path.select("bic").lam == cv.lams[np.argmin(bic)]
    assert cv.fit_min.plot().get_xlabel()
    assert cv.path.plot().get_ylabel() == ("y" if truth.ndim == 1 else "fitted value")


def test_folds_interleave_in_the_order_of_x(rng):
    x, y = rng.permutation(30), rng.standard_normal(30)
    scores = [ri.trend_filter(y, x).cv(folds, [1.0, 5.0]).mean for folds in (3, x % 3)]
    assert_allclose(*scores)
    held = x % 3 == 0
    fit = ri.trend_filter(y[~held], x[~held]).fit(1.0)
    fold = ri.trend_filter(y, x).cv([(np.flatnonzero(~held), np.flatnonzero(held))] * 2, [1.0])
    assert fold.mean[0] == pytest.approx(np.mean((fit.predict(x[held]) - y[held]) ** 2))


def test_explain_shows_partial_sums_and_fails_a_wrong_answer(rng):
    y = TRUTH[::10] + rng.standard_normal(20)
    model = ri.fused_signal(y)
    fit = model.fit(1.0)
    table = fit.explain()
    assert_allclose(table["gradient"], np.cumsum(y - fit.coef)[:-1], atol=1e-12)
    assert_allclose(table["gradient"] + table["threshold"] * table["subgradient"], 0, atol=1e-12)
    assert not model.explain(model.fit(2.0).coef, 0, 1.0).conditions[2].holds


@pytest.mark.parametrize(
    "factory",
    [
        ri.fused_signal,
        ri.nearly_isotonic,
        lambda y: ri.fused_signal(y, sparsity=0.1, intercept=True),
        lambda y: ri.total_variation(y.reshape(10, 20)),
        lambda y: ri.trend_filter(y, degree=2),
        lambda y: ri.smooth_distribution(abs(y)),
    ],
)
def test_a_solvers_own_witness_cannot_vouch_for_a_wrong_answer(factory, rng):
    model = factory(TRUTH + rng.standard_normal(200))
    problem, point = model.declaration.problem, model.fit(0.1 * model.lam_max).point
    assert residual(problem, point) < 1e-10
    for wrong in (
        replace(point, lam=1.01 * point.lam),
        replace(point, lam=0.99 * point.lam),
        replace(point, coef=point.coef + 1e-4),
        replace(point, coef=np.append(np.nan, point.coef[1:])),
    ):
        assert not residual(problem, wrong) <= 1e-6


def test_an_iteration_limit_warns(rng):
    with pytest.warns(ri.ConvergenceWarning):
        fit = ri.trend_filter(TRUTH + rng.standard_normal(200)).fit(1.0, max_iter=2)
    assert fit.certificate.status == "not converged"
    assert fit.certificate.gap >= fit.objective - ri.Model.of(fit.declaration).fit(1.0).objective > 0


@pytest.mark.parametrize("n", [1024, 1025, 1026, 20_000])
def test_long_smooth_and_noisy_chains(n, rng):
    """A smooth signal is finished by the hulls; 1,024 points are a batch of the check and of the pooling."""
    wave, w, c = np.sin(np.linspace(0, 9, n)), 0.1 + rng.random(n), 0.5 + rng.random(n - 1)
    for y in (wave, 1e6 + wave + rng.standard_normal(n)):
        fit = ri.fused_signal(y, weights=w, edge_weights=c).fit(20)
        duals, moved = np.cumsum(w * (fit.coef - y))[:-1], np.diff(fit.coef) != 0
        assert (abs(duals) <= 20 * c + 1e-5).all()
        assert_allclose(duals[moved], (20 * c * np.sign(np.diff(fit.coef)))[moved], atol=1e-5)
        assert chain_residual(y, w, c, 20, 20, 0, fit.coef + 1e-3 * (np.arange(n) == n - 2)) > 1
        assert ri.nearly_isotonic(y).fit(20).certificate.ok
        assert ri.isotonic(y, increasing=False, weights=w).fit().certificate.ok


def test_a_long_cubic_trend_is_certified_on_its_knots(rng):
    x = np.sort(rng.random(50_000))
    model = ri.trend_filter(np.sin(9 * x) + rng.standard_normal(len(x)), x, 3)
    fit = model.fit(1e-4 * model.lam_max)
    assert 0 < len(fit.knots) < 30
    assert fit.certificate.gap < 1e-9 * fit.objective
    assert model.certify(fit.coef, 0, fit.lam).ok
    assert_allclose(fit.predict(x), fit.coef, atol=1e-9)


@pytest.mark.parametrize("limit", ["MAX_PIECES", "MAX_ENTRIES"])
def test_large_fused_regressions_take_another_route_to_the_same_fit(limit, rng, monkeypatch):
    X = sp.random_array((60, 40), density=0.3, random_state=rng, format="csc")
    loss = ri.Binomial(X @ TRUTH[::5] + rng.standard_normal(60) > 1)
    expected = ri.fused_lasso(X.toarray(), loss, sparsity=0.3).fit(0.01)
    monkeypatch.setattr(fused, limit, 0)
    fit = ri.fused_lasso(X, loss, sparsity=0.3).fit(0.01)
    assert_allclose(fit.coef, expected.coef, atol=1e-6)
    assert len(fit.segments) == len(expected.segments) < 20


def test_a_photograph():
    from sklearn.datasets import load_sample_image

    assert ri.total_variation(load_sample_image("china.jpg")[200:240, 300:340, 0]).cross_check(8.0).ok


REAL = [
    ("cgh_gbm", lambda t: (ri.fused_signal(t["log_ratio"], sparsity=0.1), 2.0)),
    (
        "cgh_arrays",
        lambda t: (ri.fused_signal(t["disease1"], by=t["chromosome"], intercept=True, sparsity=0.1), 0.5),
    ),
    ("cgh_arrays", lambda t: (ri.trend_filter(t["disease2"], t["position"], 0, by=t["chromosome"]), 0.5)),
    ("sp500", lambda t: (ri.trend_filter(t["log_close"]), 50.0)),
    ("global_temperature", lambda t: (ri.isotonic(t["anomaly"], t["year"]), None)),
    ("global_temperature", lambda t: (ri.nearly_isotonic(t["anomaly"], t["year"]), 0.2)),
    ("global_temperature", lambda t: (ri.trend_filter(t["anomaly"], t["year"], 3), 500.0)),
]


@pytest.mark.parametrize(("name", "build"), REAL)
def test_real_data_cross_checks(name, build, data):
    model, lam = build(data(f"{name}.csv"))
    both = model.cross_check(lam)
    assert both.ok
    assert both.coef_difference < 1e-6


def test_plots_draw_the_fit(rng):
    y = TRUTH + rng.standard_normal(200)
    fit = ri.fused_signal(y, by=np.repeat(["$a$", "b"], 100)).fit(3)
    ax = fit.plot()
    assert [label.get_text() for label in ax.get_xticklabels()] == [r"\$a\$", "b"]
    assert_allclose(np.concatenate([line.get_ydata() for line in ax.lines[1:]]), fit.coef)
    fit = ri.fused_signal(y, [(0, 5), (5, 9)]).fit(3)
    assert_allclose(fit.plot().lines[1].get_ydata(), fit.coef)
    fit = ri.smooth_distribution(abs(y)).fit(1e-3)
    assert_allclose(fit.plot().patches[1].get_data().values, fit.coef)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_runs_of_any_length_and_units_are_fitted_as_if_alone(degree, rng):
    lengths, scales = [degree + 1, 4200, 30, 30, degree + 2, 70], [1, 1, 1e4, 1e-3, 1, 1]
    xs = [np.cumsum(0.1 + rng.random(n)) * unit for n, unit in zip(lengths, scales[::-1], strict=True)]
    ys = [s * (np.sin(9 * x / x[-1]) + rng.standard_normal(len(x))) for x, s in zip(xs, scales, strict=True)]
    model = ri.trend_filter(np.concatenate(ys), np.concatenate(xs), degree, by=np.repeat(range(6), lengths))
    fit = model.fit(20.0)
    for run, (x, y) in enumerate(zip(xs, ys, strict=True)):
        points = np.append(x, [-x[1], x.mean(), x[-1] + x[1]])
        alone = ri.trend_filter(y, x, degree).fit(20.0).predict(points)
        assert fit.predict(points, by=run) == pytest.approx(alone, abs=1e-7 * scales[run])
    assert model.cv(2, lams=[200.0, 20.0]).path.ok  # the folds leave some runs too short for the degree


SIGNALS = {
    "chain": lambda y: ri.fused_signal(y, sparsity=0.1, intercept=True),
    "image": lambda y: ri.total_variation(np.where(np.arange(200) == 45, np.nan, y).reshape(10, 20)),
    "trend": lambda y: ri.trend_filter(y, degree=3, by=np.arange(200) // 100),
    "nearly isotonic": ri.nearly_isotonic,
    "distribution": lambda y: ri.smooth_distribution(abs(y)),
}


@pytest.mark.parametrize("case", SIGNALS)
def test_certify_passes_a_close_answer_and_fails_a_neighbours(case, rng):
    y = TRUTH + rng.standard_normal(200)
    model, other = SIGNALS[case](y), SIGNALS[case](y + 1e-3 * rng.standard_normal(200))
    fit = model.fit(lam := 0.1 * model.lam_max)
    close = fit.coef + 1e-9 * np.abs(fit.coef).max() * rng.uniform(-1, 1, fit.coef.shape)
    assert model.certify(close, fit.intercept, lam).ok

    for faulty in (other.fit(lam), model.fit(1.01 * lam)):
        assert not model.certify(faulty.coef, faulty.intercept, lam).ok


def test_one_wrong_missing_pixel_in_a_large_image_is_seen(rng):
    image = rng.standard_normal((150, 150))
    image[7, 7] = np.nan
    model = ri.total_variation(image)
    coef = model.fit(0.01).coef.copy()
    coef[7, 7] = max(coef[6, 7], coef[8, 7], coef[7, 6], coef[7, 8])
    assert model.certify(coef, 0, 0.01).kkt > 1e-3


def test_a_distribution_has_one_normaliser(rng):
    model = ri.smooth_distribution(rng.random(20))
    problem, point = model.declaration.problem, model.fit(0.5 * model.lam_max).point
    observed = problem.loss.y
    assert residual(problem, replace(point, coef=observed, witness=None)) > 0.01


def test_a_distribution_explains_its_constraints():
    model = ri.smooth_distribution([0.7, 0.2, 0.1])
    assert "range of y[0]" in str(model.explain([0.4, 0.3, 0.3], 0, 0.1))
    assert "total of distribution" in str(model.explain([0.7, 0.25, 0.15], 0, 0.1))


@pytest.mark.parametrize("sparsity", [0, 0.2])
def test_a_fine_path_on_a_graph_with_many_missing_nodes(sparsity, rng):
    y = np.where(rng.random(200) < 0.5, np.nan, TRUTH + rng.standard_normal(200))
    edges = [(i, i + step) for step in (1, 10) for i in range(200 - step)]
    model = ri.fused_signal(y, edges, sparsity, weights=rng.integers(1, 3, 200))
    path = model.path(model.lam_max * np.geomspace(1, 0.01, 30), tol=1e-9)
    assert path.ok
    assert path[20].objective == pytest.approx(model.fit(path.lams[20]).objective, rel=1e-10)


def test_a_wide_fused_lasso_converges_under_the_cauchit_link(rng):
    X = rng.standard_normal((100, 300))
    labels = X[:, 10:30].sum(axis=1) / 4 + rng.standard_cauchy(100) > 0
    model = ri.fused_lasso(X, ri.Binomial(labels, link="cauchit"), sparsity=0.5)
    assert model.fit(0.1 * model.lam_max, tol=1e-9).certificate.ok


@pytest.mark.parametrize(
    "factory",
    [
        ri.fused_signal,
        lambda y: ri.total_variation(y.reshape(10, 20)),
        ri.trend_filter,
        lambda y: ri.smooth_distribution(abs(y)),
        lambda y: ri.fused_lasso(np.tri(200), y, sparsity=0.1),
    ],
)
def test_the_rows_of_a_wrong_answer_are_in_the_units_of_kkt(factory, rng):
    model = factory(TRUTH + rng.standard_normal(200))
    fit = model.fit(0.1 * model.lam_max)
    table = model.explain(1.05 * fit.coef, fit.intercept, fit.lam)
    assert 0.1 * table.certificate.kkt <= table["violation"].max() <= 1.001 * table.certificate.kkt


def test_a_distribution_explains_its_own_cells():
    fit = ri.smooth_distribution([0.7, 0.2, 0.1]).fit(0.15)
    table = fit.explain()
    assert_allclose(table["coef"], fit.coef)
    assert table["name"].tolist() == ["y[0]", "y[1]", "y[2]"]
    assert_allclose(table["threshold"], [np.log(0.55 / 0.225), 0, 0], atol=1e-12)
    assert_allclose(table["gradient"] + table["threshold"] * table["subgradient"], 0, atol=1e-12)
