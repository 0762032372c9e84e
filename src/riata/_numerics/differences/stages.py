"""The differences of a trend t in stages, and the discrete spline that they describe.

Each stage is aligned to the right, so that stage m starts at position m of its run:

    z_0 = t,    z_m[p] = (z_(m-1)[p] - z_(m-1)[p-1]) / h_m[p],    h_m[p] = (x[p] - x[p-m]) / m.

A discrete spline of degree k has z_k constant but for a jump at each knot. The dual has stages too, summed
from the right, of which the last is the dual u of the jumps:

    v_0 = w (y - t),    v_(m+1)[p] = sum_(q >= p) h_m[q] v_m[q].
"""

from dataclasses import dataclass

import numpy as np

from riata._common.arrays import Array


def places_in(runs: Array) -> Array:
    """Each point's position within its own run. Run j is points runs[j]:runs[j + 1]."""
    return (np.arange(runs[-1]) - np.repeat(runs[:-1], np.diff(runs))).astype(np.int32)


def spacings(x: Array, places: Array, degree: int) -> Array:
    """Row m is h_m: zero before position m, and 1 where it would span two runs. Row 0 is all ones."""
    h = np.zeros((degree + 1, len(x)))
    h[0] = 1.0
    for m in range(1, degree + 1):
        h[m, m:] = np.where(places[m:] >= m, (x[m:] - x[:-m]) / m, 1.0)
    return h


@dataclass(frozen=True)
class Spline:
    """A discrete spline in each run. Row j of `pieces` holds z_0..z_k at `lasts[j]`, the end of piece j."""

    x: Array
    runs: Array
    knots: Array
    jumps: Array
    lasts: Array
    pieces: Array

    @classmethod
    def of(cls, x: Array, runs: Array, places: Array, knots: Array, jumps: Array, stages: Array) -> "Spline":
        lasts = np.sort(np.append(knots, runs[1:])) - 1
        pieces = stages[:, lasts].T * (places[lasts, None] >= np.arange(len(stages)))
        return cls(x, runs, knots, jumps, lasts, pieces)

    def __call__(self, points: Array, run: Array) -> Array:
        """Newton's form of the piece that holds each point; a run's outer pieces run on beyond its data."""
        owners = np.searchsorted(self.runs, self.lasts, "right") - 1
        piece = np.searchsorted(owners + 1j * self.x[self.lasts], run + 1j * points)  # by run, then by x
        piece = np.minimum(piece, np.searchsorted(owners, run, "right") - 1)
        last, values = self.lasts[piece], self.pieces[piece, -1]
        for m in range(self.pieces.shape[1] - 1, 0, -1):
            values = self.pieces[piece, m - 1] + values * (points - self.x[last - m + 1]) / m
        return values


@dataclass(frozen=True)
class Stages:
    """A fit in stages: row m of `values` is z_m, and of `duals` is v_(m+1)."""

    knots: Array
    jumps: Array
    values: Array
    duals: Array
