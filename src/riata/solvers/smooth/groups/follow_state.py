"""The data and the state that the kernels of `follow` share."""

from typing import NamedTuple

from riata._common.arrays import Array

GRAM, SQUARES, LOGISTIC, POISSON = range(4)  # the kinds of `SmoothPart`


class SmoothPart(NamedTuple):
    """Its gradient is constant + z slopes(offset + z'b), or constant + z b if z is a GRAM matrix."""

    kind: int
    z: Array
    constant: Array
    offset: Array
    first: Array  # each row's weight under SQUARES, or else the first of the loss's `canonical` arrays
    second: Array


class GroupRuns(NamedTuple):
    """Group g is the coordinates starts[g]:starts[g + 1]. An unpenalised one is a group of weight 0."""

    starts: Array
    fixed: Array  # the weight is fixed + rate lam
    rate: Array
    curvature: Array  # of the certificate's proximal step
    norms: Array  # of each coordinate's column


class ScaleSystem(NamedTuple):
    """Newton's system on the chosen `groups`, whose H is B B'. The first three matrices are in float32."""

    groups: Array
    columns: Array
    scales: Array  # S, by chosen group
    directions: Array  # U, by chosen column
    root: Array  # B
    factor: Array  # R, where R'R = I + B'S B
    radial: Array  # U'B R^-1
    schur: Array  # its Gram matrix
    free_factor: Array  # of the part of that which joins the free lengths
    cost: float  # of forming all this, in steps


class FollowState(NamedTuple):
    """The iterate, and room for a step. The first three are named for what indexes their rows."""

    by_column: Array
    by_group: Array
    by_row: Array
    singles: Array  # vectors in float32
    lists: Array
    history: Array
    curvatures: Array


COEF, GRADIENT, DIRECTION, ERROR, BEST, PACKED = range(6)  # the rows of `by_column`
LENGTH, SCALE, RATIO, VIOLATION, NEW, PULL, RIGHT, IS_FREE = range(8)  # of `by_group`
SLOPE, CURVATURE = range(2)  # of `by_row`
EVERY, NON_ZERO, FREE = range(3)  # of `lists`
