"""Regression."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from riata._common.arrays import Array
from riata._common.keywords import explains_keywords
from riata.interop.estimators.base import SparseEstimator, with_offset
from riata.losses.base import Loss
from riata.losses.gaussian import Gaussian
from riata.losses.rowless import without_rows


class SparseRegressor(RegressorMixin, SparseEstimator):
    """A penalised regression, as a scikit-learn estimator.

        minimise loss(b0 + X b + offset) + lam penalty(b)

    b is `coef_` and b0 is `intercept_`. By default this is the lasso, mean (y - b0 - X b)^2 / 2 + lam sum_j
    |b_j|, on standardised columns.

    Args:
        penalty: Any riata penalty; "l1" and "l2" stand for `L1()` and `Ridge()`.
        lam: The penalty's weight. None chooses it by cross-validation.
        loss: A loss class such as `Poisson`, or any function of `(y, weights=, offset=)` that makes a loss.
            By default `Gaussian`, for which y may have a column for each task.
        standardize: Whether the penalty sees columns of unit weighted variance.
        fit_intercept: Whether to fit b0, which is never penalised.
        unpenalized: Columns that the penalty leaves free, by name or position.
        categorical: Columns to read as factors, beyond those that hold text or categories.
        reference: `{column: level}`: the level of a factor whose coefficient is 0, where one must be.
        missing: Whether a gap in X is an "error", or is filled ("impute"): in a numeric column with its
            median, beside an indicator such as `age=(missing)`; in a factor with a level of its own.
        cv: The folds that choose lam: a count (by default 10), a label per row, a scikit-learn splitter or
            its splits.
        measure: What cross-validation scores: "deviance", "mse", "mae", or another of the loss's `measures`.
        rule: Whether to keep the lam with the best score ("min"), or the largest within one standard error of
            it ("1se").
        seed: For the assignment of rows to folds.
        n_jobs: How many folds run at once; by default one a core, where that is quicker.
        tol: The KKT residual that each fit must reach.

    Attributes:
        coef_: In the caller's units: shape (p,), or (K, p) for K tasks.
        coef_names_: The name of each: a factor of three levels or more has one for each level.
        intercept_: A float, or an array of K.
        lam_: The lam given or chosen.
        kkt_: The KKT residual of the fit.
        fit_: The `Fit`, with its certificate. Like any result, it is pickled without the training rows.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> estimator = ri.SparseRegressor(lam=0.1).fit(X, y)
        >>> estimator.coef_.nonzero()[0], estimator.score(X, y) > 0.95
        (array([0, 1]), True)
    """

    @explains_keywords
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
        missing: str = "error",
        cv: Any = None,
        measure: str = "deviance",
        rule: str = "min",
        seed: int | None = 0,
        n_jobs: int | None = None,
        tol: float = 1e-6,
    ) -> None:
        self.loss = loss
        self.fit_intercept = fit_intercept
        super().__init__(
            penalty,
            lam,
            standardize,
            unpenalized,
            categorical,
            reference,
            missing,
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
        """Fit the model, and return the estimator.

        Args:
            X: An N x p array, sparse matrix or data frame.
            y: The response.
            sample_weight: Non-negative row weights. Only their ratios matter.
            offset: A fixed part of each row's linear predictor.
            groups: A label for each row. When `lam` is cross-validated, rows with one label stay together.
        """
        X = self._training_data(X, y)
        if self.loss is not None and not callable(self.loss):
            raise TypeError(f"loss must be a loss class, such as riata.Poisson, not {self.loss!r}")
        loss = (self.loss or Gaussian)(y, weights=sample_weight, offset=offset)
        self.fit_ = fit = self._fit(X, loss, self.fit_intercept, groups)
        self.coef_ = fit.coef.T
        self.intercept_ = fit.intercept
        self.lam_ = fit.lam
        self.kkt_ = fit.certificate.kkt
        self._loss = without_rows(fit.loss)
        self._row_shape = np.asarray(y).shape[1:]
        return self

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The mean response of each row.

        Args:
            X: Rows with the columns of the training data.
            offset: A fixed part of each row's linear predictor. It is needed if the fit had one.
        """
        eta = with_offset(self._products(X, offset) + self.intercept_, self._loss, offset)
        return self._loss.mean(eta).reshape(len(eta), *self._row_shape)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R^2 of the predictions.

        Args:
            X: Rows with the columns of the training data.
            y: Their responses.
            sample_weight: Non-negative row weights. Only their ratios matter.
            offset: A fixed part of each row's linear predictor. It is needed if the fit had one.
        """
        return float(r2_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.loss in (None, Gaussian)
        return tags
