"""The best k columns for least squares, by branch and bound.

A node of the search is a matrix [candidates | y], from which the columns already chosen have been projected.
"""

from math import comb

import numpy as np
from scipy.linalg import lapack

from riata._common.arrays import Array
from riata.problem import Problem

MAX_BOUNDED = 40  # columns, for any k, if there are rows enough for the bounds to prune
MAX_COLUMNS = 5_000
MAX_SUBSETS = 200_000_000
MAX_NODES = 200_000
DEPENDENT = 1e-20  # the squared length left of a unit column that the chosen ones span


def best_columns(problem: Problem, k: int) -> Array:
    """At most k columns beyond the free ones. There are fewer if more would lower nothing."""
    candidates = np.setdiff1d(np.arange(problem.size), problem.free)
    n = problem.design.shape[0]
    if k == 0:
        return candidates[:0]
    _check_size(len(candidates), n - len(problem.free) - problem.intercept, k)
    loss = problem.loss
    order = np.concatenate([problem.free, candidates])
    node = np.column_stack([problem.design.columns(order) / problem.norms[order], loss.y - problem.null.eta])
    node *= np.sqrt(loss.row_weights)[:, None]
    if n > node.shape[1] and k > 2:
        node = _triangle(node)
    for _ in problem.free:
        node = _project_out(node[:, 0], node[:, 1:])
    search = _BranchAndBound(float(node[:, -1] @ node[:, -1]))
    search.visit(node, candidates, (), k)
    return np.sort(np.array(search.best, dtype=np.intp))


def _check_size(p: int, rows: int, k: int) -> None:
    if p <= MAX_BOUNDED and rows > p:
        return
    if p > MAX_COLUMNS or comb(p, k) > MAX_SUBSETS or comb(p - 2, max(k - 2, 0)) > MAX_NODES:
        raise ValueError(
            f"best_subset is exact, and k={k} of {p:,} columns is too large a search. Its limit is "
            f"{MAX_BOUNDED} columns for any k if N > p + 1; otherwise {MAX_COLUMNS:,} columns, "
            f"{MAX_SUBSETS:,} subsets of size k and {MAX_NODES:,} of size k - 2. Try mcp or relaxed_lasso"
        )


class _BranchAndBound:
    def __init__(self, total: float) -> None:
        self.best: tuple[int, ...] = ()
        self.rss = total
        self.rounding = 1e-14 * total

    def visit(self, node: Array, names: Array, chosen: tuple[int, ...], left: int) -> None:
        """Try every way of adding up to `left` of the candidates to `chosen`."""
        lengths = np.einsum("ij,ij->j", node, node)
        self._offer(chosen, lengths[-1])
        if not (useful := lengths[:-1] > DEPENDENT).all():
            kept = np.append(useful, True)
            node = node[:, kept]
            lengths = lengths[kept]
            names = names[useful]
        if not len(names):
            return
        if left <= 2:
            return self._last_columns(node, lengths, names, chosen, left)
        # With the weakest column first, child j takes column j and may add those before it. Its RSS is at
        # least that of columns 0..j together, which the triangle shows for every j at once.
        order = np.argsort(_importance(node, lengths))
        node = _triangle(node[:, np.append(order, -1)])
        names = names[order]
        tails = np.append(np.cumsum(node[::-1, -1] ** 2)[::-1], 0.0)
        for j in range(len(names) - 1, min(left, len(names)) - 2, -1):
            if tails[min(j + 1, len(node))] >= self.rss - self.rounding:
                break
            rest = np.concatenate([node[:, :j], node[:, -1:]], axis=1)
            self.visit(_project_out(node[:, j], rest), names[:j], (*chosen, names[j]), left - 1)

    def _last_columns(
        self, node: Array, lengths: Array, names: Array, chosen: tuple[int, ...], left: int
    ) -> None:
        """The last column or two, for all candidates at once."""
        units = node[:, :-1] / np.sqrt(lengths[:-1])
        products = node[:, -1] @ units
        first = int(np.argmax(abs(products)))
        self._offer((*chosen, names[first]), lengths[-1] - products[first] ** 2)
        if left == 2:
            # Adding j after i lowers the RSS by a further (product_j - r product_i)^2 / (1 - r^2).
            cosines = units.T @ units
            sines = 1 - cosines**2
            sines[sines < 1e-13] = np.inf
            gains = (products - cosines * products[:, None]) ** 2 / sines + products[:, None] ** 2
            i, j = divmod(int(np.argmax(gains)), len(names))
            self._offer((*chosen, names[i], names[j]), lengths[-1] - gains[i, j])

    def _offer(self, subset: tuple[int, ...], rss: float) -> None:
        if rss < self.rss - self.rounding:
            self.best = subset
            self.rss = rss


def _importance(node: Array, lengths: Array) -> Array:
    """The rise in the RSS of all the candidates without each; if they are dependent, each one's gain."""
    m = node.shape[1] - 1
    if len(node) > m:
        triangle = _triangle(node)
        if (triangle.diagonal()[:m] ** 2 > DEPENDENT).all():
            inverse = lapack.dtrtri(triangle[:m, :m])[0]
            return (inverse @ triangle[:m, -1]) ** 2 / np.einsum("ij,ij->i", inverse, inverse)
    return (node[:, -1] @ node[:, :-1]) ** 2 / lengths[:-1]


def _project_out(column: Array, others: Array) -> Array:
    length = column @ column
    return others - np.outer(column, column @ others / length) if length > DEPENDENT else others


def _triangle(matrix: Array) -> Array:
    """R of the QR factorisation: the same inner products, in no more rows than columns."""
    return np.triu(lapack.dgeqrf(matrix)[0][: matrix.shape[1]])
