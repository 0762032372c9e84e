"""Splitting the rows into folds, and drawing resamples of them."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Array
from riata.declarations.base import Declaration
from riata.design.alignment import check_aligned
from riata.losses.base import Loss
from riata.losses.labels import read_labels

Split = tuple[Array, Array]  # the training rows and the test rows

MOST_ENTRIES = 500_000_000  # folds times rows


def make_splits(declaration: Declaration, folds: Any, seed: int | None) -> list[Split]:
    """From a count, a label per row, a scikit-learn splitter or its splits; checked before any fitting."""
    loss = declaration.loss
    n = len(loss)
    check_aligned(loss.row_indexes | {"folds": checks.row_index(folds)})
    if isinstance(folds, numbers.Real):
        rows = int(np.count_nonzero(loss.weights))
        if (count := checks.count(folds, "folds", 2)) > rows:
            raise ValueError(f"folds is {folds}, but there are only {rows} rows of positive weight")
        folds = declaration.fold_labels(count, checked_seed(seed))
    elif hasattr(folds, "split") and not isinstance(folds, str):
        strata = loss.fold_strata
        try:
            folds = list(folds.split(np.zeros((n, 1)), loss.y if strata is None else strata))
        except ValueError as error:
            raise ValueError(
                f"folds: {type(folds).__name__} cannot split these rows: {error} "
                "If it needs groups or classes of its own, pass folds=splitter.split(X, y, groups)"
            ) from None
    elif isinstance(folds, str) or not isinstance(folds, Iterable):
        raise TypeError(f"folds must be a count, a label per row or a scikit-learn splitter, not {folds!r}")
    if not hasattr(folds, "shape"):
        folds = list(folds)
    if isinstance(folds, list) and folds and isinstance(folds[0], tuple | list) and len(folds[0]) == 2:
        splits = [_checked_split(train, test, n) for train, test in folds]
    else:
        splits = _by_label(folds, n)
    for number, (train, _) in enumerate(splits):
        check_trainable(loss, train, f"folds: the data cannot be fitted without fold {number}")
    return splits


def checked_seed(seed: int | None) -> int | None:
    return None if seed is None else checks.count(seed, "seed", 0)


def check_trainable(loss: Loss, rows: Array, context: str) -> None:
    try:
        if not len(live := rows[loss.weights[rows] > 0]):
            raise ValueError("no rows of positive weight are left")
        loss.take(live).validate()
    except ValueError as error:
        raise ValueError(f"{context}: {error}{_rarest_class(loss)}") from None


def bootstrap_counts(loss: Loss, rng: np.random.Generator) -> Array:
    """How often each row is drawn, with replacement. Each stratum keeps its size."""
    drawn = [rng.choice(rows, len(rows)) for rows in _strata(loss)]
    return np.bincount(np.concatenate(drawn), minlength=len(loss))


def halves(loss: Loss, rng: np.random.Generator) -> tuple[Array, Array]:
    """Two disjoint sets of N // 2 rows, which share each stratum evenly."""
    order = np.concatenate([rng.permutation(rows) for rows in _strata(loss)])
    return order[0:-1:2], order[1::2]


def _strata(loss: Loss) -> list[Array]:
    live, strata = np.flatnonzero(loss.weights), loss.fold_strata
    return [live] if strata is None else [live[strata[live] == each] for each in np.unique(strata[live])]


def _checked_split(train: Any, test: Any, n: int) -> Split:
    try:
        train, test = np.arange(n)[train], np.arange(n)[test]
    except IndexError as error:
        raise ValueError(f"folds must hold pairs of row positions: {error}") from None
    if np.isin(test, train, kind="table").any():
        raise ValueError("folds has a split whose training rows include some of its test rows")
    return train, test


def _by_label(folds: Any, n: int) -> list[Split]:
    names, codes = read_labels(folds, "folds (a label per row)", n)
    if len(names) < 2:
        raise ValueError("folds must hold at least two different labels")
    if len(names) * n > MOST_ENTRIES:
        raise ValueError(f"folds: {len(names):,} folds of {n:,} rows pass the limit, {MOST_ENTRIES:,} in all")
    return [(np.flatnonzero(codes != code), np.flatnonzero(codes == code)) for code in range(len(names))]


def _rarest_class(loss: Loss) -> str:
    if loss.classes is None or loss.fold_strata is None:
        return ""
    counts = np.bincount(loss.fold_strata[loss.weights > 0], minlength=len(loss.classes))
    rarest = int(np.argmin(counts))
    return f" (class {loss.classes.tolist()[rarest]!r} is too rare: it has {counts[rarest]} row(s))"
