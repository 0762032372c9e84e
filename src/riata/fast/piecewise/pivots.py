"""The simplex method for a sum of terms max(below r, above r), each r affine in the coefficients.

A row of X is such a term, and so is a coefficient under an l1 penalty. At a vertex as many terms are *tight*
(r = 0) as there are coefficients, and their r serve as coordinates: tableau[i, j] is the change in *loose*
term j for a unit change in tight term i. A pivot frees the tight term whose edge falls most steeply, and
follows that edge past as many kinks as it takes to reach the lowest point, where another term becomes tight.
"""

import numpy as np

from riata.arrays import Array
from riata.compiled import vector_kernel

OPTIMAL, UNFINISHED, UNBOUNDED = range(3)
ROUNDING = 1e-15  # of the length of an edge: the error in each of its entries
LEAST_PIVOT = 1e-11  # of the same


@vector_kernel
def descend(
    tableau: Array, values: Array, tight: Array, loose: Array, terms: Array, sides: Array, u: Array, most: int
) -> int:
    """Make at most `most` pivots, in place, and say how they ended. `values` holds each loose term's r.

    The last loose term is linear: it has the slope 1 on either side.

    Args:
        tight: The number of each tight term, as `loose` is of each loose one. These index the last three.
        terms: Three rows: the slopes below and above each kink, and how far outside them u may lie.
        sides: The side of its kink that each term is on: -1, 1, or 0 if it is tight.
        u: Is set to each term's slope; for a tight one, to the multiplier that balances all the others.
    """
    count = len(loose)
    slopes, pulls, edge = np.empty(count), np.empty(count), np.zeros(count)
    times, ahead = np.empty(count), np.empty(count, np.intp)
    freed, caught = -1, 0
    for step in range(most + 1):
        noise = 0.0
        for j in range(count):
            slopes[j] = u[loose[j]] = terms[int(sides[loose[j]] > 0), loose[j]]
            noise += ROUNDING * abs(slopes[j]) * (j < count - 1)
        # One pass completes the last exchange, and prices every edge and measures its length.
        best, steepest, fall, way, least = -1, noise**2, 0.0, 0, 0.0
        for i in range(len(tight)):
            row, factor, price, length = tableau[i], 0.0, 0.0, 1.0
            if freed not in (-1, i):
                factor, row[caught] = row[caught], 0.0
            for j in range(count):
                row[j] = entry = row[j] - factor * edge[j]
                price += entry * slopes[j]
                length += entry * entry
            term = tight[i]
            u[term] = -price
            violation = max(-price - terms[1, term], terms[0, term] + price)
            if violation > terms[2, term] and violation**2 > steepest * length:
                best, steepest, way = i, violation**2 / length, 1 if -price > terms[1, term] else -1
                fall, least = violation - terms[2, term] / 2, LEAST_PIVOT * np.sqrt(length)
        if best < 0 or step == most:
            return OPTIMAL if best < 0 else UNFINISHED

        freed, row, number = best, tableau[best], 0
        for j in range(count):
            approach = -way * sides[loose[j]] * row[j]
            ahead[number], times[j] = j, max(sides[loose[j]] * values[j], 0.0) / approach
            pulls[j] = approach * (terms[1, loose[j]] - terms[0, loose[j]])
            number += (approach > least) & (pulls[j] > 0)
        caught, passed = _lowest(times, pulls, ahead, number, fall)
        if caught < 0:
            return UNBOUNDED
        for k in range(passed):
            sides[loose[ahead[k]]] *= -1
        distance, pivot = way * times[caught], row[caught]
        row[caught] = 1.0
        for j in range(count):
            values[j] += distance * row[j]
            row[j] = edge[j] = row[j] / pivot
        values[caught], sides[tight[freed]], sides[loose[caught]] = distance, way, 0
        tight[freed], loose[caught] = loose[caught], tight[freed]
    return UNFINISHED


@vector_kernel
def _lowest(times: Array, pulls: Array, ahead: Array, number: int, fall: float) -> tuple[int, int]:
    """Of the first `number` kinks `ahead`, the one at which their pulls, in order of time, add up to `fall`.

    It is found by partitions, which bring the earlier kinks to the front. Their count is returned too.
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
