import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (so that both BLAS libraries are loaded from the start)
import scipy.sparse as sp
from threadpoolctl import threadpool_info, threadpool_limits

import riata as ri
from riata.data.dense import Dense
from riata.data.scaled import Scaled
from riata.data.sparse import Compressed
from riata.losses.curvature import Curvature
from riata.solvers.smooth.coordinates import Coordinates
from riata.solvers.smooth.hessian import Hessian
from riata.solvers.smooth.sketch import sketch
from riata.solvers.smooth.threshold_test import reaching
from riata.solvers.smooth.working_set import WorkingSet

FORMS = {
    "rows": Dense,
    "columns": lambda X: Dense(np.asfortranarray(X)),
    "sparse": lambda X: Compressed(sp.csc_array(X)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("subset", [False, True])
def test_every_product_of_a_design_matches_numpy(rng, monkeypatch, form, subset):
    monkeypatch.setattr("riata.data.dense.SMALL", 0)
    X = rng.standard_normal((23, 301)) * (rng.random((23, 301)) < rng.random(301))
    centre, factor = rng.standard_normal(301), rng.random(301) * (np.arange(301) != 4)
    design, Z = Scaled(FORMS[form](X), centre, factor), (X - centre) * factor
    if subset:
        design, Z = design.take(np.arange(1, 23, 2)), Z[1::2]
    weights, index = rng.dirichlet(np.ones(len(Z))), rng.permutation(301)[:270]
    for count in (1, 3, 8, 11):
        residuals = rng.standard_normal((count, len(Z)))
        np.testing.assert_allclose(design.rmatmul(residuals), residuals @ Z, atol=1e-12)
    np.testing.assert_allclose(design.columns(index), Z[:, index], atol=1e-12)
    stored, shift = design.sparse_columns(index)
    np.testing.assert_allclose(stored.toarray() - shift, Z[:, index], atol=1e-12)
    for chosen in (index, np.arange(301)):
        gram = design.gram(weights, chosen, np.zeros(len(chosen)))
        np.testing.assert_allclose(gram, Z[:, chosen].T * weights @ Z[:, chosen], atol=1e-12)
    mean, deviation = design.moments(weights)
    np.testing.assert_allclose([mean, deviation**2], [weights @ Z, weights @ (Z - mean) ** 2], atol=1e-12)

    mixing, floors = rng.standard_normal((2, 11)), rng.uniform(0, 30, 301)
    np.testing.assert_allclose(design.rmatmul_columns(residuals, index), residuals @ Z[:, index], atol=1e-12)
    if bounds := design.product_bounds():
        signs = np.sign(Z.T)  # the vectors that come nearest to the bound
        assert (abs(Z).sum(axis=0) <= bounds[0] * (1 + bounds[1] * abs(signs.sum(axis=1))) + 1e-12).all()
    found, products = reaching(design.rmatmul(residuals), mixing, floors)
    np.testing.assert_allclose(products, (mixing @ residuals @ Z)[:, found], atol=1e-11)
    assert set(np.flatnonzero((abs(mixing @ residuals @ Z) >= floors).any(axis=0))) <= set(found)
    assert len(found) < 301


def test_a_sketch_is_short_and_keeps_within_its_radius(rng):
    weights, X = rng.dirichlet(np.ones(50)), rng.standard_normal((50, 200))
    residuals = np.linspace(0, 1, 16)[:, None] ** np.arange(8) @ rng.standard_normal((8, 50)) * weights
    rough = sketch(residuals, weights, 0.1)
    errors = residuals - rough.mixing(residuals) @ rough.basis
    X[:, :16] = (errors / weights).T  # the columns at which the bound is reached
    worst = (abs(errors @ X) / np.sqrt(weights @ X**2)).max()
    assert len(rough.basis) == 4 and worst == pytest.approx(rough.radius) and 0 < worst <= 0.1


@pytest.mark.parametrize("form", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("kind", ["multinomial", "multitask", "cox", "poisson"])
def test_a_hessian_grown_in_pieces_is_the_curvature_in_those_coordinates(rng, monkeypatch, form, kind):
    monkeypatch.setattr("riata.solvers.smooth.working_set.MAX_DENSIFIED", 0)
    X, counts = rng.standard_normal((30, 9)) * (rng.random((30, 9)) < 0.5), np.arange(30) % 3
    loss = {
        "multinomial": ri.Multinomial(counts),
        "multitask": ri.Gaussian(rng.standard_normal((30, 2)), weights=counts + 1),
        "cox": ri.Cox(rng.random(30), counts > 0),
        "poisson": ri.Poisson(counts),
    }[kind]
    problem = ri.lasso(form(X), loss, intercept=False).declaration.problem
    curvature, order = (
        problem.loss.curvature(rng.standard_normal((30, *loss.outputs))),
        rng.permutation(problem.size),
    )
    work = WorkingSet(Coordinates(problem), order[:5])
    hessian, columns = Hessian(work, curvature), problem.design.columns(np.arange(9))
    assert hessian.matrix.shape == (5, 5)
    work.append(order[5:])
    expected = Curvature.gram(curvature, columns)
    np.testing.assert_allclose(hessian.matrix, expected[np.ix_(order, order)], atol=1e-12)
    np.testing.assert_allclose(curvature.gram(columns), expected, atol=1e-12)


def test_a_gram_matrix_is_the_same_on_threads_and_leaves_blas_as_it_was(rng, monkeypatch):
    monkeypatch.setattr("riata._numerics.threads.LARGE", 0)
    monkeypatch.setattr("riata._numerics.threads.MIN_PIECE", 1)
    monkeypatch.setattr("riata.data.dense.CHUNK", 0)
    X, weights = rng.standard_normal((9000, 5)), rng.random(9000)
    with threadpool_limits(2):
        before = threadpool_info()
        gram = Dense(X).gram(weights, np.arange(5), np.zeros(5))
        assert threadpool_info() == before
    np.testing.assert_allclose(gram, X.T * weights @ X, atol=1e-9)
