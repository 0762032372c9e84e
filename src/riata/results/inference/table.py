"""A table of estimates and their uncertainty."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from riata._common import checks
from riata._common.arrays import Array
from riata.losses.binomial import Binomial
from riata.losses.cox import Cox
from riata.losses.gamma import Gamma
from riata.losses.ordinal import Ordinal
from riata.losses.poisson import Counts
from riata.losses.tweedie import Tweedie
from riata.problem.declaration import Declaration
from riata.results.display import MAX_ROWS, as_frame
from riata.results.report import Report, left_out
from riata.results.saving import ModelResult

MAX_LISTED = 10  # names in a note
RATIOS = ((Cox, "hazard"), (Ordinal, "odds"), (Gamma, "mean"), (Tweedie, "mean"), (Counts, "rate"))
LINK_RATIOS = {"logit": "odds", "cloglog": "hazard"}


@dataclass(frozen=True, eq=False, repr=False)
class Inference(ModelResult):
    """Each coefficient's estimate and uncertainty, as `Fit.inference` returns them.

    Every column has a row, whether or not the fit selected it. A factor has one for each level but its
    reference, which the others are contrasts with. The intercept has none, and a constant column's is NaN.

    Attributes:
        names: The name of each row.
        estimate: The coefficient without its shrinkage, in the caller's units.
        se: Its standard error.
        lower: The lower end of its confidence interval.
        upper: The upper end.
        pvalue: The two-sided p-value for a coefficient of zero.
        qvalue: The least false discovery rate at which the row is a discovery (Benjamini and Hochberg).
        level: The confidence level.
        lam: That of the fit.
        method: How the estimates were found, in words.
        residual_df: The degrees of freedom of Student's t; infinite where the normal distribution is used.
        robust: Whether the rows' weights or shares called for sandwich standard errors.
        references: The reference levels that have no row.
        shared_gaps: The indicators of missing values that repeat earlier ones, which stand for them too.
            Their rows are NaN.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((100, 5))
        >>> y = 3 * X[:, 0] + rng.standard_normal(100)
        >>> table = ri.lasso(X, y).fit(lam=0.5).inference()
        >>> bool(table.lower[0] < 3 < table.upper[0]), np.flatnonzero(table.qvalue < 0.01).tolist()
        (True, [0])
    """

    declaration: Declaration
    names: list[str]
    estimate: Array
    se: Array
    level: float
    lam: float
    method: str
    residual_df: float = np.inf
    robust: bool = False
    references: list[str] = field(default_factory=list)
    shared_gaps: list[str] = field(default_factory=list)

    @property
    def lower(self) -> Array:
        return self.estimate - self._margin

    @property
    def upper(self) -> Array:
        return self.estimate + self._margin

    @cached_property
    def pvalue(self) -> Array:
        return 2 * stdtr(self.residual_df, -self._z_sizes)

    @cached_property
    def qvalue(self) -> Array:
        from scipy.stats import false_discovery_control

        qvalue = self.pvalue.copy()
        tested = ~np.isnan(qvalue)
        qvalue[tested] = false_discovery_control(qvalue[tested])
        return qvalue

    @property
    def ratio(self) -> str | None:
        """What exp(estimate) is, such as "odds ratio"; None if the model's link gives it no meaning."""
        loss = self.declaration.loss
        of = next((name for kind, name in RATIOS if isinstance(loss, kind)), None)
        if isinstance(loss, Binomial):
            of = LINK_RATIOS.get(loss.link)
        return of and f"{of} ratio"

    def summary(self, exp: bool = False, most: int = MAX_ROWS) -> str:
        """The table as text.

        Args:
            exp: Whether to show odds, rate or hazard ratios in place of the coefficients.
            most: How many rows to show. If there are more, those with the least p-values are.
        """
        return self._report(exp, most).text()

    def to_frame(self, backend: str | None = None, *, exp: bool = False) -> Any:
        """The whole table as a data frame: name, estimate, se, lower, upper, pvalue and qvalue.

        Args:
            backend: "pandas", "polars" or "pyarrow"; by default the kind that X was, or else one installed.
            exp: Whether estimate, lower and upper are ratios. `se` is always that of the coefficient.
        """
        return as_frame({"name": self.names} | self._numbers(exp), self.declaration, backend)

    def plot(self, ax: Any = None, exp: bool | None = None, most: int = MAX_ROWS) -> Any:
        """Draw a forest plot of the estimates and their intervals, and return the Matplotlib axes.

        Args:
            ax: The axes to draw on; by default those of a new figure.
            exp: Whether to draw ratios, on a logarithmic axis; by default, if the model has them.
            most: How many rows to draw. If there are more, those with the least p-values are.
        """
        from riata.results.plot.forest import plot_forest

        exp = self.ratio is not None if exp is None else exp
        shown = self._shown(most)
        numbers = self._numbers(exp)
        ends = np.array([numbers[name][shown] for name in ("estimate", "lower", "upper")])
        quantity = (self.ratio or "exp(coefficient)") if exp else "coefficient"
        label = f"{quantity}, with its {self._percent} confidence interval"
        return plot_forest([self.names[j] for j in shown], ends, self._n_estimates, label, exp, ax)

    def __repr__(self) -> str:
        found = f"{np.count_nonzero(self.qvalue < 0.05):,} of {len(self.names):,} with qvalue < 0.05"
        return f"Inference(lam={self.lam:.6g}, {self.method}, {found})"

    def _repr_html_(self) -> str:
        return self._report(False, MAX_ROWS).html()

    @property
    def _margin(self) -> Array:
        return -stdtrit(self.residual_df, (1 - self.level) / 2) * self.se

    @property
    def _z_sizes(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has no error
            return abs(self.estimate) / self.se

    @property
    def _n_estimates(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.estimate)))

    @property
    def _percent(self) -> str:
        return f"{100 * self.level:g}%"

    def _shown(self, most: int) -> Array:
        order = np.argsort(-self._z_sizes, kind="stable")
        order = order[~np.isnan(self.estimate[order])]
        return np.sort(order) if len(order) <= checks.count(most, "most") else order[:most]

    def _numbers(self, exp: bool) -> dict[str, Array]:
        numbers = {
            name: getattr(self, name) for name in ("estimate", "se", "lower", "upper", "pvalue", "qvalue")
        }
        if not checks.flag(exp, "exp"):
            return numbers
        with np.errstate(over="ignore"):
            return numbers | {name: np.exp(numbers[name]) for name in ("estimate", "lower", "upper")}

    def _report(self, exp: bool, most: int) -> Report:
        shown = self._shown(most)
        numbers = self._numbers(exp)
        headings = {"estimate": self.ratio or "exp(estimate)", "se": "se of log"} if exp else {}
        table: dict[str, Any] = {"name": [self.names[j] for j in shown]}
        for name, values in numbers.items():
            digits = 3 if name.endswith("value") else 4
            table[headings.get(name, name)] = [float(f"{value:.{digits}g}") for value in values[shown]]
        errors = "; sandwich standard errors" * self.robust
        above = [f"{self._percent} intervals at lam = {self.lam:.6g}: {self.method}{errors}"]
        below = left_out(self._n_estimates - len(shown), "with larger p-values; to_frame() has them all")
        below += _listed("Reference levels", self.references)
        below += _listed("Not shown, as they repeat the gaps of other columns", self.shared_gaps)
        if np.isnan(self.estimate).sum() > len(self.shared_gaps):
            below.append("Constant columns have no estimate, and are not shown.")
        return Report([*above, *self.declaration.loss.notes()], table, below)


def _listed(heading: str, names: list[str]) -> list[str]:
    return (
        [f"{heading}: {', '.join(names[:MAX_LISTED])}" + ", ..." * (len(names) > MAX_LISTED)] if names else []
    )
