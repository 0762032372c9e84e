"""The inputs and the models of the survey. No solver was tuned to these."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import signal, sparse

import riata as ri

from ..real import load
from ..simulation import draw_response

SIZES = {"tiny": (50, 10), "usual": (1000, 200), "tall": (10_000, 200), "wide": (1000, 2000)}
INPUTS = ["C", "fortran", "sparse", "chained", "factors", "weighted", "standardized"]
INPUTS += ["pixels", "words"] if "RIATA_DATA" in os.environ else []


@dataclass(frozen=True)
class Data:
    """Columns of one kind, and responses that depend on eight of them."""

    X: Any
    y: np.ndarray
    labels: np.ndarray
    counts: np.ndarray
    uniform: np.ndarray  # noise, for censoring and inflation
    weights: np.ndarray | None
    standardize: bool

    @classmethod
    def drawn(cls, kind: str, n: int, p: int, seed: int) -> "Data":
        rng = np.random.default_rng(seed)
        X = design(kind, n, p, rng)
        used = X[:, rng.choice(p, 8, replace=False)]
        used = used.toarray() if sparse.issparse(used) else used
        truth = used / np.maximum(used.std(axis=0), 1e-9) @ rng.standard_normal(8)
        truth = np.clip(truth, *np.quantile(truth, [0.005, 0.995]))  # or a rare word gives enormous counts
        responses = (draw_response(model, truth, rng) for model in ("gaussian", "binomial", "poisson"))
        weights = rng.exponential(size=len(truth)) if kind == "weighted" else None
        return cls(X, *responses, rng.random(len(truth)), weights, kind == "standardized")

    @property
    def classes(self) -> np.ndarray:
        return np.digitize(self.y, np.quantile(self.y, [0.3, 0.7]))

    @property
    def tasks(self) -> np.ndarray:
        return np.column_stack([self.y, self.labels, self.counts])

    @property
    def survival(self) -> np.ndarray:
        return np.column_stack([np.ceil(20 * np.exp(-self.y / 3)), self.uniform < 0.7])


def design(kind: str, n: int, p: int, rng: np.random.Generator) -> Any:
    if kind == "words":  # counts of common words in newsgroup messages
        data = load("newsgroups_counts_train")
        X = sparse.csr_array((data["data"].astype(float), data["indices"], data["indptr"]), data["shape"])
        return X[rng.permutation(X.shape[0])[:n]][:, np.argsort(-X.sum(axis=0))[100 : 100 + p]]
    if kind == "pixels":  # handwritten digits, several to a row if need be, drawn with replacement
        digits = load("zip_train")["X"]
        X = digits[rng.integers(len(digits), size=(n, -(-p // 256)))].reshape(n, -1)
        return np.ascontiguousarray(X[:, np.sort(rng.choice(X.shape[1], p, replace=False))])
    X = rng.standard_normal((n, p))
    if kind == "sparse":
        return sparse.csc_array(X * (rng.random((n, p)) < max(0.05, 10 / n)))
    if kind == "chained":  # neighbours correlate at 0.95
        return signal.lfilter([0.3], [1, -0.95], X).copy(order="C")
    if kind == "factors":  # five hidden factors explain nearly everything
        return rng.standard_normal((n, 5)) @ rng.standard_normal((5, p)) + 0.3 * X
    if kind == "standardized":
        return (X + 10) * 10 ** rng.uniform(-3, 3, p)
    return np.asfortranarray(X) if kind == "fortran" else X


@dataclass(frozen=True)
class Case:
    """How to build one model."""

    factory: Callable[..., ri.Model]
    loss: Callable[..., Any] | None = ri.Gaussian  # None for a signal, which has no X
    response: Callable[[Data], Any] = lambda data: data.y
    columns: Callable[[int], int] = lambda p: p  # how many of them it takes
    has_estimator: bool = True

    def narrowed(self, data: Data) -> Data:
        count = self.columns(data.X.shape[1])
        return data if count == data.X.shape[1] else replace(data, X=data.X[:, :count])

    def builder(self, data: Data) -> Callable[[], ri.Model]:
        y, loss = self.response(data), self.loss
        if loss is None:
            return partial(self.factory, y, weights=_spread(data.weights, y.shape))
        return lambda: self.factory(data.X, loss(y, weights=data.weights), standardize=data.standardize)


def fives(p: int) -> list[np.ndarray]:
    return list(np.arange(p).reshape(-1, 5))


def windows(p: int) -> list[np.ndarray]:
    return [np.arange(j, min(j + 6, p)) for j in range(0, p - 2, 4)]


def _grouped(factory: Any, groups: Callable[[int], Any], **more: Any) -> Callable[..., ri.Model]:
    return lambda X, loss, **options: factory(X, loss, groups(X.shape[1]), **more, **options)


def _cox(y: np.ndarray, **options: Any) -> ri.Cox:
    return ri.Cox(y[:, 0], y[:, 1], **options)


def _image(data: Data) -> np.ndarray:
    """A random walk with noise, with a point for every ten entries of X."""
    side, rng = int(np.sqrt(np.prod(data.X.shape) / 10)), np.random.default_rng(0)
    return (np.cumsum(rng.standard_normal(side**2)) / side + rng.standard_normal(side**2)).reshape(side, side)


def _spread(weights: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray | None:
    return None if weights is None else np.resize(weights, shape)


def _labels(data: Data) -> np.ndarray:
    return data.labels


REGRESSIONS = {
    "lasso": Case(ri.lasso),
    "ridge": Case(ri.ridge),
    "elastic-net": Case(partial(ri.elastic_net, l1_ratio=0.5)),
    "logistic": Case(ri.lasso, ri.Binomial, _labels),
    "ridge-logistic": Case(ri.ridge, ri.Binomial, _labels),
    "probit": Case(ri.lasso, partial(ri.Binomial, link="probit"), _labels),
    "multinomial": Case(ri.lasso, ri.Multinomial, lambda data: data.classes),
    "poisson": Case(ri.lasso, ri.Poisson, lambda data: data.counts),
    "negative-binomial": Case(ri.lasso, ri.NegativeBinomial, lambda d: np.round(2 * d.uniform * d.counts)),
    "zero-inflated": Case(ri.lasso, ri.ZeroInflatedPoisson, lambda data: data.counts * (data.uniform < 0.7)),
    "gamma": Case(ri.lasso, ri.Gamma, lambda data: np.exp(data.y / 4)),
    "huber": Case(ri.lasso, partial(ri.Huber, delta=1.0)),
    "huber-sharp": Case(ri.lasso, partial(ri.Huber, delta=0.01)),
    "quantile": Case(ri.lasso, partial(ri.Quantile, q=0.3)),
    "cox": Case(ri.lasso, _cox, lambda data: data.survival),
    "group": Case(_grouped(ri.group_lasso, fives)),
    "group-logistic": Case(_grouped(ri.group_lasso, fives), ri.Binomial, _labels),
    "sparse-group": Case(_grouped(ri.sparse_group_lasso, fives, l1_ratio=0.5)),
    "overlap": Case(_grouped(ri.overlap_group_lasso, windows)),
    "multitask": Case(ri.multitask_lasso, response=lambda data: data.tasks),
    "fused": Case(partial(ri.fused_lasso, sparsity=0.5)),
    "scad": Case(ri.scad),
    "mcp": Case(ri.mcp),
    "svm": Case(ri.svm, ri.Hinge, _labels),
    "svm-l1": Case(partial(ri.svm, penalty="l1"), ri.Hinge, _labels),
    "svm-kernel": Case(partial(ri.svm, kernel="gaussian"), ri.Hinge, _labels, has_estimator=False),
} | {
    name: Case(getattr(ri, name), columns=lambda p: max(p // 20, 5), has_estimator=False)
    for name in ("spam", "cosso", "additive")
}
SIGNALS = {"total_variation": Case(ri.total_variation, None, _image)} | {
    name: Case(getattr(ri, name), None, lambda data: _image(data).ravel())
    for name in ("fused_signal", "trend_filter", "nearly_isotonic")
}
CASES = REGRESSIONS | SIGNALS
