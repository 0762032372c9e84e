"""The sets of workloads, by name: `WORKLOADS["chain"]()` returns a `Task`."""

from dataclasses import replace
from functools import partial

import numpy as np

from .draws import drawn
from .real import load, load_sparse
from .simulation import draw_response, standardized
from .task import Task


def simulated(model: str, n: int, p: int, correlation: float = 0.3) -> Task:
    """Standardised, equally correlated columns, of which 30 matter: their signs alternate and sizes decay."""
    rng = np.random.default_rng(0)
    shared = np.sqrt(correlation / (1 - correlation)) * rng.standard_normal((n, 1))
    X = standardized(rng.standard_normal((n, p)) + shared)
    coef = (-np.exp(-0.1)) ** np.arange(30)
    return Task(model, X, draw_response(model, X[:, :30] @ coef, rng))


def ngrams() -> Task:
    X, y = load_sparse("newsgroups_ngrams_train")
    title = "logistic path: newsgroups, 11,314 x 824,752"
    return Task("binomial", X.tocsc(), y.astype(float), title=title).with_grid()


def pathways() -> Task:
    data = load("p53")
    groups = [np.flatnonzero(members) for members in data["groups"]]
    task = Task("binomial", standardized(np.log2(data["X"])), data["y"].astype(float), "overlap", groups)
    return replace(task, title="overlap logistic path: p53, 50 x 4,301").with_grid()


def yeast() -> Task:
    data = load("yeast")
    title = "multitask path: yeast, 542 x 106"
    return Task("multitask", standardized(data["X"]), data["y"], title=title).with_grid(0.01)


def signal(model: str, n: int) -> Task:
    """Unit noise on 100 random levels (chain), on a rising line (isotonic), or on a broken line (trend)."""
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, n)
    truth, lam = {
        "chain": (np.repeat(2 * rng.standard_normal(100), n // 100), 10.0),
        "isotonic": (5 * x, 0.0),
        "trend": (np.interp(x, np.linspace(0, 1, 11), 2 * rng.standard_normal(11)), 1e-5 * n**2),
    }[model]
    return Task(
        model, None, truth + rng.standard_normal(n), lams=np.array([lam]), title=f"{model}, N = {n:,}"
    )


def image() -> Task:
    """The photograph that scikit-learn ships, in grey, mirrored up to 512 x 512, with noise."""
    from sklearn.datasets import load_sample_image

    grey = np.pad(load_sample_image("china.jpg").mean(axis=2) / 255, ((0, 85), (0, 0)), "reflect")[:, :512]
    noisy = grey + 0.1 * np.random.default_rng(0).standard_normal(grey.shape)
    return Task("image", None, noisy, lams=np.array([0.1]), title="image, 512 x 512")


SETS = {
    "tuning": drawn(1),
    "held-out": drawn(2),
    "others": {
        "ngrams": ngrams,
        "overlap": pathways,
        "multitask": yeast,
        "chain": partial(signal, "chain", 10**6),
        "isotonic": partial(signal, "isotonic", 10**6),
        "image": image,
        "trend": partial(signal, "trend", 10**4),
    },
}
WORKLOADS = {name: make for workloads in SETS.values() for name, make in workloads.items()}
