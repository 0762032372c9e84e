"""Survival."""

from numbers import Real
from typing import Any, Self

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata._common.keywords import explains_keywords
from riata.data.tables import is_frame
from riata.interop.estimators.base import SparseEstimator, with_offset
from riata.losses.cox import Cox
from riata.losses.rowless import without_rows


class SparseCox(SparseEstimator):
    """A penalised Cox model, as a scikit-learn estimator.

        minimise (1 / N) sum_(events i) [log sum_(j in R_i) exp(eta_j) - eta_i] + lam penalty(b)

    Here eta = X b + offset, b is `coef_`, N is the number of rows, and R_i holds those at risk at the time of
    i.

    y is the time and the event (1, or 0 if censored): a pair of arrays, or two columns of an array, a frame
    or a structured array like scikit-survival's. If only the first is all 0 and 1, it is the event. A y of
    one column is times, with none censored. Times may be numbers, durations or dates.

    Args:
        penalty: Any riata penalty; "l1" and "l2" stand for `L1()` and `Ridge()`.
        lam: The penalty's weight. None chooses it by cross-validation.
        ties: The rule for tied events: "efron" or "breslow".
        standardize: Whether the penalty sees columns of unit weighted variance.
        unpenalized: Columns that the penalty leaves free, by name or position.
        categorical: Columns to read as factors, beyond those that hold text or categories.
        reference: `{column: level}`: the level of a factor whose coefficient is 0, where one must be.
        missing: Whether a gap in X is an "error", or is filled ("impute"): in a numeric column with its
            median, beside an indicator such as `age=(missing)`; in a factor with a level of its own.
        cv: The folds that choose lam: a count (by default 10), a label per row, a scikit-learn splitter or
            its splits.
        measure: What cross-validation scores: "deviance" or "concordance".
        rule: Whether to keep the lam with the best score ("min"), or the largest within one standard error of
            it ("1se").
        seed: For the assignment of rows to folds.
        n_jobs: How many folds run at once; by default one a core, where that is quicker.
        tol: The KKT residual that each fit must reach.

    Attributes:
        coef_: The log hazard ratios, in the caller's units.
        coef_names_: The name of each.
        baseline_hazard_: The event times and the cumulative hazard of the average training row.
        lam_: The lam given or chosen.
        kkt_: The KKT residual of the fit.
        fit_: The `Fit`, with its certificate. Like any result, it is pickled without the training rows.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = (rng.exponential(np.exp(-X[:, 0])), rng.random(60) < 0.8)
        >>> estimator = ri.SparseCox(lam=0.1).fit(X, y)
        >>> estimator.score(X, y) > 0.6, estimator.survival(X[:3], [0.5, 1.0]).shape
        (True, (3, 2))
    """

    @explains_keywords
    def __init__(
        self,
        penalty: Any = "l1",
        lam: float | None = None,
        *,
        ties: str = "efron",
        standardize: bool = True,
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
        self.ties = ties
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
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        start: Any = None,
        strata: Any = None,
        frequencies: Any = None,
        groups: Any = None,
    ) -> Self:
        """Fit the model, and return the estimator.

        Args:
            X: An N x p array, sparse matrix or data frame.
            y: The times and the events: a pair of arrays, or two columns.
            sample_weight: Non-negative row weights. Only their ratios matter.
            offset: A fixed part of each row's log hazard.
            start: When each row entered; it is at risk in (start, time].
            strata: A label for each row. Each stratum has its own baseline hazard.
            frequencies: Whole numbers: each row stands for that many identical rows.
            groups: A label for each row. When `lam` is cross-validated, rows with one label stay together.
        """
        # Keywords only, or fit(X, time, event) would take the events for weights.
        X = self._training_data(X, y)
        rows = {"weights": sample_weight, "frequencies": frequencies, "offset": offset}
        loss = Cox(*_time_and_event(y), start, strata, self.ties, **rows)
        if not _is_pair(y):
            loss.row_indexes |= {"y": checks.row_index(y), "time": None, "event": None}
        self.fit_ = fit = self._fit(X, loss, intercept=False, groups=groups)
        self.coef_ = fit.coef
        self.lam_ = fit.lam
        self.kkt_ = fit.certificate.kkt
        self.baseline_hazard_ = fit.baseline_hazard()
        declaration: Any = fit.declaration
        self._average = -declaration.predicting(fit.solution)[1][0]
        self._loss = without_rows(loss)
        return self

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The risk score of each row: the log of its hazard, relative to the average training row's.

        Args:
            X: Rows with the columns of the training data.
            offset: A fixed part of each row's linear predictor. It is needed if the fit had one.
        """
        return with_offset(self._products(X, offset) - self._average, self._loss, offset)

    def survival(self, X: Any, times: Any, strata: Any = None, offset: Any = None) -> Array:
        """The chance that each row of X outlives each time: rows by times.

        Args:
            X: Rows with the columns of the training data.
            times: Numbers, durations or dates, like those of training.
            strata: Each row's stratum, if the fit had strata.
            offset: A fixed part of each row's linear predictor. It is needed if the fit had one.
        """
        eta = self.predict(X, offset)
        return self.fit_._hazards.survival(eta, times, strata)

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
        """Harrell's concordance of the risk scores.

        Args:
            X: Rows with the columns of the training data.
            y: The times and the events: a pair of arrays, or two columns.
            sample_weight: Non-negative row weights. Only their ratios matter.
            offset: A fixed part of each row's linear predictor. It is needed if the fit had one.
            start: When each row entered; it is at risk in (start, time].
            strata: A label for each row. Rows are compared within their stratum.
        """
        risk = self.predict(X, offset)
        time, event = _time_and_event(y)
        loss = Cox(time, event, start, strata, weights=sample_weight)
        if len(loss) != len(risk):
            raise ValueError(f"X has {len(risk)} rows, but y has length {len(loss)}")
        return float(loss.score("concordance", risk))


def _is_pair(y: Any) -> bool:
    return isinstance(y, tuple) and len(y) == 2 and np.ndim(y[0]) == 1


def _time_and_event(y: Any) -> tuple[Any, Any]:
    """The columns are left as they are held, for `Cox` to read: times may be dates or durations."""
    columns = _columns(y)
    if len(columns) == 1:
        return columns[0], np.ones(len(columns[0]))
    if len(columns) != 2:
        raise ValueError(f"y must have two columns, the time and the event, but has {len(columns)}")
    first, second = columns
    return (second, first) if _is_binary(first) and not _is_binary(second) else (first, second)


def _columns(y: Any) -> list[Any]:
    if _is_pair(y):
        return list(y)
    if not is_frame(y):
        values = np.asanyarray(y)
        if values.ndim not in (1, 2):
            raise ValueError(f"y must have two columns, the time and the event, but has shape {values.shape}")
        return list(values.T) if values.ndim == 2 else [y if hasattr(y, "dtype") else values]
    if isinstance(y, np.ndarray):
        return [y[name] for name in y.dtype.names or ()]
    if hasattr(y, "iloc"):
        return [y.iloc[:, j] for j in range(y.shape[1])]
    import narwhals as nw

    return [column.to_native() for column in nw.from_native(y, eager_only=True).iter_columns()]


def _is_binary(column: Any) -> bool:
    values = np.asarray(column)
    if values.dtype == object:
        return all(isinstance(value, Real | np.bool_) and value in (0, 1) for value in values)
    return values.dtype.kind in "biuf" and bool(np.isin(values, (0, 1)).all())
