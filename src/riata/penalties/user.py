"""The term of a penalty that a user has written, in cvxpy, in NumPy or in both."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riata._common.arrays import Array, Expression
from riata._common.snapshot import check_unchanged
from riata._numerics.cones.expressions import Written, as_written, blamed, check_convex, evaluate
from riata.penalties.term import Term


@dataclass(frozen=True, eq=False)
class UserTerm(Term):
    """h(b), where the user's functions see b in the caller's shape, with its unpenalised rows at zero."""

    label: str
    shape: tuple[int, ...]
    penalized: Array  # flat
    value_fn: Callable[[Array], Any] | None
    expr_fn: Callable[[Expression], Any] | None
    prox_fn: Callable[[Array, float], Any] | None

    def size(self, coef: Array) -> float:
        seen = self._seen(coef)
        return np.asarray(
            self.value_fn(seen) if self.value_fn else evaluate(self._written, seen), float
        ).item()

    def expr(self, coef: Expression) -> Written:
        import cvxpy as cp

        self.check_unchanged()
        if not self.penalized.all():
            coef = cp.multiply(self.penalized.astype(float), coef)
        size, constraints = self._written(
            cp.reshape(coef, self.shape, order="C") if len(self.shape) > 1 else coef
        )
        return cp.sum(size), constraints

    def prox(self, values: Array, step: float) -> Array:
        return np.where(self.penalized, np.ravel(self._prox_of_seen(values, step)), values)

    def acts_on(self, size: int) -> Array:
        return self.penalized

    @cached_property
    def why_no_prox(self) -> str | None:
        if self.prox_fn is None:
            return f"{self.label} has no prox"
        # A prox that leaves the unpenalised zeros alone is also the prox over the other coefficients.
        if not self.penalized.all() and any(
            abs(np.ravel(self._prox_of_seen(self._probe, step))[~self.penalized]).max() > 1e-12
            for step in (0.01, 1.0)
        ):
            return f"the prox of {self.label} moves the unpenalized coefficients"
        return None

    def check(self) -> None:
        """Try each of the user's functions once, and say what is wrong with it."""
        if self.expr_fn:
            import cvxpy as cp

            with blamed(self.label, f"a cvxpy variable of shape {self.shape}"):
                result = self.expr_fn(cp.Variable(self.shape, name="b"))
            written = as_written(result, self.label)
            self._check_scalar(written[0].shape)
            check_convex(written, self.label)
        if self.value_fn:
            with blamed(f"the value of {self.label}", f"an array of shape {self.shape}"):
                shape = np.asarray(self.value_fn(self._seen(self._probe)), dtype=float).shape
            self._check_scalar(shape)
        if self.prox_fn:
            with blamed(f"the prox of {self.label}", f"an array of shape {self.shape} and a step"):
                moved = self._prox_of_seen(self._probe, 0.1)
            if moved.shape != self.shape or not np.isfinite(moved).all():
                found = f"shape {moved.shape}" if moved.shape != self.shape else "values that are not finite"
                raise ValueError(
                    f"the prox of {self.label} must return a finite array of shape {self.shape}, "
                    f"but returned {found}"
                )
        self.check_unchanged()

    def check_unchanged(self) -> None:
        if self.expr_fn:
            import cvxpy as cp

            check_unchanged(self.expr_fn, self.label, cp.Variable(self.shape))
        check_unchanged(self.value_fn, self.label, self._seen(self._probe))
        check_unchanged(self.prox_fn, self.label, self._seen(self._probe), 0.1)

    def _check_scalar(self, shape: tuple[int, ...]) -> None:
        if np.prod(shape) != 1:
            raise ValueError(f"{self.label} must return a scalar, but returned shape {shape}: sum it")

    def _seen(self, coef: Array) -> Array:
        return (coef * self.penalized).reshape(self.shape)  # a copy, which the user's code may change

    def _written(self, coef: Expression) -> Written:
        if self.expr_fn is None:
            raise ValueError(
                f"{self.label} has no cvxpy form, so it needs the fast path (a smooth loss, and no "
                "constraints). Give it an expr method"
            )
        return as_written(self.expr_fn(coef), self.label)

    def _prox_of_seen(self, values: Array, step: float) -> Array:
        assert self.prox_fn is not None
        return np.asarray(self.prox_fn(self._seen(values), step), dtype=float)

    @cached_property
    def _probe(self) -> Array:
        return np.random.default_rng(0).standard_normal(len(self.penalized))
