"""A problem's smooth loss, in the unknowns and units of its penalty's cone program."""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.interior.system import semidefinite_root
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
        place = conic.program.place("coef")[0]
        self.unknowns = np.r_[place.start : place.stop, size : size + self.extra]
        count = problem.shape[0]
        self.columns = np.full((count + problem.intercept, len(self.loss)), self.units.predictor_scale)
        problem.design.copy_columns(np.arange(count), self.columns[:count])
        self.columns[:count] *= conic.scales[:: problem.width, None]
        self.rank = min(len(self.unknowns), self.origin.size)
        self.quadratic = self.loss.quadratic
        self._root: Array | None = None

    def _eta(self, x: Array) -> Array:
        return self.origin + self.columns.T @ x[self.unknowns].reshape(-1, *self.loss.outputs)

    def gradient(self, x: Array) -> Array:
        return (self.columns @ self.loss.gradient(self._eta(x))).ravel() / self.units.cost

    def root(self, x: Array) -> Array:
        if self._root is None or not self.quadratic:
            self._root = self._root_at(self._eta(x))
        return self._root

    def _root_at(self, eta: Array) -> Array:
        """V with V V' = Z'H Z / cost, from the smaller of that matrix and H."""
        curvature = self.loss.curvature(eta)
        cost = self.units.cost
        entries = eta.size
        if len(self.unknowns) < entries:
            return semidefinite_root(curvature.gram(self.columns.T) / cost)
        if isinstance(curvature, Diagonal) and not self.loss.outputs:
            return self.columns * np.sqrt(curvature.diagonal / cost)
        hessian = curvature.apply(np.eye(entries).reshape(-1, *eta.shape)).reshape(entries, entries)
        by_row = semidefinite_root(hessian / cost).reshape(len(eta), -1)
        return (self.columns @ by_row).reshape(len(self.unknowns), -1)
