"""The debiasing step where columns are too many for the inverse Hessian (van de Geer et al., 2014).

A nodewise lasso regresses column j on the others, in the metric W. Its support, with the pilot's relaxed
columns and the other levels of j's factor, are the controls of j. The step for j is that of Newton's method
in j and its controls, so the errors of their coefficients leave no bias in it.

The fit has absorbed a share s of the noise, and as much of each error in its coefficients. So the whole
correction and its standard error are divided by 1 - s (Bellec and Zhang, 2022); for least squares s = df / N.
"""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata._numerics.threads import one_blas_thread
from riata.results.inference.information import BLOCK_ENTRIES, MIN_PIVOT, Estimates, Information, blocks
from riata.results.inference.lassos import NodewiseLassos
from riata.results.inference.pilot import Pilot, relax
from riata.results.inference.validity import MAX_DEGREES, refusal

MAX_COLUMNS = 100_000  # time grows with their square
MAX_CONTROL_SHARE = 0.25  # of the rows: the most that the pilot relaxes, and that a nodewise lasso selects


def debias(information: Information, coef: Array, degrees: float) -> Estimates:
    """`degrees` is the fit's degrees of freedom."""
    loss = information.loss
    rows = loss.row_counts.sum()
    selected = coef != 0
    absorbed = _absorbed_share(information, np.flatnonzero(selected), degrees)
    if absorbed > (1 + MAX_DEGREES) / 2:
        raise refusal("it is too dense for the rows that carry the weight. Use a larger lam")

    most = int(MAX_CONTROL_SHARE * rows)
    pilot = relax(information, coef, most, 1 - absorbed)
    at_pilot = pilot.information
    dispersion = at_pilot.pooled_dispersion * rows / (rows - len(pilot.relaxed) - 1)
    slopes = at_pilot.slopes / np.sqrt(np.maximum(1 - _leverages(pilot), 1 - MAX_DEGREES))

    lassos = NodewiseLassos(at_pilot, most)
    step, variance, controls, controlled = np.empty((4, information.size))
    source = information.problem.columns.source[information.index]
    starts = np.flatnonzero(np.diff(source, prepend=-1, append=-1))  # of each variable's columns
    for variables in blocks(len(starts) - 1, max(lassos.entries_each, len(slopes) // 8)):
        edges = starts[variables[0] : variables[-1] + 2]
        part = np.arange(edges[0], edges[-1])
        inverse = _inverse_rows(pilot, lassos, edges)
        step[part] = -(inverse @ at_pilot.gradient)
        controls[part] = np.diff(inverse.indptr) - 1
        controlled[part] = (
            np.add.reduceat(1 * selected[inverse.indices], inverse.indptr[:-1]) - selected[part]
        )
        directions = at_pilot.combined(inverse)
        model_based = inverse.diagonal(edges[0])
        # The sandwich allows for unequal variances, but is too small for a column with few non-zeros.
        variance[part] = np.maximum(at_pilot.sandwich(directions, slopes), dispersion * model_based)

    variance *= at_pilot.inflation(controls)
    # What the controls absorbed, the step has given back.
    kept = (1 - absorbed) / (1 - absorbed * controlled / max(selected.sum(), 1))
    return Estimates(coef + (pilot.coef - coef + step) / kept, variance / kept**2)


def _absorbed_share(information: Information, selected: Array, degrees: float) -> float:
    """The mean under W of the rows' leverages on the selected columns, scaled to the degrees of freedom."""
    counts = information.loss.row_counts
    if not 0 < len(selected) < len(counts):
        return degrees / counts.sum()
    columns = information.columns(selected) / np.sqrt(information.diagonal[selected, None])
    weighted = information.curvature.apply(columns)
    inverse = np.linalg.pinv(weighted @ columns.T, MIN_PIVOT, hermitian=True)
    share = np.sum(inverse * (weighted / counts @ weighted.T)) / information.weights.sum()
    return float(share * min(degrees / len(selected), 1.0))


def _leverages(pilot: Pilot) -> Array:
    """Of each row, on the intercept and the relaxed columns."""
    information = pilot.information
    squares = np.full(len(information.eta), 1 / information.weights.sum())
    if len(pilot.relaxed):
        columns = information.columns(pilot.relaxed)
        root = information.inverse_root(information.curvature.gram(columns.T), pilot.relaxed)
        squares += np.sum((root.T @ columns) ** 2, axis=0)
    return information.weights * squares / information.loss.row_counts


def _inverse_rows(pilot: Pilot, lassos: NodewiseLassos, edges: Array) -> Sparse:
    """For each column j of the variables between `edges`: row j of the inverse of H in j and its controls."""
    part = np.arange(edges[0], edges[-1])
    pieces = blocks(len(part), lassos.entries_each)
    supports = [each for piece in pieces for each in lassos.supports(part[piece])]
    needed = np.unique(np.concatenate([part, pilot.relaxed, *supports]))
    columns = lassos.space.columns(needed)
    weighted = lassos.space.weighted(columns)
    shared = weighted @ columns.T if len(needed) ** 2 <= BLOCK_ENTRIES else None

    values = []
    members = []
    with one_blas_thread():
        for start, stop in pairwise((edges - edges[0]).tolist()):
            own = part[start:stop]
            chosen = np.unique(np.concatenate([own, pilot.relaxed, *supports[start:stop]]))
            places = np.searchsorted(needed, chosen)
            hessian = (
                weighted[places] @ columns[places].T if shared is None else shared[places[:, None], places]
            )
            root = pilot.information.inverse_root(hessian, chosen)
            values.append((root[np.searchsorted(chosen, own)] @ root.T).ravel())
            members += [chosen] * len(own)
    starts = np.cumsum([0, *map(len, members)])
    shape = (len(part), pilot.information.size)
    return sp.csr_array((np.concatenate(values), np.concatenate(members), starts), shape)
