"""How fast this machine could possibly compute a certified path."""

import numpy as np
from scipy import sparse

from .task import Task
from .worker import best_time


def machine_limit(task: Task, active: np.ndarray) -> float:
    """Seconds for the matrix products of an ideal exact solver.

    That solver reads X once to check it, forms the Gram matrix of the columns that are ever active, and
    finds the gradients at all the lambdas in one product. With squared error it may form all of X'X
    instead. It is charged nothing for solving.
    """
    X = task.X
    n, p = X.shape
    one_pass = best_time(lambda: X.T @ np.ones(n), budget=0.1)
    residuals = np.ones((n, len(task.lams) * task.outputs))
    if sparse.issparse(X):
        return one_pass + best_time(lambda: X.T @ residuals, budget=0.1)
    if task.penalty == "overlap":
        active = np.unique(np.concatenate(task.groups)[active])
    block = X[:, active]
    block = block if len(active) <= n else block.T  # the smaller of the two Gram matrices serves
    products = best_time(lambda: (residuals.T @ X, block.T @ block), budget=0.2)
    if task.model in ("gaussian", "multitask") and p <= n:
        products = min(products, best_time(lambda: X.T @ X, budget=0.2))
    return one_pass + products
