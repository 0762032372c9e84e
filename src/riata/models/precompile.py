"""Filling the cache of compiled kernels, by fitting each family to each shape and layout of data."""

import os
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from tqdm import tqdm

from riata._common.arrays import Array, Expression
from riata._common.errors import ConvergenceWarning
from riata._numerics.jit.dispatch import ALWAYS_COMPILE
from riata.losses.binomial import Binomial
from riata.losses.cox import Cox
from riata.losses.multinomial import Multinomial
from riata.losses.negative_binomial import NegativeBinomial
from riata.losses.poisson import Poisson
from riata.losses.quantile import Quantile
from riata.losses.zero_inflated import ZeroInflatedPoisson
from riata.model import Model
from riata.models.additive.factories import additive, cosso, spam
from riata.models.fused import fused_lasso
from riata.models.groups.factories import (
    group_lasso,
    multitask_lasso,
    overlap_group_lasso,
    sparse_group_lasso,
)
from riata.models.regression import elastic_net, lasso, ridge, scad
from riata.models.signals import factories as signals
from riata.models.svm.factories import svm
from riata.penalties.custom import CustomPenalty

SHAPES = [(60, 10), (80, 400), (300, 1200), (3000, 100)]  # solvers choose their kernels by the shape of X
N_LAMS = 30


def compile_all() -> None:
    """Compile what is not yet in the cache. For a process of its own: it turns interpreting off for good."""
    os.environ[ALWAYS_COMPILE] = "1"
    rng = np.random.default_rng(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for model in tqdm(_models(rng), desc="compiling", unit=" models", leave=False):
            path = model.path(n_lams=N_LAMS)
            model.fit(path.lams[len(path.lams) // 3])
        X, y = _regression(rng, *SHAPES[0])
        for response, measure in [(y, "deviance"), (Binomial(y > 0), "auc"), (_survival(y), "concordance")]:
            lasso(X, response).cv(3, measure=measure, n_lams=N_LAMS)
        signals.isotonic(y).fit()
        signals.isotonic(y, weights=np.exp(X[:, 0])).fit()


def _models(rng: np.random.Generator) -> Iterator[Model]:
    for shape in SHAPES:
        X, y = _regression(rng, *shape)
        for held in (X, np.asfortranarray(X), sparse.csc_array(X * (abs(X) > 2))):
            yield from _regressions(held, y)
    X, y = _regression(rng, *SHAPES[0])
    yield from (factory(X, y) for factory in (spam, cosso, additive))
    yield svm(X, y > 0, kernel="rbf")
    counts = rng.poisson(np.exp(2 * y)) * (X[:, -1] < 1)
    yield from (lasso(X, loss(counts)) for loss in (NegativeBinomial, ZeroInflatedPoisson))
    words = sparse.random(1500, 6000, density=0.003, format="csc", random_state=rng)  # as in a text corpus
    topic = words @ rng.standard_normal(6000)
    yield from (lasso(words, topic), lasso(words, Binomial(topic > 0)), svm(words, topic > 0))
    yield Model(X, y, CustomPenalty(_budgeted))
    yield from _signals(rng)


def _regression(rng: np.random.Generator, n: int, p: int) -> tuple[Array, Array]:
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 1)) / 2
    return X, X[:, :5].mean(axis=1) + rng.standard_normal(n) / 2


def _budgeted(coef: Expression) -> tuple[Expression, list[Any]]:
    """A penalty that is left to the interior-point method."""
    import cvxpy as cp

    budget = cp.Variable(coef.size - 1)
    return cp.sum_squares(budget), [cp.abs(coef[:-1]) + cp.abs(coef[1:]) <= budget]


def _survival(y: Array, ties: str = "efron") -> Cox:
    return Cox(np.exp(y.round(1)), y < 1, ties=ties)


def _regressions(X: Any, y: Array) -> Iterator[Model]:
    p = X.shape[1]
    groups = np.arange(p) // 5
    classes = Multinomial(np.digitize(y, [-0.3, 0.3]))
    for response in (y, Binomial(y > 0), classes):
        yield lasso(X, response)
        yield group_lasso(X, response, groups)
    for loss in (Poisson(np.exp(y).round()), _survival(y), _survival(y, "breslow")):
        yield lasso(X, loss)
    yield from (factory(X, y) for factory in (elastic_net, ridge, scad))
    yield sparse_group_lasso(X, y, groups)
    yield multitask_lasso(X, np.column_stack([y, y**2]))
    if X.shape in SHAPES[:2]:  # these are slower, and have no kernels for larger data alone
        yield overlap_group_lasso(X, Binomial(y > 0), [range(j, min(j + 8, p)) for j in range(0, p, 5)])
        yield fused_lasso(X, y, sparsity=0.5)
        yield lasso(X, Quantile(y))
        yield svm(X, y > 0)
        yield svm(X, y > 0, penalty="l1")


def _signals(rng: np.random.Generator) -> Iterator[Model]:
    for n in (100, 10_000):
        y = np.repeat(rng.standard_normal(10), n // 10) + rng.standard_normal(n)
        for weights in (None, 1 + rng.random(n)):
            yield signals.fused_signal(y, weights=weights)
            yield signals.nearly_isotonic(y, weights=weights)
            yield signals.trend_filter(y, weights=weights)
        yield signals.total_variation(y.reshape(-1, int(n**0.5)))
    yield signals.fused_signal(np.linspace(0, 1, len(y)) ** 2)  # a smooth signal takes another algorithm
    y = y[:100]
    yield signals.trend_filter(y, degree=2)
    yield signals.fused_signal(y, sparsity=0.5)
    yield signals.fused_signal(y, edges=[(i, (i + step) % 100) for i in range(100) for step in (1, 7)])
