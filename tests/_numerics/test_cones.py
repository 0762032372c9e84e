from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
import scs

from riata._numerics.cones.faces import face
from riata._numerics.cones.program import Program, solve

# Each has a known minimiser of ||x - v||^2 / 2 + h(x), and needs another kind of cone.
V = np.array([3.0, -1.0, 0.2, 0.5, 2.0, -4.0])
LEFT, VALUES, RIGHT = np.linalg.svd(V.reshape(2, 3), full_matrices=False)
CASES = {
    "linear": (cp.norm1, np.sign(V) * np.maximum(abs(V) - 1, 0)),
    "second order": (cp.norm2, V * (1 - 1 / np.linalg.norm(V))),
    "semidefinite": (
        lambda x: 4 * cp.normNuc(cp.reshape(x, (2, 3), order="C")),
        (LEFT * np.maximum(VALUES - 4, 0) @ RIGHT).ravel(),
    ),
    "exponential": (lambda x: -cp.sum(cp.log(x)), (V + np.sqrt(V**2 + 4)) / 2),
}


def nearest(name):
    x = cp.Variable(6, name="x")
    return Program([cp.sum_squares(x - V) / 2, CASES[name][0](x)], [], {x: 1.0}, 1.0)


@pytest.mark.parametrize("solver", ["clarabel", "scs"])
@pytest.mark.parametrize("name", CASES)
def test_polish_reaches_rounding(name, solver):
    program = nearest(name)
    answer = solve(program.form([1, 1]), solver)
    np.testing.assert_allclose(program.value(answer, "x"), CASES[name][1], atol=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_face_is_the_derivative_of_the_projection(name, rng):
    form = nearest(name).form([1, 1])

    def project(v):
        rotation, slopes = face(form.cones, v)
        return rotation.T @ (slopes * (rotation @ v))

    for _ in range(10):
        v, direction = rng.standard_normal((2, len(form.b)))
        rotation, slopes = face(form.cones, v)
        difference = (project(v + 1e-6 * direction) - project(v - 1e-6 * direction)) / 2e-6
        np.testing.assert_allclose(rotation.T @ (slopes * (rotation @ direction)), difference, atol=1e-6)


def test_power_cones_are_solved_without_a_polish():
    x = cp.Variable(3, name="x")
    program = Program([x[0] + x[1]], [cp.PowCone3D(x[0], x[1], x[2], 0.5), x[2] == 1], {x: 1.0}, 1.0)
    np.testing.assert_allclose(program.value(solve(program.form([1])), "x"), 1, atol=1e-4)


def test_scs_prints_nothing_and_other_threads_may(capsys, monkeypatch):
    real = scs.SCS.solve

    def noisy(*data, **options):
        print("WARNING - large complementary slackness residual")  # SCS writes through sys.stdout too
        with ThreadPoolExecutor(1) as pool:
            pool.submit(print, "mine").result()
        return real(*data, **options)

    monkeypatch.setattr(scs.SCS, "solve", noisy)
    x = cp.Variable(6, name="x")
    solve(Program([cp.sum_squares(x - V) + cp.norm1(x)], [], {x: 1.0}, 1.0).form([1.0]), "scs")
    assert capsys.readouterr().out == "mine\n"
