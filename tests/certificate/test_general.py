import cvxpy as cp
import numpy as np
import pytest
from written import (
    Length,
    data,
    formulas_stay_unread,  # noqa: F401
    l1,
    l1_by_epigraph,
    unread,
)

import riata as ri
from riata.certificate.general import GeneralCertifier

X, Y = data()


def absolute(eta, y):
    return cp.abs(eta - y)


with unread():
    MODELS = {
        "linear": ri.Model(X, Y, ri.CustomPenalty(cp.norm_inf)),
        "auxiliary": ri.Model(X, Y, ri.CustomPenalty(l1_by_epigraph)),
        "second order": ri.Model(X, ri.Binomial(Y > 0), ri.CustomPenalty(cp.norm2) + ri.L1()),
        "exponential": ri.Model(X, Y, ri.CustomPenalty(lambda b: cp.log_sum_exp(cp.hstack([b, -b])))),
        "constrained": ri.lasso(X, Y, constraints=lambda b: [cp.norm2(b) <= 0.5]),
        "custom loss": ri.group_lasso(X, ri.CustomLoss(absolute, Y), [0, 0, 1, 1, 2, 2]),
        "numpy": ri.Model(X, Y, Length() + ri.L1()),
    }


@pytest.mark.parametrize("name", MODELS)
def test_passes_the_right_answer_and_no_other(name):
    model = MODELS[name]
    fit, other = model.path([0.05, 0.2], tol=1e-8)
    assert model.certify(fit.coef, fit.intercept, 0.05).kkt < 1e-8
    assert not model.certify(other.coef, other.intercept, 0.05).ok
    assert not model.certify(fit.coef, fit.intercept + 1e-3, 0.05).ok
    for nudge in 1e-4 * np.eye(6):
        assert not model.certify(fit.coef + nudge, fit.intercept, 0.05).ok


def test_an_infeasible_optimum_of_the_free_problem_fails():
    free = ri.lasso(X, Y).fit(0.05)
    model = MODELS["constrained"]
    assert not model.certify(free.coef, free.intercept, 0.05).ok
    (limit,) = model.explain(free.coef, free.intercept, 0.05).limits
    assert limit.violated and limit.slack == pytest.approx(0.5 - np.linalg.norm(free.coef))


def test_equals_the_separable_residual_where_both_apply(rng):
    coef = rng.standard_normal(6)
    general = ri.Model(X, Y, ri.CustomPenalty(l1)).certify(coef, 0.1, 0.2)
    assert general.kkt == pytest.approx(ri.lasso(X, Y).certify(coef, 0.1, 0.2).kkt, rel=1e-9)


@pytest.mark.parametrize("loss, power", [(ri.Gaussian, 1), (lambda y: ri.CustomLoss(absolute, y), 0)])
def test_is_free_of_units(loss, power):
    coef = np.array([0.8, -0.7, 0.3, 0, 0, 0.1])

    def kkt(of_y, of_columns):
        penalty = ri.CustomPenalty(lambda b: cp.norm2(cp.multiply(of_columns, b)))
        model = ri.Model(X * of_columns, loss(of_y * Y), penalty)
        return model.certify(of_y * coef / of_columns, 0.0, 0.1 * of_y**power).kkt

    assert kkt(1e6, np.logspace(-4, 4, 6)) == pytest.approx(kkt(1.0, np.ones(6)), rel=1e-4)


def test_explain_gives_the_multipliers_that_cvxpy_finds():
    model = ri.lasso(
        10 * X, Y, standardize=True, constraints=lambda b: [cp.sum(b) == 0, b[:2] <= [0.03, 1.0]]
    )
    fit, problem = model.fit(0.05), model.problem(0.05)
    problem.solve(solver="CLARABEL")
    table = fit.explain()
    assert [limit.name for limit in table.limits] == ["constraint 0", "constraint 1[0]", "constraint 1[1]"]
    duals = np.hstack([constraint.dual_value for constraint in problem.constraints])
    np.testing.assert_allclose([limit.multiplier for limit in table.limits], duals, atol=1e-4)
    np.testing.assert_allclose([limit.slack for limit in table.limits], [0, 0, 1 - fit.coef[1]], atol=1e-12)
    np.testing.assert_allclose(table["gradient"] + table["threshold"] * table["subgradient"], 0, atol=1e-10)
    assert all(condition.holds for condition in table.conditions)


def test_explain_lists_bounds_beside_a_custom_penalty():
    fit = ri.Model(X, Y, ri.CustomPenalty(cp.norm2), bounds=(0, None)).fit(0.05)
    held = [limit.multiplier > 1e-9 for limit in fit.explain().limits]
    np.testing.assert_array_equal(held, fit.coef == 0)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "numpy"])
def test_the_gap_is_the_excess_over_the_least_objective(name):
    model = MODELS[name]
    problem = model.problem(0.05)
    least, fit = problem.solve(solver="CLARABEL"), model.fit(0.05)
    wrong = model.certify(0.9 * fit.coef, fit.intercept, 0.05)
    written, gap = wrong.problem.as_written, GeneralCertifier().gap
    excess = written.objective(wrong.point) - least
    assert 0 <= gap(written, fit.certificate.point) < 1e-10
    assert gap(written, wrong.point) == pytest.approx(excess, abs=1e-7)
    assert wrong.gap >= excess - 1e-7


def test_an_infeasible_point_has_no_finite_gap():
    assert MODELS["constrained"].certify(np.ones(6), 0.0, 0.05).gap == np.inf


def test_explain_separates_a_constraint_from_the_penalty():
    fit = ri.lasso(X, Y, constraints=lambda b: [cp.sum(b) == 0]).fit(0.1)
    table, active = fit.explain(), fit.coef != 0
    gradient = X.T @ (fit.predict(X) - Y) / len(Y)
    np.testing.assert_allclose(table["gradient"], gradient + table.limits[0].multiplier, atol=1e-10)
    np.testing.assert_allclose(table["threshold"], 0.1)
    np.testing.assert_allclose(table["subgradient"][active], np.sign(fit.coef[active]))


def test_explain_points_at_a_wrong_intercept():
    model = MODELS["linear"]
    fit = model.fit(0.05)
    assert "intercept" not in fit.explain().conditions[0].evidence
    assert "intercept" in model.explain(fit.coef, fit.intercept + 0.1, 0.05).conditions[0].evidence
