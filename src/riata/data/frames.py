"""Coding a table as numbers: a factor becomes one column if it has two levels, else a dummy for each."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.data.columns import Columns
from riata.data.rounding import DOUBLE, SINGLE
from riata.data.tables import NUMBER, TEXT, InputTable
from riata.data.text import check_levels

MAX_DENSE = 250_000  # entries; a larger coding is dense only if at least a quarter of it is filled
MAX_LISTED = 5  # names in a message
GAP = -2  # in place of a level: it is coded as NaN, to be refused along with the gaps in other columns


def code_table(
    table: InputTable, categorical: Any, reference: Any = None, imputes: bool = False
) -> tuple[Array | Sparse, Columns]:
    """The matrix of a training table, and the coding that was chosen for it."""
    _check_names(table.labels or [])
    plain = Columns(table.shape[1], table.labels)
    kinds = table.kinds()
    listed = set() if categorical is None else set(plain.variables(categorical, "categorical").tolist())
    factors = set(listed)
    for variable, kind in enumerate(kinds):
        if kind == TEXT:
            factors.add(variable)
        elif kind != NUMBER and variable not in factors:
            raise ValueError(
                f"column {plain.describe(variable)} of X holds {kind}, not numbers, text or categories: "
                "convert it (a date to days since some origin, say), or leave it out"
            )
    chosen = _read_reference(reference, plain, factors)
    places = {}
    levels = {}
    binary = {}
    references = {}
    absent = {}
    for variable in sorted(factors):
        name = plain.describe(variable)
        declared = table.categories(variable)
        codes, found = _factorise(table, variable)
        gaps = codes < 0
        if declared is None and variable not in listed:
            check_levels(found, int(np.count_nonzero(~gaps)), name)
        declared = [_tidy(level) for level in declared or ()]
        if gaps.any():
            codes = np.where(gaps, len(found), codes)
            found = [*found, None]
        elif len(declared) == 2:  # like a boolean, it is coded alike whichever of them occur
            codes = np.array([declared.index(level) for level in found])[codes]
            found = declared
        absent[variable] = frozenset(declared).difference(found)
        first = _place_of_reference(chosen[variable], found, name) if variable in chosen else 0
        if len(found) == 2:
            places[variable] = codes ^ first
            binary[variable] = (found[first], found[1 - first])
        else:
            places[variable] = codes
            levels[variable] = found
            references[variable] = first
        if not imputes:
            places[variable] = np.where(gaps, GAP, places[variable])
    count = table.shape[1] + sum(len(each) - 1 for each in levels.values())
    columns = Columns(count, table.labels, levels or None, table.backend, binary, references, absent)
    columns = replace(columns, booleans=frozenset(table.booleans()) - factors)
    if (single := table.is_single()).any():
        columns = replace(columns, rounding=np.where(single, SINGLE, DOUBLE)[columns.source])
    return _assemble(table, np.arange(table.shape[1]), places, columns), columns


def code_new_table(
    table: InputTable, columns: Columns, unseen: str = "error", positions: Array | None = None
) -> Array | Sparse:
    """The matrix of new rows, without indicators.

    Unless their `positions` are given, columns are matched by name if both sides have names, else in order.

    A level with no training row has no effect. Unless it was declared, `unseen` says what else happens:
    "error", "warn" or "zero" (nothing).
    """
    plain = Columns(columns.n_given, columns.labels)
    if positions is None:
        positions = match_columns(table, columns)
    kinds = table.kinds()
    places = {}
    reports = []
    for variable, position in enumerate(positions.tolist()):
        if (levels := columns.levels_of(variable)) is not None:
            name = plain.describe(variable)
            codes, found = _factorise(table, position)
            known = dict.fromkeys(columns.absent.get(variable, ()), -1)
            known |= {level: place for place, level in enumerate(levels)}
            if new := [level for level in found if level not in known]:
                reports.append(f"column {name} of X has the level{'s' * (len(new) > 1)} {_listed(new)}")
            at_gap = known.get(None, -1) if columns.imputes else GAP
            places[variable] = np.array([*(known.get(level, -1) for level in found), at_gap])[codes]
        elif kinds[position] != NUMBER:
            name = plain.describe(variable)
            raise ValueError(f"column {name} of X holds {kinds[position]}, but held numbers in training")
    if reports and unseen != "zero":
        report = f"{'; '.join(reports)}, unseen in training"
        if unseen == "error":
            raise ValueError(f"{report}. Predict with unseen='zero' to give such a level no effect")
        warnings.warn(f"{report}: such a level is given no effect", UserWarning, stacklevel=2)
    return _assemble(table, positions, places, columns)


def _read_reference(reference: Any, plain: Columns, factors: set[int]) -> dict[int, Any]:
    """The level that the caller chose, by variable."""
    if reference is None:
        return {}
    if not isinstance(reference, Mapping):
        raise TypeError(f"reference must map columns to levels, as in {{'site': 'west'}}, not {reference!r}")
    chosen = {int(plain.variables([key], "reference")[0]): level for key, level in reference.items()}
    if others := sorted(set(chosen) - factors):
        raise ValueError(
            f"reference names column {plain.describe(others[0])}, which is not a factor: "
            "list it in categorical to make it one"
        )
    return chosen


def _place_of_reference(level: Any, levels: list[Any], name: str) -> int:
    if _tidy(level) not in levels:
        raise ValueError(
            f"reference gives column {name} the level {level!r}, which no row has: "
            f"its levels are {_listed(levels)}"
        )
    return levels.index(_tidy(level))


def _listed(names: Sequence[Any]) -> str:
    return ", ".join(map(repr, names[:MAX_LISTED])) + ", ..." * (len(names) > MAX_LISTED)


def match_columns(table: InputTable, columns: Columns) -> Array:
    """The position in the table of each of the model's variables."""
    if table.labels is None or columns.labels is None:
        columns.check_width(table.shape[1])
    elif table.labels != columns.labels:
        positions = {label: position for position, label in enumerate(table.labels)}
        if absent := [label for label in columns.labels if label not in positions]:
            raise ValueError(f"X is missing columns that the model was fitted with: {_listed(absent)}")
        wanted = set(columns.labels)
        _check_names([label for label in table.labels if label in wanted])
        return np.array([positions[label] for label in columns.labels], dtype=np.intp)
    return np.arange(table.shape[1])


def _check_names(labels: list[Any]) -> None:
    if len(set(labels)) < len(labels):
        label, times = Counter(labels).most_common(1)[0]
        raise ValueError(f"X has a duplicate column name: {label!r} occurs {times} times")


def _factorise(table: InputTable, position: int) -> tuple[Array, list[Any]]:
    """Each row's place among the levels, or -1 at a gap; and the levels."""
    places, levels = table.factorise(position)
    tidy = [_tidy(level) for level in levels]
    merged = {level: place for place, level in enumerate(dict.fromkeys(tidy))}
    return np.array([*(merged[level] for level in tidy), -1])[places], list(merged)


def _tidy(level: Any) -> Any:
    """A code is the same level, under the same name, whether it is stored as 3, 3.0 or 2.9999999999999996."""
    if not isinstance(level, float):
        return level
    level = level if level.is_integer() else float(f"{level:.14g}")
    return int(level) if level.is_integer() else level


def _assemble(
    table: InputTable, positions: Array, places: dict[int, Array], columns: Columns
) -> Array | Sparse:
    """The numeric columns and the coded factors, in the order of the variables. A place of -1 gives zeros."""
    if not places:
        return table.numbers(positions)
    n = table.shape[0]
    count = columns.count - len(columns.indicators)
    numeric = np.flatnonzero(~np.isin(columns.source[:count], list(places)))
    numbers = table.numbers(positions[columns.source[numeric]]) if len(numeric) else np.zeros((n, 0))
    starts = np.searchsorted(columns.source, list(places))
    codes = np.array(list(places.values()))
    gaps = codes == GAP
    codes -= np.isin(list(places), list(columns.binary))[:, None]
    codes[gaps] = 0
    factor, row = np.nonzero(codes >= 0)
    ones = row, starts[factor] + codes[factor, row]
    marks = np.where(gaps[factor, row], np.nan, 1.0)
    if not sp.issparse(numbers) and n * count <= max(MAX_DENSE, 4 * n * columns.n_given):
        matrix = np.zeros((n, count), order="F")
        matrix[:, numeric] = numbers
        matrix[ones] = marks
        return matrix
    entries = sp.coo_array(numbers)
    place = np.concatenate([entries.row, ones[0]]), np.concatenate([numeric[entries.col], ones[1]])
    values = np.concatenate([entries.data, marks])
    return sp.csc_array((values, place), shape=(n, count))
