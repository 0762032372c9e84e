"""Survival."""

from typing import Any, Self

import numpy as np

from riata import checks
from riata.arrays import Array
from riata.design.tables import as_table, is_frame
from riata.estimators.base import SparseEstimator, with_offset, without_data
from riata.losses.cox import Cox


class SparseCox(SparseEstimator):
    """A penalised Cox model, as a scikit-learn estimator. Most parameters are `SparseRegressor`'s.

    y is the time and the event (1, or 0 if censored): a pair of arrays, or two columns of an array, a frame
    or a structured array like scikit-survival's. If only the first is all 0 and 1, it is the event. A y of
    one column is times, with none censored.

    Args:
        ties: "efron" or "breslow".

    Attributes:
        coef_: The log hazard ratios, in the caller's units.
        baseline_hazard_: The event times and the cumulative hazard of a row with X = 0.
        lam_: The lam given or chosen.
        kkt_: The KKT residual of the fit.
        fit_: The `Fit`, with its certificate. It refers to the training data, so a pickle leaves it out.
    """

    def __init__(
        self,
        penalty: Any = "l1",
        lam: float | None = None,
        *,
        ties: str = "efron",
        standardize: bool = True,
        unpenalized: Any = None,
        categorical: Any = None,
        cv: Any = None,
        measure: str = "deviance",
        rule: str = "min",
        seed: int | None = 0,
        n_jobs: int | None = None,
        tol: float = 1e-6,
    ) -> None:
        self.ties = ties
        super().__init__(
            penalty, lam, standardize, unpenalized, categorical, cv, measure, rule, seed, n_jobs, tol
        )

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        start: Any = None,
        strata: Any = None,
    ) -> Self:
        """Fit the model. `offset`, `start` and `strata` are as for `Cox`."""
        # Keywords only, or fit(X, time, event) would take the events for weights.
        X = self._training_data(X, y)
        loss = Cox(*_time_and_event(y), start, strata, self.ties, weights=sample_weight, offset=offset)
        for name, part in zip(("time", "event"), y, strict=True) if _is_pair(y) else [("y", y)]:
            loss.row_indexes[name] = checks.row_index(part)
        self.fit_ = fit = self._fit(X, loss, intercept=False)
        self.coef_, self.lam_, self.kkt_ = fit.coef, fit.lam, fit.certificate.kkt
        self._hazards = fit._hazards
        with np.errstate(over="ignore"):  # X = 0 may be far from the data
            self.baseline_hazard_ = fit.baseline_hazard()
        self._loss = without_data(loss)
        return self

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The risk score of each row: its log relative hazard."""
        return with_offset(self._products(X, offset), self._loss, offset)

    def survival(self, X: Any, times: Any, strata: Any = None, offset: Any = None) -> Array:
        """The chance that each row of X outlives each time: rows by times."""
        eta = self.predict(X, offset)
        return self._hazards.survival(eta, times, strata)

    def score(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        start: Any = None,
        strata: Any = None,
    ) -> float:
        """Harrell's concordance of the risk scores."""
        risk, (time, event) = self.predict(X, offset), _time_and_event(y)
        loss = Cox(checks.one_dimensional(time, "y", len(risk)), event, start, strata, weights=sample_weight)
        return float(loss.score("concordance", risk))


def _is_pair(y: Any) -> bool:
    return isinstance(y, tuple) and len(y) == 2 and np.ndim(y[0]) == 1


def _time_and_event(y: Any) -> tuple[Array, Array]:
    if _is_pair(y):
        y = np.column_stack([time := checks.vector(y[0], "time"), checks.vector(y[1], "event", len(time))])
    elif is_frame(y):
        table = as_table(y)
        y = table.numbers(np.arange(table.shape[1]))
    values = checks.finite(checks.floats(y, "y"), "y")
    if values.ndim == 1 or values.shape[1:] == (1,):
        return values.ravel(), np.ones(len(values))
    if values.shape[1:] != (2,):
        raise ValueError(f"y must have two columns, the time and the event, but has shape {values.shape}")
    binary = [np.isin(column, (0, 1)).all() for column in values.T]
    return (values[:, 1], values[:, 0]) if binary[0] and not binary[1] else (values[:, 0], values[:, 1])
