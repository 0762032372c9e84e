"""The KKT conditions of a group penalty, a row per group."""

import numpy as np

from riata.certificate.base import KKTRows
from riata.penalties.group import GroupNorms
from riata.problem import Point, Problem


def by_group(problem: Problem, point: Point, rows: KKTRows) -> KKTRows:
    """A row for each group, then the `rows` of the coefficients that are in none.

    A group's gradient is ||S(gradient_g, l1)||, what the l1 part leaves the norm to balance. It is at most
    the threshold where the group is zero, and equals it elsewhere.
    """
    blocks = problem.blocks
    length = blocks.group_norms(point.coef)
    threshold = blocks.group.at(point.lam)
    gradient = blocks.group_norms(rows.gradient + rows.threshold * rows.subgradient)
    needed = np.divide(gradient, threshold, out=np.zeros_like(gradient), where=threshold > 0)
    subgradient = np.where(length > 0, 1.0, np.minimum(needed, 1.0))
    violation = np.maximum.reduceat(rows.violation[blocks.members], blocks.starts[:-1])

    alone = np.flatnonzero(~blocks.grouped)
    of_groups = (length, gradient, threshold, subgradient, violation)
    of_others = (rows.coef, rows.gradient, rows.threshold, rows.subgradient, rows.violation)
    table = (np.concatenate([each, other[alone]]) for each, other in zip(of_groups, of_others, strict=True))
    return KKTRows("group", _names(problem) + [rows.name[j] for j in alone.tolist()], *table)


def _names(problem: Problem) -> list[str]:
    """The name of each group of `problem.blocks`, found by its first member."""
    by_first: dict[int, str] = {}
    for term in problem.terms:
        if isinstance(term, GroupNorms) and term not in problem.coupled:
            names = range(len(term.weights)) if term.names is None else term.names
            by_first.update(zip(term.members[term.starts[:-1]].tolist(), map(str, names), strict=True))
    firsts = problem.blocks.members[problem.blocks.starts[:-1]].tolist()
    return [by_first.get(first, str(g)) for g, first in enumerate(firsts)]
