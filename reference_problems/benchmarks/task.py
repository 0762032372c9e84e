"""One problem as plain data, and its optimality conditions, written here without any use of riata."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse, special

MCP_GAMMA = 3.0


@dataclass(frozen=True)
class Task:
    """What every solver is given. A signal has no X, and its `model` names the signal factory."""

    model: (
        str  # gaussian, binomial, poisson, multinomial, cox, multitask, hinge; chain, isotonic, image, trend
    )
    X: Any
    y: np.ndarray  # for Cox, the columns are time and event
    penalty: str = "l1"  # or group, overlap, mcp, l2
    groups: Any = None  # lists of columns; those of a plain group penalty are adjacent and in order
    lams: Any = None
    folds: Any = None  # a label per row, when the task is to cross-validate
    call: str = "path"  # or fit, cv, estimator
    lam_max: float = np.nan
    title: str = ""

    @property
    def scored_by_objective(self) -> bool:
        """Its error is the objective's excess over the least found, and not a KKT violation."""
        return self.X is None or self.model == "hinge"

    @property
    def outputs(self) -> int:
        """The number of columns in the matrix of coefficients."""
        if self.model == "multinomial":
            return int(self.y.max()) + 1
        return self.y.shape[1] if self.model == "multitask" else 1

    def without_overlap(self) -> "Task":
        """The same problem as a plain group lasso, on one copy of a column for each of its groups."""
        if self.penalty != "overlap":
            return self
        columns = np.concatenate(self.groups)
        groups = np.split(np.arange(len(columns)), np.cumsum([len(g) for g in self.groups])[:-1])
        return replace(self, X=self.X[:, columns], penalty="group", groups=groups)

    def with_grid(self, min_ratio: float | None = None) -> "Task":
        """Add 100 lambdas, from lam_max down."""
        min_ratio = min_ratio or (0.01 if self.X.shape[0] <= self.X.shape[1] else 0.001)
        task = self.without_overlap()
        starts, weights = blocks(task)
        null_gradient = task.X.T @ loss_gradient(task, null_predictor(task))
        lam_max = np.max(block_norms(task, null_gradient, starts) / weights)
        return replace(self, lams=lam_max * np.geomspace(1, min_ratio, 100), lam_max=lam_max)


def blocks(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Where each penalised block starts among the rows of the coefficients, and its weight."""
    if task.penalty == "group":
        return np.array([g[0] for g in task.groups]), np.sqrt([[len(g)] for g in task.groups])
    return np.arange(task.X.shape[1]), np.ones((1, 1))


def block_norms(task: Task, values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    if task.penalty == "group":
        return np.sqrt(np.add.reduceat(values**2, starts))
    return np.linalg.norm(values, axis=1, keepdims=True) if task.model == "multitask" else np.abs(values)


def response(task: Task) -> np.ndarray:
    if task.model == "multinomial":
        return np.eye(task.outputs)[task.y.astype(int)]
    return task.y.reshape(len(task.y), -1)


def null_predictor(task: Task) -> np.ndarray:
    mean = response(task).mean(axis=0)[: task.outputs]
    link = {"binomial": special.logit, "poisson": np.log, "multinomial": np.log}.get(task.model, np.asarray)
    return np.tile(link(mean), (len(task.y), 1))


def loss_gradient(task: Task, eta: np.ndarray) -> np.ndarray:
    """The derivative of the mean loss in each linear predictor."""
    if task.model == "cox":
        return efron_gradient(task.y[:, 0], task.y[:, 1] > 0, eta[:, 0])[:, None] / len(eta)
    means = {"binomial": special.expit, "poisson": np.exp, "multinomial": lambda z: special.softmax(z, 1)}
    return (means.get(task.model, np.asarray)(eta) - response(task)) / len(eta)


def efron_gradient(time: np.ndarray, event: np.ndarray, eta: np.ndarray) -> np.ndarray:
    gradient, risk = -event.astype(float), np.exp(eta - eta.max())
    for t in np.unique(time[event]):
        tied = event & (time == t)
        fractions = np.arange(tied.sum())[:, None] / tied.sum()
        shares = risk * ((time >= t) - fractions * tied)
        gradient += (shares / shares.sum(axis=1, keepdims=True)).sum(axis=0)
    return gradient


def kkt(task: Task, lam: float, coef: np.ndarray, intercept: np.ndarray) -> float:
    """The largest distance from minus the gradient to the penalty's subdifferential, over lam_max."""
    residual = loss_gradient(task, task.X @ coef + intercept)
    gradient = task.X.T @ residual
    starts, weights = blocks(task)
    sizes = np.diff(starts, append=len(coef))
    norms = block_norms(task, coef, starts)
    slope = np.maximum(lam - norms / MCP_GAMMA, 0) if task.penalty == "mcp" else lam * weights
    pull = coef * np.repeat(slope / np.where(norms > 0, norms, 1), sizes, axis=0)
    distance = block_norms(task, gradient + pull, starts)
    violation = np.where(norms > 0, distance, distance - slope) / weights
    return float(max(violation.max(), np.abs(residual.sum(axis=0)).max()) / task.lam_max)


def svm_objective(task: Task, coef: np.ndarray, intercept: float) -> float:
    margins = (2 * task.y - 1) * (task.X @ coef + intercept)
    return float(np.maximum(1 - margins, 0).mean() + task.lams[0] * coef @ coef / 2)


def signal_objective(task: Task, fitted: np.ndarray) -> float:
    fitted = fitted.reshape(task.y.shape)
    if task.model == "isotonic":
        penalty = 0.0 if np.all(np.diff(fitted) >= 0) else np.inf
    else:
        order = 2 if task.model == "trend" else 1
        penalty = task.lams[0] * sum(
            np.abs(np.diff(fitted, order, axis)).sum() for axis in range(fitted.ndim)
        )
    return float(0.5 * np.sum((task.y - fitted) ** 2) + penalty)


def score(task: Task, solutions: sparse.coo_matrix) -> float:
    """The worst KKT violation along a path, or the objective of a signal or an SVM.

    Row i of `solutions` holds the coefficients at `task.lams[i]` and then the intercepts.
    """
    rows = solutions.tocsr()
    if task.X is None:
        return signal_objective(task, rows[0].toarray()[0, :-1])
    if task.model == "hinge":
        fit = rows[0].toarray()[0]
        return svm_objective(task, fit[:-1], fit[-1])
    task = task.without_overlap()
    fits = ((i, rows[i].toarray().reshape(-1, task.outputs)) for i in np.unique(solutions.row))
    return max(kkt(task, task.lams[i], fit[:-1], fit[-1]) for i, fit in fits)
