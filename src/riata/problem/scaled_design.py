"""X as one matrix in the units of `NormSum`, and whether a Newton system with it is affordable."""

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.problem import Problem
from riata.problem.units import units_of

MAX_PRODUCTS = 100  # for each stored entry, in assembling a sparse system
FEW_PRODUCTS = 1_000_000  # so many are always affordable
MAX_DENSITY = 0.05  # of a dense array that is treated as sparse, such as np.eye(n)


def is_affordable(counts: Array) -> bool:
    """Whether a sparse system can be assembled from rows, or groups of rows, with so many entries."""
    return bool(counts @ counts.astype(float) <= MAX_PRODUCTS * counts.sum() + FEW_PRODUCTS)


def sparse_columns(problem: Problem) -> tuple[Sparse, Array] | None:
    """S and s with X = S - 1 s', if the rows of S are short, and an intercept can take up any s."""
    design = problem.design
    index = np.arange(design.shape[1])
    if design.sparse:
        columns, centre = design.sparse_columns(index)
    else:
        dense = design.columns(index)
        # Centring has moved the zeros, which are most of a sparse column, to its median.
        centre = -np.median(dense[:: 1 + len(dense) // 15], axis=0) * problem.intercept
        dense += centre
        if np.count_nonzero(dense) > max(MAX_DENSITY * dense.size, len(dense)):
            return None
        columns = sp.csc_array(dense)
    usable = (problem.intercept or not centre.any()) and is_affordable(np.bincount(columns.indices))
    return (columns, centre) if usable else None


def scaled_design(problem: Problem) -> tuple[Sparse, Array]:
    """Given `sparse_columns`: Z, which takes x to the change in eta; and the centre that Z leaves out."""
    n = problem.design.shape[0]
    predictor_scale = units_of(problem).predictor_scale
    ones = np.full((n, int(problem.intercept)), predictor_scale)
    steps = predictor_scale / problem.norms
    stored = sparse_columns(problem)
    assert stored is not None
    columns, centre = stored
    design = sp.hstack([columns @ sp.diags_array(steps), sp.csc_array(ones)])
    return sp.csr_array(sp.kron(design, sp.eye_array(problem.width), format="csr")), centre
