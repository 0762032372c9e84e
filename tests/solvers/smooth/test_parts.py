import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (so that both BLAS libraries are loaded from the start)
import scipy.sparse as sp
from threadpoolctl import threadpool_info, threadpool_limits

import riata as ri
from riata.certificate.separable import violations
from riata.data.dense import Dense
from riata.data.scaled import Scaled
from riata.data.sparse import Compressed
from riata.losses.curvature import Curvature
from riata.solvers.smooth.coordinates import Coordinates
from riata.solvers.smooth.hessian import Hessian
from riata.solvers.smooth.screening import Screen
from riata.solvers.smooth.screening_rule import dual_norm_ratios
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

    np.testing.assert_allclose(design.rmatmul_columns(residuals, index), residuals @ Z[:, index], atol=1e-12)
    if bounds := design.product_bounds():
        signs = np.sign(Z.T)  # the vectors that come nearest to the bound
        assert (abs(Z).sum(axis=0) <= bounds[0] * (1 + bounds[1] * abs(signs.sum(axis=1))) + 1e-12).all()


def test_the_dual_norm_ratio_of_a_group_and_of_a_column(rng):
    X, y = rng.standard_normal((10, 4)), rng.standard_normal(10)
    gradients = np.array([[3.0, -4.0, 0.5, -1.0]])
    lasso = ri.lasso(X, y).declaration.problem.blocks
    np.testing.assert_allclose(dual_norm_ratios(lasso, np.array([2.0]), gradients), abs(gradients) / 2)
    groups = ri.group_lasso(X, y, groups=[0, 0, 1, 1]).declaration.problem.blocks
    expected = np.repeat([5, np.hypot(0.5, 1)], 2) / (2 * np.sqrt(2))
    np.testing.assert_allclose(dual_norm_ratios(groups, np.array([2.0]), gradients)[0], expected)


@pytest.mark.parametrize("form", ["dense", "int16", "sparse"])
@pytest.mark.parametrize("tasks", [(), (2,)])
@pytest.mark.parametrize("factory", [ri.lasso, ri.mcp, ri.group_lasso, ri.sparse_group_lasso])
def test_screening_misses_no_violator(rng, monkeypatch, form, tasks, factory):
    monkeypatch.setattr("riata.solvers.smooth.screening.MIN_INT16_ENTRIES", 0 if form == "int16" else np.inf)
    X = rng.standard_normal((30, 200)) * (rng.random((30, 200)) < rng.random(200))
    options = {"groups": np.arange(200) // 4} if "group" in factory.__name__ else {}
    model = factory(sp.csc_array(X) if form == "sparse" else X, rng.standard_normal((30, *tasks)), **options)
    problem = model.declaration.problem
    lams = model.lam_max * np.array([1.2, 1.0001, 0.9999, 0.995, 0.7])
    per_row = np.array([problem.loss.gradient(problem.null.eta)] * len(lams))
    coordinates = Coordinates(problem)
    screen = Screen(coordinates, 100)
    found = screen.check(WorkingSet(coordinates, np.zeros(0, int)), lams, per_row, lams[-1])
    gradients = np.tile(problem.null.gradient, (len(lams), 1))
    expected = violations(problem, lams, 0 * gradients, gradients)
    assert (screen.int16 is not None) == (form == "int16")
    assert set(np.flatnonzero(expected.any(axis=0))) <= set(found.selection.index) < set(range(problem.size))
    np.testing.assert_allclose(found.kkt[:4], expected[:4].max(axis=1), atol=1e-13)
    assert found.kkt[2] > 0 and found.kkt[4] >= 0.999 * expected[4].max()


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


@pytest.mark.parametrize("chunk", [1, 10**6])
def test_a_sparse_multinomial_hessian_matches_the_dense_one(rng, monkeypatch, chunk):
    monkeypatch.setattr("riata.solvers.smooth.working_set.MAX_DENSIFIED", 0)
    monkeypatch.setattr("riata.solvers.smooth.class_pairs.CHUNK", chunk)
    X = rng.random((300, 6)) * (rng.random((300, 6)) < [0.1, 0.2, 0.3, 0.9, 0.05, 0.4])
    problem = ri.lasso(sp.csr_array(X), ri.Multinomial(np.arange(300) % 4)).declaration.problem
    curvature = problem.loss.curvature(rng.standard_normal((300, 4)))
    index = rng.permutation(problem.size)[:13]
    hessian = Hessian(WorkingSet(Coordinates(problem), index), curvature)
    columns = np.column_stack([problem.design.columns(np.arange(6)), np.ones(300)])
    order = np.append(problem.size + np.arange(4), index)
    np.testing.assert_allclose(hessian.matrix, curvature.gram(columns)[np.ix_(order, order)], atol=1e-12)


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
