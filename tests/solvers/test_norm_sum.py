"""Sums of norms of linear maps: how they are read, solved and certified."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import riata as ri
from riata.certificate.norm_sum import NormSumConditions, witnessed_kkt
from riata.certificate.step import proximal_step
from riata.problem.norm_sum import norm_sum_of
from riata.problem.units import units_of
from riata.solvers.base import Settings
from riata.solvers.conic.norms.solver import NormSumSolver
from riata.solvers.conic.reference import Reference

SIZE = 12
SOLVER = NormSumSolver()


def grid(b):
    return cp.reshape(b, (4, 3), order="C")


PENALTIES = {
    "isotropic": lambda b: cp.tv(grid(b)),
    "fused rows": lambda b: cp.sum(cp.norm(cp.diff(grid(b)), axis=1)),
    "bends": lambda b: cp.norm1(cp.diff(b, 2)) + 0.3 * cp.norm(b[:4] + b[4:8]),
    "one-sided": lambda b: cp.sum(cp.pos(cp.diff(b, 2) - 0.1)) + cp.norm(2 * cp.diff(b) - 1),
}


def problem_of(penalty, design, loss, seed):
    rng = np.random.default_rng(seed)
    X = {
        "identity": np.eye(SIZE),
        "sparse": sp.csr_array(sp.random(40, SIZE, 0.3, random_state=seed)),
        "tall": rng.standard_normal((30, SIZE)) * rng.uniform(0.1, 10, SIZE),
    }[design]
    eta = X @ np.repeat([1.0, -1.0], SIZE // 2)
    y = eta / eta.std() + rng.standard_normal(len(eta))
    response = (
        y * 10.0 ** rng.integers(-3, 4) if loss == "gaussian" else ri.Poisson(1 + rng.poisson(np.exp(y)))
    )
    model = ri.Model(X, response, ri.CustomPenalty(PENALTIES[penalty]), intercept=design != "identity")
    return model.declaration.problem


@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_reading_has_the_value_of_the_formula(penalty):
    problem = problem_of(penalty, "tall", "gaussian", 0)
    units = units_of(problem)
    coef = np.random.default_rng(0).standard_normal(SIZE)
    sizes = norm_sum_of(problem).sizes(coef * problem.norms / units.predictor_scale)
    assert units.cost * sizes == pytest.approx([0, problem.bounded_size(coef)])


@pytest.mark.parametrize(
    "fn", [lambda b: cp.norm_inf(cp.diff(b)), lambda b: cp.norm(cp.pos(cp.diff(b))), cp.log_sum_exp]
)
def test_other_formulas_are_not_read_as_such_sums(fn):
    model = ri.Model(np.eye(SIZE), np.arange(SIZE), ri.CustomPenalty(fn))
    assert SOLVER.refuses(model.declaration.problem)


@settings(max_examples=20)
@given(
    st.sampled_from(list(PENALTIES)),
    st.sampled_from(["identity", "sparse"]),
    st.sampled_from(["gaussian", "poisson"]),
    st.integers(0, 1000),
)
def test_the_path_agrees_with_the_reference(penalty, design, loss, seed):
    problem = problem_of(penalty, design, loss, seed)
    assert SOLVER.refuses(problem) is None
    lams = units_of(problem).gradient * np.array([1.0, 0.2, 0.02])
    found = SOLVER.path(problem, lams, Settings())
    assert (found.kkt <= 1e-6).all()
    assert proximal_step(problem, replace(found.point(1), witness=None)).kkt <= 1e-6
    reference = Reference("clarabel").path(problem, lams[2:], Settings()).point(0)
    assert problem.objective(found.point(2)) == pytest.approx(problem.objective(reference), rel=1e-7)


@pytest.mark.parametrize("design", ["identity", "sparse"])
def test_lam_max_is_where_the_last_rows_merge(design):
    problem = problem_of("fused rows", design, "poisson", 1)
    found = SOLVER.path(problem, SOLVER.lam_max(problem) * np.array([1, 0.9999]), Settings())
    assert len(np.unique(found.point(0).coef)) == 3
    assert len(np.unique(found.point(1).coef)) > 3


def test_a_witness_does_not_certify_another_point():
    problem = problem_of("isotropic", "sparse", "gaussian", 2)
    point = SOLVER.path(problem, np.array([0.05 * units_of(problem).gradient]), Settings()).point(0)
    assert witnessed_kkt(problem, point) <= 1e-7
    assert NormSumConditions(problem, point).suboptimality() <= 1e-4
    for wrong in (replace(point, coef=1.001 * point.coef), replace(point, lam=1.001 * point.lam)):
        assert witnessed_kkt(problem, wrong) is None
    assert NormSumConditions(problem, replace(point, coef=1.5 * point.coef)).suboptimality() > 1e-3


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_ties_are_exact_for_any_formula(solver):
    rng = np.random.default_rng(0)
    y = np.repeat([0.0, 3, 1, 4, -2, 2], 10) + 0.1 * rng.standard_normal(60)
    penalty = ri.CustomPenalty(lambda b: cp.sum(cp.maximum(b[1:] - b[:-1], 2 * (b[:-1] - b[1:]))))
    fit = ri.Model(np.eye(60), y, penalty, intercept=False).fit(0.03, solver=solver)
    steps = abs(np.diff(fit.coef))
    assert np.count_nonzero(steps) == np.count_nonzero(steps > 1e-6) < 12
