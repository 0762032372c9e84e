"""The fused penalty: the absolute steps between neighbouring coefficients."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common import checks
from riata._common.arrays import Array, Expression, Sparse
from riata._numerics.differences.chain import fuse_chain, packed
from riata._numerics.differences.graph import Graph, fuse_graph
from riata.data.columns import Columns
from riata.penalties.base import Penalty, explains_fields
from riata.penalties.term import Layout, Term

EXACT_TIES = "exact ties"  # the witness of a point whose duals follow from its own steps and zeros


@explains_fields
@dataclass(frozen=True, eq=False)
class Fused(Penalty):
    """The fused penalty, which makes neighbouring coefficients exactly equal.

        lam sum_e c_e |b_i - b_j|,   over the edges e = (i, j)

    b_j is the coefficient of column j, and lam is given to `fit`. With several outputs, each is fused on its
    own.

    Args:
        edges: Pairs of columns, by position or name; triples that end with c_e; or a sparse adjacency matrix
            of the c_e. By default the chain (0, 1), (1, 2), ..., cut on each side of a factor or a frame's
            boolean column: a factor's dummies are joined only to each other, in the order of its levels.
            Unpenalised columns are left out: the chain skips them, and other edges that touch them are
            dropped.
        weights: The c_e >= 0, one per edge (default 1). They are not rescaled.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = X @ [1, 1, 1, -1, -1] + 0.1 * rng.standard_normal(60)
        >>> np.diff(ri.Model(X, y, ri.Fused()).fit(0.1).coef).round().nonzero()[0]
        array([2])

    References:
        Tibshirani, Saunders, Rosset, Zhu and Knight (2005), Sparsity and smoothness via the fused lasso.
    """

    edges: Any = None
    weights: Any = None
    formula = "sum |b_i - b_j|"
    latex = r"\textstyle\sum_{(i,j)} \lvert\beta_i - \beta_j\rvert"

    def __post_init__(self) -> None:
        """Each fold reads them again, so they are copied."""
        edges = list(self.edges) if isinstance(self.edges, Iterator) else self.edges
        object.__setattr__(self, "edges", deepcopy(edges))
        object.__setattr__(self, "weights", deepcopy(self.weights))

    def terms(self, layout: Layout) -> list[Term]:
        if self.edges is None:
            chain = np.flatnonzero(layout.penalized & (layout.columns.source < layout.columns.n_given))
            tails = chain[:-1]
            heads = chain[1:]
            costs = read_costs(self.weights, len(tails), "weights")
            costs = costs * _are_comparable(layout.columns, tails, heads)
        else:
            tails, heads, costs = read_edges(self.edges, self.weights, layout.columns, "weights")
            costs = costs * layout.penalized[tails] * layout.penalized[heads]
        width = layout.width
        outputs = np.arange(width)
        tails, heads = ((ends[:, None] * width + outputs).ravel() for ends in (tails, heads))
        return [TotalVariation.of(layout.columns.count * width, tails, heads, np.repeat(costs, width))]


def _are_comparable(columns: Columns, tails: Array, heads: Array) -> Array:
    """Whether both ends are numbers, or dummies of one factor. Booleans alone are a matrix of numbers."""
    flags = [*columns.binary, *(columns.booleans if len(columns.booleans) < columns.count else ())]
    coded = columns.is_dummy | np.isin(columns.source, flags)
    return (columns.source[tails] == columns.source[heads]) | ~(coded[tails] | coded[heads])


def read_costs(weights: Any, count: int, name: str) -> Array:
    """A non-negative weight for each of `count` edges, from None, a number or one each."""
    if weights is not None and np.isposinf(checks.floats(weights, name)).any():
        raise ValueError(
            f"{name} must be finite: a weight that is merely large already ties its ends exactly"
        )
    if weights is None or np.ndim(weights) == 0:
        return np.broadcast_to(1.0 if weights is None else checks.number(weights, name), count)
    return checks.nonnegative(checks.vector(weights, f"{name} (one per edge)", count), name)


def read_edges(edges: Any, weights: Any, nodes: Columns, name: str) -> tuple[Array, Array, Array]:
    """The lower end, the higher end and the weight of each edge. `name` is that of the argument `weights`."""
    n = nodes.count
    if sp.issparse(edges):
        if edges.shape != (n, n):
            raise ValueError(f"edges, as an adjacency matrix, must have shape {(n, n)}, not {edges.shape}")
        matrix = sp.csr_array(edges, dtype=float)
        checks.nonnegative(checks.finite(matrix.data, "edges"), "the weights in edges")
        if (abs(matrix - matrix.T).multiply(matrix.multiply(matrix.T))).count_nonzero():
            raise ValueError("edges, as an adjacency matrix, must be symmetric or hold each edge once")
        upper = sp.triu(matrix.maximum(matrix.T), 1, format="coo")
        edges = np.column_stack([upper.row, upper.col, upper.data])
    if not hasattr(edges, "shape") or np.asarray(edges).dtype.kind in "OUT":
        rows = np.asarray(edges) if hasattr(edges, "shape") else edges
        places = {label: place for place, label in enumerate(nodes.names)}
        edges = [_by_position(edge, places) for edge in rows]
    table = checks.finite(checks.floats(edges, "edges"), "edges") if len(edges) else np.empty((0, 2))
    if table.ndim != 2 or table.shape[1] not in (2, 3):
        raise ValueError(f"edges must be pairs (i, j) or triples (i, j, weight), but has shape {table.shape}")
    ends = table[:, :2]
    if (wrong := (ends < 0) | (ends >= n) | (ends != np.floor(ends))).any():
        edge = int(np.argmax(wrong.any(axis=1)))
        raise ValueError(
            f"edges is out of range: edge {edge} is ({ends[edge, 0]:g}, {ends[edge, 1]:g}), "
            f"but its ends must be integers from 0 to {n - 1}"
        )
    if table.shape[1] == 3:
        if weights is not None:
            raise ValueError(f"edges already holds weights, so {name} must not be given")
        weights = table[:, 2]
        name = "the weights in edges"
    first, second = ends.T.astype(np.intp)
    return np.minimum(first, second), np.maximum(first, second), read_costs(weights, len(ends), name)


def _by_position(edge: Any, places: dict[str, int]) -> Any:
    """The edge, with any name of a column replaced by its position."""
    if not np.iterable(edge) or not any(isinstance(end, str) for end in edge):
        return edge
    entries = list(edge)
    if unknown := [end for end in entries[:2] if end not in places]:
        raise ValueError(f"edges names an unknown column, {unknown[0]!r}")
    return [places[end] for end in entries[:2]] + entries[2:]


@dataclass(frozen=True, eq=False)
class TotalVariation(Term):
    """sum_e c_e (rise * max(d_e, 0) + fall * max(-d_e, 0)), with d the step along each edge.

    Without a `network` the edges are a chain. Only there may rise and fall differ; an infinite one forbids.
    """

    n: int
    costs: Array
    network: Graph | None = None
    rise: float = 1.0
    fall: float = 1.0

    @classmethod
    def of(cls, n: int, tails: Array, heads: Array, costs: Array) -> "TotalVariation":
        """The term of any edges with tail <= head: a chain, if that is what they are."""
        real = (costs > 0) & (tails != heads)
        tails = tails[real]
        heads = heads[real]
        costs = costs[real]
        if (heads - tails == 1).all():
            return cls(n, np.bincount(tails, costs, n - 1).astype(float))
        return cls(n, costs, Graph(n, tails, heads))

    @property
    def is_constraint(self) -> bool:  # type: ignore[override]
        return max(self.rise, self.fall) == np.inf

    @cached_property
    def graph(self) -> Graph:
        return self.network or Graph(self.n, np.arange(self.n - 1), np.arange(1, self.n))

    @cached_property
    def operator(self) -> Sparse:
        """The matrix that gives c_e d_e."""
        rows = np.tile(np.arange(len(self.costs)), 2)
        ends = np.append(self.graph.heads, self.graph.tails)
        return sp.csr_array((np.append(self.costs, -self.costs), (rows, ends)), (len(self.costs), self.n))

    def steps(self, coef: Array) -> Array:
        return self.network.differences(coef) if self.network else coef[1:] - coef[:-1]

    def size(self, coef: Array) -> float:
        if self.is_constraint:
            return 0.0
        steps = self.steps(coef)
        return float((self.costs * np.maximum(self.rise * steps, -self.fall * steps)).sum())

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        if not self.costs.any():
            return cp.Constant(0.0), []
        steps = self.operator[np.flatnonzero(self.costs)] @ coef
        if self.rise == self.fall:
            return cp.norm1(steps), []
        wrong_way = steps if self.rise else -steps
        return (0.0, [wrong_way <= 0]) if self.is_constraint else (cp.sum(cp.pos(wrong_way)), [])

    def acts_on(self, size: int) -> Array:
        return np.bincount(self.ties().ravel(), minlength=size) > 0

    def ties(self) -> Array:
        return np.column_stack([self.graph.tails, self.graph.heads])[self.costs > 0]

    def prox(self, values: Array, step: float) -> Array:
        return self.denoise(values, np.broadcast_to(1.0, self.n), step)

    def limits(self, strength: float) -> tuple[Array, Array]:
        """The least and the most that the dual of each edge may be."""
        costs = strength * self.costs
        on = costs > 0
        return -costs * np.where(on, self.fall, 0.0), costs * np.where(on, self.rise, 0.0)

    def pieces(self, coef: Array, within: float = 0.0) -> Array:
        """A label for each coefficient, shared along the edges whose step is at most `within`."""
        return self.components((np.abs(self.steps(coef)) <= within) & (self.costs > 0))

    def components(self, joined: Array) -> Array:
        """A label for each coefficient, shared along the `joined` edges."""
        return self.network.components(joined) if self.network else np.concatenate(([0], np.cumsum(~joined)))

    def divergence(self, duals: Array) -> Array:
        """D' duals."""
        if self.network:
            return self.network.divergence(duals)
        padded = np.concatenate(([0.0], duals, [0.0]))
        return padded[:-1] - padded[1:]

    def fuse(self, y: Array, w: Array, strength: float, flow: Array | None = None) -> tuple[Array, Any]:
        """argmin of sum w (y - t)^2 / 2 + strength * h(t); on a network, also its dual, from a guess."""
        if self.network:
            return fuse_graph(self.network, y, w, strength * packed(self.costs), flow)
        return fuse_chain(y, w, self.costs, strength * self.rise, strength * self.fall), None

    def brackets(
        self, y: Array, w: Array, strength: float, l1: Any, flow: Array | None = None
    ) -> tuple[Array, Array, Any]:
        """With sum l1 |t| added, the fit is the point of [low, high] nearest 0. Returns those, and a dual.

        Where t > 0 that term is linear, and only lowers y by l1 / w; where t < 0 it raises it. If l1 / w is
        one number, both fits are shifts of one: this is the soft-threshold shortcut, and it holds only then.
        """
        if not packed(l1).any():
            fitted, flow = self.fuse(y, w, strength, flow)
            return fitted, fitted, flow
        weights, thresholds = np.broadcast_arrays(packed(w), packed(l1))
        shifts = np.divide(thresholds, weights, out=np.zeros(len(weights)), where=weights > 0)
        shift = shifts.max()
        if (shifts[weights > 0] == shift).all():
            fitted, flow = self.fuse(y, w, strength, flow)
            return fitted - shift, fitted + shift, flow
        return self.fuse(y - shifts, w, strength, flow)[0], self.fuse(y + shifts, w, strength, flow)[0], None

    def denoise(self, y: Array, w: Array, strength: float, l1: Any = 0.0) -> Array:
        """argmin of sum w (y - t)^2 / 2 + strength * h(t) + sum l1 |t|, with exact ties and zeros."""
        return nearest_zero(*self.brackets(y, w, strength, l1)[:2])


def nearest_zero(low: Array, high: Array) -> Array:
    """The point of each interval [low, high] that is nearest 0."""
    return low if low is high else np.maximum(low, 0.0) + np.minimum(high, 0.0)
