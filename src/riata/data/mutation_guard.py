"""Noticing that the caller has changed an X that is read in place."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np

from riata._common.arrays import Array, frozen
from riata._numerics.jit import strict_leaf_kernel
from riata._numerics.threads import in_pieces, own_threads
from riata.data.dense import MIN_SHARED

BLOCK = 1 << 16  # entries in a checksum, which are copied if they are not contiguous
KEYS = frozen(np.random.default_rng(0).integers(0, 2**64, 1024, dtype=np.uint64))


class _OpenBlock(threading.local):
    """The guards that the outermost `checked_once` block of this thread has checked."""

    checked: list["MutationGuard"] | None = None


_block = _OpenBlock()


@contextmanager
def checked_once() -> Iterator[None]:
    """A block, or a decorated function, in which only the first check of each X reads it."""
    if _block.checked is not None:
        yield
        return
    checked: list[MutationGuard] = []
    _block.checked = checked
    try:
        yield
    finally:
        _block.checked = None
        for guard in checked:
            guard.open_blocks.pop()


class MutationGuard:
    """Holds checksums of every entry of `values`, the caller's own array. With None it checks nothing."""

    def __init__(self, values: Array | None = None) -> None:
        self.values = values
        self.open_blocks: list[None] = []  # one for each, on any thread, that has checked it
        if values is not None:
            self.by_columns = abs(values.strides[0]) < abs(values.strides[1])
            self.checksums = self._checksums(values)
            self._note_checked()

    def check(self) -> None:
        if self.values is None or self.open_blocks:
            return
        if self._checksums(self.values) != self.checksums:
            raise RuntimeError(
                "X has been changed since the model was built, and this needs it as it was. "
                "A large X is read in place: build the model on X.copy()"
            )
        self._note_checked()

    def _note_checked(self) -> None:
        if _block.checked is not None:
            self.open_blocks.append(None)
            _block.checked.append(self)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"open_blocks": []}

    def _checksums(self, values: Array) -> list[int]:
        lines = values.T if self.by_columns else values
        step = max(1, BLOCK // lines.shape[1])
        blocks = [lines[start : start + step] for start in range(0, len(lines), step)]

        def of_blocks(piece: slice) -> list[int]:
            return [_checksum(_words(block), KEYS) for block in blocks[piece]]

        with own_threads(values.size > MIN_SHARED):
            return list(chain(*in_pieces(of_blocks, len(blocks), 8 * values.size)))


def _words(block: Array) -> Array:
    """The bytes of a block, eight at a time."""
    octets = np.ascontiguousarray(block).reshape(-1).view(np.uint8)
    if len(octets) % 8 or octets.ctypes.data % 8:
        octets = np.pad(octets, (0, -len(octets) % 8))
    return frozen(octets.view(np.uint64))


@strict_leaf_kernel
def _checksum(words: Array, keys: Array) -> int:
    """Each run of words gives the sum of low(w ^ key) * high(w ^ key) + w, and the runs are mixed in turn.

    The products make it depend on the place of each word, so that swaps and pairs of changes do not cancel.
    """
    half = np.uint64(32)
    low = np.uint64(0xFFFFFFFF)
    multiplier = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio: odd, so it loses no bit
    state = np.uint64(0)
    for start in range(0, len(words), len(keys)):
        run = words[start : start + len(keys)]
        total = np.uint64(0)
        for i in range(len(run)):
            keyed = run[i] ^ keys[i]
            total += (keyed & low) * (keyed >> half) + run[i]
        state = (state ^ total) * multiplier
        state ^= state >> half
    return int(state >> np.uint64(1))
