"""What the mathematics says of group penalties."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import riata as ri

GROUPS = np.array([0, 0, 0, 1, 1, 2, 2, 2])
OVERLAPPING = {"a": [0, 1, 2, 3], "b": [2, 3, 4, 5], "c": [5, 6, 7], "d": [0, 7]}


@pytest.fixture
def xy(rng):
    X = rng.standard_normal((50, 8)) + rng.standard_normal((50, 1))
    return X, X[:, :4] @ [2, -1, 1, 0.5] + rng.standard_normal(50)


@pytest.fixture
def factor(rng):
    levels = rng.choice(4, 80, p=[0.1, 0.2, 0.3, 0.4])
    return np.eye(4)[levels], np.array([3.0, -1, 0.5, 0])[levels] + rng.standard_normal(80)


def test_all_the_dummies_of_a_factor_sum_to_zero(factor):
    dummies, y = factor
    counts, group = dummies.sum(axis=0), [0] * 4
    coef = ri.group_lasso(dummies, y, group).fit(0.02).coef
    assert coef.all() and abs(coef.sum()) < 1e-6
    coef = ri.group_lasso(dummies / np.sqrt(counts), y, group).fit(0.005).coef / np.sqrt(counts)
    assert coef.all() and abs(counts @ coef) < 1e-5
    coef = ri.sparse_group_lasso(dummies, y, group).fit(0.02).coef
    assert min(abs(coef.sum()), abs(counts @ coef)) > 0.1


@given(seed=st.integers(0, 1000), lam=st.floats(0.01, 1), ratio=st.sampled_from([0, 0.3, 0.8]))
def test_orthonormal_columns_give_the_prox(seed, lam, ratio):
    rng = np.random.default_rng(seed)
    X = np.linalg.qr(rng.standard_normal((20, 8)))[0] * np.sqrt(20)
    y = 3 * rng.standard_normal(20)
    z = X.T @ y / 20
    z = np.sign(z) * np.maximum(abs(z) - lam * ratio, 0)
    lengths = np.sqrt(np.bincount(GROUPS, z**2) / np.bincount(GROUPS))[GROUPS]
    expected = z * np.maximum(1 - lam * (1 - ratio) / np.maximum(lengths, 1e-300), 0)
    fit = ri.sparse_group_lasso(X, y, GROUPS, l1_ratio=ratio, intercept=False).fit(lam)
    assert_allclose(fit.coef, expected, atol=1e-7)
    assert np.array_equal(fit.coef == 0, expected == 0)


def test_a_group_is_zero_exactly_when_its_partial_gradient_is_short(xy):
    X, y = xy
    fit = ri.group_lasso(X, y, GROUPS).fit(0.3)
    assert 0 < len(fit.active_groups) < 3
    for g in range(3):
        inside = np.equal(GROUPS, g)
        block = X[:, inside] - X[:, inside].mean(axis=0)
        partial = y - fit.predict(X) + block @ fit.coef[inside]
        assert (np.linalg.norm(block.T @ partial / 50) > 0.3 * np.sqrt(inside.sum())) == (
            g in fit.active_groups
        )


def test_singleton_groups_are_the_lasso(xy):
    assert_allclose(ri.group_lasso(*xy, range(8)).fit(0.1).coef, ri.lasso(*xy).fit(0.1).coef, atol=1e-6)


def test_latent_overlap_is_a_group_lasso_on_copied_columns(xy):
    X, y = xy
    members = np.concatenate(list(OVERLAPPING.values()))
    labels = [name for name, group in OVERLAPPING.items() for _ in group]
    model, copied = ri.overlap_group_lasso(X, y, OVERLAPPING), ri.group_lasso(X[:, members], y, labels)
    assert model.lam_max == pytest.approx(copied.lam_max)
    fit, expected = model.fit(0.1), copied.fit(0.1)
    assert_allclose(fit.coef, np.bincount(members, expected.coef), atol=1e-6)
    assert fit.objective == pytest.approx(expected.objective, rel=1e-10)
    assert fit.active_groups == expected.active_groups == list(fit.latent)
    assert set(fit.support) == {j for name in fit.active_groups for j in OVERLAPPING[name]}
    for name, group in OVERLAPPING.items():
        assert_allclose(fit.latent[name][group], expected.latent[name][np.equal(labels, name)], atol=1e-6)
    assert_allclose(sum(fit.latent.values()), fit.coef)


@pytest.mark.parametrize("solver", ["fast", "clarabel"])
def test_latent_parts_add_up_with_free_columns_and_several_tasks(xy, solver):
    X, y = xy
    options = {"weights": {"d": 0}, "unpenalized": [3], "standardize": True}
    fit = ri.overlap_group_lasso(X, np.c_[y, y**2], OVERLAPPING, **options).fit(0.3, solver=solver)
    assert_allclose(sum(fit.latent.values()), fit.coef)
    assert_allclose(fit.latent["d"][[0, 7]], fit.coef[[0, 7]])


def test_overlapping_plain_groups_are_a_sum_of_norms(xy):
    X, y = xy
    y = y - X[:, [0, 2, 3]] @ [2, 1, 0.5] - 2 * X[:, 1]  # only column 1 matters, and it is in "a" alone
    model = ri.group_lasso(X, y, OVERLAPPING)
    fit = model.fit(0.3, solver="fast")
    penalty = sum(np.sqrt(len(g)) * np.linalg.norm(fit.coef[g]) for g in OVERLAPPING.values())
    assert fit.objective == pytest.approx(np.mean((y - fit.predict(X)) ** 2) / 2 + 0.3 * penalty)
    zeros = {j for name, group in OVERLAPPING.items() if name not in fit.active_groups for j in group}
    assert fit.certificate.ok and zeros and zeros == set(range(8)) - set(fit.support)


def test_orthonormalised_groups_do_not_depend_on_their_coding(xy, rng):
    X, y = xy
    loss = ri.Gaussian(y, weights=rng.uniform(0.5, 2, 50))
    recoded = X @ (rng.standard_normal((8, 8)) * np.equal.outer(GROUPS, GROUPS)) + 5
    first, second = (ri.group_lasso(Z, loss, GROUPS, orthonormalize=True).fit(0.1) for Z in (X, recoded))
    assert_allclose(first.predict(X), second.predict(recoded), atol=1e-6)

    w = loss.weights / loss.weights.sum()
    parts = [(X - w @ X) @ first.latent[g] for g in range(3)]
    penalty = np.sqrt(np.bincount(GROUPS)) @ np.sqrt(np.square(parts) @ w)
    assert first.objective == pytest.approx(w @ (y - first.predict(X)) ** 2 / 2 + 0.1 * penalty)


def test_a_rank_deficient_block_gets_its_shortest_coefficients(factor):
    dummies, y = factor
    X = np.c_[dummies, np.ones(80)]
    for solver in ("fast", "clarabel"):
        fit = ri.group_lasso(X, y, [0] * 5, orthonormalize=True).fit(0.05, solver=solver)
        reduced = ri.group_lasso(X[:, :3], y, [0] * 3, orthonormalize=True, weights=np.sqrt(5)).fit(0.05)
        assert_allclose(fit.predict(X), reduced.predict(X[:, :3]), atol=1e-6)
        assert abs(fit.coef.sum()) < 1e-8 and fit.coef[4] == 0


def test_multitask_takes_whole_rows_with_unit_weights(xy, rng):
    from sklearn.linear_model import MultiTaskLasso

    X, y = xy
    Y = np.c_[y, X[:, 0] + rng.standard_normal(50), -y / 2]
    expected = MultiTaskLasso(0.3, tol=1e-12, max_iter=10_000).fit(X, Y)
    fit = ri.multitask_lasso(X, Y).fit(0.3)
    assert_allclose(fit.coef, expected.coef_.T, atol=1e-6)
    assert fit.active_groups == fit.support.tolist() != list(range(8))


def test_rows_of_a_grouped_multinomial_have_mean_zero(xy):
    X, y = xy
    coef = ri.multitask_lasso(X, ri.Multinomial(np.digitize(y, [-2, 0, 2]))).fit(0.03).coef
    assert coef.any()
    assert_allclose(coef.mean(axis=1), 0, atol=1e-6)


@pytest.mark.parametrize(
    ("factory", "groups"), [("group_lasso", GROUPS), ("overlap_group_lasso", OVERLAPPING)]
)
def test_bound_form_returns_the_multiplier(xy, factory, groups):
    model = getattr(ri, factory)(*xy, groups)
    fit = model.fit(0.2)
    bounded = model.fit(bound=model.declaration.problem.bounded_size(fit.point.coef))
    assert bounded.lam == pytest.approx(0.2, rel=1e-4)


def test_explanation_has_a_row_per_group(xy):
    fit = ri.sparse_group_lasso(*xy, list("aaabbccc")).fit(1.0)
    table = fit.explain()
    assert list(table["name"]) == ["a", "b", "c"]
    active = np.isin(table["name"], fit.active_groups)
    assert 0 < active.sum() < 3
    assert_allclose(np.array(table["gradient"])[active], np.array(table["threshold"])[active], rtol=1e-5)
    assert (np.array(table["gradient"]) < np.array(table["threshold"]))[~active].all()
