"""Splitting the rows into folds."""

import numbers
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Array
from riata.declarations.base import Declaration

Split = tuple[Array, Array]  # the training rows and the test rows


def make_splits(declaration: Declaration, folds: Any, seed: int | None) -> list[Split]:
    """From a count, a label per row, a scikit-learn splitter or its splits; checked before any fitting."""
    loss = declaration.loss
    n = len(loss)
    if hasattr(folds, "split") and not isinstance(folds, str):
        strata = loss.fold_strata
        folds = folds.split(np.zeros((n, 1)), loss.y if strata is None else strata)
    elif isinstance(folds, numbers.Real):
        rows = int(np.count_nonzero(loss.weights))
        if checks.count(folds, "folds", 2) > rows:
            raise ValueError(f"folds is {folds}, but there are only {rows} rows of positive weight")
        folds = declaration.fold_labels(int(folds), seed)
    if not hasattr(folds, "shape"):
        folds = list(folds)
    if isinstance(folds, list) and folds and isinstance(folds[0], tuple):
        splits = [(np.arange(n)[train], np.arange(n)[test]) for train, test in folds]
    else:
        splits = _by_label(folds, n)
    for number, (train, _) in enumerate(splits):
        try:
            if not len(live := train[loss.weights[train] > 0]):
                raise ValueError("no rows of positive weight are left")
            loss.take(live).validate()
        except ValueError as error:
            counts = _rarest_class(declaration)
            raise ValueError(
                f"folds: the data cannot be fitted without fold {number}: {error}{counts}"
            ) from None
    return splits


def _by_label(folds: Any, n: int) -> list[Split]:
    labels = checks.one_dimensional(np.asarray(folds), "folds (a label per row)", n)
    if (labels != labels).any():
        raise ValueError(f"folds has a missing label at row {np.argmax(labels != labels)}")
    names, codes = np.unique(labels, return_inverse=True)
    if len(names) < 2:
        raise ValueError("folds must hold at least two different labels")
    return [(np.flatnonzero(codes != code), np.flatnonzero(codes == code)) for code in range(len(names))]


def _rarest_class(declaration: Declaration) -> str:
    loss = declaration.loss
    if loss.classes is None or loss.fold_strata is None:
        return ""
    counts = np.bincount(loss.fold_strata[loss.weights > 0], minlength=len(loss.classes))
    rarest = int(np.argmin(counts))
    label = loss.classes.tolist()[rarest]
    return f" (class {label!r} is too rare for the folds: it has {counts[rarest]} row(s))"
