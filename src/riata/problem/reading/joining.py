"""Joining the many small atoms that a loop writes into a few large ones."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from riata.penalties.atoms.groups import GroupAtom, MaxGroups
from riata.penalties.atoms.separable import HuberSizes, Powers
from riata.penalties.atoms.sorted_l1 import SortedL1
from riata.penalties.term import Term


def joined_atoms(terms: list[Term], size: int) -> list[Term]:
    """The same sum. Atoms of one kind on different coefficients join, and so do sorted sums of the same."""
    result = []
    alike = defaultdict(list)
    for term in _with_sorted_sums_added(terms):
        if isinstance(term, GroupAtom | Powers | HuberSizes):
            alike[type(term), getattr(term, "exponent", None)].append(term)
        else:
            result.append(term)
    for atoms in alike.values():
        result += map(_side_by_side, _disjoint_layers(atoms, size))
    return result


def _with_sorted_sums_added(terms: list[Term]) -> list[Term]:
    """The largest of all their members is a sorted sum too."""
    sums: dict[bytes, SortedL1] = {}
    others = []
    for term in sorted(terms, key=lambda term: not isinstance(term, SortedL1)):
        known = sums.get(term.members.tobytes()) if isinstance(term, SortedL1 | MaxGroups) else None
        if known and isinstance(term, SortedL1 | MaxGroups) and not np.any(getattr(term, "group_of", 0)):
            weights = np.pad(term.weights, (0, len(known.weights) - len(term.weights)))
            sums[term.members.tobytes()] = replace(known, weights=known.weights + weights)
        elif isinstance(term, SortedL1):
            sums[term.members.tobytes()] = term
        else:
            others.append(term)
    return [*sums.values(), *others]


def _disjoint_layers(atoms: list[Any], size: int) -> list[list[Any]]:
    """Small groups first, each above all that it overlaps: of nested groups, these are the levels."""
    depth = np.zeros(size, np.intp)
    layers = defaultdict(list)
    for atom in sorted(atoms, key=lambda atom: len(atom.members) / len(atom.weights)):
        level = depth[atom.members].max()
        depth[atom.members] = level + 1
        layers[level].append(atom)
    return [layers[level] for level in sorted(layers)]


def _side_by_side(atoms: list[Any]) -> Term:
    names = {"members", "weights", *atoms[0].per_member}
    fields = {name: np.concatenate([getattr(atom, name) for atom in atoms]) for name in names}
    if "group_of" in fields:
        firsts = np.cumsum([0, *(len(atom.weights) for atom in atoms[:-1])])
        fields["group_of"] += np.repeat(firsts, [len(atom.members) for atom in atoms])
    return replace(atoms[0], **fields)
