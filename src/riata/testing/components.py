"""A loss or a penalty against its own cvxpy form, and against the identities that its methods must obey."""

from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.random import Generator

from riata._common.arrays import EPS, Array
from riata.losses.base import Loss
from riata.model import Model
from riata.penalties.base import Penalty
from riata.penalties.term import Term

STEP = 1e-5  # of the central differences
SPREADS = (0.3, 1.0, 3.0)
MAX_COLUMNS = 200


def check_loss(loss: Loss, *, seed: int = 0) -> None:
    """Raise AssertionError unless the methods of a loss agree with one another.

    At several linear predictors it checks the NumPy value against the cvxpy form, the gradient and curvature
    against differences, convexity, the conjugate, batches of predictors, and `take` against zero weights.

    Args:
        loss: A built-in or custom loss, with its data.
        seed: Chooses the predictors.

    Examples:
        >>> ri.testing.check_loss(ri.Poisson([0, 1, 4, 2, 7]))
    """
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be a Loss with its data, such as Poisson(y), not {loss!r}")
    rng = np.random.default_rng(seed)
    loss = loss.take(np.flatnonzero(loss.weights))
    with np.errstate(all="ignore"):
        etas = [eta for eta in _predictors(loss, rng) if np.isfinite(loss.value(eta))]
    _require(bool(etas), f"{loss!r}: its value is not finite at any predictor that was tried")
    for eta in etas:
        value = loss.value(eta)
        direction = rng.standard_normal(eta.size).reshape(eta.shape)
        if loss.not_dcp is None:
            _close(f"{loss!r}: its value", value, "its cvxpy form", _least(loss.expr, eta), 1e-6)
        _close(
            f"{loss!r}: its value in a batch", loss.value(np.stack([eta, eta])), "alone", [value] * 2, 1e-9
        )
        if loss.convex:
            _check_convex(f"{loss!r}", loss.value, eta, 0.1 * direction)
        if loss.smooth:
            _check_derivatives(loss, eta, direction)
        kept = (np.arange(len(loss)) < 3) | (rng.random(len(loss)) < 0.8)
        without = loss.replaced(weights=loss.weights * kept).value(eta)
        taken = loss.take(np.flatnonzero(kept)).value(eta[kept])
        _close(f"{loss!r}: its value after take()", taken, "with zero weights", without, 1e-7)


def _predictors(loss: Loss, rng: Generator) -> Iterator[Array]:
    shape = (len(loss), *loss.outputs)
    centres = [loss.initial_intercept() + (0.0 if loss.offset is None else loss.offset)]
    if type(loss).mean is Loss.mean and loss.y.shape == shape:  # robust losses change their form near y
        centres.append(loss.y)
    return (centre + spread * rng.standard_normal(shape) for centre in centres for spread in SPREADS)


def _check_derivatives(loss: Loss, eta: Array, direction: Array) -> None:
    name = repr(loss)
    gradient = loss.gradient(eta)
    _require(gradient.shape == eta.shape, f"{name}: its gradient has shape {gradient.shape}, not {eta.shape}")
    for way in (direction, np.sign(gradient)):
        slope, noise = _differences(loss.value, eta, way)
        size = 1e-6 * np.abs(gradient * way).sum() + noise
        _close(f"{name}: its gradient's slope", np.vdot(gradient, way), "differences", slope, 1e-6, size)
    _close(
        f"{name}: its gradient in a batch", loss.gradient(np.stack([eta, eta]))[1], "alone", gradient, 1e-7
    )
    product = loss.curvature(eta).apply(direction)
    _require(
        np.vdot(product, direction) >= -1e-12 * np.abs(product).sum(), f"{name}: its curvature is negative"
    )
    if loss.convex:  # otherwise the curvature is only a stand-in
        change, noise = _differences(loss.gradient, eta, direction)
        forward = (loss.gradient(eta + STEP * direction) - gradient) / STEP
        kinks = 2 * np.abs(forward - change)  # large only where the curvature jumps within the step
        _close(f"{name}: its curvature", product, "differences of the gradient", change, 1e-5, noise + kinks)
    if (conjugate := loss.conjugate(gradient)) is not None:
        inner = np.vdot(gradient, eta)
        value = loss.value(eta)
        _close(
            f"{name}: its conjugate",
            conjugate,
            "<gradient, eta> - value",
            inner - value,
            1e-7,
            1e-9 * abs(value),
        )


def check_penalty(penalty: Penalty, p: int | None = None, *, seed: int = 0) -> None:
    """Raise AssertionError unless the methods of a penalty agree with one another.

    At several points it checks the NumPy value against the cvxpy form, convexity, and that any prox returns
    the minimiser. Then it cross-checks the fast path against the reference, under squared error.

    Args:
        penalty: A built-in or custom penalty, or a sum.
        p: The number of columns. By default six, or the nearest number that the penalty accepts.
        seed: Chooses the points.

    Examples:
        >>> ri.testing.check_penalty(ri.ElasticNet(0.5), p=3)
    """
    if not isinstance(penalty, Penalty):
        raise TypeError(f"penalty must be a Penalty, such as L1(), not {penalty!r}")
    rng = np.random.default_rng(seed)
    model = _model_of(penalty, [p] if p else [*range(6, MAX_COLUMNS + 1), *range(5, 0, -1)], rng)
    problem = model.declaration.problem.as_written
    for term in problem.terms:
        for spread in SPREADS:
            point = spread * rng.standard_normal(problem.size)
            (_check_convex_term if term.convex else _check_concave_term)(repr(penalty), term, point, rng)
    for lam in model.grid(n_lams=5)[1:3]:
        report = model.cross_check(lam) if all(map(_has_expr, problem.terms)) else model.fit(lam).certificate
        _require(report.ok, f"{penalty!r}: its fits disagree or are not certified\n{report!r}")


def _has_expr(term: Term) -> bool:
    """Only a user's penalty may lack a cvxpy form."""
    return getattr(term, "expr_fn", True) is not None


def _model_of(penalty: Penalty, sizes: list[int], rng: Generator) -> Model:
    errors = []
    for p in sizes:
        X = rng.standard_normal((3 * p + 5, p))
        try:
            return Model(X, X @ rng.standard_normal(p) + rng.standard_normal(len(X)), penalty)
        except (ValueError, IndexError) as error:
            errors.append(error)
    raise errors[0]


def _check_convex_term(name: str, term: Term, point: Array, rng: Generator) -> None:
    for b in (point, point * (rng.random(len(point)) < 0.5)):
        if np.isfinite(size := term.size(b)):
            if _has_expr(term):
                _close(f"{name}: its value", size, "its cvxpy form", _least(term.expr, b), 1e-6)
            _check_convex(name, term.size, b, rng.standard_normal(len(b)))
    if (prox := getattr(term, "prox", None)) and not getattr(term, "why_no_prox", None):
        for step in (0.1, 0.7, 4.0):
            _check_prox(name, term, point, step, np.asarray(prox(point.copy(), step)), rng)


def _check_prox(name: str, term: Term, v: Array, step: float, x: Array, rng: Generator) -> None:
    """x minimises |x - v|^2 / 2 + step h(x) iff step h(u) >= step h(x) + <v - x, u - x> for every u."""
    at_x = step * term.size(x)
    _require(np.isfinite(at_x), f"{name}: its prox leaves the penalty's domain at v = {v.tolist()}")
    ways = [v - x, x, *np.eye(len(x))[:20], *rng.standard_normal((5, len(x)))]
    rivals = [x + length * way for way in ways for length in (1.0, -1.0, 0.01, -0.01)]
    for u in rivals:
        shortfall = at_x + (v - x) @ (u - x) - step * term.size(u)
        _require(
            not shortfall > 1e-6 * (abs(at_x) + v @ v),
            f"{name}: prox(v, {step}) is not the minimiser at v = {v.tolist()}. It returned {x.tolist()}, "
            f"but the objective falls on the way from there to {u.tolist()}",
        )


def _check_concave_term(name: str, term: Term, point: Array, rng: Generator) -> None:
    direction = rng.standard_normal(len(point))
    slope, noise = _differences(lambda b: term.value(b, 0.7), point, direction)
    claimed = term.majorant(point, 0.7) @ (np.sign(point) * direction)
    _close(f"{name}: its majorant's slope", claimed, "differences", slope, 1e-5, noise + STEP)


def _check_convex(name: str, f: Callable[[Array], Any], point: Array, step: Array) -> None:
    middle = f(point)
    ends = (f(point + step) + f(point - step)) / 2
    _require(not middle > ends + 1e-7 * (1 + abs(ends)), f"{name}: it is not convex")


def _least(expr: Callable[[Any], tuple[Any, list[Any]]], point: Array) -> float:
    """The value of a cvxpy form at a point, with any auxiliary variables at their best."""
    variable = cp.Variable(point.shape)
    objective, constraints = expr(variable)
    problem = cp.Problem(cp.Minimize(objective), [*constraints, variable == point])
    _require(problem.is_dcp(), f"the cvxpy form is not DCP: {objective}")
    if len(problem.variables()) > 1:
        return float(problem.solve(cp.CLARABEL, max_step_fraction=0.8))
    variable.value = point
    return float(problem.objective.value)


def _differences(f: Callable[[Array], Any], point: Array, direction: Array) -> tuple[Any, Any]:
    """The central difference, and the error that rounding alone may leave in it."""
    ahead = f(point + STEP * direction)
    behind = f(point - STEP * direction)
    difference = (ahead - behind) / (2 * STEP)
    return difference, 100 * EPS * (np.abs(ahead) + np.abs(point).max() * np.abs(difference)) / STEP


def _close(what: str, actual: Any, source: str, expected: Any, rtol: float, atol: Any = None) -> None:
    allowed = rtol * np.abs(expected).max() + (rtol if atol is None else atol)
    if np.shape(actual) != np.shape(expected) or not np.all(np.abs(np.subtract(actual, expected)) <= allowed):
        with np.printoptions(threshold=8, precision=9):
            raise AssertionError(f"{what} is {np.asarray(actual)}, against {np.asarray(expected)} ({source})")


def _require(holds: Any, message: str) -> None:
    if not holds:
        raise AssertionError(message)
