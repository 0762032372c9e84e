import numpy as np
import pytest

from riata._numerics import cholesky


def test_a_partial_factor_follows_variables_in_and_out(rng):
    m, count = 45, 30
    z = rng.standard_normal((80, m))
    a = cholesky.ShiftedMatrix(z.T @ z, rng.permutation(m), rng.random(m), 1e-12)
    factor = cholesky.empty_factor(m, m)
    space = cholesky.PanelWorkspace(np.empty((cholesky.PANEL, m)), np.arange(m))
    for rows, columns in [((0, 17), (0, 35)), ((0, 17), (35, m)), ((17, count), (17, m))]:
        cholesky.fill_rows(factor, a, rows, columns, space)
    right = rng.standard_normal(m)
    right[:3] = 0
    solved = right[None].copy()
    cholesky.forward_solve(factor, count, m, solved[0])
    for position in (29, 4, 0):
        cholesky.delete(factor, count, m, position, solved, np.empty(m))
        for values in (a.order, a.shift, right):
            values[position:count] = np.roll(values[position:count], -1)
        count -= 1
    step = np.empty(count)
    cholesky.back_solve(factor, count, solved[0], step)
    change = (a.matrix[np.ix_(a.order, a.order)] + np.diag(a.shift))[:, :count] @ step
    np.testing.assert_allclose(change[:count], right[:count], atol=1e-12)
    np.testing.assert_allclose(solved[0, count:], (right - change)[count:], atol=1e-12)


def test_appended_columns_give_the_cholesky_factor_and_a_dependent_one_no_pivot(rng):
    z = rng.standard_normal((9, 10))
    gram = z.T @ z
    factor = np.zeros((10, 10))
    pivots = [cholesky.append_column(factor, k, gram[k].copy(), 1e-6) for k in range(10)]
    np.testing.assert_allclose(factor[:9, :9], np.linalg.cholesky(gram[:9, :9]).T, atol=1e-10)
    assert pivots[9] == pytest.approx(0, abs=1e-8) and factor[9, 9] == pytest.approx(1e-3)
