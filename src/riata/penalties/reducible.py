"""Penalties that are a plain group lasso in other coordinates."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from riata._common.arrays import Array, Sparse
from riata.penalties.group import norms_of_runs
from riata.penalties.grouping import Grouping, flat_index
from riata.penalties.term import Term


@dataclass(frozen=True, eq=False)
class Reducible(Term):
    """h(b) = the least sum_g w_g ||v_g|| among the v for which `basis` @ v predicts as b does.

    v has a row for each entry of `grouping.members`, and a column for each output.
    """

    grouping: Grouping
    width: int

    @property
    @abstractmethod
    def basis(self) -> Sparse:
        """The coefficients of the design's columns that each row of v stands for."""

    @abstractmethod
    def coordinates(self, coef: Array, guess: Array | None = None) -> Array:
        """The flat v of the flat `coef`. Where there are many, a `guess` says which is meant."""

    def shortest(self, coefs: Sparse) -> Sparse:
        """Rows of flat coefficients that came through `basis`, as the term reports them."""
        return coefs

    def norms(self, column_norms: Array) -> Array:
        """The root mean square of each column of X @ basis, given those of X."""
        return column_norms[self.grouping.members]

    def size(self, coef: Array) -> float:
        lengths = norms_of_runs(self.coordinates(coef), self.grouping.starts * self.width)
        return float(self.grouping.weights @ lengths)

    def acts_on(self, size: int) -> Array:
        return np.bincount(flat_index(self.grouping.members, self.width), minlength=size) > 0
