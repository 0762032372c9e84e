"""The screening rule: which coefficients may stay at zero.

Zero is optimal for a group G, with loss gradient g, if and only if its dual-norm ratio

    ||S(g_G, l1)|| / weight_G

is at most 1, where S is the soft threshold. A coefficient in no group is a group of one, whose weight is the
slope of its penalty at zero: its ratio is |g_j| / (l1_j + folded_j). The ratio grows with each |g_j|, so
bounds on a gradient give bounds on the ratio. Applied to a forecast of the gradient, this is a heuristic like
the strong rule of Tibshirani et al. (2012); applied to an upper bound, it is a proof.
"""

from typing import Any

import numpy as np

from riata._common.arrays import Array, unsigned
from riata._numerics.jit import inlined, leaf_kernel
from riata.penalties.blocks import Blocks, Level

TINY = 1e-200  # added to a weight of zero, so that a zero gradient has a ratio of zero


def dual_norm_ratio(norm: Any, weight: Any) -> Any:
    """From the dual norms of groups' gradients, as numbers or arrays."""
    return norm / (weight + TINY)


inline_ratio = inlined(dual_norm_ratio)  # the same, for kernels


def dual_norm_ratios(blocks: Blocks, lams: Array, gradients: Array) -> Array:
    """For each coefficient, the ratio of its group. `gradients` has a row for each lam. NaN is kept."""
    ratios = np.empty(gradients.shape)
    slope = blocks.l1.plus(blocks.folded) if blocks.has_folded else blocks.l1
    gradients = np.ascontiguousarray(gradients)
    _fill_ratios(slope, blocks.group, blocks.members, blocks.starts, np.array(lams), gradients, ratios)
    return ratios


@leaf_kernel
def _fill_ratios(
    l1: Level, weight: Level, members: Array, starts: Array, lams: Array, gradients: Array, out: Array
) -> None:
    for i in range(len(lams)):
        lam = lams[i]
        if len(members) < gradients.shape[1]:
            for j in range(gradients.shape[1]):
                out[i, j] = inline_ratio(abs(gradients[i, j]), l1.fixed[j] + lam * l1.rate[j])
        for group in range(len(starts) - 1):
            squares = 0.0
            for m in range(unsigned(starts[group]), unsigned(starts[group + 1])):
                j = unsigned(members[m])
                excess = abs(gradients[i, j]) - l1.fixed[j] - lam * l1.rate[j]
                squares += 0.0 if excess < 0 else excess * excess
            ratio = inline_ratio(np.sqrt(squares), weight.fixed[group] + lam * weight.rate[group])
            for m in range(unsigned(starts[group]), unsigned(starts[group + 1])):
                out[i, unsigned(members[m])] = ratio
