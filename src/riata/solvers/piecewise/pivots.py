"""The simplex method for a sum of terms max(below r, above r), each r affine in the coefficients.

A row of X is such a term, and so is a coefficient under an l1 penalty. At a vertex as many terms are *tight*
(r = 0) as there are coefficients. Edge i is the change in the coefficients that adds 1 to the r of tight term
i, and leaves the others tight. The dual u of a term is its slope or, if it is tight, the multiplier that
balances the others. The vertex is optimal when every multiplier lies between its term's slopes.

A pivot follows the steepest edge, past as many kinks as it takes to reach the lowest point, where another
term becomes tight (Barrodale and Roberts, 1973).
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import leaf_kernel, vector_kernel
from riata.solvers.piecewise.row_major import RowMajor, add_row, row_dot

OPTIMAL, UNFINISHED, UNBOUNDED = range(3)
ROUNDING = 1e-15  # of the length of an edge: the error in each of its entries
MIN_PIVOT = 1e-11  # of the length of an edge: a term that changes more slowly along it cannot become tight


class SimplexTerms(NamedTuple):
    """The terms are the rows of matrix - 1 shift', and then the coefficients."""

    matrix: RowMajor
    shift: Array
    below: Array
    above: Array
    tolerances: Array  # how far outside its slopes a multiplier may lie


class Tableau(NamedTuple):
    edges: Array  # one in each row
    tight: Array  # the term of each edge
    residuals: Array  # each term's r
    sides: Array  # of its kink that each term is on: -1, 1, or 0 if it is tight
    u: Array
    gradient: Array  # of the terms that are not tight, in the coefficients


@vector_kernel
def run_pivots(terms: SimplexTerms, tableau: Tableau, max_pivots: int) -> int:
    """Pivot in place, and say how that ended."""
    _, _, below, above, tolerances = terms
    edges, tight, residuals, sides, u, gradient = tableau
    count, width = len(residuals), len(edges)
    rates = np.empty(count)  # of each r along the chosen edge
    distances = np.empty(count)  # along it to each kink
    jumps = np.empty(count)  # in the objective's slope at each kink
    ahead = np.empty(count, np.intp)  # the terms whose kinks lie ahead
    # The last pivot's edge, and the gradient of the term that it made tight.
    chosen = -1
    last_edge, normal = np.zeros(width), np.zeros(width)
    noise = 0.0
    for j in range(count):
        noise += ROUNDING * abs(u[j])

    for pivots in range(max_pivots + 1):
        # One pass over the edges applies the last pivot to each, prices it and measures its length.
        best = -1
        steepest = noise**2
        direction = 0
        descent = min_rate = 0.0
        for i in range(width):
            edge, term = edges[i], tight[i]
            overlap = multiplier = squared_length = 0.0
            if i != chosen:
                for c in range(width):
                    overlap += edge[c] * normal[c]
            for c in range(width):
                entry = edge[c] - overlap * last_edge[c]
                edge[c] = entry
                multiplier -= entry * gradient[c]
                squared_length += entry * entry
            u[term] = multiplier
            violation = max(multiplier - above[term], below[term] - multiplier)
            if violation > tolerances[term] and violation**2 > steepest * squared_length:
                best = i
                steepest = violation**2 / squared_length
                direction = 1 if multiplier > above[term] else -1
                descent = violation - tolerances[term] / 2
                min_rate = MIN_PIVOT * np.sqrt(squared_length)
        if best < 0:
            return OPTIMAL
        if pivots == max_pivots:
            break

        # The exact line search along that edge.
        chosen = best
        _rates_along(terms, edges[chosen], rates)
        for j in range(count):
            approach = -direction * sides[j] * rates[j]
            distances[j] = max(sides[j] * residuals[j], 0.0) / approach
            jumps[j] = approach * (above[j] - below[j])
        n_ahead = 0
        for j in range(count):
            ahead[n_ahead] = j
            n_ahead += (-direction * sides[j] * rates[j] > min_rate) & (jumps[j] > 0)
        passed = _weighted_select(distances, jumps, ahead[:n_ahead], descent)
        if passed == n_ahead:
            return UNBOUNDED

        entering, leaving = ahead[passed], tight[chosen]
        step = direction * distances[entering]
        for j in range(count):
            residuals[j] += step * rates[j]
        residuals[leaving] = step
        u[leaving] = 0.0  # its multiplier was no part of the gradient
        for k in range(passed):
            _change_side(terms, tableau, ahead[k], -sides[ahead[k]])
        _change_side(terms, tableau, entering, 0)
        _change_side(terms, tableau, leaving, direction)
        tight[chosen] = entering
        for c in range(width):
            edges[chosen, c] = last_edge[c] = edges[chosen, c] / rates[entering]
            normal[c] = 0.0
        _add_gradient(terms, entering, 1.0, normal)
    return UNFINISHED


@leaf_kernel
def _rates_along(terms: SimplexTerms, edge: Array, rates: Array) -> None:
    rows = len(rates) - len(edge)
    shifted = 0.0
    for c in range(len(edge)):
        rates[rows + c] = edge[c]
        shifted += terms.shift[c] * edge[c]
    for i in range(rows):
        rates[i] = row_dot(terms.matrix, i, edge) - shifted


@leaf_kernel
def _change_side(terms: SimplexTerms, tableau: Tableau, term: int, side: int) -> None:
    slope = 0.0
    if side:
        slope = terms.above[term] if side > 0 else terms.below[term]
    _add_gradient(terms, term, slope - tableau.u[term], tableau.gradient)
    tableau.sides[term] = side
    tableau.u[term] = slope


@leaf_kernel
def _add_gradient(terms: SimplexTerms, term: int, multiple: float, total: Array) -> None:
    """Add a multiple of the gradient of a term's r."""
    rows = len(terms.below) - len(total)
    if term >= rows:
        total[term - rows] += multiple
        return
    for c in range(len(total)):
        total[c] -= multiple * terms.shift[c]
    add_row(terms.matrix, term, multiple, total)


@leaf_kernel
def _weighted_select(distances: Array, jumps: Array, ahead: Array, descent: float) -> int:
    """Quickselect the kink at which the jumps, nearest first, add up to `descent`.

    Returns its place in `ahead`, with the nearer kinks before it; or len(ahead) if there is none.
    Of kinks that coincide the largest jump counts as nearest, since it makes the most stable pivot.
    """
    low, high = 0, len(ahead)
    while low < high:
        middle = (low + high) // 2
        pivot = ahead[middle]
        ahead[middle] = ahead[high - 1]
        split = low
        total = 0.0
        for k in range(low, high - 1):
            j = ahead[k]
            if distances[j] < distances[pivot] or (
                distances[j] == distances[pivot] and jumps[j] > jumps[pivot]
            ):
                ahead[k], ahead[split] = ahead[split], j
                split += 1
                total += jumps[j]
        ahead[high - 1] = ahead[split]
        ahead[split] = pivot
        if total >= descent:
            high = split
        elif total + jumps[pivot] >= descent:
            return split
        else:
            low = split + 1
            descent = descent - total - jumps[pivot]
    return low
