"""The kernels that stand in for BLAS and LAPACK, against NumPy, at sizes with every kind of remainder."""

import numpy as np
import pytest

from riata._numerics import cholesky
from riata._numerics.threads import own_threads
from riata.data import products
from riata.data.dense import Dense
from riata.data.int16 import Rounded
from riata.data.int16_gram import rounded_gram
from riata.data.scaled import Scaled
from riata.solvers.smooth import by_output


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("order", "CF")
def test_thin_products_agree_with_blas(rng, dtype, order):
    for count, shape in [
        (2, (149, 151)),
        (5, (17, 6301)),
        (7, (3001, 7)),
        (12, (700, 1203)),
        (33, (150, 150)),
    ]:
        x = np.array(rng.standard_normal(shape), dtype, order=order)
        left, right = (rng.standard_normal((count, size)) for size in shape)
        rounding = 4 * max(shape) * np.finfo(dtype).eps  # of a plain running sum
        with own_threads():
            assert np.abs(products.product(left, x) - left @ x).max() < rounding
            assert np.abs(products.dot_products(right, x) - right @ x.T).max() < rounding


def test_each_output_is_multiplied_on_its_own_columns(rng):
    z, column, output = rng.standard_normal((40, 53)), np.array([3, 39, 5, 0, 3]), np.array([0, 0, 2, 0, 2])
    coefs, residuals, spread = (
        rng.standard_normal((5, 5)),
        rng.standard_normal((3, 5, 53)),
        np.zeros((3, 5, 40)),
    )
    coefs[:, 1] = 0
    spread[output, :, column] = coefs.T
    assert np.allclose(by_output.forward(coefs, z, column, output, 3), spread @ z, rtol=0, atol=1e-13)
    expected = (residuals @ z.T)[output, :, column].T
    assert np.allclose(by_output.backward(residuals, z, column, output), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize(("n", "first"), [(5, 0), (737, 0), (3000, 31)])
def test_a_rounded_gram_matrix_is_close_and_semidefinite(rng, n, first):
    x = (rng.standard_t(2, (50, n)) * np.geomspace(1e-5, 1e5, 50)[:, None]).astype(np.float32)
    x[3], x[4] = 0, np.arange(n) == 2
    rows, weights, out = (
        np.append(np.arange(50), [7, 7]),
        rng.random(n) / n,
        np.full((60, 60), np.nan, np.float32),
    )
    rounded_gram(x, rows[:first], weights, 0, out)
    rounded_gram(x, rows, weights, first, out)
    exact = x[rows] * weights @ x[rows].T
    lengths = np.sqrt(exact.diagonal()) + 1e-12
    scale = np.outer(lengths, lengths)
    assert np.abs((out[:52, :52] - exact) / scale).max() < 1e-3
    assert np.linalg.eigvalsh(out[:52, :52] / scale)[0] > -2e-6


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("mixed", [False, True])
def test_products_with_a_rounded_design_keep_within_their_radius(rng, order, mixed):
    x = np.array((rng.standard_t(1, (120, 61)) + 50) * np.geomspace(1e-8, 1e8, 61), order=order)
    x[:, 5], x[:, 6] = 3.0, np.arange(120) == 4
    raw, weights = Dense(x, np.arange(3, 104)), rng.dirichlet(np.ones(101))
    mean, deviation = raw.moments(weights)
    design, norms = (
        Scaled.centred(raw, weights, mean, deviation, np.ones(61)),
        np.where(deviation > 0, deviation, 1),
    )
    # A column's product with itself is the largest that there can be.
    vectors = np.vstack([rng.standard_normal((4, 101)), weights * design.columns(np.array([6, 9])).T])
    mixing = rng.standard_normal((9, 6)) if mixed else None
    integers, scales, radii = Rounded(design, weights, norms).products(vectors, mixing)
    wanted = mixing @ vectors if mixed else vectors
    error = np.abs((scales if mixed else np.diag(scales)) @ integers - design.rmatmul(wanted) / norms)
    assert (error.max(axis=1) <= radii).all()
    assert (radii < 2e-3 * np.linalg.norm(wanted / np.sqrt(weights), axis=1)).all()


def test_a_partial_factor_follows_members_in_and_out(rng):
    z, m, count = rng.standard_normal((80, 45)), 45, 30
    h, order, shift = z.T @ z, rng.permutation(m), rng.random(m)
    factor, counting = np.zeros((m, m + cholesky.PAD)), np.arange(m)
    scratch, vectors, steps = (np.zeros((rows, factor.shape[1])) for rows in (cholesky.PANEL, 5, 5))
    for rows, entries in [((0, 17), (0, 35)), ((0, 17), (35, m)), ((17, count), (17, m))]:
        cholesky.form_rows(h, order, shift, 1e-12, factor, rows, entries, scratch, counting)
    for gone in (29, 4, 0):
        cholesky.drop(factor, count, m, gone, np.zeros(m), scratch)
        order[gone:count], shift[gone:count] = np.roll(order[gone:count], -1), np.roll(shift[gone:count], -1)
        count -= 1
    vectors[:, :count] = pulls = rng.standard_normal((5, count))
    cholesky.solve_forward(factor, 0, count, m, vectors, scratch, counting)
    cholesky.solve_back(factor, count, count, vectors, steps, scratch, counting)
    changes = steps[:, :count] @ h[np.ix_(order[:count], order)]
    assert np.allclose(changes[:, :count] + shift[:count] * steps[:, :count], pulls, rtol=0, atol=1e-12)
    assert np.allclose(changes[:, count:], -vectors[:, count:m], rtol=0, atol=1e-12)
