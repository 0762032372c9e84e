from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import riata as ri
from riata.certificate import verified_residual
from riata.solvers import dispatch
from riata.solvers.base import Settings
from riata.solvers.conic.interior import InteriorPointSolver

SOLVER = InteriorPointSolver()


def rows(b, size):
    return cp.reshape(b, (-1, size), order="C")


def flat(b):
    return cp.vec(b, order="C")


def k_support(b):
    share, cost = cp.Variable(b.size), cp.Variable(b.size)
    rules = [cp.SOC(cost + share, cp.vstack([2 * flat(b), cost - share])), share <= 1, cp.sum(share) <= 3]
    return cp.sum(cost) / 2, rules


def hierarchy(b):
    sizes, budget = cp.abs(rows(b, 4)), cp.Variable(b.size // 4)
    return cp.sum(budget), [sizes[:, 0] <= budget, cp.sum(sizes[:, 1:], axis=1) <= budget]


def norms(b, size):
    return cp.sum(cp.norm(rows(b, size), 2, axis=1))


def inequalities(b):
    return [np.random.default_rng(0).standard_normal((5, b.size)) @ flat(b) <= 0.1]


def l1(b):
    return cp.sum(cp.abs(b))


# The penalty and the constraints
CASES = {
    "k-support": (k_support, None),
    "hierarchy": (hierarchy, None),
    "generalised": (lambda b: l1(b) + l1(cp.diff(flat(b), 2)), None),
    "exclusive": (lambda b: cp.sum_squares(cp.sum(cp.abs(rows(b, 4)), axis=1)), None),
    "berhu": (lambda b: l1(b) + cp.sum_squares(cp.pos(cp.abs(b) - 0.5)), None),
    "largest": (lambda b: cp.sum(cp.max(cp.abs(rows(b, 4)), axis=1)), None),
    "overlapping": (lambda b: norms(b, 4) + norms(flat(b)[2:-2], 4), None),
    "one long norm": (lambda b: l1(b) + cp.norm(flat(b)), None),
    "inequalities": (l1, inequalities),
    "zero sum": (l1, lambda b: [cp.sum(b) == 0]),
    "simplex": (cp.sum_squares, lambda b: [b >= 0, cp.sum(b) == 1]),
    "monotone": (l1, lambda b: [cp.diff(flat(b)) <= 0]),
}
LOSSES = {
    "gaussian": ri.Gaussian,
    "binomial": lambda y: ri.Binomial(y > np.median(y)),
    "cox": lambda y: ri.Cox(np.exp(-y), np.ones(len(y))),
    "multinomial": lambda y: ri.Multinomial(np.argsort(np.argsort(y)) % 3),
}


def unread(name, loss="gaussian", n=30, p=12, seed=0, **options):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) * rng.uniform(0.5, 2, p)
    y = 2 * X[:, 0] + X[:, 1] + rng.standard_normal(n)
    penalty, constraints = CASES[name]
    model = ri.Model(X, LOSSES[loss](y), ri.CustomPenalty(penalty), constraints=constraints, **options)
    return model, model.declaration.problem.as_written


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@given(
    st.sampled_from(list(CASES)),
    st.sampled_from(list(LOSSES)),
    st.sampled_from([(30, 12), (20, 80)]),
    st.integers(0, 1000),
    st.booleans(),
)
def test_agrees_with_the_reference(name, loss, shape, seed, intercept):
    _, problem = unread(name, loss, *shape, seed, intercept=intercept)
    lams = np.array([0.2, 0.1, 0.05])
    fast = dispatch.solve(problem, SOLVER, lams, Settings())
    reference = dispatch.solve(problem, dispatch.choose(problem, "clarabel"), lams[2:], Settings())
    assert fast.solvers == ["fast"] * 3 and fast.kkt.max() <= 1e-6
    assert problem.objective(fast.point(2)) == pytest.approx(problem.objective(reference.point(0)), rel=1e-7)


@pytest.mark.parametrize("name", CASES)
def test_lam_max_is_where_the_fit_stops_and_the_path_is_certified_without_its_witness(name):
    _, problem = unread(name, n=20, p=24)
    top = SOLVER.lam_max(problem)
    assert (top is None) == (name in ("k-support", "exclusive", "simplex"))
    path = dispatch.solve(problem, SOLVER, (top or 10) * np.array([3, 1, 0.999, 0.3]), Settings())
    coefs = path.coefs.toarray()
    assert path.solvers == ["fast"] * 4
    assert verified_residual(problem, replace(path.point(3), witness=None), 1e-6) <= 1e-8
    assert (coefs[3] == 0).any() or name in ("monotone", "simplex")
    if top:
        assert not coefs[:2].any() and coefs[2].any()


def test_the_witness_of_another_point_proves_nothing():
    _, problem = unread("hierarchy")
    point = dispatch.solve(problem, SOLVER, np.array([0.1]), Settings()).point(0)
    assert verified_residual(problem, point, 1e-6) <= 1e-9
    for wrong in (replace(point, lam=0.1001), replace(point, coef=1.001 * point.coef)):
        assert verified_residual(problem, wrong, 1e-6) > 1e-6


def test_a_model_that_nobody_has_recognised_takes_the_fast_route():
    model, _ = unread("hierarchy")
    assert model.fit(0.1).solver == model.fit(0.1, solver="fast").solver == "fast"


def test_constraints_that_nothing_meets_are_named(small):
    model = ri.Model(
        *small, ri.CustomPenalty(hierarchy), constraints=lambda b: [b[0] >= b[1] + 1, b[1] >= b[0]]
    )
    with pytest.raises(ri.InfeasibleError):
        model.fit(0.1)


def test_a_penalty_with_no_kink_has_no_lam_max(small):
    model = ri.Model(*small, ri.CustomPenalty(lambda b: cp.sum(cp.abs(b) ** 1.5)))
    assert SOLVER.lam_max(model.declaration.problem.as_written) is None


def test_the_wrong_end_of_a_narrow_box_is_not_certified(small):
    model = ri.Model(*small, ri.CustomPenalty(hierarchy), bounds=(0, 1e-8))
    fit = model.fit(0.01)
    assert fit.coef[0] == 1e-8 and model.certify(fit.coef, fit.intercept, 0.01).ok
    assert not model.certify(fit.coef * [0, 1, 1, 1], fit.intercept, 0.01).ok
