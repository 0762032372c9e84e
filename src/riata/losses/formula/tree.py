"""From cvxpy's tree of an expression to the nodes of derivatives.py."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression
from riata._numerics import jets
from riata._numerics.cones import cvxpy_internals as atoms
from riata.losses.formula.derivatives import (
    Entrywise,
    LinearMap,
    LogSumExp,
    Maximum,
    Node,
    Product,
    WeightedSum,
)

MAX_COMPARED = 16  # entries along the axis of a `max`, which is written out pair by pair
HUBER = type(cp.huber(0))

RULES: dict[type, Callable[..., jets.Derivatives]] = {
    cp.exp: jets.exp,
    cp.log: jets.log,
    cp.entr: jets.entropy,
    cp.logistic: jets.logistic,
}

# Atoms that are written in terms of others
DEFINITIONS: dict[type, Callable[..., Expression]] = {
    cp.abs: lambda _, x: cp.maximum(x, -x),
    cp.minimum: lambda _, *args: -cp.maximum(*(-arg for arg in args)),
    cp.min: lambda atom, x: -cp.max(-x, atom.axis, atom.keepdims),
    cp.log1p: lambda _, x: cp.log(1 + x),
    cp.rel_entr: lambda _, x, y: -cp.entr(x) - cp.multiply(x, cp.log(y)),
    cp.kl_div: lambda _, x, y: cp.rel_entr(x, y) - x + y,
    cp.norm1: lambda atom, x: cp.sum(cp.abs(x), atom.axis, atom.keepdims),
    cp.norm_inf: lambda atom, x: cp.max(cp.abs(x), atom.axis, atom.keepdims),
    cp.quad_over_lin: lambda atom, x, y: cp.multiply(
        cp.sum(cp.square(x), getattr(atom, "axis", None), getattr(atom, "keepdims", False)), cp.inv_pos(y)
    ),
}


class Unreadable(Exception):
    """A loss has no form in NumPy; the message says why."""


def constant_of(expr: Expression) -> Array:
    value = expr.value
    return np.asarray(value.toarray() if sp.issparse(value) else value, dtype=float)


def exponent_of(atom: Expression) -> float:
    return float(atom.p.value)


class TreeReader:
    """Call it on any expression whose one variable is eta."""

    def __init__(self) -> None:
        self._done: dict[int, tuple[Expression, Node]] = {}  # the expression is kept so that its id is too

    def __call__(self, expr: Expression, shape: tuple[int, ...] | None = None) -> Node:
        if id(expr) not in self._done:
            self._done[id(expr)] = (expr, self._read(expr))
        node = self._done[id(expr)][1]
        return node if shape in (None, node.shape) else _combination(shape, [(1.0, node)])

    def _read(self, expr: Expression) -> Node:
        kind = type(expr)
        args = expr.args
        shape = expr.shape
        if expr.is_constant():
            return WeightedSum(shape, (), (), constant_of(expr))
        if isinstance(expr, cp.Variable):
            return Node(shape, ())
        if kind in DEFINITIONS:
            return self(DEFINITIONS[kind](expr, *args), shape)
        if kind in (atoms.AddExpression, atoms.Promote, cp.broadcast_to):
            return _combination(shape, [(1.0, self(arg)) for arg in args])
        if kind is atoms.NegExpression:
            return _combination(shape, [(-1.0, self(args[0]))])
        if kind is atoms.DivExpression and args[1].is_constant():
            return _combination(shape, [(1 / constant_of(args[1]), self(args[0]))])
        if kind is cp.multiply:
            varying, other = args if args[1].is_constant() else args[::-1]
            if other.is_constant():
                return _combination(shape, [(constant_of(other), self(varying))])
            return Product(shape, (self(varying, shape), self(other, shape)))
        if kind is cp.maximum:
            return reduce(lambda a, b: Maximum(shape, (a, b)), [self(arg, shape) for arg in args])
        if kind is cp.max and args[0].size <= MAX_COMPARED * expr.size and isinstance(expr.axis, int):
            count = args[0].shape[expr.axis]
            slices: list[Node] = [
                LinearMap(shape, (self(args[0]),), partial(_slice, k, expr.axis)) for k in range(count)
            ]
            return reduce(lambda a, b: Maximum(shape, (a, b)), slices)
        if kind is cp.log_sum_exp:
            return LogSumExp(shape, (self(args[0]),), expr.axis)
        if kind in RULES:
            return Entrywise(shape, (self(args[0]),), RULES[kind], restricted=kind in (cp.log, cp.entr))
        if kind is HUBER:
            return Entrywise(shape, (self(args[0]),), jets.huber, (float(expr.M.value),))
        if isinstance(expr, atoms.Power):
            return self._power(expr)
        if isinstance(expr, atoms.Pnorm) and expr.p == 2 and expr.axis is not None:
            return self._smooth_norm(expr)
        if expr.is_atom_affine() and kind is not atoms.DivExpression:
            return self._linear(expr)
        raise Unreadable(f"it has the atom {kind.__name__}")

    def _power(self, expr: Expression) -> Node:
        (base,) = expr.args
        p = exponent_of(expr)
        if p == 1:
            return self(base)
        everywhere = p > 1 and (base.is_nonneg() or np.log2(p).is_integer())  # cvxpy's domain for a power
        restricted = not everywhere
        return Entrywise(expr.shape, (self(base),), jets.power, (p,), restricted)

    def _smooth_norm(self, expr: Expression) -> Node:
        """A 2-norm is smooth if a constant entry keeps it from 0, as in the pseudo-Huber loss."""
        inner = self(expr.args[0])
        probe = 1 + np.random.default_rng(0).random(expr.variables()[0].shape)
        constants = (inner.reach(probe) == 0) & (inner.at(probe, probe).value != 0)
        if not constants.any(axis=expr.axis).all():
            raise Unreadable("its 2-norm has a kink at 0")
        squares = cp.sum(cp.square(expr.args[0]), expr.axis, expr.keepdims)
        return Entrywise(expr.shape, (self(squares),), jets.power, (0.5,))

    def _linear(self, expr: Expression) -> Node:
        """The atom's own evaluation, less its value at zero."""
        fixed = [arg.value if arg.is_constant() else None for arg in expr.args]
        args = tuple(self(arg) for arg in expr.args if not arg.is_constant())
        zeros = [np.zeros(arg.shape) for arg in args]
        at_zero = _evaluated(expr.numeric, fixed, zeros).reshape(expr.shape)
        if at_zero.any():  # a stack, rather than a product
            fixed = [None if value is None else 0 * value for value in fixed]
        linear = LinearMap(expr.shape, args, partial(_evaluated, expr.numeric, fixed))
        return WeightedSum(expr.shape, (linear,), (1.0,), at_zero) if at_zero.any() else linear


def _evaluated(numeric: Callable[[list[Any]], Any], fixed: list[Any], varying: list[Array]) -> Array:
    rest = iter(varying)
    return np.asarray(numeric([next(rest) if value is None else value for value in fixed]), dtype=float)


def _slice(place: int, axis: int, arrays: list[Array]) -> Array:
    return np.take(arrays[0], place, axis)


def _combination(shape: tuple[int, ...], parts: list[tuple[Any, Node]]) -> WeightedSum:
    """sum of factor * node, with sums within sums multiplied out."""
    total = WeightedSum(shape, (), (), np.zeros(shape))
    for factor, node in parts:
        inner = (
            node if isinstance(node, WeightedSum) else WeightedSum(node.shape, (node,), (1.0,), np.zeros(()))
        )
        total = replace(
            total,
            args=total.args + inner.args,
            factors=total.factors + tuple(factor * each for each in inner.factors),
            constant=total.constant + factor * inner.constant,
        )
    return total


def summands(expr: Expression, weight: float = 1.0) -> list[tuple[Any, Expression]]:
    """Weights and expressions, such that a scalar `expr` is the total of all their products' entries."""
    kind = type(expr)
    args = expr.args
    if expr.is_constant() or expr.size > 1:
        return [(weight, expr)]
    if kind in (atoms.AddExpression, atoms.Sum, cp.reshape):
        return [part for arg in args for part in summands(arg, weight)]
    if kind is atoms.NegExpression:
        return summands(args[0], -weight)
    if kind is atoms.DivExpression:
        return summands(args[0], weight / constant_of(args[1]).item())
    if kind in (cp.multiply, atoms.MulExpression) and (args[0].is_constant() or args[1].is_constant()):
        varying, fixed = args if args[1].is_constant() else args[::-1]
        if varying.size == 1:
            return summands(varying, weight * constant_of(fixed).item())
        return [(weight * constant_of(fixed).reshape(varying.shape), varying)]
    if kind is cp.norm1:
        return [(weight, cp.abs(args[0]))]
    if kind is cp.quad_over_lin and args[1].is_constant():
        return [(weight / constant_of(args[1]).item(), cp.square(args[0]))]
    is_power_of_norm = isinstance(expr, atoms.Power) and isinstance(args[0], atoms.Pnorm)
    if is_power_of_norm and exponent_of(expr) == args[0].p > 1:
        return [(weight, cp.power(cp.abs(args[0].args[0]), exponent_of(expr)))]
    return [(weight, expr)]
