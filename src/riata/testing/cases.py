"""The table of cases: a row for each loss, penalty and factory. A new row is held to every contract test."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.random import Generator

import riata as ri
from riata._common.arrays import Array

# Responses, from a signal of unit size. The first three rows always hold every class, an event and a count.


def real(signal: Array, rng: Generator) -> dict[str, Array]:
    return {"y": np.round(3 + 2 * signal + rng.standard_normal(len(signal)), 2)}


def tasks(signal: Array, rng: Generator) -> dict[str, Array]:
    return {"y": np.column_stack([real(sign * signal, rng)["y"] for sign in (1, -0.5)])}


def positive(signal: Array, rng: Generator) -> dict[str, Array]:
    return {"y": np.exp(real(signal, rng)["y"] / 3)}


def classes(count: int, signal: Array, rng: Generator) -> dict[str, Array]:
    y = np.digitize(2 * signal + rng.logistic(size=len(signal)), np.linspace(-2, 2, count + 1)[1:-1])
    return {"y": np.append(np.arange(count), y[count:])}


def counts(signal: Array, rng: Generator) -> dict[str, Array]:
    y = rng.poisson(np.exp(signal) * rng.gamma(2, size=len(signal)))
    return {"y": y + (np.arange(len(y)) == 0)}


def amounts(signal: Array, rng: Generator) -> dict[str, Array]:
    return {"y": np.round(rng.gamma(2 * counts(signal, rng)["y"]), 3)}


def successes(signal: Array, rng: Generator) -> dict[str, Array]:
    trials = rng.integers(2, 6, len(signal))
    return {"y": np.append(1, rng.binomial(trials, 1 / (1 + np.exp(-signal)))[1:]), "trials": trials}


def survival(signal: Array, rng: Generator) -> dict[str, Array]:
    time = np.ceil(4 * rng.exponential(np.exp(-signal))) + 1  # with ties
    return {"time": np.append(1, time[1:]), "event": np.append(True, rng.random(len(time) - 1) < 0.7)}


def late_entry(signal: Array, rng: Generator) -> dict[str, Array]:
    rows = survival(signal, rng)
    later = np.arange(len(signal)) > 2
    start = np.floor(rows["time"] * rng.random(len(signal))) * later
    return rows | {"start": start, "strata": rng.integers(0, 2, len(signal)) * later}


def lopsided(eta: Any, y: Any) -> Any:
    return cp.square(eta - y) + cp.pos(y - eta)


binary = partial(classes, 2)

# name: (a function that draws the loss's per-row arguments, the loss)
LOSSES: dict[str, tuple[Callable[[Array, Generator], dict[str, Array]], Callable[..., ri.Loss]]] = {
    "gaussian": (real, ri.Gaussian),
    "multitask": (tasks, ri.Gaussian),
    "logistic": (binary, ri.Binomial),
    "binomial": (successes, ri.Binomial),
    "probit": (binary, partial(ri.Binomial, link="probit")),
    "cloglog": (binary, partial(ri.Binomial, link="cloglog")),
    "cauchit": (binary, partial(ri.Binomial, link="cauchit")),
    "multinomial": (partial(classes, 3), ri.Multinomial),
    "poisson": (counts, ri.Poisson),
    "negative-binomial": (counts, partial(ri.NegativeBinomial, theta=2.0)),
    "negative-binomial-estimated": (counts, ri.NegativeBinomial),
    "zero-inflated": (counts, ri.ZeroInflatedPoisson),
    "gamma": (positive, ri.Gamma),
    "tweedie": (amounts, partial(ri.Tweedie, power=1.4)),
    "ordinal": (partial(classes, 3), ri.Ordinal),
    "huber": (real, partial(ri.Huber, delta=1.0)),
    "quantile": (real, partial(ri.Quantile, q=0.3)),
    "hinge": (binary, ri.Hinge),
    "cox": (survival, ri.Cox),
    "cox-breslow": (survival, partial(ri.Cox, ties="breslow")),
    "cox-start-strata": (late_entry, ri.Cox),
    "custom": (real, lambda y, **rows: ri.CustomLoss(lopsided, y, **rows)),
}


def labels(p: int, rng: Generator) -> Array:
    return rng.integers(0, p // 2 + 1, p)


def windows(p: int) -> list[list[int]]:
    return [list(range(j, min(j + 3, p))) for j in range(0, p, 2)]


def edges(p: int, rng: Generator) -> Array:
    """A weighted graph, which may have cycles, loops and several parts."""
    return np.column_stack([rng.integers(0, p, (p + 2, 2)), rng.choice([0.5, 1, 2], p + 2)])


def soft_threshold(v: Array, step: float) -> Array:
    return np.sign(v) * np.maximum(np.abs(v) - step, 0)


def lifted_l1(b: Any) -> tuple[Any, list[Any]]:
    ceiling = cp.Variable(b.shape)
    return cp.sum(ceiling), [b <= ceiling, -b <= ceiling]


# name: a function from the number of columns to the penalty
PENALTIES: dict[str, Callable[[int, Generator], ri.Penalty]] = {
    "l1": lambda p, rng: ri.L1(),
    "l1-factors": lambda p, rng: ri.L1(np.append(1, rng.choice([0, 0.5, 1, 1, 3], p - 1))),
    "ridge": lambda p, rng: ri.Ridge(),
    "elastic-net": lambda p, rng: ri.ElasticNet(0.5),
    "l1-fixed-ridge": lambda p, rng: 2 * ri.L1() + ri.Ridge().fixed(0.1),
    "group": lambda p, rng: ri.Group(labels(p, rng)),
    "group-ridge": lambda p, rng: ri.Group(labels(p, rng)) + 0.5 * ri.Ridge(),
    "sparse-group": lambda p, rng: ri.SparseGroup(labels(p, rng), 0.4),
    "latent-overlap": lambda p, rng: ri.LatentOverlap(windows(p)),
    "sum-of-norms": lambda p, rng: ri.Group(windows(p)),
    "fused": lambda p, rng: ri.Fused() + 0.5 * ri.L1(),
    "fused-graph": lambda p, rng: ri.Fused(edges(p, rng)),
    "generalized": lambda p, rng: ri.Generalized(np.vstack([np.eye(p), rng.integers(-1, 2, (2, p))])),
    "scad": lambda p, rng: ri.SCAD(),
    "mcp": lambda p, rng: ri.MCP(),
    "custom": lambda p, rng: ri.L1() + 0.5 * ri.CustomPenalty(lambda b: cp.max(cp.abs(b))),
    "custom-unread": lambda p, rng: ri.CustomPenalty(lambda b: cp.norm1(b) + cp.norm1(b - 0.1)),
    "custom-lifted": lambda p, rng: ri.CustomPenalty(lifted_l1),
    "custom-prox": lambda p, rng: ri.CustomPenalty(cp.norm1, soft_threshold),
}

# Factories with a model of their own. name: (a function of X and the loss, the loss if only one will do)
FACTORIES: dict[str, tuple[Callable[[Any, ri.Loss], ri.Model], str | None]] = {
    "orthonormal-group": (
        lambda X, loss: ri.group_lasso(X, loss, np.arange(X.shape[1]) // 2, orthonormalize=True),
        None,
    ),
    "spam": (partial(ri.spam, df=3), None),
    "cosso": (ri.cosso, None),
    "additive": (partial(ri.additive, smoothness=0.2), None),
    "gaussian-svm": (partial(ri.svm, kernel="gaussian"), "hinge"),
    "polynomial-svm": (partial(ri.svm, kernel="polynomial", degree=2), "hinge"),
}


def image(y: Array, weights: Array | None) -> ri.Model:
    pixels = np.arange(len(y) // 2 * 2).reshape(-1, 2)
    return ri.total_variation(y[pixels], weights=None if weights is None else weights[pixels])


def trend(y: Array, x: Array, weights: Array | None, degree: int) -> ri.Model:
    points = len(np.unique(x if weights is None else x[weights > 0]))
    return ri.trend_filter(y, x, degree=min(degree, points - 1), weights=weights)


# name: a function of y, positions x that may be unsorted or tied, weights, and a generator
SIGNALS: dict[str, Callable[[Array, Array, Any, Generator], ri.Model]] = {
    "fused-signal": lambda y, x, w, rng: ri.fused_signal(y, weights=w),
    "sparse-signal": lambda y, x, w, rng: ri.fused_signal(y, sparsity=0.5, intercept=True, weights=w),
    "signal-runs": lambda y, x, w, rng: ri.fused_signal(y, weights=w, by=np.arange(len(y)) // 7),
    "graph-signal": lambda y, x, w, rng: ri.fused_signal(y, edges(len(y), rng), sparsity=0.2, weights=w),
    "total-variation": lambda y, x, w, rng: image(y, w),
    "linear-trend": lambda y, x, w, rng: ri.trend_filter(y, weights=w),
    "quadratic-trend": lambda y, x, w, rng: trend(y, x, w, 2),
    "cubic-trend": lambda y, x, w, rng: trend(y, x, w, 3),
    "isotonic": lambda y, x, w, rng: ri.isotonic(y, x, weights=w),
    "nearly-isotonic": lambda y, x, w, rng: ri.nearly_isotonic(y, x, increasing=False, weights=w),
    "distribution": lambda y, x, w, rng: ri.smooth_distribution(abs(y), rng.uniform(1, 2, len(y)), weights=w),
}


def _dependent(X: Array, rng: Generator) -> Array:
    X[:, -1] = X[:, :-1] @ rng.choice([-1, 1, 2], X.shape[1] - 1) if X.shape[1] > 1 else X[:, 0]
    return X


# name: a function that reshapes standard normal columns
DESIGNS: dict[str, Callable[[Array, Generator], Array]] = {
    "plain": lambda X, rng: X,
    "shifted": lambda X, rng: X + rng.integers(-5, 6, X.shape[1]),
    "tied": lambda X, rng: np.round(X),
    "duplicated": lambda X, rng: X[:, np.arange(X.shape[1]) // 2],
    "dependent": _dependent,
    "correlated": lambda X, rng: np.round(X[:, :1] + 0.2 * X, 2),
    "scaled": lambda X, rng: X * 10.0 ** rng.integers(-1, 2, X.shape[1]),
    "dummies": lambda X, rng: np.eye(X.shape[1] + 1)[np.append(X, X[:, :1] * 0, axis=1).argmax(axis=1), 1:],
    "constant-column": lambda X, rng: np.where(np.arange(X.shape[1]) == 1, 0.1, X),
}
HARSH_DESIGNS: dict[str, Callable[[Array, Generator], Array]] = {
    "nearly-duplicated": lambda X, rng: X[:, np.arange(X.shape[1]) // 2] + 1e-6 * X,
    "badly-scaled": lambda X, rng: X * 10.0 ** rng.integers(-4, 5, X.shape[1]),
    "tiny": lambda X, rng: 1e-6 * X,
    "huge": lambda X, rng: 1e6 * X,
    "far-from-zero": lambda X, rng: X + 1e4,
    "heavy-tailed": lambda X, rng: X / rng.random(X.shape) ** 1.5,
    "repeated-rows": lambda X, rng: X[np.arange(len(X)) % max(len(X) // 3, 2)],
}
# On these float64 may not be able to certify a fit; it must never certify a wrong one.
EXTREME_DESIGNS: dict[str, Callable[[Array, Generator], Array]] = {
    "timestamps": lambda X, rng: 1.4e9 + 1e8 * X[:, np.arange(X.shape[1]) // 2] + X,
    "mixed-units": lambda X, rng: X * 10.0 ** rng.integers(-8, 9, X.shape[1]),
    "one-tiny-column": lambda X, rng: X * np.where(np.arange(X.shape[1]) == X.shape[1] - 1, 1e-9, 1),
    "powers": lambda X, rng: (10 + X[:, :1]) ** np.arange(1, X.shape[1] + 1).clip(max=6) + 1e-6 * X,
}

# name: a function from the number of rows to their weights. The first three rows keep a positive weight.
WEIGHTS: dict[str, Callable[[int, Generator], Array | None]] = {
    "equal": lambda n, rng: None,
    "integer": lambda n, rng: np.maximum(rng.integers(0, 4, n), np.arange(n) < 3),
    "uneven": lambda n, rng: np.round(0.01 + rng.exponential(size=n) ** 2, 2),
}

# name: keywords of Model
OPTIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "standardize": {"standardize": True},
    "no-intercept": {"intercept": False},
    "unpenalized": {"unpenalized": [0]},
    "non-negative": {"bounds": (0, None)},
    "box": {"bounds": (-0.2, 0.5), "standardize": True},
    "narrow-box": {"bounds": (-1e-9, 2e-9)},
    "zero-sum": {"constraints": lambda b: [cp.sum(b, axis=0) == 0]},
    "ball": {"constraints": lambda b: [cp.norm(cp.vec(b, order="C")) <= 0.5]},
}
