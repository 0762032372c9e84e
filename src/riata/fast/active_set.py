"""The exact minimiser of a quadratic with a separable penalty, by an active set.

A coordinate is a member while it lies strictly between its kinks and bounds. The objective is quadratic in
the members, so one solve gives their best values; the step stops where a member reaches a kink or a bound,
and that member leaves. When the members are optimal, the worst violators join. The Cholesky factor of
H + diag(shift) on the members follows each change, and is kept from one lam to the next.

`shift` is a little damping, which lets dependent columns join, plus the ridge weight at the time of joining.
Steps are solved from the true residual, so a shift that is out of date costs rounds but no accuracy.
SCAD and MCP are moved by coordinate descent, and finished likewise with their slopes at the current point.
"""

import numpy as np

from riata.arrays import Array
from riata.compiled import vector_kernel
from riata.fast.hessian import Hessian
from riata.fast.subproblem import Subproblem

DAMPING, ROUGH_DAMPING = 1e-12, 1e-5  # of the diagonal: above the rounding of a float64 or float32 Hessian
ORDER, PLACE, KNOWN = range(3)  # the rows of `books`: see ActiveSet
OUT = -1


class ActiveSet(Subproblem):
    """Row j of `factor` is coordinate j's row of the Cholesky factor, so rows never move.

    books[ORDER] lists the members in the order of the factor, and books[PLACE] is its inverse. The first
    books[KNOWN, j] entries of a non-member's row are still right, which makes it cheap to join again.
    """

    def __init__(self, hessian: Hessian) -> None:
        super().__init__(hessian)
        self.factor, self.books, self.shift = np.empty((0, 0)), np.empty((3, 0), np.intp), np.empty(0)
        self.count, self.debt = 0, 0

    @property
    def setup(self) -> float:  # type: ignore[override]
        work = self.work
        n, size = work.problem.design.shape[0], work.size
        return size**2 * (n + size) / (4 * n * len(work.store) * work.problem.width + 8 * size**2)

    def solve(self, lams: Array, anchor: Array, gradient: Array, start: Array | None, tol: Array) -> Array:
        buffer, blocks, exact = self.hessian.buffer, self.work.blocks, self.work.problem.loss.quadratic
        self._make_room(len(buffer))
        coefs = np.empty(anchor.shape)
        coefs[:] = np.minimum(np.maximum(anchor[0], blocks.lower), blocks.upper) if start is None else start
        moved = coefs - anchor
        slopes = gradient + self.hessian.apply(moved) if moved.any() else np.array(gradient, order="C")
        damping = ROUGH_DAMPING if self.hessian.rough else DAMPING
        penalty = (self.work.selection.table, blocks.gamma, blocks.flat)
        factor = (buffer, self.factor, self.books, self.shift, damping, self.count, self.debt)
        self.count, self.debt = _solve(
            *factor,
            *penalty,
            np.array(lams),
            np.array(tol),
            1e-4 if exact else 1.0,
            start is None,
            coefs,
            slopes,
        )
        return coefs

    def _make_room(self, capacity: int) -> None:
        if (old := len(self.shift)) < capacity:
            factor, books, shift = self.factor, self.books, self.shift
            self.factor, self.shift = np.empty((capacity, capacity)), np.zeros(capacity)
            self.books = np.zeros((3, capacity), np.intp)
            self.books[PLACE] = OUT
            self.factor[:old, : self.count] = factor[:, : self.count]
            self.books[:, :old], self.shift[:old] = books, shift


@vector_kernel
def _solve(
    h: Array,
    factor: Array,
    books: Array,
    shift: Array,
    damping: float,
    count: int,
    debt: int,
    table: Array,
    gamma: float,
    flat: float,
    lams: Array,
    tols: Array,
    entry: float,
    chain: bool,
    coefs: Array,
    slopes: Array,
) -> tuple[int, int]:
    """Move each row of `coefs` to its minimiser. `slopes` holds the gradient of the quadratic there.

    If `chain`, all rows start at the same point, and each goes on from the last. A violator joins above
    entry * tol. `debt` counts the rounds lost to out-of-date shifts. Returns the new count and debt.
    """
    m = coefs.shape[1]
    scratch, joining = np.zeros((8, m)), np.empty(m, np.intp)
    ridge, pull, low, high, excess = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    change, drift = scratch[5], scratch[6]
    for i in range(len(lams)):
        b, g, lam, tol = coefs[i], slopes[i], lams[i], tols[i]
        for j in range(m):
            ridge[j] = table[2, j] + lam * table[3, j]
            if chain and i > 0:
                b[j] = coefs[i - 1, j]
                g[j], drift[j] = g[j] + drift[j], g[j]
            else:
                drift[j] = g[j]
        if gamma < np.inf:
            _descend(h, table, gamma, flat, lam, ridge, tol, b, g)

        last, stuck = np.inf, 0
        for turn in range(1000 + 4 * m):
            inner, outer, outdated = _classify(table, gamma, flat, lam, b, g, shift, books, scratch)
            if turn == 0 and inner > entry * tol:
                outer = 0.0  # the members go first, which settles most of the others
            elif inner <= tol and outer <= entry * tol:
                break
            if outer <= entry * tol and turn > 0:
                debt += 1
                stuck = stuck + 1 if inner > 0.99 * last else 0
                if stuck > (5 if gamma == np.inf else 200):
                    break
            last = inner
            if outdated > 1.9 or (outdated > 1.0 and 12 * debt >= count):
                count, debt = 0, 0
                for j in range(m):
                    books[PLACE, j], books[KNOWN, j] = OUT, 0

            for position in range(count - 1, -1, -1):
                j = books[ORDER, position]
                if not low[j] < b[j] < high[j]:
                    count = _remove(factor, books, count, m, position, scratch[7])
            number = _choose(
                books, b, low, high, excess, max(entry * tol, 0.2 * inner), outer, count, joining
            )
            for k in range(number):
                j = joining[k]
                shift[j] = ridge[j] + damping * h[j, j]
            count = _extend(h, factor, books, shift, count, joining, number)
            for j in range(m):
                excess[j] = g[j]
            count = _step(factor, books, count, b, scratch)
            if not _follow(h, books, count, change, g):
                break
            for position in range(count):  # for the members, (H + shift) change = pull
                j = books[ORDER, position]
                g[j] = excess[j] + pull[j] - shift[j] * change[j]
        for j in range(m):
            drift[j] = g[j] - drift[j]
    return count, debt


@vector_kernel
def _threshold(table: Array, gamma: float, flat: float, lam: float, j: int, coef: float) -> float:
    """The slope of the penalty in |coef|, without the ridge term."""
    threshold = table[0, j] + lam * table[1, j]
    if gamma < np.inf:
        level = table[4, j] + lam * table[5, j]
        threshold += min(max((gamma * level - abs(coef)) / (gamma - flat), 0.0), level)
    return threshold


@vector_kernel
def _descend(
    h: Array,
    table: Array,
    gamma: float,
    flat: float,
    lam: float,
    ridge: Array,
    tol: float,
    b: Array,
    g: Array,
) -> None:
    """Sweeps of coordinate descent, until the support stands still."""
    for _ in range(20):
        settled = True
        for j in range(len(b)):
            target = h[j, j] * b[j] - g[j]
            size = abs(target) - _threshold(table, gamma, flat, lam, j, b[j])
            new = np.copysign(size, target) / (h[j, j] + ridge[j]) if size > 0 else 0.0
            new = min(max(new, table[6, j]), table[7, j])
            change = new - b[j]
            if h[j, j] > 0 and abs(change) * (h[j, j] + ridge[j]) > 1e-4 * tol * table[8, j]:
                settled &= (new == 0) == (b[j] == 0)
                b[j] = new
                for k in range(len(b)):
                    g[k] += change * h[j, k]
        if settled:
            return


@vector_kernel
def _classify(
    table: Array,
    gamma: float,
    flat: float,
    lam: float,
    b: Array,
    g: Array,
    shift: Array,
    books: Array,
    scratch: Array,
) -> tuple[float, float, float]:
    """Each coordinate's interval [low, high] free of kinks, its downhill pull there, and its violation.

    Returns the worst violation inside an interval and at an end of one, and how outdated the shifts are:
    above 1 if any is, and then the most by which a ridge weight has outgrown its shift.
    """
    ridge, pull, low, high, excess = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    inner, outer, outdated = 0.0, 0.0, 0.0
    for j in range(len(b)):
        smooth = g[j] + ridge[j] * b[j]
        positive = b[j] > 0 if b[j] != 0 else smooth < 0
        threshold = _threshold(table, gamma, flat, lam, j, b[j])
        pull[j] = -smooth - threshold if positive else threshold - smooth
        low[j], high[j] = table[6, j], table[7, j]
        if b[j] == 0 or table[0, j] + table[4, j] + lam * (table[1, j] + table[5, j]) > 0:
            if positive:
                low[j] = max(low[j], 0.0)
            else:
                high[j] = min(high[j], 0.0)
        movable = b[j] < high[j] if pull[j] > 0 else b[j] > low[j]
        excess[j] = abs(pull[j]) / table[8, j] if movable else 0.0
        if low[j] < b[j] < high[j]:
            inner = max(inner, excess[j])
            if table[3, j] > 0 and books[PLACE, j] != OUT and abs(ridge[j] - shift[j]) > 1e-4 * shift[j]:
                outdated = max(outdated, 1.1, ridge[j] / shift[j])
        else:
            outer = max(outer, excess[j])
    return inner, outer, outdated


@vector_kernel
def _choose(
    books: Array,
    b: Array,
    low: Array,
    high: Array,
    excess: Array,
    cut: float,
    outer: float,
    count: int,
    joining: Array,
) -> int:
    """List the non-members inside their intervals, then the worst violators above `cut`; return how many."""
    number = 0
    for j in range(len(b)):
        if books[PLACE, j] == OUT and low[j] < b[j] < high[j]:
            joining[number] = j
            number += 1
    if outer <= cut:
        return number
    inside, most = number, 8 + (count + number) // 4
    for _ in range(30):
        number = inside
        for j in range(len(b)):
            if excess[j] > cut and not low[j] < b[j] < high[j]:
                joining[number] = j
                number += 1
        if number - inside <= most:
            break
        cut += 0.3 * (outer - cut)
    return number


@vector_kernel
def _extend(
    h: Array, factor: Array, books: Array, shift: Array, count: int, joining: Array, number: int
) -> int:
    """Append rows to the factor, four at a time so that each old row is read once for all four."""
    for first in range(0, number, 4):
        last = min(first + 4, number) - 1
        p, q, r, s = (
            joining[first],
            joining[min(first + 1, last)],
            joining[min(first + 2, last)],
            joining[last],
        )
        known, old = min(books[KNOWN, p], books[KNOWN, q], books[KNOWN, r], books[KNOWN, s]), count
        for k in range(known, old):
            j = books[ORDER, k]
            w, x, y, z = h[p, j], h[q, j], h[r, j], h[s, j]
            for t in range(k):
                w -= factor[j, t] * factor[p, t]
                x -= factor[j, t] * factor[q, t]
                y -= factor[j, t] * factor[r, t]
                z -= factor[j, t] * factor[s, t]
            scale = 1 / factor[j, k]
            factor[p, k], factor[q, k], factor[r, k], factor[s, k] = (
                w * scale,
                x * scale,
                y * scale,
                z * scale,
            )
        for position in range(first, last + 1):
            p = joining[position]
            books[ORDER, count], books[PLACE, p] = p, count
            for k in range(old, count + 1):
                j = books[ORDER, k]
                w = h[p, j]
                for t in range(k):
                    w -= factor[j, t] * factor[p, t]
                factor[p, k] = w / factor[j, k] if k < count else np.sqrt(max(w, 0.0) + shift[p] + 1e-300)
            count += 1
    return count


@vector_kernel
def _remove(factor: Array, books: Array, count: int, m: int, position: int, z: Array) -> int:
    """Drop a member, and rotate its column of the factor into the later ones. z = L^-1 pull follows."""
    gone = books[ORDER, position]
    later = count - 1 - position
    cosine, sine = np.empty(later), np.empty(later)
    carried = z[position]
    for n in range(later):
        k = position + n
        j = books[ORDER, k + 1]
        books[ORDER, k], books[PLACE, j] = j, k
        row = factor[j, position:]
        extra = row[0]
        for t in range(n):
            row[t] = cosine[t] * row[t + 1] + sine[t] * extra
            extra = cosine[t] * extra - sine[t] * row[t + 1]
        row[n] = np.sqrt(row[n + 1] ** 2 + extra**2)
        cosine[n], sine[n] = row[n + 1] / row[n], extra / row[n]
        z[k], carried = cosine[n] * z[k + 1] + sine[n] * carried, cosine[n] * carried - sine[n] * z[k + 1]
    books[PLACE, gone], books[KNOWN, gone] = OUT, position
    for j in range(m):
        books[KNOWN, j] = min(books[KNOWN, j], position)
    return count - 1


@vector_kernel
def _step(factor: Array, books: Array, count: int, b: Array, scratch: Array) -> int:
    """Move the members to their optimum, dropping those that reach an end on the way. Records the `change`."""
    pull, low, high, change, z = scratch[1], scratch[2], scratch[3], scratch[5], scratch[7]
    direction = np.empty(count)
    for j in range(len(b)):
        change[j] = 0.0
    for k in range(count):
        j = books[ORDER, k]
        total = pull[j]
        for t in range(k):
            total -= factor[j, t] * z[t]
        z[k] = total / factor[j, k]
    length = 0.0
    while length < 1:
        for k in range(count):
            direction[k] = z[k]
        length, blocker = 1.0, OUT
        for k in range(count - 1, -1, -1):
            j = books[ORDER, k]
            d = direction[k] / factor[j, k]
            for t in range(k):
                direction[t] -= d * factor[j, t]
            direction[k] = d
            space = high[j] - b[j] if d > 0 else b[j] - low[j]
            if length * abs(d) > space:
                length, blocker = space / abs(d), k
        for k in range(count - 1, -1, -1):
            j, d = books[ORDER, k], direction[k]
            end = high[j] if d > 0 else low[j]
            new = end if k == blocker else min(max(b[j] + length * d, low[j]), high[j])
            change[j] += length * d
            b[j] = new
            if new == end and length < 1:
                count = _remove(factor, books, count, len(b), k, z)
        for k in range(count):
            z[k] *= 1 - length
    return count


@vector_kernel
def _follow(h: Array, books: Array, count: int, change: Array, g: Array) -> bool:
    """g += H change, at least for the non-members. Returns whether anything changed."""
    m, moved = len(g), False
    for j in range(m):
        moved |= change[j] != 0
        if 2 * count > m:
            if books[PLACE, j] == OUT:
                total = 0.0
                for k in range(m):
                    total += h[j, k] * change[k]
                g[j] += total
        elif change[j] != 0:
            step = change[j]
            for k in range(m):
                g[k] += step * h[j, k]
    return moved
