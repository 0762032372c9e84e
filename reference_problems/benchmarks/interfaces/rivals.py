"""What other libraries offer for the survey's models. Each runs at its own default accuracy."""

import contextlib
import io
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model, svm

from ..race import Track
from ..simulation import standardized
from ..solvers import SOLVERS
from ..task import Task
from .cases import Data, fives, windows
from .clock import Timing, capped

Timings = dict[str, Timing]  # by peer

TASKS = {  # the model and the penalty of a `Task`, and the peers that can be the fastest on its path
    "lasso": ("gaussian", "l1", "glmnet adelie"),
    "logistic": ("binomial", "l1", "glmnet adelie"),
    "multinomial": ("multinomial", "l1", "glmnet"),
    "poisson": ("poisson", "l1", "glmnet"),
    "cox": ("cox", "l1", "glmnet adelie"),
    "multitask": ("multitask", "l1", "glmnet adelie"),
    "group": ("gaussian", "group", "adelie"),
    "group-logistic": ("binomial", "group", "adelie"),
    "overlap": ("gaussian", "overlap", "adelie"),
    "mcp": ("gaussian", "mcp", "pycasso"),
}


def fit_times(name: str, data: Data, y: np.ndarray, lam: float, cap: float) -> tuple[Timings, Timings]:
    """scikit-learn's fits and predictions."""
    X, fits, predictions = as_penalised(data), {}, {}
    for estimator in estimators(name, data, lam):
        fit, peer = partial(estimator.fit, X, y, sample_weight=data.weights), type(estimator).__name__
        fits[peer] = capped(lambda fit=fit: fit, cap)
        if fits[peer].note != "over":
            predictions[peer] = capped(lambda fit=fit: partial(fit().predict, X), cap)
    return fits, predictions


def estimators(name: str, data: Data, lam: float) -> list[Any]:
    """scikit-learn's ways of making one fit."""
    total = len(data.y) if data.weights is None else data.weights.sum()
    C, logistic = 1 / (total * lam), linear_model.LogisticRegression
    variances = data.X.power(2).mean(axis=0) - data.X.mean(axis=0) ** 2 if sparse.issparse(data.X) else None
    gamma = 1 / np.sum(as_penalised(data).var(axis=0) if variances is None else variances)
    return {
        "lasso": [linear_model.Lasso(lam)],
        "ridge": [linear_model.Ridge(total * lam)],
        "elastic-net": [linear_model.ElasticNet(lam, l1_ratio=0.5)],
        "multitask": [] if sparse.issparse(data.X) else [linear_model.MultiTaskLasso(lam)],
        "logistic": [logistic(C=C, l1_ratio=1, solver="liblinear")],
        "ridge-logistic": [logistic(C=C)],
        "multinomial": [logistic(C=C, l1_ratio=1, solver="saga")],
        "quantile": [linear_model.QuantileRegressor(quantile=0.3, alpha=lam)],
        "svm": [svm.SVC(C=C, kernel="linear"), svm.LinearSVC(C=C, loss="hinge")],
        "svm-kernel": [svm.SVC(C=C, gamma=gamma)],
    }.get(name, [])


def as_penalised(data: Data) -> Any:
    """X on the scale that the penalty sees, with the index type that liblinear asks for."""
    if sparse.issparse(X := data.X):
        return type(X)((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
    return standardized(X) if data.standardize else X


def path_times(name: str, data: Data, y: np.ndarray, lams: np.ndarray, peers: Path, cap: float) -> Timings:
    """The paths of the peers outside this environment. They get no weights, and X ready standardised."""
    if name not in TASKS:
        return {}
    model, penalty, contenders = TASKS[name]
    X, groups = as_penalised(data), {"group": fives, "overlap": windows}.get(penalty)
    task = Task(model, X, y.astype(float), penalty, groups and groups(X.shape[1]), lams, lam_max=lams[0])
    if sparse.issparse(X):  # pycasso reads no sparse matrix
        task = replace(task, X=X.toarray() if penalty == "mcp" else sparse.csc_matrix(X))
    times = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        track = Track(task, Path(folder), peers)
        for peer in contenders.split():
            with contextlib.suppress(ChildProcessError):  # it has printed why
                run = track.run(peer, 1, SOLVERS[peer].tol, 4 * cap)
                short = run and run.solved < len(lams)
                times[peer] = Timing(run.seconds, "warned" if short else "") if run else Timing(cap, "over")
    return times
