"""Keeping some columns out of a model."""

from dataclasses import dataclass

import numpy as np

from riata.arrays import Array, frozen
from riata.penalties.base import Penalty
from riata.penalties.bounds import Box
from riata.penalties.term import Layout, Strength, Term


@dataclass(frozen=True, eq=False)
class Only(Penalty):
    """The constraint that every penalised column outside `columns` has a zero coefficient."""

    columns: Array  # of the design, so one for each dummy of a factor
    formula = latex = ""

    def terms(self, layout: Layout) -> list[Term]:
        reach = np.where(layout.penalized, 0.0, np.inf)
        reach[self.columns] = np.inf
        reach = layout.flat(reach)
        return [Box(frozen(0.0 - reach), frozen(reach), strength=Strength(1.0, 0.0))]
