"""Penalties and constraints that users write in cvxpy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata._common.arrays import Array, Expression
from riata._common.keywords import explains_keywords
from riata._common.snapshot import check_unchanged
from riata._numerics.cones.expressions import (
    Written,
    as_constraints,
    blamed,
    check_convex,
    describe,
    function,
)
from riata.penalties.base import Penalty
from riata.penalties.term import ALWAYS, Layout, Term
from riata.penalties.user import UserTerm


class CustomPenalty(Penalty):
    """Any convex penalty that cvxpy can write.

        lam fn(b)

    b holds the coefficients, and lam is given to `fit`. The formula is read when the model is built: the
    parts that riata knows, however they are spelt, take its fast solvers. Print the model to see how.

    Args:
        fn: From the coefficients b, of shape (p,) or (p, K), to a scalar cvxpy expression, or to
            `(expression, constraints)` over auxiliary variables. Like any penalty it sees standardised
            coefficients under `standardize`. Those of `unpenalized` columns reach it as zeros.
        prox: `prox(v, step)`, in NumPy: the b that minimises ||b - v||^2 / 2 + step * fn(b). It gives a
            fast path to a formula that riata cannot read. The certificate still comes from `fn`, so a wrong
            prox cannot pass.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> largest = ri.CustomPenalty(lambda b: cp.max(cp.abs(b)))
        >>> coef = ri.Model(X, y, largest).fit(1.0).coef
        >>> bool(np.isclose(coef[0], -coef[1], atol=1e-5))
        True
    """

    @explains_keywords
    def __init__(self, fn: Callable[[Any], Any], prox: Callable[[Array, float], Any] | None = None) -> None:
        self.fn = function(fn, "fn of CustomPenalty")
        self.prox_fn = None if prox is None else function(prox, "prox of CustomPenalty")
        name = getattr(fn, "__name__", "")
        if name.isidentifier() and name.isascii():
            self.formula = f"{name}(b)"
            self.latex = rf"\operatorname{{{name}}}(\beta)".replace("_", r"\_")

    def terms(self, layout: Layout) -> list[Term]:
        return [self._term(layout, repr(self), None, self.fn, self.prox_fn)]

    def __repr__(self) -> str:
        return describe("CustomPenalty", self.fn)

    def __deepcopy__(self, memo: dict[int, Any]) -> "CustomPenalty":
        return CustomPenalty(self.fn, self.prox_fn)  # the user's functions may hold what cannot be copied


def is_formula(term: Term) -> bool:
    """Whether a user wrote it in cvxpy."""
    return isinstance(term, Constraints) or (isinstance(term, UserTerm) and term.expr_fn is not None)


def constraint_terms(constraints: Callable[[Any], Any] | None, layout: Layout) -> list[Term]:
    """The term for a user's `constraints=`, which are in the caller's units."""
    if constraints is None:
        return []
    import cvxpy as cp

    label = describe("constraints", function(constraints, "constraints, as in lambda b: [cp.sum(b) == 0],"))
    coef = cp.Variable(layout.shape, name="b")
    with blamed(label, f"a cvxpy variable of shape {layout.shape}"):
        result = constraints(coef)
        result = list(result) if isinstance(result, Iterator) else result
    rules = as_constraints(result, label)
    check_convex((cp.Constant(0.0), rules), label)
    check_unchanged(constraints, label, coef)
    if not rules:
        return []
    return [Constraints(constraints, layout.shape, layout.flat(layout.scale), strength=ALWAYS)]


@dataclass(frozen=True, eq=False)
class Constraints(Term):
    """fn(b / scale) holds."""

    fn: Callable[[Any], Any]
    shape: tuple[int, ...]
    scale: Array
    on_copy: bool = False  # whether to constrain a new variable, whose equality with b comes first
    kept: tuple[int, ...] | None = None  # the numbers of the constraints to impose, if not all
    is_constraint = True

    @property
    def label(self) -> str:
        return describe("constraints", self.fn)

    def size(self, coef: Array) -> float:
        return 0.0

    def check_unchanged(self) -> None:
        import cvxpy as cp

        check_unchanged(self.fn, self.label, cp.Variable(self.shape))

    def expr(self, coef: Expression) -> Written:
        import cvxpy as cp

        if self.on_copy:
            copy = cp.Variable(coef.shape)
            return 0.0, [coef == copy, *replace(self, on_copy=False).expr(copy)[1]]
        self.check_unchanged()
        if np.any(self.scale != 1):
            coef = cp.multiply(1 / self.scale, coef)
        shaped = cp.reshape(coef, self.shape, order="C") if len(self.shape) > 1 else coef
        rules = as_constraints(self.fn(shaped), "constraints")
        return 0.0, rules if self.kept is None else [rules[number] for number in self.kept]
