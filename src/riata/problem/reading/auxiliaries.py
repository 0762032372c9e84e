"""Removing a penalty's auxiliary variables, where their best values have a formula."""

from collections import defaultdict
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression
from riata._numerics.cones.expressions import Written, auxiliaries
from riata.penalties.group import GroupNorms
from riata.penalties.grouping import Grouping
from riata.penalties.overlap import LatentNorm
from riata.penalties.term import Term
from riata.problem.reading.builtin import as_groups
from riata.problem.reading.constraints import excess_of, is_equality
from riata.problem.reading.linear import Unrecognised
from riata.problem.reading.pieces import Affine, AffineRows, Pieces, canonical, split, substitute

NO_FORMULA = "its auxiliary variables have no formula"


def without_auxiliaries(written: Written, coef: Any) -> tuple[Written, list[Term]]:
    """An expression and constraints in `coef` alone, and terms to add to them, for the same penalty."""
    expression, rules = written
    for variable in _others(written, coef):
        if _attributes(variable) - {"nonneg"}:
            raise Unrecognised(NO_FORMULA)
    plain = [rule for rule in rules if all(each is coef for each in rule.variables())]
    rules = [rule for rule in rules if any(each is not coef for each in rule.variables())]
    expression, rules = _without_definitions((expression, rules), coef)
    terms: list[Term] = []
    if rules and all(is_equality(rule) for rule in rules):
        expression, terms = _without_parts((expression, rules), coef)
    elif _others((expression, rules), coef):
        expression = _without_epigraphs((expression, rules), coef)
    # By the DCP rules it is convex only if it rises with each variable that took its least value.
    if not expression.is_convex():
        raise Unrecognised(NO_FORMULA)
    return (expression, plain), terms


def _others(written: Written, coef: Any) -> list[Any]:
    return [variable for variable in auxiliaries(written) if variable is not coef]


def _attributes(variable: Any) -> set[str]:
    return {name for name, value in variable.attributes.items() if value is not None and value is not False}


def _solved_for(expr: Expression, coef: Any) -> tuple[Any, Array, Array, Expression]:
    """t, j, a and r, where entry i of `expr` is a_i (t[j_i] - r_i) and r has no auxiliary variable."""
    own = _others((expr, []), coef)
    flatten = Affine(own).flatten
    form = flatten(expr)
    inside = (flatten.leaves[leaf] for leaf in form.matrices if leaf != own[0].id)
    if len(own) > 1 or own[0].id not in form.matrices or any(_others((leaf, []), coef) for leaf in inside):
        raise Unrecognised(NO_FORMULA)
    (variable,) = own
    matrix = canonical(form.matrices[variable.id])
    if (np.diff(matrix.indptr) != 1).any():
        raise Unrecognised(NO_FORMULA)
    rest = cp.vec(substitute(expr, {variable.id: cp.Constant(np.zeros(variable.shape))}), order="C")
    return variable, matrix.indices, matrix.data, cp.multiply(-1 / matrix.data, rest)


def _without_definitions(written: Written, coef: Any) -> Written:
    """An equality such as u == D @ b gives u."""
    expression, rules = written
    defined: dict[int, Expression] = {}
    kept = []
    for rule in rules:
        own = _others((rule.expr, []), coef) if is_equality(rule) else []
        if len(own) != 1 or own[0].size != rule.size or own[0].id in defined or _attributes(own[0]):
            kept.append(rule)
            continue
        variable, places, _, values = _solved_for(rule.expr, coef)
        if len(np.unique(places)) < variable.size:
            raise Unrecognised(NO_FORMULA)
        defined[variable.id] = cp.reshape(values[np.argsort(places)], variable.shape, order="C")
    if not defined:
        return written
    return substitute(expression, defined), [substitute(rule, defined) for rule in kept]


def _without_epigraphs(written: Written, coef: Any) -> Expression:
    """Each variable that is only bounded below, as in abs(b) <= t, becomes the largest of its bounds."""
    expression, rules = written
    bounds = defaultdict(list)
    for rule in rules:
        excess = excess_of(rule)
        if is_equality(rule) or not _others((excess, []), coef):
            raise Unrecognised(NO_FORMULA)
        variable, places, slopes, values = _solved_for(excess, coef)
        if (slopes > 0).any():
            raise Unrecognised(NO_FORMULA)
        bounds[variable.id].append((places, values))
    least = {each.id: _largest(each, bounds[each.id], coef) for each in _others(written, coef)}
    return substitute(expression, least)


def _largest(variable: Any, bounds: list[tuple[Array, Expression]], coef: Any) -> Expression:
    if not bounds:
        raise Unrecognised(NO_FORMULA)
    places = np.concatenate([each for each, _ in bounds])
    if np.ptp(np.bincount(places, minlength=variable.size)):
        raise Unrecognised(NO_FORMULA)
    stacked = cp.hstack([values for _, values in bounds])
    table = np.argsort(places, kind="stable").reshape(variable.size, -1)
    if table.shape[1] == 1:
        largest = stacked[table[:, 0]]
    elif table.shape[1] == 2:
        first, second = (stacked[column] for column in table.T)
        largest = cp.abs(first) if _is_zero(first + second, coef) else cp.maximum(first, second)
    else:
        largest = cp.max(cp.reshape(stacked[table.ravel()], table.shape, order="C"), axis=1)
    if variable.is_nonneg() and not largest.is_nonneg():
        largest = cp.pos(largest)
    if largest.is_affine():
        raise Unrecognised(NO_FORMULA)
    return cp.reshape(largest, variable.shape, order="C")


def _is_zero(expr: Expression, coef: Any) -> bool:
    if not expr.is_affine():
        return False
    rows = Affine([coef])(expr)
    return not (rows.counts().any() or rows.constant.any())


def _without_parts(written: Written, coef: Any) -> tuple[Expression, list[Term]]:
    """b is a sum of parts v: positive and negative ones with linear costs, or latent groups."""
    expression, rules = written
    own = _others(written, coef)
    summands = split(expression)
    rest = sum((each.expr for each in summands if not _others((each.atom, []), coef)), cp.Constant(0.0))
    cost = sum((each.expr for each in summands if _others((each.atom, []), coef)), cp.Constant(0.0))
    pieces = Pieces(cost, own)
    if pieces.others or pieces.constant:
        raise Unrecognised(NO_FORMULA)
    parts, bound = _parts(rules, own, coef)
    nonneg = np.concatenate([np.full(each.size, each.is_nonneg()) for each in own])
    if nonneg.all() and not pieces.rows:
        return rest + _cheapest_parts(parts, bound, pieces.linear, coef), []
    if nonneg.any() or pieces.linear.any() or set(pieces.rows) != {"norm"}:
        raise Unrecognised(NO_FORMULA)
    return rest, [_latent(parts, bound, as_groups(AffineRows.stacked(pieces.rows["norm"])))]


def _parts(rules: list[Any], own: list[Any], coef: Any) -> tuple[Any, Array]:
    """The CSC matrix S of b = S v, with at most one entry a column, and the b_j that it holds for."""
    affine = Affine([coef, *own])
    rows = AffineRows.stacked([affine(rule.expr) for rule in rules])
    matrix = canonical(rows.matrix)
    of_coef = matrix[:, : coef.size]
    of_parts = matrix[:, coef.size :]
    held = (np.diff(of_coef.indptr) == 0) & (np.diff(of_parts.indptr) == 1)  # rows that say v_i == 0
    of_parts = canonical(of_parts @ sp.diags_array(1.0 * (abs(of_parts[held]).sum(axis=0) == 0)))
    once = (np.diff(of_coef.indptr), np.bincount(of_coef.indices), np.bincount(of_parts.indices))
    if rows.constant.any() or max(counts.max(initial=0) for counts in once) > 1:
        raise Unrecognised(NO_FORMULA)
    of_coef.data = -1 / of_coef.data
    parts = sp.csc_array(of_coef.T @ of_parts)  # parts that only sum to zero are best left at zero
    return parts, np.bincount(of_coef.indices, minlength=coef.size) > 0


def _cheapest_parts(parts: Any, bound: Array, costs: Array, coef: Any) -> Expression:
    """The least c'v with S v = b and v >= 0."""
    rates = np.full((2, coef.size), np.inf)
    used = np.diff(parts.indptr) > 0
    np.minimum.at(rates, (1 * (parts.data < 0), parts.indices), costs[used] / abs(parts.data))
    rates[:, ~bound] = 0.0
    if (costs < 0).any() or np.isinf(rates).any():
        raise Unrecognised(NO_FORMULA)
    return rates[0] @ cp.pos(coef) + rates[1] @ cp.neg(coef)


def _latent(parts: Any, bound: Array, groups: GroupNorms) -> Term:
    """The least sum_g w_g ||v_g|| with S v = b, if S only adds copies up and each copy is in one group."""
    used = np.diff(parts.indptr) > 0
    column_of = np.zeros(len(used), np.intp)
    column_of[used] = parts.indices
    in_groups = np.bincount(groups.members, minlength=len(used))
    covered = np.bincount(parts.indices, minlength=len(bound)) > 0
    if (abs(parts.data) != 1).any() or (in_groups[used] != 1).any() or (covered != bound).any():
        raise Unrecognised(NO_FORMULA)
    names = np.arange(len(groups.weights)).astype(object)
    grouping = Grouping(names, column_of[groups.members], groups.starts, groups.weights)
    grouping = grouping.keeping(used[groups.members])
    if len(np.unique(grouping.group_of * len(bound) + grouping.members)) < len(grouping.members):
        raise Unrecognised(NO_FORMULA)
    if grouping.overlaps:
        return LatentNorm(grouping, 1, len(bound))
    return GroupNorms(grouping.members, grouping.starts, grouping.weights)
