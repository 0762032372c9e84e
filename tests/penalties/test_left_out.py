"""An infinite penalty factor or group weight is the same as deleting the column."""

import numpy as np
import pytest

import riata as ri

INF = np.inf
GROUPS = [[0, 1], [2, 3], [4, 5]]
REST = [[0, 1], [2, 3]]  # once the first two columns are deleted
FACTORS = [INF, INF, 1, 2, 1, 1]

# The model that leaves out columns 0 and 1, and the model of the other four.
CASES = {
    "lasso": (lambda X, y: ri.lasso(X, y, FACTORS), lambda X, y: ri.lasso(X, y, FACTORS[2:])),
    "ridge": (lambda X, y: ri.ridge(X, y, {0: INF, 1: INF}), ri.ridge),
    "elastic net": (
        lambda X, y: ri.elastic_net(X, y, 0.3, {0: INF, 1: INF}),
        lambda X, y: ri.elastic_net(X, y, 0.3),
    ),
    "scad": (lambda X, y: ri.scad(X, y, factors=FACTORS), lambda X, y: ri.scad(X, y, factors=FACTORS[2:])),
    "mcp": (lambda X, y: ri.mcp(X, y, factors={0: INF, 1: INF}), ri.mcp),
    "group": (
        lambda X, y: ri.group_lasso(X, y, GROUPS, weights={0: INF}),
        lambda X, y: ri.group_lasso(X, y, REST),
    ),
    "orthonormal": (
        lambda X, y: ri.group_lasso(X, y, GROUPS, True, {0: INF}),
        lambda X, y: ri.group_lasso(X, y, REST, True),
    ),
    "sparse group": (
        lambda X, y: ri.sparse_group_lasso(X, y, GROUPS, weights={0: INF}),
        lambda X, y: ri.sparse_group_lasso(X, y, REST),
    ),
    "sparse group, all l1": (lambda X, y: ri.sparse_group_lasso(X, y, GROUPS, 1, {0: INF}), ri.lasso),
    "latent": (
        lambda X, y: ri.overlap_group_lasso(X, y, [[0, 1, 2], [2, 3, 4], [4, 5]], {0: INF}),
        lambda X, y: ri.overlap_group_lasso(X, y, [[0, 1, 2], [2, 3]]),
    ),
    "sum": (
        lambda X, y: ri.Model(X, y, ri.L1(FACTORS) + ri.Group(GROUPS)),
        lambda X, y: ri.Model(X, y, ri.L1(FACTORS[2:]) + ri.Group(REST)),
    ),
}


@pytest.fixture
def data(rng):
    X = rng.standard_normal((80, 6))
    return X, X @ [2, 1, 1, -1, 0.5, 0] + rng.standard_normal(80)


@pytest.mark.parametrize("case", CASES)
def test_it_is_the_model_without_those_columns(data, case):
    (X, y) = data
    (whole, rest) = CASES[case]
    model = whole(X, y)
    smaller = rest(X[:, 2:], y)
    assert (model.lam_max or 0) == pytest.approx(smaller.lam_max or 0, rel=1e-5)
    for lam in (0.1, 0):
        fit = model.fit(lam)
        expected = smaller.fit(lam)
        assert fit.certificate.ok and not fit.coef[:2].any()
        assert fit.solver == expected.solver or case in (
            "orthonormal",
            "latent",
        )  # the reference solves these
        np.testing.assert_allclose(fit.coef[2:], expected.coef, atol=1e-4)
        assert fit.objective == pytest.approx(expected.objective, rel=1e-5)
        assert model.certify(fit.coef, fit.intercept, lam, tol=1e-5).ok
    assert "nan" not in model.fit(0.1).summary() + str(model.fit(0.1).explain())
    least_squares = ri.lasso(X, y).fit(0)
    assert not model.certify(least_squares.coef, least_squares.intercept, 0).ok
    if case not in ("scad", "mcp"):
        assert model.problem(0.1).solve("CLARABEL") == pytest.approx(smaller.fit(0.1).objective, rel=1e-5)


@pytest.mark.parametrize("loss", [lambda y: ri.Binomial(y > 0), ri.Quantile, lambda y: np.c_[y, y**2]])
def test_under_other_losses(data, loss):
    X, y = data
    path = ri.lasso(X, loss(y), FACTORS, standardize=True).path(n_lams=5)
    expected = ri.lasso(X[:, 2:], loss(y), FACTORS[2:], standardize=True).path(n_lams=5)
    assert path.ok and not path[4].coef[:2].any()
    assert path[4].objective == pytest.approx(expected[4].objective, rel=1e-4)


def test_conflicts(data):
    X, y = data
    assert ri.lasso(X, y, FACTORS, unpenalized=[0]).fit(0.1).coef[0] > 1
    with pytest.raises(ri.InfeasibleError, match="column 0: the penalty leaves it out"):
        ri.lasso(X, y, FACTORS, bounds=(0.1, None))
    for bad in (-INF, np.nan):
        with pytest.raises(ValueError, match="factors"):
            ri.lasso(X, y, {0: bad})
        with pytest.raises(ValueError, match="group weights"):
            ri.group_lasso(X, y, GROUPS, weights={0: bad})


@pytest.mark.parametrize("factory", [ri.scad, ri.mcp])
def test_factors_of_a_folded_penalty_scale_its_lam(data, factory):
    np.testing.assert_allclose(
        factory(*data, factors=2).fit(0.2).coef, factory(*data).fit(0.4).coef, atol=1e-5
    )
    assert factory(*data, factors=[1, 3, 0, 1, 2, 1]).cross_check(0.2).ok
