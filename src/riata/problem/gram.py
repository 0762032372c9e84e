"""The Gram matrix of some columns of X together with the intercept's column of ones."""

import numpy as np

from riata._common.arrays import Array
from riata.data.base import Design


def bordered_gram(design: Design, weights: Array, index: Array) -> Array:
    """[X_I 1]' W [X_I 1], for the columns I = `index` and W = diag(weights). X_I is never made dense."""
    gram = design.gram(weights, index, np.zeros(len(index)))
    sums = design.rmatmul(weights)[index, None]
    return np.block([[gram, sums], [sums.T, weights.sum()]])
