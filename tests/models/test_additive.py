"""SpAM, COSSO and the model with both penalties."""

import pickle
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.optimize import nnls
from scipy.special import bernoulli, comb, factorial

import riata as ri
from riata.data import bases, components

FACTORIES = pytest.mark.parametrize("factory", [ri.spam, ri.cosso, ri.additive])
LOSSES = {
    "gaussian": ri.Gaussian,
    "binomial": lambda y, **rows: ri.Binomial(y > np.median(y), **rows),
    "poisson": lambda y, **rows: ri.Poisson(np.floor(np.exp(y)), **rows),
    "multinomial": lambda y, **rows: ri.Multinomial(np.argsort(np.argsort(y)) * 3 // len(y), **rows),
    "cox": lambda y, **rows: ri.Cox(np.exp(y), np.arange(len(y)) % 4 > 0, **rows),
}


def simulate(rng, n=50):
    X = np.round(rng.random((n, 3)), 2)
    return X, np.sin(5 * X[:, 0]) + 2 * X[:, 1] ** 2 + 0.2 * rng.standard_normal(n)


@pytest.fixture
def curves(rng):
    return simulate(rng)


def sobolev_gram(x):
    """The centred Gram matrix, written from the Bernoulli polynomials."""

    def k(r, t):
        return sum(comb(r, i) * bernoulli(r)[i] * t ** (r - i) for i in range(r + 1)) / factorial(r)

    s, centring = (x - x.min()) / np.ptp(x), np.eye(len(x)) - 1 / len(x)
    gram = np.outer(k(1, s), k(1, s)) + np.outer(k(2, s), k(2, s)) - k(4, abs(s[:, None] - s))
    return centring @ gram @ centring


def root(gram):
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-10 * values[-1]
    return vectors[:, kept] * np.sqrt(values[kept])


def rms(values):
    return np.sqrt(np.mean(values**2))


@FACTORIES
@settings(max_examples=8)
@given(seed=st.integers(0, 1000), loss=st.sampled_from(sorted(LOSSES)), share=st.sampled_from([0.5, 0.05]))
def test_fast_path_meets_the_reference(factory, seed, loss, share):
    rng = np.random.default_rng(seed)
    X, y = simulate(rng, 30)
    model = factory(np.round(X, 1), LOSSES[loss](y, weights=rng.integers(1, 4, 30)))
    check = model.cross_check(share * model.lam_max)
    assert check.ok and check.fast.solver == "fast"
    assert check.fast.support.tolist() == check.reference.support.tolist()


def test_spam_is_backfitting_with_shrinkage(curves):
    (X, y), lam = curves, 0.08
    powers = [np.vander(x, 4)[:, :-1] for x in X.T]
    bases, parts = [np.linalg.qr(each - each.mean(axis=0))[0] for each in powers], np.zeros((3, 50))
    for _ in range(200):
        for j, basis in enumerate(bases):
            smooth = basis @ (basis.T @ (y - parts.sum(axis=0) + parts[j]))
            parts[j] = max(1 - lam / rms(smooth), 0) * smooth
    fit = ri.spam(X, y, df=3, basis="polynomial").fit(lam)
    assert np.array([fit.component(j, X[:, j]) for j in range(3)]) == pytest.approx(parts, abs=1e-7)
    assert fit.support.tolist() == [0, 1] and fit.intercept == pytest.approx(y.mean())
    assert fit.component_norms == pytest.approx([rms(part) for part in parts], abs=1e-7)


@pytest.mark.parametrize("basis", ["linear", "cubic", "natural"])
def test_spam_without_a_penalty_is_least_squares_on_the_basis(curves, basis):
    X, y = curves

    def truncated_powers(x):
        if basis == "linear":
            return [x]
        knots = np.quantile(np.unique(x), np.linspace(0, 1, 4 if basis == "cubic" else 6))
        cubes = [np.maximum(x - knot, 0) ** 3 for knot in knots]
        if basis == "cubic":
            return [x, x**2, *cubes[:-1]]
        slopes = [
            (cube - cubes[-1]) / (knots[-1] - knot) for cube, knot in zip(cubes, knots[:-1], strict=False)
        ]
        return [x, *(slope - slopes[-1] for slope in slopes[:-1])]

    design = np.column_stack([np.ones(50), *(each for x in X.T for each in truncated_powers(x))])
    model = ri.spam(X, y, 1, "polynomial") if basis == "linear" else ri.spam(X, y, 5, basis)
    assert model.fit(0).predict(X) == pytest.approx(design @ np.linalg.lstsq(design, y)[0], abs=1e-7)


@pytest.mark.parametrize("smoothness", [None, 0.0, 0.3])
def test_kernel_models_solve_the_problem_as_written(curves, smoothness):
    (X, y), lam = curves, 0.01
    X = np.round(X, 1) if smoothness == 0 else X
    data, kernel = (0, 1) if smoothness is None else (1, smoothness)
    roots = [root(sobolev_gram(x)) for x in X.T]
    vs = [cp.Variable(each.shape[1]) for each in roots]
    fs = [each @ v for each, v in zip(roots, vs, strict=True)]
    norms = sum(data * cp.norm(f) / np.sqrt(50) + kernel * cp.norm(v) for f, v in zip(fs, vs, strict=True))
    best = cp.Problem(cp.Minimize(cp.sum_squares(y - y.mean() - sum(fs)) / 100 + lam * norms)).solve(
        "CLARABEL"
    )
    model = ri.cosso(X, y) if smoothness is None else ri.additive(X, y, smoothness)
    fit = model.fit(lam)
    assert fit.objective == pytest.approx(best, rel=1e-6) and fit.certificate.gap < 1e-8
    assert fit.component(0) == pytest.approx(fs[0].value, abs=1e-3)
    assert model.problem(lam).solve("CLARABEL") == pytest.approx(best, rel=1e-6)


def test_cosso_is_null_exactly_when_no_kernel_pulls_harder_than_lam(curves):
    X, y = curves
    assert ri.cosso(X, y).lam_max == pytest.approx(max(np.sqrt(y @ sobolev_gram(x) @ y) / 50 for x in X.T))


def test_both_penalties_are_the_kernel_fit_then_shrinkage(curves):
    (X, y), lam = curves, 0.05
    smooth = ri.cosso(X[:, :1], y).fit(0.1 * lam).component(0)
    both = ri.additive(X[:, :1], y, smoothness=0.1).fit(lam).component(0)
    assert both == pytest.approx((1 - lam / rms(smooth)) * smooth, abs=1e-7)


def test_cosso_is_reached_by_alternating_ridge_and_garrote(curves):
    (X, y), lam = curves, 0.005
    grams, centred, scales = [sobolev_gram(x) for x in X.T], y - y.mean(), np.ones(3)
    for _ in range(1500):
        c = np.linalg.solve(np.tensordot(scales, grams, 1) + 50 * np.eye(50), centred)
        columns = np.column_stack([gram @ c for gram in grams])
        costs = lam**2 + c @ columns
        # ||y - G g||^2 / N + costs'g is a least-squares problem in g, with a shifted response.
        scales = nnls(columns, centred - 25 * columns @ np.linalg.solve(columns.T @ columns, costs))[0]
    norms = scales * np.sqrt(c @ columns)
    fit = ri.cosso(X, y).fit(lam)
    assert rms(centred - columns @ scales) ** 2 / 2 + lam * norms.sum() == pytest.approx(
        fit.objective, rel=1e-7
    )
    assert scales == pytest.approx(norms / lam, rel=1e-3)


@FACTORIES
def test_lam_max_and_the_certificate(factory, curves):
    model = factory(*curves)
    assert not len(model.fit(model.lam_max).support) and len(model.fit(0.999 * model.lam_max).support) == 1
    fit = model.fit(0.3 * model.lam_max)
    assert model.certify(fit.coef, fit.intercept, fit.lam).ok
    wrong = model.certify(1.01 * fit.coef, fit.intercept, fit.lam)
    assert not wrong.ok and wrong.gap >= wrong.problem.objective(wrong.point) - fit.objective > 0
    table = fit.explain()
    assert table["name"].tolist() == ["x0", "x1", "x2"] and table["gradient"][2] < fit.lam
    assert table["gradient"][fit.support] == pytest.approx(fit.lam, rel=1e-5)


@pytest.mark.parametrize("count", [2, 3, 7])
def test_natural_splines_match_scipy(rng, count):
    knots = np.concatenate([[0], np.sort(rng.random(count - 2)), [1]])
    ours = bases.natural_splines(bases.UnitInterval(0, 1), knots)
    theirs = CubicSpline(knots, np.eye(count), bc_type="natural")
    x = rng.random(20)
    np.testing.assert_allclose(ours(x), theirs(x), atol=1e-9)
    np.testing.assert_allclose(ours.slopes, theirs([0, 1], 1), atol=1e-9)


@pytest.mark.parametrize("storage", [np.array, sp.csc_array])
def test_too_large_a_design_is_refused_after_one_basis(rng, monkeypatch, storage):
    X, y = rng.random((50, 20)), rng.random(50)
    monkeypatch.setattr(components, "MAX_ENTRIES", 2000)
    ri.spam(storage(np.column_stack([X[:, 0], X[:, 1:] > 0.5])), y)  # two values need one function
    fitted = []
    monkeypatch.setattr(bases, "_signed", lambda basis: fitted.append(basis) or basis)
    with pytest.raises(ValueError, match="too large for these bases"):
        ri.spam(storage(X), y)
    assert len(fitted) == 1


@FACTORIES
def test_weights_units_and_storage_do_not_matter(factory, rng):
    X, y = simulate(rng, 60)
    X *= rng.random(X.shape) < 0.2
    counts, folds = rng.integers(0, 3, 60), np.arange(60) % 3
    rows = np.repeat(np.arange(60), counts)
    model = factory(sp.csr_array(X), ri.Gaussian(y, weights=counts))
    moved = X * [1e6, 1e-6, 1] + [0, 0, 100]
    weighted, repeated = model.cv(folds, n_lams=5), factory(moved[rows], y[rows]).cv(folds[rows], n_lams=5)
    assert model.declaration.problem.design.sparse
    assert weighted.lams == pytest.approx(repeated.lams) and weighted.mean == pytest.approx(
        repeated.mean, rel=1e-3
    )
    assert weighted.path[2].predict(X) == pytest.approx(repeated.path[2].predict(moved), abs=1e-4)


@FACTORIES
def test_each_fold_fits_its_own_bases(factory, curves):
    (X, y), folds = curves, np.arange(50) % 2
    held_out = y[::2] - factory(X[1::2], y[1::2]).fit(0.01).predict(X[::2])
    assert factory(X, y).cv(folds, [0.01]).scores[0, 0] == pytest.approx(rms(held_out) ** 2, rel=1e-5)


@FACTORIES
def test_frames_factors_few_values_and_constants(factory, curves, rng):
    X, y = curves
    site, flag = rng.choice(["a", "b", "c"], 50), rng.integers(0, 2, 50)
    frame = pd.DataFrame({"$x$": X[:, 0], "site": site, "flag": flag, "same": 7.0})
    model = factory(frame, y + 2 * (site == "b") + 3 * flag)
    check = model.cross_check(model.lam_max / 50)
    fit = pickle.loads(pickle.dumps(check.fast))
    assert check.ok and fit.support.tolist() == [0, 1, 2] and "site" in fit.summary()
    parts = np.array([fit.component(name, frame[name]) for name in frame])
    assert fit.intercept + parts.sum(axis=0) == pytest.approx(fit.predict(frame[frame.columns[::-1]]))
    assert parts.mean(axis=1) == pytest.approx(0, abs=1e-9)
    assert fit.to_frame()["norm"].tolist() == pytest.approx([rms(part) for part in parts], abs=1e-7)
    panels = fit.plot_components()
    panels[0].figure.canvas.draw()
    assert [panel.get_xlabel() for panel in panels] == [r"\$x\$", "site", "flag", "same (not selected)"]
    with pytest.raises(ValueError, match="level 'd'"):
        fit.component("site", ["d"])
    with pytest.raises(ValueError, match="unknown column"):
        fit.component("other", [1])


@pytest.mark.parametrize("factory", [ri.spam, partial(ri.spam, basis="polynomial"), ri.cosso])
def test_components_go_on_along_their_tangents(factory, curves):
    X, y = curves
    fit = factory(X, y).fit(0.002)
    for end, outwards in ((X[:, 0].min(), -1), (X[:, 0].max(), 1)):
        steps = np.array([-1e-5, 0, 1, 5])
        slopes = np.diff(fit.component(0, end + outwards * steps)) / np.diff(steps)
        assert slopes == pytest.approx(slopes[0], rel=1e-3)


@pytest.mark.parametrize(
    "kernel",
    [
        lambda s, t: np.exp(-(np.subtract.outer(s, t) ** 2) / 0.08),
        lambda s, t: np.exp(-((s - t) ** 2) / 0.08),
    ],
)
def test_a_users_kernel(curves, kernel):
    (X, y), new = curves, np.array([[0.33], [1.2]])
    built_in = ri.cosso(X[:, :1], y, "gaussian", sigma=0.2 / X[:, 0].std()).fit(0.01)
    assert ri.cosso(X[:, :1], y, kernel).fit(0.01).predict(new) == pytest.approx(
        built_in.predict(new), abs=1e-5
    )


def test_a_linear_kernel_of_rank_one_gives_the_lasso(curves):
    X, y = curves
    fit = ri.cosso(X, y, lambda s, t: s @ t.T).fit(0.02)
    assert fit.predict(X) == pytest.approx(ri.lasso(X, y).fit(0.02).predict(X), abs=1e-7)


def test_an_unpenalised_variable_is_a_straight_line(curves):
    model = ri.additive(*curves, unpenalized=[1])
    fit = model.fit(model.lam_max)
    assert fit.support.tolist() == [1] and np.diff(fit.component(1, [0, 0.4, 0.8]), 2) == pytest.approx(0)
    assert model.cross_check(model.lam_max / 10).ok


def test_many_rows_get_a_low_rank_basis_and_are_told(rng):
    X = rng.random((3001, 2))
    y = np.sin(9 * X[:, 0]) + rng.standard_normal(3001)
    low, full = ri.cosso(X, y).fit(0.001), ri.cosso(X, y, rank=100).fit(0.001)
    assert "low-rank" in low.summary() and len(low.coef) == 80
    assert low.objective == pytest.approx(full.objective, rel=1e-5)
    assert "low-rank" not in ri.cosso(X[:50], y[:50]).fit(0.01).summary()


def test_degrees_of_freedom_are_the_divergence(rng):
    X, y = simulate(rng, 15)

    def fitted(response):
        return ri.additive(X, response).fit(0.03, tol=1e-8).predict(X)

    divergence = sum((fitted(y + 1e-4 * e) - fitted(y - 1e-4 * e)) @ e for e in np.eye(15)) / 2e-4
    assert ri.additive(X, y).path([0.03]).df[0] == pytest.approx(divergence, rel=1e-3)


def test_refusals(curves, monkeypatch):
    X, y = curves
    for build, message in (
        (partial(ri.spam, df=0), "df must be at least 1"),
        (partial(ri.spam, basis="wavelet"), "basis must be one of"),
        (partial(ri.spam, bounds=(0, 1)), "bounds cannot be used"),
        (partial(ri.cosso, sigma=1), "sigma is a parameter of"),
        (partial(ri.cosso, kernel=lambda s, t: -np.outer(s, t)), "not positive semidefinite"),
        (partial(ri.additive, smoothness=-1), "smoothness must be"),
    ):
        with pytest.raises(ValueError, match=message):
            build(X, y)
    monkeypatch.setattr(components, "MAX_ENTRIES", 100)
    with pytest.raises(ValueError, match="too large for these bases"):
        ri.spam(X, y)


@FACTORIES
def test_ozone(factory, data):
    ozone = data("ozone.csv")
    model = factory(ozone.drop(columns="upo3"), ozone["upo3"])
    check = model.cross_check(model.lam_max / 20)
    assert check.ok and "sbtp" in check.fast.active_groups


@pytest.mark.parametrize("factory", [ri.additive, ri.cosso])
def test_a_default_path_does_not_follow_the_basis_functions_into_interpolation(factory, rng):
    X = rng.standard_normal((60, 8))
    assert len(factory(X, X[:, 0] + rng.standard_normal(60)).path(n_lams=20)) == 20
