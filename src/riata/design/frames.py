"""Coding a table as numbers: a factor becomes one dummy per level."""

from collections import Counter
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array, Sparse
from riata.design.columns import Columns
from riata.design.tables import NUMBER, TEXT, Table

MOST_DENSE = 250_000  # entries; a larger coding is dense only if at least a quarter of it is filled


def code_table(table: Table, categorical: Any) -> tuple[Array | Sparse, Columns]:
    """The matrix of a training table, and the coding that was chosen for it."""
    _check_names(table.labels or [])
    plain, kinds = Columns(table.shape[1], table.labels), table.kinds()
    factors = set() if categorical is None else set(plain.variables(categorical, "categorical").tolist())
    for variable, kind in enumerate(kinds):
        if kind == TEXT:
            factors.add(variable)
        elif kind != NUMBER and variable not in factors:
            raise ValueError(
                f"column {plain.describe(variable)} of X holds {kind}, not numbers, text or categories: "
                "convert it (a date to days since some origin, say), or leave it out"
            )
    places, levels = {}, {}
    for variable in sorted(factors):
        places[variable], levels[variable] = _factorise(table, variable, plain.describe(variable))
    count = table.shape[1] + sum(len(each) - 1 for each in levels.values())
    columns = Columns(count, table.labels, levels or None, table.backend)
    return _assemble(table, np.arange(table.shape[1]), places, columns), columns


def code_new_table(table: Table, columns: Columns) -> Array | Sparse:
    """The matrix of new rows. Columns are matched by name if both sides have names, else by position."""
    plain = Columns(columns.n_variables, columns.labels)
    positions, kinds = _match(table, columns), table.kinds()
    levels, places = columns.levels or {}, {}
    for variable, position in enumerate(positions.tolist()):
        if variable in levels:
            name = plain.describe(variable)
            codes, found = _factorise(table, position, name)
            known = {level: place for place, level in enumerate(levels[variable])}
            if unseen := [level for level in found if level not in known]:
                raise ValueError(f"column {name} of X has the level {unseen[0]!r}, unseen in training")
            places[variable] = np.array([known[level] for level in found])[codes]
        elif kinds[position] != NUMBER:
            name = plain.describe(variable)
            raise ValueError(f"column {name} of X holds {kinds[position]}, but held numbers in training")
    return _assemble(table, positions, places, columns)


def _match(table: Table, columns: Columns) -> Array:
    """The position in the table of each of the model's variables."""
    if table.labels is None or columns.labels is None:
        columns.check_width(table.shape[1])
    elif table.labels != columns.labels:
        positions = {label: position for position, label in enumerate(table.labels)}
        if absent := [label for label in columns.labels if label not in positions]:
            listed = ", ".join(map(repr, absent[:5])) + ", ..." * (len(absent) > 5)
            raise ValueError(f"X is missing columns that the model was fitted with: {listed}")
        wanted = set(columns.labels)
        _check_names([label for label in table.labels if label in wanted])
        return np.array([positions[label] for label in columns.labels])
    return np.arange(table.shape[1])


def _check_names(labels: list[Any]) -> None:
    if len(set(labels)) < len(labels):
        label, times = Counter(labels).most_common(1)[0]
        raise ValueError(f"X has a duplicate column name: {label!r} occurs {times} times")


def _factorise(table: Table, position: int, name: str) -> tuple[Array, list[Any]]:
    places, levels = table.factorise(position)
    if (places < 0).any():
        raise ValueError(f"X has a missing value at row {np.argmax(places < 0)}, column {name}")
    # A code is the same level, under the same name, whether it is stored as 3 or as 3.0.
    return places, [int(x) if isinstance(x, float) and x.is_integer() else x for x in levels]


def _assemble(table: Table, positions: Array, places: dict[int, Array], columns: Columns) -> Array | Sparse:
    """The numeric columns and the dummies of `places`, in the order of the variables."""
    if not places:
        return table.numbers(positions)
    n, numeric = table.shape[0], np.flatnonzero(~columns.is_dummy)
    numbers = table.numbers(positions[columns.source[numeric]]) if len(numeric) else np.zeros((n, 0))
    starts = np.searchsorted(columns.source, list(places))
    ones = np.tile(np.arange(n), len(places)), (np.array(list(places.values())) + starts[:, None]).ravel()
    if not sp.issparse(numbers) and n * columns.count <= max(MOST_DENSE, 4 * n * columns.n_variables):
        matrix = np.zeros((n, columns.count), order="F")
        matrix[:, numeric], matrix[ones] = numbers, 1.0
        return matrix
    entries = sp.coo_array(numbers)
    place = np.concatenate([entries.row, ones[0]]), np.concatenate([numeric[entries.col], ones[1]])
    values = np.concatenate([entries.data, np.ones(len(ones[0]))])
    return sp.csc_array((values, place), shape=(n, columns.count))
