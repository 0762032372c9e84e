"""Every kind of model answers every call."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

import riata as ri

rng = np.random.default_rng(0)
X = rng.standard_normal((48, 6))
y = X[:, 0] - X[:, 1] + rng.standard_normal(48)
counts, labels = rng.poisson(np.exp(1 + X[:, 0] / 2)) * (rng.random(48) < 0.8), np.where(y > 0, "yes", "no")
groups = [0, 0, 1, 1, 2, 2]
signal = np.repeat([0.0, 2, 1], 16) + y / 4

MODELS = {
    "lasso": lambda: ri.lasso(X, y),
    "ridge": lambda: ri.ridge(X, y),
    "bounded": lambda: ri.elastic_net(X, y, bounds=(-0.1, 0.5), standardize=True),
    "probit": lambda: ri.lasso(X, ri.Binomial(labels, link="probit")),
    "multinomial": lambda: ri.lasso(X, ri.Multinomial(np.digitize(y, [-0.7, 0.7]))),
    "negative binomial": lambda: ri.lasso(X, ri.NegativeBinomial(counts)),
    "zero inflated": lambda: ri.lasso(X, ri.ZeroInflatedPoisson(counts)),
    "cox": lambda: ri.lasso(X, ri.Cox(np.exp(-y).round(1), X[:, 5] < 1)),
    "quantile": lambda: ri.lasso(X, ri.Quantile(y, 0.3)),
    "mcp": lambda: ri.mcp(X, y),
    "group": lambda: ri.group_lasso(X, ri.Poisson(counts), groups),
    "orthonormal": lambda: ri.group_lasso(X, y, groups, orthonormalize=True),
    "sparse group": lambda: ri.sparse_group_lasso(X, y, groups, l1_ratio=0.4),
    "multitask": lambda: ri.multitask_lasso(X, np.column_stack([y, counts])),
    "overlap": lambda: ri.overlap_group_lasso(X, y, [[0, 1, 2], [2, 3], [3, 4, 5]]),
    "sum of norms": lambda: ri.Model(X, y, ri.Group([[0, 1, 2], [2, 3], [3, 4, 5]])),
    "fused": lambda: ri.fused_lasso(X, y, sparsity=0.5),
    "generalized": lambda: ri.Model(X, y, ri.Generalized(np.diff(np.eye(6), 2, axis=0))),
    "svm": lambda: ri.svm(X, labels),
    "l1 svm": lambda: ri.svm(X, labels, penalty="l1"),
    "kernel svm": lambda: ri.svm(X, labels, kernel="gaussian"),
    "spam": lambda: ri.spam(X[:, :3], y, df=3),
    "cosso": lambda: ri.cosso(X[:, :3].round(), y),
    "additive": lambda: ri.additive(X[:, :3].round(), y),
    "custom": lambda: ri.Model(X, y, ri.L1() + 0.5 * ri.CustomPenalty(cp.norm_inf), constraints=zero_sum),
    "custom loss": lambda: ri.lasso(X, ri.CustomLoss(absolute_error, y)),
    "chain": lambda: ri.fused_signal(signal, sparsity=0.1),
    "image": lambda: ri.total_variation(signal.reshape(6, 8)),
    "trend": lambda: ri.trend_filter(signal, degree=2),
    "nearly isotonic": lambda: ri.nearly_isotonic(signal),
    "distribution": lambda: ri.smooth_distribution(counts[:12], np.ones(12)),
}
NOT_DCP = {"probit", "negative binomial", "zero inflated", "mcp"}
SIGNALS = {"chain", "image", "trend", "nearly isotonic", "distribution"}


def zero_sum(b):
    return [cp.sum(b) == 0]


def absolute_error(eta, y):
    return cp.abs(eta - y)


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    model = MODELS[request.param]()
    path = model.path(n_lams=5, min_ratio=0.03 if model.lam_max else 1e-4)
    return request.param, model, path, path[3]


def test_certificates_and_explanations(case):
    _, model, path, fit = case
    assert path.ok
    assert model.cross_check(fit.lam).ok
    assert model.certify(fit.coef, fit.intercept, fit.lam).ok
    table = fit.explain()
    assert all(condition.holds for condition in table.conditions)
    assert {len(table[column]) for column in table} == {len(table)}
    assert table["violation"].max() <= 1e-6
    assert "stationarity holds" in repr(table)
    assert table.plot().get_ylabel()

    wrong = model.explain(0.9 * fit.coef, fit.intercept, fit.lam)
    assert not wrong.certificate.ok
    assert "FAILS" in repr(wrong)


def test_the_cvxpy_problem_and_the_bound_form(case):
    name, model, _, fit = case
    if name in NOT_DCP:
        with pytest.raises(ValueError, match="sequence of cvxpy problems"):
            model.problem(fit.lam)
        return
    problem = model.problem(fit.lam)
    assert problem.is_dpp()
    assert problem.solve(solver="CLARABEL") == pytest.approx(fit.objective, rel=1e-5, abs=1e-7)
    assert problem.var_dict["coef"].shape == fit.coef.shape
    if name != "distribution":  # its lam is a bound already
        size = model.declaration.problem.bounded_size(fit.point.coef)
        bounded = model.fit(bound=size)
        assert bounded.certificate.ok
        assert bounded.objective + fit.lam * size == pytest.approx(fit.objective, rel=1e-5)


def test_views_and_selection(case):
    name, model, path, fit = case
    cv = model.cv(3, lams=path.lams)
    assert np.isfinite(cv.mean).all()
    for result in (fit, path, cv):
        assert result.summary()
        assert result._repr_html_()
        assert len(result.to_frame("pandas"))
    assert path.plot().get_xlabel()
    assert cv.plot().get_xlabel()
    assert "lam" in repr(model)
    assert model._repr_latex_().startswith("$")
    assert path.deviance_explained[-1] > path.deviance_explained[0]
    assert path.select("bic", sigma=0.05 if name == "distribution" else None).lam in path.lams
    assert np.array_equal(pickle.loads(pickle.dumps(fit)).coef, fit.coef)
    if name not in SIGNALS:
        frequency = model.bootstrap(fit.lam, n=3).frequency
        assert 0 < frequency.max() <= 1
