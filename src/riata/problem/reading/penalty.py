"""A penalty's expression as terms, checked against the expression's own values."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression
from riata.penalties.atoms.smooth import MinusLogDet, Quadratic
from riata.penalties.elastic_net import WeightedL1
from riata.penalties.term import Term
from riata.problem.reading.atoms import atom_terms
from riata.problem.reading.builtin import (
    absolute_terms,
    are_coordinates,
    as_groups,
    ridge_terms,
    without_singletons,
)
from riata.problem.reading.joining import joined_atoms
from riata.problem.reading.linear import Unrecognised
from riata.problem.reading.pieces import AffineRows, Piece, Pieces, as_piece, canonical
from riata.problem.reading.summands import Summand, split

AGREEMENT = 1e-10  # between a reading and its formula, as a share of the sizes of their terms
DIFFERS = "its values differ from those of the terms that it resembles"


class Summed(NamedTuple):
    """An expression is the sum of `terms` and of the summands that `unread` numbers, each with the reason."""

    terms: list[Term]
    unread: dict[int, str]


def read_expression(expression: Expression, coef: Any) -> Summed:
    """`coef` is the flat variable of the expression, whose value is overwritten."""
    summands = split(expression)
    pieces = Pieces(None, [coef])
    atoms = []
    unread = {}
    for number, summand in enumerate(summands):
        try:
            atoms += _read(summand, pieces)
        except Unrecognised as refusal:
            unread[number] = str(refusal)
    terms = [*_built_in(pieces), *joined_atoms(atoms, coef.size)]
    if len(unread) < len(summands):
        _check(expression, summands, Summed(terms, unread), coef)
    return Summed(terms, unread)


def _read(summand: Summand, pieces: Pieces) -> list[Term]:
    """Add the summand to `pieces`, or else return its atoms."""
    try:
        piece = _usable(as_piece(summand, pieces.affine))
    except Unrecognised as refusal:
        return atom_terms(summand, pieces.affine, refusal)
    pieces.add(piece)
    return []


def _usable(piece: Piece) -> Piece:
    kind, rows, _ = piece
    if kind in ("logistic", "exp"):
        raise Unrecognised(f"it has the atom {kind}")
    if kind == "abs" and rows.constant.any():
        raise Unrecognised("it takes the absolute value of a shifted coefficient or combination")
    if kind == "norm":
        as_groups(rows)
    if kind == "square" and are_coordinates(rows):
        return Piece("ridge", rows)
    return piece


def _built_in(pieces: Pieces) -> list[Term]:
    rows = {kind: AffineRows.stacked(parts) for kind, parts in pieces.rows.items()}
    terms = absolute_terms(rows["abs"]) if "abs" in rows else []
    if "norm" in rows:
        groups, l1 = without_singletons(as_groups(rows["norm"]), pieces.size)
        terms += [groups] if len(groups.members) else []
        terms += [WeightedL1(l1)] if l1.any() else []
    if "ridge" in rows:
        terms += ridge_terms(rows["ridge"])
    if "square" in rows:
        roots = np.sqrt(2 * rows["square"].weights)
        operator = canonical(sp.diags_array(roots) @ rows["square"].matrix)
        terms.append(Quadratic(operator, -roots * rows["square"].constant, pieces.linear, pieces.constant))
    elif pieces.linear.any() or pieces.constant:
        terms.append(Quadratic(sp.csr_array((0, pieces.size)), np.zeros(0), pieces.linear, pieces.constant))
    return terms


def probes(size: int) -> Iterator[Array]:
    """Points of several scales: dense, sparse, of one sign, and with ties."""
    rng = np.random.default_rng(0)
    yield rng.standard_normal(size) * (rng.random(size) < 0.7)
    yield 1e3 * rng.standard_normal(size) * (rng.random(size) < 0.2)
    yield 1e-3 * rng.random(size)
    yield np.round(-4 * rng.random(size))


def size_of(terms: list[Term], point: Array) -> tuple[float, float]:
    """The sum of the terms at lam = 1, and the sum of their absolute values."""
    values = np.array([term.value(point, 1.0) for term in terms])
    return values.sum(), abs(values).sum()


def _check(expression: Expression, summands: list[Summand], found: Summed, coef: Any) -> None:
    """Where what is unread has no finite value, the summands that were read stand in for the expression."""

    def total(numbers: Any) -> float:
        return sum(summands[i].weights @ np.ravel(summands[i].atom.value) for i in numbers)

    for point in probes(coef.size):
        for term in found.terms:
            if isinstance(term, MinusLogDet) and not np.isfinite(term.size(point)):
                point = term.interior(point) + point / (2 * coef.size * abs(point).max())
        coef.save_value(point)
        ours, scale = size_of(found.terms, point)
        rest = total(found.unread)
        if np.isfinite(rest):
            theirs = np.sum(expression.value) - rest
            scale += abs(rest)
        else:
            theirs = total(i for i in range(len(summands)) if i not in found.unread)
        if not (ours == theirs or abs(ours - theirs) <= AGREEMENT * scale):  # both may overflow
            raise Unrecognised(DIFFERS)
