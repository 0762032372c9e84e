"""How each solver is called.

A solver takes a task, a tolerance and a thread count, and returns two functions: the call that is timed, and
one that turns its result into (index of lam, coefficients, intercept) triples. Whatever comes before is not
timed, so each peer gets X in the layout that it likes best. This file runs in the peers' environments too.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .task import MCP_GAMMA, Task, response

Calls = tuple[Callable[[], Any], Callable[[Any], Iterable[tuple[int, Any, Any]]]]


def riata_model(task: Task) -> Any:
    """The task as a riata model."""
    import riata as ri

    X, y = task.X, task.y
    if X is None:
        names = {"chain": "fused_signal", "image": "total_variation", "trend": "trend_filter"}
        return getattr(ri, names.get(task.model, task.model))(y)
    if task.model == "hinge":
        return ri.svm(X, y)
    if task.model == "multitask":
        return ri.multitask_lasso(X, y)
    loss = ri.Cox(y[:, 0], y[:, 1]) if task.model == "cox" else getattr(ri, task.model.title())(y)
    if task.penalty == "group":
        return ri.group_lasso(X, loss, task.groups)
    if task.penalty == "overlap":
        return ri.overlap_group_lasso(X, loss, task.groups)
    return ri.mcp(X, loss, gamma=MCP_GAMMA) if task.penalty == "mcp" else ri.lasso(X, loss)


def riata(task: Task, tol: float, threads: int) -> Calls:
    import riata as ri

    def call() -> Any:
        if task.call == "estimator":
            estimator = ri.SparseRegressor if task.model == "gaussian" else ri.SparseClassifier
            fitted = estimator(lam=task.lams[0], standardize=False).fit(task.X, task.y)
            return [fitted.fit_] if task.model == "gaussian" else fitted.fits_
        model = riata_model(task)
        if task.folds is not None:
            return model.cv(task.folds, task.lams, solver="fast", progress=False).path
        if task.X is None or task.call == "fit":
            return [model.fit(None if task.model == "isotonic" else task.lams[0], "fast")]
        return model.path(task.lams, solver="fast", progress=False)

    def read(fits: Any) -> Iterable[tuple[int, Any, Any]]:
        for fit in fits:
            if not fit.certificate.ok:
                raise ArithmeticError(f"not certified at lam = {fit.lam}: {fit.certificate}")
            coef = fit.coef
            if task.penalty == "overlap":
                coef = np.concatenate([fit.latent[g][columns] for g, columns in enumerate(task.groups)])
            yield int(np.argmin(np.abs(task.lams - (fit.lam or 0)))), coef, fit.intercept

    return call, read


def adelie(task: Task, tol: float, threads: int) -> Calls:
    import adelie as ad

    task = task.without_overlap()
    X, y = task.X if sparse.issparse(task.X) else np.asfortranarray(task.X), task.y
    starts = None if task.groups is None else np.array([g[0] for g in task.groups])
    options = {
        "groups": starts,
        "intercept": task.model != "cox",
        "tol": tol,
        "irls_tol": tol,
        "n_threads": threads,
        "early_exit": False,
        "progress_bar": False,
    }

    def call() -> Any:
        if task.model == "cox":
            glm = ad.glm.cox(np.full(len(y), -1.0), y[:, 0].copy(), y[:, 1].copy())
        else:
            glm = getattr(ad.glm, task.model.replace("multitask", "multigaussian"))(np.ascontiguousarray(y))
        matrix = (ad.matrix.sparse if sparse.issparse(X) else ad.matrix.dense)(X, n_threads=threads)
        if task.folds is not None:
            ad.cv_grpnet(matrix, glm, min_ratio=task.lams[-1] / task.lams[0], n_folds=10, seed=0, **options)
        # It divides the loss by K, and weights a row by sqrt(K).
        return ad.grpnet(matrix, glm, lmda_path=task.lams / task.outputs**1.5, **options)

    return call, lambda s: ((i, s.betas[i].toarray(), b0) for i, b0 in enumerate(s.intercepts))


def centred_path(path: Callable[..., Any], task: Task, order: Any, **options: Any) -> Calls:
    """For path functions that fit no intercept: centring is then part of the job."""
    X, y = np.asarray(task.X, order=order), task.y

    def call() -> Any:
        means = X.mean(axis=0)
        return means, path(X - means, y - y.mean(axis=0), alphas=task.lams, **options)[1].T

    return call, lambda r: ((i, coef, y.mean(axis=0) - r[0] @ coef) for i, coef in enumerate(r[1]))


def by_estimator(estimator: Any, task: Task, X: Any) -> Calls:
    def read(fitted: Any) -> Iterable[tuple[int, Any, Any]]:
        lam = getattr(fitted, "alpha_", task.lams[0])
        yield int(np.argmin(np.abs(task.lams - lam))), np.ravel(fitted.coef_), fitted.intercept_

    return lambda: estimator.fit(X, task.y), read


def by_column(X: Any) -> Any:
    return X if sparse.issparse(X) else np.asfortranarray(X)


def liblinear(task: Task, tol: float, threads: int) -> Calls:
    """Through scikit-learn. It penalises the intercept too, which shows in its error."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    C = 1 / (len(task.y) * task.lams[0])
    X = task.X.tocsr() if sparse.issparse(task.X) else task.X
    if task.model == "hinge":
        return by_estimator(LinearSVC(C=C, loss="hinge", tol=tol, random_state=0), task, X)
    return by_estimator(LogisticRegression(C=C, l1_ratio=1, solver="liblinear", tol=tol), task, X)


def sklearn(task: Task, tol: float, threads: int) -> Calls:
    from sklearn.linear_model import Lasso, LassoCV, lasso_path
    from sklearn.model_selection import PredefinedSplit

    if task.folds is not None:
        estimator = LassoCV(alphas=task.lams, cv=PredefinedSplit(task.folds), tol=tol, n_jobs=threads)
        return by_estimator(estimator, task, by_column(task.X))
    if task.call != "path":
        return by_estimator(Lasso(task.lams[0], tol=tol), task, by_column(task.X))
    return centred_path(lasso_path, task, "F", tol=tol, max_iter=10**5, copy_X=False)


def celer(task: Task, tol: float, threads: int) -> Calls:
    from celer import Lasso, celer_path

    if task.call != "path":
        return by_estimator(Lasso(task.lams[0], tol=tol), task, by_column(task.X))
    return centred_path(celer_path, task, "F", pb="lasso", tol=tol)


def skglm(task: Task, tol: float, threads: int) -> Calls:
    from skglm import Lasso, MCPRegression

    model = MCPRegression(gamma=MCP_GAMMA, tol=tol) if task.penalty == "mcp" else Lasso(tol=tol)
    X = by_column(task.X)
    if task.call != "path":
        return by_estimator(model.set_params(alpha=task.lams[0]), task, X)
    return lambda: model.path(X, task.y, task.lams)[1].T, lambda r: (
        (i, b[:-1], b[-1]) for i, b in enumerate(r)
    )


def pycasso(task: Task, tol: float, threads: int) -> Calls:
    from pycasso import Solver

    def call() -> Any:
        solver = Solver(task.X, task.y, task.lams, task.model, task.penalty, MCP_GAMMA, True, False, prec=tol)
        solver.train()
        return solver.coef()

    return call, lambda r: ((i, np.transpose(b), r["intercept"][i]) for i, b in enumerate(r["beta"]))


def sksurv(task: Task, tol: float, threads: int) -> Calls:
    from sksurv.linear_model import CoxnetSurvivalAnalysis
    from sksurv.util import Surv

    time, event = response(task).T
    X, y = np.asfortranarray(task.X), Surv.from_arrays(event > 0, time)
    model = CoxnetSurvivalAnalysis(alphas=task.lams, l1_ratio=1.0, tol=tol)
    return lambda: model.fit(X, y).coef_.T, lambda r: ((i, coef, 0) for i, coef in enumerate(r))


def one_signal(fitted: Any) -> Iterable[tuple[int, Any, Any]]:
    return [(0, fitted, 0)]


def prox_tv(task: Task, tol: float, threads: int) -> Calls:
    from prox_tv import tv1_1d, tv1_2d

    if task.model == "chain":
        return lambda: tv1_1d(task.y, task.lams[0]), one_signal
    y = np.asfortranarray(task.y)
    return lambda: tv1_2d(y, task.lams[0], threads, max_iters=round(1 / tol)), one_signal


def scipy(task: Task, tol: float, threads: int) -> Calls:
    from scipy.optimize import isotonic_regression

    return lambda: isotonic_regression(task.y).x, one_signal


def clarabel(task: Task, tol: float, threads: int) -> Calls:
    import cvxpy as cp

    def call() -> Any:
        fitted = cp.Variable(len(task.y))
        objective = cp.sum_squares(task.y - fitted) / 2 + task.lams[0] * cp.norm1(cp.diff(fitted, 2))
        cp.Problem(cp.Minimize(objective)).solve("CLARABEL", tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol)
        return fitted.value

    return call, one_signal


@dataclass(frozen=True)
class Solver:
    prepare: Callable[[Task, float, int], Calls] | None  # glmnet has a worker of its own, in R
    environment: str | None  # a folder among the peers; None is this Python
    solves: str  # model/penalty pairs
    tol: float  # its own default
    power: float = 1.0  # its error falls about as tol ** power
    threaded: bool = False
    compiles: bool = False  # its first call in a process is not timed
    calls: str = "path fit"
    reads_sparse: bool = False

    def enters(self, task: Task) -> bool:
        return (
            f"{task.model}/{task.penalty}" in self.solves.split()
            and task.call in self.calls.split()
            and (self.reads_sparse or not sparse.issparse(task.X))
        )


GLMS = "gaussian/l1 binomial/l1 poisson/l1"
GROUPS = "multitask/l1 gaussian/group binomial/group binomial/overlap"
SINGLE = "fit estimator"
EVERY_CALL = f"path cv {SINGLE}"
SOLVERS = {
    "riata": Solver(riata, None, "", 1e-6, compiles=True),
    "glmnet": Solver(
        None,
        "r",
        f"{GLMS} multinomial/l1 cox/l1 multitask/l1",
        1e-7,
        0.5,
        calls="path fit cv",
        reads_sparse=True,
    ),
    "adelie": Solver(
        adelie,
        "adelie",
        f"{GLMS} cox/l1 {GROUPS}",
        1e-7,
        0.5,
        threaded=True,
        calls="path fit cv",
        reads_sparse=True,
    ),
    "sklearn": Solver(sklearn, "python", "gaussian/l1", 1e-4, threaded=True, calls=EVERY_CALL),
    "liblinear": Solver(liblinear, "python", "binomial/l1 hinge/l2", 1e-4, calls=SINGLE, reads_sparse=True),
    "celer": Solver(celer, "python", "gaussian/l1", 1e-6, calls=f"path {SINGLE}"),
    "skglm": Solver(skglm, "python", "gaussian/l1 gaussian/mcp", 1e-4, compiles=True, calls=f"path {SINGLE}"),
    "pycasso": Solver(pycasso, "python", f"{GLMS} multinomial/l1 gaussian/mcp", 1e-7, 0.5),
    "sksurv": Solver(sksurv, "python", "cox/l1", 1e-7, 0.5),
    "prox_tv": Solver(prox_tv, "python", "chain/l1 image/l1", 1 / 35, 2.5, threaded=True),  # 35 iterations
    "scipy": Solver(scipy, None, "isotonic/l1", 1.0),
    "clarabel": Solver(clarabel, None, "trend/l1", 1e-8),
}
