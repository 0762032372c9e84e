"""The simplex method for a sum of terms max(below r, above r), each r affine in the coefficients.

A row of X is such a term, and so is a coefficient under an l1 penalty. At a vertex as many terms are *tight*
(r = 0) as there are coefficients, and the rest are *loose*. Edge i is the change in the coefficients that
adds 1 to the r of tight term i, and leaves the others tight. A pivot follows the edge that falls most
steeply, past as many kinks as it takes to reach the lowest point, where another term becomes tight.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vector_kernel

Matrix = tuple[Array, Array, Array, Array, Array]

OPTIMAL, UNFINISHED, UNBOUNDED = range(3)
ROUNDING = 1e-15  # of the length of an edge: the error in each of its entries
MIN_PIVOT = 1e-11  # of the same


@vector_kernel
def descend(
    matrix: Matrix,
    edges: Array,
    tight: Array,
    terms: Array,
    values: Array,
    sides: Array,
    u: Array,
    gradient: Array,
    most: int,
) -> int:
    """Make at most `most` pivots, in place, and say how they ended. The terms are the rows, then the columns.

    Args:
        matrix: The parts of `by_rows`, and a shift that is subtracted from every row.
        tight: The term of each edge.
        terms: Three rows: the slopes below and above each kink, and how far outside them u may lie.
        values: Each term's r.
        sides: The side of its kink that each term is on: -1, 1, or 0 if it is tight.
        u: Each term's slope. That of a tight one is set to the multiplier that balances the loose ones.
        gradient: Of the loose terms, in the coefficients.
    """
    count, width = len(values), len(edges)
    changes, times, pulls, ahead = np.empty(count), np.empty(count), np.empty(count), np.empty(count, np.intp)
    normal, newest, freed, noise = np.zeros(width), np.zeros(width), -1, 0.0
    for j in range(count):
        noise += ROUNDING * abs(u[j])
    for step in range(most + 1):
        # One pass turns every edge along the term caught last, prices it and measures its length.
        best, steepest, fall, way, least = -1, noise**2, 0.0, 0, 0.0
        for i in range(width):
            edge, term, overlap, price, length = edges[i], tight[i], 0.0, 0.0, 0.0
            for c in range(width * (i != freed)):
                overlap += edge[c] * normal[c]
            for c in range(width):
                edge[c] = entry = edge[c] - overlap * newest[c]
                price += entry * gradient[c]
                length += entry * entry
            u[term] = -price
            violation = max(-price - terms[1, term], terms[0, term] + price)
            if violation > terms[2, term] and violation**2 > steepest * length:
                best, steepest, way = i, violation**2 / length, 1 if -price > terms[1, term] else -1
                fall, least = violation - terms[2, term] / 2, MIN_PIVOT * np.sqrt(length)
        if best < 0 or step == most:
            return OPTIMAL if best < 0 else UNFINISHED

        freed, number = best, 0
        _along(matrix, edges[freed], changes)
        for j in range(count):
            approach = -way * sides[j] * changes[j]
            times[j] = max(sides[j] * values[j], 0.0) / approach
            pulls[j] = approach * (terms[1, j] - terms[0, j])
        for j in range(count):
            ahead[number] = j
            number += (-way * sides[j] * changes[j] > least) & (pulls[j] > 0)
        caught, passed = _lowest(times, pulls, ahead, number, fall)
        if caught < 0:
            return UNBOUNDED

        distance, u[tight[freed]] = way * times[caught], 0.0
        for j in range(count):
            values[j] += distance * changes[j]
        values[tight[freed]] = distance
        for k in range(passed + 2):  # the terms that were passed, caught and freed take their new slopes
            j = ahead[k] if k <= passed else tight[freed]
            sides[j] = -sides[j] if k < passed else 0 if k == passed else way
            slope = terms[int(sides[j] > 0), j] if sides[j] else 0.0
            _add_term(matrix, j, count - width, slope - u[j], gradient)
            u[j] = slope
        for c in range(width):
            edges[freed, c] = newest[c] = edges[freed, c] / changes[caught]
            normal[c] = 0.0
        _add_term(matrix, caught, count - width, 1.0, normal)
        tight[freed] = caught
    return UNFINISHED


@vector_kernel
def _along(matrix: Matrix, edge: Array, changes: Array) -> None:
    """The change in each term's r along an edge."""
    (dense, data, indices, starts, shift), rows, level = matrix, len(changes) - len(edge), 0.0
    for c in range(len(edge)):
        changes[rows + c] = edge[c]
        level -= shift[c] * edge[c]
    for i in range(rows):
        total = level
        if len(dense):
            for c in range(len(edge)):
                total += dense[i, c] * edge[c]
        else:
            for k in range(starts[i], starts[i + 1]):
                total += data[k] * edge[indices[k]]
        changes[i] = total


@vector_kernel
def _add_term(matrix: Matrix, term: int, rows: int, multiple: float, total: Array) -> None:
    """Add a multiple of the gradient of a term's r."""
    dense, data, indices, starts, shift = matrix
    if term >= rows:
        total[term - rows] += multiple
    elif len(dense):
        for c in range(len(total)):
            total[c] += multiple * (dense[term, c] - shift[c])
    else:
        for c in range(len(total)):
            total[c] -= multiple * shift[c]
        for k in range(starts[term], starts[term + 1]):
            total[indices[k]] += multiple * data[k]


@vector_kernel
def _lowest(times: Array, pulls: Array, ahead: Array, number: int, fall: float) -> tuple[int, int]:
    """Of the first `number` kinks `ahead`, the one at which their pulls, in order of time, add up to `fall`.

    It is found by partitions, which bring the earlier kinks to the front. Their count is returned too,
    and is its place.
    """
    low, high = 0, number
    while low < high:
        middle = (low + high) // 2
        chosen, ahead[middle] = ahead[middle], ahead[high - 1]
        split, total = low, 0.0
        for k in range(low, high - 1):
            j = ahead[k]
            if times[j] < times[chosen] or (times[j] == times[chosen] and pulls[j] > pulls[chosen]):
                ahead[k], ahead[split] = ahead[split], j
                split, total = split + 1, total + pulls[j]
        ahead[high - 1] = ahead[split]
        ahead[split] = chosen
        if total >= fall:
            high = split
        elif total + pulls[chosen] >= fall:
            return chosen, split
        else:
            low, fall = split + 1, fall - total - pulls[chosen]
    return (ahead[low] if low < number else -1), low
