"""Equalities, inequalities and cones ||u|| <= t, in that order: their scalings, products and boundaries.

Every matrix W that is needed acts on a cone through three eigenvalues: one along each of the cone's edges
e = (1, +-axis) / sqrt(2), and one across them. A `spectrum` lists the last for each row, then those of all
the + edges, then those of the - edges. The formulas are in Vandenberghe (2010), "The CVXOPT linear and
quadratic cone program solvers".
"""

from typing import Any

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.jit import leaf_kernel

HALF_ROOT = float(np.sqrt(0.5))


def is_supported(cones: Any) -> bool:
    return not (cones.psd or cones.exp or cones.p3d or cones.pnd)


class ConeAlgebra:
    """For cvxpy's `cones`. It holds the axes of the last scaling, which `lift` and `lower` use."""

    def __init__(self, cones: Any) -> None:
        self.zero = int(cones.zero)
        self.starts = np.cumsum([cones.zero + cones.nonneg, *cones.soc], dtype=np.intp)
        self.flat = int(self.starts[0])
        self.size = int(self.starts[-1])
        self.count = len(cones.soc)
        self.heads = self.starts[:-1]
        self.degree = max(cones.nonneg + self.count, 1)
        self.axes = np.zeros(self.size)
        self.identity = np.zeros(self.size)
        self.identity[self.zero : self.flat] = 1.0
        self.identity[self.heads] = 1.0

    def scaling(self, s: Array, z: Array) -> Array:
        """The spectrum of Nesterov and Todd's W, for which W z = W^-1 s."""
        spectrum = np.zeros(self.size + 2 * self.count)
        _scaling(self.zero, self.starts, s, z, self.axes, spectrum)
        return spectrum

    def split(self, v: Array) -> tuple[Array, Array, Array]:
        """The complementary s and z with v = z - s, and the spectrum of W^2 = -ds / dz on their face."""
        z = np.zeros(self.size)
        spectrum = np.zeros(self.size + 2 * self.count)
        _split(self.zero, self.starts, v, z, self.axes, spectrum)
        return z - v, z, spectrum

    def weights(self, spectrum: Array) -> Array:
        """The w for which W v = lower(w * lift(v))."""
        if not self.count:
            return spectrum
        weights = spectrum.copy()
        weights[self.size :].reshape(2, -1)[:] -= spectrum[self.heads]
        return weights

    def lift(self, v: Array) -> Array:
        """v, followed by its coordinates along the edges."""
        if not self.count:
            return v
        lifted = np.empty(self.size + 2 * self.count)
        _lift(self.starts, self.axes, v, lifted)
        return lifted

    def lower(self, lifted: Array) -> Array:
        """The transpose of `lift`."""
        if not self.count:
            return lifted
        v = lifted[: self.size].copy()
        _lower(self.starts, self.axes, lifted, v)
        return v

    def correction(self, spectrum: Array, z: Array, ds: Array, dz: Array, mu: float) -> Array:
        """Mehrotra's term W (l \\ (W^-1 ds o W dz - mu e)), with l = W z and o the Jordan product."""
        result = np.zeros(self.size)
        linear = slice(self.zero, self.flat)
        result[linear] = (ds[linear] * dz[linear] - mu) / z[linear]
        if self.count:
            scratch = np.empty((4, self.size))
            _correction(self.starts, self.axes, spectrum, z, ds, dz, mu, scratch, result)
        return result

    def reach(self, v: Array, step: Array) -> float:
        """The largest t for which v + t step stays in the cones; infinite if there is none."""
        return 1 / max(_nearness(self.zero, self.starts, v, step), 1e-300)

    def depth(self, v: Array) -> float:
        """The least eigenvalue of v, which is positive inside the cones."""
        return -_nearness(self.zero, self.starts, self.identity, v)


@leaf_kernel
def _tail_product(a: Array, b: Array, head: int, end: int) -> float:
    total = 0.0
    for i in range(head + 1, end):
        total += a[i] * b[i]
    return total


@leaf_kernel
def _radius(v: Array, head: int, end: int) -> float:
    """sqrt(t^2 - ||u||^2), kept above its rounding."""
    length = np.sqrt(_tail_product(v, v, head, end))
    return np.sqrt(max(v[head] - length, EPS * v[head]) * (v[head] + length))


@leaf_kernel
def _scaling(zero: int, starts: Array, s: Array, z: Array, axes: Array, spectrum: Array) -> None:
    count = len(starts) - 1
    for i in range(zero, starts[0]):
        spectrum[i] = np.sqrt(s[i] / z[i])
    for c in range(count):
        head = starts[c]
        end = starts[c + 1]
        of_s = _radius(s, head, end)
        of_z = _radius(z, head, end)
        cosh = max((s[head] * z[head] + _tail_product(s, z, head, end)) / (of_s * of_z), 1.0)
        for i in range(head + 1, end):
            axes[i] = s[i] / of_s - z[i] / of_z
        length = np.sqrt(_tail_product(axes, axes, head, end))
        stretch = (s[head] / of_s + z[head] / of_z + length) / np.sqrt(2 + 2 * cosh)
        across = np.sqrt(of_s / of_z)
        for i in range(head + 1, end):
            axes[i] /= max(length, 1e-300)
        for i in range(head, end):
            spectrum[i] = across
        spectrum[len(s) + c] = across * stretch
        spectrum[len(s) + count + c] = across / stretch


@leaf_kernel
def _split(zero: int, starts: Array, v: Array, z: Array, axes: Array, spectrum: Array) -> None:
    count = len(starts) - 1
    for i in range(starts[0]):
        binds = i < zero or v[i] > 0
        z[i] = v[i] if binds else 0.0
        spectrum[i] = 0.0 if binds else np.inf
    for c in range(count):
        head = starts[c]
        end = starts[c + 1]
        length = np.sqrt(_tail_product(v, v, head, end))
        high = v[head] + length
        low = v[head] - length
        share = 1.0 if low > 0 else high / (2 * length) if high > 0 else 0.0
        z[head] = v[head] if low > 0 else max(high, 0.0) / 2
        for i in range(head + 1, end):
            z[i] = share * v[i]
            axes[i] = v[i] / max(length, 1e-300)
        for i in range(head, end):
            spectrum[i] = (1 - share) / share if share > 0 else np.inf
        spectrum[len(v) + c] = 0.0 if high > 0 else np.inf
        spectrum[len(v) + count + c] = 0.0 if low > 0 else np.inf


@leaf_kernel
def _lift(starts: Array, axes: Array, v: Array, lifted: Array) -> None:
    count = len(starts) - 1
    for i in range(len(v)):
        lifted[i] = v[i]
    for c in range(count):
        along = _tail_product(axes, v, starts[c], starts[c + 1])
        lifted[len(v) + c] = HALF_ROOT * (v[starts[c]] + along)
        lifted[len(v) + count + c] = HALF_ROOT * (v[starts[c]] - along)


@leaf_kernel
def _lower(starts: Array, axes: Array, lifted: Array, v: Array) -> None:
    count = len(starts) - 1
    for c in range(count):
        up = HALF_ROOT * lifted[len(v) + c]
        down = HALF_ROOT * lifted[len(v) + count + c]
        v[starts[c]] += up + down
        for i in range(starts[c] + 1, starts[c + 1]):
            v[i] += (up - down) * axes[i]


@leaf_kernel
def _scale(axes: Array, head: int, end: int, across: float, up: float, v: Array, result: Array) -> None:
    """W v on one cone. The eigenvalue along the other edge is across^2 / up."""
    along = _tail_product(axes, v, head, end)
    high = up * (v[head] + along) / 2
    low = across * across / up * (v[head] - along) / 2
    result[head] = high + low
    for i in range(head + 1, end):
        result[i] = across * (v[i] - along * axes[i]) + (high - low) * axes[i]


@leaf_kernel
def _correction(
    starts: Array, axes: Array, spectrum: Array, z: Array, ds: Array, dz: Array, mu: float,
    scratch: Array, result: Array,
) -> None:  # fmt: skip
    point = scratch[0]
    left = scratch[1]
    right = scratch[2]
    term = scratch[3]
    for c in range(len(starts) - 1):
        head = starts[c]
        end = starts[c + 1]
        across = spectrum[head]
        up = spectrum[len(z) + c]
        _scale(axes, head, end, across, up, z, point)
        _scale(axes, head, end, 1 / across, 1 / up, ds, left)
        _scale(axes, head, end, across, up, dz, right)
        first = left[head] * right[head] + _tail_product(left, right, head, end) - mu
        for i in range(head + 1, end):
            term[i] = left[head] * right[i] + right[head] * left[i]
        term[head] = (point[head] * first - _tail_product(point, term, head, end)) / _radius(
            point, head, end
        ) ** 2
        for i in range(head + 1, end):
            term[i] = (term[i] - term[head] * point[i]) / point[head]
        _scale(axes, head, end, across, up, term, result)


@leaf_kernel
def _nearness(zero: int, starts: Array, v: Array, step: Array) -> float:
    """Minus the least eigenvalue of `step`, in the frame that takes v to the identity."""
    worst = -np.inf
    for i in range(zero, starts[0]):
        worst = max(worst, -step[i] / v[i])
    for c in range(len(starts) - 1):
        head = starts[c]
        end = starts[c + 1]
        radius = _radius(v, head, end)
        first = (v[head] * step[head] - _tail_product(v, step, head, end)) / radius
        share = (first + step[head]) / (v[head] + radius)
        total = 0.0
        for i in range(head + 1, end):
            total += (step[i] - share * v[i]) ** 2
        worst = max(worst, (np.sqrt(total) - first) / radius)
    return worst
