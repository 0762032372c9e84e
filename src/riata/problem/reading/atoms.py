"""The summands that have a known prox or are smooth. A new atom takes one entry in `READERS`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata._numerics.cones.cvxpy_internals import Pnorm, Power, QuadForm
from riata.losses.formula.tree import HUBER
from riata.penalties.atoms.base import Atom
from riata.penalties.atoms.groups import MaxGroups, SquaredL1Groups
from riata.penalties.atoms.nuclear import Nuclear
from riata.penalties.atoms.separable import HuberSizes, Powers
from riata.penalties.atoms.sorted_l1 import SortedL1
from riata.penalties.term import Strength, Term
from riata.problem.reading import smooth
from riata.problem.reading.builtin import ROUNDING, are_coordinates, as_groups, distinct, ridge_terms
from riata.problem.reading.linear import Unrecognised, value_of
from riata.problem.reading.magnitudes import excesses, over_sizes, single_sizes
from riata.problem.reading.pieces import Affine, AffineRows, canonical, squared
from riata.problem.reading.summands import Summand, is_two_norm, outputs


def _members(rows: AffineRows) -> tuple[Array, Array, AffineRows]:
    """The coefficient and the multiple in each row that counts, and those rows."""
    rows = rows.take(np.flatnonzero(rows.counts() * rows.weights))
    members, multiples = (entries[:, 0] for entries in rows.entries(1))
    return distinct(members), multiples, rows


def _common(multiples: Array) -> float:
    if not len(multiples) or np.ptp(multiples) > ROUNDING * abs(multiples[0]):
        raise Unrecognised("it weights the coefficients unequally inside an atom")
    return float(abs(multiples[0]))


def _largest(summand: Summand, affine: Affine) -> list[Term]:
    """norm_inf(b_g), max(abs(b_g)), max(hstack([b_g, -b_g])) or maximum(abs(b_i), abs(b_j))."""
    atom, weights = summand
    if type(atom) is cp.maximum:
        rows = AffineRows.stacked([single_sizes(arg, affine) for arg in atom.args])
        groups = np.tile(np.arange(atom.size), len(atom.args))
        if len(groups) != len(rows.groups):
            raise Unrecognised("it broadcasts inside a maximum")
    else:
        inner = atom.args[0]
        groups = outputs(atom)
        rows = single_sizes(inner, affine, even=True)
        if type(atom) is cp.max and inner.is_affine():
            rising = _of_both_signs(replace(affine(inner), groups=groups))
            rows = rows.take(rising)
            groups = groups[rising]
    norms = as_groups(replace(rows, weights=weights[groups], groups=groups))
    group_of = np.repeat(np.arange(len(norms.weights)), np.diff(norms.starts))
    return [MaxGroups(distinct(norms.members), group_of, norms.weights)]


def _of_both_signs(rows: AffineRows) -> Array:
    """The rows with a positive multiple, provided that each group holds their negatives too."""
    entries = canonical(rows.matrix).tocoo()
    halves = [
        sp.csr_array(
            (abs(entries.data[half]), (rows.groups[entries.row[half]], entries.col[half])), entries.shape
        )
        for half in (entries.data > 0, entries.data < 0)
    ]
    if (halves[0] != halves[1]).nnz:
        raise Unrecognised("it takes the largest of signed coefficients")
    return entries.row[entries.data > 0]


def _sorted(summand: Summand, affine: Affine) -> list[Term]:
    """dotsort(abs(b), w) or sum_largest(abs(b), k)."""
    atom, weights = summand
    if atom.size > 1:
        raise Unrecognised("it takes sums of the largest along an axis")
    members, multiples, _ = _members(single_sizes(atom.args[0], affine))
    if type(atom) is cp.dotsort:
        rates = np.pad(np.sort(value_of(atom.args[1]).ravel())[::-1], (0, len(members)))
    else:
        rates = np.clip(atom.k - np.arange(len(members)), 0.0, 1.0)
    if rates.min(initial=0.0) < 0 or not rates.any():
        raise Unrecognised("the weights of its sorted sum are not positive")
    return [SortedL1(np.sort(members), weights[0] * _common(multiples) * rates[: len(members)])]


def _squared_sums(summand: Summand, affine: Affine) -> list[Term]:
    """sum_g w_g (sum_j a_j |b_j|)^2."""
    inner, weights = squared(summand)
    while is_two_norm(inner):
        weights = weights[outputs(inner)]
        inner = inner.args[0]
    rows = replace(over_sizes(inner, affine), weights=weights)
    if are_coordinates(rows):
        return ridge_terms(rows)
    if rows.constant.any() or rows.matrix.min() < 0:
        raise Unrecognised("it squares a shifted sum of absolute values")
    rows = rows.take(np.flatnonzero(rows.counts() * weights))
    matrix = canonical(rows.matrix)
    group_of = np.repeat(np.arange(len(rows.weights)), rows.counts())
    return [SquaredL1Groups(distinct(matrix.indices), group_of, 2 * rows.weights, matrix.data)]


def _powers(summand: Summand, affine: Affine) -> list[Term]:
    """sum_j w_j pos(|b_j| - t_j)^q, or norm(b, q)^q."""
    atom, weights = summand
    if type(atom) is cp.maximum:
        exponent = 1.0
        inner = atom
    elif isinstance(atom, Power):
        exponent = float(atom.p.value)
        inner = atom.args[0]
    else:
        exponent = 2.0
        inner, weights = squared(summand)
    even = exponent in (2, 4, 8, 16)  # cvxpy confines other powers to arguments that are not negative
    if isinstance(inner, Pnorm) and float(inner.p) == exponent:
        weights = weights[outputs(inner)]
        inner = inner.args[0]
        even = True
    if exponent < 1:
        raise Unrecognised(f"it has the power {exponent:g}")
    members, multiples, rows = _members(replace(excesses(inner, affine, even), weights=weights))
    return [Powers(members, rows.weights * multiples**exponent, exponent, abs(rows.constant) / multiples)]


def _huber(summand: Summand, affine: Affine) -> list[Term]:
    """huber(a x; M) = a^2 huber(x; M / a)."""
    atom, weights = summand
    members, multiples, rows = _members(
        replace(single_sizes(atom.args[0], affine, even=True), weights=weights)
    )
    threshold = value_of(atom.M).item()
    return [HuberSizes(members, rows.weights * multiples**2, threshold / multiples)] if threshold else []


def _nuclear(summand: Summand, affine: Affine) -> list[Term]:
    """Rows and columns of zeros, as unpenalised coefficients leave, change no singular value."""
    atom, weights = summand
    rows = affine(atom.args[0])
    if not are_coordinates(rows):
        raise Unrecognised("it takes the nuclear norm of combinations of the coefficients")
    present = rows.counts().reshape(atom.args[0].shape) > 0
    shape = (int(present.any(axis=1).sum()), int(present.any(axis=0).sum()))
    members, multiples, _ = _members(rows)
    if len(members) != np.prod(shape):
        raise Unrecognised("it takes the nuclear norm of a matrix with some entries held at zero")
    return [Nuclear(members, shape, strength=Strength(0.0, weights[0] * _common(multiples)))]


Reader = Callable[[Summand, Affine], list[Term]]

# Each reader, and the classes of the cvxpy atoms that it is tried on. It raises `Unrecognised` to pass.
READERS: tuple[tuple[Reader, Any], ...] = (
    (_sorted, (cp.dotsort, cp.sum_largest)),
    (_squared_sums, (Power, cp.quad_over_lin)),
    (_powers, (Power, cp.quad_over_lin, cp.maximum)),
    (_largest, (cp.norm_inf, cp.max, cp.maximum)),
    (_huber, HUBER),
    (_nuclear, cp.normNuc),
    (smooth.minus_log_det, cp.log_det),
    (smooth.quadratic_form, QuadForm),
    (smooth.huber_of_map, HUBER),
    (smooth.one_sided_squares, (Power, cp.quad_over_lin)),
    (smooth.exponential, (cp.exp, cp.logistic)),
    (smooth.log_sum_exp, cp.log_sum_exp),
)


def atom_terms(summand: Summand, affine: Affine, refusal: Unrecognised) -> list[Term]:
    """The terms from the first reader that takes the summand. If none does, the first refusal stands."""
    refusals = []
    for reader, kinds in READERS:
        if isinstance(summand.atom, kinds):
            try:
                terms = reader(summand, affine)
                return [term for term in terms if not isinstance(term, Atom) or len(term.members)]
            except Unrecognised as error:
                refusals.append(error)
    raise [*refusals, refusal][0]
