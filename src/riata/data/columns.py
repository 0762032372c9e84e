"""The caller's columns, and the columns of the design that stand for them."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata.data.rounding import DOUBLE


@dataclass(frozen=True, eq=False)
class Columns:
    """A *variable* is a column as the caller counts them.

    A factor is one variable, with a dummy for each level. If it has two levels it is one column instead,
    which is 1 at the second, and in every other way a boolean.
    """

    count: int  # columns of the design
    labels: Sequence[Any] | None = None  # the caller's name for each variable, if X was a frame
    levels: Mapping[int, Sequence[Any]] | None = None  # of each factor that has dummies
    backend: str | None = None  # the library that made X, if it was a frame
    binary: Mapping[int, Sequence[Any]] = field(default_factory=dict)  # the levels coded 0 and 1
    references: Mapping[int, int] = field(default_factory=dict)  # the reference level's place in `levels`
    absent: Mapping[int, frozenset[Any]] = field(default_factory=dict)  # declared levels that no row has
    booleans: frozenset[int] = frozenset()  # the variables of a frame that hold True and False
    rounding: Array | float = DOUBLE  # the relative rounding error of each column, as the caller held it

    @property
    def has_factors(self) -> bool:
        return bool(self.levels or self.binary)

    def levels_of(self, variable: int) -> Sequence[Any] | None:
        """A factor's levels, in the order of their codes; None for a number."""
        return (self.levels or {}).get(variable, self.binary.get(variable))

    def of(self, variable: int) -> Array:
        """The columns that stand for a variable."""
        return np.arange(*np.searchsorted(self.source, [variable, variable + 1]))

    @cached_property
    def n_variables(self) -> int:
        return self.count - sum(len(levels) - 1 for levels in (self.levels or {}).values())

    @cached_property
    def source(self) -> Array:
        """The variable behind each column."""
        widths = np.ones(self.n_variables, dtype=np.intp)
        for variable, levels in (self.levels or {}).items():
            widths[variable] = len(levels)
        return np.repeat(np.arange(self.n_variables), widths)

    @cached_property
    def is_dummy(self) -> Array:
        return np.isin(self.source, list(self.levels)) if self.levels else np.zeros(self.count, dtype=bool)

    def variable_name(self, variable: int) -> str:
        return f"x{variable}" if self.labels is None else str(self.labels[variable])

    def name(self, column: int) -> str:
        variable = int(self.source[column])
        if variable in self.binary:
            return f"{self.variable_name(variable)}={self.binary[variable][1]}"
        if not self.is_dummy[column]:
            return self.variable_name(variable)
        assert self.levels
        level = self.levels[variable][column - int(np.searchsorted(self.source, variable))]
        return f"{self.variable_name(variable)}={level}"

    @cached_property
    def names(self) -> list[str]:
        return [self.name(column) for column in range(self.count)]

    def describe(self, column: int) -> str:
        """How an error message refers to a column."""
        return str(self.source[column]) if self.labels is None else repr(self.name(column))

    def check_width(self, width: int) -> None:
        if width != self.n_variables:
            raise ValueError(f"X has {width} columns, but the model was fitted with {self.n_variables}")

    def variables(self, keys: Any, argument: str) -> Array:
        """The variables meant by a name, a position, a list of either, or a mask."""
        keys = [keys] if isinstance(keys, str) or not isinstance(keys, Iterable) else list(keys)
        if keys and (all(isinstance(key, bool | np.bool_) for key in keys) or self._are_flags(keys)):
            return np.flatnonzero(checks.one_dimensional(np.array(keys), argument, self.n_variables))
        return np.array([self._variable(key, argument) for key in keys], dtype=np.intp)

    def mask(self, keys: Any, argument: str) -> Array:
        """Which columns belong to the variables meant by `keys`."""
        return np.isin(self.source, self.variables(keys, argument))

    def per_column(self, values: Any, argument: str, default: float) -> Array:
        """One number a column, from None, a scalar, one per variable, or a mapping from some variables."""
        if values is None:
            return np.full(self.count, default)
        labelled = checks.row_index(values) is not None and self.labels is not None
        if isinstance(values, Mapping) or (labelled and values.index.isin(self.labels).any()):
            given = dict(values.items())
            spread = np.full(self.n_variables, default)
            spread[self.variables(list(given), argument)] = checks.floats(list(given.values()), argument)
        else:
            spread = checks.floats(values, argument)
            if spread.ndim == 0:
                spread = np.full(self.n_variables, spread)
            spread = checks.one_dimensional(spread, argument, self.n_variables)
        if np.isnan(spread).any():
            raise ValueError(f"{argument} has a missing value (NaN) at entry {np.argmax(np.isnan(spread))}")
        return spread[self.source]

    @cached_property
    def _positions(self) -> dict[Any, int]:
        labels = map(self.variable_name, range(self.n_variables)) if self.labels is None else self.labels
        return {label: position for position, label in enumerate(labels)}

    def _are_flags(self, keys: list[Any]) -> bool:
        """Zeros and ones that cannot be positions: there is one for each variable, and some repeat."""
        binary = all(isinstance(key, numbers.Real) and key in (0, 1) for key in keys)
        return binary and len(set(keys)) < len(keys) == self.n_variables

    def _variable(self, key: Any, argument: str) -> int:
        if (self.labels is not None or isinstance(key, str)) and key in self._positions:
            return self._positions[key]
        if isinstance(key, numbers.Integral) and 0 <= int(key) < self.n_variables:
            return int(key)
        raise ValueError(f"{argument} names an unknown column, {key!r}; X has {self.n_variables} columns")
