"""Formulas in many spellings: what each is read as, and its fit against the same formula in plain cvxpy."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import riata as ri
from riata.penalties.elastic_net import WeightedL1
from riata.problem.reading import penalty as reading

P = 6
W = np.linspace(2, 1, P)
GROUPS = [[0, 3], [1, 2, 5], [4]]
OVERLAPPING = [[0, 1, 2], [2, 3], [3, 4, 5]]
EDGES = [(0, 2), (2, 5), (4, 1), (1, 0)]
STEPS = np.diff(np.eye(P), axis=0)
DENSE = np.random.default_rng(0).standard_normal((3, P))


def table(b, columns=2, order="C"):
    return cp.reshape(b, (-1, columns), order=order)


def with_variable(shape, write, **attributes):
    return lambda b: write(b, cp.Variable(shape, **attributes))


def split_signs(b):
    up, down = cp.Variable(P, nonneg=True), cp.Variable(P, nonneg=True)
    return W @ (up + down), [b == up - down]


def latent(b):
    parts = [cp.Variable(len(group)) for group in OVERLAPPING]
    total = sum(np.eye(P)[:, group] @ part for group, part in zip(OVERLAPPING, parts, strict=True))
    return sum(cp.norm(part) for part in parts), [total == b]


def latent_rows(b, V):
    outside = [V[g, j] == 0 for g, group in enumerate(OVERLAPPING) for j in range(P) if j not in group]
    return cp.sum(cp.norm(V, 2, axis=1)), [cp.sum(V, axis=0) == b, *outside]


PENALTIES = {
    "WeightedL1": [
        cp.norm1,
        lambda b: W @ cp.abs(b) / 3,
        lambda b: cp.norm(cp.multiply(W, b)[1:], 1),
        lambda b: cp.sum(cp.pos(b) + cp.neg(b)),
        lambda b: cp.mean(cp.maximum(b, -b)),
        lambda b: -cp.sum(cp.minimum(2 * b, -2 * b)),
        lambda b: sum(W[j] * cp.abs(b[j]) for j in range(P)),
        lambda b: cp.norm1(np.diag(W) @ b),
        lambda b: cp.trace(cp.diag(cp.abs(b))),
        with_variable(P, lambda b, t: (W @ t, [cp.abs(b) <= t])),
        with_variable(P, lambda b, t: (cp.sum(t), [-t <= b, b <= t]), nonneg=True),
        split_signs,
        lambda b: cp.norm1(cp.power(b, 1)),
    ],
    "SquaredL2": [
        cp.sum_squares,
        lambda b: W @ b**2,
        lambda b: cp.norm(b) ** 2,
        lambda b: cp.quad_form(b, np.diag(W)),
        lambda b: cp.sum_squares(cp.pos(b) + cp.neg(b)),
    ],
    "GroupNorms": [
        cp.norm,
        lambda b: sum(np.sqrt(len(g)) * cp.norm(b[g]) for g in GROUPS[:2]),
        lambda b: W[:2] @ cp.norm(table(b, order="F"), 2, axis=0),
        lambda b: cp.mixed_norm(table(b), 2, 1),
        lambda b: sum(cp.norm(b[j:]) for j in range(P - 1)),
        with_variable(3, lambda b, t: (cp.sum(t), [cp.SOC(t, table(b), axis=1)])),
        with_variable(3, lambda b, t: (sum(t), [cp.norm(b[g]) <= t[i] for i, g in enumerate(OVERLAPPING)])),
    ],
    "LatentNorm": [latent, with_variable((3, P), latent_rows)],
    "TotalVariation": [
        cp.tv,
        lambda b: cp.norm1(cp.convolve([1, -1], b)[1:-1]),
        lambda b: cp.norm1(STEPS @ b),
        lambda b: sum(2 * cp.abs(b[i] - b[j]) for i, j in EDGES),
        with_variable(P - 1, lambda b, u: (cp.norm1(u), [u == cp.diff(b)])),
    ],
    "GeneralizedL1": [lambda b: cp.norm1(cp.diff(b, 2)), lambda b: cp.norm1(b[1:] + b[:-1])],
    "GeneralizedL1 WeightedL1": [lambda b: cp.norm1(cp.cumsum(b))],
    "Quadratic": [
        lambda b: cp.sum_squares(b - W),
        lambda b: cp.quad_form(b, STEPS.T @ STEPS),
        lambda b: cp.quad_form(b - 1, cp.psd_wrap(DENSE.T @ DENSE)),
    ],
    "Quadratic WeightedL1": [lambda b: cp.sum(cp.pos(b)), lambda b: cp.norm1(b) + 1],
    "SortedL1": [
        lambda b: cp.dotsort(cp.abs(b), W[::-1]),
        lambda b: cp.dotsort(2 * cp.abs(b[1:]), W[:3]),
        lambda b: sum(cp.sum_largest(cp.abs(b), k) for k in (2, 3)) + cp.norm_inf(b),
    ],
    "MaxGroups": [
        cp.norm_inf,
        lambda b: cp.sum(cp.max(cp.abs(table(b)), axis=1)),
        lambda b: sum(cp.norm(b[g], "inf") for g in GROUPS[:2]),
        lambda b: cp.sum(cp.maximum(cp.abs(b[:3]), cp.abs(b[3:]))),
        with_variable((), lambda b, t: (t, [b <= t, -t <= b])),
    ],
    "SquaredL1Groups": [
        lambda b: sum(cp.norm1(b[g]) ** 2 for g in GROUPS[:2]),
        lambda b: cp.square(W @ cp.abs(b)),
        lambda b: cp.mixed_norm(table(b), 1, 2) ** 2,
    ],
    "Powers": [
        lambda b: W @ cp.abs(2 * b) ** 1.5,
        lambda b: cp.sum(b**4),
        lambda b: cp.sum(cp.pos(cp.abs(b) - 0.3)),
        lambda b: cp.sum_squares(cp.pos(2 * cp.abs(b) - W)),
    ],
    "HuberSizes": [lambda b: cp.sum(cp.huber(3 * b, 0.5))],
    "SmoothRows WeightedL1": [
        lambda b: cp.norm1(b) + cp.sum(cp.huber(cp.diff(b), 0.2)),
        lambda b: cp.norm1(b) + cp.sum_squares(cp.neg(b - 0.1)),
        lambda b: cp.norm1(b) + W @ cp.logistic(b),
        lambda b: cp.norm1(b) + cp.sum(cp.exp(DENSE @ b)),
    ],
    "SmoothMaximum WeightedL1": [lambda b: cp.norm1(b) + cp.log_sum_exp(3 * b) / 2],
    "Nuclear": [lambda b: 2 * cp.normNuc(table(b, order="F").T)],
    "UserTerm WeightedL1": [lambda b: cp.norm1(b) + cp.norm(b, 3)],
    "Box WeightedL1": [lambda b: (W @ b, [b >= 0])],
    # Near misses
    "UserTerm": [
        lambda b: cp.norm(cp.multiply(W, b)),
        lambda b: cp.norm(b[[0, 0, 1]]),
        lambda b: cp.norm1(b - 0.1),
        lambda b: cp.sum_largest(b, 2),
        lambda b: cp.dotsort(cp.multiply(W, cp.abs(b)), W),
        lambda b: cp.max(cp.hstack([b, -2 * b])),
        lambda b: cp.norm(table(b), 1),
        lambda b: cp.square(cp.norm1(b) + 1),
        lambda b: cp.sum_squares(cp.maximum(b, 0.1)),
        lambda b: cp.normNuc(table(cp.multiply(W, b))),
        with_variable(P, lambda b, t: (cp.sum_squares(t - 1), [cp.abs(b) <= t])),
        with_variable(P, lambda b, t: (cp.sum(t), [cp.abs(b) <= t, t[1:] <= t[:-1]])),
    ],
}

CONSTRAINTS = {
    "Box": [
        lambda b: [b >= 0],
        lambda b: [b >= -0.2, 2 * b[:3] <= W[:3], b[4] == 0],
        lambda b: [cp.abs(b) <= W / 4],
        lambda b: [cp.norm_inf(b) <= 0.3],
        lambda b: [cp.max(cp.abs(b[1:] - 0.1)) <= 0.3, cp.min(b) >= -0.1],
        lambda b: [cp.pos(b) + cp.neg(b) <= 0.4],
        lambda b: [b[j] >= 0.1 for j in range(3)],
    ],
    "LinearRows": [lambda b: [cp.sum(b) == 0], lambda b: [DENSE @ b <= 0.1, cp.abs(b[0] - b[1]) <= 0.1]],
    "Box LinearRows": [lambda b: [b >= 0, cp.sum(b) == 1]],
    "Monotone": [lambda b: [cp.diff(b) >= 0], lambda b: [b[j] >= b[j + 1] for j in range(P - 1)]],
    "L1Ball": [lambda b: [cp.norm1(b) <= 1], lambda b: [W @ cp.abs(b) <= 1]],
    "L2Ball": [
        lambda b: [cp.norm(b[1:]) <= 0.5],
        lambda b: [2 * cp.sum_squares(b) <= 0.5],
        lambda b: [cp.SOC(cp.Constant(0.5), b)],
    ],
    "Box Constraints": [lambda b: [b >= 0, cp.norm(b - 0.1) <= 0.5]],
    "Constraints": [lambda b: [cp.norm1(b) <= 1 + b[0] / 2], lambda b: [cp.tv(b) <= 1]],
}


def cases(spellings):
    return [
        pytest.param(kinds, fn, id=f"{kinds}-{number}")
        for kinds, fns in spellings.items()
        for number, fn in enumerate(fns)
    ]


def draw(seed, outputs=()):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((25, P)) * rng.uniform(0.5, 2, P)
    return X, X @ rng.standard_normal((P, *outputs)) + rng.standard_normal((25, *outputs))


def kinds_of(model):
    return " ".join(sorted(type(term).__name__ for term in model.declaration.problem.terms))


def assert_as_by_hand(fit, X, y, penalty, constraints=lambda b: []):
    b = cp.Variable(fit.coef.shape)
    written = penalty(b)
    size, rules = written if isinstance(written, tuple) else (written, [])
    loss = cp.sum_squares(y - y.mean(axis=0) - (X - X.mean(axis=0)) @ b) / (2 * len(y))
    best = cp.Problem(cp.Minimize(loss + fit.lam * size), rules + constraints(b)).solve(solver="CLARABEL")
    assert fit.certificate.ok
    assert fit.objective == pytest.approx(best, rel=1e-6)
    assert fit.coef == pytest.approx(b.value, abs=2e-3)


@pytest.mark.parametrize(("kinds", "fn"), cases(PENALTIES))
@settings(max_examples=2)
@given(seed=st.integers(0, 1000), lam=st.sampled_from([0.3, 0.05, 1.0]), free=st.booleans())
def test_a_penalty_is_read_and_fits_as_by_hand(kinds, fn, seed, lam, free):
    X, y = draw(seed)
    model = ri.Model(X, y, ri.CustomPenalty(fn), unpenalized=[2] if free else None)
    assert free or kinds_of(model) == kinds
    seen = np.arange(P) != (2 if free else -1)
    assert_as_by_hand(model.fit(lam), X, y, lambda b: fn(cp.multiply(seen, b)))


@pytest.mark.parametrize(("kinds", "fn"), cases(CONSTRAINTS))
@settings(max_examples=2)
@given(seed=st.integers(0, 1000), standardize=st.booleans())
def test_constraints_are_read_in_the_callers_units(kinds, fn, seed, standardize):
    X, y = draw(seed)
    model = ri.lasso(X, y, constraints=fn, standardize=standardize)
    assert kinds_of(model) == f"{kinds} WeightedL1"
    scale = X.std(axis=0) if standardize else np.ones(P)
    assert_as_by_hand(model.fit(0.1), X, y, lambda b: scale @ cp.abs(b), fn)


@pytest.mark.parametrize(
    ("kinds", "fn"),
    cases(
        {
            "GroupNorms": [
                lambda B: cp.mixed_norm(B, 2, 1),
                lambda B: cp.sum(cp.norm(B, 2, axis=0)),
                lambda B: cp.norm(B[:2, :2], "fro") + cp.norm(B[1:, 2]),
            ],
            "WeightedL1": [lambda B: cp.sum(cp.abs(B) @ W[:3]), lambda B: cp.norm1(B[:, 0])],
            "TotalVariation": [lambda B: cp.sum(cp.abs(cp.diff(B, axis=1)))],
            "MaxGroups": [lambda B: cp.mixed_norm(B, "inf", 1)],
            "Nuclear": [cp.normNuc],
        }
    ),
)
def test_several_outputs(kinds, fn):
    X, Y = draw(0, (3,))
    model = ri.Model(X, Y, ri.CustomPenalty(fn))
    assert kinds_of(model) == kinds
    for fit in model.path([3.0, 0.5]):
        assert_as_by_hand(fit, X, Y, fn)


def test_a_built_in_term_brings_its_path_and_its_ties():
    X, y = draw(1)
    custom = ri.Model(X, y, 2 * ri.CustomPenalty(cp.tv) + ri.CustomPenalty(cp.norm1).fixed(0.1))
    built_in = ri.Model(X, y, 2 * ri.Fused() + ri.L1().fixed(0.1))
    ours, theirs = (model.path(n_lams=5) for model in (custom, built_in))
    assert ours.lams == pytest.approx(theirs.lams)
    assert np.array_equal(np.diff(ours.coefs) == 0, np.diff(theirs.coefs) == 0)


def test_a_wrong_reading_is_dropped(monkeypatch):
    monkeypatch.setattr(reading, "absolute_terms", lambda rows: [WeightedL1(np.full(P, 1.0001))])
    model = ri.Model(*draw(0), ri.CustomPenalty(cp.norm1))
    assert kinds_of(model) == "UserTerm"
    assert "its values differ" in repr(model)


def test_cross_check_solves_the_formula_as_written(monkeypatch):
    monkeypatch.setattr(reading, "absolute_terms", lambda rows: [WeightedL1(np.full(P, 2.0))])
    monkeypatch.setattr(reading, "AGREEMENT", np.inf)
    X, y = draw(0)
    model = ri.Model(X, y, ri.CustomPenalty(cp.norm1))
    check = model.cross_check(0.2)
    assert not check.ok
    assert check.reference.coef == pytest.approx(ri.lasso(X, y).fit(0.2).coef, abs=1e-6)
    assert model.problem(0.2).solve() == pytest.approx(ri.lasso(X, y).fit(0.2).objective, rel=1e-4)


def test_folds_share_one_reading(monkeypatch):
    model = ri.Model(*draw(0), ri.CustomPenalty(cp.norm1), constraints=lambda b: [b <= 0.3], standardize=True)
    monkeypatch.setattr("riata.problem.reading.terms.read_penalty", None)
    monkeypatch.setattr("riata.problem.reading.terms.read_rules", None)
    bounded = ri.lasso(*draw(0), bounds=(None, 0.3), standardize=True)
    ours, theirs = (each.cv(folds=3, n_lams=5) for each in (model, bounded))
    assert ours.mean == pytest.approx(theirs.mean)
    assert ours.path.coefs.max() <= 0.3


def test_each_route_is_shown_and_a_remainder_survives_pickling():
    model = ri.Model(*draw(0), ri.CustomPenalty(lambda b: cp.norm1(b) + cp.norm(b, 3)))
    fit = model.fit(0.2)
    for text in (repr(model), str(fit.summary())):
        assert "is read as an l1 norm" in text
        assert "The rest takes a general solver, which is slower: it has the atom Pnorm" in text
    assert pickle.loads(pickle.dumps(model)).fit(0.2).coef == pytest.approx(fit.coef)


@pytest.mark.parametrize("constraints", [lambda b: [b >= 1, b <= 0], lambda b: [b <= 0, cp.sum(b) == 1]])
def test_an_empty_set_is_reported(constraints):
    with pytest.raises(ri.InfeasibleError):
        ri.lasso(*draw(0), constraints=constraints).fit(0.1)


def test_a_linear_term_that_falls_for_ever_is_reported():
    X, y = draw(0)
    with pytest.raises(ri.UnboundedError):
        ri.Model(X[:4], y[:4], ri.CustomPenalty(lambda b: cp.sum(b) + 0.01 * cp.norm1(b))).fit(0.1)


def test_a_prox_is_kept_unless_it_agrees_with_the_reading():
    def soft(v, step):
        return v - np.clip(v, -step, step)

    assert kinds_of(ri.Model(*draw(0), ri.CustomPenalty(cp.norm1, soft))) == "WeightedL1"
    wrong = ri.Model(*draw(0), ri.CustomPenalty(cp.norm1, lambda v, step: soft(v, 2 * step)))
    with pytest.warns(ri.ConvergenceWarning, match="disagrees with the penalty's definition"):
        assert wrong.fit(0.1).coef == pytest.approx(ri.lasso(*draw(0)).fit(0.1).coef, abs=1e-6)


@pytest.mark.parametrize("standardize", [False, True])
def test_equal_coefficients(standardize):
    X, y = draw(0)
    model = ri.lasso(X, y, constraints=lambda b: [b[:2] == b[2:4]], standardize=standardize)
    assert "Constraints" not in kinds_of(model)
    scale = X.std(axis=0) if standardize else np.ones(P)
    assert_as_by_hand(model.fit(0.1), X, y, lambda b: scale @ cp.abs(b), lambda b: [b[:2] == b[2:4]])


def test_the_graphical_lasso():
    S = np.cov(draw(0)[0][:, :3].T)

    def barrier(b):
        T = table(b, 3)
        return cp.trace(S @ T) - cp.log_det((T + T.T) / 2), [T == T.T]

    model = ri.Model(np.eye(9), np.zeros(9), ri.L1() + ri.CustomPenalty(barrier).fixed(1), intercept=False)
    assert kinds_of(model) == "EqualPairs MinusLogDet Quadratic WeightedL1"
    assert model.fit(0.1).objective == pytest.approx(model.problem(0.1).solve("CLARABEL"), rel=1e-6)


def test_a_variable_that_two_formulas_share_is_not_removed():
    t = cp.Variable(P)
    penalty = ri.CustomPenalty(lambda b: (cp.sum(t), [cp.abs(b) <= t]))
    assert kinds_of(ri.Model(*draw(0), penalty)) == "WeightedL1"
    assert kinds_of(ri.Model(*draw(0), penalty, constraints=lambda b: [t <= 0.1])) == "Constraints UserTerm"
