import threading

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (so that both BLAS libraries are loaded from the start)
from threadpoolctl import threadpool_info, threadpool_limits

import riata as ri
from riata._numerics.threads import blas_threads, in_pieces, one_blas_thread, own_threads
from riata.data.dense import Dense


@pytest.fixture
def eager(monkeypatch):
    """Three threads, which share out even the least work."""
    for name in (
        "_numerics.threads.MIN_PIECE",
        "data.products.MIN_PIECE",
        "data.dense.SMALL",
        "data.dense.MIN_SHARED",
    ):
        monkeypatch.setattr(f"riata.{name}", 1)
    with threadpool_limits(3):
        yield


def blas_count():
    return max(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")


@pytest.mark.parametrize("order", "CF")
def test_products_in_pieces_match_numpy(rng, eager, order):
    X = np.asarray(rng.standard_normal((103, 77)), order=order)
    weights = rng.dirichlet(np.ones(103))
    X[:, 5] = 0.1
    design = Dense(X)
    index = rng.permutation(77)[:9]
    with own_threads():
        assert len(in_pieces(lambda piece: piece, 77, 1e9)) == 3
        for shape in [(), (1,), (3,), (8,), (11,)]:
            residuals = rng.standard_normal((*shape, 103))
            coefs = rng.standard_normal((*shape, 77))
            np.testing.assert_allclose(design.rmatmul(residuals), residuals @ X, atol=1e-12)
            np.testing.assert_allclose(design.matmul(coefs), coefs @ X.T, atol=1e-12)
        np.testing.assert_array_equal(design.columns(index), X[:, index])
        gram = design.gram(weights, index, np.zeros(9))
        (mean, deviation) = design.moments(weights)
    np.testing.assert_allclose(gram, X[:, index].T * weights @ X[:, index], atol=1e-12)
    np.testing.assert_allclose(mean, weights @ X, atol=1e-12)
    np.testing.assert_allclose(deviation, np.sqrt(weights @ (X - mean) ** 2), atol=1e-12)
    assert deviation[5] == 0


@pytest.mark.parametrize("loss", [ri.Gaussian, ri.Poisson])
def test_a_path_is_the_same_on_threads(rng, eager, loss):
    X = rng.standard_normal((300, 900))
    y = rng.poisson(np.exp(X[:, :5].sum(axis=1) / 3))
    shared = ri.lasso(X, loss(y)).path()
    with threadpool_limits(1):
        alone = ri.lasso(X, loss(y)).path()
    np.testing.assert_allclose(shared.predict(X), alone.predict(X), rtol=1e-3, atol=1e-4)
    assert shared.kkt.max() <= 1e-6


def test_an_error_in_a_helper_leaves_no_thread_or_limit_behind(eager):
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError), own_threads():
        in_pieces(lambda piece: 1 / (piece.start == 0), 100, 1e9)
    assert (threading.active_count(), blas_count()) == (before, 3)


def test_the_cores_go_to_one_kind_of_thread_at_a_time(eager):
    with own_threads():
        with blas_threads():
            assert (len(in_pieces(str, 100, 1e9)), blas_count()) == (1, 3)
        assert (len(in_pieces(str, 100, 1e9)), blas_count()) == (3, 1)
    with one_blas_thread(), own_threads(), blas_threads():
        assert (len(in_pieces(str, 100, 1e9)), blas_count()) == (1, 1)
