"""Simulated tasks, of a drawn size, on one of six kinds of column."""

import numpy as np
from scipy import signal, sparse, special

from .task import Task

KINDS = ("independent", "autoregressive", "block", "equally correlated", "binary", "dummy")
SHAPES = {  # the ranges of N, and of p / N
    "small": ((100, 400), (0.1, 3)),
    "wide": ((200, 800), (5, 40)),
    "square": ((500, 2_000), (0.7, 1.5)),
    "tall": ((5_000, 40_000), (0.004, 0.02)),
    "sparse": ((2_000, 20_000), (1, 10)),
}
GROUP_SIZES = (3, 11)


def log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def standardized(X: np.ndarray) -> np.ndarray:
    """The columns that vary, with mean 0 and variance 1."""
    X = X[:, np.ptp(X, axis=0) > 0]
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))


def adjacent_groups(p: int, rng: np.random.Generator) -> list[np.ndarray]:
    size = rng.integers(*GROUP_SIZES)
    return np.split(np.arange(p), np.arange(size, p, size))


def dense_columns(kind: str, n: int, p: int, rng: np.random.Generator) -> np.ndarray:
    if kind == "binary":  # the rarest are often duplicates
        return (rng.random((n, p)) < np.geomspace(0.005, 0.5, p)[rng.permutation(p)]).astype(float)
    if kind == "dummy":
        levels = rng.integers(3, 12)
        return np.hstack([np.eye(levels)[rng.integers(levels, size=n)] for _ in range(p // levels)])
    X = rng.standard_normal((n, p))
    correlation = rng.uniform(0.3, 0.8)
    if kind == "autoregressive":
        return signal.lfilter([1], [1, -correlation], X)
    if kind == "independent":
        return X
    block = np.arange(p) // (20 if kind == "block" else p)
    return X + np.sqrt(correlation / (1 - correlation)) * rng.standard_normal((n, block[-1] + 1))[:, block]


def sparse_columns(n: int, p: int, rng: np.random.Generator) -> sparse.csc_matrix:
    """Ones, at columns whose frequencies fall as those of words do."""
    per_row = rng.integers(10, 60)
    frequency = 1 / (np.arange(p) + 50)
    columns = rng.choice(p, n * per_row, p=frequency / frequency.sum())
    return sparse.csc_matrix(
        (np.ones(n * per_row), (np.repeat(np.arange(n), per_row), columns)), (n, p)
    ).sign()


def draw_response(model: str, signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For the multinomial, `signal` has a column for each class."""
    signal = (signal - signal.mean(axis=0)) / signal.std(axis=0)
    if model in ("binomial", "hinge"):
        return (rng.random(len(signal)) < special.expit(2 * signal)).astype(float)
    if model == "poisson":
        return rng.poisson(np.exp(0.5 + 0.7 * signal)).astype(float)
    if model == "multinomial":
        return np.argmax(1.5 * signal + rng.gumbel(size=signal.shape), axis=1).astype(float)
    if model == "cox":
        death = rng.exponential(np.exp(-signal))
        censoring = rng.exponential(2, len(signal))
        return np.column_stack([np.minimum(death, censoring), death < censoring])
    return 3 * signal + rng.standard_normal(len(signal))


def task(model: str, penalty: str, shape: str, turn: int, rng: np.random.Generator) -> Task:
    """The kinds of column take turns. From 10 to 50 columns matter; under a group penalty, whole groups."""
    rows, aspect = SHAPES[shape]
    n = round(log_uniform(*rows, rng))
    p = round(n * log_uniform(*aspect, rng))
    kind = "sparse binary" if shape == "sparse" else KINDS[turn % len(KINDS)]
    X = sparse_columns(n, p, rng) if shape == "sparse" else standardized(dense_columns(kind, n, p, rng))
    p = X.shape[1]
    groups = adjacent_groups(p, rng) if penalty == "group" else None
    blocks = groups or np.arange(min(p, 1_000) if shape == "sparse" else p)[:, None]
    support = np.concatenate([blocks[i] for i in rng.permutation(len(blocks))])[: rng.integers(10, 51)]
    classes = (rng.integers(3, 9),) if model == "multinomial" else ()
    y = draw_response(model, X[:, support] @ rng.standard_normal((len(support), *classes)), rng)
    return Task(model, X, y, penalty, groups, title=kind)
