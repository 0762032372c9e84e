"""Splitting the rows into folds."""

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata.data.alignment import check_aligned
from riata.losses.labels import read_labels
from riata.problem.declaration import Declaration
from riata.selection.episodes import find_chains
from riata.selection.sampling import GROUPS_NEEDED, SamplingUnits, read_groups

MAX_ENTRIES = 500_000_000  # folds times rows


class Split(NamedTuple):
    """The training rows and the test rows. A row that stands for several may be in both."""

    train: Array
    test: Array
    held: Array | None = None  # if so, the share of each row that is tested

    def multiples(self, n: int) -> Array:
        """The multiple of each row that is trained on."""
        return np.bincount(self.train, minlength=n) if self.held is None else 1 - self.held

    def tested(self, per_row: Array) -> float:
        """The sum of a weight or a count over what is tested."""
        return float(per_row[self.test].sum() if self.held is None else per_row @ self.held)


class FoldLimit(int):
    """A count of folds that gives way if there are fewer rows or groups."""


DEFAULT_FOLDS = FoldLimit(10)


def make_splits(
    declaration: Declaration, folds: Any, seed: int | None, groups: Any = None, whole_rows: bool = False
) -> list[Split]:
    """From a count, a label per row, a scikit-learn splitter or its splits; checked before any fitting."""
    loss = declaration.loss
    codes = read_groups(declaration, groups)
    check_aligned(loss.row_indexes | {"folds": checks.row_index(folds)})
    if isinstance(folds, numbers.Real):
        return _random_splits(declaration, folds, checked_seed(seed), codes, whole_rows)
    chains = find_chains(declaration) if codes is None else None
    if hasattr(folds, "split") and not isinstance(folds, str):
        if chains:
            raise ValueError(GROUPS_NEEDED)
        folds = _from_splitter(declaration, folds, codes)
    elif isinstance(folds, str) or not isinstance(folds, Iterable):
        raise TypeError(f"folds must be a count, a label per row or a scikit-learn splitter, not {folds!r}")
    if not hasattr(folds, "shape"):
        folds = list(folds)
    if isinstance(folds, list) and folds and isinstance(folds[0], tuple | list) and len(folds[0]) == 2:
        splits = [_checked_split(train, test, len(loss)) for train, test in folds]
    else:
        splits = _by_label(read_labels(folds, "folds (a label per row)", len(loss))[1])
    if chains and any(chains.are_cut_by(split.test) for split in splits):
        raise ValueError(GROUPS_NEEDED)
    if codes is not None:
        _check_groups_whole(live_splits(declaration, splits), codes, groups)
    return splits


def checked_seed(seed: int | None) -> int | None:
    return None if seed is None else checks.count(seed, "seed", 0)


def live_splits(declaration: Declaration, splits: list[Split]) -> list[Split]:
    """The splits without their rows of zero weight."""
    live = declaration.loss.weights > 0
    if not live.all():
        splits = [Split(train[live[train]], test[live[test]], held) for train, test, held in splits]
    splits = [split for split in splits if len(split.test)]
    if not splits:
        raise ValueError("folds holds out no row of positive weight")
    return splits


def repeats(splits: list[Split], n: int) -> float:
    """How often a tested row is tested, on average."""
    if splits[0].held is not None:
        return 1.0
    times = np.bincount(np.concatenate([split.test for split in splits]), minlength=n)
    return float(times.sum() / np.count_nonzero(times))


def _random_splits(
    declaration: Declaration, folds: Any, seed: int | None, groups: Array | None, whole_rows: bool
) -> list[Split]:
    count = checks.count(folds, "folds", 2)
    units = SamplingUnits.of(declaration, groups, "folds")
    parted = units.counts is not None and not whole_rows
    available = len(units) if parted else len(units.strata)
    if count > available:
        if not isinstance(folds, FoldLimit) or available < 2:
            kind = "rows" if groups is None else "groups"
            raise ValueError(f"folds is {folds}, but there are only {available} {kind} of positive weight")
        count = available
    _check_size(count, len(declaration.loss))
    if groups is None and (own := declaration.fold_labels(count, seed)) is not None:
        splits = _by_label(own)
        buffers = declaration.fold_buffers(count) if hasattr(declaration, "fold_buffers") else None
        if buffers is None:
            return splits
        return [
            Split(np.setdiff1d(each.train, near), each.test)
            for each, near in zip(splits, buffers, strict=True)
        ]
    rng = np.random.default_rng(seed)
    if parted:
        return [
            Split(np.flatnonzero(held < 1), np.flatnonzero(held), held) for held in units.shares(count, rng)
        ]
    return _by_label(units.on_rows(units.folds(count, rng)))


def _from_splitter(declaration: Declaration, splitter: Any, groups: Array | None) -> list[Any]:
    loss = declaration.loss
    arguments = [np.zeros((len(loss), 1)), loss.y if loss.fold_strata is None else loss.fold_strata]
    # scikit-learn warns if a splitter that has no use for groups is given them.
    routing = getattr(splitter, "get_metadata_routing", None)
    if groups is not None and (routing is None or routing().consumes("split", ["groups"])):
        arguments.append(groups)
    try:
        return list(splitter.split(*arguments))
    except ValueError as error:
        raise ValueError(
            f"folds: {type(splitter).__name__} cannot split these rows: {error} If it needs groups, pass "
            "groups=; if classes of its own, pass folds=splitter.split(X, y)"
        ) from None


def _checked_split(train: Any, test: Any, n: int) -> Split:
    try:
        train = np.arange(n)[train]
        test = np.arange(n)[test]
    except IndexError as error:
        raise ValueError(f"folds must hold pairs of row positions: {error}") from None
    if np.isin(test, train, kind="table").any():
        raise ValueError("folds has a split whose training rows include some of its test rows")
    return Split(train, test)


def _check_groups_whole(splits: list[Split], codes: Array, groups: Any) -> None:
    for number, (train, test, _) in enumerate(splits):
        if (parted := np.isin(codes[test], codes[train], kind="table")).any():
            label = np.asarray(groups).ravel()[test[np.argmax(parted)]]
            raise ValueError(
                f"folds splits a group: fold {number} trains on some rows of group {label} and tests on "
                "others. Give a count of folds, or a splitter that uses groups, such as GroupKFold"
            )


def _by_label(codes: Array) -> list[Split]:
    if len(labels := np.unique(codes)) < 2:
        raise ValueError("folds must hold at least two different labels")
    _check_size(len(labels), len(codes))
    return [Split(np.flatnonzero(codes != label), np.flatnonzero(codes == label)) for label in labels]


def _check_size(count: int, n: int) -> None:
    if count * n > MAX_ENTRIES:
        raise ValueError(f"folds: {count:,} folds of {n:,} rows pass the limit, {MAX_ENTRIES:,} in all")
