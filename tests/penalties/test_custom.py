import pickle

import cvxpy as cp
import numpy as np
import pytest
from written import Length, data, l1, l1_by_epigraph, soft

import riata as ri
from riata.testing import Recipe

X, Y = data()
X = X * [1, 10, 0.1, 1, 5, 1]
WEIGHTS = np.arange(30) % 4


def half_square(eta, y):
    return cp.square(eta - y) / 2


def half_square_by_epigraph(eta, y):
    size = cp.Variable(eta.shape)
    return cp.square(size) / 2, [cp.abs(eta - y) <= size]


SAME = {
    "penalty": (ri.Gaussian, ri.CustomPenalty(l1)),
    "auxiliary penalty": (ri.Gaussian, ri.CustomPenalty(l1_by_epigraph)),
    "prox": (ri.Gaussian, ri.CustomPenalty(l1, soft)),
    "sum": (ri.Gaussian, 0.25 * ri.CustomPenalty(l1) + 0.75 * ri.L1()),
    "loss": (lambda y, **rows: ri.CustomLoss(half_square, y, **rows), ri.L1()),
    "auxiliary loss": (lambda y, **rows: ri.CustomLoss(half_square_by_epigraph, y, **rows), ri.L1()),
}


@pytest.mark.parametrize(
    "name, tasks", [*((name, 1) for name in SAME), *((name, 2) for name in list(SAME)[:-1])]
)
def test_a_hand_written_lasso_is_the_lasso(name, tasks):
    (loss, penalty) = SAME[name]
    y = Y if tasks == 1 else np.column_stack([Y, X[:, 3] - Y])
    rows = {"weights": WEIGHTS, "offset": y / 3}
    options = {"standardize": True, "unpenalized": [4]}
    model = ri.Model(X, loss(y, **rows), penalty, **options)
    lasso = ri.lasso(X, ri.Gaussian(y, **rows), **options)
    assert model.lam_max == pytest.approx(lasso.lam_max, rel=1e-6)
    fit = model.fit(0.1)
    expected = lasso.fit(0.1)
    np.testing.assert_allclose(fit.coef, expected.coef, atol=1e-8)
    np.testing.assert_array_equal(fit.coef == 0, expected.coef == 0)
    assert fit.objective == pytest.approx(expected.objective, rel=1e-9)
    assert model.problem(0.1).solve(solver="CLARABEL") == pytest.approx(expected.objective, rel=1e-6)


@pytest.mark.parametrize("name", ["penalty", "prox", "loss"])
def test_a_custom_model_gets_everything(name):
    loss, penalty = SAME[name]
    model = ri.Model(X, loss(Y), penalty)
    lasso = ri.lasso(X, Y)
    lams = [1.0, 0.3, 0.05]
    cv = model.cv(3, lams)
    path = model.path(lams)
    np.testing.assert_allclose(cv.mean, lasso.cv(3, lams).mean, rtol=1e-6)
    np.testing.assert_allclose(path.deviance_explained, lasso.path(lams).deviance_explained, atol=1e-6)
    np.testing.assert_array_equal(model.bootstrap(0.3, n=3).frequency, lasso.bootstrap(0.3, n=3).frequency)
    assert model.fit(bound=0.5).lam == pytest.approx(lasso.fit(bound=0.5).lam, rel=1e-6)
    assert model.cross_check(0.3).ok
    assert all(axes.has_data() for axes in (path.plot(), cv.plot(), path[1].explain().plot()))
    assert "optimal" in pickle.loads(pickle.dumps(path[1])).summary()


def test_a_fixed_custom_term_stays_put():
    custom = ri.Model(X, Y, ri.L1() + ri.CustomPenalty(lambda b: cp.sum_squares(b) / 2).fixed(0.7))
    built_in = ri.Model(X, Y, ri.L1() + ri.Ridge().fixed(0.7))
    np.testing.assert_allclose(custom.fit(0.1).coef, built_in.fit(0.1).coef, atol=1e-8)


def test_constraints_are_in_the_callers_units():
    fit = ri.lasso(X, Y, standardize=True, constraints=lambda b: [cp.sum(b) == 1, b[0] <= 0.2]).fit(0.05)
    assert (fit.coef.sum(), fit.coef[0]) == pytest.approx((1, 0.2), abs=1e-12)


def test_a_custom_poisson_loss_has_the_poisson_deviance():
    counts = np.round(np.exp(Y / 2))
    loss = ri.CustomLoss(lambda eta, y: cp.exp(eta) - cp.multiply(y, eta), counts)
    custom, built_in = (ri.lasso(X, each).path([0.1]) for each in (loss, ri.Poisson(counts)))
    np.testing.assert_allclose(custom.deviance_explained, built_in.deviance_explained, rtol=1e-6)


def test_a_loss_with_a_domain():
    loss = ri.CustomLoss(lambda eta, y: cp.multiply(y, eta) - cp.log(eta), np.exp(Y))
    fit = ri.lasso(X, loss).fit(0.1)
    assert fit.certificate.kkt < 1e-8 and fit.predict(X).min() > 0


def test_a_users_parameter_is_read_as_data():
    weights = cp.Parameter(6, nonneg=True, value=np.arange(6.0))
    fit = ri.Model(X, Y, ri.CustomPenalty(lambda b: weights @ cp.abs(b))).fit(0.1)
    np.testing.assert_allclose(fit.coef, ri.lasso(X, Y, factors=weights.value).fit(0.1).coef, atol=1e-8)


@pytest.mark.parametrize(
    "penalty, message",
    [
        (
            ri.CustomPenalty(lambda b: -cp.norm1(b)),
            r"<lambda>, at test_custom.py:\d+\) is not convex.*concave",
        ),
        (ri.L1() + ri.CustomPenalty(lambda b: cp.sum(cp.sqrt(cp.abs(b)))), r"DCP.*abs\(b\).*unknown"),
        (ri.CustomPenalty(cp.abs), r"scalar, but returned shape \(6,\)"),
        (ri.CustomPenalty(lambda b: cp.norm1(np.eye(5) @ b)), r"failed when given .* shape \(6,\)"),
        (ri.CustomPenalty(lambda b: None), "must return a cvxpy expression"),
        (ri.CustomPenalty(lambda b: cp.norm1(b) + cp.Variable(boolean=True)), "integer or boolean"),
        (ri.CustomPenalty(lambda b: cp.norm1(b - cp.Parameter(name="centre"))), "no value: centre"),
        (ri.CustomPenalty(l1, lambda v, step: v[1:]), r"prox .* shape \(6,\), but returned shape \(5,\)"),
        (ri.CustomPenalty(l1, lambda v: v), "the prox of .* failed"),
        (ri.Penalty(), "must define value and prox, or expr"),
    ],
)
def test_a_bad_penalty_is_pointed_at_when_the_model_is_built(penalty, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ri.Model(X, Y, penalty)


@pytest.mark.parametrize(
    "constraints, message",
    [
        (lambda b: [b >= 0, cp.norm2(b) == 1], "constraint 1, .* is not DCP"),
        (lambda b: [True], "entry 0 is bool"),
        ([], "must be a function"),
    ],
)
def test_a_bad_constraint_is_pointed_at(constraints, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ri.lasso(X, Y, constraints=constraints)


@pytest.mark.parametrize(
    "fn, message",
    [
        (lambda eta, y: cp.square(eta - y)[1:], r"one loss per row, of shape \(30,\), or a scalar"),
        (lambda eta, y: cp.square(eta - y[:, None]), r"returned shape \(30, 30\)"),
        (lambda eta, y: cp.sqrt(cp.abs(eta - y)), "not convex"),
    ],
)
def test_a_bad_loss_is_pointed_at(fn, message):
    with pytest.raises(ValueError, match=message):
        ri.lasso(X, ri.CustomLoss(fn, Y))


def test_a_column_shaped_y_is_flattened():
    fit = ri.lasso(X, ri.CustomLoss(half_square, Y[:, None])).fit(0.1)
    np.testing.assert_allclose(fit.coef, ri.lasso(X, Y).fit(0.1).coef, atol=1e-8)


def test_a_numpy_penalty_says_why_it_has_no_reference():
    with pytest.raises(ValueError, match="Length has no cvxpy form"):
        ri.Model(X, Y, Length()).fit(0.1, "clarabel")


def test_the_rows_of_a_custom_loss_that_can_run_away_are_found():
    labels = np.array([0.0, 1.0, 0.5])
    logistic = ri.CustomLoss(lambda eta, y: cp.logistic(eta) - cp.multiply(y, eta), labels)
    np.testing.assert_array_equal(logistic.recession_signs(), [-1, 1, 0])
    hinge = ri.CustomLoss(lambda eta, y: cp.pos(1 - cp.multiply(y, eta)), 2 * labels - 1)
    assert logistic.unbounded_cause and not hinge.unbounded_cause


def test_separation_under_a_custom_loss_is_reported(rng):
    def fit(labels):
        loss = ri.CustomLoss(lambda eta, y: cp.logistic(eta) - cp.multiply(y, eta), labels)
        return ri.lasso(X, loss, unpenalized=[0]).fit(0.1)

    assert fit(rng.random(30) > 0.5).certificate.ok
    with pytest.raises(ri.UnboundedError, match="column 0"):
        fit(X[:, 0] > 0)


def test_penalties_can_be_summed():
    assert repr(sum([ri.L1(), ri.Ridge()])) == repr(ri.L1() + ri.Ridge())


@pytest.mark.parametrize(
    "recipe",
    [
        {"loss": "custom", "n": 57, "p": 5, "option": "standardize", "seed": 360},
        {"loss": "quantile", "n": 53, "p": 3, "design": "dummies", "offset": True, "seed": 947},
    ],
)
def test_lam_max_is_least_where_its_bounds_only_creep(recipe):
    model = Recipe(penalty="elastic-net", weights="integer", **recipe).build()
    assert not model.fit(model.lam_max).coef.any() and model.fit(0.999 * model.lam_max).coef.any()


def test_a_penalty_with_no_least_value_has_a_path_but_no_lam_max():
    model = ri.Model(*data(), ri.CustomPenalty(cp.log_sum_exp))
    assert model.lam_max is None and model.path(n_lams=3).ok
