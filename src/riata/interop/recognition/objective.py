"""An objective as a loss of an affine map of z, the stacked variables, plus the rest."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression, Sparse
from riata._numerics.cones.cvxpy_internals import AddExpression, Power, QuadForm, substitute
from riata.interop.recognition.likelihood import diagonal_of, find_response, likelihood, row_signs
from riata.losses.base import Loss
from riata.losses.custom import CustomLoss
from riata.losses.formula.tree import HUBER
from riata.losses.gaussian import Gaussian
from riata.losses.huber import Huber
from riata.losses.multinomial import Multinomial
from riata.problem.reading.builtin import are_coordinates
from riata.problem.reading.linear import Unrecognised
from riata.problem.reading.pieces import Affine, AffineRows, Pieces, Summand, as_piece, canonical
from riata.problem.reading.summands import is_two_norm

# Atoms that mark a loss even where no response is subtracted from the predictor
LIKELIHOOD_ATOMS = (cp.logistic, cp.exp, cp.log, cp.log_sum_exp, cp.kl_div, cp.rel_entr)
RTOL = 1e-10  # to which one affine map's rows must be multiples of another's


@dataclass(frozen=True)
class SplitObjective:
    """scale * loss(X z[places]) + the sum of `rest`, up to a constant."""

    X: Array | Sparse
    places: Array  # in z, of the coefficients: of shape (p,), or (p, K) for K outputs
    loss: Loss
    scale: float
    rest: list[Summand]


def total(summands: list[Summand]) -> Expression:
    return AddExpression([each.expr for each in summands]) if summands else cp.Constant(0.0)


def lone_norm(summands: list[Summand]) -> Summand | None:
    """A 2-norm that is all of the objective but a constant. Its square has the same solutions."""
    varying = [each for each in summands if each.weights.any() and not each.atom.is_constant()]
    is_lone = len(varying) == 1 and is_two_norm(varying[0].atom) and varying[0].atom.size == 1
    return varying[0] if is_lone else None


def affine_parts(expr: Expression) -> Iterator[Expression]:
    """The largest parts of an expression that are affine, constants apart."""
    if not expr.is_affine():
        for arg in expr.args:
            yield from affine_parts(arg)
    elif not expr.is_constant():
        yield expr


def split_objective(objective: Expression, affine: Affine, summands: list[Summand]) -> SplitObjective:
    """The loss is the summand with the most data in it, and all others of its kind or of its predictor."""
    candidates = [
        (each, part)
        for each in summands
        if each.weights.any() and not each.atom.is_affine()
        for part in affine_parts(each.atom)
        if isinstance(each.atom, LIKELIHOOD_ATOMS) or _adds_constant(part)
    ]
    if not candidates:
        raise Unrecognised("it has no loss of a linear predictor")
    leading, predictor = candidates[0]
    if len(candidates) > 1:
        leading, predictor = max(candidates, key=lambda pair: affine(pair[1]).counts().sum())
    with suppress(Unrecognised):
        kind = as_piece(leading, affine).kind
        if kind in ("square", "logistic", "exp"):
            return _built_in(kind, predictor.shape, objective, affine, summands)
    if len(candidates) == 1 and (found := _huber(leading, predictor, affine, summands)):
        return found
    if isinstance(leading.atom, cp.log_sum_exp) and leading.atom.axis == 0 and predictor.ndim == 2:
        predictor = predictor.T
    return _by_formula(predictor, affine, summands)


def _adds_constant(expr: Expression) -> bool:
    if expr.is_constant():
        return False
    if isinstance(expr, AddExpression) and any(arg.is_constant() for arg in expr.args):
        return True
    return any(map(_adds_constant, expr.args))


def _built_in(
    kind: str, shape: tuple[int, ...], objective: Expression, affine: Affine, summands: list[Summand]
) -> SplitObjective:
    """The squared, logistic or Poisson loss of all the summands of that kind."""
    own = Pieces(None, affine.variables)
    rest = []
    for each in summands:
        is_linear = each.atom.is_affine()
        if is_linear and kind == "square":
            rest += [] if each.atom.is_constant() else [each]
            continue
        with suppress(Unrecognised):
            if is_linear or _may_be(kind, each.atom):
                piece = as_piece(each, affine)
                if is_linear or (piece.kind == kind and not _is_ridge(kind, piece.rows)):
                    own.add(piece)
                    continue
        rest.append(each)
    if not own.rows[kind]:
        raise Unrecognised("it has no loss of a linear predictor")
    rows = AffineRows.stacked(own.rows[kind])
    places = np.arange(affine.size)
    scale = float(rows.weights.sum())
    if kind != "square":
        y = find_response(rows, own.linear, [*objective.constants(), *objective.parameters()])
        X, loss = likelihood(kind, rows, y)
        return SplitObjective(X, places, loss, scale, rest)
    if len(shape) == 2 and len(rows.weights) == np.prod(shape) and not are_signal_rows(rows):
        weights = rows.weights.reshape(shape)
        if not np.ptp(weights, axis=1).any() and (shared := _shared_design(rows.matrix, shape[1])):
            loss = Gaussian(-rows.constant.reshape(shape), weights=weights[:, 0])
            return SplitObjective(*shared, loss, 2 * scale / shape[1], rest)
    return SplitObjective(
        rows.matrix, places, Gaussian(-rows.constant, weights=rows.weights), 2 * scale, rest
    )


def _huber(
    leading: Summand, residual: Expression, affine: Affine, summands: list[Summand]
) -> SplitObjective | None:
    """The built-in loss, whose Newton steps do well even where few rows have any curvature."""
    atom, weights = leading
    if type(atom) is not HUBER or atom.args[0] is not residual or atom.size != max(atom.shape, default=1):
        return None
    rest = [each for each in summands if each is not leading and not each.atom.is_constant()]
    if not atom.M.value or any(each.atom.is_affine() for each in rest):
        return None
    rows = affine(residual)
    X = rows.matrix
    y = -rows.constant
    if (diagonal := diagonal_of(X)) is not None:  # a signal, whether it is written y - t or t - y
        X = abs(X)
        y = np.sign(diagonal) * y
    loss = Huber(y, float(atom.M.value), weights=weights)
    return SplitObjective(X, np.arange(affine.size), loss, 2 * float(weights.sum()), rest)


def _may_be(kind: str, atom: Expression) -> bool:
    """A cheap test, which spares the flattening of a penalty's many summands."""
    return isinstance(atom, (Power, cp.quad_over_lin, QuadForm) if kind == "square" else getattr(cp, kind))


def _is_ridge(kind: str, rows: AffineRows) -> bool:
    return kind == "square" and are_coordinates(rows)


def are_signal_rows(rows: AffineRows) -> bool:
    """Whether there is one row for each variable, and that observes it alone."""
    count, size = rows.matrix.shape
    return count == size and bool((rows.counts() == 1).all()) and len(np.unique(rows.entries(1)[0])) == size


def _shared_design(matrix: Array | Sparse, width: int) -> tuple[Array | Sparse, Array] | None:
    """X and the places of B in z, if the rows, `width` at a time, are those of X B."""
    if width == 1:
        return None
    by_output = [canonical(matrix[k::width]) for k in range(width)]
    used = [np.unique(part.indices) for part in by_output]
    everything = np.sort(np.concatenate(used))
    if len({len(each) for each in used}) > 1 or not np.array_equal(everything, np.arange(matrix.shape[1])):
        return None
    X, *others = (part[:, columns] for part, columns in zip(by_output, used, strict=True))
    if any((other != X).nnz for other in others):
        return None
    return (X.toarray() if 2 * X.nnz > X.shape[0] * X.shape[1] else X), np.column_stack(used)


class InTermsOfEta:
    """Rewrites expressions in eta = matrix @ z, wherever their rows are multiples of its rows."""

    def __init__(self, affine: Affine, matrix: Array | Sparse, shape: tuple[int, ...]) -> None:
        self.affine = affine
        self.eta = cp.Variable(shape, name="eta")
        self.probes = np.random.default_rng(0).standard_normal((affine.size, 3))
        self.products = matrix @ self.probes

    def __call__(self, expr: Expression) -> Expression:
        if expr.is_constant():
            return expr
        if expr.is_affine() and expr.size == self.eta.size:
            if (rewritten := self._multiple(expr)) is not None:
                return rewritten
            if expr.shape == self.eta.shape[::-1] and (rewritten := self._multiple(expr.T)) is not None:
                return rewritten.T
        if not expr.args:
            raise Unrecognised("it does not depend on the predictor alone")
        return expr.copy([self(arg) for arg in expr.args])

    def _multiple(self, expr: Expression) -> Expression | None:
        rows = self.affine(expr)
        products = rows.matrix @ self.probes
        squares = np.sum(self.products**2, axis=1)
        factors = np.sum(products * self.products, axis=1) / np.where(squares > 0, squares, 1.0)
        errors = products - factors[:, None] * self.products
        if (np.linalg.norm(errors, axis=1) > RTOL * np.linalg.norm(products, axis=1)).any():
            return None
        factors = np.where(abs(abs(factors) - 1) <= RTOL, np.sign(factors), factors)
        eta = self.eta if expr.shape == self.eta.shape else cp.reshape(self.eta, expr.shape, order="C")
        return cp.multiply(factors.reshape(expr.shape), eta) + rows.constant.reshape(expr.shape)


@dataclass(frozen=True)
class Formula:
    """An expression as a function of its one variable, for `CustomLoss`."""

    expression: Expression
    variable: Any

    def __call__(self, eta: Expression, y: Array) -> Expression:
        return substitute(self.expression, {self.variable.id: eta})


def _by_formula(predictor: Expression, affine: Affine, summands: list[Summand]) -> SplitObjective:
    """Whatever depends on that predictor alone, as a `CustomLoss`."""
    rows = affine(predictor)
    matrix = rows.matrix
    constant = rows.constant
    shared = _shared_design(matrix, predictor.shape[1]) if predictor.ndim == 2 else None
    if shared is None:  # undo the labels in s * (b0 + X b), so that the intercept is seen
        signs = row_signs(matrix)
        matrix = sp.diags_array(signs) @ matrix
        constant = signs * constant
    shape = predictor.shape if shared else (predictor.size,)
    rewrite = InTermsOfEta(affine, matrix, shape)
    is_signal = are_signal_rows(rows)
    own = []
    rest = []
    for each in summands:
        with suppress(Unrecognised):
            is_loss = each.atom.is_affine() or isinstance(each.atom, LIKELIHOOD_ATOMS)
            if not is_signal or is_loss or any(map(_adds_constant, affine_parts(each.atom))):
                own.append(Summand(rewrite(each.atom), each.weights))
                continue
        rest.append(each)
    X, places = shared or (matrix, np.arange(affine.size))
    if shared and (found := _multinomial(own, rewrite.eta)):
        return SplitObjective(X, places, *found, rest)
    mean = total([Summand(each.atom, each.weights / shape[0]) for each in own])
    loss = CustomLoss(Formula(mean, rewrite.eta), -constant.reshape(shape))
    return SplitObjective(X, places, loss, float(shape[0]), rest)


def _multinomial(summands: list[Summand], eta: Any) -> tuple[Loss, float] | None:
    """The loss and its scale, if the summands are sum_i w_i [log_sum_exp(eta_i) - eta_i at one class]."""
    pieces = Pieces(total(summands), [eta])
    if pieces.rows or len(pieces.others) != 1 or not isinstance(pieces.others[0].atom, cp.log_sum_exp):
        return None
    atom, weights = pieces.others[0]
    if atom.axis is None or not atom.args[0].is_affine() or weights.shape != eta.shape[:1]:
        return None
    rows = pieces.affine(atom.args[0].T if atom.axis == 0 else atom.args[0])
    Y = -pieces.linear.reshape(eta.shape) / weights[:, None]
    classes = np.argmax(Y, axis=1)
    is_eta = rows.matrix.shape[0] == eta.size and not (canonical(rows.matrix) != sp.eye_array(eta.size)).nnz
    if not (is_eta and np.allclose(Y, np.eye(eta.shape[1])[classes], rtol=0.0, atol=RTOL)):
        return None
    offset = rows.constant.reshape(eta.shape) if rows.constant.any() else None
    return Multinomial(np.rint(Y), weights=weights, offset=offset), float(weights.sum())
