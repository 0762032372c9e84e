"""A piecewise-linear loss with several outputs or linear constraints, as one loss with one kink a row.

Each kink of each entry of eta is a row, and so is each constraint a'b + c <= 0, with the loss
M max(a'b + c, 0). That loss is never above the constraint's indicator. So a solution that meets the
constraints solves the original problem, and it does meet them if M exceeds every multiplier.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.data.columns import Columns
from riata.data.dense import Dense
from riata.data.sparse import Compressed
from riata.losses.custom import CustomLoss
from riata.losses.piecewise import PiecewiseLinear
from riata.penalties.custom import Constraints
from riata.penalties.elastic_net import WeightedL1
from riata.penalties.term import ALWAYS
from riata.problem import Point, Problem

STEEPNESS = 1e4  # M, over the total of the loss's slopes, for a constraint in the units of eta
MAX_ENTRIES = 20_000_000  # of the stacked matrix, which is a copy of X for each kink
MIN_DENSITY = 0.2  # of a stacked matrix that is held dense

_STACKED: WeakKeyDictionary[Problem, "StackedKinks | None"] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class StackedWitness:
    """A subgradient for each kink, and then a multiplier for each constraint."""

    u: Array


class Inequalities(NamedTuple):
    """matrix @ b + constant <= 0."""

    matrix: Sparse
    constant: Array


@dataclass(frozen=True, eq=False)
class StackedKinks:
    """`problem` has the flat coefficients, and then any intercepts, measured from `centre` + `shift` @ B."""

    problem: Problem
    limits: Inequalities
    total_slope: float  # of the loss alone
    centre: Array
    shift: Array

    def up(self, point: Point) -> Point:
        intercept = point.intercept - self._origin(point.coef)
        coef = np.append(point.coef, intercept)[: self.problem.size]
        return Point(point.lam, coef, np.zeros(()), point.witness.u)

    def down(self, point: Point) -> Point:
        coef, intercept = np.split(point.coef, [self.limits.matrix.shape[1]])
        shift = intercept.reshape(self.centre.shape) if len(intercept) else 0.0
        return Point(point.lam, coef, np.asarray(shift + self._origin(coef)), StackedWitness(point.witness))

    def of_kinks(self, witness: StackedWitness) -> Array:
        """The loss's own part of a witness."""
        return witness.u[: len(witness.u) - len(self.limits.constant)]

    def _origin(self, coef: Array) -> Array:
        return self.centre + self.shift @ coef.reshape(-1, *self.centre.shape)


def stacked_kinks(problem: Problem) -> StackedKinks | None:
    """None unless the penalty is an l1 norm, and there are several outputs, bounds or linear constraints."""
    loss = problem.loss
    is_formula = isinstance(loss, CustomLoss) and loss.reading.hinges
    if not (is_formula or isinstance(loss, PiecewiseLinear)) or problem.has_hard_margin:
        return None
    if problem not in _STACKED:
        blocks = problem.blocks
        is_l1 = not (blocks.l2.present.any() or blocks.has_groups or blocks.has_folded)
        is_wanted = is_l1 and bool(problem.coupled or loss.outputs or blocks.bounded.any())
        limits = _inequalities(problem) if is_wanted and not problem.design.streamed else None
        _STACKED[problem] = limits and _stacked(problem, limits)
    return _STACKED[problem]


def _inequalities(problem: Problem) -> Inequalities | None:
    """The bounds and the constraints, if those are linear and no other term is coupled."""
    if not all(isinstance(term, Constraints) for term in problem.coupled):
        return None
    import cvxpy as cp

    from riata.problem.reading.constraints import is_equality, linear_rows

    identity = sp.eye_array(problem.size, format="csr")
    parts = [(-identity, problem.blocks.lower), (identity, -problem.blocks.upper)]
    coef = cp.Variable(problem.size)
    for rule in (rule for term in problem.coupled for rule in term.expr(coef)[1]):
        if (rows := linear_rows(rule, coef)) is None:
            return None
        parts += [(sign * rows.matrix, sign * rows.constant) for sign in (1, -1)[: 1 + is_equality(rule)]]
    constant = np.concatenate([each for _, each in parts])
    finite = np.isfinite(constant)
    matrix = sp.vstack([sp.csr_array(each) for each, _ in parts], format="csr")
    return Inequalities(matrix[finite], constant[finite])


def _stacked(problem: Problem, limits: Inequalities) -> StackedKinks | None:
    from riata.losses.formula.kinks import Hinges, OneKinkARow

    loss: Any = problem.loss
    design = problem.design
    n, p = design.shape
    width = problem.width
    if isinstance(loss, CustomLoss):
        assert loss.reading.hinges
        entries, kinks, below, above = loss.reading.hinges
    else:
        entries, kinks, below, above = np.broadcast_arrays(np.arange(n), loss.y, *loss.row_slopes())
    if not design.sparse and len(entries) * p > MAX_ENTRIES:
        return None
    kinks = kinks if loss.offset is None else kinks - np.ravel(loss.offset)[entries]
    centre = np.zeros(width)
    if problem.intercept:
        centre += [np.median(own) if len(own := kinks[entries % width == k]) else 0.0 for k in range(width)]
    kinks = kinks - centre[entries % width]
    weights = loss.row_weights[entries // width]
    alone = OneKinkARow(Hinges(np.arange(len(kinks)), kinks, below, above), weights, None)
    scale = alone.predictor_scale  # type: ignore[misc]
    total_slope = float(weights @ (above - below))

    every = np.arange(p)
    X, shift = design.sparse_columns(every) if design.sparse else (design.columns(every), np.zeros(p))
    if shift.any() and not problem.intercept:
        return None
    X = sp.hstack([sp.csr_array(X), np.ones((n, int(problem.intercept)))])
    lengths = sp.linalg.norm(limits.matrix @ sp.diags_array(1 / problem.flat_norms), axis=1)
    count = len(lengths)
    of_limits = sp.diags_array(1 / lengths) @ limits.matrix
    of_limits.resize(count, X.shape[1] * width)
    matrix = sp.vstack([sp.kron(X, sp.eye_array(width), format="csr")[entries], of_limits], format="csc")

    hinges = Hinges(
        np.arange(len(kinks) + count),
        np.append(kinks, -limits.constant / lengths),
        np.append(below, np.zeros(count)),
        np.append(above, np.full(count, STEEPNESS * total_slope / weights.mean())),
    )
    stacked = OneKinkARow(hinges, np.append(weights, np.full(count, weights.mean())), None)
    vars(stacked)["predictor_scale"] = scale  # the constraints' rows must not set it
    size = matrix.shape[1]
    is_dense = not design.sparse and matrix.nnz > MIN_DENSITY * matrix.shape[0] * size
    free = (0, size - problem.size)
    l1 = problem.blocks.l1
    terms = (WeightedL1(np.pad(l1.rate, free)), replace(WeightedL1(np.pad(l1.fixed, free)), strength=ALWAYS))
    flat = Problem(
        Dense(matrix.toarray()) if is_dense else Compressed(sp.csc_array(matrix)),
        stacked,
        terms,
        False,
        np.pad(problem.flat_norms, free, constant_values=1.0),
        Columns(size),
    )
    return StackedKinks(flat, limits, total_slope, centre.reshape(loss.outputs), shift)
