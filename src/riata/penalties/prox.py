"""The prox of all the terms of a problem together, where each has one."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.group_prox import group_prox
from riata.penalties.atoms.base import Atom
from riata.penalties.atoms.combined import NoExactProx, Splitting
from riata.penalties.atoms.smooth import SmoothTerm
from riata.penalties.blocks import Blocks
from riata.penalties.term import Term
from riata.penalties.user import UserTerm

MAX_SWEEPS = 500  # of Dykstra's method; what is then left shows in `Prox.error`


def why_no_prox(terms: Sequence[Term], size: int) -> str | None:
    """Why the terms have neither an exact prox together nor one by Dykstra's method; None if they have."""
    if not all(term.convex for term in terms):
        return "the proximal solver needs convex terms"
    try:
        Splitting.of(terms, size)
    except NoExactProx as reason:
        inexact = str(reason)
    else:
        return None
    needs_prox = any(isinstance(term, UserTerm) and not term.expr_fn for term in terms)
    for term in terms:
        if isinstance(term, UserTerm) and term.why_no_prox:
            return term.why_no_prox
        if (
            not isinstance(term, SmoothTerm)
            and not hasattr(term, "prox")
            and term.merged(Blocks.empty(size)) is None
        ):
            return "constraints have no prox" if term.is_constraint else "a term of the penalty has no prox"
    # Dykstra's method has no place for a smooth term, and on a constraint it is slower than a cone program.
    for term in terms:
        if isinstance(term, SmoothTerm) or (isinstance(term, Atom) and term.is_constraint and not needs_prox):
            return inexact
    return None


class Prox:
    """argmin_b ||b - v||^2 / 2 + step * terms(b; lam), less the ridge part, which is smooth: see `ridge`.

    Several proxes are combined by Dykstra's method, which starts from the duals of the last call.
    """

    def __init__(self, blocks: Blocks, coupled: Sequence[Term], lam: float) -> None:
        self.ridge = blocks.l2.at(lam)
        self.error = 0.0
        self.sweeps = 0  # so far, beyond the two that show whether one prox after another will do
        self.parts: list[Callable[[Array, float], Array]] = _of_blocks(blocks, lam)
        for term in coupled:
            if not hasattr(term, "prox"):
                self.parts += _of_blocks(term.merged(Blocks.empty(len(self.ridge))) or blocks, lam)
            elif term.strength.at(lam):
                self.parts.append(partial(_of_term, term.prox, term.strength.at(lam)))
        self.duals = np.zeros((len(self.parts), len(self.ridge)))

    def __call__(self, values: Array, step: float) -> Array:
        if len(self.parts) < 2:
            return self.parts[0](values, step) if self.parts else values
        rounding = 16 * EPS * abs(values).max()
        # Often one prox after the other is the answer, in the right order; a second sweep confirms it.
        for _ in range(2):
            duals = np.zeros_like(self.duals)
            coef = self._sweeps(values, step, duals, 2, rounding)
            if self.error <= rounding:
                self.duals = duals
                return coef
            self.parts = self.parts[::-1]
            self.duals = self.duals[::-1]
        return self._sweeps(values, step, self.duals, MAX_SWEEPS, rounding)

    def _sweeps(self, values: Array, step: float, duals: Array, count: int, rounding: float) -> Array:
        coef = values - step * duals.sum(axis=0)
        for sweep in range(count):
            self.sweeps += sweep > 1
            self.error = 0.0  # how far the parts disagree
            for part, dual in zip(self.parts, duals, strict=True):
                target = coef + step * dual
                before = coef
                coef = part(target, step)
                dual[:] = (target - coef) / step
                self.error = np.maximum(self.error, abs(coef - before).max())
            if not self.error > rounding:
                break
        return np.where(abs(coef) <= rounding, 0.0, coef)


def _of_term(prox: Callable[[Array, float], Array], strength: float, values: Array, step: float) -> Array:
    return prox(values, step * strength)


def _of_blocks(blocks: Blocks, lam: float) -> list[Callable[[Array, float], Array]]:
    l1 = blocks.l1.at(lam)
    group = blocks.group.at(lam)
    metric = np.ones(len(blocks.members))

    def prox(values: Array, step: float) -> Array:
        coef = np.clip(values - np.clip(values, -step * l1, step * l1), blocks.lower, blocks.upper)
        if blocks.has_groups:
            coef[blocks.members] = group_prox(coef[blocks.members], metric, blocks.starts, step * group)
        return coef

    return [prox] if l1.any() or group.any() or blocks.bounded.any() else []
