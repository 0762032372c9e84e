"""The summands that are smooth, and so join the loss."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dpstrf

from riata._common.arrays import Sparse
from riata._numerics.cones.cvxpy_internals import NegExpression
from riata.penalties.atoms.smooth import MinusLogDet, Quadratic
from riata.penalties.atoms.smooth_rows import SmoothMaximum, SmoothRows
from riata.penalties.term import Strength, Term
from riata.problem.reading.builtin import ROUNDING, distinct
from riata.problem.reading.linear import Unrecognised, value_of
from riata.problem.reading.pieces import Affine, canonical, squared
from riata.problem.reading.summands import Summand


def exponential(summand: Summand, affine: Affine) -> list[Term]:
    """exp(u) or logistic(u)."""
    atom, weights = summand
    return _smooth_rows("exp" if type(atom) is cp.exp else "logistic", Summand(atom.args[0], weights), affine)


def huber_of_map(summand: Summand, affine: Affine) -> list[Term]:
    """huber(u; M) = M^2 huber(u / M; 1)."""
    atom, weights = summand
    threshold = value_of(atom.M).item()
    if not threshold:
        return []
    return _smooth_rows("huber", Summand(atom.args[0] / threshold, weights * threshold**2), affine)


def one_sided_squares(summand: Summand, affine: Affine) -> list[Term]:
    """pos(u)^2, or neg(u)^2, which cvxpy writes with minimum(u, 0)."""
    inner, weights = squared(summand)
    atom = inner.args[0] if type(inner) is NegExpression else inner
    if type(atom) in (cp.maximum, cp.minimum) and len(atom.args) == 2:
        varying, floor = atom.args if atom.args[1].is_constant() else atom.args[::-1]
        if floor.is_constant() and not value_of(floor).any() and varying.shape == atom.shape:
            rising = varying if type(atom) is cp.maximum else -varying
            return _smooth_rows("squared pos", Summand(rising, weights), affine)
    raise Unrecognised("it squares something with a kink")


def _smooth_rows(function: str, of: Summand, affine: Affine) -> list[Term]:
    used = np.flatnonzero(of.weights)
    rows = affine(of.atom).take(used)
    return [SmoothRows(canonical(rows.matrix), rows.constant, of.weights[used], function)]


def log_sum_exp(summand: Summand, affine: Affine) -> list[Term]:
    atom, weights = summand
    if atom.size > 1:
        raise Unrecognised("it takes log_sum_exp along an axis")
    rows = affine(atom.args[0])
    return [SmoothMaximum(canonical(rows.matrix), rows.constant, strength=Strength(0.0, weights[0]))]


def minus_log_det(summand: Summand, affine: Affine) -> list[Term]:
    atom, weights = summand
    matrix = atom.args[0]
    rows = affine((matrix + matrix.T) / 2)
    entries = canonical(rows.matrix)
    expected = 2 - np.eye(matrix.shape[0], dtype=int).ravel()
    plain = (
        np.array_equal(rows.counts(), expected) and (entries.data == np.repeat(1 / expected, expected)).all()
    )
    if rows.constant.any() or not plain:
        raise Unrecognised("it takes the log determinant of combinations of the coefficients")
    first, last = (
        entries.indices[at].reshape(matrix.shape) for at in (entries.indptr[:-1], entries.indptr[1:] - 1)
    )
    members = distinct((np.triu(first) + np.tril(last, -1)).ravel()).reshape(matrix.shape)
    return [MinusLogDet(members, strength=Strength(0.0, -weights[0]))]


def quadratic_form(summand: Summand, affine: Affine) -> list[Term]:
    """u'P u = ||R u||^2."""
    atom, weights = summand
    if not atom.args[1].is_constant():
        raise Unrecognised("the matrix of its quad_form is not constant")
    rows = affine(atom.args[0])
    matrix = sp.csr_array(value_of(atom.args[1], keep_sparse=True))
    root = _square_root(canonical(weights[0] * (matrix + matrix.T)))
    return [Quadratic(canonical(root @ rows.matrix), -(root @ rows.constant), np.zeros(affine.size))]


def _square_root(matrix: Sparse) -> Sparse:
    """An R with R'R = P. It is sparse if the diagonal of P dominates, as a Laplacian's does."""
    size = matrix.shape[0]
    spare = 2 * matrix.diagonal() - abs(matrix).sum(axis=1)
    rounding = ROUNDING * matrix.diagonal()
    if (spare >= -rounding).all() and matrix.nnz < size**2 / 2:
        upper = sp.triu(matrix, 1, format="coo")
        identity = sp.eye_array(size, format="csr")
        edges = identity[upper.row] + sp.diags_array(np.sign(upper.data)) @ identity[upper.col]
        rows = sp.vstack([edges, identity[spare > rounding]], format="csr")
        return sp.diags_array(np.sqrt(np.append(abs(upper.data), spare[spare > rounding]))) @ rows
    used = np.flatnonzero(matrix.diagonal())
    lengths = np.sqrt(abs(matrix.diagonal()[used]))  # so that small entries do not pass for a lower rank
    factor, pivots, rank, _ = dpstrf(matrix[used][:, used].toarray() / np.outer(lengths, lengths))
    return (
        sp.csr_array(np.triu(factor)[:rank] * lengths[pivots - 1])
        @ sp.eye_array(size, format="csr")[used[pivots - 1]]
    )
