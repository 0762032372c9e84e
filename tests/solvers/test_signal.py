"""Every fast path against its cvxpy reference, and every certificate against wrong answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import riata as ri


class Draw:
    """Awkward inputs for a signal of n points: ties, gaps, zero weights, any units."""

    def __init__(self, seed, decades=(-5, 0, 0, 5)):
        self.rng = rng = np.random.default_rng(seed)
        self.n = n = int(rng.choice([12, 18, 36]))
        y = np.repeat(2 * rng.standard_normal(6), n // 6) + rng.standard_normal(n)
        self.y = (y.round() if rng.random() < 0.4 else y) * 10.0 ** rng.choice(decades)
        self.y[rng.choice(n, rng.integers(2))] = np.nan
        self.weights = self.maybe(np.where(np.arange(n) == rng.integers(n), 0, rng.integers(1, 5, n)))
        self.x = self.maybe(rng.permutation(np.append(np.arange(n - 1), 3)) ** rng.choice([1, 1.5]) / 7)
        self.by = self.maybe(np.arange(n) % 2 if rng.random() < 0.5 else np.arange(n) // (n // 2))
        self.edges = np.column_stack([rng.integers(0, n, (2 * n, 2)), rng.integers(0, 4, 2 * n)])
        self.sparsity, self.flag = rng.choice([0, 0.3, 2]), bool(rng.integers(2))
        self.rows = {"weights": self.weights, "by": self.by}

    def maybe(self, value):
        return value if self.rng.random() < 0.5 else None

    def regression(self, loss, penalty=None, **more):
        rng = self.rng
        X = rng.standard_normal((rng.choice([15, 90]), self.n)) * 10 ** rng.uniform(-1, 1, self.n)
        eta = X[:, 2:8].sum(axis=1) / X[:, 2:8].sum(axis=1).std() + rng.standard_normal(len(X))
        weights = self.maybe(rng.integers(1, 4, len(X)))
        options = {"intercept": self.flag, "standardize": bool(rng.integers(2)), **more}
        options["unpenalized"] = self.maybe([0]) if len(X) > 15 else None
        if penalty:
            return ri.Model(X, loss(eta, weights=weights), penalty, **options)
        edges = self.maybe(self.edges)
        return ri.fused_lasso(X, loss(eta, weights=weights), edges, self.sparsity or 0.05, **options)


def thirds(eta):
    return np.argsort(np.argsort(eta)) * 3 // len(eta)


CASES = {
    "chain": lambda d: ri.fused_signal(d.y, None, d.sparsity, d.flag, **d.rows),
    "weighted chain": lambda d: ri.fused_signal(d.y, weights=d.weights, edge_weights=d.edges[1 : d.n, 2]),
    "graph": lambda d: ri.fused_signal(d.y, d.edges, d.sparsity, d.flag, **d.rows),
    "image": lambda d: ri.total_variation(d.y.reshape(3, -1)),
    "trend": lambda d: ri.trend_filter(d.y, d.x, int(d.rng.integers(4 if d.n > 12 else 3)), **d.rows),
    "isotonic": lambda d: ri.isotonic(d.y, d.x, d.flag, **d.rows),
    "nearly isotonic": lambda d: ri.nearly_isotonic(d.y, d.x, d.flag, **d.rows),
    "distribution": lambda d: ri.smooth_distribution(abs(d.y), 0.1 + d.rng.random(d.n), **d.rows),
    "gaussian": lambda d: d.regression(ri.Gaussian),
    "no sparsity": lambda d: d.regression(ri.Gaussian, ri.Fused()),
    "with ridge": lambda d: d.regression(
        ri.Gaussian, ri.Fused() + ri.L1().fixed(0.01) + ri.Ridge().fixed(0.1)
    ),
    "bounded": lambda d: d.regression(ri.Gaussian, bounds=(0, None)),
    "boxed": lambda d: d.regression(ri.Gaussian, bounds=(-0.05, 0.1), standardize=False),
    "binomial": lambda d: d.regression(lambda eta, **w: ri.Binomial(eta > np.median(eta), **w)),
    "poisson": lambda d: d.regression(lambda eta, **w: ri.Poisson(np.exp(eta).round(), offset=eta / 9, **w)),
    "cox": lambda d: d.regression(lambda eta, **w: ri.Cox(np.exp(eta), np.arange(len(eta)) % 4 > 0, **w)),
    "multinomial": lambda d: d.regression(lambda eta, **w: ri.Multinomial(thirds(eta), **w)),
}


def check(case, seed, share):
    draw = Draw(seed)
    model = CASES[case](draw)
    lam = None if case == "isotonic" else share * model.lam_max
    both = model.cross_check(lam)
    fit = both.fast
    assert fit.solver == "fast"
    assert both.ok, both
    size = abs(fit.objective) + 1e-9 * np.nanmax(abs(model.loss.y)) ** 2
    assert abs(both.objective_difference) <= 1e-7 * size + 1e-15
    assert model.certify(fit.coef, fit.intercept, lam).ok
    assert fit.certificate.gap is None or -1e-12 * size <= fit.certificate.gap <= 1e-5 * size + 1e-14
    assert fit.explain()["violation"].max(initial=0) <= 1e-6

    scale = np.abs(fit.coef).max() + np.abs(model.fit(lam and lam / 10).coef).max()
    wrong = model.certify(
        fit.coef + 0.01 * (scale or 1) * draw.rng.standard_normal(fit.coef.shape), fit.intercept, lam
    )
    assert not wrong.ok
    excess = wrong.problem.objective(wrong.point) - fit.objective
    assert wrong.gap in (None, np.inf) or wrong.gap >= excess - 1e-9 * (size + abs(excess))


@pytest.mark.parametrize("case", CASES)
def test_fast_path_matches_reference(case):
    @settings(max_examples=10)
    @given(st.integers(0, 10**6), st.sampled_from([0.01, 0.1, 0.5, 1.0]))
    def run(seed, share):
        check(case, seed, share)

    run()


@pytest.mark.parametrize("case", [case for case in CASES if case != "isotonic"])
def test_lam_max_is_the_least_lam_of_the_null_model_and_paths_match_fits(case):
    model = CASES[case](Draw(5))
    path = model.path(model.lam_max * np.array([3, 1, 0.99, 0.06, 0.05]))
    assert path.ok
    penalties = [fit.declaration.problem.bounded_size(fit.point.coef) for fit in path]
    if case == "distribution":
        penalties = [fit.objective for fit in path]
    assert penalties[0] == penalties[1] == 0 < penalties[2]
    assert path[4].objective == pytest.approx(model.fit(path.lams[4]).objective, rel=1e-7)


@pytest.mark.parametrize("case", list(CASES)[:8])
def test_cvxpy_problem_has_the_same_value_in_the_callers_shape(case):
    model = CASES[case](Draw(3, [0]))  # Clarabel's default tolerances are absolute
    lam = None if case == "isotonic" else 0.2 * model.lam_max
    fit, problem = model.fit(lam), model.problem(lam)
    assert problem.is_dpp()
    problem.solve("CLARABEL")
    assert problem.value == pytest.approx(fit.objective, rel=1e-5)
    assert problem.var_dict["coef"].shape == fit.coef.shape
