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
    """How often each column was selected in resamples of the rows, as `Model.bootstrap` returns it.

    Attributes:
        names: What may be selected: columns, or the variables of an additive model.
        frequency: The share of the resamples that selected each.
        n: The number of resamples that have a finite fit. Only those count.
        lam: For the bootstrap, the lam of every fit.
        coefs: For the bootstrap, each resample's `coef`; None past 20 million numbers in all, and for an
            additive or kernel model, whose basis changes.
        lost: For each resample that has no finite fit, its number and the reason.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((40, 5))
        >>> y = 3 * X[:, 0] + 0.5 * rng.standard_normal(40)
        >>> selection = ri.lasso(X, y).bootstrap(lam=0.5, n=20)
        >>> selection.coefs.shape, float(selection.frequency[0])
        ((20, 5), 1.0)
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
        """The indices of the highest frequencies, from the top.

        Args:
            most: How many to give.
        """
        return np.argsort(-self.frequency, kind="stable")[:most]

    def plot(self, ax: Any = None, most: int = 25) -> Any:
        """Draw the highest frequencies as bars, and return the Matplotlib axes.

        Args:
            ax: The axes to draw on; by default those of a new figure.
            most: How many to draw.
        """
        from riata.results.plot.selection import plot_selection

        return plot_selection(self, ax, most)

    def summary(self) -> str:
        """The highest frequencies, as text."""
        return self._report().text()

    def to_frame(self, backend: str | None = None) -> Any:
        """Each name with its frequency, as a data frame.

        Args:
            backend: "pandas", "polars" or "pyarrow"; by default the kind that X was, or else one installed.
        """
        return as_frame({"name": self.names, "frequency": self.frequency}, self.declaration, backend)

    def __repr__(self) -> str:
        ever = f"{np.count_nonzero(self.frequency)} of {len(self.frequency)} ever selected"
        return f"Selection({self.n} bootstrap resamples at lam={self.lam:.4g}, {ever})"

    def _repr_html_(self) -> str:
        return self._report().html()

    def _report(self) -> Report:
        shown = self.ranked(MAX_ROWS)
        hidden = len(self.names) - MAX_ROWS
        table = {"name": [self.names[j] for j in shown], "frequency": self.frequency[shown]}
        return Report([repr(self)], table, [*left_out(hidden), *self.notes()])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StabilitySelection(Selection):
    """Selection frequencies over random halves of the rows, from `Model.stability_selection`.

    Each half selects the first q columns to enter its path. If the noise columns are exchangeable, the
    expected number of them with a frequency of at least `threshold` is at most

        error_bound = q^2 / ((2 threshold - 1) candidates)

    Attributes:
        names: What may be selected: columns, or the variables of an additive model.
        frequency: The share of the halves that selected each.
        support: The indices of the stable columns: those with a frequency of at least `threshold`.
        error_bound: The bound above.
        threshold: The frequency that counts as stable.
        q: The most that one half selects.
        candidates: How many columns compete to be selected.
        n: The number of halves that have a finite fit. Only those count.
        lost: For each half that has no finite fit, its number and the reason.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((40, 5))
        >>> y = 3 * X[:, 0] + 0.5 * rng.standard_normal(40)
        >>> stable = ri.lasso(X, y).stability_selection(n=20, q=1, threshold=0.9)
        >>> stable.support.tolist(), round(stable.error_bound, 2)
        ([0], 0.25)

    References:
        Meinshausen and Buehlmann (2010), Stability selection, JRSS B 72(4).
    """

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
