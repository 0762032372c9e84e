"""A cvxpy expression as a linear map of its leaves: its variables, and its outermost non-linear atoms."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression, Sparse
from riata._numerics.cones import cvxpy_internals as nodes

MAX_ENTRIES = 500_000_000  # in a dense matrix that broadcasting has made: 4 GB
MAX_JACOBIAN = 10_000_000  # entries of a matrix that is found a column at a time
MIN_CALL_COST = 100  # finding a column takes at least as long as this many entries do

# Atoms that only rearrange or repeat entries: applied to the entries' positions, they say how.
REARRANGING = (
    nodes.Index,
    nodes.SpecialIndex,
    nodes.Promote,
    nodes.Hstack,
    nodes.Vstack,
    nodes.Concatenate,
    cp.broadcast_to,
    cp.reshape,
    cp.transpose,
    cp.conj,
    cp.upper_tri,
)


class Unrecognised(Exception):
    """A formula is none of those that riata has a fast path for; the message says why."""


@dataclass(frozen=True)
class LinearForm:
    """sum over leaves of matrix @ leaf, plus a constant. Every expression is flattened in C order."""

    matrices: dict[int, Array | Sparse]  # by the id of the leaf
    constant: Array

    def __add__(self, other: "LinearForm") -> "LinearForm":
        shared = self.matrices.keys() & other.matrices.keys()
        sums = {leaf: self.matrices[leaf] + other.matrices[leaf] for leaf in shared}
        return LinearForm(self.matrices | other.matrices | sums, self.constant + other.constant)

    def mapped(self, matrix: Array | Sparse) -> "LinearForm":
        return LinearForm({leaf: matrix @ own for leaf, own in self.matrices.items()}, matrix @ self.constant)

    def scaled(self, factors: Array) -> "LinearForm":
        return self.mapped(sp.diags_array(factors, format="csr"))

    def take(self, rows: Array) -> "LinearForm":
        if any(len(rows) * own.size > MAX_ENTRIES * own.shape[0] for own in self.matrices.values()):
            raise Unrecognised(f"broadcasting makes an expression of {len(rows):,} entries")
        return LinearForm({leaf: own[rows] for leaf, own in self.matrices.items()}, self.constant[rows])


def value_of(expr: Expression, keep_sparse: bool = False) -> Any:
    """The value of an expression of constants and parameters."""
    if (value := expr.value) is None:
        raise Unrecognised("a parameter has no value")
    if np.iscomplexobj(value):
        raise Unrecognised("it has complex data")
    if sp.issparse(value):
        return sp.csr_array(value, dtype=float) if keep_sparse else value.toarray().astype(float)
    return np.asarray(value, dtype=float)


def reduced_positions(shape: tuple[int, ...], axis: Any) -> Array:
    """For each entry of an array, where it goes when the array is reduced along `axis`."""
    kept = np.sum(np.zeros(shape), axis=axis, keepdims=True)
    return np.broadcast_to(np.arange(kept.size).reshape(kept.shape), shape).ravel()


def sources(expr: Expression) -> Array:
    """For each entry of a `REARRANGING` atom, its place among all the entries of the arguments."""
    starts = np.cumsum([0, *(arg.size for arg in expr.args)])
    places = [start + np.arange(a.size).reshape(a.shape) for start, a in zip(starts, expr.args, strict=False)]
    return np.ravel(expr.numeric(places)).astype(np.intp)


def broadcast_sources(expr: Expression, shape: tuple[int, ...]) -> Array:
    """For each entry of `expr` broadcast to that shape, the entry of `expr` that it repeats."""
    return np.broadcast_to(np.arange(expr.size).reshape(expr.shape), shape).ravel()


class Flattener:
    """Call it on any expression. `leaves` collects the leaves that it meets, by id."""

    def __init__(self) -> None:
        self.leaves: dict[int, Expression] = {}
        # An expression that is used twice is flattened once. It is kept, so that no other takes its id.
        self._done: dict[int, tuple[Expression, LinearForm]] = {}

    def __call__(self, expr: Expression) -> LinearForm:
        if id(expr) not in self._done:
            self._done[id(expr)] = (expr, self._flatten(expr))
        return self._done[id(expr)][1]

    def _flatten(self, expr: Expression) -> LinearForm:
        kind = type(expr)
        args = expr.args
        if expr.is_constant():
            return LinearForm({}, value_of(expr).ravel())
        if kind is nodes.AddExpression:
            return self._added([self.broadcast(arg, expr.shape) for arg in args])
        if kind is nodes.NegExpression:
            return self(args[0]).scaled(np.full(expr.size, -1.0))
        if kind in (cp.multiply, nodes.DivExpression):
            varying, fixed = args if args[1].is_constant() else args[::-1]
            factors = np.broadcast_to(value_of(fixed), expr.shape).ravel()
            dividing = kind is nodes.DivExpression
            return self.broadcast(varying, expr.shape).scaled(1 / factors if dividing else factors)
        if kind is nodes.MulExpression and max(arg.ndim for arg in args) <= 2:
            return self._product(*args)
        if kind is nodes.Sum:
            rows = reduced_positions(args[0].shape, expr.axis)
            return self(args[0]).mapped(sp.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows))))))
        if kind in REARRANGING:
            return self._rearranged(expr)
        if kind is cp.max and args[0].size == 1:  # how cvxpy writes the 1-norm of a one-column matrix
            return self(args[0])
        if not isinstance(expr, cp.Variable | nodes.Atom):
            raise Unrecognised(f"it has the expression {kind.__name__}")
        if (argument := linear_argument(expr)) is not None:
            return self(argument).mapped(jacobian(expr, argument))
        self.leaves[expr.id] = expr
        return LinearForm({expr.id: sp.eye_array(expr.size, format="csr")}, np.zeros(expr.size))

    @staticmethod
    def _added(parts: list[LinearForm]) -> LinearForm:
        while len(parts) > 1:  # in pairs, so that a sum of thousands of terms is not quadratic
            unpaired = parts[-1:] if len(parts) % 2 else []
            parts = [a + b for a, b in zip(parts[::2], parts[1::2], strict=False)] + unpaired
        return parts[0]

    def broadcast(self, expr: Expression, shape: tuple[int, ...]) -> LinearForm:
        if expr.shape == shape:
            return self(expr)
        return self(expr).take(broadcast_sources(expr, shape))

    def _product(self, left: Expression, right: Expression) -> LinearForm:
        """vec(M V) = (M kron I) vec(V), and vec(V M) = (I kron M') vec(V)."""
        fixed, varying = (left, right) if left.is_constant() else (right, left)
        matrix = value_of(fixed, keep_sparse=True)
        if matrix.ndim < 2:
            matrix = matrix.reshape(1, -1)
        elif fixed is right:
            matrix = matrix.T
        copies = varying.size // matrix.shape[1]
        if copies > 1:
            pair = (matrix, sp.eye_array(copies))
            matrix = sp.kron(*(pair if fixed is left else pair[::-1]), format="csr")
        if isinstance(varying, cp.Variable):  # the usual X @ b, with no product and no copy
            self(varying)
            return LinearForm({varying.id: matrix}, np.zeros(matrix.shape[0]))
        return self(varying).mapped(matrix)

    def _rearranged(self, expr: Expression) -> LinearForm:
        if len(expr.args) == 1:
            return self(expr.args[0]).take(sources(expr))
        starts = np.cumsum([0, *(arg.size for arg in expr.args)])
        choice = sp.eye_array(starts[-1], format="csr")[sources(expr)].tocsc()
        spans = zip(expr.args, starts, starts[1:], strict=False)
        return self._added([self(arg).mapped(choice[:, start:end].tocsr()) for arg, start, end in spans])


def linear_argument(atom: Expression) -> Expression | None:
    """The one argument that varies, if the atom is linear in it and small enough for `jacobian`."""
    varying = [arg for arg in atom.args if not arg.is_constant()]
    if len(varying) != 1 or not atom.is_atom_affine() or atom.is_complex():
        return None
    return varying[0] if max(atom.size, MIN_CALL_COST) * varying[0].size <= MAX_JACOBIAN else None


def jacobian(atom: Expression, argument: Expression) -> Sparse:
    """The matrix of an atom such as cumsum, trace or convolve, from its value at each unit vector."""
    unit = np.zeros(argument.shape)
    values = [unit if arg is argument else value_of(arg) for arg in atom.args]
    rows = []
    entries = []
    for place in range(unit.size):
        unit.flat[place] = 1.0
        image = atom.numeric(values)
        column = np.ravel(image.toarray() if sp.issparse(image) else image)
        rows.append(np.flatnonzero(column))
        entries.append(column[rows[-1]])
        unit.flat[place] = 0.0
    starts = np.cumsum([0, *map(len, rows)])
    return sp.csc_array(
        (np.concatenate(entries), np.concatenate(rows), starts), (atom.size, unit.size)
    ).tocsr()
