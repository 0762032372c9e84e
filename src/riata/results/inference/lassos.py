"""Many nodewise lassos at once, from shared products."""

import numpy as np
from scipy.special import ndtri

from riata._common.arrays import Array
from riata.results.inference.information import MIN_PIVOT, Information

FALSE_CONTROLS = 1.0  # the number of unrelated columns that a nodewise lasso is expected to select
ENTERING = 8  # columns that join a working set at a time
MAX_ROUNDS = 12  # of growing the working sets
MAX_SWEEPS = 30  # of coordinate descent in a round
TOLERANCE = 0.02  # of the level: only the support is used, and a column this near the edge matters little


class FactoredColumns:
    """The rows of L, for H = L L'. They have the products of X's columns under W, and are shorter."""

    def __init__(self, information: Information) -> None:
        root = information.inverse_root(information.hessian, np.arange(information.size))
        self.factor = information.hessian @ root

    def columns(self, chosen: Array) -> Array:
        return self.factor[chosen]

    def weighted(self, vectors: Array) -> Array:
        return vectors

    def products(self, vectors: Array) -> Array:
        return vectors @ self.factor.T


class NodewiseLassos:
    """The square-root lasso of each column, or node, on the others, all scaled to unit length under W:

        minimise ||x_j - X c||_W + level ||c||_1,    with c_j = 0.

    `level` is the correlation that about `FALSE_CONTROLS` unrelated columns reach by chance.
    """

    def __init__(self, information: Information, most: int) -> None:
        """A lasso takes no more columns once it has `most`."""
        self.most = max(most, 1)
        self.space = FactoredColumns(information) if information.is_tall else information
        self.lengths = np.sqrt(information.diagonal)
        length = information.size if information.is_tall else len(information.eta)
        self.entries_each = max(information.size, 4 * ENTERING * length)  # of the arrays for one node
        quantile = -ndtri(FALSE_CONTROLS / (2 * max(information.size, 10)))
        self.level = float(quantile / np.sqrt(information.effective_rows + quantile**2))

    def supports(self, nodes: Array) -> list[Array]:
        """Each is found on a working set that grows until its KKT conditions hold."""
        space = self.space
        level = self.level
        lengths = self.lengths
        entering = min(ENTERING, len(lengths) - 1)
        supports = [nodes[:0]] * len(nodes)

        # Of the nodes that are still open:
        places = np.arange(len(nodes))
        targets = space.columns(nodes) / lengths[nodes, None]
        residuals = targets
        working = np.empty((len(nodes), 0), np.intp)
        coefs = np.empty((len(nodes), 0))
        noise = np.ones(len(nodes))
        for _ in range(MAX_ROUNDS if entering else 0):
            correlations = space.products(residuals)
            np.abs(correlations, out=correlations)
            correlations /= lengths
            np.put_along_axis(correlations, np.column_stack([nodes[places], working]), -1.0, axis=1)
            still = correlations.max(axis=1) > (1 + TOLERANCE) * level * noise
            still &= (np.count_nonzero(coefs, axis=1) < self.most) & (noise**2 > MIN_PIVOT)
            if not still.any():
                break
            places = places[still]
            targets = targets[still]
            count = min(entering, len(lengths) - 1 - working.shape[1])
            joining = np.argpartition(correlations[still], -count, axis=1)[:, -count:]
            working = np.hstack([working[still], joining])
            coefs = np.hstack([coefs[still], np.zeros(joining.shape)])

            needed, where = np.unique(working, return_inverse=True)
            where = where.reshape(working.shape)
            columns = space.columns(needed) / lengths[needed, None]
            weighted = space.weighted(columns)[where]
            columns = columns[where]
            gram = weighted @ columns.transpose(0, 2, 1)
            coefs, noise = _coordinate_descent(gram, np.vecdot(weighted, targets[:, None]), coefs, level)
            residuals = targets - (coefs[:, None] @ columns)[:, 0]
            for place, members, values in zip(places, working, coefs, strict=True):
                supports[place] = members[values != 0]
            # Keep the working sets as narrow as the largest support.
            order = np.argsort(coefs == 0, axis=1, kind="stable")[:, : np.count_nonzero(coefs, axis=1).max()]
            working = np.take_along_axis(working, order, axis=1)
            coefs = np.take_along_axis(coefs, order, axis=1)
        return supports


def _coordinate_descent(gram: Array, products: Array, coefs: Array, level: float) -> tuple[Array, Array]:
    """A batch of square-root lassos with unit diagonals: their coefficients, and their residuals' lengths."""
    gram = np.ascontiguousarray(gram.transpose(1, 2, 0))  # the batch last, so that each update is contiguous
    products = products.T
    coefs = coefs.T.copy()
    left = products - np.einsum("jkb,kb->jb", gram, coefs)  # X'W (x_j - X c)

    def noise() -> Array:
        return np.sqrt(np.maximum(1 - np.sum(coefs * (products + left), axis=0), 0))

    for _ in range(MAX_SWEEPS):
        lam = level * noise()
        before = coefs.copy()
        for k in range(len(coefs)):
            unshrunk = coefs[k] + left[k]
            shrunk = unshrunk - np.minimum(np.maximum(unshrunk, -lam), lam)
            left -= gram[k] * (shrunk - coefs[k])
            coefs[k] = shrunk
        if (abs(coefs - before) <= TOLERANCE * lam).all():
            break
    return coefs.T, noise()
