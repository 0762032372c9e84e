"""The prox of a sum of terms, where one prox after another gives it exactly.

- A soft threshold, and a cut at 0 for a sign constraint, may come before any function of |x|.
- Bounds may come after a separable function.
- A norm may come before the Euclidean norm of a group that holds it, and an l-infinity norm before another
  that holds it (Jenatton, Mairal, Obozinski and Bach, 2011).
- Sorted l1 norms of one set may come in any order.
- Linear rows, monotone runs and equal pairs take the l1 term and the bounds into their own projection.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from riata._common.arrays import Array
from riata.penalties.atoms.base import Atom
from riata.penalties.atoms.face import ActiveFace
from riata.penalties.atoms.groups import EuclideanGroups, GroupAtom, MaxGroups
from riata.penalties.atoms.linear import MAX_ROWS, LinearRows
from riata.penalties.atoms.order import EqualPairs, Monotone
from riata.penalties.atoms.separable import HuberSizes, Powers
from riata.penalties.atoms.shrinkage import Shrinkage
from riata.penalties.atoms.smooth import SmoothTerm
from riata.penalties.atoms.sorted_l1 import SortedL1
from riata.penalties.blocks import Blocks
from riata.penalties.group import GroupNorms
from riata.penalties.term import Term

TAKE_SHRINKAGE = (LinearRows, Monotone, EqualPairs)


class NoExactProx(Exception):
    """Its message says why."""


class ExactProx:
    """The prox of the terms that are not smooth, at one lam. It keeps the last multipliers as a start."""

    def __init__(self, shrinkage: Shrinkage, atoms: list[tuple[Atom, float, Array]]) -> None:
        self.shrinkage = shrinkage
        self.atoms = atoms  # each with its strength, and its multipliers for a step of 1
        self.has_l1 = bool(shrinkage.l1.any())
        self.bounded = bool(np.isfinite(shrinkage.lower).any() or np.isfinite(shrinkage.upper).any())
        one = len(atoms) == 1 and not (self.has_l1 or self.bounded or atoms[0][0].is_constraint)
        self.alone = one and np.array_equal(atoms[0][0].members, np.arange(len(shrinkage.l1)))
        if self.bounded:
            lower = np.where(shrinkage.lower < 0, -np.inf, 0.0)
            self.signs = Shrinkage(shrinkage.l1, lower, np.where(shrinkage.upper > 0, np.inf, 0.0))

    def __call__(self, values: Array, step: float) -> Array:
        if self.alone:
            atom, strength, _ = self.atoms[0]
            return atom.own_prox(values, step * strength)
        shrinkage = self.shrinkage.scaled(step)
        x = shrinkage.soft(values) if self.has_l1 else values.copy()
        if self.bounded:
            x = self.signs.clip(x)
        for atom, strength, multipliers in self.atoms:
            own = atom.members
            if isinstance(atom, TAKE_SHRINKAGE):
                multipliers *= step
                x[own] = atom.shrunk_prox(values[own], shrinkage.take(own), multipliers)
                multipliers /= step
            else:
                x[own] = atom.own_prox(x[own], step * strength)
        return shrinkage.clip(x) if self.bounded else x

    def size(self, coef: Array) -> float:
        """The value of those terms at a feasible point."""
        return float(self.shrinkage.l1 @ abs(coef)) + sum(c * atom.size(coef) for atom, c, _ in self.atoms)

    def face(self, coef: Array, subgradient: Array) -> ActiveFace:
        face = ActiveFace(coef, subgradient - self.shrinkage.l1 * np.sign(coef))
        if self.has_l1 or self.bounded:
            face.held = self.shrinkage.holds(coef)
        for atom, strength, _ in self.atoms:
            atom.narrow(face, strength)
        return face

    def radii(self, level: float) -> Array:
        """A bound on each |b_j| wherever the penalties add up to at most `level`, or infinity."""
        with np.errstate(divide="ignore", invalid="ignore"):
            radii = np.fmin(level / self.shrinkage.l1, np.inf)
        for atom, strength, _ in self.atoms:
            if not atom.is_constraint:
                radii[atom.members] = np.minimum(radii[atom.members], atom.radius(level / strength))
        return radii

    def restricted(self, index: Array) -> "ExactProx | None":
        """The prox in those coefficients with the others at 0, if every atom has one."""
        place = np.full(len(self.shrinkage.l1), -1)
        place[index] = np.arange(len(index))
        atoms = []
        for atom, strength, multipliers in self.atoms:
            if (place[atom.members] >= 0).any():
                smaller = atom.restricted(place)
                if smaller is None:
                    return None
                atoms.append((smaller, strength, multipliers))
        return ExactProx(self.shrinkage.take(index), atoms)


@dataclass(frozen=True, eq=False)
class Splitting:
    """The terms of a problem: those that are smooth, and those whose proxes follow one another."""

    separable: Blocks  # l1, ridge and bounds
    atoms: list[Atom]  # in the order of their proxes
    smooth: list[SmoothTerm]

    @classmethod
    def of(cls, terms: Sequence[Term], size: int) -> "Splitting":
        """Raises NoExactProx if there is none."""
        separable = Blocks.empty(size)
        atoms: list[Atom] = []
        smooth = []
        for term in terms:
            if isinstance(term, SmoothTerm):
                smooth.append(term)
            elif isinstance(term, Atom):
                atoms.append(term)
            elif isinstance(term, GroupNorms):
                atoms += _levels(term, size)
            else:
                merged = term.merged(separable) if term.convex else None
                if merged is None or merged.has_groups:
                    raise NoExactProx("a term has no prox that combines with the others")
                separable = merged
        atoms = _in_order(_rows_together(atoms, size), size)
        for atom in atoms:
            _check_shrinkage(atom, separable)
        return cls(separable, atoms, smooth)

    def prox(self, lam: float, near: ExactProx | None = None) -> ExactProx:
        """`near` lends its multipliers as a start."""
        known = {atom: multipliers for atom, _, multipliers in near.atoms} if near else {}
        atoms = []
        for atom in self.atoms:
            if atom.strength.at(lam):
                zeros = np.zeros(len(atom.limits) if isinstance(atom, LinearRows) else 0)
                atoms.append((atom, atom.strength.at(lam), known.get(atom, zeros)))
        return ExactProx(
            Shrinkage(self.separable.l1.at(lam), self.separable.lower, self.separable.upper), atoms
        )

    def smooth_at(self, lam: float) -> list[tuple[SmoothTerm, float]]:
        return [(term, term.strength.at(lam)) for term in self.smooth if term.strength.at(lam)]

    def derivatives(self, coef: Array, lam: float) -> tuple[Array, Array]:
        """The gradient of the ridge and smooth terms, and the diagonal of their Hessian."""
        diagonal = self.separable.l2.at(lam)
        gradient = diagonal * coef
        for term, strength in self.smooth_at(lam):
            gradient += strength * term.gradient(coef)
            diagonal += strength * term.hessian_diagonal(coef)
        return gradient, diagonal


def _levels(term: GroupNorms, size: int) -> Iterator[Atom]:
    """The groups in disjoint sets, each of which comes after the smaller groups that it meets."""
    counts = np.diff(term.starts)
    level = np.zeros(len(counts), np.intp)
    if np.bincount(term.members).max() > 1:
        covered = np.zeros(size, np.intp)
        for g in np.argsort(counts, kind="stable").tolist():
            members = term.members[term.starts[g] : term.starts[g + 1]]
            level[g] = covered[members].max()
            covered[members] = level[g] + 1
    for each in np.unique(level[term.weights > 0]):
        chosen = (level == each) & (term.weights > 0)
        group_of = np.repeat(np.arange(np.count_nonzero(chosen)), counts[chosen])
        members = term.members[np.repeat(chosen, counts)]
        yield EuclideanGroups(members, group_of, term.weights[chosen], strength=term.strength)


def _rows_together(atoms: list[Atom], size: int) -> list[Atom]:
    linear = [atom for atom in atoms if isinstance(atom, LinearRows)]
    if sum(len(atom.limits) for atom in linear) > MAX_ROWS:
        raise NoExactProx(f"there are over {MAX_ROWS} linear constraints")
    if len(linear) < 2:
        return atoms
    matrix = np.array([np.bincount(atom.members, row, size) for atom in linear for row in atom.matrix])
    members = np.flatnonzero(matrix.any(axis=0))
    limits = np.concatenate([atom.limits for atom in linear])
    together = LinearRows(
        members, matrix[:, members], limits, np.concatenate([atom.equal for atom in linear])
    )
    return [*(atom for atom in atoms if not isinstance(atom, LinearRows)), together]


def _in_order(atoms: list[Atom], size: int) -> list[Atom]:
    if not atoms or np.bincount(np.concatenate([atom.members for atom in atoms])).max() == 1:
        return atoms
    left = sorted(atoms, key=lambda atom: len(atom.members) / (_groups(atom).max() + 1))
    ordered = []
    while left:
        ready = (a for a in left if all(b is a or _may_precede(a, b, size) for b in left))
        first = next(ready, None)
        if first is None:
            titles = " with ".join(dict.fromkeys(atom.title for atom in left))
            raise NoExactProx(f"no prox is known for {titles} on coefficients that overlap")
        ordered.append(first)
        left.remove(first)
    return ordered


def _groups(atom: Atom) -> Array:
    return atom.group_of if isinstance(atom, GroupAtom) else np.zeros(len(atom.members), np.intp)


def _may_precede(first: Atom, second: Atom, size: int) -> bool:
    outer = np.full(size, -1)
    outer[second.members] = _groups(second)
    outer = outer[first.members]
    if (outer < 0).all():
        return True
    if isinstance(first, SortedL1) and isinstance(second, SortedL1):
        return bool((outer == 0).all() and len(outer) == len(second.members))
    inner = _groups(first)
    of_group = np.zeros(inner.max() + 1, np.intp)
    of_group[inner] = outer
    if (of_group[inner] != outer).any():
        return False
    if isinstance(second, EuclideanGroups):
        return first.absolute and first.homogeneous
    return isinstance(first, MaxGroups) and isinstance(second, MaxGroups)


def _check_shrinkage(atom: Atom, separable: Blocks) -> None:
    """Raise unless the atom's prox combines with the l1 term and the bounds on its members."""
    own = Shrinkage(separable.l1.at(1.0), separable.lower, separable.upper).take(atom.members)
    fits: bool | np.bool_
    if isinstance(atom, LinearRows):  # an empty set is left to the cone solver, which can prove it so
        fits = np.isfinite(atom.shrunk_prox(0 * own.l1, own.scaled(0.0), np.zeros(len(atom.limits)))).all()
    elif isinstance(atom, Monotone | EqualPairs):
        fits = atom.takes(own)
    elif isinstance(atom, Powers | HuberSizes):
        fits = True
    elif atom.absolute:
        fits = (np.isinf(own.lower) | (own.lower == 0)).all() and (
            np.isinf(own.upper) | (own.upper == 0)
        ).all()
    else:
        fits = not (own.l1.any() or separable.bounded[atom.members].any())
    if not fits:
        raise NoExactProx(f"no prox is known for {atom.title} with these bounds or this l1 term")
