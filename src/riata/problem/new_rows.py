"""Products with new rows whose digits do not depend on how the rows are held."""

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.data.base import Design
from riata.data.dense import Dense
from riata.data.sparse import Compressed
from riata.problem import linear_predictor

BLOCK_ENTRIES = 65_000  # of X, transposed at a time so that they stay in cache
MIN_BLOCK_ROWS = 32


def ordered_product(design: Design, coef: Array) -> Array:
    """X b for b of shape (p,) or (p, K), with each row's terms added in the order of the columns.

    BLAS groups the terms by the shape and memory order of X. SciPy's sparse products do not, so the sum is
    the same for dense and sparse rows, in any batch, and with or without the columns that b does not use.
    """
    if isinstance(design, Compressed):
        return (design.values if design.values.has_canonical_format else design.matrix()) @ coef
    if not isinstance(design, Dense):  # streamed from a file or by Dask
        return np.ascontiguousarray(design.matmul(coef.T).T)
    values = design.matrix()
    table = coef.reshape(len(coef), -1)
    used = np.flatnonzero(table.any(axis=1))
    weights = sp.csr_array(table[used].T)
    if len(used) == len(table):
        used = slice(None)  # type: ignore[assignment]
    product = np.empty((len(values), table.shape[1]))
    step = max(MIN_BLOCK_ROWS, BLOCK_ENTRIES // max(weights.shape[1], 1))
    for start in range(0, len(values), step):
        product[start : start + step] = (weights @ values[start : start + step].T[used]).T
    return product.reshape(len(values), *coef.shape[1:])


def new_linear_predictor(
    design: Design, coefs: Sparse, intercepts: Array, offset: Array | None, outputs: tuple[int, ...]
) -> Array:
    """`linear_predictor` for a CSR batch. A single fit gives the very digits that its saved model does."""
    if coefs.shape[0] > 1:
        return linear_predictor(design, coefs, intercepts, offset, outputs)
    eta = ordered_product(design, coefs.toarray().reshape(-1, *outputs)) + intercepts[0]
    return (eta if offset is None else eta + offset)[None]
