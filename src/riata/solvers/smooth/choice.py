"""Which method solves the quadratic model of a Newton step, by the size of the working set."""

from riata._numerics.jit.vec8 import LANES
from riata.solvers.smooth.active_set import ActiveSet
from riata.solvers.smooth.descent import SLOW_SWEEPS, Descent
from riata.solvers.smooth.groups.descent import BlockDescent
from riata.solvers.smooth.stores import InPlaceStore, SparseStore
from riata.solvers.smooth.subproblem import Subproblem
from riata.solvers.smooth.working_set import WorkingSet

MAX_FACTORED = 4_000  # coordinates: the Hessian and its factor then take 256 MB
MAX_FACTORED_IF_STALLED = 8_000  # once descent has stalled
ALWAYS_FACTORED = 300  # coordinates, on which a factor takes under a millisecond
FACTORING = 0.02  # nanoseconds for a factor from scratch, over the cube of its size
SWEEPS = 24  # that descent usually needs for each lam


def choose(work: WorkingSet, stalls: int) -> type[Subproblem]:
    """A factor takes over from descent once the `stalls` have cost as much as it does."""
    if work.problem.blocks.has_groups:
        return BlockDescent
    repays = stalls and FACTORING * work.size**3 < stalls * SLOW_SWEEPS * _sweep_cost(work)
    always = MAX_FACTORED_IF_STALLED if repays else ALWAYS_FACTORED
    if isinstance(work.store, InPlaceStore) or work.size <= always:
        return ActiveSet
    if work.size > MAX_FACTORED:
        return Descent
    # On dense columns descent is slowest when there are about as many as rows.
    descent_is_slow = work.rows is not None and len(work.store) < 2.5 * work.problem.design.shape[0]
    lanes = LANES if work.rows is None and not work.blocks.has_folded else 1  # the lams that share a sweep
    return (
        ActiveSet if descent_is_slow or _factor_cost(work) < SWEEPS * _sweep_cost(work) / lanes else Descent
    )


def _factor_cost(work: WorkingSet) -> float:
    """Roughly, in nanoseconds a lam. A factor is rebuilt often if the curvature or a ridge term moves."""
    steady = work.problem.loss.quadratic and not work.blocks.l2.rate.any()
    return work.size**2 * (1.5 if steady else 2 + work.size / 400)


def _sweep_cost(work: WorkingSet) -> float:
    store = work.store
    per_column = (
        3 * store.values.nnz / len(store) if isinstance(store, SparseStore) else 0.2 * store.design.shape[0]
    )
    return work.size * (25 + per_column) * (1 if work.problem.loss.quadratic else 2)
