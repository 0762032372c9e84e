"""The state of the sweeps, as an iterate of Anderson acceleration.

Its residual and test vector are the last step. The residual of H is linear in the coefficients, so it is
combined too, and no product is needed. A slot grows at both ends as blocks are activated:
    ... scaled step, backwards | step of the dual error | dual error | residual of H | total step ...
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.anderson import CURRENT, HistoryLayout, accelerate
from riata._numerics.jit import part
from riata._numerics.jit.vec8 import Eight, spread, sqrt, swapped, table, woven
from riata.solvers.smooth.groups.layout import DEPTH, FACTORS, SweepHistory, SweepState


@part
def extend_history(history: SweepHistory, capacity: int, first: int, last: int) -> None:
    """The active coordinates from `first` to `last` are new, so they stood still in the earlier sweeps."""
    stride = history.slots.shape[1]
    slots = table(history.slots)
    for slot in range(len(history.slots)):
        for i in range(first, last):
            slots[slot * stride + capacity - 1 - i] = 0.0
            slots[slot * stride + stride - capacity + i] = 0.0


@part
def end_sweep(state: SweepState, history: SweepHistory, size: int) -> Eight:
    """Make the dual update, and note the step of `size` coordinates. Returns its squared length."""
    current = table(history.slots[CURRENT])
    dual_error = table(state.dual_error)
    capacity = len(state.coef)
    squares = spread(np.float32(0))
    for i in range(len(state.dual_error)):
        deflated = table(state.deflated)[i % FACTORS]
        step = dual_error[i] * sqrt(1 - deflated)
        dual_error[i] *= deflated
        current[capacity + i] = step
        squares += step * step
    for i in range(size):
        step = table(state.scaled_step)[i]
        current[capacity - 1 - i] = step
        squares += step * step
    return squares


@part
def accelerate_sweeps(
    state: SweepState,
    history: SweepHistory,
    columns: Array,
    K: int,
    interleaved: bool,
    sweep: int,
    remember: Eight,
) -> None:
    """Move to the best combination of the last sweeps. `columns` are the active ones."""
    current = table(history.slots[CURRENT])
    dual_error = table(state.dual_error)
    residual = table(state.residual)
    total_step = table(state.total_step)
    size = len(columns) * K
    step_start = len(state.coef) - size
    dual_start = len(state.coef) + len(state.dual_error)
    residual_start = dual_start + len(state.dual_error)
    total_start = residual_start + len(state.residual)

    for i in range(len(state.dual_error)):
        current[dual_start + i] = dual_error[i]
    for i in range(len(state.residual)):
        value = residual[i]
        if interleaved:  # see `products`
            even = residual[i - i % 2]
            odd = swapped(residual[i - i % 2 + 1])
            value = woven(odd, even) if i % 2 else woven(even, odd)
        current[residual_start + i] = value
    for i in range(size):
        current[total_start + i] = total_step[i]

    layout = HistoryLayout(
        depth=DEPTH,
        stride=history.slots.shape[1],
        first=step_start,
        last=total_start + size,
        test=step_start,
        residual=step_start,
        size=dual_start - step_start,
    )
    accelerate(table(history.slots), table(history.curvatures), layout, sweep, remember)

    for i in range(len(state.dual_error)):
        dual_error[i] = current[dual_start + i]
    for i in range(len(state.residual)):
        value = current[residual_start + i]
        if interleaved:
            even = current[residual_start + i - i % 2]
            odd = current[residual_start + i - i % 2 + 1]
            value = swapped(woven(odd, even)) if i % 2 else woven(even, odd)
        residual[i] = value
    for c in range(len(columns)):
        for k in range(K):
            i = c * K + k
            table(state.coef)[np.intp(columns[c]) * K + k] += current[total_start + i] - total_step[i]
            total_step[i] = current[total_start + i]
