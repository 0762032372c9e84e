"""Classification."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from riata._common import checks
from riata._common.arrays import Array
from riata._common.keywords import explains_keywords
from riata.interop.estimators.base import SparseEstimator, with_offset
from riata.losses.base import Loss
from riata.losses.binomial import Binomial
from riata.losses.labels import read_labels
from riata.losses.multinomial import Multinomial
from riata.losses.ordinal import Ordinal
from riata.losses.rowless import without_rows


class SparseClassifier(ClassifierMixin, SparseEstimator):
    """A penalised logistic regression, as a scikit-learn estimator.

        minimise mean_i [log(1 + exp(eta_i)) - y_i eta_i] + lam penalty(b),   eta = b0 + X b + offset

    That is for two classes, with y_i = 1 for the second. b is `coef_` and b0 is `intercept_`. scikit-learn's
    C is 1 / (N lam) for N rows.

    Args:
        penalty: Any riata penalty; "l1" and "l2" stand for `L1()` and `Ridge()`.
        lam: The penalty's weight. None chooses it by cross-validation.
        multi_class: For three classes or more: one "multinomial" model; a binary model for each class against
            the rest ("ovr"); or one for each pair of classes ("ovo"), which votes and has no probabilities.
            "ordinal" is for numbers or an ordered categorical, under the loss `Ordinal`.
        standardize: Whether the penalty sees columns of unit weighted variance.
        fit_intercept: Whether to fit b0, which is never penalised.
        unpenalized: Columns that the penalty leaves free, by name or position.
        categorical: Columns to read as factors, beyond those that hold text or categories.
        reference: `{column: level}`: the level of a factor whose coefficient is 0, where one must be.
        missing: Whether a gap in X is an "error", or is filled ("impute"): in a numeric column with its
            median, beside an indicator such as `age=(missing)`; in a factor with a level of its own.
        cv: The folds that choose lam: a count (by default 10), a label per row, a scikit-learn splitter or
            its splits.
        measure: What cross-validation scores: "deviance", "class" (the error rate), "mse", "mae" or, for
            binary models, "auc".
        rule: Whether to keep the lam with the best score ("min"), or the largest within one standard error of
            it ("1se").
        seed: For the assignment of rows to folds.
        n_jobs: How many folds run at once; by default one a core, where that is quicker.
        tol: The KKT residual that each fit must reach.

    Attributes:
        classes_: The labels, sorted as scikit-learn's metrics assume, whatever order y declares.
        coef_: A row for each class or pair of classes; a single row for two classes. `intercept_` likewise.
        coef_names_: The name of each column of `coef_`.
        lam_: The lam given or chosen: under "ovr" and "ovo", an array with one for each binary model.
        thresholds_: Under "ordinal", the thresholds between the classes, in their modelled order. `coef_`
            then has a single row.
        kkt_: The largest KKT residual of the fits.
        fits_: The `Fit` of each model. Like any result, they are pickled without the training rows.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = np.where(3 * X[:, 0] > rng.logistic(size=60), "yes", "no")
        >>> estimator = ri.SparseClassifier(lam=0.1).fit(X, y)
        >>> estimator.predict([[2, 0, 0, 0, 0]]).tolist(), estimator.predict_proba(X).shape
        (['yes'], (60, 2))
    """

    @explains_keywords
    def __init__(
        self,
        penalty: Any = "l1",
        lam: float | None = None,
        *,
        multi_class: str = "multinomial",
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
        self.multi_class = multi_class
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
            y: A label for each row.
            sample_weight: Non-negative row weights. Only their ratios matter.
            offset: Added to the log odds; past two classes it has a column for each, unless "ordinal".
            groups: A label for each row. When `lam` is cross-validated, rows with one label stay together.
        """
        X = self._training_data(X, y)
        checks.choice(self.multi_class, "multi_class", ("multinomial", "ovr", "ovo", "ordinal"))
        labels = np.asarray(y)
        if labels.ndim != 1:
            labels = column_or_1d(labels, warn=True)
        elif isinstance(y, list | tuple | np.ma.MaskedArray):
            read_labels(y, "y")  # NumPy would hide a masked label, or a NaN among text
        self.classes_, codes = read_labels(labels, "y")  # sorted, whatever order y declares
        if labels.dtype.kind not in "biuU":  # those can be nothing but classes
            check_classification_targets(self.classes_.tolist())
        self._scheme = self.multi_class if len(self.classes_) > 2 else "binary"
        if self._scheme == "ordinal":
            whole: Loss = Ordinal(y if np.ndim(y) == 1 else labels, weights=sample_weight, offset=offset)
        else:
            kind = Binomial if self._scheme == "binary" else Multinomial
            whole = kind(labels, weights=sample_weight, offset=offset)
        whole.row_indexes["y"] = checks.row_index(y)
        losses = self._binary_losses(whole, codes) if self._scheme in ("ovr", "ovo") else [whole]
        fits = [self._fit(X, loss, self.fit_intercept, groups) for loss in losses]
        self.fits_ = fits
        self.coef_ = np.vstack([fit.coef.T for fit in fits])
        self.intercept_ = np.hstack([fit.intercept for fit in fits])
        self.lam_ = fits[0].lam if len(fits) == 1 else np.array([fit.lam for fit in fits])
        self.kkt_ = max(fit.certificate.kkt for fit in fits)
        self._loss: Any = without_rows(fits[0].loss if self._scheme == "ordinal" else whole)
        return self

    @property
    def thresholds_(self) -> Array:
        """The thresholds of an "ordinal" model."""
        return self.fits_[0].thresholds

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The log odds of the second of two classes; otherwise a score for each class.

        Args:
            X: Rows with the columns of the training data.
            offset: A fixed part of each row's linear predictor. It is needed if the fit had one.
        """
        eta = self._products(X, offset) + self.intercept_
        if self._scheme == "ordinal":
            chances = self._loss.mean(with_offset(eta[:, 0], self._loss, offset))
            with np.errstate(divide="ignore"):
                return np.log(chances[:, np.argsort(self._loss.classes)])
        if self._scheme != "ovo":
            return with_offset(eta[:, 0] if self._scheme == "binary" else eta, self._loss, offset)
        contrasts = self._contrasts()
        eta += with_offset(np.zeros((len(eta), len(self.classes_))), self._loss, offset) @ contrasts.T
        votes = (len(self.classes_) - 1 + np.sign(eta) @ contrasts) / 2
        return votes + np.arctan(eta @ contrasts) / 7  # the summed log odds only break ties

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The label of each row.

        Args:
            X: Rows with the columns of the training data.
            offset: A fixed part of each row's linear predictor. It is needed if the fit had one.
        """
        scores = self.decision_function(X, offset)
        return self.classes_[scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0).astype(np.intp)]

    @available_if(lambda self: self.multi_class != "ovo")
    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """The chance of each class. Under "ovr" the binary models' chances are scaled to sum to 1.

        Args:
            X: Rows with the columns of the training data.
            offset: A fixed part of each row's linear predictor. It is needed if the fit had one.
        """
        return np.exp(self.predict_log_proba(X, offset))

    @available_if(lambda self: self.multi_class != "ovo")
    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """The log of `predict_proba`, accurate where that rounds to 0.

        Args:
            X: Rows with the columns of the training data.
            offset: A fixed part of each row's linear predictor. It is needed if the fit had one.
        """
        eta = self.decision_function(X, offset)
        if self._scheme == "binary":
            eta = np.column_stack([np.zeros_like(eta), eta])
        return log_softmax(log_expit(eta) if self._scheme == "ovr" else eta, axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The accuracy of the predictions.

        Args:
            X: Rows with the columns of the training data.
            y: Their labels.
            sample_weight: Non-negative row weights. Only their ratios matter.
            offset: A fixed part of each row's linear predictor. It is needed if the fit had one.
        """
        return float(accuracy_score(y, self.predict(X, offset), sample_weight=sample_weight))

    def _contrasts(self) -> Array:
        """A row for each binary model: 1 for its success, and under "ovo" -1 for its failure."""
        each = np.eye(len(self.classes_))
        return each if self._scheme == "ovr" else np.array([b - a for a, b in combinations(each, 2)])

    def _binary_losses(self, whole: Loss, codes: Array) -> Iterator[Loss]:
        for contrast in self._contrasts():
            weights = whole.weights * (abs(contrast[codes]) if self._scheme == "ovo" else 1)
            offset = None if whole.offset is None else whole.offset @ contrast
            loss = Binomial(contrast[codes] > 0, weights=weights, offset=offset)
            label = self.classes_[np.argmax(contrast)]  # so that an error names the class
            rival = self.classes_[np.argmin(contrast)] if self._scheme == "ovo" else f"not {label}"
            yield loss.replaced(classes=np.array([rival, label]), row_indexes=whole.row_indexes)
