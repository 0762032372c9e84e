"""Finding the few columns of a batch of products that reach their thresholds."""

import numpy as np

from riata._common.arrays import Array, frozen, signed, unsigned
from riata._numerics.jit import vector_kernel
from riata._numerics.jit.simd import read_only
from riata._numerics.products import combine
from riata._numerics.threads import in_pieces
from riata.data.int16 import Rounded
from riata.data.products import work_of

STRIP = 1_200  # columns multiplied at a time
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


def rounded_reaching(rounded: Rounded, integers: Array, mixing: Array, floors: Array) -> tuple[Array, Array]:
    """`reaching`, for the products of the integers with a rounded design, which never leave the cache."""
    given = (frozen(rounded.flat), integers, np.atleast_2d(mixing), mixing.ndim == 1, floors)
    work = work_of(len(integers), len(rounded.pairs), rounded.pairs)
    pieces = in_pieces(lambda part: _rounded_reaching(*given, part.start, part.stop), len(floors), work)
    index, products = map(np.concatenate, zip(*pieces, strict=True))
    return index, np.multiply(
        products.T, mixing[:, None], order="C"
    ) if mixing.ndim == 1 else mixing @ products.T


@vector_kernel
def _rounded_reaching(
    flat: Array, integers: Array, mixing: Array, diagonal: bool, floors: Array, start: int, stop: int
) -> tuple[Array, Array]:
    (count, depth), p, found = integers.shape, len(floors), 0
    index, products = np.empty(stop - start, np.intp), np.empty((stop - start, count), np.int32)
    strip, rows = np.empty((count, STRIP), np.int32), np.arange(depth)
    for left in range(start, stop, STRIP):
        own = floors[left : min(left + STRIP, stop)]
        strip.fill(0)
        combine(strip, integers, flat[left : left + depth * p].reshape(depth, p), rows, signed(0), len(own))
        for j in (
            _columns_reaching(strip, mixing[0], own) if diagonal else _mixed_reaching(strip, mixing, own)
        ):
            for i in range(count):
                products[found, i] = strip[i, j]
            index[found], found = left + j, found + 1
    return index[:found], products[:found]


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
