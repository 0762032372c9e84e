"""Where the loss of an entry of eta may fail to be smooth: where a maximum switches, or a domain ends."""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, frozen
from riata._numerics import jets
from riata.losses.formula.derivatives import Entrywise, Maximum, Node, WeightedSum
from riata.losses.formula.rows import RowFunction, sources
from riata.losses.formula.tree import Unreadable
from riata.losses.piecewise import PiecewiseLinear
from riata.losses.quantile import Quantile

NEAR = 1e-11  # of a breakpoint's size: one as near as this is the same, and its slopes are read that far off
FAR = 1e3 * NEAR  # where they are read again, to tell a jump from a steep turn
MAX_JUMP = 0.2  # of the change in slope between the far points, that may remain between the near ones
MIN_STEEPENING = 1.01  # of the slope, from the far point to the near one, at the edge of a domain


def breakpoints(function: RowFunction, scale: float) -> Array:
    """For a separable loss: a sorted row of candidates for each entry of eta, padded with infinity."""
    points = np.zeros((function.count, 0))
    for node in function.nodes:
        switch = _switch(node)
        if switch is None or not switch.piecewise_linear:
            continue
        entries = sources(switch, function.entries)
        if entries is None:
            raise Unreadable("its kinks depend on several entries of eta")
        owners = [np.nonzero(np.isfinite(points))[0]]
        values = [points[np.isfinite(points)]]
        for low, inside, high in zip(*intervals(points, scale), strict=True):
            line = switch.at(inside.reshape(function.shape), np.ones(function.shape))
            roots = inside[entries] - (line.value / line.first).ravel()
            found = (entries >= 0) & (low[entries] < roots) & (roots < high[entries])
            owners.append(entries[found])
            values.append(roots[found])
        points = _padded(np.concatenate(owners), np.concatenate(values), function.count, scale)
    return points


def intervals(points: Array, scale: float) -> tuple[Array, Array, Array]:
    """The lower end, a point inside, and the upper end of each interval: a row for each interval."""
    ends = np.pad(points.T, ((1, 1), (0, 0)), constant_values=(-np.inf, np.inf))
    low = ends[:-1]
    high = ends[1:]
    last = np.max(points, axis=1, where=np.isfinite(points), initial=-np.inf)
    beyond = np.where(np.isfinite(last), last + scale + abs(last) * FAR, 0.0)
    inside = np.where(np.isfinite(low), (low + high) / 2, high - scale - abs(high) * FAR)
    return low, np.where(np.isfinite(high), inside, beyond), high


def _switch(node: Node) -> Node | None:
    """What changes sign where the node has a kink, or leaves its domain."""
    if isinstance(node, Maximum):
        return WeightedSum(node.shape, node.args, (1.0, -1.0), np.zeros(node.shape))
    return node.args[0] if isinstance(node, Entrywise) and node.restricted else None


def _padded(owners: Array, values: Array, count: int, scale: float) -> Array:
    order = np.lexsort((values, owners))
    owners = owners[order]
    values = values[order]
    distinct = np.ones(len(values), dtype=bool)
    distinct[1:] = (np.diff(owners) > 0) | (np.diff(values) > 1e-3 * NEAR * (abs(values[1:]) + scale))
    owners = owners[distinct]
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    points = np.full((count, ranks.max(initial=-1) + 1), np.inf)
    points[owners, ranks] = values[distinct]
    return points


def check_smooth(function: RowFunction, scale: float) -> None:
    """Raise Unreadable unless the slope is continuous, and grows without limit towards any domain's edge."""
    for node in function.nodes:
        _check_switches_of_curves(node, function)
    if not function.separable:
        return
    for column in breakpoints(function, scale).T:
        present = np.isfinite(column)
        point = np.where(present, column, 0.0)
        far_left, left, right, far_right = (
            function.by_entry(point + step * (abs(point) + scale)).first[present]
            for step in (-FAR, -NEAR, NEAR, FAR)
        )
        if (abs(right - left) > MAX_JUMP * abs(far_right - far_left) + 1e-13 * abs(right)).any():
            raise Unreadable("it has both kinks and curvature")
        edge = np.isnan(left) != np.isnan(right)
        steepening = np.where(np.isnan(left), right / far_right, left / far_left)
        if not (steepening[edge] > MIN_STEEPENING).all():
            raise Unreadable("a fit may lie on the edge of its domain")


def _check_switches_of_curves(node: Node, function: RowFunction) -> None:
    """Breakpoints that cannot be located must be harmless by their form, as in square(pos(.)) or log(.)."""

    def located(each: Node) -> bool:
        switch = _switch(each)
        return switch is None or (function.separable and switch.piecewise_linear)

    flat_at_zero = isinstance(node, Entrywise) and (
        node.rule is jets.huber or (node.rule is jets.power and node.parameters[0] > 1)
    )
    if isinstance(node, Entrywise) and flat_at_zero and not located(node):
        raise Unreadable("a fit may lie on the edge of its domain")
    roots = [addend.node for addend in function.addends if addend.node is node]
    for arg in (*node.args, *roots):
        if isinstance(arg, Maximum) and not located(arg):
            of_zero = any(isinstance(a, WeightedSum) and not (a.args or a.constant.any()) for a in arg.args)
            if not (flat_at_zero and of_zero):
                raise Unreadable("it has both kinks and curvature")


class Hinges(NamedTuple):
    """A piecewise-linear loss above its least: the sum of max(below r, above r), r = eta[row] - kink."""

    rows: Array
    kinks: Array
    below: Array
    above: Array


def hinges(function: RowFunction, scale: float) -> Hinges:
    points = breakpoints(function, scale)
    slopes = np.column_stack([function.by_entry(inside).first for inside in intervals(points, scale)[1]])
    size = abs(slopes).max(axis=1, keepdims=True)
    slopes[abs(slopes) <= 1e-14 * size] = 0.0
    if (slopes[:, 0] > 0).any() or (slopes[:, -1] < 0).any():
        raise Unreadable("the loss of some row falls without limit")
    real = np.diff(slopes) > 1e-14 * size
    if not real.any():
        raise Unreadable("it is constant")
    below = -np.diff(np.minimum(slopes, 0.0))
    above = np.diff(np.maximum(slopes, 0.0))
    return Hinges(np.nonzero(real)[0], points[real], below[real], above[real])


def least_point(hinges: Hinges, count: int) -> Array:
    """An eta at which each row's loss is least: its last kink that is fallen to, or else its first."""
    eta = np.zeros(count)
    rows, first = np.unique(hinges.rows, return_index=True)
    eta[rows] = hinges.kinks[first]
    falling = hinges.below < 0
    np.maximum.at(eta, hinges.rows[falling], hinges.kinks[falling])
    return eta


class OneKinkARow(PiecewiseLinear):
    """The hinges of a loss, each as a row of its own. Its value is that of the loss, less the least."""

    per_row = ("y", "below", "above")
    predictor_scale = Quantile.predictor_scale

    def __init__(self, hinges: Hinges, row_weights: Array, offset: Array | None) -> None:
        weights = row_weights[hinges.rows]
        super().__init__(
            hinges.kinks, weights=weights, offset=None if offset is None else offset[hinges.rows]
        )
        self.below = frozen(hinges.below * weights.sum())
        self.above = frozen(hinges.above * weights.sum())

    def row_slopes(self) -> tuple[Array, Array]:
        return self.below, self.above
