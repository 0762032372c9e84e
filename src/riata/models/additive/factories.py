"""Sparse additive models, eta = b0 + sum_j f_j(x_j), which select whole variables."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata._common.docstrings import inherits_args
from riata._common.keywords import explains_keywords
from riata.data.bases import MAX_CANDIDATES
from riata.data.kernels import Kernel
from riata.model import Model
from riata.models.additive.declaration import Additive, Kernels, Splines
from riata.models.additive.fit import AdditiveFit
from riata.models.options import model_options
from riata.models.regression import lasso

BASES = {
    "natural": "natural",
    "cubic": "cubic",
    "bspline": "cubic",
    "polynomial": "polynomial",
    "poly": "polynomial",
}
KERNELS = {"sobolev": "sobolev", "gaussian": "gaussian", "rbf": "gaussian"}
MAX_DF = 200


@explains_keywords
@inherits_args(lasso)
def spam(
    X: Any,
    y: Any,
    df: int = 5,
    basis: str = "natural",
    *,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
    categorical: Any = None,
    reference: Any = None,
    missing: str = "error",
    bounds: Any = None,
    constraints: Callable[[Any], Any] | None = None,
) -> Model:
    """The sparse additive model (SpAM): a spline of each variable, of which some are set to zero.

        minimise    ||y - b0 - sum_j f_j(x_j)||^2 / (2N) + lam sum_j ||f_j||_N

    f_j is a function of variable j, centred on the N rows, and b0 is the intercept. A factor is one variable.
    lam >= 0 is given to `fit`, or chosen by `cv`. A `Loss` in place of y replaces the first term.
    ||f_j||_N is the root mean square of f_j on the data. At lam = 0 this is the ordinary additive model.

    Args:
        df: The number of basis functions of each variable, the constant apart. Few values give fewer.
        basis: "natural" or "cubic" splines, with knots at quantiles of the distinct values; or "polynomial",
            of degree `df`. Beyond the data's range each f_j goes on along its tangent.
        standardize: It has no effect, as no basis depends on a variable's unit.
        unpenalized: Variables that the penalty leaves free, by name or position.
        bounds: Only None, as a variable has no single coefficient.
        constraints: Only None, likewise.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.random((40, 3))
        >>> y = np.sin(6 * X[:, 0]) + 2 * X[:, 1] ** 2 + 0.1 * rng.standard_normal(40)
        >>> fit = ri.spam(X, y, df=3, basis="polynomial").fit(lam=0.1)
        >>> fit.support.tolist()
        [0, 1]

        The same model in plain cvxpy:

        >>> bases = [np.column_stack([x, x**2, x**3]) for x in X.T]
        >>> b0, f = cp.Variable(), [(B - B.mean(axis=0)) @ cp.Variable(3) for B in bases]
        >>> loss = cp.sum_squares(y - b0 - sum(f)) / (2 * 40)
        >>> penalty = sum(cp.norm(f_j) / np.sqrt(40) for f_j in f)
        >>> _ = cp.Problem(cp.Minimize(loss + 0.1 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose((b0 + sum(f)).value, fit.predict(X), atol=1e-4)
        True

    References:
        Ravikumar, Lafferty, Liu and Wasserman (2009). Sparse additive models. JRSS B 71.
    """
    family = Splines(BASES[checks.choice(basis, "basis", BASES)], checks.count(df, "df", 1, MAX_DF))
    return Model.of(Additive(X, y, family, **model_options(locals())), AdditiveFit)


@explains_keywords
@inherits_args(spam)
def cosso(
    X: Any,
    y: Any,
    kernel: str | Kernel = "sobolev",
    *,
    sigma: float | None = None,
    rank: int | None = None,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
    categorical: Any = None,
    reference: Any = None,
    missing: str = "error",
    bounds: Any = None,
    constraints: Callable[[Any], Any] | None = None,
) -> Model:
    """The component selection and smoothing operator: an additive model with one penalty that does both.

        minimise    ||y - b0 - sum_j f_j(x_j)||^2 / (2N) + lam sum_j ||f_j||_H

    f_j is a function of variable j, centred on the N rows, and b0 is the intercept. A factor is one variable.
    lam >= 0 is given to `fit`, or chosen by `cv`. A `Loss` in place of y replaces the first term.
    ||f_j||_H is the norm in the kernel's Hilbert space, in which an added constant costs nothing.

    Args:
        kernel: "sobolev" (cubic splines, on each variable scaled to [0, 1], and linear beyond), "gaussian",
            or a positive semidefinite function from m values and n values of one variable to an m x n matrix.
        sigma: The width of the Gaussian kernel, in standard deviations of each variable; by default 1.
        rank: The most basis functions of each variable. By default there is no limit up to 3,000 rows, and
            above that it is 40.
        unpenalized: Variables that enter as free straight lines, by name or position.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.random((40, 3))
        >>> y = np.sin(6 * X[:, 0]) + 2 * X[:, 1] ** 2 + 0.1 * rng.standard_normal(40)
        >>> fit = ri.cosso(X, y, kernel="gaussian").fit(lam=0.05)
        >>> fit.support.tolist()
        [0, 1]

        The same model in plain cvxpy. If L_j L_j' is the kernel matrix, f_j = L_j v_j has the norm ||v_j||:

        >>> kernels = [np.exp(-np.subtract.outer(x, x) ** 2 / (2 * x.var())) for x in X.T]
        >>> roots = [np.linalg.cholesky(K + 1e-12 * np.eye(40)) for K in kernels]
        >>> b0, v = cp.Variable(), cp.Variable((3, 40))
        >>> f = [(L - L.mean(axis=0)) @ v[j] for j, L in enumerate(roots)]
        >>> loss = cp.sum_squares(y - b0 - sum(f)) / (2 * 40)
        >>> penalty = sum(cp.norm(v[j]) for j in range(3))
        >>> _ = cp.Problem(cp.Minimize(loss + 0.05 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose((b0 + sum(f)).value, fit.predict(X), atol=1e-4)
        True

    References:
        Lin and Zhang (2006). Component selection and smoothing in multivariate nonparametric regression.
        Annals of Statistics 34.
    """
    family = _kernels(kernel, sigma, rank, None)
    return Model.of(Additive(X, y, family, **model_options(locals())), AdditiveFit)


@explains_keywords
@inherits_args(cosso)
def additive(
    X: Any,
    y: Any,
    smoothness: float = 0.1,
    kernel: str | Kernel = "sobolev",
    *,
    sigma: float | None = None,
    rank: int | None = None,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
    categorical: Any = None,
    reference: Any = None,
    missing: str = "error",
    bounds: Any = None,
    constraints: Callable[[Any], Any] | None = None,
) -> Model:
    """The doubly penalised additive model: one penalty on each function's size, one on its roughness.

        minimise    ||y - b0 - sum_j f_j(x_j)||^2 / (2N) + lam sum_j (||f_j||_N + smoothness ||f_j||_H)

    f_j is a function of variable j, centred on the N rows, and b0 is the intercept. A factor is one variable.
    lam >= 0 is given to `fit`, or chosen by `cv`. A `Loss` in place of y replaces the first term.
    ||f_j||_N is the root mean square of f_j on the data, and ||f_j||_H its norm in the kernel's space.

    Args:
        smoothness: The weight of the kernel norms, as a multiple of lam.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.random((40, 3))
        >>> y = np.sin(6 * X[:, 0]) + 2 * X[:, 1] ** 2 + 0.1 * rng.standard_normal(40)
        >>> fit = ri.additive(X, y, smoothness=0.2, kernel="gaussian").fit(lam=0.1)
        >>> fit.support.tolist()
        [0, 1]

        The same model in plain cvxpy. If L_j L_j' is the kernel matrix, f_j = L_j v_j has the norm ||v_j||:

        >>> kernels = [np.exp(-np.subtract.outer(x, x) ** 2 / (2 * x.var())) for x in X.T]
        >>> roots = [np.linalg.cholesky(K + 1e-12 * np.eye(40)) for K in kernels]
        >>> b0, v = cp.Variable(), cp.Variable((3, 40))
        >>> f = [(L - L.mean(axis=0)) @ v[j] for j, L in enumerate(roots)]
        >>> loss = cp.sum_squares(y - b0 - sum(f)) / (2 * 40)
        >>> penalty = sum(cp.norm(f[j]) / np.sqrt(40) + 0.2 * cp.norm(v[j]) for j in range(3))
        >>> _ = cp.Problem(cp.Minimize(loss + 0.1 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose((b0 + sum(f)).value, fit.predict(X), atol=1e-4)
        True

    References:
        Raskutti, Wainwright and Yu (2012). Minimax-optimal rates for sparse additive models over kernel
        classes via convex programming. JMLR 13.
    """
    family = _kernels(kernel, sigma, rank, checks.number(smoothness, "smoothness"))
    return Model.of(Additive(X, y, family, **model_options(locals())), AdditiveFit)


def _kernels(kernel: Any, sigma: Any, rank: Any, smoothness: float | None) -> Kernels:
    kernel = _on_vectors(kernel) if callable(kernel) else KERNELS[checks.choice(kernel, "kernel", KERNELS)]
    if sigma is not None and kernel != "gaussian":
        raise ValueError("sigma is a parameter of kernel='gaussian' alone")
    width = 1.0 if sigma is None else checks.number(sigma, "sigma", strict=True)
    max_rank = None if rank is None else checks.count(rank, "rank", 1, MAX_CANDIDATES)
    return Kernels(kernel, width, max_rank, smoothness)


def _on_vectors(kernel: Kernel) -> Kernel:
    """A kernel may be written for two vectors, for two one-column matrices, or entry by entry."""
    s = np.array([0.2, 0.4])
    t = np.array([0.3, 0.5, 0.7])
    for shapes in (((-1,), (-1,)), ((-1, 1), (-1, 1)), ((-1, 1), (1, -1))):
        with suppress(ValueError, IndexError), np.errstate(all="ignore"):
            if np.shape(_reshaping(kernel, shapes, s, t)) == (len(s), len(t)):
                return partial(_reshaping, kernel, shapes)
    return kernel  # its own error, or that of its shape, is raised on first use


def _reshaping(kernel: Kernel, shapes: tuple[tuple[int, ...], ...], s: Array, t: Array) -> Array:
    return kernel(s.reshape(shapes[0]), t.reshape(shapes[1]))
