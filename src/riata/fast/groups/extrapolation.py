"""Anderson acceleration of the sweeps: the affine combination of the last iterates whose step is shortest."""

import numpy as np

from riata.arrays import Array
from riata.compiled import vector_kernel
from riata.fast.groups.sweeps import FACTORS

DEPTH = 8


class Extrapolation:
    """The recent iterates of the coordinates `index`, with their states and the steps that led to them."""

    def __init__(self, index: Array, table: Array, state: Array, keep: Array) -> None:
        self.held, self.least = 0, np.inf
        self.products = np.zeros((DEPTH, DEPTH))
        coefs, states = np.empty((DEPTH + 1, len(index))), np.empty((DEPTH, state.size), np.float32)
        steps = np.empty((DEPTH, len(index) + len(state) * FACTORS))
        self.arrays = (index.view(np.uintp), table, state, keep, coefs, states, steps, self.products)

    def advance(self, unit: float) -> None:
        """Shrink the lag, and move to the combination. A step that has grown wipes the memory instead."""
        length = _advance(*self.arrays, self.held, 4 * self.least, unit)
        self.held, self.least = (
            (self.held + 1, min(self.least, length)) if length < 4 * self.least else (0, np.inf)
        )


@vector_kernel
def _advance(
    index: Array,
    table: Array,
    state: Array,
    keep: Array,
    coefs: Array,
    states: Array,
    steps: Array,
    products: Array,
    held: int,
    ceiling: float,
    unit: float,
) -> float:
    """Returns the squared length of the last step."""
    slot, known, size, tail = held % DEPTH, min(held + 1, DEPTH), len(index), state.shape[1] - FACTORS
    for i in range(size):
        coefs[slot, i] = table[0, index[i]]
        steps[slot, i] = table[3, index[i]] * np.sqrt(table[2, index[i]])
    for k in range(len(state)):
        for f in range(FACTORS):
            steps[slot, size + k * FACTORS + f] = state[k, tail + f] * unit * np.sqrt(1 - keep[f])
            state[k, tail + f] *= keep[f]
    for other in range(known):
        total = 0.0
        for i in range(steps.shape[1]):
            total += steps[slot, i] * steps[other, i]
        products[slot, other] = products[other, slot] = total
    if not products[slot, slot] < ceiling:
        return products[slot, slot]

    # Solve products @ shares = 1 by elimination; the shares are the last column.
    system = np.empty((known, known + 1))
    for row in range(known):
        for other in range(known):
            system[row, other] = products[row, other] * (1 + 1e-7 * (row == other))
        system[row, known] = 1
    for pivot in range(known):
        for row in range(known):
            multiple = system[row, pivot] / system[pivot, pivot] * (row != pivot)
            for other in range(pivot, known + 1):
                system[row, other] -= multiple * system[pivot, other]
    total = 0.0
    for row in range(known):
        total += system[row, known] / system[row, row]

    flat = state.ravel()
    for i in range(len(flat)):
        states[slot, i] = flat[i]
    for i in range(size):
        coefs[DEPTH, i] = coefs[slot, i]
    for row in range(known):
        share = system[row, known] / system[row, row] / total
        if row != slot and abs(share) < 1e6:
            for i in range(size):
                coefs[DEPTH, i] += share * (coefs[row, i] - coefs[slot, i])
            for i in range(len(flat)):
                flat[i] += np.float32(share) * (states[row, i] - states[slot, i])
    for i in range(size):
        table[0, index[i]] = coefs[DEPTH, i]
    return products[slot, slot]
