import numpy as np
import pytest
from numpy.testing import assert_allclose

from riata._numerics.axes import principal_axes
from riata._numerics.group_norms import norm_derivatives
from riata._numerics.line_search import Line, backtrack
from riata._numerics.newton import damped_newton


def newton_line(x, residual):
    """For sqrt(1 + x^2), on which full Newton steps diverge from |x| > 1."""
    step = -x * (1 + x**2)
    value = np.hypot(1, x)
    return Line(lambda t: (np.hypot(1, x + t * step), x + t * step), value, x / value * step)


def test_the_line_search_makes_newton_converge_from_afar():
    result = damped_newton(30.0, abs, newton_line, tol=1e-12, max_steps=30)
    assert result.status == "converged" and abs(result.state) <= 1e-12
    result = damped_newton(30.0, abs, newton_line, tol=1e-12, max_steps=1)
    assert (result.status, result.steps, result.residual) == ("out of steps", 1, abs(result.state))


@pytest.mark.parametrize(("residual", "steps"), [(1e-10, 2), (1e-3, 5)])
def test_steps_without_progress_stall(residual, steps):
    flat = Line(lambda t: (1.0, None), 1.0)
    result = damped_newton(
        None, lambda _: residual, lambda *_: flat, tol=0, max_steps=50, patience=2, early_patience=5
    )
    assert (result.status, result.steps) == ("stalled", steps)


def test_a_failed_search_keeps_the_state_and_is_reported_as_length_zero():
    lengths = []

    def adapt(state, length):
        lengths.append(length)
        return state

    uphill = Line(lambda t: (2.0, "moved"), 1.0)
    for hook in (None, adapt):
        result = damped_newton("start", len, lambda *_: uphill, tol=0, max_steps=9, patience=3, adapt=hook)
        assert (result.status, result.state) == ("stalled", "start")
    assert lengths == [0, 0, 0]


def test_interpolation_finds_the_minimum_of_a_parabola():
    line = Line(lambda t: ((t - 0.2) ** 2, None), 0.04, -0.4, shrink=None)
    assert backtrack(line).length == pytest.approx(0.2)


@pytest.mark.parametrize("shrink", [0.5, None])
def test_a_trial_that_is_not_a_number_is_refused(shrink):
    line = Line(lambda t: (-np.sqrt(1 - t) * t, None), 0.0, -1.0, length=1e3, shrink=shrink)
    assert 0 < backtrack(line).length < 1


def test_dependent_columns_give_the_solution_of_least_norm(rng):
    A = rng.standard_normal((9, 2)) @ rng.standard_normal((2, 4))
    y = rng.standard_normal(9)
    assert_allclose(principal_axes(A, rtol=1e-11).solve_normal(A.T @ y), np.linalg.lstsq(A, y)[0])


def test_derivatives_of_group_norms_match_differences(rng):
    group_of = np.array([0, 1, -1, 0, 2, 1, 0])
    weights = np.array([0.5, 2.0, 1.0])
    scales = rng.uniform(0.5, 2, 7)
    x = rng.standard_normal(7) * (group_of != 2)
    direction = 1e-6 * rng.standard_normal(7) * (group_of != 2)

    def value(x):
        return sum(w * np.linalg.norm((scales * x)[group_of == g]) for g, w in enumerate(weights))

    def gradient(x):
        return norm_derivatives(x, group_of, weights, scales).diagonal * x

    root = norm_derivatives(x, group_of, weights, scales).hessian_root(group_of)
    assert_allclose(2 * gradient(x) @ direction, value(x + direction) - value(x - direction), rtol=1e-6)
    change = gradient(x + direction) - gradient(x - direction)
    assert_allclose(2 * root.T @ (root @ direction), change, rtol=1e-6)
