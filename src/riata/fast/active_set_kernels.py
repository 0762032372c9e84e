"""The loops of `ActiveSet`.

Row j of `factor` is coordinate j's row of the Cholesky factor, so rows never move. books[ORDER] lists the
`count` members in the order of the factor, and books[PLACE] is its inverse. The first books[KNOWN, j] entries
of a non-member's row are still right, which makes it cheap to join again.
"""

import numpy as np

from riata.arrays import Array
from riata.compiled import vector_kernel

ORDER, PLACE, KNOWN = range(3)
OUT = -1
# The rows of `state`: each coordinate's interval, the penalty's curvature there, the downhill slope of the
# objective, the violation, and the last step.
LOW, HIGH, BEND, PULL, EXCESS, CHANGE = range(6)
LANES = 32  # inner loops run on, over zeros, to a multiple of this, since an odd remainder is slow


@vector_kernel
def solve_each(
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
    backwards: bool,
    coefs: Array,
    slopes: Array,
) -> tuple[int, int]:
    """Move each row of `coefs` to its minimiser. `slopes` holds the gradient of the quadratic there.

    If `chain`, all rows start at the same point, and each goes on from the last. A violator joins above
    entry * tol. `debt` counts the rounds lost to out-of-date shifts. Returns the new count and debt.
    """
    m = coefs.shape[1]
    state, drift, joining = np.zeros((6, m)), np.zeros(m), np.zeros(m, np.intp)
    vectors = np.zeros((4, factor.shape[1]), factor.dtype)
    for row in range(len(lams)):
        i = len(lams) - 1 - row if backwards else row
        b, g, lam, tol = coefs[i], slopes[i], lams[i], tols[i]
        for j in range(m):
            if chain and i > 0:
                b[j] = coefs[i - 1, j]
            g[j], drift[j] = g[j] + chain * drift[j], g[j]
        if gamma < np.inf:
            _descend(h, table, gamma, flat, lam, entry * tol, b, g)

        last, stuck = np.inf, 0
        for turn in range(1000 + 4 * m):
            inner, outer = _classify(table, gamma, flat, lam, b, g, state)
            if turn == 0 and inner > entry * tol:
                outer = 0.0  # the members go first, which settles most of the others
            elif inner <= tol and outer <= entry * tol:
                break
            if turn > 0 and outer <= entry * tol:
                debt, stuck = debt + 1, stuck + 1 if inner > 0.99 * last else 0
                if stuck > (5 if gamma == np.inf else 200):
                    break
            last = inner

            if debt > count // 12 + 1:  # a new factor would have been cheaper
                count, debt = 0 * count, 0 * debt
                for j in range(m):
                    books[PLACE, j], books[KNOWN, j] = OUT, 0
            for position in range(count - 1, -1, -1):
                j = books[ORDER, position]
                overshoots = state[BEND, j] - shift[j] > 0.45 * max(state[BEND, j], 0.0)
                if overshoots or not state[LOW, j] < b[j] < state[HIGH, j]:
                    count = _remove(factor, books, count, m, position, vectors)
            number = _choose(books, b, state, max(entry * tol, 0.2 * inner), outer, count, joining)
            count = _extend(h, factor, books, shift, damping, state, count, joining, number)
            count = _step(factor, books, count, b, state, vectors)
            if not _follow(h, books, shift, count, state, g, vectors):
                break
        for j in range(m):
            drift[j] = g[j] - drift[j]
    return count, debt


@vector_kernel
def _descend(
    h: Array, table: Array, gamma: float, flat: float, lam: float, tol: float, b: Array, g: Array
) -> None:
    """Coordinate descent, with the penalty's slope at the current point, until the support stands."""
    for _ in range(20):
        settled = True
        for j in range(len(b)):
            level, curvature = table[4, j] + lam * table[5, j], h[j, j] + table[2, j] + lam * table[3, j]
            threshold = min(max((gamma * level - abs(b[j])) / (gamma - flat), 0.0), level)
            target = h[j, j] * b[j] - g[j]
            size = abs(target) - threshold - table[0, j] - lam * table[1, j]
            new = min(
                max(np.copysign(size, target) / curvature if size > 0 else 0.0, table[6, j]), table[7, j]
            )
            change = new - b[j]
            if curvature > 0 and abs(change) * curvature > tol * table[8, j]:
                settled &= (new == 0) == (b[j] == 0)
                b[j] = new
                for k in range(len(b)):
                    g[k] += change * h[j, k]
        if settled:
            return


@vector_kernel
def _classify(
    table: Array, gamma: float, flat: float, lam: float, b: Array, g: Array, state: Array
) -> tuple[float, float]:
    """Fill in `state`, and return the worst violation inside an interval and the worst at an end of one."""
    inner, outer = 0.0, 0.0
    for j in range(len(b)):
        coef, threshold, level = b[j], table[0, j] + lam * table[1, j], table[4, j] + lam * table[5, j]
        if coef == 0 and abs(g[j]) <= threshold + level:
            state[LOW, j] = state[HIGH, j] = state[EXCESS, j] = 0.0
            continue
        bend, size = table[2, j] + lam * table[3, j], abs(coef)
        smooth = g[j] + bend * coef
        sign = np.copysign(1.0, coef if coef != 0 else -smooth)
        near, far = 0.0 if coef == 0 or threshold + level > 0 else -np.inf, np.inf  # the interval of sign * b
        if level > 0:
            threshold += min(max((gamma * level - size) / (gamma - flat), 0.0), level)
            growing = sign * smooth + threshold < 0
            if size > gamma * level or (size == gamma * level and growing):
                near = gamma * level
            elif size > flat * level or (size == flat * level and (growing or size == 0)):
                near, far, bend = flat * level, gamma * level, bend - 1 / (gamma - flat)
            else:
                far = flat * level
        pull = -smooth - sign * threshold
        low, high = (
            max(min(sign * near, sign * far), table[6, j]),
            min(max(sign * near, sign * far), table[7, j]),
        )
        excess = abs(pull) / table[8, j]
        if low < coef < high:
            inner = max(inner, excess)
        else:
            excess *= coef < high if pull > 0 else coef > low
            outer = max(outer, excess)
        state[LOW, j], state[HIGH, j], state[BEND, j], state[PULL, j], state[EXCESS, j] = (
            low,
            high,
            bend,
            pull,
            excess,
        )
    return inner, outer


@vector_kernel
def _choose(
    books: Array, b: Array, state: Array, cut: float, outer: float, count: int, joining: Array
) -> int:
    """List the non-members inside their intervals, then the worst violators above `cut`; return how many."""
    number = 0
    for j in range(len(b)):
        if books[PLACE, j] == OUT and state[LOW, j] < b[j] < state[HIGH, j]:
            joining[number] = j
            number += 1
    inside, most = number, 8 + (count + number) // 4
    for _ in range(30 if outer > cut else 0):
        number = inside
        for j in range(len(b)):
            if state[EXCESS, j] > cut and not state[LOW, j] < b[j] < state[HIGH, j]:
                joining[number] = j
                number += 1
        if number - inside <= most:
            break
        cut += 0.3 * (outer - cut)
    return number


@vector_kernel
def _extend(
    h: Array,
    factor: Array,
    books: Array,
    shift: Array,
    damping: float,
    state: Array,
    count: int,
    joining: Array,
    number: int,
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
        known = min(min(books[KNOWN, p], books[KNOWN, q]), min(books[KNOWN, r], books[KNOWN, s]))
        for t in range(known, min(count + 4 + LANES, factor.shape[1])):
            factor[p, t] = factor[q, t] = factor[r, t] = factor[s, t] = 0
        old = count
        for k in range(known, old):
            j = books[ORDER, k]
            w, x, y, z = h[p, j], h[q, j], h[r, j], h[s, j]
            for t in range((k + LANES - 1) // LANES * LANES):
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
            books[ORDER, count], books[PLACE, p], shift[p] = p, count, state[BEND, p] + damping * h[p, p]
            for k in range(old, count + 1):
                j = books[ORDER, k]
                w = h[p, j]
                for t in range((k + LANES - 1) // LANES * LANES):
                    w -= factor[j, t] * factor[p, t]
                factor[p, k] = w / factor[j, k] if k < count else w
            pivot = factor[p, count] + shift[p]
            if not pivot > 0.1 * damping * h[p, p]:  # rounding, or a concave penalty: shift it further
                floor = -pivot + (damping * h[p, p] if shift[p] >= 0 else -0.3 * shift[p]) + 1e-300
                pivot, shift[p] = abs(floor), shift[p] + abs(floor) - pivot
            factor[p, count] = np.sqrt(pivot)
            count += 1
    return count


@vector_kernel
def _remove(factor: Array, books: Array, count: int, m: int, position: int, vectors: Array) -> int:
    """Drop a member, and rotate its column of the factor into the later ones. z = L^-1 pull follows."""
    z, cosine, sine = vectors[0], vectors[2], vectors[3]
    gone, carried = books[ORDER, position], z[position]
    for n in range(count - 1 - position):
        k = position + n
        j = books[ORDER, k + 1]
        books[ORDER, k], books[PLACE, j] = j, k
        row = factor[j, position:]
        extra = row[0]
        for t in range(n):
            row[t] = cosine[t] * row[t + 1] + sine[t] * extra
            extra = cosine[t] * extra - sine[t] * row[t + 1]
        row[n] = np.sqrt(row[n + 1] * row[n + 1] + extra * extra)
        cosine[n], sine[n] = row[n + 1] / row[n], extra / row[n]
        z[k], carried = cosine[n] * z[k + 1] + sine[n] * carried, cosine[n] * carried - sine[n] * z[k + 1]
    books[PLACE, gone], books[KNOWN, gone] = OUT, position
    for j in range(m):
        books[KNOWN, j] = min(books[KNOWN, j], position)
    return count - 1


@vector_kernel
def _step(factor: Array, books: Array, count: int, b: Array, state: Array, vectors: Array) -> int:
    """Move the members to their optimum, dropping those that reach an end on the way."""
    z, rest, direction = vectors[0], vectors[1], np.empty(count)
    for j in range(len(b)):
        state[CHANGE, j] = 0.0
    for t in range(len(z)):
        z[t] = 0
    for k in range(count):  # L z = pull
        j = books[ORDER, k]
        total = factor.dtype.type(state[PULL, j])
        for t in range((k + LANES - 1) // LANES * LANES):
            total -= factor[j, t] * z[t]
        z[k] = total / factor[j, k]
    length = 0.0
    while length < 1:
        for k in range(count):
            rest[k] = z[k]
        length, blocker = 1.0, OUT
        for k in range(count - 1, -1, -1):  # L' direction = z
            j = books[ORDER, k]
            direction[k] = d = rest[k] / factor[j, k]
            for t in range((k + LANES - 1) // LANES * LANES):
                rest[t] -= d * factor[j, t]
            space = state[HIGH if d > 0 else LOW, j] - b[j]
            if length * abs(d) > abs(space):
                length, blocker = abs(space / d), k
        for k in range(count - 1, -1, -1):
            j, move = books[ORDER, k], length * direction[k]
            end = state[HIGH if direction[k] > 0 else LOW, j]
            b[j] = end if k == blocker else min(max(b[j] + move, state[LOW, j]), state[HIGH, j])
            state[CHANGE, j] += move
            if b[j] == end and length < 1:
                count = _remove(factor, books, count, len(b), k, vectors)
        for k in range(count):
            z[k] *= 1 - length
    return count


@vector_kernel
def _follow(h: Array, books: Array, shift: Array, count: int, state: Array, g: Array, vectors: Array) -> bool:
    """g += H change, and return whether anything changed."""
    m, moved, step, total = len(g), False, vectors[0], vectors[1]
    for j in range(m):
        moved |= state[CHANGE, j] != 0
        step[j], total[j] = state[CHANGE, j], 0
    for j in range(m):
        if 2 * count > m:
            if books[PLACE, j] == OUT:
                dot = total[j]
                for k in range(m):
                    dot += h[j, k] * step[k]
                total[j] = dot
        elif step[j] != 0:
            size = step[j]
            for k in range(m):
                total[k] += size * h[j, k]
    for j in range(m):  # the members have (H + shift) change = pull
        g[j] += total[j] if books[PLACE, j] == OUT else state[PULL, j] - shift[j] * state[CHANGE, j]
    return moved
