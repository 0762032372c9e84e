"""The sorted l1 norm: SLOPE, OSCAR and sums of the largest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riata._common.arrays import Array, Expression
from riata._numerics.jit import kernel
from riata.penalties.atoms.base import Atom
from riata.penalties.atoms.face import ActiveFace, run_starts


@dataclass(frozen=True, eq=False)
class SortedL1(Atom):
    """sum_i w_i |x|_(i), where |x|_(1) >= |x|_(2) >= ... and w_1 >= w_2 >= ... >= 0."""

    weights: Array  # at least one for each member
    title = "a sorted l1 norm"
    homogeneous = True

    def own_size(self, x: Array) -> float:
        sizes = np.sort(abs(x[x != 0]))[::-1]
        return sizes @ self.weights[: len(sizes)]

    def own_expr(self, x: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        weights = self.weights[: len(self.members)]
        above = weights[weights > weights[-1]] - weights[-1]
        return weights[-1] * cp.norm1(x) + (cp.dotsort(cp.abs(x), above) if len(above) else 0.0), []

    def own_prox(self, v: Array, step: float) -> Array:
        """The decreasing fit to the sorted |v| - step w, cut off at 0 (Bogdan and others, 2015)."""
        sizes = abs(v)
        order = (sizes > step * self.weights[len(v) - 1]).nonzero()[0]
        x = np.zeros(len(v))
        _pool(v, order[sizes[order].argsort()], step * self.weights[: len(order)], x)
        return x

    def narrow(self, face: ActiveFace, strength: float) -> None:
        x = face.coef[self.members]
        order = np.flatnonzero(x)
        count = len(order)
        if count < len(x) and self.weights[count] > 0:
            face.held[self.members[x == 0]] = True
        order = order[np.argsort(-abs(x[order]))]
        first = run_starts(abs(x[order]))
        if first.all():
            return
        starts = np.flatnonzero(first)
        cluster = np.cumsum(first) - 1
        # Equal sizes are a kink only where their weights differ.
        tied = (self.weights[starts] > self.weights[np.append(starts[1:], count) - 1])[cluster]
        members = self.members[order]
        face.tie(members[tied], members[starts][cluster[tied]], np.sign(x[order[tied]]))

    def radius(self, level: float) -> float:
        return level / self.weights[0]


@kernel
def _pool(v: Array, rising: Array, weights: Array, x: Array) -> None:
    """Pool adjacent violators from the largest |v| down, and write the positive levels into x."""
    count = len(rising)
    totals = np.empty(count)
    starts = np.empty(count + 1, np.intp)
    blocks = 0
    for i in range(count):
        total = abs(v[rising[count - 1 - i]]) - weights[i]
        start = i
        while blocks and totals[blocks - 1] * (i + 1 - start) <= total * (start - starts[blocks - 1]):
            blocks -= 1
            total += totals[blocks]
            start = starts[blocks]
        totals[blocks] = total
        starts[blocks] = start
        blocks += 1
    starts[blocks] = count
    for block in range(blocks):
        level = totals[block] / (starts[block + 1] - starts[block])
        if level > 0:
            for i in range(starts[block], starts[block + 1]):
                j = rising[count - 1 - i]
                x[j] = level if v[j] > 0 else -level
