"""The multipliers of a problem's constraints, given its solution z and the loss's gradient there."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from riata._common.arrays import Array
from riata.interop.recognition.objective import total
from riata.problem.reading.builtin import are_coordinates
from riata.problem.reading.linear import Unrecognised
from riata.problem.reading.pieces import Affine, AffineRows, Pieces, Summand, canonical

ACTIVE = 1e-9  # the slack of an active constraint, as a share of the terms that make it up
RTOL = 1e-6  # of stationarity, as a share of the largest gradient


def set_duals(constraints: list[Any], rest: list[Summand], affine: Affine, z: Array, gradient: Array) -> None:
    duals = _by_stationarity(constraints, rest, affine, z, gradient)
    if duals is None:
        _set_by_cone_program(constraints, rest, affine, z, gradient)
        return
    parts = np.split(duals, np.cumsum([each.size for each in constraints])[:-1])
    for constraint, part in zip(constraints, parts, strict=True):
        constraint.save_dual_value(part.reshape(constraint.shape) if constraint.shape else part.item())


def _by_stationarity(
    constraints: list[Any], rest: list[Summand], affine: Affine, z: Array, gradient: Array
) -> Array | None:
    """For linear constraints, with l1 and ridge penalties: the v with A'v + gradient + subgradient = 0.

    None if that is not so simple, as when the active rows of A are dependent.
    """
    kinds = cp.constraints.Inequality | cp.constraints.Equality
    if not all(isinstance(each, kinds) and each.expr.is_affine() for each in constraints):
        return None
    pieces = Pieces(total(rest), affine.variables)
    if pieces.others or set(pieces.rows) - {"abs", "square"}:
        return None
    size = abs(gradient).max()
    gradient = gradient + pieces.linear
    for part in pieces.rows["square"]:
        gradient = gradient + (2 * part.weights * (part.matrix @ z + part.constant)) @ part.matrix
    if not all(map(are_coordinates, pieces.rows["abs"])):
        return None
    l1 = sum((part.weights @ abs(part.matrix) for part in pieces.rows["abs"]), np.zeros(len(z)))
    gradient = gradient + l1 * np.sign(z)
    leeway = l1 * (z == 0)

    rows = AffineRows.stacked([affine(each.expr) for each in constraints])
    A = canonical(rows.matrix)
    is_equality = [isinstance(each, cp.constraints.Equality) for each in constraints]
    is_equality = np.repeat(is_equality, [each.size for each in constraints])
    active = is_equality | (A @ z + rows.constant >= -ACTIVE * (abs(A) @ abs(z) + abs(rows.constant)))
    # A bound takes what the other constraints leave, so those are found from the coefficients that are free.
    is_bound = active & (np.diff(A.indptr) == 1)
    bounds = A[is_bound]
    others = A[active & ~is_bound]
    free = (leeway == 0) & (np.bincount(bounds.indices, minlength=len(z)) == 0)
    duals = np.zeros(len(active))
    if others.shape[0]:
        try:
            normal = splu(sp.csc_array(others[:, free] @ others[:, free].T))
        except RuntimeError:  # exactly singular
            return None
        duals[active & ~is_bound] = normal.solve(-(others[:, free] @ gradient[free]))

    def left_over() -> Array:
        slope = gradient + duals @ A
        return slope - np.clip(slope, -leeway, leeway)

    duals[is_bound] = -left_over()[bounds.indices] / bounds.data
    duals = np.where(is_equality, duals, np.maximum(duals, 0.0))
    return duals if abs(left_over()).max() <= RTOL * size else None


def _set_by_cone_program(
    constraints: list[Any], rest: list[Summand], affine: Affine, z: Array, gradient: Array
) -> None:
    """With the loss's tangent in its place, z is still a solution, with the same multipliers, and X is gone.

    A weak pull towards z makes it the only one.
    """
    stacked = cp.hstack([cp.vec(variable, order="C") for variable in affine.variables])
    pull = (abs(gradient).max() or 1.0) / (abs(z).max() or 1.0) / 100
    objective = gradient @ stacked + total(rest) + pull * cp.sum_squares(stacked - z)
    tangent = cp.Problem(cp.Minimize(objective), constraints)
    try:
        tangent.solve(solver=cp.CLARABEL, ignore_dpp=True)
    except cp.SolverError as error:
        raise Unrecognised("its multipliers were not found") from error
    if tangent.status not in cp.settings.SOLUTION_PRESENT:
        raise Unrecognised("its multipliers were not found")
