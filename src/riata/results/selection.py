"""How often each column was selected in resamples."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata.problem.declaration import Declaration
from riata.results.cross_validation import lost_note
from riata.results.display import MAX_ROWS, as_frame
from riata.results.report import Report, left_out
from riata.results.saving import ModelResult


@dataclass(frozen=True, eq=False, repr=False)
class Selection(ModelResult):
    """Selection frequencies.

    Attributes:
        names: What may be selected: columns, or the variables of an additive model.
        frequency: The share of the resamples that selected each.
        n: The number of resamples that have a finite fit. Only those count.
        lam: For the bootstrap, the lam of every fit.
        coefs: For the bootstrap, each resample's `coef`; None past 20 million numbers in all, and for an
            additive or kernel model, whose basis changes.
        lost: For each resample that has no finite fit, its number and the reason.
    """

    declaration: Declaration
    names: list[str]
    frequency: Array
    n: int
    lam: float | None = None
    coefs: Array | None = None
    lost: dict[int, str] = field(default_factory=dict)

    def notes(self) -> list[str]:
        """What was lost, in words."""
        return lost_note(self.lost, self.n + len(self.lost), "resample")

    def ranked(self, most: int) -> Array:
        """The indices of the `most` highest frequencies, from the top."""
        return np.argsort(-self.frequency, kind="stable")[:most]

    def plot(self, ax: Any = None, most: int = 25) -> Any:
        """Draw the `most` highest frequencies as bars, and return the Matplotlib axes."""
        from riata.results.plot.selection import plot_selection

        return plot_selection(self, ax, most)

    def summary(self) -> str:
        """The highest frequencies, as text."""
        return self._report().text()

    def to_frame(self, backend: str | None = None) -> Any:
        """Each name with its frequency, as a data frame."""
        return as_frame({"name": self.names, "frequency": self.frequency}, self.declaration, backend)

    def __repr__(self) -> str:
        ever = f"{np.count_nonzero(self.frequency)} of {len(self.frequency)} ever selected"
        return f"Selection({self.n} bootstrap resamples at lam={self.lam:.4g}, {ever})"

    def _repr_html_(self) -> str:
        return self._report().html()

    def _report(self) -> Report:
        shown, hidden = self.ranked(MAX_ROWS), len(self.names) - MAX_ROWS
        table = {"name": [self.names[j] for j in shown], "frequency": self.frequency[shown]}
        return Report([repr(self)], table, [*left_out(hidden), *self.notes()])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StabilitySelection(Selection):
    """Frequencies over halves of the rows, each of which selected at most `q` of the `candidates`."""

    threshold: float
    q: int
    candidates: int

    @property
    def support(self) -> Array:
        """The indices of the stable columns: those with a frequency of at least `threshold`."""
        return np.flatnonzero(self.frequency >= self.threshold)

    @property
    def error_bound(self) -> float:
        """A bound on the expected number of noise columns in `support`."""
        return self.q**2 / ((2 * self.threshold - 1) * self.candidates)

    def __repr__(self) -> str:
        found = f"{len(self.support)} stable at threshold {self.threshold:g}"
        bound = f"at most {self.error_bound:.3g} expected in error"
        return f"StabilitySelection({self.n} halves, q={self.q}, {found}, {bound})"
