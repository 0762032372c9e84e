"""A pickled result holds no training rows, and still predicts and summarises."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.model_selection import LeaveOneOut

import riata as ri

N = 61
rng = np.random.default_rng(0)
X = rng.standard_normal((N, 4))
Y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(N)
WEIGHTS, OFFSET, TIME = rng.uniform(1, 2, N), rng.uniform(0, 0.2, N), np.exp(-Y)
EVENT, COUNTS = np.arange(N) % 3 > 0, rng.negative_binomial(2, 1 / (1 + np.exp(Y / 3)))
INDEX = [f"patient-{i}" for i in range(N)]
FRAME = pd.DataFrame(X, INDEX, list("abcd")).assign(site=np.resize(list("uvw"), N))
NEW = rng.standard_normal((5, 4))
NEW_FRAME = pd.DataFrame(NEW, columns=list("abcd")).assign(site=list("uvwuv"))
ROWS = {"weights": WEIGHTS, "offset": OFFSET}
POSITIONS = rng.permutation(N) // 2 * 1.5
GAPPY = np.where(np.arange(N) == 7, np.nan, Y)
LABELS = np.array(["low", "mid", "high"])[np.digitize(Y, [-1, 1])]


def local_loss():
    class Squares(ri.Loss):
        def __init__(self, y):
            super().__init__(y)
            self.large, self.halve = y[y > 0], lambda values: values / 2

        def row_loss(self, eta):
            return self.halve((eta - self.y) ** 2)

        def row_gradient(self, eta):
            return eta - self.y

    return Squares(Y)


class Shifted(ri.Gaussian):
    def __init__(self, y):
        super().__init__(y)
        self.shift, self.copy_of_y = np.array([3.0]), y.tolist()

    def mean(self, eta):
        return eta + self.shift


def custom():
    target = Y.copy()
    loss = ri.CustomLoss(lambda eta, y: cp.square(eta - y) + 0 * target[0], Y)
    penalty = ri.CustomPenalty(lambda b: cp.norm1(b) + 0 * target[1])
    return ri.Model(X, loss, penalty, constraints=lambda b: [b <= 9 + target.max()])


# The model, and the arguments of `predict`.
MODELS = {
    "frame": (lambda: ri.lasso(FRAME, pd.Series(Y, INDEX), standardize=True), (NEW_FRAME,)),
    "weights": (lambda: ri.lasso(sp.csr_array(X), ri.Gaussian(Y, **ROWS), bounds=(-1, 1)), (NEW, 0.1)),
    "tasks": (lambda: ri.Model(X, np.c_[Y, TIME], ri.Group()), (NEW,)),
    "binomial": (lambda: ri.lasso(X, ri.Binomial(Y > 0, **ROWS)), (NEW, 0.1, "class")),
    "multinomial": (lambda: ri.lasso(X, ri.Multinomial(LABELS)), (NEW,)),
    "theta": (lambda: ri.lasso(X, ri.NegativeBinomial(COUNTS)), (NEW,)),
    "zero-inflated": (lambda: ri.lasso(X, ri.ZeroInflatedPoisson(COUNTS)), (NEW,)),
    "cox": (lambda: ri.lasso(X + 5, ri.Cox(TIME, EVENT, **ROWS)), (NEW, 0.1)),
    "quantile": (lambda: ri.lasso(X, ri.Quantile(Y)), (NEW,)),
    "latent": (lambda: ri.Model(X, Y, ri.LatentOverlap([[0, 1], [1, 2], [3]])), (NEW,)),
    "fused": (lambda: ri.Model(X, Y, ri.Fused()), (NEW,)),
    "adaptive": (lambda: ri.adaptive_lasso(X, Y), (NEW,)),
    "custom": (custom, (NEW,)),
    "local class": (lambda: ri.lasso(X, local_loss()), (NEW,)),
    "own mean": (lambda: ri.lasso(X, Shifted(Y)), (NEW,)),
    "svm": (lambda: ri.svm(X, Y > 0), (NEW,)),
    "kernel": (lambda: ri.svm(X, ri.Hinge(Y > 0, weights=WEIGHTS), kernel="rbf"), (NEW,)),
    "far kernel": (lambda: ri.svm(X + 100, Y > 0, kernel="poly", degree=2), (NEW + 100,)),
    "precomputed": (lambda: ri.svm(X @ X.T, Y > 0, kernel="precomputed"), (NEW @ X.T,)),
    "spam": (lambda: ri.spam(FRAME, ri.Gaussian(pd.Series(Y, INDEX), **ROWS)), (NEW_FRAME, 0.1)),
    "cosso": (lambda: ri.cosso(X, Y, rank=5), (NEW,)),
    "steps": (lambda: ri.fused_signal(GAPPY, weights=WEIGHTS), ([0.5, 7, 99],)),
    "trend": (lambda: ri.trend_filter(GAPPY, POSITIONS, weights=WEIGHTS), ([0.5, 7, 99],)),
    "image": (lambda: ri.total_variation(Y[:60].reshape(6, 10)), None),
}
OWN_POINTS = ("kernel", "cosso")
VIEWS = ("coef", "intercept", "support", "names", "objective", "classes", "theta", "zero_probability")
VIEWS += ("margin", "support_vectors", "active_groups", "segments", "knots", "df", "component_norms")


def reloaded(result, *more_rows, own_points=False):
    """`result` through a pickle, which must hold none of the rows."""
    saved = pickle.dumps(result)
    inner = X[(X.min(axis=0) < X) & (X.max(axis=0) > X)]  # a spline keeps the ends of its range
    secrets = [Y, WEIGHTS, OFFSET, TIME[~EVENT], *more_rows, *[inner] * (not own_points)]
    values = np.concatenate([np.ravel(each) for each in secrets])
    # Within a staircase a fused signal meets y, so some of its own coefficients are y's entries.
    values = np.setdiff1d(values, getattr(result, "coefs", getattr(result, "coef", [])))
    assert not [value for value in values[values % 1 != 0] if value.tobytes() in saved]
    assert b"patient-" not in saved
    return pickle.loads(saved)


def assert_same_fit(loaded, fit, new):
    assert loaded.summary() == fit.summary()
    assert (repr(loaded), loaded._repr_html_()) == (repr(fit), fit._repr_html_())
    for view in (view for view in VIEWS if hasattr(fit, view)):
        assert_array_equal(getattr(loaded, view), getattr(fit, view))
    frame = fit.to_frame("pandas").drop(columns="y", errors="ignore")
    pd.testing.assert_frame_equal(loaded.to_frame("pandas"), frame)
    if new:
        assert_array_equal(loaded.predict(*new), fit.predict(*new))


@pytest.mark.parametrize("name", MODELS)
def test_fits_and_paths(name):
    build, new = MODELS[name]
    model, own_points = build(), name in OWN_POINTS
    path = model.path(model.grid(n_lams=1)[0] * np.array([0.5, 0.1]))
    fit, explanation = path[1], path[1].explain()
    cached = [fit.eta, path.deviance_explained, fit.certificate.gap, fit.summary(), repr(explanation)]
    is_signal = hasattr(fit, "fitted")
    rows = [] if is_signal else [cached[0][cached[0] != fit.intercept]]

    loaded = reloaded(fit, *rows, own_points=own_points)
    assert_same_fit(loaded, fit, new)
    assert_same_fit(pickle.loads(pickle.dumps(copy.deepcopy(loaded))), fit, new)
    loaded_path = reloaded(path, *rows, own_points=own_points)
    assert_same_fit(loaded_path[1:][0], fit, new)
    assert (loaded_path.summary(), loaded_path[1:].summary()) == (path.summary(), path[1:].summary())
    pd.testing.assert_frame_equal(loaded_path.to_frame("pandas"), path.to_frame("pandas"))
    if new:
        assert_array_equal(loaded_path.predict(*new), path.predict(*new))
    assert repr(reloaded(fit.certificate, *rows)) == repr(fit.certificate)
    assert repr(reloaded(explanation, *rows)) == repr(explanation)
    for needs_rows in (lambda: loaded.eta, loaded.explain, loaded_path.select, lambda: loaded_path.at(1e-3)):
        with pytest.raises(RuntimeError, match="needs the training data"):
            needs_rows()


def test_the_size_does_not_grow_with_the_rows():
    def size(repeats):
        loss = ri.Gaussian(np.tile(Y, repeats), weights=np.tile(WEIGHTS, repeats))
        return len(pickle.dumps(ri.lasso(np.tile(X, (repeats, 1)), loss).cv(3, [1.0, 0.1])))

    assert size(100) < size(1) + 200


def test_results_of_selection():
    model = MODELS["frame"][0]()
    tuning = ri.cv_over(lambda ratio: ri.elastic_net(X, Y, ratio), [0.5, 1], 3, n_lams=4)
    results = [model.cv(3, n_lams=4), tuning, model.bootstrap(0.1, n=4), model.stability_selection(n=4)]
    for result in results:
        loaded = reloaded(result)
        assert loaded.summary() == result.summary()
        pd.testing.assert_frame_equal(loaded.to_frame(), result.to_frame())
        assert loaded.plot().has_data()
    assert_same_fit(reloaded(results[0]).fit_1se, results[0].fit_1se, (NEW_FRAME,))
    check = model.cross_check(0.1)
    assert repr(reloaded(check)) == repr(check)


def test_leave_one_out_scores_are_rows():
    cv = ri.lasso(X, ri.Gaussian(Y, weights=WEIGHTS)).cv(LeaveOneOut(), [0.5, 0.1])
    assert reloaded(cv, cv.scores).summary() == cv.summary()


def test_the_value_of_a_cvxpy_problem():
    b = cp.Variable(4)
    value = ri.solve(cp.Problem(cp.Minimize(cp.sum_squares(X @ b - Y) + cp.norm1(b))))
    loaded = reloaded(value)
    assert (loaded, loaded.route, loaded.fit.summary()) == (value, "fast", value.fit.summary())


def test_survival_curves_remain():
    strata = np.resize(["north", "south"], N)
    path = ri.lasso(X + 5, ri.Cox(TIME, EVENT, strata=strata)).path([0.1, 0.01])
    for loaded in (reloaded(path)[1], reloaded(path[1])):
        arguments = (NEW + 5, [0.5, 2], "south")
        assert_array_equal(loaded.survival(*arguments), path[1].survival(*arguments))
        assert_array_equal(loaded.baseline_hazard()["north"], path[1].baseline_hazard()["north"])
        assert loaded.concordance(X, TIME, EVENT) == path[1].concordance(X, TIME, EVENT)
        with pytest.raises(RuntimeError, match="needs the training data"):
            loaded.concordance()


def test_a_kernel_keeps_only_its_support_vectors():
    fit = ri.svm(X, Y > 0, kernel="rbf").fit(1e-3)
    assert 0 < len(fit.support) < N
    reloaded(fit, np.delete(X, fit.support, axis=0), own_points=True)


def test_a_hard_margins_slacks_are_rows():
    explanation = ri.svm(X, X[:, 0] > 0).fit(0).explain()
    loaded = reloaded(explanation, [limit.slack for limit in explanation.limits if limit.slack > 1e-6])
    assert repr(loaded) == repr(explanation)
    with pytest.raises(RuntimeError, match="needs the training data"):
        list(loaded.limits)


def test_plots_that_need_no_rows():
    for name in ("frame", "spam", "trend"):
        path = MODELS[name][0]().path([0.5, 0.1])
        assert reloaded(path).plot(against="deviance").has_data()
    assert reloaded(ri.lasso(X, Y).fit(0.1).explain()).plot().has_data()
    fit = ri.spam(FRAME, Y).fit(0.1)
    assert all(panel.has_data() for panel in reloaded(fit).plot_components())
    assert_array_equal(reloaded(fit).component("a", [0, 1]), fit.component("a", [0, 1]))
    for needs_rows in (lambda: reloaded(fit).component("a"), reloaded(path[1]).plot):
        with pytest.raises(RuntimeError, match="needs the training data"):
            needs_rows()


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_are_whole(duplicate):
    cv = ri.lasso(X, Y).cv(3, [0.5, 0.1])
    assert_array_equal(duplicate(cv.fit_min).eta, cv.fit_min.eta)
    assert duplicate(cv).path.at(0.2).explain().certificate.ok
    assert duplicate(cv.path[0].certificate).problem.shape == (4,)
    estimator = ri.SparseRegressor(lam=0.1).fit(X, Y)
    assert_array_equal(duplicate(estimator).fit_.eta, estimator.fit_.eta)


@pytest.mark.parametrize(
    ("estimator", "y"),
    [(ri.SparseRegressor, Y), (ri.SparseClassifier, LABELS), (ri.SparseCox, (TIME, EVENT))],
)
def test_estimators(estimator, y):
    fitted = estimator(lam=0.1).fit(FRAME, y, sample_weight=pd.Series(WEIGHTS, INDEX))
    loaded = reloaded(fitted)
    assert_array_equal(loaded.predict(NEW_FRAME), fitted.predict(NEW_FRAME))
    assert (loaded.fits_[0] if hasattr(loaded, "fits_") else loaded.fit_).certificate.ok


def test_an_x_changed_since_the_fit_does_not_stop_a_pickle():
    large = np.tile(X, (2000, 1))
    fitted = ri.SparseRegressor(lam=0.1).fit(large, np.tile(Y, 2000))
    large[:] = 0
    assert_array_equal(reloaded(fitted).predict(NEW), fitted.predict(NEW))
