"""The certificate of a smooth loss with a sum of norms, given their dual vectors: no program is solved."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import qdldl
import scipy.sparse as sp

from riata._common.arrays import EPS, Array, Sparse
from riata.certificate.base import MAX_SUBOPTIMALITY
from riata.certificate.minorant import Minorant
from riata.problem import Point, Problem
from riata.problem.norm_sum import NormDuals, NormSum, norm_sum_of
from riata.problem.scaled_design import scaled_design, sparse_columns
from riata.problem.units import units_of

DAMPING = 1e-14  # of the diagonal: enough that no pivot is zero
MAX_WITNESSED = 1e-6  # past this residual the witness may be at fault, and a proximal step must judge


class NormSumConditions:
    """For any u with ||u_g|| <= w_g, r = gradient + a + D'u is a subgradient of the objective up to
    slack = sum_g w_g ||d_g|| - u_g'd_g. The point is optimal if both are zero.
    """

    def __init__(self, problem: Problem, point: Point) -> None:
        norms = norm_sum_of(problem)
        assert norms is not None
        self.problem = problem
        self.norms = norms
        self.point = point
        self.units = units = units_of(problem)
        steps = units.predictor_scale / problem.flat_norms
        self.x = x = point.coef / steps
        weights, slope = norms.at(point.lam)
        duals = norms.projected(point.witness.values, weights)
        image = norms.image(x)
        self.eta = problem.eta(point.coef, point.intercept)
        gradient, self.intercept_residual = problem.apply_transpose(problem.loss.gradient(self.eta))
        self.unit = units.cost / steps  # of a slope along each coefficient
        self.residual = gradient + self.unit * (slope + norms.transposed @ duals)
        self.penalty = units.cost * float(norms.sizes(x) @ [1.0, point.lam])
        self.slack = units.cost * float(weights @ norms.lengths(image) - duals @ image)
        self.rounding = EPS * max(abs(gradient / self.unit).max(), abs(duals).max())
        errors = [
            abs(self.residual / self.unit).max(),
            abs(self.intercept_residual).max() / units.gradient * problem.intercept,
            norms.misalignment(duals, image, weights),
        ]
        self.kkt = float(np.max(errors))

    def suboptimality(self) -> float:
        value = float(self.problem.loss.value(self.eta))
        found = self._by_splitting(value)
        if found <= MAX_SUBOPTIMALITY:
            return found
        return Minorant(
            self.problem,
            self.point,
            value,
            self.penalty,
            self.slack,
            self.residual,
            self.intercept_residual,
            self.units.predictor_scale,
            self.rounding * self.unit,
        ).suboptimality()

    def _by_splitting(self, value: float) -> float:
        """`Minorant`'s bound without the axes of X, which are dense: with r = Z'w + D'e, the loss holds
        w'Z(x - x*), and the norms, whose sum at x* is at most the objective's height, hold e'D(x - x*).
        """
        problem = self.problem
        norms = self.norms
        weights, slope = norms.at(self.point.lam)
        height = (value + self.penalty - problem.loss.saturated()) / self.units.cost
        only_norms = weights.all() and not (slope.any() or norms.constants.any())
        split = _split_of(problem, norms) if only_norms and value >= problem.loss.saturated() else None
        if split is None:
            return np.inf
        along_centre = np.outer(split.centre / problem.norms, self.intercept_residual).ravel()
        intercepts = np.ravel(self.intercept_residual)[: problem.width * problem.intercept]
        r = np.append(
            self.residual / self.unit + along_centre / self.units.gradient, intercepts / self.units.gradient
        )
        y = split.factor.solve(r)
        w = split.design @ y
        e = split.operator @ y
        rest = abs(r - split.design.T @ w - split.operator.T @ e)
        x = np.append(self.x, np.zeros(len(intercepts)))
        share = np.max((norms.lengths(e) + self.rounding) / weights)
        # As in `Minorant`, eta* is taken to lie within a few times the spread of eta, and x* of x.
        in_loss = np.linalg.norm(w) * 4 * (1 + np.linalg.norm(split.design @ x))
        gap = max(self.slack, 0.0) / self.units.cost + in_loss + 2 * share * height + 2 * rest @ (abs(x) + 1)
        return float(np.maximum(share, gap / (height - gap))) if gap < height else np.inf


class _SplitSystem(NamedTuple):
    design: Sparse  # Z, with its rows weighted and its columns of norm about 1
    centre: Array
    operator: Sparse
    factor: Any  # of Z'Z + D'D


_SPLITS: WeakKeyDictionary[Problem, _SplitSystem | None] = WeakKeyDictionary()


def _split_of(problem: Problem, norms: NormSum) -> _SplitSystem | None:
    """None if X is dense."""
    if problem not in _SPLITS:
        split = None
        if sparse_columns(problem) is not None:
            design, centre = scaled_design(problem)
            root = np.repeat(np.sqrt(problem.loss.row_weights), problem.width)
            design = sp.diags_array(root / units_of(problem).predictor_scale) @ design
            operator = norms.widened(design.shape[1])
            gram = design.T @ design + operator.T @ operator
            gram += sp.diags_array(DAMPING * (1 + gram.diagonal()))
            split = _SplitSystem(design, centre, operator, qdldl.Solver(sp.csc_matrix(gram)))
        _SPLITS[problem] = split
    return _SPLITS[problem]


def _conditions(problem: Problem, point: Point) -> NormSumConditions | None:
    if not isinstance(point.witness, NormDuals):
        return None
    norms = norm_sum_of(problem)
    if norms is None or len(norms.offset) != len(point.witness.values):
        return None
    with np.errstate(all="ignore"):
        return NormSumConditions(problem, point)


def witnessed_kkt(problem: Problem, point: Point) -> float | None:
    """The residual, if the point's own dual vectors show it to be small."""
    conditions = _conditions(problem, point)
    return conditions.kkt if conditions and conditions.kkt <= MAX_WITNESSED else None


def witnessed_suboptimality(problem: Problem, point: Point) -> float | None:
    """The suboptimality, likewise."""
    conditions = _conditions(problem, point)
    found = conditions.suboptimality() if conditions else np.inf
    return found if found <= MAX_SUBOPTIMALITY else None
