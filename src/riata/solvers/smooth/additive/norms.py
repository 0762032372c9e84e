"""The penalty sum_g data ||x_g|| + ||roughness_g * x_g||, and its derivatives where it is smooth.

x holds the flat coefficients, then the intercept.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.group_norms import norm_derivatives
from riata._numerics.jit import kernel, vector_kernel
from riata.penalties.components import KernelGroups, TwoNorms, shrink
from riata.problem import Problem


class ComponentHessian(NamedTuple):
    """Within each component that is not zero, diag(diagonal) - r r' - s s'. The gradient is diagonal * x."""

    diagonal: Array
    data_radial: Array  # r, from the data norm
    kernel_radial: Array  # s, from the kernel norm


@dataclass(frozen=True, eq=False)
class ComponentNorms:
    """Component g is x[bounds[g, 0]:bounds[g, 1]]. The other arrays have an entry for each entry of x."""

    bounds: Array
    component: Array  # or -1
    roughness: Array
    scales: Array  # the root mean square of the column
    data: float  # 1 for orthonormal columns with both penalties; otherwise 0

    @classmethod
    def of(cls, problem: Problem) -> "ComponentNorms":
        (term,) = problem.terms
        assert isinstance(term, KernelGroups | TwoNorms)
        size = problem.size + problem.width
        firsts = term.members[term.starts[:-1]]
        counts = np.diff(term.starts)
        component = np.full(size, -1)
        component[term.members] = np.repeat(np.arange(len(counts)), counts)
        roughness = np.ones(size)
        scales = np.ones(size)
        if isinstance(term, TwoNorms):
            roughness[term.members] = term.roughness
        else:
            scales[: problem.size] = term.scales
        bounds = np.column_stack([firsts, firsts + counts])
        return cls(bounds, component, roughness, scales, float(isinstance(term, TwoNorms)))

    def values(self, x: Array) -> Array:
        """The penalty of each component."""
        return _values(x, self.bounds, self.roughness, self.data)

    def prox_step(self, g: int | None, x: Array, gradient: Array, lam: float, lipschitz: float) -> Array:
        """A proximal gradient step on component g, or on all, for curvature `lipschitz` on a unit column."""
        entries = self.component >= 0 if g is None else slice(*self.bounds[g])
        starts = np.append(0, np.diff(self.bounds if g is None else self.bounds[g]).cumsum())
        scales = self.scales[entries]
        step = lam / lipschitz
        target = scales * x[entries] - gradient[entries] / (scales * lipschitz)
        result = x.copy()
        result[entries] = shrink(target, self.roughness[entries] / scales, starts, step, self.data * step)
        result[entries] /= scales
        return result

    def stop_at_zero(self, x: Array, origin: Array) -> bool:
        """Zero each component of x that would pass through zero from `origin`; say whether any did."""
        return _stop_at_zero(x, origin, self.bounds, self.scales)

    def hessian(self, x: Array, lam: float) -> ComponentHessian:
        weights = np.full(len(self.bounds), float(lam))
        rough = norm_derivatives(x, self.component, weights, self.roughness)
        if not self.data:
            return ComponentHessian(rough.diagonal, np.zeros(len(x)), rough.radial)
        plain = norm_derivatives(x, self.component, weights, self.scales)
        return ComponentHessian(plain.diagonal + rough.diagonal, plain.radial, rough.radial)

    def times(self, hessian: ComponentHessian, direction: Array) -> Array:
        return _times(direction, self.bounds, *hessian)

    def plus_gram(self, hessian: ComponentHessian, gram: Array, places: Array, index: Array) -> Array:
        """The upper triangle of gram[places, places] plus the Hessian on the entries `index` of x."""
        return _plus_gram(gram, places, index, self.component, *hessian)


@vector_kernel
def _values(x: Array, bounds: Array, roughness: Array, data: float) -> Array:
    values = np.empty(len(bounds))
    for g in range(len(bounds)):
        plain = 0.0
        rough = 0.0
        for k in range(bounds[g, 0], bounds[g, 1]):
            plain += x[k] * x[k]
            rough += (roughness[k] * x[k]) ** 2
        values[g] = data * np.sqrt(plain) + np.sqrt(rough)
    return values


@vector_kernel
def _stop_at_zero(x: Array, origin: Array, bounds: Array, scales: Array) -> bool:
    crossed = False
    for g in range(len(bounds)):
        inner = 0.0
        for k in range(bounds[g, 0], bounds[g, 1]):
            inner += x[k] * origin[k] * scales[k] ** 2
        if inner <= 0:
            for k in range(bounds[g, 0], bounds[g, 1]):
                crossed |= x[k] != 0
                x[k] = 0.0
    return crossed


@vector_kernel
def _times(direction: Array, bounds: Array, diagonal: Array, r: Array, s: Array) -> Array:
    product = diagonal * direction
    for g in range(len(bounds)):
        along_r = 0.0
        along_s = 0.0
        for k in range(bounds[g, 0], bounds[g, 1]):
            along_r += r[k] * direction[k]
            along_s += s[k] * direction[k]
        for k in range(bounds[g, 0], bounds[g, 1]):
            product[k] -= along_r * r[k] + along_s * s[k]
    return product


@kernel
def _plus_gram(
    gram: Array, places: Array, index: Array, component: Array, diagonal: Array, r: Array, s: Array
) -> Array:
    total = np.zeros((len(index), len(index)))
    for a in range(len(index)):
        i = index[a]
        for b in range(a, len(index)):
            j = index[b]
            total[a, b] = gram[places[a], places[b]]
            if component[i] == component[j]:
                total[a, b] -= r[i] * r[j] + s[i] * s[j]
        total[a, a] += diagonal[i]
    return total
