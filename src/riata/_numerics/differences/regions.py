"""The regions of a graph: the sets of nodes that its open edges join. A region's root is its first node."""

import numpy as np
from numba import uintp

from riata._common.arrays import Array
from riata._numerics.jit import kernel, leaf_kernel


@leaf_kernel
def join(roots: Array, tails: Array, heads: Array, joined: Array) -> None:
    """Merge the regions at the ends of the `joined` edges. `roots` holds each node's, before and after."""
    for e in range(len(tails)):
        if joined[e]:
            a, b = uintp(tails[e]), uintp(heads[e])
            while roots[a] != roots[b]:  # Rem's method: climb from the later root, and splice on the way
                a, b = (a, b) if roots[a] > roots[b] else (b, a)
                above = uintp(roots[a])
                roots[a], a = roots[b], above
    for node in range(len(roots)):
        roots[node] = roots[uintp(roots[node])]


@kernel
def deal(roots: Array, due: Array, shares: int) -> None:
    """Move the marks in `due` to the roots, as numbers from 1 to `shares`, each for about as many nodes."""
    sizes, total = np.zeros(len(roots), np.uint32), 0
    for node in range(len(roots)):
        root, mark = roots[node], due[node]
        due[node] = 0
        due[root] |= mark
        sizes[root] += 1
    for node in range(len(roots)):
        total += sizes[node] if due[node] else 0
    dealt = 0
    for node in range(len(roots)):
        if due[node]:
            due[node], dealt = 1 + int(dealt * (shares / total)), dealt + sizes[node]
