"""Sparse additive models, eta = b0 + sum_j f_j(x_j), which select whole variables.

`y` is a response, meaning least squares, or any `Loss`. Each f_j is centred, and a factor is one component.
The other keywords are `intercept`, `unpenalized`, `categorical` and `reference`, as for `Model`.
"""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata.data.bases import MAX_CANDIDATES
from riata.data.kernels import Kernel
from riata.model import Model
from riata.models.additive.declaration import Additive, Kernels, Splines
from riata.models.additive.fit import AdditiveFit

BASES = {
    "natural": "natural",
    "cubic": "cubic",
    "bspline": "cubic",
    "polynomial": "polynomial",
    "poly": "polynomial",
}
KERNELS = {"sobolev": "sobolev", "gaussian": "gaussian", "rbf": "gaussian"}
MAX_DF = 200


def spam(X: Any, y: Any, df: int = 5, basis: str = "natural", **options: Any) -> Model:
    """loss + lam sum_j ||f_j||_N, the root mean squares on the data. At lam = 0 it is the additive model.

    Args:
        df: The number of basis functions of each variable, the constant apart. Few values give fewer.
        basis: "natural" or "cubic" splines, with knots at quantiles of the distinct values; or "polynomial",
            of degree `df`. Beyond the data's range each f_j goes on along its tangent.
    """
    family = Splines(BASES[checks.choice(basis, "basis", BASES)], checks.count(df, "df", 1, MAX_DF))
    return Model.of(Additive(X, y, family, **options), AdditiveFit)


def cosso(
    X: Any,
    y: Any,
    kernel: str | Kernel = "sobolev",
    *,
    sigma: float | None = None,
    rank: int | None = None,
    **options: Any,
) -> Model:
    """loss + lam sum_j ||f_j||_H, the norms in a kernel's space, which both smooth and select.

    Args:
        kernel: "sobolev" (cubic splines, on each variable scaled to [0, 1], and linear beyond), "gaussian",
            or a positive semidefinite function from m values and n values of one variable to an m x n matrix.
        sigma: The width of the Gaussian kernel, in standard deviations of each variable; by default 1.
        rank: The most basis functions of each variable. By default there is no limit up to 3,000 rows, and
            above that it is 40.
    """
    return Model.of(Additive(X, y, _kernels(kernel, sigma, rank, None), **options), AdditiveFit)


def additive(
    X: Any,
    y: Any,
    smoothness: float = 0.1,
    kernel: str | Kernel = "sobolev",
    *,
    sigma: float | None = None,
    rank: int | None = None,
    **options: Any,
) -> Model:
    """loss + lam sum_j (||f_j||_N + smoothness ||f_j||_H): both penalties, with the keywords of `cosso`."""
    family = _kernels(kernel, sigma, rank, checks.number(smoothness, "smoothness"))
    return Model.of(Additive(X, y, family, **options), AdditiveFit)


def _kernels(kernel: Any, sigma: Any, rank: Any, smoothness: float | None) -> Kernels:
    kernel = _on_vectors(kernel) if callable(kernel) else KERNELS[checks.choice(kernel, "kernel", KERNELS)]
    if sigma is not None and kernel != "gaussian":
        raise ValueError("sigma is a parameter of kernel='gaussian' alone")
    width = 1.0 if sigma is None else checks.number(sigma, "sigma", strict=True)
    most = None if rank is None else checks.count(rank, "rank", 1, MAX_CANDIDATES)
    return Kernels(kernel, width, most, smoothness)


def _on_vectors(kernel: Kernel) -> Kernel:
    """A kernel may be written for two vectors, for two one-column matrices, or entry by entry."""
    s, t = np.array([0.2, 0.4]), np.array([0.3, 0.5, 0.7])
    for shapes in (((-1,), (-1,)), ((-1, 1), (-1, 1)), ((-1, 1), (1, -1))):
        with suppress(ValueError, IndexError), np.errstate(all="ignore"):
            if np.shape(_reshaping(kernel, shapes, s, t)) == (len(s), len(t)):
                return partial(_reshaping, kernel, shapes)
    return kernel  # its own error, or that of its shape, is raised on first use


def _reshaping(kernel: Kernel, shapes: tuple[tuple[int, ...], ...], s: Array, t: Array) -> Array:
    return kernel(s.reshape(shapes[0]), t.reshape(shapes[1]))
