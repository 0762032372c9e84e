"""The regions of a graph: the sets of nodes that its open edges join. A region's root is its first node."""

import numpy as np

from riata._common.arrays import Array, unsigned
from riata._numerics.jit import kernel, leaf_kernel


@leaf_kernel
def join(roots: Array, tails: Array, heads: Array, joined: Array) -> None:
    """Merge the regions at the ends of the `joined` edges. `roots` holds each node's, before and after.

    This is Rem's union-find: climb from the end with the later root, and splice on the way.
    """
    for e in range(len(tails)):
        if joined[e]:
            a, b = unsigned(tails[e]), unsigned(heads[e])
            while roots[a] != roots[b]:
                a, b = (a, b) if roots[a] > roots[b] else (b, a)
                parent = unsigned(roots[a])
                roots[a] = roots[b]
                a = parent
    for node in range(len(roots)):
        roots[node] = roots[unsigned(roots[node])]


@kernel
def assign_tasks(roots: Array, pending: Array, tasks: int) -> None:
    """Move the marks in `pending` to the roots, as numbers from 1 to `tasks` of about equal size."""
    sizes = np.zeros(len(roots), np.uint32)
    for node in range(len(roots)):
        mark = pending[node]
        pending[node] = 0
        pending[roots[node]] |= mark
        sizes[roots[node]] += 1
    total = 0
    for node in range(len(roots)):
        total += sizes[node] if pending[node] else 0
    assigned = 0
    for node in range(len(roots)):
        if pending[node]:
            pending[node] = 1 + int(assigned * (tasks / total))
            assigned += sizes[node]
