"""`ri.solve` on hard problems, and what riata leaves in the caller's process."""

import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import cvxpy as cp
import numpy as np
import pytest

import riata as ri

RNG = np.random.default_rng(0)
X = RNG.standard_normal((200, 4))
Y = 2 * X[:, 0] + RNG.standard_normal(200)


def lasso(X, y, lam, constraints=lambda b: []):
    b = cp.Variable(X.shape[1])
    return cp.Problem(cp.Minimize(cp.sum_squares(X @ b - y) + lam * cp.norm1(b)), constraints(b)), b


@pytest.mark.parametrize("unit, of_x", [(1e6, 1.0), (1e12, 1.0), (1e9, 1e-4), (1e12, 1e-4)])
def test_a_problem_that_clarabel_calls_infeasible_is_solved(unit, of_x):
    usual, expected = lasso(X, Y, 1.0, lambda b: [b >= 0])
    usual.solve(solver="CLARABEL")
    problem, b = lasso(of_x * X, unit * Y, unit * of_x, lambda b: [b >= 0])
    assert ri.solve(problem) == pytest.approx(unit**2 * usual.value, rel=1e-6)
    assert problem.status == "optimal"
    np.testing.assert_allclose(b.value * of_x / unit, expected.value, atol=1e-5)
    duals = problem.constraints[0].dual_value / (unit * of_x)
    left_over = duals - 2 * X.T @ (X @ expected.value - Y)  # a subgradient of the l1 norm
    assert abs(left_over).max() < 1.001 and duals.min() > -1e-6 and abs(duals @ expected.value) < 1e-4


@pytest.mark.parametrize("unit", [1.0, 1e6, 1e9])
def test_true_verdicts_stand(unit):
    infeasible, b = lasso(X, unit * Y, 1.0, lambda b: [b >= 1, cp.sum(b) <= 2])
    unbounded = cp.Problem(cp.Minimize(cp.square(b[0] - unit) - b[1]), [b >= 0])
    assert ri.solve(infeasible, "CLARABEL") == np.inf and infeasible.status == "infeasible"
    ri.solve(unbounded, "CLARABEL")
    assert unbounded.status != "optimal"


def test_nearly_dependent_columns_take_the_fast_fit():
    rng = np.random.default_rng(0)
    start = 1.4e9 + rng.uniform(0, 3e8, 500)
    seconds = rng.uniform(0, 5, 500)
    y = seconds + 0.1 * rng.standard_normal(500)
    b = cp.Variable(2)
    residual = np.c_[start, start + seconds] @ b + cp.Variable() - y
    solved = ri.solve(cp.Problem(cp.Minimize(cp.sum_squares(residual) / 1000 + 0.01 * cp.norm1(b))))
    assert solved.route == "fast" and solved < 0.026


def test_threads_leave_the_warning_filters_alone():
    ri.solve(lasso(X, Y, 1.0)[0])
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        routes = {
            solved.route for solved in pool.map(ri.solve, [lasso(X, Y, lam)[0] for lam in range(1, 17)])
        }
    assert routes == {"fast"} and warnings.filters == before


def test_the_number_pickles_without_the_rows():
    solved = ri.solve(lasso(X, Y, 1.0)[0])
    stored = pickle.dumps(solved)
    assert not any(value.tobytes() in stored for value in (Y[3], -Y[3], X[3, 1]))
    assert pickle.loads(stored) == solved and pickle.loads(stored).route == "fast"


@pytest.mark.parametrize(
    "imports",
    [
        "import riata; reload(riata); reload(riata._registration); reload(riata); import cvxpy",
        "import riata; find_spec('cvxpy'); import cvxpy",
        "import cvxpy, riata; reload(riata)",
    ],
)
def test_the_method_is_registered_and_no_hook_is_left(imports):
    script = f"""
import sys
from importlib import reload
from importlib.util import find_spec
{imports}
assert "riata" in cvxpy.Problem.REGISTERED_SOLVE_METHODS
assert not [finder for finder in sys.meta_path if finder.__module__.startswith("riata")]
assert cvxpy.__loader__ is cvxpy.__spec__.loader and "riata" not in type(cvxpy.__loader__).__module__
assert "exec_module" not in vars(cvxpy.__loader__)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_version():
    assert ri.__version__ == version("riata")
