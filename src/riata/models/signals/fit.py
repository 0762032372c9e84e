"""A fitted signal."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata._common.pickling import refuse_without_rows
from riata.results import display
from riata.results.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class SignalFit(Fit):
    """A `Fit` whose `coef` holds the fitted values, less any intercept, in the order and shape of y.

    `fit` returns it for a signal model, such as `fused_signal(y)` or `trend_filter(y, x)`.

    Examples:
        >>> import riata as ri
        >>> fit = ri.fused_signal([0, 0, 4, 4]).fit(1.0)
        >>> fit.fitted, fit.knots, fit.df
        (array([0.5, 0.5, 3.5, 3.5]), array([2]), 2)
        >>> fit.predict([1.5, 10])
        array([2. , 3.5])
    """

    declaration: Any
    saved = (*Fit.saved, "segment_labels", "knot_rows", "knots", "df")

    @property
    def fitted(self) -> Array:
        """`coef` plus the intercept: on the scale of the link, and without any offset."""
        return self.coef + self.intercept

    @property
    def support(self) -> Array:
        """The flat indices of the non-zero coefficients."""
        return np.flatnonzero(self.coef)

    @cached_property
    def segment_labels(self) -> Array:
        """For each entry of y, its place in `segments`; -1 if it was dropped from a 1-D signal."""
        return self.declaration.by_row(self.declaration.pieces(self.point), -1).reshape(self.coef.shape)

    @cached_property
    def knot_rows(self) -> Array:
        """The row of y at each of `knots`."""
        if not hasattr(self.declaration, "points"):
            raise AttributeError("only a signal along one axis has knots; see segments")
        return self.declaration.points.rows[self.declaration.changes(self.point)]

    @cached_property
    def knots(self) -> Array:
        """The x at which the fit bends, or at which a new level begins; by default, places in the signal."""
        rows = self.knot_rows
        return self.declaration.axis.shown(self.declaration.axis.x[rows])

    @cached_property
    def df(self) -> int:
        """The degrees of freedom: the free segments, or for a trend the knots plus degree plus one."""
        return self.declaration.dimension(self.point)

    def predict(
        self, X: Any = None, offset: Any = None, kind: str = "mean", *, unseen: str = "error", by: Any = None
    ) -> Array:
        """The fit at new positions.

        A trend follows its polynomial pieces, and the outer ones beyond the data. Steps are joined by a
        straight line between neighbouring points, and stay level beyond the data.

        Args:
            X: The new values of x. If None, the rows of y are predicted.
            offset: That of the new values, if the loss has one. For the rows of y it is by default their own.
            kind: The "mean" response, the linear predictor ("link") or the "class". The first two are the
                same for least squares.
            unseen: It has no effect, as a signal has no factors.
            by: If the signal was fitted with `by`, the label of each new value, or one for all.
        """
        if X is not None:
            return super().predict({"x": X, "by": by}, offset, kind, unseen=unseen)
        checks.choice(kind, "kind", ("mean", "link", "class"))
        loss = self.declaration.loss
        link = self.fitted
        if loss.offset is None and offset is not None:
            raise ValueError("this signal takes no offset: it was fitted without one")
        if offset is not None:
            link = link + loss.read_offset(offset, len(link))
        elif loss.offset is not None:
            if not len(loss):  # a fit that was pickled has no rows
                raise ValueError("offset is needed: the model was fitted with one")
            link = link + loss.offset
        if kind == "link":
            return link
        return self.loss.mean(link) if kind == "mean" else self.loss.classify(link)

    def plot(self, ax: Any = None) -> Any:
        """Draw the data and the fit, and return the Matplotlib axes.

        Args:
            ax: The axes to draw on; by default those of a new figure.
        """
        from riata.models.signals.plot import plot_signal

        if not len(self.declaration.loss):
            refuse_without_rows()
        return plot_signal(self, ax)

    def summary_table(self) -> dict[str, Any]:
        if getattr(self.declaration, "degree", 0):
            return {"knot": self.knots, "row": self.knot_rows, "fitted": self.coef[self.knot_rows]}
        starts, stops, values = zip(*self.segments, strict=True)
        return {"start": np.array(starts), "stop": np.array(stops), "value": np.array(values)}

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each entry of y, with its fitted value and its segment.

        Args:
            backend: "pandas", "polars" or "pyarrow"; by default the first that is installed.
        """
        loss = self.declaration.loss
        axis = getattr(self.declaration, "axis", None)
        table: dict[str, Any] = {"name": self.names}
        if axis is not None and axis.labels is not None:
            table["by"] = [axis.labels[run] for run in axis.runs]
        if axis is not None:
            table["x"] = axis.shown(axis.x)
        if len(loss):  # a fit that was pickled has no rows
            table["y"] = np.where(loss.weights > 0, loss.y, np.nan)
        table["coef"] = self.coef.ravel()
        return display.as_frame(table | {"segment": self.segment_labels.ravel()}, self.declaration, backend)

    @property
    def extent(self) -> str:
        return f"df={self.df}"
