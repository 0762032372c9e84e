"""The kernels that stand in for BLAS and LAPACK, against NumPy, at sizes with every kind of remainder."""

import numpy as np
import pytest

from riata._common.arrays import frozen
from riata._numerics.jit.interpreter import InterpretedKernel
from riata._numerics.products import combine, dots
from riata._numerics.threads import own_threads
from riata.data import products
from riata.data.dense import Dense
from riata.data.int16 import Int16Design
from riata.data.scaled import Scaled
from riata.solvers.smooth import by_output


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("order", "CF")
def test_products_on_threads_agree_with_numpy(rng, dtype, order):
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
    z = rng.standard_normal((40, 53))
    column = np.array([3, 39, 5, 0, 3])
    output = np.array([0, 0, 2, 0, 2])
    coefs = rng.standard_normal((5, 5))
    residuals = rng.standard_normal((3, 5, 53))
    spread = np.zeros((3, 5, 40))
    coefs[:, 1] = 0
    spread[output, :, column] = coefs.T
    assert np.allclose(by_output.forward(coefs, z, column, output, 3), spread @ z, rtol=0, atol=1e-13)
    expected = (residuals @ z.T)[output, :, column].T
    assert np.allclose(by_output.backward(residuals, z, column, output), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("order", "CF")
def test_products_with_an_int16_design_keep_within_their_radius(rng, order):
    x = np.array((rng.standard_t(1, (120, 61)) + 50) * np.geomspace(1e-8, 1e8, 61), order=order)
    x[:, 5] = 3.0
    x[:, 6] = np.arange(120) == 4
    raw = Dense(x, np.arange(3, 104))
    weights = rng.dirichlet(np.ones(101))
    mean, deviation = raw.moments(weights)
    design = Scaled.centred(raw, weights, mean, deviation, np.ones(61))
    norms = np.where(deviation > 0, deviation, 1)
    # A column's product with itself is the largest that there can be.
    vectors = np.vstack([rng.standard_normal((4, 101)), weights * design.columns(np.array([6, 9])).T])
    integers, scales, radii = Int16Design(design, weights, norms).products(vectors)
    error = np.abs(scales[:, None] * integers - design.rmatmul(vectors) / norms)
    assert (error.max(axis=1) <= radii).all()
    assert (radii < 2e-3 * np.linalg.norm(vectors / np.sqrt(weights), axis=1)).all()


@pytest.mark.parametrize("dtype", [np.float32, float, np.int32])
def test_vector_instructions_mean_the_same_uncompiled(rng, dtype):
    def small_integers(*shape):
        return rng.integers(-9, 9, shape).astype(dtype)

    x = frozen(small_integers(20, 61))
    rows = rng.permutation(20)[:17]
    for kernel, width in [(combine, 61), (dots, 17)]:
        vectors = small_integers(5, 61)
        compiled, interpreted = np.zeros((2, 5, width), dtype)
        kernel(compiled, vectors, x, rows, 2, 61)
        InterpretedKernel(kernel.py_func)(interpreted, vectors, x, rows, 2, 61)
        assert compiled.any()
        np.testing.assert_array_equal(interpreted, compiled)
