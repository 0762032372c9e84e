"""What a fit with a fused penalty shows."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata.penalties.fused import TotalVariation


class Segment(NamedTuple):
    """A connected set of coefficients with one value. In a chain it is `coef[start:stop]`."""

    start: int
    stop: int
    value: float


class SegmentViews:
    declaration: Any
    point: Any
    coef: Any
    saved = ("segment_labels",)

    @cached_property
    def segment_labels(self) -> Array:
        """For each coefficient, its place in `segments`."""
        fused = next(term for term in self.declaration.problem.terms if isinstance(term, TotalVariation))
        return fused.pieces(self.point.coef).reshape(self.coef.shape)

    @property
    def segments(self) -> list[Segment]:
        """The fused pieces, each as (start, stop, value).

        On a graph, or with rows out of order, start and stop only enclose a piece's flat indices, and
        `segment_labels` says which are its own. `value` is the coefficient at `start`.
        """
        labels = self.segment_labels.ravel()
        entries = np.flatnonzero(labels >= 0)
        starts, lasts = np.empty((2, labels.max() + 1), dtype=np.intp)
        starts[labels[entries[::-1]]] = entries[::-1]
        lasts[labels[entries]] = entries
        return list(map(Segment, starts.tolist(), (lasts + 1).tolist(), self.coef.ravel()[starts].tolist()))
