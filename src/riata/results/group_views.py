"""What a fit with a group penalty shows."""

from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from riata._common.arrays import Array
from riata.penalties.group import Group
from riata.penalties.grouping import Grouping
from riata.penalties.overlap import LatentNorm, LatentOverlap
from riata.problem import Point
from riata.problem.declaration import Declaration
from riata.problem.predictor import grouping_of
from riata.problem.reduction import is_reducible

_DISJOINT: WeakKeyDictionary[Declaration, bool] = WeakKeyDictionary()  # as each fit of a path asks


class Latent(dict[Any, Array]):
    """The active groups' parts of the coefficients. The name of any other group gives zeros."""

    def __init__(self, parts: dict[Any, Array], names: set[Any], shape: tuple[int, ...]) -> None:
        super().__init__(parts)
        self.names = names
        self.shape = shape

    def __missing__(self, name: Any) -> Array:
        if name not in self.names:
            raise KeyError(name)
        return np.zeros(self.shape)


class GroupViews:
    if TYPE_CHECKING:  # what `Fit` provides
        declaration: Any
        coef: Any
        point: Any

    saved = ("_latent_shares",)

    @property
    def active_groups(self) -> list[Any]:
        """The names of the groups that are not zero; under `LatentOverlap`, whose latent part is not."""
        grouping, values = self._by_membership
        return grouping.names[np.unique(grouping.group_of[values.any(axis=1)])].tolist()

    @cached_property
    def _by_membership(self) -> tuple[Grouping, Array]:
        """The groups, and the row of coefficients that each membership holds."""
        grouping = grouping_of(self.declaration)
        assert grouping is not None
        values = self.coef.reshape(len(self.coef), -1)[grouping.members]
        return grouping, values if self._latent_shares is None else values * self._latent_shares

    @cached_property
    def _latent_shares(self) -> Array | None:
        """None unless the group penalty is `LatentOverlap`."""
        penalty = _group_penalty(self.declaration)
        if not isinstance(penalty, LatentOverlap):
            return None
        return _shares(penalty.grouping(self.declaration.columns), self.declaration, self.point)


class LatentViews(GroupViews):
    @cached_property
    def latent(self) -> dict[Any, Array]:
        """Each active group's part v_g of `coef`, by name: shaped like `coef`, and zero outside the group.

        The parts add up to `coef`.
        """
        grouping, values = self._by_membership
        parts = {}
        for g in np.unique(grouping.group_of[values.any(axis=1)]):
            inside = slice(*grouping.starts[g : g + 2])
            part = parts[grouping.names[g]] = np.zeros_like(self.coef)
            part.reshape(len(part), -1)[grouping.members[inside]] = values[inside]
        return Latent(parts, set(grouping.names), self.coef.shape)


def has_groups(declaration: Declaration) -> bool:
    return _group_penalty(declaration) is not None


def has_latent_parts(declaration: Declaration) -> bool:
    """Groups that overlap have them under `LatentOverlap`, but not under `Group`."""
    penalty = _group_penalty(declaration)
    if penalty is None:
        return False
    if isinstance(penalty, LatentOverlap):
        return True
    if declaration not in _DISJOINT:
        _DISJOINT[declaration] = not penalty.grouping(declaration.columns).overlaps
    return _DISJOINT[declaration]


def _group_penalty(declaration: Declaration) -> Group | None:
    return next((part for _, part in declaration.penalty.parts() if isinstance(part, Group)), None)


def _shares(grouping: Grouping, declaration: Declaration, point: Point) -> Array:
    """The fraction of its column's coefficients that each membership holds.

    An unpenalised column goes to its lightest group.
    """
    problem = declaration.problem
    members = grouping.members
    weights = grouping.weights[grouping.group_of]
    shares = np.zeros((len(members), problem.width))
    lightest_first = np.argsort(weights, kind="stable")
    shares[lightest_first[np.unique(members[lightest_first], return_index=True)[1]]] = 1.0
    for term in problem.terms:
        if isinstance(term, LatentNorm):
            latent = term.coordinates(point.coef, point.witness if is_reducible(problem) else None)
            split = np.isin(members, term.grouping.members)
            whole = point.coef.reshape(-1, problem.width)[members[split]]
            shares[split] = latent.reshape(whole.shape) / np.where(whole == 0, np.inf, whole)
            break
    return shares
