"""An objective as a linear term plus weighted functions of affine maps of z, the stacked variables."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression, Sparse
from riata._numerics.cones.cvxpy_internals import Pnorm, Power, QuadForm
from riata.interop.recognition.linear import Flattener, LinearForm, Unrecognised, reduced_positions, value_of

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
        return np.asarray((self.matrix != 0).sum(axis=1))

    def take(self, rows: Array) -> "AffineRows":
        return AffineRows(self.matrix[rows], self.constant[rows], self.weights[rows], self.groups[rows])

    def entries(self, per_row: int) -> tuple[Array, Array]:
        """The columns and values of the non-zeros, a row for each row, given that each has `per_row`."""
        matrix = sp.csr_array(self.matrix, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix.indices.reshape(-1, per_row), matrix.data.reshape(-1, per_row)


def joined(blocks: list[Any], axis: int) -> Array | Sparse:
    """The blocks side by side (or one above another): dense if most of the entries come from dense ones."""
    if len(blocks) == 1:
        return blocks[0]
    dense = sum(block.size for block in blocks if not sp.issparse(block))
    if 2 * dense > sum(block.shape[0] * block.shape[1] for block in blocks):
        return np.concatenate([block.toarray() if sp.issparse(block) else block for block in blocks], axis)
    return (sp.hstack if axis else sp.vstack)([sp.csr_array(block) for block in blocks], format="csr")


class Pieces:
    """The objective, to be minimised, less its constant.

    Attributes:
        rows: The `AffineRows` of each kind: "square", "abs", "norm", "logistic" and "exp".
        linear: The coefficients of the linear term.
    """

    def __init__(self, objective: Expression, variables: list[Any]) -> None:
        self.variables = variables
        self.flatten = Flattener()
        self.size = sum(variable.size for variable in variables)
        self.rows: dict[str, list[AffineRows]] = defaultdict(list)
        self.linear = np.zeros(self.size)
        self._add_sum(objective, np.ones(1))

    def _add_sum(self, expr: Expression, weights: Array) -> None:
        outer = self.flatten(expr).mapped(sp.csr_array(weights[None]))
        self.linear += sp.csr_array(self._over_variables(outer)).toarray()[0]
        for leaf, row in outer.matrices.items():
            if not isinstance(atom := self.flatten.leaves[leaf], cp.Variable):
                self._add_atom(atom, sp.csr_array(row).toarray()[0])

    def _add_atom(self, atom: Expression, weights: Array) -> None:
        inner = atom.args[0]
        if ENTRYWISE.get(type(atom)) == "abs" and inner.is_nonneg() and not inner.is_affine():
            self._add_sum(inner, weights[_outputs(atom)])  # as in mixed_norm, the 1-norm of some 2-norms
        elif type(atom) in ENTRYWISE:
            self._add(ENTRYWISE[type(atom)], inner, weights[_outputs(atom)])
        elif _is_two_norm(atom):
            self._add("norm", inner, weights[_outputs(atom)], _outputs(atom))
        elif isinstance(atom, Power) and atom.p.value == 2:
            self._add_squares(inner, weights)
        elif type(atom) is cp.quad_over_lin and atom.args[1].is_constant() and atom.args[1].value > 0:
            self._add_squares(inner, weights[_outputs(atom)] / value_of(atom.args[1]).item())
        elif type(atom) is QuadForm and atom.args[1].is_constant():
            matrix = sp.csr_array(value_of(atom.args[1], keep_sparse=True))
            if matrix.count_nonzero() > np.count_nonzero(matrix.diagonal()):
                raise Unrecognised("the matrix of its quad_form is not diagonal")
            self._add_squares(inner, weights * matrix.diagonal())
        else:
            raise Unrecognised(f"it has the atom {type(atom).__name__}")

    def _add_squares(self, expr: Expression, weights: Array) -> None:
        if type(expr) is cp.abs or _is_two_norm(expr):  # its square is a sum of squares
            self._add_squares(expr.args[0], weights[_outputs(expr)])
        else:
            self._add("square", expr, weights)

    def _add(self, kind: str, expr: Expression, weights: Array, groups: Array | None = None) -> None:
        linear = self.flatten(expr)
        for leaf in linear.matrices:
            if not isinstance(atom := self.flatten.leaves[leaf], cp.Variable):
                raise Unrecognised(f"it has the atom {type(atom).__name__} inside another")
        groups = np.arange(len(weights)) if groups is None else groups
        rows = AffineRows(self._over_variables(linear), linear.constant, weights, groups)
        if weights.any():
            self.rows[kind].append(rows if weights.all() else rows.take(np.flatnonzero(weights)))

    def _over_variables(self, linear: LinearForm) -> Array | Sparse:
        count = len(linear.constant)
        blocks = [linear.matrices.get(variable.id) for variable in self.variables]
        pairs = zip(blocks, self.variables, strict=True)
        return joined(
            [sp.csr_array((count, v.size)) if block is None else block for block, v in pairs], axis=1
        )


def _is_two_norm(expr: Expression) -> bool:
    return isinstance(expr, Pnorm) and expr.p == 2


def _outputs(atom: Expression) -> Array:
    """The entry of the atom that each entry of its first argument feeds."""
    inner = atom.args[0]
    return reduced_positions(inner.shape, atom.axis) if hasattr(atom, "axis") else np.arange(inner.size)
