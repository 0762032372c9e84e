"""Signals: models with a fitted value for each observation. The loss is a sum, not a mean."""

from dataclasses import replace
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.docstrings import inherits_args
from riata._common.keywords import explains_keywords
from riata.data.alignment import check_aligned
from riata.data.columns import Columns
from riata.losses.base import Loss
from riata.losses.signal import SquaredSum
from riata.models.signals.declaration import Network, read_signal
from riata.models.signals.distribution import Distribution
from riata.models.signals.images import pixel_graph, read_channel_axis
from riata.models.signals.model import SignalModel
from riata.models.signals.positions import Axis
from riata.models.signals.series import Series, Trend
from riata.penalties.base import Penalty
from riata.penalties.elastic_net import L1
from riata.penalties.fused import Fused, TotalVariation, read_costs, read_edges
from riata.penalties.signal import DisplayedPenalty
from riata.penalties.term import Strength

MAX_DEGREE = 3


@explains_keywords
def fused_signal(
    y: Any,
    edges: Any = None,
    sparsity: float = 0,
    intercept: bool = False,
    *,
    weights: Any = None,
    by: Any = None,
    edge_weights: Any = None,
) -> SignalModel:
    """The fused lasso signal approximator: a piecewise constant fit, along a chain or on a graph.

        minimise    sum_i w_i (y_i - b0 - b_i)^2 / 2 + lam [sum_e c_e |b_i - b_j| + sparsity sum_i |b_i|]

    b0 + b_i is the fitted value of y_i, and each edge e joins two rows i and j. lam >= 0 is given to `fit`,
    or chosen by `cv`.

    Args:
        y: The signal. NaN marks a missing value, whose fitted value is filled in from its neighbours.
            For `fused_signal` and `trend_filter` it may be any smooth loss, such as `Poisson(counts)`: the
            sum of its rows' losses takes the place of the squares, and b is on the link scale.
        edges: Pairs (i, j), triples (i, j, c_e), or a sparse adjacency matrix; by default the chain.
        sparsity: The weight of the l1 term, as a multiple of lam.
        intercept: Whether to fit the baseline b0. Without sparsity it is just the weighted mean of y.
        weights: The w_i >= 0, by default 1. They are not rescaled. A row of weight 0 counts as missing.
        by: A label for each row. The rows of each label are a signal of their own, and all share lam.
        edge_weights: The c_e >= 0, one per edge; for the chain, one between each row and the next.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> y = np.repeat([0, 2, 0], 10) + 0.1 * rng.standard_normal(30)
        >>> fit = ri.fused_signal(y, sparsity=0.2).fit(lam=1.0)
        >>> fit.knots.tolist()
        [10, 20]

        The same model in plain cvxpy:

        >>> b = cp.Variable(30)
        >>> loss = cp.sum_squares(y - b) / 2
        >>> penalty = cp.norm1(cp.diff(b)) + 0.2 * cp.norm1(b)
        >>> _ = cp.Problem(cp.Minimize(loss + 1.0 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Friedman, Hastie, Hoefling and Tibshirani (2007). Pathwise coordinate optimization.
        Annals of Applied Statistics 1.
    """
    loss, axis = _read_any(y, None, weights, by)
    sparsity = checks.number(sparsity, "sparsity")
    intercept = checks.flag(intercept, "intercept")
    penalty: Penalty = Fused() + sparsity * L1() if sparsity else Fused()
    if edges is None:
        steps = TotalVariation(axis.n, read_costs(edge_weights, axis.n - 1, "edge_weights"))
        if axis.order is not None and edge_weights is not None:
            raise ValueError("edge_weights needs the rows of each label of by to be adjacent; or give edges")
        return SignalModel.of(Series(loss, axis, penalty, steps, sparsity, intercept))
    tails, heads, costs = read_edges(edges, edge_weights, Columns(axis.n), "edge_weights")
    steps = TotalVariation.of(axis.n, tails, heads, costs * (axis.runs[tails] == axis.runs[heads]))
    if steps.network is None and axis.order is None:
        return SignalModel.of(Series(loss, axis, penalty, steps, sparsity, intercept))
    return SignalModel.of(Network(loss, (axis.n,), penalty, steps, sparsity, intercept))


@explains_keywords
def total_variation(y: Any, *, weights: Any = None, channel_axis: int | str | None = "auto") -> SignalModel:
    """Total variation denoising of an image: a fit that is constant on patches.

        minimise    sum_i w_i (y_i - b_i)^2 / 2 + lam sum_(i, j adjacent) |b_i - b_j|

    b_i is the fitted value of y_i. lam >= 0 is given to `fit`, or chosen by `cv`.
    This is the anisotropic form; `cvxpy.tv` of a matrix is the isotropic one, a different model.

    Args:
        y: An image, or a volume. Pixels are adjacent along every axis but that of the channels.
            NaN marks a missing value.
        weights: The w_i >= 0, in the shape of y, or one for all the channels of each pixel.
        channel_axis: The axis of a colour image's channels, which are fitted apart at one lam; None if there
            is none. "auto" takes a last axis of length 3 or 4, after two longer ones, for RGB or RGBA.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> y = np.kron(np.eye(2), np.ones((4, 4))) + 0.05 * rng.standard_normal((8, 8))
        >>> fit = ri.total_variation(y).fit(lam=0.3)
        >>> fit.df  # the number of patches
        4

        The same model in plain cvxpy:

        >>> b = cp.Variable((8, 8))
        >>> loss = cp.sum_squares(y - b) / 2
        >>> penalty = cp.sum(cp.abs(b[1:] - b[:-1])) + cp.sum(cp.abs(b[:, 1:] - b[:, :-1]))
        >>> _ = cp.Problem(cp.Minimize(loss + 0.3 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Rudin, Osher and Fatemi (1992). Nonlinear total variation based noise removal algorithms.
        Physica D 60.
    """
    y = checks.floats(y, "y", copy=False)
    channels = read_channel_axis(y.shape, channel_axis)
    if channels is not None and weights is not None:
        weights = checks.floats(weights, "weights", copy=False)
        if weights.shape == y.shape[:channels] + y.shape[channels + 1 :]:
            weights = np.broadcast_to(np.expand_dims(weights, channels), y.shape)
    loss, shape = read_signal(y, weights, image=True)
    graph = pixel_graph(shape, channels)
    steps = TotalVariation(len(loss), np.broadcast_to(1.0, len(graph.tails)), graph)
    return SignalModel.of(Network(loss, shape, Fused(), steps, channel_axis=channels))


@explains_keywords
@inherits_args(fused_signal)
def trend_filter(
    y: Any, x: Any = None, degree: int = 1, *, weights: Any = None, by: Any = None
) -> SignalModel:
    """Trend filtering: a piecewise polynomial whose knots are chosen by the data.

        minimise    sum_i w_i (y_i - b_i)^2 / 2 + lam ||D(degree + 1) b||_1

    b_i is the fitted value of y_i. lam >= 0 is given to `fit`, or chosen by `cv`.
    D(k) takes k-th differences: D(1) has rows (-1, 1), and D(k + 1) = D(1) diag(k / (x[i + k] - x[i])) D(k).

    Args:
        x: The position of each row, by default 0, 1, 2, ...: numbers, or dates or durations, which count in
            days. They may be unsorted or tied. Rows that are tied, up to rounding, get one fitted value.
        degree: That of the pieces, from 0 (steps) to 3 (cubics).

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> x = np.sort(rng.uniform(0, 10, 30))
        >>> y = abs(x - 4) + 0.1 * rng.standard_normal(30)
        >>> fit = ri.trend_filter(y, x, degree=1).fit(lam=2.0)
        >>> fit.predict([1, 8]).round()
        array([3., 4.])

        The same model in plain cvxpy:

        >>> b = cp.Variable(30)
        >>> loss = cp.sum_squares(y - b) / 2
        >>> penalty = cp.norm1(cp.diff(cp.diff(b) / np.diff(x)))
        >>> _ = cp.Problem(cp.Minimize(loss + 2.0 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Kim, Koh, Boyd and Gorinevsky (2009). l1 trend filtering. SIAM Review 51.

        Tibshirani (2014). Adaptive piecewise polynomial estimation via trend filtering.
        Annals of Statistics 42.
    """
    degree = checks.count(degree, "degree", 0, MAX_DEGREE)
    loss, axis = _read_any(y, x, weights, by)
    penalty = DisplayedPenalty(f"sum |D({degree + 1}) b|", rf"\lVert D^{{({degree + 1})}}\beta\rVert_1")
    if degree == 0:
        return SignalModel.of(Series(loss, axis, penalty, _chain(axis)))
    return SignalModel.of(Trend(loss, axis, penalty, degree))


@explains_keywords
@inherits_args(trend_filter)
def isotonic(
    y: Any, x: Any = None, increasing: bool = True, *, weights: Any = None, by: Any = None
) -> SignalModel:
    """Isotonic regression: the nearest fit that never falls.

        minimise    sum_i w_i (y_i - b_i)^2 / 2    subject to b_1 <= b_2 <= ... <= b_N

    b_i is the fitted value of y_i, with the N rows in the order of x. There is no lam: call `fit()`.

    Args:
        increasing: If False, the fit never rises instead.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> y = np.array([1, 3, 2, 4, 6, 5])
        >>> fit = ri.isotonic(y).fit()
        >>> fit.coef
        array([1. , 2.5, 2.5, 4. , 5.5, 5.5])

        The same model in plain cvxpy:

        >>> b = cp.Variable(6)
        >>> loss = cp.sum_squares(y - b) / 2
        >>> _ = cp.Problem(cp.Minimize(loss), [cp.diff(b) >= 0]).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Barlow, Bartholomew, Bremner and Brunk (1972). Statistical Inference under Order Restrictions. Wiley.
    """
    loss, axis = _read(y, x, weights, by)
    steps = replace(_one_sided(axis, increasing, np.inf), strength=Strength(1.0, 0.0))
    return SignalModel.of(Series(loss, axis, DisplayedPenalty("", ""), steps))


@explains_keywords
@inherits_args(isotonic)
def nearly_isotonic(
    y: Any, x: Any = None, increasing: bool = True, *, weights: Any = None, by: Any = None
) -> SignalModel:
    """Nearly isotonic regression: a fit that may fall, at a cost.

        minimise    sum_i w_i (y_i - b_i)^2 / 2 + lam sum_i max(b_i - b_(i+1), 0)

    b_i is the fitted value of y_i, with the rows in the order of x. lam >= 0 is given to `fit`, or chosen by
    `cv`. From `lam_max` on the fit is isotonic. `merge_lams()` gives the whole path.

    Args:
        increasing: If False, rises are penalised instead of falls.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> y = np.array([1, 3, 2, 4, 9, 5])
        >>> fit = ri.nearly_isotonic(y).fit(lam=1.0)
        >>> fit.coef
        array([1. , 2.5, 2.5, 4. , 8. , 6. ])

        The same model in plain cvxpy:

        >>> b = cp.Variable(6)
        >>> loss = cp.sum_squares(y - b) / 2
        >>> penalty = cp.sum(cp.pos(-cp.diff(b)))
        >>> _ = cp.Problem(cp.Minimize(loss + 1.0 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Tibshirani, Hoefling and Tibshirani (2011). Nearly-isotonic regression. Technometrics 53.
    """
    loss, axis = _read(y, x, weights, by)
    steps = _one_sided(axis, increasing, 1.0)
    a, b = ("i", "i+1") if increasing else ("i+1", "i")
    penalty = DisplayedPenalty(
        f"sum max(b[{a}] - b[{b}], 0)", rf"\textstyle\sum_i (\beta_{{{a}}} - \beta_{{{b}}})_+"
    )
    return SignalModel.of(Series(loss, axis, penalty, steps))


@explains_keywords
def smooth_distribution(y: Any, reference: Any = None, *, weights: Any = None, by: Any = None) -> SignalModel:
    """The distribution nearest to a reference, among those that stay close to the observed proportions.

        minimise    sum_k q_k log(q_k / u_k)    subject to sum_k q_k = 1 and w_k |q_k - r_k| <= lam

    q_k is the fitted probability of cell k, and `coef` holds it. lam >= 0 is given to `fit`: 0 returns the
    observed r, and a large one the reference u.

    Args:
        y: The observed proportions r. Counts are divided by their total.
        reference: The positive reference distribution u, divided by its total; by default uniform.
        weights: The w_k >= 0, by default 1. A cell of weight 0, or whose y is NaN, is free.
        by: A label for each cell. Each label's cells are a distribution of their own.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> r, u = np.array([0.24, 0.6, 0.0, 0.16]), np.array([0.2, 0.3, 0.3, 0.2])
        >>> fit = ri.smooth_distribution(r, reference=u).fit(lam=0.1)
        >>> fit.coef.round(6)
        array([0.2, 0.5, 0.1, 0.2])

        The same model in plain cvxpy:

        >>> q = cp.Variable(4)
        >>> divergence = cp.sum(cp.rel_entr(q, u))
        >>> constraints = [cp.sum(q) == 1, cp.abs(q - r) <= 0.1]
        >>> _ = cp.Problem(cp.Minimize(divergence), constraints).solve(solver="CLARABEL")
        >>> np.allclose(q.value, fit.coef, atol=1e-4)
        True

    References:
        Dudik, Phillips and Schapire (2007). Maximum entropy density estimation with generalized
        regularization and an application to species distribution modeling. JMLR 8.
    """
    loss, axis = _read(y, None, weights, by)
    _check_aligned(y=y, reference=reference)
    return SignalModel.of(Distribution(loss, axis, reference, checks.floats(y, "y").ravel()))


def _read_any(y: Any, x: Any, weights: Any, by: Any) -> tuple[Loss, Axis]:
    """A signal, or any smooth loss of one."""
    if not isinstance(y, Loss):
        return _read(y, x, weights, by)
    if weights is not None:
        raise TypeError(f"weights belongs to the loss: write {type(y).__name__}(y, weights=...)")
    if not y.smooth or y.outputs:
        raise ValueError(f"a signal needs a smooth loss with one output, which {y!r} is not")
    check_aligned(y.row_indexes | {"x": checks.row_index(x), "by": checks.row_index(by)})
    return y, Axis(len(y), x, by)


def _read(y: Any, x: Any, weights: Any, by: Any) -> tuple[SquaredSum, Axis]:
    _check_aligned(y=y, x=x, weights=weights, by=by)
    loss = read_signal(y, weights)[0]
    return loss, Axis(len(loss), x, by)


def _check_aligned(**arguments: Any) -> None:
    check_aligned({name: checks.row_index(value) for name, value in arguments.items()})


def _chain(axis: Axis) -> TotalVariation:
    return TotalVariation(axis.n, np.broadcast_to(1.0, axis.n - 1))


def _one_sided(axis: Axis, increasing: bool, cost: float) -> TotalVariation:
    rise, fall = (0.0, cost) if checks.flag(increasing, "increasing") else (cost, 0.0)
    return replace(_chain(axis), rise=rise, fall=fall)
