"""A scalar cvxpy expression as a weighted sum of atoms."""

from collections.abc import Iterator
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from riata._common.arrays import Array, Expression
from riata._numerics.cones import cvxpy_internals as nodes
from riata.problem.reading.linear import (
    REARRANGING,
    broadcast_sources,
    jacobian,
    linear_argument,
    reduced_positions,
    sources,
    value_of,
)


class Summand(NamedTuple):
    """sum_i w_i atom_i, with the atom's entries in C order."""

    atom: Expression
    weights: Array

    @property
    def expr(self) -> Expression:
        return cp.sum(cp.multiply(self.weights.reshape(self.atom.shape), self.atom))


def split(expr: Expression, weights: Array | None = None) -> list[Summand]:
    """The summands of a weighted sum of the entries of `expr`. Each is affine, or one outermost atom.

    The weights are passed down the tree, so no matrix is formed. An atom that occurs twice is one summand.
    """
    found: dict[int, Summand] = {}
    pending = [Summand(expr, np.ones(expr.size) if weights is None else weights)]
    while pending:
        summand = pending.pop()
        if parts := list(_parts(*summand)):
            pending += reversed(parts)
            continue
        if earlier := found.get(id(summand.atom)):
            summand = Summand(summand.atom, earlier.weights + summand.weights)
        found[id(summand.atom)] = summand
    return list(found.values())


def _parts(expr: Expression, weights: Array) -> Iterator[Summand]:
    """One level down; nothing if `expr` does not split."""
    kind = type(expr)
    args = expr.args
    if expr.is_affine():
        return
    if kind is nodes.AddExpression:
        yield from (_before_broadcast(arg, expr.shape, weights) for arg in args)
    elif kind is nodes.NegExpression:
        yield Summand(args[0], -weights)
    elif kind in (cp.multiply, nodes.DivExpression) and any(arg.is_constant() for arg in args):
        varying, fixed = args if args[1].is_constant() else args[::-1]
        factors = np.broadcast_to(value_of(fixed), expr.shape).ravel()
        if kind is cp.multiply or fixed is args[1]:
            scaled = weights * factors if kind is cp.multiply else weights / factors
            yield _before_broadcast(varying, expr.shape, scaled)
    elif kind is nodes.MulExpression and max(arg.ndim for arg in args) <= 2:
        yield from _before_product(args[0], args[1], weights)
    elif kind is nodes.Sum or (kind in (cp.abs, cp.norm1) and _is_nonneg_atom(args[0])):
        yield Summand(args[0], weights[outputs(expr)])  # as in mixed_norm, the 1-norm of some 2-norms
    elif kind in REARRANGING:
        ends = np.cumsum([arg.size for arg in args])
        yield from map(Summand, args, np.split(np.bincount(sources(expr), weights, ends[-1]), ends[:-1]))
    elif (kind is cp.max and args[0].size == expr.size) or (
        isinstance(expr, nodes.Power) and expr.p.value == 1
    ):
        yield Summand(args[0], weights)
    elif (argument := linear_argument(expr)) is not None:
        yield Summand(argument, weights @ jacobian(expr, argument))


def _is_nonneg_atom(expr: Expression) -> bool:
    return expr.is_nonneg() and not expr.is_affine()


def _before_broadcast(expr: Expression, shape: tuple[int, ...], weights: Array) -> Summand:
    if expr.shape == shape:
        return Summand(expr, weights)
    return Summand(expr, np.bincount(broadcast_sources(expr, shape), weights, expr.size))


def _before_product(left: Expression, right: Expression, weights: Array) -> Iterator[Summand]:
    """<W, M V> = <M' W, V>, and <W, V M> = <W M', V>."""
    if left.is_constant():
        matrix = value_of(left, keep_sparse=True).reshape(-1, right.shape[0])
        yield Summand(right, np.ravel(matrix.T @ weights.reshape(matrix.shape[0], -1)))
    elif right.is_constant():
        matrix = value_of(right, keep_sparse=True).reshape(left.shape[-1], -1)
        yield Summand(left, np.ravel(weights.reshape(-1, matrix.shape[1]) @ matrix.T))


def is_two_norm(expr: Expression) -> bool:
    return isinstance(expr, nodes.Pnorm) and expr.p == 2


def outputs(atom: Expression) -> Array:
    """The entry of the atom that each entry of its first argument feeds."""
    inner = atom.args[0]
    if atom.size == 1:
        return np.zeros(inner.size, np.intp)
    return reduced_positions(inner.shape, atom.axis) if hasattr(atom, "axis") else np.arange(inner.size)
