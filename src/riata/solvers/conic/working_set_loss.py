"""A problem's smooth loss, in the unknowns and units of its penalty's cone program."""

from collections.abc import Callable

import numpy as np

from riata._common.arrays import Array
from riata._numerics.lagrangian.system import HessianRoot, semidefinite_root
from riata.losses.curvature import Diagonal
from riata.problem import Problem
from riata.problem.conic import Conic


class ScaledLoss:
    """loss(origin + Z x[unknowns]) / cost, where Z is X and the ones, scaled. Intercepts come last in x."""

    def __init__(self, problem: Problem, conic: Conic, size: int) -> None:
        self.loss = problem.loss
        self.units = conic.units
        self.origin = conic.origin
        self.extra = problem.width * problem.intercept
        self.size = size + self.extra
        place = conic.program.place("coef")[0]
        self.unknowns = np.r_[place.start : place.stop, size : self.size]
        count = problem.shape[0]
        self.columns = np.full((count + problem.intercept, len(self.loss)), self.units.predictor_scale)
        problem.design.copy_columns(np.arange(count), self.columns[:count])
        self.columns[:count] *= conic.scales[:: problem.width, None]
        self.eta = self.origin
        self._change = np.zeros(self.origin.shape)
        self._root: HessianRoot | None = None

    def _product(self, x: Array) -> Array:
        return self.columns.T @ x[self.unknowns].reshape(-1, *self.loss.outputs)

    def move_to(self, x: Array) -> None:
        self.eta = self.origin + self._product(x)

    def gradient(self) -> Array:
        gradient = np.zeros(self.size)
        gradient[self.unknowns] = (self.columns @ self.loss.gradient(self.eta)).ravel() / self.units.cost
        return gradient

    def slope_along(self, step: Array) -> Callable[[float], float]:
        self._change = change = self._product(step)
        return lambda t: float(np.vdot(self.loss.gradient(self.eta + t * change), change)) / self.units.cost

    def advance(self, length: float) -> None:
        self.eta = self.eta + length * self._change

    def root(self) -> HessianRoot:
        if self._root is None or not self.loss.quadratic:
            self._root = HessianRoot.of(self.unknowns, self._root_columns())
        return self._root

    def _root_columns(self) -> Array:
        """V with V V' = Z'H Z / cost, from the smaller of that matrix and H."""
        curvature = self.loss.curvature(self.eta)
        cost = self.units.cost
        entries = self.eta.size
        if len(self.unknowns) < entries:
            return semidefinite_root(curvature.gram(self.columns.T) / cost)
        if isinstance(curvature, Diagonal) and not self.loss.outputs:
            return self.columns * np.sqrt(curvature.diagonal / cost)
        hessian = curvature.apply(np.eye(entries).reshape(-1, *self.eta.shape)).reshape(entries, entries)
        by_row = semidefinite_root(hessian / cost).reshape(len(self.eta), -1)
        return (self.columns @ by_row).reshape(len(self.unknowns), -1)
