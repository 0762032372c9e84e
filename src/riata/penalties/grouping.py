"""The ways in which a user may name groups of columns."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common import checks
from riata._common.arrays import Array, Sparse
from riata.data.columns import Columns


@dataclass(frozen=True, eq=False)
class Grouping:
    """Named, weighted sets of the design's columns. Group g is members[starts[g]:starts[g + 1]]."""

    names: Array  # of objects
    members: Array
    starts: Array
    weights: Array

    @cached_property
    def group_of(self) -> Array:
        """The group of each entry of `members`."""
        return np.repeat(np.arange(len(self.names)), np.diff(self.starts))

    @cached_property
    def overlaps(self) -> bool:
        return bool(np.bincount(self.members).max(initial=0) > 1)

    def keeping(self, kept: Array) -> "Grouping":
        """Only the entries of `members` marked in `kept`, and only the groups that still have one."""
        sizes = np.bincount(self.group_of[kept], minlength=len(self.names))
        left = sizes > 0
        return Grouping(self.names[left], self.members[kept], offsets(sizes[left]), self.weights[left])

    def penalizing(self, penalized: Array) -> "Grouping":
        """Without the groups of zero or infinite weight, and without the columns that are not `penalized`."""
        acting = (self.weights > 0) & np.isfinite(self.weights)
        return self.keeping(penalized[self.members] & acting[self.group_of])

    def within(self, chosen: Array, count: int) -> Array:
        """Which of `count` columns are in one of the `chosen` groups."""
        return np.bincount(self.members[chosen[self.group_of]], minlength=count) > 0

    def membership(self, count: int) -> Sparse:
        """A groups-by-columns matrix of ones, for `count` columns."""
        entries = (np.ones(len(self.members)), self.members, self.starts)
        return sp.csr_array(entries, shape=(len(self.names), count))


def offsets(sizes: Array) -> Array:
    """Where consecutive runs of those sizes start, and where the last ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.intp)


def flat_index(columns: Array, width: int) -> Array:
    """The flat coefficients of those columns, in order, for `width` outputs."""
    return (columns[:, None] * width + np.arange(width)).ravel()


def read_groups(groups: Any, weights: Any, columns: Columns) -> Grouping:
    """The groups that a user declared, then one for each variable that they left out."""
    names, group_of, variables = _memberships(groups, columns)
    if empty := np.flatnonzero(np.bincount(group_of, minlength=len(names)) == 0).tolist():
        raise ValueError(f"groups has an empty group, {names[empty[0]]!r}")

    left_out = np.flatnonzero(np.bincount(variables, minlength=columns.n_given) == 0)
    group_of = np.concatenate([group_of, len(names) + np.arange(len(left_out))])
    variables = np.concatenate([variables, left_out])
    declared = len(names)
    taken = set(names)
    for variable in left_out.tolist():
        name = variable if groups is None and columns.labels is None else _variable_label(columns, variable)
        names.append(f"{name} (ungrouped)" if name in taken else name)

    # A variable stands for all its columns.
    shape = (len(names), columns.n_given)
    table = sp.csr_array((np.ones(len(variables)), (group_of, variables)), shape=shape)
    if (table.data > 1).any():
        raise ValueError(f"group {names[table.tocoo().row[table.data.argmax()]]!r} lists a column twice")
    if columns.levels or columns.indicators:
        table = table[:, columns.given].sorted_indices()
    members = table.indices.astype(np.intp)
    starts = table.indptr.astype(np.intp)
    weights = _read_weights(weights, names, declared, np.sqrt(np.diff(starts)))
    return Grouping(np.fromiter(names, object, len(names)), members, starts, weights)


def _variable_label(columns: Columns, variable: int) -> Any:
    return columns.variable_name(variable) if columns.labels is None else columns.labels[variable]


def _memberships(groups: Any, columns: Columns) -> tuple[list[Any], Array, Array]:
    """The declared groups' names, and the group and the variable of each membership."""
    if groups is None:
        return _from_lists({}, columns)
    if isinstance(groups, Mapping):
        return _from_lists(groups, columns)
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        raise TypeError(
            "groups must be a label per column, a list or dict of column lists, or a boolean "
            f"groups-by-columns matrix, not {type(groups).__name__}"
        )
    if sp.issparse(groups) or hasattr(groups, "columns"):
        return _from_matrix(groups, columns)
    entries = groups if isinstance(groups, np.ndarray) else list(groups)
    if not (len(entries) and isinstance(entries[0], Iterable)) or isinstance(entries[0], str | bytes):
        return _from_labels(_in_column_order(groups, columns) or entries, columns)
    if _is_matrix(entries, columns.n_given):
        return _from_matrix(np.asarray(entries), columns)
    return _from_lists(dict(enumerate(entries)), columns)


def _is_matrix(rows: Any, count: int) -> bool:
    """Whether rows are masks. Zeros and ones can be positions only if no row repeats one."""
    if not all(isinstance(row, list | tuple | np.ndarray) and len(row) == count for row in rows):
        return False
    table = np.asarray(rows)
    if table.dtype.kind in "bf":
        return True
    repeats = count > 2 or bool((table[:, :1] == table[:, 1:]).any())
    return table.dtype.kind in "iu" and repeats and bool(np.isin(table, (0, 1)).all())


def _in_column_order(labels: Any, columns: Columns) -> list[Any] | None:
    """The labels of a pandas Series that is indexed by column names; None for any other."""
    index = checks.row_index(labels)
    if index is None or columns.labels is None or not index.isin(columns.labels).any():
        return None
    by_variable = dict(zip(columns.variables(index, "groups").tolist(), labels, strict=True))
    return [by_variable.get(variable) for variable in range(columns.n_given)]


def _from_labels(labels: Any, columns: Columns) -> tuple[list[Any], Array, Array]:
    if len(labels) != columns.n_given:
        raise ValueError(f"groups has {len(labels)} labels, but X has {columns.n_given} columns")
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "iuU":
        distinct, group_of = np.unique(labels, return_inverse=True)
        return distinct.tolist(), group_of, np.arange(len(labels))
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    try:
        given = {variable: label for variable, label in enumerate(labels) if label is not None}
        names = sorted(set(given.values()), key=lambda label: (isinstance(label, str), label))
        if any(name != name for name in names):
            raise TypeError("one is NaN")
    except TypeError as error:
        raise ValueError(f"the labels in groups must be numbers, text or None (no group): {error}") from None
    position = {name: g for g, name in enumerate(names)}
    group_of = np.array([position[label] for label in given.values()], dtype=np.intp)
    return names, group_of, np.array(list(given), dtype=np.intp)


def _from_lists(lists: Mapping[Any, Any], columns: Columns) -> tuple[list[Any], Array, Array]:
    names = [name.item() if isinstance(name, np.generic) else name for name in lists]
    members = _as_positions(lists.values(), columns) or [
        columns.variables(keys, f"group {name!r}") for name, keys in zip(names, lists.values(), strict=True)
    ]
    sizes = np.array([len(each) for each in members], dtype=np.intp)
    return names, np.repeat(np.arange(len(names)), sizes), np.concatenate([np.zeros(0, np.intp), *members])


def _as_positions(lists: Collection[Any], columns: Columns) -> list[Array] | None:
    """The lists as arrays, if they plainly hold valid positions: these need not be looked up one by one."""
    if columns.labels is not None or not all(
        isinstance(keys, list | tuple | range | np.ndarray) for keys in lists
    ):
        return None
    arrays = [np.asarray(keys) for keys in lists]
    if not (arrays and all(keys.dtype.kind == "i" and keys.ndim == 1 and keys.size for keys in arrays)):
        return None
    joined = np.concatenate(arrays)
    return arrays if joined.min() >= 0 and joined.max() < columns.n_given else None


def _from_matrix(matrix: Any, columns: Columns) -> tuple[list[Any], Array, Array]:
    dense = not sp.issparse(matrix)
    table = sp.coo_array(checks.floats(matrix, "groups") if dense else matrix)
    if table.shape[1] != columns.n_given:
        raise ValueError(
            f"groups has shape {table.shape}, but needs one column for each of X's {columns.n_given}"
        )
    if not np.isin(table.data, (0, 1)).all():
        raise ValueError(
            "a groups-by-columns matrix must hold only True and False; positions must be integers"
        )
    index = checks.row_index(matrix)
    names = list(range(table.shape[0]) if index is None else index)
    if len(set(names)) < len(names):
        raise ValueError("two rows of groups have the same name")
    group_of, variables = table.nonzero()
    if columns.labels is not None and set(getattr(matrix, "columns", ())) == set(columns.labels):
        variables = columns.variables(matrix.columns, "groups")[variables]
    return names, group_of, variables


def _read_weights(given: Any, names: list[Any], declared: int, weights: Array) -> Array:
    """`weights`, overwritten by a number, a mapping from some names, or one number a group."""
    index = checks.row_index(given)
    if isinstance(given, Mapping) or (index is not None and index.isin(names).all()):
        position = {name: g for g, name in enumerate(names)}
        by_name = dict(given.items())
        if unknown := [name for name in by_name if name not in position]:
            raise ValueError(f"the group weights name an unknown group, {unknown[0]!r}")
        weights[[position[name] for name in by_name]] = checks.floats(list(by_name.values()), "group weights")
    elif given is not None:
        values = checks.floats(given, "group weights")
        if values.ndim == 0 or values.shape == weights.shape:
            weights[:] = values
        else:
            count = declared or len(names)
            values = checks.one_dimensional(values, "group weights")
            if len(values) != count:
                raise ValueError(
                    f"group weights has length {len(values)}, but {count} values are needed. "
                    "Row weights belong to the loss, as in ri.Gaussian(y, weights=...)"
                )
            weights[:count] = values
    checks.finite(np.where(np.isinf(weights), 0.0, weights), "group weights")
    return checks.nonnegative(weights, "group weights")
