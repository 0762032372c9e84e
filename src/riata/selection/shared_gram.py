"""The Gram matrices of all the folds of a tall least-squares problem, for the price of one.

Each set of held-out rows has a weight w, a mean m and a scatter S about that mean. The Gram matrix of any of
the sets together, about a centre c, is the sum of their S + w (m - c)(m - c)'. Nothing in it cancels.
"""

from dataclasses import dataclass, replace

import numpy as np

from riata._common.arrays import Array
from riata.data.scaled import Scaled
from riata.problem import Problem
from riata.problem.declaration import Declaration
from riata.problem.regression import Regression
from riata.selection.folds import Split

MIN_ENTRIES = 50_000  # of X: below this a Gram matrix costs less than the bookkeeping
MAX_COLUMNS = 1_500  # with MAX_FOLDS, this keeps the scatter matrices within 360 MB
MAX_FOLDS = 20


@dataclass(frozen=True, eq=False)
class SharedGram:
    labels: Array  # the set of each row
    weights: Array
    means: Array
    scatters: list[Array]

    @classmethod
    def of(cls, declaration: Declaration, splits: list[Split]) -> "SharedGram | None":
        """None unless it pays, and each split trains on just the rows that the others hold out."""
        if type(declaration) is not Regression or not declaration.loss.quadratic:
            return None
        if declaration.columns.indicators:  # each fold fills the gaps in its own way
            return None
        X = declaration.X
        weights = declaration.loss.weights
        n, p = declaration.problem.design.shape
        tall = n * p > MIN_ENTRIES and p <= MAX_COLUMNS and len(splits) <= min(n / p, MAX_FOLDS)
        if X.sparse or not tall or (labels := _labels(splits, weights > 0)) is None:
            return None
        shares = weights * (labels == np.arange(len(splits))[:, None])
        totals = shares.sum(axis=1)
        means = X.rmatmul(shares) / totals[:, None]
        pairs = zip((test for _, test, _ in splits), means, strict=True)
        scatters = [X.take(rows).gram(weights[rows], np.arange(p), mean) for rows, mean in pairs]
        return cls(labels, totals, means, scatters)

    def with_gram(self, trained: Declaration) -> Problem:
        """The problem of the whole data or of a fold, with a design that knows its Gram matrix."""
        problem = trained.problem
        design = problem.design
        assert isinstance(trained, Regression) and isinstance(design, Scaled)
        sets = np.flatnonzero(np.bincount(self.labels, trained.loss.weights))
        between = (self.means[sets] - trained.centre) * np.sqrt(self.weights[sets])[:, None]
        gram = sum((self.scatters[each] for each in sets), between.T @ between)
        gram *= np.outer(design.factor, design.factor / self.weights[sets].sum())
        return replace(problem, design=_WithKnownGram(design, problem.loss.row_weights, gram))


class _WithKnownGram(Scaled):
    def __init__(self, design: Scaled, weights: Array, gram: Array) -> None:
        super().__init__(design.raw, design.centre, design.factor, design.balance)
        self.weights = weights
        self.known = gram

    def gram(self, weights: Array, index: Array, centre: Array) -> Array:
        if centre.any() or not np.array_equal(weights, self.weights):
            return super().gram(weights, index, centre)
        return self.known[index][:, index]


def _labels(splits: list[Split], live: Array) -> Array | None:
    labels = np.zeros(len(live), np.intp)
    tests = np.zeros(len(live), np.intp)
    for number, (train, test, _) in enumerate(splits):
        held = np.bincount(test, minlength=len(live))
        labels[test] = number
        tests += held
        if not np.array_equal(held + np.bincount(train, minlength=len(live)), live):
            return None
    return labels if np.array_equal(tests, live) else None
