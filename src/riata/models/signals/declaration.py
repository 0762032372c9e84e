"""What the declarations of all signals share."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from riata._common import checks
from riata._common.arrays import Array, Expression, Sparse, frozen
from riata._numerics.differences.chain import packed
from riata.data.columns import Columns
from riata.losses.base import Loss
from riata.losses.pooled import PooledLoss
from riata.losses.signal import SquaredSum
from riata.penalties.base import Penalty
from riata.penalties.elastic_net import WeightedL1
from riata.penalties.fused import TotalVariation
from riata.penalties.term import Strength, Term
from riata.problem import Point
from riata.problem.declaration import Declaration
from riata.problem.signals.base import SignalProblem
from riata.problem.signals.likelihood import LikelihoodProblem
from riata.problem.signals.steps import StepProblem
from riata.problem.solutions import Solutions
from riata.results.criteria import SCALED

MAX_PROFILES = 200  # points drawn in a path plot
MAX_MAGNITUDE = 1e150  # of y, so that its squares and their sums stay finite
NORMAL_MAD = 0.6745  # the median of |z| for a standard normal z


def read_signal(y: Any, weights: Any, image: bool = False) -> tuple[SquaredSum, tuple[int, ...]]:
    """The flat loss and the shape of y. A missing value gets weight 0, and a stand-in value."""
    values = checks.floats(y, "y")
    if image and values.ndim < 2:
        raise ValueError(f"y must be an image, with two or more dimensions, but has shape {values.shape}")
    shape = values.shape if image else checks.one_dimensional(values, "y").shape
    values = values.ravel()
    if not values.size:
        raise ValueError("y has no rows")
    w = np.broadcast_to(1.0, values.size)
    if weights is not None:
        w = checks.floats(weights, "weights")
        if image and w.shape != shape:
            raise ValueError(f"weights must have the shape of y, {shape}, but has shape {w.shape}")
        w = w if image else checks.one_dimensional(w, "weights", values.size)
        w = checks.nonnegative(checks.finite(w, "weights"), "weights").ravel()
    loss = SquaredSum(frozen(values), frozen(w))
    if np.abs(loss.extremes).max() < MAX_MAGNITUDE and packed(w).all():
        return loss, shape
    missing = np.isnan(values)
    if np.abs(checks.finite(np.where(missing, 0.0, values).reshape(shape), "y")).max() >= MAX_MAGNITUDE:
        raise ValueError("y has values too large to square in float64")
    if missing.all():
        raise ValueError("y has no observed values: all are missing (NaN)")
    w = np.where(missing, 0.0, w)
    if not w.any():
        raise ValueError("weights are all zero where y is observed")
    values[w == 0] = values[np.argmax(w)]
    return SquaredSum(frozen(values), frozen(w)), shape


@dataclass(frozen=True, eq=False)
class EntryNames(Sequence[str]):
    """The names of entries of y, such as y[3] or y[3, 5], made only when they are read."""

    shape: tuple[int, ...]
    entries: Array | range

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, i: Any) -> Any:
        entry = self.entries[i]
        place = np.unravel_index(entry, self.shape) if len(self.shape) > 1 else [entry]
        return f"y[{', '.join(map(str, place))}]"


class Signal(Declaration):
    """The caller's coefficients are fitted values. The problem's are those at its own points."""

    problem: Any  # a `SignalProblem`
    loss: Any  # a `SquaredSum`, or the user's own loss, which is then summed
    sparsity = 0.0
    intercept = False
    has_offset = False

    coefficient_per_row = True

    def __init__(self, loss: Loss, shape: tuple[int, ...], penalty: Penalty) -> None:
        self.loss = loss
        self.has_offset = loss.offset is not None
        self.shape = shape
        self.penalty = penalty
        self.columns = self.named(range(len(loss)))
        self.problem = self._problem()

    @abstractmethod
    def declare(self, loss: SquaredSum) -> SignalProblem:
        """Build the problem of those rows, under squared error."""

    def _problem(self) -> SignalProblem:
        if isinstance(self.loss, SquaredSum):
            return self.declare(self.loss)
        self.problem = template = self.declare(SquaredSum(np.zeros(len(self.loss)), self.loss.weights))
        live = np.flatnonzero(self.loss.weights)
        rows = self.loss.take(live)
        rows.validate()
        pooled: Any = PooledLoss(rows, self.by_row(np.arange(template.size), -1)[live], template.size)
        return LikelihoodProblem.of(
            pooled, list(template.terms), template.columns, self.intercept, template=template
        )

    def named(self, entries: Array | range) -> Columns:
        return Columns(len(entries), EntryNames(self.shape, entries))

    def step_problem(self, loss: SquaredSum, steps: TotalVariation, columns: Columns) -> StepProblem:
        terms: list[Term] = [steps]
        if self.sparsity:
            terms.append(WeightedL1(1.0 * (loss.weights > 0), strength=Strength(0.0, self.sparsity)))
        return StepProblem.of(loss, terms, columns, self.intercept)

    def reweighted(self, multiples: Array) -> Self:
        other = copy.copy(self)
        other.loss = self.loss.resampled(multiples)
        other.problem = other._problem()
        return other

    # Where the problem's points are the caller's rows, these four are all that is needed.

    def at_rows(self, solutions: Solutions, rows: Array | None) -> Array:
        """The coefficients of those of the caller's rows, or of all."""
        return solutions.coefs if rows is None else solutions.coefs[:, rows]

    def from_caller(self, coef: Array, intercept: Array, lam: float) -> Point:
        if not self.intercept and intercept.any():
            raise ValueError(f"intercept must be 0 in a model without one, but is {intercept}")
        return Point(lam, coef.ravel(), intercept)

    def points_of(self, coef: Expression) -> tuple[Expression, list[Any]]:
        """The problem's coefficients among the caller's flat ones, and the constraints that fix the rest."""
        return coef, []

    def by_row(self, per_point: Array, missing: int) -> Array:
        """Values at the problem's points, moved to the caller's rows; `missing` for a row that has none."""
        return per_point

    def to_caller(self, solutions: Solutions) -> tuple[Array, Array]:
        return self.at_rows(solutions, None), solutions.intercepts

    def link_at_rows(self, solutions: Solutions, rows: Array) -> Array:
        offset = 0.0 if self.loss.offset is None else self.loss.offset[rows]
        return self.at_rows(solutions, rows) + solutions.intercepts[:, None] + offset

    def link(self, solutions: Solutions, X: Any, offset: Any, unseen: str = "error") -> Array:
        raise ValueError("this signal has no x to predict at; its fitted values are in coef")

    def cvxpy_problem(self, lam: float | None, bound: float | None) -> Any:
        import cvxpy as cp

        from riata.solvers.conic.signal import formulate

        coef = cp.Variable(self.shape, name="coef")
        points, constraints = self.points_of(cp.vec(coef, order="C") if len(self.shape) > 1 else coef)
        return formulate(self.problem, points, lam, bound, constraints)

    def predictor(self, objective: str, solutions: Solutions, saved: Any) -> tuple[Any, Any]:
        from riata.models.signals.predictor import SignalPredictor

        breakpoints = SignalPredictor.breakpoints(self, solutions)
        return SignalPredictor(self, objective), replace(saved, witnesses=breakpoints)

    def notes(self) -> list[str]:
        notes = (
            [] if isinstance(self.loss, SquaredSum) else ["The loss is summed; coef is on the link scale."]
        )
        dropped = len(self.loss) - np.count_nonzero(self.loss.weights)
        if dropped:
            notes.append(f"{dropped:,} values are missing or have no weight, and are filled in.")
        return notes

    def pieces(self, point: Point) -> Array:
        """A label for each of the problem's points, shared within each constant piece."""
        return self.problem.term.pieces(point.coef)

    def changes(self, point: Point) -> Array:
        """The points at which the fit steps or bends."""
        term = self.problem.term
        return term.graph.heads[(term.steps(point.coef) != 0) & (term.costs > 0)]

    def dimension(self, point: Point) -> int:
        """The degrees of freedom: the pieces that hold data and that no l1 term holds at zero."""
        pieces = self.pieces(point)
        held = (point.coef == 0) & (self.sparsity * point.lam > 0)
        free = len(np.unique(pieces[~held & (self.problem.loss.weights > 0)]))
        return free + bool(self.intercept and held.any())

    def degrees_of_freedom(self, solutions: Solutions) -> Array:
        return np.array([self.dimension(solutions.point(i)) for i in range(len(solutions))], dtype=float)

    def noise_variance(self) -> float | None:
        """From the median absolute difference of neighbours, which a few true steps or bends barely move."""
        loss = self.problem.loss
        if isinstance(self.problem, LikelihoodProblem):
            if not isinstance(self.loss, SCALED):  # the mean fixes the variance
                return 1.0
            loss = self.problem.model_at(Point(0.0, self.problem.constant, np.zeros(()))).loss
        operator = self.problem.terms[0].operator
        with np.errstate(divide="ignore"):
            variances = operator.power(2) @ (1 / loss.weights)
        usable = (variances > 0) & (variances < np.inf)
        scores = np.abs(operator @ loss.y)[usable] / np.sqrt(variances[usable])
        if not scores.any():
            return None
        return float((np.median(scores) / NORMAL_MAD) ** 2 or np.mean(scores**2))

    def underfits(self, point: Point) -> bool:
        """Whether the deviance is over twice what noise alone would leave."""
        loss = self.problem.loss
        noise = self.noise_variance()
        deviance = loss.deviance(point.coef + point.intercept) * loss.weights.sum() - 2 * getattr(
            loss, "scatter", 0
        )
        return bool(noise and deviance > 2 * noise * len(loss if isinstance(loss, SquaredSum) else loss.rows))

    def selected(self, solutions: Solutions) -> tuple[list[str], Array]:
        """The rows at which the fit steps or bends."""
        chosen = np.zeros((len(solutions), len(self.loss)), dtype=bool)
        for i, row in enumerate(chosen):
            marks = np.zeros(self.problem.size, dtype=bool)
            marks[self.changes(solutions.point(i))] = True
            row[:] = self.by_row(marks, False)
        return self.columns.names, chosen

    def profiles(self, solutions: Solutions) -> tuple[Callable[[int], str], Sparse, str]:
        rows = np.linspace(0, self.columns.count - 1, min(self.columns.count, MAX_PROFILES)).astype(np.intp)
        curves = sp.csr_array(self.at_rows(solutions, rows))
        return lambda j: self.columns.name(rows[j]), curves, "fitted value"

    def min_ratio(self) -> float:
        return 1e-3


class Network(Signal):
    """A signal on a graph. A missing node stays in it with no weight, and so joins its neighbours."""

    def __init__(
        self,
        loss: Loss,
        shape: tuple[int, ...],
        penalty: Penalty,
        steps: TotalVariation,
        sparsity: float = 0.0,
        intercept: bool = False,
        channel_axis: int | None = None,
    ) -> None:
        self.channel_axis = channel_axis
        self.steps = replace(steps, network=steps.graph)
        self.sparsity = sparsity
        self.intercept = intercept
        super().__init__(loss, shape, penalty)

    def declare(self, loss: SquaredSum) -> SignalProblem:
        return self.step_problem(loss, self.steps, self.columns)

    def fold_labels(self, count: int, seed: int | None) -> Array:
        """A lattice, so that the neighbours of a held-out pixel are in other folds."""
        places = [each for axis, each in enumerate(np.indices(self.shape)) if axis != self.channel_axis]
        strides = [1, *[max(1, round(count**0.5))] * (len(places) - 1)]
        return np.tensordot(strides, places, 1).ravel() % count
