"""Data as users hold it, and data that must be refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import riata as ri
from riata.data import dense, read

SOLVERS = ["fast", "clarabel"]


def same(a, b, tol=1e-7):
    assert a.certificate.ok
    assert a.coef == pytest.approx(b.coef, rel=tol, abs=tol)
    assert a.intercept == pytest.approx(b.intercept, rel=tol, abs=tol)


@pytest.fixture(params=["copied", "in place"])
def storage(request, monkeypatch):
    """Small inputs, sent down the route of large ones too."""
    if request.param == "in place":
        monkeypatch.setattr(dense, "SMALL", 0)
        monkeypatch.setattr(read, "SMALL", 0)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("value", [0.1, 1e6])
@pytest.mark.parametrize("form", [np.array, sp.csc_array])
def test_a_constant_column_gets_exactly_zero(small, rng, form, value, solver):
    X, y = small
    loss = ri.Gaussian(y, weights=rng.uniform(0.1, 2, 20))
    for lam in (0.05, 0):
        fit = ri.lasso(form(np.insert(X, 2, value, axis=1)), loss, standardize=True).fit(lam, solver)
        assert fit.coef[2] == 0
        assert np.delete(fit.coef, 2) == pytest.approx(ri.lasso(X, loss, standardize=True).fit(lam).coef)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("form", [sp.csc_array, sp.csr_matrix, sp.coo_array, sp.lil_array])
def test_sparse_input_is_the_same_model(rng, form, standardize):
    X = (rng.random((30, 6)) < 0.3).astype(int)
    y = 50 + X[:, 0] + rng.standard_normal(30)
    ours, theirs = (ri.lasso(each, y, standardize=standardize).path(n_lams=8) for each in (form(X), X))
    assert ours.lams == pytest.approx(theirs.lams)
    same(ours[-1], theirs[-1])


@pytest.mark.parametrize("options", [{"intercept": False}, {"standardize": True}])
def test_every_way_of_holding_the_numbers(storage, rng, options):
    X = rng.integers(0, 9, (20, 4))
    y = rng.integers(0, 9, 20)
    clean = ri.lasso(X.astype(float), y.astype(float), **options).fit(0.1)
    wide = np.repeat(X, 2, axis=1).astype(float)
    for held in (
        X,
        X.tolist(),
        X.astype(np.float32),
        X.astype(np.uint8),
        np.asfortranarray(X * 1.0),
        wide[:, ::2],
    ):
        same(ri.lasso(held, y, **options).fit(0.1), clean)
    for held in (y.tolist(), y[:, None], y.astype(np.float32)):
        same(ri.lasso(X, held, **options).fit(0.1), clean)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize(("centre", "noise", "kind"), [(1e4, 0.01, np.float32), (1.7e9, 1.0, float)])
def test_a_column_far_from_zero(storage, small, form, centre, noise, kind):
    X, y = small
    X = np.column_stack([centre + noise * X[:, 0], X[:, 1:]]).astype(kind)
    moved = X.astype(float) - [centre, 0, 0, 0]
    fit = ri.lasso(form(X), y, standardize=True).fit(0.05)
    assert fit.certificate.ok
    assert fit.coef == pytest.approx(ri.lasso(moved, y, standardize=True).fit(0.05).coef, rel=1e-6)


def test_read_only_and_mapped_arrays_are_left_alone(storage, small, tmp_path):
    X, y = small
    weights = np.arange(20.0) % 3
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    before = [each.copy() for each in (X, y, weights)]
    expected = ri.lasso(X, ri.Gaussian(y, weights=weights), standardize=True).cv(3, n_lams=5)
    for array, copy in zip((X, y, weights), before, strict=True):
        assert array.flags.writeable
        assert np.array_equal(array, copy)
        array.flags.writeable = False
    for held in (X, mapped):
        cv = ri.lasso(held, ri.Gaussian(y, weights=weights), standardize=True).cv(3, n_lams=5)
        assert cv.mean == pytest.approx(expected.mean)


def test_a_model_does_not_follow_later_changes_to_its_input(small):
    X, y = small
    factors = np.ones(4)
    model = ri.lasso(X, y, factors=factors)
    expected = ri.lasso(X, y).cv(3, n_lams=4)
    X[:] = 0
    y[:] = 1
    factors[:] = 9
    assert model.cv(3, n_lams=4).mean == pytest.approx(expected.mean)
    with pytest.raises(AttributeError, match="never changes"):
        model.lam_max = 1


CHANGES = {
    "refilled": lambda X: np.copyto(X, X[::-1].copy()),
    "centred": lambda X: np.subtract(X, X.mean(axis=0), out=X),
    "one column": lambda X: np.copyto(X[:, 7], np.roll(X[:, 7], 1)),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("shape", "order"), [((60, 5000), "C"), ((60, 5000), "F"), ((30_000, 10), "C")])
def test_a_change_to_an_x_that_is_read_in_place_is_refused(rng, change, shape, order):
    X = np.array(rng.standard_normal(shape), order=order)
    model = ri.lasso(X, X[:, 0] + rng.standard_normal(len(X)))
    before = X.copy()
    fit = model.fit(0.5)
    path = model.path([0.6, 0.5])
    expected = path[1].predict(X)
    assert pickle.loads(pickle.dumps(model.fit(0.5))).certificate.gap < 1e-6
    CHANGES[change](X)
    for stale in (
        lambda: fit.certificate.gap,
        lambda: fit.objective,
        lambda: path.deviance_explained,
        lambda: model.fit(0.4),
        lambda: model.cv(3, [0.4]),
        lambda: model.problem(0.4),
    ):
        with pytest.raises(RuntimeError, match="X has been changed"):
            stale()
    assert fit.certificate.ok and fit.predict(before) == pytest.approx(expected)


def spoiled(array, value):
    array = array.copy()
    array[(3, 2)[: array.ndim]] = value
    return array


BAD = {
    "largest value of y is .*e-170 .* rescale": lambda X, y: ri.lasso(X, 1e-170 * y),
    "largest value of y is .*e.160 .* rescale": lambda X, y: ri.lasso(X, 1e160 * y),
    "X has a missing value .* row 3, column 2": lambda X, y: ri.lasso(spoiled(X, np.nan), y),
    "X has an infinite value at row 3, column 2": lambda X, y: ri.lasso(sp.csr_array(spoiled(X, np.inf)), y),
    "X has a missing value": lambda X, y: ri.lasso(np.ma.masked_greater(X, 1), y),
    "X has a missing .* row 3": lambda X, y: ri.lasso(
        spoiled(X, np.nan), ri.Gaussian(y, weights=spoiled(y**2, 0))
    ),
    "y has a missing value .* row 3": lambda X, y: ri.lasso(X, spoiled(y, np.nan)),
    "X has 20 rows, but y has 19": lambda X, y: ri.lasso(X, y[1:]),
    "X must be two-dimensional": lambda X, y: ri.lasso(X[:, 0], y),
    "X has no rows": lambda X, y: ri.lasso(X[:0], y[:0]),
    "X has no columns": lambda X, y: ri.lasso(X[:, :0], y),
    "X must .* real numbers": lambda X, y: ri.lasso(X + 1j, y),
    "y .*Binomial.* must .* real numbers": lambda X, y: ri.lasso(X, ["a"] * 20),
    "weights must not be negative": lambda X, y: ri.Gaussian(y, weights=-(y**2)),
    "weights are all zero": lambda X, y: ri.Gaussian(y, weights=0 * y),
    "offset has length 3": lambda X, y: ri.Gaussian(y, offset=y[:3]),
    "factors must not be negative": lambda X, y: ri.lasso(X, y, factors=[1, -1, 1, 1]),
    "factors has length 3": lambda X, y: ri.lasso(X, y, factors=[1, 1, 1]),
    "unpenalized names an unknown column, 7": lambda X, y: ri.lasso(X, y, unpenalized=[7]),
    "bounds are infeasible for column 1": lambda X, y: ri.lasso(X, y, bounds=([0, 2, 0, 0], 1)),
    "l1_ratio must be between 0 and 1": lambda X, y: ri.elastic_net(X, y, l1_ratio=1.5),
    "gamma of SCAD must be .* greater than 2": lambda X, y: ri.scad(X, y, gamma=2),
    "gamma of MCP must be .* greater than 1": lambda X, y: ri.mcp(X, y, gamma=0.5),
    "lam must be finite and non-negative": lambda X, y: ri.lasso(X, y).fit(-1),
    "lam must be finite": lambda X, y: ri.lasso(X, y).fit(np.nan),
    "lam is needed": lambda X, y: ri.lasso(X, y).fit(),
    "lam or bound, not both": lambda X, y: ri.lasso(X, y).fit(1, bound=1),
    "bound= needs a convex penalty": lambda X, y: ri.mcp(X, y).fit(bound=1),
    "bound=1 is infeasible": lambda X, y: ri.lasso(X, y, bounds=(1, 2)).fit(bound=1),
    "lams must not be negative": lambda X, y: ri.lasso(X, y).path([1, -1]),
    "n_lams must be at most": lambda X, y: ri.lasso(X, y).path(n_lams=10**9),
    "solver must be one of": lambda X, y: ri.lasso(X, y).fit(1, "osqp"),
    "coef must have shape": lambda X, y: ri.lasso(X, y).certify([0, 0], 0, 1),
    "X has 3 columns, but": lambda X, y: ri.lasso(X, y).fit(1).predict(X[:, :3]),
    "X has a missing value .* column 2": lambda X, y: ri.lasso(X, y).fit(9).predict(spoiled(X, np.nan)),
    "offset is needed": lambda X, y: ri.lasso(X, ri.Gaussian(y, offset=y)).fit(1).predict(X),
    "needs a classification loss": lambda X, y: ri.lasso(X, y).fit(1).predict(X, kind="class"),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named(small, message):
    with pytest.raises(ValueError, match=message):
        BAD[message](*small)


def test_an_offset_to_predict_with_must_share_the_index_of_x(small):
    X = pd.DataFrame(small[0])
    offset = pd.Series(small[1])
    fit = ri.lasso(X, ri.Gaussian(small[1], offset=offset)).fit(0.1)
    with pytest.raises(ValueError, match="index of offset"):
        fit.predict(X, offset=offset[::-1])
