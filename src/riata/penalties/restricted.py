"""Keeping some columns out of a model."""

from dataclasses import dataclass

from riata._common.arrays import Array
from riata.penalties.base import Penalty
from riata.penalties.bounds import Box
from riata.penalties.term import Layout, Term


@dataclass(frozen=True, eq=False)
class SupportConstraint(Penalty):
    """The constraint that every penalised column outside `columns` has a zero coefficient."""

    columns: Array  # of the design, so one for each dummy of a factor
    formula = latex = ""

    def terms(self, layout: Layout) -> list[Term]:
        left_out = layout.penalized.copy()
        left_out[self.columns] = False
        return [Box.zeros(layout.flat(left_out))]
