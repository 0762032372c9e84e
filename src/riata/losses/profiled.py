"""Losses with a parameter of their own, which is re-estimated at every eta."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from riata._common.arrays import Array, frozen
from riata.losses.base import Loss


class Profiled(Loss, ABC):
    """The loss is its least over the parameter, so its gradient is that at the best parameter, held fixed."""

    parameter: Any = None  # a number or a vector; None while it is to be estimated

    @abstractmethod
    def estimate(self, etas: Array) -> Array:
        """The parameter that minimises the loss at each row of a matrix of finite etas."""

    def parameter_at(self, eta: Array) -> Any:
        """The parameter to use with each eta of a batch, shaped to broadcast against it."""
        if self.parameter is not None:
            return self.parameter
        if eta.ndim > 1:
            return self._estimates(eta.reshape(-1, len(self))).reshape(*eta.shape[:-1], -1)
        seen, parameter = self._latest[0]
        if not np.array_equal(seen, eta):
            parameter = self._estimates(eta[None])[0]
            self._latest[0] = (eta.copy(), parameter)
        return parameter

    def _estimates(self, etas: Array) -> Array:
        finite = np.isfinite(etas)
        if finite.all():
            return self.estimate(etas)
        return np.where(finite.all(axis=1), self.estimate(np.where(finite, etas, 0.0)).T, np.nan).T

    @cached_property
    def _latest(self) -> list[tuple[Array, Any]]:
        """Solvers ask for the value, the gradient and the curvature at the same eta."""
        return [(np.empty(0), np.nan)]

    def at(self, eta: Array) -> Self:
        parameter = self.parameter_at(eta)
        return self.replaced(parameter=frozen(parameter) if np.ndim(parameter) else float(parameter))

    def held_out(self, measure: str, eta: Callable[[Array], Array], train: Array, test: Array) -> Array:
        if self.parameter is not None:
            return super().held_out(measure, eta, train, test)
        parameters = self.take(train).parameter_at(eta(train))
        tested = self.take(test)
        return tested.replaced(parameter=parameters).score(measure, eta(test))
