import subprocess
import sys
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import riata as ri
from riata.interop.recognition import route

N = 30
P = 6
rng = np.random.default_rng(0)
X = rng.standard_normal((N, P))
y = X[:, 0] - 0.5 * X[:, 1] + 1 + rng.standard_normal(N)
labels = 1.0 * (y > 1)
counts = rng.poisson(np.exp(y / 2)).astype(float)
signs = 2 * labels - 1
w = rng.uniform(0.5, 2, N)
factors = rng.uniform(0.5, 2, P)

LOSSES = {
    "sum_squares": lambda eta: cp.sum_squares(y - eta) / (2 * N),
    "squared norm": lambda eta: 0.5 * cp.norm(eta - y) ** 2,
    "mean of squares": lambda eta: cp.mean(cp.square(eta - y)),
    "weighted": lambda eta: w @ (eta - y) ** 2,
    "weighted inside": lambda eta: cp.sum_squares(cp.multiply(w, eta - y)),
    "quad_form": lambda eta: cp.quad_form(eta - y, np.diag(w)),
    "two halves": lambda eta: cp.sum_squares(eta[:9] - y[:9]) + 2 * cp.sum_squares(y[9:] - eta[9:]),
    "logistic": lambda eta: cp.sum(cp.logistic(eta)) - labels @ eta,
    "logistic by rows": lambda eta: -cp.sum(cp.multiply(labels, eta) - cp.logistic(eta)) / N,
    "weighted logistic": lambda eta: w @ (cp.logistic(eta) - cp.multiply(labels, eta)),
    "margins": lambda eta: cp.sum(cp.logistic(-cp.multiply(signs, eta))),
    "cross entropy": lambda eta: labels @ cp.logistic(-eta) + (1 - labels) @ cp.logistic(eta),
    "proportions": lambda eta: cp.sum(cp.logistic(eta)) - (0.1 + 0.8 * labels) @ eta,
    "poisson": lambda eta: cp.sum(cp.exp(eta) - cp.multiply(counts, eta)) / N,
    "rates": lambda eta: cp.sum(cp.exp(eta + np.log(w))) - counts @ eta,
    "exposures": lambda eta: w @ cp.exp(eta) - counts @ eta,
    "unsquared": lambda eta: cp.norm(eta - y),
    "absolute": lambda eta: cp.norm1(eta - y),
    "huber": lambda eta: cp.sum(cp.huber(eta - y, 1.5)),
    "hinge": lambda eta: cp.mean(cp.pos(1 - cp.multiply(signs, eta))),
    "pinball": lambda eta: cp.sum(cp.maximum(0.3 * (y - eta), 0.7 * (eta - y))),
    "tilted absolute": lambda eta: w @ (cp.abs(y - eta) / 2 + 0.2 * (y - eta)),
    "two sides": lambda eta: 0.3 * cp.sum(cp.pos(y - eta)) + 0.7 * cp.sum(cp.neg(y - eta)),
    "insensitive": lambda eta: cp.sum(cp.pos(cp.abs(y - eta) - 0.5)),
    "squared hinge": lambda eta: cp.sum_squares(cp.pos(1 - cp.multiply(signs, eta))),
}
PENALTIES = {
    "none": lambda b: 0,
    "norm1": cp.norm1,
    "abs": lambda b: cp.sum(cp.abs(b)),
    "factors": lambda b: factors @ cp.abs(b),
    "factors inside": lambda b: cp.norm(cp.multiply(factors, b), 1),
    "partial": lambda b: cp.norm1(b[1:]),
    "ridge": cp.sum_squares,
    "elastic net": lambda b: cp.norm1(b) + cp.norm(b, 2) ** 2 / 2,
    "groups": lambda b: sum(np.sqrt(len(g)) * cp.norm(b[g]) for g in ([0, 3], [1, 2, 5])),
    "reshaped groups": lambda b: cp.sum(cp.norm(cp.reshape(b, (2, 3), order="F"), 2, axis=0)),
    "stacked groups": lambda b: cp.sum(cp.hstack([cp.norm(b[:2]), 3 * cp.norm(b[2:])])),
    "sparse groups": lambda b: cp.norm(b[:3]) + cp.norm(b[3:]) + cp.norm1(b),
    "fused": lambda b: cp.tv(b) + 0.5 * cp.norm1(b),
}
NEAR_LOSSES = {
    "nearly square": lambda eta: cp.sum(cp.abs(eta - y) ** 1.5),
    "one-sided": lambda eta: cp.sum_squares(cp.pos(eta - y)) + 0.1 * cp.sum_squares(eta),
    "tilted": lambda eta: cp.sum_squares(eta - y) + 1e-3 * cp.sum(eta),
    "broadcast": lambda eta: cp.sum_squares(cp.reshape(eta, (1, N), order="C") - y[:, None]) / N,
    "mixed": lambda eta: cp.sum_squares(eta - y) + cp.sum(cp.logistic(eta)),
    "one row apart": lambda eta: cp.sum(cp.logistic(eta)) - labels[1:] @ eta[1:],
    "exponential": lambda eta: cp.sum(cp.exp(-cp.multiply(signs, eta))),
}
NEAR_PENALTIES = {
    "shifted": lambda b: cp.norm1(b - 0.3),
    "shifted ridge": lambda b: cp.sum_squares(b - 0.3),
    "squared l1": lambda b: cp.norm1(b) ** 2,
    "max": cp.norm_inf,
    "p-norm": lambda b: cp.norm(b, 1.5),
    "positive part": lambda b: cp.sum(cp.pos(b)),
    "sums": lambda b: cp.norm1(b[1:] + b[:-1]),
    "nearly differences": lambda b: cp.norm1(b[1:] - 0.99 * b[:-1]),
    "second differences": lambda b: cp.norm1(cp.diff(b, 2)),
    "overlap": lambda b: cp.norm(b[:4]) + cp.norm(b[3:]),
    "repeated member": lambda b: cp.norm(b[[0, 0, 1]]),
    "uneven group": lambda b: cp.norm(cp.multiply(factors, b)),
    "smoothness": lambda b: cp.sum_squares(cp.diff(b)),
    "matrix norm": lambda b: cp.norm(cp.reshape(b, (2, 3), order="F"), 1),
    "linear": lambda b: cp.norm1(b) + 0.2 * b[0],
    "indicator": lambda b: cp.norm1(b) + cp.transforms.indicator([b <= 0.2]),
    "cumulative": lambda b: cp.norm1(cp.cumsum(b)),
}


def agrees_with_clarabel(problem):
    solved = ri.solve(problem, solver="CLARABEL")
    assert problem.status == "optimal"
    assert solved == problem.value == problem.objective.value
    assert problem.solver_stats.solver_name == {"fast": "RIATA"}.get(solved.route, solved.route.upper())
    assert solved == pytest.approx(problem.solve("CLARABEL"), rel=1e-6, abs=1e-7)
    return solved


def regression(loss, penalty, lam=0.05, intercept=1.0, design=X, **attributes):
    b = cp.Variable(P, **attributes)
    b0 = cp.Variable()
    eta = design @ b + intercept * b0 if intercept else design @ b
    return cp.Problem(cp.Minimize(loss(eta) + lam * penalty(b)))


@pytest.mark.parametrize("intercept", [0, 1])
@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_is_recognised(loss, intercept):
    solved = agrees_with_clarabel(regression(LOSSES[loss], cp.norm1, intercept=intercept))
    assert solved.route == "fast", solved.reason
    assert solved.fit.certificate.ok


@pytest.mark.parametrize("design", [X, sp.csr_matrix(X)], ids=["dense", "sparse"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_each_penalty_is_recognised(penalty, design):
    solved = agrees_with_clarabel(regression(LOSSES["sum_squares"], PENALTIES[penalty], design=design))
    assert solved.route == "fast", solved.reason


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@settings(max_examples=100)
@given(
    loss=st.sampled_from(sorted(LOSSES | NEAR_LOSSES)),
    penalties=st.lists(st.sampled_from(sorted(PENALTIES | NEAR_PENALTIES)), min_size=1, max_size=2),
    lam=st.sampled_from([0.05, 0.0, 1e-3, 2.0]),
    intercept=st.sampled_from([1.0, 0.0, -2.5]),
    nonneg=st.booleans(),
)
def test_near_misses_never_differ_from_clarabel(loss, penalties, lam, intercept, nonneg):
    def penalty(b):
        return sum((PENALTIES | NEAR_PENALTIES)[name](b) for name in penalties)

    problem = regression((LOSSES | NEAR_LOSSES)[loss], penalty, lam, intercept, nonneg=nonneg)
    assert ri.solve(problem, "CLARABEL") == pytest.approx(problem.solve("CLARABEL"), rel=1e-6, abs=1e-6)


SIGNAL_PENALTIES = {
    "tv": cp.tv,
    "sparse": lambda t: cp.norm1(cp.diff(t)) + 0.3 * cp.norm1(t),
    "edge weights": lambda t: w[1:] @ cp.abs(t[1:] - t[:-1]),
    "dense operator": lambda t: cp.norm1(np.diff(np.eye(N), axis=0) @ t),
    "trend": lambda t: cp.norm1(cp.diff(t, 2)),
    "quadratic trend": lambda t: cp.norm1(sp.csr_array(np.diff(np.eye(N), 3, axis=0)) @ t),
    "nearly isotonic": lambda t: cp.sum(cp.pos(t[:-1] - t[1:])),
    "soft threshold": cp.norm1,
}


@pytest.mark.parametrize("weights", [np.ones(N), w], ids=["even", "weighted"])
@pytest.mark.parametrize("penalty", SIGNAL_PENALTIES)
def test_signals(penalty, weights):
    t = cp.Variable(N)
    problem = cp.Problem(cp.Minimize(3 * weights @ cp.square(t - y) + 2 * SIGNAL_PENALTIES[penalty](t)))
    solved = agrees_with_clarabel(problem)
    assert solved.route == "fast", solved.reason


def test_images():
    t = cp.Variable(X.shape)
    steps = cp.sum(cp.abs(cp.diff(t, axis=0))) + cp.sum(cp.abs(cp.diff(t, axis=1)))
    for penalty in (cp.tv(t), steps):
        solved = agrees_with_clarabel(cp.Problem(cp.Minimize(cp.sum_squares(t - X) / 2 + 0.3 * penalty)))
    assert solved.route == "fast"


def test_matrix_and_column_variables():
    B = cp.Variable((P, 2))
    b0 = cp.Variable(2)
    column = cp.Variable((P, 1))
    fitted = X @ B + cp.outer(np.ones(N), b0)
    multitask = cp.norm(fitted - np.column_stack([y, counts]), "fro") ** 2 + 9 * cp.mixed_norm(B, 2, 1)
    lasso = cp.sum_squares((column.T @ X.T).T - y[:, None]) + 9 * cp.norm(column, 1)
    for objective in (multitask, lasso):
        assert agrees_with_clarabel(cp.Problem(cp.Minimize(objective))).route == "fast"


@pytest.mark.parametrize(("atom", "response"), [(cp.logistic, labels), (cp.exp, counts)])
@pytest.mark.parametrize("design", [X, sp.csr_array(X)], ids=["dense", "sparse"])
def test_response_folded_into_the_design(atom, response, design):
    b = cp.Variable(P)
    problem = cp.Problem(cp.Maximize(response @ design @ b - cp.sum(atom(design @ b)) - cp.norm1(b)))
    assert agrees_with_clarabel(problem).route == "fast"


CONSTRAINTS = {
    "signs": (lambda b: [b >= 0], cp.sum_squares),
    "box": (lambda b: [b >= -0.1, b <= 0.3 * factors], cp.norm1),
    "simplex": (lambda b: [b >= 0, cp.sum(b) == 1], lambda b: 0),
    "ball": (lambda b: [cp.norm1(b) <= 0.5], lambda b: 0),
    "sizes": (lambda b: [cp.abs(b) <= 0.2], cp.norm1),
    "round ball": (lambda b: [cp.sum(b**2) <= 0.3], lambda b: 0),
    "linear cost": (lambda b: [b >= 0], lambda b: factors @ b),
    "loop": (lambda b: [*(b[j] <= 0.1 * j for j in range(P)), b[4] == 0.2, b[5] == 0.1], cp.sum_squares),
    "monotone": (lambda b: [cp.diff(b) <= 0], lambda b: 0),
}


def duals_agree_with_clarabels(problem):
    solved = ri.solve(problem)
    assert solved.route == "fast", solved.reason
    ours = [each.dual_value for each in problem.constraints]
    assert solved == pytest.approx(problem.solve("CLARABEL"), rel=1e-6)
    for dual, constraint in zip(ours, problem.constraints, strict=True):
        assert np.shape(dual) == np.shape(constraint.dual_value)
        np.testing.assert_allclose(dual, constraint.dual_value, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("loss", ["weighted", "logistic", "huber", "unsquared"])
@pytest.mark.parametrize("name", CONSTRAINTS)
def test_constraints_get_their_duals(name, loss):
    b = cp.Variable(P)
    constraints, penalty = CONSTRAINTS[name]
    objective = LOSSES[loss](X @ b + cp.Variable()) + 0.1 * penalty(b)
    duals_agree_with_clarabels(cp.Problem(cp.Maximize(-objective), constraints(b)))


@pytest.mark.parametrize("name", ["box", "simplex", "monotone"])
def test_a_piecewise_linear_loss_gets_its_duals(name):
    b = cp.Variable(P)
    constraints, penalty = CONSTRAINTS[name]
    objective = LOSSES["pinball"](X @ b + cp.Variable()) + 0.1 * penalty(b)
    duals_agree_with_clarabels(cp.Problem(cp.Minimize(objective), constraints(b)))


@pytest.mark.parametrize("order", [lambda t: cp.diff(t) >= 0, lambda t: 2 * t[1:] <= 2 * t[:-1]])
def test_isotonic_regression(order):
    t = cp.Variable(N)
    duals_agree_with_clarabels(cp.Problem(cp.Minimize(w @ cp.square(t - y)), [order(t)]))


def test_isotonic_regression_by_a_norm_and_a_loop():
    t = cp.Variable(N)
    problem = cp.Problem(cp.Minimize(3 * cp.norm(t - y) + 1), [t[i] <= t[i + 1] for i in range(N - 1)])
    duals_agree_with_clarabels(problem)
    assert hasattr(ri.solve(problem).fit, "knots")


def test_a_norm_that_vanishes_leaves_no_multiplier():
    b = cp.Variable(P)
    problem = cp.Problem(cp.Minimize(cp.norm(X @ b - X @ factors)), [b >= 0])
    assert agrees_with_clarabel(problem).route == ri.solve(problem).route == "fast"
    assert not problem.constraints[0].dual_value.any()


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("loss", ["exposures", "margins", "huber", "squared hinge"])
def test_signals_under_other_losses(loss, order):
    t = cp.Variable(N)
    solved = agrees_with_clarabel(cp.Problem(cp.Minimize(LOSSES[loss](t) + cp.norm1(cp.diff(t, order)))))
    assert hasattr(solved.fit, "knots"), solved.reason


def test_a_problem_with_no_solution_is_not_fitted(monkeypatch):
    monkeypatch.delattr(route, "_fit")
    b = cp.Variable(P)
    objective = cp.sum_squares(X @ b - y) + cp.norm1(b)
    assert ri.solve(cp.Problem(cp.Minimize(objective), [factors @ b >= 1, factors @ b <= 0])) == np.inf
    assert ri.solve(cp.Problem(cp.Maximize(cp.Variable() - objective))) == np.inf


@pytest.mark.parametrize("bounds", [[-0.1, 0.4], [-factors / 9, None]])
def test_variables_with_bounds(bounds):
    assert agrees_with_clarabel(regression(LOSSES["weighted"], cp.norm1, bounds=bounds)).route == "fast"


@pytest.mark.parametrize("penalty", [lambda B: cp.sum(cp.abs(B)), lambda B: cp.mixed_norm(B, 2, 1)])
def test_multinomial(penalty):
    B = cp.Variable((P, 3))
    eta = X @ B + cp.outer(np.ones(N), cp.Variable(3))
    classes = np.digitize(y, [0.3, 1.5])
    for own in (cp.multiply(np.eye(3)[classes], eta), eta[np.arange(N), classes]):
        objective = cp.sum(cp.log_sum_exp(eta, axis=1)) - cp.sum(own) + penalty(B)
        solved = agrees_with_clarabel(cp.Problem(cp.Minimize(objective)))
        assert solved.route == "fast" and "logsumexp" in solved.reason


def test_banded_problems_are_left_to_cvxpy():
    t = cp.Variable(300)
    series = np.resize(y, 300)
    blur = sp.diags_array([1.0, 2.0, 1.0], offsets=[-1, 0, 1], shape=(300, 300))
    trend = cp.sum_squares(t - series) + 1600 * cp.sum_squares(cp.diff(t, 2))
    for objective in (trend, cp.sum_squares(blur @ t - series) + cp.tv(t)):
        assert "banded" in agrees_with_clarabel(cp.Problem(cp.Minimize(objective))).reason


def test_parameters_are_read_at_each_solve():
    b = cp.Variable(P)
    lam = cp.Parameter(nonneg=True)
    response = cp.Parameter(N)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(X @ b - response) / (2 * N) + lam * cp.norm1(b)))
    with pytest.raises(cp.error.ParameterError):
        ri.solve(problem)
    for lam.value, response.value in ((0.1, y), (0.3, counts)):
        assert problem.solve(method="riata").fit.lam == pytest.approx(lam.value)
        expected = ri.lasso(X, response.value, intercept=False).fit(lam.value)
        np.testing.assert_allclose(b.value, expected.coef, atol=1e-9)
        assert problem.value == pytest.approx(expected.objective)


def test_a_models_own_problem_is_recognised():
    for loss in (y, ri.Binomial(labels, weights=w), ri.Poisson(counts, offset=w)):
        model = ri.elastic_net(X, loss, l1_ratio=0.5, standardize=True)
        solved = ri.solve(model.problem(0.02))
        assert solved.route == "fast"
        assert solved == pytest.approx(model.fit(0.02).objective)


def test_other_problems_keep_cvxpys_behaviour(capsys):
    b = cp.Variable(P)
    objective = cp.Minimize(cp.sum_squares(X @ b - y) + cp.norm1(b))
    program = cp.Problem(cp.Minimize(cp.sum(b)), [X @ b >= -1, b >= -5])
    expected = program.solve()
    chosen = program.solver_stats.solver_name.lower()
    assert ri.solve(program, verbose=True) == pytest.approx(expected)
    assert f"route {chosen}; " in capsys.readouterr().out
    assert program.solve("SCS", method="riata", eps=1e-3).route == "scs"
    whole = cp.Variable(2, integer=True)
    assert ri.solve(cp.Problem(cp.Minimize(cp.norm1(whole - 0.75)))) == pytest.approx(0.5)
    assert ri.solve(cp.Problem(objective, [b >= 1, b <= 0])) == np.inf
    assert ri.solve(unbounded := cp.Problem(cp.Minimize(cp.norm1(b) - 2 * b[0]))) == -np.inf
    assert unbounded.status == "unbounded"
    with pytest.raises(cp.error.DCPError):
        ri.solve(cp.Problem(cp.Minimize(cp.sum_squares(X @ b - y) - cp.norm1(b))))
    with pytest.raises(cp.error.SolverError):
        ri.solve(regression(LOSSES["sum_squares"], cp.norm1, integer=True), solver="CLARABEL")
    with pytest.raises(TypeError, match=r"cvxpy\.Problem"):
        ri.solve(objective)


def test_a_wrong_recognition_is_caught_by_the_problems_own_objective(monkeypatch):
    declared = route.regression

    def slightly_off(*args):
        found = declared(*args)
        return replace(found, lam=1.0001 * found.lam)

    monkeypatch.setattr(route, "regression", slightly_off)
    assert "differs" in agrees_with_clarabel(regression(LOSSES["sum_squares"], cp.norm1)).reason


@pytest.mark.parametrize(
    "imports", ["riata, sys; assert 'cvxpy' not in sys.modules; import cvxpy", "cvxpy, riata"]
)
def test_the_method_is_registered_in_either_order(imports):
    script = f"import {imports}; assert 'riata' in cvxpy.Problem.REGISTERED_SOLVE_METHODS"
    subprocess.run([sys.executable, "-c", script], check=True)
