"""A Dask array, chunked by rows. Each chunk is used where it lies; only vectors and sums travel."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import dask
import numpy as np
from dask.array.utils import meta_from_array

from riata._common.arrays import Array
from riata.data.streamed import BlockPass, Streamed

FAN_IN = 4  # sums are gathered in a tree, so that no process holds a Gram matrix for each chunk


class DaskRows(Streamed):
    def __init__(self, stored: Any) -> None:
        if np.isnan(stored.shape).any():
            raise ValueError("X has chunks of unknown size: call X.compute_chunk_sizes() first")
        if not isinstance(chunk := meta_from_array(stored), np.ndarray) or np.ma.isMaskedArray(chunk):
            raise TypeError(f"X must have plain NumPy chunks, not {type(chunk).__name__}")
        super().__init__(stored if len(stored.chunks[1]) == 1 else stored.rechunk({0: "auto", 1: -1}))
        self.chunks = self.stored.to_delayed()[:, 0]
        self.starts = np.cumsum([0, *self.stored.chunks[0]])

    def scan(self, block_pass: BlockPass, per_row: Array | None = None) -> Array:
        rows = self.rows
        order = None
        if rows is not None and (np.diff(rows) < 0).any():
            order = np.argsort(rows)
            rows = rows[order]
            per_row = None if per_row is None else per_row[..., order]
        edges = self.starts if rows is None else np.searchsorted(rows, self.starts)
        tasks = []
        for chunk, start, low, high in zip(self.chunks, self.starts, edges, edges[1:], strict=False):
            if low < high:
                own_rows = None if rows is None else rows[low:high] - start
                tasks.append(
                    _later(block_pass, chunk, own_rows, None if per_row is None else per_row[..., low:high])
                )
        while block_pass.summed and len(tasks) > 1:
            tasks = [_later(_total, tasks[i : i + FAN_IN]) for i in range(0, len(tasks), FAN_IN)]
        with large_graphs():
            result = block_pass.combine(iter(dask.compute(*tasks)), self.shape[0])
        return result if order is None or block_pass.summed else result[..., np.argsort(order)]


def large_graphs() -> Any:
    """Data is sent within the graph on purpose: the scheduler can then replace what a lost worker held."""
    key = "distributed.admin.large-graph-warning-threshold"
    # Before `distributed` is imported there is no such key, and undoing it would delete its later defaults.
    return dask.config.set({} if dask.config.get(key, None) is None else {key: "1 PB"})


def _later(function: Any, *arguments: Any) -> Any:
    name = f"riata-{uuid4().hex}"  # given, so that Dask does not hash the arrays to make one
    return dask.delayed(function, name="riata", pure=False)(*arguments, dask_key_name=name)


def _total(parts: Sequence[Array]) -> Array:
    return np.sum(parts, axis=0)
