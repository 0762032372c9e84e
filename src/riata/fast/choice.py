"""Which solver takes the quadratic model."""

from riata.fast.active_set import ActiveSet
from riata.fast.descent import Descent
from riata.fast.groups.descent import BlockDescent
from riata.fast.hessian import Hessian
from riata.fast.stores import InPlaceStore, SparseStore
from riata.fast.subproblem import Subproblem
from riata.losses.curvature import Diagonal, Softmax

MOST_FACTORED = 3_000  # coordinates
MOST_FACTORED_SPARSE = 400  # sparse columns make descent cheap, but not a factor that is often rebuilt
MOST_FACTORED_IN_NEED = 8_000  # once descent has stalled


def choose(hessian: Hessian, stalled: bool) -> Subproblem:
    work = hessian.work
    if work.problem.blocks.has_groups:
        return BlockDescent(hessian)
    if isinstance(work.store, InPlaceStore):
        return ActiveSet(hessian)
    rebuilt = not work.problem.loss.quadratic and isinstance(hessian.curvature, Diagonal | Softmax)
    most = MOST_FACTORED_SPARSE if rebuilt and isinstance(work.store, SparseStore) else MOST_FACTORED
    return (
        ActiveSet(hessian) if work.size <= (MOST_FACTORED_IN_NEED if stalled else most) else Descent(hessian)
    )
