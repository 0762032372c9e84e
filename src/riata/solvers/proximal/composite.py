"""The objective f(x) + h(x) at one lam: a smooth f, and an h that is known only by its prox.

x = prox(v, t) says that (v - x) / t is a subgradient of h at x. That is enough both to tell that a step went
down and to tell how far x is from optimal, so the penalty's value is not needed.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import EPS, Array
from riata.penalties.prox import Prox
from riata.problem import Point, Problem


class OutOfSweeps(Exception):
    """A prox that must iterate has used all that it was allowed."""


class ProxIterate(NamedTuple):
    x: Array  # the coefficients, then the intercept as the coefficients of a constant column
    eta: Array
    value: float  # of f: the loss and any ridge term
    gradient: Array  # of f
    subgradient: Array  # of h, if x came from a prox


class Composite:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.size = problem.size
        self.constant = float(np.median(problem.norms))  # the intercept's column, so that one step suits all
        self.norms = np.r_[problem.flat_norms, np.full(problem.width, self.constant)]

    def set_lam(self, lam: float, max_sweeps: float) -> None:
        self.lam = lam
        self.operator = Prox(self.problem.blocks, self.problem.coupled, lam)
        self.max_sweeps = max_sweeps

    @property
    def out_of_sweeps(self) -> bool:
        return self.operator.sweeps > self.max_sweeps

    def prox(self, coef: Array, step: float) -> Array:
        if self.out_of_sweeps:
            raise OutOfSweeps
        return self.operator(coef, step)

    def prox_and_subgradient(self, target: Array, step: float) -> tuple[Array, Array]:
        x = np.concatenate([self.prox(target[: self.size], step), target[self.size :]])
        return x, (target - x) / step

    def vector(self, point: Point) -> Array:
        return np.r_[point.coef, np.ravel(point.intercept) / self.constant]

    def point(self, x: Array) -> Point:
        return Point(self.lam, x[: self.size], np.asarray(self._intercept(x)))

    def eta(self, x: Array) -> Array:
        return self.problem.eta(x[: self.size], self._intercept(x))

    def value(self, x: Array, eta: Array) -> float:
        return float(self.problem.loss.value(eta) + self.operator.ridge @ x[: self.size] ** 2 / 2)

    def iterate(self, x: Array, subgradient: Array | None = None, eta: Array | None = None) -> ProxIterate:
        problem = self.problem
        eta = self.eta(x) if eta is None else eta
        in_coef, in_intercept = problem.apply_transpose(problem.loss.gradient(eta))
        in_coef = in_coef + self.operator.ridge * x[: self.size]
        in_intercept = self.constant * problem.intercept * np.ravel(in_intercept)
        gradient = np.concatenate([in_coef, in_intercept])
        return ProxIterate(
            x, eta, self.value(x, eta), gradient, 0 * x if subgradient is None else subgradient
        )

    def residual(self, at: ProxIterate) -> float:
        """The size of the subgradient of f + h, in the units of `kkt`."""
        residual = float(np.max(abs(at.gradient + at.subgradient) / self.norms) / self.problem.null.unit)
        return np.inf if np.isnan(residual) else residual

    def residual_error(self, step: float, at: ProxIterate | None = None) -> float:
        """How far an inexact prox of that step, and rounding `at` an iterate, may put the residual off."""
        distance = self.operator.error + (1e3 * EPS * abs(at.x).max() if at else 0.0)
        return float(distance / step / self.norms.min() / self.problem.null.unit)

    def _intercept(self, x: Array) -> Array:
        return self.constant * x[self.size :].reshape(self.problem.loss.outputs)
