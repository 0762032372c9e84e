"""An objective as a linear term plus weighted functions of affine maps of z, the stacked variables."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression, Sparse
from riata._numerics.cones.cvxpy_internals import Power, QuadForm, substitute
from riata.problem.reading.linear import Flattener, LinearForm, Unrecognised, value_of
from riata.problem.reading.summands import Summand, is_two_norm, outputs, split

__all__ = ["Affine", "AffineRows", "Pieces", "Summand", "canonical", "joined", "split", "substitute"]

ENTRYWISE = {cp.abs: "abs", cp.norm1: "abs", cp.logistic: "logistic", cp.exp: "exp"}


@dataclass(frozen=True)
class AffineRows:
    """sum_i w_i f(u_i), with u = matrix @ z + constant. For norms: sum_g w_g ||u_g||, w repeated within g."""

    matrix: Array | Sparse
    constant: Array
    weights: Array
    groups: Array

    @staticmethod
    def stacked(parts: list["AffineRows"]) -> "AffineRows":
        if len(parts) == 1:
            return parts[0]
        firsts = np.cumsum([0, *(len(part.groups) for part in parts)])
        return AffineRows(
            joined([part.matrix for part in parts], axis=0),
            np.concatenate([part.constant for part in parts]),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([first + part.groups for first, part in zip(firsts, parts, strict=False)]),
        )

    def counts(self) -> Array:
        """The number of non-zeros in each row."""
        if sp.issparse(self.matrix):
            return np.diff(canonical(self.matrix).indptr)
        return np.count_nonzero(self.matrix, axis=1)

    def take(self, rows: Array) -> "AffineRows":
        return AffineRows(self.matrix[rows], self.constant[rows], self.weights[rows], self.groups[rows])

    def entries(self, per_row: int) -> tuple[Array, Array]:
        """The columns and values of the non-zeros, a row for each row, given that each has `per_row`."""
        matrix = canonical(self.matrix)
        return matrix.indices.reshape(-1, per_row), matrix.data.reshape(-1, per_row)


def canonical(matrix: Array | Sparse) -> Sparse:
    """As CSR with sorted columns, and with no entry that is zero or stored twice."""
    if isinstance(matrix, sp.csr_array) and matrix.has_canonical_format and matrix.data.all():
        return matrix
    matrix = sp.csr_array(matrix, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def joined(blocks: list[Any], axis: int) -> Array | Sparse:
    """The blocks side by side (or one above another): dense if most of the entries come from dense ones."""
    if len(blocks) == 1:
        return blocks[0]
    dense = sum(block.size for block in blocks if not sp.issparse(block))
    if 2 * dense > sum(block.shape[0] * block.shape[1] for block in blocks):
        return np.concatenate([block.toarray() if sp.issparse(block) else block for block in blocks], axis)
    return (sp.hstack if axis else sp.vstack)([sp.csr_array(block) for block in blocks], format="csr")


class Affine:
    """Call it on an affine expression, for its rows over z, in C order. Dense data stay dense."""

    def __init__(self, variables: list[Any]) -> None:
        self.variables = variables
        self.size = sum(variable.size for variable in variables)
        self.flatten = Flattener()

    def __call__(self, expr: Expression) -> AffineRows:
        return self.rows(self.flatten(expr))

    def rows(self, form: LinearForm) -> AffineRows:
        for leaf in form.matrices:
            if not isinstance(atom := self.flatten.leaves[leaf], cp.Variable):
                raise Unrecognised(f"it has the atom {type(atom).__name__} inside another")
        count = len(form.constant)
        return AffineRows(self.over_variables(form), form.constant, np.ones(count), np.arange(count))

    def over_variables(self, form: LinearForm) -> Array | Sparse:
        """The matrix of z in a form, whatever other leaves it has."""
        count = len(form.constant)
        blocks = [form.matrices.get(variable.id) for variable in self.variables]
        pairs = zip(blocks, self.variables, strict=True)
        return joined(
            [sp.csr_array((count, v.size)) if block is None else block for block, v in pairs], axis=1
        )

    def kink(self, atom: Expression) -> tuple[AffineRows, AffineRows]:
        """The u and v for which max(a, b) = u + |v|, and min(a, b) = u - |v|: (a + b) / 2 and (a - b) / 2."""
        if len(atom.args) != 2:
            raise Unrecognised(f"it has a {type(atom).__name__} of more than two arguments")
        half = np.full(atom.size, 0.5)
        first, second = (self.flatten.broadcast(arg, atom.shape).scaled(half) for arg in atom.args)
        return self.rows(first + second), self.rows(first + second.scaled(-np.ones(atom.size)))


class Piece(NamedTuple):
    """A summand as weighted rows of one kind, plus an affine function."""

    kind: str
    rows: AffineRows
    affine: AffineRows | None = None  # its weighted sum is added


def as_piece(summand: Summand, affine: Affine) -> Piece:
    """The kind is "linear", "square", "abs", "norm", "logistic" or "exp"; any other is `Unrecognised`."""
    atom, weights = summand
    kind = type(atom)
    if atom.is_affine():
        return Piece("linear", replace(affine(atom), weights=weights))
    inner = atom.args[0]
    if kind in ENTRYWISE:
        return Piece(ENTRYWISE[kind], replace(affine(inner), weights=weights[outputs(atom)]))
    if kind in (cp.maximum, cp.minimum):
        middle, half_gap = affine.kink(atom)
        signed = weights if kind is cp.maximum else -weights
        return Piece("abs", replace(half_gap, weights=signed), replace(middle, weights=weights))
    if is_two_norm(atom):
        rows = replace(affine(inner), weights=weights[outputs(atom)], groups=outputs(atom))
        return Piece("abs" if inner.size == atom.size else "norm", rows)
    inner, weights = squared(summand)
    while type(inner) is cp.abs or is_two_norm(inner):  # its square is a sum of squares
        weights = weights[outputs(inner)]
        inner = inner.args[0]
    return Piece("square", replace(affine(inner), weights=weights))


def squared(summand: Summand) -> Summand:
    """The u and w for which a summand is sum_i w_i u_i^2."""
    atom, weights = summand
    if isinstance(atom, Power) and atom.p.value == 2:
        return Summand(atom.args[0], weights)
    if type(atom) is cp.quad_over_lin and atom.args[1].is_constant() and atom.args[1].value > 0:
        return Summand(atom.args[0], weights[outputs(atom)] / value_of(atom.args[1]).item())
    if type(atom) is QuadForm and atom.args[1].is_constant():
        matrix = sp.csr_array(value_of(atom.args[1], keep_sparse=True))
        if matrix.count_nonzero() > np.count_nonzero(matrix.diagonal()):
            raise Unrecognised("the matrix of its quad_form is not diagonal")
        return Summand(atom.args[0], weights * matrix.diagonal())
    raise Unrecognised(f"it has the atom {type(atom).__name__}")


class Pieces:
    """An objective, to be minimised.

    Attributes:
        rows: The `AffineRows` of each kind: "square", "abs", "norm", "logistic" and "exp".
        linear: The coefficients of the linear term.
        constant: The constant term.
        others: The summands that are none of these.
    """

    def __init__(self, objective: Expression | None, variables: list[Any]) -> None:
        self.variables = variables
        self.affine = Affine(variables)
        self.size = self.affine.size
        self.rows: dict[str, list[AffineRows]] = defaultdict(list)
        self.linear = np.zeros(self.size)
        self.constant = 0.0
        self.others: list[Summand] = []
        for summand in [] if objective is None else split(objective):
            try:
                self.add(as_piece(summand, self.affine))
            except Unrecognised:
                self.others.append(summand)

    def add(self, piece: Piece) -> None:
        kind, rows, affine = piece
        if kind == "linear":
            affine = rows
        elif rows.weights.any():
            self.rows[kind].append(rows if rows.weights.all() else rows.take(np.flatnonzero(rows.weights)))
        if affine is not None:
            self.linear += affine.weights @ affine.matrix
            self.constant += float(affine.weights @ affine.constant)
