"""Finding the few columns of a batch of products that reach their thresholds."""

import numpy as np

from riata.arrays import Array, signed, unsigned
from riata.compiled import vector_kernel
from riata.compiled.lanes import read_only
from riata.compiled.products import combine

BLOCK = 120  # columns mixed at a time


def reaching(products: Array, mixing: Array | None, floors: Array) -> tuple[Array, Array]:
    """The index and values of the columns of mixing @ products that are not wholly below their floors.

    A vector for `mixing` stands for a diagonal matrix.
    """
    mixing, products = np.ones(len(products)) if mixing is None else mixing, np.ascontiguousarray(products)
    if mixing.ndim == 1:
        index = _columns_reaching(products, mixing, floors)
        return index, products.take(index, axis=1) * mixing[:, None]
    index = _mixed_reaching(products, np.ascontiguousarray(mixing), floors)
    return index, mixing @ products.take(index, axis=1)


@vector_kernel
def _columns_reaching(x: Array, scales: Array, floors: Array) -> Array:
    reached = np.zeros(len(floors), np.int64)
    for i, scale in enumerate(scales):
        for j in range(len(floors)):
            reached[j] |= not scale * abs(np.float64(x[i, j])) < floors[j]
    return _where(reached)


@vector_kernel
def _mixed_reaching(x: Array, mixing: Array, floors: Array) -> Array:
    block, mixed = np.zeros((len(x), BLOCK)), np.empty((len(mixing), BLOCK))
    reached, rows = np.zeros(len(floors), np.int64), np.arange(len(x))
    for left in range(0, len(floors), BLOCK):
        first, count = unsigned(left), unsigned(min(BLOCK, len(floors) - left))
        for k in range(len(x)):
            for j in range(count):
                block[k, j] = x[k, first + j]
        mixed.fill(0.0)
        combine(mixed, mixing, read_only(block), rows, signed(0), signed(BLOCK))
        for i in range(len(mixed)):
            for j in range(count):
                reached[first + j] |= not abs(mixed[i, j]) < floors[first + j]
    return _where(reached)


@vector_kernel
def _where(flags: Array) -> Array:
    found, count = np.empty(len(flags), np.intp), 0
    for j in range(len(flags)):
        found[unsigned(count)], count = j, count + flags[j]
    return found[:count]
