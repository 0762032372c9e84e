"""Rescaling the variables and rows of a cone program, so that what matters in it is of size 1."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata._numerics.cones.form import Answer, Form

RUIZ_STEPS = 12


def natural_sizes(A: Sparse, b: Array, cones: Any, known: Array) -> tuple[Array, Array]:
    """The size of each variable and row, spreading out from the variables whose size is `known` (not 0).

    A row is as large as its largest term, and a variable is large enough to fill its rows.
    """
    cone = cone_of_rows(cones)
    (row, column, value) = _entries(A)
    constant = _largest(cone, abs(b), len(b))
    scale = known
    while True:
        size = _largest(cone[row], value * scale[column], len(b))
        size = np.where(size > 0, np.maximum(size, constant), 0.0)
        if scale.all():
            return scale, np.where(size > 0, size, np.where(constant > 0, constant, 1.0))[cone]
        new = scale[column] == 0
        found = _largest(column[new], size[cone[row[new]]] / value[new], len(scale))
        scale = scale + found if found.any() else np.where(scale > 0, scale, 1.0)


class Scaling(NamedTuple):
    """Each variable and each row's slack is multiplied by its entry here."""

    variables: Array
    rows: Array

    def apply(self, answer: Answer) -> Answer:
        return replace(answer, x=answer.x * self.variables, s=answer.s * self.rows, z=answer.z / self.rows)

    def undo(self, answer: Answer) -> Answer:
        return Scaling(1 / self.variables, 1 / self.rows).apply(answer)


def rebalanced(form: Form) -> tuple[Form, Scaling]:
    """Magnify what a heavy penalty keeps small: its own variables, their cones, and what is in those."""
    cone = cone_of_rows(form.cones)
    (row, column, value) = _entries(form.A)
    cost = np.where(form.P.diagonal() == 0, form.q, np.sqrt(abs(form.P.diagonal())))
    weight = _largest(cone[row], value * cost[column], len(cone))
    rows = np.maximum(weight / np.maximum(weight * _largest(cone, abs(form.b), len(cone)), 1.0), 1.0)[cone]
    variables = np.maximum(_largest(column, value * rows[row], len(form.q)), 1.0)
    # An equality among magnified variables has shrunk with them, and must be met just as closely.
    size = np.maximum(_largest(row, value / variables[column], len(rows)), abs(form.b))
    shrunk = (np.arange(len(rows)) < form.cones.zero) & (size > 0) & (size * rows < 1)
    rows[shrunk] = 1 / size[shrunk]
    P = scaled(form.P, 1 / variables, 1 / variables)
    A = scaled(form.A, rows, 1 / variables)
    return Form(P, form.q / variables, A, form.b * rows, form.cones), Scaling(variables, rows)


def equilibrated(form: Form) -> Iterator[tuple[Form, Scaling, float]]:
    """The form with rows and columns of size 1 (Ruiz), in each unit that its solution may have.

    The last part is what the objective has been divided by.
    """
    cone = cone_of_rows(form.cones)
    (row, column, value) = _entries(form.A)
    # Columns come first, as X's are in any units.
    rows = np.ones(len(cone))
    columns = np.ones(len(form.q))
    for _ in range(RUIZ_STEPS):
        largest = _largest(column, value * rows[row] * columns[column], len(columns))
        columns /= np.sqrt(np.where(largest > 0, largest, 1.0))
        largest = _largest(cone[row], value * rows[row] * columns[column], len(rows))[cone]
        rows /= np.sqrt(np.where(largest > 0, largest, 1.0))
    b = rows * form.b
    q = columns * form.q
    P = scaled(form.P, columns, columns)
    # An inequality that 0 meets says nothing of the solution's size.
    linear = np.arange(len(b)) - form.cones.zero
    needed = np.where((linear >= 0) & (linear < form.cones.nonneg), -b, abs(b))
    curved = P.diagonal()[P.diagonal() > 0]
    sizes = [needed.max(initial=0.0), abs(q).max() / curved.min(initial=np.inf), abs(b).max(initial=0.0)]
    for size in dict.fromkeys(size for size in sizes if size > 0):
        shrunk = rows / np.maximum(size, _largest(cone, abs(b), len(b))[cone])
        cost = float(max(size * abs(q).max(), size**2 * curved.max(initial=0.0))) or 1.0
        A = scaled(form.A, shrunk, size * columns)
        resized = Form(P * (size**2 / cost), q * (size / cost), A, shrunk * form.b, form.cones)
        yield resized, Scaling(1 / (size * columns), shrunk), cost


def scaled(matrix: Sparse, rows: Array, columns: Array) -> Sparse:
    """diag(rows) @ matrix @ diag(columns), for a matrix in CSC."""
    values = matrix.data * rows[matrix.indices] * np.repeat(columns, np.diff(matrix.indptr))
    return sp.csc_array((values, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True)


def cone_of_rows(cones: Any) -> Array:
    """A label for each row. Rows that share one must share a scale."""
    sizes = [
        *cones.soc,
        *(n * (n + 1) // 2 for n in cones.psd),
        *[3] * (cones.exp + len(cones.p3d)),
        *(len(powers) + 1 for powers in cones.pnd),
    ]
    counts = np.concatenate([np.ones(cones.zero + cones.nonneg), sizes]).astype(np.intp)
    return np.repeat(np.arange(len(counts)), counts)


def _entries(A: Sparse) -> tuple[Array, Array, Array]:
    column = np.repeat(np.arange(A.shape[1]), np.diff(A.indptr))
    stored = A.data != 0
    return A.indices[stored], column[stored], abs(A.data[stored])


def _largest(labels: Array, values: Array, count: int) -> Array:
    largest = np.zeros(count)
    np.maximum.at(largest, labels, values)
    return largest
