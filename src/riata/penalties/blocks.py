"""The block-separable part of a penalty, as plain arrays over the flat coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, frozen
from riata._numerics.jit import kernel
from riata._numerics.penalty_table import folded_slope


class Level(NamedTuple):
    """A weight that moves along the path: fixed + rate * lam, entry by entry."""

    fixed: Array
    rate: Array

    def at(self, lam: float) -> Array:
        return self.fixed + lam * self.rate

    def plus(self, other: "Level") -> "Level":
        return Level(frozen(self.fixed + other.fixed), frozen(self.rate + other.rate))

    @property
    def present(self) -> Array:
        return (self.fixed > 0) | (self.rate > 0)


@dataclass(frozen=True, eq=False)
class Blocks:
    """sum_j [l1_j |b_j| + l2_j b_j^2 / 2 + F(|b_j|; folded_j)] + sum_g group_g ||b_g||, lower <= b <= upper.

    F(t; a) is the folded concave penalty with F(0) = 0 and slope clip((gamma a - t) / (gamma - flat), 0, a):
    MCP if flat = 0, SCAD if flat = 1. Group g is members[starts[g]:starts[g + 1]]. Groups are disjoint and
    hold no bounded coefficient. All arrays are contiguous and read-only.
    """

    l1: Level
    l2: Level
    folded: Level
    lower: Array
    upper: Array
    members: Array
    starts: Array
    group: Level
    gamma: float = np.inf
    flat: float = 0.0

    @classmethod
    def empty(cls, size: int) -> "Blocks":
        zeros = frozen(np.zeros(size))
        none = frozen(np.zeros(0))
        off = Level(zeros, zeros)
        lower = frozen(np.full(size, -np.inf))
        upper = frozen(np.full(size, np.inf))
        members = frozen(np.zeros(0, np.intp))
        starts = frozen(np.zeros(1, np.intp))
        return cls(off, off, off, lower, upper, members, starts, Level(none, none))

    @property
    def has_groups(self) -> bool:
        return len(self.members) > 0

    @property
    def has_folded(self) -> bool:
        return self.gamma < np.inf

    @cached_property
    def bounded(self) -> Array:
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    @cached_property
    def group_of(self) -> Array:
        """The group of each entry of `members`."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @cached_property
    def grouped(self) -> Array:
        inside = np.zeros(len(self.lower), dtype=bool)
        inside[self.members] = True
        return inside

    @cached_property
    def shrunk(self) -> Array:
        """The coefficients whose penalty grows with lam."""
        grows = (self.l1.rate > 0) | (self.l2.rate > 0) | (self.folded.rate > 0)
        grows[self.members] |= self.group.rate[self.group_of] > 0
        return grows

    @cached_property
    def free(self) -> Array:
        """The coefficients with no penalty and no bound."""
        return ~(self.l1.present | self.l2.present | self.folded.present | self.bounded | self.grouped)

    def group_norms(self, values: Array) -> Array:
        squares = np.square(values[self.members], dtype=float)
        return np.sqrt(np.bincount(self.group_of, squares, len(self.starts) - 1))

    def kink(self, lam: float) -> Array:
        """The slope of the l1 and group parts as each coefficient alone leaves zero."""
        slopes = self.l1.at(lam)
        slopes[self.members] += self.group.at(lam)[self.group_of]
        return slopes

    def threshold(self, coef: Array, lam: float) -> Array:
        """The slope in |b_j| of the l1 and folded parts."""
        if not self.has_folded:
            return self.l1.at(lam)
        return self.l1.at(lam) + folded_slopes(coef, self.folded.at(lam), self.gamma, self.flat)

    def lam_max(self, coef: Array, gradient: Array) -> float | None:
        """The least lam at which the null model `coef`, with that loss gradient, is optimal; None if none."""
        descent = -(gradient + self.l2.fixed * coef) * self.shrunk
        blocked = np.where(descent > 0, coef >= self.upper, coef <= self.lower)
        slope = self.l1.plus(self.folded)
        # A bound may hold a null coefficient away from zero, where the ridge term has a slope too.
        slope = Level(slope.fixed, slope.rate + self.l2.rate * abs(coef))
        least = self.least_lam(np.where(blocked, 0.0, abs(descent)), slope, self.group)
        return least if np.isfinite(least) else None

    def least_lam(self, descent: Array, l1: Level, group: Level) -> float:
        """The least lam with ||S(descent_g, l1(lam))|| <= group(lam) in each group; alone, group = 0.

        S is the soft threshold, and `descent` holds the size of each entry of the gradient.
        """
        if not self.has_groups:
            return ratio(descent - l1.fixed, l1.rate)
        alone = ratio((descent - l1.fixed)[~self.grouped], l1.rate[~self.grouped])

        def excess(lam: float) -> Array:
            return self.group_norms(np.maximum(descent - l1.at(lam), 0)) - group.at(lam)

        if not l1.rate[self.members].any():
            return max(alone, ratio(excess(0.0), group.rate))
        # Non-negative floats are ordered as their bits are, so 63 halvings find the exact one.
        low = -1
        high = int(np.float64(1e300).view(np.int64))
        if (excess(1e300) > 0).any():
            return np.inf
        while high - low > 1:
            middle = (low + high) // 2
            fails = (excess(float(np.int64(middle).view(np.float64))) > 0).any()
            if fails:
                low = middle
            else:
                high = middle
        return max(alone, float(np.int64(high).view(np.float64)))


def folded_value(coef: Array, level: Array, gamma: float, flat: float) -> float:
    """sum_j F(|b_j|; level_j), for SCAD (flat = 1) or MCP (flat = 0)."""
    size = np.minimum(abs(coef), gamma * level)
    beyond_flat = np.maximum(size - flat * level, 0)
    return float(level @ size - beyond_flat @ beyond_flat / (2 * (gamma - flat)))


def folded_slopes(coef: Array, level: Array, gamma: float, flat: float) -> Array:
    """The slope of each F(|b_j|; level_j) in |b_j|."""
    slopes = np.abs(coef, dtype=float)
    _to_folded_slopes(slopes, frozen(level), gamma, flat)
    return slopes


@kernel
def _to_folded_slopes(sizes: Array, level: Array, gamma: float, flat: float) -> None:
    for j in range(len(sizes)):
        sizes[j] = folded_slope(sizes[j], level[j], gamma, flat)


def ratio(excess: Array, rate: Array) -> float:
    """The least lam >= 0 with excess <= lam * rate everywhere."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.fmax.reduce(excess / rate, initial=0.0))  # which passes over 0 / 0
