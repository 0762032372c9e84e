"""The plain arrays that the kernels of block descent share."""

from typing import NamedTuple

from riata.arrays import Array

ROWS, GRAM, SPARSE = range(3)  # how H is held
FACTORS = 8  # the common factors that are deflated: the columns of A

# The rows of a descent's table, which has a column for each coordinate. PULL is minus the gradient where the
# state is zero, METRIC the diagonal of H as the sweeps see it, and GIVE how far b yields to a unit gradient.
COEF, PULL, METRIC, GIVE, STEP, SCRATCH = range(6)
TABLE = SCRATCH + 5


class Quadratic(NamedTuple):
    """H, on columns that each carry K coefficients. A state, (K, width), stands for a change e in them.

    ROWS: H = Z'Z; row j of `matrix` is column j of Z, and the state is -Z e.
    GRAM: row j of `matrix` is that of H, and the state is -H e.
    In both, that row ends with A's, and the state with the lag (see `deflation`).
    SPARSE: H = Z' W Z, where row i of W is diag(d_i) - v_i v_i'. The state is -W Z e, laid out (width, K).
    Column j is held divided by scale[j], and the state by `unit`, to keep float32 in range.
    """

    kind: int
    matrix: Array
    indptr: Array
    indices: Array
    data: Array
    d: Array
    v: Array
    scale: Array
    unit: float


class Penalty(NamedTuple):
    """The penalty at one lam. Block g is the coordinates starts[g]:starts[g + 1], which are whole columns.

    A column in no group is a block of weight 0, and only such blocks have bounds.
    """

    starts: Array
    weights: Array
    l1: Array
    l2: Array
    lower: Array
    upper: Array


class Axes(NamedTuple):
    """From values[places[g]] on stand block g's principal curvatures, then its axes; -1 if it has none."""

    places: Array
    values: Array
