"""Penalties on the component functions of an additive model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression, Sparse, frozen
from riata._numerics.group_norms import norm_derivatives
from riata._numerics.group_prox import secular_root
from riata._numerics.jit import vector_kernel
from riata.data.base import Design
from riata.penalties.base import Penalty
from riata.penalties.blocks import Blocks
from riata.penalties.group import GroupNorms, norms_of_runs, sum_of_norms
from riata.penalties.term import Term


class DataNorms(Penalty):
    """The sum of the components' root mean squares on the data."""

    formula = "sum ||f_j||_N"
    latex = r"\sum_j \lVert f_j\rVert_N"


class KernelNorms(Penalty):
    """The sum of the components' norms in their kernels' spaces."""

    formula = "sum ||f_j||_H"
    latex = r"\sum_j \lVert f_j\rVert_{\mathcal H}"


@dataclass(frozen=True, eq=False)
class FittedNorms(GroupNorms):
    """sum_j ||f_j||_N on orthonormal bases: a group lasso, though its cvxpy form does not assume so."""

    design: Design
    shares: Array  # the rows' weights
    width: int

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        norms = []
        for members in np.split(self.members, self.starts[1:-1]):
            columns = members[:: self.width] // self.width
            gram = self.design.gram(self.shares, columns, np.zeros(len(columns)))
            variances, axes = np.linalg.eigh(gram)
            # ||f||_N^2 = b' gram b. A direction that leaves f at zero is held at zero too.
            root = (axes * np.sqrt(np.where(variances > 1e-9, variances, 1.0))) @ axes.T
            root[abs(root) < 1e-14] = 0.0
            norms.append(cp.norm(sp.kron(root, sp.eye_array(self.width), format="csr") @ coef[members], 2))
        return cp.sum(cp.hstack(norms)), []


@dataclass(frozen=True, eq=False)
class KernelGroups(GroupNorms):
    """sum_j ||f_j||_H on a kernel's eigenfunctions: a group lasso whose columns have falling `scales`."""

    scales: Array  # one for each flat coefficient


@dataclass(frozen=True, eq=False)
class TwoNorms(Term):
    """sum_g ||b_g|| + ||roughness_g * b_g||, where group g is members[starts[g]:starts[g + 1]]."""

    members: Array
    starts: Array
    roughness: Array  # positive, one for each member
    names: list[str]

    def size(self, coef: Array) -> float:
        held = coef[self.members]
        return float(np.sum(norms_of_runs(np.stack([held, self.roughness * held]), self.starts)))

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        held = coef[self.members]
        ones = np.ones(len(self.names))
        parts = (held, cp.multiply(self.roughness, held))
        return sum(sum_of_norms(part, np.arange(len(self.members)), self.starts, ones) for part in parts), []

    def acts_on(self, size: int) -> Array:
        return np.bincount(self.members, minlength=size) > 0

    def data_norms(self, size: int) -> Blocks:
        """The first of the two norms alone: a group lasso."""
        weights = self.strength.times(np.ones(len(self.names)))
        return replace(Blocks.empty(size), members=self.members, starts=self.starts, group=weights)

    def scales(self, size: int) -> Array:
        """The roughness of each flat coefficient, or 0 if it is not penalised."""
        return np.bincount(self.members, self.roughness, size)

    def prox(self, values: Array, step: float) -> Array:
        """argmin_b ||b - values||^2 / 2 + step h(b)."""
        result = values.copy()
        result[self.members] = shrink(values[self.members], self.roughness, self.starts, step, step)
        return result

    def face(self, coef: Array, lam: float) -> tuple[Array, Sparse]:
        """Which coefficients are held at zero, and the Hessian of lam h in the others."""
        size = len(coef)
        groups = len(self.starts) - 1
        group_of = np.repeat(np.arange(groups), np.diff(self.starts))
        x = coef[self.members]
        hessian = sp.csr_array((size, size))
        for scales in (np.ones(len(x)), np.array(self.roughness)):
            norm = norm_derivatives(x, group_of, np.full(groups, float(lam)), scales)
            radial = sp.csr_array((norm.radial, self.members, self.starts), (groups, size), copy=True)
            radial.eliminate_zeros()
            diagonal = sp.csr_array((norm.diagonal, (self.members, self.members)), (size, size))
            hessian = hessian + diagonal - radial.T @ radial
        held = np.zeros(size, dtype=bool)
        held[self.members] = (norm.diagonal == 0) & (lam > 0)
        return held, hessian

    def dual_norms(self, gradient: Array) -> Array:
        """For each group, the least lam at which that gradient leaves it at zero, by bisection."""
        entries = gradient[self.members]
        counts = np.diff(self.starts)
        high = norms_of_runs(entries, self.starts)
        low = high / (1 + self.roughness.max())
        for _ in range(60):
            middle = np.sqrt(low) * np.sqrt(high)
            scaled = entries / np.repeat(np.where(middle > 0, middle, 1.0), counts)
            moves = norms_of_runs(shrink(scaled, self.roughness, self.starts, 1.0, 1.0), self.starts) > 0
            low = np.where(moves, middle, low)
            high = np.where(moves, high, middle)
        return high


def shrink(values: Array, roughness: Array, starts: Array, step: float, data: float) -> Array:
    """The prox of step ||roughness * b|| + data ||b|| on each run: that of the first, then of the second."""
    if not step:
        return values
    result = values.copy()
    _shrink(result, np.empty(len(values)), frozen(roughness), frozen(starts), float(step), float(data))
    return result


@vector_kernel
def _shrink(values: Array, metric: Array, roughness: Array, starts: Array, step: float, data: float) -> None:
    """Overwrite `values` with b. `metric` is a workspace."""
    for g in range(len(starts) - 1):
        s = values[starts[g] : starts[g + 1]]
        e = metric[starts[g] : starts[g + 1]]
        q = roughness[starts[g] : starts[g + 1]]
        # In c = q b the first norm is a plain one: a `group_prox` with target s / q and metric 1 / q^2.
        for j in range(len(s)):
            inverse = 1 / q[j]
            s[j] *= inverse
            e[j] = inverse * inverse
        t = secular_root(s, e, step)
        squares = 0.0
        for j in range(len(s)):
            s[j] *= t / ((1 + t * e[j]) * q[j])
            squares += s[j] * s[j]
        kept = 1 - data / np.sqrt(squares) if squares > data * data else 0.0
        for j in range(len(s)):
            s[j] *= kept
