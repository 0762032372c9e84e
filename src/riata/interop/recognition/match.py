"""The riata model that the pieces of an objective make."""

import operator
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import scipy.sparse as sp
from scipy.special import comb

import riata as ri
from riata._common.arrays import Array, Expression, Sparse
from riata.interop.recognition.likelihood import find_response, likelihood
from riata.interop.recognition.linear import Unrecognised
from riata.interop.recognition.pieces import AffineRows, Pieces


@dataclass(frozen=True)
class Match:
    """The problem's objective is `scale` times the model's at `lam`, plus a constant."""

    model: ri.Model
    lam: float
    scale: float
    steps: Array  # for each entry of z, a change that moves the linear predictor by about 1
    intercept: int | None = None  # the entry of z that is the intercept, ...
    unit: float = 1.0  # ... once multiplied by this

    def split(self, z: Array) -> tuple[Array, float]:
        """The model's coefficients and intercept."""
        if self.intercept is None:
            return z, 0.0
        return np.delete(z, self.intercept), z[self.intercept] * self.unit

    def join(self, coef: Array, intercept: float) -> Array:
        return coef if self.intercept is None else np.insert(coef, self.intercept, intercept / self.unit)


@dataclass
class PenaltyWeights:
    """sum_j [l1_j |z_j| + l2_j z_j^2 / 2] + sum_g w_g ||z_g|| + sum_e c_e |z_i - z_j| + trend |D z|_1."""

    l1: Array
    l2: Array
    group_of: Array  # -1 outside any group
    group_weights: Array = field(default_factory=lambda: np.zeros(0))
    edges: Array = field(default_factory=lambda: np.zeros((0, 2), np.intp))
    costs: Array = field(default_factory=lambda: np.zeros(0))
    trend: float = 0.0
    degree: int = 0

    def add_squares(self, rows: AffineRows) -> bool:
        """Take these squares as a ridge penalty, if they are one."""
        if rows.constant.any() or rows.counts().max() > 1:
            return False
        self.l2 += 2 * rows.weights @ sp.csr_array(rows.matrix).power(2)
        return True

    def add_absolute(self, rows: AffineRows) -> None:
        counts = rows.counts()
        if rows.constant[counts > 0].any():
            raise Unrecognised("it takes the absolute value of a residual, or of a shifted variable")
        self.l1 += (rows.weights * (counts == 1)) @ abs(rows.matrix)
        pairs = rows.take(np.flatnonzero(counts == 2))
        self.edges, values = pairs.entries(2)
        if values.sum(axis=1).any():
            raise Unrecognised("it takes the absolute value of a combination that is not a plain difference")
        self.costs = pairs.weights * np.abs(values[:, 0])
        if counts.max() > 2:
            self._add_trend(rows.take(np.flatnonzero(counts > 2)), int(counts.max()))

    def _add_trend(self, rows: AffineRows, span: int) -> None:
        """Those rows that are one multiple of all the differences of order `span` - 1."""
        if span <= 5 and len(rows.weights) == len(self.l1) - span + 1 and (rows.counts() == span).all():
            columns, values = rows.entries(span)
            multiples = (
                rows.weights[:, None] * values / (comb(span - 1, range(span)) * (-1) ** np.arange(span))
            )
            in_place = (columns == np.arange(len(columns))[:, None] + np.arange(span)).all()
            if in_place and np.ptp(multiples) <= 1e-14 * abs(multiples[0, 0]):
                self.trend = abs(multiples[0, 0])
                self.degree = span - 2
                return
        raise Unrecognised("its penalty is on a linear map other than evenly weighted differences")

    def add_norms(self, rows: AffineRows) -> None:
        if rows.constant.any() or rows.counts().max() > 1:
            raise Unrecognised("it takes the 2-norm of something other than a group of coefficients")
        rows = rows.take(np.flatnonzero(rows.counts()))
        columns, values = (entries[:, 0] for entries in rows.entries(1))
        _, first, groups = np.unique(rows.groups, return_index=True, return_inverse=True)
        weights = rows.weights * np.abs(values)
        if (weights != weights[first][groups]).any() or len(np.unique(columns)) < len(columns):
            raise Unrecognised("its groups overlap, or weight their members unequally")
        self.group_of[columns] = groups
        self.group_weights = weights[first]

    def free(self) -> Array:
        free = (self.l1 == 0) & (self.l2 == 0) & (self.group_of < 0)
        free[self.edges] = False
        return free

    def declared(self, kept: Array, scale: float) -> tuple[ri.Penalty, float]:
        """As a riata penalty on the `kept` entries of z and a lam, once divided by `scale`."""
        top = max(part.max(initial=0.0) for part in (self.l1, self.group_weights, self.costs))
        parts: list[ri.Penalty] = []
        if len(self.group_weights):
            labels = self.group_of[kept]
            weights = np.append([0.0] * bool((labels < 0).any()), self.group_weights / top)
            parts.append(ri.Group(labels, weights))
        if len(self.costs):
            parts.append(ri.Fused((np.cumsum(kept) - 1)[self.edges], self.costs / top))
        if self.l1.any():
            parts.append(ri.L1(self.l1[kept] / top))
        if self.l2.any():
            top = top or self.l2.max()
            parts.append(ri.Ridge(self.l2[kept] / top))
        return reduce(operator.add, parts or [ri.L1()]), top / scale


def match(pieces: Pieces, constants: list[Expression], lower: Array, upper: Array) -> Match:
    """`lower` and `upper` bound z; `constants` are those of the problem, among which may be the response."""
    size = pieces.size
    rows = pieces.rows
    penalties = PenaltyWeights(np.zeros(size), np.zeros(size), np.full(size, -1))
    losses = {"square": [part for part in rows["square"] if not penalties.add_squares(part)]}
    losses = {kind: parts for kind, parts in (rows | losses).items() if parts and kind not in ("abs", "norm")}
    if len(losses) != 1:
        raise Unrecognised("it has more than one kind of loss" if losses else "it has no smooth loss")
    if rows["abs"]:
        penalties.add_absolute(AffineRows.stacked(rows["abs"]))
    if rows["norm"]:
        penalties.add_norms(AffineRows.stacked(rows["norm"]))
    ((kind, parts),) = losses.items()
    data = AffineRows.stacked(parts)
    bounded = np.isfinite(lower) | np.isfinite(upper)
    if kind != "square":
        X, loss = likelihood(kind, data, find_response(data, pieces.linear, constants))
    elif pieces.linear.any():
        raise Unrecognised("it adds a linear term to a squared loss")
    elif not bounded.any() and (found := _signal(data, penalties)):
        return found
    else:
        X = data.matrix
        loss = ri.Gaussian(-data.constant, weights=data.weights)
    if penalties.trend:
        raise Unrecognised("higher differences have a fast path only alone, on a signal")
    scale = float(data.weights.sum()) * (2 if kind == "square" else 1)
    return _regression(X, loss, scale, penalties, lower, upper)


def _signal(data: AffineRows, penalties: PenaltyWeights) -> Match | None:
    """A signal has one observation of each variable, and a penalty on differences."""
    size = len(penalties.l1)
    fused = len(penalties.costs) > 0
    if len(data.weights) != size or fused == bool(penalties.trend) or (data.counts() != 1).any():
        return None
    columns, values = (entries[:, 0] for entries in data.entries(1))
    others = penalties.l2.any() or len(penalties.group_weights) or np.ptp(penalties.l1)
    if others or (penalties.trend and penalties.l1.any()) or len(np.unique(columns)) < size:
        return None
    y = np.empty(size)
    weights = np.empty(size)
    y[columns] = -data.constant / values
    weights[columns] = 2 * data.weights * values**2
    scale = weights.mean()
    top = penalties.trend or penalties.costs.max()
    if fused:
        edges = np.column_stack([penalties.edges, penalties.costs / top])
        model = ri.fused_signal(y, edges, penalties.l1[0] / top, weights=weights / scale)
    else:
        model = ri.trend_filter(y, degree=penalties.degree, weights=weights / scale)
    return Match(model, top / scale, scale, np.full(size, y.std() or 1.0))


def _regression(
    X: Array | Sparse, loss: ri.Loss, scale: float, penalties: PenaltyWeights, lower: Array, upper: Array
) -> Match:
    least, most = (
        extreme.toarray() if sp.issparse(X) else extreme for extreme in (X.min(axis=0), X.max(axis=0))
    )
    bounded = np.isfinite(lower) | np.isfinite(upper)
    largest = np.maximum(most, -least)
    constant = np.flatnonzero(penalties.free() & ~bounded & (least == most) & (most != 0))
    kept = np.ones(len(most), dtype=bool)
    intercept = None
    if len(constant) and len(kept) > 1:
        intercept = int(constant[0])
        kept[intercept] = False
        X = X[:, np.flatnonzero(kept)] if sp.issparse(X) else np.delete(X, intercept, axis=1)
    penalty, lam = penalties.declared(kept, scale)
    bounds = (lower[kept], upper[kept]) if bounded.any() else None
    model = ri.Model(X, loss, penalty, intercept=intercept is not None, bounds=bounds)
    steps = 1 / np.where(largest > 0, largest, 1.0) / np.sqrt(len(kept))
    return Match(model, lam, scale, steps, intercept, 1.0 if intercept is None else most[intercept])
