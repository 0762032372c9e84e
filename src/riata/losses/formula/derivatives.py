"""The nodes of an expression in eta. Each gives its value and two derivatives along a direction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

from riata._common.arrays import Array
from riata._numerics.jets import Derivatives


@dataclass(frozen=True, eq=False)
class Node:
    """eta itself, and the base class of the functions of it."""

    shape: tuple[int, ...]
    args: tuple["Node", ...]

    def at(self, eta: Array, direction: Array) -> Derivatives:
        return Derivatives(eta, direction, np.zeros(self.shape))

    def reach(self, direction: Array) -> Array:
        """The first derivative if every non-linear atom had a slope of no special value.

        It shows which entries of eta each entry can depend on, at any eta.
        """
        return direction

    def generic_slopes(self, place: int = 0) -> Array:
        return 1 + np.random.default_rng([place, len(self.args)]).random(self.args[place].shape)

    @property
    def piecewise_linear(self) -> bool:
        return all(arg.piecewise_linear for arg in self.args)

    def nodes(self) -> list["Node"]:
        """Every node from here down, each after its arguments."""
        return list(dict.fromkeys([*(node for arg in self.args for node in arg.nodes()), self]))


@dataclass(frozen=True, eq=False)
class WeightedSum(Node):
    """constant + sum_k factor_k arg_k, entry by entry."""

    factors: tuple[Any, ...]
    constant: Array

    def at(self, eta: Array, direction: Array) -> Derivatives:
        value = self.constant
        first = second = np.zeros(self.shape)
        for factor, arg in zip(self.factors, self.args, strict=True):
            part = arg.at(eta, direction)
            value = value + factor * part.value
            first = first + factor * part.first
            second = second + factor * part.second
        return Derivatives(value, first, second)

    def reach(self, direction: Array) -> Array:
        parts = (factor * arg.reach(direction) for factor, arg in zip(self.factors, self.args, strict=True))
        return sum(parts, np.zeros(self.shape))


@dataclass(frozen=True, eq=False)
class LinearMap(Node):
    """Any other affine atom. `apply` takes a list of arrays, one for each argument, and is linear in them."""

    apply: Callable[[list[Array]], Array]

    def at(self, eta: Array, direction: Array) -> Derivatives:
        parts = zip(*(arg.at(eta, direction) for arg in self.args), strict=True)
        return Derivatives(*(np.reshape(self.apply(list(part)), self.shape) for part in parts))

    def reach(self, direction: Array) -> Array:
        return np.reshape(self.apply([arg.reach(direction) for arg in self.args]), self.shape)


@dataclass(frozen=True, eq=False)
class Curved(Node):
    """A node that is neither affine nor piecewise linear."""

    def reach(self, direction: Array) -> Array:
        parts = (self.generic_slopes(k) * arg.reach(direction) for k, arg in enumerate(self.args))
        return sum(parts, np.zeros(self.shape))

    @property
    def piecewise_linear(self) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class Entrywise(Curved):
    """rule(arg, *parameters), by the chain rule."""

    rule: Callable[..., Derivatives]
    parameters: tuple[float, ...] = ()
    restricted: bool = False  # whether its domain, arg >= 0, may be left

    def at(self, eta: Array, direction: Array) -> Derivatives:
        inner = self.args[0].at(eta, direction)
        outer = self.rule(inner.value, *self.parameters)
        value = np.where(inner.value < 0, np.nan, outer.value) if self.restricted else outer.value
        second = outer.second * inner.first**2 + outer.first * inner.second
        return Derivatives(value, outer.first * inner.first, second)


@dataclass(frozen=True, eq=False)
class Product(Curved):
    def at(self, eta: Array, direction: Array) -> Derivatives:
        a, b = (arg.at(eta, direction) for arg in self.args)
        second = a.second * b.value + 2 * a.first * b.first + a.value * b.second
        return Derivatives(a.value * b.value, a.first * b.value + a.value * b.first, second)


@dataclass(frozen=True, eq=False)
class LogSumExp(Curved):
    axis: Any

    def at(self, eta: Array, direction: Array) -> Derivatives:
        inner = self.args[0].at(eta, direction)
        value = logsumexp(inner.value, self.axis, keepdims=True)
        shares = np.exp(inner.value - value)
        first = np.sum(shares * inner.first, self.axis, keepdims=True)
        second = np.sum(shares * (inner.second + (inner.first - first) ** 2), self.axis)
        return Derivatives(*(np.reshape(part, self.shape) for part in (value, first, second)))

    def reach(self, direction: Array) -> Array:
        return np.sum(self.generic_slopes() * self.args[0].reach(direction), self.axis).reshape(self.shape)


@dataclass(frozen=True, eq=False)
class Maximum(Node):
    """The larger of two arguments."""

    def at(self, eta: Array, direction: Array) -> Derivatives:
        a, b = (arg.at(eta, direction) for arg in self.args)
        larger = a.value >= b.value
        first = np.where(larger, a.first, b.first)
        return Derivatives(np.maximum(a.value, b.value), first, np.where(larger, a.second, b.second))

    def reach(self, direction: Array) -> Array:
        a, b = (self.generic_slopes(k) * arg.reach(direction) for k, arg in enumerate(self.args))
        return a + b
