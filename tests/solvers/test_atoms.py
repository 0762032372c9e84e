"""Each atom, alone and in the sums that have an exact prox: its prox, face, solver and certificate."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from written import data

import riata as ri
from riata.certificate import certifier_for
from riata.certificate.proximal import ProximalCertifier, active_face
from riata.penalties.atoms.balls import L1Ball, L2Ball
from riata.penalties.atoms.combined import NoExactProx, Splitting
from riata.penalties.atoms.groups import MaxGroups, SquaredL1Groups
from riata.penalties.atoms.linear import LinearRows
from riata.penalties.atoms.nuclear import Nuclear
from riata.penalties.atoms.order import EqualPairs, Monotone
from riata.penalties.atoms.separable import HuberSizes, Powers
from riata.penalties.atoms.smooth import MinusLogDet, Quadratic
from riata.penalties.atoms.sorted_l1 import SortedL1
from riata.penalties.bounds import Box
from riata.penalties.elastic_net import SquaredL2, WeightedL1
from riata.penalties.group import GroupNorms
from riata.penalties.term import ALWAYS, Strength

P = 12
ALL = np.arange(P)
SOME = np.array([7, 2, 9, 4, 0, 11, 5, 3])
W = np.linspace(1.5, 0.5, P)
L1 = WeightedL1(np.roll(W, 5))
ROWS = np.random.default_rng(0).standard_normal((4, P))


def box(lower, upper):
    return Box(np.full(P, float(lower)), np.full(P, float(upper)), strength=ALWAYS)


def total(value):
    return LinearRows(ALL, np.ones((1, P)), np.array([value]), np.array([True]))


def runs(size):
    return GroupNorms(ALL, np.arange(0, P + 1, size), W[: P // size])


CASES = {
    "sorted l1": [SortedL1(ALL, W)],
    "largest, l1, signs": [SortedL1(SOME, 1.0 * (ALL < 3)), L1, box(0, np.inf)],
    "two sorted, ridge": [SortedL1(ALL, W), SortedL1(ALL[::-1], 1.0 * (ALL < 2)), SquaredL2(W)],
    "nuclear": [Nuclear(ALL, (4, 3))],
    "wide nuclear": [Nuclear(SOME, (2, 4))],
    "nested largest": [MaxGroups(ALL, ALL // 6, W[:2]), MaxGroups(ALL, ALL // 3, W[:4]), L1],
    "tree": [runs(6), L1, runs(2)],
    "tree in one term": [GroupNorms(np.r_[ALL, 0:4, 0:2], np.array([0, 12, 16, 18]), W[:3])],
    "largest in groups": [runs(6), MaxGroups(ALL, ALL // 3, W[:4])],
    "exclusive": [SquaredL1Groups(ALL, ALL % 3, W[:3], W)],
    "berhu, box": [L1, Powers(ALL, W, 2.0, W / 4), box(-0.5, 1)],
    "power 1.5": [Powers(ALL, W, 1.5, 0 * W)],
    "power 1.25": [Powers(ALL, W, 1.25, W / 8)],
    "power 3": [Powers(SOME, W[:8], 3.0, np.zeros(8)), L1],
    "dead zone": [Powers(ALL, W, 1.0, W / 8)],
    "huber": [HuberSizes(ALL, W, W / 4)],
    "l1 ball": [L1Ball(ALL, W, 1.0), L1],
    "l2 ball": [L2Ball(SOME, W[:8], 0.5), L1],
    "zero sum": [total(0.0), L1],
    "capped simplex": [total(1.0), box(0, 0.4), L1],
    "inequalities": [LinearRows(ALL, ROWS, W[:4] / 9, np.arange(4) == 0), total(0.5), L1, box(-1, 1)],
    "monotone": [Monotone(SOME, W[:8]), L1],
    "bounded monotone": [Monotone(ALL[::-1], np.ones(P)), L1, box(0, 1)],
    "pairs": [EqualPairs(SOME), L1],
    "quadratic": [Quadratic(sp.csr_array(np.diff(np.eye(P), axis=0)), W[1:], W / 9), L1],
    "log det": [MinusLogDet(np.arange(9).reshape(3, 3), strength=Strength(0.1, 0.0)), L1],
}
LOSSES = [
    ri.Gaussian,
    lambda y, **rows: ri.Binomial(y > np.median(y), **rows),
    lambda y, **rows: ri.Multinomial(np.argsort(np.argsort(y)) % 3, **rows),
    lambda y, **rows: ri.Cox(np.exp(-y), y > -2, **rows),
]


class Terms(ri.Penalty):
    def __init__(self, name):
        self.name = name

    def terms(self, layout):
        return CASES[self.name]


def least(objective, terms, coef, lam):
    sizes, rules = zip(*(term.expr(coef) for term in terms), strict=True)
    objective += sum(term.strength.at(lam) * size for term, size in zip(terms, sizes, strict=True))
    return cp.Problem(cp.Minimize(objective), [rule for each in rules for rule in each]).solve(cp.CLARABEL)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=3)
@given(st.integers(0, 99), st.sampled_from([0.3, 0.02, 2.0]))
def test_the_prox_agrees_with_cvxpy(name, seed, step):
    splitting = Splitting.of(CASES[name], P)
    terms = [term for term in CASES[name] if not isinstance(term, Quadratic | MinusLogDet | SquaredL2)]
    v = np.random.default_rng(seed).standard_normal(P).round(1)  # with ties
    x = splitting.prox(1.0)(v, step)
    coef = cp.Variable(P)
    value = (x - v) @ (x - v) / 2 + sum(term.value(x, step) for term in terms)
    assert value == pytest.approx(least(cp.sum_squares(coef - v) / 2, terms, coef, step), rel=1e-6, abs=1e-7)
    np.testing.assert_allclose(x, coef.value, atol=1e-3)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=3)
@given(
    st.integers(0, 99), st.sampled_from(LOSSES), st.sampled_from([30, 10]), st.booleans(), st.integers(0, 2)
)
def test_the_solver_agrees_with_the_reference(name, seed, loss, n, sparse, decades):
    X, y = data(seed, n, P)
    loss = loss(y, weights=1 + np.arange(n) % 3)
    X = (X * np.logspace(-decades, decades, P))[:, : 4 if loss.outputs else P]
    model = ri.Model(sp.csc_array(X) if sparse else X, loss, Terms(name) + ri.Ridge().fixed(1e-3))
    fast = model.fit(0.05)
    assert fast.certificate.ok and fast.solver == "fast"
    if name == "power 1.25":  # its tower of cones defeats the polish, so the reference may stop near 1e-5
        assert fast.objective == pytest.approx(model.fit(0.05, "clarabel", tol=1e-4).objective, rel=1e-7)
    else:
        assert model.cross_check(0.05).ok
    assert isinstance(certifier_for(model.declaration.problem), ProximalCertifier)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("max_dense", [1000, 0])
def test_a_path_needs_no_cone_program(name, max_dense, monkeypatch):
    monkeypatch.setattr("riata.problem.conic.Conic.form", None)
    for module in ("quadratic", "working_set"):
        monkeypatch.setattr(f"riata.solvers.proximal.{module}.MAX_DENSE", max_dense)
    model = ri.Model(*data(0, 30, P), Terms(name))
    path = model.path(n_lams=4, min_ratio=0.01)
    assert path.ok
    if model.lam_max:
        np.testing.assert_allclose(model.fit(2 * model.lam_max).coef, path[0].coef, atol=1e-7)
        assert abs(model.fit(0.99 * model.lam_max).coef - path[0].coef).max() > 1e-6


@pytest.mark.parametrize("name", CASES)
def test_the_face_gives_the_derivative_of_the_solution(name):
    X, y = data(1, 30, P)
    nudge = 1e-5 * np.random.default_rng(0).standard_normal(30)
    fit, nudged = (
        ri.Model(X, each, Terms(name), intercept=False).fit(0.1, tol=1e-9) for each in (y, y + nudge)
    )
    basis, hessian = active_face(fit.certificate.problem, fit.certificate.point)
    columns = X @ basis
    expected = basis @ np.linalg.solve(columns.T @ columns + 30 * hessian.toarray(), nudge @ columns)
    np.testing.assert_allclose(nudged.coef - fit.coef, expected, atol=2e-9)


@pytest.mark.filterwarnings("ignore::riata.ConvergenceWarning")
@pytest.mark.parametrize("name", CASES)
@settings(max_examples=3)
@given(st.integers(0, 99), st.sampled_from([0.1, 1e-4, 1e-8]), st.sampled_from(["tiny", "twins", "plain"]))
def test_no_wrong_point_is_certified(name, seed, lam, design):
    X, y = data(seed, 30, P)
    rng = np.random.default_rng(seed)
    if design == "tiny":
        X[:, 2] *= 1e-7
    elif design == "twins":
        X[:, 2] = X[:, 7] + 1e-7 * rng.standard_normal(30)
    model = ri.Model(X, y, Terms(name))
    problem = model.declaration.problem
    best = model.fit(lam, max_iter=5).certificate.point
    sets = Splitting.of([term for term in problem.terms if term.is_constraint], P).prox(lam)
    for direction in (np.eye(P)[2], np.eye(P)[2] - np.eye(P)[7], rng.standard_normal(P)):
        for length in (1e-5, -1e-3, 0.1, -30.0):
            moved = best.coef + length * direction
            for coef in (moved, sets(moved, 1.0)):
                point = replace(best, coef=coef)
                if ri.certificate.verified_residual(problem, point, 1e-6) <= 1e-6:
                    excess = problem.objective(point) - problem.objective(best)
                    assert excess <= 1.1e-3 * abs(problem.objective(best))
                    assert abs(sets(coef, 1.0) - coef).max() <= 1e-6 * abs(coef).max()


@pytest.mark.parametrize("name", ["sorted l1", "nuclear", "tree"])
def test_the_gap_of_a_norm_bounds_the_excess(name, monkeypatch):
    monkeypatch.setattr("riata.problem.conic.Conic.form", None)
    model = ri.Model(*data(0, 30, P), Terms(name))
    fit = model.fit(0.1)
    off = model.certify(0.9 * fit.coef, fit.intercept, 0.1)
    assert fit.certificate.gap < 1e-8 and off.gap >= off.problem.objective(off.point) - fit.objective > 1e-4


def test_explain_shows_a_constraint():
    table = ri.Model(*data(0, 30, P), Terms("zero sum")).fit(0.1).explain()
    assert len(table.limits) == 1
    np.testing.assert_allclose(table["gradient"] + table["threshold"] * table["subgradient"], 0, atol=1e-7)


@pytest.mark.parametrize(
    "terms",
    [
        [runs(4), runs(6)],
        [Nuclear(ALL, (4, 3)), L1],
        [SortedL1(ALL, W), box(0, 1)],
        [MaxGroups(ALL, ALL // 6, W[:2]), runs(2)],
        [total(-1.0), box(0, 1)],
        [Monotone(ALL, W), box(0, 1)],
    ],
)
def test_other_sums_are_not_taken_for_exact(terms):
    with pytest.raises(NoExactProx):
        Splitting.of(terms, P)
