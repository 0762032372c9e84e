"""Following a group lasso's path by Newton's method, whose speed does not depend on the conditioning.

A solution has b_g = t_g u_g, with a length t_g >= 0 and the direction u_g of minus the gradient, whose norm
is the group's weight w_g if t_g > 0. With the scales S = diag(t_g / w_g) and H = B B', a Newton step is
    step = (I + S H)^-1 (U x - error),
where the error is the part of b + S gradient across u, and the change x in the lengths solves a non-negative
least-squares problem in U'B (I + B'S B)^-1 B'U. All this is smooth as a group enters, so one system serves
several lams. B has as many columns as the lesser of the rows and the coordinates, however large the groups.

The steps are not damped: a lam that they fail is left to block descent.
"""

import numpy as np
from scipy.linalg import blas, lapack

from riata._common.arrays import Array, frozen
from riata._numerics.anderson import FIRST_DIFFERENCE
from riata._numerics.jit import leaf_kernel
from riata.data.combined import Combined
from riata.losses.curvature import Diagonal
from riata.solvers.smooth.groups.follow_kernels import DEPTH, follow_lams
from riata.solvers.smooth.groups.follow_state import (
    COEF,
    CURVATURE,
    DIRECTION,
    FREE,
    GRAM,
    IS_FREE,
    LOGISTIC,
    PACKED,
    POISSON,
    RATIO,
    SCALE,
    SQUARES,
    FollowState,
    GroupRuns,
    ScaleSystem,
    SmoothPart,
)
from riata.solvers.smooth.hessian import Hessian
from riata.solvers.smooth.warm_starts import WarmStarts
from riata.solvers.smooth.working_set import WorkingSet

MAX_ENTRIES = 250_000  # of a GLM's working set: past the cache, lams must share each reading of it
MAX_SYSTEMS = 12  # at one lam
LIKELY = 0.85  # a zero group whose gradient is this near its threshold is chosen, within these limits:
MIN_SPARE = 6  # so many groups,
SPARE_SHARE = 0.2  # and this share of those that are non-zero
ROWS_PER_COLUMN = 2  # with more, a Cholesky factor of H is a smaller B than the columns themselves
MAX_ROWS_WITH_COPIES = 500  # past which the systems cost as much as that crawl
JITTER = 1e-12  # of the diagonal of H, which may be singular
# Costs, in the multiplications of a product with one vector.
SYSTEM_OVERHEAD = 1e6
STEP_OVERHEAD = 200  # for each coordinate
BLAS_SPEEDUP = 3


def can_follow(work: WorkingSet, lams: Array) -> bool:
    """Whether there is one output, and nothing but group norms in the penalty."""
    blocks = work.problem.blocks
    plain = not (work.coordinates.has_bounds or work.blocks.l1.present.any() or work.blocks.l2.present.any())
    return bool(blocks.has_groups and work.single and plain and lams[-1] > 0 and work.size)


def has_copies(work: WorkingSet) -> bool:
    """Whether groups overlap, by copies of their columns. Sweeps crawl where two groups share a column."""
    design = work.problem.design
    return isinstance(design, Combined) and design.copies and len(work.problem.loss) <= MAX_ROWS_WITH_COPIES


def glm_is_followed(work: WorkingSet, lams: Array) -> bool:
    if work.rows is None or work.problem.loss.canonical is None:
        return False
    return (work.rows.size <= MAX_ENTRIES or has_copies(work)) and can_follow(work, lams)


def follow_glm(work: WorkingSet, path: WarmStarts, first: int, tols: Array) -> int:
    """Fill in the rows of a logistic or Poisson path from `first` on. Returns how many are solved."""
    loss = work.problem.loss
    assert work.rows is not None and loss.canonical is not None
    logistic, *arrays = loss.canonical
    offset = np.zeros(len(loss)) if loss.offset is None else np.array(loss.offset)
    kind = LOGISTIC if logistic else POISSON
    smooth = SmoothPart(kind, frozen(work.rows), np.zeros(work.size), offset, *map(np.array, arrays))
    return _follow(work, smooth, path, np.log(path.lams), first, tols, path.coefs[max(first - 1, 0)])


def suits_gram(work: WorkingSet) -> bool:
    return work.rows is None or ROWS_PER_COLUMN * work.size < work.rows.shape[1]


def follow_quadratic(hessian: Hessian, anchor: Array, gradient: Array, path: WarmStarts, tols: Array) -> int:
    """The same for a quadratic with that gradient at the anchor, from the guess in the path's first row."""
    work = hessian.work
    if suits_gram(work):
        unused = np.zeros(work.size)
        constant = gradient - hessian.matrix @ anchor
        smooth = SmoothPart(GRAM, frozen(hessian.buffer), constant, unused, unused, unused)
    else:
        assert work.rows is not None and isinstance(hessian.curvature, Diagonal)
        weights = np.array(hessian.curvature.diagonal)
        offset = -anchor @ work.rows
        smooth = SmoothPart(SQUARES, frozen(work.rows), np.array(gradient), offset, weights, weights)
    return _follow(work, smooth, path, path.lams, 0, tols, path.coefs[0])


def _follow(
    work: WorkingSet,
    smooth: SmoothPart,
    path: WarmStarts,
    times: Array,
    first: int,
    tols: Array,
    start: Array,
) -> int:
    runs = _group_runs(work)
    size = work.size
    longest = max(len(smooth.offset), size)
    state = FollowState(
        by_column=np.zeros((PACKED + 1, size)),
        by_group=np.zeros((IS_FREE + 1, len(runs.starts))),
        by_row=np.zeros((CURVATURE + 1, longest)),
        singles=np.zeros((4, longest), np.float32),
        lists=np.tile(np.arange(size), (FREE + 1, 1)),
        history=np.empty((FIRST_DIFFERENCE + DEPTH) * 3 * size),
        curvatures=np.zeros(DEPTH),
    )
    state.by_column[COEF] = start
    state.by_row[CURVATURE, : len(smooth.first)] = smooth.first
    arguments = (np.array(path.lams), np.array(times), np.append(np.zeros(first), tols))
    system = _NO_SYSTEM
    row = first
    tries = 0
    while tries <= MAX_SYSTEMS:
        reached = follow_lams(smooth, runs, system, state, *arguments, path.coefs, path.gradients, row)
        tries = 1 if reached > row else tries + 1
        row = reached
        if row == len(times):
            break
        try:
            system = _new_system(smooth, runs, state)
        except np.linalg.LinAlgError:
            break
    return row - first


def _group_runs(work: WorkingSet) -> GroupRuns:
    blocks = work.blocks
    penalised = blocks.group.present
    begins_run = np.ones(work.size + 1, bool)
    begins_run[blocks.members] = ~penalised[blocks.group_of]
    firsts = blocks.members[blocks.starts[:-1]]
    begins_run[firsts] = True
    starts = np.flatnonzero(begins_run)
    weights = np.zeros((2, len(starts) - 1))
    weights[:, starts.searchsorted(firsts)] = blocks.group
    curvature = work.problem.null.curvature * np.maximum.reduceat(work.norms, starts[:-1]) ** 2
    return GroupRuns(starts, weights[0], weights[1], curvature, np.array(work.norms))


def _chosen_groups(ratios: Array) -> Array:
    """Those that are non-zero or unpenalised, and those that are nearest to entering."""
    n_held = int(np.count_nonzero(ratios == np.inf))
    n_violating = min(int(np.count_nonzero(ratios > 1)) - n_held, n_held + MIN_SPARE)
    count = n_held + n_violating + MIN_SPARE + int(SPARE_SHARE * n_held)
    if count >= len(ratios):
        return np.arange(len(ratios))
    n_likely = max(int(np.count_nonzero(ratios > LIKELY)), 1)
    return np.sort(ratios.argsort()[-min(count, n_likely) :])


def _new_system(smooth: SmoothPart, runs: GroupRuns, state: FollowState) -> ScaleSystem:
    """At the state's iterate. All products are SciPy's, since the threads of two BLAS would fight."""
    groups = _chosen_groups(state.by_group[RATIO, :-1])
    columns = np.empty(len(runs.norms), np.intp)
    columns = columns[: _list_columns(runs.starts, groups, columns)]
    m = len(columns)
    n = len(smooth.offset)
    matrix = smooth.z
    rows = columns
    weights = np.sqrt(state.by_row[CURVATURE, :n])
    work = 0.0
    if smooth.kind == GRAM or ROWS_PER_COLUMN * m < n:
        block = matrix.take(columns, axis=0)
        if smooth.kind == GRAM:
            gram = block.take(columns, axis=1).T
        else:
            block *= weights
            gram = blas.dsyrk(1.0, block.T, trans=1)
            work = n * m * m
        matrix = frozen(_cholesky(gram, JITTER * (gram.diagonal() + runs.curvature.min()), False).T)
        rows = np.arange(m)
        weights = np.ones(m)

    order = len(weights)
    scales = state.by_group[SCALE].take(groups)
    directions = state.by_column[DIRECTION].take(columns)
    root = np.empty((m, order), np.float32)
    scaled = np.empty((m, order), np.float32)
    radial = np.zeros((len(groups), order), np.float32)
    count = _scale_rows(matrix, rows, weights, runs.starts, groups, scales, directions, root, scaled, radial)
    lower = _cholesky(blas.ssyrk(float(count > 0), scaled[: count or 1].T, lower=1), 1.0, True)
    radial = blas.strsm(1.0, lower, radial.T, lower=1, overwrite_b=1).T
    precise = radial.T.astype(float)
    schur = blas.dgemm(1.0, precise, precise, trans_a=1).T
    work += order**2 * (count / 2 + order / 2 + len(groups)) + 2 * order * len(groups) ** 2
    exact = 4 * n * (smooth.kind > SQUARES)
    step = m * (exact + 2 * order + STEP_OVERHEAD) + order * (order + 2 * len(groups)) + 4 * len(groups) ** 2
    cost = (SYSTEM_OVERHEAD + work / BLAS_SPEEDUP) / step
    matrices = (frozen(root), lower.T, frozen(radial), schur, np.empty(schur.shape))
    return ScaleSystem(groups, columns, scales, directions, *matrices, float(cost))


def _cholesky(matrix: Array, added: Array | float, lower: bool) -> Array:
    """Of that half of a Fortran-ordered matrix, with `added` on its diagonal. It is overwritten."""
    matrix.T.reshape(-1)[:: len(matrix) + 1] += added
    factor, info = (lapack.dpotrf if matrix.dtype == float else lapack.spotrf)(
        matrix, lower=lower, overwrite_a=1
    )
    if info:
        raise np.linalg.LinAlgError
    return factor


@leaf_kernel
def _list_columns(starts: Array, groups: Array, out: Array) -> int:
    count = 0
    for g in groups:
        for j in range(starts[g], starts[g + 1]):
            out[count] = j
            count += 1
    return count


@leaf_kernel
def _scale_rows(
    matrix: Array,
    rows: Array,
    weights: Array,
    starts: Array,
    groups: Array,
    scales: Array,
    directions: Array,
    root: Array,
    scaled: Array,
    radial: Array,
) -> int:
    """Write U'B, and the rows of S^(1/2) B that are not zero. Returns how many those are."""
    c = 0
    count = 0
    for k, g in enumerate(groups):
        factor = np.float32(np.sqrt(scales[k]))
        for _ in range(starts[g], starts[g + 1]):
            row = matrix[rows[c]]
            u = np.float32(directions[c])
            for i in range(len(weights)):
                root[c, i] = value = np.float32(row[i] * weights[i])
                radial[k, i] += u * value
                scaled[count, i] = factor * value
            c += 1
            count += 1 if factor > 0 else 0
    return count


_NONE = np.zeros(0, np.intp)
_EMPTY = np.zeros((0, 0), np.float32)
_NO_SYSTEM = ScaleSystem(
    groups=_NONE,
    columns=_NONE,
    scales=np.zeros(0),
    directions=np.zeros(0),
    root=frozen(_EMPTY),
    factor=_EMPTY,
    radial=frozen(_EMPTY),
    schur=np.zeros((0, 0)),
    free_factor=np.zeros((0, 0)),
    cost=np.inf,
)
