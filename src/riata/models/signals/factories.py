"""Signals: models with a fitted value for each observation.

The loss is half the weighted sum of squares. NaN in `y` marks a missing value; it, and any row of weight 0,
is dropped, and its `coef` is interpolated. `by` gives a label for each row: the rows of each label form an
independent run, and all runs share lam. `x` holds numbers, dates or durations. It may be unsorted or
tied; rows that are tied, up to rounding, get one fitted value.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata._numerics.differences.graph import Graph
from riata._numerics.differences.merging import merge_lams
from riata.data.alignment import check_aligned
from riata.data.columns import Columns
from riata.losses.signal import SquaredSum
from riata.model import Model
from riata.models.signals.declaration import Network, read_signal
from riata.models.signals.distribution import Distribution
from riata.models.signals.fit import SignalFit
from riata.models.signals.positions import Axis
from riata.models.signals.series import Series, Trend
from riata.penalties.base import Penalty
from riata.penalties.elastic_net import L1
from riata.penalties.fused import Fused, TotalVariation, read_costs, read_edges
from riata.penalties.signal import Shown
from riata.penalties.term import Strength
from riata.problem.signals.steps import StepProblem

MAX_DEGREE = 3
COLOURS = (3, 4)  # the channels of RGB and of RGBA


class SignalModel(Model):
    """The `Model` of a signal. Its fits are `SignalFit`s."""

    _fit_type = SignalFit

    def merge_lams(self) -> Array:
        """The whole path, in O(N log N): for each pair of neighbouring points, the lam at which they fuse.

        A pair stays fused from there on, and the fit is linear in lam between these values. Infinity marks a
        pair that never fuses. It needs a nearly isotonic fit, or a fused chain with equal edge weights and no
        sparsity: elsewhere pieces can split again.
        """
        problem = self.declaration.problem
        if isinstance(problem, StepProblem) and not (problem.term.network or problem.term.is_constraint):
            term, costs = problem.term, np.unique(problem.term.costs[problem.term.costs > 0])
            if len(costs) <= 1 and len(problem.terms) == 1:
                joined = 1.0 * (term.costs > 0)
                lams = merge_lams(problem.loss.y, problem.loss.weights, joined, term.rise, term.fall)
                return lams / costs.max(initial=0.0) if len(costs) else lams
        raise ValueError(
            "merge_lams needs a nearly isotonic model, or a chain with equal edge weights and no sparsity"
        )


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
    """sum w (y - b0 - b)^2 / 2 + lam sum_e c_e |b_i - b_j| + sparsity * lam sum |b_i|.

    Args:
        y: The signal.
        edges: Pairs (i, j), triples (i, j, c_e), or a sparse adjacency matrix; by default the chain.
        sparsity: The weight of the l1 term, as a multiple of lam.
        intercept: Whether to fit the baseline b0. Without sparsity it is just the weighted mean of y.
        weights: The w_i >= 0.
        by: A label for each row. No edge joins rows of different labels.
        edge_weights: The c_e >= 0, one per edge; for the chain, one between each row and the next.
    """
    loss, axis = _read(y, None, weights, by)
    sparsity, intercept = checks.number(sparsity, "sparsity"), checks.flag(intercept, "intercept")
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


def total_variation(y: Any, *, weights: Any = None, channel_axis: int | str | None = "auto") -> SignalModel:
    """sum w (y - b)^2 / 2 + lam sum |b_i - b_j| over adjacent pixels: anisotropic denoising.

    Args:
        y: An image, or a volume. Pixels are adjacent along every axis but that of the channels.
        weights: The w_i >= 0, in the shape of y, or one for all the channels of each pixel.
        channel_axis: The axis of a colour image's channels, which are fitted apart at one lam; None if there
            is none. "auto" takes a last axis of length 3 or 4, after two longer ones, for RGB or RGBA.

    Example:
        >>> red = np.tile([200, 0, 0], (12, 12, 1))
        >>> total_variation(red).fit(20).coef[0, 0]
        array([200.,   0.,   0.])
    """
    y = checks.floats(y, "y", copy=False)
    channels = _channel_axis(y.shape, channel_axis)
    if channels is not None and weights is not None:
        weights = checks.floats(weights, "weights", copy=False)
        if weights.shape == y.shape[:channels] + y.shape[channels + 1 :]:
            weights = np.broadcast_to(np.expand_dims(weights, channels), y.shape)
    loss, shape = read_signal(y, weights, image=True)
    pixels, axes = (
        np.arange(len(loss)).reshape(shape),
        [axis for axis in range(len(shape)) if axis != channels],
    )
    tails, heads = (
        np.concatenate([pixels[(slice(None),) * axis + (part,)] for axis in axes], axis=None)
        for part in (slice(None, -1), slice(1, None))
    )
    steps = TotalVariation(len(loss), np.broadcast_to(1.0, len(tails)), Graph(len(loss), tails, heads))
    return SignalModel.of(Network(loss, shape, Fused(), steps, channel_axis=channels))


def trend_filter(
    y: Any, x: Any = None, degree: int = 1, *, weights: Any = None, by: Any = None
) -> SignalModel:
    """sum w (y - b)^2 / 2 + lam |D b|_1, with D the differences of order `degree` + 1 at the points x.

    The fit is a piecewise polynomial of that degree, from 0 to 3, whose knots are chosen by the data.
    D(1) has rows (-1, 1), and D(k + 1) = D(1) diag(k / (x[i + k] - x[i])) D(k). Dates count in days.
    """
    degree = checks.count(degree, "degree", 0, MAX_DEGREE)
    loss, axis = _read(y, x, weights, by)
    penalty = Shown(f"sum |D({degree + 1}) b|", rf"\lVert D^{{({degree + 1})}}\beta\rVert_1")
    return SignalModel.of(
        Trend(loss, axis, penalty, degree) if degree else Series(loss, axis, penalty, _chain(axis))
    )


def isotonic(
    y: Any, x: Any = None, increasing: bool = True, *, weights: Any = None, by: Any = None
) -> SignalModel:
    """sum w (y - b)^2 / 2, subject to b never falling (or never rising) as x grows. `fit()` takes no lam."""
    loss, axis = _read(y, x, weights, by)
    steps = replace(_one_sided(axis, increasing, np.inf), strength=Strength(1.0, 0.0))
    return SignalModel.of(Series(loss, axis, Shown("", ""), steps))


def nearly_isotonic(
    y: Any, x: Any = None, increasing: bool = True, *, weights: Any = None, by: Any = None
) -> SignalModel:
    """sum w (y - b)^2 / 2 + lam sum max(b_i - b_(i+1), 0); if not `increasing`, rises are penalised instead.

    From `lam_max` on the fit is isotonic. `merge_lams()` gives the whole path.
    """
    loss, axis = _read(y, x, weights, by)
    steps = _one_sided(axis, increasing, 1.0)
    a, b = ("i", "i+1") if increasing else ("i+1", "i")
    penalty = Shown(f"sum max(b[{a}] - b[{b}], 0)", rf"\textstyle\sum_i (\beta_{{{a}}} - \beta_{{{b}}})_+")
    return SignalModel.of(Series(loss, axis, penalty, steps))


def smooth_distribution(y: Any, reference: Any = None, *, weights: Any = None, by: Any = None) -> SignalModel:
    """sum q log(q / u), subject to sum q = 1 and w |q - r| <= lam: the q nearest u within lam of the data.

    Args:
        y: The observed proportions r. Counts are divided by their total.
        reference: The positive reference distribution u, divided by its total; by default uniform.
        weights: A cell stays within lam / w of its proportion; at weight 0, or missing, it is free.
        by: A label for each cell. Each label's cells are a distribution of their own.
    """
    loss, axis = _read(y, None, weights, by)
    _check_aligned(y=y, reference=reference)
    return SignalModel.of(Distribution(loss, axis, reference, checks.floats(y, "y").ravel()))


def _channel_axis(shape: tuple[int, ...], given: Any) -> int | None:
    if given is None or len(shape) < 2:
        return None
    if not isinstance(given, str):
        return checks.count(given, "channel_axis", -len(shape), len(shape) - 1) % len(shape)
    checks.choice(given, "channel_axis", ["auto"])
    if len(shape) > 2 and shape[-1] in COLOURS and min(shape[-3:-1]) > max(COLOURS):
        return len(shape) - 1
    if len(shape) == 3 and shape[0] in COLOURS and min(shape[1:]) > 2 * max(COLOURS):
        raise ValueError(
            f"y has shape {shape}, which may be a colour image or a thin volume: "
            "give channel_axis=0 for the one, or channel_axis=None for the other"
        )
    return None


def _read(y: Any, x: Any, weights: Any, by: Any) -> tuple[SquaredSum, Axis]:
    _check_aligned(y=y, x=x, weights=weights, by=by)
    loss = read_signal(y, weights)[0]
    return loss, Axis(len(loss), x, by)


def _check_aligned(**arguments: Any) -> None:
    check_aligned({name: checks.row_index(value) for name, value in arguments.items()})


def _chain(axis: Axis) -> TotalVariation:
    return TotalVariation(axis.n, np.broadcast_to(1.0, axis.n - 1))


def _one_sided(axis: Axis, increasing: bool, price: float) -> TotalVariation:
    rise, fall = (0.0, price) if checks.flag(increasing, "increasing") else (price, 0.0)
    return replace(_chain(axis), rise=rise, fall=fall)
