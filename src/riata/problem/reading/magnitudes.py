"""Expressions in the sizes |b_j| of the coefficients, however those are spelt."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Expression, Sparse
from riata.problem.reading.builtin import are_coordinates
from riata.problem.reading.linear import Unrecognised, value_of
from riata.problem.reading.pieces import Affine, AffineRows, canonical
from riata.problem.reading.summands import is_two_norm, outputs

NOT_SIZES = "it is not a function of the coefficients' absolute values that has a known prox"


def over_sizes(expr: Expression, affine: Affine) -> AffineRows:
    """W and d, for which `expr` is W |b| + d."""
    form = affine.flatten(expr)
    count = len(form.constant)
    sizes = sp.csr_array((count, affine.size))
    linear = sp.csr_array(affine.over_variables(form))
    constant = form.constant
    for leaf, matrix in form.matrices.items():
        if not isinstance(atom := affine.flatten.leaves[leaf], cp.Variable):
            own, middle = _of_atom(atom, affine)
            sizes = sizes + sp.csr_array(matrix) @ own
            if middle is not None:
                linear = linear + sp.csr_array(matrix) @ canonical(middle.matrix)
                constant = constant + matrix @ middle.constant
    if linear.count_nonzero():
        raise Unrecognised(NOT_SIZES)
    return AffineRows(canonical(sizes), constant, np.ones(count), np.arange(count))


def _of_atom(atom: Expression, affine: Affine) -> tuple[Sparse, AffineRows | None]:
    """The atom as W |b| plus an affine part."""
    kind = type(atom)
    inner = atom.args[0]
    if kind in (cp.maximum, cp.minimum):
        middle, half_gap = affine.kink(atom)
        return _absolute(half_gap) * (1 if kind is cp.maximum else -1), middle
    if kind not in (cp.abs, cp.norm1) and not (is_two_norm(atom) and atom.size == inner.size):
        raise Unrecognised(NOT_SIZES)
    rows = affine(inner) if inner.is_affine() else over_sizes(inner, affine)
    if not inner.is_affine() and (rows.constant.any() or rows.matrix.min() < 0):
        raise Unrecognised(NOT_SIZES)
    sizes = _absolute(rows) if inner.is_affine() else rows.matrix
    if atom.size == inner.size:
        return sizes, None
    return sp.csr_array((np.ones(inner.size), (outputs(atom), np.arange(inner.size)))) @ sizes, None


def _absolute(rows: AffineRows) -> Sparse:
    if not are_coordinates(rows):
        raise Unrecognised("it takes absolute values of combinations of the coefficients inside another atom")
    return abs(canonical(rows.matrix))


def single_sizes(expr: Expression, affine: Affine, even: bool = False) -> AffineRows:
    """The rows a_i |b_j| that `expr` holds. Inside an `even` function, a_i b_j serves too."""
    rows = affine(expr) if even and expr.is_affine() else over_sizes(expr, affine)
    return replace(rows, matrix=_absolute(rows))


def excesses(expr: Expression, affine: Affine, even: bool = False) -> AffineRows:
    """The rows a_i |b_j| + d_i, with d_i <= 0, whose positive parts `expr` holds."""
    if type(expr) is cp.maximum and len(expr.args) == 2:
        inner, floor = expr.args if expr.args[1].is_constant() else expr.args[::-1]
        if floor.is_constant() and not value_of(floor).any() and inner.shape == expr.shape:
            rows = over_sizes(inner, affine)
            if rows.counts().max() > 1 or rows.constant.max() > 0:
                raise Unrecognised(NOT_SIZES)
            return rows
    return single_sizes(expr, affine, even)
