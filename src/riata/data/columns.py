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


def level_name(level: Any) -> str:
    return "(missing)" if level is None else str(level)


@dataclass(frozen=True, eq=False)
class Columns:
    """A *variable* is a column as the caller counts them.

    A factor is one variable, with a dummy for each level. If it has two levels it is one column instead,
    which is 1 at the second, and in every other way a boolean. Its gaps are the level None.

    The indicators of the gaps in numeric columns are further variables, which follow those that were given.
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
    imputes: bool = False  # whether gaps are filled, rather than refused
    indicators: tuple[int, ...] = ()  # the variable whose gaps each indicator flags
    medians: Array | None = None  # what fills a gap in each column but the indicators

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

    @property
    def n_given(self) -> int:
        """How many columns the caller's X has."""
        return self.n_variables - len(self.indicators)

    @cached_property
    def given(self) -> Array:
        """The column of the caller's X behind each column; for an indicator, the one that it flags."""
        own = self.source[: self.count - len(self.indicators)]
        return np.append(own, np.array(self.indicators, dtype=np.intp))

    @cached_property
    def flagged(self) -> Array:
        """The column whose gaps each indicator flags."""
        return np.searchsorted(self.source, self.indicators)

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
        if variable >= self.n_given:
            return f"{self.variable_name(self.indicators[variable - self.n_given])}={level_name(None)}"
        return f"x{variable}" if self.labels is None else str(self.labels[variable])

    def name(self, column: int) -> str:
        variable = int(self.source[column])
        if variable in self.binary:
            return f"{self.variable_name(variable)}={level_name(self.binary[variable][1])}"
        if not self.is_dummy[column]:
            return self.variable_name(variable)
        assert self.levels
        level = self.levels[variable][column - int(np.searchsorted(self.source, variable))]
        return f"{self.variable_name(variable)}={level_name(level)}"

    @cached_property
    def names(self) -> list[str]:
        return [self.name(column) for column in range(self.count)]

    def describe(self, column: int) -> str:
        """How an error message refers to a column."""
        return str(self.source[column]) if self.labels is None else repr(self.name(column))

    def check_width(self, width: int) -> None:
        if width != self.n_given:
            raise ValueError(f"X has {width} columns, but the model was fitted with {self.n_given}")

    def variables(self, keys: Any, argument: str) -> Array:
        """The variables meant by a name, a position, a list of either, or a mask."""
        keys = [keys] if isinstance(keys, str) or not isinstance(keys, Iterable) else list(keys)
        if keys and (all(isinstance(key, bool | np.bool_) for key in keys) or self._are_flags(keys)):
            return np.flatnonzero(checks.one_dimensional(np.array(keys), argument, self.n_given))
        return np.array([self._variable(key, argument) for key in keys], dtype=np.intp)

    def mask(self, keys: Any, argument: str) -> Array:
        """Which columns belong to the variables meant by `keys`, their indicators included."""
        return np.isin(self.given, self.variables(keys, argument))

    def per_column(self, values: Any, argument: str, default: float) -> Array:
        """One number a column, from None, a scalar, one per variable, or a mapping from some variables.

        An indicator has the number of its column, unless that is a bound in the column's own units: an
        argument whose default is infinite.
        """
        if values is None:
            return np.full(self.count, default)
        is_scalar = False
        labelled = checks.row_index(values) is not None and self.labels is not None
        if isinstance(values, Mapping) or (labelled and values.index.isin(self.labels).any()):
            given = dict(values.items())
            spread = np.full(self.n_given, default)
            spread[self.variables(list(given), argument)] = checks.floats(list(given.values()), argument)
        else:
            spread = checks.floats(values, argument)
            if is_scalar := spread.ndim == 0:
                spread = np.full(self.n_given, spread)
            spread = checks.one_dimensional(spread, argument, self.n_given)
        if np.isnan(spread).any():
            raise ValueError(f"{argument} has a missing value (NaN) at entry {np.argmax(np.isnan(spread))}")
        spread = spread[self.given]
        if np.isinf(default) and not is_scalar:
            spread[self.count - len(self.indicators) :] = default
        return spread

    @cached_property
    def _positions(self) -> dict[Any, int]:
        labels = map(self.variable_name, range(self.n_given)) if self.labels is None else self.labels
        return {label: position for position, label in enumerate(labels)}

    def _are_flags(self, keys: list[Any]) -> bool:
        """Zeros and ones that cannot be positions: there is one for each variable, and some repeat."""
        binary = all(isinstance(key, numbers.Real) and key in (0, 1) for key in keys)
        return binary and len(set(keys)) < len(keys) == self.n_given

    def _variable(self, key: Any, argument: str) -> int:
        if (self.labels is not None or isinstance(key, str)) and key in self._positions:
            return self._positions[key]
        if isinstance(key, numbers.Integral) and 0 <= int(key) < self.n_given:
            return int(key)
        raise ValueError(f"{argument} names an unknown column, {key!r}; X has {self.n_given} columns")


class BasisColumns(Columns):
    """The basis functions of each variable stand where the levels of a factor do."""

    def name(self, column: int) -> str:
        variable = int(self.source[column])
        assert self.levels
        place = column - int(np.searchsorted(self.source, variable))
        return f"{self.variable_name(variable)}[{level_name(self.levels[variable][place])}]"
