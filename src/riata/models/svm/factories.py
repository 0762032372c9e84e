"""Support vector machines."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.docstrings import inherits_args
from riata._common.keywords import explains_keywords
from riata.data.kernels import Kernel, Polynomial, Radial, Sigmoid
from riata.losses.base import Loss
from riata.losses.hinge import Hinge
from riata.losses.piecewise import PiecewiseLinear
from riata.model import Model
from riata.models.options import model_options
from riata.models.regression import lasso
from riata.models.svm.declaration import KernelMachine
from riata.penalties.base import Penalty
from riata.penalties.elastic_net import L1, Ridge

PENALTIES: dict[str, Penalty] = {"l2": Ridge(), "ridge": Ridge(), "l1": L1(), "lasso": L1()}
ALIASES = {"poly": "polynomial", "rbf": "gaussian", "radial": "gaussian", "laplace": "laplacian"}
PARAMETERS = {
    "linear": (),
    "polynomial": ("degree", "c", "gamma"),
    "gaussian": ("sigma", "gamma"),
    "laplacian": ("sigma", "gamma"),
    "sigmoid": ("c", "gamma"),
    "precomputed": (),
}


@explains_keywords
@inherits_args(lasso)
def svm(
    X: Any,
    y: Any,
    penalty: str | Penalty = "l2",
    kernel: str | Kernel | None = "linear",
    *,
    degree: int | None = None,
    c: float | None = None,
    sigma: float | None = None,
    gamma: float | None = None,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
    categorical: Any = None,
    reference: Any = None,
    missing: str = "error",
    bounds: Any = None,
    constraints: Callable[[Any], Any] | None = None,
) -> Model:
    """The support vector machine: a classifier with a wide margin between two classes.

        minimise    mean_i max(0, 1 - s_i (b0 + x_i'b)) + lam ||b||^2 / 2

    x_i is one of the N rows of X, and s_i is +1 for the later of the two labels and -1 for the other. b holds
    the coefficients and b0 is the intercept. lam >= 0 is given to `fit`, or chosen by `cv`; at lam = 0 the
    fit is the hard margin of separable classes. It equals scikit-learn's `SVC` at C = 1 / (N lam).

    With a kernel whose N x N matrix is K, the scores are b0 + K c and the penalty is lam c'Kc / 2. `coef` is
    then c, one for each row.

    Args:
        X: The rows; or, for a "precomputed" kernel, its N x N matrix.
        y: Any two labels, or a `Hinge` loss with its weights and offset. A `Quantile` loss serves too.
        penalty: "l2" or "ridge" for sum b_j^2 / 2, "l1", or any `Penalty`. A kernel takes only ridge.
        kernel: "linear", "polynomial" (or "poly"), "gaussian" (or "rbf"), "laplacian", "sigmoid",
            "precomputed", or a function from m rows and n rows to their m x n matrix. The matrix must be
            positive semidefinite, which the sigmoid's seldom is.
        degree: Of the polynomial kernel (gamma x'z + c)^degree; by default 3.
        c: Its constant, by default 1; that of the sigmoid tanh(gamma x'z + c), by default 0.
        sigma: The width of the Gaussian exp(-d^2 / (2 sigma^2)) or the Laplacian exp(-d / sigma), where
            d = ||x - z||. By default 2 sigma^2 is the sum of the columns' variances.
        gamma: The factor of x'z, by default 1. For the other two, it may stand for sigma: exp(-gamma d^2)
            and exp(-gamma d).
        unpenalized: Columns that the penalty leaves free, by name or position. Like `bounds` and
            `constraints`, it needs the linear kernel.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((50, 5))
        >>> y = np.where(2 * X[:, 0] - X[:, 1] + rng.standard_normal(50) > 0, "yes", "no")
        >>> fit = ri.svm(X, y).fit(lam=0.1)
        >>> fit.predict([[2, 0, 0, 0, 0], [-2, 0, 0, 0, 0]], kind="class").tolist()
        ['yes', 'no']

        The same model in plain cvxpy:

        >>> b0, b, s = cp.Variable(), cp.Variable(5), np.where(y == "yes", 1, -1)
        >>> loss = cp.mean(cp.pos(1 - cp.multiply(s, b0 + X @ b)))
        >>> penalty = cp.sum_squares(b) / 2
        >>> _ = cp.Problem(cp.Minimize(loss + 0.1 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Cortes and Vapnik (1995). Support-vector networks. Machine Learning 20.
    """
    options = model_options(locals())
    loss = y if isinstance(y, Loss) else Hinge(y)
    if not isinstance(loss, PiecewiseLinear):
        raise TypeError(f"y must be labels, or a Hinge or Quantile loss, not {type(loss).__name__}")
    if not isinstance(penalty, Penalty):
        penalty = PENALTIES[checks.choice(penalty, "penalty", PENALTIES)]
    if isinstance(loss, Hinge) and not any(strength.fixed for strength, _ in penalty.parts()):
        loss = loss.replaced(hard_margin=True)

    name = "a function"
    if not callable(kernel):
        name = checks.choice("linear" if kernel is None else kernel, "kernel", [*PARAMETERS, *ALIASES])
        name = ALIASES.get(name, name)
    given = {"degree": degree, "c": c, "sigma": sigma, "gamma": gamma}
    given = {key: value for key, value in given.items() if value is not None}
    for key in given:
        if key not in PARAMETERS.get(name, ()):
            raise ValueError(f"{key} is not a parameter of the kernel, which is {name}")
    if name == "linear":
        return Model(X, loss, penalty, **options)

    if type(penalty) is not Ridge or penalty.factors is not None:
        raise ValueError(
            f"penalty must be 'l2' with a kernel, not {penalty!r}: only the linear kernel has others"
        )
    for key in ("unpenalized", "bounds", "constraints"):
        if options.pop(key) is not None:
            raise ValueError(
                f"{key} needs kernel='linear': another kernel has no coefficient for each column"
            )
    make = partial(_fixed, kernel) if callable(kernel) else _kernel_maker(name, **given)
    return Model.of(KernelMachine(X, loss, make, **options))


def _kernel_maker(
    name: str, degree: Any = 3, c: Any = None, sigma: Any = None, gamma: Any = None
) -> Callable[[float], Kernel] | None:
    """A function from the columns' total variance to the kernel, since a default width follows each fold."""
    if sigma is not None and gamma is not None:
        raise ValueError("give sigma or gamma, not both")
    factor = 1.0 if gamma is None else checks.number(gamma, "gamma", strict=True)
    if name == "polynomial":
        constant = 1.0 if c is None else checks.number(c, "c, for the kernel to be positive semidefinite,")
        return partial(_fixed, Polynomial(checks.count(degree, "degree", 1, 100), constant, factor))
    if name == "sigmoid":
        return partial(_fixed, Sigmoid(0.0 if c is None else checks.number(c, "c", -np.inf), factor))
    if name == "precomputed":
        return None
    gaussian = name == "gaussian"
    if gamma is not None:
        sigma = (2 * factor) ** -0.5 if gaussian else 1 / factor
    if sigma is None:
        return partial(_radial_from_variance, gaussian)
    return partial(_fixed, Radial(checks.number(sigma, "sigma", strict=True), gaussian))


def _fixed(kernel: Kernel, variance: float) -> Kernel:
    return kernel


def _radial_from_variance(gaussian: bool, variance: float) -> Kernel:
    return Radial((variance / 2) ** 0.5 or 1.0, gaussian)
