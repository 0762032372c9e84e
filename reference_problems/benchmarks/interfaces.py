"""Time every model through every interface, on inputs that the solvers were not tuned to.

One line a model and input. The last column is one cvxpy solve over one fast fit, where that is affordable.
"slow" means that the path took over --patience seconds; "!" marks a result that came with a warning.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import signal, sparse

import riata as ri

from .worker import best_time, timed
from .workloads import draw_response

SIZES = {"tiny": (50, 10), "usual": (1000, 200), "tall": (10_000, 200), "wide": (1000, 2000)}
INPUTS = ["C", "fortran", "sparse", "chained", "factors", "weighted", "standardized"]
CALLS = ["fit", "path", "cv", "bootstrap", "predict", "certify"]


def design(kind: str, n: int, p: int, rng: np.random.Generator) -> Any:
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


def models(kind: str, n: int, p: int) -> Iterator[tuple[str, Callable[[], ri.Model], Any]]:
    """Each model's name, a function that builds it, and rows to predict."""
    rng = np.random.default_rng(1)
    X = design(kind, n, p, rng)
    used = X[:, rng.choice(p, 8, replace=False)]
    used = used.toarray() if sparse.issparse(used) else used
    truth = used / used.std(axis=0) @ rng.standard_normal(8)
    y, labels, counts = (draw_response(model, truth, rng) for model in ("gaussian", "binomial", "poisson"))
    weights = rng.exponential(size=n) if kind == "weighted" else None
    options = {"standardize": kind == "standardized"}
    losses = {
        "logistic": partial(ri.Binomial, labels),
        "probit": partial(ri.Binomial, labels, link="probit"),
        "multinomial": partial(ri.Multinomial, np.digitize(y, [-1.5, 1.5])),
        "poisson": partial(ri.Poisson, counts),
        "negative-binomial": partial(ri.NegativeBinomial, rng.poisson(counts + 0.1)),
        "zero-inflated": partial(ri.ZeroInflatedPoisson, counts * (rng.random(n) < 0.7)),
        "gamma": partial(ri.Gamma, np.exp(y / 4)),
        "huber": partial(ri.Huber, y, 1.0),
        "quantile": partial(ri.Quantile, y, 0.3),
        "cox": partial(ri.Cox, np.ceil(20 * np.exp(-y / 3)), rng.random(n) < 0.7),
    }
    gaussian, groups = partial(ri.Gaussian, y), np.arange(p) // 5
    windows = [list(range(j, j + 6)) for j in range(0, p - 5, 4)]
    regressions = {name: (ri.lasso, loss) for name, loss in losses.items()} | {
        "lasso": (ri.lasso, gaussian),
        "ridge": (ri.ridge, gaussian),
        "elastic-net": (partial(ri.elastic_net, l1_ratio=0.5), gaussian),
        "group": (partial(ri.group_lasso, groups=groups), gaussian),
        "group-logistic": (partial(ri.group_lasso, groups=groups), losses["logistic"]),
        "sparse-group": (partial(ri.sparse_group_lasso, groups=groups, l1_ratio=0.5), gaussian),
        "overlap": (partial(ri.overlap_group_lasso, groups=windows), gaussian),
        "multitask": (ri.multitask_lasso, partial(ri.Gaussian, np.column_stack([y, labels, counts]))),
        "fused": (partial(ri.fused_lasso, sparsity=0.5), gaussian),
        "scad": (ri.scad, gaussian),
        "mcp": (ri.mcp, gaussian),
        "svm": (ri.svm, partial(ri.Hinge, labels)),
    }

    def regression(factory: Any, loss: Any, X: Any) -> ri.Model:
        return factory(X, loss(weights=weights), **options)

    for name, (factory, loss) in regressions.items():
        yield name, partial(regression, factory, loss, X), X
    for name in ("spam", "cosso", "additive"):
        few = X[:, : max(p // 20, 5)]
        yield name, partial(regression, getattr(ri, name), gaussian, few), few
    if kind in ("C", "weighted"):  # signals have as many points as X has entries, over ten
        side = int(np.sqrt(n * p / 10))
        walk = np.cumsum(rng.standard_normal(side**2)) / side + rng.standard_normal(side**2)
        masses = None if weights is None else rng.exponential(size=side**2)
        for name in ("fused_signal", "trend_filter", "nearly_isotonic", "total_variation"):
            shape = (side, side) if name == "total_variation" else -1
            given = None if masses is None else masses.reshape(shape)
            yield name, partial(getattr(ri, name), walk.reshape(shape), weights=given), None


def cell(call: Callable[[], Any]) -> tuple[str, float]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        first = timed(call)[1]
        seconds = best_time(call, first, budget=0.1)
    return f"{1000 * seconds:.1f}{'!' if caught else ''}", seconds


def survey(build: Callable[[], ri.Model], X: Any, calls: list[str], patience: float) -> Iterator[str]:
    lam = build().grid()[50]
    fit = build().fit(lam)  # compiles whatever needs it
    actions = {
        "fit": lambda: build().fit(lam),
        "path": lambda: build().path(progress=False),
        "cv": lambda: build().cv(progress=False),
        "bootstrap": lambda: build().bootstrap(lam, n=20),
        "predict": lambda: fit.predict(X),
        "certify": lambda: build().certify(fit.coef, fit.intercept, lam),
    }
    seconds: dict[str, float] = {}
    for name in calls:
        if name == "predict" and X is None:
            yield ""
        elif name in ("cv", "bootstrap") and seconds.get("path", 0) > patience:
            yield "slow"
        else:
            text, seconds[name] = cell(actions[name])
            yield text
    if "fit" in seconds and (fit.coef.size <= 20_000 if X is None else X.shape[0] <= 100):
        yield f"{cell(lambda: build().fit(lam, 'clarabel'))[1] / seconds['fit']:.0f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="by default, all")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=CALLS)
    parser.add_argument("--patience", type=float, default=1)
    options = parser.parse_args()
    print(f"{'milliseconds':38}", *(f"{name:>10}" for name in [*options.calls, "cvxpy/fit"]))
    for size, kind in product(options.sizes, options.inputs):
        for name, build, X in models(kind, *SIZES[size]):
            if name in (options.models or [name]):
                print(f"{name:18}{size:7}{kind:13}", end="", flush=True)
                for text in survey(build, X, options.calls, options.patience):
                    print(f" {text:>10}", end="", flush=True)
                print()


if __name__ == "__main__":
    main()
