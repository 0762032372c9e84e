"""Count losses with one parameter of their own, which is re-estimated at every eta."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from riata.arrays import Array
from riata.losses.poisson import Counts


class Profiled(Counts, ABC):
    """The loss is its least over the parameter, so its gradient is that at the best parameter, held fixed."""

    parameter: float | None = None  # None while it is to be estimated

    @abstractmethod
    def estimate(self, eta: Array) -> float:
        """The parameter that minimises the loss at one eta."""

    def parameter_at(self, eta: Array) -> Any:
        """The parameter to use with each eta of a batch, shaped to broadcast against it."""
        if self.parameter is not None:
            return self.parameter
        if eta.ndim > 1:
            return np.array([self.parameter_at(each) for each in eta]).reshape(*eta.shape[:-1], 1)
        seen, parameter = self._latest[0]
        if not np.array_equal(seen, eta):
            with np.errstate(all="ignore"):
                parameter = self.estimate(eta) if np.isfinite(eta).all() else np.nan
            self._latest[0] = (eta.copy(), parameter)
        return parameter

    @cached_property
    def _latest(self) -> list[tuple[Array, float]]:
        """Solvers ask for the value, the gradient and the curvature at the same eta."""
        return [(np.empty(0), np.nan)]

    def at(self, eta: Array) -> Self:
        return self.replaced(parameter=float(self.parameter_at(eta)))

    def held_out(self, measure: str, eta: Callable[[Array], Array], train: Array, test: Array) -> Array:
        if self.parameter is not None:
            return super().held_out(measure, eta, train, test)
        parameters, tested = self.take(train).parameter_at(eta(train)), self.take(test)
        return tested.replaced(parameter=parameters).score(measure, eta(test))
