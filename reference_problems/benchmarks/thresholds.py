"""The time of a path on each side of the sizes at which riata changes its method."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

import riata as ri

from .rows import Row
from .simulation import draw_response
from .worker import best_time


def tens(X: Any) -> np.ndarray:
    return np.arange(X.shape[1]) // 10


CALLS: dict[str, Callable[[Any, np.ndarray], Any]] = {
    "lasso": lambda X, y: ri.lasso(X, y).path(progress=False),
    "lasso fit": lambda X, y: ri.lasso(X, y).fit(0.1),
    "lasso cv": lambda X, y: ri.lasso(X, y).cv(min_ratio=0.01, progress=False),
    "ridge": lambda X, y: ri.ridge(X, y).path(progress=False),
    "MCP": lambda X, y: ri.mcp(X, y).path(min_ratio=0.05, progress=False),
    "logistic": lambda X, y: ri.lasso(X, ri.Binomial(y > 0)).path(min_ratio=0.02, progress=False),
    "group": lambda X, y: ri.group_lasso(X, y, tens(X)).path(progress=False),
    "group logistic": lambda X, y: ri.group_lasso(X, ri.Binomial(y > 0), tens(X)).path(min_ratio=0.02),
    "SVM": lambda X, y: ri.svm(X, y > 0).path(n_lams=20, progress=False),
    "SVM fit": lambda X, y: ri.svm(X, y > 0).fit(0.01),
}
# The last shape on one side, and the first on the other
SHAPES = [
    *((call, (5_000, 100), (5_000, 101)) for call in ("lasso", "lasso fit", "logistic", "group", "SVM")),
    *((call, (60, 100), (60, 101)) for call in ("lasso", "logistic", "SVM")),
    ("lasso", (300, 1_000), (301, 1_000)),
    ("lasso", (200, 2_000), (200, 2_001)),
    ("lasso", (3_000, 700), (3_000, 701)),
    ("lasso", (500, 499), (500, 501)),
    ("lasso", (1_000, 2_000), (1_000, 2_001)),
    ("lasso", (5_000, 2_600), (5_001, 2_600)),
    ("lasso fit", (3_000, 106), (3_000, 107)),
    ("lasso fit", (500, 500), (500, 501)),
    ("lasso cv", (1_000, 49), (1_000, 50)),
    ("lasso cv", (249, 2_000), (250, 2_000)),
    ("ridge", (500, 499), (500, 501)),
    ("MCP", (300, 1_000), (301, 1_000)),
    ("logistic", (10_000, 49), (10_000, 50)),
    ("logistic", (99, 500), (101, 500)),
    ("group", (60, 2_000), (61, 2_000)),
    ("group", (120, 2_000), (121, 2_000)),
    ("group", (2_000, 119), (2_000, 120)),
    ("group logistic", (100, 2_000), (101, 2_000)),
    ("group logistic", (10_000, 49), (10_000, 50)),
    ("SVM", (150, 1_000), (151, 1_000)),
    ("SVM", (500, 124), (500, 125)),
    ("SVM fit", (1_500, 2_000), (1_501, 2_000)),
]


def seconds(call: Callable[[], Any]) -> float:
    call()
    return best_time(call, budget=0.2)


def data(n: int, p: int, density: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) * (rng.random((n, p)) < density)
    return X, draw_response("gaussian", X[:, :20] @ rng.standard_normal(20), rng)


def jumps() -> Iterator[tuple[str, float]]:
    """What changes, and the longer time over the shorter."""
    for name, *shapes in SHAPES:
        X, y = data(*shapes[1])
        times = [seconds(partial(CALLS[name], X[:n, :p].copy(), y[:n])) for n, p in shapes]
        yield f"{name}, {shapes[0]} to {shapes[1]}", max(times) / min(times)
    X, y = data(400, 2_080)
    for sizes in ((1, 2), (64, 65)):
        models = [ri.group_lasso(X, y, np.arange(2_080) // size) for size in sizes]
        times = [seconds(partial(model.path, progress=False)) for model in models]
        yield f"groups of {sizes[0]} to {sizes[1]}", max(times) / min(times)
    X, y = data(2_000, 60)
    for counts in ((3, 4), (32, 33)):
        models = [ri.lasso(X, ri.Multinomial(y.argsort().argsort() * count // len(y))) for count in counts]
        times = [seconds(partial(model.path, n_lams=20, min_ratio=0.1, progress=False)) for model in models]
        yield f"{counts[0]} to {counts[1]} classes", max(times) / min(times)


def sparse_ratios() -> Iterator[tuple[str, float]]:
    """The time on a sparse matrix over that on the same matrix dense."""
    for shape in ((300, 3_000), (10_000, 200)):
        for density in (0.02, 0.2, 0.9):
            X, y = data(*shape, density)
            for name in ("lasso", "logistic", "group", "SVM fit"):
                stored, dense = (seconds(partial(CALLS[name], each, y)) for each in (sparse.csr_array(X), X))
                yield f"{name}, {shape}, {density:.0%} filled", stored / dense


def thresholds() -> Iterator[Row]:
    for what, found in (("jump in time at", dict(jumps())), ("sparse over dense in", dict(sparse_ratios()))):
        worst = max(found, key=found.__getitem__)
        yield Row(f"The largest {what} {len(found)} cases: {worst}", found[worst], "x", 2)
