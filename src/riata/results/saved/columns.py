"""How the caller's columns are coded, and reading just those that a saved model uses."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata.data.base import Design
from riata.data.columns import Columns
from riata.data.frames import code_new_table, match_columns
from riata.data.read import is_dask, read_coded_rows, read_table
from riata.results.saved.document import MAX_ENTRIES, Field, StoredVector, describe_vector
from riata.results.saved.labels import describe_labels, load_labels


def describe_columns(columns: Columns, used: Array) -> dict[str, Any]:
    """`used` holds the coded columns that affect a prediction. Only their medians are kept."""
    factors = [
        {
            "column": variable,
            "coding": "binary" if variable in columns.binary else "dummies",
            "levels": describe_labels(columns.levels_of(variable)),
            "levels_without_effect": describe_labels(sorted(columns.absent.get(variable, ()), key=repr)),
        }
        for variable in sorted({*columns.binary, *(columns.levels or ())})
    ]
    imputation = None
    if columns.medians is not None:
        numeric = np.setdiff1d(columns.given[used], [factor["column"] for factor in factors]).astype(np.intp)
        medians = np.zeros(columns.n_given)
        medians[numeric] = columns.medians[np.searchsorted(columns.source, numeric)]
        imputation = {"medians": describe_vector(medians), "indicators": list(columns.indicators)}
    names = None if columns.labels is None else describe_labels(columns.labels)
    return {"count": columns.n_given, "names": names, "factors": factors, "imputation": imputation}


def load_columns(field: Field) -> tuple[Columns, StoredVector | None]:
    """The coding of all the columns, and the median of each if gaps are filled."""
    count = field["count"].integer(1, MAX_ENTRIES)
    labels = None if field["names"].is_null else load_labels(field["names"], count)
    levels = {}
    binary = {}
    absent = {}
    variable = -1
    for factor in field["factors"].entries():
        variable = factor["column"].integer(variable + 1, count - 1)
        if factor["coding"].choice(("binary", "dummies")) == "binary":
            binary[variable] = load_labels(factor["levels"], 2)
        else:
            levels[variable] = load_labels(factor["levels"], minimum=1)
        absent[variable] = frozenset(load_labels(factor["levels_without_effect"]))
    medians = None
    indicators: tuple[int, ...] = ()
    if not (imputation := field["imputation"]).is_null:
        medians = StoredVector(imputation["medians"], count)
        indicators = tuple(imputation["indicators"].positions(count).tolist())
        if absent.keys() & indicators:
            imputation["indicators"].refuse("numeric columns")
    count += sum(len(each) - 1 for each in levels.values()) + len(indicators)
    imputes = medians is not None
    columns = Columns(
        count, labels, levels, binary=binary, absent=absent, imputes=imputes, indicators=indicators
    )
    return columns, medians


@dataclass(frozen=True, eq=False)
class UsedColumns:
    """Some of the caller's columns, with their dummies and indicators."""

    whole: Columns
    part: Columns
    positions: Array  # in the caller's X
    coded: Array  # the column of `whole` that each of `part` is

    @classmethod
    def of(cls, whole: Columns, medians: StoredVector | None, used: Array) -> "UsedColumns":
        """Those behind the coded columns `used`."""
        positions = np.unique(whole.given[used])
        coded = np.flatnonzero(np.isin(whole.given, positions))
        places = {variable: place for place, variable in enumerate(positions.tolist())}

        def renumbered(by_variable: Any) -> dict[int, Any]:
            return {places[variable]: value for variable, value in by_variable.items() if variable in places}

        indicators = tuple(places[variable] for variable in whole.indicators if variable in places)
        part = Columns(
            len(coded),
            [whole.variable_name(j) if whole.labels is None else whole.labels[j] for j in places],
            renumbered(whole.levels),
            binary=renumbered(whole.binary),
            absent=renumbered(whole.absent),
            imputes=whole.imputes,
            indicators=indicators,
            medians=None
            if medians is None
            else medians.dense()[whole.given[coded[: len(coded) - len(indicators)]]],
        )
        return cls(whole, part, positions, coded)

    def read(self, X: Any, unseen: str) -> tuple[int, Design | None]:
        """The number of rows, and these columns coded; None if there are none. No others are looked at."""
        if is_dask(X) and X.ndim == 2 and not self.part.has_factors:
            self.whole.check_width(X.shape[1])
            return X.shape[0], read_coded_rows(X[:, self.positions], self.part) if self.part.count else None
        table = read_table(X, may_have_no_columns=True)
        if table.labels is None or self.whole.labels is None:
            self.whole.check_width(table.shape[1])
            positions = self.positions
        else:
            positions = match_columns(table, self.part)
        if not self.part.count:
            return table.shape[0], None
        return table.shape[0], read_coded_rows(code_new_table(table, self.part, unseen, positions), self.part)
