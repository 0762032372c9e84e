"""Regression."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from riata._common.arrays import Array
from riata.interop.estimators.base import SparseEstimator, with_offset
from riata.losses.base import Loss
from riata.losses.gaussian import Gaussian
from riata.losses.rowless import without_rows


class SparseRegressor(RegressorMixin, SparseEstimator):
    """A penalised regression, as a scikit-learn estimator.

    Args:
        penalty: Any riata penalty; "l1" and "l2" stand for `L1()` and `Ridge()`.
        lam: Its weight. None chooses it by cross-validation.
        loss: A loss class such as `Poisson`, or any function of `(y, weights=, offset=)` that makes a loss.
            By default `Gaussian`, for which y may have a column for each task.
        standardize: As for `Model`, like `fit_intercept`, `unpenalized`, `categorical` and `reference`.
        cv: The `folds` of `Model.cv`; by default ten. `measure`, `seed`, `n_jobs` and `tol` go there too.
        rule: Whether to keep the fit at `lam_min` ("min") or at `lam_1se` ("1se").

    Attributes:
        coef_: In the caller's units: shape (p,), or (K, p) for K tasks.
        coef_names_: The name of each: a factor of three levels or more has one for each level.
        intercept_: A float, or an array of K.
        lam_: The lam given or chosen.
        kkt_: The KKT residual of the fit.
        fit_: The `Fit`, with its certificate. Like any result, it is pickled without the training rows.
    """

    def __init__(
        self,
        penalty: Any = "l1",
        lam: float | None = None,
        *,
        loss: Callable[..., Loss] | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        unpenalized: Any = None,
        categorical: Any = None,
        reference: Any = None,
        cv: Any = None,
        measure: str = "deviance",
        rule: str = "min",
        seed: int | None = 0,
        n_jobs: int | None = None,
        tol: float = 1e-6,
    ) -> None:
        self.loss, self.fit_intercept = loss, fit_intercept
        super().__init__(
            penalty,
            lam,
            standardize,
            unpenalized,
            categorical,
            reference,
            cv,
            measure,
            rule,
            seed,
            n_jobs,
            tol,
        )

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, *, groups: Any = None
    ) -> Self:
        """Fit the model. `offset` is a fixed part of the linear predictor.

        `groups` has a label for each row. When `lam` is cross-validated, rows with one label stay together.
        """
        X = self._training_data(X, y)
        if self.loss is not None and not callable(self.loss):
            raise TypeError(f"loss must be a loss class, such as riata.Poisson, not {self.loss!r}")
        loss = (self.loss or Gaussian)(y, weights=sample_weight, offset=offset)
        self.fit_ = fit = self._fit(X, loss, self.fit_intercept, groups)
        self.coef_, self.intercept_, self.lam_ = fit.coef.T, fit.intercept, fit.lam
        self.kkt_, self._loss = fit.certificate.kkt, without_rows(fit.loss)
        self._row_shape = np.asarray(y).shape[1:]
        return self

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The mean response of each row."""
        eta = with_offset(self._products(X, offset) + self.intercept_, self._loss, offset)
        return self._loss.mean(eta).reshape(len(eta), *self._row_shape)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R^2 of the predictions."""
        return float(r2_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.loss in (None, Gaussian)
        return tags
