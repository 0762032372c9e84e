"""The penalty sum_g data ||x_g|| + ||roughness_g * x_g||, and its derivatives where it is smooth.

x holds the flat coefficients, then the intercept. For a norm t = ||q x||, with s = q^2 x / t, the
gradient is s and the Hessian is (diag(q^2) - s s') / t.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import kernel, vector_kernel
from riata.penalties.components import KernelGroups, TwoNorms, shrink
from riata.problem import Problem


class Bends(NamedTuple):
    """Within each component that is not zero, the Hessian is diag(diagonal) - axes' axes."""

    gradient: Array
    diagonal: Array
    axes: Array


@dataclass(frozen=True, eq=False)
class Norms:
    """Component g is x[bounds[g, 0]:bounds[g, 1]]. The other arrays have an entry for each entry of x."""

    bounds: Array
    owner: Array  # the component, or -1
    roughness: Array
    scales: Array  # the root mean square of the column
    data: float  # 1 for orthonormal columns with both penalties; otherwise 0

    @classmethod
    def of(cls, problem: Problem) -> "Norms":
        (term,), size = problem.terms, problem.size + problem.width
        assert isinstance(term, KernelGroups | TwoNorms)
        firsts, counts = term.members[term.starts[:-1]], np.diff(term.starts)
        owner, roughness, scales = np.full(size, -1), np.ones(size), np.ones(size)
        owner[term.members] = np.repeat(np.arange(len(counts)), counts)
        if both := isinstance(term, TwoNorms):
            roughness[term.members] = term.roughness
        else:
            scales[: problem.size] = term.scales
        return cls(np.column_stack([firsts, firsts + counts]), owner, roughness, scales, float(both))

    def each(self, x: Array) -> Array:
        """The penalty of each component."""
        return _each(x, self.bounds, self.roughness, self.data)

    def step(self, g: int | None, x: Array, gradient: Array, lam: float, stiffness: float) -> Array:
        """A proximal gradient step on component g, or on all, for curvature `stiffness` on a unit column."""
        held = self.owner >= 0 if g is None else slice(*self.bounds[g])
        starts = np.append(0, np.diff(self.bounds if g is None else self.bounds[g]).cumsum())
        scales, step, result = self.scales[held], lam / stiffness, x.copy()
        target = scales * x[held] - gradient[held] / (scales * stiffness)
        result[held] = shrink(target, self.roughness[held] / scales, starts, step, self.data * step) / scales
        return result

    def uncross(self, x: Array, origin: Array) -> bool:
        """Zero each component of x that would pass through zero from `origin`; say whether any did."""
        return _uncross(x, origin, self.bounds, self.scales)

    def bends(self, x: Array, lam: float) -> Bends:
        return Bends(*_bends(x, self.bounds, self.roughness, self.data, float(lam)))

    def apply(self, bends: Bends, direction: Array) -> Array:
        return _apply(direction, self.bounds, bends.diagonal, bends.axes)

    def added(self, bends: Bends, gram: Array, places: Array, index: Array) -> Array:
        """The upper triangle of gram[places, places] plus the Hessian on the entries `index` of x."""
        return _added(gram, places, index, self.owner, bends.diagonal, bends.axes)


@vector_kernel
def _each(x: Array, bounds: Array, roughness: Array, data: float) -> Array:
    sizes = np.empty(len(bounds))
    for g in range(len(bounds)):
        plain, rough = 0.0, 0.0
        for k in range(bounds[g, 0], bounds[g, 1]):
            plain += x[k] * x[k]
            rough += (roughness[k] * x[k]) ** 2
        sizes[g] = data * np.sqrt(plain) + np.sqrt(rough)
    return sizes


@vector_kernel
def _uncross(x: Array, origin: Array, bounds: Array, scales: Array) -> bool:
    crossed = False
    for g in range(len(bounds)):
        along = 0.0
        for k in range(bounds[g, 0], bounds[g, 1]):
            along += x[k] * origin[k] * scales[k] ** 2
        for k in range(bounds[g, 0], bounds[g, 1] if along <= 0 else 0):
            crossed |= x[k] != 0
            x[k] = 0.0
    return crossed


@vector_kernel
def _bends(x: Array, bounds: Array, roughness: Array, data: float, lam: float) -> tuple[Array, Array, Array]:
    gradient, diagonal, axes = np.zeros(len(x)), np.zeros(len(x)), np.zeros((2, len(x)))
    plain = _each(x, bounds, np.zeros(len(x)), 1.0)
    rough = _each(x, bounds, roughness, 0.0)
    for g in range(len(bounds)):
        first, second = lam * data / plain[g], lam / rough[g]
        for k in range(bounds[g, 0], bounds[g, 1] if plain[g] > 0 else 0):
            diagonal[k] = first + second * roughness[k] ** 2
            gradient[k] = diagonal[k] * x[k]
            axes[0, k] = np.sqrt(first) / plain[g] * x[k]
            axes[1, k] = np.sqrt(second) / rough[g] * x[k] * roughness[k] ** 2
    return gradient, diagonal, axes


@vector_kernel
def _apply(direction: Array, bounds: Array, diagonal: Array, axes: Array) -> Array:
    image = np.zeros(len(direction))
    for g in range(len(bounds)):
        first, second = 0.0, 0.0
        for k in range(bounds[g, 0], bounds[g, 1]):
            first += axes[0, k] * direction[k]
            second += axes[1, k] * direction[k]
        for k in range(bounds[g, 0], bounds[g, 1]):
            image[k] = diagonal[k] * direction[k] - first * axes[0, k] - second * axes[1, k]
    return image


@kernel
def _added(gram: Array, places: Array, index: Array, owner: Array, diagonal: Array, axes: Array) -> Array:
    total = np.zeros((len(index), len(index)))
    for a in range(len(index)):
        i = index[a]
        for b in range(a, len(index)):
            j = index[b]
            total[a, b] = gram[places[a], places[b]]
            if owner[i] == owner[j]:
                total[a, b] -= axes[0, i] * axes[0, j] + axes[1, i] * axes[1, j]
        total[a, a] += diagonal[i]
    return total
