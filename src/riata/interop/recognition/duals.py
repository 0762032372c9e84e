"""The multipliers of a problem's constraints, given its solution z and the loss's gradient there."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from riata._common.arrays import Array, Expression, Sparse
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
    """The v with A'v + gradient + subgradient = 0, where A holds the constraints' slopes at z.

    None if that is not so simple, as when the active rows of A are dependent.
    """
    try:
        penalty = _tangent(total(rest), affine, z)
        tangents = [_tangent_of_constraint(each, affine, z) for each in constraints]
    except Unrecognised:
        return None
    size = abs(gradient).max()
    gradient = gradient + penalty.rows.matrix[0]
    rows = AffineRows.stacked([each.rows for each in tangents])
    A = canonical(rows.matrix)
    kinks = sp.vstack([each.kinks for each in tangents], format="csr")
    leeway = penalty.kinks.toarray()[0]
    equalities = [isinstance(each, cp.constraints.Equality) for each in constraints]
    is_equality = np.repeat(equalities, [each.size for each in constraints])
    active = is_equality | (A @ z + rows.constant >= -ACTIVE * (abs(A) @ abs(z) + abs(rows.constant)))
    # A bound takes what the other constraints leave, so those are found from the coefficients that are free.
    is_bound = active & (np.diff(A.indptr) == 1) & (np.diff(kinks.indptr) == 0)
    bounds = A[is_bound]
    others = A[active & ~is_bound]
    free = (leeway + active @ kinks == 0) & (np.bincount(bounds.indices, minlength=len(z)) == 0)
    duals = np.zeros(len(active))
    if others.shape[0]:
        try:
            normal = splu(sp.csc_array(others[:, free] @ others[:, free].T))
        except RuntimeError:  # exactly singular
            return None
        duals[active & ~is_bound] = normal.solve(-(others[:, free] @ gradient[free]))
        leeway = leeway + np.maximum(duals, 0.0) @ kinks

    def left_over() -> Array:
        slope = gradient + duals @ A
        return slope - np.clip(slope, -leeway, leeway)

    duals[is_bound] = -left_over()[bounds.indices] / bounds.data
    duals = np.where(is_equality, duals, np.maximum(duals, 0.0))
    return duals if abs(left_over()).max() <= RTOL * size else None


class Slopes(NamedTuple):
    """The subgradients of a function at z: those of `rows`, give or take `kinks` in each entry."""

    rows: AffineRows
    kinks: Sparse


def _tangent(expr: Expression, affine: Affine, z: Array) -> Slopes:
    """For a scalar that is made of squares, l1 norms of z and a linear part."""
    pieces = Pieces(expr, affine.variables)
    if pieces.others or set(pieces.rows) - {"abs", "square"}:
        raise Unrecognised("it has other atoms")
    if not all(map(are_coordinates, pieces.rows["abs"])):
        raise Unrecognised("its kinks are not at zeros of z")
    l1 = sum((part.weights @ abs(part.matrix) for part in pieces.rows["abs"]), np.zeros(len(z)))
    slope = pieces.linear + l1 * np.sign(z)
    value = pieces.constant + slope @ z
    for part in pieces.rows["square"]:
        inner = part.matrix @ z + part.constant
        slope = slope + (2 * part.weights * inner) @ part.matrix
        value += part.weights @ inner**2
    rows = AffineRows(slope[None], np.array([value - slope @ z]), np.ones(1), np.arange(1))
    return Slopes(rows, sp.csr_array((l1 * (z == 0))[None]))


def _tangent_of_constraint(constraint: Any, affine: Affine, z: Array) -> Slopes:
    if not isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality):
        raise Unrecognised("it is a cone")
    excess = constraint.expr
    lesser, greater = constraint.args
    if type(lesser) is cp.abs:  # |u| <= c is s u <= c, for the sign s that u has
        inner = affine(lesser.args[0])
        signs = np.sign(inner.matrix @ z + inner.constant).reshape(lesser.shape)
        excess = cp.multiply(signs, lesser.args[0]) - greater
    if excess.size == 1 and not excess.is_affine():
        return _tangent(excess, affine, z)
    return Slopes(affine(excess), sp.csr_array((excess.size, len(z))))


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
