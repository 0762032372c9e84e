"""A Problem as an equilibrated cone program: what the reference solves, and the general certificate asks."""

from functools import cached_property
from threading import Lock
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
from scipy.linalg import null_space

from riata._common.arrays import Array, Expression, Sparse
from riata._numerics.cones.form import Answer, Form
from riata._numerics.cones.program import Program
from riata.data.base import Design
from riata.data.scaled import Scaled
from riata.data.sparse import Compressed
from riata.penalties.custom import Constraints
from riata.problem import Point, Problem
from riata.problem.axes import Axes
from riata.problem.units import units_of

MAX_ENTRIES = 30_000_000  # stored in X, times the number of outputs
MAX_VARIABLES = 3_000_000  # rows and columns, times the number of outputs
CAP_RATIO = 1e3  # between one cap on the coefficients' scales and the next

LossForm = Literal["exact", "model", "none"]


def too_large(design: Design, width: int) -> str | None:
    """Why cvxpy could not build this problem in a few gigabytes, or None if it could."""
    (n, p) = design.shape
    for count, most, what in (
        (design.n_entries, MAX_ENTRIES, "entries"),
        (n + p, MAX_VARIABLES, "rows and columns"),
    ):
        if count * width > most:
            each = ", counted once for each output" if width > 1 else ""
            return f"X has {count * width:,} {what}{each}, and the limit is {most:,}"
    return None


def check_size(design: Design, width: int) -> None:
    if reason := too_large(design, width):
        raise ValueError(f"this problem is too large for cvxpy: {reason}. Only a fast path can solve it")


def written_terms(problem: Problem, coef: Expression) -> tuple[Expression, Expression, list[list[Any]]]:
    """The convex terms in cvxpy: their fixed part, the part that lam multiplies, each one's constraints."""
    import cvxpy as cp

    fixed = cp.Constant(0.0)
    varying = cp.Constant(0.0)
    constraints = []
    for term in problem.terms:
        size, needs = term.expr(coef) if term.convex else (0.0, [])
        constraints.append(needs)
        if term.strength.fixed:
            fixed = fixed + term.strength.fixed * size
        if term.strength.rate:
            varying = varying + term.strength.rate * size
    return fixed, varying, constraints


class Conic:
    """The convex terms of a problem, compiled once for every lam, with its loss in one of three ways.

    "exact" is the loss's own cvxpy form. With "model" the caller adds a cost on "eta", the linear predictor
    less `origin`. With "none" there is no X at all. Concave terms are left to a cost on "size" >= |coef|.
    Given `axes`, the program is posed along them, which costs more but parts nearly dependent columns.
    A `cap` limits the scale of each coefficient, for that of a tiny column can swamp a constraint.
    """

    def __init__(
        self, problem: Problem, loss: LossForm, axes: Axes | None = None, cap: float = np.inf
    ) -> None:
        import cvxpy as cp

        if loss != "none":
            check_size(problem.design, problem.width)
        self.units = units = units_of(problem)
        self.steps = (
            units.predictor_scale / problem.flat_norms
        )  # the change in each coefficient that counts as 1
        self.scales = np.minimum(self.steps, cap)
        self.origin = np.zeros((len(problem.loss), *problem.loss.outputs)) + units.intercept
        self.origin += 0.0 if problem.loss.offset is None else problem.loss.offset
        self.has_intercept = problem.intercept and loss != "none"

        self.coef = coef = cp.Variable(problem.size, name="coef")
        scales: dict[Any, Array | float] = {coef: self.scales}
        fixed, varying, self.constraints = written_terms(problem, coef)
        rules = [rule for needs in self.constraints for rule in needs]
        if not all(term.convex for term in problem.terms):
            size = cp.Variable(problem.size, name="size")
            scales[size] = self.scales
            rules += [coef <= size, -size <= coef]
        if loss != "none":
            eta = cp.Variable(self.origin.size, name="eta")
            scales[eta] = units.predictor_scale
            shift = None
            needs = []
            if problem.intercept:
                shift = cp.Variable(problem.width, name="shift")
                scales[shift] = units.predictor_scale
                needs = [cp.sum(shift) == 0] if problem.loss.symmetric else []
            if axes is None:
                product, ties = _product(problem, coef)
                if shift is not None:
                    product = product + shift[np.tile(np.arange(problem.width), len(self.origin))]
            else:
                along = cp.Variable(len(axes.singular) * problem.width, name="along")
                scales[along] = units.predictor_scale
                product, ties, lengths = _product_along(problem, coef, shift, along, axes)
                scales[coef] = self.steps * lengths
            self.link = eta == product
            rules += [self.link, *ties, *needs]
        if loss == "exact":
            value, needs = problem.loss.expr(cp.reshape(eta, self.origin.shape, order="C") + self.origin)
            fixed = fixed + value
            rules = rules + needs
        self.program = Program([fixed, varying], rules, scales, units.cost)

    def form(self, lam: float, **costs: tuple[Sparse, Array]) -> Form:
        return self.program.form([1.0, lam], **costs)

    def penalty(self, answer: Answer, lam: float) -> float:
        """With no loss: the value of the terms, with the answer's own auxiliary variables."""
        return self.program.objective(answer, [1.0, lam])

    def restricted(self, answer: Answer, smaller: "Conic") -> Answer | None:
        """The terms' part of an answer, for the program with no loss. It is a guess, to be checked there."""
        return self.program.restricted(answer, *self._of_terms, smaller.program)

    @cached_property
    def _of_terms(self) -> tuple[Array, Array]:
        return self.program.apart_from("eta", "coef")

    def point(self, answer: Answer, lam: float) -> Point:
        intercept = self.units.intercept
        if self.has_intercept:
            intercept = intercept + self.program.value(answer, "shift").reshape(intercept.shape)
        return Point(float(lam), self.program.value(answer, "coef"), np.asarray(intercept))


_COMPILED: WeakKeyDictionary[Problem, dict[tuple[LossForm, float], Conic]] = WeakKeyDictionary()
_COMPILING = Lock()


def compiled(problem: Problem, loss: LossForm, cap: float = np.inf) -> Conic:
    """The problem's `Conic`, which is kept for as long as the problem is."""
    with _COMPILING:
        known = _COMPILED.setdefault(problem, {})
        if (loss, cap) not in known:
            known[loss, cap] = Conic(problem, loss, cap=cap) if cap < np.inf else Conic(problem, loss)
        return known[loss, cap]


def caps(problem: Problem, least: float = 0.0) -> list[float]:
    """The caps worth a try, largest first, down to about `least`. There are none for columns of one scale."""
    steps = units_of(problem).predictor_scale / problem.norms
    if not any(isinstance(term, Constraints) for term in problem.terms):
        return []
    count = int(np.log(steps.max() / max(steps.min(), least) * 10) / np.log(CAP_RATIO))
    return [float(steps.max() / CAP_RATIO**power) for power in range(1, count + 1)]


def _product_along(
    problem: Problem, coef: Expression, shift: Expression | None, along: Expression, axes: Axes
) -> tuple[Expression, list[Any], Array]:
    """X b + b0 = U t, with U orthonormal; the rules that tie t to b; and how far t moves each b_j."""
    import cvxpy as cp

    def for_each_output(matrix: Array) -> Sparse:
        return sp.kron(matrix, sp.eye_array(problem.width), format="csr")

    inverse = axes.right.T / axes.singular
    moved = for_each_output(inverse) @ along
    idle = null_space(axes.right)  # the directions that move nothing
    if idle.size:
        moved = moved + for_each_output(idle) @ cp.Variable(idle.shape[1] * problem.width)
    ties = [cp.multiply(problem.flat_norms, coef) == moved[: problem.size]]
    ties += [] if shift is None else [shift == moved[problem.size :]]
    left = axes.left / np.sqrt(problem.loss.row_weights)[:, None]
    lengths = np.repeat(np.maximum(abs(inverse[:-1]).max(axis=1), 1.0), problem.width)
    return for_each_output(left) @ along, ties, lengths


def _product(problem: Problem, coef: Expression) -> tuple[Expression, list[Any]]:
    """X b, flat. A sparse X is centred through a variable for centre'b, so that it stays sparse."""
    import cvxpy as cp

    design = problem.design
    width = problem.width

    def times(matrix: Array | Sparse) -> Expression:
        return (sp.kron(matrix, sp.eye_array(width), format="csr") if width > 1 else matrix) @ coef

    if not (isinstance(design, Scaled) and isinstance(design.raw, Compressed)):
        return times(design.matrix()), []
    mean = cp.Variable(width)
    raw = times(design.raw.matrix() @ sp.diags_array(design.factor))
    centring = mean == times((design.centre * design.factor)[None])
    return raw - mean[np.tile(np.arange(width), design.shape[0])], [centring]
