"""A new penalty is one file: each of these is complete as it stands, and riata knows nothing of it."""

import pickle
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest

import riata as ri
from riata.penalties.base import Combination
from riata.penalties.elastic_net import WeightedL1
from riata.penalties.term import Term
from riata.testing import check_penalty


class Lagged(ri.Penalty):
    """sum_j (j + 1) |b_j|, from a term that riata has."""

    def terms(self, layout):
        return [WeightedL1(layout.factors(1 + np.arange(layout.columns.n_variables)))]


class Smooth(Combination):
    """A sum of penalties that riata has."""

    def parts(self):
        return (ri.L1() + 0.5 * ri.Fused()).parts()


@dataclass(frozen=True, eq=False)
class Lopsided(Term):
    """sum_j w_j max(b_j, -2 b_j): a new term, which has only its definition."""

    weights: np.ndarray

    def size(self, coef):
        return float(self.weights @ np.maximum(coef, -2 * coef))

    def expr(self, coef):
        return self.weights @ cp.maximum(coef, -2 * coef), []

    def acts_on(self, size):
        return self.weights > 0


class LopsidedWithProx(Lopsided):
    def prox(self, values, step):
        return values - np.clip(values, -2 * step * self.weights, step * self.weights)


@dataclass(frozen=True, eq=False)
class Sceptical(ri.Penalty):
    term: type

    def terms(self, layout):
        return [self.term(layout.factors(None))]


NEW = {
    "known term": (Lagged(), "fast"),
    "combination": (Smooth(), "fast"),
    "new term with a prox": (Sceptical(LopsidedWithProx), "fast"),
    "new term": (Sceptical(Lopsided), "fast"),
}


@pytest.mark.parametrize("name", NEW)
def test_a_new_penalty_gets_all_that_a_built_in_one_has(rng, name):
    penalty, solver = NEW[name]
    check_penalty(penalty, 4)
    X = rng.standard_normal((50, 4))
    y = 2 * X[:, 0] - 2 * X[:, 1] + rng.standard_normal(50)
    model = ri.Model(X, ri.Binomial(y > 0), penalty, standardize=True, unpenalized=[3])

    assert model.fit(model.lam_max).support.tolist() == [3]
    fit = model.fit(lam := model.lam_max / 5)
    assert fit.solver == solver and len(fit.support) > 1 and fit.certificate.gap < 1e-7
    assert fit.objective == pytest.approx(model.problem(lam).solve("CLARABEL"), rel=1e-6)
    assert all(condition.holds for condition in fit.explain().conditions)
    assert not model.certify(0.9 * fit.coef, fit.intercept, lam).ok
    size = (fit.objective - fit.loss.value(fit.eta)) / lam
    assert model.fit(bound=size).lam == pytest.approx(lam, rel=1e-4)
    assert pickle.loads(pickle.dumps(fit)).summary() == fit.summary()

    cv = model.cv(3, n_lams=4)
    assert 0 in cv.fit_min.support and 0 in cv.path.select("aic").support
    estimator = ri.SparseClassifier(penalty, lam, unpenalized=[3]).fit(X, y > 0)
    assert estimator.coef_[0] == pytest.approx(fit.coef, abs=1e-5)
    with pytest.raises(ri.UnboundedError, match=r"column 3\."):
        ri.Model(X, ri.Binomial(X[:, 3] > 0), penalty, unpenalized=[3]).fit(0.1)
