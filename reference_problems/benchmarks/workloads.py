"""The named workloads: `WORKLOADS["lasso-wide"].make()` returns a `Task`."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, special

from .task import Task


@dataclass(frozen=True)
class Workload:
    title: str
    make: Callable[[], Task]
    contenders: str  # the peers that can be the fastest; --all-peers runs the others too
    floor: float = 2.0  # the least ratio of the fastest peer's time to riata's that we accept


def standardized(X: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))


def draw_response(model: str, signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    signal = (signal - signal.mean()) / signal.std()
    if model == "binomial":
        return (rng.random(len(signal)) < special.expit(2 * signal)).astype(float)
    if model == "poisson":
        return rng.poisson(np.exp(0.5 + 0.7 * signal)).astype(float)
    return 3 * signal + rng.standard_normal(len(signal))


def simulated(model: str, n: int, p: int, correlation: float = 0.3) -> Task:
    """Standardised, equally correlated columns, of which 30 matter: their signs alternate and sizes decay."""
    rng = np.random.default_rng(0)
    shared = np.sqrt(correlation / (1 - correlation)) * rng.standard_normal((n, 1))
    X = standardized(rng.standard_normal((n, p)) + shared)
    coef = (-np.exp(-0.1)) ** np.arange(30)
    return Task(model, X, draw_response(model, X[:, :30] @ coef, rng))


def grouped(n: int, p: int) -> Task:
    return replace(simulated("gaussian", n, p), penalty="group", groups=list(np.arange(p).reshape(-1, 10)))


def load(name: str) -> Any:
    if "RIATA_DATA" not in os.environ:
        raise FileNotFoundError(f"set RIATA_DATA to a folder that holds {name}.npz")
    return np.load(Path(os.environ["RIATA_DATA"]) / f"{name}.npz")


def real(model: str, name: str) -> Task:
    data = load(name)
    y = np.column_stack([data["time"], data["event"]]) if model == "cox" else data["y"]
    return Task(model, standardized(data["X"]), y.astype(float))


def newsgroups() -> Task:
    data = load("newsgroups_ngrams_train")
    X = sparse.csr_matrix((data["data"].astype(float), data["indices"], data["indptr"]), shape=data["shape"])
    return Task("binomial", X.tocsc(), data["y"].astype(float))


def pathways() -> Task:
    data = load("p53")
    groups = [np.flatnonzero(members) for members in data["groups"]]
    return Task("binomial", standardized(np.log2(data["X"])), data["y"].astype(float), "overlap", groups)


def signal(model: str, n: int) -> Task:
    """Unit noise on 100 random levels (chain), on a rising line (isotonic), or on a broken line (trend)."""
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, n)
    truth, lam = {
        "chain": (np.repeat(2 * rng.standard_normal(100), n // 100), 10.0),
        "isotonic": (5 * x, 0.0),
        "trend": (np.interp(x, np.linspace(0, 1, 11), 2 * rng.standard_normal(11)), 1e-5 * n**2),
    }[model]
    return Task(model, None, truth + rng.standard_normal(n), lams=np.array([lam]))


def image() -> Task:
    """The photograph that scikit-learn ships, in grey, mirrored up to 512 x 512, with noise."""
    from sklearn.datasets import load_sample_image

    grey = np.pad(load_sample_image("china.jpg").mean(axis=2) / 255, ((0, 85), (0, 0)), "reflect")[:, :512]
    noisy = grey + 0.1 * np.random.default_rng(0).standard_normal(grey.shape)
    return Task("image", None, noisy, lams=np.array([0.1]))


def path(title: str, make: Callable[[], Task], contenders: str, to: Any = None, floor: float = 2) -> Workload:
    return Workload(title, lambda: make().with_grid(to), contenders, floor)


def cross_validated(workload: Workload) -> Workload:
    def make() -> Task:
        task = workload.make()
        return replace(task, folds=np.random.default_rng(0).permutation(len(task.y)) % 10)

    return Workload(f"Ten-fold CV: {workload.title}", make, "glmnet")


# fmt: off
PATHS = {
    "lasso-small": path("Lasso 100 x 1,000", lambda: simulated("gaussian", 100, 1000), "glmnet pycasso"),
    "lasso-wide": path("Lasso 500 x 20,000", lambda: simulated("gaussian", 500, 20_000), "adelie"),
    "lasso-square": path("Lasso 2,000 x 2,000, correlation 0.7",
                         lambda: simulated("gaussian", 2000, 2000, 0.7), "adelie"),
    "lasso-tall": path("Lasso 50,000 x 500", lambda: simulated("gaussian", 50_000, 500), "sklearn", floor=1),
    "logistic-wide": path("Logistic 500 x 20,000",
                          lambda: simulated("binomial", 500, 20_000), "glmnet adelie"),
    "logistic-tall": path("Logistic 20,000 x 300",
                          lambda: simulated("binomial", 20_000, 300), "glmnet adelie"),
    "leukemia": path("Logistic, leukemia", lambda: real("binomial", "leukemia"), "glmnet adelie pycasso"),
    "newsgroups": path("Logistic, newsgroups 11,314 x 824,752", newsgroups, "adelie", floor=5),
    "poisson": path("Poisson 2,000 x 1,000", lambda: simulated("poisson", 2000, 1000), "glmnet"),
    "multinomial": path("Multinomial, zip digits", lambda: real("multinomial", "zip_train"), "glmnet"),
    "cox": path("Cox, lymphoma", lambda: real("cox", "lymphoma"), "adelie", 0.05),
    "group-wide": path("Group lasso 500 x 20,000", lambda: grouped(500, 20_000), "adelie"),
    "group-tall": path("Group lasso 10,000 x 1,000", lambda: grouped(10_000, 1000), "adelie", 0.01),
    "multitask": path("Multitask, yeast", lambda: real("multitask", "yeast"), "glmnet adelie", 0.01),
    "overlap": path("Overlap logistic, p53", pathways, "adelie"),
    "mcp": path("MCP 500 x 20,000",
                lambda: replace(simulated("gaussian", 500, 20_000), penalty="mcp"), "pycasso", 0.05),
}
# fmt: on
SIGNALS = {
    "chain": Workload("Fused signal, N = 1e6", lambda: signal("chain", 10**6), "prox_tv", 0.8),
    "isotonic": Workload("Isotonic, N = 1e6", lambda: signal("isotonic", 10**6), "scipy", 0.8),
    "image": Workload("Image 512 x 512", image, "prox_tv"),
    "trend-1e4": Workload("Trend filter, N = 1e4", lambda: signal("trend", 10**4), "clarabel", 20),
    "trend-1e5": Workload("Trend filter, N = 1e5", lambda: signal("trend", 10**5), "clarabel", 20),
}
CROSS_VALIDATIONS = {
    f"cv-{name}": cross_validated(PATHS[name])
    for name in ["lasso-small", "lasso-wide", "lasso-square", "lasso-tall", "logistic-wide", "cox"]
}
WORKLOADS = PATHS | SIGNALS | CROSS_VALIDATIONS
