"""What kind of loss a cvxpy expression is."""

from dataclasses import dataclass
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from riata._common.arrays import Array, Expression
from riata._numerics.cones.cvxpy_internals import Pnorm
from riata._numerics.cones.expressions import Written, auxiliaries, substituted
from riata.losses.formula.derivatives import Maximum
from riata.losses.formula.kinks import Hinges, check_smooth, hinges
from riata.losses.formula.rows import RowFunction
from riata.losses.formula.tree import TreeReader, Unreadable, constant_of, summands

PROBES = (0.3, 10.0)  # distances from y, in its own scale, at which a reading is compared with cvxpy's value
RTOL = 1e-9  # of that comparison


class RootMeanSquare(NamedTuple):
    """constant + factor * sqrt(sum_i weights_i ||target_i - eta_i||^2), with weights that add to 1."""

    constant: float
    factor: float
    weights: Array
    target: Array

    def size(self, residuals: Array) -> float:
        return float(np.sqrt(self.inner(residuals, residuals)))

    def inner(self, a: Array, b: Array) -> float:
        return float(np.sum(self.weights @ (a * b)))

    def value(self, eta: Array) -> float:
        return self.constant + self.factor * self.size(self.target - eta)


@dataclass(frozen=True, eq=False)
class Reading:
    """The fields other than `route` are None where they do not apply."""

    route: str  # how the loss is solved, and why
    function: RowFunction | None = None  # of a loss that is smooth or piecewise linear
    smooth: bool = False
    hinges: Hinges | None = None
    root: RootMeanSquare | None = None


def unread(reason: str) -> Reading:
    return Reading(f"a cone program, since {reason}")


def read(written: Written, eta: Expression, y: Array, row_weights: Array, scale: float) -> Reading:
    """`written` has the loss of each row or entry, or is a scalar: the whole loss."""
    expression, constraints = written
    if constraints or [each.id for each in auxiliaries(written)] != [eta.id]:
        return unread("it has variables or constraints of its own")
    try:
        with np.errstate(all="ignore"):
            reading = _classified(expression, eta.shape, row_weights, scale)
            _compare(reading, expression, eta, y, row_weights, scale)
    except Unreadable as refusal:
        return unread(str(refusal))
    return reading


def _classified(expression: Expression, shape: tuple[int, ...], row_weights: Array, scale: float) -> Reading:
    reader = TreeReader()
    parts = summands(expression) if expression.ndim == 0 else [(1.0, expression)]
    varying = [(weight, part) for weight, part in parts if not part.is_constant()]
    if expression.ndim == 0 and len(varying) == 1 and _is_norm(varying[0][1]):
        constant = sum(np.sum(weight * constant_of(part)) for weight, part in parts if part.is_constant())
        root = _root(reader, *varying[0], float(constant), shape)
        return Reading("least squares, scaled by its own residuals, since it is their 2-norm", root=root)
    function = RowFunction([(weight, reader(part)) for weight, part in parts], shape)
    for k, addend in enumerate(function.addends):
        rows = addend.places * shape[0] // function.count
        if expression.ndim == 0:  # the whole loss is to be the weighted mean of the rows' losses
            function.addends[k] = addend._replace(weights=addend.weights / row_weights[rows])
        elif (rows != np.arange(len(rows)) * shape[0] // len(rows)).any():
            raise Unreadable("the loss of a row depends on another row")
    has_kinks = any(isinstance(node, Maximum) for node in function.nodes)
    if has_kinks and all(addend.node.piecewise_linear for addend in function.addends):
        if not function.separable:
            return Reading(unread("its kinks depend on several outputs").route, function)
        methods = "the simplex method under l1" + ", or the dual method under ridge" * (len(shape) == 1)
        route = f"{methods}, since it is piecewise linear"
        return Reading(route, function, hinges=hinges(function, scale))
    check_smooth(function, scale)
    return Reading("fast, since it is smooth: its derivatives come from its formula", function, smooth=True)


def _is_norm(expr: Expression) -> bool:
    return isinstance(expr, Pnorm) and expr.p == 2 and expr.size == 1


def _root(
    reader: TreeReader, factor: float, norm: Expression, constant: float, shape: tuple[int, ...]
) -> RootMeanSquare:
    if not norm.args[0].is_affine():
        raise Unreadable("it takes the 2-norm of something other than residuals")
    squares = RowFunction([(1.0, reader(cp.square(norm.args[0])))], shape)
    at_zero = squares.at(np.zeros(shape))
    curvature = at_zero.second.reshape(shape[0], -1)
    if not squares.separable or not curvature.all() or np.ptp(curvature, axis=1).any():
        raise Unreadable("it takes the 2-norm of something other than the rows' residuals")
    total = curvature[:, 0].sum()
    target = -at_zero.first / at_zero.second
    return RootMeanSquare(constant, float(factor * np.sqrt(total / 2)), curvature[:, 0] / total, target)


def _compare(
    reading: Reading, expression: Expression, eta: Expression, y: Array, row_weights: Array, scale: float
) -> None:
    """Raise Unreadable unless the reading has cvxpy's own values, wherever its own are finite."""
    noise = np.random.default_rng(0).standard_normal(y.shape)
    probes = [y + distance * scale * noise for distance in PROBES] + [abs(noise), -abs(noise)]
    for point in probes + ([reading.root.target] if reading.root else []):
        theirs = constant_of(substituted(expression, {eta.id: point}))
        if reading.root:
            ours = np.asarray(reading.root.value(point))
            size = reading.root.factor * reading.root.size(abs(point) + abs(reading.root.target) + scale)
        else:
            assert reading.function is not None
            ours = reading.function.values(point)
            size = float(np.mean(np.where(np.isfinite(ours), abs(ours), 0.0)))
            ours = ours if expression.ndim else np.asarray(ours @ row_weights)
            theirs = theirs.sum(axis=1) if theirs.ndim > 1 else theirs
        if not (abs(ours - theirs) <= RTOL * (abs(ours) + size))[np.isfinite(ours)].all():
            raise Unreadable("its reading does not give cvxpy's own values")
