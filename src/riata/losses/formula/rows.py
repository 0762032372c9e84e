"""An expression whose entries each depend on one row of eta, added up by row."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jets import Derivatives, huber
from riata.losses.curvature import Curvature
from riata.losses.formula.derivatives import Maximum, Node
from riata.losses.formula.tree import Unreadable


class Addend(NamedTuple):
    node: Node
    weights: Array  # of its entries, flat
    places: Array  # for each entry: the one flat entry of eta that it depends on, or else the one row


def sources(node: Node, labels: Array) -> Array | None:
    """For each flat entry of the node, the label of the entries of eta on which it depends.

    None if any depends on two labels. An entry that is constant has the label -1.
    """
    rng = np.random.default_rng(0)
    direction = np.asarray(1 + rng.random(labels.shape))
    marks = 1 + rng.random(labels.max() + 1)
    directions = (direction, direction * labels, direction * marks[labels])
    plain, labelled, marked = (node.reach(each).ravel() for each in directions)
    found = np.clip(np.rint(labelled / np.where(plain == 0, 1.0, plain)), 0, labels.max()).astype(np.intp)
    if not np.allclose(marked, plain * marks[found], rtol=1e-9, atol=0.0):
        return None
    return np.where(plain == 0, -1, found)


class RowFunction:
    """The loss of each row, with its derivatives in that row of eta.

    Args:
        parts: Weights and nodes. The loss is the total of their products' entries.
        shape: That of eta.

    Attributes:
        separable: Whether the loss is a sum over the entries of eta too.
    """

    def __init__(self, parts: list[tuple[Array | float, Node]], shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.entries = np.arange(np.prod(shape)).reshape(shape)
        self.width = self.entries.size // shape[0]
        found = [sources(node, self.entries) for _, node in parts]
        self.separable = all(places is not None for places in found)
        if not self.separable:
            found = [sources(node, self.entries // self.width) for _, node in parts]
        self.count = self.entries.size if self.separable else shape[0]
        self.addends = []
        for (weights, node), places in zip(parts, found, strict=True):
            if places is None:
                raise Unreadable("it is not a sum over the rows")
            own = np.arange(places.size) * self.count // places.size  # where a constant entry is counted
            flat = np.broadcast_to(weights, node.shape).ravel()
            self.addends.append(Addend(node, flat, np.where(places < 0, own, places)))
        self._latest: tuple[Array, Derivatives] | None = None  # solvers ask for all three at one eta

    @cached_property
    def nodes(self) -> list[Node]:
        return list(dict.fromkeys(node for addend in self.addends for node in addend.node.nodes()))

    @property
    def analytic(self) -> bool:
        """Whether no atom is made of pieces."""
        return not any(isinstance(n, Maximum) or getattr(n, "rule", None) is huber for n in self.nodes)

    def along(self, eta: Array, direction: Array) -> Derivatives:
        """Flat, for each entry of eta if the loss is separable, and else for each row."""
        totals = np.zeros((3, self.count))
        with np.errstate(all="ignore"):
            for node, weights, places in self.addends:
                for total, part in zip(totals, node.at(eta, direction), strict=True):
                    total += np.bincount(places, weights * part.ravel(), self.count)
        outside = np.isnan(totals[0])
        totals[0, outside] = np.inf
        totals[1, outside] = np.nan
        return Derivatives(*totals)

    def by_entry(self, eta: Array) -> Derivatives:
        """For a separable loss: each entry's loss and its derivatives, at a flat eta."""
        return self.along(eta.reshape(self.shape), np.ones(self.shape))

    def values(self, eta: Array) -> Array:
        return self.at(eta).value if self.separable else self.along(eta, np.zeros(self.shape)).value

    def at(self, eta: Array) -> Derivatives:
        """The rows' losses, gradients and curvatures: K x K blocks, unless the loss is separable."""
        latest = self._latest
        if latest is None or not np.array_equal(latest[0], eta):
            latest = self._latest = (eta.copy(), self._evaluate(eta))
        return latest[1]

    def _evaluate(self, eta: Array) -> Derivatives:
        if self.separable:
            value, first, second = (part.reshape(self.shape) for part in self.by_entry(eta))
            return Derivatives(value.reshape(len(eta), -1).sum(axis=1), first, np.maximum(second, 0.0))
        axes = np.broadcast_to(np.eye(self.width)[:, None], (self.width, *self.shape))
        own = [self.along(eta, axis) for axis in axes]
        blocks = np.empty((*self.shape, self.width))
        for k in range(self.width):
            blocks[:, k, k] = own[k].second
            for j in range(k):  # (e_j + e_k)' H (e_j + e_k) = H_jj + 2 H_jk + H_kk
                both = self.along(eta, axes[j] + axes[k]).second
                blocks[:, j, k] = blocks[:, k, j] = (both - own[j].second - own[k].second) / 2
        return Derivatives(own[0].value, np.column_stack([each.first for each in own]), blocks)


class RowBlocks(Curvature):
    """Row i has the K x K block `blocks[i]`."""

    def __init__(self, blocks: Array) -> None:
        self.blocks = blocks
        self.diagonal = abs(blocks).sum(axis=2)  # it dominates the block, by Gershgorin's theorem

    @property
    def own(self) -> Array:
        return np.einsum("ikk->ik", self.blocks)

    def apply(self, directions: Array) -> Array:
        return np.einsum("ijk,...ik->...ij", self.blocks, directions)
