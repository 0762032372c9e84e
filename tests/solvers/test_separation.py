"""A model with no finite fit is refused, by name; a model with one never is."""

from itertools import product

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import riata as ri
from riata.problem import Point
from riata.solvers import separation
from riata.solvers.separation import directions, recession


@pytest.fixture
def separated(rng):
    X = rng.standard_normal((40, 4))
    return X, X[:, 1] > 0


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_complete_separation_names_its_column(separated, link):
    X, y = separated
    loss = ri.Binomial(y, link=link)
    with pytest.raises(ri.UnboundedError, match=r"separation of the classes.* column 1\."):
        ri.lasso(X, loss).fit(0)
    unpenalised = ri.lasso(X, loss, factors=[1, 0, 1, 1])
    for call in (lambda: unpenalised.fit(0.1), unpenalised.path):
        with pytest.raises(ri.UnboundedError, match=r"column 1\."):
            call()
    assert ri.lasso(X, loss).fit(1e-3).certificate.ok


def test_the_reference_reports_separation_too(separated):
    X, y = separated
    with pytest.raises(ri.UnboundedError, match=r"column 1\."):
        ri.lasso(X, ri.Binomial(y)).fit(0, solver="clarabel")


RARE_LEVEL = {
    "binomial": lambda y, rare: ri.Binomial((y > 1) | rare),
    "trials": lambda y, rare: ri.Binomial(np.minimum(y, 3) * ~rare, trials=3),
    "multinomial": lambda y, rare: ri.Multinomial(np.where(rare, y % 2, y % 3)),
    "poisson": lambda y, rare: ri.Poisson(y * ~rare),
    "large counts": lambda y, rare: ri.Poisson(1e6 * y * ~rare),
    "negative binomial": lambda y, rare: ri.NegativeBinomial(y * ~rare),
    "zero-inflated": lambda y, rare: ri.ZeroInflatedPoisson(y * ~rare),
    "cox": lambda y, rare: ri.Cox(y + 1, ~rare),
    "cox, first to die": lambda y, rare: ri.Cox((y + 1) * ~rare, y >= 0),
    "cox, late entry": lambda y, rare: ri.Cox(y + 2, ~rare, start=np.arange(len(y)) % (y + 2)),
}


@pytest.mark.parametrize("kind", RARE_LEVEL)
@pytest.mark.parametrize("storage", [np.asarray, sp.csc_array])
def test_quasi_complete_separation_by_a_rare_level(rng, kind, storage):
    rare = np.arange(300) < 3
    X = np.column_stack([rng.standard_normal((300, 2)), 1e-3 * rare, rng.standard_normal(300)])
    with pytest.raises(ri.UnboundedError, match=r"column 2\."):
        ri.lasso(storage(X), RARE_LEVEL[kind](rng.poisson(2, 300), rare)).fit(0)


@pytest.mark.parametrize("solver", ["fast", "clarabel"])
def test_zero_inflation_runs_away_by_writing_off_a_zero(rng, solver):
    """Column 2 is non-zero on six zero counts. Sending five means to 0 gains more than the sixth can lose."""
    X, y = rng.standard_normal((100, 4)), rng.poisson(3, 100) * (rng.random(100) < 0.7)
    X[:, 2], y[:6] = np.append([1, 1, 1, 2, 3, -1], np.zeros(94)), 0
    with pytest.raises(ri.UnboundedError, match=r"column 2\."):
        ri.lasso(X, ri.ZeroInflatedPoisson(y)).fit(0, solver)
    assert ri.lasso(X, ri.Poisson(y)).fit(0, solver).certificate.ok
    y[5] = 2
    assert ri.lasso(X, ri.ZeroInflatedPoisson(y)).fit(0, solver).certificate.ok


def test_tall_data_is_examined_without_a_copy(rng, monkeypatch):
    monkeypatch.setattr(directions, "SMALL_COPY", 0)
    X, y = rng.standard_normal((3000, 3)), rng.random(3000) < 0.5
    assert ri.lasso(X, ri.Binomial(y)).fit(0).certificate.ok
    X[10:, 2], X[:10, 2] = 0, np.where(y[:10], 1, -1)
    with pytest.raises(ri.UnboundedError, match=r"column 2\."):
        ri.lasso(sp.csr_array(X), ri.Binomial(y)).fit(0)


def loss_and_rules(kind, X, rng):
    """A loss, and every a such that it never rises along d if all a'd >= 0."""
    n = len(X)
    y = np.arange(n) % 3
    if kind == "binomial":
        return ri.Binomial(y == 1), X * np.where(y == 1, 1, -1)[:, None]
    if kind == "poisson":
        return ri.Poisson(y == 1), np.vstack([-X, X[y == 1]])
    if kind == "multinomial":
        unit = np.eye(3)
        return ri.Multinomial(y), np.array([np.kron(X[i], unit[y[i]] - k) for i in range(n) for k in unit])
    time = rng.integers(0, n, n)
    if kind == "strata":
        strata = rng.integers(2, size=n)
        pairs = np.argwhere((y == 1)[:, None] & (strata[:, None] == strata) & (time[:, None] <= time))
        return ri.Cox(time, y == 1, strata=strata), X[pairs[:, 0]] - X[pairs[:, 1]]
    start = time - rng.integers(1, n, n)
    pairs = np.argwhere((y == 1)[:, None] & (start < time[:, None]) & (time[:, None] <= time))
    return ri.Cox(time, y == 1, start), X[pairs[:, 0]] - X[pairs[:, 1]]


@pytest.mark.parametrize("kind", ["binomial", "poisson", "multinomial", "cox", "strata"])
@settings(max_examples=25)
@given(st.integers(0, 10_000), st.integers(4, 14), st.integers(1, 4), st.booleans())
def test_agrees_with_the_theorem_of_the_alternative(kind, seed, n, p, intercept):
    # The fit is finite exactly if strictly positive weights balance the rules.
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 3, (n, p)).astype(float)
    loss, rules = loss_and_rules(kind, np.column_stack([X, np.full(n, intercept)]), rng)
    finite = linprog(np.zeros(len(rules)), A_eq=rules.T, b_eq=0 * rules[0], bounds=(1, None)).success
    model = ri.lasso(X, loss, intercept=intercept)
    if finite:
        assert model.fit(0).certificate.ok
    else:
        with pytest.raises(ri.UnboundedError):
            model.fit(0)


def test_a_cox_search_needs_no_more_rounds_than_a_logistic_one(rng, monkeypatch):
    X, time = rng.standard_normal((90, 60)).cumsum(axis=1), np.ceil(300 * rng.random(90))
    problem = ri.lasso(X, ri.Cox(time, rng.random(90) < 0.7)).declaration.problem
    point = Point(0.0, problem.null.coef, problem.null.intercept)
    rounds = []
    solve = recession._linear_program
    monkeypatch.setattr(recession, "_linear_program", lambda *given: rounds.append(1) or solve(*given))
    recession._search(directions.unpenalised_directions(problem, point), problem.loss.recession_signs())
    assert len(rounds) == 2


@pytest.mark.parametrize("kind", ["binomial", "poisson", "multinomial", "cox", "strata"])
def test_the_projection_agrees_with_the_linear_program(rng, monkeypatch, kind):
    verdicts = {0: [], np.inf: []}
    for p, lower in product((3, 12, 30), (-np.inf, 0)):
        X = rng.standard_normal((36, p)).cumsum(axis=1)
        problem = ri.lasso(X, loss_and_rules(kind, X, rng)[0], bounds=(lower, np.inf)).declaration.problem
        found = directions.unpenalised_directions(
            problem, Point(0.0, problem.null.coef, problem.null.intercept)
        )
        for least, finite in verdicts.items():
            monkeypatch.setattr(recession, "MIN_PROJECTED", least)
            finite.append(recession._search(found, problem.loss.recession_signs()) is None)
    assert verdicts[0] == verdicts[np.inf] and set(verdicts[0]) == {True, False}


def test_an_overlap_of_one_pair_is_a_finite_fit():
    x = np.array([-3, -2, -1, 1e-4, -1e-4, 1, 2, 3])
    assert ri.lasso(x[:, None], ri.Binomial(np.arange(8) > 3)).fit(0).coef[0] > 5


def test_a_plainly_finite_fit_needs_no_linear_program(rng, monkeypatch):
    monkeypatch.setattr(separation, "unbounded_columns", lambda *_: pytest.fail("a search was started"))
    X, y = (
        np.column_stack([rng.standard_normal((200, 3)), np.eye(2)[np.arange(200) % 2]]),
        rng.poisson(2, 200),
    )
    for loss in (ri.Binomial(y > 1), ri.Multinomial(y % 3), ri.Poisson(y), ri.Cox(y, y != 2)):
        assert ri.lasso(X, loss).fit(0).certificate.ok
        assert ri.lasso(X, loss, unpenalized=[0], bounds=(0, None)).fit(0.01).certificate.ok


def test_bounds_matter_only_on_the_side_that_runs_away(separated):
    X, y = separated
    assert ri.lasso(X[:, [1]], ri.Binomial(y), bounds=(None, 5)).fit(0).coef[0] == 5
    with pytest.raises(ri.UnboundedError):
        ri.lasso(X[:, [1]], ri.Binomial(y), bounds=(-5, None)).fit(0)


def test_constraints_matter_only_if_they_close_the_direction(separated):
    X, y = separated
    for closed in (lambda b: [cp.norm2(b) <= 50], lambda b: [b[1] <= b[0] + 1]):
        assert ri.lasso(X, ri.Binomial(y), constraints=closed).fit(0).certificate.ok
    with pytest.raises(ri.UnboundedError, match=r"column 1\."):
        ri.lasso(X, ri.Binomial(y), constraints=lambda b: [b[0] + b[2] == 1, b[1] >= 2]).fit(0)


def test_a_custom_penalty_holds_what_it_touches_in_any_units(separated):
    X, y = separated
    assert ri.Model(1e9 * X, ri.Binomial(y), ri.CustomPenalty(cp.norm_inf)).fit(1e5).certificate.ok
    with pytest.raises(ri.UnboundedError, match=r"column 1\."):
        ri.Model(1e9 * X, ri.Binomial(y), ri.CustomPenalty(lambda b: cp.norm_inf(b[2:]))).fit(1e5)


def test_the_null_space_of_a_penalty_is_unpenalised(separated):
    X, y = separated
    for penalty in (ri.Fused(), ri.Generalized(np.diff(np.eye(4), axis=0))):
        assert ri.Model(X, ri.Binomial(y), penalty).fit(0.01).certificate.ok
        with pytest.raises(ri.UnboundedError):
            ri.Model(X, ri.Binomial(X.sum(axis=1) > 0), penalty).fit(0.01)


@pytest.mark.parametrize("factory", [ri.mcp, ri.scad])
def test_a_folded_penalty_runs_away_where_it_is_flat(rng, factory):
    X = rng.standard_normal((40, 30))
    model = factory(X, ri.Binomial(X[:, :3].sum(axis=1) + rng.standard_normal(40) > 0))
    with pytest.raises(ri.UnboundedError, match="flat"):
        model.fit(model.lam_max / 100)
    path = model.path()
    assert path.ok and path.stopped and 1 < len(path) < 100
    assert model.path(path.lams).ok
