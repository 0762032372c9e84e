"""What a fit with a group penalty shows."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from riata._common.arrays import Array
from riata.penalties.group import Group
from riata.penalties.grouping import Grouping
from riata.penalties.overlap import LatentNorm, LatentOverlap
from riata.problem import Point
from riata.problem.declaration import Declaration
from riata.problem.predictor import grouping_of
from riata.problem.reduction import is_reducible


class Latent(dict[Any, Array]):
    """The active groups' parts of the coefficients. The name of any other group gives zeros."""

    def __init__(self, parts: dict[Any, Array], names: set[Any], shape: tuple[int, ...]) -> None:
        super().__init__(parts)
        self.names, self.shape = names, shape

    def __missing__(self, name: Any) -> Array:
        if name not in self.names:
            raise KeyError(name)
        return np.zeros(self.shape)


class GroupViews:
    if TYPE_CHECKING:  # what `Fit` provides
        declaration: Any
        coef: Any
        point: Any

    @property
    def active_groups(self) -> list[Any]:
        """The names of the groups that are not zero; under `LatentOverlap`, whose latent part is not."""
        grouping, values = self._by_membership
        return grouping.names[np.unique(grouping.group_of[values.any(axis=1)])].tolist()

    @cached_property
    def latent(self) -> dict[Any, Array]:
        """Each active group's part v_g of `coef`, by name: shaped like `coef`, and zero outside the group.

        The parts add up to `coef`.
        """
        grouping, values = self._by_membership
        if grouping.overlaps and self._latent_shares is None:
            raise AttributeError("overlapping groups have latent parts under LatentOverlap, not under Group")
        parts = {}
        for g in np.unique(grouping.group_of[values.any(axis=1)]):
            inside = slice(*grouping.starts[g : g + 2])
            part = parts[grouping.names[g]] = np.zeros_like(self.coef)
            part.reshape(len(part), -1)[grouping.members[inside]] = values[inside]
        return Latent(parts, set(grouping.names), self.coef.shape)

    @cached_property
    def _by_membership(self) -> tuple[Grouping, Array]:
        """The groups, and the row of coefficients that each membership holds."""
        if (grouping := grouping_of(self.declaration)) is None:
            raise AttributeError("this model has no group penalty")
        values = self.coef.reshape(len(self.coef), -1)[grouping.members]
        return grouping, values if self._latent_shares is None else values * self._latent_shares

    @cached_property
    def _latent_shares(self) -> Array | None:
        """None unless the group penalty is `LatentOverlap`."""
        groups = (part for _, part in self.declaration.penalty.parts() if isinstance(part, Group))
        if not isinstance(penalty := next(groups, None), LatentOverlap):
            return None
        return _shares(penalty.grouping(self.declaration.columns), self.declaration, self.point)


def _shares(grouping: Grouping, declaration: Declaration, point: Point) -> Array:
    """The fraction of its column's coefficients that each membership holds.

    An unpenalised column goes to its lightest group.
    """
    problem, members = declaration.problem, grouping.members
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
