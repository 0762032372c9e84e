"""Models whose fast path is slower than an interior-point method."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from riata._common.arrays import Array, Sparse
from riata.problem.reading.linear import Unrecognised

MIN_COLUMNS = 100  # with fewer, a dense factorisation is cheap too
MAX_DENSITY = 0.25  # of a matrix that may be banded
MAX_BAND = 1 / 6  # of the rows and columns, reordered; a random sparse matrix has about 1 / 2
MAX_DENSE_COLUMNS = 5  # which are set aside, as an intercept is


def check_not_banded(X: Array | Sparse) -> None:
    """Raise Unrecognised for a banded X, such as a blur or stacked differences.

    An interior-point method factorises it in linear time, however nearly dependent its columns are. The fast
    solvers iterate on it, or work in a dense Gram matrix. Orthogonal columns give them no trouble.
    """
    n, p = X.shape
    if p < MIN_COLUMNS or (X.nnz if sp.issparse(X) else np.count_nonzero(X)) > MAX_DENSITY * n * p:
        return
    pattern = sp.csc_array(X != 0)
    dense = np.diff(pattern.indptr) > n / 2
    if dense.sum() > MAX_DENSE_COLUMNS:
        return
    pattern = pattern[:, ~dense]
    if pattern.nnz < 1.5 * max(n, p):  # most columns meet no other
        return
    graph = sp.block_array([[None, pattern], [pattern.T, None]], format="csr")
    place = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
    rows, columns = graph.nonzero()
    if abs(place[rows] - place[columns]).max() <= MAX_BAND * (n + p):
        raise Unrecognised("its matrix is banded, so a sparse factorisation is quicker than the fast path")
