"""Semismooth Newton on a quadratic with a group penalty, for the ill-conditioned ones that sweeps crawl on.

It is the proximal point method: add sum_j m_j (b_j - c_j)^2 / 2, solve, move c to the solution, and lower m.
With G(v) the gradient of the quadratic at v, that solution is the v with v = b(v) = prox(m c - G(v)).
These are the conditions of a smooth convex dual, with gradient H (v - b(v)), so a line search makes
Newton's method converge from anywhere, and one step may change any number of zeros.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from riata.arrays import Array
from riata.fast.groups.forms import Form
from riata.fast.groups.sweeps import GRAM, ROWS, SPARSE, Penalty, prox_all
from riata.penalties.group import norms_of_runs

MOST_STEPS = 100
MOST_FACTORED = 4_000
FIRST_DAMPING, LEAST_DAMPING = 1e-2, 1e-10  # m, as a share of the diagonal of H
STATS = [0]


def worth_in_sweeps(form: Form, least: int, failures: int) -> int:
    """How many sweeps to try first: about what Newton's method would cost, or few if they keep failing."""
    order = min(len(form.scale), form.width)
    if form.kind == SPARSE or order > MOST_FACTORED:
        return 10 * least
    return least + order // 4 if failures % 8 < 2 else 4


def minimise(
    form: Form, penalty: Penalty, anchor: Array, gradient: Array, guesses: Sequence[Array], tol: float
) -> Array:
    """The minimiser, from the best of the `guesses`, to a residual of `tol` times each column's scale."""

    def value(coef: Array, slope: Array) -> float:
        total = (gradient + slope) @ (coef - anchor) / 2 + penalty.l1 @ abs(coef) + penalty.l2 @ coef**2 / 2
        total += penalty.weights @ norms_of_runs(coef, penalty.starts)
        return float(np.nan_to_num(total, nan=np.inf))

    points = [np.clip(guess, penalty.lower, penalty.upper) for guess in guesses]
    v, slope = min(
        ((point, gradient + form.times(point - anchor)) for point in points), key=lambda pair: value(*pair)
    )
    scale, damping, centre, tries = np.repeat(form.scale, form.outputs), FIRST_DAMPING, v, 0
    best, least = centre, np.inf
    for _ in range(MOST_STEPS):
        metric = damping * form.diagonal
        coef = _prox(penalty, metric * centre - slope, metric)
        # The residual at b is H (b - v) - m (b - c).
        unsolved, held_back = form.times(coef - v), metric * (coef - centre)
        if (residual := np.abs((unsolved - held_back) / scale).max()) < least:
            best, least = coef, residual
        if residual <= tol:
            break
        if np.abs(unsolved / scale).max() <= np.abs(held_back / scale).max():
            centre, damping, tries = coef, max(damping / (30 if tries < 3 else 4), LEAST_DAMPING), 0
            metric = damping * form.diagonal
            v, slope = coef, slope + unsolved
            coef, unsolved = _prox(penalty, metric * centre - slope, metric), None
            unsolved = form.times(coef - v)
        STATS[0] += 1
        step = coef - v - Curvature(form, penalty, coef, metric).solve(coef - v, unsolved)
        bent = form.times(step)
        length = _line_search(penalty, metric, metric * centre - slope, v, step, bent, bent @ (v - coef))
        if length == 0:
            break
        v, slope, tries = v + length * step, slope + length * bent, tries + 1
    return best


def _prox(penalty: Penalty, target: Array, metric: Array) -> Array:
    coef = np.empty(len(target))
    prox_all(penalty, target, metric, coef)
    return coef


def _line_search(
    penalty: Penalty, metric: Array, target: Array, v: Array, step: Array, bent: Array, initial: float
) -> float:
    """A length at which the dual's slope along `step`, at first `initial`, has mostly gone."""
    if not initial < 0:
        return 0.0
    low, high, length = (0.0, initial), (1.0, np.inf), 1.0
    for _ in range(30):
        slope = bent @ (v + length * step - _prox(penalty, target - length * bent, metric))
        if abs(slope) <= -0.2 * initial or (length == 1 and slope < 0):
            return length
        low, high = ((length, slope), high) if slope < 0 else (low, (length, slope))
        length = low[0] + (high[0] - low[0]) * min(max(low[1] / (low[1] - high[1]), 0.2), 0.8)
    return low[0]


class Curvature:
    """P + H on the coordinates that are free at `coef`, where P is the Hessian of the damped penalty.

    P = diag(D) - sum_g bend_g u_g u_g', with u_g = b_g / ||b_g||, bend_g = weight_g / ||b_g||, D = m + l2 + bend.
    """

    def __init__(self, form: Form, penalty: Penalty, coef: Array, metric: Array) -> None:
        self.form, self.size = form, len(coef)
        block = np.repeat(np.arange(len(penalty.weights)), np.diff(penalty.starts))
        lengths = norms_of_runs(coef, penalty.starts)
        free = ((coef != 0) | (penalty.l1 == 0)) & (penalty.lower < coef) & (coef < penalty.upper)
        self.free = np.flatnonzero(free & ((lengths > 0) | (penalty.weights == 0))[block])
        self.columns, self.output = np.divmod(self.free, form.outputs)
        blocks, self.firsts, self.block = np.unique(block[self.free], return_index=True, return_inverse=True)
        lengths = np.where(lengths > 0, lengths, np.inf)[blocks]
        self.bend, self.u = penalty.weights[blocks] / lengths, coef[self.free] / lengths[self.block]
        self.ridge = (metric + penalty.l2)[self.free]
        self.D = self.ridge + self.bend[self.block]

    def solve(self, change: Array, product: Array) -> Array:
        """(P + H)^-1 `product` on the free coordinates and zero elsewhere, where `product` is H `change`."""
        form, count, out = self.form, len(self.free), np.zeros(self.size)
        K, n = form.outputs, len(form.weights)
        if count == 0:
            return out
        if form.kind == ROWS and K == 1 and n < min(count, MOST_FACTORED):
            out[self.free] = self._by_rows(form.rows(slice(None)).T @ change)
        elif form.kind != SPARSE and K > 1 and count <= K * MOST_FACTORED and self._alike_in_all_outputs():
            out[self.free] = self._by_columns(product[self.free])
        elif form.kind != SPARSE and count <= MOST_FACTORED:
            out[self.free] = self._directly(product[self.free])
        else:
            out[self.free] = self._iteratively(product[self.free])
        return out

    def _sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.firsts)

    def _gram(self, columns: Array) -> Array:
        if self.form.kind == GRAM:
            return self.form.gram[np.ix_(columns, columns)]
        rows = self.form.rows(columns)
        return rows @ rows.T

    def _inverse(self, extra: Array | float) -> tuple[Array, Array]:
        """(P + diag(extra))^-1 = diag(d) + sum_g w_g w_g'. Returns d and w, formed without cancellation."""
        d = 1 / (self.D + extra)
        rest = self._sums(self.u**2 * (self.ridge + extra) * d)
        return d, self.u * d * np.sqrt(self.bend / np.where(rest > 0, rest, 1))[self.block]

    def _directly(self, right: Array) -> Array:
        system = self._gram(self.columns) * (self.output[:, None] == self.output)
        system -= np.outer(self.bend[self.block] * self.u, self.u) * (self.block[:, None] == self.block)
        return _solve_definite(system, self.D, right)

    def _by_rows(self, fitted: Array) -> Array:
        """(P + Z'Z)^-1 Z' = P^-1 Z' (I + Z P^-1 Z')^-1."""
        (d, w), z = self._inverse(0.0), self.form.rows(self.columns)
        halves = np.concatenate([z * np.sqrt(d)[:, None], self._sums(z * w[:, None])])
        pulled = z @ _solve_definite(halves.T @ halves, np.ones(len(fitted)), fitted)
        return d * pulled + w * self._sums(w * pulled)[self.block]

    def _alike_in_all_outputs(self) -> bool:
        K = self.form.outputs
        whole = np.array_equal(self.columns, np.repeat(self.columns[::K], K))
        return whole and np.array_equal(self.D, np.repeat(self.D[::K], K))

    def _by_columns(self, right: Array) -> Array:
        """Invert A = (G + diag(D)) kron I, then restore the groups' radial terms by Woodbury's identity."""
        K = self.form.outputs
        gram, firsts, block = self._gram(self.columns[::K]), self.firsts // K, self.block[::K]
        inverse = _solve_definite(gram, self.D[::K], np.eye(len(gram)))
        u, first = (np.sqrt(self.bend)[self.block] * self.u).reshape(-1, K), inverse @ right.reshape(-1, K)
        radial = -np.add.reduceat(np.add.reduceat(inverse * (u @ u.T), firsts), firsts, axis=1)
        lengths = _solve_definite(radial, np.ones(len(radial)), self._sums((u * first).ravel()))
        return (first + inverse @ (u * lengths[block, None])).ravel()

    def _iteratively(self, right: Array) -> Array:
        """Conjugate gradients, preconditioned by P plus the diagonal of H."""
        (d, w), spread = self._inverse(self.form.diagonal[self.free]), np.zeros(self.size)

        def times(x: Array) -> Array:
            spread[self.free] = x
            radial = self.u * (self.bend * self._sums(self.u * x))[self.block]
            return self.form.times(spread)[self.free] + self.D * x - radial

        def precondition(x: Array) -> Array:
            return d * x + w * self._sums(w * x)[self.block]

        system, inverse = (
            LinearOperator((len(d), len(d)), each, dtype=float) for each in (times, precondition)
        )
        return cg(system, right, rtol=1e-6, maxiter=500, M=inverse)[0]


def _solve_definite(matrix: Array, diagonal: Array, right: Array) -> Array:
    """(matrix + diag(diagonal))^-1 right. If rounding has made it indefinite, the diagonal is raised."""
    entries = matrix.diagonal() + diagonal
    for raised in (0, 1e-13, 1e-10, 1e-7, 1e-4):
        np.fill_diagonal(matrix, entries + raised * (abs(entries) + diagonal))
        try:
            return cho_solve(cho_factor(matrix, check_finite=False), right, check_finite=False)
        except np.linalg.LinAlgError:
            continue
    return np.zeros_like(right)
