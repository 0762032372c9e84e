"""Constraints as a box, and as sets with a known projection."""

from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from riata._common.arrays import Array, Expression, frozen
from riata.penalties.atoms.balls import Ball, L1Ball, L2Ball
from riata.penalties.atoms.linear import MAX_ROWS, LinearRows
from riata.penalties.atoms.order import EqualPairs, Monotone
from riata.penalties.bounds import Box
from riata.penalties.elastic_net import SquaredL2, WeightedL1
from riata.penalties.group import GroupNorms
from riata.penalties.term import ALWAYS, Term
from riata.problem.reading.linear import Unrecognised, value_of
from riata.problem.reading.magnitudes import over_sizes
from riata.problem.reading.penalty import AGREEMENT, DIFFERS, probes, read_expression
from riata.problem.reading.pieces import Affine, AffineRows, canonical
from riata.problem.reading.summands import outputs, split

NO_PROJECTION = "riata knows no projection onto its set"


class Sets(NamedTuple):
    """Some constraints hold just where the box and the atoms do, and those that are `unread` too."""

    box: list[Term]  # none or one
    atoms: list[Term]  # none if any constraint is unread
    beyond_box: list[int]  # the numbers of the constraints that the box does not settle
    unread: str | None  # the reason


def read_constraints(rules: list[Any], coef: Any) -> Sets:
    """`coef` is the flat variable of the constraints, whose value is overwritten."""
    affine = Affine([coef])
    lower = np.full(coef.size, -np.inf)
    upper = np.full(coef.size, np.inf)
    coupling: dict[bool, list[AffineRows]] = {False: [], True: []}  # by whether they are equalities
    atoms: list[Term] = []
    beyond_box = []
    unread = None
    for number, rule in enumerate(rules):
        try:
            found = _read(rule, affine)
        except Unrecognised as refusal:
            unread = str(refusal)
            beyond_box.append(number)
            continue
        equal = is_equality(rule)
        if isinstance(found, Ball):
            atoms.append(found)
            beyond_box.append(number)
            continue
        counts = found.counts()
        _narrow(lower, upper, found.take(np.flatnonzero(counts == 1)), equal)
        if counts.max(initial=0) > 1:
            coupling[equal].append(found.take(np.flatnonzero(counts > 1)))
            beyond_box.append(number)
    try:
        atoms += _coupling_atoms(coupling)
    except Unrecognised as refusal:
        unread = str(refusal)
    bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
    box: list[Term] = [Box(frozen(lower), frozen(upper), strength=ALWAYS)] if bounded else []
    return Sets(box, [] if unread else atoms, beyond_box, unread)


def is_equality(rule: Any) -> bool:
    return isinstance(rule, cp.constraints.Equality | cp.constraints.Zero)


def excess_of(rule: Any) -> Expression:
    """What a constraint holds at or below 0."""
    if isinstance(rule, cp.SOC):
        limit, vectors = rule.args
        return (cp.norm(vectors, 2, axis=rule.axis) if vectors.ndim > 1 else cp.norm(vectors)) - limit
    if isinstance(rule, cp.constraints.NonNeg):
        return -rule.expr
    if is_equality(rule) or isinstance(rule, cp.constraints.Inequality):
        return rule.expr
    raise Unrecognised(f"it has a constraint of the kind {type(rule).__name__}")


def linear_rows(rule: Any, coef: Any) -> AffineRows | None:
    """The rows that a constraint holds at or below 0, or at 0 if it is an equality; None if it has none."""
    try:
        found = _read(rule, Affine([coef]))
    except Unrecognised:
        return None
    return found if isinstance(found, AffineRows) else None


def _read(rule: Any, affine: Affine) -> AffineRows | Ball:
    """A ball, or the rows that must be at most 0, or equal to it."""
    (coef,) = affine.variables
    if any(variable is not coef for variable in rule.variables()):
        raise Unrecognised("it has auxiliary variables")
    excess = excess_of(rule)
    try:
        rows = _linear_rows(excess, affine)
    except Unrecognised:
        return _ball(excess, coef)
    empty = rows.counts() == 0
    breach = abs(rows.constant) if is_equality(rule) else rows.constant
    if (breach[empty] > 0).any() or not (breach < np.inf).all():
        raise Unrecognised("nothing satisfies it")
    rows = rows.take(np.flatnonzero(~empty & np.isfinite(rows.constant)))
    _check_rows(excess, rows, coef, is_equality(rule))
    return rows


def _linear_rows(excess: Expression, affine: Affine) -> AffineRows:
    """Rows that are all at most 0 just where `excess` is."""
    if excess.is_affine():
        return affine(excess)
    form = affine.flatten(excess)
    atom, *others = (affine.flatten.leaves[leaf] for leaf in form.matrices)
    matrix = canonical(form.matrices[atom.id])
    is_diagonal = matrix.shape[0] == atom.size == matrix.nnz and matrix.diagonal().all()
    if is_diagonal and not others and (parts := _each_at_most(atom)):
        slopes = abs(matrix.data)
        each = (cp.multiply(slopes[at], cp.vec(part, order="C")) + form.constant[at] for part, at in parts)
        return AffineRows.stacked([_linear_rows(part, affine) for part in each])
    rows = over_sizes(excess, affine)
    if rows.counts().max() > 1:
        raise Unrecognised(NO_PROJECTION)
    return AffineRows.stacked([rows, replace(rows, matrix=-rows.matrix)])


def _each_at_most(atom: Expression) -> list[tuple[Expression, Array]]:
    """The expressions whose largest is the atom (minus it, if concave), and the entry that each feeds."""
    kind = type(atom)
    inner = atom.args[0]
    if kind in (cp.abs, cp.norm_inf):
        return [(part, outputs(atom)) for part in ([inner, -inner] if inner.is_affine() else [inner])]
    if kind in (cp.max, cp.min):
        return [(inner if kind is cp.max else -inner, outputs(atom))]
    if kind in (cp.maximum, cp.minimum):
        sign = 1 if kind is cp.maximum else -1
        return [(sign * arg + np.zeros(atom.shape), np.arange(atom.size)) for arg in atom.args]
    return []


def _check_rows(excess: Expression, rows: AffineRows, coef: Any, equal: bool) -> None:
    """The worst breach must be the same."""
    sizes = abs(rows.matrix)
    for point in probes(coef.size):
        coef.save_value(point)
        theirs = np.ravel(excess.value)
        ours = rows.matrix @ point + rows.constant
        worst = [np.max(abs(each) if equal else each, initial=0.0) for each in (ours, theirs)]
        if not abs(worst[0] - worst[1]) <= AGREEMENT * np.max(
            sizes @ abs(point) + abs(rows.constant), initial=0.0
        ):
            raise Unrecognised(DIFFERS)


def _ball(excess: Expression, coef: Any) -> Ball:
    """A norm or a sum of squares, less a constant, is read as a penalty is."""
    if excess.size > 1:
        raise Unrecognised(NO_PROJECTION)
    bound = -sum(weights @ value_of(atom).ravel() for atom, weights in split(excess) if atom.is_constant())
    terms, unread = read_expression(cp.sum(excess) + bound, coef)
    term = terms[0] if len(terms) == 1 and not unread and 0 < bound < np.inf else None
    if isinstance(term, WeightedL1):
        return L1Ball(np.flatnonzero(term.weights), term.weights[term.weights > 0], bound)
    if isinstance(term, SquaredL2):
        return L2Ball(
            np.flatnonzero(term.weights), np.sqrt(term.weights[term.weights > 0] / 2), np.sqrt(bound)
        )
    if isinstance(term, GroupNorms) and len(term.weights) == 1:
        return L2Ball(term.members, np.full(len(term.members), term.weights[0]), bound)
    raise Unrecognised(NO_PROJECTION)


def _narrow(lower: Array, upper: Array, rows: AffineRows, equal: bool) -> None:
    """a b_j + c <= 0 bounds b_j by -c / a."""
    columns, slopes = (entries[:, 0] for entries in rows.entries(1))
    ends = -rows.constant / slopes + 0.0
    np.minimum.at(upper, columns[equal | (slopes > 0)], ends[equal | (slopes > 0)])
    np.maximum.at(lower, columns[equal | (slopes < 0)], ends[equal | (slopes < 0)])


def _coupling_atoms(coupling: dict[bool, list[AffineRows]]) -> list[Term]:
    """Chains and equal pairs, if that is what all the differences make; the other rows as one atom."""
    atoms: list[Term] = []
    general = []
    for equal, parts in coupling.items():
        if not parts:
            continue
        rows = AffineRows.stacked(parts)
        is_step = (rows.counts() == 2) & (rows.matrix.sum(axis=1) == 0) & (rows.constant == 0)
        ends, signs = rows.take(np.flatnonzero(is_step)).entries(2)
        pairs = np.where((signs[:, :1] > 0) | equal, ends, ends[:, ::-1])  # the lesser, then the greater
        found = (_equal_pairs if equal else _chains)(np.unique(pairs, axis=0).astype(np.intp))
        atoms += found
        rows = rows.take(np.flatnonzero(~is_step)) if found else rows
        general.append(replace(rows, weights=np.full(len(rows.weights), equal)))
    count = sum(len(rows.weights) for rows in general)
    if count > MAX_ROWS:
        raise Unrecognised(f"it has {count:,} linear constraints, and the projection takes up to {MAX_ROWS}")
    if count:
        rows = AffineRows.stacked(general)
        matrix = canonical(rows.matrix).toarray()
        members = np.flatnonzero(matrix.any(axis=0))
        atoms.append(LinearRows(members, matrix[:, members], -rows.constant, rows.weights.astype(bool)))
    return atoms


def _equal_pairs(pairs: Array) -> list[Term]:
    return [EqualPairs(pairs.T.ravel())] if len(pairs) and np.bincount(pairs.ravel()).max() == 1 else []


def _chains(pairs: Array) -> list[Term]:
    """None if the order branches or has a cycle."""
    after = dict(pairs.tolist())
    if len(after) < len(pairs) or len(set(after.values())) < len(pairs):
        return []
    chains = [[first] for first in sorted(after.keys() - after.values())]
    for chain in chains:
        while chain[-1] in after:
            chain.append(after.pop(chain[-1]))
    return [] if after else [Monotone(np.array(chain), np.ones(len(chain))) for chain in chains]


def rescaled(term: Term, scale: Array) -> Term:
    """The same set, for coefficients that are `scale` times as large."""
    if isinstance(term, Box):
        return replace(term, lower=frozen(term.lower * scale), upper=frozen(term.upper * scale))
    if isinstance(term, Ball):
        return replace(term, weights=term.weights / scale[term.members])
    if isinstance(term, Monotone):
        return replace(term, scales=scale[term.members])
    if isinstance(term, LinearRows):
        return replace(term, matrix=term.matrix / scale[term.members])
    assert isinstance(term, EqualPairs)
    count = len(term.ties())
    if not np.ptp(scale[term.ties()], axis=1).any():
        return term
    if count > MAX_ROWS:
        raise Unrecognised("it equates many coefficients whose columns are standardised differently")
    differences = np.hstack([np.eye(count), -np.eye(count)])
    return rescaled(LinearRows(term.members, differences, np.zeros(count), np.ones(count, bool)), scale)
